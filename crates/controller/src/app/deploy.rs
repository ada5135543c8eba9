//! The deploy step of a sync, in three actions: plan, commit and apply. Where hooks follow, a fourth completes it.

use std::time::Instant;

use davit_api::{StoredRender, Timestamp, Trigger};
use davit_deploy::{Drift, Mode, ObjectRef, Options, Plan, Progress, Scope, Target};
use davit_model::app::hooks::HookStep;
use davit_model::app::{DeployMode, Outcome, Release, describe_rollback};
use davit_model::conditions::SyncState;
use davit_model::{Failure, Reason};
use davit_pipeline::Render;
use davit_runtime::{Event, Urgency};
use tokio::sync::watch;

use super::hooks::{self, Runner};
use super::journal::Step;
use super::run::{Planned, Run, Stop};
use super::supervise::{Meanwhile, supervise};
use super::{destination, gates, orphans, record, renders, repair, report, rights, secrecy};
use crate::finalizer;
use crate::progress::FIRST_REPORT_AFTER;
use crate::status::step_result;

pub(super) const DEPLOYING: &str = "Deploying";
const KEPT_LISTED: usize = 100;

pub(super) async fn plan(run: &mut Run<'_>, record: &StoredRender, mode: DeployMode) -> Result<Outcome, Stop> {
    let Some(render) = renders::find(run, record).await? else { return Ok(Outcome::Lost(record.clone())) };
    if mode == DeployMode::Rollback {
        run.journal.trigger = Trigger::Rollback;
        // A rollback that has failed keeps showing that.
        let rollback = describe_rollback(&run.state().release).filter(|_| run.memory.observed.failures == 0);
        rollback.into_iter().for_each(|rollback| run.conditions.state = SyncState::Failed(rollback));
    } else {
        gates::note_passing(run, record);
    }
    let step = Step::start("deploy");
    report::deploy_started(run);
    run.journal.deploys(record);
    match plan_and_store(run, &render, mode).await {
        Ok((target, plan, outcome)) => {
            report::deploy_planned(run, plan.summary());
            let (hooks, progress, warnings) = (Runner::new(render.clone()), watch::Sender::default(), Vec::new());
            run.planned = Some(Planned {
                step,
                render,
                target,
                plan: Some(plan),
                hooks,
                awaits_hooks: false,
                progress,
                warnings,
            });
            Ok(outcome)
        }
        // Helm went on with its release meanwhile, so this is no longer its next revision.
        Err(Stop::Failed(failure)) if failure.reason == Reason::HelmReleaseInUse && record.is_stored() => {
            Ok(Outcome::Lost(record.clone()))
        }
        Err(stop) => Err(stopped_at(run, step, stop, &Progress::default())),
    }
}

async fn plan_and_store(run: &mut Run<'_>, render: &Render, mode: DeployMode) -> Result<(Target, Plan, Outcome), Stop> {
    let (target, plan) = make_plan(run, render, plan_mode(mode)).await?;
    if mode == DeployMode::DiffRun {
        return Ok((target, plan, Outcome::Done));
    }
    // A first deploy has nothing to prune or overwrite.
    if plan.has_changes() && run.footprint().is_some() && !run.context.apps.confirm(&run.app).await? {
        run.catch_up()?;
    }
    run.memory.is_watching = true;
    finalizer::add(&run.context.apps, &run.app, finalizer::APP).await?;
    Ok((target, plan, Outcome::Stored(renders::store(run, render.clone()).await?)))
}

fn plan_mode(mode: DeployMode) -> Mode {
    if mode == DeployMode::Rollback { Mode::Rollback } else { Mode::Sync }
}

pub(super) async fn make_plan(run: &mut Run<'_>, render: &Render, mode: Mode) -> Result<(Target, Plan), Stop> {
    let target = destination::target(run, &*run.connection()?, &render.delivery.default_namespace).await?;
    if run.permit.is_none() {
        let permit = run.context.app_permits.wait(&run.key.namespace, Urgency::New);
        run.permit = Some(supervise(run, permit, Meanwhile::RepairDrift).await?);
    }
    rights::require_granted(run, render, &target).await?;
    let is_going_back = !render.record.applied && run.spec.is_rollback(&render.record);
    let options = secrecy::options(run, render)?.with_unsticking(is_going_back);
    let planning = render.plan(target.clone(), options, mode);
    let plan = supervise(run, planning, Meanwhile::Nothing).await?;
    let plan = plan.inspect_err(|error| gates::await_kinds(run, error)).map_err(Stop::from);
    let plan = rights::explained(run, render, &target, plan).await?;
    rights::require_for_new_kinds(run, render, &target, plan.footprint()).await?;
    Ok((target, plan))
}

