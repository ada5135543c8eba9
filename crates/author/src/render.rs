//! `davit render`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_api::{App, LocalRef, Package, Prereleases, Reference};
use davit_client::{ChartAddress, Values};
use davit_model::Failure;
use davit_model::install::{Catalog, checks_kubernetes};
use davit_pipeline::{ChartQuery, Pipeline};
use davit_template::Rendered;
use serde_json::Value;

use crate::folder::{self, Folder, PACKAGE_FILE, PACKAGE_FILES};
use crate::packages::{Document, check_object_name, full_name};
use crate::pull::{self, Pulled};
use crate::scenario::{self, Scenario};
use crate::{Author, Error, Result, Surroundings, documents, published};

#[derive(Debug, Clone, Default)]
pub struct RenderRequest {
    /// A package's or a repository's folder, a folder of templates, a file of Packages or with an App, or a
    /// registry reference.
    pub source: PathBuf,
    /// In place of the source: `REPOSITORY/CHART`, or the folder of a chart.
    pub chart: Option<String>,
    /// Picks among several Packages, as does `version`.
    pub package: Option<String>,
    pub version: Option<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub values: Values,
    /// Whether a folder's images that are not in its lock are looked up.
    pub resolve_images: bool,
    pub surroundings: Surroundings,
}

enum Source {
    Folder(Box<Folder>),
    /// Pulled from a registry.
    Bundle(Box<Folder>),
    Packages(Vec<Package>),
    App(Box<App>),
    /// The scenario's install names it.
    Chart,
}

impl Author {
    /// The objects that an install would deploy.
    pub async fn render(&self, request: &RenderRequest) -> Result<Vec<Value>> {
        request.name.iter().chain(&request.namespace).try_for_each(|name| check_object_name(name))?;
        let mut scenario = Scenario::new(self, &request.surroundings)?;
        let source = self.read_source(request, &mut scenario).await?;
        let metadata = &mut scenario.install.metadata;
        metadata.name = request.name.clone().or(metadata.name.take());
        metadata.namespace = request.namespace.clone().or(metadata.namespace.take());
        scenario.has_helm_values = request.chart.is_some() || matches!(source, Source::Chart);
        scenario.add_values(&request.values)?;

        let pipeline = self.pipeline(request.resolve_images || !matches!(source, Source::Folder(_)))?;
        let rendered = match source {
            Source::Folder(mut folder) => {
                let fetched = folder.fetch(&pipeline, &scenario.inputs).await?;
                let lost = folder.skipped(&fetched).into_iter().filter(|it| it.is_lost);
                let lost = lost
                    .filter_map(|it| Some(format!("{} {}", folder.file_behind(&it.path)?.display(), it.explanation())));
                match Vec::from_iter(lost).join("; ") {
                    lost if lost.is_empty() => render_folder(&pipeline, &mut folder, &scenario).await?,
                    lost => return Err(Error::new(lost)),
                }
            }
            Source::Bundle(mut bundle) => render_folder(&pipeline, &mut bundle, &scenario).await?,
            Source::Packages(packages) => {
                let package = choose(packages, request, &scenario)?;
                self.render_app(&pipeline, &scenario.app(&pipeline, &package)?, &scenario).await?
            }
            Source::Chart => {
                let package = choose_chart(&pipeline, request, &mut scenario).await?;
                self.render_app(&pipeline, &scenario.app(&pipeline, &package)?, &scenario).await?
            }
            Source::App(app) => self.render_app(&pipeline, &standalone(*app, &scenario)?, &scenario).await?,
        };
        for line in rendered.log().lines().filter(|line| !line.starts_with("resolve | ")) {
            self.done(line);
        }
        for problem in rendered.values_problems() {
            self.warn(format!("the values break the schema: {problem}"));
        }
        let unlocked: Vec<_> = rendered.images().iter().filter(|it| !it.url.contains('@')).map(|it| &*it.url).collect();
        if !unlocked.is_empty() {
            self.done(format!("Not in the lock, and left as written: {}", unlocked.join(", ")));
        }
        let none = || Error::new("the templates give no objects, which an install refuses");
        Some(objects(&rendered)?).filter(|objects| !objects.is_empty()).ok_or_else(none)
    }

