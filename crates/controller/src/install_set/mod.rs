//! Reconciles an InstallSet: observes its targets and their installs, asks `davit_model::rollout`, and writes.

mod delete;
mod members;
mod revisions;
mod targets;
mod version;
pub(crate) mod wake;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::{InstallSet, InstallSetStatus, Phase, Rollout, Timestamp};
use davit_model::conditions::{Conditions, ExtraCondition, Pause, SOURCE_UNAVAILABLE, SyncState, UNMATCHED};
use davit_model::rollout::{Input, Snapshot, check_spec, plan, steer, summarize, values_references};
use davit_model::schedule::{Cause, Causes, backoff};
use davit_model::{Failure, Reason};
use davit_runtime::{Inbox, Key, Next, Reconciler, Tell, write_status};
use k8s_openapi::jiff;
use kube::Client;

use crate::context::Context;
use crate::finalizer;
use crate::references::Reader;

pub(crate) use self::targets::Selections;

/// While only the counts move.
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// A pass looks at every target, so a larger set rests longer between two, and its share of the CPU stays the same.
const REST_PER_TARGET: Duration = Duration::from_micros(100);
const READING: &str = "waiting for the chart's repository";
const UNMATCHED_SHOWN: usize = 10;

pub(crate) struct InstallSets(pub Arc<Context>);

#[derive(Default)]
pub(crate) struct Memory {
    uid: Option<String>,
    /// That of the spec in the last pass.
    generation: Option<i64>,
    failures: u32,
    /// By the id of their revision.
    snapshots: HashMap<String, Arc<Snapshot>>,
    refusals: HashMap<Key, members::Refused>,
    source: version::Source,
    reported_at: Option<Instant>,
}

impl Reconciler for InstallSets {
    const KIND: &'static str = "InstallSet";
    type Memory = Memory;

    async fn reconcile(&self, key: &Key, memory: &mut Memory, inbox: &Inbox) -> Next {
        let (context, causes) = (&*self.0, inbox.take());
        let Some(set) = context.sets.get(key).filter(|set| context.settings.shard.holds(&**set)) else {
            context.references.unsubscribe(Reader::Set, key);
            context.selections.forget(key);
            return Next::Never;
        };
        if memory.uid != set.metadata.uid {
            *memory = Memory { uid: set.metadata.uid.clone(), ..Memory::default() };
        }
        // A new spec can be here before its cause is, and must not prune by the targets of the old one.
        let is_edited = std::mem::replace(&mut memory.generation, set.metadata.generation) != set.metadata.generation;
        if is_edited || causes.has(Cause::Changed) || causes.has(Cause::Drift) {
            context.selections.forget(key);
        }
        if causes.has(Cause::Changed) || causes.has(Cause::AccountPresent) {
            memory.refusals.clear();
        }
        let status = set.status.clone().unwrap_or_default();
        let mut pass = Pass { context, key, set: &set, memory, causes, status, next: None };
        let is_deleted = set.metadata.deletion_timestamp.is_some();
        let result = if is_deleted { Box::pin(pass.delete()).await } else { Box::pin(pass.sync()).await };
        pass.memory.failures = if result.is_ok() { 0 } else { pass.memory.failures.saturating_add(1) };
        if let Err(failure) = result {
            pass.wake_in(backoff(pass.memory.failures));
            let state = if is_deleted { SyncState::DeleteFailed(failure) } else { SyncState::Failed(failure) };
            // What was not stored did not happen.
            pass.status = context.sets.get(key).and_then(|set| set.status.clone()).unwrap_or_default();
            let _ = pass.report(state).await;
        }
        tokio::time::sleep(REST_PER_TARGET * u32::try_from(pass.status.counts.total).unwrap_or(0).min(20_000)).await;
        pass.next.map_or(Next::WhenWoken, |due| Next::After(due.saturating_duration_since(Instant::now())))
    }
}

/// One reconcile of one set.
struct Pass<'a> {
    context: &'a Context,
    key: &'a Key,
    set: &'a InstallSet,
    memory: &'a mut Memory,
    causes: Causes,
    status: InstallSetStatus,
    next: Option<Instant>,
}

