//! Writes a prepared change.

use davit_api::{InstallValues, PackageInstall, Reference};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ObjectMeta, Patch, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::Change;
use crate::created;
use crate::error::{Attempt, Error, Result, Tolerate};
use crate::session::{FIELD_MANAGER, Session, patch_params};
use crate::subject::Subject;

fn post_params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) }
}

impl Change {
    fn secrets(&self) -> impl Iterator<Item = Secret> {
        let Subject { namespace, name: install, .. } = &self.before;
        self.new_values.iter().cloned().map(|(name, data)| Secret {
            metadata: ObjectMeta {
                name: Some(name),
                namespace: Some(namespace.clone()),
                labels: Some(created::labels(namespace, install)),
                ..ObjectMeta::default()
            },
            data: Some(data.into_iter().map(|(key, value)| (key, ByteString(value))).collect()),
            ..Secret::default()
        })
    }

    /// Of a new install that has only its secret values so far. They get a Secret with a lasting name, and `plain` ones
    /// go inline.
    #[must_use]
    pub fn for_git(mut self, plain: Value) -> Self {
        let (name, values) = (format!("{}-values", self.before.name), &mut self.install.spec.values);
        self.new_values.iter_mut().for_each(|(secret, _)| secret.clone_from(&name));
        values.iter_mut().flat_map(|it| &mut it.secret_ref).for_each(|secret| secret.name.clone_from(&name));
        if plain != json!({}) {
            values.insert(0, InstallValues { inline: Some(plain), ..InstallValues::default() });
        }
        self
    }

    /// The values Secret, if there is a new one, and the install.
    pub fn manifests(&self) -> Vec<Value> {
        let ObjectMeta { name, namespace, labels, annotations, .. } = self.install.metadata.clone();
        let metadata = ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() };
        let mut install = PackageInstall { metadata, spec: self.install.spec.clone(), status: None };
        // It was for one rollback, and has no place in a file.
        install.spec.change.rollback_from_run = None;
        self.secrets().map(|secret| json!(secret)).chain([json!(install)]).collect()
    }
}

/// The JSON Patch that makes the map at `path` `new` of `old`. A merge patch would drop each `null` from inline values.
fn operations(path: &str, old: &Value, new: &Value) -> Vec<Value> {
    let [old, new] = [old, new].map(|spec| spec.as_object().cloned().unwrap_or_default());
    let place = |key: &str| format!("{path}/{}", key.replace('/', "~1"));
    let dropped = old.keys().filter(|key| !new.contains_key(*key));
    let dropped = dropped.map(|key| json!({"op": "remove", "path": place(key)}));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    dropped.chain(changed.map(|(key, value)| json!({"op": "add", "path": place(key), "value": value}))).collect()
}

impl Session {
    /// Whether it is known to be missing.
    pub async fn lacks_namespace(&self) -> Result<bool> {
        let found = Api::<Namespace>::all(self.client.clone()).get(&self.namespace).await;
        match found.to(format!("read Namespace {}", self.namespace)).unless(&[403]) {
            Err(error) if error.is(404) => Ok(true),
            other => other.map(|_| false),
        }
    }

    pub async fn create_namespace(&self) -> Result<()> {
        self.ensure_namespace(&self.namespace).await
    }

    pub(crate) async fn ensure_namespace(&self, name: &str) -> Result<()> {
        let namespace = Namespace {
            metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
            ..Namespace::default()
        };
        let created = Api::all(self.client.clone()).create(&post_params(false), &namespace).await;
        created.to(format!("create Namespace {name}")).unless(&[409]).map(drop)
    }

    /// With `dry_run`, the server only checks it.
    pub async fn write(&self, change: &Change, dry_run: bool) -> Result<()> {
        for secret in change.secrets() {
            let created = self.api(&self.namespace)?.create(&post_params(dry_run), &secret).await;
            created.to(format!("create Secret {}", secret.name_any()))?;
        }
        match &change.before.install {
            Some(old) if !change.changes_spec() && old.annotations() == change.install.annotations() => Ok(()),
            Some(old) => {
                let write = async |version: Value| {
                    let mut patch =
                        vec![json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version})];
                    patch.extend(operations("/spec", &json!(old.spec), &json!(change.install.spec)));
                    let (before, after) = (json!(old.annotations()), json!(change.install.annotations()));
                    if old.annotations().is_empty() && before != after {
                        patch.push(json!({"op": "add", "path": "/metadata/annotations", "value": {}}));
                    }
                    patch.extend(operations("/metadata/annotations", &before, &after));
                    let (api, name) = (self.api::<PackageInstall>(&self.namespace)?, &change.before.name);
                    let patch = Patch::<()>::Json(serde_json::from_value(patch.into())?);
                    api.patch(name, &patch_params(dry_run), &patch)
                        .await
                        .to(format!("change {}", change.before))
                        .map(drop)
                };
                self.as_seen(&change.before, write).await
            }
            None => {
                let created = self.api(&self.namespace)?.create(&post_params(dry_run), &change.install).await;
                created.to(format!("create PackageInstall {}", change.before.name)).map(drop)
            }
        }
    }

    /// Ties the values Secret in use to the install, and deletes earlier ones once neither it nor its App reads them.
    pub async fn tidy_values(&self, name: &str) -> Result<()> {
        // Listed first, so that a Secret which another command has just put to use counts as used.
        let secrets = self.created_of_kind("Secret", name).await?;
        let Subject { install, app, .. } = self.subject(name).await?;
        let install = install.ok_or_else(|| Error::new(format!("PackageInstall {name} is gone")))?;
        let mut used = app.map(|app| app.spec.references()).unwrap_or_default();
        used.extend(
            install.spec.values.iter().flat_map(|it| &it.secret_ref).map(|it| Reference::Secret(it.name.clone())),
        );
        for secret in secrets {
            let (name, is_owned) = (secret.object.name_any(), !secret.object.owner_references().is_empty());
            // One with no owner may be another command's, which is about to use it.
            match (used.contains(&Reference::Secret(name.clone())), is_owned) {
                (false, true) => self.delete_created(&secret).await?,
                (true, false) => {
                    let patch = json!({"metadata": {"ownerReferences": [install.owner_ref(&())]}});
                    self.merge::<Secret>(&self.namespace, &name, &patch, false).await.unless(&[404])?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
