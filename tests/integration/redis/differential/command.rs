//! Commands made from templates, and sometimes spoiled.

use std::fmt::{self, Display, Formatter};

use super::words::{Words, is_key};

/// None is a small positive integer, which could become a TTL that ends during the run.
const JUNK: &str = ",x,0,-1,1.5,01,+1, 1,(,nan,inf,1e400,NX,COUNT,LIMIT,WITHSCORES,\
    9223372036854775807,9223372036854775808,-9223372036854775808";

#[derive(Clone)]
pub struct Command(pub Vec<Vec<u8>>);

impl Command {
    /// The words of `text`, as they are.
    pub fn literal(text: &str) -> Self {
        Self(text.split(' ').map(Vec::from).collect())
    }

    pub fn from_template(template: &str, words: &mut Words) -> Self {
        let spaced = template.chars().fold(String::new(), |text, character| match character {
            '(' | '[' | '{' | '}' | ']' | ')' => format!("{text} {character} "),
            _ => text + character.encode_utf8(&mut [0; 4]),
        });
        let mut arguments = Vec::new();
        expand(&Vec::from_iter(spaced.split_whitespace()), words, &mut arguments);
        Self(arguments)
    }

    pub fn name(&self) -> &str {
        str::from_utf8(&self.0[0]).unwrap()
    }

    pub fn has(&self, argument: &str) -> bool {
        self.0.iter().any(|own| own == argument.as_bytes())
    }

    pub fn is_blocking(&self) -> bool {
        ["BL", "BR", "BZ"].contains(&&self.name()[..2])
    }

    pub fn keys(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.0.iter().filter(|argument| is_key(argument))
    }

    /// Cuts it short, or adds junk at the end.
    pub fn spoil_end(&mut self, words: &mut Words) {
        if words.one_in(2) {
            self.0.truncate(words.random.usize(1..=self.0.len()));
        } else {
            self.0.push(junk(words));
        }
    }

    /// Changes it in a way that is usually an error, unless Redis's reply could then be unspecified.
    pub fn spoil(&mut self, words: &mut Words, may_block: bool) {
        let could_wait_forever = may_block && self.is_blocking();
        let could_mix_scores = self.name() == "ZADD" && self.0[1].starts_with(b"lexicon");
        let could_leave_a_set_unsorted = self.has("BY");
        if could_wait_forever || could_mix_scores || could_leave_a_set_unsorted {
            return;
        }
        let at = words.random.usize(..self.0.len());
        match at == 0 || is_key(&self.0[at]) {
            true => self.spoil_end(words),
            false if words.one_in(5) => self.0[at].make_ascii_lowercase(),
            false => self.0[at] = junk(words),
        }
    }
}

fn junk(words: &mut Words) -> Vec<u8> {
    words.pick(&Vec::from_iter(JUNK.split(','))).into()
}

/// Appends one of the choices that `tokens` offer.
fn expand(tokens: &[&str], words: &mut Words, out: &mut Vec<Vec<u8>>) {
    let items = items(tokens);
    let choices = Vec::from_iter(items.split(|item| *item == ["|"]));
    for item in words.pick(&choices) {
        match item {
            [word] if word.starts_with(char::is_lowercase) => words.fill(word, out),
            [literal] => out.push(literal.as_bytes().into()),
            [bracket, inner @ .., _] => {
                let times = match *bracket {
                    "[" => words.random.u8(0..=1),
                    "{" => words.random.u8(1..=4),
                    _ => 1,
                };
                (0..times).for_each(|_| expand(inner, words, out));
            }
            [] => unreachable!(),
        }
    }
}

/// Splits tokens into single words and whole bracketed groups.
fn items<'a>(tokens: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    let mut depth = 0;
    let ends_item = |token: &&str| {
        depth += i32::from("([{".contains(token)) - i32::from(")]}".contains(token));
        depth == 0
    };
    tokens.split_inclusive(ends_item).collect()
}

impl Display for Command {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        let shown = Vec::from_iter(self.0.iter().take(SHOWN).map(|argument| quote(argument)));
        write!(f, "{}", shown.join(" "))?;
        if self.0.len() > SHOWN { write!(f, " and {} more", self.0.len() - SHOWN) } else { Ok(()) }
    }
}

/// As redis-cli would take it, unless it is long.
pub fn quote(bytes: &[u8]) -> String {
    match bytes.len() {
        100.. => format!("<{} bytes>{}", bytes.len(), bytes[bytes.len() - 8..].escape_ascii()),
        1.. if bytes.iter().all(u8::is_ascii_graphic) => bytes.escape_ascii().to_string(),
        _ => format!("\"{}\"", bytes.escape_ascii()),
    }
}
