//! Runs the controller's pipeline here, with the user's rights.

use std::collections::BTreeSet;

use davit_api::{App, Content, HookEvent, Inputs, Package, PackageInstall, Reference};
use davit_deploy::{AppId, Cluster, Footprint, Mode, Preview, Secrecy, Target};
use davit_fetch::Logins;
use davit_model::app::{AppState, hooks};
use davit_model::install::{desired_app, placeholder, with_controls};
use davit_pipeline::{Pipeline, Render, Settings, Templated, config, context, stored};
use davit_template::VALUES_TAG;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};

use crate::defaults::later_changes;
use crate::error::{Error, Result, Tolerate};
use crate::install::{Change, Request};
use crate::session::{Session, client};

const HIDDEN_FROM_VIEW: [&str; 5] = ["Secret", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"];

pub(crate) struct Rendered {
    pub app: App,
    pub target: Target,
    pub render: Render,
    /// What its charts read of objects that it does not deploy.
    pub lookups: Vec<davit_model::chart::Lookup>,
    pub warnings: Vec<String>,
}

pub struct Difference {
    /// Empty for an App that has no install.
    pub version: String,
    pub preview: Preview,
    /// A line for each of a chart's hooks that would run, in order.
    pub hooks: Vec<String>,
    pub warnings: Vec<String>,
}

impl Session {
    /// The controller's, as far as the user may see them.
    async fn pipeline_settings(&self) -> Result<Settings> {
        let mut content = self.controller_config().await?.unwrap_or_default();
        // These describe the cluster's network, not the user's.
        content.data.retain(|key, _| !key.ends_with("Proxy"));
        let flags = &self.setup().await?.settings;
        // The controller, too, carries on when its configuration is invalid.
        let configured = config::apply(&content, flags).ok().filter(|it| Pipeline::new(it).is_ok());
        Ok(configured.map_or_else(|| config::apply(&Content::default(), flags), Ok)?)
    }

    pub(crate) async fn pipeline(&self) -> Result<Pipeline> {
        Ok(Pipeline::new(&self.pipeline_settings().await?)?)
    }

    /// It also fetches with the user's own registry logins.
    pub(crate) async fn pipeline_with(&self, logins: Logins) -> Result<Pipeline> {
        Ok(Pipeline::with_logins(&self.pipeline_settings().await?, logins)?)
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
        let (state_namespace, cluster, client) = match davit_pipeline::kubeconfig::of_app(spec, &inputs).await? {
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
        Ok(davit_model::install::select(install, packages, &namespaces, kubernetes.as_deref())?)
    }

    pub(crate) async fn render(&self, pipeline: &Pipeline, change: &Change) -> Result<Rendered> {
        let (app, inputs) = self.app_after(pipeline, change, Inputs::default()).await?;
        self.render_app(pipeline, app, inputs).await
    }

    /// The App that the controller would make of `change`, and `inputs` with what the cluster does not have yet.
    pub(crate) async fn app_after(
        &self,
        pipeline: &Pipeline,
        change: &Change,
        mut inputs: Inputs,
    ) -> Result<(App, Inputs)> {
        let (placeholders, mut app) = match (change.package(), change.unchanged_app()) {
            // A tenant may not see a global Package, but the App has all of it that matters.
            (Err(_), Some(live)) => {
                (BTreeSet::new(), App { spec: with_controls(live.spec.clone(), &change.install), ..live.clone() })
            }
            (package, _) => {
                let desired = desired_app(&change.install, package?, &pipeline.defaults)?;
                (desired.placeholders.clone(), desired.into_app(&change.install))
            }
        };
        if let Some(live) = change.before.app.clone() {
            let mut metadata = live.metadata;
            metadata.annotations.get_or_insert_default().append(app.annotations_mut());
            (app.metadata, app.status) = (metadata, live.status);
        }
        for (name, data) in change.new_values.clone() {
            inputs.insert(Reference::Secret(name), Content { secret_type: "Opaque".into(), data });
        }
        // A user who may not read these fetches with their own login.
        self.read_into(&mut inputs, &self.namespace, placeholders.clone()).await.unless(&[403])?;
        for reference in placeholders {
            if inputs.get(&reference).is_err() {
                inputs.insert(reference, placeholder());
            }
        }
        Ok((app, inputs))
    }

    pub(crate) async fn render_app(&self, pipeline: &Pipeline, app: App, mut inputs: Inputs) -> Result<Rendered> {
        let namespace = app.namespace().unwrap_or_else(|| self.namespace.clone());
        self.read_into(&mut inputs, &namespace, app.spec.references()).await?;
        let target = self.target(&app).await?;
        let fetched = pipeline.fetch(&app.spec, &inputs).await?;
        let request = stored::request_for(&self.client, app.clone(), inputs, &target).await;
        let render = pipeline.render_if_new(&request, &fetched, &target.cluster).await?;
        pipeline.enforce_values(&app.spec, render.values_problems())?;
        let problems = render.values_problems().iter();
        let mut warnings: Vec<_> = problems.map(|problem| format!("the values break the schema: {problem}")).collect();
        warnings.extend(render.log().lines().filter_map(|line| line.strip_prefix(VALUES_TAG)).map(Into::into));
        if request.withholds_defaults() {
            let context = context::in_cluster(&app, &target.cluster).await?;
            warnings.extend(later_changes(pipeline, &app, (&fetched, &request.inputs), &context).await?);
        }
        let lookups = render.lookups();
        let render = match render {
            Templated::Made(render) => stored::kept(&self.client, &request, &render).await.unwrap_or(render),
            Templated::Kept(kept) => match stored::load(&self.client, &namespace, &kept.record).await {
                Ok(Some(render)) => render,
                _ => pipeline.render(&request, &fetched, &target.cluster).await?,
            },
        };
        Ok(Rendered { app, target, render, lookups, warnings })
    }

    /// What `request` would do, by a server-side dry run. For an App that has no install, what its next sync would do.
    /// `starting` is called once the request is found to make sense.
    pub async fn diff(&self, request: &Request, logins: Logins, starting: impl FnOnce()) -> Result<Difference> {
        let pipeline = self.pipeline_with(logins).await?;
        let alone = self.find(&self.namespace, &request.name).await?.filter(|subject| subject.install.is_none());
        let Some(app) =
            alone.and_then(|subject| subject.app).filter(|_| request.package.is_none() && request.chart.is_none())
        else {
            let change = self.prepare(request).await?;
            starting();
            return preview(&pipeline, self.render(&pipeline, &change).await?, change.version().to_owned(), &[]).await;
        };
        if request.version.is_some() || request.default_namespace.is_some() || !request.values.is_empty() {
            return Err(Error::new(format!("App {} has no install, so it takes no version or values", request.name)));
        }
        starting();
        preview(&pipeline, self.render_app(&pipeline, app, Inputs::default()).await?, String::new(), &[]).await
    }
}

/// `new_namespaces` may have yet to be created.
pub(crate) async fn preview(
    pipeline: &Pipeline,
    rendered: Rendered,
    version: String,
    new_namespaces: &[String],
) -> Result<Difference> {
    let Rendered { app, target, render, mut warnings, .. } = rendered;
    let options = render.options(pipeline.defaults.drift_policy(&app.spec))?.with_secrecy(Secrecy::Nothing);
    let options = options.with_restarts(app.spec.restart_on_config_change);
    let mut missing = Vec::new();
    for name in new_namespaces {
        let found = Api::<Namespace>::all(target.client.clone()).get_opt(name).await;
        missing.extend(matches!(found, Ok(None)).then(|| name.clone()));
    }
    let plan = match render.plan(target.clone(), options.clone(), Mode::Preview).await {
        // They are what the role `view` leaves out.
        Err(error) if error.status_code() == Some(403) => {
            warnings
                .push("you may not read all of its objects, so Secrets, roles and bindings are not compared".into());
            render.plan(target, options.without_kinds(&HIDDEN_FROM_VIEW), Mode::Preview).await?
        }
        plan => plan?,
    };
    warnings.extend(plan.tolerated());
    let preview = plan.preview_as_onlooker(&missing).await?;
    let hooks = render.describe_hooks(hook_events(&app, &render, &preview)).await?;
    Ok(Difference { version, preview, hooks, warnings })
}

/// The events of the change to `render`. One that is in force has only those left that it has not got through.
fn hook_events(app: &App, render: &Render, preview: &Preview) -> Vec<HookEvent> {
    let state = app.status.as_ref().map(AppState::read).unwrap_or_default();
    let first = match state.release.in_force() {
        Some(in_force) if render.offer().matches(in_force) => state.hooks.and_then(|progress| progress.event),
        // Digests cannot be compared without the App's key, so an empty diff has to stand for no change.
        Some(in_force) if preview.diff.is_empty() && in_force.package_digest == render.record.package_digest => None,
        _ => Some(hooks::first_event(&state.release, &render.record)),
    };
    let tests = app.spec.change.tests.unwrap_or_default();
    first.into_iter().flat_map(|first| hooks::events_from(first, tests)).collect()
}
