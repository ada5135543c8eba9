//! Deletes or orphans one object.

use serde_json::{Value, json};

use super::Run;
use super::retry::Retry;
use crate::annotations::asks_to_stay;
use crate::object::{self, LABELS, Object};
use crate::plan::step::{Disposal, Removal};
use crate::state::Found;
use crate::{Error, Mode, names};

impl Run {
    /// Returns the object if it has yet to go.
    pub(super) async fn remove(&self, removal: &Removal) -> Result<Option<Value>, Error> {
        let Found { key, resource, live: planned } = &removal.found;
        let label_value = self.policy.label_value.as_str();
        self.tracker.release(key.id());
        let (mut live, mut disposal) = (planned.clone(), removal.disposal);
        let mut retry = Retry::new(self, key);
        let lingering = loop {
            if disposal == Disposal::Await || disposal == Disposal::Delete && live.is_terminating() {
                return Ok(Some(live));
            }
            // The version makes sure that the label and annotations on which this was decided are still there.
            let preconditions = json!({"uid": live.uid(), "resourceVersion": live.resource_version()});
            let turn = self.turn().await;
            let result = match disposal {
                Disposal::Orphan => self.api.merge(resource, key, &self.orphan_patch(&live)).await.map(|_| None),
                _ => self.api.delete(resource, key, preconditions).await,
            };
            drop(turn);
            match result {
                Ok(lingering) => break lingering,
                Err(refusal) if refusal.code == 404 => return Ok(None),
                Err(refusal) if refusal.code == 409 && retry.after_conflict() => {
                    let still_ours =
                        |now: &Value| now.uid() == planned.uid() && now.label(names::APP) == Some(label_value);
                    let Some(now) = self.read(resource, key).await?.filter(still_ours) else { return Ok(None) };
                    if asks_to_stay(&now) {
                        disposal = Disposal::Orphan;
                    }
                    live = now;
                }
                Err(refusal) if retry.after(&refusal, &live).await => {}
                Err(refusal) => {
                    let verb = if disposal == Disposal::Orphan { "orphan" } else { "delete" };
                    return Err(self.refused(refusal, &live, format!("{verb} {key}")));
                }
            }
        };
        match (disposal, self.policy.mode) {
            (Disposal::Orphan, Mode::Rollback) => self.ledger.note("kept and released", key, |done| &mut done.kept),
            (Disposal::Orphan, _) => self.ledger.note("orphaned", key, |done| &mut done.deleted),
            _ => self.ledger.note("deleted", key, |done| &mut done.deleted),
        }
        Ok(lingering)
    }

    fn orphan_patch(&self, live: &Value) -> Value {
        let labels = json!({names::APP: null, names::ORPHANED: ""});
        let mut patch = json!({"metadata": {"resourceVersion": live.resource_version(), "labels": labels}});
        if live.label(names::MANAGED_BY).is_some_and(|value| Some(value) == self.policy.options.managed_by.value(None))
        {
            object::set(&mut patch, LABELS, names::MANAGED_BY, Value::Null);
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
