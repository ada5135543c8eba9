//! The fetch and template steps of a sync.

use std::sync::Arc;
use std::time::Instant;

use davit_api::Timestamp;
use davit_fetch::Fetched;
use davit_template::{Rendered, cluster_needs};
use kube::ResourceExt;

use super::report::step_result;
use super::run::{Meanwhile, Run, Stop};
use crate::clients::Connection;
use crate::failure::Failure;
use crate::settings::SERVED_VERSION;

impl Run<'_> {
    pub async fn fetch(&mut self) -> Result<Fetched, Stop> {
        let (started_at, clock) = (Timestamp::now(), Instant::now());
        let (app, config, inputs) = (self.app.clone(), self.config.clone(), self.inputs.clone());
        let step = async move { config.fetcher.fetch(&app.spec.fetch, &inputs).await };
        let result = self.supervise(step, Meanwhile::RepairDrift).await?;
        let result = result.map_err(|error| Failure::from(error).during("Fetching resources"));
        self.context.metrics.step_ended("fetch", clock.elapsed());
        let lock = result.as_ref().map_or("", Fetched::lock_config);
        self.status.fetch = Some(step_result(started_at, lock, result.as_ref().map(|_| "")));
        Ok(result?)
    }

    pub async fn render(&mut self, fetched: Fetched, connection: Arc<Connection>) -> Result<Arc<Rendered>, Stop> {
        let (started_at, clock) = (Timestamp::now(), Instant::now());
        let (app, config, inputs) = (self.app.clone(), self.config.clone(), self.inputs.clone());
        let step = async move {
            let context = template_context(&app, &connection).await?;
            Ok(config.renderer.render(&app.spec.template, &fetched, &inputs, &context).await?)
        };
        let result: Result<Arc<Rendered>, Failure> = self.supervise(step, Meanwhile::RepairDrift).await?;
        let result = result.map_err(|failure| failure.during("Templating dir"));
        self.context.metrics.step_ended("template", clock.elapsed());
        self.status.template = Some(step_result(started_at, "", result.as_ref().map(|rendered| rendered.log())));
        Ok(result?)
    }
}

async fn template_context(app: &davit_api::App, connection: &Connection) -> Result<davit_template::Context, Failure> {
    let mut context = davit_template::Context::default();
    context.name = app.name_any();
    context.namespace = app.namespace().unwrap_or_default();
    context.uid = app.uid().unwrap_or_default();
    context.labels = app.labels().clone();
    context.annotations = app.annotations().clone();
    context.controller_version = SERVED_VERSION.to_owned();
    let needs = cluster_needs(&app.spec.template);
    if needs.version {
        context.kubernetes_version = Some(connection.cluster.version().await?);
    }
    if needs.apis {
        context.group_versions = Some(connection.cluster.api_versions().await?);
    }
    Ok(context)
}
