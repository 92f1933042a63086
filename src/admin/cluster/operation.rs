//! What an operator can have a cluster do.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::map::{Command, Map, NodeId, Refusal};

/// A POST to the path that ends in the variant's name, with its fields as the body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Operation {
    /// Move a node's copies to the others.
    Drain {
        /// Its name or fabric address.
        node: String,
        /// Call that off instead.
        #[serde(default)]
        cancel: bool,
    },
    /// Take a node out for good.
    Remove {
        /// Its name or fabric address.
        node: String,
        /// Even if it has the only copy in sync of something.
        #[serde(default)]
        accept_loss: bool,
    },
    /// Stop the moves that only improve the balance.
    Pause {},
    /// Let them go on.
    Resume {},
    /// Limit them.
    Rate {
        /// For each node. `None` goes back to each node's `migrate-rate`.
        bytes_per_second: Option<u64>,
    },
    /// Have shards whose copies in sync are all lost go on from the best other copy.
    AcceptLoss {},
}

impl Operation {
    pub(super) fn from_parts(name: &str, body: Value) -> serde_json::Result<Self> {
        serde_json::from_value(json!({ name: body }))
    }

    /// The end of its path, and its body.
    pub(in crate::admin) fn to_parts(&self) -> (String, Value) {
        let tagged = json!(self).as_object().and_then(|it| it.clone().into_iter().next());
        tagged.expect("every variant is a struct")
    }

    /// The command that carries it out, and the words for its having done so.
    pub(super) fn resolve(&self, map: &Map) -> Result<(Command, String), Refusal> {
        Ok(match *self {
            Self::Drain { ref node, cancel } => {
                let node = find_node(map, node)?;
                let state = if cancel { "no longer draining" } else { "draining" };
                (Command::Drain { node, is_draining: !cancel }, format!("node {node} is {state}"))
            }
            Self::Remove { ref node, accept_loss } => {
                let node = find_node(map, node)?;
                (Command::Remove { node, accept_loss }, format!("node {node} is removed"))
            }
            Self::Pause {} => (Command::Pause(true), "the rebalance is paused".into()),
            Self::Resume {} => (Command::Pause(false), "the rebalance is resumed".into()),
            Self::Rate { bytes_per_second: Some(0) } => {
                return Err(Refusal("the rate must be above 0; use `pause` to stop moves".into()));
            }
            Self::Rate { bytes_per_second } => {
                let rate = bytes_per_second
                    .map_or("its own migrate-rate".into(), |it| format!("{}/s", ByteSize(it)));
                (Command::MigrateRate(bytes_per_second), format!("each node moves at up to {rate}"))
            }
            Self::AcceptLoss {} => match lost_shards(map) {
                0 => {
                    return Err(Refusal(
                        "no shard is lost; to give up on a node that is down, use `remove \
                             --accept-loss`"
                            .into(),
                    ));
                }
                lost => (Command::AcceptLoss, format!("the loss in {lost} shards is accepted")),
            },
        })
    }
}

/// Whether a map has the effect of an operator's command.
pub(super) fn shows(map: &Map, command: &Command) -> bool {
    match command {
        Command::Drain { node, is_draining } => {
            map.nodes.get(node).is_none_or(|it| it.is_draining == *is_draining)
        }
        Command::Remove { node, .. } => map.removed.contains(node),
        Command::Pause(is_paused) => map.is_paused == *is_paused,
        Command::MigrateRate(rate) => map.migrate_rate == *rate,
        _ => lost_shards(map) == 0,
    }
}

fn lost_shards(map: &Map) -> usize {
    map.namespaces.iter().map(|(name, it)| map.tally(name, it).troubles.lost).sum()
}

/// The member with this name, or else the only one at this fabric address.
pub fn find_node(map: &Map, text: &str) -> Result<NodeId, Refusal> {
    let named = u64::from_str_radix(text, 16).ok().map(NodeId);
    let matches =
        map.nodes.iter().filter(|it| Some(*it.0) == named || it.1.addresses.fabric == text);
    match matches.map(|it| *it.0).collect::<Vec<_>>()[..] {
        [node] => Ok(node),
        [] => Err(Refusal(format!("no member has the name or fabric address {text:?}"))),
        ref several => {
            Err(Refusal(format!("the nodes {several:?} have all been at {text}; give a name")))
        }
    }
}
