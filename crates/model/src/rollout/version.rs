//! The one version that a rollout pins. It is chosen as an install's would be, with the set in its place.

use davit_api::version::parse_loose;
use davit_api::{
    InstallSet, InstallSetStatus, PackageInstall, PackageInstallStatus, Rollout, RolloutPhase, SetRevision, Upgrades,
};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::conditions::SyncState;
use crate::install::{Catalog, refuse_downgrade};
use crate::upgrades::{Outlook, Position, Question, Rules, Sightings};
use crate::{Failure, Reason};

/// The set's template as an install, to select for.
pub fn stand_in(set: &InstallSet) -> PackageInstall {
    let mut install = PackageInstall::new(&set.name_any(), set.spec.template.spec.clone());
    install.metadata.annotations = set.spec.template.metadata.as_ref().map(|it| it.annotations.clone());
    install
}

/// `source` is the package or chart of the completed revision. Its version says nothing of another's.
pub struct Past<'a> {
    pub rollout: &'a Rollout,
    pub source: &'a str,
}

/// Also returns when another version comes of age, and notes in `status` what is on offer.
pub fn choose_version(
    install: &PackageInstall,
    (mut catalog, kubernetes): (Catalog, Option<&str>),
    past: Option<Past<'_>>,
    defaults: &Upgrades,
    now: Timestamp,
    status: &mut InstallSetStatus,
) -> Result<(String, Option<Timestamp>), Failure> {
    let rollout = past.filter(|past| past.source == install.spec.source_name()).map(|past| past.rollout);
    let completed = rollout.and_then(|rollout| rollout.completed.as_ref());
    let parsed = |revision: Option<&SetRevision>| parse_loose(&revision?.version);
    let position = Position {
        running: parsed(completed),
        applied: parsed(rollout.map(Rollout::goal)),
        given: parsed(rollout.map(|rollout| &rollout.revision)),
        is_ready: rollout.is_some_and(|rollout| rollout.phase == RolloutPhase::Complete),
    };
    // A version that is withdrawn on its way through the stages goes no further.
    catalog.deployed = position.running.iter().cloned().collect();
    let (target, rules) =
        (catalog.select(install, kubernetes)?, Rules::new(install.spec.change.upgrades.as_ref(), defaults));
    let mut sightings = Sightings::read(&status.sightings);
    let choice = Question { install, catalog: &catalog, kubernetes, rules, position: &position, now }
        .choose(&target, &mut sightings);
    status.sightings = sightings.into_status();
    let choice = choice?;
    // An install has its App hold content that is too young. A set stays where it is.
    let held_at = rollout.filter(|_| choice.not_before.is_some()).map(|rollout| rollout.revision.version.clone());
    let (version, running) = (held_at.unwrap_or(choice.candidate.published), completed.map_or("", |it| &it.version));
    refuse_downgrade(install, &version, running, running)?;

    let mut outlook = Outlook::of(&catalog, install, kubernetes);
    outlook.shortfall = choice.shortfall;
    let state = match rollout.is_some_and(|rollout| *rollout.goal() != rollout.revision) {
        true => SyncState::Failed(Failure::new(Reason::RolledBack, "")),
        false => SyncState::Working(String::new()),
    };
    let as_install =
        PackageInstallStatus { version: version.clone(), running_version: running.to_owned(), ..Default::default() };
    status.available = outlook.available(&as_install, &state.into());
    Ok((version, choice.recheck_at))
}
