//! Runs the controller's stages here, with the user's rights.

use std::collections::BTreeSet;

use davit_api::{App, Content, Inputs, Package, PackageInstall, Reference};
use davit_controller::stages::{self, Desired, Stages};
use davit_deploy::{AppId, Cluster, Footprint, Mode, Preview, Target};
use davit_fetch::Logins;
use kube::ResourceExt;
use serde_json::Value;

use crate::defaults::later_changes;
use crate::error::{Error, Result};
use crate::install::{Change, Request};
use crate::session::{Session, client};

pub(crate) struct Render {
    pub app: App,
    pub target: Target,
    pub documents: Vec<Value>,
    pub warnings: Vec<String>,
}

pub struct Difference {
    /// Empty for an App that has no install.
    pub version: String,
    pub preview: Preview,
    pub warnings: Vec<String>,
}

impl Session {
    pub(crate) async fn stages(&self) -> Result<Stages> {
        let mut config = self.controller_config().await?.unwrap_or_default();
        // These describe the cluster's network, not the user's.
        config.data.retain(|key, _| !key.ends_with("Proxy"));
        let settings = &self.setup().await?.settings;
        // The controller, too, carries on when its configuration is invalid.
        Ok(Stages::configured(settings.clone(), &config).or_else(|_| Stages::new(settings.clone()))?)
    }

    /// Adds those of `references` that exist and that `inputs` lacks.
    pub(crate) async fn read_into(
        &self,
        inputs: &mut Inputs,
        namespace: &str,
        references: BTreeSet<Reference>,
    ) -> Result<()> {
        for reference in references {
            if inputs.get(&reference).is_err()
                && let Some(content) = self.content(namespace, &reference).await?
            {
                inputs.insert(reference, content);
            }
        }
        Ok(())
    }

    /// Where `app` deploys. The user's own client stands in for its account.
    pub(crate) async fn target(&self, app: &App) -> Result<Target> {
        let (spec, namespace, mut inputs) = (&app.spec, app.namespace().unwrap_or_default(), Inputs::default());
        let remote = spec.cluster.iter().filter(|_| spec.service_account_name.is_empty());
        let kubeconfig = remote.flat_map(|cluster| &cluster.kubeconfig_secret_ref);
        self.read_into(&mut inputs, &namespace, kubeconfig.map(|it| Reference::Secret(it.name.clone())).collect())
            .await?;
        let (state_namespace, cluster, client) = match stages::remote_cluster(spec, &inputs).await? {
            Some(config) => {
                let (namespace, client) = (config.default_namespace.clone(), client(config)?);
                (namespace, Cluster::new(client.clone(), |_| {}), client)
            }
            None => (namespace.clone(), self.cluster.clone(), self.client.clone()),
        };
        let recorded = || app.status.as_ref()?.run.deploy.as_ref()?.kapp.as_ref()?.associated_resources.as_ref();
        Ok(Target {
            cluster,
            client,
            app: AppId { namespace, name: app.name_any() },
            default_namespace: if spec.default_namespace.is_empty() {
                &state_namespace
            } else {
                &spec.default_namespace
            }
            .clone(),
            state_namespace,
            known: recorded().and_then(Footprint::from_status),
        })
    }

    /// The Package that the controller would pick among `packages`.
    pub(crate) async fn select(
        &self,
        install: &PackageInstall,
        packages: &[std::sync::Arc<Package>],
        namespaces: &[String],
    ) -> Result<std::sync::Arc<Package>> {
        let mut kubernetes = None;
        if packages.iter().any(|package| package.spec.kubernetes_version_selection.is_some()) {
            let mut app = App { metadata: install.metadata.clone(), ..App::default() };
            (app.spec.service_account_name, app.spec.cluster) =
                (install.spec.service_account_name.clone(), install.spec.cluster.clone());
            kubernetes = Some(self.target(&app).await?.cluster.version().await?);
        }
        let namespaces: Vec<_> = namespaces.iter().map(String::as_str).collect();
        Ok(stages::select(install, packages, &namespaces, kubernetes.as_deref())?)
    }

    pub(crate) async fn render(&self, stages: &Stages, change: &Change) -> Result<Render> {
        let Desired { mut app, placeholders } = stages.desired(&change.install, change.package()?)?;
        if let Some(live) = change.before.app.clone() {
            let mut metadata = live.metadata;
            metadata.annotations.get_or_insert_default().append(app.annotations_mut());
            (app.metadata, app.status) = (metadata, live.status);
        }
        let mut inputs = Inputs::default();
        if let Some((name, data)) = change.new_values.clone() {
            inputs.insert(Reference::Secret(name), Content { secret_type: "Opaque".into(), data });
        }
        self.read_into(&mut inputs, &self.namespace, placeholders.clone()).await?;
        for placeholder in placeholders {
            if inputs.get(&placeholder).is_err() {
                inputs.insert(placeholder, Desired::placeholder());
            }
        }
        self.render_app(stages, app, inputs).await
    }

    async fn render_app(&self, stages: &Stages, app: App, mut inputs: Inputs) -> Result<Render> {
        self.read_into(&mut inputs, &self.namespace, app.spec.references()).await?;
        let target = self.target(&app).await?;
        let fetched = stages.fetch(&app.spec, &inputs).await?;
        let mut context = stages::cluster_context(&app, &target.cluster).await?;
        context.withholds_defaults = stages::withholds_defaults(&self.client, &app, &inputs).await;
        let rendered = stages.template(&app.spec, &fetched, &inputs, &context).await?;
        let problems = rendered.values_problems().iter();
        let mut warnings: Vec<_> = problems.map(|problem| format!("the values break the schema: {problem}")).collect();
        if context.withholds_defaults {
            warnings.extend(later_changes(stages, &app, (&fetched, &inputs), &context).await?);
        }
        let documents = match stages.kept_render(&self.client, &app, &rendered).await {
            Some(documents) => documents,
            None => rendered.documents().map_err(Error::new)?,
        };
        Ok(Render { app, target, documents, warnings })
    }

    /// What `request` would do, by a server-side dry run. For an App that has no install, what its next sync would do.
    /// `starting` is called once the request is found to make sense.
    pub async fn diff(&self, request: &Request, logins: Logins, starting: impl FnOnce()) -> Result<Difference> {
        let stages = self.stages().await?.with_logins(logins)?;
        let alone = self.find(&self.namespace, &request.name).await?.filter(|subject| subject.install.is_none());
        let Some(app) = alone.and_then(|subject| subject.app).filter(|_| request.package.is_none()) else {
            let change = self.prepare(request).await?;
            starting();
            return preview(&stages, self.render(&stages, &change).await?, change.version().to_owned()).await;
        };
        if request.version.is_some() || request.default_namespace.is_some() || !request.values.is_empty() {
            return Err(Error::new(format!("App {} has no install, so it takes no version or values", request.name)));
        }
        starting();
        preview(&stages, self.render_app(&stages, app, Inputs::default()).await?, String::new()).await
    }
}

async fn preview(stages: &Stages, render: Render, version: String) -> Result<Difference> {
    let Render { app, target, documents, mut warnings } = render;
    let plan = davit_deploy::plan(&target, documents, &stages.deploy_options(&app.spec)?, Mode::Preview).await?;
    warnings.extend(plan.tolerated());
    Ok(Difference { version, preview: plan.preview().await?, warnings })
}
