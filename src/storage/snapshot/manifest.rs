//! A snapshot's file: index entries, then this description of them, its length and its hash.

use serde::{Deserialize, Serialize};

use crate::record::PARTITIONS;
use crate::storage::block::Contents;

/// Changes whenever the file or an index entry does.
const MAGIC: &[u8; 16] = b"DRUMLIN INDEX 1\n";
/// Sections are checked and loaded in parallel.
pub const SECTION_PARTITIONS: usize = 16;
const SECTIONS: usize = PARTITIONS / SECTION_PARTITIONS;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub store: u128,
    /// Every batch up to this one is in it.
    pub through: u64,
    /// No record that had expired by a later time is missing from it.
    pub time_ms: u64,
    pub sections: Vec<Section>,
    /// The blocks that were in use throughout.
    pub blocks: Vec<SavedBlock>,
    pub sets: Vec<(u16, Vec<u8>)>,
    pub losses: Vec<(u32, Vec<[u8; 20]>)>,
}

#[derive(Serialize, Deserialize)]
pub struct Section {
    /// How many entries each of its partitions has.
    pub entries: [usize; SECTION_PARTITIONS],
    pub hash: [u8; 32],
}

#[derive(Serialize, Deserialize)]
pub struct SavedBlock {
    pub number: u32,
    /// Tells its device and its incarnation from all others.
    pub stamp: u64,
    pub expiry_base_ms: u64,
    pub superseded_at: u64,
    pub contents: Contents,
}

impl Manifest {
    /// The end of the file.
    pub fn encode(&self) -> Vec<u8> {
        let body = postcard::to_allocvec(self).expect("it is plain data");
        let (length, hash) = ((body.len() as u64).to_le_bytes(), blake3::hash(&body));
        [&body[..], &length, hash.as_bytes(), MAGIC].concat()
    }

    /// The bytes at the end of the file that say where the manifest starts.
    pub const FOOTER_BYTES: usize = 8 + 32 + MAGIC.len();

    /// The length and hash of the manifest before this footer.
    pub fn decode_footer(footer: &[u8]) -> Option<(usize, [u8; 32])> {
        let (length, hash) = footer.strip_suffix(MAGIC)?.split_first_chunk()?;
        Some((u64::from_le_bytes(*length).try_into().ok()?, hash.try_into().ok()?))
    }

    pub fn decode(body: &[u8], hash: [u8; 32]) -> Option<Self> {
        let manifest: Self =
            postcard::from_bytes(Some(body).filter(|it| blake3::hash(it) == hash)?).ok()?;
        (manifest.sections.len() == SECTIONS).then_some(manifest)
    }
}
