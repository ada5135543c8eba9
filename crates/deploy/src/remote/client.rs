//! A client that charges every reply and watch line to a budget, and cuts it off once that is spent.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::StreamExt;
use http::{Method, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use kube::Client;
use kube::client::Body;
use tower::BoxError;

use super::budget::{Budget, Charge, TooLarge};
use super::weight::Weight;
use crate::lock;

/// For one reply or watch line. The largest object that etcd takes needs about a third of it.
const REPLY_LIMIT: usize = 64 << 20;

/// What the user of a client is taken to keep of the replies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keeps {
    /// The latest answer about each object and list, for as long as the client lives.
    Latest,
    Nothing,
}

struct Limited {
    inner: Client,
    budget: Arc<Budget>,
    keeps: Keeps,
    kept: Mutex<HashMap<String, Vec<Charge>>>,
}

/// A client for one run against a cluster that a tenant chose. All that the run reads counts against one budget.
pub fn limited_for_run(client: Client) -> Client {
    limited(client, Budget::for_run(), Keeps::Latest)
}

pub(crate) fn limited(inner: Client, budget: Arc<Budget>, keeps: Keeps) -> Client {
    let namespace = inner.default_namespace().to_owned();
    let limited = Arc::new(Limited { inner, budget, keeps, kept: Mutex::default() });
    Client::new(tower::service_fn(move |request| limited.clone().send(request)), namespace)
}

impl Limited {
    async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<UnsyncBoxBody<Bytes, BoxError>>, BoxError> {
        let parameters = request.uri().query().unwrap_or_default().split('&');
        let is_watch = parameters.clone().any(|it| it == "watch=true");
        // A further page and a further new object add to what is kept. Any other answer replaces the one before.
        let adds = request.method() == Method::POST || parameters.clone().any(|it| it.starts_with("continue="));
        let selector = parameters.clone().find(|it| it.starts_with("labelSelector=")).unwrap_or_default();
        let subject = format!("{}?{selector}", request.uri().path());
        if !adds {
            lock(&self.kept).remove(&subject);
        }

        let (head, mut body) = self.inner.send(request).await?.into_parts();
        let mut charge = self.budget.charge();
        if is_watch && head.status.is_success() {
            return Ok(Response::from_parts(head, limit_lines(body, charge)));
        }
        // Warnings arrive as headers, and are kept too.
        let headers: usize = head.headers.values().map(|value| size_of::<String>() + value.len()).sum();
        let (mut text, mut weight) = (Vec::new(), Weight::default());
        charge.resize(headers)?;
        while let Some(frame) = body.frame().await {
            let piece = frame?.into_data().unwrap_or_default();
            grow(&mut charge, headers + weight.add(&piece))?;
            text.extend_from_slice(&piece);
        }
        if self.keeps == Keeps::Latest && head.status.is_success() {
            lock(&self.kept).entry(subject).or_default().push(charge);
        }
        Ok(Response::from_parts(head, Body::from(text).map_err(BoxError::from).boxed_unsync()))
    }
}

/// The charge stays at the longest line so far, because the reader's buffer does too.
fn limit_lines(body: Body, mut charge: Charge) -> UnsyncBoxBody<Bytes, BoxError> {
    let mut line = Weight::default();
    let frames = BodyStream::new(body).map(move |frame| {
        let frame = frame?;
        for piece in frame.data_ref().into_iter().flat_map(|data| data.split_inclusive(|byte| *byte == b'\n')) {
            grow(&mut charge, line.add(piece))?;
            if piece.ends_with(b"\n") {
                line = Weight::default();
            }
        }
        Ok::<_, BoxError>(frame)
    });
    StreamBody::new(frames).boxed_unsync()
}

fn grow(charge: &mut Charge, bytes: usize) -> Result<(), TooLarge> {
    if bytes > REPLY_LIMIT {
        return Err(TooLarge::Reply(REPLY_LIMIT));
    }
    charge.resize(bytes.max(charge.bytes()))
}
