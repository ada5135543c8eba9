//! The state that an action leaves.

use davit_api::{HookEvent, Rollback, StoredRender};

use super::action::{Action, DeployMode, Note, Outcome, Source};
use super::release::{AppState, Attempt, Proposal, Release};
use super::{hooks, rejection};
use crate::text::{MESSAGE_LIMIT, one_line};
use crate::upgrades::Hold;
use crate::{Failure, Reason};

pub fn after(mut state: AppState, action: &Action, outcome: &Outcome) -> AppState {
    match (action, outcome) {
        (_, Outcome::Started(start)) if start.left_cluster => return AppState::default(),
        (_, Outcome::Started(start)) if start.lost_key => lose_key(&mut state),
        (Action::Note(note), _) => take_note(&mut state, note),
        (Action::RollBack(..), Outcome::Lost(_)) => attempt_mut(&mut state).into_iter().for_each(|it| it.good = None),
        (_, Outcome::Lost(lost)) => {
            state.proposal.take_if(|proposal| proposal.render.secrets == lost.secrets);
            for_each_render(&mut state, |render| {
                if render.secrets == lost.secrets {
                    render.secrets.clear();
                }
            });
        }
        // A source that is down leaves a plan as good as it was. Input that no longer renders is new input.
        (Action::Render(Source::Spec), Outcome::Failed(failure)) => {
            let is_new_input = matches!(failure.reason, Reason::TemplateFailed | Reason::ValuesInvalid);
            state.proposal.take_if(|proposal| is_new_input && !proposal.render.is_restored());
        }
        (Action::Propose(_), Outcome::Proposed(proposal)) => state.proposal = Some(Proposal::clone(proposal)),
        (Action::Propose(_), _) => state.proposal = None,
        (Action::Store(_), Outcome::Stored(stored)) => replace_in_force(&mut state, stored),
        (Action::Plan(..), Outcome::Stored(render)) if state.release.in_force() != Some(render) => {
            let hooks = hooks::begin(&state.release, state.hooks, render);
            return AppState { release: begin(&state.release, render), proposal: None, hooks };
        }
        (Action::Apply(DeployMode::DiffRun), _) => {}
        (Action::Apply(_), Outcome::Applied(kept)) => {
            note_kept(&mut state.release, kept);
            if state.hooks.is_none() {
                state.release = succeed(state.release);
            }
        }
        (Action::Apply(_), Outcome::Failed(_)) => state.release = fail(state.release),
        (Action::Hook(step, _), Outcome::Done) => state.hooks = Some(step.succeeded()),
        (Action::Hook(step, _), Outcome::Failed(failure)) => {
            (state.release, state.hooks) = (fail(state.release), Some(step.failed(failure)));
        }
        (Action::Complete, Outcome::Done) => (state.release, state.hooks) = (succeed(state.release), None),
        (Action::RollBack(_, cause), Outcome::Stored(good)) => {
            if let Some(attempt) = state.release.attempt() {
                let hooks = hooks::start(HookEvent::PreRollback, good);
                return AppState { release: go_back(attempt, good, cause), proposal: None, hooks };
            }
        }
        _ => {}
    }
    state
}

fn begin(release: &Release, render: &StoredRender) -> Release {
    // The failed package stays rejected with these values too, though its render with them is not known.
    let with_values = |rejected: &Rollback| Rollback {
        render_digest: String::new(),
        input_digest: String::new(),
        values_digest: render.values_digest.clone(),
        values_problem: String::new(),
        ..rejected.clone()
    };
    let rejected = release.rejected().filter(|_| render.is_restored()).map(|rejected| {
        let running = release.in_force().map_or("", |running| &running.values_digest);
        if [render.values_digest.as_str(), ""].contains(&running) { rejected.clone() } else { with_values(rejected) }
    });
    Release::Applying(Attempt { render: render.clone(), good: release.good().cloned(), rejected })
}

