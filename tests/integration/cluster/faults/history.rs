//! What was done to one key and what came of it, and whether a correct store could have done that.

use std::collections::HashSet;
use std::fmt::Write;

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

use crate::common::PATIENCE;

/// No two writes have the same.
pub type Id = u64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value {
    /// That of the last write, then those appended since. Empty if there is no record.
    pub ids: Vec<Id>,
    /// `None` where the protocol has none.
    pub generation: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Call {
    Read,
    Write(Id),
    Append(Id),
    Delete,
    /// Writes if the generation is that of the value. Without one, if the ids are.
    Swap(Value, Id),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Read(Value),
    Applied,
    /// A delete found no record, or a swap found another.
    Declined,
    /// A definite error, so it was not applied.
    Refused(String),
    /// It may be applied at any time from its start on, or never.
    Unknown(String),
}

#[derive(Clone, Debug)]
pub struct Event {
    pub client: String,
    /// From the start of the test.
    pub start_us: i64,
    pub end_us: i64,
    pub call: Call,
    pub outcome: Outcome,
}

#[derive(Clone)]
struct Key;

impl Model for Key {
    type State = (Vec<Id>, u32);
    type Op = (Call, Outcome);
    type Metadata = ();

    fn init() -> Self::State {
        (Vec::new(), 0)
    }

    fn step(state: &Self::State, (call, outcome): &Self::Op) -> (bool, Self::State) {
        let (ids, generation) = state;
        let next = match call {
            Call::Read => None,
            Call::Write(id) => Some((vec![*id], generation + 1)),
            Call::Append(id) => Some(([ids, &[*id][..]].concat(), generation + 1)),
            Call::Delete => (!ids.is_empty()).then(Self::init),
            Call::Swap(seen, id) => (seen.generation)
                .map_or(seen.ids == *ids, |it| it == *generation)
                .then(|| (vec![*id], generation + 1)),
        };
        let is_possible = match outcome {
            Outcome::Read(it) => it.ids == *ids && it.generation.is_none_or(|it| it == *generation),
            Outcome::Applied => next.is_some(),
            Outcome::Declined => next.is_none(),
            Outcome::Refused(_) | Outcome::Unknown(_) => true,
        };
        (is_possible, next.unwrap_or_else(|| state.clone()))
    }
}

/// Fails unless the events can be put in one order that respects their times.
pub fn check_order(events: &[Event]) -> Result<(), String> {
    let operation = |event: &Event| {
        let return_time = match (&event.call, &event.outcome) {
            (_, Outcome::Refused(_)) | (Call::Read, Outcome::Unknown(_)) => return None,
            (_, Outcome::Unknown(_)) => i64::MAX,
            _ => event.end_us,
        };
        let (op, call_time) = ((event.call.clone(), event.outcome.clone()), event.start_us);
        Some(Operation::<Key> { client_id: None, call_time, return_time, op, metadata: None })
    };
    let operations: Vec<_> = events.iter().filter_map(operation).collect();
    match check_operations_timeout(&operations, PATIENCE) {
        CheckResult::Ok => Ok(()),
        CheckResult::Illegal => Err("it is not linearizable".into()),
        CheckResult::Unknown => Err("the checker ran out of time".into()),
    }
}

/// For a key that was only appended to, and ended with `ids`. Fails unless those are each
/// acknowledged id once, and otherwise only ids whose outcome is unknown.
pub fn check_appends(events: &[Event], ids: &[Id]) -> Result<(), String> {
    let mut found = HashSet::new();
    if let Some(id) = ids.iter().find(|&&id| !found.insert(id)) {
        return Err(format!("{id} was appended twice"));
    }
    for event in events {
        let Call::Append(id) = event.call else { continue };
        match (&event.outcome, found.remove(&id)) {
            (Outcome::Applied, false) => return Err(format!("{id} was acknowledged and is lost")),
            (Outcome::Refused(_), true) => return Err(format!("{id} was refused and is there")),
            _ => {}
        }
    }
    found.iter().next().map_or(Ok(()), |id| Err(format!("{id} was never appended")))
}

/// One line for each event, in the order of their starts.
pub fn describe(events: &[Event]) -> String {
    let mut events = Vec::from_iter(events);
    events.sort_by_key(|it| it.start_us);
    events.iter().fold(String::new(), |mut text, it| {
        let [start, end] = [it.start_us, it.end_us].map(|us| us as f64 / 1e6);
        writeln!(text, "{start:.6} to {end:.6} {}: {:?} -> {:?}", it.client, it.call, it.outcome)
            .unwrap();
        text
    })
}

mod tests {
    use super::Call::{Append, Delete, Read, Swap, Write};
    use super::Outcome::{Applied, Declined};
    use super::*;

    /// Each ends before the next starts.
    fn in_turn<const N: usize>(steps: [(Call, Outcome); N]) -> Vec<Event> {
        let event = |(turn, (call, outcome)): (i64, _)| {
            let (start_us, end_us) = (turn * 10, turn * 10 + 5);
            Event { client: String::new(), start_us, end_us, call, outcome }
        };
        (0..).zip(steps).map(event).collect()
    }

    fn passes<const N: usize>(steps: [(Call, Outcome); N]) -> bool {
        check_order(&in_turn(steps)).is_ok()
    }

    fn reads(ids: &[Id]) -> (Call, Outcome) {
        (Read, Outcome::Read(Value { ids: ids.into(), generation: None }))
    }

    fn unknown() -> Outcome {
        Outcome::Unknown(String::new())
    }

    fn refused() -> Outcome {
        Outcome::Refused(String::new())
    }

    #[test]
    fn a_stale_read_is_rejected_unless_it_overlaps_the_write() {
        let mut events = in_turn([(Write(1), Applied), (Write(2), Applied), reads(&[1])]);
        assert!(check_order(&events).is_err());
        events[1].end_us = events[2].end_us;
        assert_eq!(check_order(&events), Ok(()));
    }

    #[test]
    fn a_lost_write_or_delete_is_rejected() {
        assert!(passes([(Write(1), Applied), (Append(2), Applied), reads(&[1, 2])]));
        assert!(!passes([(Append(1), Applied), (Append(2), Applied), reads(&[2])]));
        assert!(!passes([(Write(1), Applied), (Delete, Declined)]));
        assert!(!passes([(Write(1), Applied), (Delete, Applied), reads(&[1])]));
    }

    #[test]
    fn an_unknown_write_may_come_late_or_never_but_is_not_undone() {
        assert!(passes([(Write(1), unknown()), reads(&[])]));
        assert!(passes([(Write(1), unknown()), reads(&[]), reads(&[1])]));
        assert!(!passes([(Write(1), unknown()), reads(&[1]), reads(&[])]));
        assert!(!passes([(Write(1), refused()), reads(&[1])]));
    }

    #[test]
    fn two_swaps_cannot_both_win() {
        for generation in [None, Some(1)] {
            let swap = |id| Swap(Value { ids: vec![1], generation }, id);
            assert!(passes([(Write(1), Applied), (swap(2), Applied), (swap(3), Declined)]));
            assert!(!passes([(Write(1), Applied), (swap(2), Applied), (swap(3), Applied)]));
        }
    }

    #[test]
    fn appends_are_there_once_if_acknowledged_and_never_if_refused() {
        let events =
            in_turn([(Append(1), Applied), (Append(2), unknown()), (Append(3), refused())]);
        let endings = [&[1][..], &[1, 2], &[2], &[1, 1], &[1, 3], &[1, 4]];
        let verdicts = endings.map(|ids| check_appends(&events, ids).is_ok());
        assert_eq!(verdicts, [true, true, false, false, false, false]);
    }
}
