//! How a sync ends, and how a pause shows.

use davit_api::RunResult;
use davit_model::app::{Ending, Outcome, Stage, describe_rollback};
use davit_model::conditions::{Pause, SyncState};
use davit_model::schedule::Cause;
use davit_model::{Failure, Reason, takeover};

use super::deploy::DEPLOYING;
use super::run::{Run, Stop};
use super::{record, report};
use crate::metrics::Operation;
use crate::references::Reader;
use crate::status::count_run;

pub(super) async fn finish(run: &mut Run<'_>, ending: &Ending) -> Result<Outcome, Stop> {
    let rollback =
        || describe_rollback(&run.state().release).ok_or_else(|| Failure::internal("nothing is rolled back"));
    let (state, failure) = match ending {
        Ending::Interrupted => return interrupted(run).await,
        Ending::Deployed => (SyncState::Succeeded(String::new()), None),
        Ending::Waiting(waiting) => (SyncState::Waiting(waiting.clone()), None),
        Ending::RolledBack => (SyncState::Failed(rollback()?), None),
        Ending::RollingBack(failure) => (SyncState::Failed(rollback()?), Some(failure)),
        Ending::Failed(failure) => (SyncState::Failed(failure.clone()), Some(failure)),
    };
    if matches!(ending, Ending::Deployed | Ending::RolledBack) && !run.spec.is_diff_run {
        report::now_running(run);
        if run.memory.observed.stage() != Some(&Stage::Applied) {
            let why = if run.status.pending_plan.is_some() { "The change is held" } else { "No new input" };
            report::deploy_ended(run, &format!("{why}, so nothing was applied.\n"), Ok(""));
        }
    }
    if let (Ending::Deployed, Some(running)) = (ending, &run.status.render) {
        let (version, values) = (&running.package_version, &running.values_digest);
        run.status.taken_over.take_if(|taken_over| !takeover::withholds_defaults(taken_over, version, values));
    }
    super::health::review(run, ending).await;
    record::close(run, failure.map_or(Ok(RunResult::Succeeded), Err)).await;
    if !matches!(ending, Ending::Waiting(_)) {
        count_run(&mut run.status.run, *ending == Ending::Deployed);
        record::measure(run, Operation::Sync, *ending == Ending::Deployed);
    }
    // After a restart nothing is watched until a plan is made, and a sync that ends early makes none.
    if !run.memory.is_watching && *ending != Ending::Deployed {
        run.memory.observed.causes.add(Cause::Drift);
    }
    super::settled::record(run, ending);
    run.conditions.state = state;
    report::write(run).await?;
    Ok(Outcome::Done)
}

/// Only a cancel shows in the status. Any other interruption is followed by a run that reports for itself.
async fn interrupted(run: &mut Run<'_>) -> Result<Outcome, Stop> {
    let canceled = run.pause_requested() == Some(Pause::Canceled);
    record::close(run, Ok(if canceled { RunResult::Canceled } else { RunResult::Superseded })).await;
    if canceled && matches!(run.conditions.state, SyncState::Working(_)) {
        let failure = Failure::new(Reason::Canceled, "Process was canceled").during(DEPLOYING);
        let unfinished = run.status.run.deploy.as_ref().filter(|deploy| deploy.finished == Some(false));
        if let Some(log) = unfinished.map(|deploy| deploy.step.stdout.clone()) {
            report::deploy_ended(run, &log, Err(&failure));
            run.status.run.deploy.get_or_insert_default().step.exit_code = Some(-1);
        }
        count_run(&mut run.status.run, false);
        run.conditions.state = SyncState::Failed(failure);
        report::write(run).await?;
    }
    Ok(Outcome::Done)
}

pub(super) async fn pause(run: &mut Run<'_>) -> Result<Outcome, Stop> {
    run.memory.disconnect(run.key);
    run.conditions.drifted = None;
    run.context.references.unsubscribe(Reader::App, run.key);
    record::close_abandoned_runs(run).await;
    if let SyncState::Working(detail) = &mut run.conditions.state {
        *detail = "this spec is not deployed until it is resumed".to_owned();
    }
    report::write(run).await?;
    Ok(Outcome::Done)
}
