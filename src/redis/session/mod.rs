//! One connection: finds the requests in its input, checks them and has them run.
//!
//! The caller owns the socket. It calls [`Session::step`], sends the output, and does as told.

mod gate;
mod guest;
mod waiting;

use std::cell::RefCell;
use std::io;
use std::task::Waker;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use smallvec::SmallVec;
use tracing::warn;

use super::client::{Client, Replies};
use super::command::{Flags, Request};
use super::resp::{Limits, Malformed, Parser};
use super::statistics::Figure;
use super::{Reply, Service, executor, routing};
use crate::engine::Worker;
use gate::{Gate, Refusal};
pub use guest::host;
use waiting::Hold;

/// The most requests that the executor is given at once.
const WINDOW: usize = 128;
/// Replies are sent once this much has gathered.
const SEND_BYTES: usize = 64 << 10;
/// Or once a pipeline has run this long, as behind a rate limit they gather slowly.
const SEND_DELAY: Duration = Duration::from_millis(10);
/// The most input that may wait from a client that has not given the password.
const STRANGER_INPUT_BYTES: usize = 1 << 20;

/// What the caller of [`Session::step`] does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Send the output, and step again.
    Step,
    /// Send the output, and step again after more input or [`Session::wait`].
    Wait,
    /// Send the output, and close the connection.
    Close,
    /// Close it without sending.
    Abandon,
}

/// The state of one connection.
pub struct Session<'a> {
    service: &'a Service,
    worker: &'a Worker,
    client: Client,
    parser: Parser,
    /// How many of the parser's requests have run.
    done: usize,
    /// What lies after them: whether there may be more, or why there cannot.
    ahead: Result<bool, Malformed>,
    hold: Option<Hold>,
    /// How many published messages go out before the next request runs.
    owed_letters: usize,
    /// Whether the open transaction has a write, so that its EXEC is one.
    has_queued_write: bool,
    /// A copy of the peer's.
    waker: RefCell<Option<Waker>>,
}

impl<'a> Session<'a> {
    pub(super) fn new(service: &'a Service, worker: &'a Worker, client: Client) -> Self {
        Self {
            service,
            worker,
            client,
            parser: Parser::default(),
            done: 0,
            ahead: Ok(false),
            hold: None,
            owed_letters: 0,
            has_queued_write: false,
            waker: RefCell::default(),
        }
    }

    /// Runs requests from the front of `input`, and appends replies and messages to `output`.
    pub async fn step(&mut self, input: &mut BytesMut, output: &mut Vec<u8>) -> Next {
        if self.client.is_denied(self.service) {
            return self.deny(output);
        }
        let mut gathering_since = None;
        loop {
            if self.needs_attention()
                && let Some(next) = Box::pin(self.attend(output)).await
            {
                return next;
            }
            if self.done == self.parser.requests() && self.ahead.is_ok() {
                self.ahead = self.parser.fill(input, self.limits());
            }
            let next = self.run_window(input, output).await;
            if self.done == self.parser.requests() {
                self.done = 0;
                let released = self.parser.release(input);
                self.count(Figure::InputBytes, released);
            }
            match (next, self.ahead) {
                (Some(next), _) => return next,
                _ if output.len() >= SEND_BYTES => return Next::Step,
                _ if self.parser.requests() > 0 || self.hold.is_some() => {}
                (None, Ok(true)) => {
                    if gathering_since.get_or_insert_with(Instant::now).elapsed() >= SEND_DELAY {
                        return Next::Step;
                    }
                    tokio::task::coop::consume_budget().await;
                }
                // Input may have arrived while the last window was held up.
                (None, Ok(false)) if self.parser.has_unread(input) => {}
                (None, Ok(false)) => {
                    self.client.has_waited_in_vain = false;
                    return Next::Wait;
                }
                (None, Err(malformed)) => return self.refuse_input(malformed, output),
            }
        }
    }

    /// Waits until `output` may be sent. On false it never may, as a write's outcome is unknown.
    pub async fn release(&mut self, output: &[u8]) -> bool {
        self.count(Figure::OutputBytes, output.len());
        if self.client.must_wait_for_others(self.service) {
            self.client.let_others_hear(self.service).await;
        }
        executor::settle(&mut self.client).await
    }

    /// Whether more may be added to `input` while none of it is run.
    pub fn has_room(&self, input: &[u8]) -> bool {
        input.len() <= self.limits().request_bytes
    }

    /// The reason for closing a connection that has no room.
    pub fn overflow(&self) -> io::Error {
        self.count(Figure::InputOverflows, 1);
        self.warn("closing a client that sent more than client-query-buffer-limit ahead");
        io::Error::other("too much input is waiting")
    }

    fn limits(&self) -> Limits {
        let is_stranger = self.client.is_stranger(self.service);
        if is_stranger {
            // One at a time, since the first may be the AUTH that lifts the limits.
            return Limits { window: 1, request_bytes: STRANGER_INPUT_BYTES, is_stranger };
        }
        Limits { window: WINDOW, request_bytes: self.service.settings.input_limit(), is_stranger }
    }

