//! Finds the sources whose SSH server kapp-controller never checked, and that davit will refuse.

use davit_api::{Content, Reference};
use davit_pipeline::config;
use kube::ResourceExt;
use serde_json::Value;

use super::title::title;
use super::{Finding, Migration};
use crate::error::{Result, Tolerate};
use crate::session::Session;

impl Session {
    /// None of these stops the move: what such an App deployed stays as it is until the key is added.
    pub(super) async fn missing_host_keys(
        &self,
        migration: &Migration,
        config: Option<&Content>,
    ) -> Result<Vec<Finding>> {
        let cluster_wide = text(config, "sshKnownHosts");
        let mut findings = Vec::new();
        for resource in &migration.resources {
            let fetch = &resource["spec"]["fetch"];
            let steps = fetch.as_array().map_or(std::slice::from_ref(fetch), Vec::as_slice);
            for git in steps.iter().map(|step| &step["git"]).filter(|git| git.is_object()) {
                let secret = self.secret_of(resource, git).await?;
                let lines = format!("{}\n{cluster_wide}", text(secret.as_ref(), "ssh-knownhosts"));
                let has_key = !text(secret.as_ref(), "ssh-privatekey").is_empty();
                let host = match davit_fetch::unknown_ssh_host(git["url"].as_str().unwrap_or_default(), &lines) {
                    Some(host) => host,
                    None if has_key && lines.trim().is_empty() => "any submodule that uses SSH".to_owned(),
                    None => continue,
                };
                let message = format!(
                    "{}: its fetch will fail without the SSH host key of {host}; add that to ssh-knownhosts in its Secret, or to sshKnownHosts in {}",
                    title(resource),
                    config::NAME
                );
                findings.push(Finding { blocks: false, message });
            }
        }
        Ok(findings)
    }

    /// The configuration that davit will run with: its own, or else the one that the move copies.
    pub(super) async fn config_after(&self, migration: &Migration) -> Result<Option<Content>> {
        let mut config = self.controller_config().await?;
        if let Some(namespace) = migration.deployment.as_ref().and_then(ResourceExt::namespace) {
            for reference in [Reference::Secret(config::NAME.into()), Reference::ConfigMap(config::NAME.into())] {
                if config.is_none() {
                    config = self.content(&namespace, &reference).await.unless(&[403])?.flatten();
                }
            }
        }
        Ok(config)
    }

    async fn secret_of(&self, resource: &Value, git: &Value) -> Result<Option<Content>> {
        let name = git["secretRef"]["name"].as_str().filter(|name| !name.is_empty());
        let Some((namespace, name)) = resource["metadata"]["namespace"].as_str().zip(name) else { return Ok(None) };
        Ok(self.content(namespace, &Reference::Secret(name.to_owned())).await.unless(&[403])?.flatten())
    }
}

pub(super) fn text(content: Option<&Content>, key: &str) -> String {
    let value = content.and_then(|content| content.data.get(key)).map_or(&[][..], Vec::as_slice);
    davit_yaml::without_bom(&String::from_utf8_lossy(value)).to_owned()
}
