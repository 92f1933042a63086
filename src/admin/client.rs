//! Talking to a running node's admin port.

use std::time::Duration;

use anyhow::{Context, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::Response;
use ureq::{Agent, Body};

use super::cluster::{self, Check, Findings, Operation, Status};
use super::{Action, JSON, Outcome};

/// Only connecting is timed, as an action may have to recover a namespace.
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

/// One node's admin port. A refusal is an error, in the node's words.
pub struct Client {
    address: String,
    agent: Agent,
}

impl Client {
    /// `address` is a host and a port.
    pub fn new(address: &str) -> Self {
        let settings = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_PATIENCE));
        Self { address: address.to_owned(), agent: settings.build().into() }
    }

    /// Has the node perform an action. Returns a line for each thing that changed.
    pub fn perform(&self, action: Action) -> anyhow::Result<Vec<String>> {
        changes(
            self.read(self.agent.post(self.url(action.path())).content_type(JSON).send_empty())?,
        )
    }

    /// The status of its cluster.
    pub fn status(&self) -> anyhow::Result<Status> {
        self.read(self.agent.get(self.url(cluster::PATH)).call())
    }

    /// Has its cluster carry out an operation. Returns a line for each thing that changed.
    pub fn operate(&self, operation: &Operation) -> anyhow::Result<Vec<String>> {
        let (name, body) = operation.to_parts();
        changes(self.post_to_cluster(&name, &body)?)
    }

    /// Has its cluster compare copies.
    pub fn check(&self, check: &Check) -> anyhow::Result<Findings> {
        self.post_to_cluster("check", check)
    }

    fn post_to_cluster<T: DeserializeOwned>(
        &self,
        name: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        let post = self.agent.post(self.url(&format!("{}/{name}", cluster::PATH)));
        self.read(post.content_type(JSON).send(serde_json::to_vec(body)?))
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn read<T: DeserializeOwned>(
        &self,
        response: Result<Response<Body>, ureq::Error>,
    ) -> anyhow::Result<T> {
        let address = &self.address;
        let mut response =
            response.with_context(|| format!("no answer from a node's admin port at {address}"))?;
        let (status, body) = (response.status(), response.body_mut().read_to_vec()?);
        if let Ok(Outcome::Error(reason)) = serde_json::from_slice(&body) {
            bail!(reason);
        }
        serde_json::from_slice(&body).with_context(|| {
            format!("{address} answered {status}, and not as a node's admin port does")
        })
    }
}

fn changes(outcome: Outcome) -> anyhow::Result<Vec<String>> {
    match outcome {
        Outcome::Changes(changes) => Ok(changes),
        Outcome::Error(reason) => bail!(reason),
    }
}