impl Pass<'_> {
    fn wake_in(&mut self, delay: Duration) {
        self.next = self.next.into_iter().chain(Instant::now().checked_add(delay)).min();
    }

    fn wake_at(&mut self, second: i64) {
        let left = jiff::Timestamp::from_second(second).map(|time| time.duration_since(jiff::Timestamp::now()));
        self.wake_in(left.map_or(Duration::MAX, |left| left.try_into().unwrap_or_default()));
    }

    async fn account(&self) -> Result<Client, Failure> {
        self.context.accounts.client(Key::new(&self.key.namespace, &self.set.spec.service_account_name)).await
    }

    async fn sync(&mut self) -> Result<(), Failure> {
        let (context, set) = (self.context, self.set);
        finalizer::add(&context.sets, set, finalizer::SET).await?;
        let mut read = values_references(&set.spec);
        read.extend(version::secret(set));
        context.references.subscribe(Reader::Set, self.key, &read, Some(&set.spec.service_account_name));
        check_spec(&set.spec)?;
        let targets = self.targets().await?;
        let mut rollout = self.status.rollout.clone();
        if let Some(rollout) = &mut rollout {
            self.load_revisions(rollout).await?;
            steer::undo(rollout, &set.spec.undo_revision);
        }
        // Input that cannot be read stops no rollout that is under way.
        let has_input = self.take_input(&mut rollout).await;
        let snapshot = rollout.as_ref().and_then(|it| self.memory.snapshots.get(&it.goal().id)).cloned();
        let Some((rollout, snapshot)) = rollout.zip(snapshot) else {
            has_input?;
            return self.report(SyncState::Working(READING.to_owned())).await;
        };

        let (installs, seen) = self.observe(&targets, rollout.goal(), &snapshot);
        let observed: Vec<_> = seen.iter().map(|target| target.observed).collect();
        let plan = plan(&set.spec, &rollout, &observed, Timestamp::now().unix_seconds(), |index| seen[index].cause());
        let mut state = summarize(set, &plan, &seen, &mut self.status);
        let unmatched = self.unmatched(&targets);
        self.status.unmatched = unmatched.len() as i64;
        self.status.unmatched_installs =
            unmatched.iter().take(UNMATCHED_SHOWN).map(|it| Key::of(&**it).to_string()).collect();
        let summary = &self.status.summary;
        let was_ready = summary.observed_generation == set.metadata.generation
            && summary.phase() == Some(Phase::ReconcileSucceeded);
        if has_input == Ok(false) && !was_ready && matches!(state, SyncState::Succeeded(_)) {
            state = SyncState::Working(READING.to_owned());
        }
        if let Err(failure) = has_input {
            // Nothing tells of a right that is granted.
            if failure.reason == Reason::Forbidden || failure.is_transient() {
                self.wake_in(backoff(4));
            }
            state = SyncState::Failed(failure);
        }
        plan.wake_at.into_iter().for_each(|second| self.wake_at(second));
        if plan.rollout.phase != rollout.phase {
            self.wake_in(Duration::ZERO);
        }
        self.report(state).await?;
        self.delete_unnamed_revisions(&plan.rollout).await;

        let is_pruning = set.spec.prune && !set.spec.paused && !unmatched.is_empty();
        // A watch can hang unnoticed, and a pause or an undo must not be missed.
        if (is_pruning || !plan.writes.is_empty()) && context.sets.confirm(set).await? {
            self.write_members(&plan, &targets, &installs).await?;
            if is_pruning {
                self.delete_members(&unmatched).await?;
            }
        }
        Ok(())
    }

    /// Starts a revision, if the spec, the version or the values are not those of the newest.
    /// False while that is not known.
    async fn take_input(&mut self, rollout: &mut Option<Rollout>) -> Result<bool, Failure> {
        let Some(version) = self.select_version(rollout.as_ref()).await? else { return Ok(false) };
        let read = values_references(&self.set.spec);
        let inputs = self.context.references.read(&self.key.namespace, &read).await?.inputs;
        let input = Input::new(&self.set.spec, &version, &inputs)?;
        let is_in = |id: &str| self.memory.snapshots.get(id).is_some_and(|snapshot| snapshot.input == input);
        match rollout {
            Some(rollout) if is_in(&rollout.revision.id) => {}
            Some(rollout) if rollout.completed.as_ref().is_some_and(|it| is_in(&it.id)) => steer::revert(rollout),
            _ => {
                self.check_may_read(&read).await?;
                let revision = self.store_revision(input, rollout.as_ref()).await?;
                *rollout = Some(steer::start(rollout.take(), revision));
            }
        }
        Ok(true)
    }

    async fn report(&mut self, state: SyncState) -> Result<(), Failure> {
        let mut conditions = Conditions { pause: Pause::of(self.set.spec.paused, false), ..state.into() };
        if let Some(first) = self.status.unmatched_installs.first().filter(|_| !self.set.spec.prune) {
            let count = self.status.unmatched;
            let message = format!("Installs kept, whose target no longer matches: {count}, such as {first}");
            let (kind, reason) = (UNMATCHED.to_owned(), "TargetsUnmatched".to_owned());
            conditions.extra.push(ExtraCondition { kind, holds: true, reason, message });
        }
        conditions.extra.extend(self.memory.source.failure.as_ref().map(|failure| ExtraCondition {
            kind: SOURCE_UNAVAILABLE.to_owned(),
            holds: true,
            reason: failure.reason.as_str().to_owned(),
            message: format!("Newer versions cannot be seen: {}", failure.cause()),
        }));
        self.status.summary = conditions.summary(self.set.metadata.generation, &self.status.summary, &Timestamp::now());
        let latest = self.context.sets.get(self.key);
        let Some(stored) = latest.as_deref().unwrap_or(self.set).status.as_ref().filter(|it| **it != self.status)
        else {
            return write_status(&self.context.client, &self.context.sets, self.set, &self.status, Tell::Changes).await;
        };
        let gist = |it: &InstallSetStatus| {
            let reasons: Vec<_> = it.summary.conditions.iter().map(|condition| condition.reason.clone()).collect();
            (it.rollout.clone(), it.sightings.clone(), it.summary.observed_generation, reasons)
        };
        let left = self.memory.reported_at.and_then(|at| REPORT_EVERY.checked_sub(at.elapsed()));
        if let Some(left) = left.filter(|_| gist(stored) == gist(&self.status)) {
            self.wake_in(left);
            return Ok(());
        }
        self.memory.reported_at = Some(Instant::now());
        write_status(&self.context.client, &self.context.sets, self.set, &self.status, Tell::Changes).await
    }
}
