//! A copy of all that kapp-controller knows.

use std::io::Write;
use std::path::{Path, PathBuf};

use davit_pipeline::config;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ApiResource;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Migration, STORAGE_CRD, STORAGE_GROUP};
use crate::error::{Attempt, Error, Result, Tolerate};
use crate::session::Session;

impl Session {
    /// Writes a new file in `directory`, whole or not at all, that only the user can read.
    pub async fn back_up(&self, migration: &Migration, directory: &Path) -> Result<PathBuf> {
        let mut items = Vec::new();
        let storage = [STORAGE_CRD.to_owned(), format!("internalpackagemetadatas.{STORAGE_GROUP}")];
        for name in davit_api::crds().iter().map(ResourceExt::name_any).chain(storage) {
            let crd = Api::<CustomResourceDefinition>::all(self.client.clone()).get(&name).await;
            items.extend(crd.to(format!("read CRD {name}")).unless(&[404])?.map(|crd| json!(crd)));
        }
        items.extend(migration.api_service.iter().map(|it| json!(it)));
        if let Some(deployment) = &migration.deployment {
            let namespace = deployment.namespace().unwrap_or_default();
            items.push(json!(deployment));
            items.extend(self.get::<Secret>(&namespace, config::NAME).await?.map(|it| json!(it)));
            items.extend(self.get::<ConfigMap>(&namespace, config::NAME).await?.map(|it| json!(it)));
        }
        items.extend(self.everywhere(&ApiResource::erase::<ConfigMap>(&()), "kapp.k14s.io/is-app").await?);
        items.extend(migration.stored.iter().chain(&migration.resources).cloned());
        for metadata in items.iter_mut().filter_map(|item| item["metadata"].as_object_mut()) {
            metadata.remove("managedFields");
        }
        let text = serde_json::to_vec_pretty(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        let now = k8s_openapi::jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let path = directory.join(format!("kapp-controller-backup-{now}.json"));
        let written = tempfile::NamedTempFile::new_in(directory).and_then(|mut file| {
            file.write_all(&text)?;
            file.as_file().sync_all()?;
            Ok(file.persist_noclobber(&path)?)
        });
        written.map_err(|error| {
            Error::new(format!("cannot write a backup in {}: {}", directory.display(), error.kind()))
        })?;
        Ok(path)
    }
}
