//! The part of the HTTP interface that is about the cluster. Any member answers all of it.

mod alarms;
mod check;
mod operation;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

pub use alarms::{Alarm, AlarmKind, log_alarms};
pub use check::{Check, Difference, Findings};
pub use operation::{Operation, find_node};
pub use status::{NamespaceStatus, NodeState, NodeStatus, Rebalance, Status, StoreStatus};

use super::{Failure, Node, Outcome, failure, refuse_web_pages};
use crate::cluster::map::{Map, NodeId, Refusal};
use crate::cluster::{Answer, Cluster, Question, Traffic};
use operation::shows;
use status::View;

/// Where the status is, and what the other paths start with.
pub(super) const PATH: &str = "/api/v1/cluster";

const MAX_BODY_BYTES: usize = 4096;

/// How long a response waits for what it can do without.
const PATIENCE: Duration = Duration::from_secs(2);

/// How long the status watches a rebalance, to tell its rate.
const RATE_WINDOW: Duration = Duration::from_secs(1);

pub(super) fn routes() -> Router<Node> {
    Router::new()
        .route(PATH, get(report))
        .route(&format!("{PATH}/check"), post(check))
        .route(&format!("{PATH}/{{operation}}"), post(operate))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

impl Node {
    fn cluster(&self) -> Result<&Arc<Cluster>, Failure> {
        self.cluster.get().ok_or_else(|| {
            if self.health.is_serving() {
                failure(StatusCode::CONFLICT, "the node is not in a cluster")
            } else {
                failure(StatusCode::SERVICE_UNAVAILABLE, "the node is starting or stopping")
            }
        })
    }
}

async fn report(State(node): State<Node>) -> Result<Json<Status>, Failure> {
    let cluster = node.cluster()?;
    let (map, view) = View::of(cluster);
    let (began, before) = (Instant::now(), traffic(cluster, &map).await);
    let status = Status::new(&map, &view, &before, None);
    if status.rebalance.shards_left == 0 {
        return Ok(Json(status));
    }

    sleep(RATE_WINDOW).await;
    let (window, after) = (began.elapsed(), traffic(cluster, &map).await);
    let gain =
        |(id, now): (_, &Traffic)| now.received_bytes.checked_sub(before.get(id)?.received_bytes);
    let rate = after.iter().filter_map(gain).sum::<u64>() as f64 / window.as_secs_f64();
    let (map, view) = View::of(cluster);
    Ok(Json(Status::new(&map, &view, &after, Some(rate as u64))))
}

/// That of each node that answers in time.
async fn traffic(cluster: &Cluster, map: &Map) -> BTreeMap<NodeId, Traffic> {
    let asked = map.nodes.iter().filter(|it| it.1.is_up()).map(|(&id, _)| async move {
        match timeout(PATIENCE, cluster.control.ask(id, Question::Traffic)).await {
            Ok(Ok(Answer::Traffic(traffic))) => Some((id, traffic)),
            _ => None,
        }
    });
    join_all(asked).await.into_iter().flatten().collect()
}

async fn operate(
    State(node): State<Node>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Outcome>, Failure> {
    refuse_web_pages(&headers)?;
    let operation = Operation::from_parts(&name, parse(&body)?).map_err(bad_request)?;
    let cluster = node.cluster()?;
    let perform = async {
        let before = cluster.map();
        let (command, change) = operation.resolve(&before)?;
        cluster.control.propose(command.clone()).await?;
        // The leader has it by now. This node's next status should show it too.
        let is_here = |map: &Arc<Map>| map.version > before.version && shows(map, &command);
        drop(timeout(PATIENCE, cluster.watch().wait_for(is_here)).await);
        Ok::<_, Refusal>(change)
    };
    let change = perform.await.map_err(|reason| {
        warn!(?operation, %reason, "refused");
        failure(StatusCode::CONFLICT, reason)
    })?;
    info!(?operation, change, "done");
    Ok(Json(Outcome::Changes(vec![change])))
}

async fn check(
    State(node): State<Node>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Findings>, Failure> {
    refuse_web_pages(&headers)?;
    let findings = parse::<Check>(&body)?.run(node.cluster()?).await;
    findings.map(Json).map_err(|reason| failure(StatusCode::CONFLICT, reason))
}

/// No body counts as an empty object.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(bad_request)
}

fn bad_request(error: serde_json::Error) -> Failure {
    failure(StatusCode::BAD_REQUEST, format!("the request is not understood: {error}"))
}
