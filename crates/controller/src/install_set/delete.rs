//! Deletes a set's installs, last stage first, unless they are to be left.

use std::collections::HashMap;

use davit_model::Failure;
use davit_model::conditions::SyncState;
use davit_model::rollout::{stage_of, stages};
use davit_runtime::Key;
use k8s_openapi::api::core::v1::Secret;
use kube::core::PartialObjectMeta;
use kube::{Api, ResourceExt};

use super::Pass;
use crate::uninstall::{self, Deletion};
use crate::{finalizer, owned_secrets};

const ORPHAN: &str = "orphan";

impl Pass<'_> {
    pub(super) async fn delete(&mut self) -> Result<(), Failure> {
        let (context, set) = (self.context, self.set);
        if !finalizer::has(set, finalizer::SET) {
            return Ok(());
        }
        let installs = self.own_installs();
        let stage_by_install: HashMap<_, _> = match installs.is_empty() {
            true => HashMap::new(),
            false if uninstall::examine(&context.client, &context.sets, set).await? != Deletion::Wanted => {
                return Ok(());
            }
            false if self.is_orphaning().await? => return self.release().await,
            false => {
                self.targets().await?.iter().map(|it| (it.install(set), stage_of(&set.spec, &it.labels))).collect()
            }
        };
        // One whose target no longer matches goes with the last stage.
        let stage =
            |key: Key| stage_by_install.get(&(key.namespace, key.name)).copied().unwrap_or(set.spec.stages.len());
        let Some(last) = installs.iter().map(|install| stage(Key::of(&**install))).max() else {
            return self.release().await;
        };
        let due: Vec<_> = installs.iter().filter(|install| stage(Key::of(&***install)) == last).cloned().collect();
        self.delete_members(&due).await?;
        let name = stages(&set.spec).swap_remove(last).name;
        let first = due.first().map(|install| Key::of(&**install).to_string()).unwrap_or_default();
        let message = format!("waiting for the installs of stage {name}, such as {first}; {} are left", installs.len());
        self.status.stage = name;
        self.report(SyncState::Deleting(message)).await
    }

    /// The garbage collector may have removed its finalizer already. Before that, it disowns the stored revisions.
    async fn is_orphaning(&self) -> Result<bool, Failure> {
        if self.context.sets.get(self.key).is_some_and(|latest| finalizer::has(&*latest, ORPHAN)) {
            return Ok(true);
        }
        let secrets = Api::<PartialObjectMeta<Secret>>::namespaced(self.context.client.clone(), &self.key.namespace);
        let stored = secrets.list(&owned_secrets::selector(self.set)).await;
        let stored = stored.map_err(|error| Failure::request("list the stored revisions", &error))?;
        Ok(stored.items.iter().any(|secret| secret.owner_references().is_empty()))
    }

    /// In this order, as the revisions are what tells a restarted controller to leave the installs.
    async fn release(&self) -> Result<(), Failure> {
        finalizer::remove(&self.context.sets, self.set, finalizer::SET).await?;
        owned_secrets::delete_all(&self.context.client, self.set).await;
        Ok(())
    }
}
