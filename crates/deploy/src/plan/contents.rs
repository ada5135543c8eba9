//! Deleting a Namespace or a CRD deletes its contents. This looks for any that must not go.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::crd_safety::kind_of;
use super::leaving::{Fate, Fates, Leaving, Owner, deployer, is_installer, owners};
use crate::annotations::asks_to_stay;
use crate::api::{Api, Detail, Refusal, Resource};
use crate::object::Object;
use crate::policy::Policy;
use crate::{ObjectRef, Target, names};

const NAMED: usize = 3;
const LISTS_AT_A_TIME: usize = 10;

pub(crate) fn has_contents(key: &ObjectRef) -> bool {
    key.is(names::NAMESPACE) || key.is(names::CRD)
}

/// An object that keeps its Namespace or CRD, unless its owners take it along.
struct Holder {
    name: String,
    owners: Vec<Owner>,
    /// It must not be lost even if this App owns it.
    is_precious: bool,
}

/// Why deleting `container` would lose something, if it would. An error means that the server could not say for now.
pub(crate) async fn reason_to_keep(
    container: &Value,
    leaving: &Leaving,
    target: &Target,
    policy: &Policy,
) -> Result<Option<String>, Refusal> {
    let discovery = target.cluster.discovery();
    let (resources, namespace) = if container.is(names::NAMESPACE) {
        (discovery.namespaced_resources(policy.options.ignore_failing_apis).await?, container.name())
    } else if policy.options.prune_crds_in_use {
        return Ok(None);
    } else if let Some(resource) = discovery.any_version(&kind_of(container)).await? {
        (vec![resource], "")
    } else {
        let unserved = || "it serves no version, so its objects cannot be checked".into();
        return Ok(container.condition_is("Established", "True").then(unserved));
    };
    let fates = Fates { leaving, target, label_value: &policy.label_value };
    let lists: Vec<_> = resources.iter().map(|resource| holders(resource, namespace, &fates)).collect();
    let lists: Vec<_> = stream::iter(lists).buffered(LISTS_AT_A_TIME).collect().await;
    let (mut found, mut denied, mut trouble) = (Vec::new(), Vec::new(), None);
    for (resource, list) in resources.iter().zip(lists) {
        match list {
            Ok(holders) => found.extend(holders),
            Err(Refusal { code: 404 | 405, .. }) => {}
            Err(Refusal { code: 403, .. }) => denied.push(resource.plural.clone()),
            Err(refusal) => trouble = Some(refusal),
        }
    }
    // A Deployment says more than its Pods, so what has an owner is only named if nothing else is.
    let (plain, owned): (Vec<_>, Vec<_>) = found.into_iter().partition(|holder| holder.owners.is_empty());
    let mut named: BTreeSet<_> = plain.into_iter().map(|holder| (!holder.is_precious, holder.name)).collect();
    let mut known = HashMap::new();
    for Holder { name, owners, is_precious } in owned {
        if !named.is_empty() {
            break;
        }
        let fate = fates.under(&owners, &mut known, 0).await?;
        named.extend((fate == Fate::Stays || fate == Fate::Own && is_precious).then_some((true, name)));
    }
    if !named.is_empty() {
        let verb = if namespace.is_empty() { "it still has" } else { "it holds" };
        Ok(Some(format!("{verb} {}", some_of(named.into_iter().map(|(_, name)| name).collect()))))
    } else if !denied.is_empty() {
        Ok(Some(format!("its contents cannot be checked, as the account may not list {}", some_of(denied))))
    } else {
        trouble.map_or(Ok(None), Err)
    }
}

fn some_of(names: Vec<String>) -> String {
    let more = if names.len() > NAMED { " and more" } else { "" };
    format!("{}{more}", names[..names.len().min(NAMED)].join(", "))
}

/// With no `namespace`, the whole kind is at stake.
async fn holders(resource: &Arc<Resource>, namespace: &str, fates: &Fates<'_>) -> Result<Vec<Holder>, Refusal> {
    let (mut holders, mut certain) = (Vec::new(), 0);
    let look = |live: Value| {
        if let Some(holder) = as_holder(&resource.key(&live), &live, fates) {
            certain += usize::from(holder.owners.is_empty());
            holders.push(holder);
        }
        certain <= NAMED
    };
    Api::new(fates.target.client.clone()).visit(resource, namespace, "", Detail::Metadata, look).await?;
    Ok(holders)
}

/// Operators make ConfigMaps, Secrets, Leases and the like with no owner, so those alone hold nothing.
fn as_holder(key: &ObjectRef, live: &Value, fates: &Fates<'_>) -> Option<Holder> {
    let owners = match fates.of(key, live) {
        Some(Fate::Goes) => return None,
        Some(_) => Vec::new(),
        None => owners(key, live),
    };
    let is_foreign = |label: &str| label != fates.label_value && !fates.leaving.apps.contains_key(label);
    let is_release = (key.is(names::SECRET) || key.is(names::CONFIG_MAP)) && live.label("owner") == Some("helm");
    let runs_pods = names::WORKLOADS.iter().chain(&names::OTHER_WORKLOADS).any(|kind| key.is(*kind));
    let (name, is_precious) = if asks_to_stay(live) || live.label(names::ORPHANED).is_some() {
        (format!("the kept {key}"), true)
    } else if is_release {
        (format!("the Helm release {}", live.label("name").unwrap_or(&key.name)), true)
    } else if live.label(names::IS_APP).is_some() || live.label(names::APP).is_some_and(is_foreign) {
        (format!("another App's {key}"), deployer(key, live).is_some())
    } else if key.is(names::CLAIM) || is_installer(key) || deployer(key, live).is_some() {
        (key.to_string(), true)
    } else if runs_pods || !names::is_kubernetes_group(&key.group) {
        (key.to_string(), false)
    } else {
        return None;
    };
    Some(Holder { name, owners, is_precious })
}
