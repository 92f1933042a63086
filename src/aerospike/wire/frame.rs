//! The envelope of everything sent: a version byte, a kind byte and a 48-bit length.

use super::Malformed;

/// The size of a frame's header.
pub const HEADER_BYTES: usize = 8;
/// The largest body that clients send or accept.
pub const MAX_BODY_BYTES: usize = 128 << 20;

const VERSION: u8 = 2;

/// What a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Lines of [info](super::info) commands or answers.
    Info = 1,
    /// A login or another security command.
    Security = 2,
    /// A [`Message`](super::Message).
    Message = 3,
    /// The 64-bit size of another frame, then that frame in zlib format.
    Compressed = 4,
}

/// The start of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What the body is.
    pub kind: Kind,
    /// How long it is; at most [`MAX_BODY_BYTES`].
    pub body_bytes: usize,
}

impl Header {
    /// Reads the header at the start of `input`, or gives `None` if it has not all arrived.
    pub fn parse(input: &[u8]) -> Result<Option<Self>, Malformed> {
        let Some(bytes) = input.first_chunk::<HEADER_BYTES>() else { return Ok(None) };
        let kind = match (bytes[0], bytes[1]) {
            (VERSION, 1) => Kind::Info,
            (VERSION, 2) => Kind::Security,
            (VERSION, 3) => Kind::Message,
            (VERSION, 4) => Kind::Compressed,
            _ => return Err(Malformed),
        };
        let body_bytes = u64::from_be_bytes(*bytes) & ((1 << 48) - 1);
        if body_bytes > MAX_BODY_BYTES as u64 {
            return Err(Malformed);
        }
        Ok(Some(Self { kind, body_bytes: body_bytes as usize }))
    }

    /// Its encoding.
    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let mut bytes = (self.body_bytes as u64).to_be_bytes();
        (bytes[0], bytes[1]) = (VERSION, self.kind as u8);
        bytes
    }

    /// The size of the whole frame.
    pub fn frame_bytes(self) -> usize {
        HEADER_BYTES + self.body_bytes
    }

    /// The body of the frame at the start of `input`, or `None` if it has not all arrived.
    pub fn body(self, input: &[u8]) -> Option<&[u8]> {
        input.get(HEADER_BYTES..self.frame_bytes())
    }
}

/// Appends a frame whose body is whatever `write_body` appends.
pub fn write(out: &mut Vec<u8>, kind: Kind, write_body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER_BYTES]);
    write_body(out);
    seal(&mut out[start..], kind);
}

/// Fills in the header of `frame`, whose body is complete.
pub(super) fn seal(frame: &mut [u8], kind: Kind) {
    let (header, body) = frame.split_at_mut(HEADER_BYTES);
    header.copy_from_slice(&Header { kind, body_bytes: body.len() }.to_bytes());
}
