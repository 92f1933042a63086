//! What clients asked and were told, and whether one order of events explains it.
//!
//! Each key must be linearizable. Keys come in groups that lie in one shard, and a group's
//! transactions must be so as a whole, so a commit that is seen in part fails too. A read that
//! takes no lock counts only for its key: it does not wait for a transaction that is being flushed.

use std::collections::BTreeSet;
use std::time::Duration;

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

pub const GROUP_KEYS: usize = 3;

/// Numbers that are each written once. It is empty if the key is absent.
pub type Value = Vec<u32>;

#[derive(Clone, Copy, Debug, Hash)]
pub enum Write {
    Put(u32),
    Append(u32),
    Delete,
}

/// Reads, and then writes, as one step. Keys are numbered within the group.
#[derive(Clone, Debug, Default, Hash)]
pub struct Step {
    pub reads: Vec<(usize, Value)>,
    pub writes: Vec<(usize, Write)>,
}

#[derive(Clone, Debug, Hash)]
pub struct Event {
    pub group: usize,
    pub step: Step,
    pub called: i64,
    pub outcome: Outcome,
    /// Where and when, for whoever reads a failure.
    pub place: (u64, Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Outcome {
    Done(i64),
    Refused,
    Unknown,
}

impl Step {
    /// The key of a step that is one read, and needs no transaction.
    pub fn lone_read(&self) -> Option<usize> {
        match (&self.reads[..], &self.writes[..]) {
            ([(key, _)], []) => Some(*key),
            _ => None,
        }
    }

    fn on(mut self, key: usize) -> Self {
        self.reads.retain(|it| it.0 == key);
        self.writes.retain(|it| it.0 == key);
        self
    }
}

impl Write {
    pub fn apply(self, value: &mut Value) {
        match self {
            Self::Put(number) => *value = vec![number],
            Self::Append(number) => value.push(number),
            Self::Delete => value.clear(),
        }
    }
}

#[derive(Clone)]
struct Group;

impl Model for Group {
    type State = [Value; GROUP_KEYS];
    type Op = Step;
    type Metadata = ();

    fn init() -> Self::State {
        Default::default()
    }

    fn step(state: &Self::State, step: &Step) -> (bool, Self::State) {
        let mut next = state.clone();
        step.writes.iter().for_each(|(key, write)| write.apply(&mut next[*key]));
        (step.reads.iter().all(|(key, value)| state[*key] == *value), next)
    }
}

/// Returns events that no order explains.
pub fn find_violation(history: &[Event]) -> Option<Vec<Event>> {
    let views = |group| {
        let events = move || history.iter().filter(move |it| it.group == group).cloned();
        let of_key = move |key| {
            let events = events().map(|it| Event { step: it.step.on(key), ..it });
            events.filter(|it| it.step.reads.len() + it.step.writes.len() > 0).collect()
        };
        let transactions = events().filter(|it| it.step.lone_read().is_none()).collect();
        (0..GROUP_KEYS).map(of_key).chain([transactions])
    };
    let groups: BTreeSet<_> = history.iter().map(|it| it.group).collect();
    groups.into_iter().flat_map(views).find(|events: &Vec<_>| !is_linearizable(events))
}

fn is_linearizable(events: &[Event]) -> bool {
    let reads = events.iter().flat_map(|it| &it.step.reads);
    let seen: BTreeSet<_> = reads.flat_map(|(_, value)| value).collect();
    let may_show = |(_, write): &(usize, Write)| match write {
        Write::Put(number) | Write::Append(number) => seen.contains(number),
        Write::Delete => true,
    };
    let operation = |event: &Event| {
        let return_time = match event.outcome {
            Outcome::Done(at) => at,
            // Leaving out those that left no trace keeps the search short.
            Outcome::Unknown if event.step.writes.iter().any(may_show) => i64::MAX,
            Outcome::Unknown | Outcome::Refused => return None,
        };
        let (call_time, op) = (event.called, event.step.clone());
        Some(Operation::<Group> { client_id: None, call_time, return_time, op, metadata: None })
    };
    let operations: Vec<_> = events.iter().filter_map(operation).collect();
    let result = check_operations_timeout(&operations, Duration::from_secs(60));
    assert_ne!(result, CheckResult::Unknown, "the history is too tangled to check");
    result == CheckResult::Ok
}

#[test]
fn the_checker_tells_sound_histories_from_others() {
    let is_sound = |outcome, first: Value, second: Value| {
        let writes = vec![(0, Write::Put(7)), (1, Write::Append(7))];
        let reads = vec![(0, first), (1, second)];
        let event = |step, called, outcome| Event {
            group: 0,
            step,
            called,
            outcome,
            place: Default::default(),
        };
        let write = event(Step { writes, ..Step::default() }, 0, outcome);
        find_violation(&[write, event(Step { reads, ..Step::default() }, 2, Outcome::Done(3))])
            .is_none()
    };
    for (outcome, may_show, may_hide) in [
        (Outcome::Done(1), true, false),
        (Outcome::Refused, false, true),
        (Outcome::Unknown, true, true),
    ] {
        assert_eq!(is_sound(outcome, vec![7], vec![7]), may_show);
        assert_eq!(is_sound(outcome, vec![], vec![]), may_hide);
        assert!(!is_sound(outcome, vec![7], vec![]));
    }
}
