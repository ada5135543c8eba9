//! All there is to say about one install.

use davit_api::{Approval, Condition, OnFailure, PendingPlan, Rollback, RunStatus, Source, StepStatus, Timestamp};
use davit_model::defaults::option_name;
use davit_pipeline::Pipeline;
use serde::Serialize;

use crate::error::Result;
use crate::session::Session;
use crate::subject::{InstallState, Subject};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub constraints: String,
    pub running_version: String,
    pub wanted_version: String,
    pub state: InstallState,
    pub reason: String,
    pub message: String,
    /// The last failure in full.
    pub error: String,
    pub paused: bool,
    pub created_at: Option<Timestamp>,
    /// The conditions that tell of drift, bad values or a held-back version.
    #[serde(rename = "remarks")]
    pub extra_conditions: Vec<Condition>,
    pub pending_plan: Option<PendingPlan>,
    pub available: Option<davit_api::Available>,
    pub rollback: Option<Rollback>,
    /// Where the values come from, in order.
    pub values: Vec<String>,
    /// What looks wrong with them, though the schema allows it.
    pub values_hints: Vec<String>,
    pub steps: Vec<Step>,
    pub settings: Vec<Setting>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub name: &'static str,
    /// `None` while it is under way.
    pub succeeded: Option<bool>,
    pub started_at: Option<Timestamp>,
    /// Its error, or else the gist of what it reported.
    pub detail: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub chosen_by: &'static str,
}

pub(crate) fn steps(subject: &Subject) -> Vec<Step> {
    subject.app_status().map(|status| steps_of(&status.run)).unwrap_or_default()
}

/// Of the last run. Those after a failed one are left from an earlier run, and so are not listed.
pub(crate) fn steps_of(run: &RunStatus) -> Vec<Step> {
    let step = |name, status: &StepStatus, has_ended: bool| {
        let warning = status.stderr.lines().next().unwrap_or_default();
        let detail = [&status.error, &status.summary, warning].into_iter().find(|text| !text.is_empty());
        Step {
            name,
            succeeded: has_ended.then(|| status.exit_code.unwrap_or_default() == 0),
            started_at: status.started_at.clone(),
            detail: detail.unwrap_or_default().to_owned(),
        }
    };
    let fetch = run.fetch.iter().map(|it| step("fetch", it, true));
    let template = run.template.iter().map(|it| step("template", it, true));
    let deploy = run.deploy.iter().map(|it| step("deploy", &it.step, it.finished != Some(false)));
    let mut steps: Vec<_> = fetch.chain(template).chain(deploy).collect();
    steps.truncate(steps.iter().position(|step| step.succeeded == Some(false)).map_or(usize::MAX, |failed| failed + 1));
    steps
}

fn values(subject: &Subject) -> Vec<String> {
    let entries = subject.install.iter().flat_map(|install| &install.spec.values);
    let describe = |entry: &davit_api::InstallValues| match (&entry.secret_ref, &entry.config_map_ref) {
        (Some(secret), _) => format!("Secret {}", secret.name),
        (_, Some(map)) => format!("ConfigMap {}", map.name),
        _ => "inline".to_owned(),
    };
    entries.map(describe).collect()
}

impl Subject {
    /// Without the settings, which [`Session::status`] adds.
    pub fn status(&self) -> Status {
        Status {
            kind: self.kind(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            package: self.package().into(),
            constraints: self.constraints().into(),
            running_version: self.running_version().into(),
            wanted_version: self.wanted_version().into(),
            state: self.state(),
            reason: self.reason_as_shown().into(),
            message: self.message().into(),
            error: self.error().into(),
            paused: self.is_paused(),
            created_at: self.meta().and_then(|meta| meta.creation_timestamp.as_ref()).map(|time| time.0.into()),
            extra_conditions: self.remarks().cloned().collect(),
            pending_plan: self.pending_plan().cloned(),
            available: self.available().cloned(),
            rollback: self.app_status().and_then(|status| status.rollback.clone()),
            values: values(self),
            values_hints: self.values_hints().map(Into::into).collect(),
            steps: steps(self),
            settings: Vec::new(),
        }
    }
}

impl Session {
    pub async fn status(&self, subject: &Subject) -> Result<Status> {
        self.status_under(&self.pipeline().await?, subject).await
    }

    pub async fn statuses(&self, subjects: &[Subject]) -> Result<Vec<Status>> {
        let pipeline = self.pipeline().await?;
        futures::future::try_join_all(subjects.iter().map(|subject| self.status_under(&pipeline, subject))).await
    }

