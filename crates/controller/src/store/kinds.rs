//! How each of the controller's own kinds is indexed, and how much of it is kept.

use std::fmt::Debug;

use davit_api::{App, AppRun, AppRunStatus, Package, PackageInstall, PackageMetadata, PackageRepository, Phase};
use k8s_openapi::NamespaceResourceScope;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::repository::slim_metadata;

/// One of the controller's own kinds.
pub(crate) trait Stored:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// The keys for [`super::Store::indexed`].
    fn index_keys(&self) -> Vec<String> {
        Vec::new()
    }

    /// Drops what the controller never reads.
    fn slim(&mut self) {}

    /// Whether it may be kept as JSON between uses. What is read in bulk had better not be.
    fn may_be_packed(&self) -> bool {
        false
    }
}

impl Stored for App {
    fn index_keys(&self) -> Vec<String> {
        crate::dependencies::index_keys(self)
    }

    /// Only a settled App, so that the graph and the metrics know its state without decoding it.
    /// One with needs stays decoded too, as a change to an install reads every App that needs it.
    fn may_be_packed(&self) -> bool {
        let is_settled = self.status.as_ref().map(|status| &status.run.summary).is_some_and(|summary| {
            summary.observed_generation == self.metadata.generation
                && summary.phase() == Some(Phase::ReconcileSucceeded)
                && summary.condition("Drifted").is_none()
        });
        is_settled && self.metadata.deletion_timestamp.is_none() && self.index_keys().is_empty()
    }
}

impl Stored for AppRun {
    fn index_keys(&self) -> Vec<String> {
        self.metadata.owner_references.iter().flatten().map(|owner| owner.uid.clone()).collect()
    }

    fn slim(&mut self) {
        (self.metadata.labels, self.metadata.annotations, self.spec.sources) = Default::default();
        if let Some(status) = &mut self.status {
            let conditions = std::mem::take(&mut status.conditions);
            *status = AppRunStatus { conditions, count: status.count, ..Default::default() };
        }
    }

    fn may_be_packed(&self) -> bool {
        true
    }
}

impl Stored for PackageInstall {
    fn index_keys(&self) -> Vec<String> {
        self.spec.package_ref.iter().map(|package| package.ref_name.clone()).collect()
    }
}

impl Stored for Package {
    fn index_keys(&self) -> Vec<String> {
        vec![self.spec.ref_name.clone()]
    }

    fn slim(&mut self) {
        slim_metadata(&mut self.metadata, &self.spec);
        if let Some(schema) = self.spec.values_schema.as_mut().and_then(|schema| schema.open_api_v3.as_mut()) {
            *schema = schema.without_prose();
        }
        self.spec.release_notes = String::new();
    }
}

impl Stored for PackageMetadata {
    fn slim(&mut self) {
        slim_metadata(&mut self.metadata, &std::mem::take(&mut self.spec));
    }
}

impl Stored for PackageRepository {}
