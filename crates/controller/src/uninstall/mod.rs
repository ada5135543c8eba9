//! Removing davit removes nothing that it deployed.
//!
//! Deleting a CRD deletes every resource of its kind, and the garbage collector then deletes what those owned. Nobody
//! asked for the workloads to go, so such a resource is released: it loses its finalizer, and nothing else happens.

mod crds;
mod release;
mod sweep;

use davit_api::{App, PackageInstall};
use davit_model::Failure;
use davit_runtime::{Key, Store};
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};

use self::crds::crd;
use self::release::Releasable;

pub(crate) use self::crds::is_crd_being_deleted;
pub(crate) use self::sweep::{is_own_crd, sweep_when_told};

/// What to do about a resource that the store shows as being deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deletion {
    /// Someone asked for it, so what the resource made is to be deleted.
    Wanted,
    /// It went with one of davit's CRDs, and has now been released.
    Released,
    /// The cluster says otherwise. The store has been corrected, which wakes the worker.
    Outdated,
}

/// Every deletion starts here. It asks the API server, since no watch is sure to have told of the CRD yet.
pub(crate) async fn examine<K: Releasable>(client: &Client, store: &Store<K>, object: &K) -> Result<Deletion, Failure> {
    if !store.confirm(object).await? {
        return Ok(Deletion::Outdated);
    }
    let went_with_own_crd = match crd::<K>(client).await? {
        // A CRD that is forced out leaves its resources in etcd, and they show again under its successor.
        Some(crd) => crd.deletion_timestamp.is_some() || object.meta().deletion_timestamp <= crd.creation_timestamp,
        None => true,
    };
    if !went_with_own_crd && !went_with_install_crd(client, object).await? {
        return Ok(Deletion::Wanted);
    }
    let latest = store.get(&Key::of(object)).filter(|latest| latest.uid() == object.uid());
    K::release(client, latest.as_deref().unwrap_or(object).meta()).await?;
    Ok(Deletion::Released)
}

/// Whether this is an App that the garbage collector deleted because its install went with the install's CRD.
async fn went_with_install_crd<K: Releasable>(client: &Client, object: &K) -> Result<bool, Failure> {
    let owner = object.owner_references().iter().find(|owner| owner.kind == PackageInstall::kind(&()));
    let Some(owner) = owner.filter(|_| K::kind(&()) == App::kind(&())) else { return Ok(false) };
    let Some(crd) = crd::<PackageInstall>(client).await?.filter(|crd| crd.deletion_timestamp.is_none()) else {
        return Ok(true);
    };
    if crd.creation_timestamp <= object.meta().creation_timestamp {
        return Ok(false);
    }
    // The CRD was made again since. The collector can be that late, so only an install that is going counts.
    let installs = Api::<PartialObjectMeta<PackageInstall>>::namespaced(client.clone(), &Key::of(object).namespace);
    let install = installs.get_opt(&owner.name).await.map_err(|error| Failure::request("read the install", &error))?;
    Ok(!install.is_some_and(|it| it.uid().as_ref() == Some(&owner.uid) && it.metadata.deletion_timestamp.is_some()))
}
