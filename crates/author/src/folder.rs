//! A package's folder: `package.yml`, and in `bundle/` the files that are published.

use std::path::{Path, PathBuf};

use davit_api::{BundleSource, Content, FetchStep, Inputs, Package, PackageMetadata, Reference, ValuesSchema};
use davit_fetch::Fetched;
use davit_pipeline::Pipeline;
use davit_ytt::{Cache, DataValues, Input, Limits};
use serde_json::{Value, json};

use crate::files::{self, Files};
use crate::packages::{self, Document, app_of, full_name};
use crate::published::Published;
use crate::ytt_files::Skipped;
use crate::{Author, Error, Result, documents, lock, scenario, schema, ytt_files};

pub(crate) const PACKAGE_FILE: &str = "package.yml";
pub(crate) const PACKAGE_FILES: [&str; 2] = [PACKAGE_FILE, "package.yaml"];
pub(crate) const BUNDLE: &str = "bundle";

#[derive(Clone)]
pub(crate) struct Folder {
    pub(crate) package: Package,
    pub(crate) metadata: Option<PackageMetadata>,
    /// It always has a lock.
    pub(crate) bundle: Files,
    /// The files of the bundle that keep it from being pushed, as they hold a private key.
    pub(crate) keys: Vec<PathBuf>,
    /// Where the files of the bundle are.
    pub(crate) root: PathBuf,
}

/// `package.yml` or `package.yaml`, if the folder has one.
pub(crate) fn find_package_file(root: &Path) -> Result<Option<PathBuf>> {
    match Vec::from_iter(PACKAGE_FILES.map(|name| root.join(name)).into_iter().filter(|path| path.exists())).as_slice()
    {
        [one, other] => Err(Error::new(format!("both {} and {} exist; keep one", one.display(), other.display()))),
        found => Ok(found.first().cloned()),
    }
}

pub(crate) fn package_file(root: &Path) -> Result<PathBuf> {
    let none = || match root.is_dir() || root.as_os_str().is_empty() {
        true => format!("the folder {} has no {PACKAGE_FILE}; `davit package init` makes one", root.display()),
        false => format!("{} is not a folder", root.display()),
    };
    find_package_file(root)?.ok_or_else(|| Error::new(none()))
}

impl Folder {
    pub(crate) fn read(author: &Author, root: &Path, version: Option<&str>) -> Result<Self> {
        packages::check_version_flag(version)?;
        let (path, mut documents) = (package_file(root)?, Vec::new());
        let file = path.display().to_string();
        for document in evaluate(&path, version)? {
            match author.classify(document, &file)? {
                Document::Other(other) => {
                    author.warn(format!("{file}: a document of kind {} is left out", other["kind"]))
                }
                document => documents.push(document),
            }
        }
        Self::of_documents(author, &path, documents)
    }

    /// `path` is the file that they are from.
    pub(crate) fn of_documents(author: &Author, path: &Path, documents: Vec<Document>) -> Result<Self> {
        let (mut packages, mut metadata) = (Vec::new(), None);
        for document in documents {
            match document {
                Document::Package(package) => packages.push(*package),
                Document::Metadata(found) => metadata = Some(*found),
                Document::Other(_) => {}
            }
        }
        let [package] = <[Package; 1]>::try_from(packages).map_err(|found| {
            Error::new(format!("{} must hold one Package, and holds {}", path.display(), found.len()))
        })?;
        let root = path.with_file_name("");
        Self::new(package, metadata, &root.join(BUNDLE), || author.read_published(&root, BUNDLE))
    }

    /// A folder with no `package.yml`: a Helm chart, an unpacked bundle, or ytt templates.
    pub(crate) fn guess(root: &Path) -> Result<Self> {
        Self::of_files(&name_of(root), files::read_folder(root)?, root)
    }

    /// With the steps that `davit package init` gives such files.
    pub(crate) fn of_files(name: &str, files: Files, root: &Path) -> Result<Self> {
        let kbld = json!({"kbld": {"paths": ["-", lock::PATH]}});
        let chart = [("Chart.yaml", ""), ("chart/Chart.yaml", "chart")].into_iter().find(|it| files.contains_key(it.0));
        let first = match chart {
            Some((_, path)) => json!({"helmTemplate": {"path": path, "kubernetesVersion": {}, "kubernetesAPIs": {}}}),
            None => json!({"ytt": {"paths": [template_path(&files)], "ignoreUnknownComments": true}}),
        };
        let app = json!({"template": [first, kbld], "deploy": [{"kapp": {}}]});
        let spec = json!({"refName": default_ref_name(name), "version": "0.0.0", "template": {"spec": app}});
        let read = || Ok(Published { files, keys: Vec::new() });
        Self::new(documents::typed(json!({"metadata": {}, "spec": spec}))?, None, root, read)
    }

