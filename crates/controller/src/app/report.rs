//! How a run fills in the App's status.

use std::sync::Arc;

use davit_api::{DeployStatus, KappStatus, PackageInstall, StepStatus, Timestamp};
use davit_deploy::{Footprint, Progress};
use kube::ResourceExt;

use super::renders;
use super::run::Run;
use crate::failure::Failure;
use crate::status::{self, Notice, OUTPUT_LIMIT, State, clear_failed_steps, cut, step_result};

/// `kctrl` waits for exactly this text.
const ON_HOLD: &str = "Canceled/paused";
/// A retry that waits for the same thing again has not overcome these.
const WAIT_FAILURES: [&str; 5] = ["WaitTimedOut", "ObjectFailed", "RollingBack", "RolledBack", "RollbackFailed"];

impl Run<'_> {
    pub async fn report(&mut self) -> Result<(), Failure> {
        self.verdict.hold = self.hold_requested();
        let mut summary =
            self.verdict.summary(self.app.metadata.generation, &self.status.run.summary, &Timestamp::now());
        if self.verdict.hold.is_some() {
            summary.friendly_description = ON_HOLD.to_owned();
        }
        self.status.run.summary = summary;
        let before = self.context.apps.get(self.key);
        let written = status::write(&self.context.client, &self.context.apps, &self.app, &self.status).await;
        written.inspect_err(|failure| {
            tracing::warn!("{}", failure.cause());
            self.memory.tidy_soon();
        })?;
        let held = before.iter().flat_map(|app| &app.status).flat_map(renders::secrets_of).map(Into::into).collect();
        if renders::delete_unneeded(&self.context.client, &self.app, held, &self.status).await.is_err() {
            self.memory.tidy_soon();
        }
        Ok(())
    }

    /// Leaves the last result behind, with the errors of its steps.
    pub fn start_afresh(&mut self, state: State) {
        self.verdict.state = state;
        clear_failed_steps(&mut self.status.run);
    }

    fn deploy_status(&mut self) -> &mut DeployStatus {
        self.status.run.deploy.get_or_insert_default()
    }

    pub fn deploy_started(&mut self) {
        let (deploy, now) = (self.deploy_status(), Some(Timestamp::now()));
        deploy.step =
            StepStatus { exit_code: Some(0), started_at: now.clone(), updated_at: now, ..StepStatus::default() };
        deploy.finished = Some(false);
    }

    pub fn deploy_ended(&mut self, log: &str, result: Result<&str, &Failure>) {
        let deploy = self.deploy_status();
        let under_way = deploy.step.started_at.take().filter(|_| deploy.finished == Some(false));
        deploy.step = step_result(under_way.unwrap_or_else(Timestamp::now), log, result);
        deploy.finished = Some(true);
    }

    pub fn show_progress(&mut self, progress: &Progress) {
        let deploy = self.deploy_status();
        deploy.step.stdout = cut(&progress.log, OUTPUT_LIMIT);
        deploy.step.updated_at = Some(Timestamp::now());
        match (&mut self.verdict.state, progress.waiting.clone()) {
            (State::Working(detail) | State::Deleting(detail), waiting) => *detail = waiting.unwrap_or_default(),
            (State::Failed(failure) | State::DeleteFailed(failure), _) if WAIT_FAILURES.contains(&&*failure.reason) => {
            }
            (State::DeleteFailed(_), Some(waiting)) => self.start_afresh(State::Deleting(waiting)),
            (State::Failed(_) | State::Succeeded(_), Some(waiting)) => self.start_afresh(State::Working(waiting)),
            (State::Waiting(_), _) | (_, None) => {}
        }
    }

    /// Where the App's objects are, if it has ever begun to deploy.
    pub fn footprint(&self) -> Option<Footprint> {
        Footprint::from_status(self.status.run.deploy.as_ref()?.kapp.as_ref()?.associated_resources.as_ref()?)
    }

    pub fn set_footprint(&mut self, footprint: Footprint) {
        self.deploy_status().kapp = Some(KappStatus { associated_resources: Some(footprint.to_status()) });
    }

    /// Records an Event on the App and on its install, for something that their status does not show.
    pub fn announce(&self, notice: Notice) {
        if let Some(install) = self.owning_install() {
            status::announce(&self.context.client, &*install, notice.clone());
        }
        status::announce(&self.context.client, &*self.app, notice);
    }

    /// As [`Self::announce`], and returns once the Events are written.
    pub async fn announce_and_wait(&self, notice: Notice) {
        if let Some(install) = self.owning_install() {
            status::record(&self.context.client, &*install, notice.clone()).await;
        }
        status::record(&self.context.client, &*self.app, notice).await;
    }

    fn owning_install(&self) -> Option<Arc<PackageInstall>> {
        let (install, owners) = (self.context.installs.get(self.key), self.app.owner_references());
        install.filter(|it| owners.iter().any(|owner| Some(&owner.uid) == it.metadata.uid.as_ref()))
    }
}
