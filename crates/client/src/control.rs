//! Small changes to an install: pause, resume, kick, approve and roll back.

use std::time::Duration;

use davit_api::version::{parse_loose, parse_tag};
use davit_api::{AppRun, RunResult};
use davit_model::Reason;
use kube::ResourceExt;
use serde_json::json;

use crate::error::{Error, Result};
use crate::session::Session;
use crate::subject::Subject;

const DOWNGRADE_AT: &str = "davit.dev/downgrade-at-generation";
const MANUALLY_CONTROLLED: &str = "ext.packaging.carvel.dev/manually-controlled";

impl Session {
    pub async fn pause(&self, subject: &Subject, dry_run: bool) -> Result<()> {
        self.change(&in_charge(subject), &json!({"spec": {"paused": true}}), dry_run).await
    }

    /// Also ends a cancel.
    pub async fn resume(&self, subject: &Subject, dry_run: bool) -> Result<()> {
        self.change(&in_charge(subject), &json!({"spec": {"paused": null, "canceled": null}}), dry_run).await
    }

    /// Starts a run now: pauses, waits until the App shows that, and resumes, also if `stop` comes first.
    pub async fn kick(&self, subject: &Subject, patience: Duration, stop: impl Future<Output = ()>) -> Result<()> {
        if in_charge(subject).is_paused() {
            return Err(Error::new(format!("{subject} is paused; `davit resume` starts a run")));
        }
        let shows_pause = |subject: &Subject| {
            subject.is_observed() && subject.summary().is_some_and(|summary| summary.condition("Paused").is_some())
        };
        let seen = |now: Option<Subject>| {
            let Some(now) = now.as_ref().map(in_charge) else { return Some(()) };
            let app = Subject { install: None, ..now.clone() };
            // An App of that name that is someone else's never hears of the pause.
            (shows_pause(&now) && (!app.is_paused() || shows_pause(&app))).then_some(())
        };
        let paused = async {
            self.pause(subject, false).await?;
            self.poll(subject, patience, seen)
                .await?
                .ok_or_else(|| Error::new("the controller did not answer; is it running?"))
        };
        let paused = tokio::select! {
            biased;
            () = stop => Err(Error::new("interrupted")),
            result = paused => result,
        };
        let resumed = self.change(&in_charge(subject), &json!({"spec": {"paused": null}}), false).await;
        paused.and(resumed.map_err(|error| Error::new(format!("{error}; it stays paused until `davit resume`"))))
    }

    /// The controller applies the plan only while it is the pending one.
    pub async fn approve(&self, subject: &Subject, digest: &str, dry_run: bool) -> Result<()> {
        self.change(&in_charge(subject), &json!({"spec": {"approvedPlan": digest}}), dry_run).await
    }

    /// `version`, or else the last one that ran before the one last tried, if it can still be installed.
    pub async fn rollback_version(&self, subject: &Subject, version: Option<&str>) -> Result<String> {
        let Some(install) = &subject.install else {
            return Err(Error::new(format!("{subject} has no PackageInstall, and so no version to go back to")));
        };
        let tried = install.status.as_ref().map_or("", |status| &status.last_attempted_version);
        let version = match version {
            Some(version) => version.to_owned(),
            None => earlier_version(subject.running_version(), tried, &self.runs(subject).await?).ok_or_else(|| {
                Error::new(format!("the history of {subject} has no earlier version that ran; name one with --to"))
            })?,
        };
        if install.spec.chart.is_some() {
            parse_loose(&version).ok_or_else(|| Error::new(format!("{version:?} is not a version such as 1.2.3")))?;
            let mut pinned = install.clone();
            pinned.spec.version_selection_mut().constraints.clone_from(&version);
            let found = self.choose_chart(&mut pinned, subject, false).await?;
            return Ok(found.map_or(version, |package| package.spec.version.clone()));
        }
        let parsed =
            parse_tag(&version).ok_or_else(|| Error::new(format!("{version:?} is not a version such as 1.2.3")))?;
        let version = parsed.to_string();
        let catalog = self.catalog(Some(subject.package())).await?;
        if catalog.unreadable.is_none() {
            let mut pinned = install.clone();
            pinned.spec.package_ref.get_or_insert_default().version_selection.get_or_insert_default().constraints =
                version.clone();
            self.select(&pinned, &catalog.packages(), &catalog.namespaces).await?;
        }
        Ok(version)
    }

    /// Lifts the downgrade guard for the generation that this makes, and for no other.
    pub async fn pin(&self, subject: &Subject, version: &str, dry_run: bool) -> Result<()> {
        let generation = subject.meta().and_then(|meta| meta.generation).unwrap_or_default()
            + i64::from(subject.constraints() != version);
        let source = if subject.ref_name().is_empty() { "chart" } else { "packageRef" };
        let patch = json!({
            "metadata": {"annotations": {DOWNGRADE_AT: generation.to_string()}},
            "spec": {source: {"versionSelection": {"constraints": version}}},
        });
        let write = async |version| {
            let mut patch = patch.clone();
            patch["metadata"]["resourceVersion"] = version;
            self.change(subject, &patch, dry_run).await
        };
        self.as_seen(subject, write).await?;
        if !dry_run && subject.constraints() == version {
            // The generation stays, so only a moment tells the old refusal from a new result.
            let moved = |now: Option<Subject>| {
                now.is_none_or(|now| now.reason() != Some(Reason::DowngradeRefused)).then_some(())
            };
            self.poll(subject, Duration::from_secs(10), moved).await?;
        }
        Ok(())
    }
}

/// An App under manual control no longer hears from its install.
fn in_charge(subject: &Subject) -> Subject {
    let is_manual = subject.app.as_ref().is_some_and(|app| app.annotations().contains_key(MANUALLY_CONTROLLED));
    Subject { install: subject.install.clone().filter(|_| !is_manual), ..subject.clone() }
}

/// After an upgrade that did not succeed, that is the running version. `runs` come oldest first.
fn earlier_version(running: &str, tried: &str, runs: &[AppRun]) -> Option<String> {
    let succeeded =
        |run: &&AppRun| run.status.as_ref().is_some_and(|status| status.result == Some(RunResult::Succeeded));
    let ran = runs.iter().rev().filter(succeeded).map(|run| run.spec.package_version.as_str());
    let tried = parse_loose(tried)?;
    [running].into_iter().chain(ran).find(|version| parse_loose(version).is_some_and(|it| it < tried)).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_back_skips_failures_and_never_leads_forward() {
        let run = |(version, result): (&str, &str)| {
            let run = json!({"metadata": {}, "spec": {"packageVersion": version}, "status": {"result": result}});
            serde_json::from_value(run).unwrap()
        };
        let runs = [("1.0.0", "Succeeded"), ("2.0.0", "Failed"), ("3.0.0", "Succeeded")].map(run);
        assert_eq!(earlier_version("3.0.0", "3.0.0", &runs).unwrap(), "1.0.0");
        assert_eq!(earlier_version("3.0.0", "4.0.0", &[]).unwrap(), "3.0.0");
        assert_eq!(earlier_version("1.0.0", "1.0.0", &runs), None);
    }
}
