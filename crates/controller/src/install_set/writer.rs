//! Writes one target's install and its copy of the values, as the set's account.

use davit_api::{InstallSet, PackageInstall};
use davit_model::names::is_object_name;
use davit_model::revision::last_success;
use davit_model::rollout::{Member, Record, Snapshot, Target};
use davit_model::{Failure, status_code};
use davit_runtime::Key;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};

use super::members::key_of;
use super::revisions::secret_data;
use crate::context::Context;

const FIELD_MANAGER: &str = "davit-install-set";

pub(super) struct Writer<'a> {
    pub context: &'a Context,
    pub set: &'a InstallSet,
    pub account: Client,
    pub goes_back: bool,
}

impl Writer<'_> {
    pub async fn write(
        &self,
        target: &Target,
        live: Option<&PackageInstall>,
        revision: &str,
        snapshot: &Snapshot,
    ) -> Result<(), Failure> {
        let (key, member) = (key_of(self.set, target), Member::new(self.set, snapshot, target)?);
        let mut install = live.cloned().unwrap_or_else(|| PackageInstall::new(&key.name, Default::default()));
        let earlier = Record::of(&install).unwrap_or_default();
        // As for `davit rollback`, so that the way back waits for no window and no approval.
        let app = if self.goes_back { self.context.apps.whole(&key).await? } else { None };
        let last_run = app.and_then(|app| Some(last_success(&app.status.as_ref()?.revisions)?.run));
        member.write_to(&mut install, self.set, revision, last_run);
        install.status = None;
        let copy = member.values_copy(snapshot).map(|(name, data)| Secret {
            metadata: ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() },
            data: secret_data(data),
            ..Secret::default()
        });
        let written = match live {
            Some(_) => self.replace(&key, &install, copy.as_ref()).await,
            None => self.create(&key, &install, copy.as_ref()).await,
        };
        match written {
            Ok(()) => self.delete_old_copies(&key, &install, earlier.copies).await,
            // The watch is about to bring the newer install.
            Err(error) if status_code(&error) == Some(409) => {}
            Err(error) => return Err(Failure::request(format!("write install {key}"), &error)),
        }
        Ok(())
    }

    fn installs(&self, key: &Key) -> Api<PackageInstall> {
        Api::namespaced(self.account.clone(), &key.namespace)
    }

    fn secrets(&self, key: &Key) -> Api<Secret> {
        Api::namespaced(self.account.clone(), &key.namespace)
    }

    /// The values go first, or the install would fail for want of them. A dry run keeps them from where it is refused.
    async fn create(&self, key: &Key, install: &PackageInstall, copy: Option<&Secret>) -> kube::Result<()> {
        if copy.is_some() {
            self.installs(key).create(&params(true), install).await?;
        }
        self.write_copy(key, copy, install).await?;
        let created = self.installs(key).create(&params(false), install).await?;
        self.context.installs.observed(created.clone());
        self.write_copy(key, copy, &created).await
    }

    async fn replace(&self, key: &Key, install: &PackageInstall, copy: Option<&Secret>) -> kube::Result<()> {
        self.write_copy(key, copy, install).await?;
        self.context.installs.observed(self.installs(key).replace(&key.name, &params(false), install).await?);
        Ok(())
    }

    /// `install` owns it, once that has a uid.
    async fn write_copy(&self, key: &Key, copy: Option<&Secret>, install: &PackageInstall) -> kube::Result<()> {
        let Some(mut copy) = copy.cloned() else { return Ok(()) };
        copy.metadata.owner_references = install.owner_ref(&()).map(|owner| vec![owner]);
        let (name, params) = (copy.name_any(), PatchParams::apply(FIELD_MANAGER).force());
        self.secrets(key).patch(&name, &params, &Patch::Apply(copy)).await.map(drop)
    }

    /// Whoever may edit the install could have chosen these names, so only a Secret that it owns is deleted.
    async fn delete_old_copies(&self, key: &Key, install: &PackageInstall, mut names: Vec<String>) {
        let (kept, secrets) = (Record::of(install).unwrap_or_default().copies, self.secrets(key));
        names.retain(|name| !kept.contains(name) && is_object_name(name));
        for name in names {
            let owners = secrets.get(&name).await.ok().and_then(|copy| copy.metadata.owner_references);
            let is_owned = owners.into_iter().flatten().any(|owner| Some(owner.uid) == install.metadata.uid);
            if is_owned {
                // If this fails, it goes with the install.
                let _ = secrets.delete(&name, &DeleteParams::default()).await;
            }
        }
    }
}

fn params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) }
}
