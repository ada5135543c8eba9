//! The two things that a sync can do with a render: change to it, or keep the one in force.

use davit_api::{DriftPolicy, OnFailure, StoredRender};

use super::action::{Action, DeployMode, Ending, Offer, Source};
use super::gates::{self, Shut, Situation};
use super::observed::Stage;
use super::release::Release;
use crate::upgrades::Hold;
use crate::{Failure, Reason, Waiting};

/// Applies `offer`, once every gate is open.
pub(super) fn change_to(situation: &Situation<'_>, offer: &Offer) -> Action {
    // What was approved is the stored render, which a random template does not give again.
    let approved = gates::approved(situation).or_else(|| gates::due(situation));
    let approved = approved.filter(|approved| offer.matches(&approved.render));
    let approved = approved.map(|approved| Offer { render: approved.render.clone(), is_repeatable: true });
    let offer = approved.as_ref().unwrap_or(offer);
    let mode = if situation.spec.is_diff_run { DeployMode::DiffRun } else { DeployMode::Sync };
    match gates::first_shut(situation, offer) {
        Some(shut) => hold_at(situation, shut),
        None => Action::Plan(offer.render.clone(), mode),
    }
}

pub(super) fn hold_at(situation: &Situation<'_>, shut: Shut) -> Action {
    match shut {
        Shut::Needs(action) => *action,
        Shut::Waits(waiting) => end_with(situation, Ending::Waiting(waiting)),
        Shut::Holds(hold) => stay(situation, &hold),
    }
}

/// While a change is held, a sync does what it would do without one.
fn stay(situation @ Situation { state, .. }: &Situation<'_>, hold: &Hold) -> Action {
    let ending = if state.release.rejected().is_some() { Ending::RolledBack } else { Ending::Deployed };
    match &state.release {
        Release::Deployed { current } | Release::RolledBack { current, .. } if !current.is_stored() => {
            Action::Finish(ending)
        }
        Release::Applying(attempt) | Release::Failed(attempt) if !attempt.render.is_stored() => {
            let message = format!("the last run did not succeed, and the next change is {hold}");
            Action::Finish(Ending::Waiting(Waiting { reason: Reason::AwaitingWindow, message }))
        }
        _ => keep(situation, ending),
    }
}

/// Ends a sync that cannot deploy its input, after the work that needs none.
pub(super) fn end_with(situation @ Situation { spec, state, .. }: &Situation<'_>, ending: Ending) -> Action {
    let awaits_approval = matches!(&ending, Ending::Waiting(waiting) if waiting.reason == Reason::AwaitingApproval);
    let has_failed = matches!(ending, Ending::Failed(_));
    let has_work = match &state.release {
        Release::Absent => false,
        // Making a lost render again could have to wait at the same gate.
        Release::RollingBack { good, .. } => good.is_stored() || has_failed,
        Release::RolledBack { current, .. } if !current.is_stored() => has_failed,
        // An upgrade that was cut off has to succeed or be undone.
        Release::Applying(attempt) | Release::Failed(attempt) => {
            let may_go_back = spec.on_failure == OnFailure::Rollback && attempt.good.is_some();
            may_go_back && attempt.render.is_stored() && has_failed
        }
        // With no watch to repair drift, the periodic sync does, also while a plan is pending.
        Release::Deployed { current } | Release::RolledBack { current, .. } => {
            awaits_approval && spec.drift_policy == DriftPolicy::Ignore && current.is_stored()
        }
    };
    if has_work && !spec.is_diff_run { keep(situation, ending) } else { Action::Finish(ending) }
}

/// Brings the cluster to the render in force, and then ends the sync with `ending`.
pub(super) fn keep(situation @ Situation { spec, state, found, .. }: &Situation<'_>, ending: Ending) -> Action {
    let Some(render) = state.release.in_force().filter(|_| found.stage != Stage::Applied) else {
        return Action::Finish(ending);
    };
    match &state.release {
        _ if !render.is_stored() => restore(situation, render),
        Release::RollingBack { .. } => Action::Plan(render.clone(), DeployMode::Rollback),
        Release::Deployed { .. } | Release::RolledBack { .. } if found.start.is_settled => Action::Finish(ending),
        Release::Deployed { .. } | Release::RolledBack { .. } if spec.drift_policy == DriftPolicy::Report => {
            match found.unready.clone() {
                None => Action::Repair(state.release.repairs(spec)),
                Some(Some(message)) if ending == Ending::Deployed => {
                    Action::Finish(Ending::Waiting(Waiting { reason: Reason::Unhealthy, message }))
                }
                Some(_) => Action::Finish(ending),
            }
        }
        _ => Action::Plan(render.clone(), DeployMode::Sync),
    }
}

/// Makes a lost render again, when the spec asks for another that must not be applied.
fn restore(situation @ Situation { state, found, .. }: &Situation<'_>, lost: &StoredRender) -> Action {
    let give_up = |why: &str| {
        let message = format!(
            "The render that the rollback restored is lost, so drift is not repaired: {why}\n\
             Pin the version that runs, change the input, or pause and resume to try the failed input again."
        );
        Action::Finish(Ending::Failed(Failure::new(Reason::RenderLost, message)))
    };
    // The Secret that held the same values then may have gone since.
    let same_values = |values: &String| !values.is_empty() && *values == lost.values_digest;
    let source = match state.release.rejected().is_some_and(|rejected| same_values(&rejected.values_digest)) {
        true => Source::RestoredWithNewValues,
        false => Source::Restored,
    };
    let offer = match found.rendered(source) {
        _ if !lost.is_restored() => return give_up("the spec that it came from is not on record"),
        None => return Action::Render(source),
        Some(Err(failure)) => return give_up(failure.cause()),
        Some(Ok(offer)) => offer,
    };
    // With the key, the digests are lost too. Sources are pinned, so only the Secrets and ConfigMaps can differ.
    let has_same_input = match lost.digest.is_empty() {
        true => offer.render.input_versions == lost.input_versions,
        false => same_values(&offer.render.values_digest),
    };
    if offer.render.digest == lost.digest || (lost.digest.is_empty() && has_same_input && offer.is_repeatable) {
        Action::Store(offer.render.clone())
    } else if has_same_input {
        change_to(situation, offer)
    } else {
        give_up("the values that it had have changed")
    }
}
