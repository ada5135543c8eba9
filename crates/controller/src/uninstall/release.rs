//! Lets a resource go, so that neither davit nor the garbage collector deletes what it made or reads.

use davit_api::{App, InstallSet, PackageInstall, PackageRepository, Reference};
use davit_model::names::is_object_name;
use davit_model::{Failure, status_code};
use davit_runtime::{FIELD_MANAGER, Raw, Stored};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::{finalizer, owned_secrets};

pub(crate) trait Releasable: Stored {
    const FINALIZERS: &[&str];

    /// Takes what must outlive the resource out of the garbage collector's reach.
    fn disown(_: &Client, _: &ObjectMeta) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    fn release(client: &Client, metadata: &ObjectMeta) -> impl Future<Output = Result<(), Failure>> + Send {
        async move {
            let finalizers = metadata.finalizers.iter().flatten();
            let (own, others): (Vec<_>, Vec<_>) = finalizers.partition(|it| Self::FINALIZERS.contains(&it.as_str()));
            if own.is_empty() {
                return Ok(());
            }
            Self::disown(client, metadata).await?;
            edit::<Self>(client, metadata, json!({"finalizers": others})).await?;
            tracing::info!(
                kind = %Self::kind(&()),
                namespace = metadata.namespace,
                name = metadata.name,
                "released with nothing deleted, as it went with one of davit's CRDs"
            );
            Ok(())
        }
    }
}

/// Its objects and its state ConfigMap have no owner reference, so they stay.
impl Releasable for App {
    const FINALIZERS: &[&str] = &[finalizer::APP];

    async fn disown(client: &Client, metadata: &ObjectMeta) -> Result<(), Failure> {
        // They serve no later App. One that stays does no harm, and must not hold the release up.
        if let Err(error) = owned_secrets::delete_renders(client, metadata).await {
            tracing::warn!(code = status_code(&error), "cannot delete the stored renders of a released App");
        }
        // With davit gone, nobody would let its account be deleted.
        let (namespace, name) = place(metadata);
        if let Err(failure) = crate::held::release_all(client, namespace, name).await {
            tracing::warn!(namespace, name, "its account keeps davit's finalizer: {}", failure.cause());
        }
        Ok(())
    }
}

/// Its installs have no owner reference, so they stay.
impl Releasable for InstallSet {
    const FINALIZERS: &[&str] = &[finalizer::SET];
}

/// Its Packages have no owner reference, so they stay.
impl Releasable for PackageRepository {
    const FINALIZERS: &[&str] = &[finalizer::REPOSITORY, finalizer::OLD_REPOSITORY];
}

impl Releasable for PackageInstall {
    const FINALIZERS: &[&str] = &[finalizer::INSTALL];

    /// An install owns its App, the values Secret that `davit install` made, and its placeholder Secrets.
    async fn disown(client: &Client, metadata: &ObjectMeta) -> Result<(), Failure> {
        let (namespace, name) = place(metadata);
        let unreadable =
            |error| Failure::request(format!("read the install {namespace}/{name} or what it owns"), &error);
        let install = Api::<Self>::namespaced(client.clone(), namespace).get_opt(name).await.map_err(unreadable)?;
        let Some(install) = install.filter(|install| install.metadata.uid == metadata.uid) else { return Ok(()) };
        let app = Api::<App>::namespaced(client.clone(), namespace).get_opt(name).await.map_err(unreadable)?;
        let other_owners = |owned: &ObjectMeta| {
            let owners = owned.owner_references.iter().flatten().cloned();
            let (own, others): (Vec<_>, Vec<_>) = owners.partition(|owner| Some(&owner.uid) == metadata.uid.as_ref());
            (!own.is_empty()).then_some(others)
        };

        let mut references = app.as_ref().map(|app| app.spec.references()).unwrap_or_default();
        let values = install.spec.values.iter().flat_map(|values| &values.secret_ref);
        references.extend(values.map(|secret| Reference::Secret(secret.name.clone())));
        let secrets = Api::<PartialObjectMeta<Secret>>::namespaced(client.clone(), namespace);
        for reference in references {
            let Reference::Secret(name) = reference else { continue };
            if is_object_name(&name)
                && let Some(secret) = secrets.get_opt(&name).await.map_err(unreadable)?
                && let Some(mut owners) = other_owners(&secret.metadata)
            {
                // A placeholder is needed for just as long as the App that fetches with it.
                let is_placeholder = owned_secrets::label(&install).keys().all(|key| secret.labels().contains_key(key));
                let heir = app.as_ref().filter(|_| is_placeholder);
                owners.extend(heir.and_then(|app| app.controller_owner_ref(&())));
                let mut change = json!({"ownerReferences": owners});
                if let Some(app) = heir {
                    change["labels"] = json!(owned_secrets::label(app));
                }
                edit::<Secret>(client, &secret.metadata, change).await?;
            }
        }
        match app.as_ref().and_then(|app| Some((app, other_owners(&app.metadata)?))) {
            // One that is being deleted keeps its owner, which is how its own worker knows to delete nothing.
            Some((app, owners)) if app.metadata.deletion_timestamp.is_none() => {
                edit::<App>(client, &app.metadata, json!({"ownerReferences": owners})).await
            }
            _ => Ok(()),
        }
    }
}

fn place(metadata: &ObjectMeta) -> (&str, &str) {
    (metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
}

/// Merges `change` into the object's metadata. Fails if the object has changed since it was read.
async fn edit<K>(client: &Client, metadata: &ObjectMeta, mut change: Value) -> Result<(), Failure>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    let (namespace, name) = place(metadata);
    change["resourceVersion"] = json!(metadata.resource_version);
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    let api = Api::<Raw<K>>::namespaced(client.clone(), namespace);
    match api.patch(name, &params, &Patch::Merge(json!({"metadata": change}))).await {
        Err(error) if status_code(&error) != Some(404) => {
            Err(Failure::request(format!("release {} {namespace}/{name}", K::kind(&())), &error))
        }
        _ => Ok(()),
    }
}
