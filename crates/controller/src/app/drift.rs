//! Answers drift from the render in force, with no fetch.

use std::time::{Duration, Instant};

use davit_api::DriftPolicy;
use davit_deploy::{Drift, Mode, Plan, Progress};
use tokio::sync::watch;

use super::fights::TRUCE;
use super::renders::{self, Render};
use super::run::{Run, Stop};
use crate::effective::{Delivery, drift_policy};
use crate::queue::Cause;
use crate::status::{Drifted, Notice};

/// Between checks that repair nothing, however often an object changes.
const PAUSE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(10);
/// Drift that someone undoes by hand changes no field that davit owns, so no watch tells of it.
const RECHECK_REPORTED: Duration = Duration::from_secs(15);
const OBJECTS_SHOWN: usize = 5;

fn describe<'a>(drift: impl IntoIterator<Item = &'a Drift>) -> String {
    let mut drift = drift.into_iter();
    let mut parts: Vec<_> = drift.by_ref().take(OBJECTS_SHOWN).map(Drift::to_string).collect();
    parts.extend(Some(drift.count()).filter(|more| *more > 0).map(|more| format!("and {more} more objects")));
    parts.join("; ")
}

/// Fields that were added by hand before that was drift are only reported, whatever the policy.
pub(super) fn left_in_place(tolerated: &[Drift]) -> Option<Drifted> {
    let message = format!("Added by hand, and kept until the object's manifest changes: {}", describe(tolerated));
    (!tolerated.is_empty()).then(|| Drifted { reason: "DriftDetected".to_owned(), message })
}

impl Run<'_> {
    /// Changes only the condition `Drifted`: the result of the last sync stands.
    pub async fn check_drift(&mut self) {
        let before = self.verdict.drifted.clone();
        match self.try_check_drift().await {
            Ok(()) => {}
            Err(Stop::Superseded) => return self.memory.causes.add(Cause::Drift),
            Err(Stop::Failed(failure)) => {
                let retry = Instant::now() + RETRY;
                (self.memory.drift_recheck, self.memory.drift_pause) = (Some(retry), Some(Instant::now() + PAUSE));
                // Unless something is watched, this check was a guess, and the sync has the same failure to show.
                if self.memory.watching {
                    let message = format!("Deployed objects changed, and: {}", failure.cause());
                    self.verdict.drifted = Some(Drifted { reason: "RepairFailed".to_owned(), message });
                } else {
                    self.memory.drift_recheck = None;
                }
            }
        }
        let render_lost =
            self.status.render.is_none() && self.app.status.as_ref().is_some_and(|it| it.render.is_some());
        if (self.verdict.drifted != before || render_lost) && self.report().await.is_err() {
            self.memory.drift_recheck = Some(Instant::now() + RETRY);
        }
    }

    pub async fn try_check_drift(&mut self) -> Result<(), Stop> {
        self.memory.causes.take(Cause::Drift);
        (self.memory.drift_recheck, self.memory.drift_pause) = (None, None);
        let policy = drift_policy(&self.app.spec, &self.context.settings);
        let Some(plan) = self.plan_repair(policy).await? else { return Ok(()) };
        let (drift, now) = (plan.drift().to_vec(), Instant::now());
        self.memory.watching = true;
        self.memory.drift_pause = Some(now + PAUSE);
        if policy == DriftPolicy::Report && !drift.is_empty() {
            self.verdict.drifted = Some(Drifted { reason: "DriftDetected".to_owned(), message: describe(&drift) });
            self.memory.drift_recheck = Some(now + RECHECK_REPORTED);
            return Ok(());
        }

        let accounts: Vec<_> = drift.iter().map(|each| (each.object.to_string(), each.to_string())).collect();
        let held_until = self.memory.fights.observe(&accounts, now).filter(|due| *due > now);
        let mut tolerated = Vec::new();
        if let Some(connection) = self.memory.connection.clone().filter(|_| held_until.is_none()) {
            // Under Report the plan is empty here, and executing it only records that nothing has moved.
            let (step, diff) = (self.step_started("deploy"), plan.diff().to_owned());
            let execution =
                plan.execute(connection.write_slots(&self.key.namespace), watch::channel(Progress::default()).0);
            let outcome = self.unless_interrupted(execution).await??;
            self.repaired(&drift);
            self.record_repair(step, diff, &outcome).await;
            self.memory.drift_pause.take_if(|_| !drift.is_empty());
            tolerated = outcome.tolerated;
        }
        let contested = self.memory.fights.contested(Instant::now());
        self.memory.drift_recheck = held_until.or(contested.as_ref().map(|_| Instant::now() + TRUCE));
        self.verdict.drifted = contested.or_else(|| left_in_place(&tolerated));
        Ok(())
    }

    /// `None` if there is nothing to hold the cluster to.
    async fn plan_repair(&mut self, policy: DriftPolicy) -> Result<Option<Plan>, Stop> {
        let asked = Delivery::of(&self.app.spec, &self.config.defaults, &self.context.settings).ok();
        let dry =
            asked.as_ref().and_then(|asked| asked.options(policy).ok()).is_some_and(|options| options.is_diff_run());
        let (Some(stored), Some(connection)) = (self.status.render.clone(), self.memory.connection.clone()) else {
            return Ok(None);
        };
        if policy == DriftPolicy::Ignore || dry {
            return Ok(None);
        }
        let Some(Render { delivery, documents, secret_values }) =
            renders::load(&self.context.client, &self.key.namespace, &stored).await?
        else {
            tracing::warn!("the stored render is missing or altered, so a sync will make it again");
            self.status.render = None;
            if let Some(last) = &mut self.memory.last {
                last.next_due = Instant::now();
            }
            return Ok(None);
        };
        if asked.is_some_and(|asked| asked.cluster != delivery.cluster) {
            return Ok(None);
        }
        let (target, options) = (
            self.target(&connection, &delivery.default_namespace).await?,
            delivery.options(policy)?.with_secrecy(self.secrecy(secret_values)),
        );
        Ok(Some(self.unless_interrupted(davit_deploy::plan(&target, documents, &options, Mode::Repair)).await??))
    }

    async fn unless_interrupted<T>(&mut self, step: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            () = self.interruption() => Err(Stop::Superseded),
            result = Box::pin(step) => Ok(result),
        }
    }

    /// Counts repairs towards a fight, and tells of them.
    pub fn repaired<'d>(&mut self, drift: impl IntoIterator<Item = &'d Drift>) {
        let (fights, now) = (&mut self.memory.fights, Instant::now());
        let counted = drift.into_iter().inspect(|_| _ = self.context.metrics.drift_repairs.inc());
        let news: Vec<_> =
            counted.filter(|each| fights.repaired(each.object.to_string(), each.to_string(), now)).collect();
        if !news.is_empty() {
            self.announce(Notice::warning("DriftRepaired", &format!("Restored after drift: {}", describe(news))));
        }
    }
}