    async fn status_under(&self, pipeline: &Pipeline, subject: &Subject) -> Result<Status> {
        Ok(Status { settings: self.settings(pipeline, subject).await?, ..subject.status() })
    }

    /// The App holds what the consumer and the author chose. Without one, nothing is in force.
    async fn settings(&self, pipeline: &Pipeline, subject: &Subject) -> Result<Vec<Setting>> {
        let Some(spec) = subject.app.as_ref().map(|app| &app.spec) else { return Ok(Vec::new()) };
        let setup = self.setup().await?;
        let (settings, consumer) = (&setup.settings, if subject.install.is_some() { "install" } else { "app" });
        let controller = if setup.is_known { "controller" } else { "controller (assumed)" };
        let mut list = Vec::new();
        let mut add = |name: &str, own: Option<String>, (fallback, chooser): (String, &'static str)| {
            let (value, chosen_by) = own.map_or((fallback, chooser), |value| (value, consumer));
            list.push(Setting { name: name.to_owned(), value, chosen_by });
        };
        let word = |value: &dyn std::fmt::Debug| format!("{value:?}");
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());

        match spec.cluster.as_ref().and_then(|it| it.kubeconfig_secret_ref.as_ref()) {
            Some(secret) if spec.service_account_name.is_empty() => {
                add("cluster", Some(format!("Secret {}", secret.name)), Default::default());
                add("defaultNamespace", given(&spec.default_namespace), ("that of the cluster".into(), "default"));
            }
            _ => {
                add("serviceAccountName", given(&spec.service_account_name), (String::new(), "nobody"));
                add("defaultNamespace", given(&spec.default_namespace), (subject.namespace.clone(), "default"));
            }
        }
        add("syncPeriod", None, sync_period(subject, pipeline, controller));
        add("driftPolicy", spec.drift_policy.map(|it| word(&it)), (word(&settings.defaults.drift_policy), controller));
        add("onFailure", spec.change.on_failure.map(|it| word(&it)), (word(&OnFailure::Retry), "default"));
        add("approval", spec.change.approval.map(|it| word(&it)), (word(&Approval::Automatic), "default"));
        let validation = (word(&settings.defaults.values_validation), controller);
        add("valuesValidation", spec.values_validation.map(|it| word(&it)), validation);
        add(
            "managedBy",
            spec.managed_by.clone(),
            (settings.defaults.managed_by.clone().unwrap_or("davit".into()), controller),
        );
        let ttl = spec.change.run_template.as_ref().and_then(|template| template.ttl_after_completed.as_ref());
        add(
            "runTemplate.ttlAfterCompleted",
            ttl.map(ToString::to_string),
            (settings.defaults.run_ttl.to_string(), controller),
        );
        add("noopDelete", spec.noop_delete.then(|| "true".into()), ("false".into(), "default"));

        let in_app = spec.deploy.first().and_then(|step| step.kapp.as_ref()).map_or(&[][..], |kapp| &kapp.raw_options);
        let in_install = subject.install.as_ref().map(|install| {
            install
                .spec
                .deploy
                .as_ref()
                .and_then(|deploy| deploy.kapp.as_ref())
                .map_or(&[][..], |kapp| &kapp.raw_options)
        });
        for option in pipeline.defaults.delivery(spec).map(|it| it.kapp.raw_options).unwrap_or_default() {
            let chooser = match in_install {
                _ if !in_app.contains(&option) => controller,
                Some(own) if !own.contains(&option) => "package",
                _ => consumer,
            };
            let value = option.split_once('=').map_or("true", |(_, value)| value);
            add(option_name(&option), None, (value.to_owned(), chooser));
        }
        Ok(list)
    }
}

fn sync_period(subject: &Subject, pipeline: &Pipeline, controller: &'static str) -> (String, &'static str) {
    let chosen = subject.install.as_ref().and_then(|install| install.status.as_ref()?.sync_period.as_ref());
    let Some(chosen) = chosen else {
        let spec = subject.app.as_ref().map(|app| app.spec.clone()).unwrap_or_default();
        let period = davit_api::GoDuration::from(pipeline.defaults.app_sync_period(&spec));
        let is_own = spec.sync_period.is_some_and(|own| own.get() == period.get());
        return (period.to_string(), if is_own { "app" } else { controller });
    };
    let value = chosen.value.as_ref().map(ToString::to_string).unwrap_or_default();
    match (&chosen.raised_from, chosen.source) {
        (Some(asked), _) => (format!("{value} (raised from {asked})"), "controller"),
        (_, Some(Source::PackageInstall)) => (value, "install"),
        (_, Some(Source::Package)) => (value, "package"),
        _ => (value, "controller"),
    }
}
