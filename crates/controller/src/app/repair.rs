//! Answers drift from stored renders, with no fetch.

use std::time::{Duration, Instant};

use davit_api::{DriftPolicy, StoredRender};
use davit_deploy::{Drift, Mode, Plan, Progress};
use davit_model::app::{Outcome, RepairScope};
use davit_model::conditions::{Drifted, SyncState};
use davit_model::fights::TRUCE;
use davit_model::schedule::Cause;
use davit_model::{Reason, Waiting};
use davit_pipeline::Render;
use davit_runtime::Event;
use tokio::sync::watch;

use super::journal::Step;
use super::run::{Run, Stop};
use super::{destination, digest_key, record, renders, report, secrecy};

/// Between checks that repair nothing, however often an object changes.
const PAUSE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(10);
/// Drift that someone undoes by hand changes no field that davit owns, so no watch tells of it.
const RECHECK_REPORTED: Duration = Duration::from_secs(15);
const OBJECTS_SHOWN: usize = 5;

type Passes = [(RepairScope, StoredRender)];

/// For a repair that is no step of a sync. The result of the last sync stands, unless it was that all is ready.
pub(super) async fn repair_and_report(run: &mut Run<'_>, passes: &Passes) -> Outcome {
    let before = run.conditions.clone();
    let outcome = repair(run, passes).await.unwrap_or_else(Outcome::from);
    let is_unhealthy = matches!(&before.state, SyncState::Waiting(waiting) if waiting.reason == Reason::Unhealthy);
    match &outcome {
        Outcome::Checked(unready) if is_unhealthy || matches!(before.state, SyncState::Succeeded(_)) => {
            let unhealthy = |message| SyncState::Waiting(Waiting { reason: Reason::Unhealthy, message });
            run.conditions.state = unready.clone().map_or(SyncState::Succeeded(String::new()), unhealthy);
        }
        Outcome::Failed(failure) => {
            run.memory.observed.drift_pause = Some(Instant::now() + PAUSE);
            // Unless something is watched, this check was a guess, and the sync has the same failure to show.
            if run.memory.is_watching {
                let message = format!("Deployed objects changed, and: {}", failure.cause());
                run.conditions.drifted = Some(Drifted { reason: "RepairFailed".to_owned(), message });
                run.memory.observed.drift_recheck = Some(Instant::now() + RETRY);
            }
        }
        _ => {}
    }
    if run.conditions != before && report::write(run).await.is_err() {
        run.memory.observed.drift_recheck = Some(Instant::now() + RETRY);
    }
    outcome
}

pub(super) async fn repair(run: &mut Run<'_>, passes: &Passes) -> Result<Outcome, Stop> {
    let (mut reported, mut unready, mut held_until, mut has_looked) = (Vec::new(), None, None, false);
    let mut tolerated = Vec::new();
    for (scope, record) in passes.iter().filter(|_| run.memory.connection.is_some()).collect::<Vec<_>>() {
        let Some(render) = renders::find(run, record).await? else { return Ok(Outcome::Lost(record.clone())) };
        let Some(plan) = plan(run, &render, *scope).await? else { continue };
        (run.memory.is_watching, has_looked) = (true, true);
        run.memory.observed.drift_pause = Some(Instant::now() + PAUSE);
        if run.spec.drift_policy == DriftPolicy::Report {
            if *scope == RepairScope::All {
                unready = unless_interrupted(run, plan.unready()).await??;
                run.status.healthy = Some(unready.is_none());
            }
            reported.extend_from_slice(plan.drift());
            // Executing a plan that is empty only records that all is well.
            if !plan.drift().is_empty() || unready.is_some() {
                continue;
            }
        }
        held_until = execute(run, plan, record, &mut tolerated).await?.or(held_until);
    }
    if has_looked {
        let now = Instant::now();
        let contested = run.memory.fights.contested(now);
        let recheck = (!reported.is_empty() || unready.is_some()).then_some(now + RECHECK_REPORTED);
        run.memory.observed.drift_recheck = recheck.or(held_until).or(contested.as_ref().map(|_| now + TRUCE));
        let detected = || Drifted { reason: "DriftDetected".to_owned(), message: describe(&reported) };
        run.conditions.drifted =
            (!reported.is_empty()).then(detected).or(contested).or_else(|| left_in_place(&tolerated));
    }
    Ok(Outcome::Checked(unready))
}

