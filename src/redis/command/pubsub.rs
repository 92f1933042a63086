//! Subscribing and publishing.

use super::{Call, Command, Keys, command, help};
use crate::config::RedisMode;
use crate::redis::client::{News, Signals};
use crate::redis::pubsub::Topic;
use crate::redis::{Error, Reply, Result, glob};

/// Shard channels are declared like keys, since cluster clients route by them.
pub const COMMANDS: &[Command] = &[
    command!("subscribe", -2, PUBSUB | NOSCRIPT | LOADING | STALE, Keys::None, subscribe),
    command!("psubscribe", -2, PUBSUB | NOSCRIPT | LOADING | STALE, Keys::None, subscribe),
    command!("ssubscribe", -2, PUBSUB | NOSCRIPT | LOADING | STALE, Keys::ALL, subscribe),
    command!("unsubscribe", -1, PUBSUB | NOSCRIPT | LOADING | STALE, Keys::None, unsubscribe),
    command!("punsubscribe", -1, PUBSUB | NOSCRIPT | LOADING | STALE, Keys::None, unsubscribe),
    command!("sunsubscribe", -1, PUBSUB | NOSCRIPT | LOADING | STALE, Keys::ALL, unsubscribe),
    command!("publish", 3, PUBSUB | LOADING | STALE | FAST | MAY_REPLICATE, Keys::None, publish),
    command!("spublish", 3, PUBSUB | LOADING | STALE | FAST | MAY_REPLICATE, Keys::ONE, publish),
    command!("pubsub|channels", -2, PUBSUB | LOADING | STALE, Keys::None, channels),
    command!("pubsub|shardchannels", -2, PUBSUB | LOADING | STALE, Keys::None, channels),
    command!("pubsub|numsub", -2, PUBSUB | LOADING | STALE, Keys::None, count_subscribers),
    command!("pubsub|shardnumsub", -2, PUBSUB | LOADING | STALE, Keys::None, count_subscribers),
    command!("pubsub|numpat", 2, PUBSUB | LOADING | STALE, Keys::None, count_patterns),
    command!("pubsub|help", 2, LOADING | STALE, Keys::None, usage),
];

fn topic(call: &Call<'_>) -> Topic {
    match call.command.name {
        "psubscribe" | "punsubscribe" => Topic::Pattern,
        "ssubscribe" | "sunsubscribe" | "spublish" => Topic::Shard,
        "pubsub|shardchannels" | "pubsub|shardnumsub" => Topic::Shard,
        _ => Topic::Channel,
    }
}

/// Patterns are matched against it while every other publisher waits.
fn check_channel(name: &[u8]) -> Result<&[u8]> {
    const TOO_LONG: Error = Error::fixed("ERR a channel's name may be at most 64 KiB");
    Some(name).filter(|name| name.len() <= 64 << 10).ok_or(TOO_LONG)
}

async fn subscribe(call: &mut Call<'_>) -> Result<()> {
    let (topic, names) = (topic(call), &call.args[1..]);
    for name in names {
        check_channel(if topic == Topic::Pattern { glob::check(name)? } else { name })?;
    }
    if !call.client.subscriptions.has_room_for(names) {
        return Err(Error::fixed("ERR a connection's subscriptions may take at most 256 MiB"));
    }
    for name in names {
        call.client.subscriptions.add(&call.service.pubsub, &call.client.peer, topic, name);
        confirm(call, topic, Some(name));
    }
    if topic == Topic::Shard && call.service.mode == RedisMode::Cluster {
        // In case it has moved since the request was routed.
        call.client.peer.raise(Signals::SLOT_MOVED);
    }
    Ok(())
}

async fn unsubscribe(call: &mut Call<'_>) -> Result<()> {
    let (topic, named) = (topic(call), &call.args[1..]);
    let all = if named.is_empty() { call.client.subscriptions.names(topic) } else { Vec::new() };
    for name in named.iter().copied().chain(all.iter().map(AsRef::as_ref)) {
        call.client.subscriptions.remove(&call.service.pubsub, &call.client.peer, topic, name);
        confirm(call, topic, Some(name));
    }
    if named.is_empty() && all.is_empty() {
        confirm(call, topic, None);
    }
    call.client.subscriptions.drop_unwanted_mail(&call.client.peer);
    Ok(())
}

fn confirm(Call { reply, client, command, .. }: &mut Call<'_>, topic: Topic, name: Option<&[u8]>) {
    let protocol = reply.protocol();
    client.subscriptions.confirm(Reply::new(reply.output(), protocol), command.name, topic, name);
    client.news = News::Change;
}

async fn publish(call: &mut Call<'_>) -> Result<()> {
    let (channel, is_sharded) = (check_channel(call.args[1])?, topic(call) == Topic::Shard);
    call.keyspace.publish(channel, call.args[2], is_sharded);
    call.client.news = call.client.news.max(News::Message);
    call.reply.integer(call.service.pubsub.receivers(channel, is_sharded));
    Ok(())
}

async fn channels(call: &mut Call<'_>) -> Result<()> {
    let mut names = call.service.pubsub.names(topic(call));
    match call.args[2..] {
        [] => {}
        [pattern] => {
            glob::check(pattern)?;
            names.retain(|name| glob::matches(pattern, name));
        }
        _ => return Err(help::advice(call)),
    }
    call.reply.array(names.len() as u64);
    names.iter().for_each(|name| call.reply.bulk(name));
    Ok(())
}

async fn count_subscribers(call: &mut Call<'_>) -> Result<()> {
    let (topic, names) = (topic(call), &call.args[2..]);
    call.reply.array(2 * names.len() as u64);
    for name in names {
        call.reply.bulk(name);
        call.reply.integer(call.service.pubsub.subscribers(topic, name));
    }
    Ok(())
}

async fn count_patterns(call: &mut Call<'_>) -> Result<()> {
    call.reply.integer(call.service.pubsub.names(Topic::Pattern).len());
    Ok(())
}

async fn usage(call: &mut Call<'_>) -> Result<()> {
    help::reply(
        call,
        &[
            "CHANNELS [<pattern>]",
            "NUMSUB [<channel> ...]",
            "NUMPAT",
            "SHARDCHANNELS [<pattern>]",
            "SHARDNUMSUB [<channel> ...]",
        ],
    )
}
