//! Waits for an object to become ready, to appear or to go. A watch says when to look again.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::Run;
use super::doubt::Doubt;
use super::ledger::WaitMessage;
use crate::api::Resource;
use crate::backoff::Backoff;
use crate::cluster::{JobHint, Subject};
use crate::object::Object;
use crate::plan::step::Upsert;
use crate::policy::compute;
use crate::readiness::{self, Readiness};
use crate::render::Desired;
use crate::report::one_line;
use crate::state::Ending;
use crate::{Action, Error, ObjectRef, OnDrift, names};

/// Even with a watch, in case its connection has died unnoticed.
const LOOK_AT_LEAST_EVERY: Duration = Duration::from_secs(30);
/// Where no watch covers the object.
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// A workload does not change when one of its Pods gets stuck, so its Pods are looked at on a timer.
const EXPLAIN_FIRST: Duration = Duration::from_secs(1);
const EXPLAIN_SLOWEST: Duration = Duration::from_secs(8);

/// Each evaluation has a bounded cost, and this bounds their sum, however many objects are awaited.
static HEALTH_CHECKS: Semaphore = Semaphore::const_new(2);

pub(super) struct Waiter<'a> {
    run: &'a Run,
    resource: &'a Arc<Resource>,
    key: &'a ObjectRef,
    shown: WaitMessage<'a>,
    started: Instant,
    looks: u32,
    polls: Backoff,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(run: &'a Run, resource: &'a Arc<Resource>, key: &'a ObjectRef) -> Self {
        Self {
            run,
            resource,
            key,
            shown: run.ledger.wait_message(key),
            started: Instant::now(),
            looks: 0,
            polls: Backoff::new(Duration::from_millis(50), SLOWEST_POLL),
        }
    }

    /// Says `why`, and reads the object again once it may differ from `last`, or after `at_most`.
    pub(super) async fn next(
        &mut self,
        why: &str,
        last: Option<&Value>,
        at_most: Duration,
    ) -> Result<Option<Value>, Error> {
        let (run, key) = (self.run, self.key);
        self.shown.say(&run.redactor.clean(why));
        let limit = run.policy.options.wait_timeout;
        let mut failures = 0;
        loop {
            let Some(left) = limit.checked_sub(self.started.elapsed()) else {
                return Err(Error::TimedOut { object: key.clone().into(), after: limit, why: self.shown.why.clone() });
            };
            let _ = timeout(left.min(at_most), self.change(last.filter(|_| failures == 0))).await;
            self.looks += 1;
            let _permit = run.reads.acquire().await;
            match run.api.get(self.resource, key).await {
                Ok(live) => return Ok(live),
                // The API server may be restarting, or a conversion webhook not yet up.
                Err(refusal) if refusal.is_transient() => {
                    failures += 1;
                    self.shown.say(&run.redactor.clean(&refusal.message));
                }
                Err(refusal) => return Err(refusal.during(format!("read {key}"))),
            }
        }
    }

    async fn change(&mut self, last: Option<&Value>) {
        if let Some(last) = last.filter(|last| last.label(names::APP).is_some() && last.revision() != 0) {
            let mirror = self.run.target.cluster.mirror(Subject::Deployed, self.resource, &self.key.namespace).await;
            if mirror.is_live() {
                // An object that never stops changing is not read at its own pace for long.
                if self.looks > 10 {
                    sleep(Duration::from_millis(200)).await;
                }
                return mirror.changed_since(self.key.id(), last.revision()).await;
            }
        }
        sleep(self.polls.pause()).await;
    }
}

impl Run {
    pub(super) async fn read(&self, resource: &Resource, key: &ObjectRef) -> Result<Option<Value>, Error> {
        let _permit = self.reads.acquire().await;
        self.api.read(resource, key).await
    }

    pub(super) async fn await_gone(
        &self,
        resource: &Arc<Resource>,
        key: &ObjectRef,
        mut live: Value,
    ) -> Result<(), Error> {
        let mut waiter = Waiter::new(self, resource, key);
        loop {
            match waiter.next(&why_still_there(&live), Some(&live), LOOK_AT_LEAST_EVERY).await? {
                Some(now) if now.uid() == live.uid() => live = now,
                _ => return Ok(()),
            }
        }
    }

