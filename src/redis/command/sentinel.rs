//! SENTINEL. Each node of a standalone namespace is a Sentinel too, which watches one master, named
//! as the namespace is.

use super::roles::Roles;
use super::{Call, Command, Keys, command, help};
use crate::config::RedisMode;
use crate::redis::placement::Member;
use crate::redis::{Error, Reply, Result};

pub const COMMANDS: &[Command] = &[
    command!("sentinel|get-master-addr-by-name", 3, NOSCRIPT | STALE, Keys::None, master_address),
    command!("sentinel|help", 2, LOADING | STALE, Keys::None, usage),
    command!("sentinel|master", 3, NOSCRIPT | STALE, Keys::None, master),
    command!("sentinel|masters", 2, NOSCRIPT | STALE, Keys::None, masters),
    command!("sentinel|myid", 2, NOSCRIPT | STALE, Keys::None, my_id),
    command!("sentinel|replicas", 3, NOSCRIPT | STALE, Keys::None, replicas),
    command!("sentinel|sentinels", 3, NOSCRIPT | STALE, Keys::None, sentinels),
    command!("sentinel|slaves", 3, NOSCRIPT | STALE, Keys::None, replicas),
];

const NO_SUCH_MASTER: Error = Error::fixed("ERR No such master with that name");

/// `None` if the request names another master, or the cluster has yet to appoint one.
fn roles(call: &Call<'_>) -> Result<Option<Roles>> {
    if call.service.mode != RedisMode::Standalone {
        return Err(Error::fixed("ERR SENTINEL needs redis-mode = \"standalone\""));
    }
    let is_ours =
        call.args.get(2).is_none_or(|it| *it == call.service.namespace().name().as_bytes());
    Ok(Roles::of(call).filter(|_| is_ours))
}

/// The other nodes, which are the other Sentinels.
fn others(roles: &Roles) -> impl Iterator<Item = &Member> {
    roles.members.iter().filter(|it| it.node != roles.me)
}

fn describe(reply: &mut Reply<'_>, name: &str, member: &Member, role: &str, more: &[&str]) {
    let flags = [role, if member.is_up { "" } else { ",s_down,disconnected" }].concat();
    reply.map(5 + more.len() as u64 / 2);
    reply.words(&["name", name, "ip", &member.host, "port", &member.port.to_string()]);
    reply.words(&["runid", &member.id(), "flags", &flags]);
    reply.words(more);
}

fn describe_master(call: &mut Call<'_>, roles: &Roles) {
    let [replicas, sentinels, quorum] =
        [roles.replicas().count(), others(roles).count(), roles.members.len() / 2 + 1];
    let more = [
        ["role-reported", "master"],
        ["config-epoch", &roles.epoch.to_string()],
        ["num-slaves", &replicas.to_string()],
        ["num-other-sentinels", &sentinels.to_string()],
        ["quorum", &quorum.to_string()],
    ];
    let name = call.service.namespace().name();
    describe(&mut call.reply, name, &roles.master, "master", more.as_flattened());
}

async fn master_address(call: &mut Call<'_>) -> Result<()> {
    match roles(call)? {
        Some(Roles { master, .. }) => {
            call.reply.array(2);
            call.reply.words(&[&master.host, &master.port.to_string()]);
        }
        None => call.reply.null_array(),
    }
    Ok(())
}

async fn master(call: &mut Call<'_>) -> Result<()> {
    describe_master(call, &roles(call)?.ok_or(NO_SUCH_MASTER)?);
    Ok(())
}

async fn masters(call: &mut Call<'_>) -> Result<()> {
    let roles = roles(call)?;
    call.reply.array(roles.is_some().into());
    roles.iter().for_each(|roles| describe_master(call, roles));
    Ok(())
}

async fn replicas(call: &mut Call<'_>) -> Result<()> {
    let roles = roles(call)?.ok_or(NO_SUCH_MASTER)?;
    call.reply.array(roles.replicas().count() as u64);
    for replica in roles.replicas() {
        let more = [
            ["role-reported", "slave"],
            ["master-link-status", if roles.master.is_up { "ok" } else { "err" }],
            ["master-host", &roles.master.host],
            ["master-port", &roles.master.port.to_string()],
        ];
        describe(&mut call.reply, &replica.address(), replica, "slave", more.as_flattened());
    }
    Ok(())
}

async fn sentinels(call: &mut Call<'_>) -> Result<()> {
    let roles = roles(call)?.ok_or(NO_SUCH_MASTER)?;
    call.reply.array(others(&roles).count() as u64);
    others(&roles).for_each(|it| describe(&mut call.reply, &it.id(), it, "sentinel", &[]));
    Ok(())
}

async fn my_id(call: &mut Call<'_>) -> Result<()> {
    let me = roles(call)?.and_then(|all| all.members.into_iter().find(|it| it.node == all.me));
    call.reply.words(&[&me.ok_or(NO_SUCH_MASTER)?.id()]);
    Ok(())
}

async fn usage(call: &mut Call<'_>) -> Result<()> {
    help::reply(
        call,
        &[
            "GET-MASTER-ADDR-BY-NAME <namespace>",
            "MASTER <namespace>",
            "MASTERS",
            "MYID",
            "REPLICAS <namespace>",
            "SENTINELS <namespace>",
        ],
    )
}
