//! The comparison with a real Redis, through nodes that forward every request.

use rustix::process::Signal;

use super::*;
use crate::redis::differential::{Run, Subject, seeds};

impl Subject for Cluster {
    fn address(&self, client: usize) -> SocketAddr {
        self.redis(self.others(self.master())[client], STANDALONE)
    }

    fn restart(&mut self, signal: Signal) {
        let master = self.master();
        self.members[master].process.take().unwrap().end(signal);
        Cluster::restart(self, master);
        self.settle();
        // A key that the old master had found expired is counted here until it is swept.
        let mut client = self.client(master, STANDALONE);
        for db in 0..16 {
            eventually(|| {
                let replies = client.pipeline([&*format!("SELECT {db}"), "KEYS *", "DBSIZE"]);
                let is_swept = replies[2] == Value::Integer(replies[1].items().len() as i64);
                is_swept.then_some(()).ok_or(format!("{replies:?}"))
            });
        }
    }
}

#[test]
fn every_forwarded_reply_equals_that_of_redis() {
    for seed in seeds(1) {
        if let Err(why) = Run::play(seed, three_nodes(&[STANDALONE])) {
            panic!("seed {seed}: {why}");
        }
    }
}
