//! A client with bounded concurrency, deadlines, and patience for a server that is busy or starting.

use std::sync::Arc;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Method, Request, Response, StatusCode, Uri};
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::Semaphore;
use tower::BoxError;

use crate::fence::Fence;
use crate::freshness::Freshness;
use crate::outages::Outages;

/// The client speaks HTTP/1.1, so each request in flight is a connection and a TLS handshake.
const MAX_IN_FLIGHT: usize = 40;
/// The API server answers within a minute, if only with a timeout of its own.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(65);
/// Longer than a watch lasts.
const READ_TIMEOUT: Duration = Duration::from_secs(330);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const THROTTLE_RETRIES: u32 = 5;
/// A second apart. A 403 that is believed ends a watch, or rolls a good version back.
const STARTUP_RETRIES: u32 = 20;
const MAX_RETRY_AFTER_SECONDS: u64 = 10;

/// What the requests of all clients pass through.
pub struct Egress {
    /// Hears of each request: whether it was a write, and its status if an answer came.
    pub on_answer: Box<dyn Fn(bool, Option<u16>) + Send + Sync>,
    pub fence: Fence,
    pub freshness: Freshness,
    pub outages: Outages,
}

pub fn connect(mut config: Config, egress: Arc<Egress>) -> Result<Client, kube::Error> {
    // kube's own policy also retries a 503 for minutes, which would hide a broken APIService or webhook.
    config.default_retry = false;
    config.read_timeout = Some(READ_TIMEOUT);
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    let namespace = config.default_namespace.clone();
    let shared =
        Arc::new((config.cluster_url.clone(), Client::try_from(config)?, Semaphore::new(MAX_IN_FLIGHT), egress));
    let service = tower::service_fn(move |request| {
        let shared = shared.clone();
        async move { send(&shared.0, &shared.1, &shared.2, &shared.3, request).await }
    });
    Ok(Client::new(service, namespace))
}

async fn send(
    server: &Uri,
    client: &Client,
    in_flight: &Semaphore,
    Egress { on_answer, fence, freshness, outages }: &Egress,
    mut request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    let mut retries = 0;
    loop {
        let again = duplicate(&request);
        let is_write = request.method() != Method::GET;
        // A write waits without a permit, because the lists that it waits for need one.
        if is_write && tokio::time::timeout(ANSWER_TIMEOUT, freshness.settled()).await.is_err() {
            return Err("the controller's watches are down, so it writes nothing".into());
        }
        let permit = in_flight.acquire().await?;
        if freshness.is_restored() {
            return Err("the cluster was restored, so the controller is starting afresh".into());
        }
        let pass = if is_write { Some(fence.pass().await.ok_or("this process is not the leader")?) } else { None };
        let answer = tokio::time::timeout(ANSWER_TIMEOUT, client.send(request)).await;
        drop((pass, permit));
        let status = answer.as_ref().ok().and_then(|answer| answer.as_ref().ok()).map(|it| it.status().as_u16());
        on_answer(is_write, status);
        if status.is_none() {
            outages.note(server);
        }
        let response = answer.map_err(|_| format!("no answer within {ANSWER_TIMEOUT:?}"))??;
        let may_pass = match response.status() {
            StatusCode::TOO_MANY_REQUESTS => retries < THROTTLE_RETRIES,
            StatusCode::FORBIDDEN => retries < STARTUP_RETRIES && outages.may_be_starting(server),
            _ => false,
        };
        let Some(again) = again.filter(|_| may_pass) else { return Ok(response) };
        let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        tokio::time::sleep(Duration::from_secs(asked.unwrap_or(1).min(MAX_RETRY_AFTER_SECONDS))).await;
        (request, retries) = (again, retries + 1);
    }
}

pub(super) fn duplicate(request: &Request<Body>) -> Option<Request<Body>> {
    let mut copy = Request::new(request.body().try_clone()?);
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    Some(copy)
}
