//! Who is master and who replica, as ROLE, WAIT, INFO, HELLO and SENTINEL tell it.

use super::{Call, Command, Keys, arguments, command};
use crate::cluster::map::NodeId;
use crate::config::RedisMode;
use crate::record::PARTITIONS;
use crate::redis::placement::Member;
use crate::redis::{Error, Result, Service, executor, number};

pub const COMMANDS: &[Command] = &[
    command!("role", 1, NOSCRIPT | LOADING | STALE | FAST, Keys::None, role),
    command!("wait", 3, NONE, Keys::None, wait),
];

/// The nodes of a standalone namespace.
pub struct Roles {
    pub me: NodeId,
    pub master: Member,
    pub epoch: u64,
    pub members: Vec<Member>,
    in_sync: Vec<NodeId>,
}

impl Roles {
    /// `None` where keys are spread, and until the cluster has appointed a master.
    pub fn of(call: &Call<'_>) -> Option<Self> {
        let placement = call.service.placement();
        let master = placement.master(0).filter(|_| !call.service.is_spread())?;
        let members = placement.members(call.client.peer.local_address);
        Some(Self {
            me: placement.me,
            master: members.iter().find(|it| it.node == master)?.clone(),
            epoch: placement.epoch(0),
            members,
            in_sync: placement.replicas(0).collect(),
        })
    }

    /// Those that could take over.
    pub fn replicas(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|it| self.in_sync.contains(&it.node))
    }
}

impl Service {
    /// Where keys are spread, each node is a master.
    pub(in crate::redis) fn is_master(&self) -> bool {
        self.is_spread() || self.placement().is_mine(0)
    }

    /// What kind of Redis its clients should take it for.
    pub(in crate::redis) fn mode_name(&self) -> &'static str {
        if self.mode == RedisMode::Cluster { "cluster" } else { "standalone" }
    }
}

async fn role(call: &mut Call<'_>) -> Result<()> {
    let (roles, reply) = (Roles::of(call), &mut call.reply);
    if call.service.is_master() {
        let replicas = || roles.iter().flat_map(Roles::replicas);
        reply.array(3);
        reply.bulk(b"master");
        reply.integer(0);
        reply.array(replicas().count() as u64);
        for replica in replicas() {
            reply.array(3);
            reply.words(&[&replica.host, &replica.port.to_string(), "0"]);
        }
    } else {
        let master = roles.as_ref().map(|it| &it.master);
        reply.array(5);
        reply.words(&["slave", master.map_or("", |it| &it.host)]);
        reply.integer(master.map_or(0, |it| it.port));
        reply.words(&[if master.is_some_and(|it| it.is_up) { "connected" } else { "connect" }]);
        reply.integer(0);
    }
    Ok(())
}

/// An acknowledged write is on every replica that is in sync, so there is nothing to wait for.
async fn wait(call: &mut Call<'_>) -> Result<()> {
    arguments::integer(call.args[1])?;
    match number::integer(call.args[2]) {
        None => return Err(Error::fixed("ERR timeout is not an integer or out of range")),
        Some(..0) => return Err(Error::fixed("ERR timeout is negative")),
        Some(_) => {}
    }
    let service = call.service;
    // With buffered durability, no replica is known to have anything.
    let is_replicated = service.cluster.is_some()
        && service.namespace().waits_for_flushes()
        && executor::settle(call.client).await;
    let placement = service.placement();
    let written =
        (0..PARTITIONS).filter(|it| service.mode != RedisMode::Cluster || placement.is_mine(*it));
    let fewest = is_replicated.then(|| written.map(|it| placement.replicas(it).count()).min());
    call.reply.integer(fewest.flatten().unwrap_or(0));
    Ok(())
}
