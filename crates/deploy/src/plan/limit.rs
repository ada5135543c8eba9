//! Refuses an App that is too large to keep track of, before anything is written. No I/O.

use std::collections::{HashMap, HashSet};

use super::Work;
use super::decide::is_in_play;
use super::step::Step;
use crate::annotations::Role;
use crate::policy::Policy;
use crate::render::Desired;
use crate::state::{Inventory, size};
use crate::{Action, Error, Mode};

/// A repair or a rollback goes back to what fitted.
fn may_grow(policy: &Policy) -> bool {
    matches!(policy.mode, Mode::Sync | Mode::Preview)
}

/// Goes by the render alone, so that a refusal costs no read of its objects.
pub(crate) fn check_render(desired: &[Desired], stored: &Inventory, policy: &Policy) -> Result<(), Error> {
    let deployed = || desired.iter().filter(|it| it.notes.role == Role::Deployed && is_in_play(it, policy));
    if !may_grow(policy) || deployed().all(|object| stored.existed(&object.key)) {
        return Ok(());
    }
    size::check(deployed().map(|it| (&it.key, size::deployed_entry(&it.key, it.digest, it.content))))
}

/// The inventory must fit when the run begins, with what it will prune, and when it ends, with all that it retains.
pub(super) fn check_work(work: &Work, policy: &Policy) -> Result<(), Error> {
    let (mut written, mut removed, mut grows) = (HashMap::new(), HashSet::new(), false);
    for step in &work.steps {
        match step {
            Step::Upsert(upsert) if upsert.action.writes() => {
                grows |= upsert.action == Action::Create || !work.inventory.existed(step.key());
                written.insert(step.key(), &upsert.desired);
            }
            Step::Upsert(_) => {}
            Step::Remove(_) => _ = removed.insert(step.key()),
        }
    }
    if !may_grow(policy) || !grows {
        return Ok(());
    }
    size::check(work.inventory.iter().map(|(key, entry)| (key, entry.clone())))?;
    let remaining = work.inventory.iter().filter(|(key, _)| !removed.contains(key));
    size::check(remaining.map(|(key, entry)| match written.get(key) {
        Some(object) => (key, size::deployed_entry(key, object.digest, object.content)),
        None => (key, entry.clone()),
    }))
}