    pub(super) async fn await_ready(
        &self,
        upsert: &Upsert,
        mut live: Option<Value>,
        unblock: impl Fn(),
    ) -> Result<(), Error> {
        let desired = &upsert.desired;
        let Desired { key, resource, .. } = desired;
        let mut waiter = Waiter::new(self, resource, key);
        while upsert.action == Action::Await && live.is_none() {
            live = waiter.next("someone else has yet to create it", None, LOOK_AT_LEAST_EVERY).await?;
        }
        if !self.policy.mode.is_full() || !self.policy.awaits(desired) || live.is_none() {
            return Ok(());
        }
        let (mut pods, mut explain_at, mut explain_gap) =
            (None, Instant::now() + EXPLAIN_FIRST, Backoff::new(EXPLAIN_FIRST, EXPLAIN_SLOWEST));
        let mut doubt =
            Doubt::new(live.as_ref().filter(|_| upsert.action != Action::Create && self.ledger.has_written()));
        let mut patience = self.patience(upsert);
        let verdict = loop {
            let why = match self.assess(desired, live.as_ref(), upsert.action, &mut doubt).await? {
                Readiness::Ready => {
                    let Some((live, patience)) = live.as_ref().zip(patience.as_mut()) else { break Ok(()) };
                    let Some((silence, until)) = self.expects_report(upsert, live, patience).await else {
                        break Ok(());
                    };
                    doubt.until = Some(until);
                    silence.as_str().to_owned()
                }
                Readiness::Failed(why) => break Err(why),
                Readiness::Waiting(why) | Readiness::Failing { why, .. } => why,
                Readiness::Underway(why) => {
                    unblock();
                    why
                }
            };
            let mut at_most = LOOK_AT_LEAST_EVERY;
            if live.as_ref().is_some_and(|live| live.is(names::DEPLOYMENT) && readiness::unobserved(live).is_some()) {
                // It has made no Pods from this spec that could explain anything.
                (pods, at_most) = (None, EXPLAIN_SLOWEST);
            } else if let Some(workload) = live.as_ref().filter(|live| super::explain::has_pods(live)) {
                if explain_at <= Instant::now() {
                    self.unstick(workload).await;
                    pods = self.pod_trouble(workload).await;
                    explain_at = Instant::now() + explain_gap.pause();
                }
                at_most = explain_at.saturating_duration_since(Instant::now());
            }
            if let Some(until) = doubt.until.take() {
                at_most = at_most.min(until.saturating_duration_since(Instant::now()));
            }
            let why = pods.as_ref().map_or_else(|| why.clone(), |pods| format!("{why}; {pods}"));
            match waiter.next(&why, live.as_ref(), at_most).await {
                Ok(now) => live = now,
                Err(error) => {
                    self.show_logs(upsert, live.as_ref()).await;
                    self.record_failed_pods(live.as_ref()).await;
                    return Err(error);
                }
            }
        };
        self.show_logs(upsert, live.as_ref()).await;
        self.note_ending(desired, live.as_ref(), verdict.is_ok());
        if let Err(mut why) = verdict {
            self.record_failed_pods(live.as_ref()).await;
            if let Some(workload) = live.as_ref().filter(|live| super::explain::has_pods(live))
                && let Some(pods) = self.pod_trouble(workload).await
            {
                why = format!("{why}; {pods}");
            }
            return Err(Error::ObjectFailed {
                object: key.clone().into(),
                why: one_line(&self.redactor.clean(&why), 1500),
            });
        }
        if !waiter.shown.why.is_empty() {
            self.ledger.log(&format!("ready: {key}"));
        }
        match &live {
            Some(live) => self.tracker.set_ready(key.id(), live),
            None => self.tracker.release(key.id()),
        }
        Ok(())
    }

    pub(super) async fn assess(
        &self,
        desired: &Desired,
        live: Option<&Value>,
        action: Action,
        doubt: &mut Doubt,
    ) -> Result<Readiness, Error> {
        let Some(live) = live else { return Ok(self.assess_absence(desired, action).await) };
        let config = self.policy.config.clone();
        let readiness = if readiness::runs_code(live, &config) {
            let _turn = match config.health_check(live) {
                Some(_) => HEALTH_CHECKS.acquire().await.ok(),
                None => None,
            };
            let live = live.clone();
            compute(true, move || Ok(readiness::judge(&live, &config))).await?
        } else {
            readiness::judge_any(live, &desired.resource, &config)
        };
        Ok(match (doubt.weigh(readiness, live), desired.notes.minimum_replicas) {
            (Readiness::Waiting(_), Some(minimum)) if self.has_minimum_replicas(live, minimum).await => {
                Readiness::Ready
            }
            (readiness, _) => readiness,
        })
    }

    async fn assess_absence(&self, desired: &Desired, action: Action) -> Readiness {
        if desired.expires() {
            let mirror = self.target.cluster.mirror(Subject::Deployed, &desired.resource, &desired.key.namespace).await;
            // The watch may not have shown the Job's last moments yet.
            for _ in 0..20 {
                if mirror.contains(desired.key.id()) {
                    sleep(Duration::from_millis(50)).await;
                }
            }
            match mirror.job_hint(desired.key.id()) {
                JobHint::Stopped => return Readiness::Failed("it did not complete, and has since been removed".into()),
                JobHint::Completed | JobHint::Unknown => return Readiness::Ready,
                JobHint::Running => {}
            }
        }
        let entry = self.ledger.entry(&desired.key).unwrap_or_default();
        let is_pod_job = desired.runs_once() && desired.key.is(names::POD);
        let is_repaired = self.policy.options.on_drift == OnDrift::Repair
            && self.policy.interest(desired, &entry).guarded
            && !is_pod_job;
        let why = "it was deleted before it became ready".into();
        if is_repaired || action == Action::Await { Readiness::Waiting(why) } else { Readiness::Failed(why) }
    }

    fn note_ending(&self, desired: &Desired, live: Option<&Value>, succeeded: bool) {
        if live.map_or(desired.expires(), readiness::has_finished) {
            let ending = if succeeded { Ending::Succeeded } else { Ending::Failed };
            self.ledger.edit_inventory(|inventory| {
                if let Some(entry) = inventory.get_mut(&desired.key) {
                    entry.ending = Some(ending);
                }
            });
        }
    }
}

fn why_still_there(live: &Value) -> String {
    let conditions = live["status"]["conditions"].items().iter().filter(|condition| condition["status"] == "True");
    let explains = |condition: &&Value| {
        ["DeleteFailed", "NamespaceContentRemaining"].contains(&condition["type"].text())
            || condition["type"].text().starts_with("NamespaceDeletion")
    };
    let finalizers: Vec<_> = live["metadata"]["finalizers"].items().iter().map(Object::text).collect();
    match conditions.into_iter().find(explains) {
        _ if !live.is_terminating() => "its owner has yet to delete it".into(),
        Some(condition) => format!("it is being deleted; {}", readiness::explanation(condition)),
        None if finalizers.is_empty() => "it is being deleted".into(),
        None => format!("it is being deleted, and has the finalizers {}", finalizers.join(", ")),
    }
}
