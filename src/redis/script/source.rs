//! A script's text, its name, and the flags on its first line.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sha1::{Digest, Sha1};

use crate::redis::{Error, Result};

const MAX_SCRIPT_BYTES: usize = 16 << 20;

/// The other flags are about replicas, clusters and `maxmemory`.
const NO_WRITES: &[u8] = b"no-writes";
const FLAGS: [&[u8]; 5] =
    [NO_WRITES, b"allow-oom", b"allow-stale", b"no-cluster", b"allow-cross-slot-keys"];

/// A SHA-1 digest in lowercase hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    pub(super) fn of<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let digest = pieces.into_iter().fold(Sha1::new(), Sha1::chain_update).finalize();
        let digit = |at: usize| digest[at / 2] >> (4 - at % 2 * 4) & 0xf;
        Self(std::array::from_fn(|at| b"0123456789abcdef"[usize::from(digit(at))]))
    }

    /// A client's spelling, in either case. Only its length is checked.
    pub fn parse(text: &[u8]) -> Option<Self> {
        <[u8; 40]>::try_from(text).ok().map(|text| Self(text.map(|it| it.to_ascii_lowercase())))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// What a script says of itself.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Declared {
    Nothing,
    Writes,
    NoWrites,
}

pub struct Script {
    pub sha: Sha,
    /// Unique in the process. Interpreters keep compiled scripts under it.
    pub(super) number: usize,
    /// Without the shebang, but with its line end, so that lines keep their numbers.
    pub code: Box<[u8]>,
    pub declared: Declared,
}

impl Script {
    /// The name that a script with this text has, unless it is too large to be one.
    pub fn name(text: &[u8]) -> Result<Sha> {
        if text.len() > MAX_SCRIPT_BYTES {
            return Err(Error::fixed("ERR the script is larger than 16 MiB"));
        }
        Ok(Sha::of([text]))
    }

    pub fn new(sha: Sha, text: &[u8]) -> Result<Self> {
        let (declared, code) = if text.starts_with(b"#!") {
            let end =
                memchr::memchr(b'\n', text).ok_or(Error::fixed("ERR Invalid script shebang"))?;
            (parse_shebang(&text[..end])?, &text[end..])
        } else {
            (Declared::Nothing, text)
        };
        Ok(Self::from_parts(sha, declared, code))
    }

    pub fn from_parts(sha: Sha, declared: Declared, code: &[u8]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self { sha, number: COUNT.fetch_add(1, Relaxed), code: code.into(), declared }
    }
}

fn parse_shebang(line: &[u8]) -> Result<Declared> {
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let engine = words.next().unwrap_or_default();
    if engine != b"#!lua" {
        return Err(Error::quoting("ERR Unexpected engine in script shebang: ", engine, ""));
    }
    let mut declared = Declared::Writes;
    for option in words {
        let unknown = || Error::quoting("ERR Unknown lua shebang option: ", option, "");
        let flags = option.strip_prefix(b"flags=").ok_or_else(unknown)?;
        for flag in flags.split(|byte| *byte == b',').filter(|_| !flags.is_empty()) {
            if !FLAGS.contains(&flag) {
                return Err(Error::quoting("ERR Unexpected flag in script shebang: ", flag, ""));
            }
            if flag == NO_WRITES {
                declared = Declared::NoWrites;
            }
        }
    }
    Ok(declared)
}
