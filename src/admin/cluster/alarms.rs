//! What needs an operator's attention, in plain words.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use humantime::format_duration;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::status::{Status, View};
use crate::cluster::Cluster;
use crate::cluster::map::{Layout, Map, Node, NodeId, Presence, Shape, Tally};

/// How often alarms are looked for, to be logged.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Something that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alarm {
    /// What.
    pub kind: AlarmKind,
    /// With which node or namespace, or `node/namespace`.
    pub subject: String,
    /// What it means, and what to do.
    pub message: String,
}

/// From the worst down. `docs/cluster.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each is described by its message")]
pub enum AlarmKind {
    NotJoined,
    NoLeader,
    Lost,
    WrongDevices,
    Unavailable,
    BelowMinInSync,
    StoreFailed,
    StoreFull,
    Withheld,
    Degraded,
    NodeDown,
    TooFewNodes,
    Disagreement,
    WrongClock,
}

impl fmt::Display for AlarmKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Logs each alarm when it starts and when it ends, for as long as it is polled.
pub async fn log_alarms(cluster: Arc<Cluster>) {
    let mut raised = BTreeSet::new();
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let (map, view) = View::of(&cluster);
        let mut ended = std::mem::take(&mut raised);
        let alarms = Status::new(&map, &view, &[].into(), None).alarms;
        // Every start goes through that, and the control plane logs a long wait itself.
        for alarm in alarms.into_iter().filter(|it| it.kind != AlarmKind::NotJoined) {
            let key = (alarm.kind, alarm.subject);
            if !ended.remove(&key) {
                warn!(kind = %key.0, subject = key.1, "alarm: {}", alarm.message);
            }
            raised.insert(key);
        }
        ended.into_iter().for_each(|(kind, subject)| info!(%kind, subject, "alarm over"));
    }
}

pub(super) fn raise(map: &Map, view: &View, tallies: &BTreeMap<&str, Tally>) -> Vec<Alarm> {
    let mut alarms = Alarms::default();
    alarms.of_this_node(map, view);
    map.nodes.iter().for_each(|(id, node)| alarms.of_member(*id, node, view, tallies));
    for (name, layout) in &map.namespaces {
        alarms.of_shards(name, layout, &tallies[name.as_str()]);
    }
    let names = map.nodes.values().flat_map(|it| it.stores.keys()).chain(map.namespaces.keys());
    names.collect::<BTreeSet<_>>().into_iter().for_each(|it| alarms.of_settings(it, map));
    alarms.0.sort_by_key(|it| it.kind);
    alarms.0
}

#[derive(Default)]
struct Alarms(Vec<Alarm>);

impl Alarms {
    fn add(&mut self, kind: AlarmKind, subject: impl ToString, message: impl Into<String>) {
        self.0.push(Alarm { kind, subject: subject.to_string(), message: message.into() });
    }

    fn of_this_node(&mut self, map: &Map, view: &View) {
        let View { me, control, .. } = view;
        if control.waits_for.is_some() || !map.nodes.contains_key(me) {
            let awaited = control.waits_for.as_deref().unwrap_or("its cluster");
            self.add(AlarmKind::NotJoined, me, format!("node {me} is waiting for {awaited}"));
        } else if !control.has_majority || control.leader.is_none() {
            let lack = if control.has_majority { "leader" } else { "majority of the voters" };
            let message = format!(
                "node {me} hears no {lack}, so nothing can fail over or move, and what it shows \
                 may be out of date"
            );
            self.add(AlarmKind::NoLeader, me, message);
        }
        if let Some(offset_ms) = control.clock_alarm_ms {
            let side = if offset_ms > 0 { "ahead of" } else { "behind" };
            let offset = format_duration(Duration::from_secs(offset_ms.unsigned_abs() / 1000));
            let message = format!(
                "the clock of node {me} is {offset} {side} the cluster's, by which records expire"
            );
            self.add(AlarmKind::WrongClock, me, message);
        }
    }

