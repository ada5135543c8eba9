//! Creates, updates or replaces one object.

use std::sync::Arc;

use serde_json::{Value, json};

use super::retry::Retry;
use super::{Run, explain_refusal, is_only_in_the_way};
use crate::annotations::UpdateStrategy;
use crate::api::{Refusal, Reply};
use crate::cluster::Subject;
use crate::fields::{Stamp, takeover};
use crate::object::{self, METADATA, Object};
use crate::plan::compose::{Composed, compose};
use crate::plan::decide::{Decision, Live, decide};
use crate::plan::rollback::holds_data;
use crate::plan::step::Upsert;
use crate::plan::{explain, keep, trim_warning};
use crate::policy::{Policy, compute};
use crate::render::Desired;
use crate::state::Entry;
use crate::{Action, Error, Mode, handback, names, trim};

/// No object has this resource version. An apply that names it succeeds only as a create, so it cannot overwrite
/// what another App made a moment ago.
const MUST_NOT_EXIST: &str = "1";

/// Why one attempt did not apply the object.
enum Setback {
    Refused(Refusal),
    Fatal(Error),
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// The state of the work on one object.
pub(super) struct Write<'a> {
    pub desired: &'a Desired,
    pub policy: &'a Arc<Policy>,
    pub action: Action,
    pub live: Option<Value>,
    pub entry: Entry,
}

impl Run {
    /// Returns the object as it now is, if that is known.
    pub(super) async fn upsert(&self, upsert: &Upsert) -> Result<Option<Value>, Error> {
        let Upsert { desired, action, live } = upsert;
        let entry = self.ledger.entry(&desired.key).unwrap_or_default();
        let live = match action {
            Action::Await | Action::Leave => return Ok(live.clone()),
            Action::Keep => {
                if let Some(live) = live {
                    self.follow(desired, live, &entry).await;
                }
                live.clone()
            }
            _ => {
                self.write(Write { desired, policy: &self.policy, action: *action, live: live.clone(), entry }).await?
            }
        };
        self.ledger.note_applied(desired.key.id(), live.as_ref().and_then(|live| Policy::renewal(desired, live)));
        Ok(live)
    }

    /// Tells the watch what to expect from now on.
    pub(super) async fn follow(&self, desired: &Desired, live: &Value, entry: &Entry) {
        if self.policy.options.watches_drift() {
            let mirror = self.target.cluster.mirror(Subject::Deployed, &desired.resource, &desired.key.namespace).await;
            let interest = self.policy.interest(desired, entry);
            self.tracker.expect(desired.key.id(), &mirror, Stamp::of(live), live.revision(), interest);
        }
    }

    pub(super) async fn write(&self, mut write: Write<'_>) -> Result<Option<Value>, Error> {
        let desired = write.desired;
        let key = &desired.key;
        let _ours = self.tracker.writing(key.id());
        let mut retry = Retry::new(self, key);
        let mut stale = write.live.as_ref().is_some_and(|live| self.may_have_moved(desired, live));
        let mut replaced = false;
        let reply = loop {
            if std::mem::take(&mut stale) && !self.reconsider(&mut write).await? {
                return Ok(write.live);
            }
            if let Some(dying) = write.live.take_if(|live| live.is_terminating()) {
                self.await_gone(&desired.resource, key, dying).await?;
                write.action = Action::Create;
            }
            let attempt = match write.action {
                Action::Replace if write.live.is_some() => self.clear_the_way(&mut write).await.map(|()| None),
                _ => self.apply(&mut write).await.map(Some),
            };
            let refusal = match attempt {
                Ok(Some(reply)) => break reply,
                Ok(None) => {
                    replaced = true;
                    continue;
                }
                Err(Setback::Fatal(error)) => return Err(explain(error, &self.target, &self.redactor).await),
                Err(Setback::Refused(refusal)) => refusal,
            };
            let unchecked =
                write.live.is_none() && !self.policy.options.check_existing && !desired.notes.create_falls_back;
            let undoing = write.live.as_ref().filter(|_| write.policy.mode == Mode::Rollback);
            let must_stay = undoing.is_some_and(holds_data);
            // What the bad version could only change by replacing it goes back the same way.
            let was_replaced = undoing.and_then(|live| live.annotation(names::UPDATE_STRATEGY));
            let was_replaced = matches!(was_replaced, Some("fallback-on-replace" | "always-replace"));
            let may_replace = (desired.notes.update == UpdateStrategy::FallbackOnReplace || was_replaced)
                && write.action == Action::Update;
            match refusal.code {
                409 if unchecked => {
                    return Err(
                        Refusal { code: 409, message: "it already exists".into() }.during(format!("create {key}"))
                    );
                }
                409 if retry.after_conflict() => stale = true,
                404 if write.live.is_some() && retry.after_conflict() => stale = true,
                403 | 422 if must_stay => return Ok(self.keep_newer(write, &refusal).await),
                422 if may_replace && !replaced => write.action = Action::Replace,
                _ if retry.after(&refusal, &desired.body).await => {}
                _ if self.trim(&mut write, &refusal).await? => {}
                _ => return Err(explain_refusal(refusal, desired, write.action, &self.target, &self.redactor).await),
            }
        };
        self.record(write, &reply, replaced).await;
        Ok(Some(reply.body))
    }

