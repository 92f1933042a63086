//! A drive in memory whose delays, faults and power cuts follow a seed.
//!
//! It is as unkind as `storage-format.md` lets a device be. Writes finish in any order. When the
//! power goes, each sector of an unfinished write is kept, dropped or filled with noise.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::io::PAGE_BYTES;

/// A simulated drive. Clones are the same drive, so it outlives the nodes that open it.
#[derive(Clone)]
pub struct Drive {
    size: u64,
    sector_bytes: usize,
    state: Arc<Mutex<State>>,
}

#[derive(Clone)]
struct State {
    rng: Rng,
    /// Stable storage, by offset of the sector.
    sectors: BTreeMap<u64, Arc<[u8]>>,
    /// Writes that reads can see and a power cut can lose, oldest first.
    volatile: BTreeMap<u64, (u64, Vec<u8>)>,
    next_write: u64,
    faults: Faults,
    /// Sectors that fail to read until they are written.
    bad_sectors: BTreeSet<u64>,
}

/// What a drive does wrong.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// After this many more writes have started, every write fails and stays unflushed.
    pub writes_until_failure: Option<u32>,
    /// Writes are reported as durable without being flushed.
    pub lies_about_flushes: bool,
    /// The file system has no space left to set aside.
    pub out_of_space: bool,
    /// Reads fail.
    pub unreadable: bool,
    /// This share of a running node's reads fail, at random.
    pub failing_reads_percent: u8,
}

impl Drive {
    /// A drive of zeros that refuses reads not aligned to `sector_bytes`.
    pub fn new(size: u64, sector_bytes: usize, seed: u64) -> Self {
        let (sectors, volatile, next_write, faults, bad_sectors) = Default::default();
        let rng = Rng::with_seed(seed);
        let state = State { rng, sectors, volatile, next_write, faults, bad_sectors };
        Self { size, sector_bytes, state: Arc::new(Mutex::new(state)) }
    }

    /// Replaces the drive's faults.
    pub fn set_faults(&self, faults: Faults) {
        self.state.lock().faults = faults;
    }

    /// Cuts the power, deciding the fate of every unflushed write.
    pub fn cut_power(&self) {
        let mut state = self.state.lock();
        let mut writes: Vec<_> = std::mem::take(&mut state.volatile).into_values().collect();
        state.rng.shuffle(&mut writes);
        for (offset, mut bytes) in writes {
            let kept_percent = [0, 50, 90, 100][state.rng.usize(..4)];
            for (index, sector) in bytes.chunks_mut(self.sector_bytes).enumerate() {
                let at = offset + (index * self.sector_bytes) as u64;
                if state.rng.u8(..100) < kept_percent {
                    state.sectors.insert(at, Arc::from(&*sector));
                } else if kept_percent > 0 && state.sectors.contains_key(&at) && state.rng.bool() {
                    state.rng.fill(sector);
                    state.sectors.insert(at, Arc::from(&*sector));
                }
            }
        }
    }

    /// Changes the stable byte at `offset`, as decay or a stray write would.
    pub fn damage(&self, offset: u64) {
        let within = offset as usize % self.sector_bytes;
        let mut state = self.state.lock();
        let sector = state.sectors.entry(offset - within as u64);
        let sector = sector.or_insert_with(|| vec![0; self.sector_bytes].into());
        Arc::make_mut(sector)[within] ^= 0x10;
    }

    /// Makes the sector at `offset` fail every read until it is written again.
    pub fn spoil(&self, offset: u64) {
        self.state.lock().bad_sectors.insert(offset - offset % self.sector_bytes as u64);
    }

    /// Another drive that holds what this one does now.
    #[must_use]
    pub fn duplicate(&self) -> Self {
        Self { state: Arc::new(Mutex::new(self.state.lock().clone())), ..*self }
    }

    /// Where `needle` first lies within one stable sector.
    pub fn find(&self, needle: &[u8]) -> Option<u64> {
        self.state.lock().sectors.iter().find_map(|(offset, sector)| {
            let within = sector.windows(needle.len()).position(|window| window == needle)?;
            Some(offset + within as u64)
        })
    }

