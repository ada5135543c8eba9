//! What an App's templates may learn about the App and its cluster.

use davit_api::App;
use davit_template::{Context, cluster_needs};
use kube::ResourceExt;

use crate::clients::Connection;
use crate::failure::Failure;
use crate::settings::SERVED_VERSION;

/// Asks the cluster only for what the steps read.
pub(super) async fn template_context(app: &App, connection: &Connection) -> Result<Context, Failure> {
    let mut context = Context::default();
    context.name = app.name_any();
    context.namespace = app.namespace().unwrap_or_default();
    context.uid = app.uid().unwrap_or_default();
    context.labels = app.labels().clone();
    context.annotations = app.annotations().clone();
    context.controller_version = SERVED_VERSION.to_owned();
    let needs = cluster_needs(&app.spec.template);
    if needs.version {
        context.kubernetes_version = Some(connection.cluster.version().await?);
    }
    if needs.apis {
        context.group_versions = Some(connection.cluster.api_versions().await?);
    }
    if needs.kinds {
        context.group_version_kinds = connection.cluster.api_kinds().await?;
    }
    Ok(context)
}
