//! A render, just made or read back from its Secrets, and the plan that deploys it.

use std::sync::Arc;

use davit_api::{AppStatus, DriftPolicy, HookEvent, StoredRender};
use davit_deploy::{Chart, Hooks, ManagedBy, Mode, OnDrift, Options, Plan, Scope, Target};
use davit_fetch::Fetched;
use davit_model::Failure;
use davit_model::app::Offer;
use davit_model::defaults::Delivery;
use davit_model::digest::{DigestKey, digest, render_digests};
use davit_model::install::package_version;
use davit_model::recipe::Recipe;
use davit_model::revision;
use davit_template::Rendered;
use serde_json::Value;

use crate::parts::{self, StoredChart};
use crate::request::RenderRequest;
use crate::sources::{pin, sources};

/// Cheap to clone.
#[derive(Clone)]
pub struct Render {
    /// It names no Secrets until it is stored.
    pub record: StoredRender,
    pub delivery: Delivery,
    /// Release 0.1.0 stored none.
    pub recipe: Option<Arc<Recipe>>,
    /// A deploy of it has succeeded before, so applying it is no upgrade.
    pub is_proven: bool,
    pub(crate) documents: Documents,
}

/// The ordinary documents, and what a chart gives beside them.
pub(crate) type Parts = (Vec<Value>, Option<StoredChart>);

#[derive(Clone)]
pub(crate) enum Documents {
    Rendered(Arc<Rendered>),
    /// With the secret values in them, if those were stored.
    Loaded(Arc<Parts>, Option<Arc<[String]>>),
}

impl Render {
    pub(crate) fn new(request: &RenderRequest, fetched: &Fetched, rendered: Arc<Rendered>, delivery: Delivery) -> Self {
        let [digest, input_digest] = digests(&rendered, &delivery, &request.key);
        let mut record = StoredRender { digest, input_digest, ..StoredRender::default() };
        let recipe = describe_input(&mut record, request, fetched);
        if request.chart.is_some() {
            let receipt = rendered.receipt();
            (record.revision, record.is_upgrade) = (receipt.history.revision, receipt.history.is_upgrade);
            record.receipt = crate::receipt::seal(&receipt, &request.key).unwrap_or_default();
        }
        if let Some(chart) = rendered.chart() {
            (record.hooks, record.has_notes) = (chart.hook_counts.clone(), !chart.notes.is_empty());
        }
        // A new version has its upgrade hooks run, even if it changes no object.
        if !record.hooks.is_empty() && !record.package_version.is_empty() {
            record.digest = request.key.keyed(&format!("{} {}", record.digest, record.package_version));
        }
        Self {
            record,
            delivery,
            recipe: Some(recipe.into()),
            is_proven: false,
            documents: Documents::Rendered(rendered),
        }
    }

    /// The same input, with the objects that `earlier` gave for it. `None` if those were for other deploy settings.
    pub fn with_output_of(&self, earlier: Self) -> Option<Self> {
        let StoredRender { digest, hooks, has_notes, .. } = earlier.record;
        let record = StoredRender { digest, hooks, has_notes, ..self.record.clone() };
        (earlier.delivery == self.delivery).then(|| Self { record, documents: earlier.documents, ..self.clone() })
    }

    pub(crate) fn rendered(&self) -> Option<&Rendered> {
        if let Documents::Rendered(rendered) = &self.documents { Some(rendered) } else { None }
    }

    pub fn offer(&self) -> Offer {
        Offer { render: self.record.clone(), is_repeatable: self.rendered().is_none_or(Rendered::is_repeatable) }
    }

    /// All of them, a chart's CRDs and hooks too. Slow for a large render, so not for the async threads.
    pub fn documents(&self) -> Result<Vec<Value>, Failure> {
        let (documents, chart) = self.parts()?;
        let StoredChart { crds, hooks, .. } = chart.unwrap_or_default();
        Ok(crds.into_iter().chain(documents).chain(hooks).collect())
    }

    pub(crate) fn parts(&self) -> Result<Parts, Failure> {
        match &self.documents {
            Documents::Rendered(rendered) => Ok(parts::split(rendered.documents()?, rendered.chart())),
            Documents::Loaded(parts, _) => Ok(Parts::clone(parts)),
        }
    }

    /// A chart's hooks, for every event. As slow as [`Self::documents`].
    pub fn hooks(&self) -> Result<Vec<Value>, Failure> {
        Ok(self.parts()?.1.map(|chart| chart.hooks).unwrap_or_default())
    }

    /// A line for each hook of these events, in the order in which they run.
    pub async fn describe_hooks(&self, events: Vec<HookEvent>) -> Result<Vec<String>, Failure> {
        if events.iter().all(|event| self.record.hook_count(*event) == 0) {
            return Ok(Vec::new());
        }
        let render = self.clone();
        let describe = move || Ok(davit_model::hook::describe(&render.hooks()?, events));
        tokio::task::spawn_blocking(describe).await.map_err(Failure::internal)?
    }

    pub async fn runnable_hooks(&self) -> Result<Hooks, Failure> {
        let render = self.clone();
        let gather = move || {
            let (documents, chart) = render.parts()?;
            Ok(Hooks::new(chart.map(|chart| chart.hooks).unwrap_or_default(), &documents))
        };
        tokio::task::spawn_blocking(gather).await.map_err(Failure::internal)?
    }

