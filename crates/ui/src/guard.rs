//! Lets in only the user's own page.
//!
//! The token is the first part of every path. A cookie would also go to each other server on 127.0.0.1.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use sha2::{Digest, Sha256};
use tokio::sync::RwLock;
use tower::ServiceExt;

use crate::Ui;
use crate::state::READ_ONLY;

/// What is posted below this path changes nothing.
const PREVIEWS: &str = "/preview/";

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
    ),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub(crate) struct Guard {
    ui: Ui,
    routes: Router,
    port: u16,
    ticket: String,
    is_ticket_spent: AtomicBool,
    first_page: String,
    /// Each action holds it for reading.
    actions: Arc<RwLock<()>>,
}

/// Comparing digests takes a time that says nothing of the secret.
fn matches(given: &str, secret: &str) -> bool {
    Sha256::digest(given) == Sha256::digest(secret)
}

/// Any port will do, as a tunnel may change it. A site that points its own name at 127.0.0.1 still sends that name.
fn is_loopback(host: &str) -> bool {
    let (name, port) = host.split_once(':').unwrap_or((host, "80"));
    matches!(name, "127.0.0.1" | "localhost") && port.parse::<u16>().is_ok()
}

fn check_source(headers: &HeaderMap, is_read: bool) -> Result<(), &'static str> {
    let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    let host = text(header::HOST).filter(|host| is_loopback(host));
    let host = host.ok_or("davit ui answers only as 127.0.0.1 or localhost.")?;
    let is_own = text(header::ORIGIN).map_or(is_read, |origin| origin.strip_prefix("http://") == Some(host));
    is_own.then_some(()).ok_or("davit ui takes requests only from its own page.")
}

fn refusal(why: &'static str) -> Response {
    (StatusCode::FORBIDDEN, why).into_response()
}

pub(crate) async fn admit(State(guard): State<Arc<Guard>>, request: Request) -> Response {
    let mut response = guard.answer(request).await;
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Guard {
    pub fn new(ui: Ui, routes: Router, port: u16, ticket: String, first_page: String) -> Self {
        Self { ui, routes, port, ticket, is_ticket_spent: false.into(), first_page, actions: Arc::default() }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/{}", self.port, self.ui.token, self.first_page)
    }

    pub fn one_time_url(&self) -> String {
        format!("http://127.0.0.1:{}/{}", self.port, self.ticket)
    }

    pub async fn actions_ended(&self) {
        drop(self.actions.write().await);
    }

    async fn answer(&self, mut request: Request) -> Response {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if let Err(why) = check_source(request.headers(), is_read) {
            return refusal(why);
        }
        let target = request.uri().path_and_query().and_then(|it| it.as_str().strip_prefix('/')).unwrap_or_default();
        let (given, rest) = target.split_at(target.find(['/', '?']).unwrap_or(target.len()));
        if matches(given, &self.ticket) && !self.is_ticket_spent.swap(true, Ordering::SeqCst) {
            return Redirect::to(&self.url()).into_response();
        }
        if !matches(given, &self.ui.token) {
            return refusal("Open the address that davit ui printed. It is new at each start.");
        }
        if !rest.starts_with('/') {
            return Redirect::to(&format!("/{given}/{rest}")).into_response();
        }
        let is_action = !is_read && !rest.starts_with(PREVIEWS);
        let Ok(uri) = rest.parse() else { return StatusCode::BAD_REQUEST.into_response() };
        *request.uri_mut() = uri;
        if !is_action {
            return self.routes.clone().oneshot(request).await.into_response();
        }
        if self.ui.options.read_only {
            return refusal(READ_ONLY);
        }
        // An action goes on to its end even if its tab is closed.
        let (under_way, action) = (self.actions.clone().read_owned().await, self.routes.clone().oneshot(request));
        let ended = tokio::spawn(async move { (action.await, under_way).0 }).await;
        ended.map_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response(), IntoResponse::into_response)
    }
}
