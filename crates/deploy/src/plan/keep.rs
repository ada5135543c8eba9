//! When in doubt, keep it: which of a run's deletions become orphanings, and what is never replaced.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::contents::{self, has_contents};
use super::leaving::{Leaving, deployer};
use super::step::{Disposal, Removal};
use crate::annotations::{HELM_KEEP, is_kept};
use crate::object::Object;
use crate::policy::Policy;
use crate::render::Desired;
use crate::state::Inventory;
use crate::{Error, Footprint, ObjectRef, Target, names};

const CHECKS_AT_A_TIME: usize = 4;

/// Spares what a manifest marks to keep though the live object does not, and what a kept object made.
pub(crate) fn spare_marked(removals: &mut [Removal], inventory: &Inventory, desired: &[Desired]) {
    let versioned = desired.iter().filter(|object| object.versioned && is_kept(&object.body));
    let kept_bases: HashSet<_> = versioned.filter_map(|object| base_of(&object.key)).collect();
    for removal in removals.iter_mut() {
        let key = &removal.found.key;
        if inventory.get(key).is_some_and(|entry| entry.keep) || base_of(key).is_some_and(|b| kept_bases.contains(&b)) {
            removal.orphan(format!("its manifest has {HELM_KEEP}"));
        }
    }
    let orphans = removals.iter().filter(|removal| removal.disposal == Disposal::Orphan);
    let makers: HashMap<_, _> = orphans.map(|kept| (kept.found.key.association(), kept.found.key.clone())).collect();
    for removal in removals.iter_mut().filter(|it| deployer(&it.found.key, &it.found.live).is_none()) {
        if let Some(maker) = removal.found.live.label(names::ASSOCIATION).and_then(|label| makers.get(label)) {
            removal.orphan(format!("it belongs to the kept {maker}"));
        }
    }
}

/// The garbage collector would delete an orphan along with its owner.
fn note_kept_dependents(removals: &mut [&mut Removal]) {
    let mut dependents: HashMap<String, Vec<_>> = HashMap::new();
    for Removal { found, .. } in removals.iter().map(|it| &**it).filter(|it| it.disposal == Disposal::Orphan) {
        for owner in found.live["metadata"]["ownerReferences"].items() {
            dependents.entry(owner["uid"].text().into()).or_default().push((found.resource.clone(), found.key.clone()));
        }
    }
    for removal in removals.iter_mut().filter(|removal| removal.disposal == Disposal::Delete) {
        removal.kept_dependents = dependents.remove(removal.found.live.uid()).unwrap_or_default();
    }
}

fn base_of(version: &ObjectRef) -> Option<ObjectRef> {
    let (base, _) = version.name.rsplit_once("-ver-").filter(|(_, number)| number.parse::<u32>().is_ok())?;
    Some(ObjectRef { name: base.into(), ..version.clone() })
}

/// Sees to it that no deletion takes along what must stay. `also_leaving` goes with the run, though no step deletes it.
pub(crate) async fn guard(
    mut removals: Vec<&mut Removal>,
    also_leaving: &[ObjectRef],
    target: &Target,
    policy: &Policy,
) {
    spare_bound_volumes(&mut removals);
    spare_containers(&mut removals, also_leaving, target, policy).await;
    note_kept_dependents(&mut removals);
}

/// A volume's deletion would wait for its claim to go, and then take the data along.
fn spare_bound_volumes(removals: &mut [&mut Removal]) {
    let goes = |it: &&&mut Removal| it.disposal == Disposal::Delete && it.found.key.is(names::CLAIM);
    let going: HashSet<_> = removals.iter().filter(goes).map(|it| it.found.key.clone()).collect();
    for removal in removals.iter_mut().filter(|it| it.found.key.is(names::VOLUME)) {
        let (live, (group, kind)) = (&removal.found.live, names::CLAIM);
        let reference = &live["spec"]["claimRef"];
        let claim = ObjectRef::new(group, kind, reference["namespace"].text(), reference["name"].text());
        if live["status"]["phase"] == "Bound" && !live.is_terminating() && !going.contains(&claim) {
            removal.orphan(format!("it is bound to {claim}, which stays"));
        }
    }
}

/// Spares each Namespace and CRD whose contents must not go. The run checks the others again before it deletes them.
async fn spare_containers(removals: &mut [&mut Removal], also_leaving: &[ObjectRef], target: &Target, policy: &Policy) {
    let mut deletions: Vec<_> = removals.iter_mut().filter(|it| it.disposal == Disposal::Delete).collect();
    if !deletions.iter().any(|removal| has_contents(&removal.found.key)) {
        return;
    }
    let keys = deletions.iter().map(|removal| &removal.found.key).chain(also_leaving).cloned().collect();
    let leaving = Arc::new(Leaving::of(keys, target).await);
    deletions.retain(|it| has_contents(&it.found.key) && !it.found.live.is_terminating());
    let mut checks = Vec::new();
    for removal in &deletions {
        checks.push(contents::reason_to_keep(&removal.found.live, &leaving, target, policy));
    }
    let reasons: Vec<_> = stream::iter(checks).buffered(CHECKS_AT_A_TIME).collect().await;
    for (removal, reason) in deletions.into_iter().zip(reasons) {
        match reason {
            Ok(Some(reason)) => removal.orphan(reason),
            Ok(None) | Err(_) => removal.check_contents = Some(leaving.clone()),
        }
    }
}

/// Why an object can only be updated in place, where that shows without a request.
pub(crate) fn reason_not_to_replace(desired: &Desired, live: &Value) -> Option<String> {
    if is_kept(&desired.body) || is_kept(live) {
        Some(format!("it has {HELM_KEEP}"))
    } else {
        desired.key.is(names::NAMESPACE).then(|| "that would delete everything in it".into())
    }
}

/// Fails if deleting `live`, in order to make it anew, would lose something.
pub(crate) async fn check_replace(
    desired: &Desired,
    live: &Value,
    target: &Target,
    policy: &Policy,
) -> Result<(), Error> {
    if let Some(why) = reason_not_to_replace(desired, live) {
        return Err(Error::Irreplaceable { object: desired.key.clone().into(), why });
    } else if !desired.key.is(names::CRD) {
        return Ok(());
    }
    // The App's own objects of that kind are made again.
    let leaving = Leaving { apps: [(policy.label_value.clone(), Footprint::default())].into(), ..Leaving::default() };
    let reason = contents::reason_to_keep(live, &leaving, target, policy).await;
    match reason.map_err(|refusal| refusal.during(format!("list the objects of {}", desired.key)))? {
        Some(why) => Err(Error::CrdInUse { crd: live.name().into(), why }),
        None => Ok(()),
    }
}
