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
use crate::push::Upload;
use crate::ytt_files::{self, Skipped};
use crate::{Author, Error, LintRequest, PARALLEL_REQUESTS, Result, Rule, counted, documents, folder, registry};

pub(crate) const DIRECTORY: &str = "packages";

#[derive(Debug, Clone, Default)]
pub struct RepositoryRequest {
    /// It has the Packages below `packages/`.
    pub folder: PathBuf,
    /// `REGISTRY/REPOSITORY[:TAG]`.
    pub destination: String,
    /// Of the PackageRepository. Default: the destination's last part.
    pub name: Option<String>,
    /// A key for cosign.
    pub signing_key: Option<String>,
    pub allowed: Vec<Rule>,
    pub dry_run: bool,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) packages: Vec<Package>,
    metadata: Vec<PackageMetadata>,
}

/// What the files of a repository give. Each path is from its folder.
pub(crate) struct Listed {
    pub(crate) published: Published,
    pub(crate) documents: Vec<(String, Value)>,
    pub(crate) faults: Vec<(String, Error)>,
    pub(crate) skipped: Vec<Skipped>,
}

impl Author {
    /// Gives the PackageRepository.
    pub async fn push_repository(&self, request: &RepositoryRequest) -> Result<Value> {
        let destination = registry::destination(&request.destination)?;
        let last_part = destination.repository().rsplit('/').next().map(folder::label);
        let name = request.name.clone().or(last_part).unwrap_or_default();
        packages::check_object_name(&name)?;
        let root = &request.folder;
        let listed = self.list_repository(root, self.read_repository(root)?).await?;
        published::refuse_keys(&listed.published.keys)?;
        let lint = LintRequest { folder: root.clone(), allowed: request.allowed.clone(), ..LintRequest::default() };
        self.enforce(self.lint_repository(&lint, &listed).await?)?;
        let mut contents =
            listed.contents(root, |document, file| Document::of(document).map_err(|error| error.within(file)))?;
        let files = self.pack_repository(&mut contents).await?;

        let (tag, key) = (destination.tag().unwrap_or("latest"), request.signing_key.as_deref());
        let upload =
            Upload { repository: destination.repository(), tag, may_replace: true, key, dry_run: request.dry_run };
        let image = self.push_bundle(&files, &upload).await?;
        Ok(json!({
            "apiVersion": "packaging.carvel.dev/v1alpha1",
            "kind": "PackageRepository",
            "metadata": {"name": name},
            "spec": {"fetch": {"imgpkgBundle": {"image": image}}},
        }))
    }

    /// The files of its bundle. Each Package is pinned.
    pub(crate) async fn pack_repository(&self, Contents { packages, metadata }: &mut Contents) -> Result<Files> {
        self.doing(format!("Resolving the bundles of {}", counted(packages.len(), "Package")));
        let written: BTreeSet<String> = packages.iter_mut().flat_map(references).map(|text| text.clone()).collect();
        let pins = stream::iter(written).map(|text| async { self.pin(&text).await.map(|pinned| (text, pinned)) });
        let pins: BTreeMap<_, _> = pins.buffered(PARALLEL_REQUESTS).try_collect().await?;

        let mut files = Files::new();
        let mut add = |path, document| documents::to_yaml(&[document]).map(|text| files.insert(path, text.into()));
        for package in packages {
            references(package).for_each(|text| *text = pins.get(text).cloned().unwrap_or_default());
            add(packages::package_path(package), json!(package))?;
        }
        for metadata in metadata {
            add(packages::metadata_path(metadata.metadata.name.as_deref().unwrap_or_default()), json!(metadata))?;
        }
        let entries = BTreeSet::from_iter(pins.values()).into_iter().map(|it| Entry::new(it, it, &Value::Null));
        files.insert(lock::PATH.into(), lock::text(&entries.collect::<Result<Vec<_>>>()?)?);
        Ok(files)
    }