pub(super) fn take_plan(run: &mut Run<'_>) -> Result<Planned, Failure> {
    run.planned.take().ok_or_else(|| Failure::internal("the run has no plan"))
}

/// Records all that recovery, repair, rollback and deletion need, before the first object is written.
pub(super) async fn commit(run: &mut Run<'_>, mode: DeployMode) -> Result<Outcome, Stop> {
    let planned = take_plan(run)?;
    let plan = planned.plan.as_ref().ok_or_else(|| Failure::internal("the run's plan is spent"))?;
    if let Err(failure) = write_commit(run, plan, mode).await {
        return Err(stopped(run, planned, failure.into()));
    }
    run.planned = Some(planned);
    Ok(Outcome::Done)
}

async fn write_commit(run: &mut Run<'_>, plan: &Plan, mode: DeployMode) -> Result<(), Failure> {
    run.journal.diff = plan.diff().to_owned();
    let written =
        run.context.apps.get(run.key).and_then(|app| Some(app.status.as_ref()?.render.as_ref()?.secrets.clone()));
    let is_new = written.as_ref() != run.status.render.as_ref().map(|render| &render.secrets);
    // A retry of the same render keeps showing its failure, and so does a rollback. A wait stays a wait.
    let is_shown = matches!(run.conditions.state, SyncState::Failed(_)) || run.status.pending_plan.is_some();
    let release = run.state().release;
    let stands = is_shown && !(is_new && matches!(release, Release::Applying(_)));
    let is_first_rollback = mode == DeployMode::Rollback && run.memory.observed.failures == 0;
    if ((release.attempt().is_some() && !stands) || is_first_rollback) && !run.memory.is_unreported {
        record::open(run).await;
    }
    let starts = (is_new || plan.has_changes()) && !stands;
    if starts {
        report::start_afresh(run, SyncState::Working(String::new()));
    }
    if hooks::name(run.status.hooks.as_mut()) || starts || is_new || run.footprint().as_ref() != Some(plan.footprint())
    {
        report::set_footprint(run, plan.footprint());
        destination::record(run, &*run.connection()?)?;
        report::write(run).await?;
        run.next_report = Instant::now() + FIRST_REPORT_AFTER;
    }
    Ok(())
}

pub(super) async fn apply(run: &mut Run<'_>, mode: DeployMode) -> Result<Outcome, Stop> {
    let mut planned = take_plan(run)?;
    let (mut outcome, drift) = match execute(run, &mut planned, mode).await {
        Ok(executed) => executed,
        Err(stop) => return Err(stopped(run, planned, stop)),
    };
    if mode != DeployMode::DiffRun {
        repair::count_repairs(run, drift.iter().chain(&outcome.repaired));
        run.journal.is_news |= mode == DeployMode::Rollback || run.state().release.attempt().is_some();
        report::set_footprint(run, &outcome.footprint);
        super::stale::show(run, &outcome.stale);
        run.conditions.drifted =
            run.memory.fights.contested(Instant::now()).or_else(|| repair::left_in_place(&outcome.tolerated));
    }
    planned.warnings = std::mem::take(&mut outcome.warnings);
    if mode == DeployMode::DiffRun || run.status.hooks.is_none() {
        end(run, planned, mode).await;
    } else {
        run.planned = Some(planned);
    }
    Ok(Outcome::Applied(outcome.kept.iter().take(KEPT_LISTED).map(ObjectRef::to_string).collect()))
}

