//! Listing, closing, unblocking and pausing connections.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::Instant;

use crate::redis::client::{Paused, Peer, Signals};
use crate::redis::command::arguments::{self, is};
use crate::redis::command::connection::USER;
use crate::redis::command::{Call, help};
use crate::redis::{Error, Result, number};

type Filter = Box<dyn Fn(&Peer) -> bool>;

pub async fn info(call: &mut Call<'_>) -> Result<()> {
    call.client.update_profile();
    call.reply.verbatim(describe(&call.client.peer, call.service.uptime.seconds()).as_bytes());
    Ok(())
}

pub async fn list(call: &mut Call<'_>) -> Result<()> {
    let clients = &call.service.clients;
    let peers = match call.args[2..] {
        [] => clients.all(),
        [option, name] if is(option, "TYPE") => {
            let is_of_type = of_type(name)?;
            clients.all().into_iter().filter(|peer| is_of_type(peer)).collect()
        }
        [option, ref ids @ ..] if is(option, "ID") && !ids.is_empty() => {
            let ids: Option<BTreeSet<_>> = ids.iter().map(|id| number::integer(id)).collect();
            let ids = ids.ok_or(Error::fixed("ERR Invalid client ID"))?;
            ids.into_iter().filter_map(|id| clients.get(id)).collect()
        }
        _ => return Err(Error::SYNTAX),
    };
    call.client.update_profile();
    let now = call.service.uptime.seconds();
    let lines: String = peers.iter().map(|peer| describe(peer, now)).collect();
    call.reply.verbatim(lines.as_bytes());
    Ok(())
}

fn describe(peer: &Peer, now: u32) -> String {
    let Peer { id, address, local_address, .. } = peer;
    let (age, idle) = (now.saturating_sub(peer.connected_at), now.saturating_sub(peer.active_at()));
    let (profile, (letters, letter_bytes)) = (peer.profile.lock().clone(), peer.outbox.size());
    let flags = [
        ('P', profile.is_subscriber()),
        ('x', profile.queued.is_some()),
        ('b', peer.signals().contains(Signals::BLOCKED)),
        ('e', profile.no_evict),
        ('T', profile.no_touch),
    ];
    let flags: String = flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).collect();
    let [channels, patterns, shards] = profile.subscriptions;
    // Buffers are not measured, but clients fail to parse a line without those fields.
    format!(
        "id={id} addr={address} laddr={local_address} fd=-1 name={} age={age} idle={idle} flags={} \
         db={} sub={channels} psub={patterns} ssub={shards} multi={} watch={} qbuf=0 qbuf-free=0 \
         argv-mem=0 multi-mem=0 obl=0 oll={letters} omem={letter_bytes} tot-mem=0 events=r cmd={} \
         user={USER} redir=-1 resp={} lib-name={} lib-ver={}\n",
        profile.name,
        if flags.is_empty() { "N" } else { &flags },
        profile.db,
        profile.queued.map_or(-1, |count| count as i64),
        profile.watched,
        peer.last_command().map_or("NULL", |command| command.name),
        profile.protocol as u8,
        profile.library_name,
        profile.library_version,
    )
}

pub async fn kill(call: &mut Call<'_>) -> Result<()> {
    if let [address] = call.args[2..] {
        if kill_matching(call, &[at(address, |peer| peer.address)], false) == 0 {
            return Err(Error::fixed("ERR No such client"));
        }
        call.reply.ok();
        return Ok(());
    }
    let (mut filters, mut spares_caller) = (Vec::new(), true);
    for option in call.args[2..].chunks(2) {
        match *option {
            [name, value] if is(name, "SKIPME") && (is(value, "yes") || is(value, "no")) => {
                spares_caller = is(value, "yes");
            }
            [name, value] => filters.push(filter(name, value, call.service.uptime.seconds())?),
            _ => return Err(Error::SYNTAX),
        }
    }
    let killed = kill_matching(call, &filters, spares_caller);
    call.reply.integer(killed);
    Ok(())
}

