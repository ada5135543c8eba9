//! Which hook runs next, and what is on record once it has.
//!
//! A change takes one [`HookStep`] at a time, and its progress is written before each. So a hook's object is deleted
//! only once its success is on record, and until then the object itself shows how it went.

use davit_api::{App, HookEvent, HookProgress, StoredRender, Tests};
use kube::ResourceExt;

use super::release::{AppState, Release};
use super::spec::Spec;
use crate::Failure;

/// A new value asks for a run of the tests.
pub const TEST_ANNOTATION: &str = "davit.dev/test";
pub const SKIP_DELETE_HOOKS_ANNOTATION: &str = "davit.dev/skip-delete-hooks";

#[derive(Clone, Debug, PartialEq)]
pub struct HookStep {
    pub id: String,
    pub event: HookEvent,
    /// The hook to run, counted from 0. Once all have succeeded, the step deletes those whose policy says so.
    pub index: u32,
    pub is_cleanup: bool,
    pub failures: u32,
}

impl HookStep {
    /// `None` if no hook of `render` is left.
    pub fn next(progress: &HookProgress, render: &StoredRender, tests: Tests) -> Option<Self> {
        let event = events_from(progress.event?, tests).find(|event| render.hook_count(*event) > 0)?;
        let (index, failures) = if progress.event == Some(event) { (progress.done, progress.failures) } else { (0, 0) };
        Some(Self { id: progress.id.clone(), event, index, is_cleanup: index >= render.hook_count(event), failures })
    }

    pub fn succeeded(&self) -> HookProgress {
        let (event, done) =
            if self.is_cleanup { (following(self.event), 0) } else { (Some(self.event), self.index + 1) };
        HookProgress { id: self.id.clone(), event, done, failures: 0 }
    }

    /// A transient failure says nothing about the hook, which may still be running.
    pub fn failed(&self, failure: &Failure) -> HookProgress {
        let failures = self.failures.saturating_add(u32::from(!failure.is_transient()));
        HookProgress { id: self.id.clone(), event: Some(self.event), done: self.index, failures }
    }
}

/// Whether every hook has succeeded, though their objects may have yet to be deleted.
pub fn have_succeeded(progress: &HookProgress, render: &StoredRender) -> bool {
    let next = |progress: &HookProgress| HookStep::next(progress, render, Tests::Never);
    next(progress).is_none_or(|step| step.is_cleanup && next(&step.succeeded()).is_none())
}

fn following(event: HookEvent) -> Option<HookEvent> {
    match event {
        HookEvent::PreInstall => Some(HookEvent::PostInstall),
        HookEvent::PreUpgrade => Some(HookEvent::PostUpgrade),
        HookEvent::PreRollback => Some(HookEvent::PostRollback),
        HookEvent::PreDelete => Some(HookEvent::PostDelete),
        HookEvent::PostInstall | HookEvent::PostUpgrade => Some(HookEvent::Test),
        HookEvent::PostRollback | HookEvent::PostDelete | HookEvent::Test => None,
    }
}

pub fn is_deleting(progress: &HookProgress) -> bool {
    matches!(progress.event, Some(HookEvent::PreDelete | HookEvent::PostDelete))
}

/// The events of one change, from `first` on.
pub fn events_from(first: HookEvent, tests: Tests) -> impl Iterator<Item = HookEvent> {
    let all = std::iter::successors(Some(first), |event| following(*event));
    all.filter(move |event| *event != HookEvent::Test || tests == Tests::AfterChange)
}

/// The event that a change to `render` begins with.
pub fn first_event(release: &Release, render: &StoredRender) -> HookEvent {
    if render.is_upgrade || release.good().is_some() { HookEvent::PreUpgrade } else { HookEvent::PreInstall }
}

/// `None` if `render` has no hook from `first` on. Whoever first writes the progress gives it its id.
pub fn start(first: HookEvent, render: &StoredRender) -> Option<HookProgress> {
    let has_hooks = events_from(first, Tests::AfterChange).any(|event| render.hook_count(event) > 0);
    has_hooks.then(|| HookProgress { event: Some(first), ..HookProgress::default() })
}

/// The progress with which `render` comes into force. A lost render that is made again is no new change.
pub(super) fn begin(release: &Release, so_far: Option<HookProgress>, render: &StoredRender) -> Option<HookProgress> {
    let input = |it: &StoredRender| {
        let StoredRender { package_digest, spec_digest, input_versions, .. } = it;
        (package_digest.clone(), spec_digest.clone(), input_versions.clone())
    };
    match release.in_force() {
        Some(lost) if !lost.is_stored() && input(lost) == input(render) => so_far,
        _ => start(first_event(release, render), render),
    }
}

/// Whether the attempt is a rollback that someone asked for, and is about to begin as an upgrade.
pub(super) fn needs_rollback_hooks(spec: &Spec, AppState { release, hooks, .. }: &AppState) -> bool {
    let has_begun = hooks.as_ref().is_some_and(|progress| !progress.id.is_empty());
    let render = release.attempt().map(|attempt| &attempt.render).filter(|render| spec.is_rollback(render));
    !has_begun && render.is_some_and(|render| *hooks != start(HookEvent::PreRollback, render))
}

/// The value of the annotation, if it asks for tests that have yet to end.
pub fn test_request(app: &App) -> Option<&str> {
    let request = app.annotations().get(TEST_ANNOTATION).filter(|request| (1..=253).contains(&request.len()))?;
    let last = app.status.as_ref().and_then(|status| status.test.as_ref());
    last.is_none_or(|last| last.request != *request || last.passed.is_none()).then_some(request.as_str())
}
