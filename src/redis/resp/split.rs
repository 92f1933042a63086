//! Taking apart the replies that another node has written.

use bytes::Bytes;

use crate::redis::number;

/// The first line of a reply without its end, and all that follows.
fn line(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = memchr::memchr(b'\r', input)?;
    Some((&input[..end], input.get(end + 2..)?))
}

/// What follows the first reply.
fn skip(mut input: &[u8]) -> Option<&[u8]> {
    let mut missing = 1usize;
    while missing > 0 {
        let ([kind, text @ ..], rest) = line(input)? else { return None };
        // A null has the length -1.
        let length = || number::integer(text).and_then(|it| usize::try_from(it).ok());
        (missing, input) = (missing - 1, rest);
        match kind {
            b'$' | b'=' => input = input.get(length().map_or(0, |bytes| bytes + 2)..)?,
            b'*' | b'~' | b'>' => missing += length().unwrap_or(0),
            b'%' => missing += 2 * length()?,
            _ => {}
        }
    }
    Some(input)
}

/// Each of the whole replies in `bytes`.
pub fn replies(mut bytes: Bytes) -> impl Iterator<Item = Bytes> + Clone {
    std::iter::from_fn(move || Some(bytes.split_to(bytes.len() - skip(&bytes)?.len())))
}

/// The elements of an array.
pub fn elements(array: &Bytes) -> impl Iterator<Item = Bytes> + Clone + use<> {
    replies(line(array).map(|(_, rest)| array.slice_ref(rest)).unwrap_or_default())
}

/// The bytes of a bulk string, unless it is null.
pub fn bulk(reply: &[u8]) -> Option<&[u8]> {
    line(reply)?.1.strip_suffix(b"\r\n")
}

pub fn integer(reply: &[u8]) -> Option<i64> {
    number::integer(line(reply)?.0.strip_prefix(b":")?)
}

pub fn is_error(reply: &[u8]) -> bool {
    reply.starts_with(b"-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_of_every_kind_are_told_apart() {
        let each = [
            "+OK\r\n",
            "$-1\r\n",
            "*-1\r\n",
            "$0\r\n\r\n",
            "$4\r\n\r\n*9\r\n",
            "*2\r\n*0\r\n%1\r\n=5\r\ntxt:a\r\n~2\r\n_\r\n,1.5\r\n",
            "-ERR $5\r\n",
            ":7\r\n",
        ];
        assert_eq!(replies((each.concat() + "$3\r\nab").into()).collect::<Vec<_>>(), each);
        assert_eq!(elements(&each[5].into()).next().unwrap(), "*0\r\n");
        assert_eq!([1, 3].map(|at| bulk(each[at].as_bytes())), [None, Some(&b""[..])]);
    }
}
