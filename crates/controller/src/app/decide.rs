//! What an App's worker does next: a pure function of the App, its memory and the clock.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use davit_api::{App, Phase};
use davit_model::digest::DigestKey;

use super::fights::Fights;
use crate::clients::Connection;
use crate::finalizer;
use crate::names::Key;
use crate::queue::{Cause, Causes, Next};
use crate::turns::{Turn, Urgency};

#[derive(Default)]
pub(crate) struct Memory {
    pub(super) uid: Option<String>,
    /// Wake-ups not yet acted on.
    pub(super) causes: Causes,
    pub(super) last: Option<LastRun>,
    pub(super) failures: u32,
    /// Of the Secrets and ConfigMaps that the last run read.
    pub(super) input_versions: Vec<u64>,
    /// When to look for drift without being told of any.
    pub(super) drift_recheck: Option<Instant>,
    /// Until when word of drift waits.
    pub(super) drift_pause: Option<Instant>,
    pub(super) digest_key: Option<DigestKey>,
    pub(super) fights: Fights,
    pub(super) connection: Option<Arc<Connection>>,
    /// Whether a plan has told the connection's watches about the App's objects.
    pub(super) watching: bool,
    /// Whether the last run stopped for a dependency, a dependent or a CRD, any of which wakes the App.
    pub(super) is_blocked: bool,
    /// Whether the next run answers a change that the App itself does not show.
    pub(super) has_news: bool,
    /// Granted for the next run.
    pub(super) turn: Option<Turn>,
    pub(super) rollback_failed: bool,
    /// Whether every AppRun so far is known to be completed.
    pub(super) history_is_closed: bool,
    /// When to look for what a crash or a failed request left behind.
    pub(super) tidy_at: Option<Instant>,
}

impl Memory {
    /// Stops watching the App's objects.
    pub(super) fn disconnect(&mut self, key: &Key) {
        if let Some(connection) = self.connection.take() {
            connection.cluster.forget(&key.app_id());
        }
        (self.watching, self.drift_recheck) = (false, None);
        self.causes.take(Cause::Drift);
    }

    pub(super) fn drift_due(&self, now: Instant) -> Option<Instant> {
        let reported = self.causes.has(Cause::Drift).then(|| self.drift_pause.unwrap_or(now));
        reported.into_iter().chain(self.drift_recheck).min()
    }
}

pub(super) struct LastRun {
    pub stamp: Stamp,
    pub next_due: Instant,
}

/// Differs whenever a run might come out differently, apart from sources, Secrets and ConfigMaps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp(u64);

