//! Keeps an upgrade within the versions that the install's dependents accept.

use davit_api::PackageInstall;
use davit_model::conditions::{ExtraCondition, HELD_BACK};
use davit_model::install::{Candidate, Catalog};
use davit_model::{Failure, Reason};
use davit_runtime::Key;

use crate::dependencies::{Demand, is_set, some_of};

const UPGRADE_ANYWAY: &str = "davit.dev/upgrade-despite-dependents";

/// The best version that all `demands` accept, and a condition if that is not `best`.
pub(super) fn hold_back(
    install: &PackageInstall,
    best: Candidate,
    (catalog, kubernetes): (&Catalog, Option<&str>),
    demands: &[Demand],
) -> Result<(Candidate, Option<ExtraCondition>), Failure> {
    let version = &best.published;
    let objects = |demand: &&Demand| !demand.range.accepts(&best.version);
    let objectors: Vec<_> = demands.iter().filter(objects).collect();
    if objectors.is_empty() || is_set(install, UPGRADE_ANYWAY) {
        return Ok((best, None));
    }
    let who = some_of(objectors.iter().map(|it| format!("{} (needs {})", Key::of(&*it.dependent), it.constraints)));
    let message = format!("Version {version} is held back by {who}; to override, add the annotation {UPGRADE_ANYWAY}");
    let mut catalog = catalog.clone();
    catalog.retain(|it| demands.iter().all(|demand| demand.range.accepts(&it.version)));
    let accepted = catalog.select(install, kubernetes).map_err(|_| Failure::new(Reason::HeldBack, &message))?;
    Ok((
        accepted,
        Some(ExtraCondition { kind: HELD_BACK.into(), holds: true, reason: "HeldByDependents".into(), message }),
    ))
}
