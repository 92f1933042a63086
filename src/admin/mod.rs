//! The HTTP interface for operators and their tools.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

/// Whether the node serves data.
#[derive(Clone, Default)]
pub struct Health(Arc<AtomicBool>);

impl Health {
    /// Sets what `/health` reports.
    pub fn set_serving(&self, serving: bool) {
        self.0.store(serving, Relaxed);
    }
}

/// Answers HTTP requests for as long as it is polled.
pub async fn serve(listener: TcpListener, health: Health) -> io::Result<()> {
    axum::serve(listener, Router::new().route("/health", get(report)).with_state(health)).await
}

async fn report(State(health): State<Health>) -> (StatusCode, &'static str) {
    if health.0.load(Relaxed) {
        (StatusCode::OK, "serving\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not serving\n")
    }
}
