//! The fetch and template steps of a sync.

use std::sync::Arc;

use davit_api::{StoredRender, ValuesValidation};
use davit_fetch::Fetched;
use davit_model::digest::DigestKey;
use davit_model::takeover;
use davit_template::Rendered;

use super::candidate::{Candidate, migrate_remote_digests, request_digest, versions_digest};
use super::run::{Meanwhile, Run, Stop};
use super::template_context;
use crate::clients::Connection;
use crate::effective::{Delivery, drift_policy, values_validation};
use crate::failure::Failure;
use crate::status::{Remark, step_result};

const VALUES_VALID: &str = "ValuesValid";
const VALUES_INVALID: &str = "ValuesInvalid";

impl Run<'_> {
    pub async fn prepare(&mut self, connection: &Arc<Connection>) -> Result<Candidate, Stop> {
        let delivery = Delivery::of(&self.app.spec, &self.config.defaults, &self.context.settings)?;
        let options = delivery.options(drift_policy(&self.app.spec, &self.context.settings));
        let options = options.inspect_err(|failure| self.deploy_ended("", Err(failure)))?;
        let key = self.digest_key().await?;
        let fetched = self.fetch(&key).await?;
        self.withholds_defaults = Some(self.withholds_defaults(&key));
        let rendered = self.render(fetched, connection.clone()).await;
        let rendered = rendered.and_then(|rendered| Ok(self.judge_values(&rendered).map(|()| rendered)?));
        // A source that is down leaves a plan as good as it was. Input that no longer renders is new input.
        if matches!(rendered, Err(Stop::Failed(_))) {
            self.drop_plan();
        }
        let origin = StoredRender {
            spec_digest: request_digest(&self.app.spec),
            package_version: self.package_version(),
            input_versions: versions_digest(&self.memory.input_versions),
            dependencies: self.app.spec.dependencies.clone(),
            sources: self.journal.sources.clone(),
            ..StoredRender::default()
        };
        let rendered = rendered?;
        migrate_remote_digests(&mut self.status, &self.app.spec, (&rendered, &delivery), &key);
        let candidate = Candidate::fresh(rendered, delivery, options, origin, &key);
        self.note_secrets(&candidate);
        Ok(candidate)
    }

    /// The first values that are read after a takeover are the ones that it was made with.
    fn withholds_defaults(&mut self, key: &DigestKey) -> bool {
        let version = self.package_version();
        let Some(taken_over) = &mut self.status.taken_over else { return false };
        let values = takeover::values_digest(&self.app.spec, &self.inputs, key);
        let withholds = takeover::withholds_defaults(taken_over, &version, &values);
        if withholds {
            taken_over.values_digest = values;
        }
        withholds
    }

    async fn fetch(&mut self, key: &DigestKey) -> Result<Fetched, Stop> {
        let step = self.step_started("fetch");
        let (app, config, inputs) = (self.app.clone(), self.config.clone(), self.inputs.clone());
        let fetch =
            async move { config.fetcher.fetch_verified(&app.spec.fetch, &app.spec.required_signatures, &inputs).await };
        let result = self.supervise(fetch, Meanwhile::AwaitSource).await?;
        let result = result.map_err(|error| Failure::from(error).during("Fetching resources"));
        let lock = result.as_ref().map_or("", Fetched::lock_config);
        self.status.run.fetch = Some(step_result(step.started_at.clone(), lock, result.as_ref().map(|_| "")));
        self.step_ended(step);
        self.journal.log.push_str(lock);
        self.journal.sources = result.as_ref().ok().and_then(|fetched| sources(fetched, key)).unwrap_or_default();
        Ok(result?)
    }

    async fn render(&mut self, fetched: Fetched, connection: Arc<Connection>) -> Result<Arc<Rendered>, Stop> {
        let step = self.step_started("template");
        let (app, config, inputs) = (self.app.clone(), self.config.clone(), self.inputs.clone());
        let withholds_defaults = self.withholds_defaults == Some(true);
        let render = async move {
            let mut context = template_context::in_cluster(&app, &connection.cluster).await?;
            context.withholds_defaults = withholds_defaults;
            Ok(config.renderer.render(&app.spec, &fetched, &inputs, &context).await?)
        };
        let result: Result<Arc<Rendered>, Failure> = self.supervise(render, Meanwhile::RepairDrift).await?;
        let result = result.map_err(|failure| failure.during("Templating dir"));
        let log = result.as_ref().map(|rendered| rendered.log());
        self.status.run.template = Some(step_result(step.started_at.clone(), "", log));
        self.step_ended(step);
        self.journal.log.push_str(log.unwrap_or_default());
        self.verdict.remarks.retain(|remark| remark.kind != VALUES_VALID);
        Ok(result?)
    }

    fn judge_values(&mut self, rendered: &Rendered) -> Result<(), Failure> {
        if rendered.values_problems().is_empty() {
            return Ok(());
        }
        let message = rendered.values_problems().join("; ");
        let failure = Failure::new(VALUES_INVALID, format!("The values break the schema: {message}"));
        self.verdict.remarks.push(Remark {
            kind: VALUES_VALID.into(),
            holds: false,
            reason: VALUES_INVALID.into(),
            message,
        });
        match values_validation(&self.app.spec, &self.context.settings) {
            ValuesValidation::Warn => Ok(()),
            ValuesValidation::Enforce => Err(failure),
        }
    }
}

/// One line for each step of the lock, such as `image url=example.com/web@sha256:...`.
fn sources(fetched: &Fetched, key: &DigestKey) -> Option<Vec<String>> {
    let lock =
        davit_yaml::parse(fetched.lock_config().as_bytes(), &Default::default()).ok()?.first()?.to_json().ok()?;
    let holds_secrets = fetched.tree().files_under("").any(|(_, file)| file.is_secret());
    let content = if holds_secrets { key.keyed(fetched.digest()) } else { fetched.digest().to_owned() };
    let line = |directory: &serde_json::Value| {
        let (kind, pins) = directory["contents"][0].as_object()?.iter().find(|(key, _)| *key != "path")?;
        let pins = pins.as_object()?.iter().filter(|(key, _)| *key != "commitTitle");
        let pins: String = pins.filter_map(|(key, text)| Some(format!(" {key}={}", text.as_str()?))).collect();
        Some(if pins.is_empty() { format!("{kind} content={content}") } else { format!("{kind}{pins}") })
    };
    lock["directories"].as_array()?.iter().map(line).collect()
}
