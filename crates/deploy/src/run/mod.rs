//! Carries out steps in the order of their graph, as many at a time as it allows.

mod chart_crds;
mod doubt;
mod execute;
mod explain;
mod failed_pods;
mod health;
mod hook;
mod ledger;
mod make_way;
mod offer;
mod refusal;
mod remove;
mod repair;
mod retry;
mod silence;
mod stale;
mod unstick;
mod upsert;
mod wait;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit, mpsc};

pub(crate) use self::ledger::Ledger;
pub(crate) use self::refusal::explain_refusal;
use crate::annotations::is_kept;
use crate::api::{Api, Refusal};
use crate::cluster::Tracker;
use crate::object::Object;
use crate::plan::crd_safety::kind_of;
use crate::plan::order::Graph;
use crate::plan::schemas::Schemas;
use crate::plan::step::{self, Removal, Step};
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::state::Entry;
use crate::{Error, GroupKind, Target, names};

pub(crate) struct Run {
    pub target: Target,
    pub api: Api,
    pub policy: Arc<Policy>,
    pub ledger: Ledger,
    tracker: Arc<Tracker>,
    redactor: Arc<Redactor>,
    schemas: Schemas,
    /// Shared with every other run.
    slots: Arc<Semaphore>,
    /// This run's own limits.
    lanes: Semaphore,
    reads: Semaphore,
    stopping: AtomicBool,
    /// What was deleted to make way for a new object. It is locked while an object may have to be brought back.
    pruned_early: Mutex<HashSet<u64>>,
    /// The objects whose Pods are on record after a failed wait.
    recorded_failures: Mutex<HashSet<u64>>,
    /// What this run creates or redefines, which the server may take a moment to honour.
    arriving_namespaces: HashSet<String>,
    arriving_kinds: HashSet<GroupKind>,
}

/// A step's failure, and whether it came from waiting.
enum Failure {
    Applying(Error),
    Waiting(Error),
}

impl Run {
    pub(crate) fn new(
        target: Target,
        tracker: Arc<Tracker>,
        policy: Arc<Policy>,
        redactor: Arc<Redactor>,
        slots: Arc<Semaphore>,
        ledger: Ledger,
        steps: &[Step],
    ) -> Self {
        let written = || {
            steps.iter().filter_map(|step| match step {
                Step::Upsert(upsert) if upsert.action.writes() => Some(&upsert.desired.body),
                _ => None,
            })
        };
        Self {
            api: Api::writing_for(&target),
            lanes: Semaphore::new(policy.options.apply_concurrency),
            reads: Semaphore::new(policy.options.read_concurrency),
            stopping: AtomicBool::new(false),
            schemas: Schemas::default(),
            pruned_early: Mutex::default(),
            recorded_failures: Mutex::default(),
            arriving_namespaces: written().filter(|o| o.is(names::NAMESPACE)).map(|o| o.name().into()).collect(),
            arriving_kinds: written().filter(|object| object.is(names::CRD)).map(kind_of).collect(),
            target,
            tracker,
            policy,
            redactor,
            slots,
            ledger,
        }
    }

    /// Logs what the steps will do, as the options ask.
    pub(crate) fn announce(&self, steps: &[Step], diff: Option<&str>) {
        let options = &self.policy.options;
        if let Some(diff) = diff.filter(|diff| !diff.is_empty()) {
            self.ledger.log(diff);
        }
        if options.diff_summary {
            if options.diff_run {
                for (verb, step) in steps.iter().filter_map(|step| Some((step.verb()?, step))) {
                    let orphan = step.removal().and_then(Removal::as_orphan);
                    let what = orphan.map_or_else(|| step.key().to_string(), |orphan| orphan.to_string());
                    self.ledger.log(&format!("would {verb} {what}"));
                }
            }
            self.ledger.log(&format!("plan: {}", step::summary(steps)));
        }
    }

    /// Leave to write to one object. It is held for the requests only, never across a pause.
    async fn write_permit(&self) -> (Option<SemaphorePermit<'_>>, Option<SemaphorePermit<'_>>) {
        let lane = self.lanes.acquire().await.ok();
        if self.stopping.load(Ordering::Relaxed) {
            drop(lane);
            return std::future::pending().await;
        }
        (lane, self.slots.acquire().await.ok())
    }

