//! The numbers that order a store's batches.

use parking_lot::Mutex;

pub struct Sequences(Mutex<State>);

struct State {
    last: u64,
    /// Those of the batches being written, in order.
    running: Vec<u64>,
}

impl Sequences {
    pub fn after(last: u64) -> Self {
        Self(Mutex::new(State { last, running: Vec::new() }))
    }

    pub fn begin(&self) -> u64 {
        let state = &mut *self.0.lock();
        state.last += 1;
        state.running.push(state.last);
        state.last
    }

    /// Notes that a batch is durable and in the index. One that fails never ends.
    pub fn end(&self, sequence: u64) {
        self.0.lock().running.retain(|running| *running != sequence);
    }

    pub fn last(&self) -> u64 {
        self.0.lock().last
    }

    /// Every batch up to this one has ended.
    pub fn settled(&self) -> u64 {
        let state = self.0.lock();
        state.running.first().map_or(state.last, |oldest| oldest - 1)
    }
}