    async fn read_source(&self, request: &RenderRequest, scenario: &mut Scenario) -> Result<Source> {
        let RenderRequest { source, version, package, .. } = request;
        let source = match &request.chart {
            Some(folder) if Path::new(folder).join("Chart.yaml").is_file() => &PathBuf::from(folder),
            Some(address) => {
                let address: ChartAddress = address.parse().map_err(Error::new)?;
                scenario.install.spec.package_ref = None;
                address.set(scenario.install.spec.chart.get_or_insert_default());
                return Ok(Source::Chart);
            }
            None => source,
        };
        if let Some(reference) = pull::reference(source) {
            return match self.pull(reference).await? {
                Pulled::Repository(packages) => Ok(Source::Packages(packages)),
                Pulled::Bundle(_) if version.is_some() || package.is_some() => {
                    Err(Error::new(format!("{reference} is one bundle, so it takes neither --package nor --version")))
                }
                Pulled::Bundle(bundle) => {
                    self.done(
                        "A bundle does not hold its Package, so it gets the steps that `davit package init` gives",
                    );
                    Ok(Source::Bundle(bundle))
                }
            };
        }
        let is_package_file =
            PACKAGE_FILES.iter().any(|name| source.ends_with(name)) && source.with_file_name(folder::BUNDLE).is_dir();
        let root = if is_package_file { &source.with_file_name("") } else { source };
        let folder = if is_package_file || folder::find_package_file(root)?.is_some() {
            Folder::read(self, root, version.as_deref())?
        } else if root.join("packages").is_dir() {
            return Ok(Source::Packages(self.repository_packages(root).await?));
        } else if root.join("Chart.yaml").is_file() {
            if version.is_some() {
                return Err(Error::new(format!("{} is a chart's folder, so it takes no --version", root.display())));
            }
            Folder::guess(root)?
        } else if root.is_dir() && version.is_some() {
            return Err(Error::new(format!("{} has no {PACKAGE_FILE}, so it takes no --version", root.display())));
        } else if root.is_dir() {
            self.done(format!("{} has no {PACKAGE_FILE}, so it is read as plain templates", root.display()));
            Folder::guess(root)?
        } else {
            return self.read_file(request, scenario);
        };
        published::refuse_keys(&folder.keys).unwrap_or_else(|error| self.warn(format!("a push would fail: {error}")));
        match package.as_ref().filter(|name| **name != folder.package.spec.ref_name) {
            Some(name) => {
                Err(Error::new(format!("{} is {}, not {name}", root.display(), folder.package.spec.ref_name)))
            }
            None => Ok(Source::Folder(folder.into())),
        }
    }

    fn read_file(&self, request: &RenderRequest, scenario: &mut Scenario) -> Result<Source> {
        let (file, mut packages, mut apps) = (request.source.display().to_string(), Vec::new(), Vec::new());
        for document in documents::read(&request.source)? {
            match self.classify(document, &file)? {
                Document::Package(package) => packages.push(*package),
                Document::Metadata(_) => {}
                Document::Other(app) if app["kind"] == "App" => apps.push(self.resource(app, &file)?),
                Document::Other(other) => scenario.absorb(self, other, &file)?,
            }
        }
        match (packages.is_empty(), apps.pop(), apps.is_empty()) {
            (false, None, _) => Ok(Source::Packages(packages)),
            (true, Some(_), true) if request.package.is_some() || request.version.is_some() => {
                Err(Error::new(format!("{file} holds an App, which takes neither --package nor --version")))
            }
            (true, Some(app), true) => Ok(Source::App(app)),
            (true, None, _) if scenario.install.spec.chart.is_some() => Ok(Source::Chart),
            (true, None, _) => {
                Err(Error::new(format!("{file} holds no Package or App; for templates, name their folder")))
            }
            _ => Err(Error::new(format!("{file} must hold either Packages or one App"))),
        }
    }

    async fn render_app(&self, pipeline: &Pipeline, app: &App, scenario: &Scenario) -> Result<Arc<Rendered>> {
        if app.spec.fetch.iter().any(|step| step.inline.is_none()) {
            self.doing("Fetching");
        }
        let fetched = pipeline.fetch(&app.spec, &scenario.inputs).await;
        let fetched = fetched.map_err(|error| Error::new(scenario.with_hint(app, error.message)))?;
        scenario.template(pipeline, app, &fetched).await
    }
}

pub(crate) async fn render_folder(
    pipeline: &Pipeline,
    folder: &mut Folder,
    scenario: &Scenario,
) -> Result<Arc<Rendered>> {
    let fetched = folder.fetch(pipeline, &scenario.inputs).await?;
    folder.derive_schema(&fetched);
    let app = scenario.app(pipeline, &folder.package)?;
    pipeline.deploy_options(&app.spec)?;
    scenario.template(pipeline, &app, &fetched).await
}

