//! CONFIG.

use super::arguments::is;
use super::{Call, Command, Keys, command, help};
use crate::redis::client::News;
use crate::redis::settings::{PARAMETERS, Parameter};
use crate::redis::{Error, Result, glob};

pub const COMMANDS: &[Command] = &[
    command!("config|get", -3, ADMIN | NOSCRIPT | LOADING | STALE, Keys::None, get),
    command!("config|set", -4, ADMIN | NOSCRIPT | LOADING | STALE, Keys::None, set),
    command!(
        "config|resetstat",
        2,
        ADMIN | NOSCRIPT | LOADING | STALE,
        Keys::None,
        reset_statistics
    ),
    command!("config|help", 2, LOADING | STALE, Keys::None, usage),
];

async fn get(call: &mut Call<'_>) -> Result<()> {
    let patterns: Vec<_> = call.args[2..].iter().map(|it| it.to_ascii_lowercase()).collect();
    let (namespace, start, mut count) = (call.service.namespace().config(), call.reply.mark(), 0);
    for parameter in PARAMETERS {
        for name in parameter.names {
            if patterns.iter().any(|pattern| glob::matches(pattern, name.as_bytes()))
                && let Some(value) = call.service.settings.get(parameter, &namespace)
            {
                // A name that was asked for in full comes back as it was spelled.
                let asked = call.args[2..].iter().find(|asked| is(asked, name));
                call.reply.bulk(asked.map_or(name.as_bytes(), |asked| asked));
                call.reply.bulk(value.as_bytes());
                count += 1;
            }
        }
    }
    call.reply.map_at(start, count);
    Ok(())
}

async fn set(call: &mut Call<'_>) -> Result<()> {
    let (pairs, []) = call.args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let failed = |name, cause: &str| {
        let before = "ERR CONFIG SET failed (possibly related to argument '";
        Error::quoting(before, name, &format!("') - {cause}"))
    };
    let mut changes: Vec<(&Parameter, _)> = Vec::new();
    for &[name, value] in pairs {
        let parameter = PARAMETERS.iter().find(|it| it.names.iter().any(|known| is(name, known)));
        let parameter = parameter.ok_or_else(|| {
            Error::quoting(
                "ERR Unknown option or number of arguments for CONFIG SET - '",
                name,
                "'",
            )
        })?;
        if changes.iter().any(|(earlier, _)| earlier.names == parameter.names) {
            return Err(failed(name, "duplicate parameter"));
        }
        changes.push((parameter, value));
    }
    let outcome = call.service.settings.set(&changes, &call.service.namespace().config());
    outcome.map_err(|(place, cause)| failed(pairs[place][0], &cause))?;
    if changes.iter().any(|(parameter, _)| parameter.names == ["notify-keyspace-events"]) {
        call.service
            .pubsub
            .bus
            .choose_events(call.service, call.service.settings.keyspace_events());
        call.client.news = News::Change;
    }
    call.reply.ok();
    Ok(())
}

async fn reset_statistics(call: &mut Call<'_>) -> Result<()> {
    call.service.reset_statistics();
    call.reply.ok();
    Ok(())
}

async fn usage(call: &mut Call<'_>) -> Result<()> {
    help::reply(call, &["GET <pattern> ...", "SET <parameter> <value> ...", "RESETSTAT"])
}
