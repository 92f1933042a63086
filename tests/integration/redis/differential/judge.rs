//! When two replies count as the same: always byte for byte, but for what Redis leaves unspecified.

use super::command::Command;
use super::words::FAR_FUTURE;
use crate::common::PATIENCE;
use crate::redis::client::Value;

/// Removes from the replies to `command` the differences that are allowed.
pub fn reconcile(command: &Command, ours: &mut Value, theirs: &mut Value) {
    match command.name() {
        "SMEMBERS" | "SINTER" | "SUNION" | "SDIFF" | "HKEYS" | "HVALS" | "KEYS" => {
            [ours, theirs].into_iter().for_each(|reply| reply.parts_mut().sort());
        }
        "HGETALL" => {
            [ours, theirs]
                .into_iter()
                .for_each(|reply| reply.parts_mut().as_chunks_mut::<2>().0.sort());
        }
        name @ ("TTL" | "PTTL" | "EXPIRETIME" | "PEXPIRETIME") => {
            // The servers ran the command that set a relative TTL at different moments.
            let second = if name.starts_with('P') { 1000 } else { 1 };
            if let (&Value::Integer(our_time @ 1..), &Value::Integer(time @ 1..)) =
                (&*ours, &*theirs)
                && (name.ends_with("TTL") || time < FAR_FUTURE * second)
                && (our_time - time).abs() < PATIENCE.as_secs() as i64 * second
            {
                *ours = theirs.clone();
            }
        }
        // Whether a score keeps the sign of zero depends on the encoding that Redis has chosen.
        name if has_scores(name) => [ours, theirs].into_iter().for_each(|reply| {
            reply.change_leaves(&|leaf| (leaf == b"-0").then(|| "0".to_owned()));
        }),
        _ => {}
    }
}

/// One spelling for each score, if `text` is one.
pub fn respell_score(text: &[u8]) -> Option<String> {
    Some((str::from_utf8(text).ok()?.parse::<f64>().ok()? + 0.0).to_string())
}

fn has_scores(name: &str) -> bool {
    name.starts_with('Z') || name.starts_with("BZ")
}

/// Like [`reconcile`], for what has changed since Redis 7.0 without changing any data.
pub fn reconcile_with_7_0(command: &Command, ours: &mut Value, theirs: &mut Value) {
    if has_scores(command.name()) {
        [ours, theirs].into_iter().for_each(|reply| reply.change_leaves(&respell_score));
    }
}

/// Whether `command` meets a mistake in Redis 7.4 that Drumlin does not copy.
pub fn meets_a_bug_in_redis(command: &Command) -> bool {
    let [has_least, has_most] = [i64::MIN, i64::MAX].map(|end| command.has(&end.to_string()));
    match command.name() {
        // On a small list, the index is cut to 32 bits.
        "LSET" => has_least || has_most,
        // Setting a signed field to the least integer saturates upwards.
        "BITFIELD" => has_least,
        _ => false,
    }
}

/// Redis's SORT takes an earlier command's range error for its own, if they run together.
pub fn without_misled_sorts(mut commands: Vec<Command>) -> Vec<Command> {
    if commands.iter().any(|command| command.has("1e400")) {
        commands.retain(|command| !command.name().starts_with("SORT"));
    }
    commands
}

/// Whether Redis 7.0 lacks an option of `command`.
pub fn is_new_since_7_0(command: &Command) -> bool {
    command.has("WITHSCORE") || command.has("NOVALUES")
}

/// Whether Redis 7.0 answers some invalid forms of `command` otherwise.
pub fn has_other_errors_in_7_0(command: &Command) -> bool {
    let names =
        ["BITCOUNT", "BITPOS", "LREM", "LPOS", "ZRANK", "ZREVRANK", "HSCAN", "SSCAN", "ZSCAN"];
    command.is_blocking() || names.contains(&command.name())
}
