//! Undoes drift while a run is still waiting, which can take many minutes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Run;
use super::upsert::Write;
use crate::backoff::Backoff;
use crate::cluster::Subject;
use crate::plan::decide::Live;
use crate::plan::step::Step;
use crate::policy::Policy;
use crate::render::Desired;
use crate::{Error, Mode, OnDrift};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const REPORTED: usize = 100;

impl Run {
    pub(super) async fn repair_drift(&self, steps: &[Step]) -> Infallible {
        if !self.policy.mode.is_full() || self.policy.options.on_drift != OnDrift::Repair {
            return std::future::pending().await;
        }
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        loop {
            let idle_since = Instant::now();
            self.tracker.drifted().await;
            // Drift that returns as soon as it is undone is another controller's doing.
            if idle_since.elapsed() > Duration::from_secs(2) {
                backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
            }
            let policy = Arc::new(Policy { mode: Mode::Repair, ..Policy::clone(&self.policy) });
            for step in steps {
                let (Step::Upsert(upsert), id) = (step, step.key().id()) else { continue };
                if self.ledger.is_applied(id) && self.tracker.standing(id).is_some_and(|standing| !standing.as_expected)
                {
                    let repaired = self.repair(&upsert.desired, &policy).await;
                    repaired.unwrap_or_else(|error| self.ledger.warn(&error.to_string()));
                }
            }
            sleep(backoff.pause()).await;
        }
    }

    async fn repair(&self, desired: &Desired, policy: &Arc<Policy>) -> Result<(), Error> {
        let Desired { key, resource, .. } = desired;
        let Some(entry) = self.ledger.entry(key) else { return Ok(()) };
        let live = match self.read(resource, key).await? {
            Some(live) => Live::Found(live),
            None => {
                let mirror = self.target.cluster.mirror(Subject::Deployed, resource, &key.namespace).await;
                Live::Missing { job: mirror.job_hint(key.id()), lost: false }
            }
        };
        let decision = self.decide_again(desired, &entry, &live, policy).await?;
        if !decision.action.writes() {
            return Ok(());
        }
        let (action, entry) = (decision.action, decision.entry.unwrap_or(entry));
        self.write(Write { desired, policy, action, live: live.found().cloned(), entry }).await?;
        if let Some(mut drift) = decision.drift {
            self.redactor.clean_drift(&mut drift);
            self.ledger.log(&format!("drift: {drift}"));
            self.ledger.edit_outcome(|outcome| {
                if outcome.repaired.len() < REPORTED && !outcome.repaired.contains(&drift) {
                    outcome.repaired.push(drift);
                }
            });
        }
        Ok(())
    }
}
