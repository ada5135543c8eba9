//! An App's recorded runs, and the output that it keeps in Secrets.

use davit_api::{AppRun, PendingPlan, Reference, Revision};
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;

use crate::error::{Error, Result, Tolerate};
use crate::session::Session;
use crate::subject::Subject;

#[derive(Default, Serialize)]
pub struct RunOutput {
    pub log: String,
    pub diff: String,
    /// Why both are empty, if the user may not see them.
    pub hidden: Option<String>,
}

/// The number that ends a run's name.
pub fn run_number(run: &AppRun) -> u32 {
    davit_model::revision::run_number(&run.name_any())
}

impl Subject {
    /// The revisions that have outlasted their runs, oldest first.
    pub fn expired_revisions(&self, runs: &[AppRun]) -> Vec<&Revision> {
        let is_listed = |it: &&Revision| runs.iter().any(|run| (it.run..=it.last_run).contains(&run_number(run)));
        let mut expired: Vec<_> = self.revisions().iter().filter(|it| !is_listed(it)).collect();
        expired.dedup_by_key(|it| it.run);
        expired
    }
}

impl Session {
    /// Oldest first.
    pub async fn runs(&self, subject: &Subject) -> Result<Vec<AppRun>> {
        let Some(uid) = subject.app.as_ref().and_then(ResourceExt::uid) else { return Ok(Vec::new()) };
        let params = ListParams::default().fields(&format!("spec.appName={}", subject.name));
        let mut runs = self.list::<AppRun>(Some(&subject.namespace), params).await?;
        runs.retain(|run| run.owner_references().iter().any(|owner| owner.uid == uid));
        runs.sort_by_cached_key(run_number);
        Ok(runs)
    }

    /// The diff of a pending plan with its values. `None` if the caller may not read it, or a newer plan replaced it.
    pub async fn full_diff(&self, subject: &Subject, plan: &PendingPlan) -> Result<Option<String>> {
        if plan.diff_secret_name.is_empty() {
            return Ok(Some(plan.diff.clone()));
        }
        let secret = Reference::Secret(plan.diff_secret_name.clone());
        let content = self.content(&subject.namespace, &secret).await.unless(&[403])?.flatten();
        let current = content.filter(|it| it.data.get("digest").is_some_and(|digest| digest == plan.digest.as_bytes()));
        Ok(current.and_then(|content| Some(String::from_utf8_lossy(content.data.get("diff")?).into_owned())))
    }

    pub async fn run_output(&self, run: &AppRun) -> Result<RunOutput> {
        let name = run.status.as_ref().map_or("", |status| &status.output_secret_name);
        if name.is_empty() {
            return Ok(RunOutput::default());
        }
        let content = self.content(&run.namespace().unwrap_or_default(), &Reference::Secret(name.into())).await;
        let Some(content) = content.unless(&[403])? else {
            return Ok(RunOutput { hidden: Some(format!("you may not read Secret {name}")), ..RunOutput::default() });
        };
        let content = content.ok_or_else(|| Error::new(format!("Secret {name}, with the run's output, is gone")))?;
        let text = |key| content.data.get(key).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Ok(RunOutput { log: text("log").unwrap_or_default(), diff: text("diff").unwrap_or_default(), hidden: None })
    }
}
