//! Runs a slow step as a task, and meanwhile reports on it, repairs drift and looks out for a reason to stop it.

use std::time::{Duration, Instant};

use davit_deploy::Progress;
use davit_model::app::Outcome;
use davit_model::schedule::Cause;
use davit_runtime::task_failure;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::run::{Run, Stop};
use super::{gates, repair, report};
use crate::clusters::app_id;
use crate::progress::patience;

const SLOW_SOURCE: Duration = Duration::from_millis(250);
const REPORT_EVERY: Duration = Duration::from_secs(2);

/// What else to attend to while a step runs.
pub(super) enum Meanwhile<'a> {
    Nothing,
    /// The step does not touch deployed objects.
    RepairDrift,
    /// The same, and it may hang on a source, so give up the permit if it is slow.
    AwaitSource,
    /// Show the step's progress, and give up the permit once it waits.
    Follow(&'a watch::Receiver<Progress>),
}

/// Status writes happen here and are never cut off, so one cannot land after a later one.
pub(super) async fn supervise<T: Send + 'static>(
    run: &mut Run<'_>,
    step: impl Future<Output = T> + Send + 'static,
    meanwhile: Meanwhile<'_>,
) -> Result<T, Stop> {
    let mut task = tokio::spawn(step.in_current_span());
    let result = attend(run, &mut task, meanwhile).await;
    if !task.is_finished() {
        task.abort();
        let _ = task.await;
    }
    result
}

async fn attend<T>(run: &mut Run<'_>, task: &mut JoinHandle<T>, meanwhile: Meanwhile<'_>) -> Result<T, Stop> {
    let repairs = matches!(meanwhile, Meanwhile::RepairDrift | Meanwhile::AwaitSource);
    let slow_at = matches!(meanwhile, Meanwhile::AwaitSource).then(|| Instant::now() + SLOW_SOURCE);
    let mut progress = if let Meanwhile::Follow(progress) = meanwhile { Some(progress.clone()) } else { None };
    let opening = gates::opening(run).filter(|_| progress.is_some());
    let (mut unreported, mut input_touched) = (true, false);
    let result = loop {
        run.catch_up()?;
        let pause = run.pause_requested();
        if run.memory.observed.causes.take(Cause::Input) {
            input_touched = true;
            if pause.is_none() && has_other_inputs(run).await {
                break Err(Stop::Superseded);
            }
        }
        if let Some(connection) = run.memory.connection.as_ref().filter(|_| progress.is_some()) {
            connection.cluster.hold_repairs(&app_id(run.key), pause.is_some());
        }
        if run.conditions.pause.is_none() && pause.is_some() {
            (unreported, run.next_report) = (true, Instant::now());
        }
        unreported |= run.is_new_generation();
        let drift_due = run.memory.observed.drift_due(Instant::now()).filter(|_| repairs && pause.is_none());
        tokio::select! {
            biased;
            result = &mut *task => break result.map_err(|error| task_failure(error).into()),
            () = run.inbox.filled() => {}
            () = sleep_until(slow_at), if run.permit.is_some() => run.permit = None,
            () = sleep_until(opening), if pause.is_none() => break Err(Stop::Superseded),
            // Boxed, as it is rare and would make every step's future as large as a whole repair.
            () = sleep_until(drift_due) => Box::pin(repair_meanwhile(run)).await,
            () = sleep_until(unreported.then_some(run.next_report)) => {
                if let Some(patience) = patience(run.context, run.reported).filter(|_| run.conditions.pause == pause) {
                    run.next_report = Instant::now() + patience;
                    continue;
                }
                if let Some(progress) = &progress {
                    report::show_progress(run, &progress.borrow());
                }
                unreported = report::write(run).await.is_err();
                run.next_report = Instant::now() + REPORT_EVERY;
            }
            waiting = changed(&mut progress) => {
                unreported = true;
                if waiting {
                    run.permit = None;
                }
            }
        }
    };
    run.memory.observed.causes.extend(input_touched.then_some(Cause::Input));
    result
}

/// The versions count too, since a sync that expects no work has not read all its inputs.
async fn has_other_inputs(run: &Run<'_>) -> bool {
    run.snapshot().await.is_ok_and(|now| now.versions != run.memory.input_versions && now.inputs != run.inputs)
}

/// The sync is in the middle of an action, so the state stays as it is. What is left undone is looked at again later.
async fn repair_meanwhile(run: &mut Run<'_>) {
    let passes = run.state().release.repairs(&run.spec);
    run.memory.observed.begin_repair();
    if matches!(repair::repair_and_report(run, &passes).await, Outcome::Lost(_) | Outcome::Interrupted) {
        run.memory.observed.drift_recheck = Some(Instant::now() + REPORT_EVERY);
    }
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}

/// Returns on new progress, and says whether the step now waits.
async fn changed(progress: &mut Option<watch::Receiver<Progress>>) -> bool {
    if let Some(progress) = progress
        && progress.changed().await.is_ok()
    {
        return progress.borrow().waiting.is_some();
    }
    std::future::pending().await
}
