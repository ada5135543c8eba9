//! Finds out what an App is waiting for, and arranges for it to be woken.

use davit_model::{Failure, Waiting};
use davit_runtime::lock;

use super::run::Run;
use crate::dependencies::Graph;

pub(super) async fn unmet_dependencies(run: &mut Run<'_>) -> Result<Option<Waiting>, Failure> {
    // It is listed before it looks, so that no change falls in between.
    lock(&run.context.awaiting_dependencies).insert(run.key.clone());
    let unmet = Graph(run.context).unmet(&run.app).await;
    run.memory.observed.is_blocked = !matches!(unmet, Ok(None));
    if !run.memory.observed.is_blocked {
        lock(&run.context.awaiting_dependencies).remove(run.key);
    }
    unmet
}

/// What a deletion is waiting for, in one line.
pub(super) async fn remaining_dependents(run: &mut Run<'_>) -> Result<Option<String>, Failure> {
    let dependents = Graph(run.context).obstacle_to_deletion(&run.app).await?;
    run.memory.observed.is_blocked = dependents.is_some();
    Ok(dependents)
}

/// Has a CRD wake the App, if the lack of it is all that is wrong.
pub(super) fn await_kinds(run: &mut Run<'_>, error: &davit_deploy::Error) {
    let groups: Vec<_> = error.unserved_kinds().into_iter().map(|kind| kind.group).collect();
    if !groups.is_empty() {
        run.memory.observed.is_blocked = true;
        lock(&run.context.awaited_groups).insert(run.key.clone(), groups);
    }
}
