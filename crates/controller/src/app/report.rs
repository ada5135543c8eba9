//! How a run fills in the App's status, and tells of what a status does not show.

use std::sync::Arc;
use std::time::Instant;

use davit_api::{DeployStatus, KappStatus, PackageInstall, StepStatus, Timestamp};
use davit_deploy::{Footprint, Progress};
use davit_model::conditions::{CHANGE_HELD, SyncState};
use davit_model::text::{OUTPUT_LIMIT, cut};
use davit_model::upgrades::held_condition;
use davit_model::{Failure, Reason};
use davit_runtime::{Event, Tell, write_status};
use kube::ResourceExt;

use super::renders;
use super::run::Run;
use crate::status::{clear_failed_steps, step_result};

/// `kctrl` waits for exactly this text.
const ON_HOLD: &str = "Canceled/paused";
/// A retry that waits for the same thing again has not overcome these.
const WAIT_FAILURES: [Reason; 7] = [
    Reason::HookFailed,
    Reason::TestFailed,
    Reason::WaitTimedOut,
    Reason::ObjectFailed,
    Reason::RollingBack,
    Reason::RolledBack,
    Reason::RollbackFailed,
];

/// Writes the status, and deletes the renders that it no longer lists.
pub(super) async fn write(run: &mut Run<'_>) -> Result<(), Failure> {
    run.conditions.pause = run.pause_requested();
    run.conditions.extra.retain(|condition| condition.kind != CHANGE_HELD);
    run.conditions.extra.extend(run.status.pending_plan.as_ref().and_then(held_condition));
    let mut summary = run.conditions.summary(run.app.metadata.generation, &run.status.run.summary, &Timestamp::now());
    if run.conditions.pause.is_some() {
        summary.friendly_description = ON_HOLD.to_owned();
    }
    run.status.run.summary = summary;
    let before = run.context.apps.get(run.key);
    let has_failed =
        before.iter().flat_map(|app| &app.status).any(|it| it.run.consecutive_reconcile_failures.is_some());
    let tell = if owning_install(run).is_some() && !has_failed { Tell::Trouble } else { Tell::Changes };
    let written = write_status(&run.context.client, &run.context.apps, &run.app, &run.status, tell).await;
    run.reported = Instant::now();
    run.memory.is_unreported = written.is_err();
    written.inspect_err(|failure| {
        tracing::warn!("{}", failure.cause());
        run.memory.tidy_soon();
    })?;
    let held = before.iter().flat_map(|app| &app.status).flat_map(renders::secrets_of).map(Into::into).collect();
    if renders::delete_unneeded(run, held, &run.status).await.is_err() {
        run.memory.tidy_soon();
    }
    Ok(())
}

/// Leaves the last result behind, with the errors of its steps.
pub(super) fn start_afresh(run: &mut Run<'_>, state: SyncState) {
    run.conditions.state = state;
    clear_failed_steps(&mut run.status.run);
}

fn deploy_status<'a>(run: &'a mut Run<'_>) -> &'a mut DeployStatus {
    run.status.run.deploy.get_or_insert_default()
}

pub(super) fn deploy_started(run: &mut Run<'_>) {
    let (deploy, now) = (deploy_status(run), Some(Timestamp::now()));
    deploy.step = StepStatus { exit_code: Some(0), started_at: now.clone(), updated_at: now, ..StepStatus::default() };
    deploy.finished = Some(false);
}

pub(super) fn deploy_planned(run: &mut Run<'_>, summary: String) {
    deploy_status(run).step.summary = summary;
}

pub(super) fn deploy_ended(run: &mut Run<'_>, log: &str, result: Result<&str, &Failure>) {
    let deploy = deploy_status(run);
    let under_way = deploy.step.started_at.take().filter(|_| deploy.finished == Some(false));
    let summary = if under_way.is_some() { std::mem::take(&mut deploy.step.summary) } else { String::new() };
    deploy.step = StepStatus { summary, ..step_result(under_way.unwrap_or_else(Timestamp::now), log, result) };
    deploy.finished = Some(true);
}

pub(super) fn show_progress(run: &mut Run<'_>, progress: &Progress) {
    super::health::follow(run, progress);
    let deploy = deploy_status(run);
    deploy.step.stdout = cut(&progress.log, OUTPUT_LIMIT);
    deploy.step.updated_at = Some(Timestamp::now());
    match (&mut run.conditions.state, progress.waiting.clone()) {
        (SyncState::Working(detail) | SyncState::Deleting(detail), waiting) => *detail = waiting.unwrap_or_default(),
        (SyncState::Failed(failure) | SyncState::DeleteFailed(failure), _)
            if WAIT_FAILURES.contains(&failure.reason) => {}
        (SyncState::DeleteFailed(_), Some(waiting)) => start_afresh(run, SyncState::Deleting(waiting)),
        (SyncState::Failed(_) | SyncState::Succeeded(_), Some(waiting)) => {
            start_afresh(run, SyncState::Working(waiting))
        }
        (SyncState::Waiting(_), _) | (_, None) => {}
    }
}

pub(super) fn set_footprint(run: &mut Run<'_>, footprint: &Footprint) {
    deploy_status(run).kapp = Some(KappStatus { associated_resources: Some(footprint.to_status()) });
}

/// Shows the version of the render in force as the one that runs.
pub(super) fn now_running(run: &mut Run<'_>) {
    if let Some(render) = run.status.render.as_ref().filter(|it| it.package_version != run.status.package_version) {
        (run.status.package_version, run.journal.is_news) = (render.package_version.clone(), true);
    }
}

/// Records an Event on the App and on its install.
pub(super) fn announce(run: &Run<'_>, event: Event) {
    if let Some(install) = owning_install(run) {
        davit_runtime::announce(&run.context.client, &*install, event.clone());
    }
    davit_runtime::announce(&run.context.client, &*run.app, event);
}

/// As [`announce`], and returns once the Events are written.
pub(super) async fn announce_and_wait(run: &Run<'_>, event: Event) {
    if let Some(install) = owning_install(run) {
        davit_runtime::record_event(&run.context.client, &*install, event.clone()).await;
    }
    davit_runtime::record_event(&run.context.client, &*run.app, event).await;
}

pub(super) fn owning_install(run: &Run<'_>) -> Option<Arc<PackageInstall>> {
    let (install, owners) = (run.context.installs.get(run.key), run.app.owner_references());
    install.filter(|it| owners.iter().any(|owner| Some(&owner.uid) == it.metadata.uid.as_ref()))
}
