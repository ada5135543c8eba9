//! What a worker has seen since it started. A restart loses it.

use std::time::{Duration, Instant};

use davit_api::PendingPlan;
use jiff::Timestamp;

use super::action::{Action, DeployMode, Ending, Offer, Outcome, Source, Started};
use super::spec::Spec;
use crate::schedule::{Cause, Causes, backoff};
use crate::{Failure, Waiting};

/// Time for a write of unknown outcome to land, and for its watch to show it.
const SETTLING: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Observed {
    /// Wake-ups not yet acted on.
    pub causes: Causes,
    /// Syncs or deletions that have failed in a row.
    pub failures: u32,
    /// The last sync stopped for a dependency, a dependent or a CRD, any of which wakes the App.
    pub is_blocked: bool,
    /// The next sync answers a change that the App itself does not show.
    pub is_urgent: bool,
    /// When to look for drift without being told of any.
    pub drift_recheck: Option<Instant>,
    /// Until when word of drift waits.
    pub drift_pause: Option<Instant>,
    /// The time of day, which the worker sets before it asks what is next.
    pub time: Timestamp,
    /// When the last sync began.
    synced_at: Timestamp,
    pub(super) tidy_at: Option<Instant>,
    /// Until when tests that an outage cut off wait.
    pub(super) test_pause: Option<Instant>,
    /// The revision of the spec that the last sync saw, and when the next is due.
    pub(super) last_sync: Option<(u64, Instant)>,
    /// The generation that `failures` counts for. The status cannot say, as writing it may be what fails.
    generation: Option<i64>,
    /// Boxed, so that a sleeping worker is small.
    pub(super) sync: Option<Box<Findings>>,
}

/// What the sync under way has found out. `None` is not asked yet.
#[derive(Debug, Default)]
pub(super) struct Findings {
    pub start: Started,
    pub dependencies: Option<Option<Waiting>>,
    /// By [`Source`].
    renders: [Option<Result<Offer, Failure>>; 3],
    pub unready: Option<Option<String>>,
    pub stage: Stage,
}

/// How far a sync has got with changing the cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Stage {
    #[default]
    Deciding,
    Planned(DeployMode),
    /// The hooks that go ahead of the objects run in this stage, and the others in the next.
    Committed(DeployMode),
    Applied,
    /// It failed before its first write.
    Refused(DeployMode, Failure),
    /// It failed after it may have written objects.
    Broken(DeployMode, Failure),
    Over(Ending),
}

impl Findings {
    pub fn rendered(&self, source: Source) -> Option<&Result<Offer, Failure>> {
        self.renders[source as usize].as_ref()
    }

    fn take_in(&mut self, action: &Action, outcome: Outcome) {
        match (action, outcome) {
            (_, Outcome::Interrupted) => self.stage = Stage::Over(Ending::Interrupted),
            (Action::RollBack(_, cause), Outcome::Stored(_)) => {
                self.stage = Stage::Over(Ending::RollingBack(cause.clone()))
            }
            (Action::RollBack(_, cause), _) => self.stage = Stage::Over(Ending::Failed(cause.clone())),
            (Action::Render(source), Outcome::Rendered(offer)) => self.renders[*source as usize] = Some(Ok(offer)),
            (Action::Render(source), Outcome::Failed(failure)) => self.renders[*source as usize] = Some(Err(failure)),
            (Action::Plan(_, mode) | Action::Commit(mode), Outcome::Failed(failure)) => {
                self.stage = Stage::Refused(*mode, failure);
            }
            (Action::Apply(mode) | Action::Hook(_, mode), Outcome::Failed(failure)) => {
                self.stage = Stage::Broken(*mode, failure);
            }
            (_, Outcome::Failed(failure)) => self.stage = Stage::Over(Ending::Failed(failure)),
            // An offer that only stood for the lost render has to be made after all.
            (_, Outcome::Lost(lost)) if lost.is_stored() => {
                for found in &mut self.renders {
                    found.take_if(|found| found.as_ref().is_ok_and(|offer| offer.render.secrets == lost.secrets));
                }
            }
            (_, Outcome::Lost(_)) => {}
            (Action::Plan(_, mode), _) => self.stage = Stage::Planned(*mode),
            (Action::Commit(mode), _) => self.stage = Stage::Committed(*mode),
            (Action::Apply(_), _) => self.stage = Stage::Applied,
            (_, Outcome::Dependencies(unmet)) => self.dependencies = Some(unmet),
            (_, Outcome::Checked(unready)) => self.unready = Some(unready),
            _ => {}
        }
    }
}

impl Observed {
    /// `None` between syncs.
    pub fn stage(&self) -> Option<&Stage> {
        self.sync.as_ref().map(|sync| &sync.stage)
    }

    /// When the next sync is due, unless the spec changes first.
    pub fn sync_at(&mut self, spec: &Spec, due: Instant) {
        self.last_sync = Some((spec.revision, due));
    }

