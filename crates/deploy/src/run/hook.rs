//! Runs a chart's hooks, and deletes them at the moments at which Helm does.

use std::time::Duration;

use davit_api::HookEvent;
use davit_model::app::hooks::HookStep;
use davit_model::hook::{self, Moment};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::Run;
use super::explain::LOG_PATIENCE;
use super::retry::Retry;
use super::wait::Waiter;
use crate::api::{Refusal, Resource, Terms};
use crate::hooks::existing::{self, Approach, Context};
use crate::hooks::placed::{Mark, Placed, resource_of};
use crate::hooks::{HOOK_OF, Hooks, owner_name};
use crate::object::{self, Object};
use crate::plan::explain;
use crate::readiness::{self, Readiness};
use crate::report::one_line;
use crate::server_text::Complaint;
use crate::{Error, ObjectRef, names, pod_log};

/// No watch covers a hook.
const POLL: Duration = Duration::from_secs(1);
const EXPLAIN_EVERY: Duration = Duration::from_secs(4);
/// How long the server may take to act on the account, Namespace or CRD that the hook before made.
const SETTLING: Duration = Duration::from_secs(3);

/// What a hook's Pod last showed.
#[derive(Default)]
struct Evidence {
    resource_version: String,
    trouble: Option<String>,
    log: Option<String>,
}

/// One hook of the event.
struct Turn {
    hook: Placed,
    mark: Mark,
    event: HookEvent,
}

impl Run {
    pub(crate) async fn take_hook_step(&self, hooks: &Hooks, step: &HookStep, is_resumed: bool) -> Result<(), Error> {
        let all = hook::in_order(&hooks.all, step.event);
        let index = usize::try_from(step.index).unwrap_or(usize::MAX).min(all.len());
        if step.is_cleanup || index == all.len() {
            for at in (0..all.len()).rev() {
                self.tidy(&all, at, step, Moment::Succeeded).await?;
            }
            return Ok(());
        }
        // A failure deletes the accounts and the like that earlier hooks made, and this one may need them.
        for at in (0..index).filter(|at| is_resumed && hook::is_deleted(all[*at], Moment::Succeeded)) {
            let earlier = self.turn(&all, at, step).await?;
            if !earlier.hook.runs() {
                self.start_hook(&earlier, hooks).await?;
            }
        }
        let turn = self.turn(&all, index, step).await?;
        let live = self.start_hook(&turn, hooks).await?;
        let result = self.await_hook(&turn, live).await;
        if let Err(Error::HookFailed { .. }) = result {
            for (at, moment) in
                [(index, Moment::Failed)].into_iter().chain((0..index).map(|at| (at, Moment::Succeeded)))
            {
                let tidied = self.tidy(&all, at, step, moment).await;
                tidied.unwrap_or_else(|error| self.ledger.warn(&error.to_string()));
            }
        }
        result
    }

    async fn turn(&self, all: &[&Value], index: usize, step: &HookStep) -> Result<Turn, Error> {
        let (mark, mut body) = (Mark::of(step, index), all[index].clone());
        mark.name(&mut body);
        let resource = resource_of(&body, &self.target).await?;
        Ok(Turn { hook: Placed::new(body, resource, &self.target, &self.policy)?, mark, event: step.event })
    }

