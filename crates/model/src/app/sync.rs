//! The next step of a sync. It is decided from the top each time, with what the steps so far have found.

use davit_api::{OnFailure, Rollback, StoredRender};

use super::action::{Action, DeployMode, Ending, Note, Offer, Source};
use super::change::{change_to, end_with, hold_at, keep};
use super::gates::{self, Situation};
use super::hooks::{self, HookStep};
use super::observed::Stage;
use super::rejection;
use super::release::Release;
use crate::{Failure, Reason};

pub(super) fn next(situation @ Situation { spec, state, found, .. }: &Situation<'_>) -> Action {
    let release = &state.release;
    if found.start.is_kicked && found.stage == Stage::Deciding && release.rejected().is_some_and(rejection::is_in_force)
    {
        return Action::Note(Note::LiftRejection);
    }
    if let Some(failure) = &found.start.failure {
        return Action::Finish(Ending::Failed(failure.clone()));
    }
    match &found.stage {
        Stage::Over(ending) => Action::Finish(ending.clone()),
        Stage::Planned(DeployMode::DiffRun) => Action::Apply(DeployMode::DiffRun),
        Stage::Planned(_) if hooks::needs_rollback_hooks(spec, state) => Action::Note(Note::UseRollbackHooks),
        Stage::Planned(mode) => Action::Commit(*mode),
        Stage::Committed(mode) => match hook_step(situation).filter(|step| step.event.is_before()) {
            Some(step) => Action::Hook(step, *mode),
            None => Action::Apply(*mode),
        },
        Stage::Refused(DeployMode::Rollback, failure) | Stage::Broken(DeployMode::Rollback, failure) => {
            let upgrade = release.rejected().map_or("", |rejected| &rejected.message);
            // What follows the cause of a hook's failure is its log.
            let cause = if failure.reason == Reason::HookFailed { &failure.message } else { failure.cause() };
            let message = format!("The rollback failed too: {cause}\nThe upgrade: {upgrade}");
            Action::Finish(Ending::Failed(Failure::new(Reason::RollbackFailed, message)))
        }
        Stage::Broken(DeployMode::Sync, failure) if let Some(good) = way_back(situation, failure) => {
            Action::RollBack(good.clone(), failure.clone())
        }
        Stage::Refused(_, failure) | Stage::Broken(_, failure) => Action::Finish(Ending::Failed(failure.clone())),
        Stage::Applied if spec.is_diff_run => Action::Finish(Ending::Deployed),
        Stage::Applied if state.hooks.is_some() => {
            let is_rollback = matches!(release, Release::RollingBack { .. });
            let mode = if is_rollback { DeployMode::Rollback } else { DeployMode::Sync };
            hook_step(situation).map_or(Action::Complete, |step| Action::Hook(step, mode))
        }
        Stage::Applied => conclude(situation),
        Stage::Deciding => decide(situation),
    }
}

fn hook_step(Situation { spec, state, .. }: &Situation<'_>) -> Option<HookStep> {
    HookStep::next(state.hooks.as_ref()?, state.release.in_force()?, spec.tests)
}

/// The render to go back to after a failed attempt.
fn way_back<'a>(Situation { spec, state, .. }: &Situation<'a>, failure: &Failure) -> Option<&'a StoredRender> {
    // A transient failure says nothing about the new version, and a rollback would meet it too.
    let attempt =
        state.release.attempt().filter(|_| spec.on_failure == OnFailure::Rollback && !failure.is_transient())?;
    attempt.good.as_ref().filter(|good| good.digest != attempt.render.digest)
}

/// A sync deploys once. New input that it has not got to stays for the next.
fn conclude(situation @ Situation { state, found, .. }: &Situation<'_>) -> Action {
    match (found.rendered(Source::Spec), state.release.rejected()) {
        (Some(_), _) => decide(situation),
        (None, Some(_)) => Action::Finish(Ending::RolledBack),
        (None, None) => Action::Finish(Ending::Deployed),
    }
}

