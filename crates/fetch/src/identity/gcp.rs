//! Google Cloud: Workload Identity Federation, Artifact Registry and Cloud KMS.

use std::sync::Arc;

use base64::prelude::BASE64_STANDARD_NO_PAD;
use davit_api::WorkloadAccount;
use futures::future::BoxFuture;
use serde_json::json;

use super::config::{Endpoint, Gcp};
use super::request::{Post, until};
use super::{Provider, Token, annotation, bad_annotation, is_label, is_segment, not_annotated};
use crate::error::Cause;
use crate::net::Network;

pub(super) const SERVICE_ACCOUNT: &str = "iam.gke.io/gcp-service-account";
/// Google has no annotation for an account that holds roles itself.
pub(super) const DIRECT_ACCESS: &str = "davit.dev/gcp-direct-access";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const REGISTRY_USER: &str = "oauth2accesstoken";

pub(super) fn is_annotated(account: &WorkloadAccount) -> bool {
    annotation(account, SERVICE_ACCOUNT).is_some() || annotation(account, DIRECT_ACCESS) == Some("true")
}

pub(super) fn is_registry(config: &Gcp, host: &str) -> bool {
    matches!(host, "gcr.io" | "us.gcr.io" | "eu.gcr.io" | "asia.gcr.io" | "marketplace.gcr.io")
        || host.strip_suffix("-docker.pkg.dev").is_some_and(is_label)
        || config.registries.iter().any(|listed| listed.is_at(host))
}

/// Whether `name` is each of `collections`, followed by an id. That of a project may start with a domain and a colon.
fn is_resource(name: &str, collections: &[&str]) -> bool {
    let parts = Vec::from_iter(name.split('/'));
    parts.len() == 2 * collections.len()
        && parts.chunks(2).zip(collections).all(|(pair, it)| pair[0] == *it && pair[1].split(':').all(is_segment))
}

pub(super) fn cluster_project(name: &str) -> Option<&str> {
    name.split('/').nth(1).filter(|_| is_resource(name, &["projects", "locations", "clusters"]))
}

pub(super) fn is_provider(name: &str) -> bool {
    is_resource(name, &["projects", "locations", "workloadIdentityPools", "providers"])
}

#[derive(Hash)]
pub(super) struct Principal {
    audience: String,
    /// What Google's token service calls the cluster.
    provider: String,
    sts: String,
    /// Where a token of the IAM service account is asked for, if there is one.
    impersonation: Option<String>,
}

impl Principal {
    pub(super) fn new(config: &Gcp, account: &WorkloadAccount) -> Result<Self, Cause> {
        if !is_annotated(account) {
            return Err(not_annotated(SERVICE_ACCOUNT));
        }
        let (audience, provider) = if let Some(provider) = &config.provider {
            (format!("https://iam.googleapis.com/{provider}"), format!("//iam.googleapis.com/{provider}"))
        } else {
            let unset = "workloadIdentity in the controller's config has neither gcp.cluster nor gcp.provider";
            let cluster = config.cluster.as_deref().unwrap_or_default();
            let pool = format!("{}.svc.id.goog", cluster_project(cluster).ok_or(Cause::Invalid(unset.into()))?);
            (pool.clone(), format!("identitynamespace:{pool}:https://container.googleapis.com/v1/{cluster}"))
        };
        let email = annotation(account, SERVICE_ACCOUNT);
        if email.is_some_and(|it| !it.split_once('@').is_some_and(|(user, host)| is_segment(user) && is_segment(host)))
        {
            return Err(bad_annotation(SERVICE_ACCOUNT, "an email address"));
        }
        let iam = Endpoint::or(config.iam_endpoint.as_ref(), "https://iamcredentials.googleapis.com");
        Ok(Self {
            audience,
            provider,
            sts: Endpoint::or(config.sts_endpoint.as_ref(), "https://sts.googleapis.com") + "/v1/token",
            impersonation: email
                .map(|email| format!("{iam}/v1/projects/-/serviceAccounts/{email}:generateAccessToken")),
        })
    }
}