/// Also returns the drift that the plan found.
async fn execute(
    run: &mut Run<'_>,
    planned: &mut Planned,
    mode: DeployMode,
) -> Result<(davit_deploy::Outcome, Vec<Drift>), Stop> {
    let slots = run.connection()?.write_slots(&run.key.namespace);
    if mode == DeployMode::DiffRun {
        // Nothing may be repaired from an earlier render either.
        run.memory.disconnect(run.key);
    }
    let mut plan = match planned.plan.take() {
        Some(plan) => plan,
        None => make_plan(run, &planned.render, plan_mode(mode)).await?.1,
    };
    let next_hook = run.status.hooks.as_ref().and_then(|it| HookStep::next(it, &planned.render.record, run.spec.tests));
    planned.awaits_hooks = next_hook.is_some();
    if planned.awaits_hooks {
        plan = plan.before_hooks();
    }
    let (progress, drift) = (planned.progress.subscribe(), plan.drift().to_vec());
    let result = supervise(run, plan.execute(slots, planned.progress.clone()), Meanwhile::Follow(&progress)).await;
    let result = result.and_then(|result| Ok(result.inspect_err(|error| gates::await_kinds(run, error))?));
    let result = rights::explained(run, &planned.render, &planned.target, result).await;
    orphans::announce(run, &progress).await;
    Ok((result?, drift))
}

pub(super) async fn complete(run: &mut Run<'_>) -> Result<Outcome, Stop> {
    let mut planned = take_plan(run)?;
    if planned.awaits_hooks {
        let confirming = async {
            let target = destination::target(run, &*run.connection()?, "").await?;
            Ok::<_, Failure>(davit_deploy::confirm_change(target).await?)
        };
        // The next deploy makes up for it.
        planned.warnings.extend(confirming.await.err().map(|failure| failure.message));
    }
    end(run, planned, DeployMode::Sync).await;
    Ok(Outcome::Done)
}

/// Ends a deploy step that has succeeded.
async fn end(run: &mut Run<'_>, planned: Planned, mode: DeployMode) {
    let Planned { step, render, target, progress, warnings, .. } = planned;
    let progress = progress.borrow().clone();
    report::deploy_ended(run, &progress.log, Ok(&warnings.join("\n")));
    if mode != DeployMode::DiffRun {
        run.journal.stopped_at(&progress);
        report::now_running(run);
        run.status.healthy = Some(true);
    }
    inspect(run, target, &render).await;
    record::step_ended(run, step);
}

pub(super) async fn roll_back(run: &mut Run<'_>, good: &StoredRender) -> Result<Outcome, Stop> {
    let outcome = renders::restore(run, good).await?;
    if let Outcome::Lost(_) = outcome {
        run.status.lost_good_render = true;
        let message = "Cannot go back to the last good render: its Secrets are missing or altered";
        report::announce(run, Event::warning("RollbackImpossible", message));
    }
    Ok(outcome)
}

/// Ends the deploy step with what it got done.
pub(super) fn stopped(run: &mut Run<'_>, planned: Planned, stop: Stop) -> Stop {
    let progress = planned.progress.borrow().clone();
    stopped_at(run, planned.step, stop, &progress)
}

fn stopped_at(run: &mut Run<'_>, step: Step, stop: Stop, progress: &Progress) -> Stop {
    record::step_ended(run, step);
    run.journal.stopped_at(progress);
    super::health::follow(run, progress);
    let stop = stop.during(DEPLOYING);
    if let Stop::Failed(failure) = &stop {
        report::deploy_ended(run, &progress.log, Err(failure));
    }
    stop
}

/// The deploy has succeeded, so neither a failure nor newer input here changes how it ended.
async fn inspect(run: &mut Run<'_>, mut target: Target, render: &Render) {
    run.status.inspect = None;
    let (kapp, secrecy) = (render.delivery.kapp.clone(), secrecy::of(run, render.secret_values()));
    if kapp.inspect.is_none() {
        return;
    }
    let started_at = Timestamp::now();
    target.known = run.footprint();
    let step = async move {
        let options = Options::parse(Scope::Inspect, &kapp, &[])?.with_secrecy(secrecy);
        Ok::<_, Failure>(davit_deploy::inspect(&target, &options).await?)
    };
    if let Ok(result) = supervise(run, step, Meanwhile::Nothing).await {
        let listing = result.as_deref().unwrap_or_default();
        run.status.inspect = Some(step_result(started_at, listing, result.as_ref().map(|_| "")));
    }
}
