//! Deletes what an App deployed, as its own account, and then lets the App go.

use davit_api::HookEvent;
use davit_deploy::{Footprint, ObjectRef, Options, Progress, Scope};
use davit_model::app::Outcome;
use davit_model::conditions::SyncState;
use davit_model::{Failure, Reason};
use tokio::sync::watch;

use super::delete_hooks::DeleteHooks;
use super::run::{Run, Stop};
use super::supervise::{Meanwhile, supervise};
use super::{delete_hooks, destination, gates, orphans, record, repair, report, secrecy, start};
use crate::clusters::Connection;
use crate::metrics::Operation;
use crate::status::count_run;
use crate::uninstall::{self, Deletion};
use crate::{finalizer, owned_secrets};

const OBJECTS_SHOWN: usize = 10;
const WAY_OUT: &str = "or set spec.noopDelete to true to leave the objects behind";
const ACCOUNT_FAILURES: [Reason; 3] = [Reason::ServiceAccountNotFound, Reason::Unauthorized, Reason::Forbidden];

pub(super) async fn delete(run: &mut Run<'_>) -> Result<Outcome, Stop> {
    run.conditions.drifted = None;
    if delete_hooks::is_called_off(run) {
        run.status.hooks = None;
    }
    if run.is_new_generation() || !matches!(run.conditions.state, SyncState::DeleteFailed(_)) {
        report::start_afresh(run, SyncState::Deleting(String::new()));
    }
    let (sender, progress) = watch::channel(Progress::default());
    match try_delete(run, sender, &progress).await {
        Ok(None) => record::measure(run, Operation::Delete, true),
        Ok(Some(obstacle)) => {
            report::start_afresh(run, SyncState::Deleting(obstacle));
            report::write(run).await?;
        }
        Err(Stop::Superseded) => return Err(Stop::Superseded),
        Err(Stop::Failed(failure)) => {
            record::measure(run, Operation::Delete, false);
            report::deploy_ended(run, &progress.borrow().log, Err(&failure));
            count_run(&mut run.status.run, false);
            run.conditions.state = SyncState::DeleteFailed(failure.clone());
            let _ = report::write(run).await;
            return Err(failure.into());
        }
    }
    Ok(Outcome::Done)
}

/// Returns what it has to wait for, if anything.
async fn try_delete(
    run: &mut Run<'_>,
    sender: watch::Sender<Progress>,
    progress: &watch::Receiver<Progress>,
) -> Result<Option<String>, Stop> {
    match uninstall::examine(&run.context.client, &run.context.apps, &*run.app).await? {
        Deletion::Wanted => {}
        Deletion::Outdated => return Err(Stop::Superseded),
        Deletion::Released => {
            run.memory.disconnect(run.key);
            return Ok(None);
        }
    }
    if !run.app.spec.noop_delete
        && let Some(footprint) = footprint(run).await?
    {
        start::read_inputs(run).await?;
        if let Some(obstacle) = gates::remaining_dependents(run).await? {
            repair::go_on(run).await;
            return Ok(Some(obstacle));
        }
        destination::connect(run).await.map_err(with_way_out)?;
        let connection = run.connection()?;
        match delete_objects(run, &connection, sender, progress).await {
            Err(Stop::Failed(failure)) if ACCOUNT_FAILURES.contains(&failure.reason) => {
                require_nothing_left(&connection, &footprint, failure).await?;
            }
            other => other?,
        }
    }
    run.memory.disconnect(run.key);
    let history = record::history(run);
    tokio::join!(history.delete_all(), owned_secrets::delete_all(&run.context.client, &*run.app));
    finalizer::remove(&run.context.apps, &run.app, finalizer::APP).await?;
    Ok(None)
}

fn with_way_out(failure: Failure) -> Failure {
    Failure::new(failure.reason, format!("{}; fix that, {WAY_OUT}", failure.cause()))
}

/// The status has it before the first apply. An App without one made nothing, unless a restore dropped its status, so
/// its state is looked for. An App that could never read its state could never deploy either.
async fn footprint(run: &mut Run<'_>) -> Result<Option<Footprint>, Stop> {
    if run.footprint().is_none() {
        match stored_footprint(run).await {
            Ok(found) => found.iter().for_each(|footprint| report::set_footprint(run, footprint)),
            Err(Stop::Failed(failure)) if failure.is_transient() => return Err(with_way_out(failure).into()),
            Err(Stop::Failed(_)) => {}
            Err(Stop::Superseded) => return Err(Stop::Superseded),
        }
    }
    Ok(run.footprint())
}

async fn stored_footprint(run: &mut Run<'_>) -> Result<Option<Footprint>, Stop> {
    start::read_inputs(run).await?;
    destination::connect(run).await?;
    let target = destination::target(run, &*run.connection()?, "").await?;
    Ok(supervise(run, davit_deploy::stored_footprint(target), Meanwhile::Nothing).await??)
}

async fn delete_objects(
    run: &mut Run<'_>,
    connection: &Connection,
    sender: watch::Sender<Progress>,
    progress: &watch::Receiver<Progress>,
) -> Result<(), Stop> {
    let kapp = run.app.spec.deploy.first().and_then(|step| step.kapp.clone()).unwrap_or_default();
    let options = Options::parse(Scope::Delete, &kapp, &[])?.with_secrecy(secrecy::of(run, None));
    report::deploy_started(run);
    let mut hooks = if options.is_diff_run() { None } else { DeleteHooks::find(run).await? };
    if matches!(run.conditions.state, SyncState::Deleting(_)) {
        report::write(run).await?;
    }
    if let Some(hooks) = &mut hooks {
        hooks.run(run, HookEvent::PreDelete, &sender).await?;
    }
    let (target, slots) = (destination::target(run, connection, "").await?, connection.write_slots(&run.key.namespace));
    let log = sender.clone();
    let step = async move { davit_deploy::delete(&target, &options, slots, log).await };
    let result = supervise(run, step, Meanwhile::Follow(progress)).await;
    orphans::announce(run, progress).await;
    result??;
    if let Some(hooks) = &mut hooks {
        hooks.run(run, HookEvent::PostDelete, &sender).await?;
    }
    Ok(())
}

/// The account cannot delete. That matters only if something is left which is not going with its namespace.
/// The controller looks, and never deletes in the account's place.
async fn require_nothing_left(connection: &Connection, footprint: &Footprint, failure: Failure) -> Result<(), Failure> {
    let left = match davit_deploy::leftovers(&connection.cluster, footprint).await {
        Ok(left) if left.is_empty() => return Ok(()),
        Ok(left) => list(&left),
        Err(_) => "unknown".to_owned(),
    };
    let message = format!("{}. Left: {left}. Restore the account and its rights, {WAY_OUT}", failure.cause());
    Err(Failure { message, ..failure })
}

fn list(objects: &[ObjectRef]) -> String {
    let shown: Vec<_> = objects.iter().take(OBJECTS_SHOWN).map(ObjectRef::to_string).collect();
    match objects.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
