//! CLUSTER, and the other commands that clients of a Redis Cluster send.
//!
//! Redis has no node that is master of some slots and replica of others. So each is shown as a
//! master without replicas, and clients learn of a failover as they do of moved slots.

use std::fmt::Write;
use std::ops::RangeInclusive;

use super::{Call, Command, Keys, arguments, command, help};
use crate::cluster::map::NodeId;
use crate::config::RedisMode;
use crate::record::PARTITIONS;
use crate::redis::keyspace::HashSlot;
use crate::redis::placement::Member;
use crate::redis::{Error, Result, routing};

pub const COMMANDS: &[Command] = &[
    command!("asking", 1, FAST, Keys::None, accept),
    command!("readonly", 1, LOADING | STALE | FAST, Keys::None, accept),
    command!("readwrite", 1, LOADING | STALE | FAST, Keys::None, accept),
    command!("cluster|countkeysinslot", 3, STALE, Keys::None, count_keys),
    command!("cluster|getkeysinslot", 4, STALE, Keys::None, list_keys),
    command!("cluster|help", 2, LOADING | STALE, Keys::None, usage),
    command!("cluster|info", 2, STALE, Keys::None, info),
    command!("cluster|keyslot", 3, STALE, Keys::None, key_slot),
    command!("cluster|myid", 2, STALE, Keys::None, my_id),
    command!("cluster|myshardid", 2, STALE, Keys::None, my_id),
    command!("cluster|nodes", 2, STALE, Keys::None, nodes),
    command!("cluster|shards", 2, LOADING | STALE, Keys::None, shards),
    command!("cluster|slots", 2, LOADING | STALE, Keys::None, slots),
];

/// The members, and the master of each run of slots.
struct Layout {
    me: NodeId,
    version: u64,
    members: Vec<Member>,
    runs: Vec<(RangeInclusive<u16>, NodeId)>,
}

impl Layout {
    fn of(call: &Call<'_>) -> Result<Self> {
        check_enabled(call)?;
        let (placement, mut runs) = (call.service.placement(), Vec::new());
        for partition in 0..PARTITIONS {
            let Some(master) = placement.master(partition) else { break };
            let slots = HashSlot::all_of(partition);
            match runs.last_mut() {
                Some((run, node)) if *node == master => Self::extend(run, *slots.end()),
                _ => runs.push((slots, master)),
            }
        }
        let members = placement.members(call.client.peer.local_address);
        Ok(Self { me: placement.me, version: placement.version(), members, runs })
    }

    fn extend(run: &mut RangeInclusive<u16>, end: u16) {
        *run = *run.start()..=end;
    }

    /// Most clients refuse a map with gaps, and ask another node after an error.
    fn complete(call: &Call<'_>) -> Result<Self> {
        let layout = Self::of(call)?;
        let is_known = |(_, node): &(_, NodeId)| layout.member(*node).is_some();
        match !layout.runs.is_empty() && layout.runs.iter().all(is_known) {
            true => Ok(layout),
            false => Err(Error::fixed(routing::DOWN)),
        }
    }

    fn member(&self, node: NodeId) -> Option<&Member> {
        self.members.binary_search_by_key(&node, |it| it.node).ok().map(|at| &self.members[at])
    }

    fn runs_of(&self, member: &Member) -> impl Iterator<Item = &RangeInclusive<u16>> {
        self.runs.iter().filter(|(_, node)| *node == member.node).map(|(run, _)| run)
    }
}

fn check_enabled(call: &Call<'_>) -> Result<()> {
    match call.service.mode {
        RedisMode::Cluster => Ok(()),
        _ => Err(Error::fixed("ERR This instance has cluster support disabled")),
    }
}

/// A slot moves at one instant, and only its master serves it. So these change nothing.
async fn accept(call: &mut Call<'_>) -> Result<()> {
    check_enabled(call)?;
    call.reply.ok();
    Ok(())
}

async fn slots(call: &mut Call<'_>) -> Result<()> {
    let (layout, reply) = (Layout::complete(call)?, &mut call.reply);
    reply.array(layout.runs.len() as u64);
    for (run, master) in layout.runs.iter().flat_map(|(run, it)| Some((run, layout.member(*it)?))) {
        reply.array(3);
        reply.integer(*run.start());
        reply.integer(*run.end());
        reply.array(4);
        reply.words(&[&master.host]);
        reply.integer(master.port);
        reply.words(&[&master.id()]);
        reply.map(0);
    }
    Ok(())
}

