//! How a key is named in storage.

use smallvec::SmallVec;

use super::HashSlot;
use crate::record::Digest;

/// A key, after the number of its space or of its database.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name(SmallVec<[u8; 48]>);

impl Name {
    pub fn new(number: u8, key: &[u8]) -> Self {
        let mut bytes = SmallVec::with_capacity(1 + key.len());
        bytes.push(number);
        bytes.extend_from_slice(key);
        Self(bytes)
    }

    pub fn number(&self) -> u8 {
        self.0[0]
    }

    pub fn key(&self) -> &[u8] {
        &self.0[1..]
    }

    /// Its BLAKE3 hash, with its cluster slot written in so that four slots make a partition.
    pub fn digest(&self) -> Digest {
        let mut digest =
            Digest(*blake3::hash(&self.0).as_bytes().first_chunk().expect("it is longer"));
        HashSlot::of(self.key()).mark(&mut digest);
        digest
    }
}

/// The set of a space's keys. No Aerospike client can name it.
pub fn set_of(space: u8) -> [u8; 2] {
    [0, space]
}

/// The space whose keys are in a set.
pub fn space_of(set: &[u8]) -> Option<u8> {
    if let [0, space] = set { Some(*space) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_keeps_its_stored_meaning() {
        let digest = Name::new(3, b"foo").digest();
        assert_eq!(digest.partition(), 12182 / 4);
        assert_eq!(HashSlot::marked_on(&digest), HashSlot(12182));
        assert_eq!(digest.0[2..], blake3::hash(b"\x03foo").as_bytes()[2..20]);
    }
}
