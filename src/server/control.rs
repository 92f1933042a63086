//! Carrying out an operator's actions on a running node, one at a time.

use std::sync::Arc;

use anyhow::ensure;
use parking_lot::Mutex;
use tokio::signal::unix::Signal;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tracing::{info, warn};

use super::devices::Rearrangement;
use super::listener::Listener;
use super::membership::Membership;
use super::namespaces::Namespaces;
use super::redis_ports::{self, Claim, RedisPorts};
use super::stores;
use super::work_directory::WorkDirectory;
use crate::admin::{Action, Order, Outcome};
use crate::config::{Config, Plan, Source};
use crate::engine::Engine;
use crate::storage::{Opened, Recovery};

/// The parts of a node that actions change.
pub struct Control<'a> {
    pub source: Source,
    /// The settings in force.
    pub config: Config,
    pub recovery: Recovery,
    pub directory: Arc<Mutex<WorkDirectory>>,
    pub namespaces: &'a mut Namespaces,
    pub listener: &'a mut Listener,
    pub redis_ports: RedisPorts,
    pub membership: Option<&'a Membership>,
}

/// A reload that has passed every check, and of which only added devices are in force yet.
struct Reload {
    wanted: Config,
    plan: Plan,
    opened: Vec<Opened>,
    claims: Vec<Claim>,
}

impl Control<'_> {
    /// Follows orders and SIGHUP for as long as it is polled. May be dropped at any point.
    pub async fn obey(mut self, mut orders: mpsc::Receiver<Order>, mut hangups: Signal) {
        loop {
            tokio::select! {
                Some(order) = orders.recv() => {
                    // Whoever asked may have gone, and the log has the outcome too.
                    drop(order.outcome.send(self.perform(order.action).await));
                }
                _ = hangups.recv() => drop(self.perform(Action::Reload).await),
            }
        }
    }

    async fn perform(&mut self, action: Action) -> Outcome {
        let changes = match action {
            Action::Reload => self.reload().await,
            Action::ConfirmTime => self.confirm_time().await,
        };
        match changes {
            Ok(changes) => {
                info!(?action, changes = changes.join("; "), "done");
                Outcome::Changes(changes)
            }
            Err(error) => {
                let reason = format!("{error:#}");
                warn!(?action, reason, "refused");
                Outcome::Error(reason)
            }
        }
    }

    async fn confirm_time(&self) -> anyhow::Result<Vec<String>> {
        if let Some(membership) = self.membership {
            membership.cluster.control.confirm_time().await?;
            return Ok(vec!["the cluster's time is no earlier than this node's clock".to_owned()]);
        }
        let confirmed = self.namespaces.engine.namespaces().filter(|it| it.store().confirm_time());
        Ok(confirmed.map(|it| format!("[namespace.{}] the time is confirmed", it.name())).collect())
    }

    async fn reload(&mut self) -> anyhow::Result<Vec<String>> {
        ensure!(
            self.source.file.is_some(),
            "the node was started without --config, so it has no file to reload"
        );
        let (source, running) = (self.source.clone(), self.config.clone());
        let directory = Arc::clone(&self.directory);
        let (engine, recovery) = (Arc::clone(&self.namespaces.engine), self.recovery.clone());
        let prepare =
            move || Reload::prepare(&source, &running, &engine, &mut directory.lock(), &recovery);
        let Reload { wanted, plan, opened, claims } = spawn_blocking(prepare).await??;
        if let Some(membership) = self.membership {
            opened.iter().try_for_each(|it| membership.vet(&it.store))?;
        }

        for (opened, config) in opened.into_iter().zip(&plan.new_namespaces) {
            self.namespaces.start(opened, &self.directory.lock())?;
            self.config.namespaces.push(config.clone());
        }
        self.namespaces.replicate(self.listener);
        for namespace in self.namespaces.engine.namespaces() {
            let config = wanted.namespace(namespace.name()).expect("a plan removes no namespace");
            namespace.reconfigure(config.clone());
        }
        self.listener.set_limit(wanted.service.proto_fd_max);
        self.config = wanted;
        self.redis_ports.follow(&self.config);
        self.redis_ports.prepare(claims, self.namespaces, &self.config, self.listener).await?;
        if let Some(membership) = self.membership {
            membership.follow(&self.config, self.redis_ports.bound());
        }
        self.redis_ports.open(self.listener)?;
        Ok(plan.describe())
    }
}

impl Reload {
    /// Does all that is slow or can be refused, so it runs off the main thread.
    fn prepare(
        source: &Source,
        running: &Config,
        engine: &Engine,
        directory: &mut WorkDirectory,
        recovery: &Recovery,
    ) -> anyhow::Result<Self> {
        let wanted = source.load()?;
        let plan = Plan::between(running, &wanted)?;
        let claims = redis_ports::claim(&plan.new_namespaces)?;
        let rearrangements = Rearrangement::examine_all(engine, &wanted)?;
        let opened = stores::open(&plan.new_namespaces, directory, recovery)?;
        rearrangements.into_iter().try_for_each(|it| it.apply(directory))?;
        Ok(Self { wanted, plan, opened, claims })
    }
}
