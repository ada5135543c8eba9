//! The version of a chart that the controller would select.

use std::sync::Arc;

use davit_api::{App, Inputs, Package, PackageInstall, Reference};
use davit_fetch::ErrorKind;
use davit_model::Failure;
use davit_model::install::{Catalog, chart_version_of, checks_kubernetes};
use davit_pipeline::{ChartError, ChartQuery};

use crate::error::{Error, Result, Tolerate};
use crate::session::Session;
use crate::subject::Subject;

impl Session {
    /// As the Package that would install it. The inner error is for a repository that perhaps only the controller can
    /// read. With `pins`, the install gets that version as its constraints.
    pub(crate) async fn choose_chart(
        &self,
        install: &mut PackageInstall,
        before: &Subject,
        pins: bool,
    ) -> Result<Result<Arc<Package>, String>> {
        let chart = install.spec.chart.clone().unwrap_or_default();
        let mut app = App { metadata: install.metadata.clone(), ..App::default() };
        (app.spec.service_account_name, app.spec.cluster) =
            (install.spec.service_account_name.clone(), install.spec.cluster.clone());
        let target = self.target(&app).await?;
        let kubernetes = if checks_kubernetes(install) { Some(target.cluster.version().await?) } else { None };

        // The controller knows what holds a newer version back, and this asks the repository nothing.
        let is_kept =
            before.is_observed() && before.install.as_ref().is_some_and(|it| it.spec.chart == install.spec.chart);
        let given = before.app.as_ref().and_then(|app| chart_version_of(app, &chart));
        let versions = match given.filter(|given| is_kept && given.version == before.wanted_version()) {
            Some(given) => vec![given],
            None => {
                let (mut inputs, query) =
                    (Inputs::default(), ChartQuery { kubernetes: kubernetes.clone(), ..Default::default() });
                let secret = chart.secret_ref.iter().map(|secret| Reference::Secret(secret.name.clone())).collect();
                self.read_into(&mut inputs, &self.namespace, secret).await.unless(&[403])?;
                let pipeline = self.pipeline_with((self.connection.logins)()).await?;
                match pipeline.chart_versions(install, &inputs, &query).await {
                    Ok(listed) => listed.versions,
                    Err(ChartError::Fetch(error)) if !pins && is_beyond_the_user(error.kind(), &chart) => {
                        return Ok(Err(error.to_string()));
                    }
                    Err(error) => return Err(Error::from(Failure::from(error))),
                }
            }
        };
        let selected = Catalog::of_chart(&chart, &versions).select(install, kubernetes.as_deref())?;
        if pins {
            install.spec.version_selection_mut().constraints.clone_from(&selected.published);
        }
        Ok(Ok(selected.to_package(install, &target.state_namespace)))
    }
}

/// The controller has another network, may read every Secret, and may have an identity of its own at a registry.
fn is_beyond_the_user(kind: ErrorKind, chart: &davit_api::ChartRef) -> bool {
    match kind {
        ErrorKind::Unavailable | ErrorKind::MissingInput => true,
        ErrorKind::Denied => chart.secret_ref.is_none() && chart.repository.starts_with("oci://"),
        _ => false,
    }
}
