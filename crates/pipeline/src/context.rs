//! What an App's templates may learn about the App and its cluster.

use davit_api::App;
use davit_deploy::Cluster;
use davit_model::Failure;
use davit_model::install::SERVED_VERSION;
use davit_template::{Context, cluster_needs};
use kube::ResourceExt;

pub fn of_app(app: &App) -> Context {
    let mut context = Context::default();
    context.name = app.name_any();
    context.namespace = app.namespace().unwrap_or_default();
    context.uid = app.uid().unwrap_or_default();
    context.labels = app.labels().clone();
    context.annotations = app.annotations().clone();
    context.controller_version = SERVED_VERSION.to_owned();
    context
}

/// Asks the cluster only for what the steps read.
pub async fn in_cluster(app: &App, cluster: &Cluster) -> Result<Context, Failure> {
    let mut context = of_app(app);
    let needs = cluster_needs(&app.spec.template);
    if needs.version {
        context.kubernetes_version = Some(cluster.version().await?);
    }
    if needs.apis {
        context.group_versions = Some(cluster.api_versions().await?);
    }
    if needs.kinds {
        context.group_version_kinds = cluster.api_kinds().await?;
    }
    Ok(context)
}
