//! The faults, in an order and of lengths that follow from a seed.

use std::fmt::Write;
use std::thread::sleep;
use std::time::Instant;

use fastrand::Rng;

use super::paced;
use crate::cluster::harness::{Cluster, eventually};
use crate::common::Node;

/// The nodes between rounds. One more joins during each, and one is drained.
pub const MEMBERS: usize = 3;
/// From a third of `failure-timeout`, to long enough for clients to use a new master.
const FAULT_MS: std::ops::Range<u64> = 400..4000;
/// Often too short to catch up in, so that the next fault meets a repair.
const RESPITE_MS: std::ops::Range<u64> = 200..2000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    /// One node, and another after it has taken over.
    KillTwo,
    KillAll,
    /// SIGTERM.
    Restart,
    /// SIGSTOP.
    Pause,
    Isolate,
    /// A node hears none of the others, or none of them hears it.
    IsolateOneWay,
    /// Two nodes lose each other, and the rest reach both.
    CutPair,
    Join,
    Drain,
}

pub struct Nemesis {
    pub cluster: Cluster,
    /// What was done in this round, and what the nodes logged.
    pub journal: String,
    pub faults: usize,
    rng: Rng,
    start: Instant,
    draining: Option<usize>,
}

impl Nemesis {
    /// `cluster` has [`MEMBERS`] nodes running, and one that has never been started.
    pub fn new(cluster: Cluster, rng: Rng, start: Instant) -> Self {
        Self { cluster, journal: String::new(), faults: 0, rng, start, draining: None }
    }

    /// Does each fault once, and leaves the cluster settled.
    pub fn round(&mut self) {
        use Fault::*;
        self.journal.clear();
        let mut faults = [Kill, KillTwo, KillAll, Restart, Pause, Isolate, IsolateOneWay, CutPair];
        self.rng.shuffle(&mut faults);
        let mut faults = faults.to_vec();
        // Neither is waited for, so the faults that follow hit their moves.
        let join = self.rng.usize(..faults.len());
        faults.insert(join, Join);
        faults.insert(self.rng.usize(join + 1..faults.len()), Drain);
        for fault in faults {
            sleep(paced(self.rng.u64(RESPITE_MS)));
            self.inflict(fault);
            self.faults += 1;
        }
        self.cluster.settle();
        self.replace_drained_node();
        self.cluster.settle();
    }

    fn inflict(&mut self, fault: Fault) {
        let mut running: Vec<_> = self.cluster.running().collect();
        self.rng.shuffle(&mut running);
        let (victim, other, is_inbound) = (running[0], running[1], self.rng.bool());
        let mut length = paced(self.rng.u64(FAULT_MS));
        if fault == Fault::Isolate {
            // Each round has one chance at least for a deposed master to serve a stale read.
            length = paced(FAULT_MS.end);
        }
        self.note(&format!("{fault:?} for {length:?}: node {victim}, then {other}"));
        match fault {
            Fault::Kill => self.cluster.kill(victim),
            Fault::KillTwo => {
                self.cluster.kill(victim);
                sleep(length);
                self.note("the second kill");
                self.cluster.kill(other);
            }
            Fault::KillAll => self.cluster.kill_all(),
            Fault::Restart => self.cluster.stop(victim),
            Fault::Pause => self.cluster.pause(victim),
            Fault::Isolate => self.cluster.isolate(victim),
            Fault::IsolateOneWay => running[1..].iter().for_each(|&peer| match is_inbound {
                true => self.cluster.cut(peer, victim),
                false => self.cluster.cut(victim, peer),
            }),
            Fault::CutPair => {
                self.cluster.cut(victim, other);
                self.cluster.cut(other, victim);
            }
            Fault::Join => {
                let spare = (0..=MEMBERS).find(|it| !running.contains(it));
                return self.cluster.restart(spare.unwrap());
            }
            Fault::Drain => {
                let drain = format!("cluster drain {}", self.cluster.id(victim));
                eventually(|| self.cluster.run(other, &drain));
                return self.draining = Some(victim);
            }
        }
        if !matches!(fault, Fault::KillTwo | Fault::KillAll | Fault::Restart) {
            sleep(length);
        }
        self.cluster.heal();
        self.cluster.running().for_each(|number| self.cluster.resume(number));
        running.retain(|&number| self.cluster.members[number].process.is_none());
        self.note("the end of the fault");
        self.cluster.start_nodes(&running);
    }

    /// Removes it, and puts an empty node at its address.
    fn replace_drained_node(&mut self) {
        let drained = self.draining.take().unwrap();
        self.note(&format!("removing node {drained}"));
        self.cluster.stop(drained);
        let remove = format!("cluster remove {}", self.cluster.id(drained));
        eventually(|| self.cluster.run(self.cluster.running().next().unwrap(), &remove));
        let member = &mut self.cluster.members[drained];
        member.node = Node::new(member.settings.io, "");
    }

    /// Also sees that no node has died by itself, which a later kill would hide.
    pub fn note(&mut self, step: &str) {
        for number in self.cluster.running() {
            for line in self.cluster.process(number).unread_log().lines() {
                writeln!(self.journal, "  node {number}: {line}").unwrap();
            }
            self.cluster.get(number, "/health").unwrap();
        }
        writeln!(self.journal, "{:.3} {step}", self.start.elapsed().as_secs_f64()).unwrap();
    }
}

impl Drop for Nemesis {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the last round\n{}", self.journal);
        }
    }
}
