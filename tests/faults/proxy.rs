//! A loopback proxy that makes a server unreliable. It speaks plain HTTP to its client.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use axum::serve::ListenerExt;
use fastrand::Rng;
use futures::stream;
use http::{Method, header};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::harness::{block_on, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Throttled,
    ServerError,
    Conflict,
    StalledRequest,
    StalledReply,
    /// The server acts, and the connection breaks.
    LostReply,
    /// The server acts, and the client is told that it timed out.
    FalseTimeout,
    /// One event of a watch is late, and all behind it.
    LaggingWatch,
    ExpiredWatch,
    /// As from an API server that has yet to load its roles.
    Forbidden,
}

const OF_REQUESTS: [Fault; 7] = {
    use Fault::*;
    [Throttled, ServerError, Conflict, StalledRequest, StalledReply, LostReply, FalseTimeout]
};

#[derive(Clone)]
pub struct Proxy {
    pub address: SocketAddr,
    upstream: Arc<str>,
    client: reqwest::Client,
    dice: Arc<Mutex<Dice>>,
    ending: watch::Sender<Ending>,
}

/// How the open watches end.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Expired,
    Cut,
}

struct Dice {
    restarted_at: Option<Instant>,
    rng: Rng,
    rate: f64,
    injected: BTreeMap<Fault, u32>,
}

impl Proxy {
    /// It passes everything on until [`Self::set_fault_rate`].
    pub fn start(upstream: &str, authority: Option<&[u8]>, rng: Rng) -> Self {
        let roots = authority.map(|pem| reqwest::Certificate::from_pem(pem).unwrap());
        let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let client = client.tls_certs_only(roots).build().unwrap();
        block_on(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let proxy = Self {
                address: listener.local_addr().unwrap(),
                upstream: upstream.into(),
                client,
                dice: Arc::new(Mutex::new(Dice { restarted_at: None, rng, rate: 0.0, injected: BTreeMap::new() })),
                ending: watch::Sender::new(Ending::Cut),
            };
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            tokio::spawn(
                axum::serve(listener, axum::Router::new().fallback(handle).with_state(proxy.clone())).into_future(),
            );
            proxy
        })
    }

    /// The share of requests that meet a fault.
    pub fn set_fault_rate(&self, rate: f64) {
        self.dice.lock().unwrap().rate = rate;
    }

    /// Every open watch misses its events for a moment, and then ends with 410.
    pub fn expire_watches(&self) {
        self.ending.send_replace(Ending::Expired);
    }

    /// What a restart looks like to a client, with less work and a sure window: two seconds of silence, two of 403.
    pub fn feign_restart(&self) {
        self.dice.lock().unwrap().restarted_at = Some(Instant::now());
        self.ending.send_replace(Ending::Cut);
    }

    pub fn injected(&self) -> BTreeMap<Fault, u32> {
        self.dice.lock().unwrap().injected.clone()
    }

    fn count(&self, fault: Fault) {
        *self.dice.lock().unwrap().injected.entry(fault).or_default() += 1;
    }

    fn roll(&self, faults: &[Fault], scale: f64) -> Option<Fault> {
        let mut dice = self.dice.lock().unwrap();
        let hits = dice.rng.f64() < dice.rate * scale;
        dice.rng.choice(faults).copied().filter(|_| hits)
    }

    async fn stall(&self) {
        let milliseconds = self.dice.lock().unwrap().rng.u64(100..2500);
        sleep(Duration::from_millis(milliseconds)).await;
    }
}

/// A stalled request is dropped if its client leaves, as the API server drops one.
async fn handle(State(proxy): State<Proxy>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else { return broken() };
    let restarted_at = proxy.dice.lock().unwrap().restarted_at;
    match restarted_at.map(|at| at.elapsed().as_secs()) {
        Some(0..2) => return broken(),
        Some(2..4) => {
            proxy.count(Fault::Forbidden);
            return refusal(403, "Forbidden");
        }
        _ => {}
    }
    let is_read = matches!(head.method, Method::GET | Method::HEAD);
    let fault = proxy.roll(&OF_REQUESTS, 1.0).filter(|fault| !is_read || *fault != Fault::Conflict);
    fault.inspect(|fault| proxy.count(*fault));
    match fault {
        Some(Fault::Throttled) => return refusal(429, "TooManyRequests"),
        Some(Fault::ServerError) => return refusal(500, "InternalError"),
        Some(Fault::Conflict) => return refusal(409, "Conflict"),
        Some(Fault::StalledRequest) => proxy.stall().await,
        _ => {}
    }
    head.headers.remove(header::HOST);
    let forward = proxy.client.request(head.method, format!("{}{}", proxy.upstream, head.uri));
    let Ok(reply) = forward.headers(head.headers).body(body).send().await else { return broken() };
    match fault {
        Some(Fault::LostReply) => return broken(),
        Some(Fault::FalseTimeout) => return refusal(504, "Timeout"),
        Some(Fault::StalledReply) => proxy.stall().await,
        _ => {}
    }
    let is_watch = reply.status().is_success() && head.uri.query().is_some_and(|query| query.contains("watch=true"));
    let (status, mut headers) = (reply.status(), reply.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    let mut response =
        Response::new(if is_watch { relay_events(proxy, reply) } else { Body::from_stream(reply.bytes_stream()) });
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

fn relay_events(proxy: Proxy, reply: reqwest::Response) -> Body {
    let start = Some((proxy.ending.subscribe(), proxy, reply, true));
    Body::from_stream(stream::unfold(start, |state| async move {
        let (mut ending, proxy, mut reply, is_between_events) = state?;
        tokio::select! {
            _ = ending.changed(), if is_between_events => {
                if *ending.borrow() == Ending::Cut {
                    return None;
                }
                proxy.count(Fault::ExpiredWatch);
                proxy.stall().await;
                let event = json!({"type": "ERROR", "object": status(410, "Expired")});
                Some((Ok(Bytes::from(format!("{event}\n"))), None))
            }
            chunk = reply.chunk() => {
                let chunk = match chunk.transpose()? {
                    Ok(chunk) => chunk,
                    broken => return Some((broken, None)),
                };
                if let Some(fault) = proxy.roll(&[Fault::LaggingWatch], 0.2) {
                    proxy.count(fault);
                    proxy.stall().await;
                }
                let is_between_events = chunk.ends_with(b"\n");
                Some((Ok(chunk), Some((ending, proxy, reply, is_between_events))))
            }
        }
    }))
}

fn status(code: u16, reason: &str) -> serde_json::Value {
    let message = format!("injected {reason}");
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn refusal(code: u16, reason: &str) -> Response {
    let response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    let response = if code == 429 { response.header(header::RETRY_AFTER, "1") } else { response };
    response.body(status(code, reason).to_string().into()).unwrap()
}

/// A body that fails makes the server close the connection.
fn broken() -> Response {
    Response::new(Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("injected"))])))
}
