//! Runs requests.

use std::time::Instant;

use super::command::{Call, Flags, Request};
use super::{Client, Error, Reply, Service};
use crate::engine::{Namespace, Worker};

pub struct Shared;

#[derive(Default)]
pub struct State;

pub struct Ran {
    pub count: usize,
    pub blocked: Option<Blocked>,
}

pub enum Blocked {}

impl Shared {
    pub async fn open(_: &Namespace) -> anyhow::Result<Self> {
        Ok(Self)
    }

    pub fn blocked_clients(&self) -> usize {
        0
    }

    pub fn watching_clients(&self) -> usize {
        0
    }
}

impl State {
    pub fn queued(&self) -> Option<usize> {
        None
    }

    pub fn watched(&self) -> usize {
        0
    }

    pub fn reset(&mut self, _: &Service) {}

    pub fn spoil(&mut self) {}
}

impl Request<'_> {
    pub fn can_share(&self) -> bool {
        self.command.has(Flags::READONLY | Flags::WRITE) && !self.command.has(Flags::BLOCKING)
    }
}

impl Blocked {
    pub async fn wait(&mut self) {}

    pub async fn finish(
        self,
        _: &Service,
        _: &Worker,
        _: &mut Client,
        _: &mut Vec<u8>,
        _: Option<&[u8]>,
    ) {
    }
}

pub async fn run_on(_: &Service, _: &Worker) {}

pub async fn run(
    service: &Service,
    worker: &Worker,
    client: &mut Client,
    requests: &[Request<'_>],
    output: &mut Vec<u8>,
) -> Ran {
    for &request @ Request { command, args } in requests {
        let (started, start) = (Instant::now(), output.len());
        let reply = Reply::new(output, client.protocol);
        let mut call = Call { args, command, reply, client, service, worker };
        let error = (command.handler)(&mut call).await.err().map(|error| match error {
            Error::Reply(text) => text.into_owned(),
            Error::Abort(abort) => format!("ERR {abort:?}").into_bytes(),
        });
        if let Some(error) = &error {
            output.truncate(start);
            Reply::new(output, client.protocol).error(error);
        }
        service.record(worker, client, request, started.elapsed(), error.as_deref());
    }
    Ran { count: requests.len(), blocked: None }
}

pub async fn settle(_: &mut Client) -> bool {
    true
}
