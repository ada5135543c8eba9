//! Finds the objects on their way out that hold something a new object needs: a port, an address, a host or a share
//! of a quota. Deleting one early is an outage, so it takes evidence that doing so will help.

use std::collections::HashSet;

use serde_json::Value;

use super::step::{Disposal, Removal, Upsert};
use crate::api::{Api, Refusal, Resource, Terms};
use crate::object::{self, METADATA, Object};
use crate::render::strip_server_fields;
use crate::server_text::{Complaint, may_be_contention, quota_amounts, quota_counts};
use crate::{Error, ObjectRef, names};

/// Each costs two dry runs.
const MOST_SUSPECTS: usize = 10;
const ROUTE_GROUPS: [&str; 6] = [
    "gateway.networking.k8s.io",
    "k8s.nginx.org",
    "networking.istio.io",
    "projectcontour.io",
    "route.openshift.io",
    "traefik.io",
];

fn is_route(key: &ObjectRef) -> bool {
    key.is(names::INGRESS) || ROUTE_GROUPS.contains(&key.group.as_str())
}

/// Whether a copy of the object is as good as the object. Any other custom kind may stand for a database.
fn can_come_back(key: &ObjectRef) -> bool {
    use names::{CLAIM, CRD, JOB, NAMESPACE, POD, SECRET, SERVICE_ACCOUNT, STATEFUL_SET, VOLUME};
    let irreplaceable = [CLAIM, CRD, JOB, NAMESPACE, POD, SECRET, SERVICE_ACCOUNT, STATEFUL_SET, VOLUME];
    is_route(key) || names::is_kubernetes_group(&key.group) && !irreplaceable.iter().any(|kind| key.is(*kind))
}

/// `live` as it can be created again.
pub(crate) fn copy_of(live: &Value, resource: &Resource) -> Value {
    let mut copy = live.clone();
    strip_server_fields(&mut copy, resource);
    copy
}

/// The deletions among `leavers` that must come before `upsert`, which was refused with `error`. It fails if they would
/// not be enough.
pub(crate) async fn in_the_way<'a>(
    upsert: &Upsert,
    error: &Error,
    mut leavers: Vec<&'a Removal>,
    api: &Api,
) -> Result<Vec<&'a Removal>, Refusal> {
    let key = &upsert.desired.key;
    let message = match error {
        Error::Request { message, .. } if may_be_contention(message) && can_come_back(key) => message,
        _ => return Ok(Vec::new()),
    };
    leavers.retain(|it| it.disposal == Disposal::Delete && it.found.key.is((&key.group, &key.kind)));
    if Complaint::Denied.is_in(message) {
        Ok(rival(upsert, message, leavers, api).await.into_iter().collect())
    } else if Complaint::OverQuota.is_in(message) {
        Ok(quota_users(key, message, leavers))
    } else {
        allocation_holders(upsert, leavers, api).await
    }
}

/// What the server has against creating `body`, other than that its name is taken, which it checks last.
async fn objection(api: &Api, resource: &Resource, body: &Value) -> Option<Refusal> {
    api.post(resource, body, Terms::DRY_RUN).await.err().filter(|refusal| refusal.code != 409)
}

/// What only one object in a cluster can have, and where `object` asks for it.
fn allocations(object: &Value) -> Vec<(String, &Value)> {
    let mut places = vec!["/globalDefault".to_owned()];
    if object.is(names::SERVICE) {
        let count = |list: &str| object["spec"][list].items().len();
        places = vec!["/spec/clusterIP".into(), "/spec/healthCheckNodePort".into()];
        places.extend((0..count("ports")).map(|index| format!("/spec/ports/{index}/nodePort")));
        places.extend((0..count("clusterIPs")).map(|index| format!("/spec/clusterIPs/{index}")));
    }
    let is_set = |value: &&Value| **value == true || value.as_u64() > Some(0) || !matches!(value.text(), "" | "None");
    places.into_iter().filter_map(|place| Some((place.clone(), object.pointer(&place).filter(is_set)?))).collect()
}

