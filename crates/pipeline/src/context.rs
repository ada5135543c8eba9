//! What an App's templates may learn about the App and its cluster.

use std::pin::Pin;
use std::sync::Arc;

use davit_api::App;
use davit_deploy::{Cluster, Target};
use davit_model::Failure;
use davit_model::chart::Lookup;
use davit_model::digest::digest;
use davit_model::install::SERVED_VERSION;
use davit_template::{Account, Context, Reader, cluster_needs};
use kube::ResourceExt;
use serde_json::Value;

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

/// Adds the cluster's version and APIs, which every chart is told. Those that a step asks for are there already.
pub async fn add_capabilities(context: &mut Context, app: &App, target: &Target) -> Result<(), Failure> {
    let (needs, (api_versions, kinds)) = (cluster_needs(&app.spec.template), target.served_apis().await?);
    if !needs.version {
        context.kubernetes_version = Some(target.cluster.version().await?);
    }
    if !needs.apis {
        context.group_versions = Some(api_versions);
    }
    if !needs.kinds {
        context.group_version_kinds = kinds;
    }
    Ok(())
}

/// Lets charts read what the client of `target` may.
pub fn account(app: &App, target: &Target) -> Account {
    Account {
        reader: Arc::new(TargetReader(target.clone())),
        name: digest(&(&app.spec.service_account_name, &app.spec.cluster)),
        app_label: target.known.as_ref().map(|footprint| footprint.label_value.clone()),
        default_namespace: target.default_namespace.clone(),
    }
}

struct TargetReader(Target);

impl Reader for TargetReader {
    fn read<'a>(
        &'a self,
        Lookup { api_version, kind, namespace, name }: &'a Lookup,
        found: &'a mut (dyn FnMut(Value) -> bool + Send),
    ) -> Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + 'a>> {
        Box::pin(async move { Ok(self.0.look_up((api_version, kind), (namespace, name), found).await?) })
    }
}
