//! The fetch and template steps, under one set of settings.

use std::sync::Arc;

use davit_api::{App, AppSpec, Inputs, ValuesValidation};
use davit_deploy::{Cluster, Options};
use davit_fetch::{Fetched, Fetcher, Logins, TokenIssuer};
use davit_model::chart::has_chart;
use davit_model::defaults::Defaults;
use davit_model::digest::digest;
use davit_model::{Failure, Reason};
use davit_template::{Context, Rendered, Renderer};

use crate::render::{Render, deploy_options};
use crate::request::RenderRequest;
use crate::settings::Settings;
use crate::{config, context};

pub struct Pipeline {
    pub defaults: Defaults,
    pub fetcher: Fetcher,
    pub renderer: Renderer,
}

impl Pipeline {
    pub fn new(settings: &Settings) -> Result<Self, Failure> {
        Ok(Self::with_fetcher(settings, Fetcher::new(settings.fetch.clone()).map_err(config::invalid)?))
    }

    /// For the controller: steps can also use the workload identity of their account.
    pub fn with_token_issuer(settings: &Settings, issuer: TokenIssuer) -> Result<Self, Failure> {
        let fetcher = Fetcher::with_token_issuer(settings.fetch.clone(), issuer).map_err(config::invalid)?;
        Ok(Self::with_fetcher(settings, fetcher))
    }

    /// Also fetches with the caller's own registry logins.
    pub fn with_logins(settings: &Settings, logins: Logins) -> Result<Self, Failure> {
        Ok(Self::with_fetcher(settings, Fetcher::with_logins(settings.fetch.clone(), logins)?))
    }

    pub fn with_fetcher(settings: &Settings, fetcher: Fetcher) -> Self {
        let renderer = Renderer::new(settings.template.clone(), fetcher.clone());
        Self { defaults: settings.defaults.clone(), fetcher, renderer }
    }

    /// `inputs` holds what [`AppSpec::references`] names.
    pub async fn fetch(&self, spec: &AppSpec, inputs: &Inputs) -> Result<Fetched, Failure> {
        let fetched = self.fetcher.fetch_verified(&spec.fetch, &spec.required_signatures, inputs).await;
        fetched.map_err(|error| Failure::from(error).during("Fetching resources"))
    }

    /// Templates for `cluster`. The caller passes the problems of the values to [`Self::enforce_values`].
    pub async fn render(
        &self,
        request: &RenderRequest,
        fetched: &Fetched,
        cluster: &Cluster,
    ) -> Result<Render, Failure> {
        let mut context = context::in_cluster(&request.app, cluster).await?;
        context.withholds_defaults = request.withholds_defaults();
        if has_chart(&request.app.spec) {
            let chart = request.chart.as_ref().ok_or_else(|| Failure::internal("the chart has no account"))?;
            chart.complete(&mut context, request).await?;
            if let Some(render) = self.render_adopting(request, chart, fetched, &context).await? {
                return Ok(render);
            }
        }
        self.render_with(request, fetched, &context).await
    }

    /// Covers all that decides a render that is self-contained, if `input_versions` stands for its Secrets and
    /// ConfigMaps. It has no key, so it is `None` where the files hold a secret.
    pub async fn plain_input_digest(
        &self,
        app: &App,
        fetched: &Fetched,
        input_versions: &str,
        cluster: &Cluster,
    ) -> Result<Option<String>, Failure> {
        if fetched.tree().files_under("").any(|(_, file)| file.is_secret()) {
            return Ok(None);
        }
        let context = context::in_cluster(app, cluster).await?;
        let of_app = (&app.spec, context.uid, context.labels, context.annotations, input_versions);
        let of_cluster = (context.kubernetes_version, context.group_versions, context.group_version_kinds);
        let of_controller = (env!("CARGO_PKG_VERSION"), format!("{:?}", self.defaults));
        Ok(Some(digest(&(of_app, of_cluster, of_controller, fetched.digest(), fetched.lock_config()))))
    }

    pub(crate) async fn render_with(
        &self,
        request: &RenderRequest,
        fetched: &Fetched,
        context: &Context,
    ) -> Result<Render, Failure> {
        let (spec, delivery) = (&request.app.spec, self.defaults.delivery(&request.app.spec)?);
        let rendered = self.renderer.render(spec, fetched, &request.inputs, context).await?;
        Ok(Render::new(request, fetched, rendered, delivery))
    }

    /// What each step that takes values gets.
    pub async fn values(
        &self,
        request: &RenderRequest,
        fetched: &Fetched,
        cluster: &Cluster,
    ) -> Result<Vec<serde_json::Value>, Failure> {
        let mut context = context::in_cluster(&request.app, cluster).await?;
        context.withholds_defaults = request.withholds_defaults();
        Ok(self.renderer.values(&request.app.spec, fetched, &request.inputs, &context).await?)
    }

    /// Templates where there is no App to keep the result for, and enforces the schema.
    pub async fn template(
        &self,
        spec: &AppSpec,
        fetched: &Fetched,
        inputs: &Inputs,
        context: &Context,
    ) -> Result<Arc<Rendered>, Failure> {
        let rendered = self.renderer.render(spec, fetched, inputs, context).await?;
        self.enforce_values(spec, rendered.values_problems()).map(|()| rendered)
    }

    pub fn enforce_values(&self, spec: &AppSpec, problems: &[String]) -> Result<(), Failure> {
        if problems.is_empty() || self.defaults.values_validation(spec) == ValuesValidation::Warn {
            return Ok(());
        }
        Err(Failure::new(Reason::ValuesInvalid, format!("The values break the schema: {}", problems.join("; "))))
    }

    /// The deploy options in force: the consumer's over the author's over the controller's.
    pub fn deploy_options(&self, spec: &AppSpec) -> Result<Options, Failure> {
        deploy_options(&self.defaults.delivery(spec)?, self.defaults.drift_policy(spec))
    }
}
