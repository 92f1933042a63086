//! The links that no connection is using. They are tied to their thread, and so are kept by it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;

use super::Line;
use crate::cluster::map::NodeId;
use crate::engine::Worker;
use crate::redis::Service;

/// A link that has not been needed for this long is closed.
const IDLE_LIMIT: Duration = Duration::from_secs(30);

/// One worker's part in one service.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner(*const Service, usize);

/// The links to one node, of which there are at most as many as were once in use together.
#[derive(Default)]
struct Stack {
    #[expect(clippy::vec_box, reason = "they are lent in their boxes")]
    lines: Vec<Box<Line>>,
    /// How many at the bottom have not been taken since the last trim.
    untouched: usize,
}

thread_local! {
    static IDLE: RefCell<BTreeMap<Owner, BTreeMap<NodeId, Stack>>> = RefCell::default();
}

impl Owner {
    pub fn new(service: &Service, worker: &Worker) -> Self {
        Self(service, worker.number)
    }
}

impl Stack {
    fn trim(&mut self) -> bool {
        self.lines.drain(..self.untouched);
        self.untouched = self.lines.len();
        !self.lines.is_empty()
    }
}

pub(super) fn take(owner: Owner, node: NodeId) -> Option<Box<Line>> {
    IDLE.with_borrow_mut(|idle| {
        let stack = idle.get_mut(&owner)?.get_mut(&node)?;
        let line = stack.lines.pop();
        stack.untouched = stack.untouched.min(stack.lines.len());
        line
    })
}

pub(super) fn give_back(owner: Owner, line: Box<Line>) {
    IDLE.with_borrow_mut(|idle| {
        if let Some(stacks) = idle.get_mut(&owner) {
            stacks.entry(line.contact.node).or_default().lines.push(line);
        }
    });
}

/// Keeps a worker's idle links for as long as it is polled. None then outlives the reactor.
pub async fn keep_idle(service: &Service, worker: &Worker) {
    struct Tenure(Owner);

    impl Drop for Tenure {
        fn drop(&mut self) {
            IDLE.with_borrow_mut(|idle| idle.remove(&self.0));
        }
    }

    let tenure = Tenure(Owner::new(service, worker));
    loop {
        IDLE.with_borrow_mut(|idle| idle.entry(tenure.0).or_default().retain(|_, it| it.trim()));
        sleep(IDLE_LIMIT).await;
    }
}
