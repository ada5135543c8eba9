//! Workload identity: a token of the App's own service account, exchanged for a cloud's or Vault's.
//!
//! Three parties have a say. The controller's [`IdentityConfig`] gives audiences and addresses. The account's
//! annotations give the role. A package gives only the name of a registry or a key, which must be one of the service's
//! own. Nothing is read from the environment or a metadata server, so the controller's identity is never used.

mod aws;
mod azure;
mod config;
mod gcp;
mod request;
mod sigv4;
mod tokens;
mod vault;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_api::WorkloadAccount;
use futures::future::BoxFuture;

pub use self::config::IdentityConfig;
pub(crate) use self::tokens::Login;
pub use self::tokens::TokenIssuer;
use self::tokens::Tokens;
use crate::error::Cause;
use crate::net::Network;

/// The annotations that give a service account an identity.
pub const IDENTITY_ANNOTATIONS: [&str; 6] =
    [aws::ROLE, gcp::SERVICE_ACCOUNT, gcp::DIRECT_ACCESS, azure::CLIENT_ID, azure::TENANT_ID, vault::ROLE];

/// Takes a service account's token, and gives one of its own.
trait Provider: Send + Sync {
    fn audience(&self) -> &str;

    fn exchange<'a>(&'a self, network: &'a Network, account_token: &'a str) -> BoxFuture<'a, Result<Token, Cause>>;
}

#[derive(Default)]
pub(crate) struct Token {
    /// A registry's user name, or AWS's access key id.
    pub(crate) name: String,
    pub(crate) secret: String,
    /// AWS's session token.
    session: String,
    lifetime: Duration,
}

/// A data key, encrypted by a key service. All of it is a package's text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrappedKey {
    pub key: ServiceKey,
    pub ciphertext: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServiceKey {
    Aws { arn: String, context: BTreeMap<String, String> },
    Gcp { resource: String },
    Azure { vault: String, name: String, version: String },
    Vault { address: String, engine: String, name: String },
}

impl std::fmt::Display for ServiceKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = crate::net::shown;
        match self {
            Self::Aws { arn, .. } => write!(f, "AWS KMS key {arn}"),
            Self::Gcp { resource } => write!(f, "GCP KMS key {resource}"),
            Self::Azure { vault, name, .. } => write!(f, "Azure key {name} in {}", shown(vault)),
            Self::Vault { address, engine, name } => write!(f, "Vault key {engine}/{name} at {}", shown(address)),
        }
    }
}

pub(crate) struct Identities {
    config: IdentityConfig,
    network: Arc<Network>,
    /// Only the controller has an issuer.
    tokens: Option<Arc<Tokens>>,
}

impl Identities {
    pub(crate) fn new(config: IdentityConfig, network: Arc<Network>, issuer: Option<TokenIssuer>) -> Self {
        Self { config, tokens: issuer.map(|issuer| Arc::new(Tokens::new(issuer, network.clone()))), network }
    }

    /// `None` unless `host` is a cloud's registry, and the account has an identity in that cloud. It makes no request.
    pub(crate) fn registry_login(&self, account: Option<&Arc<WorkloadAccount>>, host: &str) -> Option<Login> {
        let (account, tokens, IdentityConfig { aws, gcp, azure, .. }) = (account?, self.tokens.as_ref()?, &self.config);
        if let Some(region) = aws::registry_region(aws, host) {
            aws::is_annotated(account).then(|| tokens.login(account, aws::Ecr::new(aws, account, region)))
        } else if gcp::is_registry(gcp, host) {
            gcp::is_annotated(account).then(|| tokens.login(account, gcp::Principal::new(gcp, account)))
        } else {
            let registry = azure::registry(azure, host)?;
            azure::is_annotated(account).then(|| tokens.login(account, azure::Acr::new(azure, account, registry)))
        }
    }

    /// The annotation that would give an account an identity at `host`.
    pub(crate) fn annotation_for(&self, host: &str) -> Option<&'static str> {
        let IdentityConfig { aws, gcp, azure, .. } = self.tokens.as_ref().map(|_| &self.config)?;
        (aws::registry_region(aws, host).map(|_| aws::ROLE))
            .or(gcp::is_registry(gcp, host).then_some(gcp::SERVICE_ACCOUNT))
            .or(azure::registry(azure, host).map(|_| azure::CLIENT_ID))
    }

    pub(crate) async fn decrypt(
        &self,
        account: Option<&Arc<WorkloadAccount>>,
        WrappedKey { key, ciphertext }: &WrappedKey,
    ) -> Result<Vec<u8>, Cause> {
        let (network, config) = (&*self.network, &self.config);
        let tokens =
            self.tokens.as_ref().ok_or_else(|| Cause::Invalid("only the controller uses key services".into()))?;
        let account = |annotation| account.ok_or_else(|| not_annotated(annotation));
        match key {
            ServiceKey::Aws { arn, context } => {
                let (account, key) = (account(aws::ROLE)?, aws::Key::new(&config.aws, arn)?);
                let login = tokens.login(account, aws::Role::new(&config.aws, account, key.region));
                login.with_token(|token| key.decrypt(network, token, ciphertext, context)).await
            }
            ServiceKey::Gcp { resource } => {
                let (account, key) = (account(gcp::SERVICE_ACCOUNT)?, gcp::Key::new(&config.gcp, resource)?);
                let login = tokens.login(account, gcp::Principal::new(&config.gcp, account));
                login.with_token(|token| key.decrypt(network, token, ciphertext)).await
            }
            ServiceKey::Azure { vault, name, version } => {
                let (account, key) =
                    (account(azure::CLIENT_ID)?, azure::Key::new(&config.azure, vault, name, version)?);
                let login = tokens.login(account, azure::Application::new(&config.azure, account, key.resource));
                login.with_token(|token| key.decrypt(network, token, ciphertext)).await
            }
            ServiceKey::Vault { address, engine, name } => {
                let (account, key) = (account(vault::ROLE)?, vault::Key::new(&config.vault, address, engine, name)?);
                let login = tokens.login(account, vault::Role::new(key.server, account));
                login.with_token(|token| key.decrypt(network, token, ciphertext)).await
            }
        }
    }
}

fn annotation<'a>(account: &'a WorkloadAccount, key: &str) -> Option<&'a str> {
    account.annotations.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
}

fn not_annotated(key: &str) -> Cause {
    Cause::Invalid(format!("there is no service account with the annotation {key}"))
}

fn bad_annotation(key: &str, expected: &str) -> Cause {
    Cause::Invalid(format!("the annotation {key} is not {expected}"))
}

/// Whether `text` can be one segment of a URL's path as it is, and so cannot lead to another path or host.
fn is_segment(text: &str) -> bool {
    (1..=256).contains(&text.len())
        && !matches!(text, "." | "..")
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Whether `text` is one label of a host name.
fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

#[cfg(test)]
fn account_with(annotations: &[(&str, &str)]) -> WorkloadAccount {
    let annotations = annotations.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    WorkloadAccount { namespace: "shop".into(), name: "installer".into(), uid: "1".into(), annotations }
}
