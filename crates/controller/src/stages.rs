//! The controller's own stages, for commands that show what it would do. None of them writes to a cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::{App, AppSpec, Content, GoDuration, Inputs, Package, PackageInstall, Reference, ValuesValidation};
use davit_deploy::{Cluster, Options};
use davit_fetch::{Fetched, Fetcher, Logins};
use davit_model::takeover;
use davit_template::{Context, Rendered, Renderer};
use kube::api::ObjectMeta;
use kube::{Client, ResourceExt};
use serde_json::Value;

use crate::Settings;
use crate::app::template_context;
use crate::clients::{Destination, kubeconfig};
use crate::config::Config;
use crate::effective::{Delivery, app_sync_period, drift_policy, values_validation};
use crate::failure::Failure;
use crate::install::desired::{VERSION_ANNOTATION, desired_app};
use crate::install::select::Catalog;

/// The Secret or ConfigMap, in the controller's namespace, that [`Stages::configured`] takes.
pub const CONFIG_NAME: &str = crate::config::NAME;

/// A failure, as the controller would report it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StageError {
    pub reason: String,
    pub message: String,
}

impl From<Failure> for StageError {
    fn from(Failure { reason, message, .. }: Failure) -> Self {
        Self { reason, message }
    }
}

/// The App that an install wants.
#[derive(Clone, Debug)]
pub struct Desired {
    pub app: App,
    /// Registry Secrets that the App names, and that the controller creates empty if they are missing.
    pub placeholders: BTreeSet<Reference>,
}