    /// A Package that has no files beside it.
    pub(crate) fn of_package(package: Package) -> Result<Self> {
        Self::new(package, None, Path::new(""), || Ok(Published::default()))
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
        Ok(Self { package, metadata, bundle: files, keys, root: bundle.to_owned() })
    }

    /// The fetch steps that stand for `bundle/`.
    pub(crate) fn own_steps(&mut self) -> impl Iterator<Item = &mut BundleSource> {
        let steps = app_of(&mut self.package).fetch.iter_mut();
        steps.filter(|step| is_own(step)).filter_map(|step| step.imgpkg_bundle.as_mut())
    }

    /// Whether all that an install fetches is at hand.
    pub(crate) fn is_self_contained(&mut self) -> bool {
        app_of(&mut self.package).fetch.iter().all(|step| is_own(step) || step.inline.is_some())
    }

    /// The file of the bundle that is fetched as `path`.
    pub(crate) fn file_behind(&self, path: &str) -> Option<PathBuf> {
        let steps = self.package.spec.template.iter().flat_map(|it| &it.spec).flat_map(|app| &app.fetch);
        let inner =
            |step: &FetchStep| Path::new(path).strip_prefix(davit_fetch::clean_path(&step.path)?).ok()?.to_str();
        let found = steps.filter(|step| is_own(step)).filter_map(inner).find(|it| self.bundle.contains_key(*it));
        found.map(|inner| self.root.join(inner))
    }

    /// The files that ytt passes over.
    pub(crate) fn skipped(&mut self, fetched: &Fetched) -> Vec<Skipped> {
        let steps = &app_of(&mut self.package).template;
        ytt_files::skipped(&ytt_files::of_steps(steps, fetched.tree()), &json!(steps).to_string())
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

/// `config/`, or else everything. kbld takes the lock out of the output again.
pub(crate) fn template_path(files: &Files) -> &'static str {
    if files.keys().any(|path| path.starts_with("config/")) { "config/" } else { "." }
}

pub(crate) fn is_own(step: &FetchStep) -> bool {
    step.imgpkg_bundle.as_ref().is_some_and(|bundle| bundle.image.is_empty())
}

/// `package.yml` is a ytt template, and so may be plain YAML. `version` replaces the Package's.
pub(crate) fn evaluate(path: &Path, version: Option<&str>) -> Result<Vec<Value>> {
    let (name, content) = (path.file_name().unwrap_or_default().to_string_lossy().into_owned(), files::read(path)?);
    let mut input = Input::default();
    input.options.ignore_unknown_comments = true;
    input.files.push(davit_ytt::File::new(&name, content.clone()));
    let given = version.unwrap_or_default().to_owned();
    input.data_values = vec![DataValues::string("version", given), DataValues::string("bundle", "")];
    let render = || -> Result<Vec<Value>> {
        let output = davit_ytt::render(&input, &Limits::default(), &Cache::new(0));
        let output = output.map_err(|error| Error::new(davit_template::Error::from(error)))?;
        Ok(output.documents().map(davit_yaml::Value::to_json).collect::<Result<_, _>>()?)
    };
    let source = [ytt_files::Source { path: name.clone(), name, content }];
    let mut all = documents::flatten(render().map_err(|it| ytt_files::hidden_cause(&source).map_or(it, Error::new))?);
    for spec in all.iter_mut().filter_map(|it| it.get_mut("spec")).filter(|spec| spec.get("refName").is_some()) {
        spec["version"] = version.map_or_else(|| spec.get("version").cloned().unwrap_or(json!("")), Value::from);
    }
    Ok(all)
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
    match packages::check_ref_name(name) {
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
            Folder { package, metadata: None, bundle: Files::new(), keys: Vec::new(), root: PathBuf::new() };
        assert_eq!(folder.own_steps().count(), 2);
    }
}
