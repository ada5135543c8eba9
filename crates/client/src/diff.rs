//! What manifests would change in the cluster once they are applied.

use std::collections::BTreeSet;

use davit_api::{App, PackageInstall};
use davit_fetch::Logins;
use davit_model::install::refuse_downgrade;
use davit_pipeline::Pipeline;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use crate::error::{Error, Result};
use crate::manifests::Manifests;
use crate::render::{Difference, preview};
use crate::session::Session;
use crate::subject::Subject;

/// The metadata that `kubectl apply` leaves: the live object's, with the manifest's labels and annotations over its own.
fn applied(live: Option<&ObjectMeta>, manifest: &ObjectMeta) -> ObjectMeta {
    let Some(mut live) = live.cloned() else { return manifest.clone() };
    live.labels.get_or_insert_default().extend(manifest.labels.clone().unwrap_or_default());
    live.annotations.get_or_insert_default().extend(manifest.annotations.clone().unwrap_or_default());
    // What was allowed for one generation is not for the next.
    ObjectMeta { generation: live.generation.map(|generation| generation + 1), ..live }
}

impl Session {
    /// A result for each install and App in `manifests`, and for each in the cluster that reads one of their Secrets or
    /// ConfigMaps, or could select one of their Packages.
    pub async fn diff_manifests(
        &self,
        manifests: &Manifests,
        logins: Logins,
    ) -> Result<Vec<(Subject, Result<Difference>)>> {
        let (pipeline, mut results) = (self.pipeline_with(logins).await?, Vec::new());
        for (namespace, name) in self.concerned(manifests).await? {
            let session = self.within(&namespace);
            let live = session.find(&namespace, &name).await?;
            let subject = live.unwrap_or(Subject { namespace, name, install: None, app: None });
            let difference = session.diff_one(&pipeline, manifests, &subject).await;
            results.push((subject, difference));
        }
        Ok(results)
    }

    async fn concerned(&self, manifests: &Manifests) -> Result<BTreeSet<(String, String)>> {
        let mut concerned: BTreeSet<_> = manifests.installs.keys().chain(manifests.apps.keys()).cloned().collect();
        let mut homes: BTreeSet<_> = manifests.references().map(|(home, _)| home.clone()).collect();
        homes.extend(manifests.packages.iter().filter_map(|package| package.namespace()));
        let global = &self.setup().await?.settings.global_namespace;
        let mut live = if homes.remove(global) { self.visible_subjects().await? } else { Vec::new() };
        for home in homes {
            live.extend(self.within(&home).subjects(false).await?);
        }
        for subject in live {
            let mut reads = subject.app.as_ref().map(|app| app.spec.references()).unwrap_or_default();
            reads.extend(subject.value_sources().iter().filter_map(|source| Some(source.reference()?.0)));
            let reads_one = manifests.references().any(|(home, it)| *home == subject.namespace && reads.contains(it));
            let mut packages = manifests.packages.iter().filter(|package| package.spec.ref_name == subject.ref_name());
            let sees = |home: String| home == subject.namespace || home == *global;
            if reads_one || packages.any(|package| package.namespace().is_some_and(sees)) {
                concerned.insert((subject.namespace, subject.name));
            }
        }
        Ok(concerned)
    }

    async fn diff_one(&self, pipeline: &Pipeline, manifests: &Manifests, live: &Subject) -> Result<Difference> {
        let (key, inputs) = ((live.namespace.clone(), live.name.clone()), manifests.inputs(&live.namespace));
        let install = manifests.installs.get(&key).map(|given| PackageInstall {
            metadata: applied(live.install.as_ref().map(|it| &it.metadata), &given.metadata),
            spec: given.spec.clone(),
            status: live.install.as_ref().and_then(|it| it.status.clone()),
        });
        let Some(install) = install.or_else(|| live.install.clone()) else {
            let app = manifests.apps.get(&key).map(|given| App {
                metadata: applied(live.app.as_ref().map(|it| &it.metadata), &given.metadata),
                spec: given.spec.clone(),
                status: live.app.as_ref().and_then(|it| it.status.clone()),
            });
            let app = app.or_else(|| live.app.clone()).ok_or_else(|| Error::new("it was deleted meanwhile"))?;
            let rendered = self.render_app(pipeline, app, inputs).await?;
            return preview(pipeline, rendered, String::new(), &manifests.namespaces).await;
        };
        if install.spec.package_ref.is_some() == install.spec.chart.is_some() {
            return Err(Error::new("it needs exactly one of spec.packageRef and spec.chart"));
        }
        let change = self.change_to(live.clone(), install, &manifests.packages).await?;
        let tried = change.install.status.as_ref().map_or("", |status| &status.last_attempted_version);
        if change.package_name() == live.package() {
            refuse_downgrade(&change.install, change.version(), tried, live.running_version())?;
        }
        let (app, inputs) = self.app_after(pipeline, &change, inputs).await?;
        let rendered = self.render_app(pipeline, app, inputs).await?;
        preview(pipeline, rendered, change.version().to_owned(), &manifests.namespaces).await
    }
}
