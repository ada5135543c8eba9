//! Finds out what an App is waiting for, and arranges for it to be woken.

use std::time::Instant;

use davit_api::{Approval, StoredRender, Trigger};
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

/// Tells the AppRun whether an approval or a window lets `render` go out.
pub(super) fn note_passing(run: &mut Run<'_>, render: &StoredRender) {
    let pending = run.status.pending_plan.as_ref().filter(|_| run.status.pending_render.as_ref() == Some(render));
    let digest = || run.spec.plan_digest(run.state().release.in_force(), render);
    if !run.spec.approved_plan.is_empty()
        && run.spec.approved_plan == pending.map_or_else(digest, |it| it.digest.clone())
    {
        run.journal.trigger = Trigger::Approval;
    } else if pending.is_some() {
        run.journal.trigger = Trigger::Window;
    }
}

/// When a held change is due, so that a wait for the render in force does not outlast it.
pub(super) fn opening(run: &Run<'_>) -> Option<Instant> {
    let plan = run.status.pending_plan.as_ref().filter(|_| run.spec.approval == Approval::Automatic)?;
    run.memory.observed.opening(plan, Instant::now())
}
