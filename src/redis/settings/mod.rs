//! The settings in force: those of the file, as `CONFIG SET` has changed them since.

mod parameters;
mod syntax;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{
    AtomicBool, AtomicU16, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;

pub use parameters::{PARAMETERS, Parameter};

use super::notify::Class;
use crate::config::{self, Redis, RedisMode};
use parameters::Kind;

pub struct Settings {
    current: ArcSwap<Redis>,
    /// Held while anything is changed.
    record: Mutex<Record>,
    // Copies from `current`, for the request path.
    keyspace_events: AtomicU16,
    has_password: AtomicBool,
    slow_nanoseconds: AtomicU64,
    input_limit: AtomicU64,
    outbox_limit: AtomicU64,
    script_memory_limit: AtomicU64,
}

struct Record {
    /// What the file said when it was last read.
    file: Redis,
    max_clients: usize,
    /// What was given to parameters that have no effect.
    ignored: HashMap<&'static str, String>,
}

/// What the parameters that `CONFIG SET` cannot change are read from.
struct Facts<'a> {
    namespace: &'a config::Namespace,
    max_clients: usize,
}

impl Facts<'_> {
    fn mode(&self) -> RedisMode {
        self.namespace.redis.as_ref().map_or(RedisMode::Standalone, |it| it.mode)
    }
}

impl Settings {
    pub fn new(file: &Redis) -> Self {
        let record = Record { file: file.clone(), max_clients: 0, ignored: HashMap::default() };
        let settings = Self {
            current: ArcSwap::from_pointee(file.clone()),
            record: Mutex::new(record),
            keyspace_events: AtomicU16::default(),
            has_password: AtomicBool::default(),
            slow_nanoseconds: AtomicU64::default(),
            input_limit: AtomicU64::default(),
            outbox_limit: AtomicU64::default(),
            script_memory_limit: AtomicU64::default(),
        };
        settings.put_in_force(file.clone());
        settings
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

    pub fn has_password(&self) -> bool {
        self.has_password.load(Acquire)
    }

    pub fn is_slow(&self, elapsed: Duration) -> bool {
        elapsed.as_nanos() as u64 >= self.slow_nanoseconds.load(Relaxed)
    }

    pub fn input_limit(&self) -> usize {
        self.input_limit.load(Relaxed) as usize
    }

    pub fn outbox_limit(&self) -> u64 {
        self.outbox_limit.load(Relaxed)
    }

    pub fn script_memory_limit(&self) -> usize {
        self.script_memory_limit.load(Relaxed) as usize
    }

    pub fn max_clients(&self) -> usize {
        self.record.lock().max_clients
    }

    /// Whether protected mode lets a client at this address in.
    pub fn admits(&self, client: IpAddr) -> bool {
        self.has_password() || self.trusts(client)
    }

    /// Whether a client needs no password, while there is none.
    pub fn trusts(&self, client: IpAddr) -> bool {
        client.to_canonical().is_loopback() || !self.current().protected_mode
    }

    /// Takes only what has changed in the file, so a reload does not undo a client's `CONFIG SET`.
    pub fn follow(&self, file: &Redis, max_clients: usize) {
        let (mut record, mut wanted) = (self.record.lock(), Redis::clone(&self.current()));
        for parameter in PARAMETERS {
            if let Kind::Live { get, set } = parameter.kind
                && get(file) != get(&record.file)
            {
                set(&mut wanted, &get(file)).expect("the file's limits are the same");
            }
        }
        if file.password != record.file.password {
            wanted.password = file.password;
        }
        (record.file, record.max_clients) = (file.clone(), max_clients);
        self.put_in_force(wanted);
    }

    /// A parameter's value, unless it is secret.
    pub fn get(&self, parameter: &Parameter, namespace: &config::Namespace) -> Option<String> {
        let record = self.record.lock();
        match parameter.kind {
            Kind::Live { get, .. } => Some(get(&self.current())),
            Kind::Password => None,
            Kind::Fixed { get, .. } => {
                Some(get(&Facts { namespace, max_clients: record.max_clients }))
            }
            Kind::Ignored { default, .. } => {
                Some(record.ignored.get(parameter.names[0]).map_or(default, String::as_str).into())
            }
        }
    }

    /// Makes all of the changes or none. An error has the place of the change at fault, and why.
    pub fn set(
        &self,
        changes: &[(&'static Parameter, &[u8])],
        namespace: &config::Namespace,
    ) -> Result<(), (usize, String)> {
        let mut record = self.record.lock();
        let facts = Facts { namespace, max_clients: record.max_clients };
        let (mut wanted, mut ignored) = (Redis::clone(&self.current()), Vec::new());
        for (place, &(parameter, value)) in changes.iter().enumerate() {
            let text = String::from_utf8_lossy(value);
            match parameter.kind {
                Kind::Live { set, .. } => set(&mut wanted, &text),
                Kind::Password => {
                    wanted.password = (!value.is_empty()).then(|| config::Password::new(value));
                    Ok(())
                }
                Kind::Fixed { get, .. } if syntax::is_same(&text, &get(&facts)) => Ok(()),
                Kind::Fixed { why, .. } => Err(why.to_owned()),
                Kind::Ignored { check, .. } => {
                    check(&text).map(|value| ignored.push((parameter.names[0], value)))
                }
            }
            .map_err(|cause| (place, cause))?;
        }
        record.ignored.extend(ignored);
        self.put_in_force(wanted);
        Ok(())
    }

    pub fn set_keyspace_events(&self, keyspace_events: Class) {
        let _record = self.record.lock();
        self.put_in_force(Redis { keyspace_events, ..Redis::clone(&self.current()) });
    }

    fn put_in_force(&self, wanted: Redis) {
        let slow = wanted.slowlog_threshold.and_then(|it| it.as_nanos().try_into().ok());
        self.keyspace_events.store(wanted.keyspace_events.bits(), Relaxed);
        self.slow_nanoseconds.store(slow.unwrap_or(u64::MAX), Relaxed);
        self.input_limit.store(wanted.query_buffer_limit, Relaxed);
        self.outbox_limit.store(wanted.pubsub_buffer_limit, Relaxed);
        self.script_memory_limit.store(wanted.script_memory_limit, Relaxed);
        let has_password = wanted.password.is_some();
        self.current.store(Arc::new(wanted));
        // Last, or a stranger that this lets in could meet an AUTH that takes any password.
        self.has_password.store(has_password, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_machines_are_admitted_only_with_a_password_or_on_request() {
        let open = Redis::new("0.0.0.0:6379".parse().unwrap());
        let admits = |file: &Redis, ip: &str| Settings::new(file).admits(ip.parse().unwrap());
        for local in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
            assert!(admits(&open, local), "{local}");
        }
        assert!(!admits(&open, "192.0.2.1"));
        assert!(admits(&Redis { protected_mode: false, ..open.clone() }, "192.0.2.1"));
        assert!(admits(
            &Redis { password: Some(config::Password::new(b"p")), ..open },
            "192.0.2.1"
        ));
    }
}
