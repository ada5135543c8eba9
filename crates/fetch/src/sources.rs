//! Hands one step to its kind of source.

use std::sync::Arc;

use davit_api::{FetchStep, HelmChartSource, Inputs};

use crate::download::Downloads;
use crate::error::{Cause, Error};
use crate::git::Repositories;
use crate::helm::Charts;
use crate::lock_config::Resolved;
use crate::net::{is_ambiguous, shown};
use crate::oci::{Flavor, Registries, Source, without_login};
use crate::shared::Shared;
use crate::signature::Demand;
use crate::tree::Tree;
use crate::{http, inline_files, layout};

pub(crate) struct Sources {
    shared: Arc<Shared>,
    pub(crate) registries: Arc<Registries>,
    files: Downloads<http::Content>,
    repositories: Repositories,
    pub(crate) charts: Charts,
}

impl Sources {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        let registries = Arc::new(Registries::new(shared.clone()));
        Self {
            files: Downloads::new(shared.clone()),
            repositories: Repositories::new(shared.clone()),
            charts: Charts::new(shared.clone(), registries.clone()),
            registries,
            shared,
        }
    }

    /// `common` are the demands beside the step's own. The caller has refused a step that cannot meet any.
    pub(crate) async fn fetch(
        &self,
        step: &FetchStep,
        common: &[Demand],
        inputs: &Inputs,
    ) -> Result<(Tree, Resolved), Error> {
        let own = step.verify().map(|verify| Demand::of(verify, inputs, &self.shared.settings)).transpose();
        let own = own.map_err(|cause| Error::new("fetch", cause))?;
        let demands = common.iter().chain(&own);
        let demands = demands.map(|it| if step.helm_chart.is_some() { Ok(it.clone()) } else { it.for_images() });
        let demands = &demands.collect::<Result<Vec<_>, _>>().map_err(|cause| Error::new("fetch", cause))?;
        let secret = step.secret_ref().map(|secret| secret.name.as_str());
        let FetchStep { inline, image, imgpkg_bundle, http, git, helm_chart, path: _ } = step;
        match (inline, image, imgpkg_bundle, http, git, helm_chart) {
            (Some(inline), None, None, None, None, None) => {
                Ok((inline_files(inline, inputs)?, Resolved::new("inline", [])))
            }
            (None, Some(image), None, None, None, None) => {
                let selection = image.tag_selection.as_ref();
                let source = Source { flavor: Flavor::Image, reference: &image.url, selection, secret, demands };
                let pull = async {
                    let pulled = self.registries.pull(&source, inputs).await?;
                    let resolved = Resolved::new("image", [("tag", pulled.tag), ("url", Some(pulled.pinned))]);
                    Ok((layout::narrow(pulled.tree, &image.sub_path)?, resolved))
                };
                self.run(format!("image {}", without_login(&image.url)), pull).await
            }
            (None, None, Some(bundle), None, None, None) => {
                let selection = bundle.tag_selection.as_ref();
                let source = Source { flavor: Flavor::Bundle, reference: &bundle.image, selection, secret, demands };
                let pulled = self
                    .run(
                        format!("imgpkgBundle {}", without_login(&bundle.image)),
                        self.registries.pull(&source, inputs),
                    )
                    .await?;
                Ok((pulled.tree, Resolved::new("imgpkgBundle", [("image", Some(pulled.pinned)), ("tag", pulled.tag)])))
            }
            (None, None, None, Some(file), None, None) => {
                let tree = self
                    .run(format!("http {}", shown(&file.url)), http::fetch(&self.files, file, inputs))
                    .await
                    .map_err(|error| discreet(error, &file.url))?;
                Ok((tree, Resolved::new("http", [])))
            }
            (None, None, None, None, Some(git), None) => {
                let commit = self
                    .run(format!("git {}", shown(&git.url)), self.repositories.fetch(git, inputs))
                    .await
                    .map_err(|error| discreet(error, &git.url))?;
                let resolved = Resolved::new("git", [("commitTitle", Some(commit.title)), ("sha", Some(commit.sha))]);
                Ok((commit.tree, resolved.with_list("tags", commit.tag)))
            }
            (None, None, None, None, None, Some(source)) => {
                let (chart, version) = self.for_chart(source, self.charts.fetch(source, demands, inputs)).await?;
                Ok((
                    chart.tree,
                    Resolved::new("helmChart", [("appVersion", chart.app_version), ("version", Some(version))]),
                ))
            }
            _ => Err(Error::new("fetch", Cause::Invalid("each step needs exactly one source".into()))),
        }
    }

    pub(crate) async fn for_chart<T>(
        &self,
        source: &HelmChartSource,
        work: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Error> {
        let url = source.repository.as_ref().map(|repository| repository.url.as_str()).unwrap_or_default();
        let subject = format!("helmChart {} in {}", source.name, shown(url));
        self.run(subject, work).await.map_err(|error| discreet(error, url))
    }

    /// Boxed, so that an App's future is not as large as that of the largest source.
    fn run<T>(
        &self,
        subject: String,
        work: impl Future<Output = Result<T, Cause>>,
    ) -> impl Future<Output = Result<T, Error>> {
        Box::pin(async move { self.shared.in_time(work).await.map_err(|cause| Error::new(subject, cause)) })
    }
}

fn discreet(error: Error, url: &str) -> Error {
    if is_ambiguous(url) { error.without_host() } else { error }
}
