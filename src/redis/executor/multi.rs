//! MULTI and EXEC.

use std::rc::Rc;

use super::State;
use super::saved::Saved;
use super::watch::{unwatch, watch};
use crate::redis::command::{Call, Command, Flags, Keys, Request, command};
use crate::redis::{Error, Reply, Result, Service};

pub const COMMANDS: &[Command] = &[
    command!("multi", 1, NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY, Keys::None, multi),
    command!("exec", 1, NOSCRIPT | LOADING | STALE, Keys::None, exec),
    command!("discard", 1, NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY, Keys::None, discard),
    command!("watch", -2, NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY | BLIND, Keys::ALL, watch),
    command!("unwatch", 1, NOSCRIPT | LOADING | STALE | FAST | ALLOW_BUSY, Keys::None, unwatch),
];

/// The most memory that a connection's queued commands may take, and also its watched keys.
pub(super) const MAX_BYTES: usize = 1 << 30;

/// The commands since MULTI.
#[derive(Default)]
pub struct Queue {
    pub requests: Vec<Saved>,
    bytes: usize,
    pub is_spoiled: bool,
}

impl Command {
    pub fn is_exec(&self) -> bool {
        self.name == "exec"
    }

    pub fn is_watch(&self) -> bool {
        self.name == "watch"
    }

    /// Whether it waits for EXEC.
    pub fn is_queued(&self) -> bool {
        !matches!(self.name, "exec" | "discard" | "multi" | "watch" | "quit" | "reset")
    }
}

impl State {
    /// How many commands wait for EXEC, if MULTI has been sent.
    pub fn queued(&self) -> Option<usize> {
        self.queue.as_ref().map(|queue| queue.requests.len())
    }

    /// The commands since MULTI, if that has been sent.
    pub fn queue(&self) -> Option<&Queue> {
        self.queue.as_deref()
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
        && watch.has_changed(call).await?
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

async fn discard(call: &mut Call<'_>) -> Result<()> {
    call.client.state.queued().ok_or(Error::fixed("ERR DISCARD without MULTI"))?;
    call.client.state.reset(call.service);
    call.reply.ok();
    Ok(())
}
