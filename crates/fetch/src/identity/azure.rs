//! Azure: Entra Workload ID, ACR and Key Vault.

use std::sync::Arc;

use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use davit_api::WorkloadAccount;
use futures::future::BoxFuture;
use serde_json::json;

use super::config::{Azure, AzureCloud, Endpoint};
use super::request::Post;
use super::{Provider, Token, annotation, bad_annotation, is_label, is_segment, not_annotated};
use crate::error::Cause;
use crate::net::{Network, host_of};

pub(super) const CLIENT_ID: &str = "azure.workload.identity/client-id";
pub(super) const TENANT_ID: &str = "azure.workload.identity/tenant-id";
/// Its tokens are good for registries alone, unlike those of the Resource Manager.
const REGISTRY_RESOURCE: &str = "containerregistry.azure.net";
const REGISTRY_USER: &str = "00000000-0000-0000-0000-000000000000";

/// The domains of one of Azure's clouds.
struct Domains {
    authority: &'static str,
    registries: &'static str,
    vaults: &'static str,
    hsms: &'static str,
}

fn domains(config: &Azure) -> Domains {
    let [authority, registries, vaults, hsms] = match config.cloud {
        AzureCloud::Public => ["login.microsoftonline.com", "azurecr.io", "vault.azure.net", "managedhsm.azure.net"],
        AzureCloud::UsGovernment => {
            ["login.microsoftonline.us", "azurecr.us", "vault.usgovcloudapi.net", "managedhsm.usgovcloudapi.net"]
        }
        AzureCloud::China => ["login.chinacloudapi.cn", "azurecr.cn", "vault.azure.cn", "managedhsm.azure.cn"],
    };
    Domains { authority, registries, vaults, hsms }
}

fn is_below(host: &str, domain: &str) -> bool {
    host.split_once('.').is_some_and(|(label, rest)| is_label(label) && rest.eq_ignore_ascii_case(domain))
}

pub(super) fn is_annotated(account: &WorkloadAccount) -> bool {
    annotation(account, CLIENT_ID).is_some()
}

/// The registry's URL, if it is one of this cloud.
pub(super) fn registry(config: &Azure, host: &str) -> Option<String> {
    let listed = config.registries.iter().find(|listed| listed.is_at(host)).map(Endpoint::to_string);
    listed.or_else(|| is_below(host, domains(config).registries).then(|| format!("https://{host}")))
}

#[derive(Hash)]
pub(super) struct Application {
    client: String,
    tenant: String,
    scope: String,
    audience: String,
    authority: String,
}

impl Application {
    /// `resource` is the domain of the service that its tokens are for.
    pub(super) fn new(config: &Azure, account: &WorkloadAccount, resource: &str) -> Result<Self, Cause> {
        let client = annotation(account, CLIENT_ID).ok_or_else(|| not_annotated(CLIENT_ID))?;
        let unset =
            || Cause::Invalid(format!("set the annotation {TENANT_ID}, or azure.tenantId in the controller's config"));
        let tenant = annotation(account, TENANT_ID).or(config.tenant_id.as_deref()).ok_or_else(unset)?;
        if !is_segment(tenant) {
            return Err(bad_annotation(TENANT_ID, "a tenant's id"));
        }
        Ok(Self {
            client: client.to_owned(),
            tenant: tenant.to_owned(),
            scope: format!("https://{resource}/.default"),
            audience: config.audience.as_deref().unwrap_or("api://AzureADTokenExchange").to_owned(),
            authority: Endpoint::or(config.authority.as_ref(), &format!("https://{}", domains(config).authority)),
        })
    }
}

impl Provider for Application {
    fn audience(&self) -> &str {
        &self.audience
    }

    fn exchange<'a>(&'a self, network: &'a Network, account_token: &'a str) -> BoxFuture<'a, Result<Token, Cause>> {
        Box::pin(async move {
            let form = [
                ("grant_type", "client_credentials"),
                ("client_id", &self.client),
                ("scope", &self.scope),
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", account_token),
            ];
            let post = Post::to(&format!("{}/{}/oauth2/v2.0/token", self.authority, self.tenant))?;
            let answer = post.form(&form).hiding(account_token).send(network).await?;
            let (secret, lifetime) = (answer.string("/access_token")?, answer.seconds("/expires_in")?);
            Ok(Token { secret, lifetime, ..Token::default() })
        })
    }
}

#[derive(Hash)]
pub(super) struct Acr {
    application: Application,
    registry: String,
}

