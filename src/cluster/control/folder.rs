//! The file that holds a node's part in consensus, as a list of checksummed frames.
//!
//! It starts with [`MAGIC`], a version, and a frame that was put in place by a rename. Each later
//! frame is one synced append, so only the last can be torn. Frames are padded to whole pages, so
//! that no append rewrites a sector that has been synced.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::journal::Saved;
use crate::io::{PAGE_BYTES, make_folder};

const FILE_NAME: &str = "state";
const MAGIC: &[u8; 14] = b"drumlin state\n";
const FILE_VERSION: u16 = 1;

/// Where a node keeps its vote, the consensus log and the map.
#[derive(Clone)]
pub enum StateFolder {
    /// A folder of the work directory.
    At(PathBuf),
    /// Memory that clones share, and that outlasts a simulated node.
    Simulated(Arc<Mutex<Vec<u8>>>),
}

/// Something to write.
pub(super) enum Update {
    /// A whole file, of this one frame.
    Replace(Vec<u8>),
    /// One more frame.
    Append(Vec<u8>),
}

impl StateFolder {
    /// Whether its node has founded or joined a cluster, and so must not serve alone.
    pub fn is_member(&self) -> io::Result<bool> {
        Ok(Saved::read(self)?.is_some_and(|saved| saved.charter.is_some()))
    }

    /// Its frames, without a torn last one; none if there is no file. Blocks.
    pub(super) fn read(&self) -> io::Result<Vec<Vec<u8>>> {
        match self {
            Self::At(path) => match fs::read(path.join(FILE_NAME)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
                file => frames_of(&file?),
            },
            Self::Simulated(file) => match &file.lock()[..] {
                [] => Ok(Vec::new()),
                file => frames_of(file),
            },
        }
    }

    /// Makes an update durable. Blocks.
    pub(super) fn write_now(&self, update: &Update) -> io::Result<()> {
        match (self, update) {
            (Self::At(path), Update::Replace(_)) => replace(path, &update.bytes())?,
            (Self::At(path), Update::Append(_)) => {
                let mut file = File::options().append(true).open(path.join(FILE_NAME))?;
                file.write_all(&update.bytes())?;
                file.sync_data()?;
            }
            (Self::Simulated(file), Update::Replace(_)) => *file.lock() = update.bytes(),
            (Self::Simulated(file), Update::Append(_)) => file.lock().extend(update.bytes()),
        }
        Ok(())
    }

    /// The same on another thread, so that a slow disk holds up no heartbeat.
    pub(super) async fn write(&self, update: Update) -> io::Result<()> {
        let Self::Simulated(file) = self else {
            let folder = self.clone();
            return spawn_blocking(move || folder.write_now(&update)).await?;
        };
        // A node that dies during the delay leaves a torn frame.
        let length = file.lock().len();
        if let Update::Append(body) = &update {
            file.lock().extend(&update.bytes()[..fastrand::usize(..body.len() + 16)]);
        }
        sleep(Duration::from_millis(fastrand::u64(1..8))).await;
        file.lock().truncate(length);
        self.write_now(&update)
    }
}

impl fmt::Display for StateFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(path) => path.join(FILE_NAME).display().fmt(f),
            Self::Simulated(_) => f.write_str("the simulated state"),
        }
    }
}

impl Update {
    /// A frame is the checksum of the rest, the length of the body, and the body.
    fn bytes(&self) -> Vec<u8> {
        let (mut bytes, body) = match self {
            Self::Replace(body) => ([&MAGIC[..], &FILE_VERSION.to_le_bytes()].concat(), body),
            Self::Append(body) => (Vec::new(), body),
        };
        let summed = [&(body.len() as u32).to_le_bytes(), &body[..]].concat();
        bytes.extend(crc_fast::crc32_iscsi(&summed).to_le_bytes());
        bytes.extend(summed);
        bytes.resize(bytes.len().next_multiple_of(PAGE_BYTES), 0);
        bytes
    }
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = make_folder(path)?;
    let draft = path.join(FILE_NAME).with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path.join(FILE_NAME))?;
    folder.sync_all()
}

fn frames_of(file: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let damaged = |at: usize| {
        io::Error::other(format!(
            "it is damaged at byte {at}; if the other nodes have a majority, delete it, and this \
             node joins again with its records"
        ))
    };
    let version = file.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk);
    let version = u16::from_le_bytes(*version.ok_or_else(|| damaged(0))?);
    if version != FILE_VERSION {
        return Err(io::Error::other(format!(
            "it has format version {version}, and this release knows only {FILE_VERSION}"
        )));
    }
    let (mut frames, mut at) = (Vec::new(), MAGIC.len() + 2);
    while let Some(body) = frame_at(file, at) {
        frames.push(body.to_vec());
        at = (at + 8 + body.len()).next_multiple_of(PAGE_BYTES);
    }
    let mut later = (at..file.len()).step_by(PAGE_BYTES);
    if frames.is_empty() || later.any(|at| frame_at(file, at).is_some()) {
        return Err(damaged(at));
    }
    Ok(frames)
}

fn frame_at(file: &[u8], at: usize) -> Option<&[u8]> {
    let (sum, rest) = file.get(at..)?.split_first_chunk()?;
    let summed = rest.get(..4 + u32::from_le_bytes(*rest.first_chunk()?) as usize)?;
    (crc_fast::crc32_iscsi(summed) == u32::from_le_bytes(*sum)).then(|| &summed[4..])
}
