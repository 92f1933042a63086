//! Counts of one namespace's commands, by kind and outcome.

use super::wire::ResultCode;
use crate::engine::{Counter, Worker};

pub struct CommandStatistics {
    pub reads: Outcomes,
    pub writes: Outcomes,
    pub deletes: Outcomes,
    /// Those of any kind that another node answered.
    pub forwarded: Counter,
}

impl CommandStatistics {
    pub fn new(workers: usize) -> Self {
        let outcomes = || Outcomes {
            success: Counter::new(workers),
            not_found: Counter::new(workers),
            timeout: Counter::new(workers),
            error: Counter::new(workers),
        };
        let forwarded = Counter::new(workers);
        Self { reads: outcomes(), writes: outcomes(), deletes: outcomes(), forwarded }
    }
}

/// How the commands of one kind ended. Each is counted once, by the node that its client asked.
pub struct Outcomes {
    pub success: Counter,
    pub not_found: Counter,
    pub timeout: Counter,
    pub error: Counter,
}

impl Outcomes {
    pub fn count(&self, worker: &Worker, result: ResultCode) {
        let counter = match result {
            ResultCode::OK => &self.success,
            ResultCode::NOT_FOUND => &self.not_found,
            ResultCode::TIMEOUT => &self.timeout,
            _ => &self.error,
        };
        counter.add(worker, 1);
    }
}
