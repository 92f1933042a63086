//! The HTTP interface for operators and their tools.

mod action;
mod client;
pub mod cluster;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

pub use action::{Action, Order, Outcome};
pub use client::Client;

use crate::cluster::Cluster;

const JSON: &str = "application/json";

/// Whether the node serves data.
#[derive(Clone, Default)]
pub struct Health(Arc<AtomicBool>);

impl Health {
    /// Sets what `/health` reports.
    pub fn set_serving(&self, serving: bool) {
        self.0.store(serving, Relaxed);
    }

    fn is_serving(&self) -> bool {
        self.0.load(Relaxed)
    }
}

#[derive(Clone)]
struct Node {
    health: Health,
    orders: mpsc::Sender<Order>,
    cluster: Arc<OnceLock<Arc<Cluster>>>,
}

/// The response to a request that was not carried out.
type Failure = (StatusCode, Json<Outcome>);

fn failure(status: StatusCode, reason: impl ToString) -> Failure {
    (status, Json(Outcome::Error(reason.to_string())))
}

/// Answers HTTP requests for as long as it is polled, and passes actions on to `orders`.
/// `cluster` is set once the node has one.
pub async fn serve(
    listener: TcpListener,
    health: Health,
    orders: mpsc::Sender<Order>,
    cluster: Arc<OnceLock<Arc<Cluster>>>,
) -> io::Result<()> {
    let mut router = cluster::routes().route("/health", get(report));
    for &action in Action::ALL {
        router = router.route(action.path(), post(move |node, headers| act(node, headers, action)));
    }
    axum::serve(listener, router.with_state(Node { health, orders, cluster })).await
}

async fn report(State(node): State<Node>) -> (StatusCode, &'static str) {
    if node.health.is_serving() {
        (StatusCode::OK, "serving\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not serving\n")
    }
}

async fn act(
    State(node): State<Node>,
    headers: HeaderMap,
    action: Action,
) -> Result<Json<Outcome>, Failure> {
    refuse_web_pages(&headers)?;
    let unavailable = |reason| failure(StatusCode::SERVICE_UNAVAILABLE, reason);
    let (outcome, ended) = oneshot::channel();
    if !node.health.is_serving() {
        return Err(unavailable("the node is starting or stopping"));
    } else if node.orders.try_send(Order { action, outcome }).is_err() {
        return Err(unavailable("too many actions are waiting"));
    }
    match ended.await.map_err(|_| unavailable("the node is stopping"))? {
        Outcome::Error(reason) => Err(failure(StatusCode::CONFLICT, reason)),
        done => Ok(Json(done)),
    }
}

/// A page cannot send JSON to another site unasked. It can to its own, whose name it may have
/// pointed at this address, but then the browser adds `Origin`.
fn refuse_web_pages(headers: &HeaderMap) -> Result<(), Failure> {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    if headers.contains_key(header::ORIGIN) || !media_type.trim().eq_ignore_ascii_case(JSON) {
        let reason = "a POST needs `Content-Type: application/json` and no `Origin`";
        return Err(failure(StatusCode::FORBIDDEN, reason));
    }
    Ok(())
}
