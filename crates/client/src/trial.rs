//! Setting a namespace up for a trial install, and seeing what the install leaves.

use std::collections::BTreeSet;
use std::time::Duration;

use davit_deploy::ObjectRef;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams, Preconditions};
use kube::discovery::{Scope, verbs};
use kube::{Api, Discovery, ResourceExt};
use serde_json::Value;

use crate::error::{Attempt, Error, Result, Tolerate, UNSERVED};
use crate::session::{FIELD_MANAGER, Session, checked, list_all};

/// One object as it was seen. Another that takes its name later is not it.
pub struct Seen {
    pub object: ObjectRef,
    resource: ApiResource,
    uid: Option<String>,
}

/// The kinds that a cluster serves.
pub struct Kinds(Discovery);

impl Kinds {
    fn find(&self, object: &ObjectRef) -> Option<ApiResource> {
        let resources = self.0.get(&object.group)?.resources_by_stability();
        resources.into_iter().find(|(it, _)| it.kind == object.kind).map(|(resource, _)| resource)
    }
}

impl Session {
    /// Whether the command line names the namespace.
    pub fn is_namespace_given(&self) -> bool {
        self.connection.namespace.is_some()
    }

    pub async fn kinds(&self) -> Result<Kinds> {
        Ok(Kinds(Discovery::new(self.client.clone()).run_aggregated().await.to("look up the cluster's kinds")?))
    }

    fn api_of(&self, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, resource),
        }
    }

    /// Creates `manifest` in the session's namespace. `None` if one with its name and its spec is there already.
    pub async fn add(&self, kinds: &Kinds, manifest: &Value) -> Result<Option<Seen>> {
        let mut body: DynamicObject = serde_json::from_value(manifest.clone())?;
        body.metadata.namespace = Some(self.namespace.clone());
        let types = body.types.clone().unwrap_or_default();
        let group = types.api_version.rsplit_once('/').map_or("", |(group, _)| group).to_owned();
        let object = ObjectRef { group, kind: types.kind, namespace: self.namespace.clone(), name: body.name_any() };
        let unserved = || Error::new(format!("the cluster does not serve {}; is davit installed?", object.kind));
        let resource = kinds.find(&object).ok_or_else(unserved)?;
        let api = self.api_of(&resource, &self.namespace);
        let params = PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.into()) };
        if let Some(created) = api.create(&params, &body).await.to(format!("create {object}")).unless(&[409])? {
            return Ok(Some(Seen { object, resource, uid: created.uid() }));
        }
        let present = api.get(checked(&object.name)?).await.to(format!("read {object}"))?;
        match present.data.get("spec").is_some_and(|spec| *spec == manifest["spec"]) {
            true => Ok(None),
            false => Err(Error::new(format!("{object} exists already; use another namespace"))),
        }
    }

    /// Those of `objects` that exist, and are not being deleted.
    pub async fn still_there(&self, kinds: &Kinds, objects: &BTreeSet<ObjectRef>) -> Result<Vec<Seen>> {
        let mut found = Vec::new();
        for object in objects {
            let Some(resource) = kinds.find(object) else { continue };
            let live = self.api_of(&resource, &object.namespace).get(&object.name).await;
            let live = live.to(format!("read {object}")).unless(&[404, UNSERVED])?;
            let live = live.filter(|live| live.metadata.deletion_timestamp.is_none());
            found.extend(live.map(|live| Seen { object: object.clone(), resource, uid: live.uid() }));
        }
        Ok(found)
    }

    /// What the user may see in the session's namespace, but for what Kubernetes itself puts there or is about to collect.
    pub async fn contents(&self, kinds: &Kinds) -> Result<BTreeSet<ObjectRef>> {
        let mut found = BTreeSet::new();
        for (resource, about) in kinds.0.groups().flat_map(|group| group.resources_by_stability()) {
            let is_stored = about.supports_operation(verbs::LIST) && about.supports_operation(verbs::DELETE);
            if about.scope == Scope::Cluster || !is_stored || matches!(resource.kind.as_str(), "Event" | "Endpoints") {
                continue;
            }
            let listed = list_all(&self.api_of(&resource, &self.namespace), ListParams::default()).await;
            for live in
                listed.to(format!("list {}", resource.plural)).unless(&[403, 404, UNSERVED])?.into_iter().flatten()
            {
                let (group, kind, name) = (resource.group.clone(), resource.kind.clone(), live.name_any());
                let is_standard =
                    matches!((&*kind, &*name), ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt"));
                if !is_standard && live.owner_references().is_empty() && live.metadata.deletion_timestamp.is_none() {
                    found.insert(ObjectRef { group, kind, namespace: self.namespace.clone(), name });
                }
            }
        }
        Ok(found)
    }

    /// Deletes them, and waits up to `patience` until they are gone.
    pub async fn discard(&self, all: &[Seen], patience: Duration) -> Result<()> {
        for Seen { object, resource, uid } in all {
            let preconditions = Some(Preconditions { uid: uid.clone(), resource_version: None });
            let params = DeleteParams { preconditions, ..DeleteParams::background() };
            let deleted = self.api_of(resource, &object.namespace).delete(&object.name, &params).await;
            deleted.to(format!("delete {object}")).unless(&[404, 409])?;
        }
        let deadline = tokio::time::Instant::now() + patience;
        for Seen { object, resource, uid } in all {
            let api = self.api_of(resource, &object.namespace);
            // A kind goes with its CRD, and then gives a 404 that is no Status.
            while api.get(&object.name).await.is_ok_and(|live| live.uid() == *uid) {
                if tokio::time::Instant::now() > deadline {
                    return Err(Error::new(format!("{object} is still being deleted")));
                }
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
        Ok(())
    }

    /// Creates a namespace whose name starts with `prefix`, and moves the session there.
    pub async fn enter_new_namespace(&mut self, prefix: &str) -> Result<()> {
        let mut namespace = Namespace::default();
        namespace.metadata.generate_name = Some(prefix.to_owned());
        let created = Api::all(self.client.clone()).create(&PostParams::default(), &namespace).await;
        self.namespace = created.to("create a Namespace")?.name_any();
        Ok(())
    }

    /// Starts the deletion of the session's namespace.
    pub async fn delete_namespace(&self) -> Result<()> {
        let deleted =
            Api::<Namespace>::all(self.client.clone()).delete(&self.namespace, &DeleteParams::default()).await;
        deleted.to(format!("delete Namespace {}", self.namespace)).unless(&[404, 409]).map(drop)
    }
}
