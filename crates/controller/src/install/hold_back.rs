//! Keeps an upgrade within the versions that the install's dependents accept.

use std::sync::Arc;

use davit_api::{Package, PackageInstall};

use super::select::Catalog;
use crate::dependencies::{Demand, is_set, some_of};
use crate::failure::Failure;
use crate::names::Key;
use crate::status::Remark;

const HELD_BACK: &str = "HeldBack";
const BY_DEPENDENTS: &str = "HeldByDependents";
const UPGRADE_ANYWAY: &str = "davit.dev/upgrade-despite-dependents";

pub(crate) fn is_held_back(install: &PackageInstall) -> bool {
    let mut conditions = install.status.iter().flat_map(|status| &status.summary.conditions);
    conditions.any(|condition| [HELD_BACK, BY_DEPENDENTS].contains(&&*condition.reason))
}

/// The best Package that all `demands` accept, and a remark if that is not `best`.
pub(super) fn hold_back(
    install: &PackageInstall,
    best: Arc<Package>,
    (mut catalog, kubernetes): (Catalog, Option<&str>),
    demands: &[Demand],
) -> Result<(Arc<Package>, Option<Remark>), Failure> {
    let version = &best.spec.version;
    let objects = |demand: &&Demand| version.parse().is_ok_and(|version| !demand.range.accepts(&version));
    let objectors: Vec<_> = demands.iter().filter(objects).collect();
    if objectors.is_empty() || is_set(install, UPGRADE_ANYWAY) {
        return Ok((best, None));
    }
    let who = some_of(objectors.iter().map(|it| format!("{} (needs {})", Key::of(&*it.dependent), it.constraints)));
    let message = format!("Version {version} is held back by {who}; to override, add the annotation {UPGRADE_ANYWAY}");
    catalog.retain(|version| demands.iter().all(|demand| demand.range.accepts(version)));
    let accepted = catalog.select(install, kubernetes).map_err(|_| Failure::new(HELD_BACK, &message))?;
    Ok((accepted, Some(Remark { kind: HELD_BACK.into(), holds: true, reason: BY_DEPENDENTS.into(), message })))
}
