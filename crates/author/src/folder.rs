//! A package's folder: `package.yml`, and in `bundle/` the files that are published.

use std::path::{Path, PathBuf};

use davit_api::{BundleSource, Content, FetchStep, Inputs, Package, PackageMetadata, Reference, ValuesSchema};
use davit_fetch::Fetched;
use davit_pipeline::Pipeline;
use davit_ytt::{Cache, DataValues, Input, Limits};
use serde_json::{Value, json};

use crate::files::{self, Files};
use crate::packages::{Document, app_of, full_name};
use crate::published::Published;
use crate::{Author, Error, Result, documents, lock, scenario, schema};

pub(crate) const PACKAGE_FILE: &str = "package.yml";
pub(crate) const BUNDLE: &str = "bundle";

#[derive(Clone)]
pub(crate) struct Folder {
    pub(crate) package: Package,
    pub(crate) metadata: Option<PackageMetadata>,
    /// It always has a lock.
    pub(crate) bundle: Files,
    /// The files of the bundle that keep it from being pushed, as they hold a private key.
    pub(crate) keys: Vec<PathBuf>,
    pub(crate) lock_path: PathBuf,
}

impl Folder {
    pub(crate) fn read(author: &Author, root: &Path, version: Option<&str>) -> Result<Self> {
        let path = root.join(PACKAGE_FILE);
        if root.is_dir() && !path.exists() {
            let hint = "`davit package init` makes one";
            return Err(Error::new(format!("the folder {} has no {PACKAGE_FILE}; {hint}", root.display())));
        }
        let file = path.display().to_string();
        let (mut packages, mut metadata) = (Vec::new(), None);
        for mut document in evaluate(&path, version.unwrap_or_default())? {
            if let Some(spec) = document.get_mut("spec").filter(|spec| spec.get("refName").is_some()) {
                spec["version"] =
                    version.map_or_else(|| spec.get("version").cloned().unwrap_or(json!("")), Value::from);
            }
            match author.classify(document, &file)? {
                Document::Package(package) => packages.push(*package),
                Document::Metadata(found) => metadata = Some(*found),
                Document::Other(other) => {
                    author.warn(format!("{file}: a document of kind {} is left out", other["kind"]))
                }
            }
        }
        let [package] = <[Package; 1]>::try_from(packages)
            .map_err(|found| Error::new(format!("{file} must hold one Package, and holds {}", found.len())))?;
        Self::new(package, metadata, &root.join(BUNDLE), || author.read_published(root, BUNDLE))
    }

    /// A folder with no `package.yml`: a Helm chart, an unpacked bundle, or ytt templates.
    pub(crate) fn guess(root: &Path) -> Result<Self> {
        let kbld = json!({"kbld": {"paths": ["-", lock::PATH]}});
        let first = if root.join("Chart.yaml").exists() {
            json!({"helmTemplate": {"kubernetesVersion": {}, "kubernetesAPIs": {}}})
        } else {
            let path = if root.join("config").is_dir() { "config" } else { "." };
            json!({"ytt": {"paths": [path], "ignoreUnknownComments": true}})
        };
        let app = json!({"template": [first, kbld], "deploy": [{"kapp": {}}]});
        let spec = json!({"refName": default_ref_name(&name_of(root)), "version": "0.0.0", "template": {"spec": app}});
        let read = || Ok(Published { files: files::read_folder(root)?, keys: Vec::new() });
        Self::new(documents::typed(json!({"metadata": {}, "spec": spec}))?, None, root, read)
    }

    fn new(
        mut package: Package,
        metadata: Option<PackageMetadata>,
        bundle: &Path,
        read: impl FnOnce() -> Result<Published>,
    ) -> Result<Self> {
        package.metadata.name = Some(full_name(&package));
        let fetch = &mut app_of(&mut package).fetch;
        if fetch.is_empty() {
            fetch.push(FetchStep { imgpkg_bundle: Some(BundleSource::default()), ..FetchStep::default() });
        }
        let Published { mut files, keys } = if fetch.iter().any(is_own) { read()? } else { Published::default() };
        files.entry(lock::PATH.to_owned()).or_insert(lock::text(&[])?);
        Ok(Self { package, metadata, bundle: files, keys, lock_path: bundle.join(lock::PATH) })
    }

