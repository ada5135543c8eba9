//! Probes and metrics over HTTP.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::context::Context;
use crate::{lock, metrics};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Why the controller is not ready, if it is not.
#[derive(Clone)]
pub(crate) struct Readiness(Arc<Mutex<Option<&'static str>>>);

impl Readiness {
    pub fn new(obstacle: &'static str) -> Self {
        Self(Arc::new(Mutex::new(Some(obstacle))))
    }

    /// Returns whether that is news.
    pub fn set(&self, obstacle: Option<&'static str>) -> bool {
        std::mem::replace(&mut *lock(&self.0), obstacle) != obstacle
    }
}

/// Serves until the sender of `stop` is dropped.
pub(crate) async fn serve(
    listener: TcpListener,
    readiness: Readiness,
    context: Arc<Context>,
    stop: oneshot::Receiver<()>,
) {
    let ready = async move || match *lock(&readiness.0) {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("{obstacle}\n")),
    };
    let scrape = async move || {
        let text = metrics::scrape(context).await.map(Body::from_stream);
        text.map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape));
    if let Err(error) = axum::serve(listener, routes).with_graceful_shutdown(async { _ = stop.await }).await {
        tracing::error!("the HTTP server stopped: {error}");
    }
}
