//! Reading blocks during recovery.

use crate::io::{Disk, PAGE_BYTES};
use crate::storage::blocks::{BlockId, Blocks};
use crate::storage::damage::{Damage, Harm};
use crate::storage::error::{OpenError, Problem};

pub struct Reader<'a> {
    pub blocks: &'a Blocks,
    pub accept_loss: bool,
}

impl Reader<'_> {
    /// Fills an aligned buffer from the start of a block. What cannot be read shows as damage.
    pub fn read(&self, block: BlockId, into: &mut [u8]) {
        let (device, start) = self.blocks.place(block);
        if device.read_some(start, into).ok() != Some(into.len()) {
            Disk::block_on(async |disk| disk.read_what_can_be(&device, start, into).await);
        }
    }

    /// Whether the page at `offset` of a block fails to read.
    pub fn is_unreadable(&self, block: BlockId, offset: u32) -> bool {
        let (device, start) = self.blocks.place(block);
        let (at, page) = (start + u64::from(offset), &mut [0; PAGE_BYTES]);
        offset < self.blocks.block_bytes()
            && Disk::block_on(async |disk| disk.read_what_can_be(&device, at, page).await).is_some()
    }

    /// Describes the loss of durable frames at `offset` of `block`, if recovery may go on.
    pub fn missing_frames(
        &self,
        block: BlockId,
        offset: u32,
        was_accepted: bool,
    ) -> Result<Damage, OpenError> {
        let damage = Damage::new(self.blocks, block, offset, Harm::Frames);
        if self.accept_loss || was_accepted {
            return Ok(damage);
        }
        Err(OpenError::new(&damage.device, Problem::LogDamaged(damage.byte)))
    }
}
