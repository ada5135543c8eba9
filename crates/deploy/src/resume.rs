//! Has the watches follow an App's objects again after a restart, from its inventory alone.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::api::Resource;
use crate::cluster::{Interest, Mirror, Subject};
use crate::fields::Stamp;
use crate::plan::step::Step;
use crate::policy::Policy;
use crate::state::{Followed, Inventory, StateMap};
use crate::{Action, GroupKind, ObjectRef, Target, names};

/// A first list can be long, and the other way is to read every object.
const LIST_PATIENCE: Duration = Duration::from_secs(30);

/// For a sync that has succeeded.
pub(crate) fn note_followed(inventory: &mut Inventory, steps: &[Step], policy: &Policy) {
    inventory.values_mut().for_each(|entry| entry.followed = Followed::Nothing);
    for step in steps {
        if let Step::Upsert(upsert) = step
            && upsert.action != Action::Await
            // It drops out once its time to live has passed, and that is no reason to write the state.
            && !upsert.desired.expires()
            && let Some(entry) = inventory.get_mut(step.key())
        {
            entry.followed = match policy.interest(&upsert.desired, entry) {
                Interest { guarded: true, awaited: false, .. } => Followed::Drift,
                Interest { guarded: true, awaited: true, .. } => Followed::Both,
                Interest { guarded: false, awaited: true, .. } => Followed::Readiness,
                Interest { guarded: false, awaited: false, .. } => Followed::Presence,
            };
        }
    }
}

fn interest(followed: Followed) -> Option<Interest> {
    let guarded = matches!(followed, Followed::Drift | Followed::Both);
    let awaited = matches!(followed, Followed::Readiness | Followed::Both);
    (followed != Followed::Nothing).then_some(Interest { guarded, awaited, stale: false })
}

/// Whether the watches show what [`Cluster::settled_digest`](crate::Cluster::settled_digest) gave `digest` for. If so,
/// the App is settled and followed as after a deploy. If not, nothing is followed until its next plan. It reads only
/// the App's state.
pub async fn resume(target: Target, digest: String) -> bool {
    let is_settled =
        follow(&target).await.is_some() && target.cluster.settled_digest(&target.app).is_some_and(|now| now == digest);
    if !is_settled {
        target.cluster.forget(&target.app);
    }
    is_settled
}

async fn follow(target: &Target) -> Option<()> {
    let state = StateMap::load(target).await.ok()?;
    let (stored, inventory) = (state.stored()?, state.inventory.as_ref()?);
    let of_state = watch(target, Subject::State, &Resource::well_known(names::CONFIG_MAP), &state.key).await?;
    let mut claims = vec![(state.key.id(), of_state, Stamp::of_version(stored), Interest::default())];
    let mut resources = HashMap::new();
    for (key, entry) in inventory.iter() {
        let Some(interest) = interest(entry.followed) else { continue };
        let resource = match resources.entry(key.group_kind()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(resource(target, &state, &key.group_kind()).await?),
        };
        let mirror = watch(target, Subject::Deployed, resource, key).await?;
        claims.push((key.id(), mirror, entry.stamp, interest));
    }
    // Nothing is awaited from here on, so a caller that gives up leaves no App half followed.
    let tracker = target.cluster.tracker(&target.app);
    tracker.set_label(&state.label_value);
    for (id, mirror, stamp, interest) in claims {
        tracker.claim(id, &mirror, stamp, interest);
        tracker.assume_ready(id);
        tracker.note_untouched(id);
    }
    tracker.settle_until(Some(Timestamp::MAX));
    Some(())
}

async fn resource(target: &Target, state: &StateMap, kind: &GroupKind) -> Option<Arc<Resource>> {
    for api_version in state.used_versions(&kind.group) {
        if let Some(resource) = target.cluster.discovery().resource(&api_version, &kind.kind).await.ok()? {
            return Some(resource);
        }
    }
    None
}

async fn watch(target: &Target, subject: Subject, resource: &Arc<Resource>, key: &ObjectRef) -> Option<Arc<Mirror>> {
    let mirror = target.cluster.mirror(subject, resource, &key.namespace).await;
    tokio::time::timeout(LIST_PATIENCE, mirror.started()).await.ok()?;
    mirror.is_live().then_some(mirror)
}
