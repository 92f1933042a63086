//! Values that do not compress, and that can be checked knowing only their key.
//!
//! A value depends on its length too. A truncated one is therefore wrong, while one written by a
//! run with another `--size` is right.

/// Anything shorter could be right by chance.
pub const MIN_BYTES: usize = 8;
pub const MIN_MESSAGE_BYTES: usize = size_of::<MessageId>() + MIN_BYTES;

/// What a message starts with. It makes each one differ, and shows the order they were sent in.
#[derive(Clone, Copy)]
pub struct MessageId(u64);

impl MessageId {
    /// The upper half names a sender, and the lower counts its messages.
    pub fn of_new_sender() -> Self {
        Self(u64::from(fastrand::u32(..)) << 32)
    }

    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    pub fn may_follow(self, previous: Self) -> bool {
        self.0 >> 32 != previous.0 >> 32 || self.0 > previous.0
    }
}

/// Makes and checks values in one reused buffer.
#[derive(Default)]
pub struct Values(Vec<[u8; 8]>);

impl Values {
    pub fn make(&mut self, key: u64, bytes: usize) -> &[u8] {
        self.0.clear();
        self.finish(split_mix(0, key), bytes)
    }

    pub fn is_right(&mut self, key: u64, value: &[u8]) -> bool {
        value.len() >= MIN_BYTES && self.make(key, value.len()) == value
    }

    pub fn make_message(&mut self, key: u64, id: MessageId, bytes: usize) -> &[u8] {
        self.0.clear();
        self.0.push(id.0.to_le_bytes());
        self.finish(split_mix(id.0, key), bytes)
    }

    /// The id of `message`, if it is a whole message for that key.
    pub fn identify_message(&mut self, key: u64, message: &[u8]) -> Option<MessageId> {
        let id = MessageId(u64::from_le_bytes(*message.first_chunk()?));
        let bytes = message.len();
        (bytes >= MIN_MESSAGE_BYTES && self.make_message(key, id, bytes) == message).then_some(id)
    }

    /// Fills the buffer up to `bytes`.
    fn finish(&mut self, seed: u64, bytes: usize) -> &[u8] {
        let seed = split_mix(seed, bytes as u64);
        let words = self.0.len()..bytes.div_ceil(8);
        self.0.extend(words.map(|at| split_mix(seed, at as u64).to_le_bytes()));
        &self.0.as_flattened()[..bytes]
    }
}

/// An output of SplitMix64. Stored values outlive this build, so it must never change, which a
/// library's generator does not promise.
fn split_mix(seed: u64, position: u64) -> u64 {
    let mut bits = seed.wrapping_add((position + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::ZlibEncoder;

    use super::*;

    #[test]
    fn only_the_whole_value_of_that_key_is_right() {
        let mut values = Values::default();
        let mut value = values.make(7, 101).to_vec();
        assert!(values.is_right(7, &value));
        assert!(!values.is_right(8, &value));
        assert!(!values.is_right(7, &value[..96]));
        assert!(!values.is_right(7, &[]));
        value[100] ^= 1;
        assert!(!values.is_right(7, &value));
    }

    #[test]
    fn values_do_not_compress_even_together() {
        let mut values = Values::default();
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::best());
        for key in 0..100 {
            encoder.write_all(values.make(key, 100)).unwrap();
        }
        assert!(encoder.finish().unwrap().len() >= 100 * 100);
    }
}
