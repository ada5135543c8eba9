//! Where a release's chart came from, which Helm does not record.

use std::str::FromStr;

use davit_api::{Inputs, LocalRef, PackageInstall, Reference};
use davit_pipeline::ChartQuery;

use super::HelmRelease;
use crate::error::{Error, Result};
use crate::install::{ChartAddress, helm_repositories};
use crate::session::Session;

/// `[CHART=]REPOSITORY`
#[derive(Clone, Debug)]
pub struct KnownRepository {
    chart: Option<String>,
    url: String,
}

impl FromStr for KnownRepository {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = text.split_once('=').filter(|(chart, _)| !chart.contains('/'));
        let (chart, place) = named.map_or((None, text), |(chart, place)| (Some(chart.to_owned()), place));
        let address: ChartAddress = format!("{}/chart", place.trim_end_matches('/')).parse()?;
        Ok(Self { chart, url: address.repository })
    }
}

impl Session {
    /// The one given for this chart, else Flux's. Failing those, the one that has its version, among those given for
    /// any chart or else among those from `helm repo add`.
    pub(super) async fn repository_of(
        &self,
        release: &HelmRelease,
        given: &[KnownRepository],
        from_flux: Option<ChartAddress>,
        secret: Option<&str>,
    ) -> Result<ChartAddress> {
        let HelmRelease { chart: name, version, .. } = release;
        let address = |url: &str| ChartAddress { repository: url.to_owned(), name: name.clone() };
        let named = given.iter().rfind(|known| known.chart.as_ref() == Some(name)).map(|known| address(&known.url));
        if let Some(address) = named.or(from_flux) {
            return Ok(address);
        }
        let mut urls = Vec::from_iter(given.iter().filter(|it| it.chart.is_none()).map(|it| it.url.clone()));
        // The Secret is for a repository that the user named, and goes to no other.
        if urls.is_empty() && secret.is_none() {
            urls.extend(helm_repositories().unwrap_or_default().into_values());
        }
        urls.sort();
        urls.dedup();
        let secret = secret.filter(|_| urls.len() == 1);
        let (mut found, mut trouble) = (Vec::new(), String::new());
        for url in urls {
            match self.has_version(&address(&url), version, secret).await {
                Ok(has_it) => found.extend(has_it.then_some(url)),
                Err(error) => trouble = format!(" ({error})"),
            }
        }
        let advice = format!("add --repository {name}=URL");
        match &found[..] {
            [url] => Ok(address(url)),
            [] => Err(Error::new(format!("no known repository has {name} {version}{trouble}; {advice}"))),
            several => Err(Error::new(format!("{name} {version} is in {}; {advice}", several.join(" and ")))),
        }
    }

    async fn has_version(&self, address: &ChartAddress, version: &str, secret: Option<&str>) -> Result<bool> {
        let (mut install, mut inputs) = (PackageInstall::default(), Inputs::default());
        let chart = install.spec.chart.get_or_insert_default();
        address.set(chart);
        chart.secret_ref = secret.map(|name| LocalRef { name: name.to_owned() });
        install.spec.version_selection_mut().constraints = version.to_owned();
        let secret = secret.into_iter().map(|name| Reference::Secret(name.to_owned())).collect();
        self.read_into(&mut inputs, &self.namespace, secret).await?;
        let pipeline = self.pipeline_with((self.connection.logins)()).await?;
        let listed = pipeline.chart_versions(&install, &inputs, &ChartQuery::default()).await;
        Ok(listed.map_err(davit_model::Failure::from)?.versions.iter().any(|listed| listed.version == version))
    }
}
