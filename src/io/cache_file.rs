//! A large file that is replaced whole, and whose loss costs only time.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;
use parking_lot::Mutex;

use super::make_folder;

/// Syncing as the file grows keeps one huge write-back from stalling the device.
const SYNC_BYTES: usize = 8 << 20;

/// A large file that is replaced whole.
#[derive(Clone, Debug)]
pub enum CacheFile {
    /// A real one.
    At(PathBuf),
    /// One in memory, which clones share.
    Simulated(Arc<Mutex<Option<Bytes>>>),
}

/// The next contents of a [`CacheFile`]. Dropping it leaves the old ones in place.
pub struct Replacement<'a> {
    target: &'a CacheFile,
    file: Option<(File, PathBuf)>,
    unwritten: Vec<u8>,
}

impl CacheFile {
    /// Its contents, mapped into memory, or `None` if there is no such file.
    #[expect(unsafe_code, reason = "mapping a file cannot be proved safe by the compiler")]
    pub fn map(&self) -> io::Result<Option<Bytes>> {
        let file = match self {
            Self::Simulated(contents) => return Ok(contents.lock().clone()),
            Self::At(path) => match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                file => file?,
            },
        };
        // SAFETY: the file is in a locked folder, and is only ever replaced, never changed.
        Ok(Some(Bytes::from_owner(unsafe { Mmap::map(&file) }?)))
    }

    /// Reads a part of what [`map`](Self::map) gave into memory, and runs `reader` on it.
    /// An unreadable sector is thus an error and not a signal, and the pages do not stay resident.
    #[expect(unsafe_code, reason = "madvise takes a raw address")]
    pub fn visit<T>(&self, part: &[u8], reader: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
        use rustix::mm::{Advice, madvise};
        if matches!(self, Self::Simulated(_)) {
            return Ok(reader(part));
        }
        let lead = part.as_ptr().addr() % rustix::param::page_size();
        let start = part.as_ptr().wrapping_sub(lead).cast_mut().cast();
        // SAFETY: neither piece of advice changes what a shared mapping of a file holds.
        let advise = |advice| unsafe { madvise(start, lead + part.len(), advice) };
        match advise(Advice::LinuxPopulateRead) {
            // Kernels before 5.14 do not know the advice, and read the pages as they are touched.
            Ok(()) | Err(rustix::io::Errno::INVAL) => {}
            Err(error) => return Err(error.into()),
        }
        let outcome = reader(part);
        advise(Advice::LinuxDontNeed)?;
        Ok(outcome)
    }

    /// Starts on its next contents.
    pub fn replace(&self) -> io::Result<Replacement<'_>> {
        let mut replacement = Replacement { target: self, file: None, unwritten: Vec::new() };
        if let Self::At(path) = self {
            make_folder(path.parent().ok_or(ErrorKind::IsADirectory)?)?;
            let (draft, mut options) = (path.with_extension("new"), File::options());
            let file = options.write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            replacement.file = Some((file, draft));
        }
        Ok(replacement)
    }

    /// Deletes it.
    pub fn remove(&self) -> io::Result<()> {
        match self {
            Self::At(path) => fs::remove_file(path),
            Self::Simulated(contents) => {
                *contents.lock() = None;
                Ok(())
            }
        }
    }
}

impl Replacement<'_> {
    /// Adds bytes at the end.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.unwritten.extend_from_slice(bytes);
        if self.unwritten.len() >= SYNC_BYTES { self.sync() } else { Ok(()) }
    }

    /// Puts the new contents in place of the old, durably.
    pub fn finish(mut self) -> io::Result<()> {
        self.sync()?;
        match (self.target, &self.file) {
            (CacheFile::At(path), Some((_, draft))) => {
                fs::rename(draft, path)?;
                File::open(path.parent().ok_or(ErrorKind::IsADirectory)?)?.sync_all()?;
            }
            (CacheFile::At(_), None) => unreachable!("a real file has a draft"),
            (CacheFile::Simulated(contents), _) => {
                *contents.lock() = Some(std::mem::take(&mut self.unwritten).into());
            }
        }
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        let Some((file, _)) = &mut self.file else { return Ok(()) };
        file.write_all(&self.unwritten)?;
        self.unwritten.clear();
        file.sync_data()
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        if let Some((_, draft)) = &self.file {
            // It is gone already if it was finished, and otherwise the next one overwrites it.
            let _ = fs::remove_file(draft);
        }
    }
}
