//! Checks of the settings against this machine. They change nothing and disturb no running node.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::net::TcpListener;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use bytesize::ByteSize;
use rustix::fs::{Access, access};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use super::error::Result;
use super::units::show_size;
use super::value::Value;
use super::{Config, MAX_NAMESPACE_BYTES, MIN_DEVICE_BYTES, Namespace, Storage};

/// What a path leads to, however it is spelled.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Device(u64),
    File { device: u64, inode: u64 },
    NotYetMade(PathBuf),
}

pub(super) fn check(config: &Config, root: Value<'_>) -> Result<()> {
    for (keys, mut address) in config.listeners() {
        // Any port will do: the node that this file describes may hold its own.
        address.set_port(0);
        TcpListener::bind(address).map_err(|error| {
            let (key, ip) = (keys[keys.len() - 1], address.ip());
            nearest(root, &keys)
                .mistake(format_args!("`{key}`: this machine cannot listen on {ip}: {error}"))
        })?;
    }
    let work_directory = &config.service.work_directory;
    let work_setting = nearest(root, &["service", "work-directory"]);
    check_work_directory(work_directory).map_err(|cause| {
        work_setting.mistake(format_args!("`work-directory` {}: {cause}", work_directory.display()))
    })?;

    let mut in_use = HashMap::new();
    for namespace in &config.namespaces {
        let table = root.get("namespace").and_then(|tables| tables.get(&namespace.name));
        let list = table.and_then(|table| table.get("devices").or(table.get("files")));
        check_storage(namespace, list.unwrap_or(work_setting), work_directory, &mut in_use)?;
    }
    check_memory(config, root)
}

fn check_memory(config: &Config, root: Value<'_>) -> Result<()> {
    let usable = usable_memory_bytes()
        .map_err(|error| root.mistake(format_args!("cannot measure memory: {error}")))?;
    let mut total_bytes = 0;
    for namespace in &config.namespaces {
        total_bytes += namespace.memory_set_aside();
        if total_bytes >= usable {
            let key = if namespace.storage.is_memory() { "data-size" } else { "cache-size" };
            let (total, usable) = (ByteSize(total_bytes), ByteSize(usable));
            return Err(nearest(root, &["namespace", &namespace.name, key]).mistake(format_args!(
                "`{key}`: caches and namespaces in memory would take {total}, leaving nothing for \
                 indexes; this machine or container has {usable} for them all"
            )));
        }
    }
    Ok(())
}

/// The memory for indexes, caches and namespaces in memory: most of the machine's, or of its
/// container's if that is less. The rest is for connections, buffers and the kernel.
pub fn usable_memory_bytes() -> std::result::Result<u64, sysinfo::Error> {
    const USABLE_PERCENT: u64 = 80;
    let (mut system, own) = (System::new()?, Pid::from_u32(std::process::id()));
    system.refresh_memory();
    let nothing = ProcessRefreshKind::nothing();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, nothing);
    // A container's limit is on the root group that it sees, and a service's on its own.
    let groups = [system.cgroup_limits(), system.process(own).and_then(Process::cgroup_limits)];
    let limits = groups.into_iter().flatten().map(|limits| limits.total_memory);
    Ok(limits.fold(system.total_memory(), u64::min) / 100 * USABLE_PERCENT)
}

/// The value at `keys`, or the closest table around it when a default is in force.
fn nearest<'a>(root: Value<'a>, keys: &[&'a str]) -> Value<'a> {
    keys.iter().fold(root, |table, key| table.get(key).unwrap_or(table))
}

fn check_work_directory(path: &Path) -> io::Result<()> {
    let (existing, _) = split_at_existing(path)?;
    check_writable_folder(&existing)
}

fn check_storage<'a>(
    namespace: &'a Namespace,
    list: Value<'_>,
    work_directory: &Path,
    in_use: &mut HashMap<Identity, (&'a str, &'a Path)>,
) -> Result<()> {
    let mut total_bytes = 0;
    for (path, item) in namespace.storage.paths().iter().zip(list.items()) {
        let refuse = |cause: String| item.mistake(format_args!("{}: {cause}", path.display()));
        let (identity, bytes) = match namespace.storage {
            Storage::Devices(_) => inspect_device(path),
            Storage::Files { .. } if work_directory.starts_with(path) => {
                Err(io::Error::other("`work-directory` needs this to be a folder"))
            }
            Storage::Files { size, .. } => inspect_file(path).map(|identity| (identity, size)),
            Storage::Memory { .. } => unreachable!("memory has no paths"),
        }
        .map_err(|error| refuse(error.to_string()))?;
        if let Some((owner, spelling)) = in_use.insert(identity, (&namespace.name, path)) {
            let spelling = spelling.display();
            return Err(refuse(format!("already used by [namespace.{owner}], as {spelling}")));
        }
        total_bytes += bytes;
        if total_bytes > MAX_NAMESPACE_BYTES {
            let most = show_size(MAX_NAMESPACE_BYTES);
            return Err(refuse(format!("takes the namespace past its limit of {most} on a node")));
        }
    }
    Ok(())
}

fn inspect_device(path: &Path) -> io::Result<(Identity, u64)> {
    let metadata = fs::metadata(path)?;
    if !metadata.file_type().is_block_device() {
        return Err(io::Error::other("not a block device; ordinary files go in `files`"));
    }
    access(path, Access::READ_OK | Access::WRITE_OK)?;
    let bytes = File::open(path)?.seek(SeekFrom::End(0))?;
    if bytes < MIN_DEVICE_BYTES {
        let least = show_size(MIN_DEVICE_BYTES);
        return Err(io::Error::other(format!("holds {bytes} bytes; the least is {least}")));
    }
    Ok((Identity::Device(metadata.rdev()), bytes))
}

fn inspect_file(path: &Path) -> io::Result<Identity> {
    let (existing, missing) = split_at_existing(path)?;
    if missing.components().next().is_some() {
        check_writable_folder(&existing)?;
        return Ok(Identity::NotYetMade(existing.join(missing)));
    }
    let metadata = fs::metadata(&existing)?;
    let cause = match metadata.file_type() {
        kind if kind.is_file() => {
            access(&existing, Access::READ_OK | Access::WRITE_OK)?;
            return Ok(Identity::File { device: metadata.dev(), inode: metadata.ino() });
        }
        kind if kind.is_dir() => "is a folder; name a file inside it",
        kind if kind.is_block_device() => "is a block device; those go in `devices`",
        _ => "not an ordinary file",
    };
    Err(io::Error::other(cause))
}

fn check_writable_folder(path: &Path) -> io::Result<()> {
    let shown = path.display();
    if !path.is_dir() {
        return Err(io::Error::other(format!("{shown} is not a folder")));
    }
    access(path, Access::WRITE_OK | Access::EXEC_OK)
        .map_err(|error| io::Error::other(format!("cannot write in {shown}: {error}")))
}

/// Splits an absolute path into the part that exists, with links resolved, and the rest.
fn split_at_existing(path: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let (mut existing, mut missing) = (PathBuf::new(), PathBuf::new());
    for component in path.components() {
        if missing.components().next().is_some() {
            if component == Component::ParentDir {
                missing.pop();
            } else {
                missing.push(component);
            }
            continue;
        }
        let next = existing.join(component);
        match next.canonicalize() {
            Ok(resolved) => existing = resolved,
            Err(_) if next.is_symlink() => {
                return Err(io::Error::other(format!("{} is a broken link", next.display())));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => missing.push(component),
            Err(error) => return Err(error),
        }
    }
    Ok((existing, missing))
}
