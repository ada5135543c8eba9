//! What an App's worker does next.

use std::time::Instant;

use super::action::{Action, Note};
use super::gates::Situation;
use super::observed::Observed;
use super::release::{AppState, Proposal};
use super::spec::{Deletion, Spec};
use super::{hooks, sync};
use crate::schedule::Cause;

pub fn next(spec: &Spec, state: &AppState, observed: &Observed, now: Instant) -> Action {
    if state.proposal.as_ref().is_some_and(|proposal| is_stale(proposal, spec)) && spec.deletion != Deletion::Done {
        return Action::Note(Note::DropProposal);
    }
    match &observed.sync {
        Some(found) => sync::next(&Situation { spec, state, found, failures: observed.failures, time: observed.time }),
        None => between_syncs(spec, state, observed, now),
    }
}

/// A plan that was made for another spec must be neither shown nor approved.
fn is_stale(Proposal { render, .. }: &Proposal, spec: &Spec) -> bool {
    let is_for_version = render.package_version == spec.package_version || render.is_restored();
    render.spec_digest != spec.request_digest || !is_for_version || spec.deletion == Deletion::Asked
}

fn between_syncs(spec: &Spec, state: &AppState, observed: &Observed, now: Instant) -> Action {
    let is_deleting = match spec.deletion {
        Deletion::Done => return Action::Sleep(None),
        Deletion::NotAsked if spec.is_paused => return Action::Pause,
        deletion => deletion == Deletion::Asked,
    };
    let start = |trusts_watches| if is_deleting { Action::Delete } else { Action::StartSync { trusts_watches } };
    let Some((_, due)) = observed.last_sync.filter(|(revision, _)| *revision == spec.revision) else {
        return start(false);
    };
    let causes = observed.causes;
    let may_recover = observed.failures > 0 && causes.has(Cause::AccountPresent);
    if may_recover || causes.has(Cause::AccountGone) || causes.has(Cause::Resync) || observed.is_unblocked() {
        return start(false);
    }
    if causes.has(Cause::Input) {
        return Action::CompareInputs;
    }
    // A deletion that waits for dependents has not begun, and they still need the objects.
    let has_begun = state.hooks.as_ref().is_some_and(hooks::is_deleting);
    let drift_due =
        observed.drift_due(now).filter(|_| !is_deleting || observed.is_blocked && !spec.is_paused && !has_begun);
    let test_due = (spec.is_test_due && !is_deleting).then(|| observed.test_pause.unwrap_or(now));
    let tidy_at = observed.tidy_at.filter(|_| !is_deleting);
    let opening = state.proposal.as_ref().and_then(|it| observed.opening(&it.plan, now));
    if opening.is_some_and(|opening| opening <= now) {
        start(false)
    } else if drift_due.is_some_and(|due| due <= now) {
        Action::Repair(state.release.repairs(spec))
    } else if test_due.is_some_and(|due| due <= now) {
        Action::Test
    } else if tidy_at.is_some_and(|due| due <= now) {
        Action::Tidy
    } else if due <= now {
        start(true)
    } else {
        Action::Sleep(drift_due.into_iter().chain(test_due).chain(tidy_at).chain(opening).chain([due]).min())
    }
}
