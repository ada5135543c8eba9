//! Permits what happened into conditions and a description, and reads it back.

use davit_api::{Condition, PackageInstall, Phase, Summary, Timestamp};

use crate::text::{DESCRIPTION_LIMIT, MESSAGE_LIMIT, OUTPUT_LIMIT, cut, one_line};
use crate::{Failure, Reason, Waiting};

pub const READY: &str = "Ready";
pub const PAUSED: &str = "Paused";
pub const DRIFTED: &str = "Drifted";
pub const VALUES_VALID: &str = "ValuesValid";
pub const UNMATCHED: &str = "Unmatched";
pub const HELD_BACK: &str = "HeldBack";
pub const SOURCE_UNAVAILABLE: &str = "SourceUnavailable";
pub const STALLED: &str = "Stalled";
pub const RESTART_NEEDED: &str = "RestartNeeded";
pub const CHANGE_HELD: &str = "ChangeHeld";
pub const WITHDRAWN: &str = "Withdrawn";
pub const EXTRA: [&str; 5] = [VALUES_VALID, HELD_BACK, RESTART_NEEDED, CHANGE_HELD, WITHDRAWN];

/// Each text is one line that says more, and may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncState {
    Working(String),
    Waiting(Waiting),
    Succeeded(String),
    Failed(Failure),
    Deleting(String),
    DeleteFailed(Failure),
}

/// A further condition, which is there only while it has something to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExtraCondition {
    pub kind: String,
    pub holds: bool,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    Paused,
    Canceled,
}

impl Pause {
    pub fn of(paused: bool, canceled: bool) -> Option<Self> {
        canceled.then_some(Self::Canceled).or(paused.then_some(Self::Paused))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Paused => "Paused",
            Self::Canceled => "Canceled",
        }
    }
}

/// Drift that is being left in place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drifted {
    pub reason: String,
    pub message: String,
}

/// Everything that a [`Summary`] says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conditions {
    pub state: SyncState,
    pub pause: Option<Pause>,
    pub drifted: Option<Drifted>,
    pub extra: Vec<ExtraCondition>,
}

impl From<SyncState> for Conditions {
    fn from(state: SyncState) -> Self {
        Self { state, pause: None, drifted: None, extra: Vec::new() }
    }
}

impl Conditions {
    /// Also reads a status that kapp-controller wrote. The pause is left for the caller to take from the spec.
    pub fn read(summary: &Summary) -> Option<Self> {
        let phase = summary.phase()?;
        let ready = summary.condition(READY);
        let detail =
            || ready.map(|ready| ready.message.clone()).filter(|text| text != title(phase)).unwrap_or_default();
        let reason = ready.and_then(|ready| Reason::named(&ready.reason));
        let failure = |unnamed| Failure::new(reason.unwrap_or(unnamed), &summary.useful_error_message);
        let state = match phase {
            Phase::Reconciling => match reason {
                Some(reason) => SyncState::Waiting(Waiting { reason, message: detail() }),
                None => SyncState::Working(detail()),
            },
            Phase::ReconcileSucceeded => SyncState::Succeeded(detail()),
            Phase::ReconcileFailed => SyncState::Failed(failure(Reason::ReconcileFailed)),
            Phase::Deleting => SyncState::Deleting(detail()),
            Phase::DeleteFailed => SyncState::DeleteFailed(failure(Reason::DeleteFailed)),
        };
        let drifted =
            summary.condition(DRIFTED).map(|it| Drifted { reason: it.reason.clone(), message: it.message.clone() });
        let read = |it: &Condition| ExtraCondition {
            kind: it.kind.clone(),
            holds: it.status == "True",
            reason: it.reason.clone(),
            message: it.message.clone(),
        };
        let extra = EXTRA.iter().filter_map(|kind| summary.condition(kind)).map(read).collect();
        Some(Self { state, pause: None, drifted, extra })
    }

