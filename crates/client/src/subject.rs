//! What a command acts on: an install with its App, or an App that has none.

use std::collections::BTreeMap;
use std::fmt;

use davit_api::{
    App, AppStatus, Available, ChangePolicy, Condition, HookEvent, Obstacle, PackageInstall, PendingPlan, Phase,
    Summary,
};
use davit_model::Reason;
use davit_model::conditions::{CHANGE_HELD, PAUSED, READY, STALLED, VALUES_VALID};
use kube::ResourceExt;
use kube::api::{ListParams, ObjectMeta};
use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, Result, Tolerate};
use crate::session::Session;

#[derive(Clone, Debug)]
pub struct Subject {
    pub namespace: String,
    pub name: String,
    pub install: Option<PackageInstall>,
    pub app: Option<App>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum InstallState {
    /// The controller has yet to see the current spec.
    #[default]
    Pending,
    Working,
    Waiting,
    Ready,
    Failed,
    Deleting,
}

/// `summary` is one that is about the current spec.
pub(crate) fn state_of(summary: Option<&Summary>, is_being_deleted: bool) -> InstallState {
    let reason = summary.and_then(|summary| Reason::named(&summary.condition(READY)?.reason));
    match summary.and_then(Summary::phase) {
        Some(Phase::ReconcileFailed | Phase::DeleteFailed) => InstallState::Failed,
        _ if is_being_deleted => InstallState::Deleting,
        None => InstallState::Pending,
        Some(Phase::ReconcileSucceeded) => InstallState::Ready,
        Some(Phase::Deleting) => InstallState::Deleting,
        Some(Phase::Reconciling) if reason.is_none() => InstallState::Working,
        Some(Phase::Reconciling) => InstallState::Waiting,
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind(), self.namespace, self.name)
    }
}

