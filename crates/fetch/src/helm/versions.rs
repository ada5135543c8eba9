//! Which versions of a chart a repository has, for an install to choose from.

use std::time::{Duration, Instant};

use davit_api::version::parse_loose;
use davit_api::{HelmChartSource, Inputs};
use davit_model::install::{ChartDetails, ChartVersion};

use super::index::Listing;
use super::range::{Wanted, is_full};
use super::{Charts, Location, as_tag, chart_at, explain};
use crate::error::Cause;

pub struct ChartVersions {
    pub versions: Vec<ChartVersion>,
    /// When the repository was asked.
    pub read_at: Instant,
}

impl Charts {
    /// An index that someone with the same credentials asked for within `max_age` costs no request.
    pub(crate) async fn versions(
        &self,
        source: &HelmChartSource,
        inputs: &Inputs,
        max_age: Duration,
    ) -> Result<ChartVersions, Cause> {
        match Location::of(source, inputs)? {
            Location::Index { remote, secret } => {
                let (mirrors, origin, secret) = (&self.shared.network.mirrors, &remote, &secret);
                let list = |remote| async move {
                    let listing = self.indexes.listing(&remote, &source.name, max_age).await;
                    listing.map_err(|cause| explain(cause, secret, origin, &remote))
                };
                let fits = |listing: &Listing| has_fit(&source.version, &listing.entries, |entry| &entry.version);
                let listing = mirrors.first_fitting(mirrors.of_url(origin)?, list, fits).await?;
                let versions = listing.entries.iter().map(|entry| ChartVersion {
                    version: entry.version.clone(),
                    details: Some(ChartDetails {
                        digest: entry.digest(),
                        archive_digest: String::new(),
                        kube_version: entry.kube_version.clone(),
                        advice: entry.advice.clone(),
                    }),
                });
                Ok(ChartVersions { versions: versions.collect(), read_at: listing.read_at })
            }
            Location::Registry { name, secret } => {
                let (read_at, wanted) = (Instant::now(), source.version.trim());
                let versions = match self.tagged_versions(&name, wanted, secret, inputs).await {
                    // Some registries serve tags that they do not list.
                    Err(cause)
                        if matches!(cause.innermost(), Cause::Denied(_) | Cause::NotFound(_))
                            && parse_loose(wanted).is_some() =>
                    {
                        vec![wanted.into()]
                    }
                    listed => listed?,
                };
                let versions = versions.into_iter().map(|version| ChartVersion { version, details: None });
                Ok(ChartVersions { versions: versions.collect(), read_at })
            }
        }
    }

    /// For a version that [`Self::versions`] gave without its details.
    pub(crate) async fn details(&self, source: &HelmChartSource, inputs: &Inputs) -> Result<ChartDetails, Cause> {
        let Location::Registry { name, secret } = Location::of(source, inputs)? else {
            return Ok(ChartDetails::default());
        };
        let reference = format!("{name}:{}", as_tag(&source.version));
        self.registries.describe_chart(&chart_at(&reference, secret), inputs).await
    }

    /// As in Helm, a tag such as `1.2` or `20240105` counts only if it is the one `wanted`.
    pub(super) async fn tagged_versions(
        &self,
        name: &str,
        wanted: &str,
        secret: Option<&str>,
        inputs: &Inputs,
    ) -> Result<Vec<String>, Cause> {
        let versions = |tags: &[String]| -> Vec<String> {
            tags.iter().map(|tag| tag.replace('_', "+")).filter(|it| is_full(it) || it == wanted).collect()
        };
        let source = chart_at(name, secret);
        let tags = self.registries.list_tags(&source, inputs, |tags| has_fit(wanted, &versions(tags), |it| it)).await?;
        Ok(versions(&tags))
    }
}

/// Whether a mirror's list will do. A range that cannot be read is no reason to ask elsewhere.
fn has_fit<T>(wanted: &str, offered: &[T], version: impl Fn(&T) -> &String) -> bool {
    Wanted::parse(wanted).ok().is_none_or(|wanted| wanted.pick(offered, version).is_ok())
}
