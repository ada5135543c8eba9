//! Decides which runs get an AppRun, and writes it. History that cannot be written holds no deploy up.

use std::sync::Arc;

use davit_api::{AppRun, AppRunSpec, AppRunStatus, RunResult, StoredRender, Timestamp, Trigger};
use davit_deploy::Outcome;
use davit_model::Failure;
use davit_model::revision::run_number;
use davit_runtime::Event;
use kube::ResourceExt;

use super::journal::{Journal, Step};
use super::run::Run;
use super::{report, revisions};
use crate::metrics::{Kind, Operation};
use crate::runs::{History, Output, completion};

pub(super) fn history<'a>(run: &'a Run<'_>) -> History<'a> {
    History { context: run.context, app: &run.app }
}

pub(super) fn step_ended(run: &mut Run<'_>, step: Step) {
    run.context.metrics.step_ended(Kind::App, run.key, step.name, step.clock.elapsed());
    run.journal.timed(step);
}

pub(super) fn measure(run: &Run<'_>, operation: Operation, succeeded: bool) {
    run.context.metrics.run_ended(Kind::App, run.key, operation, succeeded, run.started.elapsed());
}

/// Makes the AppRun ahead of the changes, so that a crash leaves a trace.
pub(super) async fn open(run: &mut Run<'_>) {
    create(run).await;
    if run.journal.opened.is_some() {
        revisions::attempted(run).await.unwrap_or_else(|failure| unrecorded(run, &failure));
    }
}

async fn create(run: &mut Run<'_>) {
    let deployed = run.status.render.as_ref().filter(|render| render.digest == run.journal.render_digest);
    if deployed.is_some_and(|render| !render.applied && run.spec.is_rollback(render)) {
        run.journal.trigger = Trigger::Rollback;
    }
    let approval = Some(&run.app.spec.change).filter(|_| run.journal.trigger == Trigger::Approval);
    let spec = AppRunSpec {
        app_name: run.key.name.clone(),
        trigger: Some(run.journal.trigger),
        package_version: run.journal.package_version.clone(),
        sources: run.journal.sources.clone(),
        render_digest: run.journal.render_digest.clone(),
        approved_plan: approval.map(|it| it.approved_plan.clone()).unwrap_or_default(),
        approved_by: approval.and_then(|it| it.approver()).unwrap_or_default().to_owned(),
        ttl_after_completed: Some(run.config.pipeline.defaults.run_ttl(&run.app.spec)),
    };
    match history(run).open(spec, &run.status.last_run).await {
        Ok(name) => {
            tracing::Span::current().record("run", &name);
            // A run that no status told of may have left Secrets.
            if run_number(&name) > run_number(&run.status.last_run).saturating_add(1) {
                run.memory.tidy_soon();
            }
            (run.status.last_run, run.journal.opened) = (name.clone(), Some(name));
        }
        Err(failure) => unrecorded(run, &failure),
    }
}

pub(super) async fn close(run: &mut Run<'_>, ending: Result<RunResult, &Failure>) {
    complete(run, ending).await;
    if ending == Ok(RunResult::Succeeded) && run.journal.trigger != Trigger::Drift {
        revisions::succeeded(run).await.unwrap_or_else(|failure| unrecorded(run, &failure));
    }
}

async fn complete(run: &mut Run<'_>, ending: Result<RunResult, &Failure>) {
    let is_news = (run.journal.is_news && !run.memory.is_unreported) || run.journal.changed_objects();
    if run.journal.opened.is_none() && !is_news && ending.is_ok() {
        return;
    }
    let status = run.journal.status(ending, Timestamp::now());
    if run.journal.opened.is_none() {
        if let Some(earlier) = repeated_failure(run, &status).filter(|_| !is_news) {
            tracing::Span::current().record("run", earlier.name_any());
            let counted = history(run).count_again(&earlier).await;
            return counted.unwrap_or_else(|failure| tracing::warn!("{}", failure.cause()));
        }
        // A success that planned nothing is for the render in force.
        if ending.is_ok() && run.journal.render_digest.is_empty() { create(run).await } else { open(run).await }
    }
    let Some(name) = run.journal.opened.take() else { return };
    let mut log = std::mem::take(&mut run.journal.log);
    log.extend(ending.err().map(|failure| format!("{}\n", failure.message)));
    let output = Output { log, diff: std::mem::take(&mut run.journal.diff) };
    if let Err(failure) = history(run).complete(&name, status, output).await {
        unrecorded(run, &failure);
    }
}

/// A repair can happen in the middle of a sync, whose journal is set aside meanwhile.
pub(super) async fn repair(run: &mut Run<'_>, from: &StoredRender, (step, diff): (Step, String), outcome: &Outcome) {
    let mut journal = Journal::new(Trigger::Drift, String::new());
    journal.deploys(from);
    journal.diff = diff;
    journal.timed(step);
    journal.finished(outcome);
    let of_sync = std::mem::replace(&mut run.journal, journal);
    close(run, Ok(RunResult::Succeeded)).await;
    run.journal = of_sync;
}

/// The last run other than a repair, if it failed in the same way on the same render.
fn repeated_failure(run: &Run<'_>, now: &AppRunStatus) -> Option<Arc<AppRun>> {
    let last = history(run).runs().into_iter().rfind(|it| it.spec.trigger != Some(Trigger::Drift))?;
    let (before, now) = (last.completed()?, now.conditions.first()?);
    let same_input = (&last.spec.package_version, &last.spec.render_digest)
        == (&run.journal.package_version, &run.journal.render_digest);
    (same_input && (&before.reason, &before.message) == (&now.reason, &now.message)).then(|| last.clone())
}

/// Between runs none is under way, so one that is still open was cut off.
pub(super) async fn close_abandoned_runs(run: &mut Run<'_>) {
    if std::mem::replace(&mut run.memory.history_is_closed, true) {
        return;
    }
    for abandoned in history(run).runs().iter().filter(|it| it.completed().is_none()) {
        let message = "The controller stopped or lost the cluster before the run ended";
        let status = completion(RunResult::Interrupted, None, message, Timestamp::now());
        let output = Output { log: format!("{message}\n"), diff: String::new() };
        let closed = history(run).complete(&abandoned.name_any(), status, output).await;
        run.memory.history_is_closed &= closed.is_ok();
    }
}

fn unrecorded(run: &mut Run<'_>, failure: &Failure) {
    run.memory.history_is_closed = false;
    run.memory.tidy_soon();
    report::announce(run, Event::warning("RunNotRecorded", failure.cause()));
}
