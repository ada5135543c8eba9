//! How a run fills in the App's status.

use davit_api::{AssociatedResources, DeployStatus, GroupKind, KappStatus, StepStatus, Timestamp};
use davit_deploy::{Footprint, Progress};
use kube::ResourceExt;

use super::run::Run;
use crate::failure::Failure;
use crate::status::{self, MESSAGE_LIMIT, Notice, OUTPUT_LIMIT, State, cut, one_line};

const LABEL_PREFIX: &str = "kapp.k14s.io/app=";
/// `kctrl` waits for exactly this text.
const ON_HOLD: &str = "Canceled/paused";
/// A retry that waits for the same thing again has not overcome these.
const WAIT_FAILURES: [&str; 2] = ["WaitTimedOut", "ObjectFailed"];

/// A finished step.
pub(super) fn step_result(started_at: Timestamp, stdout: &str, result: Result<&str, &Failure>) -> StepStatus {
    StepStatus {
        stdout: cut(stdout, OUTPUT_LIMIT),
        stderr: cut(result.unwrap_or_else(|failure| &failure.message), OUTPUT_LIMIT),
        exit_code: Some(result.is_err().into()),
        error: result.err().map(|failure| one_line(&failure.message, MESSAGE_LIMIT)).unwrap_or_default(),
        started_at: Some(started_at),
        updated_at: Some(Timestamp::now()),
    }
}

impl Run<'_> {
    pub async fn report(&mut self) -> Result<(), Failure> {
        self.verdict.hold = self.hold_requested();
        let mut summary = self.verdict.summary(self.app.metadata.generation, &self.status.summary, &Timestamp::now());
        if self.verdict.hold.is_some() {
            summary.friendly_description = ON_HOLD.to_owned();
        }
        self.status.summary = summary;
        let written = status::write(&self.context.client, &self.context.apps, &self.app, &self.status).await;
        written.inspect_err(|failure| tracing::warn!("{}", failure.cause()))
    }

    /// Leaves the last result behind, with the errors of its steps.
    pub fn start_afresh(&mut self, state: State) {
        self.verdict.state = state;
        let failed = |step: &StepStatus| step.exit_code.is_some_and(|code| code != 0);
        for step in [&mut self.status.fetch, &mut self.status.template, &mut self.status.inspect] {
            step.take_if(|step| failed(step));
        }
        if let Some(deploy) = self.status.deploy.as_mut().filter(|deploy| failed(&deploy.step)) {
            (deploy.step, deploy.finished) = (StepStatus::default(), None);
        }
    }

    pub fn count(&mut self, succeeded: bool) {
        let status = &mut self.status;
        let (successes, failures) =
            (&mut status.consecutive_reconcile_successes, &mut status.consecutive_reconcile_failures);
        let (streak, other) = if succeeded { (successes, failures) } else { (failures, successes) };
        (*streak, *other) = (Some(streak.unwrap_or(0).saturating_add(1)), None);
    }

    fn deploy_status(&mut self) -> &mut DeployStatus {
        self.status.deploy.get_or_insert_default()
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

    pub fn show_progress(&mut self, progress: Progress) {
        let deploy = self.deploy_status();
        deploy.step.stdout = cut(&progress.log, OUTPUT_LIMIT);
        deploy.step.updated_at = Some(Timestamp::now());
        match (&mut self.verdict.state, progress.waiting) {
            (State::Working(detail) | State::Deleting(detail), waiting) => *detail = waiting.unwrap_or_default(),
            (State::Failed(failure) | State::DeleteFailed(failure), _) if WAIT_FAILURES.contains(&&*failure.reason) => {
            }
            (State::DeleteFailed(_), Some(waiting)) => self.start_afresh(State::Deleting(waiting)),
            (State::Failed(_) | State::Succeeded(_), Some(waiting)) => self.start_afresh(State::Working(waiting)),
            (_, None) => {}
        }
    }

    /// Where the App's objects are, if it has ever begun to deploy.
    pub fn footprint(&self) -> Option<Footprint> {
        let resources = self.status.deploy.as_ref()?.kapp.as_ref()?.associated_resources.clone()?;
        let kinds =
            resources.group_kinds.into_iter().map(|it| davit_deploy::GroupKind { group: it.group, kind: it.kind });
        let label_value = resources.label.strip_prefix(LABEL_PREFIX)?.to_owned();
        Some(Footprint { label_value, namespaces: resources.namespaces, group_kinds: kinds.collect() })
    }

    pub fn set_footprint(&mut self, footprint: Footprint) {
        let associated_resources = Some(AssociatedResources {
            label: format!("{LABEL_PREFIX}{}", footprint.label_value),
            namespaces: footprint.namespaces,
            group_kinds: footprint
                .group_kinds
                .into_iter()
                .map(|it| GroupKind { group: it.group, kind: it.kind })
                .collect(),
        });
        self.deploy_status().kapp = Some(KappStatus { associated_resources });
    }

    /// Records an Event on the App and on its install, for something that their status does not show.
    pub fn announce(&self, notice: Notice) {
        let install = self.context.installs.get(self.key);
        let owners = self.app.owner_references();
        if let Some(install) =
            install.filter(|it| owners.iter().any(|owner| Some(&owner.uid) == it.metadata.uid.as_ref()))
        {
            status::announce(&self.context.client, &*install, notice.clone());
        }
        status::announce(&self.context.client, &*self.app, notice);
    }
}
