//! Vault and OpenBao: the Kubernetes or JWT login, and the transit engine.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::BASE64_STANDARD_NO_PAD;
use davit_api::WorkloadAccount;
use futures::future::BoxFuture;
use serde_json::json;

use super::config::Vault;
use super::request::Post;
use super::{Provider, Token, annotation, is_segment, not_annotated};
use crate::error::Cause;
use crate::net::Network;

pub(super) const ROLE: &str = "vault.hashicorp.com/role";

fn post<'a>(server: &Vault, path: &str) -> Result<Post<'a>, Cause> {
    // A Vault proxy may insist on this header.
    let post = Post::to(&format!("{}/v1/{path}", server.address))?.header("x-vault-request", "true")?;
    server.namespace.iter().try_fold(post, |post, namespace| post.header("x-vault-namespace", namespace))
}

#[derive(Hash)]
pub(super) struct Role {
    server: Vault,
    name: String,
}

impl Role {
    pub(super) fn new(server: &Vault, account: &WorkloadAccount) -> Result<Self, Cause> {
        let name = annotation(account, ROLE).ok_or_else(|| not_annotated(ROLE))?;
        Ok(Self { server: server.clone(), name: name.to_owned() })
    }
}

impl Provider for Role {
    fn audience(&self) -> &str {
        self.server.audience.as_deref().unwrap_or("vault")
    }

    fn exchange<'a>(&'a self, network: &'a Network, account_token: &'a str) -> BoxFuture<'a, Result<Token, Cause>> {
        Box::pin(async move {
            let mount = self.server.auth_path.as_deref().unwrap_or("kubernetes").trim_matches('/');
            let login = post(&self.server, &format!("auth/{mount}/login"))?.hiding(account_token);
            let answer = login.json(&json!({"role": self.name, "jwt": account_token})).send(network).await?;
            // A lease of zero never ends.
            let lifetime = Some(answer.seconds("/auth/lease_duration")?).filter(|it| !it.is_zero());
            let secret = answer.string("/auth/client_token")?;
            Ok(Token { secret, lifetime: lifetime.unwrap_or(Duration::MAX), ..Token::default() })
        })
    }
}

pub(super) struct Key<'a> {
    pub(super) server: &'a Vault,
    path: String,
}

impl<'a> Key<'a> {
    /// `address` only picks one of `servers`.
    pub(super) fn new(servers: &'a [Vault], address: &str, engine: &str, name: &str) -> Result<Self, Cause> {
        let is_alias = |alias: &String| alias.trim_end_matches('/') == address.trim_end_matches('/');
        let server = servers.iter().find(|server| server.address.is(address) || server.aliases.iter().any(is_alias));
        let unlisted = || Cause::Refused("workloadIdentity in the controller's config lists no such Vault".into());
        let (server, engine) = (server.ok_or_else(unlisted)?, engine.trim_matches('/'));
        // Under these, a POST would change Vault itself. The path may start with a namespace.
        let is_reserved = |segment| matches!(segment, "sys" | "auth" | "identity" | "cubbyhole");
        if !engine.split('/').chain([name]).all(is_segment) || engine.split('/').any(is_reserved) {
            return Err(Cause::Invalid("the engine's path or the key's name is not valid".into()));
        }
        Ok(Self { server, path: format!("{engine}/decrypt/{name}") })
    }

    pub(super) async fn decrypt(&self, network: &Network, token: Arc<Token>, text: &str) -> Result<Vec<u8>, Cause> {
        let post = post(self.server, &self.path)?.hiding(&token.secret).header("x-vault-token", &token.secret)?;
        post.json(&json!({"ciphertext": text})).send(network).await?.bytes("/data/plaintext", &BASE64_STANDARD_NO_PAD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::IdentityConfig;

    #[test]
    fn a_file_picks_only_a_listed_server_and_a_transit_path() {
        let yaml = "vault: [{address: 'https://vault.example:8200/', aliases: ['http://localhost:8200']}]";
        let servers = IdentityConfig::parse(yaml).unwrap().vault;
        let url = |address, engine, name| {
            let key = Key::new(&servers, address, engine, name).ok()?;
            Some(post(key.server, &key.path).unwrap().url().to_string())
        };
        for address in ["https://vault.example:8200", "https://VAULT.example:8200/", "http://localhost:8200/"] {
            assert_eq!(url(address, "team/sops", "k").unwrap(), "https://vault.example:8200/v1/team/sops/decrypt/k");
        }
        for address in ["https://vault.example", "https://vault.example:8200@other.example", ""] {
            assert_eq!(url(address, "sops", "k"), None, "{address}");
        }
        for (engine, name) in [
            ("sys/policy", "k"),
            ("team/sys/policy", "k"),
            ("sops/..", "k"),
            ("sops?", "k"),
            ("", "k"),
            ("sops", "../keys/k"),
        ] {
            assert_eq!(url("https://vault.example:8200", engine, name), None, "{engine} {name}");
        }
    }
}
