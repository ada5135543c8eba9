//! Probes, metrics and the push endpoint over HTTP.

mod levels;
mod outdated;
mod push;

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use davit_runtime::lock;
use futures::{Stream, StreamExt, stream};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::encoding::text::encode_registry;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::{JoinError, spawn_blocking};

use crate::context::Context;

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
    let pushes = push::routes(context.clone(), readiness.clone());
    let ready = async move || match *lock(&readiness.0) {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("{obstacle}\n")),
    };
    let scrape = async move || {
        let text = metrics_text(context).await.map(Body::from_stream);
        text.map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .merge(pushes);
    if let Err(error) = axum::serve(listener, routes).with_graceful_shutdown(async { _ = stop.await }).await {
        tracing::error!("the HTTP server stopped: {error}");
    }
}

/// The text of `/metrics`. That of a large fleet is tens of megabytes, so each piece is written as it is sent.
async fn metrics_text(
    context: Arc<Context>,
) -> Result<impl Stream<Item = Result<String, JoinError>> + use<>, JoinError> {
    let registries = spawn_blocking(move || {
        let (per_resource, installs) = (context.settings.resource_metrics, context.install_states.now());
        let mut registries = context.metrics.registries(per_resource, |own| levels::register(own, &context, &installs));
        registries.extend(per_resource.then(|| installs.into_registry()));
        registries
    })
    .await?;
    let pieces = stream::iter(registries).then(|registry| {
        spawn_blocking(move || {
            let mut text = String::new();
            // Writing to a String cannot fail.
            let _ = encode_registry(&mut text, &registry);
            text
        })
    });
    Ok(pieces.chain(stream::iter([Ok("# EOF\n".to_owned())])))
}
