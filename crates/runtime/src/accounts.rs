//! Clients that act as an App's service account, on short-lived tokens.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use davit_model::names::is_object_name;
use davit_model::{Failure, Reason, status_code};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response, StatusCode};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::client::Body;
use kube::{Api, Client, Config};
use serde_json::json;
use tower::BoxError;

use crate::key::Key;
use crate::tasks::lock;
use crate::transport::{Egress, connect, duplicate};

/// The shortest life that the API server grants, so it never shortens it.
const TOKEN_SECONDS: u64 = 600;
const RENEW_AFTER: Duration = Duration::from_secs(TOKEN_SECONDS * 4 / 5);

pub struct Accounts {
    issuer: Client,
    /// One pool of connections for all accounts. It has no credentials of its own.
    anonymous: Client,
    accounts: Mutex<HashMap<Key, Arc<Account>>>,
}

struct Account {
    key: Key,
    issuer: Client,
    anonymous: Client,
    token: tokio::sync::Mutex<Option<(HeaderValue, Instant)>>,
}

impl Accounts {
    pub fn new(issuer: Client, mut config: Config, egress: Arc<Egress>) -> Result<Self, kube::Error> {
        // A client certificate would win over the token, and run the deploy as the controller.
        config.auth_info = Default::default();
        Ok(Self { issuer, anonymous: connect(config, egress)?, accounts: Mutex::default() })
    }

    /// Fails at once if the account can get no token. The client renews its token for as long as it is used.
    pub async fn client(&self, key: Key) -> Result<Client, Failure> {
        if !is_object_name(&key.name) {
            return Err(Failure::invalid_spec(format!("serviceAccountName {:?} is not a valid name", key.name)));
        }
        let (issuer, anonymous) = (self.issuer.clone(), self.anonymous.clone());
        let new = || Arc::new(Account { key: key.clone(), issuer, anonymous, token: Default::default() });
        let account = lock(&self.accounts).entry(key.clone()).or_insert_with(new).clone();
        account.token(None).await.inspect_err(|_| self.forget(&key))?;
        Ok(Client::new(tower::service_fn(move |request| account.clone().send(request)), key.namespace))
    }

    /// For an account that only a finalizer keeps. The API server refuses its tokens a minute after its deletion, and
    /// issues none in a namespace that is being deleted. From then on this impersonates it, which gives the same rights.
    pub async fn departing(&self, key: Key) -> Result<Client, Failure> {
        let user = format!("system:serviceaccount:{}:{}", key.namespace, key.name);
        let user = HeaderValue::try_from(user).map_err(Failure::internal)?;
        let own = match self.client(key.clone()).await {
            Err(failure) if failure.reason == Reason::Forbidden => None,
            other => Some(other?),
        };
        let (issuer, own) = (self.issuer.clone(), Arc::new(Mutex::new(own)));
        let send = move |mut request: Request<Body>| {
            let (issuer, own, user) = (issuer.clone(), own.clone(), user.clone());
            async move {
                let with_token = lock(&own).clone().zip(duplicate(&request));
                if let Some((client, first)) = with_token {
                    match client.send(first).await {
                        Ok(response) if response.status() != StatusCode::UNAUTHORIZED => return Ok(response),
                        _ => *lock(&own) = None,
                    }
                }
                request.headers_mut().insert("impersonate-user", user);
                issuer.send(request).await
            }
        };
        Ok(Client::new(tower::service_fn(send), key.namespace))
    }

    pub fn forget(&self, key: &Key) {
        lock(&self.accounts).remove(key);
    }
}

impl Account {
    async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let again = duplicate(&request);
        let token = self.token(None).await.map_err(|failure| failure.message)?;
        request.headers_mut().insert(AUTHORIZATION, token.clone());
        let response = self.anonymous.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let (Some(mut again), Ok(token)) = (again, self.token(Some(&token)).await)
        {
            again.headers_mut().insert(AUTHORIZATION, token);
            return Ok(self.anonymous.send(again).await?);
        }
        Ok(response)
    }

    /// A fresh token other than `refused`. Callers that need a new one at the same time share one request.
    async fn token(&self, refused: Option<&HeaderValue>) -> Result<HeaderValue, Failure> {
        let mut cached = self.token.lock().await;
        match &*cached {
            Some((token, issued)) if issued.elapsed() < RENEW_AFTER && Some(token) != refused => Ok(token.clone()),
            _ => {
                let issued = Instant::now();
                Ok(cached.insert((self.request_token().await?, issued)).0.clone())
            }
        }
    }

    async fn request_token(&self) -> Result<HeaderValue, Failure> {
        let token = request_token(self.issuer.clone(), &self.key, None).await?;
        let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| malformed_token())?;
        header.set_sensitive(true);
        Ok(header)
    }
}

/// A new token of an account. One with an `audience` is good only there, and not at the API server.
pub async fn request_token(issuer: Client, account: &Key, audience: Option<&str>) -> Result<String, Failure> {
    let accounts = Api::<ServiceAccount>::namespaced(issuer, &account.namespace);
    let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS, "audiences": audience.as_slice()}});
    let reply: Result<TokenRequest, _> =
        accounts.create_subresource("token", &account.name, &PostParams::default(), &request).await;
    let reply = reply.map_err(|error| {
        let failure = Failure::request(format!("act as ServiceAccount {account}"), &error);
        if status_code(&error) == Some(404) {
            Failure { reason: Reason::ServiceAccountNotFound, ..failure }
        } else {
            failure
        }
    })?;
    let status = serde_json::to_value(reply.status).unwrap_or_default();
    status["token"].as_str().map(str::to_owned).ok_or_else(malformed_token)
}

fn malformed_token() -> Failure {
    Failure::internal("the API server issued a malformed token")
}
