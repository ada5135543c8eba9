//! Sets and clears the marks of a [`handover`].

use futures::{TryStreamExt, stream::FuturesUnordered};
use serde_json::Value;

use super::Run;
use super::retry::Retry;
use crate::api::Resource;
use crate::object::Object;
use crate::plan::leaving::{self, Leaving, deployer, is_installer};
use crate::plan::step::{Disposal, Step, Upsert};
use crate::readiness::{self, Readiness};
use crate::state::Found;
use crate::{Error, ObjectRef, handover, names};

impl Run {
    /// Before the run waits for a child App, lets that take what the run will prune, and what its pruned Apps have.
    pub(super) async fn offer_pruned(&self, steps: &[Step]) -> Result<(), Error> {
        let may_take = |step: &Step| match step {
            Step::Upsert(Upsert { desired, action, live }) if is_installer(&desired.key) => {
                let is_unready = |live| readiness::judge(live, &self.policy.config) != Readiness::Ready;
                action.writes() || live.as_ref().is_some_and(is_unready)
            }
            _ => false,
        };
        if !steps.iter().any(may_take) {
            return Ok(());
        }
        let removals = || steps.iter().filter_map(Step::removal).filter(|it| it.disposal != Disposal::HandedOver);
        let deleted = removals().filter(|it| it.disposal == Disposal::Delete).map(|it| it.found.key.clone()).collect();
        let mut of_children = Vec::new();
        for footprint in Leaving::of(deleted, &self.target).await.apps.values() {
            of_children.extend(leaving::deployed(footprint, &self.target).await);
        }
        let offers = FuturesUnordered::new();
        for found in removals().map(|removal| &removal.found).chain(&of_children) {
            offers.push(self.offer(found));
        }
        offers.try_collect().await
    }

    async fn offer(&self, Found { key, resource, live }: &Found) -> Result<(), Error> {
        let Some(owner) = deployer(key, live) else { return Ok(()) };
        if handover::former_owner(live).is_some() || live.is_terminating() {
            return Ok(());
        }
        match self.mark(resource, key, live, &handover::offer(live, &self.policy.label_value)).await {
            // An object that cannot be offered can still be pruned, and most have no taker.
            Err(error) if matches!(error.status_code(), Some(400..500)) => {
                self.ledger.log(&format!("{key} cannot pass from {}={owner} to another App: {error}", names::APP));
                Ok(())
            }
            result => result,
        }
    }

    /// Ends a handover of this App's, whether the object stays with it or has a new owner.
    pub(super) async fn end_handover(&self, resource: &Resource, key: &ObjectRef, live: &Value) -> Result<(), Error> {
        let label = Some(self.policy.label_value.as_str());
        if handover::former_owner(live) != label {
            return Ok(());
        }
        let (stays, mut live, mut retry) = (live.label(names::APP) == label, live.clone(), Retry::new(self, key));
        // If another App has just taken what should stay, only the mark keeps that App from deleting it.
        while handover::former_owner(&live) == label && (!stays || live.label(names::APP) == label) {
            let result = self.mark(resource, key, &live, &handover::unmark(&live)).await;
            if !(result.as_ref().is_err_and(|error| error.status_code() == Some(409)) && retry.after_conflict()) {
                return result;
            }
            let Some(now) = self.read(resource, key).await? else { break };
            live = now;
        }
        Ok(())
    }

    async fn mark(&self, resource: &Resource, key: &ObjectRef, live: &Value, patch: &Value) -> Result<(), Error> {
        let mut retry = Retry::new(self, key);
        loop {
            let permit = self.write_permit().await;
            let Err(refusal) = self.api.merge_as(names::HANDOVER_MANAGER, resource, key, patch).await else {
                return Ok(());
            };
            drop(permit);
            if refusal.code == 404 {
                return Ok(());
            } else if !retry.after(&refusal, live).await {
                return Err(self.refused(refusal, live, format!("annotate {key}")));
            }
        }
    }
}
