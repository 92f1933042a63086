//! What the leader proposes by itself. It looks at nodes and never at shards.

use super::{Command, Map, Observations, Policy, Presence, Report};

impl Map {
    /// What the leader should propose next, if anything. Cheap when there is nothing.
    pub fn steer(&self, observations: &Observations, policy: Policy) -> Option<Command> {
        let mut report = Report { now_ms: observations.now_ms, ..Report::default() };
        for (&id, node) in &self.nodes {
            if let Presence::Down { since_ms } = node.presence {
                let down_ms = observations.now_ms.saturating_sub(since_ms);
                if !node.is_written_off && u128::from(down_ms) >= policy.repair_delay.as_millis() {
                    report.overdue.push(id);
                }
                continue;
            }

            let silence = observations.silences.get(&id);
            let is_down = observations.departed.contains(&id)
                || silence.is_some_and(|it| *it >= policy.failure_timeout);
            if is_down {
                report.down.push((id, node.incarnation));
            } else if silence.is_none_or(|it| *it >= policy.failure_timeout / 3) {
                report.quiet.push(id);
            }

            for (name, said) in observations.stores.get(&id).into_iter().flatten() {
                let Some(recorded) = node.stores.get(name) else { continue };
                let updated = recorded.updated(said);
                let is_due =
                    observations.are_figures_due || is_down || recorded.differs_in_health(&updated);
                if is_due && updated != *recorded {
                    report.stores.push((id, name.clone(), updated));
                }
            }
        }
        let is_empty =
            report.down.is_empty() && report.overdue.is_empty() && report.stores.is_empty();
        (!is_empty).then_some(Command::Report(report))
    }
}
