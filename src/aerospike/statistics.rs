//! Counts of one namespace's commands, by kind and outcome.

use super::wire::ResultCode;
use crate::engine::{Counter, Worker};

pub struct CommandStatistics {
    pub reads: Outcomes,
    pub writes: Outcomes,
    pub deletes: Outcomes,
}

impl CommandStatistics {
    pub fn new(workers: usize) -> Self {
        let outcomes = || Outcomes {
            success: Counter::new(workers),
            not_found: Counter::new(workers),
            timeout: Counter::new(workers),
            error: Counter::new(workers),
        };
        Self { reads: outcomes(), writes: outcomes(), deletes: outcomes() }
    }
}

/// How the commands of one kind ended. Each is counted once.
pub struct Outcomes {
    pub success: Counter,
    pub not_found: Counter,
    pub timeout: Counter,
    pub error: Counter,
}

impl Outcomes {
    pub fn count(&self, worker: &Worker, result: Result<(), ResultCode>) {
        let counter = match result {
            Ok(()) => &self.success,
            Err(ResultCode::NOT_FOUND) => &self.not_found,
            Err(ResultCode::TIMEOUT) => &self.timeout,
            Err(_) => &self.error,
        };
        counter.add(worker, 1);
    }
}