/// The documents that become objects in a cluster. kapp's Config only steers the deploy.
pub(crate) fn objects(rendered: &Rendered) -> Result<Vec<Value>> {
    let mut objects = documents::flatten(rendered.documents().map_err(Error::new)?);
    objects.retain(|object| object["apiVersion"] != "kapp.k14s.io/v1alpha1" || object["kind"] != "Config");
    if let Some(index) = objects.iter().position(|it| !it["apiVersion"].is_string() || !it["kind"].is_string()) {
        let hint = "is a values file among the templates?";
        return Err(Error::new(format!("document {} of the output has no apiVersion or kind; {hint}", index + 1)));
    }
    Ok(objects)
}

/// As an install would, except that a lone Package needs no constraints, even as a prerelease.
fn choose(mut packages: Vec<Package>, request: &RenderRequest, scenario: &Scenario) -> Result<Arc<Package>> {
    const NAMESPACE: &str = "default";
    let mut install = scenario.install.clone();
    install.spec.chart = None;
    let wanted = install.spec.package_ref.get_or_insert_default();
    let names: BTreeSet<_> = packages.iter().map(|package| package.spec.ref_name.clone()).collect();
    let named = request.package.as_ref().or(Some(&wanted.ref_name).filter(|name| !name.is_empty()));
    let only = names.first().filter(|_| names.len() == 1);
    let Some(name) = named.or(only).filter(|name| names.contains(*name)).cloned() else {
        return Err(Error::new(format!("choose a package with --package: {}", Vec::from_iter(names).join(", "))));
    };
    packages.retain(|package| package.spec.ref_name == name);
    wanted.ref_name = name;
    let selection = wanted.version_selection.get_or_insert_default();
    selection.constraints = request.version.clone().unwrap_or(selection.constraints.clone());
    if packages.len() == 1 && selection.constraints.is_empty() {
        selection.prereleases = Some(Prereleases::default());
    }
    let place = |mut package: Package| {
        package.metadata.name = package.metadata.name.take().or_else(|| Some(full_name(&package)));
        package.metadata.namespace = Some(NAMESPACE.into());
        Arc::new(package)
    };
    let packages: Vec<_> = packages.into_iter().map(place).collect();
    Ok(davit_model::install::select(
        &install,
        &packages,
        &[NAMESPACE],
        request.surroundings.kubernetes_version.as_deref(),
    )?)
}

/// The version that the scenario's install would select, as the Package that installs it.
pub(crate) async fn choose_chart(
    pipeline: &Pipeline,
    request: &RenderRequest,
    scenario: &mut Scenario,
) -> Result<Arc<Package>> {
    let Scenario { install, inputs, .. } = scenario;
    let selection = install.spec.version_selection_mut();
    selection.constraints = request.version.clone().unwrap_or(selection.constraints.clone());
    let chart = install.spec.chart.get_or_insert_default();
    // A registry Secret that only the cluster has gives way to Docker's credentials.
    let is_missing = |secret: &mut LocalRef| inputs.get(&Reference::Secret(secret.name.clone())).is_err();
    if chart.repository.starts_with("oci://") {
        chart.secret_ref.take_if(is_missing);
    }
    let chart = chart.clone();
    install.metadata.name.get_or_insert_with(|| crate::folder::label(&chart.name));
    let namespace = install.metadata.namespace.get_or_insert_with(|| "default".into()).clone();
    let remote = install.spec.cluster.as_ref().filter(|_| install.spec.service_account_name.is_empty());
    let home = remote.map(|cluster| &cluster.namespace).filter(|it| !it.is_empty()).unwrap_or(&namespace);

    let kubernetes = request.surroundings.kubernetes_version.as_deref();
    let kubernetes = Some(kubernetes.unwrap_or(Surroundings::DEFAULT_KUBERNETES_VERSION));
    let kubernetes = kubernetes.filter(|_| checks_kubernetes(install));
    let query = ChartQuery { kubernetes: kubernetes.map(str::to_owned), ..ChartQuery::default() };
    let listed = pipeline.chart_versions(install, inputs, &query).await.map_err(Failure::from)?;
    Ok(Catalog::of_chart(&chart, &listed.versions).select(install, kubernetes)?.to_package(install, home))
}

/// An App has no install to take values from.
fn standalone(mut app: App, scenario: &Scenario) -> Result<App> {
    if !scenario.install.spec.patches.is_empty() {
        return Err(Error::new("an App takes no install's patches; give it a kustomize step"));
    }
    if !scenario.install.spec.values.is_empty() {
        return Err(Error::new("an App names its own values in valuesFrom; give their Secrets with --with FILE"));
    }
    let given = scenario.install.metadata.clone();
    app.metadata.name = given.name.or(app.metadata.name);
    app.metadata.namespace = given.namespace.or(app.metadata.namespace).or(Some("default".into()));
    scenario::use_own_logins(&mut app.spec, &scenario.inputs);
    Ok(app)
}