    /// Whether the object may have changed hands since the plan read it, which can be minutes ago.
    fn may_have_moved(&self, desired: &Desired, live: &Value) -> bool {
        let old = jiff::Timestamp::now().duration_since(self.policy.now).as_secs() >= 1;
        old && self.tracker.standing(desired.key.id()).is_none_or(|standing| standing.stamp != Stamp::of(live))
    }

    /// Reads the object again and decides anew. Returns whether there is still something to write.
    async fn reconsider(&self, write: &mut Write<'_>) -> Result<bool, Error> {
        let live = Live::from_read(self.read(&write.desired.resource, &write.desired.key).await?);
        let decision = self.decide_again(write.desired, &write.entry, &live, write.policy).await?;
        write.live = live.found().cloned();
        write.action = decision.action;
        if let Some(entry) = decision.entry {
            write.entry = Entry { trimmed: std::mem::take(&mut write.entry.trimmed), ..entry };
        }
        if let (Action::Keep, Some(live)) = (write.action, &write.live) {
            self.ledger
                .edit_inventory(|inventory| _ = inventory.insert(write.desired.key.clone(), write.entry.clone()));
            self.follow(write.desired, live, &write.entry).await;
        }
        Ok(write.action.writes())
    }

    pub(super) async fn decide_again(
        &self,
        desired: &Desired,
        entry: &Entry,
        live: &Live,
        policy: &Arc<Policy>,
    ) -> Result<Decision, Error> {
        let (desired, entry, live, policy) = (desired.clone(), entry.clone(), live.clone(), policy.clone());
        match compute(policy.config.has_scripts(), move || decide(&desired, Some(&entry), &live, &policy)).await {
            Err(error) => Err(explain(error, &self.target, &self.redactor).await),
            decision => decision,
        }
    }

    async fn compose(&self, write: &Write<'_>) -> Result<Composed, Error> {
        if write.live.is_none() || !write.policy.config.has_scripts() {
            return compose(write.desired, write.live.as_ref(), &write.entry, write.policy);
        }
        let (desired, live, entry) = (write.desired.clone(), write.live.clone(), write.entry.clone());
        let policy = write.policy.clone();
        compute(true, move || compose(&desired, live.as_ref(), &entry, &policy)).await
    }

    async fn apply(&self, write: &mut Write<'_>) -> Result<Reply, Setback> {
        let Desired { key, resource, body: manifest, .. } = write.desired;
        let _turn = self.turn().await;
        let adopting = write.live.as_ref().is_some_and(|live| live.label(names::APP) != Some(&self.policy.label_value));
        if let Some(live) = &mut write.live {
            if let Some(mut patch) = strategy_switch(manifest, live) {
                object::set(&mut patch, METADATA, "resourceVersion", live.resource_version());
                *live = self.api.merge(resource, key, &patch).await?;
            }
            if let Some(managers) = takeover(live, manifest, adopting && write.entry.stamp.is_unknown()) {
                let patch =
                    json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": managers}});
                *live = self.api.merge(resource, key, &patch).await?;
            }
        }
        let Composed { mut body, depends_on_live } = self.compose(write).await.map_err(Setback::Fatal)?;
        match &write.live {
            None => object::set(&mut body, METADATA, "resourceVersion", MUST_NOT_EXIST),
            Some(live) if adopting || depends_on_live => {
                object::set(&mut body, METADATA, "resourceVersion", live.resource_version());
            }
            Some(_) => {}
        }
        handback::guess_fingerprint(&mut body, write.live.as_ref());
        let reply = self.api.apply(resource, key, &body).await?;
        if !handback::refresh_fingerprint(&mut body, &reply.body) {
            return Ok(reply);
        }
        // The uid keeps this from creating the object again, if it has already gone.
        object::set(&mut body, METADATA, "uid", reply.body.uid());
        match depends_on_live {
            true => object::set(&mut body, METADATA, "resourceVersion", reply.body.resource_version()),
            false => _ = object::take(&mut body, METADATA, "resourceVersion"),
        }
        // The object is deployed either way, so a failure here is not the run's.
        let again = self.api.apply(resource, key, &body).await;
        Ok(Reply { body: again.map_or(reply.body, |again| again.body), ..reply })
    }