    pub(in crate::io) fn size(&self) -> u64 {
        self.size
    }

    pub(in crate::io) fn sector_bytes(&self) -> usize {
        self.sector_bytes
    }

    pub(in crate::io) fn reserve(&self) -> io::Result<()> {
        if self.state.lock().faults.out_of_space {
            return Err(ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    pub(in crate::io) fn next_data(&self, offset: u64) -> Option<u64> {
        self.state.lock().sectors.range(offset..).next().map(|(at, _)| *at)
    }

    pub(in crate::io) fn flush(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        while let Some((_, write)) = state.volatile.pop_first() {
            self.make_stable(&mut state, write);
        }
        Ok(())
    }

    pub(in crate::io) fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        self.check_range(offset, into, self.sector_bytes)?;
        let (state, end) = (self.state.lock(), offset + into.len() as u64);
        if state.faults.unreadable || state.bad_sectors.range(offset..end).next().is_some() {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        into.fill(0);
        let stable = state.sectors.range(offset..end).map(|(at, bytes)| (*at, &bytes[..]));
        for (at, bytes) in stable.chain(state.volatile.values().map(|(at, b)| (*at, &b[..]))) {
            let (from, to) = (at.max(offset), end.min(at + bytes.len() as u64));
            if from < to {
                let source = &bytes[(from - at) as usize..(to - at) as usize];
                into[(from - offset) as usize..][..source.len()].copy_from_slice(source);
            }
        }
        Ok(into.len())
    }

    pub(in crate::io) fn start_write(&self, offset: u64, bytes: &[u8]) -> io::Result<u64> {
        self.check_range(offset, bytes, PAGE_BYTES)?;
        let mut state = self.state.lock();
        let id = state.next_write;
        state.next_write += 1;
        state.volatile.insert(id, (offset, bytes.to_vec()));
        match &mut state.faults.writes_until_failure {
            Some(0) => return Err(io::Error::from_raw_os_error(libc::EIO)),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(id)
    }

    pub(in crate::io) fn finish_write(&self, id: u64) -> io::Result<usize> {
        let mut state = self.state.lock();
        let length = state.volatile[&id].1.len();
        if !state.faults.lies_about_flushes {
            let write = state.volatile.remove(&id).expect("it was just seen");
            self.make_stable(&mut state, write);
        }
        Ok(length)
    }

    pub(in crate::io) async fn slow_read(&self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        self.delay().await;
        let fails = {
            let state = &mut *self.state.lock();
            state.rng.u8(..100) < state.faults.failing_reads_percent
        };
        if fails { Err(io::Error::from_raw_os_error(libc::EIO)) } else { self.read(offset, into) }
    }

    /// Sometimes writes only the first pages, as a real call may.
    pub(in crate::io) async fn slow_write(&self, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        let pages = self.state.lock().rng.usize(1..=40);
        let id = self.start_write(offset, &bytes[..bytes.len().min(pages * PAGE_BYTES)])?;
        self.delay().await;
        self.finish_write(id)
    }

    async fn delay(&self) {
        let milliseconds = {
            let rng = &mut self.state.lock().rng;
            match rng.u8(..100) {
                0 => rng.u64(..300),
                1..5 => rng.u64(..60),
                _ => rng.u64(..4),
            }
        };
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }

    fn make_stable(&self, state: &mut State, (offset, bytes): (u64, Vec<u8>)) {
        let offsets = (offset..).step_by(self.sector_bytes);
        state.sectors.extend(offsets.zip(bytes.chunks(self.sector_bytes).map(Arc::from)));
        state.bad_sectors.retain(|at| !(offset..offset + bytes.len() as u64).contains(at));
    }

    fn check_range(&self, offset: u64, bytes: &[u8], unit: usize) -> io::Result<()> {
        let numbers = [offset as usize, bytes.len(), bytes.as_ptr().addr()];
        let aligned = numbers.iter().all(|number| number.is_multiple_of(unit));
        if aligned && offset + bytes.len() as u64 <= self.size {
            return Ok(());
        }
        Err(io::Error::from_raw_os_error(libc::EINVAL))
    }
}