    /// Has a tidy follow once what was written up to `moment` has settled.
    pub fn tidy_after(&mut self, moment: Instant) {
        self.tidy_at = Some(moment + SETTLING);
    }

    pub fn drift_due(&self, now: Instant) -> Option<Instant> {
        let reported = self.causes.has(Cause::Drift).then(|| self.drift_pause.unwrap_or(now));
        reported.into_iter().chain(self.drift_recheck).min()
    }

    /// When the window of a held change opens, unless a sync has begun since then. `now` is [`Self::time`].
    pub fn opening(&self, plan: &PendingPlan, now: Instant) -> Option<Instant> {
        let opening = plan.not_before.as_ref().map(davit_api::Timestamp::get).filter(|it| *it > self.synced_at)?;
        now.checked_add(opening.duration_since(self.time).try_into().unwrap_or_default())
    }

    pub fn is_unblocked(&self) -> bool {
        self.is_blocked && self.causes.has(Cause::Unblocked)
    }

    /// Takes the wake-ups that `action` answers. Call it first, so that those which come meanwhile are kept.
    pub fn begin(&mut self, spec: &Spec, action: &Action) {
        match action {
            Action::StartSync { .. } | Action::Delete => {
                // A new CRD takes a moment to be served, so the backoff starts over for that too.
                if std::mem::replace(&mut self.generation, spec.generation) != spec.generation || self.is_unblocked() {
                    self.failures = 0;
                }
                let has_drift = self.causes.has(Cause::Drift);
                self.causes = Causes::default();
                self.causes.extend(has_drift.then_some(Cause::Drift));
                (self.last_sync, self.is_blocked, self.is_urgent) = (None, false, false);
                self.synced_at = self.time;
            }
            Action::Pause => (self.last_sync, self.failures) = (None, 0),
            Action::CompareInputs => _ = self.causes.take(Cause::Input),
            Action::Repair(_) => self.begin_repair(),
            Action::Tidy => self.tidy_at = None,
            _ => {}
        }
    }

    /// Also for a repair that is made while a slow action of a sync is under way.
    pub fn begin_repair(&mut self) {
        self.causes.take(Cause::Drift);
        (self.drift_recheck, self.drift_pause) = (None, None);
    }

    /// Takes in how `action` ended. For [`Action::Finish`], that is whether the status was written.
    pub fn end(&mut self, spec: &Spec, action: &Action, outcome: Outcome, now: Instant) {
        let failure = if let Outcome::Failed(failure) = &outcome { Some(failure) } else { None };
        match (action, &outcome) {
            (Action::StartSync { .. }, Outcome::Started(start)) => {
                self.sync = Some(Box::new(Findings { start: start.clone(), ..Findings::default() }));
            }
            (Action::Finish(ending), _) => {
                let has_rendered = self.sync.take().is_some_and(|sync| sync.rendered(Source::Spec).is_some());
                let has_windows = spec.calendar.as_ref().is_ok_and(|calendar| !calendar.is_always_open());
                match (ending, failure) {
                    // With no sync scheduled, the next starts at once.
                    (Ending::Interrupted, _) => {}
                    // A rollback drops the held change, which would miss its window if it waited for the period.
                    (Ending::RolledBack, None) if has_windows && !has_rendered => self.failures = 0,
                    (Ending::RollingBack(_), None) => (self.failures, self.is_urgent) = (0, true),
                    (Ending::Failed(failure), _) => self.schedule(spec, Some(failure), now),
                    (_, unreported) => self.schedule(spec, unreported, now),
                }
            }
            (Action::Delete, Outcome::Interrupted) => {}
            (Action::Delete, _) => self.schedule(spec, failure, now),
            (Action::CompareInputs, Outcome::InputChanged) => {
                (self.failures, self.is_urgent) = (0, true);
                self.last_sync.iter_mut().for_each(|(_, due)| *due = now);
            }
            (Action::Tidy, Outcome::Failed(_)) => self.tidy_at = Some(now + backoff(4)),
            (Action::Test, Outcome::Failed(_)) => self.test_pause = Some(now + backoff(2)),
            // Drift may be what showed that the render was lost.
            (Action::Store(_), Outcome::Stored(_)) => self.causes.add(Cause::Drift),
            // A sync makes the render again. One that has failed keeps to its backoff.
            (Action::Repair(_), Outcome::Lost(_)) if self.failures == 0 => self.last_sync = None,
            (Action::Repair(_), Outcome::Interrupted) => self.causes.add(Cause::Drift),
            _ => {}
        }
        if let Some(sync) = &mut self.sync {
            sync.take_in(action, outcome);
        }
    }

    fn schedule(&mut self, spec: &Spec, failure: Option<&Failure>, now: Instant) {
        // No watch tells of a new right to read a dependency.
        let period = if self.is_blocked { spec.sync_period.min(backoff(u32::MAX)) } else { spec.sync_period };
        self.failures = failure.map_or(0, |_| self.failures.saturating_add(1));
        let wait = crate::schedule::next_run(period, spec.jitter, self.failures, failure);
        self.sync_at(spec, now + wait);
    }
}
