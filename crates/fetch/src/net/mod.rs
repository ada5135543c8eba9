//! HTTP for untrusted URLs: every hop is checked, every wait and every body is bounded.

mod client;
mod guard;
mod hosts;
mod plain;
mod post;
mod proxy;
mod remote;
mod trust;

use std::error::Error as _;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION, RETRY_AFTER,
};
use reqwest::{Method, Response, StatusCode, Url};

use self::client::Clients;
pub(crate) use self::guard::is_loopback;
pub use self::guard::leads_to_link_local;
use self::hosts::Hosts;
pub use self::plain::unlisted_plain_registry;
pub(crate) use self::plain::{PlainHttp, looks_internal};
pub use self::post::{Recipient, Undelivered};
pub(crate) use self::remote::{Remote, expect_ok, is_ambiguous, shown};
use crate::error::{Cause, one_line};
use crate::memory;
use crate::mirrors::Mirrors;
use crate::settings::Settings;

const MAX_REDIRECTS: usize = 10;

/// A body of any size. Its sender watches it for stalls, as only the sender can see it move.
#[derive(Clone, Copy)]
pub struct Upload<'a> {
    pub content_type: &'a str,
    pub size: u64,
    /// Called anew for each attempt.
    pub open: &'a (dyn Fn() -> reqwest::Body + Sync),
}

pub(crate) struct Request<'a> {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) accept: Option<&'a str>,
    /// Sent to the origin of `url` only.
    pub(crate) authorization: Option<HeaderValue>,
    /// A body with credentials in it, so it is never redirected elsewhere.
    pub(crate) form: Option<&'a [(&'a str, &'a str)]>,
    /// Those marked as sensitive are sent to the origin of `url` only.
    pub(crate) headers: HeaderMap,
    pub(crate) body: Option<Bytes>,
    pub(crate) upload: Option<Upload<'a>>,
    pub(crate) plain_http: PlainHttp,
}

impl Request<'_> {
    pub(crate) fn get(url: Url, plain_http: PlainHttp) -> Self {
        let headers = HeaderMap::new();
        Self {
            method: Method::GET,
            url,
            accept: None,
            authorization: None,
            form: None,
            headers,
            body: None,
            upload: None,
            plain_http,
        }
    }
}

pub(crate) struct Network {
    clients: Clients,
    pub(crate) mirrors: Mirrors,
    plain_http_registries: Hosts,
    stall_timeout: Duration,
    allow_link_local: bool,
}

impl Network {
    pub(crate) fn new(settings: &Settings) -> Result<Self, Cause> {
        let (stall_timeout, allow_link_local) = (settings.stall_timeout, settings.allow_link_local);
        let plain_http_registries = Hosts::parse(&settings.plain_http_registries);
        if let Some(number) = plain_http_registries.first_bad {
            let why = format!("entry {number} of plainHTTPRegistries is not a host, a domain or a CIDR range");
            return Err(Cause::Invalid(why));
        }
        let (clients, mirrors) = (Clients::new(settings)?, Mirrors::new(settings)?);
        Ok(Self { clients, mirrors, plain_http_registries, stall_timeout, allow_link_local })
    }

    /// Where the requests to a registry that answers at `origin` may go without TLS.
    pub(crate) fn plain_http_of_registry(&self, origin: &Url) -> PlainHttp {
        PlainHttp::of_registry(origin, &self.plain_http_registries)
    }

