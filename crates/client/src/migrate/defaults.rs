//! Finds the installs whose objects will change once their schema's defaults apply.

use davit_api::{App, Inputs, ValuesSchema};
use davit_pipeline::Pipeline;
use futures::{StreamExt, stream};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

use super::title::title;
use super::{Finding, Migration};
use crate::defaults::later_changes;
use crate::error::Result;
use crate::session::Session;

pub(super) const RENDERS_AT_ONCE: usize = 4;

impl Session {
    /// None of these stops the move, which itself changes no object.
    pub(super) async fn check_defaults(&self, migration: &Migration) -> Result<Vec<Finding>> {
        let (pipeline, global) = (self.pipeline().await?, &self.setup().await?.settings.global_namespace);
        let check = async |object: &Value| {
            let mut app = App::deserialize(object).ok()?;
            app.spec.values_schema = Some(schema_with_defaults(&app, &migration.stored, global)?);
            let message = self.changes_from_defaults(&pipeline, &app).await.unwrap_or_else(|error| {
                Some(format!("cannot tell from here what its schema's defaults will change: {error}"))
            });
            Some(Finding { blocks: false, message: format!("{}: {}", title(object), message?) })
        };
        let apps = migration.resources.iter().filter(|object| object["kind"] == "App");
        let findings: Vec<_> = stream::iter(apps.map(check)).buffered(RENDERS_AT_ONCE).collect().await;
        Ok(findings.into_iter().flatten().collect())
    }

    async fn changes_from_defaults(&self, pipeline: &Pipeline, app: &App) -> Result<Option<String>> {
        let mut inputs = Inputs::default();
        self.read_into(&mut inputs, &app.namespace().unwrap_or_default(), app.spec.references()).await?;
        let fetched = pipeline.fetch(&app.spec, &inputs).await?;
        let context = davit_pipeline::context::in_cluster(app, &self.target(app).await?.cluster).await?;
        later_changes(pipeline, app, (&fetched, &inputs), &context).await
    }
}

/// The schema of the Package that the App runs, unless it has no default.
fn schema_with_defaults(app: &App, stored: &[Value], global_namespace: &str) -> Option<ValuesSchema> {
    let annotation = |name| app.annotations().get(&format!("packaging.carvel.dev/package-{name}"));
    let (ref_name, version) = (annotation("ref-name")?, annotation("version")?);
    let in_namespace = |namespace: &str| {
        stored.iter().find(|it| {
            it["spec"]["refName"] == *ref_name
                && it["spec"]["version"] == *version
                && it["metadata"]["namespace"] == namespace
        })
    };
    let package = in_namespace(&app.namespace()?).or_else(|| in_namespace(global_namespace))?;
    let schema = ValuesSchema::deserialize(&package["spec"]["valuesSchema"]).ok()?;
    schema.open_api_v3.as_ref()?.as_str().contains("\"default\":").then_some(schema)
}