async fn allocation_holders<'a>(
    Upsert { desired, live, .. }: &Upsert,
    mut leavers: Vec<&'a Removal>,
    api: &Api,
) -> Result<Vec<&'a Removal>, Refusal> {
    let wanted = allocations(&desired.body);
    let has = |object: &Value, value: &Value| allocations(object).iter().any(|(_, own)| *own == value);
    leavers.retain(|leaver| wanted.iter().any(|(_, value)| has(&leaver.found.live, value)));
    if leavers.is_empty() {
        return Ok(leavers);
    }
    // The server allocates before it validates, so its first refusal hides any other.
    let mut rest = desired.body.clone();
    for (place, value) in &wanted {
        if leavers.iter().map(|leaver| &leaver.found.live).chain(live).any(|holder| has(holder, value)) {
            match place.rsplit_once('/') {
                Some(("/spec/clusterIPs", _)) | Some(("/spec", "clusterIP")) => {
                    object::take(&mut rest, &["spec"], "clusterIP");
                    object::take(&mut rest, &["spec"], "clusterIPs");
                }
                _ => _ = rest.pointer_mut(place).map(Value::take),
            }
        }
    }
    match objection(api, &desired.resource, &rest).await {
        Some(refusal) if matches!(refusal.code, 400 | 422) && !Complaint::Denied.is_in(&refusal.message) => {
            Err(refusal)
        }
        _ => Ok(leavers),
    }
}

fn quota_users<'a>(key: &ObjectRef, message: &str, mut leavers: Vec<&'a Removal>) -> Vec<&'a Removal> {
    let [Some(requested), Some(used), Some(limited)] = quota_amounts(message) else {
        return Vec::new();
    };
    let amounts = || requested.iter().zip(&used).zip(&limited);
    // In a namespace that is over its quota, nothing that goes can come back.
    if amounts().any(|((requested, used), limit)| requested > limit || used > limit) {
        return Vec::new();
    }
    let counts = |service: &Value| quota_counts(message, service["spec"]["type"].text());
    leavers.retain(|Removal { found, .. }| found.key.namespace == key.namespace && counts(&found.live));
    let short = amounts().map(|((requested, used), limit)| requested.saturating_sub(limit - used)).max();
    leavers.truncate(short.and_then(|short| short.try_into().ok()).unwrap_or(0));
    leavers
}

fn strings<'a>(value: &'a Value, found: &mut HashSet<&'a str>) {
    found.extend(value.as_str());
    value.items().iter().chain(value.entries().map(|(_, inner)| inner)).for_each(|inner| strings(inner, found));
}

/// The object because of which a webhook or an admission policy refuses the new one.
async fn rival<'a>(upsert: &Upsert, message: &str, mut leavers: Vec<&'a Removal>, api: &Api) -> Option<&'a Removal> {
    let (new, resource) = (&upsert.desired.body, &upsert.desired.resource);
    let words = message.split(|c: char| !c.is_alphanumeric() && !"-_.*".contains(c));
    let words: HashSet<&str> = words.map(|word| word.trim_end_matches('.')).filter(|word| !word.is_empty()).collect();
    let mut own = HashSet::new();
    strings(&new["spec"], &mut own);
    let is_named = |leaver: &Removal| words.contains(leaver.found.key.name.as_str());
    leavers.retain(|leaver| {
        let mut theirs = HashSet::new();
        strings(&leaver.found.live["spec"], &mut theirs);
        let is_host = |text: &str| is_route(&leaver.found.key) && text.contains('.');
        is_named(leaver) || own.intersection(&theirs).any(|shared| words.contains(shared) || is_host(shared))
    });
    leavers.sort_by_key(|leaver| !is_named(leaver));
    let says_taken = |text: &str| Complaint::Taken.is_in(text);
    for leaver in leavers.into_iter().take(MOST_SUSPECTS) {
        let old = &leaver.found;
        let is_rival = match objection(api, &old.resource, &copy_of(&old.live, &old.resource)).await {
            // The check takes the old object for a rival of its own copy, or else it could not come back.
            Some(refusal) => says_taken(message) && says_taken(&refusal.message),
            // The check spares an object's namesake. So the new one passes under the old name, or meets its next rival.
            None => {
                let mut renamed = new.clone();
                object::set(&mut renamed, METADATA, "name", old.key.name.as_str());
                object::set(&mut renamed, METADATA, "namespace", old.key.namespace.as_str());
                objection(api, resource, &renamed)
                    .await
                    .is_none_or(|next| is_named(leaver) && says_taken(&next.message))
            }
        };
        if is_rival {
            return Some(leaver);
        }
    }
    None
}
