//! What a device says about itself.

use std::ops::Range;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::layout::{DEFAULT_BLOCK_BYTES, Layout, MOST_BLOCKS};
use super::mirror;
use crate::io::{Buffer, PAGE_BYTES};

const MAGIC: &[u8; 8] = b"DRUMLIN\0";
/// The format that this program reads and writes.
pub const VERSION: u32 = 1;

/// The random name that a namespace's devices on one node are given when formatted together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct StoreId(pub u128);

impl From<StoreId> for String {
    fn from(id: StoreId) -> Self {
        format!("{:032x}", id.0)
    }
}

impl TryFrom<String> for StoreId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Superblock {
    pub store: StoreId,
    /// Random, and never shown to clients: frame stamps are derived from it.
    pub secret: [u8; 32],
    /// A bit for the number of each device in the store.
    pub members: u128,
    /// The latest run of the store that this device has seen begin. Zero while it holds nothing.
    pub run: u64,
    /// The latest run that every member is known to have seen begin.
    pub confirmed_run: u64,
    /// The size of the device when it was formatted.
    pub size: u64,
    pub layout: Layout,
    /// The store-wide number of its first block.
    pub first_block: u32,
    pub number: u8,
    pub namespace: String,
}

impl Superblock {
    /// That of a device that belongs to no store.
    pub fn unused() -> Self {
        let layout = Layout { block_bytes: DEFAULT_BLOCK_BYTES, blocks: 0 };
        let (secret, run, confirmed_run, first_block, number, namespace) = Default::default();
        let (store, members, size) = (StoreId(0), 1, layout.end());
        Self {
            store,
            secret,
            members,
            run,
            confirmed_run,
            size,
            layout,
            first_block,
            number,
            namespace,
        }
    }

    pub fn encode(&self) -> Buffer {
        mirror::seal(|mut out| {
            out.put_u32_le(VERSION);
            out.put_slice(MAGIC);
            out.put_u128_le(self.store.0);
            out.put_slice(&self.secret);
            out.put_u128_le(self.members);
            out.put_u64_le(self.run);
            out.put_u64_le(self.confirmed_run);
            out.put_u64_le(self.size);
            out.put_u32_le(self.layout.block_bytes);
            out.put_u32_le(self.layout.blocks);
            out.put_u32_le(self.first_block);
            out.put_u8(self.number);
            out.put_u8(self.namespace.len() as u8);
            out.put_slice(self.namespace.as_bytes());
        })
    }

    /// `Some(Err(version))` is a superblock of another format.
    pub fn decode(mut body: &[u8]) -> Option<Result<Self, u32>> {
        let version = body.get_u32_le();
        body = body.strip_prefix(MAGIC)?;
        if version != VERSION {
            return Some(Err(version));
        }
        let superblock = Self {
            store: StoreId(body.get_u128_le()),
            secret: body.split_off(..32)?.try_into().ok()?,
            members: body.get_u128_le(),
            run: body.get_u64_le(),
            confirmed_run: body.get_u64_le(),
            size: body.get_u64_le(),
            layout: Layout { block_bytes: body.get_u32_le(), blocks: body.get_u32_le() },
            first_block: body.get_u32_le(),
            number: body.get_u8(),
            namespace: {
                let length = body.get_u8().into();
                String::from_utf8(body[..length].to_vec()).ok()?
            },
        };
        let Self { layout, size, number, members, first_block, .. } = superblock;
        let sound = layout.block_bytes > 0
            && (layout.block_bytes as usize).is_multiple_of(PAGE_BYTES)
            && layout.end() <= size
            && first_block.saturating_add(layout.blocks) <= MOST_BLOCKS
            && members.checked_shr(number.into()).is_some_and(|bits| bits & 1 == 1);
        sound.then_some(Ok(superblock))
    }

    /// The store-wide numbers of its blocks.
    pub fn blocks(&self) -> Range<u32> {
        self.first_block..self.first_block + self.layout.blocks
    }

    /// Whether a page was once a superblock, even if it is damaged now.
    pub fn is_recognisable(page: &[u8]) -> bool {
        page[8..].starts_with(MAGIC)
    }

    /// What marks the frames of one use of one block, so that stale or forged ones do not parse.
    pub fn stamp(&self, block: u32, incarnation: u32) -> u64 {
        let input = u64::from(incarnation) << 32 | u64::from(block);
        blake3::keyed_hash(&self.secret, &input.to_le_bytes()).as_slice().get_u64_le()
    }
}
