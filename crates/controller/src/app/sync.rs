//! A sync: fetch, template, choose, deploy, report.

use std::sync::Arc;

use davit_api::{DriftPolicy, RunResult, Trigger};
use davit_deploy::Mode;

use super::candidate::Candidate;
use super::choose::{Choice, choose};
use super::decide::Depth;
use super::deploy::DEPLOYING;
use super::journal::Journal;
use super::run::{Run, Stop};
use crate::clients::Connection;
use crate::effective::drift_policy;
use crate::failure::Failure;
use crate::metrics::Operation;
use crate::queue::Cause;
use crate::status::{Hold, State, Waiting, count_run};

/// How a sync ended that did not fail.
pub(super) enum Ending {
    Deployed,
    Waiting(Waiting),
    /// The last good render runs in place of the input.
    RolledBack,
}

impl Run<'_> {
    pub async fn sync(&mut self, depth: Depth) {
        self.close_abandoned_runs().await;
        self.journal = Journal::new(self.trigger(), self.package_version());
        if self.is_new_generation() {
            self.start_afresh(State::Working(String::new()));
            self.memory.failures = 0;
        }
        let (state, failure) = match self.try_sync(depth).await {
            Ok(Ending::Deployed) => {
                self.status.taken_over.take_if(|_| self.withholds_defaults == Some(false));
                (State::Succeeded(String::new()), None)
            }
            Ok(Ending::Waiting(waiting)) => (State::Waiting(waiting), None),
            Ok(Ending::RolledBack) => (State::Failed(self.rollback_verdict()), None),
            Err(Stop::Failed(failure)) => (State::Failed(failure.clone()), Some(failure)),
            Err(Stop::Superseded) => return self.report_interruption().await,
        };
        self.record(failure.as_ref().map_or(Ok(RunResult::Succeeded), Err)).await;
        if !matches!(state, State::Waiting(_)) {
            let succeeded = matches!(state, State::Succeeded(_));
            count_run(&mut self.status.run, succeeded);
            self.measure(Operation::Sync, succeeded);
        }
        self.verdict.state = state;
        if let Some(failure) = &failure
            && self.start_rollback(failure).await
        {
            // With no next run scheduled, the one that rolls back starts at once.
            return;
        }
        let reported = self.report().await;
        self.end(failure.as_ref().or(reported.as_ref().err()));
        // After a restart nothing is watched until a plan is made, and a sync that ends early makes none.
        if !self.memory.watching && !matches!(self.verdict.state, State::Succeeded(_)) {
            self.memory.causes.add(Cause::Drift);
        }
    }

    async fn try_sync(&mut self, depth: Depth) -> Result<Ending, Stop> {
        self.lift_rollback_if_kicked();
        self.drop_stale_plan();
        self.begin().await?;
        self.withhold_stored_plan().await?;
        self.digest_key().await?;
        let connection = self.connect().await?;
        if self.is_rollback_due() {
            return self.roll_back(&connection).await;
        }
        // A dependency may provide the registry or the values, so a new spec waits before it fetches.
        if self.is_undecided()
            && let Some(waiting) = self.await_dependencies().await?
        {
            return Ok(Ending::Waiting(waiting));
        }
        if self.is_plan_checked()
            && let Some(approved) = self.approved_candidate().await?
        {
            return self.apply_change(approved, &connection).await;
        }
        let candidate = match self.prepare(&connection).await {
            // The upgrade that was cut off has to succeed or be undone, and neither needs a source.
            Err(Stop::Failed(failure)) if self.is_upgrade_unjudged() => {
                self.sync_in_force(None, &connection, Depth::Full).await?;
                return Err(failure.into());
            }
            prepared => prepared?,
        };
        match choose(&self.app, &self.status, &candidate) {
            Choice::Unchanged => self.keep(candidate, &connection, depth).await,
            Choice::Rejected if self.is_rolling_back() => self.roll_back(&connection).await,
            Choice::Rejected => self.sync_in_force(None, &connection, depth).await.map(|()| Ending::RolledBack),
            Choice::Apply => self.apply_change(candidate, &connection).await,
            Choice::Propose => self.propose(candidate, &connection).await,
            Choice::Proposed => {
                self.note_plan_checked(&candidate);
                if let Some(approved) = self.approved_candidate().await? {
                    return self.apply_change(approved, &connection).await;
                }
                self.sync_approved_state(&connection, depth).await?;
                Ok(self.awaiting_approval())
            }
        }
    }

    async fn apply_change(&mut self, candidate: Candidate, connection: &Arc<Connection>) -> Result<Ending, Stop> {
        if let Some(waiting) = self.await_dependencies().await? {
            return Ok(Ending::Waiting(waiting));
        }
        self.deploy(candidate, connection, Mode::Sync).await.map(|()| Ending::Deployed)
    }

    /// The input gives what is in force already.
    async fn keep(&mut self, offered: Candidate, connection: &Arc<Connection>, depth: Depth) -> Result<Ending, Stop> {
        self.drop_plan();
        if let Some(in_force) = &mut self.status.render {
            in_force.input_digest.clone_from(&offered.record.input_digest);
            in_force.input_versions.clone_from(&offered.record.input_versions);
            in_force.sources.clone_from(&offered.record.sources);
            in_force.dependencies.clone_from(&offered.record.dependencies);
            in_force.package_version.clone_from(&offered.record.package_version);
        }
        self.sync_in_force(Some(offered), connection, depth).await?;
        self.status.rollback = None;
        Ok(Ending::Deployed)
    }

    /// Brings the cluster to the render in force. `offered` saves loading it, if it is the same.
    pub async fn sync_in_force(
        &mut self,
        offered: Option<Candidate>,
        connection: &Arc<Connection>,
        depth: Depth,
    ) -> Result<(), Stop> {
        let Some(in_force) = self.status.render.clone() else { return Ok(()) };
        let reports_only = drift_policy(&self.app.spec, &self.context.settings) == DriftPolicy::Report;
        let settled = depth == Depth::IfMoved && connection.cluster.is_settled(&self.key.app_id());
        if in_force.applied && !self.is_rolling_back() && (settled || reports_only) {
            if !settled {
                self.try_check_drift().await?;
            }
            self.now_running(in_force.package_version);
            self.deploy_ended("No new input, so nothing was applied.\n", Ok(""));
            return Ok(());
        }
        let candidate = match offered.filter(|offered| offered.record.digest == in_force.digest) {
            Some(offered) => offered,
            None => self.load_in_force(in_force).await?,
        };
        // Going back by hand must spare what a rollback spares.
        let mode = if self.is_rolling_back() { Mode::Rollback } else { Mode::Sync };
        self.deploy(candidate, connection, mode).await
    }

    fn trigger(&self) -> Trigger {
        match &self.status.render {
            None if self.memory.failures == 0 || self.is_new_generation() => Trigger::Install,
            Some(in_force) if in_force.package_version != self.package_version() => Trigger::Upgrade,
            _ if self.is_new_generation() => Trigger::SpecChange,
            _ if matches!(self.verdict.state, State::Succeeded(_)) => Trigger::Sync,
            _ if matches!(self.verdict.state, State::Waiting(_)) => Trigger::SpecChange,
            _ => Trigger::Retry,
        }
    }

    /// Only a cancel shows in the status. Any other interruption is followed by a run that reports for itself.
    async fn report_interruption(&mut self) {
        let canceled = self.hold_requested() == Some(Hold::Canceled);
        self.record(Ok(if canceled { RunResult::Canceled } else { RunResult::Superseded })).await;
        if !canceled || !matches!(self.verdict.state, State::Working(_)) {
            return;
        }
        let failure = Failure::new("Canceled", "Process was canceled").during(DEPLOYING);
        if let Some(log) =
            self.status.run.deploy.as_ref().filter(|it| it.finished == Some(false)).map(|it| it.step.stdout.clone())
        {
            self.deploy_ended(&log, Err(&failure));
            self.status.run.deploy.get_or_insert_default().step.exit_code = Some(-1);
        }
        count_run(&mut self.status.run, false);
        self.verdict.state = State::Failed(failure);
        let _ = self.report().await;
    }
}