    /// Deletes the object so that it can be made anew, but not if the new one would be refused too.
    async fn clear_the_way(&self, write: &mut Write<'_>) -> Result<(), Setback> {
        let Desired { key, resource, .. } = write.desired;
        let Some(live) = &write.live else { return Ok(()) };
        keep::check_replace(write.desired, live, &self.target, &self.policy).await.map_err(Setback::Fatal)?;
        let fresh = compose(write.desired, None, &write.entry, write.policy).map_err(Setback::Fatal)?.body;
        let _turn = self.turn().await;
        match self.api.try_create(resource, &fresh).await {
            Err(refusal) if !is_only_in_the_way(&refusal) && !refusal.forbids_dry_run() => return Err(refusal.into()),
            _ => {}
        }
        write.live = self.api.delete(resource, key, json!({"uid": live.uid()})).await?;
        write.action = Action::Create;
        Ok(())
    }

    /// Leaves out what the server says it does not know. Returns whether that changes the body.
    async fn trim(&self, write: &mut Write<'_>, refusal: &Refusal) -> Result<bool, Error> {
        if trim::complaints(&refusal.message).is_empty() {
            return Ok(false);
        }
        let mut body = self.compose(write).await?.body;
        Ok(trim::learn(&mut write.entry.trimmed, &mut body, &refusal.message))
    }

    /// Leaves an object as the bad version made it, so that the rest of a rollback can go on.
    async fn keep_newer(&self, write: Write<'_>, refusal: &Refusal) -> Option<Value> {
        let (key, live) = (&write.desired.key, write.live?);
        let why = self.redactor.clean(&refusal.message);
        self.ledger.warn(&format!("{key} stays as it is: {why}"));
        self.ledger.note("kept", key, |done| &mut done.kept);
        let entry = Entry { stamp: Stamp::of(&live), ..write.entry };
        self.ledger.edit_inventory(|inventory| _ = inventory.insert(key.clone(), entry.clone()));
        self.follow(write.desired, &live, &entry).await;
        Some(live)
    }

    async fn record(&self, write: Write<'_>, reply: &Reply, replaced: bool) {
        let Write { desired, live: before, entry, .. } = write;
        let (key, after) = (&desired.key, &reply.body);
        let entry = Entry {
            digest: desired.digest,
            stamp: Stamp::of(after),
            content: desired.content,
            ending: entry.ending.filter(|_| !reply.created),
            leaving: false,
            ..entry
        };
        entry
            .trimmed
            .iter()
            .for_each(|complaint| self.ledger.warn(&self.redactor.clean(&trim_warning(key, complaint))));
        for warning in &reply.warnings {
            self.ledger.warn(&format!("{key}: {}", self.redactor.clean_about(&desired.body, warning)));
        }
        if replaced
            || !reply.created && before.is_none_or(|before| before.resource_version() != after.resource_version())
        {
            self.ledger.note(if replaced { "replaced" } else { "updated" }, key, |done| &mut done.updated);
        } else if reply.created {
            self.ledger.note("created", key, |done| &mut done.created);
        }
        self.ledger.edit_inventory(|inventory| _ = inventory.insert(key.clone(), entry.clone()));
        self.follow(desired, after, &entry).await;
    }
}

/// The server fills in `rollingUpdate`, which nobody then owns, and refuses it beside any other type of strategy.
/// No apply can remove it.
pub(crate) fn strategy_switch(manifest: &Value, live: &Value) -> Option<Value> {
    let field = [(names::DEPLOYMENT, "strategy"), (names::STATEFUL_SET, "updateStrategy")];
    let (_, field) = field.into_iter().find(|(kind, _)| live.is(*kind))?;
    let wanted = manifest["spec"][field]["type"].as_str().filter(|wanted| *wanted != "RollingUpdate")?;
    live["spec"][field]["rollingUpdate"]
        .is_object()
        .then(|| json!({"spec": {field: {"type": wanted, "rollingUpdate": null}}}))
}
