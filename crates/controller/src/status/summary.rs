//! Turns what happened into conditions and a description, and reads it back.

use davit_api::{Condition, Phase, Summary, Timestamp};

use super::text::{DESCRIPTION_LIMIT, MESSAGE_LIMIT, OUTPUT_LIMIT, cut, one_line};
use crate::failure::Failure;

pub(super) const READY: &str = "Ready";
pub(super) const PAUSED: &str = "Paused";
pub(super) const DRIFTED: &str = "Drifted";
pub(super) const REMARKS: [&str; 2] = ["ValuesValid", "HeldBack"];

/// Each text is one line that says more, and may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Working(String),
    Waiting(Waiting),
    Succeeded(String),
    Failed(Failure),
    Deleting(String),
    DeleteFailed(Failure),
}

/// Something outside the App that has to happen before it deploys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Waiting {
    pub reason: String,
    pub message: String,
}

/// A further condition, which is there only while it has something to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Remark {
    pub kind: String,
    pub holds: bool,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    Paused,
    Canceled,
}

impl Hold {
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
pub(crate) struct Drifted {
    pub reason: String,
    pub message: String,
}

/// Everything that a [`Summary`] says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub state: State,
    pub hold: Option<Hold>,
    pub drifted: Option<Drifted>,
    pub remarks: Vec<Remark>,
}

impl From<State> for Verdict {
    fn from(state: State) -> Self {
        Self { state, hold: None, drifted: None, remarks: Vec::new() }
    }
}

impl Verdict {
    /// Also reads a status that kapp-controller wrote. The hold is left for the caller to take from the spec.
    pub fn read(summary: &Summary) -> Option<Self> {
        let phase = summary.phase()?;
        let ready = summary.condition(READY);
        let detail =
            || ready.map(|ready| ready.message.clone()).filter(|text| text != title(phase)).unwrap_or_default();
        let failure =
            || Failure::new(ready.map_or(phase.as_str(), |ready| &ready.reason), &summary.useful_error_message);
        let state = match phase {
            Phase::Reconciling => match ready.filter(|ready| ready.reason != phase.as_str()) {
                Some(ready) => State::Waiting(Waiting { reason: ready.reason.clone(), message: detail() }),
                None => State::Working(detail()),
            },
            Phase::ReconcileSucceeded => State::Succeeded(detail()),
            Phase::ReconcileFailed => State::Failed(failure()),
            Phase::Deleting => State::Deleting(detail()),
            Phase::DeleteFailed => State::DeleteFailed(failure()),
        };
        let drifted =
            summary.condition(DRIFTED).map(|it| Drifted { reason: it.reason.clone(), message: it.message.clone() });
        let remark = |it: &Condition| Remark {
            kind: it.kind.clone(),
            holds: it.status == "True",
            reason: it.reason.clone(),
            message: it.message.clone(),
        };
        let remarks = REMARKS.iter().filter_map(|kind| summary.condition(kind)).map(remark).collect();
        Some(Self { state, hold: None, drifted, remarks })
    }

    /// `previous` supplies the times of conditions that have not changed.
    pub fn summary(&self, generation: Option<i64>, previous: &Summary, now: &Timestamp) -> Summary {
        let (phase, detail, failure) = match &self.state {
            State::Working(detail) => (Phase::Reconciling, detail.as_str(), None),
            State::Waiting(waiting) => (Phase::Reconciling, waiting.message.as_str(), None),
            State::Succeeded(detail) => (Phase::ReconcileSucceeded, detail.as_str(), None),
            State::Failed(failure) => (Phase::ReconcileFailed, failure.cause(), Some(failure)),
            State::Deleting(detail) => (Phase::Deleting, detail.as_str(), None),
            State::DeleteFailed(failure) => (Phase::DeleteFailed, failure.cause(), Some(failure)),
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
            State::Waiting(waiting) => &waiting.reason,
            _ => failure.map_or(phase.as_str(), |failure| &failure.reason),
        };
        let mut conditions =
            vec![carvel, condition(READY, succeeded, reason, if detail.is_empty() { title(phase) } else { detail })];
        if let Some(hold) = self.hold {
            conditions.push(condition(PAUSED, true, hold.as_str(), "No run starts and no drift is repaired"));
        }
        if let Some(drifted) = &self.drifted {
            conditions.push(condition(DRIFTED, true, &drifted.reason, &drifted.message));
        }
        conditions.extend(self.remarks.iter().map(|it| condition(&it.kind, it.holds, &it.reason, &it.message)));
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

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        k8s_openapi::jiff::Timestamp::from_second(second).unwrap().into()
    }

    #[test]
    fn every_state_reads_back() {
        let failure = Failure::new("FetchFailed", "cause\ndetail");
        let states = [
            State::Working(String::new()),
            State::Working("waiting for x".into()),
            State::Waiting(Waiting { reason: "AwaitingApproval".into(), message: "waiting for approval".into() }),
            State::Succeeded(String::new()),
            State::Failed(failure.clone()),
            State::Deleting("waiting for y".into()),
            State::DeleteFailed(failure),
        ];
        for verdict in states.map(Verdict::from) {
            assert_eq!(Verdict::read(&verdict.summary(Some(1), &Summary::default(), &at(0))), Some(verdict));
        }
    }

    #[test]
    fn the_transition_time_moves_only_with_readiness() {
        let step = |state, previous: &Summary, second| Verdict::from(state).summary(Some(1), previous, &at(second));
        let working = step(State::Working(String::new()), &Summary::default(), 1);
        let failed = step(State::Failed(Failure::internal("x")), &working, 2);
        let ready = step(State::Succeeded(String::new()), &failed, 3);
        let since = |summary: &Summary| summary.condition(READY).unwrap().last_transition_time.clone().unwrap();
        assert_eq!([&working, &failed, &ready].map(since), [at(1), at(1), at(3)]);
        assert_eq!(step(State::Succeeded(String::new()), &ready, 4), ready);
    }

    #[test]
    fn a_huge_failure_fits() {
        let failure = Failure::internal("x".repeat(5 << 20));
        let summary = Verdict::from(State::Failed(failure)).summary(Some(1), &Summary::default(), &at(0));
        assert!(serde_json::to_vec(&summary).unwrap().len() < 40 * 1024);
    }
}
