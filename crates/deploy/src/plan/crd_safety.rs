//! Stops a change to a CRD that would cost someone their data.

use serde_json::Value;

use super::step::{Disposal, Step, Upsert};
use crate::annotations::asks_to_stay;
use crate::api::{Api, Detail};
use crate::object::Object;
use crate::policy::Policy;
use crate::{Action, Error, GroupKind, Target, names};

/// The kind that a CRD defines.
pub(crate) fn kind_of(crd: &Value) -> GroupKind {
    GroupKind { group: crd["spec"]["group"].text().into(), kind: crd["spec"]["names"]["kind"].text().into() }
}

/// A version in which objects may be stored, and that `desired` lacks.
pub(super) fn dropped_version<'a>(desired: &Value, live: &'a Value) -> Option<&'a str> {
    let kept = |stored: &&Value| desired["spec"]["versions"].items().iter().any(|version| version["name"] == **stored);
    live["status"]["storedVersions"].items().iter().find(|stored| !kept(stored)).map(Object::text)
}

pub(super) fn serves(crd: &Value, version: &str) -> bool {
    crd["spec"]["versions"].items().iter().any(|own| own["name"] == version && own["served"] == true)
}

pub(super) async fn check(steps: &[Step], target: &Target, policy: &Policy) -> Result<(), Error> {
    for step in steps {
        match step {
            _ if !step.key().is(names::CRD) => {}
            Step::Upsert(Upsert { desired, action, live: Some(live) }) if action.writes() && !live.is_terminating() => {
                if let Some(version) = dropped_version(&desired.body, live) {
                    return Err(Error::StoredVersionDropped { crd: live.name().into(), version: version.into() });
                }
                if *action == Action::Replace {
                    check_unused(live, target, policy).await?;
                }
            }
            Step::Remove(removal) if removal.disposal == Disposal::Delete && !removal.found.live.is_terminating() => {
                check_unused(&removal.found.live, target, policy).await?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Fails if deleting `crd` would take along objects that are not the App's.
pub(crate) async fn check_unused(crd: &Value, target: &Target, policy: &Policy) -> Result<(), Error> {
    if policy.options.prune_crds_in_use {
        return Ok(());
    }
    let in_use = |objects| Error::CrdInUse { crd: crd.name().into(), objects };
    let unchecked =
        |why: &str| in_use(format!("objects that cannot be checked ({})", crate::report::one_line(why, 400)));
    let resource = target.cluster.discovery().any_version(&kind_of(crd)).await;
    let Some(resource) = resource.map_err(|refusal| unchecked(&refusal.message))? else {
        let stored = crd.condition_is("Established", "True");
        return if stored { Err(unchecked("no version of it is served")) } else { Ok(()) };
    };
    let mut foreign = None;
    let look = |object: Value| {
        let key = resource.key(&object);
        if !key.was_deployed(&object, &policy.label_value) {
            foreign = Some(format!("objects that are not this App's, such as {key}"));
        } else if asks_to_stay(&object) {
            foreign = Some(format!("{key}, which is to be kept"));
        }
        foreign.is_none()
    };
    let listed = Api::new(target.client.clone()).visit(&resource, "", "", Detail::Metadata, look).await;
    listed.map_err(|refusal| unchecked(&refusal.message))?;
    foreign.map_or(Ok(()), |objects| Err(in_use(objects)))
}
