//! Holds a resource back from deletion until what it made is gone.

use davit_model::{Failure, status_code};
use davit_runtime::{Key, Part, Store, Stored};
use kube::ResourceExt;
use serde_json::json;

pub(crate) const APP: &str = "finalizers.kapp-ctrl.k14s.io/delete";
pub(crate) const INSTALL: &str = "finalizers.packageinstall.packaging.carvel.dev/delete";
pub(crate) const REPOSITORY: &str = "finalizers.packagerepository.packaging.carvel.dev/delete";
pub(crate) const SET: &str = "davit.dev/delete-installs";
/// What early releases of kapp-controller put on repositories.
pub(crate) const OLD_REPOSITORY: &str = "finalizers.packaging.carvel.dev/delete";

/// Someone else's finalizer can come or go between our read and our write.
const TRIES: usize = 3;

pub(crate) fn has(object: &impl ResourceExt, finalizer: &str) -> bool {
    object.finalizers().iter().any(|present| present == finalizer)
}

pub(crate) async fn add<K: Stored>(store: &Store<K>, object: &K, finalizer: &str) -> Result<(), Failure> {
    set(store, object, finalizer, true).await.map_err(|error| Failure::request("add the finalizer", &error))
}

pub(crate) async fn remove<K: Stored>(store: &Store<K>, object: &K, finalizer: &str) -> Result<(), Failure> {
    match set(store, object, finalizer, false).await {
        Err(error) if status_code(&error) != Some(404) => Err(Failure::request("remove the finalizer", &error)),
        _ => Ok(()),
    }
}

async fn set<K: Stored>(store: &Store<K>, object: &K, finalizer: &str, wanted: bool) -> Result<(), kube::Error> {
    let key = Key::of(object);
    let mut latest = store.get(&key).filter(|latest| latest.uid() == object.uid());
    let mut tries = 0;
    loop {
        let current = latest.as_deref().unwrap_or(object);
        if has(current, finalizer) == wanted {
            return Ok(());
        }
        let others = current.finalizers().iter().map(String::as_str).filter(|present| *present != finalizer);
        let finalizers: Vec<_> = others.chain(wanted.then_some(finalizer)).collect();
        let operations = vec![
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": current.resource_version()}),
            json!({"op": "add", "path": "/metadata/finalizers", "value": finalizers}),
        ];
        tries += 1;
        match store.patch(object, Part::Object, operations).await {
            Err(error) if status_code(&error) == Some(409) && tries < TRIES => {
                latest = Some(store.api(&key.namespace).get(&key.name).await?.into());
            }
            result => return result,
        }
    }
}
