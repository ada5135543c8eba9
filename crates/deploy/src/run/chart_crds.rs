//! Writes the objects in a chart's `crds/`.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};

use super::retry::Retry;
use super::wait::Waiter;
use super::{Ledger, Run};
use crate::api::Terms;
use crate::hooks::crds::CrdWrite;
use crate::hooks::placed::Placed;
use crate::object::Object;
use crate::readiness::{self, Readiness};
use crate::state::Inventory;
use crate::{Error, Plan, Progress, names};

impl Plan {
    /// Writes only the chart's CRDs, for hooks that go ahead of the other objects. Plan again once those have run.
    pub async fn execute_crds(self, slots: Arc<Semaphore>, progress: watch::Sender<Progress>) -> Result<(), Error> {
        let Plan { target, tracker, policy, redactor, chart, .. } = self;
        let ledger = Ledger::new(progress, Inventory::default());
        let mut run = Run::new(target, tracker, policy, redactor, slots, ledger, &[]);
        run.arriving_kinds = chart.arriving_kinds;
        run.write_crds(&chart.writes).await
    }
}

impl Run {
    pub(super) async fn write_crds(&self, writes: &[CrdWrite]) -> Result<(), Error> {
        for definitions in [true, false] {
            let some = writes.iter().filter(|write| write.crd.key.is(names::CRD) == definitions);
            some.map(|write| self.write_crd(write)).collect::<FuturesUnordered<_>>().try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn write_crd(&self, write @ CrdWrite { crd, live }: &CrdWrite) -> Result<(), Error> {
        let Placed { key, resource, body } = crd;
        if let Some(dying) = live.as_ref().filter(|live| live.is_terminating()) {
            self.await_gone(resource, key, dying.clone()).await?;
        }
        let mut retry = Retry::new(self, key);
        let reply = loop {
            let permit = self.write_permit().await;
            let result = self.api.apply(resource, key, body, Terms::default()).await;
            drop(permit);
            match result {
                Ok(reply) => break reply,
                // Another App may be creating it just now.
                Err(refusal) if refusal.code == 409 && retry.after_conflict() => {}
                Err(refusal) if retry.after(&refusal, body).await => {}
                Err(refusal) => return Err(self.refused(refusal, body, format!("{} {key}", write.verb()))),
            }
        };
        if reply.created {
            self.ledger.note("created", key, |done| &mut done.created);
        } else {
            self.ledger.note("updated", key, |done| &mut done.updated);
        }
        self.await_established(crd, reply.body).await
    }

    /// Returns at once for any other kind than a CRD.
    pub(super) async fn await_established(&self, crd: &Placed, live: Value) -> Result<(), Error> {
        let (mut waiter, mut live) = (Waiter::new(self, &crd.resource, &crd.key), Some(live));
        while let Some(now) = live.filter(|_| crd.key.is(names::CRD))
            && let Readiness::Waiting(why) = readiness::judge(&now, &self.policy.config)
        {
            live = waiter.next(&why, None, Duration::from_secs(1)).await?;
        }
        Ok(())
    }
}
