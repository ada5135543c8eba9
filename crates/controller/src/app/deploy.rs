//! The deploy step of a sync.

use std::time::Instant;

use davit_api::Timestamp;
use davit_deploy::{Mode, Options, Outcome, Plan, Progress, Scope, Secrecy, Target};
use tokio::sync::watch;

use super::candidate::Candidate;
use super::run::{FIRST_REPORT_AFTER, Meanwhile, Run, Stop};
use crate::clients::Connection;
use crate::effective::Delivery;
use crate::failure::Failure;
use crate::finalizer;
use crate::status::{State, step_result};
use crate::turns::Urgency;

pub(super) const DEPLOYING: &str = "Deploying";

impl Run<'_> {
    pub async fn deploy(&mut self, candidate: Candidate, connection: &Connection, mode: Mode) -> Result<(), Stop> {
        let step = self.step_started("deploy");
        self.deploy_started();
        self.journal.deploys(&candidate.record);
        let (sender, progress) = watch::channel(Progress::default());
        let result = self.try_deploy(candidate, connection, mode, sender, &progress).await;
        self.step_ended(step);
        self.announce_orphans(&progress).await;
        let Err(stop) = result else { return Ok(()) };
        let progress = progress.borrow().clone();
        self.journal.stopped_at(&progress);
        let Stop::Failed(failure) = stop else { return Err(stop) };
        let failure = failure.during(DEPLOYING);
        self.deploy_ended(&progress.log, Err(&failure));
        Err(failure.into())
    }

    async fn try_deploy(
        &mut self,
        candidate: Candidate,
        connection: &Connection,
        mode: Mode,
        sender: watch::Sender<Progress>,
        progress: &watch::Receiver<Progress>,
    ) -> Result<(), Stop> {
        let (target, plan) = self.plan(&candidate, connection, mode).await?;
        let dry = candidate.options.is_diff_run();
        if dry {
            // Nothing may be repaired from an earlier render either.
            self.memory.disconnect(self.key);
        } else {
            // A first deploy has nothing to prune or overwrite.
            if plan.has_changes() && self.footprint().is_some() && !self.context.apps.confirm(&self.app).await? {
                self.catch_up()?;
            }
            self.commit_to(&candidate, &plan, connection, mode).await?;
        }
        let secrecy = self.secrecy(candidate.documents.secret_values());
        let Candidate { delivery, record, .. } = candidate;

        let drift = plan.drift().to_vec();
        let execution = plan.execute(connection.write_slots(&self.key.namespace), sender);
        let outcome = self.supervise(execution, Meanwhile::Follow(progress)).await?;
        let outcome = outcome.inspect_err(|error| self.await_kinds(error))?;
        self.deploy_ended(&outcome.log, Ok(&outcome.warnings.join("\n")));
        if !dry {
            self.repaired(drift.iter().chain(&outcome.repaired));
            self.journal.finished(&outcome);
            self.deployed(outcome, record.package_version, mode);
        }
        self.inspect(target, &delivery, secrecy).await
    }

    pub async fn plan(
        &mut self,
        candidate: &Candidate,
        connection: &Connection,
        mode: Mode,
    ) -> Result<(Target, Plan), Stop> {
        let target = self.target(connection, &candidate.delivery.default_namespace).await?;
        if self.turn.is_none() {
            let turn = self.context.app_turns.wait(&self.key.namespace, Urgency::New);
            self.turn = Some(self.supervise(turn, Meanwhile::RepairDrift).await?);
        }
        let (to, documents) = (target.clone(), candidate.documents.clone());
        let options = candidate.options.clone().with_secrecy(self.secrecy(documents.secret_values()));
        let planning = async move {
            let documents = tokio::task::spawn_blocking(move || documents.to_vec()).await??;
            Ok::<_, Failure>(davit_deploy::plan(&to, documents, &options, mode).await)
        };
        let plan = self.supervise(planning, Meanwhile::Nothing).await??;
        Ok((target, plan.inspect_err(|error| self.await_kinds(error))?))
    }

    /// Records all that recovery, repair, rollback and deletion need, before the first object is written.
    async fn commit_to(
        &mut self,
        candidate: &Candidate,
        plan: &Plan,
        connection: &Connection,
        mode: Mode,
    ) -> Result<(), Failure> {
        self.memory.watching = true;
        self.journal.diff = plan.diff().to_owned();
        finalizer::add(&self.context.apps, &self.app, finalizer::APP).await?;
        let is_new = self.status.render.as_ref().is_none_or(|stored| stored.digest != candidate.record.digest);
        if is_new {
            let stored = self.store(candidate).await?;
            if let Some(good) = self.status.render.replace(stored).filter(|replaced| replaced.applied) {
                self.status.last_good_render = Some(good);
            }
            (self.status.pending_plan, self.status.pending_render, self.status.rollback) = (None, None, None);
        }
        let is_unproven = self.status.render.as_ref().is_some_and(|in_force| !in_force.applied);
        self.journal.may_roll_back = is_unproven;
        // A retry of the same render keeps showing its failure, and so does a rollback. A wait stays a wait.
        let stands = !is_new && (matches!(self.verdict.state, State::Failed(_)) || self.status.pending_plan.is_some());
        if (is_unproven && !stands) || (mode == Mode::Rollback && self.memory.failures == 0) {
            self.open_record().await;
        }
        let starts = is_new || (plan.has_changes() && !stands);
        if starts {
            self.start_afresh(State::Working(String::new()));
        }
        if starts || self.footprint().as_ref() != Some(plan.footprint()) {
            self.set_footprint(plan.footprint().clone());
            self.record_destination(connection)?;
            self.report().await?;
            self.next_report = Instant::now() + FIRST_REPORT_AFTER;
        }
        Ok(())
    }

    fn deployed(&mut self, outcome: Outcome, package_version: String, mode: Mode) {
        if mode == Mode::Rollback {
            self.rolled_back(&outcome.kept);
        }
        self.set_footprint(outcome.footprint);
        self.now_running(package_version);
        if let Some(render) = &mut self.status.render {
            self.journal.is_news |= !std::mem::replace(&mut render.applied, true);
        }
        (self.status.last_good_render, self.journal.may_roll_back) = (None, false);
        self.verdict.drifted =
            self.memory.fights.contested(Instant::now()).or_else(|| super::drift::left_in_place(&outcome.tolerated));
    }

    pub fn now_running(&mut self, package_version: String) {
        self.journal.is_news |= self.status.package_version != package_version;
        self.status.package_version = package_version;
    }

    /// A failure here is shown, and does not fail the run.
    async fn inspect(&mut self, mut target: Target, delivery: &Delivery, secrecy: Secrecy) -> Result<(), Stop> {
        self.status.inspect = None;
        if delivery.kapp.inspect.is_some() {
            let (started_at, options) =
                (Timestamp::now(), Options::parse(Scope::Inspect, &delivery.kapp, &[])?.with_secrecy(secrecy));
            target.known = self.footprint();
            let step = async move { davit_deploy::inspect(&target, &options).await.map_err(Failure::from) };
            let result = self.supervise(step, Meanwhile::Nothing).await?;
            let listing = result.as_deref().unwrap_or_default();
            self.status.inspect = Some(step_result(started_at, listing, result.as_ref().map(|_| "")));
        }
        Ok(())
    }
}