    /// The fetch steps that stand for `bundle/`.
    pub(crate) fn own_steps(&mut self) -> impl Iterator<Item = &mut BundleSource> {
        let steps = app_of(&mut self.package).fetch.iter_mut();
        steps.filter(|step| is_own(step)).filter_map(|step| step.imgpkg_bundle.as_mut())
    }

    /// What an install would fetch once the bundle is pushed.
    pub(crate) async fn fetch(&mut self, pipeline: &Pipeline, inputs: &Inputs) -> Result<Fetched> {
        let mut app = app_of(&mut self.package).clone();
        if matches!(&app.fetch[..], [step] if is_own(step) && step.path.is_empty()) {
            return Ok(files::tree(&self.bundle).into());
        }
        // No ConfigMap can have this name.
        let (name, mut inputs) = ("bundle/", inputs.clone());
        let data = self.bundle.iter().map(|(path, content)| (path.clone(), content.to_vec())).collect();
        inputs.insert(Reference::ConfigMap(name.into()), Content { data, ..Content::default() });
        for step in app.fetch.iter_mut().filter(|step| is_own(step)) {
            *step = documents::typed(
                json!({"path": step.path, "inline": {"pathsFrom": [{"configMapRef": {"name": name}}]}}),
            )?;
        }
        app.required_signatures.clear();
        scenario::use_own_logins(&mut app, &inputs);
        Ok(pipeline.fetch(&app, &inputs).await?)
    }

    /// Takes `valuesSchema` from the templates, unless `package.yml` gives one.
    pub(crate) fn derive_schema(&mut self, fetched: &Fetched) {
        if self.package.spec.values_schema.as_ref().is_none_or(|given| given.open_api_v3.is_none()) {
            let schema = schema::derive(&app_of(&mut self.package).template, fetched.tree());
            self.package.spec.values_schema = schema.map(|schema| ValuesSchema { open_api_v3: Some(schema.into()) });
        }
    }
}

fn is_own(step: &FetchStep) -> bool {
    step.imgpkg_bundle.as_ref().is_some_and(|bundle| bundle.image.is_empty())
}

/// `package.yml` is a ytt template, and so may be plain YAML.
fn evaluate(path: &Path, version: &str) -> Result<Vec<Value>> {
    let mut input = Input::default();
    input.options.ignore_unknown_comments = true;
    input.files.push(davit_ytt::File::new(PACKAGE_FILE, files::read(path)?));
    input.data_values = vec![DataValues::string("version", version.to_owned()), DataValues::string("bundle", "")];
    let output = davit_ytt::render(&input, &Limits::default(), &Cache::new(0));
    let output = output.map_err(|error| Error::new(davit_template::Error::from(error)))?;
    Ok(documents::flatten(output.documents().map(davit_yaml::Value::to_json).collect::<Result<_, _>>()?))
}

pub(crate) fn name_of(folder: &Path) -> String {
    let absolute = folder.canonicalize().or_else(|_| std::path::absolute(folder)).unwrap_or_default();
    absolute.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// `name` as a DNS label.
pub(crate) fn label(name: &str) -> String {
    let plain = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let plain = plain[..plain.len().min(50)].trim_matches('-');
    if plain.is_empty() { "app" } else { plain }.to_owned()
}

pub(crate) fn default_ref_name(name: &str) -> String {
    match crate::packages::check_ref_name(name) {
        Ok(()) => name.to_owned(),
        Err(_) => format!("{}.example.com", label(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_step_without_an_image_stands_for_the_bundle() {
        let fetch = json!([
            {"path": "a", "imgpkgBundle": {}},
            {"path": "b", "imgpkgBundle": {"image": "a.example/other"}},
            {"path": "c", "imgpkgBundle": {}},
        ]);
        let spec = json!({"refName": "web.example.com", "version": "1.0.0", "template": {"spec": {"fetch": fetch}}});
        let package = documents::typed(json!({"metadata": {}, "spec": spec})).unwrap();
        let mut folder =
            Folder { package, metadata: None, bundle: Files::new(), keys: Vec::new(), lock_path: PathBuf::new() };
        assert_eq!(folder.own_steps().count(), 2);
    }
}
