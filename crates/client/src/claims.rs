//! The PersistentVolumeClaims that a StatefulSet made, which outlive it.

use davit_deploy::{ObjectRef, PlannedRemoval};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use kube::api::ListParams;

use crate::error::Result;
use crate::session::Session;

/// Kubernetes calls each `<template>-<set>-<ordinal>`. Those of Pods that were scaled away count too.
fn is_made_by(claim: &str, set: &StatefulSet) -> bool {
    let mut templates = set.spec.iter().flat_map(|spec| &spec.volume_claim_templates).flatten();
    templates.any(|template| {
        let ordinal = claim.strip_prefix(&format!("{}-{}-", template.name_any(), set.name_any()));
        ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
    })
}

impl Session {
    /// Each as `NAMESPACE/NAME`, with those that the deletion orphans.
    pub(crate) async fn claims_left(&self, planned: &[PlannedRemoval]) -> Result<Vec<String>> {
        let (mut deleted, mut left) = (Vec::new(), Vec::new());
        for removal in planned {
            match removal {
                PlannedRemoval::Delete(object) => deleted.push(object),
                PlannedRemoval::Orphan(orphan) if orphan.object.kind == "PersistentVolumeClaim" => {
                    left.push(format!("{}/{}", orphan.object.namespace, orphan.object.name));
                }
                PlannedRemoval::Orphan(_) => {}
            }
        }
        let goes = |kind: &str, namespace: &str, name: &str| {
            deleted.iter().any(|it| (&*it.kind, &*it.namespace, &*it.name) == (kind, namespace, name))
        };
        let sets = deleted.iter().filter(|it| (&*it.group, &*it.kind) == ("apps", "StatefulSet"));
        for ObjectRef { namespace, name, .. } in sets.filter(|set| !goes("Namespace", "", &set.namespace)) {
            let Some(set) = self.get::<StatefulSet>(namespace, name).await? else { continue };
            for claim in self.list::<PersistentVolumeClaim>(Some(namespace), ListParams::default()).await? {
                // Under the policy `whenDeleted: Delete`, the set owns its claims.
                let is_owned =
                    claim.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref());
                let claim = claim.name_any();
                if is_made_by(&claim, &set) && !is_owned && !goes("PersistentVolumeClaim", namespace, &claim) {
                    left.push(format!("{namespace}/{claim}"));
                }
            }
        }
        left.sort();
        left.dedup();
        Ok(left)
    }
}
