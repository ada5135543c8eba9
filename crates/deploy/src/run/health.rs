//! Looks once at whether deployed objects are ready, for an App that is not being deployed.

use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use super::doubt::Doubt;
use super::{Ledger, Run};
use crate::plan::step::{Step, Upsert};
use crate::readiness::Readiness;
use crate::report::one_line;
use crate::state::Inventory;
use crate::{Error, Plan, Progress};

impl Plan {
    /// Names the first object that a deploy would wait for, and why. It writes nothing and does not wait.
    pub async fn unready(&self) -> Result<Option<String>, Error> {
        let ledger = Ledger::new(watch::channel(Progress::default()).0, Inventory::default());
        let (tracker, policy, redactor) = (self.tracker.clone(), self.policy.clone(), self.redactor.clone());
        let run = Run::new(self.target.clone(), tracker, policy, redactor, Arc::new(Semaphore::new(0)), ledger, &[]);
        for step in &self.work.steps {
            if let Step::Upsert(upsert) = step
                && self.may_be_unready(upsert)
                && let Some(why) = run.why_unready(upsert).await.map_err(|error| self.redactor.clean_error(error))?
            {
                return Ok(Some(one_line(&self.redactor.clean(&format!("{}: {why}", step.key())), 600)));
            }
        }
        Ok(None)
    }

    fn may_be_unready(&self, Upsert { desired, .. }: &Upsert) -> bool {
        let entry = self.work.inventory.get(&desired.key);
        let is_awaited = entry.is_some_and(|entry| self.policy.interest(desired, entry).awaited);
        let was_seen_ready = self.tracker.standing(desired.key.id()).is_some_and(|standing| standing.ready);
        is_awaited && !was_seen_ready && !desired.runs_once()
    }
}

impl Run {
    async fn why_unready(&self, Upsert { desired, action, .. }: &Upsert) -> Result<Option<String>, Error> {
        let Some(live) = self.read(&desired.resource, &desired.key).await? else {
            return Ok(Some("it was deleted".into()));
        };
        Ok(match self.assess(desired, Some(&live), *action, &mut Doubt::new(None)).await? {
            Readiness::Ready => {
                self.tracker.set_ready(desired.key.id(), &live);
                None
            }
            Readiness::Failed(why)
            | Readiness::Waiting(why)
            | Readiness::Underway(why)
            | Readiness::Failing { why, .. } => Some(why),
        })
    }
}
