//! Reads what a chart's repository offers to an install.

use std::time::Duration;

use davit_api::version::Version;
use davit_api::{HelmChartSource, Inputs, PackageInstall};
use davit_fetch::ChartVersions;
use davit_model::install::{Catalog, chart_source, wanted};
use davit_model::{Failure, Reason};

use crate::Pipeline;

/// Each costs a request at every sync.
const MAX_DESCRIBED: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct ChartQuery {
    /// The target cluster's version, if it counts.
    pub kubernetes: Option<String>,
    /// Every version in range from this one up gets its details, and not only the one that would be selected.
    pub detailed_from: Option<Version>,
    /// How old a reading of the index may be.
    pub max_age: Duration,
}

pub enum ChartError {
    Fetch(davit_fetch::Error),
    Install(Failure),
}

impl From<ChartError> for Failure {
    fn from(error: ChartError) -> Self {
        match error {
            ChartError::Fetch(error) => Self::from(error).during("Listing versions"),
            ChartError::Install(failure) => failure,
        }
    }
}

impl Pipeline {
    /// `inputs` holds the chart's Secret.
    pub async fn chart_versions(
        &self,
        install: &PackageInstall,
        inputs: &Inputs,
        query: &ChartQuery,
    ) -> Result<ChartVersions, ChartError> {
        let selection = wanted(install).map_err(ChartError::Install)?;
        let chart = &install.spec.chart.clone().unwrap_or_default();
        let at = |version: &str| HelmChartSource { version: version.to_owned(), ..chart_source(chart) };
        let listed = self.fetcher.chart_versions(&at(&selection.constraints), inputs, query.max_age).await;
        let mut listed = listed.map_err(ChartError::Fetch)?;
        for _ in 0..MAX_DESCRIBED {
            let catalog = Catalog::of_chart(chart, &listed.versions);
            let Some(version) = catalog.undescribed(install, query.kubernetes.as_deref(), query.detailed_from.as_ref())
            else {
                return Ok(listed);
            };
            let details = self.fetcher.chart_details(&at(&version), inputs).await.map_err(ChartError::Fetch)?;
            for each in listed.versions.iter_mut().filter(|each| each.version == version) {
                each.details = Some(details.clone());
            }
        }
        let message = format!("Over {MAX_DESCRIBED} tags of {} would have to be read; narrow the range", chart.name);
        Err(ChartError::Install(Failure::new(Reason::NoMatchingVersion, message)))
    }
}