    fn refused(&self, refusal: Refusal, about: &serde_json::Value, action: String) -> Error {
        Refusal { message: self.redactor.clean_about(about, &refusal.message), ..refusal }.during(action)
    }

    async fn perform(&self, step: &Step, steps: &[Step], unblock: impl Fn()) -> Result<(), Failure> {
        match step {
            Step::Upsert(upsert) => {
                let live = self.upsert_in_place_of(upsert, steps).await.map_err(Failure::Applying)?;
                if let Some(live) = &live {
                    self.end_handover(step.resource(), step.key(), live).await.map_err(Failure::Applying)?;
                }
                if is_kept(&upsert.desired.body) {
                    let mark = |entry: &mut Entry| entry.keep = true;
                    self.ledger.edit_inventory(|inventory| _ = inventory.get_mut(step.key()).map(mark));
                }
                self.await_ready(upsert, live, unblock).await.map_err(Failure::Waiting)
            }
            Step::Remove(removal) => {
                let is_gone = self.pruned_early.lock().await.contains(&step.key().id());
                let lingering = if is_gone { None } else { self.remove(removal).await.map_err(Failure::Applying)? };
                self.await_removed(removal, lingering).await.map_err(Failure::Waiting)
            }
        }
    }

    /// A step starts once all before it are done. Those after a failed one never start.
    pub(crate) async fn drive(&self, steps: &[Step], graph: &Graph) -> Result<(), Error> {
        let mut blockers = vec![0_usize; graph.next.len()];
        graph.next.iter().flatten().for_each(|later| blockers[*later] += 1);
        let mut startable: Vec<usize> = (0..blockers.len()).rev().filter(|node| blockers[*node] == 0).collect();
        let mut passed = vec![false; blockers.len()];
        let mut pass = |node: usize, startable: &mut Vec<usize>| {
            if !std::mem::replace(&mut passed[node], true) {
                for &later in graph.next[node].iter().rev() {
                    blockers[later] -= 1;
                    startable.extend((blockers[later] == 0).then_some(later));
                }
            }
        };
        // A step that is only under way lets upserts start, but the prune still waits for it to succeed.
        let (unblock, mut unblocked) = mpsc::unbounded_channel();
        let (mut underway, mut held_back) = (HashSet::new(), Vec::new());
        let mut running = FuturesUnordered::new();
        let mut errors = Vec::new();
        loop {
            while let Some(node) = startable.pop() {
                match steps.get(node) {
                    None => pass(node, &mut startable),
                    Some(Step::Remove(_)) if !underway.is_empty() => held_back.push(node),
                    Some(step) => {
                        let unblock = &unblock;
                        running.push(async move {
                            (node, Box::pin(self.perform(step, steps, move || _ = unblock.send(node))).await)
                        });
                    }
                }
            }
            let (node, result) = tokio::select! {
                biased;
                Some(node) = unblocked.recv() => {
                    underway.insert(node);
                    pass(node, &mut startable);
                    continue;
                }
                finished = running.next() => match finished {
                    Some(finished) => finished,
                    None => break,
                },
            };
            let (error, stop) = match result {
                Ok(()) => {
                    // Its own signal may still be queued, and must not be taken for news later.
                    while let Ok(other) = unblocked.try_recv() {
                        underway.insert(other);
                        pass(other, &mut startable);
                    }
                    underway.remove(&node);
                    pass(node, &mut startable);
                    if underway.is_empty() {
                        startable.append(&mut held_back);
                    }
                    continue;
                }
                Err(Failure::Applying(error)) => (error, self.policy.options.stop_on_apply_error),
                Err(Failure::Waiting(error)) => (error, self.policy.options.stop_on_wait_error),
            };
            self.ledger.log(&format!("error: {error}"));
            errors.push(error);
            if stop {
                // Writes in flight are seen through, so that the inventory knows how they ended.
                let stop = async {
                    let _nothing_to_bring_back = self.pruned_early.lock().await;
                    self.stopping.store(true, Ordering::Relaxed);
                    self.lanes.acquire_many(u32::try_from(self.policy.options.apply_concurrency).unwrap_or(1)).await
                };
                tokio::select! {
                    biased;
                    _ = stop => {}
                    _ = running.by_ref().count() => {}
                }
                break;
            }
        }
        Error::from_all(errors).map_or(Ok(()), Err)
    }
}
