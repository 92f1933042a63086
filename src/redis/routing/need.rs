//! Which keys a request needs its node to be master of.

use crate::config::RedisMode;
use crate::redis::Client;
use crate::redis::command::{Command, Flags, Keys, Request};
use crate::redis::keyspace::HashSlot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Any node can run it.
    Nothing,
    /// In a standalone namespace, the first slot stands for all.
    Slot(HashSlot),
    /// Its keys are in different slots.
    Several,
    /// It lists, counts or deletes all keys.
    All,
}

impl Need {
    /// That of a request as the next of its client.
    pub fn of(mode: RedisMode, client: &Client, Request { command, args }: Request<'_>) -> Self {
        let watched = || client.state.watched_slot().map_or(Self::Nothing, Self::Slot);
        match client.state.queue() {
            None if command.is_watch() => Self::alone(mode, command, args).with(watched()),
            None => Self::alone(mode, command, args),
            Some(queue) if command.is_exec() => {
                let needs =
                    queue.requests.iter().map(|it| Self::alone(mode, it.command, &it.args()));
                if queue.is_spoiled { Self::Nothing } else { needs.fold(watched(), Self::with) }
            }
            // It is only queued here, but a client is best told at once what cannot work.
            Some(_) if command.is_queued() => match Self::alone(mode, command, args) {
                need @ Self::Slot(_) if mode == RedisMode::Cluster => need,
                Self::Several => Self::Several,
                _ => Self::Nothing,
            },
            Some(_) => Self::Nothing,
        }
    }

    fn alone(mode: RedisMode, command: &Command, args: &[&[u8]]) -> Self {
        if mode == RedisMode::Standalone {
            let is_for_master = command.uses_keys() || command.name == "script|kill";
            return if is_for_master { Self::Slot(HashSlot::FIRST) } else { Self::Nothing };
        }
        match command.keys {
            Keys::None if command.uses_keys() && command.name != "swapdb" => Self::All,
            // Shard channels are declared as keys.
            _ if command.has(Flags::PUBSUB)
                && (mode == RedisMode::Proxy || command.name == "sunsubscribe") =>
            {
                Self::Nothing
            }
            _ => command
                .keys(args)
                .map(|key| Self::Slot(HashSlot::of(key)))
                .fold(Self::Nothing, Self::with),
        }
    }

    /// That of two parts of one transaction. There, a command on all keys sees its node's.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (need, Self::Nothing | Self::All) | (Self::Nothing | Self::All, need) => need,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}