    /// Returns the object, as this hook made it or found it.
    async fn start_hook(&self, Turn { hook, mark, event }: &Turn, hooks: &Hooks) -> Result<Value, Error> {
        let (Placed { key, resource, body }, owner) = (hook, owner_name(&self.target));
        let (mut retry, settled) = (Retry::new(self, key), Instant::now() + SETTLING);
        loop {
            let result = match self.read(resource, key).await? {
                None => {
                    let _permit = self.write_permit().await;
                    self.api.post(resource, &hook.marked(&owner, Some(mark)), Terms::default()).await.map(|it| it.body)
                }
                Some(live) if live.is_terminating() && !mark.made(&live) => {
                    self.await_gone(resource, key, live).await?;
                    continue;
                }
                Some(live) => {
                    let other_owner = self.other_owner(&live, &owner).await;
                    let context = Context { has_twin: hooks.has_ordinary_twin(body), other_owner };
                    let approach = match existing::approach(hook, &live, mark, context, &self.policy) {
                        Ok(approach) => approach,
                        Err(error) => return Err(explain(error, &self.target, &self.redactor).await),
                    };
                    let mut patch = match approach {
                        Approach::Resume if !live.is_terminating() || hook.runs() => return Ok(live),
                        Approach::StandIn if !event.is_before() => return Ok(live),
                        Approach::Resume | Approach::Replace => {
                            self.let_finish(hook, live.clone()).await?;
                            self.delete_hook(hook, live).await?;
                            continue;
                        }
                        Approach::Update => hook.marked(&owner, Some(mark)),
                        Approach::UpdateAndKeep => hook.marked(&owner, None),
                        // The deploy that follows gives an ordinary object its own content again.
                        Approach::StandIn | Approach::Borrow => {
                            let mut content = body.clone();
                            object::take(&mut content, object::METADATA, "annotations");
                            content
                        }
                    };
                    object::set(&mut patch, object::METADATA, "resourceVersion", live.resource_version());
                    let _permit = self.write_permit().await;
                    self.api.merge(resource, key, &patch).await
                }
            };
            match result {
                Ok(live) => {
                    self.ledger.log(&format!("{event} hook: started {key}"));
                    return Ok(live);
                }
                Err(refusal) if refusal.code == 409 && retry.after_conflict() => {}
                Err(refusal) if is_unsettled(&refusal) && Instant::now() < settled => sleep(POLL / 10).await,
                Err(refusal) if retry.after(&refusal, body).await => {}
                Err(refusal) => return Err(self.refused(refusal, body, format!("create the {event} hook {key}"))),
            }
        }
    }

