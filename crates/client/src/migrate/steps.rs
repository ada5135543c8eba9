//! The writes of a move, in order. Removing the APIService comes last, as that lets davit start.

use std::time::Duration;

use davit_pipeline::config;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::core::Selector;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::packages::{self, GROUP, KINDS, SIDE_DOOR};
use super::{API_SERVICE, COPIED, Migration, STORAGE_CRD};
use crate::error::{Attempt, Error, Result, Tolerate};
use crate::session::{FIELD_MANAGER, Kind, Session, checked, patch_params};

const REPLICAS_BEFORE: &str = "davit.dev/replicas-before-migration";

async fn until(what: &str, patience: Duration, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let waiting = async {
        while !holds().await? {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        Ok(())
    };
    tokio::time::timeout(patience, waiting).await.map_err(|_| Error::new(format!("timed out waiting for {what}")))?
}

impl Session {
    /// `patience` is for each wait. `tell` hears of each step as it starts.
    pub async fn migrate(&self, migration: &Migration, patience: Duration, tell: impl Fn(&str)) -> Result<()> {
        if let Some(deployment) = &migration.deployment {
            tell("Stopping kapp-controller");
            self.stop(deployment, patience).await?;
            tell("Copying its configuration");
            self.copy_config(&deployment.namespace().unwrap_or_default()).await?;
        }
        tell("Applying davit's CRDs");
        self.apply_crds(true).await?;
        self.protect().await?;
        self.await_served(SIDE_DOOR, patience).await?;
        tell("Copying the Packages");
        self.copy_packages().await?;
        self.apply_crds(false).await?;
        let copied = json!({"metadata": {"annotations": {COPIED: "true"}}});
        self.crds().patch(STORAGE_CRD, &patch_params(false), &Patch::Merge(copied)).await.to("record the copy")?;
        tell("Removing the APIService");
        if self.aggregated_api().await?.is_some() {
            let deleted =
                Api::<APIService>::all(self.client.clone()).delete(API_SERVICE, &DeleteParams::default()).await;
            deleted.to(format!("delete APIService {API_SERVICE}")).unless(&[404])?;
        }
        self.await_served("v1alpha1", patience).await
    }

    fn crds(&self) -> Api<CustomResourceDefinition> {
        Api::all(self.client.clone())
    }

    async fn stop(&self, deployment: &Deployment, patience: Duration) -> Result<()> {
        let (namespace, spec) =
            (deployment.namespace().unwrap_or_default(), deployment.spec.clone().unwrap_or_default());
        if spec.replicas != Some(0) {
            let annotations = json!({REPLICAS_BEFORE: spec.replicas.unwrap_or(1).to_string()});
            let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": 0}});
            self.merge::<Deployment>(&namespace, &deployment.name_any(), &patch, false).await?;
        }
        let params = ListParams::default().labels_from(&Selector::try_from(spec.selector).map_err(Error::new)?);
        let has_ended =
            |pod: &Pod| matches!(pod.status.as_ref().and_then(|it| it.phase.as_deref()), Some("Failed" | "Succeeded"));
        let stopped = async || Ok(self.list::<Pod>(Some(&namespace), params.clone()).await?.iter().all(has_ended));
        until("kapp-controller's Pods to go", patience, stopped).await
    }

    /// Unless davit has a configuration of its own.
    async fn copy_config(&self, from: &str) -> Result<()> {
        let to = &self.connection.system_namespace;
        if self.controller_config().await?.is_some() {
            return Ok(());
        }
        let metadata = ObjectMeta { name: Some(config::NAME.into()), ..ObjectMeta::default() };
        match (self.get::<Secret>(from, config::NAME).await?, self.get::<ConfigMap>(from, config::NAME).await?) {
            (Some(secret), _) => self.create_in(to, &Secret { metadata, ..secret }).await,
            (None, Some(map)) => self.create_in(to, &ConfigMap { metadata, ..map }).await,
            (None, None) => Ok(()),
        }
    }

    async fn create_in<K: Kind + serde::Serialize>(&self, namespace: &str, object: &K) -> Result<()> {
        self.ensure_namespace(namespace).await?;
        let created = self.api(namespace)?.create(&PostParams::default(), object).await;
        created.to(format!("create {} {namespace}/{}", K::kind(&()), config::NAME)).map(drop)
    }

    async fn apply_crds(&self, with_side_door: bool) -> Result<()> {
        for mut crd in davit_api::crds() {
            if with_side_door && crd.spec.group == GROUP {
                let mut door = crd.spec.versions.first().cloned().unwrap_or_default();
                (door.name, door.storage) = (SIDE_DOOR.to_owned(), false);
                crd.spec.versions.push(door);
            }
            let (name, params) = (crd.name_any(), PatchParams::apply(FIELD_MANAGER).force());
            self.crds().patch(&name, &params, &Patch::Apply(&crd)).await.to(format!("apply CRD {name}"))?;
        }
        Ok(())
    }

    /// Has `kapp delete` of kapp-controller's release leave what davit now uses.
    async fn protect(&self) -> Result<()> {
        let orphan = Patch::Merge(json!({"metadata": {"annotations": {"kapp.k14s.io/delete-strategy": "orphan"}}}));
        for name in davit_api::crds().iter().map(ResourceExt::name_any) {
            self.crds().patch(&name, &patch_params(false), &orphan).await.to(format!("annotate CRD {name}"))?;
        }
        let global = checked(&self.setup().await?.settings.global_namespace)?;
        let annotated = Api::<Namespace>::all(self.client.clone()).patch(global, &patch_params(false), &orphan).await;
        annotated.to(format!("annotate Namespace {global}")).unless(&[404]).map(drop)
    }

    async fn await_served(&self, version: &str, patience: Duration) -> Result<()> {
        for kind in KINDS {
            let api = Api::<DynamicObject>::all_with(self.client.clone(), &packages::resource(version, kind));
            let is_served = async || Ok(api.list(&ListParams::default().limit(1)).await.is_ok());
            until(&format!("the cluster to serve {kind} in {GROUP}/{version}"), patience, is_served).await?;
        }
        Ok(())
    }
}