impl Subject {
    pub fn kind(&self) -> &'static str {
        if self.install.is_some() { "PackageInstall" } else { "App" }
    }

    pub(crate) fn meta(&self) -> Option<&ObjectMeta> {
        self.install.as_ref().map(|install| &install.metadata).or(self.app.as_ref().map(|app| &app.metadata))
    }

    pub(crate) fn app_status(&self) -> Option<&AppStatus> {
        self.app.as_ref()?.status.as_ref()
    }

    pub(crate) fn summary(&self) -> Option<&Summary> {
        match &self.install {
            Some(install) => Some(&install.status.as_ref()?.summary),
            None => Some(&self.app_status()?.run.summary),
        }
    }

    pub(crate) fn policy(&self) -> Option<&ChangePolicy> {
        self.install.as_ref().map(|install| &install.spec.change).or(self.app.as_ref().map(|app| &app.spec.change))
    }

    /// The name of its package or chart.
    pub fn package(&self) -> &str {
        self.install.as_ref().map_or("", |install| install.spec.source_name())
    }

    /// Empty for a chart, which meets no package dependency.
    pub(crate) fn ref_name(&self) -> &str {
        self.install.as_ref().and_then(|install| install.spec.package_ref.as_ref()).map_or("", |it| &it.ref_name)
    }

    pub fn constraints(&self) -> &str {
        let selection = self.install.as_ref().and_then(|install| install.spec.version_selection());
        selection.map_or("", |selection| &selection.constraints)
    }

    pub fn running_version(&self) -> &str {
        self.install.as_ref().and_then(|install| install.status.as_ref()).map_or("", |status| &status.running_version)
    }

    pub fn wanted_version(&self) -> &str {
        self.install.as_ref().and_then(|install| install.status.as_ref()).map_or("", |status| &status.version)
    }

    /// How many hooks the render in force has for `event`.
    pub fn hook_count(&self, event: HookEvent) -> u32 {
        self.app_status().and_then(|status| status.render.as_ref()).map_or(0, |render| render.hook_count(event))
    }

    pub fn is_being_deleted(&self) -> bool {
        self.meta().is_some_and(|meta| meta.deletion_timestamp.is_some())
    }

    pub fn is_paused(&self) -> bool {
        match &self.install {
            Some(install) => install.spec.paused || install.spec.canceled,
            None => self.app.as_ref().is_some_and(|app| app.spec.paused || app.spec.canceled),
        }
    }

    /// Only one that was made for the current spec.
    pub fn pending_plan(&self) -> Option<&PendingPlan> {
        let plan = match &self.install {
            Some(install) => &install.status.as_ref()?.pending_plan,
            None => &self.app_status()?.pending_plan,
        };
        plan.as_ref().filter(|_| self.is_observed())
    }

    pub(crate) fn is_observed(&self) -> bool {
        self.summary().is_some_and(|summary| summary.observed_generation == self.meta().and_then(|it| it.generation))
    }

    pub fn state(&self) -> InstallState {
        state_of(self.summary().filter(|_| self.is_observed()), self.is_being_deleted())
    }

    /// Why it fails or waits, if it does.
    pub fn reason(&self) -> Option<Reason> {
        Reason::named(self.reason_as_shown())
    }

    /// Also names a phase, or a reason that only a later release knows.
    pub fn reason_as_shown(&self) -> &str {
        let ready = self.summary().filter(|_| self.is_observed()).and_then(|summary| summary.condition("Ready"));
        ready.map_or("", |ready| &ready.reason)
    }

    /// The state in one line.
    pub fn message(&self) -> &str {
        let Some(summary) = self.summary().filter(|_| self.is_observed()) else {
            return "waiting for the controller to see it";
        };
        summary.condition("Ready").map_or(&summary.friendly_description, |ready| &ready.message)
    }

    /// The conditions that are there only while they have something to say, such as `Drifted`.
    pub fn remarks(&self) -> impl Iterator<Item = &Condition> {
        // The first is Carvel's.
        let conditions = self.summary().into_iter().flat_map(|summary| summary.conditions.iter().skip(1));
        conditions.filter(|it| ![READY, PAUSED, STALLED].contains(&it.kind.as_str()))
    }

    /// What the last render doubted about the values, short of what breaks the schema.
    pub(crate) fn values_hints(&self) -> impl Iterator<Item = &str> {
        let log = self.app_status().and_then(|status| status.run.template.as_ref()).map_or("", |step| &step.stderr);
        log.lines().filter_map(|line| line.strip_prefix(davit_template::VALUES_TAG))
    }

    /// A line for each thing that someone who has just changed it should hear of.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings_of(self.remarks())
    }

    /// For where the pending plan is shown, which says itself what holds it.
    pub fn warnings_beside_plan(&self) -> Vec<String> {
        self.warnings_of(self.remarks().filter(|it| it.kind != CHANGE_HELD))
    }

    fn warnings_of<'a>(&self, remarks: impl Iterator<Item = &'a Condition>) -> Vec<String> {
        let remark = |it: &Condition| match it.kind.as_str() {
            VALUES_VALID => format!("the values break the schema: {}", it.message),
            kind => format!("{kind}: {}", it.message),
        };
        // These leave the install Ready on another version than its constraints select.
        let short = self.available().filter(|it| matches!(it.reason, Some(Obstacle::MinimumAge | Obstacle::NoPath)));
        let short = short.map(|it| it.message.clone());
        remarks.map(remark).chain(self.values_hints().map(Into::into)).chain(short).collect()
    }

    pub(crate) fn available(&self) -> Option<&Available> {
        self.install.as_ref()?.status.as_ref()?.available.as_ref()
    }

    /// The last failure in full.
    pub fn error(&self) -> &str {
        self.summary().filter(|_| self.is_observed()).map_or("", |summary| &summary.useful_error_message)
    }
}

impl Session {
    pub async fn subject(&self, name: &str) -> Result<Subject> {
        let missing = || Error::new(format!("no PackageInstall or App named {name} in namespace {}", self.namespace));
        self.find(&self.namespace, name).await?.ok_or_else(missing)
    }