    /// A chart's `NOTES.txt`. It can hold secrets.
    pub fn notes(&self) -> &str {
        match &self.documents {
            Documents::Rendered(rendered) => rendered.chart().map_or("", |chart| &chart.notes),
            Documents::Loaded(parts, _) => parts.1.as_ref().map_or("", |chart| &chart.notes),
        }
    }

    /// `None` if the release that stored it kept no account of them.
    pub fn secret_values(&self) -> Option<Arc<[String]>> {
        match &self.documents {
            Documents::Rendered(rendered) => Some(rendered.secret_values().clone()),
            Documents::Loaded(_, values) => values.clone(),
        }
    }

    pub fn is_self_contained(&self) -> bool {
        self.rendered().is_some_and(Rendered::is_self_contained)
    }

    pub fn reads_secrets(&self) -> bool {
        self.rendered().is_some_and(Rendered::reads_secrets)
    }

    /// What the template steps reported.
    pub fn log(&self) -> &str {
        self.rendered().map_or("", Rendered::log)
    }

    pub fn values_problems(&self) -> &[String] {
        self.rendered().map_or(&[], Rendered::values_problems)
    }

    /// Release 0.1.0 counted the name of the kubeconfig Secret into a render's digests. This takes it out of those in
    /// `status` that stand for this render.
    pub fn migrate_digests(&self, status: &mut AppStatus, request: &RenderRequest) {
        let Some(rendered) = self.rendered().filter(|_| self.delivery.cluster.is_some()) else { return };
        let named = Delivery { cluster: request.app.spec.cluster.clone(), ..self.delivery.clone() };
        let now = [&self.record.digest, &self.record.input_digest];
        for (before, now) in digests(rendered, &named, &request.key).into_iter().zip(now) {
            render_digests(status).filter(|stored| **stored == before).for_each(|stored| stored.clone_from(now));
        }
    }

    pub fn options(&self, policy: DriftPolicy) -> Result<Options, Failure> {
        Ok(deploy_options(&self.delivery, policy)?.adopting(self.record.adopts.clone()))
    }

    /// Reads the cluster and decides what to change. The future holds all that it needs, so it can be a task.
    pub fn plan(
        &self,
        target: Target,
        options: Options,
        mode: Mode,
    ) -> impl Future<Output = Result<Plan, davit_deploy::Error>> + use<> {
        let render = self.clone();
        let internal = |error: &dyn std::fmt::Display| davit_deploy::Error::Internal(error.to_string());
        async move {
            let is_proven = render.is_proven;
            let parts = tokio::task::spawn_blocking(move || render.parts()).await;
            let (mut documents, chart) = parts.map_err(|error| internal(&error))?.map_err(|error| internal(&error))?;
            let chart = chart.or_else(|| parts::retire_hooks(&mut documents, is_proven));
            let chart = chart.map(|StoredChart { crds, hooks, .. }| Chart { crds, hooks, is_proven });
            davit_deploy::plan_with_chart(&target, documents, chart, &options, mode).await
        }
    }
}

/// Fills in what a record says of its input, and gives the recipe.
pub(crate) fn describe_input(record: &mut StoredRender, request: &RenderRequest, fetched: &Fetched) -> Recipe {
    let mut spec = request.app.spec.clone();
    pin(&mut spec.fetch, fetched);
    let recipe = Recipe::of(spec);
    *record = StoredRender {
        package_digest: recipe.package_digest(&request.inputs),
        values_digest: request.values_digest(),
        spec_digest: request.spec_digest.clone(),
        package_version: package_version(&request.app).to_owned(),
        input_versions: request.input_versions.clone(),
        dependencies: request.app.spec.dependencies.clone(),
        sources: sources(fetched, &request.key),
        ..std::mem::take(record)
    };
    record.revision_digest = revision::digest_of(&request.app, &request.inputs, record, &request.key);
    recipe
}

/// The digests of a render and of its input.
fn digests(rendered: &Rendered, delivery: &Delivery, key: &DigestKey) -> [String; 2] {
    let output = format!("sha256:{}", digest(&(rendered.digest(), delivery)));
    [key.keyed(&output), keyed_input_digest(rendered.input_digest(), delivery, key)]
}

pub(crate) fn keyed_input_digest(input_digest: &str, delivery: &Delivery, key: &DigestKey) -> String {
    // This names the format. Were it to follow the release, each release would make every chart render again.
    const INPUT_FORMAT: &str = "0.1.0";
    key.keyed(&digest(&(input_digest, delivery, INPUT_FORMAT))[..32])
}

pub(crate) fn deploy_options(delivery: &Delivery, policy: DriftPolicy) -> Result<Options, Failure> {
    // A bad option for deletion would otherwise show only when it blocks one.
    Options::parse(Scope::Delete, &delivery.kapp, &[])?;
    Options::parse(Scope::Inspect, &delivery.kapp, &[])?;
    let on_drift = match policy {
        DriftPolicy::Repair => OnDrift::Repair,
        DriftPolicy::Report => OnDrift::Report,
        DriftPolicy::Ignore => OnDrift::Ignore,
    };
    let managed_by = ManagedBy::new(delivery.managed_by.as_deref())?;
    let options = Options::parse(Scope::Deploy, &delivery.kapp, &[])?;
    let options = options.with_health_checks(delivery.health_check_exprs.clone());
    Ok(options.with_managed_by(managed_by).with_on_drift(on_drift))
}
