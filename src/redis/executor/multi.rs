//! MULTI, EXEC and WATCH.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use foldhash::HashMap;

use super::State;
use super::saved::Saved;
use crate::engine;
use crate::redis::command::{Call, Command, Flags, Keys, Request, command};
use crate::redis::keyspace::{Db, Name};
use crate::redis::{Abort, Error, Reply, Result, Service};

pub const COMMANDS: &[Command] = &[
    command!("multi", 1, NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY, Keys::None, multi),
    command!("exec", 1, NOSCRIPT | LOADING | STALE, Keys::None, exec),
    command!("discard", 1, NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY, Keys::None, discard),
    command!("watch", -2, NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY | BLIND, Keys::ALL, watch),
    command!("unwatch", 1, NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY, Keys::None, unwatch),
];

/// The most memory that a connection's queued commands may take, and also its watched keys.
const MAX_BYTES: usize = 1 << 30;
const BYTES_PER_WATCH: usize = 512;

/// The commands since MULTI.
#[derive(Default)]
pub struct Queue {
    pub requests: Vec<Saved>,
    bytes: usize,
    is_spoiled: bool,
}

/// A connection's watched keys.
#[derive(Default)]
pub struct Watch {
    /// Set by whoever writes one of them.
    is_touched: Arc<AtomicBool>,
    pub keys: HashMap<Name, Seen>,
    bytes: usize,
}

/// What a key was when it was watched. That shows expiry, eviction and flushes, which touch no one.
#[derive(Clone, Copy)]
pub struct Seen {
    exists: bool,
    epoch: u64,
}

impl Seen {
    async fn now(db: Db<'_>, key: &[u8]) -> Result<Self> {
        let exists = match db.kind(key).await {
            Err(Error::Abort(Abort::Storage(engine::Error::Damaged))) => true,
            kind => kind?.is_some(),
        };
        Ok(Self { exists, epoch: db.epoch() })
    }
}

impl Command {
    pub fn is_exec(&self) -> bool {
        self.name == "exec"
    }

    /// Whether it waits for EXEC.
    pub(super) fn is_queued(&self) -> bool {
        !matches!(self.name, "exec" | "discard" | "multi" | "watch" | "quit" | "reset")
    }
}

impl State {
    /// How many commands wait for EXEC, if MULTI has been sent.
    pub fn queued(&self) -> Option<usize> {
        self.queue.as_ref().map(|queue| queue.requests.len())
    }

    /// How many keys are watched.
    pub fn watched(&self) -> usize {
        self.watch.as_ref().map_or(0, |watch| watch.keys.len())
    }

    /// Forgets queued commands and watched keys.
    pub fn reset(&mut self, service: &Service) {
        self.queue = None;
        self.unwatch(service);
    }

    /// Has the next EXEC fail, since a command was rejected.
    pub fn spoil(&mut self) {
        if self.queue.is_some() {
            self.queue = Some(Rc::new(Queue { is_spoiled: true, ..Queue::default() }));
        }
    }

    /// Keeps a request for EXEC, and replies to it.
    pub(super) fn enqueue(&mut self, request: Request<'_>, mut reply: Reply<'_>) {
        let queue = self.queue.as_mut().and_then(Rc::get_mut).expect("EXEC is not running");
        let saved = Saved::new(request);
        queue.bytes += saved.weight();
        let refusal: &[u8] = if request.command.has(Flags::NO_MULTI) {
            b"ERR Command not allowed inside a transaction"
        } else if queue.bytes > MAX_BYTES {
            b"ERR a transaction may queue at most 1 GiB of commands"
        } else {
            queue.requests.extend((!queue.is_spoiled).then_some(saved));
            return reply.simple("QUEUED");
        };
        reply.error(refusal);
        self.spoil();
    }

    fn unwatch(&mut self, service: &Service) {
        let Some(watch) = self.watch.take() else { return };
        let watchers = &service.shared.watchers;
        watchers.clients.fetch_sub(1, SeqCst);
        watch.keys.into_keys().for_each(|name| watchers.remove(name, &watch.is_touched));
    }
}

async fn multi(call: &mut Call<'_>) -> Result<()> {
    let state = &mut call.client.state;
    if state.queue.is_some() {
        return Err(Error::fixed("ERR MULTI calls can not be nested"));
    }
    state.queue = Some(Rc::default());
    call.reply.ok();
    Ok(())
}

/// The executor ends the transaction afterwards, since this may have to be run again.
async fn exec(call: &mut Call<'_>) -> Result<()> {
    let queue = call.client.state.queue.clone().ok_or(Error::fixed("ERR EXEC without MULTI"))?;
    if queue.is_spoiled {
        return Err(Error::fixed("EXECABORT Transaction discarded because of previous errors."));
    }
    if let Some(watch) = &call.client.state.watch
        && has_changed(call, watch).await?
    {
        call.reply.null_array();
        return Ok(());
    }
    call.reply.array(queue.requests.len() as u64);
    for saved in &queue.requests {
        let mut output = std::mem::take(call.reply.output());
        let request = Request { command: saved.command, args: &saved.args() };
        let outcome = call.run_nested(request, call.client.protocol, &mut output).await;
        *call.reply.output() = output;
        outcome.and_then(|()| call.reply.check_size())?;
    }
    Ok(())
}

async fn has_changed(call: &Call<'_>, watch: &Watch) -> Result<bool> {
    for (name, then) in &watch.keys {
        let now = Seen::now(call.keyspace.db(name.number()), name.key()).await?;
        if now.exists != then.exists || (now.exists && now.epoch != then.epoch) {
            return Ok(true);
        }
    }
    Ok(watch.is_touched.load(SeqCst))
}

async fn discard(call: &mut Call<'_>) -> Result<()> {
    call.client.state.queued().ok_or(Error::fixed("ERR DISCARD without MULTI"))?;
    call.client.state.reset(call.service);
    call.reply.ok();
    Ok(())
}

async fn watch(call: &mut Call<'_>) -> Result<()> {
    if call.client.state.queue.is_some() {
        return Err(Error::fixed("ERR WATCH inside MULTI is not allowed"));
    }
    let (db, watchers) = (call.db(), &call.service.shared.watchers);
    for key in &call.args[1..] {
        let (name, seen) = (Name::new(db.number(), key), Seen::now(db, key).await?);
        let watch = call.client.state.watch.get_or_insert_with(|| {
            watchers.clients.fetch_add(1, SeqCst);
            Box::default()
        });
        if !watch.keys.contains_key(&name) {
            if watch.bytes > MAX_BYTES {
                return Err(Error::fixed("ERR a connection's watched keys may take at most 1 GiB"));
            }
            watch.bytes += BYTES_PER_WATCH + 2 * key.len();
            watchers.add(name.clone(), &watch.is_touched);
            watch.keys.insert(name, seen);
        }
    }
    call.reply.ok();
    Ok(())
}

async fn unwatch(call: &mut Call<'_>) -> Result<()> {
    // Within EXEC the keys are still needed, in case it is run again.
    if call.client.state.caller.is_none() {
        call.client.state.unwatch(call.service);
    }
    call.reply.ok();
    Ok(())
}