    pub async fn find(&self, namespace: &str, name: &str) -> Result<Option<Subject>> {
        let (install, app) = futures::join!(self.get(namespace, name), self.get(namespace, name));
        let subject = Subject { namespace: namespace.into(), name: name.into(), install: install?, app: app? };
        Ok(subject.meta().is_some().then_some(subject))
    }

    /// As [`Self::find`], for a user who may read only installs or only Apps. An install's App is not found alone, as
    /// the install would undo any change to it.
    pub async fn find_within_reach(&self, namespace: &str, name: &str) -> Result<Option<Subject>> {
        let stands_alone = |app: &App| app.owner_references().iter().all(|owner| owner.kind != "PackageInstall");
        let (install, app) = match futures::join!(self.get(namespace, name), self.get(namespace, name)) {
            (Ok(Some(install)), app) => (Some(install), app.unless(&[403])?.flatten()),
            (install, Ok(Some(app))) if stands_alone(&app) => (install.unless(&[403])?.flatten(), Some(app)),
            (install, app) => (install?, app?),
        };
        let subject = Subject { namespace: namespace.into(), name: name.into(), install, app };
        Ok(subject.meta().is_some().then_some(subject))
    }

    /// By namespace and name.
    pub async fn subjects(&self, all_namespaces: bool) -> Result<Vec<Subject>> {
        let namespace = (!all_namespaces).then_some(self.namespace.as_str());
        let mut pairs = BTreeMap::<_, (Option<PackageInstall>, Option<App>)>::new();
        for install in self.list::<PackageInstall>(namespace, ListParams::default()).await? {
            let pair = pairs.entry((install.namespace(), install.name_any())).or_default();
            pair.0 = Some(install);
        }
        for app in self.list::<App>(namespace, ListParams::default()).await? {
            let pair = pairs.entry((app.namespace(), app.name_any())).or_default();
            pair.1 = Some(app);
        }
        let subject = |((namespace, name), (install, app)): ((Option<String>, _), _)| Subject {
            namespace: namespace.unwrap_or_default(),
            name,
            install,
            app,
        };
        Ok(pairs.into_iter().map(subject).collect())
    }

    /// Where the user may not list the whole cluster, this gives those of the namespace, and a warning.
    pub async fn subjects_within_reach(&self, all_namespaces: bool) -> Result<(Vec<Subject>, Option<String>)> {
        if all_namespaces && let Some(all) = self.subjects(true).await.unless(&[403])? {
            return Ok((all, None));
        }
        let warning =
            format!("you may not list the installs of the cluster, so only namespace {} is shown", self.namespace);
        Ok((self.subjects(false).await?, all_namespaces.then_some(warning)))
    }

    /// Patches the install, or else the App.
    pub(crate) async fn change(&self, subject: &Subject, patch: &Value, dry_run: bool) -> Result<()> {
        let Subject { namespace, name, install, .. } = subject;
        match install {
            Some(_) => self.merge::<PackageInstall>(namespace, name, patch, dry_run).await.map(drop),
            None => self.merge::<App>(namespace, name, patch, dry_run).await.map(drop),
        }
    }

    /// Gives `write` the resource version, for as long as the generation is `subject`'s. A new status is no obstacle.
    pub(crate) async fn as_seen(&self, subject: &Subject, write: impl AsyncFn(Value) -> Result<()>) -> Result<()> {
        const TRIES: usize = 10;
        let identity = |subject: &Subject| subject.meta().map(|meta| (meta.uid.clone(), meta.generation));
        for _ in 0..TRIES {
            let now = self.find(&subject.namespace, &subject.name).await?;
            let Some(now) = now.filter(|now| identity(now) == identity(subject)) else { break };
            match write(now.meta().and_then(|meta| meta.resource_version.clone()).into()).await {
                Err(error) if error.is(409) => {}
                result => return result,
            }
        }
        Err(Error::new(format!("someone else changed {subject} meanwhile; run the command again")))
    }
}
