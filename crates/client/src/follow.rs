//! Follows an install to its result.

use std::time::Duration;

use davit_model::Reason;
use tokio::time::{Instant, sleep, timeout};

use crate::error::{Error, Result};
use crate::session::Session;
use crate::status::{Step, steps};
use crate::subject::{InstallState, Subject};

/// These last until a person acts.
const NEEDS_A_PERSON: [Option<Reason>; 2] = [Some(Reason::AwaitingApproval), Some(Reason::DependencyMissing)];

pub enum Update<'a> {
    /// What is happening now. The same text can come many times.
    Activity(&'a str),
    /// A step of this run has ended.
    Step(&'a Step),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Ready,
    Failed,
    /// It waits for an approval, a window, a dependency or a resume.
    Held,
    TimedOut,
}

/// Looks until `check` has an answer or `patience` ends, and rides out a cluster that is briefly away.
pub(crate) async fn poll<S, T>(
    patience: Duration,
    look: impl AsyncFn() -> Result<S>,
    mut check: impl FnMut(S) -> Option<T>,
) -> Result<Option<T>> {
    let (start, mut outage) = (Instant::now(), None);
    let looking = async {
        loop {
            match look().await {
                Ok(now) => match check(now) {
                    Some(answer) => return Ok(Some(answer)),
                    None => outage = None,
                },
                Err(error) if error.may_pass() => outage = Some(error),
                Err(error) => return Err(error),
            }
            sleep((start.elapsed() / 10).clamp(Duration::from_millis(100), Duration::from_secs(1))).await;
        }
    };
    let result = timeout(patience, looking).await;
    result.unwrap_or_else(|_| outage.map_or(Ok(None), Err))
}

impl Session {
    pub(crate) async fn poll<T>(
        &self,
        subject: &Subject,
        patience: Duration,
        check: impl FnMut(Option<Subject>) -> Option<T>,
    ) -> Result<Option<T>> {
        poll(patience, async || self.find(&subject.namespace, &subject.name).await, check).await
    }

    /// `before` is the subject as it was ahead of the change. Returns it as last seen.
    pub async fn follow(
        &self,
        before: &Subject,
        patience: Duration,
        mut tell: impl FnMut(Update<'_>),
    ) -> Result<(Ending, Subject)> {
        let (mut last, mut told) = (before.clone(), steps(before));
        let check = |now: Option<Subject>| {
            let Some(now) = now else { return Some(Err(Error::new(format!("{before} was deleted")))) };
            for step in steps(&now).into_iter().filter(|step| step.succeeded.is_some()) {
                if !told.iter().any(|old| {
                    (old.name, &old.started_at, old.succeeded) == (step.name, &step.started_at, step.succeeded)
                }) {
                    tell(Update::Step(&step));
                    told.push(step);
                }
            }
            last = now;
            let ending = ending(&last);
            if ending.is_none() {
                tell(Update::Activity(last.message()));
            }
            ending.map(Ok)
        };
        let ending = self.poll(before, patience, check).await?.transpose()?;
        Ok((ending.unwrap_or(Ending::TimedOut), last))
    }
}

fn ending(subject: &Subject) -> Option<Ending> {
    match subject.state() {
        _ if subject.is_paused() => Some(Ending::Held),
        InstallState::Ready if subject.pending_plan().is_some() => Some(Ending::Held),
        InstallState::Ready => Some(Ending::Ready),
        InstallState::Failed if subject.reason() != Some(Reason::RollingBack) => Some(Ending::Failed),
        InstallState::Waiting if NEEDS_A_PERSON.contains(&subject.reason()) => Some(Ending::Held),
        _ => None,
    }
}
