//! A command or its reply: a fixed header, then fields, then operations.

use bytes::{Buf, BufMut};

use super::frame::{self, Kind};
use super::{Flags, Malformed, ResultCode};

/// The header's size, which is also its first byte. It ends with the counts of fields and ops.
const HEADER_BYTES: usize = 22;
const COUNTS_BYTES: usize = 4;
/// An operation's kind, particle type, an unused byte and the length of its name.
const OP_HEADER_BYTES: usize = 4;

/// The fixed part of a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// What is asked, and under which policies.
    pub flags: Flags,
    /// The outcome, in a reply.
    pub result: ResultCode,
    /// The generation to check in a request; the record's in a reply.
    pub generation: u32,
    /// In a request, seconds to live or a [`ttl`](super::ttl) constant. In a reply, the expiry in
    /// seconds since [`EPOCH_SECONDS`](super::EPOCH_SECONDS), or 0 for never.
    pub ttl: u32,
    /// How long the client will wait; 0 for no limit. In the reply to a batch, the row's number.
    pub timeout_ms: u32,
}

/// Something that says which record is meant, or qualifies the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    /// A [`field`](super::field) constant.
    pub kind: u8,
    /// Its bytes.
    pub data: &'a [u8],
}

/// An operation on a bin in a request; a bin in a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op<'a> {
    /// An [`op`](super::op) constant.
    pub kind: u8,
    /// The bin's name, at most 255 bytes.
    pub name: &'a [u8],
    /// A [`particle`](super::particle) constant.
    pub particle: u8,
    /// The value.
    pub data: &'a [u8],
}

/// A message whose lengths and counts have all been checked.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    /// Its fixed part.
    pub header: Header,
    fields: &'a [u8],
    ops: &'a [u8],
}

impl<'a> Message<'a> {
    /// Reads the body of a [`Kind::Message`] frame that holds exactly one message.
    pub fn parse(mut body: &'a [u8]) -> Result<Self, Malformed> {
        Self::take(&mut body).filter(|_| body.is_empty()).ok_or(Malformed)
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        let mut fixed = input.split_off(..HEADER_BYTES)?;
        if usize::from(fixed.get_u8()) != HEADER_BYTES {
            return None;
        }
        let header = Header {
            flags: Flags::from_bits_retain(fixed.get_u32()),
            result: ResultCode(fixed.get_u8()),
            generation: fixed.get_u32(),
            ttl: fixed.get_u32(),
            timeout_ms: fixed.get_u32(),
        };
        let fields = take_run(input, fixed.get_u16(), take_field)?;
        let ops = take_run(input, fixed.get_u16(), take_op)?;
        Some(Self { header, fields, ops })
    }

    /// Its fields, in order.
    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let mut rest = self.fields;
        std::iter::from_fn(move || take_field(&mut rest))
    }

    /// Its operations, in order.
    pub fn ops(&self) -> impl Iterator<Item = Op<'a>> + use<'a> {
        let mut rest = self.ops;
        std::iter::from_fn(move || take_op(&mut rest))
    }
}

/// Takes the bytes of `count` items.
fn take_run<'a, T>(
    input: &mut &'a [u8],
    count: u16,
    take_item: impl Fn(&mut &'a [u8]) -> Option<T>,
) -> Option<&'a [u8]> {
    let mut rest = *input;
    for _ in 0..count {
        take_item(&mut rest)?;
    }
    input.split_off(..input.len() - rest.len())
}

fn take_sized<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = input.try_get_u32().ok()?;
    input.split_off(..length as usize)
}

fn take_field<'a>(input: &mut &'a [u8]) -> Option<Field<'a>> {
    let (&kind, data) = take_sized(input)?.split_first()?;
    Some(Field { kind, data })
}

fn take_op<'a>(input: &mut &'a [u8]) -> Option<Op<'a>> {
    let (&[kind, particle, _, name_bytes], rest) = take_sized(input)?.split_first_chunk()?;
    let (name, data) = rest.split_at_checked(name_bytes.into())?;
    Some(Op { kind, name, particle, data })
}

/// Appends a frame that holds one message. Add its fields, then its operations, then
/// [`finish`](Self::finish).
#[must_use = "the frame is not valid until `finish`"]
pub struct MessageWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    field_count: u16,
    op_count: u16,
}

impl<'a> MessageWriter<'a> {
    /// Starts a message at the end of `out`.
    pub fn new(out: &'a mut Vec<u8>, header: &Header) -> Self {
        let start = out.len();
        out.extend_from_slice(&[0; frame::HEADER_BYTES + HEADER_BYTES]);
        let mut writer = Self { out, start, field_count: 0, op_count: 0 };
        writer.set_header(header);
        writer
    }

    /// Replaces the header, for a reply whose outcome is known only after its operations.
    pub fn set_header(&mut self, header: &Header) {
        let mut fixed = &mut self.out[self.start + frame::HEADER_BYTES..][..HEADER_BYTES];
        fixed.put_u8(HEADER_BYTES as u8);
        fixed.put_u32(header.flags.bits());
        fixed.put_u8(header.result.0);
        fixed.put_u32(header.generation);
        fixed.put_u32(header.ttl);
        fixed.put_u32(header.timeout_ms);
    }

    /// Adds a field.
    ///
    /// # Panics
    /// After an operation, or beyond 65,535 fields.
    pub fn field(&mut self, kind: u8, data: &[u8]) {
        assert_eq!(self.op_count, 0, "fields come before operations");
        self.field_count = self.field_count.strict_add(1);
        self.out.extend_from_slice(&(1 + data.len() as u32).to_be_bytes());
        self.out.push(kind);
        self.out.extend_from_slice(data);
    }

    /// Adds an operation.
    ///
    /// # Panics
    /// Beyond 65,535 operations, or if the name is longer than 255 bytes.
    pub fn op(&mut self, op: Op<'_>) {
        self.start_op(op.kind, op.name, op.particle, op.data.len());
        self.extend(op.data);
    }

    /// Like [`op`](Self::op), for a value whose `data_bytes` the caller adds next with
    /// [`extend`](Self::extend).
    pub fn start_op(&mut self, kind: u8, name: &[u8], particle: u8, data_bytes: usize) {
        let name_bytes = u8::try_from(name.len()).expect("a name has at most 255 bytes");
        let [a, b, c, d] = ((OP_HEADER_BYTES + name.len() + data_bytes) as u32).to_be_bytes();
        self.op_count = self.op_count.strict_add(1);
        self.out.extend_from_slice(&[a, b, c, d, kind, particle, 0, name_bytes]);
        self.out.extend_from_slice(name);
    }

    /// Adds bytes to the value of the operation just started.
    pub fn extend(&mut self, data: &[u8]) {
        self.out.extend_from_slice(data);
    }

    /// The operations added so far.
    pub fn op_count(&self) -> u16 {
        self.op_count
    }

    /// The size of the frame so far.
    pub fn frame_bytes(&self) -> usize {
        self.out.len() - self.start
    }

    /// Fills in the counts and the frame's length.
    pub fn finish(self) {
        let frame = &mut self.out[self.start..];
        let mut counts = &mut frame[frame::HEADER_BYTES + HEADER_BYTES - COUNTS_BYTES..];
        counts.put_u16(self.field_count);
        counts.put_u16(self.op_count);
        frame::seal(frame, Kind::Message);
    }
}
