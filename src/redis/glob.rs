//! The patterns of KEYS, SCAN, PSUBSCRIBE and CONFIG GET.

use super::{Error, Result};

/// What follows a star may be tried at every byte of a text.
const MAX_BYTES_AFTER_STAR: usize = 1024;

/// Refuses a pattern that could take long to match.
pub fn check(pattern: &[u8]) -> Result<&[u8]> {
    match memchr::memchr(b'*', pattern).map_or(0, |star| pattern.len() - star - 1) {
        ..=MAX_BYTES_AFTER_STAR => Ok(pattern),
        _ => Err(Error::fixed("ERR a pattern may have at most 1024 bytes after its first '*'")),
    }
}

/// Whether all of `text` fits `pattern`, in time at most the product of their lengths.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // Everything but a star takes exactly one byte, so only the latest star need ever take more.
    let mut after_star = None;
    while let Some((&byte, rest_of_text)) = text.split_first() {
        if let [b'*', rest @ ..] = pattern {
            if rest.is_empty() {
                return true;
            }
            (pattern, after_star) = (rest, Some((rest, rest_of_text)));
        } else if let Some(rest) = take_one(pattern, byte) {
            (pattern, text) = (rest, rest_of_text);
        } else if let Some(retry) = after_star {
            (pattern, text) = retry;
            after_star = Some((pattern, text.get(1..).unwrap_or_default()));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// What follows the first element of `pattern`, if that element accepts `byte`.
fn take_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (accepts, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (is_member, rest) = search_class(class, byte);
            (!is_member, rest)
        }
        [b'[', class @ ..] => search_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    accepts.then_some(rest)
}

/// Whether `byte` is in the class, and what follows the class. One left open ends with the pattern.
fn search_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut is_member = false;
    loop {
        let (one_end, other_end, rest) = match class {
            [] => return (is_member, class),
            [b']', rest @ ..] => return (is_member, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from, to, rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        is_member |= (one_end.min(other_end)..=one_end.max(other_end)).contains(&&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn patterns_mean_what_they_do_in_redis() {
        for (pattern, fits, misfits) in [
            ("h?llo", "hello", "hllo"),
            ("h*llo", "hllo", "hellox"),
            ("*a*b", "xaxbab", "xaxba"),
            ("a**", "a", "ba"),
            ("h[ae]llo", "hallo", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("[z-a]", "m", "M"),
            (r"[\]]", "]", r"\"),
            (r"a\*", "a*", "ab"),
            (r"a\", r"a\", "a"),
            ("[ab", "b", "[ab"),
        ] {
            assert!(matches(pattern.as_bytes(), fits.as_bytes()), "{pattern} {fits}");
            assert!(!matches(pattern.as_bytes(), misfits.as_bytes()), "{pattern} {misfits}");
        }
    }

    #[test]
    fn many_stars_do_not_multiply_the_work() {
        assert!(!matches(format!("{}b", "a*".repeat(500)).as_bytes(), &[b'a'; 5000]));
    }
}
