//! Requests as people type them: one line of words, with quotes where needed.

use std::ops::Range;

use super::Malformed;

const UNBALANCED: Malformed = Malformed::Because("unbalanced quotes in request");

/// Adds the places of the words in `line`. Each is unescaped where it stands, as that only shortens.
pub fn split(
    input: &mut [u8],
    Range { start: mut read, end }: Range<usize>,
    words: &mut Vec<Range<usize>>,
) -> Result<(), Malformed> {
    if is_http_request_line(&input[read..end]) {
        return Err(Malformed::Http);
    }
    let input = &mut input[..end];
    while let Some(spaces) = input[read..].iter().position(|&byte| !is_space(byte)) {
        let start = read + spaces;
        let (taken, length) = unescape_word(&mut input[start..])?;
        words.push(start..start + length);
        read = start + taken;
    }
    Ok(())
}

/// A web page can have a browser send these, and the lines after one must not pass for commands.
fn is_http_request_line(line: &[u8]) -> bool {
    let version = line.trim_ascii().splitn(3, |&byte| byte == b' ').nth(2);
    matches!(version, Some([b'H', b'T', b'T', b'P', b'/', b'0'..=b'9', b'.', b'0'..=b'9']))
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

/// Returns how many bytes the word took, and how many it has now.
fn unescape_word(text: &mut [u8]) -> Result<(usize, usize), Malformed> {
    let is_plain = |byte: &&u8| !b" \t\r\"'".contains(byte);
    let mut written = text.iter().take_while(is_plain).count();
    let Some(&quote @ (b'"' | b'\'')) = text.get(written) else { return Ok((written, written)) };
    let mut read = written + 1;
    loop {
        let (byte, taken) = match text[read..] {
            [] => return Err(UNBALANCED),
            [last, next, ..] if last == quote && !is_space(next) => return Err(UNBALANCED),
            [last, ..] if last == quote => return Ok((read + 1, written)),
            [b'\\', b'\'', ..] => (b'\'', 2),
            [b'\\', letter, ref rest @ ..] if quote == b'"' => escaped(letter, rest),
            [byte, ..] => (byte, 1),
        };
        text[written] = byte;
        (read, written) = (read + taken, written + 1);
    }
}

/// The byte that a backslash and `letter` stand for, and the length of the escape.
fn escaped(letter: u8, rest: &[u8]) -> (u8, usize) {
    let digit = |at: usize| char::from(*rest.get(at)?).to_digit(16);
    match (letter, digit(0), digit(1)) {
        (b'x', Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
        (b'n', ..) => (b'\n', 2),
        (b'r', ..) => (b'\r', 2),
        (b't', ..) => (b'\t', 2),
        (b'b', ..) => (0x08, 2),
        (b'a', ..) => (0x07, 2),
        _ => (letter, 2),
    }
}
