//! Takes an install back to an earlier run: its version and its values, in one write.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::version::parse_loose;
use davit_api::{AppRun, AppSpec, InstallValues, KeyRef, PackageInstall, Revision, RunResult};
use davit_model::Reason;
use davit_model::revision::{self, Given, Source};
use kube::ResourceExt;

use super::values::Data;
use super::{Change, Request, fresh_suffix, values_prefix};
use crate::control::in_charge;
use crate::created::{self, fitted};
use crate::error::{Error, Result};
use crate::session::Session;
use crate::subject::Subject;

const DOWNGRADE_AT: &str = "davit.dev/downgrade-at-generation";
const VALUES_AS_OVERLAYS: &str = "ext.packaging.carvel.dev/ytt-data-values-overlays";
const OVERLAY_SECRET: &str = "ext.packaging.carvel.dev/ytt-paths-from-secret-name";
const HELM_VALUES_SECRET: &str = "ext.packaging.carvel.dev/helm-template-values-from-secret-name";

pub enum Destination {
    /// The newest run that succeeded with something other than what the install now asks for.
    Previous,
    Run(u32),
    /// With the values as they are.
    Version(String),
}

pub struct WayBack {
    pub change: Change,
    /// `None` if only the version goes back.
    pub run: Option<u32>,
    pub changes_values: bool,
    /// What the user would not expect.
    pub warnings: Vec<String>,
}

impl WayBack {
    /// What the install will ask for, if that is not what it does.
    pub fn new_constraints(&self) -> Option<&str> {
        let constraints = &self.change.install.spec.version_selection()?.constraints;
        (constraints != self.change.before.constraints()).then_some(constraints)
    }

    /// Follows the name of the install.
    pub fn summary(&self) -> String {
        let before = Some(self.change.before.constraints()).filter(|it| !it.is_empty()).unwrap_or("any version");
        let version = match self.new_constraints() {
            Some(version) => format!("pinned to {version}, in place of {before}"),
            None => format!("stays at {}", self.change.version()),
        };
        match self.run {
            Some(run) if self.changes_values => {
                format!("goes back to run {run}: {version}, and gets the values that it had")
            }
            Some(run) => format!("goes back to run {run}: {version}, with the same values"),
            None => format!("{version}, with the values as they are"),
        }
    }
}

impl Session {
    /// Writes nothing.
    pub async fn way_back(&self, subject: &Subject, destination: Destination) -> Result<WayBack> {
        let Some(install) = &subject.install else {
            return Err(Error::new(format!("{subject} has no PackageInstall, and so no version to go back to")));
        };
        if subject.is_being_deleted() {
            return Err(Error::new(format!("{subject} is being deleted")));
        }
        let mut way = match destination {
            Destination::Version(version) => self.pin(subject, &version).await?,
            Destination::Run(run) => match subject.revision(run)? {
                revision if revision.succeeded => self.restore(subject, revision).await?,
                _ => return Err(Error::new(format!("run {run} did not succeed, so there is nothing to go back to"))),
            },
            Destination::Previous => match self.previous(subject).await? {
                Some(revision) => self.restore(subject, revision).await?,
                None => {
                    let tried = install.status.as_ref().map_or("", |status| &status.last_attempted_version);
                    let version = earlier_version(subject.running_version(), tried, &self.runs(subject).await?);
                    let none = "has no earlier version or values that ran; name a version with --to";
                    let mut way =
                        self.pin(subject, &version.ok_or_else(|| Error::new(format!("{subject} {none}")))?).await?;
                    way.warnings
                        .push("the values that this version had are not on record, so the current ones stay".into());
                    way
                }
            },
        };
        if in_charge(subject).install.is_none() {
            way.warnings.push("its App is under manual control, so nothing goes back until that ends".into());
        }
        let change = &mut way.change;
        change.install.spec.change.rollback_from_run = revision::last_success(subject.revisions()).map(|last| last.run);
        // It may name the very step that this undoes, which would then be taken again with nobody asked.
        change.install.spec.change.approved_plan.clear();
        // The guard is lifted for the generation that this write makes, and for no other.
        let generation = change.install.metadata.generation.unwrap_or_default() + i64::from(change.changes_spec());
        change.install.annotations_mut().insert(DOWNGRADE_AT.to_owned(), generation.to_string());
        Ok(way)
    }

