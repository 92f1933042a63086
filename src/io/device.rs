//! An open block device, data file, memfd or simulated drive, and its blocking operations.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, FallocateFlags, MemfdFlags, OFlags, SeekFrom, StatxFlags};
use rustix::io::Errno;
use tracing::warn;

use super::simulated::Drive;
use super::{PAGE_BYTES, make_folder};

/// A killed process keeps its devices until the kernel has finished its last writes.
const RELEASE_PATIENCE: Duration = Duration::from_secs(3);

/// A device that this process alone has open. Every write to it is durable once it completes.
pub struct Device {
    path: PathBuf,
    size: u64,
    read_unit: usize,
    pub(super) medium: Medium,
}

pub(super) enum Medium {
    Block(File),
    File(File),
    /// A memfd. It never waits for a drive, so it is read and written without a queue.
    Memory(File),
    Simulated(Drive),
}

impl Device {
    /// Opens an existing block device or file, exclusively and for direct I/O.
    pub fn open(path: &Path) -> io::Result<Self> {
        let deadline = Instant::now() + RELEASE_PATIENCE;
        loop {
            match Self::try_open(path) {
                Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                    if Instant::now() > deadline {
                        let cause = "it is mounted, or in use by another process or namespace";
                        return Err(io::Error::new(ErrorKind::ResourceBusy, cause));
                    }
                    std::thread::sleep(Duration::from_millis(10));
                }
                outcome => return outcome,
            }
        }
    }

    /// Makes an empty file, and its folders if need be, and opens it.
    pub fn create(path: &Path) -> io::Result<Self> {
        let absolute = std::path::absolute(path)?;
        let folder = make_folder(absolute.parent().ok_or(ErrorKind::IsADirectory)?)?;
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
        folder.sync_all()?;
        Self::open(path)
    }

    /// A blank device that takes RAM as it fills, and whose contents end with it.
    pub fn memory(size: u64) -> io::Result<Self> {
        let file = File::from(rustix::fs::memfd_create("drumlin", MemfdFlags::CLOEXEC)?);
        file.set_len(size)?;
        Ok(Self { path: "memory".into(), size, read_unit: 512, medium: Medium::Memory(file) })
    }

    /// A device backed by a simulated drive.
    pub fn simulated(name: &str, drive: Drive) -> Self {
        let (size, read_unit) = (drive.size(), drive.sector_bytes());
        Self { path: name.into(), size, read_unit, medium: Medium::Simulated(drive) }
    }

    fn try_open(path: &Path) -> io::Result<Self> {
        let kind = std::fs::metadata(path)?.file_type();
        if !kind.is_file() && !kind.is_block_device() {
            return Err(io::Error::other("it is neither a block device nor a regular file"));
        }
        // O_EXCL keeps a block device from being mounted. Files have only the advisory lock.
        let exclusive = if kind.is_file() { 0 } else { libc::O_EXCL };
        let mut options = OpenOptions::new();
        let mut file =
            options.read(true).write(true).custom_flags(libc::O_DSYNC | exclusive).open(path)?;
        if kind.is_file() {
            file.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => ErrorKind::ResourceBusy.into(),
                TryLockError::Error(error) => error,
            })?;
            if rustix::fs::fstatfs(&file)?.f_type == libc::TMPFS_MAGIC {
                warn!(?path, "this file is in RAM (tmpfs) and will not survive a reboot");
            }
        }
        let read_unit = go_direct(&file, path)?;
        let size = file.seek(io::SeekFrom::End(0))?;
        let medium = if kind.is_file() { Medium::File(file) } else { Medium::Block(file) };
        Ok(Self { path: path.to_owned(), size, read_unit, medium })
    }

    /// The name the operator knows it by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// What the offset and length of a read must be multiples of.
    pub fn read_unit(&self) -> usize {
        self.read_unit
    }

    /// Empties a file and gives it a new size, taking no disk space. Does nothing to a drive.
    pub fn reset_file(&mut self, size: u64) -> io::Result<()> {
        if let Medium::File(file) = &self.medium {
            file.set_len(0)?;
            file.set_len(size)?;
            file.sync_all()?;
            self.size = size;
        }
        Ok(())
    }

    /// Has the file system set a range aside, so that writes to it cannot run out of space.
    pub fn reserve(&self, offset: u64, length: u64) -> io::Result<()> {
        match &self.medium {
            Medium::File(file) | Medium::Memory(file) => {
                match rustix::fs::fallocate(file, FallocateFlags::empty(), offset, length) {
                    Ok(()) | Err(Errno::OPNOTSUPP) => Ok(()),
                    Err(error) => Err(error.into()),
                }
            }
            Medium::Block(_) => Ok(()),
            Medium::Simulated(drive) => drive.reserve(),
        }
    }

    /// The first page at or after `offset` that may hold anything but zeros.
    pub fn next_data(&self, offset: u64) -> io::Result<Option<u64>> {
        let found = match &self.medium {
            Medium::File(file) | Medium::Memory(file) => {
                match rustix::fs::seek(file, SeekFrom::Data(offset)) {
                    Err(Errno::NXIO) => None,
                    found => Some(found?),
                }
            }
            Medium::Block(_) => (offset < self.size).then_some(offset),
            Medium::Simulated(drive) => drive.next_data(offset),
        };
        Ok(found.map(|at| at - at % PAGE_BYTES as u64))
    }

    /// Makes durable whatever an earlier process left in the drive's volatile cache.
    pub fn flush(&self) -> io::Result<()> {
        match &self.medium {
            Medium::Block(file) | Medium::File(file) | Medium::Memory(file) => file.sync_data(),
            Medium::Simulated(drive) => drive.flush(),
        }
    }

    /// Reads into an aligned buffer with one blocking call, which stops short at the end.
    pub fn read_some(&self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        match &self.medium {
            Medium::Block(file) | Medium::File(file) | Medium::Memory(file) => {
                file.read_at(into, offset)
            }
            Medium::Simulated(drive) => drive.read(offset, into),
        }
    }

    pub(super) fn write_now(&self, offset: u64, bytes: &[u8]) -> io::Result<usize> {
        match &self.medium {
            Medium::Block(file) | Medium::File(file) | Medium::Memory(file) => {
                file.write_at(bytes, offset)
            }
            Medium::Simulated(drive) => drive.finish_write(drive.start_write(offset, bytes)?),
        }
    }
}

/// Turns on O_DIRECT where the file system allows it, and returns the alignment that reads need.
fn go_direct(file: &File, path: &Path) -> io::Result<usize> {
    let stated = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
        .ok()
        .filter(|status| status.stx_mask & StatxFlags::DIOALIGN.bits() != 0)
        .map(|status| status.stx_dio_offset_align as usize);
    // Kernels before 6.1 state no alignment, and a page is right for every drive.
    let unit = stated.or(rustix::fs::ioctl_blksszget(file).ok().map(|unit| unit as usize));
    let unit = unit.unwrap_or(PAGE_BYTES);
    if (1..=PAGE_BYTES).contains(&unit) {
        match rustix::fs::fcntl_setfl(file, rustix::fs::fcntl_getfl(file)? | OFlags::DIRECT) {
            Ok(()) => return Ok(unit),
            Err(Errno::INVAL) => {}
            Err(error) => return Err(error.into()),
        }
    }
    warn!(?path, "no direct I/O here; using the page cache, with every write still synced");
    Ok(512)
}
