//! `drumlin cluster drain --wait`.

use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::status::progress;
use crate::admin::Client;
use crate::admin::cluster::{AlarmKind, Operation};
use crate::cli::action::print_changes;
use crate::cli::progress_bar;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub fn run(client: &Client, node: &str) -> anyhow::Result<()> {
    print_changes(&client.operate(&Operation::Drain { node: node.to_owned(), cancel: false })?)?;
    let (bar, mut has_begun) = (progress_bar("drain", 0), false);
    loop {
        let status = client.status()?;
        let member = status.nodes.iter().find(|it| it.is_called(node));
        let member = member.with_context(|| format!("node {node} is no longer a member"))?;
        // The node that is asked may be behind the leader.
        ensure!(member.draining || !has_begun, "the drain was called off");
        has_begun = member.draining;
        let left = member.copies() as u64;
        if left == 0 {
            drop(bar);
            return print_changes(&[format!("node {} holds nothing", member.name)]);
        }
        let holds = |name| member.stores.get(name).is_some_and(|it| it.holding.copies > 0);
        let mut withheld = status.alarms.iter().filter(|it| it.kind == AlarmKind::Withheld);
        if let Some(alarm) = withheld.find(|it| holds(&it.subject)) {
            bail!("{}", alarm.message);
        }

        let total = bar.length().unwrap_or(0).max(left);
        bar.set_length(total);
        bar.set_position(total - left);
        bar.set_message(match status.alarms.first() {
            Some(alarm) if status.rebalance.shards_left == 0 => {
                format!("waiting: {}", alarm.message)
            }
            _ => progress(&status.rebalance),
        });
        std::thread::sleep(POLL_INTERVAL);
    }
}