    pub async fn go_back(&self, WayBack { change, .. }: &WayBack, dry_run: bool) -> Result<()> {
        self.write(change, true).await?;
        if dry_run {
            return Ok(());
        }
        self.write(change, false).await?;
        if !change.changes_spec() {
            // The generation stays, so only a moment tells the old refusal from a new result.
            let moved = |now: Option<Subject>| {
                now.is_none_or(|now| now.reason() != Some(Reason::DowngradeRefused)).then_some(())
            };
            self.poll(&change.before, Duration::from_secs(10), moved).await?;
        }
        Ok(())
    }

    async fn previous<'a>(&self, subject: &'a Subject) -> Result<Option<&'a Revision>> {
        for revision in subject.revisions().iter().rev().filter(|revision| revision.succeeded) {
            if !asks_for(subject, revision)
                || !self.has_values(subject, &self.recorded_values(subject, revision).await?).await?
            {
                return Ok(Some(revision));
            }
        }
        Ok(None)
    }

    /// Whether the install now has values with the same effect.
    async fn has_values(&self, subject: &Subject, values: &[Given]) -> Result<bool> {
        let sources = subject.value_sources();
        // An install that is refused has not handed its values on to its App.
        let is_handed_on = |entry: &InstallValues| {
            let entry = InstallValues { template_steps: Vec::new(), ..entry.clone() };
            sources.iter().any(|source| source.entry == entry)
        };
        let is_current = subject.is_observed() && !subject.wanted_version().is_empty();
        let mut entries = subject.install.iter().flat_map(|install| &install.spec.values);
        if !is_current || sources.len() != values.len() || !entries.all(is_handed_on) {
            return Ok(false);
        }
        for (source, then) in sources.into_iter().zip(values) {
            if !self.read_source(&subject.namespace, source).await?.is_like(then) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn pin(&self, subject: &Subject, version: &str) -> Result<WayBack> {
        parse_loose(version).ok_or_else(|| Error::new(format!("{version:?} is not a version such as 1.2.3")))?;
        // A chart's versions keep their spelling.
        let version =
            Some(if subject.ref_name().is_empty() { version } else { version.trim_start_matches('v') }.to_owned());
        let change = self.prepare(&Request { name: subject.name.clone(), version, ..Request::default() }).await?;
        Ok(WayBack { change, run: None, changes_values: false, warnings: Vec::new() })
    }

    pub(crate) async fn restore(&self, subject: &Subject, revision: &Revision) -> Result<WayBack> {
        let mut way = self.pin(subject, &revision.package_version).await?;
        way.run = Some(revision.run);
        if asks_for(subject, revision) {
            // A range that selects this version stays a range.
            way.change.install.spec.version_selection_mut().constraints = subject.constraints().to_owned();
        }
        let values = self.recorded_values(subject, revision).await?;
        way.changes_values = !self.has_values(subject, &values).await?;
        if way.changes_values {
            let mut now = Vec::new();
            for then in &values {
                now.push(self.read_source(&subject.namespace, then.source.clone()).await?);
            }
            let template = way.change.package_template().cloned();
            let steps = template.as_ref().or(subject.app.as_ref().map(|app| &app.spec)).map(usual_step);
            let mut restorer = Restorer::new(&mut way.change.install, template.as_ref(), steps.flatten());
            values.iter().zip(&now).for_each(|(then, now)| restorer.restore(then, now));
            (way.change.new_values, way.warnings) = (restorer.copies, restorer.warnings);
        }
        Ok(way)
    }
}

fn asks_for(subject: &Subject, revision: &Revision) -> bool {
    subject.is_observed() && subject.wanted_version() == revision.package_version
}

/// The step that gets the values which name none.
fn usual_step(spec: &AppSpec) -> Option<u32> {
    (0..).zip(&spec.template).find(|(_, step)| step.ytt.is_some() || step.helm_template.is_some()).map(|(at, _)| at)
}

/// Gives an install the sources of values that it had. One whose content has changed is replaced by a copy of what it
/// held, since davit changes nothing that it did not create.
struct Restorer<'a> {
    install: &'a mut PackageInstall,
    /// What the Package reads by itself, and the install has no say in.
    packages_own: Vec<Source>,
    /// The annotations that name a Secret, and have yet to be found among the values.
    annotations: BTreeMap<String, String>,
    usual_step: Option<u32>,
    copies: Vec<(String, Data)>,
    warnings: Vec<String>,
}

