//! What an install's status says of newer versions, and of a version that was withdrawn.

use davit_api::version::parse_loose;
use davit_api::{Available, HeldBy, Obstacle, PackageInstall, PackageInstallStatus};
use jiff::Timestamp;

use super::choice::Position;
use super::hold::Hold;
use crate::Reason;
use crate::conditions::{Conditions, ExtraCondition, HELD_BACK, SyncState, WITHDRAWN};
use crate::install::{self, Candidate, Catalog};
use crate::text::{MESSAGE_LIMIT, one_line};

/// Why an install is not on a newer version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub obstacle: Obstacle,
    pub message: String,
    pub not_before: Option<Timestamp>,
}

/// The newest versions of a catalogue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outlook {
    in_range: String,
    newest: String,
    /// Why the cluster cannot run `in_range`.
    unfit: Option<Shortfall>,
    /// What the rules found.
    pub shortfall: Option<Shortfall>,
}

impl Shortfall {
    pub(super) fn new(obstacle: Obstacle, message: impl Into<String>) -> Self {
        Self { obstacle, message: message.into(), not_before: None }
    }

    pub(super) fn too_young(candidate: &Candidate, until: Timestamp) -> Self {
        let message = format!("{} reaches its minimum age at {until:.0}", candidate.published);
        Self { obstacle: Obstacle::MinimumAge, message, not_before: Some(until) }
    }
}

impl Outlook {
    pub fn of(catalog: &Catalog, install: &PackageInstall, kubernetes: Option<&str>) -> Self {
        let obstacle = |candidate| catalog.obstacle(install, candidate, kubernetes);
        let offered = || {
            let all = catalog.candidates().rev();
            all.filter(|it| it.withdrawn().is_empty() && obstacle(*it) != Some(install::Obstacle::Prerelease))
        };
        let (newest, in_range) = (offered().next(), offered().find(|it| catalog.in_range(install, it)));
        let unfit = in_range.and_then(|it| match obstacle(it)? {
            install::Obstacle::Kubernetes(why) => {
                Some((Obstacle::KubernetesVersion, format!("{} {why}", it.published)))
            }
            install::Obstacle::Controller(why) => {
                Some((Obstacle::ControllerVersion, format!("{} {why}", it.published)))
            }
            _ => None,
        });
        let [in_range, newest] = [in_range, newest].map(|it| it.map(|it| it.published.clone()).unwrap_or_default());
        Self { in_range, newest, unfit: unfit.map(|(obstacle, why)| Shortfall::new(obstacle, why)), shortfall: None }
    }

    /// `status` and `conditions` are about to be written.
    pub fn available(self, status: &PackageInstallStatus, conditions: &Conditions) -> Option<Available> {
        let Self { in_range, newest, unfit, shortfall } = self;
        // A first install is not behind the version that it is installing.
        let present = parse_loose(&status.running_version).or_else(|| parse_loose(&status.version));
        let is_newer = |version: &str| present.is_some() && parse_loose(version) > present;
        let held_back = conditions.extra.iter().find(|condition| condition.kind == HELD_BACK);
        let why = if is_newer(&status.version) && (is_newer(&in_range) || is_newer(&newest)) {
            Some(on_the_way(status, conditions))
        } else if is_newer(&in_range) {
            let held_back = held_back.map(|it| Shortfall::new(Obstacle::Dependent, &it.message));
            Some(unfit.or(held_back).or(shortfall).unwrap_or_else(|| on_the_way(status, conditions)))
        } else {
            is_newer(&newest).then(|| Shortfall::new(Obstacle::Range, format!("{newest} is outside the constraints")))
        };
        let available = Available {
            reason: why.as_ref().map(|why| why.obstacle),
            message: why.as_ref().map(|why| one_line(&why.message, MESSAGE_LIMIT)).unwrap_or_default(),
            not_before: why.and_then(|why| why.not_before).map(Into::into),
            in_range,
            newest,
        };
        (!available.newest.is_empty()).then_some(available)
    }
}

/// Why the version that was selected does not run yet.
fn on_the_way(status: &PackageInstallStatus, conditions: &Conditions) -> Shortfall {
    let version = &status.version;
    match (&conditions.state, status.pending_plan.as_ref().and_then(Hold::of)) {
        _ if conditions.pause.is_some() => Shortfall::new(Obstacle::Paused, "The install is paused"),
        (SyncState::Waiting(waiting), _) if waiting.reason == Reason::AwaitingApproval => {
            Shortfall::new(Obstacle::Approval, format!("{version} awaits approval"))
        }
        (_, Some(hold)) => {
            let obstacle = match hold.by {
                HeldBy::Window => Obstacle::Window,
                HeldBy::Freeze => Obstacle::Freeze,
                HeldBy::MinimumAge => Obstacle::MinimumAge,
            };
            Shortfall { obstacle, message: format!("{version} is {hold}"), not_before: hold.not_before }
        }
        (SyncState::Failed(failure), _) => match failure.reason {
            Reason::HeldBack => Shortfall::new(Obstacle::Dependent, failure.cause()),
            Reason::NoUpgradePath => Shortfall::new(Obstacle::NoPath, failure.cause()),
            reason => Shortfall::new(Obstacle::Failed, format!("The install has failed with {reason}")),
        },
        _ => Shortfall::new(Obstacle::Upgrading, format!("{version} is on its way")),
    }
}

pub fn withdrawn_condition(catalog: &Catalog, position: &Position) -> Option<ExtraCondition> {
    let candidate =
        position.deployed().filter_map(|version| catalog.get(version)).find(|it| !it.withdrawn().is_empty())?;
    let message = format!("Version {} was withdrawn: {}", candidate.published, candidate.withdrawn());
    Some(ExtraCondition { kind: WITHDRAWN.into(), holds: true, reason: "VersionWithdrawn".into(), message })
}
