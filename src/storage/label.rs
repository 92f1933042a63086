//! Telling whose a device is.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::info;

use super::error::Problem;
use super::format::layout::{SUPERBLOCK_OFFSETS, TABLE_OFFSET};
use super::format::mirror;
use super::format::superblock::Superblock;
use crate::io::{Buffer, Device, Disk, PAGE_BYTES};

/// File systems, RAID and partition tables all put their signatures this near an end.
const END_BYTES: u64 = 1 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub enum Label {
    Formatted(Superblock),
    /// Blank, or someone else's.
    Unformatted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Thoroughness {
    Ends,
    Whole,
}

pub fn read(device: &Arc<Device>) -> Result<Label, Problem> {
    if device.size() < TABLE_OFFSET {
        return Ok(Label::Unformatted);
    }
    let [first, second] = read_copies(device)?;
    match mirror::choose([&first, &second], Superblock::decode) {
        Some((superblock, _)) => superblock.map(Label::Formatted).map_err(Problem::Version),
        None if [first, second].iter().any(|page| Superblock::is_recognisable(page)) => {
            Err(Problem::SuperblockDamaged)
        }
        None => Ok(Label::Unformatted),
    }
}

/// Writes both copies of a device's superblock.
pub async fn write(disk: &Disk, device: &Arc<Device>, superblock: &Superblock) -> io::Result<()> {
    mirror::write(disk, device, SUPERBLOCK_OFFSETS, superblock.encode()).await
}

/// Has a device count as blank, without the time it would take to make it so.
pub async fn mark_unused(disk: &Disk, device: &Arc<Device>) -> io::Result<()> {
    write(disk, device, &Superblock::unused()).await?;
    wipe_signatures(disk, device).await
}

/// Makes both copies of a formatted device's superblock good.
pub fn repair(device: &Arc<Device>) -> io::Result<()> {
    let [first, second] = read_copies(device)?;
    let copies = [&first[..], &second];
    let (_, chosen) =
        mirror::choose(copies, Superblock::decode).ok_or(io::ErrorKind::InvalidData)?;
    Disk::block_on(async |disk| {
        mirror::repair(disk, device, SUPERBLOCK_OFFSETS, copies, chosen).await
    })
}

fn read_copies(device: &Arc<Device>) -> io::Result<[Vec<u8>; 2]> {
    Disk::block_on(async |disk| mirror::read(disk, device, SUPERBLOCK_OFFSETS, PAGE_BYTES).await)
}

/// Succeeds if formatting would destroy nothing. Data with no known signature is still someone's,
/// so being sure means finding only zeros.
pub fn check_blank(device: &Arc<Device>, thoroughness: Thoroughness) -> Result<(), Problem> {
    let mut start = 0;
    if let Label::Formatted(superblock) = read(device)? {
        if superblock.run > 0 {
            return Err(Problem::InUse(superblock.namespace));
        }
        if shows_no_later_use(device)? {
            return Ok(());
        }
        // Either a write of ours was torn, or someone else has used the device since.
        start = superblock.layout.block_offset(0);
    }
    let mut buffer = Buffer::zeroed(END_BYTES as usize);
    let mut check = |offset: u64| {
        let length = device.read_some(offset, &mut buffer)?;
        let read = &buffer[..length];
        if is_zeros(read) {
            return Ok(());
        }
        Err(Problem::ForeignData(offset + read.iter().take_while(|b| **b == 0).count() as u64))
    };
    check(start)?;
    check(device.size().next_multiple_of(PAGE_BYTES as u64).saturating_sub(END_BYTES).max(start))?;
    let (mut from, mut reported) = (start + END_BYTES, Instant::now());
    while thoroughness == Thoroughness::Whole
        && let Some(offset) = device.next_data(from)?
    {
        check(offset)?;
        from = offset + END_BYTES;
        if reported.elapsed() > PROGRESS_INTERVAL {
            reported = Instant::now();
            info!(
                device = ?device.path(), percent = offset * 100 / device.size(),
                "making sure that the device is blank; `drumlin format --force` skips this"
            );
        }
    }
    Ok(())
}

/// Whether the places where others would leave a signature are as formatting left them.
fn shows_no_later_use(device: &Arc<Device>) -> io::Result<bool> {
    let is_ours = |page: &Vec<u8>| mirror::unseal(page).is_some() || is_zeros(page);
    let [between_copies, _, last] = signature_places(device);
    let mut buffer = Buffer::zeroed(END_BYTES as usize);
    for range in [between_copies, last] {
        let place = &mut buffer[..(range.end - range.start) as usize];
        if device.read_some(range.start, place)? < place.len() || !is_zeros(place) {
            return Ok(false);
        }
    }
    Ok(read_copies(device)?.iter().all(is_ours))
}

fn signature_places(device: &Device) -> [Range<u64>; 3] {
    let (page, [first, second]) = (PAGE_BYTES as u64, SUPERBLOCK_OFFSETS);
    let end = device.size() / page * page;
    [first + page..second, second + page..END_BYTES, end.saturating_sub(END_BYTES)..end]
}

fn is_zeros(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |any, byte| any | byte) == 0
}

/// Erases what an earlier owner left around the superblocks and at the end, so that no tool
/// takes the device for a file system or an array member.
pub async fn wipe_signatures(disk: &Disk, device: &Arc<Device>) -> io::Result<()> {
    for range in signature_places(device) {
        if device.next_data(range.start)?.is_some_and(|offset| offset < range.end) {
            let zeros = Buffer::zeroed((range.end - range.start) as usize);
            disk.write(device, range.start, zeros).await?;
        }
    }
    Ok(())
}