    pub(crate) async fn repository_packages(&self, root: &Path) -> Result<Vec<Package>> {
        let listed = self.list_repository(root, self.read_repository(root)?).await?;
        if let Some(lost) = listed.skipped.iter().find(|it| it.is_lost) {
            return Err(Error::new(format!("{} {}", root.join(&lost.path).display(), lost.explanation())));
        }
        Ok(listed.contents(root, |document, file| self.classify(document, file))?.packages)
    }

    /// With their paths from `root`.
    pub(crate) fn read_repository(&self, root: &Path) -> Result<Published> {
        if !root.join(DIRECTORY).is_dir() {
            return Err(no_package(root));
        }
        let Published { files, keys } = self.read_published(root, DIRECTORY)?;
        Ok(Published { files: files.into_iter().map(|(path, it)| (format!("{DIRECTORY}/{path}"), it)).collect(), keys })
    }

    /// Renders `packages/` as the controller would.
    pub(crate) async fn list_repository(&self, root: &Path, published: Published) -> Result<Listed> {
        let (tree, renderer) = (files::tree(&published.files), Renderer::new(Default::default(), self.fetcher.clone()));
        let rendered = renderer.render_by_file(&tree, DIRECTORY).await;
        let ByFile { documents, faults } = rendered.map_err(|error| Error::new(error).within(root.display()))?;
        let items = |(file, document): (String, Value)| {
            documents::flatten(vec![document]).into_iter().map(move |item| (file.clone(), item))
        };
        Ok(Listed {
            documents: documents.into_iter().flat_map(items).collect(),
            faults: faults.into_iter().map(|(file, error)| (file, Error::new(error))).collect(),
            skipped: ytt_files::skipped(&ytt_files::under(&tree, DIRECTORY), ""),
            published,
        })
    }

    /// Also for a digest the registry is asked, so that a repository never offers what is not there.
    async fn pin(&self, text: &str) -> Result<String> {
        let reference: Reference = text.parse()?;
        let name = reference.repository();
        let target = reference.digest().or(reference.tag()).unwrap_or("latest");
        Ok(format!("{name}@{}", self.repositories.readable(&name)?.manifest(target).await?.digest))
    }
}

/// Whether the files of a bundle are a repository's, and not a package's.
pub(crate) fn is_one(files: &Files) -> bool {
    let has = |folder: &str| files.keys().any(|path| path.split_once('/').is_some_and(|(top, _)| top == folder));
    has(DIRECTORY) && !has("config")
}

pub(crate) fn no_package(root: &Path) -> Error {
    Error::new(format!("{} holds no Package; `davit package push --repo` adds one", root.join(DIRECTORY).display()))
}

impl Listed {
    /// Refuses what would fail in the controller.
    pub(crate) fn contents(self, root: &Path, classify: impl Fn(Value, &str) -> Result<Document>) -> Result<Contents> {
        if let Some((_, error)) = self.faults.into_iter().next() {
            return Err(error);
        }
        let (mut contents, mut seen) = (Contents::default(), BTreeMap::new());
        for (file, document) in self.documents {
            let file = root.join(file).display().to_string();
            let mut is_new =
                |name: String, content: Value| match seen.insert(name.clone(), (file.clone(), content.clone())) {
                    Some((other, earlier)) if earlier != content => {
                        Err(Error::new(format!("{file}: {name} differs from the one in {other}; keep only one")))
                    }
                    earlier => Ok(earlier.is_none()),
                };
            match classify(document, &file)? {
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
                Document::Other(_) => {}
            }
        }
        if contents.packages.is_empty() { Err(no_package(root)) } else { Ok(contents) }
    }
}

/// The images that a Package fetches. One that selects its tag anew on each sync cannot be pinned.
fn references(package: &mut Package) -> impl Iterator<Item = &mut String> {
    app_of(package).fetch.iter_mut().flat_map(|step| {
        let bundles = step.imgpkg_bundle.iter_mut().filter(|it| it.tag_selection.is_none()).map(|it| &mut it.image);
        bundles.chain(step.image.iter_mut().filter(|it| it.tag_selection.is_none()).map(|it| &mut it.url))
    })
}
