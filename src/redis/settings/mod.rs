//! The settings in force: those of the file, as `CONFIG SET` has changed them since.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use arc_swap::ArcSwap;

use super::notify::Class;
use crate::config::Redis;

pub struct Settings {
    current: ArcSwap<Redis>,
    keyspace_events: AtomicU16,
}

impl Settings {
    pub fn new(file: &Redis) -> Self {
        Self {
            current: ArcSwap::from_pointee(file.clone()),
            keyspace_events: file.keyspace_events.bits().into(),
        }
    }

    /// All of them, such as the limits on scripts.
    pub fn current(&self) -> Arc<Redis> {
        self.current.load_full()
    }

    pub fn keyspace_events(&self) -> Class {
        Class::from_bits_retain(self.keyspace_events.load(Relaxed))
    }

    /// Whether events of this class are published.
    pub fn notifies(&self, class: Class) -> bool {
        let wanted = self.keyspace_events();
        wanted.intersects(class) && wanted.intersects(Class::KEYSPACE | Class::KEYEVENT)
    }
}
