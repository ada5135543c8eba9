//! Creates, updates or replaces one object.

use std::sync::Arc;

use serde_json::{Value, json};

use super::retry::Retry;
use super::{Run, explain_refusal};
use crate::annotations::UpdateStrategy;
use crate::api::{Refusal, Reply, Terms};
use crate::cluster::Subject;
use crate::fields::{Stamp, stored_zeros};
use crate::object::Object;
use crate::plan::compose::{Composed, compose};
use crate::plan::concessions::Concessions;
use crate::plan::decide::{Decision, Live, decide};
use crate::plan::patch::Patch;
use crate::plan::rollback::holds_data;
use crate::plan::step::Upsert;
use crate::plan::update::differs;
use crate::plan::{defaulted, explain, keep, replace, trim_warning};
use crate::policy::{Policy, compute};
use crate::render::Desired;
use crate::state::Entry;
use crate::{Action, Error, Mode, handback, names, trim};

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
        let (mut replaced, mut looked) = (false, false);
        let mut concessions = Concessions::default();
        // For a moment the server may go by the old schema, and would drop a new field without a word.
        let mut terms = Terms { strict: self.arriving_kinds.contains(&key.group_kind()), dry_run: false };
        let reply = loop {
            if std::mem::take(&mut stale) && !self.reconsider(&mut write).await? {
                return Ok(write.live);
            }
            if let Some(dying) = write.live.take_if(|live| live.is_terminating()) {
                self.await_gone(&desired.resource, key, dying).await?;
                write.action = Action::Create;
            }
            let attempt = match write.action {
                Action::Replace if write.live.is_some() => {
                    self.clear_the_way(&mut write, &concessions).await.map(|()| None)
                }
                _ => self.apply(&mut write, &mut concessions, terms).await.map(Some),
            };
            let mut refusal = match attempt {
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
            if refusal.code == 409 && unchecked {
                let refusal = Refusal { code: 409, message: "it already exists".into() };
                return Err(refusal.during(format!("create {key}")));
            }
            let has_moved = refusal.is_conflict() || refusal.code == 404 && write.live.is_some();
            if has_moved && retry.after_conflict() {
                stale = true;
                continue;
            }
            // A first install creates without looking. An object that is there can be in the way by its port or its
            // share of a quota, before the server has come to its name.
            let may_exist = write.live.is_none() && !unchecked && !replaced && matches!(refusal.code, 400 | 403 | 422);
            if may_exist && !std::mem::replace(&mut looked, true) {
                stale = matches!(self.read(&desired.resource, key).await, Ok(Some(_)));
            }
            if stale || concessions.drop_nulls(&refusal, &desired.body) || retry.after(&refusal, &desired.body).await {
                continue;
            }
            if matches!(refusal.code, 400 | 422) && std::mem::take(&mut terms.strict) || concessions.displace(&refusal)
            {
                continue;
            }
            refusal = concessions.give_up(refusal);
            let undoing = write.live.as_ref().filter(|_| write.policy.mode == Mode::Rollback);
            let must_stay = undoing.is_some_and(holds_data);
            // What the bad version could only change by replacing it goes back the same way.
            let was_replaced = undoing.and_then(|live| live.annotation(names::UPDATE_STRATEGY));
            let was_replaced = matches!(was_replaced, Some("fallback-on-replace" | "always-replace"));
            let may_replace = (desired.notes.update == UpdateStrategy::FallbackOnReplace || was_replaced)
                && write.action == Action::Update;
            match refusal.code {
                403 | 422 if must_stay => return Ok(self.keep_newer(write, &refusal).await),
                422 if may_replace && !replaced && !refusal.is_conflict() => write.action = Action::Replace,
                _ => return Err(explain_refusal(refusal, desired, write.action, &self.target, &self.redactor).await),
            }
        };
        if !concessions.displaced.is_empty() {
            let fields = self.redactor.clean(&concessions.displaced.join(", "));
            self.ledger
                .warn(&format!("{key}: removed what others had set and the manifest does not go with: {fields}"));
        }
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

    async fn apply(
        &self,
        write: &mut Write<'_>,
        concessions: &mut Concessions,
        terms: Terms,
    ) -> Result<Reply, Setback> {
        let Desired { key, resource, .. } = write.desired;
        let _permit = self.write_permit().await;
        if let Some(live) = write.live.as_mut().filter(|live| live["metadata"]["managedFields"].is_null()) {
            match self.api.start_tracking(resource, live).await {
                Ok(tracked) => *live = tracked,
                Err(refusal) if refusal.is_conflict() || refusal.is_transient() => return Err(refusal.into()),
                // The old object may be invalid, and the update can do without.
                Err(_) => {}
            }
        }
        let mut composed = self.compose(write).await.map_err(Setback::Fatal)?;
        concessions.apply(&mut composed.body);
        handback::guess_fingerprint(&mut composed.body, write.live.as_ref());
        let (asked, mut body) = (composed.asked(), composed.body);
        let reply = match &write.live {
            None => self.api.post(resource, &body, terms).await?,
            Some(live) => {
                let (Self { api, schemas, .. }, desired, entry) = (self, write.desired, &write.entry);
                Patch { api, schemas, desired, body: &body, asked: &asked, live, entry }
                    .send(concessions, terms)
                    .await?
            }
        };
        write.entry.trimmed = trim::complaints(&asked, &reply.body);
        write.entry.zeros = stored_zeros(&asked, &reply.body);
        write.entry.defaulted = defaulted::find(&body, &reply.body);
        if !handback::refresh_fingerprint(&mut body, &reply.body) {
            return Ok(reply);
        }
        let fingerprint = json!({names::ORIGINAL_DIFF: body.annotation(names::ORIGINAL_DIFF)});
        let patch = json!({"metadata": {"uid": reply.body.uid(), "annotations": fingerprint}});
        // The object is deployed either way, so a failure here is not the run's.
        let again = self.api.merge(resource, key, &patch).await;
        Ok(Reply { body: again.unwrap_or(reply.body), ..reply })
    }

    /// Deletes the object so that it can be made anew, but not if the new one would be refused too.
    async fn clear_the_way(&self, write: &mut Write<'_>, concessions: &Concessions) -> Result<(), Setback> {
        let Desired { key, resource, .. } = write.desired;
        let Some(live) = &write.live else { return Ok(()) };
        keep::check_replace(write.desired, live, &self.target, &self.policy).await.map_err(Setback::Fatal)?;
        let mut fresh = compose(write.desired, None, &write.entry, write.policy).map_err(Setback::Fatal)?.body;
        concessions.apply(&mut fresh);
        handback::guess_fingerprint(&mut fresh, None);
        let _permit = self.write_permit().await;
        replace::try_create(&self.api, resource, &fresh, live).await?;
        write.live = self.api.delete(resource, key, json!({"uid": live.uid()})).await?;
        write.action = Action::Create;
        Ok(())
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
            previous: 0,
            stamp: Stamp::of(after),
            content: desired.content,
            ending: entry.ending.filter(|_| !reply.created),
            tolerated: if reply.created { Vec::new() } else { entry.tolerated },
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
        if replaced || !reply.created && before.is_none_or(|before| differs(&before, after)) {
            self.ledger.note(if replaced { "replaced" } else { "updated" }, key, |done| &mut done.updated);
        } else if reply.created {
            self.ledger.note("created", key, |done| &mut done.created);
        }
        self.ledger.edit_inventory(|inventory| _ = inventory.insert(key.clone(), entry.clone()));
        self.follow(desired, after, &entry).await;
    }
}
