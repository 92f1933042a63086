//! Having masters compare their shards with the replicas.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::cluster::map::Refusal;
use crate::cluster::{Answer, Cluster, Question};

/// How many differences the findings name.
const MOST_EXAMPLES: usize = 20;

/// A request to compare some of a namespace's shards.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// Its name.
    pub namespace: String,
    /// The number of the first shard.
    pub from: u16,
    /// The number after that of the last.
    pub to: u16,
    /// Whether to make the replicas like the master.
    #[serde(default)]
    pub repair: bool,
}

/// What a [`Check`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// The shards whose copies in sync were compared.
    pub compared: usize,
    /// Those that could not be.
    pub skipped: usize,
    /// Those that lack a copy in sync, which so was left out.
    pub incomplete: usize,
    /// The records that were compared, once for each replica.
    pub records: u64,
    /// How many of those differ, are missing on one side, or are damaged.
    pub differences: u64,
    /// The first few.
    pub examples: Vec<Difference>,
    /// Why masters did not answer.
    pub errors: BTreeSet<String>,
}

/// A record that a replica does not have as its master does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Difference {
    /// The replica's name.
    pub node: String,
    /// In hexadecimal.
    pub digest: String,
}

impl Findings {
    /// Adds those of other shards.
    pub fn add(&mut self, other: Self) {
        self.compared += other.compared;
        self.skipped += other.skipped;
        self.incomplete += other.incomplete;
        self.records += other.records;
        self.differences += other.differences;
        self.examples.extend(other.examples);
        self.examples.truncate(MOST_EXAMPLES);
        self.errors.extend(other.errors);
    }
}

impl Check {
    pub(super) async fn run(self, cluster: &Cluster) -> Result<Findings, Refusal> {
        let Self { namespace, from, to, repair } = self;
        let map = cluster.map();
        let layout = (map.namespaces.get(&namespace))
            .ok_or_else(|| Refusal(format!("the cluster has no namespace {namespace:?}")))?;
        let shards = layout.shards.get(from.into()..to.into()).ok_or_else(|| {
            let count = layout.shards.len();
            Refusal(format!("{from} to {to} is not a range of {namespace}'s {count} shards"))
        })?;

        let question = Question::Check { namespace, shards: from..to, repair };
        let masters: BTreeSet<_> =
            shards.iter().map(|it| it.master).filter(|it| map.is_up(*it)).collect();
        let asked = masters.iter().map(|it| cluster.control.ask(*it, question.clone()));
        let mut findings = Findings::default();
        for (master, answer) in masters.iter().zip(join_all(asked).await) {
            match answer {
                Ok(Answer::Check(it)) => findings.add(Findings {
                    compared: it.shards as usize,
                    records: it.records,
                    differences: it.differences,
                    examples: Vec::from_iter(it.examples.iter().map(|(node, digest)| Difference {
                        node: node.to_string(),
                        digest: digest.iter().map(|byte| format!("{byte:02x}")).collect(),
                    })),
                    ..Findings::default()
                }),
                Ok(_) => _ = findings.errors.insert(format!("node {master} misunderstood")),
                Err(why) => _ = findings.errors.insert(format!("node {master}: {why}")),
            }
        }
        findings.skipped = shards.len().saturating_sub(findings.compared);
        findings.incomplete =
            shards.iter().filter(|it| it.in_sync().count() < it.wanted.len()).count();
        Ok(findings)
    }
}
