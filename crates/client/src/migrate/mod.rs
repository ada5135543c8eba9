//! Moves a cluster from kapp-controller. Each step can be repeated, and the cluster itself shows how far it has come.

mod backup;
mod charts;
mod checks;
mod defaults;
mod helm;
mod host_keys;
mod packages;
mod plain_http;
mod steps;
mod title;

use davit_api::{App, PackageInstall, PackageRepository};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

pub use self::checks::Finding;
pub use self::helm::{Adoption, AdoptionRequest, HelmRelease, KnownRepository};
use crate::error::{Attempt, Error, Result, Tolerate};
use crate::session::{Session, list_all};

const API_SERVICE: &str = "v1alpha1.data.packaging.carvel.dev";
const STORAGE_GROUP: &str = "internal.packaging.carvel.dev";
const STORAGE_CRD: &str = "internalpackages.internal.packaging.carvel.dev";
/// On [`STORAGE_CRD`], once its objects have been copied.
const COPIED: &str = "davit.dev/migrated";

/// What there is to move.
pub struct Migration {
    pub findings: Vec<Finding>,
    /// Whether davit's own Deployment exists.
    pub has_davit: bool,
    deployment: Option<Deployment>,
    api_service: Option<APIService>,
    /// Apps, installs and repositories.
    resources: Vec<Value>,
    /// Packages and their metadata, as kapp-controller stores them.
    stored: Vec<Value>,
}

impl Migration {
    pub fn count(&self, kind: &str) -> usize {
        self.resources.iter().chain(&self.stored).filter(|object| object["kind"] == kind).count()
    }

    /// kapp-controller's, as `namespace/name`.
    pub fn deployment(&self) -> Option<String> {
        self.deployment.as_ref().map(|it| format!("{}/{}", it.namespace().unwrap_or_default(), it.name_any()))
    }
}

impl Session {
    /// Reads and checks. `None` if the move is complete. `deployment` is kapp-controller's namespace and name.
    pub async fn migration(&self, deployment: Option<(&str, &str)>) -> Result<Option<Migration>> {
        let storage = Api::<CustomResourceDefinition>::all(self.client.clone()).get(STORAGE_CRD).await;
        let storage = storage.to("look for kapp-controller's CRDs").unless(&[404])?;
        let storage = storage.ok_or_else(|| {
            Error::new(format!("kapp-controller is not in this cluster: it has no CRD {STORAGE_CRD}"))
        })?;
        let api_service = self.aggregated_api().await?;
        if api_service.is_none() && storage.annotations().contains_key(COPIED) {
            return Ok(None);
        }
        let mut resources = self.everywhere(&ApiResource::erase::<App>(&()), "").await?;
        resources.extend(self.everywhere(&ApiResource::erase::<PackageInstall>(&()), "").await?);
        resources.extend(self.everywhere(&ApiResource::erase::<PackageRepository>(&()), "").await?);
        let mut migration = Migration {
            findings: Vec::new(),
            has_davit: self.setup().await?.is_known,
            deployment: self.find_deployment(deployment).await?,
            api_service,
            resources,
            stored: self.stored_packages().await?,
        };
        let (checks, defaults) = (self.check(&migration).await?, self.check_defaults(&migration).await?);
        migration.findings = checks.into_iter().chain(defaults).chain(self.check_charts(&migration).await?).collect();
        Ok(Some(migration))
    }

    /// The APIService, if it points at a service.
    async fn aggregated_api(&self) -> Result<Option<APIService>> {
        let found = Api::<APIService>::all(self.client.clone()).get(API_SERVICE).await;
        let found = found.to(format!("read APIService {API_SERVICE}")).unless(&[404])?;
        Ok(found.filter(|it| it.spec.as_ref().is_some_and(|spec| spec.service.is_some())))
    }

    async fn find_deployment(&self, named: Option<(&str, &str)>) -> Result<Option<Deployment>> {
        if let Some((namespace, name)) = named {
            let missing = || Error::new(format!("{} {namespace}/{name} not found", Deployment::kind(&())));
            return self.get(namespace, name).await?.ok_or_else(missing).map(Some);
        }
        let mut found = self.list(None, ListParams::default().fields("metadata.name=kapp-controller")).await?;
        match found.len() {
            0 | 1 => Ok(found.pop()),
            _ => {
                Err(Error::new("several Deployments are called kapp-controller; name the right one with --deployment"))
            }
        }
    }

    async fn stored_packages(&self) -> Result<Vec<Value>> {
        let resource = |kind, plural| {
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(STORAGE_GROUP, "v1alpha1", kind), plural)
        };
        let mut stored = self.everywhere(&resource("InternalPackage", "internalpackages"), "").await?;
        stored.extend(self.everywhere(&resource("InternalPackageMetadata", "internalpackagemetadatas"), "").await?);
        Ok(stored)
    }

    /// As the server has them, with fields that davit does not know.
    async fn everywhere(&self, resource: &ApiResource, labels: &str) -> Result<Vec<Value>> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), resource);
        let found =
            list_all(&api, ListParams::default().labels(labels)).await.to(format!("list {}", resource.plural))?;
        let typed = |object| {
            let mut object = json!(object);
            (object["apiVersion"], object["kind"]) = (json!(resource.api_version), json!(resource.kind));
            object
        };
        Ok(found.into_iter().map(typed).collect())
    }
}
