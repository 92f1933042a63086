//! Putting opened namespaces into service, at start-up and on a reload alike.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Context;
use tokio::runtime::Handle;

use super::listener::Listener;
use super::peers::Responder;
use super::work_directory::WorkDirectory;
use super::worker::Job;
use crate::cluster::fabric::Purpose;
use crate::cluster::{Cluster, Replicator};
use crate::config::RedisMode;
use crate::engine::{Engine, Namespace};
use crate::io::Disk;
use crate::record::PARTITIONS;
use crate::storage::Opened;

/// A node's engine, and the threads that its namespaces have to themselves.
pub struct Namespaces {
    pub engine: Arc<Engine>,
    pub cluster: Option<Arc<Cluster>>,
    /// Those that the workers have not been given yet, by namespace.
    replicators: Vec<(String, Replicator)>,
    threads: Vec<JoinHandle<()>>,
}

impl Namespaces {
    pub fn new(workers: usize, cluster: Option<Arc<Cluster>>) -> Self {
        let engine = Arc::new(Engine::new(Vec::new(), workers));
        Self { engine, cluster, replicators: Vec::new(), threads: Vec::new() }
    }

    /// Starts a namespace's threads and serves it. Each worker then starts its own tasks for it.
    pub fn start(
        &mut self,
        Opened { store, keeper, snapshotter }: Opened,
        directory: &WorkDirectory,
    ) -> anyhow::Result<()> {
        self.spawn("keeper", async move |disk| keeper.run(disk).await)?;
        self.spawn("snapshotter", async move |disk| snapshotter.run(disk).await)?;
        let namespace = Namespace::new(store, self.engine.workers());
        if let Some(cluster) = &self.cluster {
            let mode = namespace.config().redis.as_ref().map(|it| it.mode);
            let shards = if mode == Some(RedisMode::Standalone) { 1 } else { PARTITIONS as u16 };
            cluster.control.limit_restart_gap(namespace.config().max_restart_gap);
            let replicator = cluster.add(&namespace, shards, directory.doubts_of(namespace.name()));
            self.replicators.push((namespace.name().to_owned(), replicator.clone()));
            self.spawn("notes", async move |_| replicator.keep_notes().await)?;
        }
        self.engine.add(namespace);
        Ok(())
    }

    /// Has the workers replicate the namespaces that have been started since the last call.
    pub fn replicate(&mut self, listener: &Listener) {
        let Some(cluster) = &self.cluster else { return };
        for (namespace, replicator) in self.replicators.drain(..) {
            listener.assign(|| Job::Replicate(replicator.clone()));
            let responder = Responder::Replication(Arc::clone(cluster));
            listener.switchboard.offer(Purpose::Replication { namespace }, responder);
        }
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
