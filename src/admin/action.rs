//! What an operator can ask a running node to do.

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

/// Something that a node does on a POST to the action's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Read the configuration file again, and follow it.
    Reload,
    /// Accept that the system clock is right, after a long gap between two runs.
    ConfirmTime,
}

impl Action {
    pub(super) const ALL: &[Self] = &[Self::Reload, Self::ConfirmTime];

    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Reload => "/api/v1/reload",
            Self::ConfirmTime => "/api/v1/confirm-time",
        }
    }
}

/// How an action ended. As JSON, it is the body of the response.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// It was done, with a line for each thing that changed.
    Changes(Vec<String>),
    /// It was refused, for this reason.
    Error(String),
}

/// An action on its way to the node.
pub struct Order {
    /// What to do.
    pub action: Action,
    /// Where to say how it ended.
    pub outcome: oneshot::Sender<Outcome>,
}