fn decide(situation @ Situation { spec, state, found, failures, .. }: &Situation<'_>) -> Action {
    let (release, start) = (&state.release, &found.start);
    // New input goes before a rollback, and one that has failed first looks for some.
    if let Release::RollingBack { good, .. } = release
        && good.is_stored()
        && *failures == 0
        && !start.has_new_input
        && !spec.is_diff_run
    {
        return keep(situation, Ending::RolledBack);
    }
    if let Err(failure) = &spec.calendar {
        return Action::Finish(Ending::Failed(failure.clone()));
    }
    if start.is_unchanged {
        return Action::Finish(Ending::Deployed);
    }
    // A dependency may provide the registry or the values, so a new spec waits before it fetches.
    if release.in_force().is_none_or(|render| render.spec_digest != spec.request_digest)
        && let Some(shut) = gates::dependencies(situation)
    {
        return hold_at(situation, shut);
    }
    // An approved render is stored, so it needs no source.
    if let Some(approved) = gates::approved(situation).filter(|it| it.render.input_versions == start.input_versions)
        && found.stage == Stage::Deciding
    {
        return change_to(situation, &Offer { render: approved.render.clone(), is_repeatable: true });
    }
    let offer = match found.rendered(Source::Spec) {
        None => return Action::Render(Source::Spec),
        // A source that is down does not cost a held change its window.
        Some(Err(failure))
            if let Some(due) = gates::due(situation).filter(|it| it.render.input_versions == start.input_versions)
                && failure.is_transient()
                && found.stage == Stage::Deciding =>
        {
            return change_to(situation, &Offer { render: due.render.clone(), is_repeatable: true });
        }
        Some(Err(failure)) => return end_with(situation, Ending::Failed(failure.clone())),
        Some(Ok(offer)) => offer,
    };
    let rejected = release.rejected().filter(|_| spec.on_failure == OnFailure::Rollback);
    match (release.in_force(), rejected) {
        _ if spec.is_diff_run => change_to(situation, offer),
        (Some(render), _) if offer.matches(render) => unchanged(situation, render, offer),
        (Some(render), Some(rejected)) => after_rollback(situation, render, rejected, offer),
        _ => change_to(situation, offer),
    }
}

/// The input gives the render in force.
fn unchanged(situation @ Situation { state, .. }: &Situation<'_>, render: &StoredRender, offer: &Offer) -> Action {
    if state.proposal.is_some() {
        return Action::Note(Note::DropProposal);
    }
    if let Some(action) = confirm(render, offer) {
        return action;
    }
    match keep(situation, Ending::Deployed) {
        Action::Finish(_) if state.release.rejected().is_some() => Action::Note(Note::ForgetRejection),
        action => action,
    }
}

/// Brings the record of the render in force up to date with an offer that matches it.
fn confirm(render: &StoredRender, Offer { render: offered, .. }: &Offer) -> Option<Action> {
    // The same objects are no new revision.
    let offered = &StoredRender { revision: render.revision, is_upgrade: render.is_upgrade, ..offered.clone() };
    if !render.is_stored() {
        return Some(Action::Store(offered.clone()));
    }
    let StoredRender { digest, checksum, secrets, hooks, has_notes, .. } = render.clone();
    let confirmed = StoredRender { digest, checksum, secrets, hooks, has_notes, ..offered.clone() };
    if confirmed.package_digest != render.package_digest {
        return Some(Action::Store(confirmed));
    }
    (confirmed != *render).then_some(Action::Note(Note::ConfirmRender(confirmed)))
}

/// The input gives something other than what a rollback restored.
fn after_rollback(situation: &Situation<'_>, render: &StoredRender, rejected: &Rollback, offer: &Offer) -> Action {
    // New values go to the version that runs. Only if it has no use for them are they meant to fix the failed one.
    if render.is_restored() && rejection::has_new_values(rejected, render, offer) {
        match situation.found.rendered(Source::RestoredWithNewValues) {
            None => return Action::Render(Source::RestoredWithNewValues),
            Some(Ok(restored)) if !restored.matches(render) => return change_to(situation, restored),
            Some(Ok(restored)) if let Some(action) = confirm(render, restored) => return action,
            Some(Err(failure)) if failure.is_transient() => {
                let failure = failure.clone().during("The new values cannot reach the version that runs");
                return end_with(situation, Ending::Failed(failure));
            }
            Some(_) => {}
        }
    }
    if !rejection::covers(rejected, offer) {
        return change_to(situation, offer);
    }
    // A random render has another digest each time.
    let digest = if rejected.render_digest.is_empty() { &offer.render.digest } else { &rejected.render_digest };
    let bad = StoredRender { digest: digest.clone(), ..offer.render.clone() };
    if rejection::standing_for(&bad, rejected) != *rejected || render.spec_digest != bad.spec_digest {
        return Action::Note(Note::ConfirmRejection(bad));
    }
    // Only a lost render can have a proposal beside a rejected input.
    if situation.state.proposal.is_some() && render.is_stored() {
        return Action::Note(Note::DropProposal);
    }
    keep(situation, Ending::RolledBack)
}
