//! Authenticated requests to one repository with one set of credentials.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::future::BoxFuture;
use reqwest::header::HeaderValue;
use reqwest::{Method, Response, StatusCode, Url};
use tokio::time::Instant;

use super::auth::TokenService;
use super::credentials::Credentials;
use super::reference::Repository;
use crate::cache::{InFlight, lock};
use crate::error::Cause;
use crate::net::{Network, PlainHttp, Request, Upload, host_of, looks_internal, throttle_delay};

const THROTTLE_RETRIES: usize = 3;
/// A longer `Retry-After` fails the run instead of holding it up.
const MAX_WAIT_IN_RUN: Duration = Duration::from_secs(10);

pub(super) struct Session {
    pub(super) network: Arc<Network>,
    pub(super) repository: Repository,
    pub(super) credentials: Credentials,
    /// What its tokens are asked to allow.
    pub(super) actions: &'static str,
    facts: Mutex<RegistryFacts>,
    renewal: InFlight<(), Result<HeaderValue, Cause>>,
}

/// What earlier requests found out.
#[derive(Default)]
struct RegistryFacts {
    /// Set once the registry has answered there.
    origin: Option<Url>,
    token_service: Option<TokenService>,
    token: Option<(HeaderValue, Instant)>,
    throttled_until: Option<Instant>,
}

pub(super) struct Call<'a> {
    pub(super) method: Method,
    /// Or a whole URL, for an upload that the registry sends elsewhere.
    pub(super) path: &'a str,
    pub(super) accept: Option<&'a str>,
    pub(super) upload: Option<Upload<'a>>,
}

impl Session {
    pub(super) fn new(network: Arc<Network>, repository: Repository, credentials: Credentials) -> Self {
        Self {
            network,
            repository,
            credentials,
            actions: "pull",
            facts: Mutex::default(),
            renewal: InFlight::default(),
        }
    }

    /// Requests `path`, which starts with `/v2/`. Deals with challenges and throttling; other statuses are returned.
    pub(super) async fn send(&self, method: Method, path: &str, accept: Option<&str>) -> Result<Response, Cause> {
        self.call(Call { method, path, accept, upload: None }).await
    }

    /// Its type is erased, or the compiler would run out of depth in proving its callers' futures `Send`.
    pub(super) fn call<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Response, Cause>> {
        // Each attempt waits by itself, since a `Retry-After` holds for every request of the session.
        let at_once = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(THROTTLE_RETRIES);
        Box::pin(async move { (|| self.attempt(&call)).retry(at_once).when(is_throttled).await })
    }

    async fn attempt(&self, call: &Call<'_>) -> Result<Response, Cause> {
        self.wait_out_throttling().await?;
        let result = self.send_with_fresh_login(call).await.and_then(|response| match throttle_delay(&response) {
            Some(wait) => Err(Cause::Throttled { host: host_of(response.url()), wait }),
            None => Ok(response),
        });
        match &result {
            Err(Cause::Throttled { wait, .. }) => lock(&self.facts).throttled_until = Some(Instant::now() + *wait),
            Ok(response) if !matches!(response.status(), StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED) => {}
            _ => self.start_afresh(),
        }
        result
    }

