//! One request to a token or key service.

use base64::Engine;
use base64::engine::GeneralPurpose;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Url};
use serde_json::Value;

use crate::error::{Cause, one_line};
use crate::net::{Network, PlainHttp, Request, host_of, throttle_delay};

const MAX_ANSWER_BYTES: u64 = 128 << 10;
/// Longer than the words of a message, and than the parts of a resource's name.
const TOKEN_LIKE: usize = 64;

pub(super) struct Post<'a> {
    request: Request<'a>,
    /// What a refusal must not repeat.
    secrets: Vec<&'a str>,
}

pub(super) struct Answer {
    host: String,
    text: String,
    json: Value,
}

impl<'a> Post<'a> {
    pub(super) fn to(url: &str) -> Result<Self, Cause> {
        let url = url.parse().map_err(|_| Cause::Invalid("the service's address is not valid".into()))?;
        let request = Request { method: Method::POST, ..Request::get(url, PlainHttp::Loopback) };
        Ok(Self { request, secrets: Vec::new() })
    }

    pub(super) fn url(&self) -> &Url {
        &self.request.url
    }

    pub(super) fn form(mut self, fields: &'a [(&'a str, &'a str)]) -> Self {
        self.request.form = Some(fields);
        self
    }

    pub(super) fn json(mut self, body: &Value) -> Self {
        self.request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self.request.body = Some(body.to_string().into());
        self
    }

    pub(super) fn header(mut self, name: &'static str, value: &str) -> Result<Self, Cause> {
        let malformed = |_| Cause::Malformed("a token holds characters that a header cannot carry".into());
        let mut value = HeaderValue::try_from(value).map_err(malformed)?;
        value.set_sensitive(true);
        self.request.headers.insert(name, value);
        Ok(self)
    }

    pub(super) fn bearer(self, token: &'a str) -> Result<Self, Cause> {
        self.hiding(token).header("authorization", &format!("Bearer {token}"))
    }

    pub(super) fn hiding(mut self, secret: &'a str) -> Self {
        self.secrets.push(secret);
        self
    }

    /// A redirect is a failure, since it would take the token to a host that nobody named.
    pub(super) async fn send(self, network: &Network) -> Result<Answer, Cause> {
        let response = network.send_once(&self.request).await?;
        let (host, status) = (host_of(self.url()), response.status());
        if let Some(wait) = throttle_delay(&response) {
            return Err(Cause::Throttled { host, wait });
        }
        let text = String::from_utf8_lossy(&network.read(response, "answer", MAX_ANSWER_BYTES).await?).into_owned();
        let answer = Answer { host, json: serde_json::from_str(&text).unwrap_or_default(), text };
        if status.is_success() {
            return Ok(answer);
        }
        let reason = answer.reason(&self.secrets);
        let said = if reason.is_empty() { status.to_string() } else { format!("{status}: {reason}") };
        Err(match status.is_client_error() {
            true => Cause::Denied(format!("{} answered {said}", answer.host)),
            false => Cause::Status { host: answer.host, answer: said },
        })
    }
}

impl Answer {
    pub(super) fn lacks(&self, what: &str) -> Cause {
        Cause::Malformed(format!("the answer of {} has no valid {what}", self.host))
    }

    /// The text at a JSON pointer.
    pub(super) fn string(&self, pointer: &str) -> Result<String, Cause> {
        let found = self.json.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty());
        found.map(str::to_owned).ok_or_else(|| self.lacks(&pointer[1..]))
    }

    pub(super) fn bytes(&self, pointer: &str, encoding: &GeneralPurpose) -> Result<Vec<u8>, Cause> {
        encoding.decode(self.string(pointer)?.trim_end_matches('=')).map_err(|_| self.lacks(&pointer[1..]))
    }

    /// A number of seconds, which some services write as a string.
    pub(super) fn seconds(&self, pointer: &str) -> Result<std::time::Duration, Cause> {
        let number = self.json.pointer(pointer).and_then(|it| it.as_f64().or_else(|| it.as_str()?.parse().ok()));
        number.and_then(|it| std::time::Duration::try_from_secs_f64(it).ok()).ok_or_else(|| self.lacks(&pointer[1..]))
    }

    /// The text of an XML element. None that is read has attributes, children or escapes.
    pub(super) fn element(&self, name: &str) -> Result<String, Cause> {
        let inner = self.text.split_once(&format!("<{name}>")).and_then(|(_, rest)| rest.split_once('<'));
        let found = inner.map(|(text, _)| text.trim()).filter(|text| !text.is_empty());
        found.map(str::to_owned).ok_or_else(|| self.lacks(name))
    }

    /// The code and the message of a refusal, in any of the services' forms, with no token in them.
    fn reason(&self, secrets: &[&str]) -> String {
        let first = |pointers: &[&str], element| {
            pointers.iter().find_map(|pointer| self.string(pointer).ok()).or_else(|| self.element(element).ok())
        };
        let code = first(&["/__type", "/error", "/error/status", "/error/code", "/errors/0/code"], "Code");
        let places = ["/message", "/Message", "/error_description", "/error/message", "/errors/0", "/errors/0/message"];
        let mut reason = Vec::from_iter(code.into_iter().chain(first(&places, "Message"))).join(": ");
        for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
            reason = reason.replace(secret, "<hidden>");
        }
        // Entra ends each message with ids and a time, which would change the status at every retry.
        let words = reason.split("Trace ID:").next().unwrap_or_default().split_whitespace();
        let is_token = |word: &str| word.split([':', '/', '.']).any(|part| part.len() >= TOKEN_LIKE);
        one_line(&Vec::from_iter(words.map(|word| if is_token(word) { "<hidden>" } else { word })).join(" "))
    }
}

/// How long it is until `time`, by this machine's clock.
pub(super) fn until(time: jiff::Timestamp) -> std::time::Duration {
    time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn reason(text: &str) -> String {
        Answer { host: String::new(), text: text.into(), json: serde_json::from_str(text).unwrap_or_default() }
            .reason(&["hunter2"])
    }

    #[test]
    fn each_services_refusal_is_read_and_repeats_no_token() {
        let long = format!(r#"{{"errors": ["bad {}"]}}"#, "x".repeat(TOKEN_LIKE));
        for (text, expected) in [
            ("<ErrorResponse><Error><Code>AccessDenied</Code><Message>no</Message></Error>", "AccessDenied: no"),
            (r#"{"__type": "AccessDeniedException", "message": "not hunter2"}"#, "AccessDeniedException: not <hidden>"),
            (r#"{"error": {"code": 403, "status": "PERMISSION_DENIED", "message": "no"}}"#, "PERMISSION_DENIED: no"),
            (r#"{"error": "invalid_client", "error_description": "no.\r\nTrace ID: 1"}"#, "invalid_client: no."),
            (r#"{"errors": [{"code": "UNAUTHORIZED", "message": "no"}]}"#, "UNAUTHORIZED: no"),
            (&long, "bad <hidden>"),
            ("<html>hunter2</html>", ""),
        ] {
            assert_eq!(reason(text), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_answer_gives_one_line_without_the_token(text in "(<Code>|<Message>|<|hunter2|é|\n| |[a-z]){0,30}") {
            let reason = reason(&text);
            prop_assert!(!reason.contains("hunter2") && !reason.contains('\n'));
        }
    }
}
