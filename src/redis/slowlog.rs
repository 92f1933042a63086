//! The latest commands that took long.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, MutexGuard};

use super::client::Peer;
use super::command::Request;

const MAX_ARGUMENTS: usize = 32;
const MAX_ARGUMENT_BYTES: usize = 128;

#[derive(Default)]
pub struct SlowLog(Mutex<Entries>);

#[derive(Default)]
pub struct Entries {
    pub newest_first: VecDeque<Entry>,
    next_id: u64,
}

pub struct Entry {
    pub id: u64,
    pub unix_seconds: u64,
    pub elapsed: Duration,
    pub arguments: Vec<Vec<u8>>,
    pub address: SocketAddr,
    pub client_name: String,
}

impl SlowLog {
    pub fn add(&self, request: Request<'_>, elapsed: Duration, peer: &Peer, capacity: u64) {
        let (arguments, client_name) = (abridge(request), peer.profile.lock().name.clone());
        let unix_seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let Entries { newest_first, next_id } = &mut *self.lock();
        let (id, address) = (*next_id, peer.address);
        newest_first.push_front(Entry {
            id,
            unix_seconds,
            elapsed,
            arguments,
            address,
            client_name,
        });
        newest_first.truncate(capacity as usize);
        *next_id += 1;
    }

    pub fn lock(&self) -> MutexGuard<'_, Entries> {
        self.0.lock()
    }
}

fn abridge(request: Request<'_>) -> Vec<Vec<u8>> {
    let args = request.args;
    let kept = if args.len() > MAX_ARGUMENTS { MAX_ARGUMENTS - 1 } else { args.len() };
    let show = |(position, argument): (usize, &&[u8])| {
        if is_secret(request, position) {
            return b"(redacted)".to_vec();
        }
        match argument.split_at_checked(MAX_ARGUMENT_BYTES) {
            Some((start, rest @ [_, ..])) => {
                [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
            }
            _ => argument.to_vec(),
        }
    };
    let more = (kept < args.len()).then(|| format!("... ({} more arguments)", args.len() - kept));
    args[..kept].iter().enumerate().map(show).chain(more.map(String::into_bytes)).collect()
}

fn is_secret(Request { command, args }: Request<'_>, position: usize) -> bool {
    let follows = |word: &[u8]| args[..position].iter().any(|it| it.eq_ignore_ascii_case(word));
    match command.name {
        "auth" | "hello" => follows(b"auth"),
        "config|set" => follows(b"requirepass") || follows(b"masterauth"),
        _ => false,
    }
}