    fn of_member(&mut self, id: NodeId, node: &Node, view: &View, tallies: &BTreeMap<&str, Tally>) {
        let it = format!("node {id} at {}", node.addresses.fabric);
        if let Presence::Down { since_ms } = node.presence {
            let down = Duration::from_secs(
                view.control.time_ms.unwrap_or(0).saturating_sub(since_ms) / 1000,
            );
            let outlook = if !tallies.values().any(|it| it.holdings.contains_key(&id)) {
                "it holds nothing; start it, or remove it".into()
            } else if node.is_written_off || node.is_draining {
                "its copies are being made anew where there is a node for them".into()
            } else {
                let left = format_duration(view.repair_delay.saturating_sub(down));
                format!("its copies will be made anew elsewhere in {left}")
            };
            let message = format!("{it} has been down for {}; {outlook}", format_duration(down));
            return self.add(AlarmKind::NodeDown, id, message);
        }
        for name in node.stale_stores.keys() {
            let message = format!(
                "{it} has blank or old devices for namespace {name}, and its own had the only copy \
                 of some shards; start it on those, or run `drumlin cluster accept-loss`"
            );
            self.add(AlarmKind::WrongDevices, format!("{id}/{name}"), message);
        }
        for (name, store) in &node.stores {
            let subject = format!("{id}/{name}");
            if store.has_failed {
                let message = format!(
                    "a write to namespace {name} has failed on {it}; see to its devices and \
                     restart it"
                );
                self.add(AlarmKind::StoreFailed, subject, message);
            } else if store.is_full {
                let message = format!(
                    "namespace {name} is at stop-writes on {it}, so its shards there cannot grow"
                );
                self.add(AlarmKind::StoreFull, subject, message);
            }
        }
    }

    fn of_shards(&mut self, name: &str, layout: &Layout, tally: &Tally) {
        let Shape { shards, replication_factor, min_in_sync, .. } = layout.shape;
        let mut count = |kind, count: usize, what: &str| {
            if count > 0 {
                self.add(kind, name, format!("{count} of {shards} shards of {name} {what}"));
            }
        };
        count(
            AlarmKind::Lost,
            tally.troubles.lost,
            "have lost every copy that was in sync, and are not served; `drumlin cluster \
             accept-loss` goes on from what is left",
        );
        count(
            AlarmKind::Unavailable,
            tally.troubles.unavailable,
            "are not served until a node with a copy in sync is back",
        );
        count(
            AlarmKind::BelowMinInSync,
            tally.troubles.below_min_in_sync,
            &format!("refuse writes, as they have fewer than {min_in_sync} copies in sync"),
        );
        count(AlarmKind::Degraded, tally.troubles.degraded, "are short of a copy in sync");

        if let Some(node) = layout.withheld_for {
            let message = format!(
                "copies of {name} are not being made or moved, as node {node} would pass \
                 stop-writes; add a node or delete records"
            );
            self.add(AlarmKind::Withheld, name, message);
        }
        if tally.nodes < replication_factor.into() {
            let message = format!(
                "the replication-factor of {name} is {replication_factor}, and the nodes to hold \
                 it number {}",
                tally.nodes
            );
            self.add(AlarmKind::TooFewNodes, name, message);
        }
    }

    fn of_settings(&mut self, name: &str, map: &Map) {
        let mut nodes_by_settings = BTreeMap::<_, Vec<_>>::new();
        for (id, node) in map.nodes.iter().filter(|it| !it.1.is_witness) {
            let settings =
                node.stores.get(name).or(node.stale_stores.get(name)).map(|it| describe(&it.shape));
            let settings = settings.unwrap_or_else(|| "no such namespace".into());
            nodes_by_settings.entry(settings).or_default().push(id.to_string());
        }
        let in_force = map.namespaces.get(name).map(|it| describe(&it.shape));
        if nodes_by_settings.keys().all(|it| Some(it) == in_force.as_ref()) {
            return;
        }
        let sides = nodes_by_settings.iter().map(|(it, ids)| format!("{it} on {}", ids.join(", ")));
        let message = format!(
            "the nodes' files disagree about {name}: {}. In force: {}",
            sides.collect::<Vec<_>>().join("; "),
            in_force.unwrap_or_else(|| "nothing, as several nodes bring records to it".into())
        );
        self.add(AlarmKind::Disagreement, name, message);
    }
}

fn describe(shape: &Shape) -> String {
    let Shape { redis_mode, replication_factor, min_in_sync, .. } = shape;
    let clients = match redis_mode {
        Some(mode) => format!("redis-mode {mode:?}").to_lowercase(),
        None => "Aerospike clients".into(),
    };
    format!("{clients}, replication-factor {replication_factor}, min-in-sync {min_in_sync}")
}