fn note_kept(release: &mut Release, kept: &[String]) {
    if let Release::RollingBack { rejected, .. } = release {
        // A rollback whose last hooks fail is applied again.
        rejected.kept.retain(|known| !kept.contains(known));
        rejected.kept.extend(kept.iter().cloned());
    }
}

fn fail(release: Release) -> Release {
    if let Release::Applying(attempt) = release { Release::Failed(attempt) } else { release }
}

fn succeed(release: Release) -> Release {
    match release {
        Release::Applying(Attempt { render, rejected, .. }) | Release::Failed(Attempt { render, rejected, .. }) => {
            match rejected {
                Some(rejected) => Release::RolledBack { rejected, current: render },
                None => Release::Deployed { current: render },
            }
        }
        Release::RollingBack { rejected, good } => Release::RolledBack { rejected, current: good },
        unchanged => unchanged,
    }
}

fn go_back(Attempt { render, rejected, .. }: &Attempt, good: &StoredRender, cause: &Failure) -> Release {
    let rejected = match rejected {
        Some(rejected) => Rollback { values_problem: one_line(&cause.message, MESSAGE_LIMIT), ..rejected.clone() },
        None => rejection::of(render, good, cause),
    };
    let good = StoredRender { spec_digest: render.spec_digest.clone(), ..crate::chart::restored(good, render) };
    Release::RollingBack { rejected, good }
}

fn take_note(state: &mut AppState, note: &Note) {
    let mut reject = |bad| state.release.rejected_mut().map(|it| *it = rejection::standing_for(bad, it));
    match note {
        Note::DropProposal => state.proposal = None,
        Note::ConfirmProposal(versions) => {
            state.proposal.iter_mut().for_each(|proposal| proposal.render.input_versions.clone_from(versions));
        }
        Note::Hold(hold) => state.proposal.iter_mut().for_each(|it| Hold::write(hold.as_ref(), &mut it.plan)),
        Note::ConfirmRender(render) => replace_in_force(state, render),
        Note::ConfirmRejection(bad) => {
            reject(bad);
            if let Some(running) = state.release.in_force_mut() {
                running.spec_digest.clone_from(&bad.spec_digest);
                // Release 0.1.0 did not record values, so changes count from here on.
                if running.values_digest.is_empty() && running.package_digest.is_empty() {
                    running.values_digest.clone_from(&bad.values_digest);
                }
            }
        }
        Note::UseRollbackHooks => {
            state.hooks = state.release.in_force().and_then(|render| hooks::start(HookEvent::PreRollback, render));
        }
        Note::LiftRejection => _ = reject(&StoredRender::default()),
        Note::ForgetRejection => {
            if let Release::RolledBack { current, .. } = &state.release {
                state.release = Release::Deployed { current: current.clone() };
            }
        }
    }
}

/// Nothing can be compared with a keyed digest any more.
fn lose_key(state: &mut AppState) {
    state.proposal = None;
    for_each_render(state, |render| {
        (render.digest, render.input_digest, render.values_digest, render.secrets) = Default::default();
    });
    if let Some(rejected) = state.release.rejected_mut() {
        (rejected.render_digest, rejected.input_digest, rejected.values_digest) = Default::default();
    }
}

fn replace_in_force(state: &mut AppState, render: &StoredRender) {
    state.release.in_force_mut().into_iter().for_each(|in_force| in_force.clone_from(render));
}

fn attempt_mut(state: &mut AppState) -> Option<&mut Attempt> {
    match &mut state.release {
        Release::Applying(attempt) | Release::Failed(attempt) => Some(attempt),
        _ => None,
    }
}

fn for_each_render(state: &mut AppState, change: impl Fn(&mut StoredRender)) {
    state.release.in_force_mut().into_iter().for_each(&change);
    attempt_mut(state).and_then(|attempt| attempt.good.as_mut()).into_iter().for_each(&change);
}
