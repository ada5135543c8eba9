//! A server on loopback that records the messages posted to it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;

use super::{block_on, eventually};

#[derive(Clone)]
pub struct Posted {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Posted {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

#[derive(Default)]
struct State {
    posted: Vec<Posted>,
    answers: VecDeque<(u16, &'static str)>,
}

pub struct Receiver {
    pub host: String,
    state: Arc<Mutex<State>>,
}

impl Receiver {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let take = move |uri, headers, body| async move {
            let mut state = shared.lock().unwrap();
            state.posted.push(Posted { uri, headers, body });
            let (code, wait) = state.answers.pop_front().unwrap_or((200, "0"));
            (StatusCode::from_u16(code).unwrap(), [("retry-after", wait), ("location", "/elsewhere")], "private answer")
        };
        let host = block_on(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let host = listener.local_addr().unwrap().to_string();
            tokio::spawn(axum::serve(listener, axum::Router::new().fallback(take)).into_future());
            host
        });
        Self { host, state }
    }

    pub fn address(&self) -> String {
        format!("http://{}/hooks/s3cr3t-path", self.host)
    }

    /// The status and `Retry-After` of the next answers. Later ones are 200.
    pub fn answer(&self, answers: &[(u16, &'static str)]) {
        self.state.lock().unwrap().answers.extend(answers);
    }

    pub fn posted(&self) -> Vec<Posted> {
        self.state.lock().unwrap().posted.clone()
    }

    /// The first message that mentions `text`.
    #[track_caller]
    pub fn await_text(&self, text: &str) -> Posted {
        let mentions = |posted: &Posted| String::from_utf8_lossy(&posted.body).contains(text);
        eventually(&format!("a message with {text:?}"), || self.posted().into_iter().find(mentions))
    }

    /// Of each CloudEvent.
    pub fn events(&self) -> Vec<String> {
        self.posted().iter().map(|posted| posted.json()["data"]["event"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn await_events(&self, expected: &[&str]) {
        let events =
            eventually(&format!("{expected:?}"), || Some(self.events()).filter(|it| it.len() >= expected.len()));
        assert_eq!(events, expected);
    }
}

impl super::Tenant {
    /// Applies a Notifier and its Secret, and waits until it listens.
    pub fn notifier(&self, name: &str, address: &str, spec: Value) -> Value {
        self.secret(name, &[("address", address)]);
        let spec = super::merged(serde_json::json!({"type": "Webhook", "secretRef": {"name": name}}), spec);
        self.succeeded(&self.apply(&super::merged(self.object("Notifier", name), serde_json::json!({"spec": spec}))))
    }
}
