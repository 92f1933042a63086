//! `drumlin cluster status`.

use std::io::{self, Write};
use std::time::Duration;

use bytesize::ByteSize;

use crate::admin::Client;
use crate::admin::cluster::{NodeState, NodeStatus, Rebalance, Status, StoreStatus};

pub fn run(client: &Client, json: bool) -> anyhow::Result<()> {
    let (status, out) = (client.status()?, &mut io::stdout().lock());
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(&status)?)?;
    } else {
        print(out, &status)?;
    }
    Ok(())
}

fn print(out: &mut impl Write, status: &Status) -> io::Result<()> {
    let Status { cluster, node, version, .. } = status;
    writeln!(out, "cluster {cluster}, as node {node} has it in map version {version}\n")?;
    let members = status
        .nodes
        .iter()
        .map(|it| [it.name.clone(), it.address.clone(), it.rack.to_string(), state(it, status)]);
    print_table(out, ["node", "fabric", "rack", "state"], members)?;

    for it in &status.namespaces {
        writeln!(
            out,
            "\nnamespace {}: shards {}, replication-factor {}, min-in-sync {}",
            it.name, it.shards, it.replication_factor, it.min_in_sync
        )?;
        let stores = status
            .nodes
            .iter()
            .filter_map(|node| Some(store_row(&node.name, node.stores.get(&it.name)?)));
        let titles = ["node", "masters", "copies", "behind", "records", "used", "stop-writes"];
        print_table(out, titles, stores)?;
    }

    writeln!(out, "\nrebalance: {}", progress(&status.rebalance))?;
    if status.alarms.is_empty() {
        writeln!(out, "no alarms")?;
    }
    status.alarms.iter().try_for_each(|it| writeln!(out, "ALARM: {}", it.message))
}

fn state(node: &NodeStatus, status: &Status) -> String {
    let presence = match node.state {
        NodeState::Up => "up",
        NodeState::Leaving => "leaving",
        NodeState::Down => "down",
    };
    let words = [
        Some(presence),
        (status.leader.as_ref() == Some(&node.name)).then_some("leader"),
        node.voter.then_some("voter"),
        node.witness.then_some("witness"),
        node.draining.then(|| if node.copies() == 0 { "drained" } else { "draining" }),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn store_row(node: &str, store: &StoreStatus) -> [String; 7] {
    let StoreStatus { holding, objects, used_bytes, limit_bytes } = *store;
    [
        node.to_owned(),
        holding.masters.to_string(),
        holding.copies.to_string(),
        (holding.lagging + holding.joining).to_string(),
        objects.to_string(),
        ByteSize(used_bytes).to_string(),
        ByteSize(limit_bytes).to_string(),
    ]
}

/// A rebalance in one line.
pub fn progress(it: &Rebalance) -> String {
    let left = format!("{} shards and about {} left", it.shards_left, ByteSize(it.bytes_left));
    let time = |seconds| humantime::format_duration(Duration::from_secs(seconds));
    let parts = [
        Some(if it.shards_left == 0 { "nothing to move".into() } else { left }),
        it.bytes_per_second.map(|rate| format!("at {}/s", ByteSize(rate))),
        it.seconds_left.map(|seconds| format!("{} to go", time(seconds))),
        it.rate_limit.map(|rate| format!("limited to {}/s a node", ByteSize(rate))),
        it.paused.then(|| "paused".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn print_table<const N: usize>(
    out: &mut impl Write,
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows: Vec<_> = [titles.map(String::from)].into_iter().chain(rows).collect();
    let widths: [_; N] =
        std::array::from_fn(|column| rows.iter().map(|it| it[column].len()).fold(0, usize::max));
    rows.iter().try_for_each(|row| {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        writeln!(out, "{}", line.trim_end())
    })
}
