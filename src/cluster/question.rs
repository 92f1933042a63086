//! What one node can ask of another for an operator.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::{Cluster, Comparison};

/// Something that only the node asked can tell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Question {
    /// What its replication has done.
    Traffic,
    /// How the copies of the shards that it is master of compare.
    Check {
        /// Its name.
        namespace: String,
        /// The numbers of the shards.
        shards: std::ops::Range<u16>,
        /// Whether to make the others like the master's.
        repair: bool,
    },
}

/// The reply to the [`Question`] of the same name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is described by its question")]
pub enum Answer {
    Traffic(Traffic),
    Check(Comparison),
}

/// What a node's replication has done since it started, in all namespaces.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// The bytes of records that it has sent for rebalances and repairs.
    pub sent_bytes: u64,
    /// Those that it has received.
    pub received_bytes: u64,
    /// The damaged records that it has taken from replicas.
    pub restored: u64,
    /// Its rate for rebalances now; `None` is no limit.
    pub migrate_rate: Option<u64>,
}

impl Cluster {
    /// Answers an operator's question. Any thread may ask.
    pub async fn answer(&self, question: Question) -> Answer {
        match question {
            Question::Traffic => {
                let tallies = &self.local.tallies;
                Answer::Traffic(Traffic {
                    sent_bytes: tallies.sent_bytes.load(Relaxed),
                    received_bytes: tallies.received_bytes.load(Relaxed),
                    restored: tallies.restored.load(Relaxed),
                    migrate_rate: self.local.moves.rate(),
                })
            }
            Question::Check { namespace, shards, repair } => {
                Answer::Check(match self.namespace(&namespace) {
                    Some(it) => it.check(shards.start.into()..shards.end.into(), repair).await,
                    None => Comparison::default(),
                })
            }
        }
    }
}