    /// A workload identity's token that is refused is exchanged anew. If the exchange failed, that is the error.
    async fn send_with_fresh_login(&self, call: &Call<'_>) -> Result<Response, Cause> {
        let login = if let Credentials::Workload(login) = &self.credentials { Some(login) } else { None };
        let mut may_be_revoked = login.is_some_and(|login| login.has_token());
        loop {
            let result = self.send_authenticated(call).await;
            let is_refused = match &result {
                Ok(response) => matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN),
                Err(cause) => matches!(cause, Cause::Denied(_)),
            };
            let Some(login) = login.filter(|_| is_refused) else { return result };
            self.start_afresh();
            // Another mirror may need no identity, so a mistake in this one's is only a refusal.
            login.refused().map_err(|cause| match cause.innermost() {
                Cause::Invalid(_) => Cause::Denied(cause.to_string()),
                _ => cause,
            })?;
            if !std::mem::take(&mut may_be_revoked) {
                return result;
            }
        }
    }

    /// After a failure, since the registry may have come back with another scheme or kind of login.
    fn start_afresh(&self) {
        let mut facts = lock(&self.facts);
        *facts = RegistryFacts { throttled_until: facts.throttled_until, ..RegistryFacts::default() };
    }

    async fn wait_out_throttling(&self) -> Result<(), Cause> {
        let until = lock(&self.facts).throttled_until;
        let wait = until.map(|until| until.saturating_duration_since(Instant::now())).unwrap_or_default();
        if wait > MAX_WAIT_IN_RUN {
            return Err(Cause::Throttled { host: self.repository.registry.clone(), wait });
        }
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        Ok(())
    }

    async fn send_authenticated(&self, call: &Call<'_>) -> Result<Response, Cause> {
        let known = lock(&self.facts).origin.clone();
        let origin = match known {
            Some(origin) => origin,
            None if self.credentials == Credentials::Anonymous && call.upload.is_none() => {
                let (origin, response) = self.first_contact(call).await?;
                if !self.note_challenge(&origin, &response) {
                    return Ok(response);
                }
                origin
            }
            None => {
                // Only this endpoint is sure to challenge: a private repository may just look absent.
                let ping = Call { method: Method::GET, path: "/v2/", accept: None, upload: None };
                let (origin, response) = self.first_contact(&ping).await?;
                if throttle_delay(&response).is_some() || response.status().is_server_error() {
                    return Ok(response);
                }
                self.note_challenge(&origin, &response);
                origin
            }
        };
        let authorization = self.authorization(&origin, None).await?;
        lock(&self.facts).origin = Some(origin.clone());
        let response = self.request(&origin, call, authorization.clone()).await?;
        if !self.note_challenge(&origin, &response) {
            return Ok(response);
        }
        let renewed = self.authorization(&origin, authorization.as_ref()).await?;
        self.request(&origin, call, renewed).await
    }

    /// Finds the scheme, sending no credentials. Where plain HTTP is allowed it goes first: a TLS server rejects that at
    /// once, where a plain server may sit on a TLS handshake.
    async fn first_contact(&self, call: &Call<'_>) -> Result<(Url, Response), Cause> {
        let secure = self.url(&format!("https://{}", self.repository.registry))?;
        let plain = self.url(&format!("http://{}", self.repository.registry))?;
        let may_be_plain = self.network.plain_http_of_registry(&plain) != PlainHttp::Never;
        if may_be_plain {
            match self.request(&plain, call, None).await {
                Ok(response) if response.url().origin() == secure.origin() => return Ok((secure, response)),
                Ok(response) if response.status() != StatusCode::BAD_REQUEST => return Ok((plain, response)),
                Ok(_) | Err(Cause::Connection { .. }) => {}
                // A Service drops what comes to a port that it does not have.
                Err(Cause::Stalled { .. }) if plain.port_or_known_default() != secure.port_or_known_default() => {}
                Err(cause) => return Err(cause),
            }
        }
        match self.request(&secure, call, None).await {
            Err(Cause::Connection { host, reason }) if !may_be_plain && looks_internal(&secure) => {
                let reason =
                    format!("{reason}; a registry without TLS must be in the controller's plainHTTPRegistries");
                Err(Cause::Connection { host, reason })
            }
            result => Ok((secure, result?)),
        }
    }

    /// Whether the response asks for a token that this session can get. Only the registry itself may say where
    /// credentials go, not a host that it redirected to.
    fn note_challenge(&self, origin: &Url, response: &Response) -> bool {
        let challenged = response.status() == StatusCode::UNAUTHORIZED
            && response.url().origin() == origin.origin()
            && !matches!(self.credentials, Credentials::Bearer(_));
        let service = challenged.then(|| TokenService::named_by(response)).flatten();
        let mut facts = lock(&self.facts);
        if response.status().is_success() {
            facts.origin.get_or_insert_with(|| origin.clone());
        }
        service.map(|service| facts.token_service = Some(service)).is_some()
    }

    /// The header to send, renewing a token that is old or was `rejected`.
    async fn authorization(&self, origin: &Url, rejected: Option<&HeaderValue>) -> Result<Option<HeaderValue>, Cause> {
        let (service, token) = {
            let facts = lock(&self.facts);
            (facts.token_service.clone(), facts.token.clone())
        };
        let Some(service) = service else { return Ok(self.credentials.current().await.header()) };
        if let Some((token, _)) = token.filter(|(token, until)| Instant::now() < *until && Some(token) != rejected) {
            return Ok(Some(token));
        }
        let renew = async {
            let plain_http = self.network.plain_http_of_registry(origin);
            let token =
                service.token(&self.network, plain_http, &self.scope(), &*self.credentials.current().await).await?;
            lock(&self.facts).token = Some((token.header.clone(), Instant::now() + token.usable_for));
            Ok(token.header)
        };
        self.renewal.share((), renew).await.map(Some)
    }

    async fn request(
        &self,
        origin: &Url,
        call: &Call<'_>,
        authorization: Option<HeaderValue>,
    ) -> Result<Response, Cause> {
        let base = if call.path.starts_with('/') { origin.as_str().trim_end_matches('/') } else { "" };
        let url = self.url(&format!("{base}{}", call.path))?;
        let authorization = authorization.filter(|_| url.origin() == origin.origin());
        let (method, accept, upload) = (call.method.clone(), call.accept, call.upload);
        let plain_http = self.network.plain_http_of_registry(origin);
        let request = Request { method, accept, authorization, upload, ..Request::get(url, plain_http) };
        let response = self.network.send(&request).await?;
        // The registry's own move from plain HTTP to TLS is no other host.
        let is_elsewhere = host_of(response.url()) != host_of(origin);
        if is_elsewhere && response.status() == StatusCode::UNAUTHORIZED && request.method.is_safe() {
            return Box::pin(self.answer_anonymously(request, response)).await;
        }
        Ok(response)
    }

    /// Answers the challenge of a host that the registry redirected to, such as its storage. That host gets a token
    /// from the service that it names, and neither learns this session's credentials.
    async fn answer_anonymously(&self, request: Request<'_>, challenge: Response) -> Result<Response, Cause> {
        let Some(service) = TokenService::named_by(&challenge) else { return Ok(challenge) };
        let scope = service.first_scope().map_or_else(|| self.scope(), str::to_owned);
        match service.token(&self.network, request.plain_http, &scope, &Credentials::Anonymous).await {
            Ok(token) => {
                let (url, authorization) = (challenge.url().clone(), Some(token.header));
                self.network.send(&Request { url, authorization, ..request }).await
            }
            Err(Cause::Denied(_)) => Ok(challenge),
            Err(cause) => Err(cause),
        }
    }

    fn scope(&self) -> String {
        format!("repository:{}:{}", self.repository.name, self.actions)
    }

    fn url(&self, text: &str) -> Result<Url, Cause> {
        text.parse().map_err(|error| Cause::Invalid(format!("no valid URL for {}: {error}", self.repository)))
    }
}

fn is_throttled(cause: &Cause) -> bool {
    matches!(cause, Cause::Throttled { .. })
}
