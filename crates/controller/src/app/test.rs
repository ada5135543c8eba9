//! Runs a chart's tests because someone asked. The result is shown, and changes nothing else.

use davit_api::{HookEvent, StoredRender, TestRun, Tests, Timestamp};
use davit_deploy::Progress;
use davit_model::app::Outcome;
use davit_model::app::hooks::{self as model, HookStep};
use davit_model::text::{OUTPUT_LIMIT, cut};
use davit_model::{Failure, Reason};
use davit_runtime::Event;
use tokio::sync::watch;

use super::hooks::{self, Runner};
use super::run::{Run, Stop};
use super::supervise::Meanwhile;
use super::{destination, renders, report};

pub(super) async fn test(run: &mut Run<'_>) -> Result<Outcome, Stop> {
    let Some(request) = model::test_request(&run.app).map(str::to_owned) else { return Ok(Outcome::Done) };
    let record = run.state().release.in_force().cloned().unwrap_or_default();
    let so_far = run.status.test.take().filter(|it| it.request == request && it.render_digest == record.digest);
    let mut progress = so_far.and_then(|it| it.progress).or_else(|| model::start(HookEvent::Test, &record));
    hooks::name(progress.as_mut());
    let test = TestRun { request, render_digest: record.digest.clone(), ..TestRun::default() };
    run.status.test = Some(TestRun { progress, ..test.clone() });

    let log = watch::Sender::default();
    let (passed, message) = match run_all(run, &record, &log).await {
        Ok(()) if record.hook_count(HookEvent::Test) == 0 => (true, "There are no tests".to_owned()),
        Ok(()) => (true, "The tests passed".to_owned()),
        Err(Stop::Failed(failure)) if !failure.is_transient() => (false, failure.message),
        Err(stop) => return Err(stop),
    };
    let first_line = message.lines().next().unwrap_or_default();
    let event =
        if passed { Event::normal("TestsPassed", first_line) } else { Event::warning("TestFailed", first_line) };
    let (message, log) = (cut(&message, OUTPUT_LIMIT), log.borrow().log.clone());
    run.status.test = Some(TestRun { passed: Some(passed), message, log, finished_at: Some(Timestamp::now()), ..test });
    report::write(run).await?;
    report::announce(run, event);
    Ok(Outcome::Done)
}

async fn run_all(run: &mut Run<'_>, record: &StoredRender, log: &watch::Sender<Progress>) -> Result<(), Stop> {
    let cannot = |why: &str| Failure::new(Reason::TestFailed, format!("The tests cannot run, since {why}"));
    if run.status.render.is_none() {
        return Err(cannot("nothing is deployed").into());
    } else if run.spec.is_diff_run {
        return Err(cannot("--diff-run=true allows no write").into());
    } else if record.hook_count(HookEvent::Test) == 0 {
        return Ok(());
    }
    // The versions that the last sync read stay, so that a change since then still starts a sync.
    run.inputs = run.snapshot().await?.inputs;
    if run.memory.connection.is_none() {
        destination::connect(run).await?;
    }
    let mut runner = Runner::new(renders::find(run, record).await?.ok_or_else(|| cannot("the render is lost"))?);
    let next = |run: &Run<'_>| HookStep::next(run.status.test.as_ref()?.progress.as_ref()?, record, Tests::AfterChange);
    while let Some(step) = next(run) {
        runner.take(run, &step, log, Meanwhile::RepairDrift).await?;
        run.status.test.iter_mut().for_each(|test| test.progress = Some(step.succeeded()));
    }
    Ok(())
}
