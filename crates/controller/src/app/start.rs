//! The start of a sync: the App's Secrets and ConfigMaps, the key of its digests, and its cluster.

use davit_api::Trigger;
use davit_model::Failure;
use davit_model::app::{Outcome, Started};
use davit_model::conditions::SyncState;
use davit_model::digest::versions_digest;
use davit_runtime::lock;

use super::journal::Journal;
use super::run::{Run, Stop};
use super::{destination, digest_key, record, report, secrecy, settled};
use crate::clusters::app_id;

pub(super) async fn start(run: &mut Run<'_>, trusts_watches: bool) -> Result<Started, Stop> {
    record::close_abandoned_runs(run).await;
    run.journal = Journal::new(trigger(run), run.spec.package_version.clone());
    let mut started =
        Started { is_kicked: run.is_kicked, has_new_input: run.is_new_generation(), ..Started::default() };
    if run.is_new_generation() {
        report::start_afresh(run, SyncState::Working(String::new()));
    }
    if trusts_watches && settled::still_holds(run).await? {
        return Ok(Started { is_settled: true, is_unchanged: true, ..started });
    }
    started.failure = prepare(run, trusts_watches, &mut started).await.err();
    Ok(started)
}

async fn prepare(run: &mut Run<'_>, trusts_watches: bool, started: &mut Started) -> Result<(), Failure> {
    if read_inputs(run).await? {
        started.has_new_input = true;
        if matches!(run.journal.trigger, Trigger::Sync | Trigger::Retry) {
            run.journal.trigger = Trigger::InputChange;
        }
    }
    started.input_versions = versions_digest(&run.memory.input_versions);
    secrecy::withhold_stored_plan(run).await?;
    started.lost_key = digest_key::find_or_make(run).await?;
    started.left_cluster = destination::connect(run).await?;
    started.is_settled = trusts_watches && run.connection()?.cluster.is_settled(&app_id(run.key));
    Ok(())
}

/// Says whether any has changed since an earlier run of this process read them.
pub(super) async fn read_inputs(run: &mut Run<'_>) -> Result<bool, Failure> {
    lock(&run.context.awaited_groups).remove(run.key);
    let snapshot = run.snapshot().await?;
    let before = std::mem::replace(&mut run.memory.input_versions, snapshot.versions);
    run.inputs = snapshot.inputs;
    Ok(!before.is_empty() && before != run.memory.input_versions)
}

pub(super) async fn compare_inputs(run: &Run<'_>) -> Outcome {
    let unchanged = run.snapshot().await.is_ok_and(|snapshot| snapshot.versions == run.memory.input_versions);
    if unchanged { Outcome::Done } else { Outcome::InputChanged }
}

/// What the history calls this sync.
fn trigger(run: &Run<'_>) -> Trigger {
    match (&run.status.render, &run.conditions.state) {
        (None, _) if run.memory.observed.failures == 0 || run.is_new_generation() => Trigger::Install,
        (_, SyncState::Succeeded(_)) if run.status.pending_plan.is_some() => Trigger::Sync,
        (Some(in_force), _) if in_force.package_version != run.spec.package_version => Trigger::Upgrade,
        _ if run.is_new_generation() => Trigger::SpecChange,
        (_, SyncState::Succeeded(_)) => Trigger::Sync,
        (_, SyncState::Waiting(_)) => Trigger::SpecChange,
        _ => Trigger::Retry,
    }
}
