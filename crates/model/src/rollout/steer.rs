//! How a rollout takes in new input, an undo, and the loss of a stored revision.

use davit_api::{Rollout, RolloutPhase, SetRevision};

pub fn next_number(rollout: Option<&Rollout>) -> u64 {
    let numbers = rollout.into_iter().flat_map(Rollout::revisions);
    numbers.filter_map(|it| it.id.split('-').next()?.parse::<u64>().ok()).max().unwrap_or(0).saturating_add(1)
}

/// A new revision replaces one under way, from the first stage.
pub fn start(earlier: Option<Rollout>, revision: SetRevision) -> Rollout {
    let Rollout { completed, previous, passed, .. } = earlier.unwrap_or_default();
    Rollout { revision, completed, previous, passed, ..Rollout::default() }
}

/// The input is that of the completed revision again. It has been proved, so the way there is a rollback.
pub fn revert(rollout: &mut Rollout) {
    match (rollout.phase, rollout.completed.clone()) {
        (RolloutPhase::Progressing, Some(_)) => take_back(rollout, "the spec went back to it"),
        (RolloutPhase::RolledBack, Some(completed)) => {
            (rollout.phase, rollout.revision, rollout.cause) = (RolloutPhase::Complete, completed, String::new());
        }
        _ => {}
    }
}

/// Takes the revision back if `asked` names it, and there is one to return to.
pub fn undo(rollout: &mut Rollout, asked: &str) {
    if asked == rollout.revision.id && rollout.way_back().is_some() {
        if rollout.phase == RolloutPhase::Complete {
            rollout.completed = rollout.previous.take();
        }
        take_back(rollout, "an undo was asked for");
    }
}

pub(super) fn take_back(rollout: &mut Rollout, cause: &str) {
    (rollout.phase, rollout.cause) = (RolloutPhase::RollingBack, cause.to_owned());
    (rollout.passed, rollout.started_stage, rollout.soaking_since) = Default::default();
}

/// Nothing can be brought to a revision whose Secret is gone. The newest is replaced by whatever the input is now.
pub fn forget_lost(rollout: &mut Rollout, is_lost: impl Fn(&SetRevision) -> bool) {
    rollout.passed.retain(|_, revision| !is_lost(revision));
    rollout.previous.take_if(|revision| is_lost(revision));
    if rollout.completed.take_if(|revision| is_lost(revision)).is_some() && rollout.phase != RolloutPhase::Complete {
        // What was rolled back must not go out again, so it is left as it is.
        rollout.phase =
            if rollout.phase == RolloutPhase::Progressing { rollout.phase } else { RolloutPhase::RolledBack };
    }
}
