//! Finds the Pods of workloads whose templates do not carry the App's label.

use std::collections::HashSet;

use serde_json::Value;

use super::Found;
use crate::api::{Api, Detail, Resource};
use crate::names;
use crate::object::Object;

pub(crate) fn selector(labels: &Value) -> String {
    labels.entries().map(|(key, value)| format!("{key}={}", value.text())).collect::<Vec<_>>().join(",")
}

/// Adds them, and the ReplicaSets in between, by who owns them. Whoever may not list them gets fewer.
pub(crate) async fn add_unlabelled_pods(api: &Api, found: &mut Vec<Found>) {
    let mut added = Vec::new();
    for Found { key, live, .. } in found.iter().filter(|it| names::WORKLOADS.iter().any(|kind| it.key.is(*kind))) {
        if !live["spec"]["template"]["metadata"]["labels"][names::APP].is_null() {
            continue;
        }
        let selector = selector(&live["spec"]["selector"]["matchLabels"]);
        let mut owners = HashSet::from([live.uid().to_owned()]);
        for kind in key.is(names::DEPLOYMENT).then_some(names::REPLICA_SET).into_iter().chain([names::POD]) {
            let resource = Resource::well_known(kind);
            for live in api.list(&resource, &key.namespace, &selector, Detail::Whole).await.unwrap_or_default() {
                if owners.contains(live["metadata"]["ownerReferences"][0]["uid"].text()) {
                    owners.insert(live.uid().to_owned());
                    added.push(Found { key: resource.key(&live), resource: resource.clone(), live });
                }
            }
        }
    }
    let known: HashSet<_> = found.iter().map(|found| found.key.clone()).collect();
    found.extend(added.into_iter().filter(|added| !known.contains(&added.key)));
}