impl<'a> Restorer<'a> {
    fn new(install: &'a mut PackageInstall, template: Option<&AppSpec>, usual_step: Option<u32>) -> Self {
        let names_secret =
            |key: &String, _: &mut String| key.starts_with(OVERLAY_SECRET) || key.starts_with(HELM_VALUES_SECRET);
        let annotations = install.annotations_mut().extract_if(.., names_secret).collect();
        install.spec.values.clear();
        let packages_own = template.map(revision::sources).unwrap_or_default();
        Self { install, packages_own, annotations, usual_step, copies: Vec::new(), warnings: Vec::new() }
    }

    fn restore(&mut self, then: &Given, now: &Given) {
        let Source { step, is_overlay, entry } = &then.source;
        let holder = then.source.reference().map(|(reference, _)| reference.to_string()).unwrap_or_default();
        if let Some(at) = self.packages_own.iter().position(|own| *own == then.source) {
            self.packages_own.remove(at);
            let warning = format!("the package itself reads {holder}, which has changed since and is not restored");
            return self.warnings.extend((then != now).then_some(warning));
        }
        let named = entry.secret_ref.as_ref().filter(|secret| secret.key.is_empty()).map(|secret| &secret.name);
        let family = if *is_overlay { OVERLAY_SECRET } else { HELM_VALUES_SECRET };
        let mut annotation = self
            .annotations
            .iter()
            .find(|(key, name)| key.starts_with(family) && Some(*name) == named)
            .map(|(key, _)| key.clone());
        if *is_overlay && annotation.is_none() && !self.install.annotations().contains_key(VALUES_AS_OVERLAYS) {
            annotation = Some(format!("{OVERLAY_SECRET}.restored-{:03}", self.install.annotations().len()));
        }
        let mut entry = entry.clone();
        // An annotation can name only a whole Secret.
        if then != now || annotation.is_some() && named.is_none() {
            let name = self.copy(then, now.files.is_none(), &holder);
            entry = InstallValues { secret_ref: Some(KeyRef { name, key: String::new() }), ..InstallValues::default() };
        }
        match annotation.zip(entry.secret_ref.clone()) {
            Some((key, secret)) => {
                self.annotations.remove(&key);
                self.install.annotations_mut().insert(key, secret.name);
            }
            None => {
                entry.template_steps.extend(Some(*step).filter(|step| Some(*step) != self.usual_step));
                self.install.spec.values.push(entry);
            }
        }
    }

