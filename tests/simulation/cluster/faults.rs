//! What goes wrong in a seeded run. Nothing here may cost an acknowledged write.

use std::rc::Rc;
use std::sync::Arc;

use drumlin::cluster::control::StateFolder;
use drumlin::cluster::map::{Command, NodeId};
use drumlin::io::CacheFile;
use drumlin::io::simulated::Faults;
use tokio::time::{Duration, timeout};
use tracing::info;

use super::clients::{Clients, GROUPS};
use super::node::blank_drive;
use super::world::{World, address_of, wait_ms};

const YEAR_MS: i64 = 365 * 86_400_000;

/// Either side of the failure timeout, or close to it.
async fn linger() {
    let range = fastrand::choice([0..300, 800..1600, 1500..3500]).unwrap();
    wait_ms(fastrand::u64(range)).await;
}

impl World {
    fn any(&self) -> NodeId {
        let leader = self.processes().iter().find_map(|it| it.cluster.control.state().leader);
        let leader = leader.filter(|it| fastrand::u8(..4) == 0 && self.ids().contains(it));
        leader.or(fastrand::choice(self.ids())).unwrap()
    }

    fn crash(&self, id: NodeId) {
        if fastrand::bool() { self.kill(id) } else { self.cut_power(id) }
    }

    /// Starts a node again, sometimes without its caches or at another address.
    fn restart(&self, id: NodeId) {
        if self.process(id).is_none() {
            self.edit(id, |it| match fastrand::u8(..12) {
                0 => it.doubts.remove().unwrap(),
                1 => it.snapshot.remove().unwrap(),
                2 if !it.config.seeds.contains(&it.address) => {
                    it.address = address_of(fastrand::u64(100..))
                }
                _ => {}
            });
        }
        self.start(id);
    }

    /// One fault, which has been put right when this returns. Any number may overlap.
    pub async fn passing_fault(&self) {
        let id = self.any();
        match fastrand::u8(..20) {
            0..4 => self.outage(&[id]).await,
            4 => self.outage(&[id, self.any()]).await,
            5 => self.outage(&self.ids()).await,
            6..9 => self.pause(id).await,
            9..11 => self.partition(&[id], &self.ids()).await,
            11..13 => self.partition(&[id], &[self.any()]).await,
            13 => {
                let (some, rest): (Vec<_>, Vec<_>) =
                    self.ids().into_iter().partition(|_| fastrand::bool());
                self.partition(&some, &rest).await;
            }
            14..16 => {
                for _ in 0..fastrand::u8(1..10) {
                    info!(%id, "broken connections");
                    self.network
                        .reset(&self.machine(id).address, &self.machine(self.any()).address);
                    wait_ms(fastrand::u64(..200)).await;
                }
            }
            16 => {
                info!(%id, "failing writes");
                let writes_until_failure = Some(fastrand::u32(..8));
                self.machine(id)
                    .drive
                    .set_faults(Faults { writes_until_failure, ..Faults::default() });
                linger().await;
                self.outage(&[id]).await;
            }
            _ => {
                self.stop(id).await;
                linger().await;
                self.restart(id);
            }
        }
    }

    async fn outage(&self, ids: &[NodeId]) {
        ids.iter().for_each(|id| self.crash(*id));
        let come_back = async |id: &NodeId| {
            linger().await;
            self.restart(*id);
        };
        futures_util::future::join_all(ids.iter().map(come_back)).await;
    }

    async fn pause(&self, id: NodeId) {
        let Some(process) = self.process(id) else { return };
        info!(%id, "pause");
        process.set_paused(true);
        linger().await;
        info!(%id, "resume");
        process.set_paused(false);
    }

