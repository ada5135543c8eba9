//! The `helmChart` source: a chart from an index repository or a registry.

mod chart;
mod index;
mod version;

use std::sync::Arc;

use davit_api::{HelmChartSource, HelmRepository, Inputs};

pub(crate) use self::chart::Chart;
use self::index::Indexes;
use self::version::Wanted;
use crate::download::Downloads;
use crate::error::Cause;
use crate::net::Remote;
use crate::oci::{Flavor, Registries, Source};
use crate::secret::{LOGIN_KEYS, Secret};
use crate::shared::Shared;

const OCI: &str = "oci://";

pub(crate) struct Charts {
    registries: Arc<Registries>,
    indexes: Indexes,
    archives: Downloads<Chart>,
}

impl Charts {
    pub(crate) fn new(shared: Arc<Shared>, registries: Arc<Registries>) -> Self {
        Self { registries, indexes: Indexes::new(shared.clone()), archives: Downloads::new(shared) }
    }

    /// The chart, and the version that was chosen.
    pub(crate) async fn fetch(&self, source: &HelmChartSource, inputs: &Inputs) -> Result<(Chart, String), Cause> {
        let repository = source.repository.as_ref().filter(|it| !it.url.trim().is_empty() && !source.name.is_empty());
        let repository = repository.ok_or_else(|| Cause::Invalid("name and repository.url are needed".into()))?;
        let wanted = Wanted::parse(&source.version)?;
        match repository.url.trim().strip_prefix(OCI) {
            Some(location) => {
                let name = format!("{}/{}", location.trim_end_matches('/'), source.name);
                self.fetch_from_registry(&name, &wanted, repository, inputs).await
            }
            None => self.fetch_from_index(&source.name, &wanted, repository, inputs).await,
        }
    }

    async fn fetch_from_index(
        &self,
        name: &str,
        wanted: &Wanted<'_>,
        repository: &HelmRepository,
        inputs: &Inputs,
    ) -> Result<(Chart, String), Cause> {
        let secret = Secret::read(repository.secret_ref.as_ref(), inputs, &LOGIN_KEYS)?;
        let remote = Remote::parse(&repository.url, secret.login())?;
        let listing = self.indexes.listing(&remote, name).await.map_err(|cause| secret.explain(cause))?;
        let entry = wanted.pick(listing.versions()?, |entry| &entry.version)?;
        let chart = match entry.url.strip_prefix(OCI) {
            // The password is for the index's server, so a registry that the index names is asked anonymously.
            Some(reference) => {
                Chart::new(self.registries.pull(&chart_at(&as_tag(reference), None), inputs).await?.tree)?
            }
            None => {
                let download = self.archives.get(remote.join(&entry.url)?, entry.checksum);
                download.await.map_err(|cause| secret.explain(cause))?
            }
        };
        Ok((chart, entry.version.clone()))
    }

    async fn fetch_from_registry(
        &self,
        name: &str,
        wanted: &Wanted<'_>,
        repository: &HelmRepository,
        inputs: &Inputs,
    ) -> Result<(Chart, String), Cause> {
        let secret = repository.secret_ref.as_ref().map(|secret| secret.name.as_str());
        let version = match wanted.exact() {
            Some(version) => version.to_owned(),
            None => {
                let tags = self.registries.list_tags(&chart_at(name, secret), inputs).await?;
                let versions: Vec<_> =
                    tags.iter().map(|tag| tag.replace('_', "+")).filter(|it| version::is_full(it)).collect();
                wanted.pick(&versions, |version| version)?.clone()
            }
        };
        let reference = format!("{name}:{}", as_tag(&version));
        Ok((Chart::new(self.registries.pull(&chart_at(&reference, secret), inputs).await?.tree)?, version))
    }
}

fn chart_at<'a>(reference: &'a str, secret: Option<&'a str>) -> Source<'a> {
    Source { flavor: Flavor::Chart, reference, selection: None, secret, demands: &[] }
}

/// A tag cannot hold `+`.
fn as_tag(version: &str) -> String {
    version.replace('+', "_")
}
