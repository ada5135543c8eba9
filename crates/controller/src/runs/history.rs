//! The AppRuns of one App, named `<app>-<number>`.

use std::sync::Arc;

use davit_api::{APP_LABEL, App, AppRun, AppRunSpec, AppRunStatus, Timestamp};
use davit_model::names::derived_name;
use davit_model::revision::run_number;
use davit_model::{Failure, status_code};
use davit_runtime::{Key, Part};
use kube::api::{DeleteParams, ObjectMeta};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{Output, expiry, output};
use crate::context::Context;
use crate::owned_secrets;

const MAX_LABEL_VALUE: usize = 63;
/// A name can be taken by a run of an earlier App of the same name, or by one whose reply was lost.
const NAMES_TRIED: u64 = 50;

pub(crate) struct History<'a> {
    pub context: &'a Context,
    pub app: &'a App,
}

fn number(run_name: &str) -> u64 {
    run_number(run_name).into()
}

impl History<'_> {
    /// Oldest first.
    pub fn runs(&self) -> Vec<Arc<AppRun>> {
        let mut runs = self.context.runs.indexed(&self.app.uid().unwrap_or_default());
        runs.retain(|run| run.metadata.namespace == self.app.metadata.namespace);
        runs.sort_by_cached_key(|run| number(&run.name_any()));
        runs
    }

    /// Creates the run that follows `last_name`, and returns its name.
    pub async fn open(&self, spec: AppRunSpec, last_name: &str) -> Result<String, Failure> {
        let (app, runs) = (Key::of(self.app), &self.context.runs);
        let last = self.runs().last().map_or(0, |run| number(&run.name_any())).max(number(last_name));
        let mut run = AppRun { metadata: self.metadata(), spec, status: None };
        let mut number = last;
        loop {
            number += 1;
            let name = derived_name(&app.name, &format!("-{number:05}"));
            run.metadata.name = Some(name.clone());
            match runs.create(&Key::new(&app.namespace, &name), &run).await {
                Ok(()) => return Ok(name),
                Err(error) if status_code(&error) == Some(409) && number < last + NAMES_TRIED => {}
                Err(error) => return Err(Failure::request(format!("create AppRun {name}"), &error)),
            }
        }
    }

    fn metadata(&self) -> ObjectMeta {
        let template = self.app.spec.change.run_template.clone().unwrap_or_default();
        let mut labels = template.labels;
        labels.extend(owned_secrets::label(self.app));
        let name = Some(self.app.name_any()).filter(|name| name.len() <= MAX_LABEL_VALUE);
        labels.extend(name.map(|name| (APP_LABEL.to_owned(), name)));
        ObjectMeta {
            labels: Some(labels),
            annotations: Some(template.annotations),
            owner_references: Some(self.app.controller_owner_ref(&()).into_iter().collect()),
            ..ObjectMeta::default()
        }
    }

    /// Also deletes the oldest runs beyond the limit.
    pub async fn complete(&self, name: &str, mut status: AppRunStatus, output: Output) -> Result<(), Failure> {
        let key = Key::new(&Key::of(self.app).namespace, name);
        let Some(run) = self.context.runs.get(&key) else { return Ok(()) };
        // The Secret goes first: a run with no time to live is deleted as soon as it is completed.
        let stored = output::write(&self.context.client, self.app, &run, output).await;
        if stored.is_ok() {
            status.output_secret_name = output::name(&run);
        }
        self.patch(&run, vec![json!({"op": "add", "path": "/status", "value": status})]).await?;
        let runs = self.runs();
        let surplus = runs.len().saturating_sub(self.context.settings.run_limit);
        for old in runs.iter().take(surplus).filter(|old| old.completed().is_some()) {
            expiry::delete(self.context, old).await?;
        }
        stored
    }

    pub async fn count_again(&self, run: &AppRun) -> Result<(), Failure> {
        let count = run.status.as_ref().and_then(|status| status.count).unwrap_or(1).saturating_add(1);
        let operations = vec![
            json!({"op": "add", "path": "/status/count", "value": count}),
            json!({"op": "add", "path": "/status/lastSeenAt", "value": Timestamp::now()}),
        ];
        self.patch(run, operations).await
    }

    async fn patch(&self, run: &AppRun, operations: Vec<serde_json::Value>) -> Result<(), Failure> {
        match self.context.runs.patch(run, Part::Status, operations).await {
            Err(error) if status_code(&error) != Some(404) => {
                Err(Failure::request(format!("update AppRun {}", Key::of(run)), &error))
            }
            _ => Ok(()),
        }
    }

    /// Deletes them now, so that nothing is left when the App goes. The garbage collector covers a failure.
    pub async fn delete_all(&self) {
        let api = self.context.runs.api(&Key::of(self.app).namespace);
        let _ = api.delete_collection(&DeleteParams::default(), &owned_secrets::selector(self.app)).await;
    }
}
