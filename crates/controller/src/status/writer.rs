//! The one place that writes a status.

use davit_api::{App, AppStatus, PackageInstall, PackageInstallStatus, PackageRepository, RunStatus, Summary};
use kube::Client;
use serde::Serialize;
use serde_json::json;

use super::events::{announce, changes};
use crate::failure::Failure;
use crate::names::Key;
use crate::store::{Part, Store, Stored};

pub(crate) trait HasStatus: Stored {
    type Status: Serialize + PartialEq + Sync;

    fn status(&self) -> Option<&Self::Status>;
    fn summary(status: &Self::Status) -> &Summary;
}

/// Replaces the status, unless it is the same already, and records an Event for each change of state.
pub(crate) async fn write<K: HasStatus>(
    client: &Client,
    store: &Store<K>,
    object: &K,
    status: &K::Status,
) -> Result<(), Failure> {
    let latest = store.get(&Key::of(object));
    let stored = latest.as_deref().unwrap_or(object).status();
    if stored == Some(status) {
        return Ok(());
    }
    let replace = json!({"op": "add", "path": "/status", "value": status});
    store
        .patch(object, Part::Status, vec![replace])
        .await
        .map_err(|error| Failure::request("write the status", &error))?;
    for notice in changes(stored.map_or(&Summary::default(), K::summary), K::summary(status)) {
        announce(client, object, notice);
    }
    Ok(())
}

impl HasStatus for App {
    type Status = AppStatus;

    fn status(&self) -> Option<&AppStatus> {
        self.status.as_ref()
    }

    fn summary(status: &AppStatus) -> &Summary {
        &status.run.summary
    }
}

impl HasStatus for PackageInstall {
    type Status = PackageInstallStatus;

    fn status(&self) -> Option<&PackageInstallStatus> {
        self.status.as_ref()
    }

    fn summary(status: &PackageInstallStatus) -> &Summary {
        &status.summary
    }
}

impl HasStatus for PackageRepository {
    type Status = RunStatus;

    fn status(&self) -> Option<&RunStatus> {
        self.status.as_ref()
    }

    fn summary(status: &RunStatus) -> &Summary {
        &status.summary
    }
}
