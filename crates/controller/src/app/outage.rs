//! Keeps the install of a chart Ready while its repository is down and the chart is not in the cache.

use davit_model::app::{Outcome, Source, offer_in_outage};
use davit_model::digest::versions_digest;

use super::render::render;
use super::run::{Run, Stop};

/// Only for an App whose install reads that repository itself, and so reports the outage.
pub(super) async fn render_or_keep(run: &mut Run<'_>, source: Source) -> Result<Outcome, Stop> {
    let result = render(run, source).await;
    let is_charts = || run.context.installs.get(run.key).is_some_and(|install| install.spec.chart.is_some());
    if let (Source::Spec, Err(Stop::Failed(failure))) = (source, &result)
        && let Some(offer) =
            offer_in_outage(&run.spec, &run.state(), &versions_digest(&run.memory.input_versions), failure)
        && is_charts()
    {
        return Ok(Outcome::Rendered(offer));
    }
    result
}
