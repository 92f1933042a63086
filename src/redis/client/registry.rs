//! A namespace's connections.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Peer, Signals};

#[derive(Default)]
pub struct Clients {
    open: Mutex<BTreeMap<u64, Arc<Peer>>>,
    last_id: AtomicU64,
}

impl Clients {
    pub fn add(&self, address: SocketAddr, local_address: SocketAddr, now: u32) -> Arc<Peer> {
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let peer = Arc::new(Peer::new(id, address, local_address, now));
        self.open.lock().insert(id, Arc::clone(&peer));
        peer
    }

    pub fn remove(&self, peer: &Peer) {
        self.open.lock().remove(&peer.id);
    }

    /// Has the connection close as soon as its running command ends. It is unlisted at once.
    pub fn kill(&self, peer: &Peer) {
        self.remove(peer);
        peer.raise(Signals::KILL);
    }

    pub fn get(&self, id: i64) -> Option<Arc<Peer>> {
        self.open.lock().get(&id.try_into().ok()?).cloned()
    }

    /// Oldest first.
    pub fn all(&self) -> Vec<Arc<Peer>> {
        self.open.lock().values().cloned().collect()
    }
}