async fn shards(call: &mut Call<'_>) -> Result<()> {
    let (layout, reply) = (Layout::complete(call)?, &mut call.reply);
    reply.array(layout.members.len() as u64);
    for member in &layout.members {
        reply.map(2);
        reply.words(&["slots"]);
        reply.array(2 * layout.runs_of(member).count() as u64);
        layout
            .runs_of(member)
            .flat_map(|it| [*it.start(), *it.end()])
            .for_each(|it| reply.integer(it));
        reply.words(&["nodes"]);
        reply.array(1);
        reply.map(7);
        reply.words(&["id", &member.id(), "port"]);
        reply.integer(member.port);
        reply.words(&["ip", &member.host, "endpoint", &member.host, "role", "master"]);
        reply.words(&["replication-offset"]);
        reply.integer(0);
        reply.words(&["health", if member.is_up { "online" } else { "fail" }]);
    }
    Ok(())
}

async fn nodes(call: &mut Call<'_>) -> Result<()> {
    let (layout, mut text) = (Layout::complete(call)?, String::new());
    for member in &layout.members {
        let (flags, link) = match member.is_up {
            _ if member.node == layout.me => ("myself,master", "connected"),
            true => ("master", "connected"),
            false => ("master,fail", "disconnected"),
        };
        let (id, address, version) = (member.id(), member.address(), layout.version);
        text += &format!("{id} {address}@0 {flags} - 0 0 {version} {link}");
        for run in layout.runs_of(member) {
            write!(text, " {}-{}", run.start(), run.end()).expect("a string takes any write");
        }
        text.push('\n');
    }
    call.reply.verbatim(text.as_bytes());
    Ok(())
}

async fn info(call: &mut Call<'_>) -> Result<()> {
    let layout = Layout::of(call)?;
    let slots_of = |member| layout.runs_of(member).map(ExactSizeIterator::len).sum::<usize>();
    let assigned: usize = layout.members.iter().map(slots_of).sum();
    let served: usize = layout.members.iter().filter(|it| it.is_up).map(slots_of).sum();
    // As with `cluster-require-full-coverage no`: the other slots are served whatever fails.
    let mut text = format!("cluster_state:{}\r\n", if served > 0 { "ok" } else { "fail" });
    for (name, value) in [
        ("slots_assigned", assigned),
        ("slots_ok", served),
        ("slots_pfail", 0),
        ("slots_fail", assigned - served),
        ("known_nodes", layout.members.len()),
        ("size", layout.members.iter().filter(|it| slots_of(it) > 0).count()),
        ("current_epoch", layout.version as usize),
        ("my_epoch", layout.version as usize),
    ] {
        text += &format!("cluster_{name}:{value}\r\n");
    }
    call.reply.verbatim(text.as_bytes());
    Ok(())
}

async fn my_id(call: &mut Call<'_>) -> Result<()> {
    let layout = Layout::of(call)?;
    call.reply.words(&[&layout.member(layout.me).ok_or(Error::fixed(routing::DOWN))?.id()]);
    Ok(())
}

async fn key_slot(call: &mut Call<'_>) -> Result<()> {
    check_enabled(call)?;
    call.reply.integer(HashSlot::of(call.args[2]).0);
    Ok(())
}

async fn count_keys(call: &mut Call<'_>) -> Result<()> {
    check_enabled(call)?;
    let slot = HashSlot::new(arguments::integer(call.args[2])?);
    let slot = slot.ok_or(Error::fixed("ERR Invalid slot"))?;
    let count = call.db().count_in(slot).await?;
    call.reply.integer(count);
    Ok(())
}

async fn list_keys(call: &mut Call<'_>) -> Result<()> {
    check_enabled(call)?;
    let (slot, most) = (arguments::integer(call.args[2])?, arguments::integer(call.args[3])?);
    let wanted = HashSlot::new(slot).zip(most.try_into().ok());
    let (slot, most) = wanted.ok_or(Error::fixed("ERR Invalid slot or number of keys"))?;
    let keys = call.db().keys_in(slot, most).await?;
    call.reply.array(keys.len() as u64);
    keys.iter().for_each(|key| call.reply.bulk(key));
    call.reply.check_size()
}

async fn usage(call: &mut Call<'_>) -> Result<()> {
    check_enabled(call)?;
    help::reply(
        call,
        &[
            "COUNTKEYSINSLOT <slot>",
            "GETKEYSINSLOT <slot> <count>",
            "INFO",
            "KEYSLOT <key>",
            "MYID",
            "MYSHARDID",
            "NODES",
            "SHARDS",
            "SLOTS",
        ],
    )
}
