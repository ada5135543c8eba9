//! The key `workloadIdentity` of the controller's config. It is the only source of audiences and of addresses.

use std::fmt;

use reqwest::Url;
use serde::Deserialize;

use super::{aws, gcp, is_segment};
use crate::net::{host_of, is_loopback};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IdentityConfig {
    pub(super) aws: Aws,
    pub(super) gcp: Gcp,
    pub(super) azure: Azure,
    pub(super) vault: Vec<Vault>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Aws {
    pub(super) audience: Option<String>,
    pub(super) sts_endpoint: Option<Endpoint>,
    pub(super) ecr_endpoint: Option<Endpoint>,
    pub(super) kms_endpoint: Option<Endpoint>,
    pub(super) registries: Vec<AwsRegistry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AwsRegistry {
    pub(super) url: Endpoint,
    pub(super) region: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Gcp {
    pub(super) cluster: Option<String>,
    pub(super) provider: Option<String>,
    pub(super) sts_endpoint: Option<Endpoint>,
    pub(super) iam_endpoint: Option<Endpoint>,
    pub(super) kms_endpoint: Option<Endpoint>,
    pub(super) registries: Vec<Endpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Azure {
    pub(super) cloud: AzureCloud,
    pub(super) tenant_id: Option<String>,
    pub(super) audience: Option<String>,
    pub(super) authority: Option<Endpoint>,
    pub(super) registries: Vec<Endpoint>,
    pub(super) key_vaults: Vec<Endpoint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum AzureCloud {
    #[default]
    Public,
    #[serde(rename = "USGovernment")]
    UsGovernment,
    China,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Vault {
    pub(super) address: Endpoint,
    /// Other addresses by which files name this server. Nothing is sent to them.
    #[serde(default)]
    pub(super) aliases: Vec<String>,
    pub(super) auth_path: Option<String>,
    pub(super) audience: Option<String>,
    pub(super) namespace: Option<String>,
}

/// A URL that tokens may be sent to, with no slash at its end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Endpoint(String);

const ENDPOINT_RULE: &str = "must be an https URL with no login or query";

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url: Url = text.trim().parse().map_err(|_| ENDPOINT_RULE)?;
        let is_private = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url));
        let has_more = !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some();
        (is_private && !has_more).then(|| Self(url.as_str().trim_end_matches('/').to_owned())).ok_or(ENDPOINT_RULE)
    }
}

impl Endpoint {
    pub(super) fn or(given: Option<&Self>, default: &str) -> String {
        given.map_or(default, |given| &given.0).to_owned()
    }

    /// Whether this is the registry that an image's name calls `host`.
    pub(super) fn is_at(&self, host: &str) -> bool {
        self.0.parse().is_ok_and(|url| host_of(&url).eq_ignore_ascii_case(host))
    }

    pub(super) fn is(&self, address: &str) -> bool {
        Self::try_from(address.to_owned()).is_ok_and(|other| other == *self)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl IdentityConfig {
    /// An error names the field, and never its value, which may come from a Secret.
    pub fn parse(yaml: &str) -> Result<Self, String> {
        let document: serde_json::Value = serde_saphyr::from_str(yaml).map_err(|_| "it is not valid YAML")?;
        let config: Option<Self> = serde_path_to_error::deserialize(document).map_err(|error| {
            let problem = error.inner().to_string();
            let is_quotable =
                problem == ENDPOINT_RULE || ["unknown field", "missing field"].iter().any(|it| problem.starts_with(it));
            format!("{}: {}", error.path(), if is_quotable { &problem } else { "is not a valid value" })
        })?;
        let config = config.unwrap_or_default();
        config.check().map(|()| config).map_err(Into::into)
    }

    fn check(&self) -> Result<(), &'static str> {
        let Self { aws, gcp, azure, vault } = self;
        let is_path = |path: &Option<String>| path.iter().all(|path| path.trim_matches('/').split('/').all(is_segment));
        let mut audiences = [&aws.audience, &azure.audience].into_iter().chain(vault.iter().map(|it| &it.audience));
        let rules = [
            (aws.registries.iter().all(|it| aws::is_region(&it.region)), "aws.registries: a region is not valid"),
            (gcp.cluster.is_none() || gcp.provider.is_none(), "gcp: set cluster or provider, not both"),
            (
                gcp.cluster.iter().all(|name| gcp::cluster_project(name).is_some()),
                "gcp.cluster: must be projects/ID/locations/LOCATION/clusters/NAME",
            ),
            (
                gcp.provider.iter().all(|name| gcp::is_provider(name)),
                "gcp.provider: must be projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME",
            ),
            (azure.tenant_id.iter().all(|id| is_segment(id)), "azure.tenantId: is not a tenant's id"),
            (vault.iter().all(|it| is_path(&it.auth_path)), "vault: an authPath is not a path"),
            (vault.iter().all(|it| is_path(&it.namespace)), "vault: a namespace is not a path"),
            // The API server would fill in its own audience, and the token would then be good for the cluster.
            (audiences.all(|it| it.as_ref().is_none_or(|it| !it.trim().is_empty())), "an audience is empty"),
        ];
        rules.into_iter().try_for_each(|(holds, rule)| holds.then_some(()).ok_or(rule))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_with_nothing_in_it_is_the_default() {
        for yaml in ["{}", "# none yet\r\n", "aws: {}\r\nvault: []\r\n"] {
            assert_eq!(IdentityConfig::parse(yaml), Ok(IdentityConfig::default()), "{yaml}");
        }
    }

    #[test]
    fn a_mistake_is_named_and_not_quoted() {
        for (yaml, field) in [
            ("aws: {stsEndpoint: 'http://hunter2.example'}", "aws.stsEndpoint: must be an https URL"),
            ("vault: [{address: 'https://a:hunter2@v.example'}]", "vault[0].address: must be an https URL"),
            ("vault: [{address: 'https://v.example', authPath: ../hunter2}]", "authPath"),
            ("vault: [{address: 'https://v.example', audience: ''}]", "an audience is empty"),
            ("vault: [{authPath: hunter2}]", "missing field `address`"),
            ("aws: {registries: [{url: 'https://r.example', region: hunter2}]}", "aws.registries"),
            ("azure: {cloud: hunter2}", "azure.cloud"),
            ("gcp: {cluster: hunter2}", "gcp.cluster"),
            ("gcp: {provider: hunter2}", "gcp.provider"),
            ("gcp: {clutser: hunter2}", "unknown field `clutser`"),
            ("{hunter2", "not valid YAML"),
        ] {
            let message = IdentityConfig::parse(yaml).unwrap_err();
            assert!(message.contains(field) && !message.contains("hunter2"), "{message}");
        }
    }
}
