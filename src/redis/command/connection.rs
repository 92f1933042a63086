//! Commands about the connection itself.

use super::arguments::{self, is};
use super::client::printable;
use super::{Call, Command, Keys, command};
use crate::config::Password;
use crate::redis::client::Replies;
use crate::redis::{DATABASES, Error, Protocol, Result, VERSION, number};

pub const COMMANDS: &[Command] = &[
    command!("ping", -1, FAST, Keys::None, ping),
    command!("echo", 2, LOADING | STALE | FAST, Keys::None, echo),
    command!("select", 2, LOADING | STALE | FAST, Keys::None, select),
    command!(
        "auth",
        -2,
        NOSCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY,
        Keys::None,
        auth
    ),
    command!(
        "hello",
        -1,
        NOSCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY,
        Keys::None,
        hello
    ),
    command!(
        "reset",
        1,
        NOSCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY,
        Keys::None,
        reset
    ),
    command!(
        "quit",
        -1,
        NOSCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY,
        Keys::None,
        quit
    ),
];

/// The only user.
pub const USER: &str = "default";

async fn ping(call: &mut Call<'_>) -> Result<()> {
    let message = call.args.get(1).copied();
    if call.args.len() > 2 {
        return Err(Error::arity("ping"));
    }
    if call.client.is_only_listening() {
        call.reply.array(2);
        call.reply.bulk(b"pong");
        call.reply.bulk(message.unwrap_or_default());
    } else if let Some(message) = message {
        call.reply.bulk(message);
    } else {
        call.reply.simple("PONG");
    }
    Ok(())
}

async fn echo(call: &mut Call<'_>) -> Result<()> {
    call.reply.bulk(call.args[1]);
    Ok(())
}

async fn select(call: &mut Call<'_>) -> Result<()> {
    let db = u8::try_from(arguments::small_integer(call.args[1])?).ok();
    if db != Some(0) {
        call.refuse_if_spread()?;
    }
    call.client.db =
        db.filter(|&db| db < DATABASES).ok_or(Error::fixed("ERR DB index is out of range"))?;
    call.reply.ok();
    Ok(())
}

async fn auth(call: &mut Call<'_>) -> Result<()> {
    match *call.args {
        [_, _] if !call.service.settings.has_password() => {
            return Err(Error::fixed(
                "ERR AUTH <password> called without any password configured for the default user. \
                 Are you sure your configuration is correct?",
            ));
        }
        [_, password] => log_in(call, USER.as_bytes(), password)?,
        [_, user, password] => log_in(call, user, password)?,
        _ => return Err(Error::SYNTAX),
    }
    call.reply.ok();
    Ok(())
}

fn log_in(call: &mut Call<'_>, user: &[u8], password: &[u8]) -> Result<()> {
    let required = call.service.settings.current().password;
    if required.is_some_and(|it| it != Password::new(password)) || user != USER.as_bytes() {
        return Err(Error::fixed("WRONGPASS invalid username-password pair or user is disabled."));
    }
    call.client.is_authenticated = true;
    Ok(())
}

async fn hello(call: &mut Call<'_>) -> Result<()> {
    let protocol = match call.args.get(1).map(|version| number::integer(version)) {
        None => call.client.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::fixed("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::fixed("ERR Protocol version is not an integer or out of range"));
        }
    };
    let (mut options, mut login, mut name) = (call.args.get(2..).unwrap_or_default(), None, None);
    loop {
        match *options {
            [] => break,
            [option, user, password, ref rest @ ..] if is(option, "AUTH") => {
                (login, options) = (Some((user, password)), rest);
            }
            [option, given, ref rest @ ..] if is(option, "SETNAME") => {
                (name, options) = (Some(printable(given, "Client names")?), rest);
            }
            [option, ..] => {
                return Err(Error::quoting("ERR Syntax error in HELLO option '", option, "'"));
            }
        }
    }
    login.map_or(Ok(()), |(user, password)| log_in(call, user, password))?;
    if call.client.is_stranger(call.service) {
        return Err(Error::fixed(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
             select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        call.client.peer.profile.lock().name = name;
    }
    call.client.protocol = protocol;
    call.reply.set_protocol(protocol);
    introduce(call);
    Ok(())
}

fn introduce(Call { reply, client, service, .. }: &mut Call<'_>) {
    reply.map(7);
    reply.words(&["server", "redis", "version", VERSION, "proto"]);
    reply.integer(client.protocol as u8);
    reply.words(&["id"]);
    reply.integer(client.peer.id);
    let role = if service.is_master() { "master" } else { "replica" };
    reply.words(&["mode", service.mode_name(), "role", role, "modules"]);
    reply.array(0);
}

async fn reset(call: &mut Call<'_>) -> Result<()> {
    let Call { client, service, reply, .. } = call;
    client.release(service);
    (client.db, client.protocol, client.replies) = (0, Protocol::Resp2, Replies::On);
    client.is_authenticated = !service.settings.has_password();
    let profile = &mut *client.peer.profile.lock();
    (profile.name, profile.no_evict, profile.no_touch) = (String::new(), false, false);
    reply.simple("RESET");
    Ok(())
}

async fn quit(call: &mut Call<'_>) -> Result<()> {
    call.client.is_closing = true;
    call.reply.ok();
    Ok(())
}