fn kill_matching(call: &mut Call<'_>, filters: &[Filter], spares_caller: bool) -> usize {
    let (own_id, mut peers) = (call.client.peer.id, call.service.clients.all());
    peers.retain(|peer| filters.iter().all(|it| it(peer)) && !(spares_caller && peer.id == own_id));
    for peer in &peers {
        if peer.id == own_id {
            call.client.is_closing = true;
        } else {
            call.service.clients.kill(peer);
        }
    }
    peers.len()
}

fn filter(name: &[u8], value: &[u8], now: u32) -> Result<Filter> {
    let positive = || number::integer(value).filter(|&number| number > 0).map(i64::unsigned_abs);
    Ok(match name.to_ascii_uppercase().as_slice() {
        b"ID" => {
            let id = positive().ok_or(Error::fixed("ERR client-id should be greater than 0"))?;
            Box::new(move |peer| peer.id == id)
        }
        b"MAXAGE" => {
            number::integer(value)
                .ok_or(Error::fixed("ERR maxage is not an integer or out of range"))?;
            let age = positive().ok_or(Error::fixed("ERR maxage should be greater than 0"))?;
            Box::new(move |peer| u64::from(now.saturating_sub(peer.connected_at)) >= age)
        }
        b"ADDR" => at(value, |peer| peer.address),
        b"LADDR" => at(value, |peer| peer.local_address),
        b"TYPE" => of_type(value)?,
        b"USER" if value == USER.as_bytes() => Box::new(|_| true),
        b"USER" => return Err(Error::quoting("ERR No such user '", value, "'")),
        _ => return Err(Error::SYNTAX),
    })
}

fn at(address: &[u8], end: fn(&Peer) -> SocketAddr) -> Filter {
    let address = str::from_utf8(address).ok().and_then(|text| text.parse().ok());
    Box::new(move |peer| Some(end(peer)) == address)
}

fn of_type(name: &[u8]) -> Result<Filter> {
    Ok(match name.to_ascii_lowercase().as_slice() {
        b"normal" => Box::new(|peer| !peer.profile.lock().is_subscriber()),
        b"pubsub" => Box::new(|peer| peer.profile.lock().is_subscriber()),
        b"master" | b"replica" | b"slave" => Box::new(|_| false),
        _ => return Err(Error::quoting("ERR Unknown client type '", name, "'")),
    })
}

pub async fn unblock(call: &mut Call<'_>) -> Result<()> {
    let how = match call.args[3..] {
        [] => Signals::UNBLOCK,
        [reason] if is(reason, "TIMEOUT") => Signals::UNBLOCK,
        [reason] if is(reason, "ERROR") => Signals::UNBLOCK_WITH_ERROR,
        [_] => return Err(Error::fixed("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")),
        _ => return Err(help::advice(call)),
    };
    let peer = call.service.clients.get(arguments::integer(call.args[2])?);
    call.reply.flag(peer.is_some_and(|peer| peer.unblock(how)));
    Ok(())
}

pub async fn pause(call: &mut Call<'_>) -> Result<()> {
    let paused = match call.args[3..] {
        [] => Paused::All,
        [mode] if is(mode, "ALL") => Paused::All,
        [mode] if is(mode, "WRITE") => Paused::Writes,
        [_] => return Err(Error::fixed("ERR CLIENT PAUSE mode must be WRITE or ALL")),
        _ => return Err(help::advice(call)),
    };
    let ms = number::integer(call.args[2])
        .ok_or(Error::fixed("ERR timeout is not an integer or out of range"))?;
    let ms = u64::try_from(ms).map_err(|_| Error::fixed("ERR timeout is negative"))?;
    let until = Instant::now().checked_add(Duration::from_millis(ms));
    call.service.pause.begin(paused, until.ok_or(Error::fixed("ERR timeout is out of range"))?);
    call.reply.ok();
    Ok(())
}

pub async fn unpause(call: &mut Call<'_>) -> Result<()> {
    call.service.pause.end();
    call.reply.ok();
    Ok(())
}