    /// An earlier change's Job may be in the middle of a migration. One that is stuck must not delay its own fix.
    async fn let_finish(&self, hook: &Placed, mut live: Value) -> Result<(), Error> {
        let mut waiter = Waiter::new(self, &hook.resource, &hook.key);
        while hook.runs() && !readiness::has_finished(&live) {
            let pod = if hook.key.is(names::JOB) { self.telling_pod(&live).await } else { Some(live.clone()) };
            if !pod.is_some_and(|pod| pod["status"]["phase"] == "Running" && readiness::pod_trouble(&pod).is_none()) {
                break;
            }
            match waiter.next("the hook of an earlier change is still running", None, POLL).await {
                Ok(Some(now)) if now.uid() == live.uid() => live = now,
                Ok(_) | Err(Error::TimedOut { .. }) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The App that left `live` as a hook, unless that is this one, or is known to be gone.
    async fn other_owner<'a>(&self, live: &'a Value, own: &str) -> Option<&'a str> {
        let owner = live.annotation(HOOK_OF).filter(|owner| *owner != own)?;
        let (namespace, name) = owner.split_once('/')?;
        let app = Resource { version: "v1alpha1".into(), ..Resource::clone(&Resource::well_known(names::APP_KIND)) };
        let state = Resource::well_known(names::CONFIG_MAP);
        for (resource, name) in [(&app, name.to_owned()), (&*state, format!("{name}.app"))] {
            let key = ObjectRef::new(&resource.group, &resource.kind, namespace, &name);
            if !matches!(self.target.cluster.observer().get_metadata(resource, &key).await, Ok(None)) {
                return Some(owner);
            }
        }
        None
    }

    async fn await_hook(&self, Turn { hook, event, .. }: &Turn, mut live: Value) -> Result<(), Error> {
        if !hook.runs() {
            return self.await_established(hook, live).await;
        }
        let (key, mut waiter) = (&hook.key, Waiter::new(self, &hook.resource, &hook.key));
        let (mut seen, mut explain_at) = (Evidence::default(), Instant::now() + POLL);
        let why = loop {
            if readiness::has_finished(&live) && !existing::has_failed(&live) {
                self.ledger.log(&format!("{event} hook: {key} succeeded"));
                return Ok(());
            }
            let why = match readiness::judge(&live, &self.policy.config) {
                Readiness::Failed(why) if readiness::has_finished(&live) => break why,
                _ if readiness::has_finished(&live) => break "it failed".into(),
                Readiness::Waiting(why) => why,
                _ => "it has not finished".into(),
            };
            if key.is(names::JOB) && explain_at <= Instant::now() {
                // A Job that runs out of restarts deletes its Pod, and the log with it.
                match self.telling_pod(&live).await {
                    Some(pod) if readiness::pod_trouble(&pod).is_none() => seen.trouble = None,
                    troubled => self.examine(troubled, &mut seen).await,
                }
                explain_at = Instant::now() + EXPLAIN_EVERY;
            }
            let why = seen.trouble.iter().fold(why, |why, trouble| format!("{why}; {trouble}"));
            match waiter.next(&format!("{event} hook; {why}"), None, POLL).await {
                Ok(Some(now)) if now.uid() == live.uid() => live = now,
                Ok(_) => break "it was deleted before it finished".into(),
                Err(Error::TimedOut { after, .. }) => break format!("it did not finish within {after:?}"),
                Err(error) => return Err(error),
            }
        };
        let pod = if key.is(names::JOB) { self.telling_pod(&live).await } else { Some(live) };
        self.examine(pod, &mut seen).await;
        let trouble = seen.trouble.filter(|trouble| !trouble.ends_with(&why));
        let why = trouble.iter().fold(why, |why, trouble| format!("{why}; {trouble}"));
        let why = seen.log.iter().fold(one_line(&self.redactor.clean(&why), 1500), |why, log| format!("{why}\n{log}"));
        Err(Error::HookFailed { event: *event, object: key.clone().into(), why })
    }

    async fn examine(&self, pod: Option<Value>, seen: &mut Evidence) {
        if let Some(pod) = pod.filter(|pod| pod.resource_version() != seen.resource_version) {
            seen.resource_version = pod.resource_version().into();
            seen.trouble = readiness::pod_trouble(&pod).map(|trouble| format!("Pod {}: {trouble}", pod.name()));
            let log = timeout(LOG_PATIENCE, pod_log::end_of(&self.api, &pod, &self.redactor)).await;
            seen.log = log.ok().flatten().or(seen.log.take());
        }
    }

    /// The newest of a Job's Pods that failed, or else its newest.
    async fn telling_pod(&self, job: &Value) -> Option<Value> {
        let mut pods = self.labelled(job, &job["spec"]["selector"]["matchLabels"], names::POD).await;
        pods.retain(|pod| pod["metadata"]["ownerReferences"].items().iter().any(|owner| owner["uid"] == job.uid()));
        pods.into_iter().min_by_key(|pod| pod["status"]["phase"] != "Failed")
    }

    /// Deletes what the hook made, if its policy names `moment`.
    async fn tidy(&self, all: &[&Value], index: usize, step: &HookStep, moment: Moment) -> Result<(), Error> {
        if !hook::is_deleted(all[index], moment) && !all[index].is(names::JOB) {
            return Ok(());
        }
        let Turn { hook, mark, event } = self.turn(all, index, step).await?;
        let Placed { key, resource, .. } = &hook;
        let Some(live) = self.read(resource, key).await?.filter(|live| mark.made(live)) else { return Ok(()) };
        if existing::is_deleted(&hook, &live, moment) {
            self.delete_hook(&hook, live).await?;
            self.ledger.log(&format!("{event} hook: deleted {key}"));
        } else if let Some(patch) = hook.own_lifetime(&live).filter(|_| readiness::has_finished(&live)) {
            let _permit = self.write_permit().await;
            if let Err(refusal) = self.api.merge(resource, key, &patch).await {
                // It then only lingers for longer.
                self.ledger.warn(&self.refused(refusal, &live, format!("shorten the life of {key}")).to_string());
            }
        }
        Ok(())
    }

    async fn delete_hook(&self, Placed { key, resource, .. }: &Placed, live: Value) -> Result<(), Error> {
        let mut retry = Retry::new(self, key);
        loop {
            let permit = self.write_permit().await;
            let result = self.api.delete(resource, key, json!({"uid": live.uid()})).await;
            drop(permit);
            match result {
                Ok(Some(lingering)) => return self.await_gone(resource, key, lingering).await,
                // A conflict means that another object has the name by now.
                Ok(None) | Err(Refusal { code: 409, .. }) => return Ok(()),
                Err(refusal) if retry.after(&refusal, &live).await => {}
                Err(refusal) => return Err(self.refused(refusal, &live, format!("delete the hook {key}"))),
            }
        }
    }
}

fn is_unsettled(refusal: &Refusal) -> bool {
    refusal.code == 404 || refusal.code == 403 && Complaint::NotFound.is_in(&refusal.message)
}