impl Desired {
    /// What a placeholder holds until something fills it.
    pub fn placeholder() -> Content {
        let data = [(".dockerconfigjson".to_owned(), br#"{"auths":{}}"#.to_vec())].into();
        Content { secret_type: "kubernetes.io/dockerconfigjson".to_owned(), data }
    }
}

/// Picks among `packages` of the install's refName. `namespaces` come nearest first. Without the `kubernetes`
/// version, a Package's demands on it are not checked.
pub fn select(
    install: &PackageInstall,
    packages: &[Arc<Package>],
    namespaces: &[&str],
    kubernetes: Option<&str>,
) -> Result<Arc<Package>, StageError> {
    let ref_name = install.spec.package_ref.as_ref().map_or("", |package| &package.ref_name);
    let packages: Vec<_> = packages.iter().filter(|package| package.spec.ref_name == ref_name).cloned().collect();
    let catalog = Catalog::new(&packages, namespaces);
    Ok(catalog.select(install, kubernetes.filter(|_| catalog.needs_kubernetes_version(install)))?)
}

/// What templates learn of the App itself. `davit_template::cluster_needs` says what else they need.
pub fn app_context(app: &App) -> Context {
    template_context::of_app(app)
}

/// [`app_context`], and what the templates need to know of `cluster`.
pub async fn cluster_context(app: &App, cluster: &Cluster) -> Result<Context, StageError> {
    Ok(template_context::in_cluster(app, cluster).await?)
}

/// Whether the controller renders `app` without its schema's defaults. A caller who may not read the App's key cannot
/// compare values, and takes them to be the same.
pub async fn withholds_defaults(client: &Client, app: &App, inputs: &Inputs) -> bool {
    let (Some(status), Some(version)) = (&app.status, app.annotations().get(VERSION_ANNOTATION)) else { return false };
    let Some(taken_over) = takeover::found(status, version).or(status.taken_over.clone()) else { return false };
    let key = crate::app::load_key(client, &app.namespace().unwrap_or_default(), status).await.ok().flatten();
    let values = key.map_or(taken_over.values_digest.clone(), |key| takeover::values_digest(&app.spec, inputs, &key));
    takeover::withholds_defaults(&taken_over, version, &values)
}

/// The other cluster that an App deploys to, if any. Its kubeconfig is a tenant's, so it may not run commands or read
/// files. The default namespace is the one for the App's state.
pub async fn remote_cluster(spec: &AppSpec, inputs: &Inputs) -> Result<Option<kube::Config>, StageError> {
    let Ok(Destination::Remote { secret, key, namespace }) =
        Destination::of(&spec.service_account_name, spec.cluster.as_ref())
    else {
        return Ok(None);
    };
    let (secret, invalid) =
        (Reference::Secret(secret.to_owned()), |problem| Failure::new("InvalidKubeconfig", problem));
    let entries = inputs.entries(&secret, key).map_err(|error| invalid(error.to_string()))?;
    let config = kubeconfig::restricted(&String::from_utf8_lossy(entries.first().map_or(&[], |entry| entry.1))).await;
    let mut config = config.map_err(|problem| invalid(format!("the kubeconfig in {secret} {problem}")))?;
    if !namespace.is_empty() {
        namespace.clone_into(&mut config.default_namespace);
    }
    Ok(Some(config))
}

/// The `metadata.name` that a repository gives a Package called `name`, which may hold a `+`.
pub fn storable_name(name: &str) -> String {
    crate::repository::offers::storable_name(name)
}

/// The stages that depend on the controller's settings.
pub struct Stages {
    settings: Settings,
    config: Config,
}

impl Stages {
    pub fn new(settings: Settings) -> Result<Self, StageError> {
        Ok(Self { config: Config::initial(&settings)?, settings })
    }

    /// With the content of [`CONFIG_NAME`], whose keys replace the network part of `settings.fetch`.
    pub fn configured(settings: Settings, content: &Content) -> Result<Self, StageError> {
        Ok(Self { config: Config::of(content, &settings)?, settings })
    }

    /// Also fetches with the caller's own registry logins.
    pub fn with_logins(mut self, logins: Logins) -> Result<Self, StageError> {
        self.config.fetcher =
            Fetcher::with_logins(self.config.fetch_settings.clone(), logins).map_err(Failure::from)?;
        self.config.renderer = Renderer::new(self.settings.template.clone(), self.config.fetcher.clone());
        Ok(self)
    }

    /// With a command's own `fetcher`, in place of one made from `settings.fetch`.
    pub fn with_fetcher(settings: Settings, fetcher: davit_fetch::Fetcher) -> Result<Self, StageError> {
        let mut config = Config::initial(&settings)?;
        config.renderer = davit_template::Renderer::new(settings.template.clone(), fetcher.clone());
        config.fetcher = fetcher;
        Ok(Self { settings, config })
    }

    pub fn desired(&self, install: &PackageInstall, package: &Package) -> Result<Desired, StageError> {
        let desired = desired_app(install, package, &self.config.defaults)?;
        let metadata = ObjectMeta {
            name: Some(install.name_any()),
            namespace: install.namespace(),
            annotations: Some(desired.annotations),
            ..ObjectMeta::default()
        };
        Ok(Desired { app: App { metadata, spec: desired.spec, status: None }, placeholders: desired.placeholders })
    }

    /// `inputs` holds what [`AppSpec::references`] names, placeholders included.
    pub async fn fetch(&self, spec: &AppSpec, inputs: &Inputs) -> Result<Fetched, StageError> {
        let fetched = self.config.fetcher.fetch_verified(&spec.fetch, &spec.required_signatures, inputs).await;
        Ok(fetched.map_err(|error| Failure::from(error).during("Fetching resources"))?)
    }

    /// Values that break the schema fail it under `Enforce`, and are otherwise in [`Rendered::values_problems`].
    pub async fn template(
        &self,
        spec: &AppSpec,
        fetched: &Fetched,
        inputs: &Inputs,
        context: &Context,
    ) -> Result<Arc<Rendered>, StageError> {
        let rendered = self.config.renderer.render(spec, fetched, inputs, context).await.map_err(Failure::from)?;
        let problems = rendered.values_problems();
        if !problems.is_empty() && values_validation(spec, &self.settings) == ValuesValidation::Enforce {
            let message = format!("The values break the schema: {}", problems.join("; "));
            return Err(Failure::new("ValuesInvalid", message).into());
        }
        Ok(rendered)
    }

    /// The documents of the render in force, if the controller would keep those in place of `rendered`, and if `client`
    /// may read them. They differ where templates give random output.
    pub async fn kept_render(&self, client: &Client, app: &App, rendered: &Rendered) -> Option<Vec<Value>> {
        let delivery = Delivery::of(&app.spec, &self.config.defaults, &self.settings).ok()?;
        crate::app::kept_render(client, app, rendered, &delivery).await
    }

    /// For an App that has no install.
    pub fn app_sync_period(&self, spec: &AppSpec) -> GoDuration {
        app_sync_period(spec, &self.config.defaults).into()
    }

    /// The `rawOptions` in force. Later values win.
    pub fn raw_options(&self, spec: &AppSpec) -> Vec<String> {
        let delivery = Delivery::of(spec, &self.config.defaults, &self.settings);
        delivery.map(|delivery| delivery.kapp.raw_options).unwrap_or_default()
    }

    /// The deploy options in force: the consumer's over the author's over the controller's.
    pub fn deploy_options(&self, spec: &AppSpec) -> Result<Options, StageError> {
        let delivery = Delivery::of(spec, &self.config.defaults, &self.settings)?;
        Ok(delivery.options(drift_policy(spec, &self.settings))?)
    }
}
