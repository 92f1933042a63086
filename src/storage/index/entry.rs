//! The 30 bytes that the index keeps for a record.

use crate::record::{Digest, MAX_RECORD_BYTES};

/// Records start on multiples of this, which is also the unit of an address.
pub const ALIGNMENT: usize = 8;

/// A digest without the 12 bits that its partition implies, in the order of the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub head: u64,
    middle: u64,
    tail: u32,
}

impl Key {
    fn new(body: &[u8; BODY_BYTES], nibble: u8) -> Self {
        let word = |at: usize| u64::from_be_bytes(std::array::from_fn(|i| body[at + i]));
        let tail = u32::from_be_bytes([0, body[16], body[17], nibble]);
        Self { head: word(0), middle: word(8), tail }
    }

    pub fn of(digest: &Digest) -> Self {
        let [_, second, body @ ..] = &digest.0;
        Self::new(body, second >> 4)
    }
}

/// What the index knows of a record besides its digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meta {
    /// Where it starts, in units of [`ALIGNMENT`] from the namespace's first block.
    pub address: u64,
    pub length: LengthClass,
    pub generation: u16,
    pub set: u16,
    pub has_key: bool,
    pub expiry: ExpiryClass,
    /// It has been used since eviction last passed it.
    pub is_recent: bool,
}

pub const ENTRY_BYTES: usize = 30;
const BODY_BYTES: usize = 18;

/// Digest bytes 2 to 19, then 96 bits of [`Field`]s.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Entry(pub [u8; ENTRY_BYTES]);

/// A first bit and a width.
struct Field(u32, u32);

const NIBBLE: Field = Field(0, 4);
const ADDRESS: Field = Field(4, 43);
const LENGTH: Field = Field(47, 8);
const GENERATION: Field = Field(55, 16);
const SET: Field = Field(71, 10);
const HAS_KEY: Field = Field(81, 1);
const EXPIRY: Field = Field(82, 13);
const IS_RECENT: Field = Field(95, 1);

/// How many set numbers an entry can tell apart.
pub const SET_IDS: usize = 1 << SET.1;
/// How much storage an entry can point into.
pub const ADDRESSABLE_BYTES: u64 = (ALIGNMENT as u64) << ADDRESS.1;

impl Field {
    fn pack(&self, value: impl Into<u64>) -> u128 {
        let value = value.into();
        assert!(value >> self.1 == 0, "{value} does not fit its index field");
        u128::from(value) << self.0
    }

    fn unpack(&self, bits: u128) -> u64 {
        (bits >> self.0) as u64 & ((1 << self.1) - 1)
    }
}

impl Entry {
    pub fn new(digest: &Digest, meta: Meta) -> Self {
        let bits = NIBBLE.pack(digest.0[1] >> 4)
            | ADDRESS.pack(meta.address)
            | LENGTH.pack(meta.length.0)
            | GENERATION.pack(meta.generation)
            | SET.pack(meta.set)
            | HAS_KEY.pack(meta.has_key)
            | EXPIRY.pack(meta.expiry.0)
            | IS_RECENT.pack(meta.is_recent);
        let mut bytes = [0; ENTRY_BYTES];
        bytes[..BODY_BYTES].copy_from_slice(&digest.0[2..]);
        bytes[BODY_BYTES..].copy_from_slice(&bits.to_le_bytes()[..12]);
        Self(bytes)
    }

    /// The same entry in the set with another number.
    #[must_use]
    pub fn in_set(mut self, set: u16) -> Self {
        let bits = self.bits() & !SET.pack(SET_IDS as u64 - 1) | SET.pack(set);
        self.0[BODY_BYTES..].copy_from_slice(&bits.to_le_bytes()[..12]);
        self
    }

    fn bits(&self) -> u128 {
        u128::from_le_bytes(std::array::from_fn(|i| self.0[14 + i])) >> 32
    }

    pub fn key(&self) -> Key {
        Key::new(&std::array::from_fn(|i| self.0[i]), self.0[BODY_BYTES] & 0xf)
    }

    pub fn digest(&self, partition: usize) -> Digest {
        let mut digest = [0; 20];
        let nibble = u16::from(self.0[BODY_BYTES] & 0xf);
        digest[..2].copy_from_slice(&(nibble << 12 | partition as u16).to_le_bytes());
        digest[2..].copy_from_slice(&self.0[..BODY_BYTES]);
        Digest(digest)
    }

    pub fn meta(&self) -> Meta {
        let bits = self.bits();
        Meta {
            address: ADDRESS.unpack(bits),
            length: LengthClass(LENGTH.unpack(bits) as u8),
            generation: GENERATION.unpack(bits) as u16,
            set: SET.unpack(bits) as u16,
            has_key: HAS_KEY.unpack(bits) == 1,
            expiry: ExpiryClass(EXPIRY.unpack(bits) as u16),
            is_recent: IS_RECENT.unpack(bits) == 1,
        }
    }
}

/// A record's length, rounded up to [`ALIGNMENT`] and by less than 5% beyond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LengthClass(u8);

const CLASS_BYTES: [u32; 256] = {
    let mut classes = [5 * ALIGNMENT as u32; 256];
    let mut class = 1;
    while class < classes.len() {
        let units = classes[class - 1] / ALIGNMENT as u32;
        let step = if units < 42 { 1 } else { units * 49 / 1000 };
        classes[class] = (units + step) * ALIGNMENT as u32;
        class += 1;
    }
    classes
};
const _: () = assert!(CLASS_BYTES[255] as usize >= MAX_RECORD_BYTES);

impl LengthClass {
    pub fn of(bytes: usize) -> Self {
        Self(CLASS_BYTES.partition_point(|class| (*class as usize) < bytes) as u8)
    }

    pub fn bytes(self) -> usize {
        CLASS_BYTES[usize::from(self.0)] as usize
    }
}

/// When a record expires, as a small floating-point distance from a base time of its block.
///
/// It is within 128 ms or 0.4% of that distance, whichever is more. The record has the exact time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExpiryClass(u16);

const TICK_SHIFT: u32 = 7;
const MANTISSA_BITS: u32 = 8;

impl ExpiryClass {
    pub const NEVER: Self = Self((1 << EXPIRY.1) - 1);
    const FARTHEST: u16 = Self::NEVER.0 - 1;

    pub fn of(expires_ms: Option<u64>, base_ms: u64) -> Self {
        let Some(expires_ms) = expires_ms else { return Self::NEVER };
        let ticks = expires_ms.saturating_sub(base_ms) >> TICK_SHIFT;
        let exponent = (ticks | 1).ilog2().saturating_sub(MANTISSA_BITS);
        let class = (u64::from(exponent) << MANTISSA_BITS) + (ticks >> exponent);
        Self(class.min(Self::FARTHEST.into()) as u16)
    }

    /// The earliest time that the class stands for.
    pub fn earliest_ms(self, base_ms: u64) -> u64 {
        let exponent = u32::from(self.0 >> MANTISSA_BITS).saturating_sub(1);
        let ticks = (u64::from(self.0) - (u64::from(exponent) << MANTISSA_BITS)) << exponent;
        base_ms + (ticks << TICK_SHIFT)
    }

    /// Whether the record has expired, or `None` if only its exact time can tell.
    pub fn has_passed(self, base_ms: u64, now_ms: u64) -> Option<bool> {
        let now = Self::of(Some(now_ms), base_ms);
        (self != now).then_some(self.0 < now.0)
    }
}
