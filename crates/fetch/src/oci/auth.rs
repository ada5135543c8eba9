//! Answering a registry's authentication challenge.

use std::time::Duration;

use reqwest::header::{HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, Response, StatusCode, Url};
use serde::Deserialize;

use super::credentials::{Credentials, authorization};
use crate::error::Cause;
use crate::net::{Network, PlainHttp, Request, host_of, throttle_delay};

const MAX_TOKEN_RESPONSE_BYTES: u64 = 256 << 10;

#[derive(Clone, PartialEq)]
pub(super) struct TokenService {
    realm: Url,
    service: Option<String>,
    /// Separated by spaces. Behind a proxy that rewrites paths, they name another repository than the URL does.
    scopes: Option<String>,
}

pub(super) struct Token {
    pub(super) header: HeaderValue,
    /// How long to use it: somewhat less than it lives.
    pub(super) usable_for: Duration,
}

#[derive(Deserialize)]
struct TokenResponse {
    token: Option<String>,
    access_token: Option<String>,
    expires_in: Option<serde_json::Value>,
}

impl TokenService {
    /// The service that a response's Bearer challenge names.
    pub(super) fn named_by(response: &Response) -> Option<Self> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|header| header.to_str().ok());
        let mut challenges = headers.flat_map(|header| http_auth::ChallengeParser::new(header).flatten());
        let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let parameter = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        // At the root, some registries give a made-up scope as an example.
        let scopes = parameter("scope").filter(|_| response.url().path() != "/v2/");
        Some(Self { realm: parameter("realm")?.parse().ok()?, service: parameter("service"), scopes })
    }

    fn service_parameter(&self) -> Option<(&str, &str)> {
        self.service.as_deref().map(|service| ("service", service))
    }

    pub(super) fn first_scope(&self) -> Option<&str> {
        self.scopes.as_deref()?.split_whitespace().next()
    }

    /// Asks for a token that allows `scope`, and what the challenge named.
    pub(super) async fn token(
        &self,
        network: &Network,
        plain_http: PlainHttp,
        scope: &str,
        credentials: &Credentials,
    ) -> Result<Token, Cause> {
        let named = self.scopes.iter().flat_map(|scopes| scopes.split_whitespace()).filter(|named| *named != scope);
        let scopes = Vec::from_iter([scope].into_iter().chain(named));
        let get = |authorization| {
            let mut request = Request { authorization, ..Request::get(self.realm.clone(), plain_http) };
            let parameters = scopes.iter().map(|scope| ("scope", *scope)).chain(self.service_parameter());
            request.url.query_pairs_mut().extend_pairs(parameters);
            request
        };
        let response = match credentials.refresh_token() {
            None => network.send(&get(credentials.header())).await?,
            Some(token) => {
                let joined = scopes.join(" ");
                let mut form = vec![("scope", joined.as_str())];
                form.extend(self.service_parameter());
                form.extend([("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "davit")]);
                let post = Request::get(self.realm.clone(), plain_http);
                let response =
                    network.send(&Request { method: Method::POST, form: Some(form.as_slice()), ..post }).await?;
                // OAuth is optional, and every token service takes a GET.
                match response.status() {
                    StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
                        let response = network.send(&get(credentials.header_without_oauth())).await?;
                        // Such a service may know nothing of the token, and still serve what is public.
                        match response.status() {
                            StatusCode::UNAUTHORIZED => network.send(&get(None)).await?,
                            _ => response,
                        }
                    }
                    _ => response,
                }
            }
        };

        // The body of a refusal is not shown: it may repeat the credentials.
        let (host, status) = (host_of(&self.realm), response.status());
        if let Some(wait) = throttle_delay(&response) {
            return Err(Cause::Throttled { host, wait });
        } else if status.is_client_error() {
            return Err(Cause::Denied(format!("token service {host} answered {status}")));
        } else if !status.is_success() {
            return Err(Cause::Status { host, answer: status.to_string() });
        }
        let body = network.read(response, "token response", MAX_TOKEN_RESPONSE_BYTES).await?;
        parse_token(&body).ok_or_else(|| Cause::Malformed(format!("token service {host} returned no token")))
    }
}

fn parse_token(body: &[u8]) -> Option<Token> {
    const DEFAULT_SECONDS: u64 = 60;
    const MAX_SECONDS: u64 = 24 * 3600;
    let response: TokenResponse = serde_json::from_slice(body).ok()?;
    let token = [response.token, response.access_token].into_iter().flatten().find(|token| !token.is_empty())?;
    let seconds = response.expires_in.and_then(|value| value.as_u64()).filter(|seconds| *seconds > 0);
    let lifetime = Duration::from_secs(seconds.unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS));
    Some(Token { header: authorization("Bearer", &token)?, usable_for: lifetime * 9 / 10 })
}