impl Provider for Principal {
    fn audience(&self) -> &str {
        &self.audience
    }

    fn exchange<'a>(&'a self, network: &'a Network, account_token: &'a str) -> BoxFuture<'a, Result<Token, Cause>> {
        Box::pin(async move {
            let form = [
                ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                ("audience", &self.provider),
                ("scope", SCOPE),
                ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
                ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
                ("subject_token", account_token),
            ];
            let answer = Post::to(&self.sts)?.form(&form).hiding(account_token).send(network).await?;
            let federated = answer.string("/access_token")?;
            let (secret, lifetime) = match &self.impersonation {
                None => (federated, answer.seconds("/expires_in")?),
                Some(url) => {
                    let answer =
                        Post::to(url)?.bearer(&federated)?.json(&json!({"scope": [SCOPE]})).send(network).await?;
                    let end = answer.string("/expireTime")?.parse().map_err(|_| answer.lacks("expireTime"))?;
                    (answer.string("/accessToken")?, until(end))
                }
            };
            Ok(Token { name: REGISTRY_USER.into(), secret, lifetime, ..Token::default() })
        })
    }
}

pub(super) struct Key {
    url: String,
}

impl Key {
    pub(super) fn new(config: &Gcp, resource: &str) -> Result<Self, Cause> {
        if !is_resource(resource, &["projects", "locations", "keyRings", "cryptoKeys"]) {
            return Err(Cause::Invalid("this is not the resource id of a key".into()));
        }
        let kms = Endpoint::or(config.kms_endpoint.as_ref(), "https://cloudkms.googleapis.com");
        Ok(Self { url: format!("{kms}/v1/{resource}:decrypt") })
    }

    pub(super) async fn decrypt(&self, network: &Network, token: Arc<Token>, text: &str) -> Result<Vec<u8>, Cause> {
        let post = Post::to(&self.url)?.bearer(&token.secret)?.json(&json!({"ciphertext": text}));
        post.send(network).await?.bytes("/plaintext", &BASE64_STANDARD_NO_PAD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::account_with;

    #[test]
    fn only_googles_own_hosts_are_registries() {
        for host in ["europe-west1-docker.pkg.dev", "us-docker.pkg.dev", "gcr.io", "eu.gcr.io"] {
            assert!(is_registry(&Gcp::default(), host), "{host}");
        }
        for host in ["us-docker.pkg.dev.example", "a.b-docker.pkg.dev", "notgcr.io", "k8s.gcr.io", "gcr.io:8443"] {
            assert!(!is_registry(&Gcp::default(), host), "{host}");
        }
    }

    #[test]
    fn a_keys_name_leads_only_to_that_key() {
        let url = |id| Key::new(&Gcp::default(), &format!("projects/p/locations/global/keyRings/r/cryptoKeys/{id}"));
        let expected = "https://cloudkms.googleapis.com/v1/projects/p/locations/global/keyRings/r/cryptoKeys/k:decrypt";
        assert_eq!(url("k").unwrap().url, expected);
        for id in ["", "..", "%2e%2e", "k:setIamPolicy?", "k#", "k/cryptoKeyVersions/1", "k\\.."] {
            assert!(url(id).is_err(), "{id}");
        }
    }

    #[test]
    fn the_config_alone_gives_the_audience() {
        let (direct, provider) = (
            account_with(&[(DIRECT_ACCESS, "true")]),
            "projects/1/locations/global/workloadIdentityPools/p/providers/k",
        );
        let federated = Principal::new(&Gcp { provider: Some(provider.into()), ..Gcp::default() }, &direct).unwrap();
        assert_eq!(federated.audience, format!("https://iam.googleapis.com/{provider}"));
        assert_eq!((federated.provider, federated.impersonation), (format!("//iam.googleapis.com/{provider}"), None));
        assert!(Principal::new(&Gcp::default(), &direct).is_err_and(|it| it.to_string().contains("gcp.cluster")));
    }
}