    /// `previous` supplies the times of conditions that have not changed.
    pub fn summary(&self, generation: Option<i64>, previous: &Summary, now: &Timestamp) -> Summary {
        let (phase, detail, failure) = match &self.state {
            SyncState::Working(detail) => (Phase::Reconciling, detail.as_str(), None),
            SyncState::Waiting(waiting) => (Phase::Reconciling, waiting.message.as_str(), None),
            SyncState::Succeeded(detail) => (Phase::ReconcileSucceeded, detail.as_str(), None),
            SyncState::Failed(failure) => (Phase::ReconcileFailed, failure.cause(), Some(failure)),
            SyncState::Deleting(detail) => (Phase::Deleting, detail.as_str(), None),
            SyncState::DeleteFailed(failure) => (Phase::DeleteFailed, failure.cause(), Some(failure)),
        };
        let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
            let status = if holds { "True" } else { "False" };
            let unchanged = previous.condition(kind).filter(|before| before.status == status);
            Condition {
                kind: kind.to_owned(),
                status: status.to_owned(),
                reason: reason.to_owned(),
                message: one_line(message, MESSAGE_LIMIT),
                last_transition_time: unchanged.and_then(|it| it.last_transition_time.clone()).or(Some(now.clone())),
                observed_generation: generation,
            }
        };
        let carvel = Condition {
            kind: phase.as_str().to_owned(),
            status: "True".to_owned(),
            message: failure.map(|failure| one_line(&failure.message, MESSAGE_LIMIT)).unwrap_or_default(),
            ..Condition::default()
        };
        let succeeded = phase == Phase::ReconcileSucceeded;
        let reason = match &self.state {
            SyncState::Waiting(waiting) => waiting.reason.as_str(),
            _ => failure.map_or(phase.as_str(), |failure| failure.reason.as_str()),
        };
        let mut conditions =
            vec![carvel, condition(READY, succeeded, reason, if detail.is_empty() { title(phase) } else { detail })];
        if let Some(pause) = self.pause {
            conditions.push(condition(PAUSED, true, pause.as_str(), "No run starts and no drift is repaired"));
        }
        if let Some(drifted) = &self.drifted {
            conditions.push(condition(DRIFTED, true, &drifted.reason, &drifted.message));
        }
        conditions.extend(self.extra.iter().map(|it| condition(&it.kind, it.holds, &it.reason, &it.message)));
        if let Some(failure) = failure.filter(|failure| failure.reason.needs_person()) {
            conditions.push(condition(STALLED, true, reason, failure.cause()));
        }
        let description = match (succeeded || detail.is_empty(), &self.drifted) {
            (true, Some(drifted)) => format!("{}, but drifted: {}", title(phase), drifted.message),
            (true, None) => title(phase).to_owned(),
            (false, _) => format!("{}: {detail}", title(phase)),
        };
        Summary {
            conditions,
            observed_generation: generation,
            friendly_description: one_line(&description, DESCRIPTION_LIMIT),
            useful_error_message: failure.map(|failure| cut(&failure.message, OUTPUT_LIMIT)).unwrap_or_default(),
        }
    }
}

fn title(phase: Phase) -> &'static str {
    match phase {
        Phase::Reconciling => "Reconciling",
        Phase::ReconcileSucceeded => "Reconcile succeeded",
        Phase::ReconcileFailed => "Reconcile failed",
        Phase::Deleting => "Deleting",
        Phase::DeleteFailed => "Delete failed",
    }
}

/// Whether the install's status shows that its dependents hold an upgrade back.
pub fn is_held_back(install: &PackageInstall) -> bool {
    let Some(summary) = install.status.as_ref().map(|status| &status.summary) else { return false };
    let reason = summary.condition(READY).and_then(|ready| Reason::named(&ready.reason));
    summary.condition(HELD_BACK).is_some() || reason == Some(Reason::HeldBack)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        k8s_openapi::jiff::Timestamp::from_second(second).unwrap().into()
    }

    #[test]
    fn every_state_reads_back() {
        let failure = Failure::new(Reason::FetchFailed, "cause\ndetail");
        let states = [
            SyncState::Working(String::new()),
            SyncState::Working("waiting for x".into()),
            SyncState::Waiting(Waiting { reason: Reason::AwaitingApproval, message: "waiting for approval".into() }),
            SyncState::Succeeded(String::new()),
            SyncState::Failed(failure.clone()),
            SyncState::Deleting("waiting for y".into()),
            SyncState::DeleteFailed(failure),
        ];
        for verdict in states.map(Conditions::from) {
            assert_eq!(Conditions::read(&verdict.summary(Some(1), &Summary::default(), &at(0))), Some(verdict));
        }
    }

    #[test]
    fn the_transition_time_moves_only_with_readiness() {
        let step = |state, previous: &Summary, second| Conditions::from(state).summary(Some(1), previous, &at(second));
        let working = step(SyncState::Working(String::new()), &Summary::default(), 1);
        let failed = step(SyncState::Failed(Failure::internal("x")), &working, 2);
        let ready = step(SyncState::Succeeded(String::new()), &failed, 3);
        let since = |summary: &Summary| summary.condition(READY).unwrap().last_transition_time.clone().unwrap();
        assert_eq!([&working, &failed, &ready].map(since), [at(1), at(1), at(3)]);
        assert_eq!(step(SyncState::Succeeded(String::new()), &ready, 4), ready);
    }

    #[test]
    fn only_a_failure_that_needs_a_person_is_stalled() {
        let stalled = |state| {
            let summary = Conditions::from(state).summary(Some(1), &Summary::default(), &at(0));
            assert!(summary.condition(STALLED).is_none() || summary.condition("Reconciling").is_none());
            summary.condition(STALLED).map(|it| it.reason.clone())
        };
        for reason in [Reason::TemplateFailed, Reason::RolledBack, Reason::Forbidden, Reason::DependencyCycle] {
            assert_eq!(stalled(SyncState::Failed(Failure::new(reason, "x"))).as_deref(), Some(reason.as_str()));
        }
        for reason in [Reason::FetchFailed, Reason::RollingBack, Reason::PackageNotFound, Reason::WebhookFailed] {
            assert_eq!(stalled(SyncState::Failed(Failure::new(reason, "x"))), None);
        }
        assert!(stalled(SyncState::DeleteFailed(Failure::new(Reason::Forbidden, "x"))).is_some());
        assert_eq!(stalled(SyncState::Working(String::new())), None);
    }

    #[test]
    fn a_huge_failure_fits() {
        let failure = Failure::internal("x".repeat(5 << 20));
        let summary = Conditions::from(SyncState::Failed(failure)).summary(Some(1), &Summary::default(), &at(0));
        assert!(serde_json::to_vec(&summary).unwrap().len() < 40 * 1024);
    }
}