impl Acr {
    pub(super) fn new(config: &Azure, account: &WorkloadAccount, registry: String) -> Result<Self, Cause> {
        Ok(Self { application: Application::new(config, account, REGISTRY_RESOURCE)?, registry })
    }
}

impl Provider for Acr {
    fn audience(&self) -> &str {
        self.application.audience()
    }

    fn exchange<'a>(&'a self, network: &'a Network, account_token: &'a str) -> BoxFuture<'a, Result<Token, Cause>> {
        Box::pin(async move {
            let entra = self.application.exchange(network, account_token).await?;
            let post = Post::to(&format!("{}/oauth2/exchange", self.registry))?;
            let service = host_of(post.url());
            let form = [
                ("grant_type", "access_token"),
                ("service", &service),
                ("tenant", &self.application.tenant),
                ("access_token", &entra.secret),
            ];
            let secret = post.form(&form).hiding(&entra.secret).send(network).await?.string("/refresh_token")?;
            // The answer states no lifetime. It is three hours, which is longer than any token is used for.
            Ok(Token { name: REGISTRY_USER.into(), secret, lifetime: entra.lifetime, ..Token::default() })
        })
    }
}

pub(super) struct Key {
    url: String,
    pub(super) resource: &'static str,
}

impl Key {
    pub(super) fn new(config: &Azure, vault: &str, name: &str, version: &str) -> Result<Self, Cause> {
        let Domains { vaults, hsms, .. } = domains(config);
        let host = vault.strip_prefix("https://").unwrap_or_default().trim_end_matches('/');
        let host = host.strip_suffix(":443").unwrap_or(host);
        let own = [vaults, hsms].into_iter().find(|domain| is_below(host, domain));
        let listed = config.key_vaults.iter().find(|listed| listed.is(vault)).map(|it| (it.to_string(), vaults));
        let foreign = || Cause::Refused("this is no Key Vault of the cloud that the controller's config names".into());
        let (vault, resource) = own.map(|domain| (format!("https://{host}"), domain)).or(listed).ok_or_else(foreign)?;
        if !is_segment(name) || !is_segment(version) {
            return Err(Cause::Invalid("the key's name or version is not valid".into()));
        }
        Ok(Self { url: format!("{vault}/keys/{name}/{version}/decrypt?api-version=7.4"), resource })
    }

    pub(super) async fn decrypt(&self, network: &Network, token: Arc<Token>, text: &str) -> Result<Vec<u8>, Cause> {
        let post = Post::to(&self.url)?.bearer(&token.secret)?.json(&json!({"alg": "RSA-OAEP-256", "value": text}));
        post.send(network).await?.bytes("/value", &BASE64_URL_SAFE_NO_PAD)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_hosts_of_the_configured_cloud_get_a_token() {
        let (public, china) = (Azure::default(), Azure { cloud: AzureCloud::China, ..Azure::default() });
        assert_eq!(registry(&public, "acme.azurecr.io").unwrap(), "https://acme.azurecr.io");
        assert_eq!(registry(&china, "acme.azurecr.cn").unwrap(), "https://acme.azurecr.cn");
        for host in ["acme.azurecr.cn", "acme.azurecr.io.example", "acmeazurecr.io", "acme.azurecr.io:8443"] {
            assert_eq!(registry(&public, host), None, "{host}");
        }
        let resource = |vault| Key::new(&public, vault, "k", "1").map(|key| key.resource).ok();
        assert_eq!(resource("https://acme.vault.azure.net/"), Some("vault.azure.net"));
        assert_eq!(resource("https://acme.managedhsm.azure.net"), Some("managedhsm.azure.net"));
        for vault in
            ["http://acme.vault.azure.net", "https://acme.vault.azure.cn", "https://a.example/.vault.azure.net"]
        {
            assert_eq!(resource(vault), None, "{vault}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_text_leads_a_token_elsewhere(vault in r"https://[a@/#?\\:.]{1,2}\.vault\.azure\.net[/@.a]?", name in r"[a./?%#]{1,2}") {
            if let Ok(key) = Key::new(&Azure::default(), &vault, &name, "1") {
                let url: reqwest::Url = key.url.parse().unwrap();
                prop_assert!(url.host_str().unwrap().ends_with(".vault.azure.net"));
                prop_assert_eq!(url.path(), format!("/keys/{name}/1/decrypt"));
            }
        }
    }
}
