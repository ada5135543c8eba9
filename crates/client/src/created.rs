//! The objects that `davit install` creates beside an install. A label marks them, and no others are ever changed.

use std::collections::BTreeMap;
use std::fmt;

use davit_model::account::{FINALIZER, LABEL, label_value};
pub(crate) use davit_model::account::{fitted, short_digest};
use davit_model::rights::RBAC_GROUP;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::error::{Attempt, Error, Result, Tolerate};
use crate::session::{Session, checked, is_name, list_all, patch_params};

/// Bindings come last: they may be what lets the user delete the rest.
const KINDS: [&str; 6] = ["Secret", "ServiceAccount", "Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"];

pub(crate) fn is_short_digest(text: &str) -> bool {
    hex::decode(text).is_ok_and(|bytes| bytes.len() == 5)
}

pub(crate) fn labels(namespace: &str, install: &str) -> BTreeMap<String, String> {
    [(LABEL.to_owned(), label_value(namespace, install))].into()
}

pub(crate) fn is_for(object: &impl ResourceExt, namespace: &str, install: &str) -> bool {
    object.labels().get(LABEL) == Some(&label_value(namespace, install))
}

/// RBAC names can hold what a URL cannot, though none that davit chooses does. Only their parts have a longest length.
fn check_name(name: &str) -> Result<()> {
    name.split(':').all(is_name).then_some(()).ok_or_else(|| Error::new(format!("{name:?} is not a valid name")))
}

pub(crate) struct Created {
    pub kind: &'static str,
    pub object: DynamicObject,
}

impl fmt::Display for Created {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.object.namespace().map(|namespace| namespace + "/").unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind, self.object.name_any())
    }
}

impl Session {
    /// For one of the kinds that get created.
    pub(crate) fn created_api(&self, kind: &str, namespace: Option<&str>) -> Result<Api<DynamicObject>> {
        let group = if kind.contains("Role") { RBAC_GROUP } else { "" };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        Ok(match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), checked(namespace)?, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        })
    }

    /// Those that the user may list.
    pub(crate) async fn created(&self, install: &str) -> Result<Vec<Created>> {
        let found = futures::future::try_join_all(KINDS.map(|kind| self.created_of_kind(kind, install))).await?;
        Ok(found.into_iter().flatten().collect())
    }

    pub(crate) async fn created_of_kind(&self, kind: &'static str, install: &str) -> Result<Vec<Created>> {
        let params = ListParams::default().labels(&format!("{LABEL}={}", label_value(&self.namespace, install)));
        let everywhere = kind.contains("Role").then_some(None);
        let at_home = (!kind.starts_with("Cluster")).then_some(Some(self.namespace.as_str()));
        for namespace in everywhere.into_iter().chain(at_home) {
            let found = list_all(&self.created_api(kind, namespace)?, params.clone()).await;
            if let Some(found) = found.to(format!("list each {kind}")).unless(&[403])? {
                return Ok(found.into_iter().map(|object| Created { kind, object }).collect());
            }
        }
        Ok(Vec::new())
    }

    pub(crate) async fn delete_created(&self, created: &Created) -> Result<()> {
        let Created { kind, object } = created;
        let params = DeleteParams::default().preconditions(Preconditions { uid: object.uid(), resource_version: None });
        let name = object.name_any();
        check_name(&name)?;
        let api = self.created_api(kind, object.namespace().as_deref())?;
        let deleted = api.delete(&name, &params).await.to(format!("delete {created}")).unless(&[404, 409])?;
        // Its install is gone, so there is no need to wait for the controller to let it go.
        if deleted.and_then(|reply| reply.left()).is_some_and(|it| it.finalizers().iter().any(|it| it == FINALIZER)) {
            let patch = Patch::Strategic(json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}}));
            api.patch(&name, &patch_params(false), &patch)
                .await
                .to(format!("release {created}"))
                .unless(&[403, 404])?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_role_of_a_long_install_name_can_be_deleted() {
        assert!(check_name(&format!("davit:default:{}", "a".repeat(253))).is_ok());
        assert!(check_name("davit:default:a?b").is_err());
    }
}
