//! Asking a running node for an action.

use std::time::Duration;

use anyhow::Context;
use ureq::Agent;

use super::{Action, JSON, Outcome};

/// Only connecting is timed, as an action may have to recover a namespace.
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// Has the node whose admin port is at `address`, a host and a port, perform `action`.
pub fn request(address: &str, action: Action) -> anyhow::Result<Outcome> {
    let settings = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_PATIENCE));
    let post = Agent::from(settings.build()).post(format!("http://{address}{}", action.path()));
    let mut response = (post.content_type(JSON).send_empty())
        .with_context(|| format!("no answer from a node's admin port at {address}"))?;
    let status = response.status();
    serde_json::from_slice(&response.body_mut().read_to_vec()?).with_context(|| {
        format!("{address} answered {status}, and not as a node's admin port does")
    })
}
