//! The account, roles and bindings that give an install its rights.

use davit_fetch::Logins;
use davit_model::account::role_name;
use davit_model::rights::{Grants, RBAC_GROUP, Rights};
use davit_pipeline::rights;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::{Patch, PatchParams};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Change, account_name};
use crate::created;
use crate::error::{Attempt, Error, Result, Tolerate};
use crate::session::{FIELD_MANAGER, Session};

pub struct Rbac {
    namespace: String,
    install: String,
    account: String,
    rights: Rights,
    /// Whether it holds nothing that davit has not granted already.
    pub is_granted: bool,
    pub warnings: Vec<String>,
}

impl Rbac {
    /// Each rule with its namespace, or `None` for the whole cluster.
    pub fn rules(&self) -> impl Iterator<Item = (Option<&str>, PolicyRule)> {
        self.rights.iter().flat_map(|(scope, grants)| grants.rules().into_iter().map(|rule| (scope.as_deref(), rule)))
    }

    pub fn account(&self) -> &str {
        &self.account
    }

    fn role_name(&self) -> String {
        role_name(&self.namespace, &self.install)
    }

    pub fn manifests(&self) -> Vec<Value> {
        let labels = created::labels(&self.namespace, &self.install);
        let metadata = |name: &str, namespace: Option<&String>| {
            let mut metadata = json!({"name": name, "labels": labels});
            namespace.into_iter().for_each(|namespace| metadata["namespace"] = json!(namespace));
            metadata
        };
        let mut manifests = Vec::new();
        // With davit's label, the user's own account would be deleted with the install.
        if self.account == account_name(&self.install) {
            let account = metadata(&self.account, Some(&self.namespace));
            manifests.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account}));
        }
        let (name, version) = (self.role_name(), format!("{RBAC_GROUP}/v1"));
        for (namespace, grants) in &self.rights {
            let (kind, metadata) = (role_kind(namespace), metadata(&name, namespace.as_ref()));
            manifests.push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": grants.rules()}));
            manifests.push(json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": self.account, "namespace": self.namespace}],
            }));
        }
        manifests
    }
}

fn role_kind(namespace: &Option<String>) -> &'static str {
    if namespace.is_some() { "Role" } else { "ClusterRole" }
}

impl Session {
    pub(super) async fn has_created_account(&self, change: &Change) -> Result<bool> {
        let name = account_name(&change.before.name);
        if change.install.spec.service_account_name != name {
            return Ok(false);
        }
        let account = self.get::<ServiceAccount>(&self.namespace, &name).await.unless(&[403])?.flatten();
        Ok(account.is_some_and(|account| created::is_for(&account, &self.namespace, &change.before.name)))
    }

    /// Renders the package to see what it needs. Rights that davit gave earlier stay, as pruning and going back need them.
    pub async fn least_rights(&self, change: &Change, logins: Logins) -> Result<Rbac> {
        let pipeline = self.pipeline_with(logins).await?;
        let render = self.render(&pipeline, change).await?;
        let reads = [&change.far_providers[..], &change.install.spec.change.depends_on].concat();
        let mut rbac = Rbac {
            namespace: self.namespace.clone(),
            install: change.before.name.clone(),
            account: Some(change.install.spec.service_account_name.clone())
                .filter(|account| !account.is_empty())
                .unwrap_or_else(|| account_name(&change.before.name)),
            rights: rights::needs(&render.render, &render.app.spec, &render.target, &reads).await?.all(),
            is_granted: true,
            warnings: render.warnings,
        };
        rights::add_lookups(&mut rbac.rights, &render.lookups, &render.target).await?;
        let name = rbac.role_name();
        for (namespace, grants) in &mut rbac.rights {
            let role = self.created_api(role_kind(namespace), namespace.as_deref())?.get(&name).await;
            let role = role.to(format!("read role {name}")).unless(&[403, 404])?;
            let role = role.filter(|role| created::is_for(role, &self.namespace, &change.before.name));
            let rules = role.map(|role| Option::<Vec<PolicyRule>>::deserialize(&role.data["rules"])).transpose()?;
            let mut earlier = Grants::default();
            for rule in rules.iter().flatten().flatten() {
                earlier.add_rule(rule);
                grants.add_rule(rule);
            }
            rbac.is_granted &= earlier == *grants;
        }
        Ok(rbac)
    }

    /// Checks all of it first, so that a refusal leaves nothing behind.
    pub async fn grant(&self, rbac: &Rbac) -> Result<()> {
        let manifests = rbac.manifests();
        for dry_run in [true, false] {
            for manifest in &manifests {
                let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str);
                let (kind, name) = (text("/kind").unwrap_or_default(), text("/metadata/name").unwrap_or_default());
                let api = self.created_api(kind, text("/metadata/namespace"))?;
                if dry_run {
                    let existing = api.get(name).await.to(format!("read {kind} {name}")).unless(&[404])?;
                    if existing.is_some_and(|it| !created::is_for(&it, &rbac.namespace, &rbac.install)) {
                        return Err(Error::new(format!(
                            "{kind} {name} exists and davit did not create it; use --service-account, and --print-rbac to see what it needs"
                        )));
                    }
                }
                // The server looks up a binding's role, which a dry run has not stored.
                if !(dry_run && kind.ends_with("Binding")) {
                    let params = PatchParams { dry_run, ..PatchParams::apply(FIELD_MANAGER).force() };
                    api.patch(name, &params, &Patch::Apply(manifest)).await.to(format!("create {kind} {name}"))?;
                }
            }
        }
        Ok(())
    }
}