    async fn partition(&self, some: &[NodeId], others: &[NodeId]) {
        let (out, back) =
            fastrand::choice([(true, true), (true, true), (true, false), (false, true)]).unwrap();
        let mut ways = Vec::new();
        for (a, b) in some.iter().flat_map(|a| others.iter().map(move |b| (*a, *b))) {
            let (a, b) = (self.machine(a).address, self.machine(b).address);
            ways.extend(
                [(out, &a, &b), (back, &b, &a)]
                    .into_iter()
                    .filter(|it| it.0 && a != b)
                    .map(|it| (it.1.clone(), it.2.clone())),
            );
        }
        info!(?some, ?others, out, back, "cut");
        ways.iter().for_each(|(from, to)| self.network.cut(from, to));
        linger().await;
        info!(?some, ?others, "heal");
        ways.iter().for_each(|(from, to)| self.network.heal(from, to));
    }

    /// Starts a change to a settled cluster. Returns a node that is to be removed in the end.
    pub async fn upheaval(&self, clients: &Rc<Clients>) -> Option<NodeId> {
        let (map, id) = (self.map(), self.any());
        let holders = map.nodes.values().filter(|it| !it.is_witness).count();
        let has_data = !map.nodes[&id].is_witness;
        let can_spare = holders > map.namespaces["test"].shape.replication_factor.into();
        match fastrand::u8(..10) {
            0 | 1 if map.nodes.len() < 6 => drop(self.start(self.add())),
            2 | 3 if can_spare && map.nodes.len() > 3 && !self.is_seed(id) => {
                self.propose(Command::Drain { node: id, is_draining: true }).await.ok()?;
                return Some(id);
            }
            4 if has_data => {
                self.lose(id).await;
                self.edit(id, |it| it.drive = blank_drive(it.workers));
            }
            5 if has_data => self.restore_older_drive(id, clients).await,
            6 => {
                self.lose(id).await;
                self.start(self.replace(id));
                return Some(id);
            }
            7 => {
                self.lose(id).await;
                self.edit(id, |it| it.state = StateFolder::Simulated(Arc::default()));
            }
            8 => {
                self.ids().into_iter().for_each(|id| self.edit(id, |it| it.skew_ms = 0));
                self.edit(id, |it| {
                    it.skew_ms = if fastrand::bool() { YEAR_MS } else { -3_600_000 }
                });
                self.crash(id);
            }
            _ => {}
        }
        self.start(id);
        None
    }

    fn is_seed(&self, id: NodeId) -> bool {
        self.edit(id, |it| it.config.seeds.contains(&it.address))
    }

    /// Kills a node once the others can do without its copies and its vote.
    async fn lose(&self, id: NodeId) {
        // A demotion may be on its way, or a change of voters.
        wait_ms(1500).await;
        self.settle().await;
        info!(%id, "losing a part");
        self.crash(id);
    }

    /// The copy is old enough for the map to have recorded a later write.
    async fn restore_older_drive(&self, id: NodeId, clients: &Rc<Clients>) {
        let (copy, process) = (self.machine(id).drive.duplicate(), self.start(id));
        // The copy may have the batches that are being flushed.
        let sequence = process.cluster.stores()["test"].sequence + 2 * process.workers.len() as u64;
        for _ in 0..8 {
            futures_util::future::join_all(
                (0..GROUPS / 3).map(|_| clients.write(fastrand::usize(..GROUPS))),
            )
            .await;
        }
        self.lose(id).await;
        if self.map().nodes[&id].stores["test"].sequence > sequence {
            copy.cut_power();
            self.edit(id, |it| {
                (it.drive, it.snapshot) = (copy, CacheFile::Simulated(Arc::default()));
                if fastrand::bool() {
                    it.doubts.remove().unwrap();
                }
            });
        }
    }

    /// Removes a node that has been drained or scrapped. One that is running must stop by itself.
    pub async fn remove(&self, id: NodeId) {
        for _ in 0..200 {
            if !self.map().nodes.contains_key(&id) && self.map().version > 0 {
                break;
            }
            let command = Command::Remove { node: id, accept_loss: false };
            drop(timeout(Duration::from_secs(5), self.propose(command)).await);
            wait_ms(200).await;
        }
        if let Some(process) = self.process(id) {
            self.until("the removed node stops", || process.failure.borrow().is_some()).await;
            assert!(process.failure.take().unwrap().contains("was removed"));
            self.scrap(id);
        }
    }
}
