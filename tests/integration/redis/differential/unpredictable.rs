//! Checks of replies that may rightly differ: random picks, and the steps of a scan.

use std::collections::BTreeSet;

use super::command::Command;
use super::judge::respell_score;
use super::pair::{Mismatch, Pair, Verdict};
use crate::redis::client::Value;

/// More than a scan of the largest collection needs.
const MAX_SCAN_STEPS: usize = 10_000;

pub fn check(pair: &mut Pair, command: &Command) -> Verdict {
    let (mut ours, mut theirs) = (pair.ask_drumlin(command)?, pair.ask_redis(command));
    if ours.is_error() || theirs.is_error() || theirs.leaves().is_empty() {
        return pair.judge(command, &mut ours, &mut theirs);
    }
    if command.name().ends_with("SCAN") {
        return check_scan(pair, command, ours, theirs);
    }
    if command.name() == "SORT" && pair.ask_redis(&on_key_of(command, "TYPE", &[])) != "set" {
        return pair.judge(command, &mut ours, &mut theirs);
    }
    let [our_shape, their_shape] = [&ours, &theirs].map(|reply| {
        let mut shape = reply.clone();
        shape.change_leaves(&|_| Some(String::new()));
        shape
    });
    Mismatch::unless_equal(command, &our_shape, &their_shape)?;
    check_picks(pair, command, &ours, &theirs)
}

fn check_picks(pair: &mut Pair, command: &Command, ours: &Value, theirs: &Value) -> Verdict {
    let has_values = command.has("WITHVALUES") || command.has("WITHSCORES");
    let members = Vec::from_iter(ours.leaves().into_iter().step_by(1 + usize::from(has_values)));
    let may_repeat = command.0.get(2).is_some_and(|count| count.starts_with(b"-"));
    let are_distinct = BTreeSet::from_iter(&members).len() == members.len();
    Mismatch::unless(may_repeat || are_distinct, command, || {
        format!("repeats in {}", ours.summary())
    })?;

    if command.name() == "SPOP" {
        pair.ask_redis(&on_key_of(command, "SADD", &theirs.leaves()));
    }
    let found = pair.ask_redis(&match command.name() {
        "RANDOMKEY" => Command(vec![b"EXISTS".into(), members[0].into()]),
        // With its own picks put back, this leaves Redis as Drumlin is.
        "SPOP" => on_key_of(command, "SREM", &members),
        "HRANDFIELD" => on_key_of(command, "HMGET", &members),
        "ZRANDMEMBER" => on_key_of(command, "ZMSCORE", &members),
        _ => on_key_of(command, "SMISMEMBER", &members),
    });
    let are_right = match command.name() {
        "RANDOMKEY" | "SPOP" => found.parse() == Some(members.len()),
        _ if has_values => {
            let values = ours.leaves().into_iter().skip(1).step_by(2);
            values
                .map(|text| meaning(command, text))
                .eq(found.leaves().iter().map(|text| meaning(command, text)))
        }
        "HRANDFIELD" | "ZRANDMEMBER" => found.leaves().len() == members.len(),
        _ => found.parts().iter().all(|flag| *flag == "1"),
    };
    Mismatch::unless(are_right, command, || {
        format!("Drumlin picked {}\nRedis has {}", ours.summary(), found.summary())
    })
}

/// Finishes both scans, which must have found the same.
fn check_scan(pair: &mut Pair, command: &Command, ours: Value, theirs: Value) -> Verdict {
    let ours = finish_scan(command, ours, |step| pair.ask_drumlin(step))?;
    let theirs = finish_scan(command, theirs, |step| Ok(pair.ask_redis(step)))?;
    Mismatch::unless(ours == theirs, command, || {
        let [extra, missing] = [&ours - &theirs, &theirs - &ours].map(|entries| entries.len());
        format!("the scan found {extra} entries too many, and missed {missing}")
    })
}

fn finish_scan(
    command: &Command,
    mut reply: Value,
    mut ask: impl FnMut(&Command) -> Verdict<Value>,
) -> Verdict<BTreeSet<Vec<Vec<u8>>>> {
    let has_values = ["HSCAN", "ZSCAN"].contains(&command.name()) && !command.has("NOVALUES");
    let (mut step, mut found) = (command.clone(), BTreeSet::new());
    for _ in 0..MAX_SCAN_STEPS {
        let [cursor, entries] = reply.parts() else { break };
        found.extend(entries.leaves().chunks(1 + usize::from(has_values)).map(|entry| {
            let values = entry[1..].iter().map(|value| meaning(command, value));
            Vec::from_iter([entry[0].to_vec()].into_iter().chain(values))
        }));
        if *cursor == "0" {
            return Ok(found);
        }
        step.0[if command.name() == "SCAN" { 1 } else { 2 }] = cursor.to_string().into();
        reply = ask(&step)?;
    }
    Err(Mismatch { command: command.clone(), why: format!("the scan gave {}", reply.summary()) })
}

/// A field's value, or a score in one spelling: Redis's depends on its encoding here.
fn meaning(command: &Command, value: &[u8]) -> Vec<u8> {
    let score = respell_score(value).filter(|_| command.name().starts_with('Z'));
    score.map_or_else(|| value.into(), String::into_bytes)
}

fn on_key_of(command: &Command, name: &str, rest: &[&[u8]]) -> Command {
    Command([&[name.as_bytes(), &command.0[1]], rest].concat().into_iter().map(Vec::from).collect())
}