impl Stamp {
    pub fn of(app: &App, config_revision: u64) -> Self {
        let mut hasher = DefaultHasher::new();
        (app.metadata.generation, &app.metadata.labels, &app.metadata.annotations, config_revision).hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action {
    Delete,
    Hold,
    Sync(Depth),
    CompareInputs,
    CheckDrift,
    Tidy,
    Wait(Next),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Depth {
    /// Plans against the cluster, whatever the watches say.
    Full,
    /// Stops after rendering if the render is in force and the watches say that nothing moved.
    IfMoved,
}

pub(super) fn decide(app: &App, config_revision: u64, memory: &Memory, now: Instant) -> Action {
    let deleting = app.metadata.deletion_timestamp.is_some();
    if deleting && !finalizer::has(app, finalizer::APP) {
        return Action::Wait(Next::WhenWoken);
    }
    if !deleting && (app.spec.paused || app.spec.canceled) {
        return Action::Hold;
    }
    let run = |depth| if deleting { Action::Delete } else { Action::Sync(depth) };
    let Some(last) = memory.last.as_ref().filter(|last| last.stamp == Stamp::of(app, config_revision)) else {
        return run(Depth::Full);
    };
    if memory.causes.has(Cause::Resync) {
        return run(Depth::Full);
    }
    if memory.causes.has(Cause::AccountGone) || (memory.failures > 0 && memory.causes.has(Cause::AccountPresent)) {
        return run(Depth::Full);
    }
    if memory.is_blocked && memory.causes.has(Cause::Unblocked) {
        return run(Depth::Full);
    }
    if memory.causes.has(Cause::Input) {
        return Action::CompareInputs;
    }
    let drift_due = memory.drift_due(now).filter(|_| !deleting);
    if drift_due.is_some_and(|due| due <= now) {
        return Action::CheckDrift;
    }
    let tidy_at = memory.tidy_at.filter(|_| !deleting);
    if tidy_at.is_some_and(|due| due <= now) {
        return Action::Tidy;
    }
    if last.next_due <= now {
        return run(Depth::IfMoved);
    }
    Action::Wait(Next::After(drift_due.into_iter().chain(tidy_at).fold(last.next_due, Instant::min) - now))
}

/// Periodic syncs and retries give way to changes.
pub(super) fn urgency(app: &App, memory: &Memory) -> Urgency {
    let summary = app.status.as_ref().map(|status| &status.run.summary);
    let phase = summary.filter(|it| it.observed_generation == app.metadata.generation).and_then(|it| it.phase());
    let has_ended = matches!(phase, Some(Phase::ReconcileSucceeded | Phase::ReconcileFailed | Phase::DeleteFailed));
    let is_unblocked = memory.is_blocked && memory.causes.has(Cause::Unblocked);
    if has_ended && !memory.has_news && !is_unblocked { Urgency::Routine } else { Urgency::New }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn synced(app: &App, now: Instant, cause: Cause) -> Memory {
        let mut memory =
            Memory { last: Some(LastRun { stamp: Stamp::of(app, 0), next_due: now + MINUTE }), ..Memory::default() };
        memory.causes.add(cause);
        memory
    }

    #[test]
    fn an_idle_app_sleeps_until_its_period_ends_or_something_changes() {
        let (mut app, now) = (App::default(), Instant::now());
        let memory = synced(&app, now, Cause::Changed);
        assert_eq!(decide(&app, 0, &memory, now), Action::Wait(Next::After(MINUTE)));
        assert_eq!(decide(&app, 0, &memory, now + MINUTE), Action::Sync(Depth::IfMoved));
        assert_eq!(decide(&app, 1, &memory, now), Action::Sync(Depth::Full));
        app.metadata.generation = Some(2);
        assert_eq!(decide(&app, 0, &memory, now), Action::Sync(Depth::Full));
    }

    #[test]
    fn a_new_account_cuts_short_only_a_backoff() {
        let (app, now) = (App::default(), Instant::now());
        let mut memory = synced(&app, now, Cause::AccountPresent);
        assert_eq!(decide(&app, 0, &memory, now), Action::Wait(Next::After(MINUTE)));
        memory.failures = 5;
        assert_eq!(decide(&app, 0, &memory, now), Action::Sync(Depth::Full));
    }

    #[test]
    fn a_dependency_wakes_only_an_app_that_waits_for_it() {
        let (app, now) = (App::default(), Instant::now());
        let mut memory = synced(&app, now, Cause::Unblocked);
        assert_eq!(decide(&app, 0, &memory, now), Action::Wait(Next::After(MINUTE)));
        memory.is_blocked = true;
        assert_eq!(decide(&app, 0, &memory, now), Action::Sync(Depth::Full));
    }

    #[test]
    fn a_pause_stops_repair_but_not_deletion() {
        let (mut app, now) = (App::default(), Instant::now());
        let mut memory = synced(&app, now, Cause::Drift);
        assert_eq!(decide(&app, 0, &memory, now), Action::CheckDrift);
        memory.drift_pause = Some(now + MINUTE / 2);
        assert_eq!(decide(&app, 0, &memory, now), Action::Wait(Next::After(MINUTE / 2)));
        app.spec.paused = true;
        assert_eq!(decide(&app, 0, &memory, now), Action::Hold);
        app.metadata = serde_json::from_value(serde_json::json!({
            "generation": 2, "deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": [finalizer::APP],
        }))
        .unwrap();
        assert_eq!(decide(&app, 0, &memory, now), Action::Delete);
    }
}
