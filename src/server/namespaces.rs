//! Putting opened namespaces into service, at start-up and on a reload alike.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Context;
use tokio::runtime::Handle;

use crate::engine::{Engine, Namespace};
use crate::io::Disk;
use crate::storage::Opened;

/// A node's engine, and the threads that its namespaces have to themselves.
pub struct Namespaces {
    pub engine: Arc<Engine>,
    threads: Vec<JoinHandle<()>>,
}

impl Namespaces {
    pub fn new(workers: usize) -> Self {
        Self { engine: Arc::new(Engine::new(Vec::new(), workers)), threads: Vec::new() }
    }

    /// Starts a namespace's threads and serves it. Each worker then starts its own tasks for it.
    pub fn start(&mut self, Opened { store, keeper, snapshotter }: Opened) -> anyhow::Result<()> {
        self.spawn("keeper", async move |disk| keeper.run(disk).await)?;
        self.spawn("snapshotter", async move |disk| snapshotter.run(disk).await)?;
        self.engine.add(Namespace::new(store, self.engine.workers()));
        Ok(())
    }

    /// Refuses further writes. The threads end once the accepted ones are flushed.
    pub fn close(self) -> Vec<JoinHandle<()>> {
        self.engine.close();
        self.threads
    }

    fn spawn(
        &mut self,
        name: &str,
        task: impl AsyncFnOnce(&Disk) + Send + 'static,
    ) -> anyhow::Result<()> {
        let timers = Handle::current();
        let run = move || timers.block_on(task(&Disk::blocking()));
        let thread = thread::Builder::new().name(name.into()).spawn(run);
        self.threads.push(thread.context("cannot start a thread")?);
        Ok(())
    }
}
