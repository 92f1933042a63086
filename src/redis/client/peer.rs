//! A connection as other threads see it, and the signals that they send it.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32};
use std::task::Waker;

use parking_lot::Mutex;

use crate::redis::Protocol;
use crate::redis::command::{Command, table};
use crate::redis::pubsub::Outbox;

/// Aligned, so that no two connections write to one cache line.
#[repr(align(64))]
pub struct Peer {
    pub id: u64,
    pub address: SocketAddr,
    pub local_address: SocketAddr,
    /// In seconds of the service's uptime.
    pub connected_at: u32,
    pub profile: Mutex<Profile>,
    pub outbox: Outbox,
    active_at: AtomicU32,
    last_command: AtomicU16,
    signals: AtomicU8,
    waker: Mutex<Option<Waker>>,
}

/// What changes seldom. The names hold only printable ASCII, without spaces.
#[derive(Clone, Default)]
pub struct Profile {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub db: u8,
    pub protocol: Protocol,
    pub queued: Option<usize>,
    pub watched: usize,
    /// To channels, patterns and shard channels.
    pub subscriptions: [usize; 3],
    pub no_evict: bool,
    pub no_touch: bool,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Signals: u8 {
        const KILL = 1;
        /// The outbox has new messages.
        const MAIL = 1 << 1;
        const UNBLOCK = 1 << 2;
        const UNBLOCK_WITH_ERROR = 1 << 3;
        /// Raised by the connection itself, while it can be unblocked.
        const BLOCKED = 1 << 4;
        /// One of its shard channels may be another node's now.
        const SLOT_MOVED = 1 << 5;
    }
}

impl Peer {
    pub fn new(id: u64, address: SocketAddr, local_address: SocketAddr, now: u32) -> Self {
        Self {
            id,
            address,
            local_address,
            connected_at: now,
            profile: Mutex::default(),
            outbox: Outbox::default(),
            active_at: now.into(),
            last_command: u16::MAX.into(),
            signals: 0.into(),
            waker: Mutex::default(),
        }
    }

    pub fn note_activity(&self, command: &Command, now: u32) {
        self.last_command.store(command.number, Relaxed);
        self.active_at.store(now, Relaxed);
    }

    pub fn active_at(&self) -> u32 {
        self.active_at.load(Relaxed)
    }

    pub fn last_command(&self) -> Option<&'static Command> {
        table::all().get(usize::from(self.last_command.load(Relaxed)))
    }

    pub fn signals(&self) -> Signals {
        Signals::from_bits_retain(self.signals.load(Acquire))
    }

    pub fn raise(&self, signal: Signals) {
        if self.signals.fetch_or(signal.bits(), AcqRel) & signal.bits() == 0 {
            self.wake();
        }
    }

    /// Returns the signals as they were.
    pub fn lower(&self, signals: Signals) -> Signals {
        Signals::from_bits_retain(self.signals.fetch_and(!signals.bits(), AcqRel))
    }

    /// Raises `how` in place of [`Signals::BLOCKED`]. Returns false if it is not blocked.
    pub fn unblock(&self, how: Signals) -> bool {
        let blocked = Signals::BLOCKED.bits();
        let replace = |signals| (signals & blocked != 0).then_some(signals ^ blocked | how.bits());
        self.signals.fetch_update(AcqRel, Acquire, replace).inspect(|_| self.wake()).is_ok()
    }

    /// The waker stays, so a connection need not set it each time that it waits.
    pub fn set_waker(&self, waker: Waker) {
        *self.waker.lock() = Some(waker);
    }

    fn wake(&self) {
        self.waker.lock().iter().for_each(Waker::wake_by_ref);
    }
}

impl Profile {
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions != [0; 3]
    }
}
