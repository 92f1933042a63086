//! One process's place on a simulated network.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use tokio::time::{sleep, timeout};

use super::Network;
use super::stream::{Connection, Stream};
use crate::io::Socket;
use crate::io::peer::SILENCE_LIMIT;

/// One process's place on a [`Network`]. Dropping it closes its port and its connections.
pub struct Host {
    network: Network,
    number: usize,
    life: u64,
}

impl Host {
    pub(super) fn new(network: Network, number: usize, life: u64) -> Self {
        Self { network, number, life }
    }

    /// Connects to another host, or this one.
    pub async fn connect(&self, address: &str) -> io::Result<Socket> {
        let (other, round_trip, mended) = {
            let mut state = self.network.0.lock();
            (state.number(address), state.delay() + state.delay(), Arc::clone(&state.mended))
        };
        sleep(round_trip).await;
        loop {
            let mended = mended.notified();
            if let Some(key) = self.call(other)? {
                return Ok(Stream::new(self.network.clone(), key, 0).into());
            }
            timeout(SILENCE_LIMIT, mended).await?;
        }
    }

    /// Waits for a connection. Dropping the wait loses none.
    pub async fn accept(&self) -> Socket {
        let called = Arc::clone(&self.network.0.lock().machines[self.number].called);
        loop {
            let called = called.notified();
            if let Some(key) = self.next_caller() {
                return Stream::new(self.network.clone(), key, 1).into();
            }
            called.await;
        }
    }

    /// Returns `None` if there is no answer.
    fn call(&self, other: usize) -> io::Result<Option<usize>> {
        let state = &mut *self.network.0.lock();
        if state.machines[self.number].life != self.life {
            return Err(ErrorKind::NetworkDown.into());
        }
        let ways = [(self.number, other), (other, self.number)];
        let callee = &mut state.machines[other];
        if callee.has_lost_power || ways.iter().any(|way| state.cuts.contains_key(way)) {
            return Ok(None);
        } else if !callee.is_listening {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        let key = state.connections.insert(Connection::between([self.number, other]));
        callee.backlog.push_back(key);
        callee.called.notify_waiters();
        Ok(Some(key))
    }

    fn next_caller(&self) -> Option<usize> {
        let machine = &mut self.network.0.lock().machines[self.number];
        if machine.life == self.life { machine.backlog.pop_front() } else { None }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let mut state = self.network.0.lock();
        if state.machines[self.number].life == self.life {
            state.end_life(self.number, false);
        }
    }
}