    /// Sends a request and follows redirects. Any status is a success.
    pub(crate) async fn send(&self, request: &Request<'_>) -> Result<Response, Cause> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            self.mirrors.check(&url)?;
            let response = self.send_to(&url, request).await?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return Ok(response) };
            let target = location.to_str().ok().and_then(|location| url.join(location).ok());
            url = target.ok_or_else(|| Cause::Malformed(format!("{} redirected to an invalid URL", host_of(&url))))?;
        }
        Err(Cause::Refused(format!("{} redirected more than {MAX_REDIRECTS} times", host_of(&request.url))))
    }

    async fn send_to(&self, url: &Url, request: &Request<'_>) -> Result<Response, Cause> {
        request.plain_http.check(url, &self.plain_http_registries)?;
        if !self.allow_link_local {
            guard::check_literal(url)?;
        }
        let same_origin = url.origin() == request.url.origin();
        let mut builder = self.clients.for_url(url)?.request(request.method.clone(), url.clone());
        if let Some(accept) = request.accept {
            builder = builder.header(ACCEPT, accept);
        }
        if let Some(authorization) = request.authorization.as_ref().filter(|_| same_origin) {
            builder = builder.header(AUTHORIZATION, authorization);
        }
        for (name, value) in request.headers.iter().filter(|(_, value)| same_origin || !value.is_sensitive()) {
            builder = builder.header(name, value);
        }
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        if let Some(Upload { content_type, size, open }) = request.upload {
            let sent = builder.header(CONTENT_TYPE, content_type).header(CONTENT_LENGTH, size).body(open()).send();
            return sent.await.map_err(|error| connection_failure(url, error));
        }
        if let Some(form) = request.form {
            if !same_origin {
                return Err(Cause::Refused(format!("refused to send credentials on to {}", host_of(url))));
            }
            builder = builder.form(form);
        }
        self.progress(url, builder.send()).await
    }

    /// Reads a body, stopping as soon as it is known to exceed `limit`.
    pub(crate) async fn read(&self, mut response: Response, what: &'static str, limit: u64) -> Result<Vec<u8>, Cause> {
        if response.content_length().is_some_and(|length| length > limit) {
            return Err(Cause::TooLarge { what, limit });
        }
        let stated = response.content_length().and_then(|length| usize::try_from(length).ok()).unwrap_or(0);
        memory::charge(stated)?;
        let mut body = Vec::with_capacity(stated);
        while let Some(chunk) = self.chunk(&mut response).await? {
            if (body.len() + chunk.len()) as u64 > limit {
                return Err(Cause::TooLarge { what, limit });
            }
            memory::charge((body.len() + chunk.len()).saturating_sub(stated.max(body.len())))?;
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// The next piece of a body.
    pub(crate) async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>, Cause> {
        let url = response.url().clone();
        self.progress(&url, response.chunk()).await
    }

    /// The addresses of a host that is not reached over HTTP, checked as for one that is.
    pub(crate) async fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, Cause> {
        let found = self.unless_stalled(host, tokio::net::lookup_host((host, 0))).await?;
        let failed = |error: std::io::Error| Cause::Connection { host: host.to_owned(), reason: error.to_string() };
        let addresses: Vec<_> = found.map_err(failed)?.collect();
        if !self.allow_link_local {
            guard::check_resolved(host, &addresses)?;
        }
        Ok(addresses.iter().map(|address| address.ip()).collect())
    }

    pub(crate) async fn unless_stalled<T>(&self, host: &str, step: impl Future<Output = T>) -> Result<T, Cause> {
        let stalled = |_| Cause::Stalled { host: host.to_owned(), after: self.stall_timeout };
        tokio::time::timeout(self.stall_timeout, step).await.map_err(stalled)
    }

    async fn progress<T>(&self, url: &Url, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Cause> {
        self.unless_stalled(&host_of(url), step).await?.map_err(|error| connection_failure(url, error))
    }
}

fn connection_failure(url: &Url, error: reqwest::Error) -> Cause {
    // A redirect's URL can carry a signature.
    let error = error.without_url();
    let refusal =
        std::iter::successors(error.source(), |&error| error.source()).find_map(|e| e.downcast_ref::<Cause>());
    refusal.cloned().unwrap_or_else(|| Cause::Connection { host: host_of(url), reason: root_cause(&error) })
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| one_line(&error.to_string()), root_cause)
}

/// The only part of a URL that messages show.
pub(crate) fn host_of(url: &Url) -> String {
    let host = one_line(url.host_str().unwrap_or_default());
    url.port().map_or_else(|| host.clone(), |port| format!("{host}:{port}"))
}

/// For a 429, how long the server asks the client to wait.
pub(crate) fn throttle_delay(response: &Response) -> Option<Duration> {
    const UNSTATED: Duration = Duration::from_secs(1);
    const MAX: Duration = Duration::from_secs(600);
    let stated = || parse_retry_after(response.headers().get(RETRY_AFTER)?.to_str().ok()?, SystemTime::now());
    (response.status() == StatusCode::TOO_MANY_REQUESTS).then(|| stated().unwrap_or(UNSTATED).min(MAX))
}

fn parse_retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => Some(httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(60);
        let seconds = |value| parse_retry_after(value, now).map(|wait| wait.as_secs());
        assert_eq!(seconds("7"), Some(7));
        assert_eq!(seconds("Thu, 01 Jan 1970 00:01:30 GMT"), Some(30));
        assert_eq!(seconds("Thu, 01 Jan 1970 00:00:01 GMT"), Some(0));
        assert_eq!(seconds("soon"), None);
    }
}
