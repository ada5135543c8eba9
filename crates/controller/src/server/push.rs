//! `POST /push/SENDER`, by which a registry or git host tells of a push.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use davit_api::Reference;
use davit_model::push::{Proof, Sender};
use davit_model::signing::{is_same_token, is_signed, trimmed};
use davit_runtime::{Key, lock};
use futures::StreamExt;
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use serde_json::json;
use tokio::sync::oneshot;

use super::Readiness;
use crate::context::Context;
use crate::references::Reader;

/// In the system namespace. Each of its values is a token.
const SECRET: &str = "davit-push";
const SHORTEST_TOKEN: usize = 16;
const MAX_BODY: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_secs(10);
const BODIES_AT_ONCE: usize = 32;
const PUSH_INTERVAL: Duration = Duration::from_millis(200);
const BURST: u32 = 25;

type Tokens = Arc<[Vec<u8>]>;

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the push endpoint is off: no Secret {SECRET} has a token of at least {SHORTEST_TOKEN} characters")]
    Off,
    #[error("the header {0} is missing or wrong")]
    Unproved(&'static str),
    #[error("the body is larger than 1 MiB")]
    TooLarge,
    #[error("the body did not arrive within {BODY_TIME:?}")]
    Incomplete,
    #[error(transparent)]
    Malformed(#[from] davit_model::push::Malformed),
    #[error("too many requests")]
    TooMany,
    #[error("the controller is not ready")]
    Unavailable,
}

struct Endpoint {
    context: Arc<Context>,
    readiness: Readiness,
    /// With the Secret's version, so that a stranger's request costs the API server nothing.
    tokens: tokio::sync::Mutex<(Vec<u64>, Tokens)>,
    bodies: Bodies,
    /// When the pushes so far would have ended, had they come at the steady rate.
    busy_until: Mutex<Instant>,
}

/// The requests whose bodies are being read, oldest first.
#[derive(Default)]
struct Bodies(Mutex<VecDeque<oneshot::Sender<()>>>);

impl Bodies {
    /// The place is lost when the receiver resolves. A signature cannot be checked before its body has come, so the
    /// slowest makes way: refusing the newest would let strangers keep every sender out.
    fn enter(&self) -> oneshot::Receiver<()> {
        let (place, lost) = oneshot::channel();
        let mut places = lock(&self.0);
        places.retain(|it| !it.is_closed());
        if places.len() >= BODIES_AT_ONCE {
            places.pop_front();
        }
        places.push_back(place);
        lost
    }
}

pub(super) fn routes(context: Arc<Context>, readiness: Readiness) -> Router {
    let (bodies, busy_until) = (Bodies::default(), Mutex::new(Instant::now()));
    let endpoint = Arc::new(Endpoint { context, readiness, tokens: Default::default(), bodies, busy_until });
    Sender::ALL.into_iter().fold(Router::new(), |routes, (name, sender)| {
        let endpoint = endpoint.clone();
        let handle = move |request: Request| async move { answer(endpoint.take(sender, request).await) };
        routes.route(&format!("/push/{name}"), post(handle))
    })
}

fn answer(result: Result<usize, Refusal>) -> Response {
    let status = match &result {
        Ok(_) => StatusCode::OK,
        Err(Refusal::Off) => StatusCode::NOT_FOUND,
        Err(Refusal::Unproved(_)) => StatusCode::UNAUTHORIZED,
        Err(Refusal::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
        Err(Refusal::Incomplete) => StatusCode::REQUEST_TIMEOUT,
        Err(Refusal::Malformed(_)) => StatusCode::BAD_REQUEST,
        Err(Refusal::TooMany) => StatusCode::TOO_MANY_REQUESTS,
        Err(Refusal::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
    };
    let retry_after = matches!(result, Err(Refusal::TooMany | Refusal::Unavailable)).then_some([(RETRY_AFTER, "1")]);
    let body = result.map_or_else(|refusal| json!({"error": refusal.to_string()}), |woken| json!({"woken": woken}));
    (status, retry_after, [(CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response()
}

impl Endpoint {
    async fn take(&self, sender: Sender, request: Request) -> Result<usize, Refusal> {
        let tokens = self.tokens().await?;
        let (head, body) = request.into_parts();
        let (Proof::Signature(header) | Proof::Token(header)) = sender.proof();
        let given = head.headers.get(header).and_then(|it| it.to_str().ok()).ok_or(Refusal::Unproved(header))?;
        let check = |proves: &dyn Fn(&[u8]) -> bool| {
            tokens.iter().any(|token| proves(token)).then_some(()).ok_or(Refusal::Unproved(header))
        };
        if let Proof::Token(_) = sender.proof() {
            check(&|token| is_same_token(token, given.strip_prefix("Bearer ").unwrap_or(given).as_bytes()))?;
        }
        let lost = self.bodies.enter();
        let body = tokio::select! {
            biased;
            bytes = tokio::time::timeout(BODY_TIME, read(body)) => bytes.map_err(|_| Refusal::Incomplete)??,
            _ = lost => return Err(Refusal::TooMany),
        };
        if let Proof::Signature(_) = sender.proof() {
            check(&|token| is_signed(token, &body, given))?;
        }
        let alias = head.uri.query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("host=")));
        let sources = sender.sources(&body, alias)?;
        if sources.is_empty() {
            return Ok(0);
        }
        self.count_push()?;
        let woken = crate::push::announce(&self.context, &sources).await.map_err(unavailable)?;
        tracing::info!(?sender, woken, "heard of a push");
        Ok(woken)
    }

    /// Only proved pushes count, so that neither a stranger nor a registry's pulls use the allowance up.
    fn count_push(&self) -> Result<(), Refusal> {
        let (mut busy_until, now) = (lock(&self.busy_until), Instant::now());
        let then = now.max(*busy_until) + PUSH_INTERVAL;
        (then <= now + PUSH_INTERVAL * BURST).then(|| *busy_until = then).ok_or(Refusal::TooMany)
    }

    async fn tokens(&self) -> Result<Tokens, Refusal> {
        if lock(&self.readiness.0).is_some() {
            return Err(Refusal::Unavailable);
        }
        let (references, namespace) = (&self.context.references, &self.context.settings.pipeline.system_namespace);
        let secret = Reference::Secret(SECRET.to_owned());
        let (read, mut known) = (BTreeSet::from([secret.clone()]), self.tokens.lock().await);
        references.subscribe(Reader::Push, &Key::new(namespace, SECRET), &read, None);
        let versions = references.versions(namespace, &read);
        if known.0 != versions {
            let inputs = references.read(namespace, &read).await.map_err(unavailable)?.inputs;
            let values = inputs.get(&secret).into_iter().flat_map(|content| content.data.values());
            *known =
                (versions, values.map(|it| trimmed(it).to_vec()).filter(|it| it.len() >= SHORTEST_TOKEN).collect());
        }
        if known.1.is_empty() { Err(Refusal::Off) } else { Ok(known.1.clone()) }
    }
}

fn unavailable(failure: davit_model::Failure) -> Refusal {
    tracing::warn!("{}", failure.cause());
    Refusal::Unavailable
}

async fn read(body: axum::body::Body) -> Result<Vec<u8>, Refusal> {
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        bytes.extend_from_slice(&chunk.map_err(|_| Refusal::Incomplete)?);
        if bytes.len() > MAX_BODY {
            return Err(Refusal::TooLarge);
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    #[test]
    fn the_slowest_body_makes_way_for_a_new_one() {
        let bodies = Bodies::default();
        let mut slow: Vec<_> = (0..BODIES_AT_ONCE).map(|_| bodies.enter()).collect();
        for _ in 0..3 {
            assert_eq!(bodies.enter().try_recv(), Err(TryRecvError::Empty));
        }
        assert_eq!(slow[0].try_recv(), Err(TryRecvError::Closed));
        assert_eq!(slow[1].try_recv(), Err(TryRecvError::Empty), "a request that ends frees its place");
    }
}