    /// Returns the name of the Secret that will hold what `then` held.
    fn copy(&mut self, then: &Given, is_gone: bool, holder: &str) -> String {
        let data: Data = then.files.iter().flatten().map(|(key, file)| (key.clone(), file.0.clone())).collect();
        let (install, entry) = (self.install.name_any(), &then.source.entry);
        let (prefix, suffix) = (values_prefix(&install), fresh_suffix(self.copies.len()));
        let secret = entry.secret_ref.as_ref().filter(|secret| secret.key.is_empty());
        let own = secret.filter(|secret| secret.name.strip_prefix(&prefix).is_some_and(created::is_short_digest));
        // Later commands lay their values over what has this prefix, and leave any other Secret as it is.
        let name = match own {
            Some(secret) if is_gone => secret.name.clone(),
            Some(_) => format!("{prefix}{suffix}"),
            None => format!("{}-restored-{suffix}", fitted(install, 230)),
        };
        if own.is_none() || !is_gone {
            let fate = if is_gone { "is gone" } else { "has changed since and stays as it is" };
            self.warnings
                .push(format!("{holder} {fate}; the install now reads its earlier content from Secret {name}"));
        }
        if self.copies.iter().all(|(other, _)| *other != name) {
            self.copies.push((name.clone(), data));
        }
        name
    }
}

/// For an App that has kept no revision yet. After an upgrade that did not succeed, that is the running version.
/// `runs` come oldest first.
fn earlier_version(running: &str, tried: &str, runs: &[AppRun]) -> Option<String> {
    let succeeded =
        |run: &&AppRun| run.status.as_ref().is_some_and(|status| status.result == Some(RunResult::Succeeded));
    let ran = runs.iter().rev().filter(succeeded).map(|run| run.spec.package_version.as_str());
    let tried = parse_loose(tried)?;
    [running].into_iter().chain(ran).find(|version| parse_loose(version).is_some_and(|it| it < tried)).map(Into::into)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn with_no_revision_the_way_back_skips_failures_and_never_leads_forward() {
        let run = |(version, result): (&str, &str)| {
            let run = json!({"metadata": {}, "spec": {"packageVersion": version}, "status": {"result": result}});
            serde_json::from_value(run).unwrap()
        };
        let runs = [("1.0.0", "Succeeded"), ("2.0.0", "Failed"), ("3.0.0", "Succeeded")].map(run);
        assert_eq!(earlier_version("3.0.0", "3.0.0", &runs).unwrap(), "1.0.0");
        assert_eq!(earlier_version("3.0.0", "4.0.0", &[]).unwrap(), "3.0.0");
        assert_eq!(earlier_version("1.0.0", "1.0.0", &runs), None);
    }

    fn given(step: u32, is_overlay: bool, secret: &str, text: &str) -> Given {
        let entry = serde_json::from_value(json!({"secretRef": {"name": secret}})).unwrap();
        let files = [("v.yml".to_owned(), ByteString(text.into()))].into();
        Given { source: Source { step, is_overlay, entry }, files: Some(files) }
    }

    #[test]
    fn each_source_goes_back_to_where_it_came_from() {
        let annotations = json!({OVERLAY_SECRET: "overlay", HELM_VALUES_SECRET: "added-since"});
        let install =
            json!({"metadata": {"name": "web", "annotations": annotations}, "spec": {"values": [{"inline": {}}]}});
        let mut install: PackageInstall = serde_json::from_value(install).unwrap();
        let template = json!({"template": [{"ytt": {"valuesFrom": [{"secretRef": {"name": "authors"}}]}}]});
        let template = serde_json::from_value(template).unwrap();
        let mut restorer = Restorer::new(&mut install, Some(&template), Some(0));
        for (step, is_overlay, secret, now) in [
            (0, true, "overlay", "new"),
            (0, false, "authors", "new"),
            (0, false, "same", "old"),
            (1, false, "edited", "new"),
        ] {
            restorer.restore(&given(step, is_overlay, secret, "old"), &given(step, is_overlay, secret, now));
        }
        let Restorer { copies, warnings, .. } = restorer;
        assert!(copies.iter().all(|(name, data)| name.starts_with("web-restored-") && data["v.yml"] == b"old"));
        assert_eq!(json!(install.annotations()), json!({OVERLAY_SECRET: copies[0].0}));
        let expected: Value =
            json!([{"secretRef": {"name": "same"}}, {"secretRef": {"name": copies[1].0}, "templateSteps": [1]}]);
        assert_eq!((json!(install.spec.values), warnings.len()), (expected, 3));
    }
}
