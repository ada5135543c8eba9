//! Stops a change to a CRD that would cost someone their data.

use serde_json::Value;

use super::step::{Step, Upsert};
use crate::object::Object;
use crate::policy::Policy;
use crate::{Action, Error, GroupKind, Target, names};

/// The kind that a CRD defines.
pub(crate) fn kind_of(crd: &Value) -> GroupKind {
    GroupKind { group: crd["spec"]["group"].text().into(), kind: crd["spec"]["names"]["kind"].text().into() }
}

/// A version in which objects may be stored, and that `desired` lacks.
pub(crate) fn dropped_version<'a>(desired: &Value, live: &'a Value) -> Option<&'a str> {
    let kept = |stored: &&Value| desired["spec"]["versions"].items().iter().any(|version| version["name"] == **stored);
    live["status"]["storedVersions"].items().iter().find(|stored| !kept(stored)).map(Object::text)
}

pub(crate) fn serves(crd: &Value, version: &str) -> bool {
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
                    super::keep::check_replace(desired, live, target, policy).await?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}
