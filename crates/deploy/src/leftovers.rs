//! Finds what is left of an App whose account can no longer look.

use std::collections::BTreeSet;

use crate::api::{Detail, escape};
use crate::object::Object;
use crate::plan::step::{Disposal, Removal};
use crate::state::Search;
use crate::{Cluster, Error, Footprint, ObjectRef, names};

/// The objects that an App deployed and that still exist, sorted. Those in a terminating namespace, and those that
/// a deletion would leave anyway, do not count. It reads metadata as the cluster's observer, for when the App's
/// account is gone or has lost its rights.
pub async fn leftovers(cluster: &Cluster, footprint: &Footprint) -> Result<Vec<ObjectRef>, Error> {
    let api = cluster.observer();
    let scan = Search { cluster, api, footprint, detail: Detail::Metadata, by_namespace: false }.run().await?;
    scan.require(&footprint.group_kinds, false)?;
    let deployed = scan.found.into_iter().filter(|found| found.key.was_deployed(&found.live, &footprint.label_value));
    let mut left: Vec<ObjectRef> = deployed
        .map(Removal::of)
        .filter(|removal| removal.disposal == Disposal::Delete)
        .filter(|Removal { found, .. }| !(found.key.is(names::NAMESPACE) && found.live.is_terminating()))
        .map(|removal| removal.found.key)
        .collect();
    let namespaces: BTreeSet<String> =
        left.iter().map(|key| key.namespace.clone()).filter(|ns| !ns.is_empty()).collect();
    for namespace in namespaces {
        let going = match api.get_path(&format!("/api/v1/namespaces/{}", escape(&namespace))).await {
            Ok(live) => live.is_none_or(|live| live.is_terminating()),
            Err(refusal) if refusal.code == 403 => false,
            Err(refusal) => return Err(refusal.during(format!("read Namespace {namespace}"))),
        };
        left.retain(|key| !going || key.namespace != namespace);
    }
    left.sort();
    Ok(left)
}
