//! What the lower-case words of a template stand for.

use std::ops::Range;

use fastrand::Rng;

pub const DATABASES: [&str; 4] = ["0", "1", "9", "15"];
/// Absolute expiry times start here, in seconds, and relative ones never reach it.
pub const FAR_FUTURE: i64 = 8_000_000_000;

/// A key is named for what it usually holds. Any command may meet any of these.
const COMMON_KINDS: [&str; 7] = ["string", "counter", "list", "hash", "set", "zset", "numbers"];
const OTHER_KINDS: [&str; 4] = ["lexicon", "phrase", "weight", "spare"];

/// Only one has a NUL, because Redis's SORT ALPHA stops comparing there.
const WORDS: &[u8] = b",a,b,c,d,e,A,aa,ab,0,1,2,3,-7,007,1.5,70000,two words,\r\n,nul\0,\xff,a\xff";
const INTEGERS: &str =
    "0 1 -1 2 7 -100 255 65536 -4294967297 9223372036854775807 -9223372036854775808";
const FLOATS: &str = "0.1 -2.5 3 1e3 1.0e-5 5.0e17 0.30000000000000004 -0 .5 0x10 1e300 inf";
/// The finite ones add up exactly, so that a union does not depend on the order of its sources.
const ODD_SCORES: &str = "inf -inf +inf 1e3 -0 0.0009765625 4294967296.5";
const PATTERNS: &str = r"* * *1* a* ? [a-c]* [^l]*:0 *s*t:? \a list:0 *[ 1?";

/// The members that make a collection large: how many there are, and their lengths.
const CROWDS: [(usize, Range<usize>); 5] = [
    (150, 70..300),
    // Pages hold one of these each, so trees have three levels.
    (420, 2100..2400),
    (800, 10..40),
    // Most are too long to share a page.
    (16, 3000..9000),
    // Unpadded, they are integers.
    (2500, 0..1),
];

pub struct Words {
    pub random: Rng,
    /// The key that `it` stands for.
    pub it: String,
    crowd: Vec<Vec<u8>>,
    /// The length of the latest counted list of keys.
    counted: usize,
}

pub fn is_key(argument: &[u8]) -> bool {
    let [kind @ .., b':', b'0'..=b'9'] = argument else { return false };
    COMMON_KINDS.iter().chain(&OTHER_KINDS).any(|known| known.as_bytes() == kind)
}

