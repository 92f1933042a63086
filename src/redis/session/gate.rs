//! The checks that a request passes before it is run or queued.

use std::borrow::Cow;

use super::Session;
use crate::redis::client::{Client, Paused};
use crate::redis::command::{Command, Flags, Request, table};
use crate::redis::{Error, Reply, Service};

const BUSY: &str =
    "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.";

pub enum Refusal {
    Error(Option<&'static Command>, Cow<'static, [u8]>),
    /// Not now, but once the pause has ended.
    Paused,
    /// A line of an HTTP request.
    Http,
}

/// The state of a client and its service, which no request in one batch can change.
pub struct Gate {
    is_stranger: bool,
    is_only_listening: bool,
    is_busy: bool,
    paused: Option<Paused>,
    has_queued_write: bool,
}

impl Gate {
    pub fn new(service: &Service, client: &Client, has_queued_write: bool) -> Self {
        Self {
            is_stranger: client.is_stranger(service),
            is_only_listening: client.is_only_listening(),
            is_busy: service.scripts.is_busy(),
            paused: service.pause.current(),
            has_queued_write,
        }
    }

    pub fn admit<'a>(&self, args: &'a [&'a [u8]]) -> Result<Request<'a>, Refusal> {
        let request = table::resolve(args).map_err(|error| unresolved(args, error))?;
        let command = request.command;
        let refuse =
            |text: &str| Err(Refusal::Error(Some(command), text.as_bytes().to_vec().into()));
        if self.is_stranger && !command.has(Flags::NO_AUTH) {
            return refuse("NOAUTH Authentication required.");
        }
        if self.is_only_listening && !suits_listener(command) {
            return refuse(&format!(
                "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
                 RESET are allowed in this context",
                command.name
            ));
        }
        if self.is_busy && !command.has(Flags::ALLOW_BUSY) {
            return refuse(BUSY);
        }
        match self.paused {
            Some(Paused::All) => Err(Refusal::Paused),
            Some(Paused::Writes)
                if writes(command) || self.has_queued_write && command.is_exec() =>
            {
                Err(Refusal::Paused)
            }
            _ => Ok(request),
        }
    }
}

fn unresolved(args: &[&[u8]], error: Error) -> Refusal {
    let name = args[0];
    let is_host_header = name.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b"host:"));
    match error {
        _ if is_host_header || name.eq_ignore_ascii_case(b"post") => Refusal::Http,
        Error::Reply(text) => Refusal::Error(table::identify(args).ok(), text),
        Error::Abort(_) => unreachable!("finding a command touches no data"),
    }
}

fn suits_listener(command: &Command) -> bool {
    command.name.ends_with("subscribe") || matches!(command.name, "ping" | "quit" | "reset")
}

pub fn writes(command: &Command) -> bool {
    command.has(Flags::WRITE | Flags::MAY_REPLICATE | Flags::SCRIPT)
        && !command.has(Flags::READONLY)
}

impl Session<'_> {
    /// Answers a request that will not run. An open transaction then fails.
    pub(super) fn reject(&mut self, command: Option<&Command>, error: &[u8], output: &mut Vec<u8>) {
        let mut error = Cow::Borrowed(error);
        if command.is_some_and(Command::is_exec) {
            self.client.state.reset(self.service);
            self.client.update_profile();
            self.has_queued_write = false;
            let cause = error.strip_prefix(b"ERR ").unwrap_or(&error);
            error = [b"EXECABORT Transaction discarded because of: ", cause].concat().into();
        } else {
            self.client.state.spoil();
        }
        Reply::new(output, self.client.protocol).error(&error);
        self.service.statistics.count_rejection(self.worker, command, &error);
    }
}
