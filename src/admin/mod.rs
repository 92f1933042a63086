//! The HTTP interface for operators and their tools.

mod action;
mod client;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, post};
use axum::{Json, Router};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

pub use action::{Action, Order, Outcome};
pub use client::request;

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
}

/// Answers HTTP requests for as long as it is polled, and passes actions on to `orders`.
pub async fn serve(
    listener: TcpListener,
    health: Health,
    orders: mpsc::Sender<Order>,
) -> io::Result<()> {
    let mut router = Router::new().route("/health", get(report));
    for &action in Action::ALL {
        router = router.route(action.path(), post(move |node, headers| act(node, headers, action)));
    }
    axum::serve(listener, router.with_state(Node { health, orders })).await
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
) -> (StatusCode, Json<Outcome>) {
    let refuse = |status, reason: &str| (status, Json(Outcome::Error(reason.to_owned())));
    if may_be_from_a_web_page(&headers) {
        let reason = "a POST needs `Content-Type: application/json` and no `Origin`";
        return refuse(StatusCode::FORBIDDEN, reason);
    }
    let (outcome, ended) = oneshot::channel();
    if !node.health.is_serving() {
        return refuse(StatusCode::SERVICE_UNAVAILABLE, "the node is starting or stopping");
    } else if node.orders.try_send(Order { action, outcome }).is_err() {
        return refuse(StatusCode::SERVICE_UNAVAILABLE, "too many actions are waiting");
    }
    match ended.await {
        Ok(done @ Outcome::Changes(_)) => (StatusCode::OK, Json(done)),
        Ok(refused) => (StatusCode::CONFLICT, Json(refused)),
        Err(_) => refuse(StatusCode::SERVICE_UNAVAILABLE, "the node is stopping"),
    }
}

/// A page cannot send JSON to another site unasked. It can to its own, whose name it may have
/// pointed at this address, but then the browser adds `Origin`.
fn may_be_from_a_web_page(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    headers.contains_key(header::ORIGIN) || !media_type.trim().eq_ignore_ascii_case(JSON)
}
