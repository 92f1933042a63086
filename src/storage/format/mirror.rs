//! Pages that are rewritten in place: the superblock and the block table.
//!
//! Each has two copies, written one after the other, and nothing relies on a change until both
//! are durable. So a torn write or later damage spoils one copy and loses nothing.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut};

use crate::io::{Buffer, Device, Disk, PAGE_BYTES};
use crate::record::checksum;

/// A page whose first four bytes are the checksum of the rest, which `fill` writes.
pub fn seal(fill: impl FnOnce(&mut [u8])) -> Buffer {
    let mut page = Buffer::zeroed(PAGE_BYTES);
    let (mut sum, body) = page.split_at_mut(4);
    fill(body);
    sum.put_u32_le(checksum(body));
    page
}

/// The rest of a page, if its checksum holds.
pub fn unseal(mut page: &[u8]) -> Option<&[u8]> {
    (page.get_u32_le() == checksum(page)).then_some(page)
}

/// Writes both copies, the first before the second.
pub async fn write(
    disk: &Disk,
    device: &Arc<Device>,
    offsets: [u64; 2],
    mut page: Buffer,
) -> io::Result<()> {
    for offset in offsets {
        page = disk.write(device, offset, page).await?;
    }
    Ok(())
}

/// Reads `length` bytes of each copy. A page that cannot be read counts as garbled.
pub async fn read(
    disk: &Disk,
    device: &Arc<Device>,
    offsets: [u64; 2],
    length: usize,
) -> io::Result<[Vec<u8>; 2]> {
    let mut copies = [vec![0; length], vec![0; length]];
    let first = disk.read_what_can_be(device, offsets[0], &mut copies[0]).await;
    let second = disk.read_what_can_be(device, offsets[1], &mut copies[1]).await;
    match (first, second) {
        (Some(first), Some(second)) if first.bytes + second.bytes == 2 * length => Err(first.error),
        _ => Ok(copies),
    }
}

/// Takes the first copy that `decode` accepts, which is never older than the second.
/// Returns its value and its number.
pub fn choose<T>(copies: [&[u8]; 2], decode: impl Fn(&[u8]) -> Option<T>) -> Option<(T, usize)> {
    (0..2).find_map(|number| Some((decode(unseal(copies[number])?)?, number)))
}

/// Overwrites the copy that was not chosen, if it differs, so that both can be relied on again.
pub async fn repair(
    disk: &Disk,
    device: &Arc<Device>,
    offsets: [u64; 2],
    copies: [&[u8]; 2],
    chosen: usize,
) -> io::Result<()> {
    if copies[0] != copies[1] {
        let mut page = disk.buffer(PAGE_BYTES);
        page.copy_from_slice(copies[chosen]);
        disk.write(device, offsets[1 - chosen], page).await?;
    }
    Ok(())
}