impl Words {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (count, lengths) = &CROWDS[seed as usize % CROWDS.len()];
        // Members differ at the end, so that no short prefix can tell pages apart.
        let member = |number| format!("{:m>1$}", 100 + number, random.usize(lengths.clone()));
        let crowd = (0..*count).map(member).map(String::into_bytes).collect();
        Self { random, it: String::new(), crowd, counted: 0 }
    }

    pub fn one_in(&mut self, cases: u32) -> bool {
        self.random.u32(..cases) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Appends the arguments that `word` stands for.
    pub fn fill(&mut self, word: &str, out: &mut Vec<Vec<u8>>) {
        match word {
            "lists" | "sets" | "zsets" | "sources" => {
                self.counted = self.random.usize(1..4);
                out.push(self.counted.to_string().into());
                for _ in 0..self.counted {
                    let source = self.pick(&["zset", "zset", "set"]);
                    let kind = if word == "sources" { source } else { &word[..word.len() - 1] };
                    self.fill(kind, out);
                }
            }
            "factors" => {
                (0..self.counted).for_each(|_| out.push(self.among("1 2 -1 0 0.5").into()))
            }
            "twins" => {
                let kind = self.pick(&COMMON_KINDS);
                (0..2).for_each(|_| self.fill(kind, out));
            }
            "bitfield" => {
                out.push(self.among("u1 u8 i8 i5 u16 i32 u63 i64 u64").into());
                let offset = format!("#{}", self.random.u32(..6000));
                out.push(if self.one_in(4) { offset } else { self.text("bit") }.into());
            }
            _ if word.starts_with("crowd") => self.fill_crowd(word, out),
            _ => out.push(self.bytes(word)),
        }
    }

    fn fill_crowd(&mut self, word: &str, out: &mut Vec<Vec<u8>>) {
        let mut crowd = self.crowd.clone();
        self.random.shuffle(&mut crowd);
        for member in crowd {
            match word {
                "crowd-with-values" => out.extend([member, self.bytes("word")]),
                "crowd-with-scores" => out.extend([self.bytes("score"), member]),
                "crowd-with-zeros" => out.extend([b"0".into(), member]),
                _ => out.push(member),
            }
        }
    }

    fn bytes(&mut self, word: &str) -> Vec<u8> {
        match word {
            "member" if self.one_in(2) => self.crowd[self.random.usize(..self.crowd.len())].clone(),
            "value" if self.one_in(30) => self.noise(3000..40_000),
            "value" if self.one_in(3) => self.noise(1..200),
            "word" | "member" | "value" => {
                self.pick(&Vec::from_iter(WORDS.split(|&byte| byte == b','))).into()
            }
            "essay" => self.noise(33_000..150_000),
            "limit" if self.one_in(3) => self.among("- +").into(),
            "limit" => [self.among("[ (").into(), self.bytes("member")].concat(),
            _ => self.text(word).into(),
        }
    }

    fn text(&mut self, word: &str) -> String {
        let crowd = self.crowd.len() as i64;
        match word {
            "it" => self.it.clone(),
            // One for each tide, or SWAPDB could bring back a copy of another's value.
            "spare" => format!("spare:{}", self.it),
            "key" => {
                let kind = self.pick(&COMMON_KINDS);
                self.text(kind)
            }
            _ if COMMON_KINDS.contains(&word) && self.one_in(40) => self.text("key"),
            "weight" => format!("weight:{}", self.text("digit")),
            _ if COMMON_KINDS.contains(&word) || OTHER_KINDS.contains(&word) => {
                format!("{word}:{}", self.among("0 0 0 1 1 2"))
            }
            "lookup" => self.among("weight:* weight:* weight:*->F missing:* weight:*->"),
            "db" if self.one_in(20) => "16".to_owned(),
            "db" => self.pick(&DATABASES).to_owned(),
            "pattern" => self.among(PATTERNS),
            "letters" => (0..self.random.u8(..30)).map(|_| self.random.char('a'..'e')).collect(),

            "digit" => self.number(0..10),
            "integer" => self.among(INTEGERS),
            "float" => self.among(FLOATS),
            "score" if self.one_in(12) => self.among(ODD_SCORES),
            "score" => (f64::from(self.random.i8(-40..40)) / 4.0).to_string(),
            "bound" if self.one_in(4) => self.among("-inf +inf (-inf (inf"),
            "bound" => format!("{}{}", self.pick(&["", "("]), self.text("score")),
            "count" if self.one_in(5) => self.number(0..crowd / 2),
            "count" => self.number(0..5),
            "back" => self.number(-crowd / 4..0),
            "index" if self.one_in(3) => self.number(-crowd - 5..crowd + 5),
            "index" => self.number(-4..6),
            "batch" => self.number(5..200),
            "offset" => self.offset().to_string(),
            "position" => (self.offset() * self.pick(&[1, 1, -1])).to_string(),
            "bit" => (self.offset() * 8 + self.random.i64(0..8)).to_string(),

            // Nothing expires during a run, and two relative times are never close.
            "seconds" | "millis" | "time" | "mstime" if self.one_in(12) => self.among("0 -1"),
            "seconds" => self.number(100_000..1_000_000_000),
            "millis" => self.number(100_000_000..1_000_000_000_000),
            "time" | "mstime" if self.one_in(12) => "1000".to_owned(),
            "time" => self.number(FAR_FUTURE..FAR_FUTURE + 3),
            "mstime" => (FAR_FUTURE * 1000 + 250 * self.random.i64(0..9)).to_string(),
            "timeout" if self.one_in(10) => self.among("-1 soon"),
            "timeout" => "0.002".to_owned(),
            _ => panic!("no such word: {word}"),
        }
    }

    /// A place in a string: near its start, near a power of two where pages may meet, or anywhere.
    fn offset(&mut self) -> i64 {
        match self.random.u8(..10) {
            0 => self.random.i64(0..100_000),
            1 | 2 => (1 << self.random.u8(12..17)) + self.random.i64(-9..3),
            _ => self.random.i64(0..12),
        }
    }

    fn among(&mut self, choices: &str) -> String {
        self.pick(&Vec::from_iter(choices.split(' '))).to_owned()
    }

    fn number(&mut self, range: Range<i64>) -> String {
        self.random.i64(range).to_string()
    }

    fn noise(&mut self, lengths: Range<usize>) -> Vec<u8> {
        (0..self.random.usize(lengths)).map(|_| self.random.u8(1..)).collect()
    }
}
