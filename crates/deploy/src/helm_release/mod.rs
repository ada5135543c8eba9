//! Releases that Helm made: finding them by their records.
//!
//! Helm finds its records by the label `owner=helm`. With another value there they are out of its sight, and whole.

mod adopt;
mod leftovers;
mod record;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::adopt::{delete_records, prepare, set_aside};
pub(crate) use self::leftovers::leftovers;
pub use self::record::HelmRelease;
use crate::api::{Api, Detail, Resource};
use crate::object::Object;
use crate::{Error, Target, names};

const IN_USE: &str = "helm";
const SET_ASIDE: &str = "davit";

/// The metadata of a record.
type Record = (Arc<Resource>, Value);

/// In every namespace, if `namespace` is empty.
async fn records(api: &Api, namespace: &str, selector: &str) -> Result<Vec<Record>, Error> {
    let mut found = Vec::new();
    for resource in [names::SECRET, names::CONFIG_MAP].map(Resource::well_known) {
        match api.list(&resource, namespace, selector, Detail::Metadata).await {
            Ok(listed) => found.extend(listed.into_iter().map(|record| (resource.clone(), record))),
            // Few keep their releases in ConfigMaps, so nobody should need the right to list them.
            Err(refusal) if refusal.code == 403 && resource.kind == names::CONFIG_MAP.1 => {}
            Err(refusal) => return Err(refusal.during(format!("look for Helm's records among {}", resource.plural))),
        }
    }
    found.retain(|(_, record)| record.name().starts_with("sh.helm.release.v1."));
    Ok(found)
}

/// The records of each release, oldest first.
fn by_release(mut records: Vec<Record>) -> impl Iterator<Item = Vec<Record>> {
    records.sort_by_key(|(_, record)| record.label("version").and_then(|version| version.parse::<i64>().ok()));
    let mut releases = BTreeMap::<_, Vec<_>>::new();
    for (resource, record) in records {
        let release = [record.namespace(), record.label("name").unwrap_or_default()].map(str::to_owned);
        releases.entry(release).or_default().push((resource, record));
    }
    releases.into_values()
}

/// `None` if the release was uninstalled.
async fn open(api: &Api, records: &[Record]) -> Result<Option<HelmRelease>, Error> {
    let newest = records.last().filter(|(_, record)| record.label("status") != Some("uninstalled"));
    let Some((resource, record)) = newest else { return Ok(None) };
    let Some(whole) = api.read(resource, &resource.key(record)).await? else { return Ok(None) };
    let decoded = tokio::task::spawn_blocking(move || HelmRelease::decode(&whole)).await;
    let records = records.iter().map(|(resource, record)| resource.key(record)).collect();
    Ok(Some(HelmRelease { records, ..decoded.map_err(|error| Error::Internal(error.to_string()))?? }))
}

/// The releases whose records are in `namespace`, or anywhere if that is empty. Each can fail alone.
pub async fn helm_releases(client: kube::Client, namespace: &str) -> Result<Vec<Result<HelmRelease, Error>>, Error> {
    let (api, mut releases) = (Api::new(client), Vec::new());
    for records in by_release(records(&api, namespace, &format!("owner={IN_USE}")).await?) {
        releases.extend(open(&api, &records).await.transpose());
    }
    Ok(releases)
}

/// The release called `name` whose objects are in the target's default namespace. `is_resumed` also looks among the
/// records that were set aside.
///
/// The cluster's observer looks, so that a release is never overrun because the account cannot see it. Only the
/// account reads a record.
pub async fn find_helm_release(target: &Target, name: &str, is_resumed: bool) -> Result<Option<HelmRelease>, Error> {
    if !names::is_label_value(name) {
        return Ok(None);
    }
    let selector = format!("owner in ({IN_USE},{}),name={name}", if is_resumed { SET_ASIDE } else { IN_USE });
    let mut namespaces = vec![&target.default_namespace, &target.state_namespace];
    namespaces.dedup();
    for namespace in namespaces {
        let found = match records(target.cluster.observer(), namespace, &selector).await {
            Err(error) if error.status_code() == Some(403) => continue,
            found => found?,
        };
        if let Some(records) = by_release(found).next()
            && let Some(release) = open(&Api::new(target.client.clone()), &records).await?
            && release.namespace == target.default_namespace
        {
            if release.is_busy() {
                return Err(Error::HelmReleaseInUse(format!(
                    "Helm's release {name} is {}, and is adopted once that is over\n\
                     If Helm was cut off, run `helm rollback` or `helm uninstall`.",
                    release.status
                )));
            }
            return Ok(Some(release));
        }
    }
    Ok(None)
}
