//! The one place that writes a status.

use davit_api::{HasStatus, Summary};
use davit_model::Failure;
use kube::Client;
use serde_json::json;

use crate::events::{Tell, announce, changes};
use crate::key::Key;
use crate::store::{Part, Store, Stored};

/// Replaces the status, unless it is the same already, and records the Events that `tell` asks for.
pub async fn write_status<K: Stored + HasStatus>(
    client: &Client,
    store: &Store<K>,
    object: &K,
    status: &K::Status,
    tell: Tell,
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
    for event in changes(stored.map_or(&Summary::default(), K::summary), K::summary(status), tell) {
        announce(client, object, event);
    }
    Ok(())
}
