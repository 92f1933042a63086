//! Folders that survive a power cut.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Opens a folder, first making it and its parents durably if need be.
pub fn make_folder(path: &Path) -> io::Result<File> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    for parent in path.ancestors().skip(1).take(missing) {
        File::open(parent)?.sync_all()?;
    }
    File::open(path)
}
