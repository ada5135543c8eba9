//! Puts an install's choice of version under the rules of `spec.upgrades`, and reports on newer versions.

use std::time::Duration;

use davit_api::{App, Approval, Phase};
use davit_model::conditions::{Conditions, ExtraCondition, SyncState};
use davit_model::install::{Candidate, Catalog, REF_NAME_ANNOTATION};
use davit_model::upgrades::{
    Calendar, NOT_BEFORE_ANNOTATION, Outlook, Position, Question, Rules, Sightings, withdrawn_condition,
};
use davit_model::{Failure, Reason};
use davit_runtime::Next;
use k8s_openapi::jiff;
use kube::ResourceExt;

use super::{Pass, mirror};

/// A timer does not follow a clock that is set, so a long wait is measured again.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// What choosing a version leaves for the App and for the status.
#[derive(Default)]
pub(super) struct Findings {
    position: Position,
    outlook: Option<Outlook>,
    withdrawn: Option<ExtraCondition>,
    not_before: Option<jiff::Timestamp>,
    /// Whether a rule, and not the constraints, decided against the version that the App was given.
    is_ruled_out: bool,
}

impl Findings {
    /// Has the App hold content that is too young. An annotation that is no longer needed is emptied.
    pub fn annotation(&self, app: Option<&App>) -> Option<(String, String)> {
        let is_set = app.is_some_and(|app| app.annotations().contains_key(NOT_BEFORE_ANNOTATION));
        let time = self.not_before.map(|time| time.to_string()).or(is_set.then(String::new))?;
        Some((NOT_BEFORE_ANNOTATION.to_owned(), time))
    }

    /// What counts as last attempted, if not the version that the App was given. One that was never applied, or was
    /// rolled back, can be given up without a downgrade.
    pub fn downgrade_floor(&self, app: Option<&App>) -> Option<String> {
        let plan = app.and_then(|app| app.status.as_ref()?.pending_plan.as_ref());
        let is_held = plan.is_some_and(|plan| plan.held_by.is_some());
        let applied = self.position.applied.as_ref().map(ToString::to_string);
        (self.is_ruled_out || is_held).then(|| applied.unwrap_or_default())
    }
}

impl Pass<'_> {
    fn rules(&self) -> Rules {
        Rules::new(self.install.spec.change.upgrades.as_ref(), &self.context.config().pipeline.defaults.upgrades)
    }

    /// Whether any rule applies, so that the versions below the newest matter.
    pub(super) fn has_upgrade_rules(&self) -> bool {
        self.install.spec.change.upgrades.is_some()
            || self.context.config().pipeline.defaults.upgrades != Default::default()
    }

    /// Notes where the install is, and tells `catalog` which versions count although they may be withdrawn.
    pub(super) fn survey(&mut self, catalog: &mut Catalog, kubernetes: Option<&str>, app: Option<&App>) {
        let name = self.install.spec.source_name();
        let app =
            app.filter(|app| app.annotations().get(REF_NAME_ANNOTATION).is_none_or(|installed| installed == name));
        if let Some(app) = app {
            let is_ready = match mirror::current_conditions(app).map(|conditions| conditions.state) {
                Some(SyncState::Waiting(waiting)) => waiting.reason == Reason::AwaitingApproval,
                state => matches!(state, Some(SyncState::Succeeded(_))),
            };
            let running = mirror::running_version(app).unwrap_or_else(|| self.status.running_version.clone());
            self.upgrades.position = Position::of(app, &running, is_ready);
        }
        let Findings { position, outlook, withdrawn, is_ruled_out, .. } = &mut *self.upgrades;
        catalog.deployed = position.deployed().cloned().collect();
        *outlook = (!catalog.is_partial).then(|| Outlook::of(catalog, self.install, kubernetes));
        *withdrawn = withdrawn_condition(catalog, position);
        *is_ruled_out = position.given.iter().filter_map(|it| catalog.get(it)).any(|it| !it.withdrawn().is_empty());
    }

    /// The version to take now, on the way to `target`.
    pub(super) fn next_version(
        &mut self,
        catalog: &Catalog,
        kubernetes: Option<&str>,
        target: &Candidate,
    ) -> Result<Candidate, Failure> {
        let (now, mut sightings) = (jiff::Timestamp::now(), Sightings::read(&self.status.sightings));
        let (install, rules, position) = (self.install, self.rules(), &self.upgrades.position);
        let choice = Question { install, catalog, kubernetes, rules, position, now }.choose(target, &mut sightings);
        self.status.sightings = sightings.into_status();
        let choice = choice?;
        if let Some(time) = choice.recheck_at {
            let wait = Duration::try_from(time.duration_since(now)).unwrap_or_default().min(LONGEST_WAIT);
            self.next = Next::After(if let Next::After(other) = self.next { wait.min(other) } else { wait });
        }
        self.upgrades.not_before = choice.not_before;
        self.upgrades.is_ruled_out |= choice.candidate.version != target.version;
        if let Some(outlook) = &mut self.upgrades.outlook {
            outlook.shortfall = choice.shortfall;
        }
        Ok(choice.candidate)
    }

    /// Call it last, as it reads the rest of the status. With no catalogue, what was known before stays.
    pub(super) fn report_upgrades(&mut self, app: Option<&App>, conditions: &mut Conditions) {
        if matches!(conditions.state, SyncState::Working(_)) && self.is_about_to_be_held(app) {
            conditions.state = SyncState::Succeeded(format!("Version {} is running", self.status.running_version));
        }
        conditions.extra.extend(self.upgrades.withdrawn.take());
        if let Some(outlook) = self.upgrades.outlook.take() {
            self.status.available = outlook.available(&self.status, conditions);
        }
    }

    /// While its App plans a new version that it will not apply, an install that nobody edited stays Ready.
    fn is_about_to_be_held(&self, app: Option<&App>) -> bool {
        let (summary, policy) = (&self.status.summary, &self.install.spec.change);
        let was_ready = summary.phase() == Some(Phase::ReconcileSucceeded)
            && summary.observed_generation == self.install.metadata.generation;
        let Some(app) = app.filter(|app| was_ready && app.metadata.deletion_timestamp.is_none()) else { return false };
        let is_applied = app.status.as_ref().and_then(|status| status.render.as_ref()).is_some_and(|it| it.applied);
        // A sync that waits for an object of the running version is no such case.
        let deploy = app.status.as_ref().and_then(|status| status.run.deploy.as_ref());
        let is_waiting = deploy.is_some_and(|deploy| deploy.finished == Some(false) && !deploy.step.stdout.is_empty());
        let calendar = || Calendar::of_app(app, &self.context.config().pipeline.defaults.upgrades);
        is_applied
            && !is_waiting
            && policy.approval != Some(Approval::Manual)
            && calendar().is_ok_and(|calendar| calendar.hold(jiff::Timestamp::now()).is_some())
    }
}
