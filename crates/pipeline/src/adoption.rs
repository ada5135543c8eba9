//! An App's first render is an upgrade, where Helm has made a release of the same name.

use std::collections::HashSet;

use davit_api::HelmRevision;
use davit_deploy::{HelmRelease, find_helm_release};
use davit_fetch::Fetched;
use davit_model::Failure;
use davit_model::chart::History;
use davit_template::{Adopted, Context};
use serde_json::Value;

use crate::{ChartRequest, Pipeline, Render, RenderRequest};

impl Pipeline {
    /// `None` if there is no such release. `context` is complete for the chart.
    pub(crate) async fn render_adopting(
        &self,
        request: &RenderRequest,
        chart: &ChartRequest,
        fetched: &Fetched,
        context: &Context,
    ) -> Result<Option<Render>, Failure> {
        let steps = &request.app.spec.template;
        let is_first = !chart.history.is_upgrade && chart.held.in_force.is_none();
        // Of several charts, none is the App's release.
        let [step] = Vec::from_iter(steps.iter().flat_map(|step| &step.helm_template))[..] else { return Ok(None) };
        if !is_first && !chart.is_adopting {
            return Ok(None);
        }
        let name = if step.name.is_empty() { &context.name } else { &step.name };
        let Some(release) = find_helm_release(&chart.target, name, chart.is_adopting).await? else { return Ok(None) };

        let mut context = context.clone();
        context.history = History::after(release.revision.max(context.history.revision - 1));
        // Flux stores its objects patched, and a later step would patch them again.
        if release.is_deployed() && (steps.len() == 1 || release.flux_owner().is_none()) {
            let (chart, version, values) = (release.chart.clone(), release.version.clone(), release.values.clone());
            context.adopted = Some(Adopted { chart, version, values, objects: release.objects_without_flux() }.into());
        }
        let rendered = self.render_with(request, fetched, &context).await;
        let mut render = rendered.map_err(|failure| failure.during(&format!("Upgrading Helm's release {name}")))?;
        render.record.adopts = Some(HelmRevision { name: name.clone(), revision: release.revision });
        tokio::task::spawn_blocking(move || Ok(is_same_release(&render.documents()?, &release).then_some(render)))
            .await
            .map_err(Failure::internal)?
    }
}

/// With no object in common, only the names are the same, and an upgrade would delete all that the release has.
fn is_same_release(documents: &[Value], release: &HelmRelease) -> bool {
    let key = |object: &Value| (object["kind"].to_string(), object["metadata"]["name"].to_string());
    let theirs: HashSet<_> = release.objects.iter().map(key).collect();
    documents.iter().any(|object| theirs.contains(&key(object)))
}
