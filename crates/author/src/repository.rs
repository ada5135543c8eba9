//! `davit repo push`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use davit_api::{Package, PackageMetadata};
use davit_fetch::Reference;
use davit_template::{ByFile, Renderer};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::files::{self, Files};
use crate::lock::{self, Entry};
use crate::packages::{self, Document, app_of};
use crate::published::{self, Published};
use crate::{Author, Error, PARALLEL_REQUESTS, Result, counted, documents, folder, registry};

const DIRECTORY: &str = "packages";

#[derive(Debug, Clone, Default)]
pub struct RepositoryRequest {
    /// It has the Packages below `packages/`.
    pub folder: PathBuf,
    /// `REGISTRY/REPOSITORY[:TAG]`.
    pub destination: String,
    /// Of the PackageRepository. Default: the destination's last part.
    pub name: Option<String>,
    pub dry_run: bool,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) packages: Vec<Package>,
    metadata: Vec<PackageMetadata>,
    /// The files that hold a private key.
    keys: Vec<PathBuf>,
}

impl Author {
    /// Gives the PackageRepository.
    pub async fn push_repository(&self, request: &RepositoryRequest) -> Result<Value> {
        let destination = registry::destination(&request.destination)?;
        let last_part = destination.repository().rsplit('/').next().map(folder::label);
        let name = request.name.clone().or(last_part).unwrap_or_default();
        packages::check_object_name(&name)?;
        let Contents { mut packages, metadata, keys } = self.read_repository(&request.folder).await?;
        published::refuse_keys(&keys)?;
        self.doing(format!("Resolving the bundles of {}", counted(packages.len(), "Package")));
        let written: BTreeSet<String> = packages.iter_mut().flat_map(references).map(|text| text.clone()).collect();
        let pins = stream::iter(written).map(|text| async { self.pin(&text).await.map(|pinned| (text, pinned)) });
        let pins: BTreeMap<_, _> = pins.buffered(PARALLEL_REQUESTS).try_collect().await?;

        let mut files = Files::new();
        let mut add = |path, document| documents::to_yaml(&[document]).map(|text| files.insert(path, text.into()));
        for package in &mut packages {
            references(package).for_each(|text| *text = pins.get(text).cloned().unwrap_or_default());
            add(packages::package_path(package), json!(package))?;
        }
        for metadata in &metadata {
            add(packages::metadata_path(metadata.metadata.name.as_deref().unwrap_or_default()), json!(metadata))?;
        }
        let entries = BTreeSet::from_iter(pins.values()).into_iter().map(|it| Entry::new(it, it, &Value::Null));
        files.insert(lock::PATH.into(), lock::text(&entries.collect::<Result<Vec<_>>>()?)?);

        let image = self.push_bundle(&files, &destination, "latest", request.dry_run).await?;
        Ok(json!({
            "apiVersion": "packaging.carvel.dev/v1alpha1",
            "kind": "PackageRepository",
            "metadata": {"name": name},
            "spec": {"fetch": {"imgpkgBundle": {"image": image}}},
        }))
    }

    /// Reads `packages/` as the controller would, and refuses what would fail there.
    pub(crate) async fn read_repository(&self, root: &Path) -> Result<Contents> {
        let directory = root.join(DIRECTORY);
        let none = || {
            let hint = "`davit package push --repo` adds one";
            Error::new(format!("{} holds no Package; {hint}", directory.display()))
        };
        if !directory.is_dir() {
            return Err(none());
        }
        let Published { files, keys } = self.read_published(root, DIRECTORY)?;
        let files = files.into_iter().map(|(path, it)| (format!("{DIRECTORY}/{path}"), it));
        let renderer = Renderer::new(Default::default(), self.fetcher.clone());
        let ByFile { documents, faults } =
            renderer.render_by_file(&files::tree(&files.collect()), DIRECTORY).await.map_err(Error::new)?;
        if let Some((_, error)) = faults.into_iter().next() {
            return Err(Error::new(error));
        }

        let (mut contents, mut seen) = (Contents { keys, ..Contents::default() }, BTreeMap::new());
        let listed = documents.into_iter().flat_map(|(file, document)| {
            documents::flatten(vec![document])
                .into_iter()
                .map(move |item| (root.join(&file).display().to_string(), item))
        });
        for (file, document) in listed {
            let mut is_new =
                |name: String, content: Value| match seen.insert(name.clone(), (file.clone(), content.clone())) {
                    Some((other, earlier)) if earlier != content => {
                        Err(Error::new(format!("{file}: {name} differs from the one in {other}; keep only one")))
                    }
                    earlier => Ok(earlier.is_none()),
                };
            match self.classify(document, &file)? {
                Document::Package(mut package) => {
                    packages::check_ref_name(&package.spec.ref_name).map_err(|error| error.within(&file))?;
                    packages::check_version(&package.spec.version).map_err(|error| error.within(&file))?;
                    if references(&mut package).any(|text| text.is_empty()) {
                        let hint = "a repository takes what `davit package push` prints";
                        return Err(Error::new(format!("{file}: a fetch step has no image; {hint}")));
                    }
                    let name = packages::full_name(&package);
                    (package.metadata.name, package.metadata.namespace) = (Some(name.clone()), None);
                    contents.packages.extend(is_new(format!("Package {name}"), json!(package))?.then_some(*package));
                }
                Document::Metadata(mut metadata) => {
                    let name = metadata.metadata.name.clone().unwrap_or_default();
                    packages::check_ref_name(&name).map_err(|error| error.within(&file))?;
                    metadata.metadata.namespace = None;
                    let is_new = is_new(format!("PackageMetadata {name}"), json!(metadata))?;
                    contents.metadata.extend(is_new.then_some(*metadata));
                }
                Document::Other(other) => {
                    self.warn(format!("{file}: a document of kind {} is left out", other["kind"]))
                }
            }
        }
        if contents.packages.is_empty() { Err(none()) } else { Ok(contents) }
    }

    /// Also for a digest the registry is asked, so that a repository never offers what is not there.
    async fn pin(&self, text: &str) -> Result<String> {
        let reference: Reference = text.parse()?;
        let name = reference.repository();
        let target = reference.digest().or(reference.tag()).unwrap_or("latest");
        Ok(format!("{name}@{}", self.repositories.readable(&name)?.manifest(target).await?.digest))
    }
}

/// The images that a Package fetches. One that selects its tag anew on each sync cannot be pinned.
fn references(package: &mut Package) -> impl Iterator<Item = &mut String> {
    app_of(package).fetch.iter_mut().flat_map(|step| {
        let bundles = step.imgpkg_bundle.iter_mut().filter(|it| it.tag_selection.is_none()).map(|it| &mut it.image);
        bundles.chain(step.image.iter_mut().filter(|it| it.tag_selection.is_none()).map(|it| &mut it.url))
    })
}