/// Has drift repaired while a deletion waits. After a restart, no sync will connect or start the watches.
pub(super) async fn go_on(run: &mut Run<'_>) {
    if run.memory.is_watching || run.spec.is_paused {
        return;
    }
    let prepared = async { digest_key::find_or_make(run).await.and(destination::connect(run).await) };
    match prepared.await {
        Ok(_) => run.memory.observed.causes.add(Cause::Drift),
        Err(failure) => tracing::warn!("drift is not repaired: {}", failure.cause()),
    }
}

/// `None` if the spec has moved the App's state, and no sync has followed yet.
pub(super) async fn plan(run: &mut Run<'_>, render: &Render, scope: RepairScope) -> Result<Option<Plan>, Stop> {
    if run.config.pipeline.defaults.delivery(&run.app.spec).is_ok_and(|asked| asked.cluster != render.delivery.cluster)
    {
        return Ok(None);
    }
    let target = destination::target(run, &*run.connection()?, &render.delivery.default_namespace).await?;
    digest_key::find(run).await?;
    let options = secrecy::options(run, render)?;
    let planning = render.plan(target, options.with_repair_scope(scope), Mode::Repair);
    Ok(Some(unless_interrupted(run, planning).await??))
}

/// Returns until when it holds back, if another writer keeps undoing the repair.
async fn execute(
    run: &mut Run<'_>,
    plan: Plan,
    from: &StoredRender,
    tolerated: &mut Vec<Drift>,
) -> Result<Option<Instant>, Stop> {
    let (drift, now) = (plan.drift().to_vec(), Instant::now());
    let accounts: Vec<_> = drift.iter().map(|each| (each.object.to_string(), each.to_string())).collect();
    if let Some(held_until) = run.memory.fights.observe(&accounts, now).filter(|due| *due > now) {
        return Ok(Some(held_until));
    }
    let (step, diff) = (Step::start("deploy"), plan.diff().to_owned());
    let slots = run.connection()?.write_slots(&run.key.namespace);
    let outcome = unless_interrupted(run, plan.execute(slots, watch::channel(Progress::default()).0)).await??;
    count_repairs(run, &drift);
    super::stale::show(run, &outcome.stale);
    record::repair(run, from, (step, diff), &outcome).await;
    run.memory.observed.drift_pause.take_if(|_| !drift.is_empty());
    tolerated.extend(outcome.tolerated);
    Ok(None)
}

pub(super) async fn unless_interrupted<T>(run: &mut Run<'_>, step: impl Future<Output = T>) -> Result<T, Stop> {
    let interruption = async {
        while run.catch_up().is_ok() && run.pause_requested().is_none() {
            run.inbox.filled().await;
        }
    };
    tokio::select! {
        biased;
        () = interruption => Err(Stop::Superseded),
        result = Box::pin(step) => Ok(result),
    }
}

/// Counts repairs towards a fight, and tells of them.
pub(super) fn count_repairs<'d>(run: &mut Run<'_>, drift: impl IntoIterator<Item = &'d Drift>) {
    let (fights, now) = (&mut run.memory.fights, Instant::now());
    let counted = drift.into_iter().inspect(|_| _ = run.context.metrics.drift_repairs.inc());
    let news: Vec<_> = counted.filter(|each| fights.repaired(each.object.to_string(), each.to_string(), now)).collect();
    if !news.is_empty() {
        report::announce(run, Event::warning("DriftRepaired", &format!("Restored after drift: {}", describe(news))));
    }
}

/// Fields that were added by hand under release 0.1.0 are only reported, whatever the policy.
pub(super) fn left_in_place(tolerated: &[Drift]) -> Option<Drifted> {
    let message = format!("Added by hand, and kept until the object's manifest changes: {}", describe(tolerated));
    (!tolerated.is_empty()).then(|| Drifted { reason: "DriftDetected".to_owned(), message })
}

fn describe<'a>(drift: impl IntoIterator<Item = &'a Drift>) -> String {
    let mut drift = drift.into_iter();
    let mut parts: Vec<_> = drift.by_ref().take(OBJECTS_SHOWN).map(Drift::to_string).collect();
    parts.extend(Some(drift.count()).filter(|more| *more > 0).map(|more| format!("and {more} more objects")));
    parts.join("; ")
}
