//! Posts a message to an address that is itself a secret, under the rules of fetching.

use std::time::{Duration, SystemTime};

use reqwest::header::{HeaderValue, RETRY_AFTER};
use reqwest::{Method, StatusCode};

use super::{Network, Remote, Request, host_of, parse_retry_after};
use crate::error::Cause;

const TIME_LIMIT: Duration = Duration::from_secs(15);

/// It holds no part of the address, and nothing of the answer but its status.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Undelivered {
    pub message: String,
    /// Whether the same request may succeed later.
    pub may_pass: bool,
    pub retry_after: Option<Duration>,
}

/// Where messages are posted.
pub struct Recipient(Remote);

impl Recipient {
    /// `None` unless `address` is an HTTP or HTTPS URL. A login in it is sent as basic authentication.
    pub fn parse(address: &str) -> Option<Self> {
        Remote::parse(address, None).ok().map(Self)
    }
}

impl Network {
    /// For a request whose body is a credential. It follows no redirect, and any status is a success.
    pub(crate) async fn send_once(&self, request: &Request<'_>) -> Result<reqwest::Response, Cause> {
        self.send_to(&request.url, request).await
    }

    /// A redirect is not followed, as it would hand the message to someone whom nobody named.
    pub(crate) async fn post(
        &self,
        Recipient(remote): &Recipient,
        headers: &[(&'static str, &str)],
        body: Vec<u8>,
    ) -> Result<(), Undelivered> {
        let mut request = Request { method: Method::POST, body: Some(body.into()), ..remote.get() };
        for (name, value) in
            headers.iter().filter_map(|(name, value)| Some((*name, value.parse::<HeaderValue>().ok()?)))
        {
            request.headers.insert(name, value);
        }
        let sent = tokio::time::timeout(TIME_LIMIT, self.send_to(&remote.url, &request)).await;
        let response = sent.unwrap_or(Err(Cause::TimedOut(TIME_LIMIT))).map_err(|cause| unsent(remote, cause))?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        Err(Undelivered {
            message: format!("the server answered {status}"),
            may_pass: status.is_server_error()
                || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT),
            retry_after: asked.and_then(|value| parse_retry_after(value, SystemTime::now())),
        })
    }
}

fn unsent(remote: &Remote, cause: Cause) -> Undelivered {
    let (message, may_pass) = match cause {
        Cause::Refused(_) => ("the address is link-local, which is not allowed".to_owned(), false),
        Cause::Stalled { after, .. } | Cause::TimedOut(after) => (format!("no answer within {after:?}"), true),
        // A certificate's error goes on to list the names that were asked for and offered.
        Cause::Connection { reason, .. } => {
            let reason = reason.split(['"', ';']).next().unwrap_or_default().trim();
            (format!("the connection failed: {}", reason.replace(&host_of(&remote.url), "the host")), true)
        }
        _ => ("the request could not be made; check the proxy and the CA certificates".to_owned(), true),
    };
    Undelivered { message, may_pass, retry_after: None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_error_names_the_host() {
        let remote = Remote::parse("https://k3y.hooks.example:8443/path", None).unwrap();
        let reason = r#"certificate not valid for name "k3y.hooks.example"; certificate is only valid for other"#;
        let refused = super::super::guard::check_resolved("k3y.hooks.example", &["169.254.1.2:0".parse().unwrap()]);
        for (cause, may_pass) in [
            (Cause::Connection { host: host_of(&remote.url), reason: reason.into() }, true),
            (Cause::Stalled { host: host_of(&remote.url), after: TIME_LIMIT }, true),
            (refused.unwrap_err(), false),
        ] {
            let error = unsent(&remote, cause);
            assert!(!error.message.contains("k3y") && error.may_pass == may_pass, "{error}");
        }
    }
}
