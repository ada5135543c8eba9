//! Deletes or orphans one object.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Run;
use super::retry::Retry;
use crate::annotations::reason_to_stay;
use crate::api::Resource;
use crate::object::{self, ANNOTATIONS, LABELS, Object};
use crate::plan::contents;
use crate::plan::step::{Disposal, Removal};
use crate::state::Found;
use crate::{Error, Mode, ObjectRef, Orphan, names};

/// How long an API that is down may hold up the check of a Namespace or CRD.
const CHECK_PATIENCE: Duration = Duration::from_secs(60);

impl Run {
    /// Returns the object if it has yet to go.
    pub(super) async fn remove(&self, removal: &Removal) -> Result<Option<Value>, Error> {
        let Found { key, resource, live: planned } = &removal.found;
        let label_value = self.policy.label_value.as_str();
        self.tracker.release(key.id());
        if removal.disposal == Disposal::HandedOver {
            return self.end_handover(resource, key, planned).await.map(|()| None);
        }
        let (mut live, mut disposal, mut reason) = (planned.clone(), removal.disposal, removal.reason.clone());
        if let Some(found) = self.reason_to_keep(removal).await? {
            (disposal, reason) = (Disposal::Orphan, found);
        }
        for (resource, dependent) in &removal.kept_dependents {
            self.disown(resource, dependent, planned.uid()).await?;
        }
        let mut retry = Retry::new(self, key);
        let lingering = loop {
            if disposal == Disposal::Await || disposal == Disposal::Delete && live.is_terminating() {
                return Ok(Some(live));
            }
            // The version makes sure that the label and annotations on which this was decided are still there.
            let preconditions = json!({"uid": live.uid(), "resourceVersion": live.resource_version()});
            let permit = self.write_permit().await;
            let result = match disposal {
                Disposal::Orphan => self.api.merge(resource, key, &self.orphan_patch(&live)).await.map(|_| None),
                _ => self.api.delete(resource, key, preconditions).await,
            };
            drop(permit);
            match result {
                Ok(lingering) => break lingering,
                Err(refusal) if refusal.code == 404 => return Ok(None),
                Err(refusal) if refusal.code == 409 && retry.after_conflict() => {
                    let now = self.read(resource, key).await?.filter(|now| now.uid() == planned.uid());
                    let Some(now) = now else { return Ok(None) };
                    if now.label(names::APP) != planned.label(names::APP) {
                        return self.end_handover(resource, key, &now).await.map(|()| None);
                    }
                    if let Some(found) = reason_to_stay(&now) {
                        (disposal, reason) = (Disposal::Orphan, found);
                    }
                    live = now;
                }
                // The account need not be able to patch what it never applied, and a copied label does no harm.
                Err(refusal)
                    if refusal.code == 403 && disposal == Disposal::Orphan && !key.was_deployed(&live, label_value) =>
                {
                    break None;
                }
                Err(refusal) if retry.after(&refusal, &live).await => {}
                Err(refusal) => {
                    let verb = if disposal == Disposal::Orphan { "orphan" } else { "delete" };
                    return Err(self.refused(refusal, &live, format!("{verb} {key}")));
                }
            }
        };
        match disposal {
            Disposal::Orphan => {
                self.ledger.note_orphan(Orphan { object: key.clone(), reason }, self.policy.mode == Mode::Rollback);
            }
            _ => self.ledger.note("deleted", key, |done| &mut done.deleted),
        }
        Ok(lingering)
    }

    /// Looks into a Namespace or CRD again, since the plan can be many minutes old.
    async fn reason_to_keep(&self, removal: &Removal) -> Result<Option<String>, Error> {
        let (Found { key, live, .. }, Some(leaving)) = (&removal.found, &removal.check_contents) else {
            return Ok(None);
        };
        let deadline = Instant::now() + CHECK_PATIENCE.min(self.policy.options.apply_timeout);
        let mut shown = self.ledger.wait_message(key);
        loop {
            let permit = self.reads.acquire().await;
            let refusal = match contents::reason_to_keep(live, leaving, &self.target, &self.policy).await {
                Ok(reason) => return Ok(reason),
                Err(refusal) => refusal,
            };
            drop(permit);
            let why = format!("its contents cannot be checked: {}", self.redactor.clean(&refusal.message));
            match refusal.code {
                _ if refusal.is_transient() && Instant::now() < deadline => shown.say(&why),
                500.. => return Ok(Some(crate::report::one_line(&why, 400))),
                _ => return Err(self.refused(refusal, live, format!("check the contents of {key}"))),
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn disown(&self, resource: &Resource, key: &ObjectRef, owner: &str) -> Result<(), Error> {
        let mut retry = Retry::new(self, key);
        while let Some(live) = self.read(resource, key).await? {
            let owners = live["metadata"]["ownerReferences"].items();
            let others: Vec<_> = owners.iter().filter(|reference| reference["uid"] != owner).collect();
            let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "ownerReferences": others}});
            let permit = self.write_permit().await;
            let Err(refusal) = self.api.merge(resource, key, &patch).await else { break };
            drop(permit);
            if !(matches!(refusal.code, 404 | 409) && retry.after_conflict() || retry.after(&refusal, &live).await) {
                return Err(self.refused(refusal, &live, format!("part {key} from its owner")));
            }
        }
        Ok(())
    }

    fn orphan_patch(&self, live: &Value) -> Value {
        let labels = json!({names::APP: null, names::ASSOCIATION: null, names::ORPHANED: ""});
        let mut patch = json!({"metadata": {"resourceVersion": live.resource_version(), "labels": labels}});
        if live.label(names::MANAGED_BY).is_some_and(|value| Some(value) == self.policy.options.managed_by.value(None))
        {
            object::set(&mut patch, LABELS, names::MANAGED_BY, Value::Null);
        }
        if live.has_annotation(names::LEAVING) {
            object::set(&mut patch, ANNOTATIONS, names::LEAVING, Value::Null);
        }
        patch
    }

    /// The object stays in the inventory until it is gone.
    pub(super) async fn await_removed(&self, removal: &Removal, lingering: Option<Value>) -> Result<(), Error> {
        let Found { key, resource, .. } = &removal.found;
        if let Some(live) = lingering.filter(|live| self.policy.waits_for(live)) {
            self.await_gone(resource, key, live).await?;
        }
        self.ledger.edit_inventory(|inventory| _ = inventory.remove(key));
        Ok(())
    }
}