    /// Runs the parser's requests until they end or something else must come first.
    async fn run_window(&mut self, input: &[u8], output: &mut Vec<u8>) -> Option<Next> {
        // A pipeline spills these to the heap, once for all its requests.
        let mut arguments = SmallVec::<[_; 8]>::with_capacity(self.parser.whole_arguments());
        arguments.extend(self.parser.arguments(input));
        let mut batch = SmallVec::<[_; 2]>::with_capacity(self.parser.requests());
        while let Some(first) = self.parser.request(self.done) {
            let gate = Gate::new(self.service, &self.client, self.has_queued_write);
            match gate.admit(&arguments[first]) {
                Ok(first) => {
                    batch.clear();
                    batch.push(first);
                    if first.can_share() && self.client.replies == Replies::On {
                        let later = (self.done + 1..).map_while(|it| self.parser.request(it));
                        let later = later.map_while(|it| gate.admit(&arguments[it]).ok());
                        batch.extend(later.take_while(Request::can_share));
                    }
                    self.done += self.run_batch(&batch, output).await;
                }
                Err(Refusal::Paused) => self.hold = Some(Hold::Paused),
                Err(Refusal::Http) => return Some(self.refuse_input(Malformed::Http, output)),
                Err(Refusal::Error(command, error)) => {
                    let start = output.len();
                    self.reject(command, &error, output);
                    self.end_reply(start, output);
                    self.done += 1;
                }
            }
            if self.client.is_closing {
                return Some(Next::Close);
            }
            if self.needs_attention() || output.len() >= SEND_BYTES {
                break;
            }
        }
        None
    }

    /// `batch` is one request of any kind, or several that can share a transaction.
    /// Returns how many it has dealt with.
    async fn run_batch(&mut self, batch: &[Request<'_>], output: &mut Vec<u8>) -> usize {
        let mut done = 0;
        while let rest @ [first, ..] = &batch[done..] {
            let (service, client, start) = (self.service, &mut self.client, output.len());
            client.peer.note_activity(first.command, service.uptime.seconds());
            let ran = match service.cluster.is_some() || service.is_spread() {
                true => Box::pin(routing::run(service, self.worker, client, rest, output)).await,
                false => executor::run(service, self.worker, client, rest, output).await,
            };
            let run = &rest[..ran.count];
            done += ran.count;
            let is_queuing = client.state.queued().is_some();
            if is_queuing || !first.can_share() {
                client.update_profile();
                let writes = run.iter().any(|request| gate::writes(request.command));
                self.has_queued_write = is_queuing && (self.has_queued_write || writes);
            }
            if let Some(blocked) = ran.blocked {
                self.block(blocked);
                break;
            }
            // A subscription is confirmed by a push, which `CLIENT REPLY` does not silence.
            let is_push = first.command.flags.contains(Flags::PUBSUB | Flags::NOSCRIPT);
            self.end_reply(if is_push { output.len() } else { start }, output);
            if output.len() >= SEND_BYTES {
                break;
            }
        }
        done
    }

    /// Drops the reply that begins at `start`, if the client wants none.
    fn end_reply(&mut self, start: usize, output: &mut Vec<u8>) {
        match self.client.replies {
            Replies::On => return,
            Replies::Off => {}
            Replies::Skip(0 | 1) => self.client.replies = Replies::On,
            Replies::Skip(count) => self.client.replies = Replies::Skip(count - 1),
        }
        output.truncate(start);
    }

    fn refuse_input(&mut self, malformed: Malformed, output: &mut Vec<u8>) -> Next {
        if malformed == Malformed::Http {
            self.warn("closing a client that sent HTTP to a Redis port");
        } else {
            self.reject(None, format!("ERR Protocol error: {malformed}").as_bytes(), output);
        }
        Next::Close
    }

    fn deny(&self, output: &mut Vec<u8>) -> Next {
        self.service.statistics.count_rejected_connection();
        Reply::new(output, self.client.protocol).error(
            b"DENIED Drumlin is running in protected mode: with no password, it serves only its \
              own machine. Set `requirepass` for this namespace or, on a network that you trust, \
              `protected-mode = false`, and run `drumlin reload`.",
        );
        Next::Close
    }

    fn count(&self, figure: Figure, amount: usize) {
        self.service.statistics.add(self.worker, figure, amount as u64);
    }

    fn warn(&self, message: &str) {
        if self.service.uptime.may_warn() {
            let (namespace, client) = (self.service.namespace().name(), self.client.peer.address);
            warn!(namespace, %client, "{message}");
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.client.release(self.service);
        if !self.client.is_guest {
            self.service.clients.remove(&self.client.peer);
        }
        if self.client.peer.outbox.has_overflowed() {
            self.count(Figure::OutputOverflows, 1);
            self.warn("closing a subscriber that fell more than pubsub-buffer-limit behind");
        }
    }
}
