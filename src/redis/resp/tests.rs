use bytes::BytesMut;
use fastrand::Rng;

use super::*;

type Requests = Vec<Vec<Vec<u8>>>;

const LIMITS: Limits = Limits { window: 3, request_bytes: 1 << 20, is_stranger: false };

fn parse<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (Requests, Option<Malformed>) {
    let (mut parser, mut input, mut requests) = (Parser::default(), BytesMut::new(), Vec::new());
    for piece in pieces {
        input.extend_from_slice(piece);
        loop {
            let filled = parser.fill(&mut input, LIMITS);
            let arguments: Vec<_> = parser.arguments(&input).map(<[u8]>::to_vec).collect();
            requests.extend((0..).map_while(|n| Some(arguments[parser.request(n)?].to_vec())));
            parser.release(&mut input);
            match filled {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return (requests, Some(error)),
            }
        }
    }
    (requests, None)
}

/// A stream of requests in both forms, and what it means.
fn generate(rng: &mut Rng) -> (Vec<u8>, Requests) {
    let (mut stream, mut requests) = (Vec::new(), Vec::new());
    for _ in 0..rng.usize(1..12) {
        let word = |rng: &mut Rng| -> Vec<u8> {
            (0..rng.usize(..14)).map(|_| *rng.choice(b"ab*$\r\n \"'\\0\xff").unwrap()).collect()
        };
        let request: Vec<_> = (0..rng.usize(..5)).map(|_| word(rng)).collect();
        if rng.bool() {
            let mut reply = Reply::new(&mut stream, Protocol::Resp2);
            reply.array(request.len() as u64);
            request.iter().for_each(|word| reply.bulk(word));
        } else {
            request
                .iter()
                .for_each(|it| stream.extend(format!("\"{}\" ", it.escape_ascii()).bytes()));
            stream.extend(if rng.bool() { &b"\r\n"[..] } else { b"\n" });
        }
        requests.extend((!request.is_empty()).then_some(request));
    }
    (stream, requests)
}

fn cut<'a>(mut stream: &'a [u8], rng: &mut Rng) -> Vec<&'a [u8]> {
    let (mut pieces, longest) = (Vec::new(), rng.usize(1..40));
    while !stream.is_empty() {
        pieces.push(stream.split_off(..rng.usize(1..=longest).min(stream.len())).unwrap());
    }
    pieces
}

#[test]
fn requests_are_the_same_however_their_bytes_are_split() {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let (mut stream, requests) = generate(rng);
        assert_eq!(parse(cut(&stream, rng)), (requests, None), "seed {seed}");
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..stream.len());
            stream[at] = *rng.choice(b"*$-09\r\n\"'\\x\0").unwrap();
        }
        assert_eq!(parse(cut(&stream, rng)), parse([&stream[..]]), "seed {seed}, damaged");
    }
}

#[test]
fn inline_words_are_quoted_as_in_redis() {
    for (line, words) in [
        ("  a\tb  \r\n", &["a", "b"][..]),
        (r#"a"b c" "" '\n\'' "\x41\xZ\t\q""#, &["ab c", "", r"\n'", "AxZ\tq"]),
        (r#"SET k "HTTP/1.1""#, &["SET", "k", "HTTP/1.1"]),
    ] {
        let expected = words.iter().map(|word| word.as_bytes().to_vec()).collect();
        assert_eq!(parse([line.as_bytes(), b"\n"]), (vec![expected], None), "{line}");
    }
    for line in ["\"a", "'a", "\"a\"b", "'a'b", "\"a\\\"", "\"a\\"] {
        let error = Malformed::Because("unbalanced quotes in request");
        assert_eq!(parse([line.as_bytes(), b"\n"]), (vec![], Some(error)), "{line}");
    }
}

#[test]
fn a_request_is_refused_at_the_header_that_takes_it_past_the_limit() {
    let error = Some(Malformed::Because("request is larger than client-query-buffer-limit"));
    assert_eq!(parse([&b"*1\r\n$1048576\r\n"[..]]).1, error);
    let empty_arguments = std::iter::repeat_n(&b"$0\r\n\r\n"[..], 40_000);
    assert_eq!(parse([&b"*1000000\r\n"[..]].into_iter().chain(empty_arguments)).1, error);
}

#[test]
fn an_error_cannot_hold_a_line_break() {
    let mut output = Vec::new();
    Reply::new(&mut output, Protocol::Resp2).error(b"ERR a\r\n+OK");
    assert_eq!(output, b"-ERR a  +OK\r\n");
}
