//! When a chart is rendered, and with what history.
//!
//! A chart does not give the same output twice: it makes random passwords, and prints its revision. So it is rendered
//! only for new input, and the render that the App holds stands for the input that gave it.

use std::sync::Arc;

use davit_api::{AppStatus, StoredRender};
use davit_deploy::Target;
use davit_fetch::Fetched;
use davit_model::Failure;
use davit_model::app::Offer;
use davit_model::chart::{Held, History, Lookup, history};
use davit_model::recipe::Recipe;
use davit_template::{Context, Receipt};

use crate::render::{Render, describe_input, keyed_input_digest};
use crate::{Pipeline, RenderRequest, context, receipt};

/// What an App with a chart is rendered with, beside its spec.
pub struct ChartRequest {
    /// The chart's lookups go through its client.
    pub target: Target,
    pub history: History,
    pub held: Held,
    /// An attempt to adopt a Helm release has begun, and has not succeeded.
    pub is_adopting: bool,
}

impl ChartRequest {
    /// `refuses_rejected` is as for [`Held::of`].
    pub fn new(target: Target, status: &AppStatus, refuses_rejected: bool) -> Self {
        let is_adopting = status.render.as_ref().is_some_and(|render| render.adopts.is_some() && !render.applied);
        Self { target, history: history(status), held: Held::of(status, refuses_rejected), is_adopting }
    }
}

pub enum Templated {
    Made(Render),
    Kept(Kept),
}

/// A render that the App holds, and whose input has not changed. Its objects are not read.
pub struct Kept {
    /// It names the Secrets that hold the render.
    pub record: StoredRender,
    /// What would give it now. The stored one differs if a source has moved on with the same files.
    pub recipe: Arc<Recipe>,
    receipt: Receipt,
}

impl Templated {
    pub fn record_mut(&mut self) -> &mut StoredRender {
        match self {
            Self::Made(render) => &mut render.record,
            Self::Kept(kept) => &mut kept.record,
        }
    }

    pub fn offer(&self) -> Offer {
        match self {
            Self::Made(render) => render.offer(),
            Self::Kept(kept) => Offer { render: kept.record.clone(), is_repeatable: false },
        }
    }

    pub fn log(&self) -> &str {
        match self {
            Self::Made(render) => render.log(),
            Self::Kept(kept) => &kept.receipt.log,
        }
    }

    pub fn values_problems(&self) -> &[String] {
        match self {
            Self::Made(render) => render.values_problems(),
            Self::Kept(kept) => &kept.receipt.values_problems,
        }
    }

    pub fn reads_secrets(&self) -> bool {
        match self {
            Self::Made(render) => render.reads_secrets(),
            Self::Kept(kept) => kept.receipt.reads_secrets,
        }
    }

    /// What the charts looked up of objects that the App does not deploy.
    pub fn lookups(&self) -> Vec<Lookup> {
        match self {
            Self::Made(render) => render.rendered().map(|it| it.receipt().lookups).unwrap_or_default(),
            Self::Kept(kept) => kept.receipt.lookups.clone(),
        }
    }
}

impl Pipeline {
    /// As [`Self::render`], but starts no helm for an input that the App holds a render of.
    pub async fn render_if_new(
        &self,
        request: &RenderRequest,
        fetched: &Fetched,
        cluster: &davit_deploy::Cluster,
    ) -> Result<Templated, Failure> {
        let Some(chart) = &request.chart else {
            return self.render(request, fetched, cluster).await.map(Templated::Made);
        };
        let mut context = context::in_cluster(&request.app, cluster).await?;
        context.withholds_defaults = request.withholds_defaults();
        let offline = context.clone();
        context.account = Some(context::account(&request.app, &chart.target));
        for held in chart.held.all() {
            let Some(receipt) = receipt::open(&held.receipt, &request.key) else { continue };
            if !self.has_input_of(held, &receipt, request, fetched, &context).await? {
                continue;
            }
            if held.is_stored() || chart.held.rejected.as_ref() == Some(held) {
                let mut record = StoredRender { restored_spec: String::new(), ..held.clone() };
                let recipe = describe_input(&mut record, request, fetched).into();
                return Ok(Templated::Kept(Kept { record, recipe, receipt }));
            }
            // Its Secrets were lost. If the same history gives the same objects, that is no upgrade.
            context::add_capabilities(&mut context, &request.app, &chart.target).await?;
            context.history = receipt.history;
            let again = self.render_with(request, fetched, &context).await;
            if let Some(again) = again.ok().filter(|again| again.record.digest == held.digest) {
                return Ok(Templated::Made(again));
            }
        }
        match self.as_stored_without_receipt(chart, request, fetched, &offline).await {
            Some(render) => Ok(Templated::Made(render)),
            None => self.render(request, fetched, cluster).await.map(Templated::Made),
        }
    }

    async fn has_input_of(
        &self,
        held: &StoredRender,
        receipt: &Receipt,
        request: &RenderRequest,
        fetched: &Fetched,
        context: &Context,
    ) -> Result<bool, Failure> {
        let (spec, delivery) = (&request.app.spec, self.defaults.delivery(&request.app.spec)?);
        let now = self.renderer.input_digest(receipt, spec, fetched, &request.inputs, context).await?;
        Ok(now.is_some_and(|now| keyed_input_digest(&now, &delivery, &request.key) == held.input_digest))
    }

    /// Release 0.1.0 kept no receipt, and rendered with no cluster. Doing so once more tells whether the input is the
    /// same, and gives the receipt. The result only stands for the stored render, and is never deployed in its place.
    async fn as_stored_without_receipt(
        &self,
        chart: &ChartRequest,
        request: &RenderRequest,
        fetched: &Fetched,
        offline: &Context,
    ) -> Option<Render> {
        let old: Vec<_> = chart.held.all().filter(|held| held.revision == 0 && held.receipt.is_empty()).collect();
        old.first()?;
        let render = self.render_with(request, fetched, offline).await.ok()?;
        let stands_for = |held: &StoredRender| {
            let mut status = AppStatus { render: Some(held.clone()), ..AppStatus::default() };
            render.migrate_digests(&mut status, request);
            status.render.is_some_and(|now| {
                let is_at_hand = now.is_stored() || chart.held.rejected.as_ref() == Some(held);
                now.input_digest == render.record.input_digest && (is_at_hand || now.digest == render.record.digest)
            })
        };
        old.into_iter().any(stands_for).then_some(render)
    }
}

impl ChartRequest {
    /// Gives `context` the chart's history, account and capabilities.
    pub(crate) async fn complete(&self, context: &mut Context, request: &RenderRequest) -> Result<(), Failure> {
        let mut target = self.target.clone();
        context.history = self.history;
        // A status can be lost, as in a restore from a backup, while the objects and their state stay.
        if !self.history.is_upgrade && self.held.in_force.is_none() {
            match davit_deploy::stored_footprint(target.clone()).await.map_err(Failure::from) {
                Ok(Some(footprint)) => (context.history, target.known) = (History::after(0), Some(footprint)),
                Err(failure) if failure.is_transient() => return Err(failure),
                // The plan reports whatever else is wrong with the state.
                _ => {}
            }
        }
        context.account = Some(context::account(&request.app, &target));
        context::add_capabilities(context, &request.app, &target).await
    }
}
