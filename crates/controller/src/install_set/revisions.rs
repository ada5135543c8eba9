//! Keeps each revision that a rollout names in a Secret that the set owns.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{Reference, Rollout, SetRevision};
use davit_model::names::derived_name;
use davit_model::rollout::{Input, Snapshot, steer};
use davit_model::{Failure, status_code};
use davit_runtime::Raw;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::DeleteParams;

use super::Pass;
use crate::owned_secrets;

pub(super) fn secret_data(data: BTreeMap<String, Vec<u8>>) -> Option<BTreeMap<String, ByteString>> {
    Some(data.into_iter().map(|(key, content)| (key, ByteString(content))).collect())
}

impl Pass<'_> {
    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.context.client.clone(), &self.key.namespace)
    }

    fn secret_name(&self, id: &str) -> String {
        derived_name(&self.key.name, &format!("-revision-{id}"))
    }

    pub(super) async fn load_revisions(&mut self, rollout: &mut Rollout) -> Result<(), Failure> {
        for revision in rollout.revisions() {
            if !self.memory.snapshots.contains_key(&revision.id) {
                let secret = self.secrets().get_opt(&self.secret_name(&revision.id)).await;
                let secret = secret.map_err(|error| Failure::request("read a stored revision", &error))?;
                let data = secret.into_iter().flat_map(|it| it.data).flatten().map(|(key, content)| (key, content.0));
                let snapshot = Snapshot::read(data.collect(), revision);
                self.memory.snapshots.extend(snapshot.map(|snapshot| (revision.id.clone(), snapshot.into())));
            }
        }
        steer::forget_lost(rollout, |revision| !self.memory.snapshots.contains_key(&revision.id));
        Ok(())
    }

    /// The controller has read them, and would hand them to other namespaces or to a chart's repository.
    pub(super) async fn check_may_read(&self, references: &BTreeSet<Reference>) -> Result<(), Failure> {
        for reference in references {
            let (account, namespace) = (self.account().await?, &self.key.namespace);
            let read = match reference {
                Reference::Secret(name) => Api::<Raw<Secret>>::namespaced(account, namespace).get(name).await.map(drop),
                Reference::ConfigMap(name) => {
                    Api::<Raw<ConfigMap>>::namespaced(account, namespace).get(name).await.map(drop)
                }
            };
            read.map_err(|error| Failure::request(format!("read {reference}"), &error))?;
        }
        Ok(())
    }

    pub(super) async fn store_revision(
        &mut self,
        input: Input,
        rollout: Option<&Rollout>,
    ) -> Result<SetRevision, Failure> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(Failure::internal)?;
        let earlier = rollout.and_then(|rollout| self.memory.snapshots.get(&rollout.goal().id));
        let snapshot = Snapshot::new(input, random, earlier.map(|snapshot| &**snapshot));
        let (data, revision) = snapshot.write(steer::next_number(rollout));
        let metadata = owned_secrets::metadata(self.set, &self.secret_name(&revision.id));
        let secret = Secret { metadata, data: secret_data(data), immutable: Some(true), ..Secret::default() };
        let created = Raw::create(&self.context.client, &self.key.namespace, &secret).await;
        created.map_err(|error| Failure::request("store the revision", &error))?;
        self.memory.snapshots.insert(revision.id.clone(), snapshot.into());
        Ok(revision)
    }

    /// `rollout` must be the stored one. What a crash leaves behind goes with the set.
    pub(super) async fn delete_unnamed_revisions(&mut self, rollout: &Rollout) {
        let unnamed = self.memory.snapshots.keys().filter(|id| rollout.revisions().all(|it| it.id != **id));
        for id in unnamed.cloned().collect::<Vec<_>>() {
            let deleted = self.secrets().delete(&self.secret_name(&id), &DeleteParams::default()).await;
            if deleted.err().is_none_or(|error| status_code(&error) == Some(404)) {
                self.memory.snapshots.remove(&id);
            }
        }
    }
}
