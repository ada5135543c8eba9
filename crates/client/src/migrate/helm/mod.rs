//! Writes, for a release that Helm made, the install that adopts it. The controller does the adopting.

mod flux;
mod repository;
mod values;

use davit_api::{InstallValues, KeyRef};
pub use davit_deploy::HelmRelease;
use serde_json::Value;

pub use self::repository::KnownRepository;
use crate::error::{Error, Result};
use crate::install::{Access, Request};
use crate::session::Session;

/// What Helm does not record, and the user has to say.
#[derive(Clone, Debug, Default)]
pub struct AdoptionRequest {
    pub repositories: Vec<KnownRepository>,
    /// The Secret with the credentials for the repository.
    pub chart_secret: Option<String>,
    /// Without one, an account with the least rights is written too.
    pub service_account: Option<String>,
}

pub struct Adoption {
    pub repository: String,
    /// They hold the release's values.
    pub manifests: Vec<Value>,
    pub warnings: Vec<String>,
}

impl Session {
    /// In all namespaces, unless `is_everywhere` is false. A record that cannot be read fails alone.
    pub async fn helm_releases(&self, is_everywhere: bool) -> Result<Vec<Result<HelmRelease>>> {
        let namespace = if is_everywhere { "" } else { &self.namespace };
        let found = davit_deploy::helm_releases(self.client.clone(), namespace).await?;
        Ok(found.into_iter().map(|release| Ok(release?)).collect())
    }

    /// Writes nothing to the cluster. The install goes beside the release's records, and is pinned to its version.
    pub async fn adoption(&self, release: &HelmRelease, asked: &AdoptionRequest) -> Result<Adoption> {
        if !release.is_deployed() {
            return Err(Error::new(format!("it is {}; upgrade it or roll it back with Helm first", release.status)));
        }
        let session = self.within(&release.storage_namespace);
        if session.find(&session.namespace, &release.name).await?.is_some_and(|found| found.install.is_none()) {
            return Err(Error::new("an App of the same name exists"));
        }
        let flux = session.flux_settings(release).await?;
        let chart_secret = asked.chart_secret.clone().or(flux.secret);
        let chart = session.repository_of(release, &asked.repositories, flux.chart, chart_secret.as_deref()).await?;
        let request = Request {
            name: release.name.clone(),
            chart: Some(chart.clone()),
            chart_secret,
            version: Some(release.version.clone()),
            access: asked.service_account.clone().map_or(Access::Created, Access::Account),
            default_namespace: Some(release.namespace.clone()).filter(|it| *it != release.storage_namespace),
            ..Request::default()
        };
        let mut change = session.prepare(&request).await?;
        change.check()?;
        (change.install.spec.patches, change.install.spec.values) = (flux.patches, Vec::new());
        if !release.values.is_empty() {
            let secret = KeyRef { name: format!("{}-values-helm", release.name), key: String::new() };
            change.new_values = vec![(secret.name.clone(), values::of(release)?)];
            change.install.spec.values.push(InstallValues { secret_ref: Some(secret), ..InstallValues::default() });
        }
        let (mut manifests, mut warnings) = (Vec::new(), flux.warnings);
        if change.creates_account {
            let rbac = session.least_rights(&change, (self.connection.logins)()).await?;
            manifests = rbac.manifests();
            warnings.extend(rbac.warnings);
        }
        manifests.extend(change.manifests());
        Ok(Adoption { repository: chart.repository, manifests, warnings })
    }
}
