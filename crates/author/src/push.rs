//! `davit package push`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use davit_api::version::parse_tag;
use davit_client::Values;
use davit_fetch::Reference;
use davit_model::names::storable_name;
use davit_pipeline::Pipeline;
use davit_template::Image;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::files::{self, Files};
use crate::folder::{self, Folder};
use crate::lint::Purpose;
use crate::lock::{self, Entry};
use crate::registry::{self, Built, digest_tag};
use crate::render::{objects, render_folder};
use crate::scenario::Scenario;
use crate::{Author, Error, LintRequest, PARALLEL_REQUESTS, Result, Rule, Surroundings, counted, documents, published};
use crate::{other_sources, packages};

#[derive(Debug, Clone, Default)]
pub struct PushRequest {
    pub folder: PathBuf,
    /// `REGISTRY/REPOSITORY[:TAG]`. The tag defaults to the version.
    pub destination: String,
    /// Replaces the one in `package.yml`.
    pub version: Option<String>,
    /// Each is one more render, whose images are locked too.
    pub values_files: Vec<PathBuf>,
    /// Keeps the lock as it is, and refuses an image that it lacks.
    pub locked: bool,
    /// A repository's folder, which gets the Package.
    pub repository: Option<PathBuf>,
    /// Replaces a published version.
    pub force: bool,
    /// A key for cosign.
    pub signing_key: Option<String>,
    pub allowed: Vec<Rule>,
    /// Writes nothing, here or in the registry.
    pub dry_run: bool,
    pub surroundings: Surroundings,
}

/// Where a bundle goes, and how.
pub(crate) struct Upload<'a> {
    pub(crate) repository: String,
    pub(crate) tag: &'a str,
    /// Whether the tag may be taken from other content.
    pub(crate) may_replace: bool,
    /// For cosign.
    pub(crate) key: Option<&'a str>,
    pub(crate) dry_run: bool,
}

const FORCE: &str = "give it a new version, or replace it with --force";

impl Author {
    /// Gives the PackageMetadata, if there is one, and the Package.
    pub async fn push(&self, request: &PushRequest) -> Result<Vec<Value>> {
        let destination = registry::destination(&request.destination)?;
        let mut folder = self.lint_for_push(request).await?;
        let lock_before = folder.bundle.get(lock::PATH).cloned().unwrap_or_default();
        self.lock_images(&mut folder, lock::parse(&lock_before)?, request).await?;
        let lock = folder.bundle.get(lock::PATH).cloned().unwrap_or_default();
        self.check_images_exist(&lock::parse(&lock)?, &folder.root.join(lock::PATH)).await?;

        other_sources::write(&mut folder);
        let (repository, version_tag) = (destination.repository(), folder.package.spec.version.replace('+', "_"));
        let pinned = format!("{repository}@{}", Built::bundle(&folder.bundle)?.manifest.digest);
        folder.own_steps().for_each(|step| step.image.clone_from(&pinned));
        if !request.force {
            request.repository.iter().try_for_each(|catalog| refuse_other_package(&folder, catalog))?;
        }
        // A tag such as `latest` is there to be moved.
        let tag = destination.tag().unwrap_or(&version_tag);
        let may_replace = request.force || parse_tag(&tag.replace('_', "+")).is_none();
        let upload =
            Upload { repository, tag, may_replace, key: request.signing_key.as_deref(), dry_run: request.dry_run };
        self.push_bundle(&folder.bundle, &upload).await?;
        if !request.dry_run {
            if lock != lock_before {
                files::write(&folder.root.join(lock::PATH), &lock)?;
            }
            request.repository.iter().try_for_each(|repository| self.add_to_repository(&folder, repository))?;
        }
        folder.package.metadata.name = Some(storable_name(&packages::full_name(&folder.package)));
        Ok(folder.metadata.iter().map(|metadata| json!(metadata)).chain([json!(folder.package)]).collect())
    }

    async fn lint_for_push(&self, request: &PushRequest) -> Result<Folder> {
        let PushRequest { folder, version, values_files, allowed, surroundings, .. } = request.clone();
        let file = folder::package_file(&folder)?;
        let lint = LintRequest { folder, version, values_files, fetch: true, allowed, surroundings };
        let (report, folder) = self.lint_package(&lint, &file, Purpose::Push).await?;
        folder.iter().try_for_each(|folder| published::refuse_keys(&folder.keys))?;
        self.enforce(report)?;
        // Only `--allow` gets this far with a Package that cannot be read, and reading it says why.
        let mut folder = folder.map_or_else(|| Folder::read(self, &lint.folder, lint.version.as_deref()), Ok)?;
        check(&mut folder).map_err(|error| error.within(file.display())).map(|()| folder)
    }

    /// Gives the reference by digest. The tag comes last, so it never names a bundle that is not signed yet.
    pub(crate) async fn push_bundle(&self, files: &Files, upload: &Upload<'_>) -> Result<String> {
        let (bundle, Upload { repository: name, tag, .. }) = (Built::bundle(files)?, upload);
        let (digest, count) = (&bundle.manifest.digest, counted(files.len(), "file"));
        let pinned = format!("{name}@{digest}");
        format!("{name}:{tag}").parse::<Reference>()?;
        let repository =
            if upload.dry_run { self.repositories.readable(name) } else { self.repositories.writable(name) }?;
        if !upload.may_replace {
            match repository.find_manifest(tag).await {
                Ok(Some(before)) if before.digest != *digest => {
                    return Err(Error::new(format!("{name}:{tag} is published already, with other content; {FORCE}")));
                }
                Err(error) if upload.dry_run => {
                    self.warn(format!("cannot tell whether {name}:{tag} is taken: {error}"))
                }
                found => drop(found?),
            }
        }
        if upload.dry_run {
            self.done(format!("Would push {count} to {name}:{tag} (dry run)"));
            files
                .iter()
                .for_each(|(path, content)| self.done(format!("  {path} ({})", counted(content.len(), "byte"))));
            return Ok(pinned);
        }
        self.doing(format!("Pushing {count} to {name}:{tag}"));
        // The second tag keeps a registry from collecting the bundle when the first moves on.
        repository.put_image(&bundle, &digest_tag(digest, ".imgpkg")).await?;
        if let Some(key) = upload.key {
            self.sign(&pinned, key).await?;
        }
        if let Some(before) = repository.tag(&bundle.manifest, tag).await? {
            self.done(format!("The tag {tag} was {before}, which stays for those who pinned it"));
        }
        self.done(format!("Pushed {pinned}"));
        Ok(pinned)
    }

    /// A registry that cannot be reached from here may be one that only the clusters can reach.
    async fn check_images_exist(&self, entries: &[Entry], lock: &Path) -> Result<()> {
        let check = async |image: &String| -> Result<()> {
            let reference: Reference = image.parse()?;
            let repository = self.repositories.readable(&reference.repository())?;
            match repository.has_manifest(reference.digest().unwrap_or_default()).await {
                Ok(true) => Ok(()),
                Ok(false) => Err(Error::new(format!("{image} is not found in its registry"))),
                Err(error) if error.is_transient => {
                    self.warn(format!("cannot tell whether {image} exists: {error}"));
                    Ok(())
                }
                Err(error) => Err(error),
            }
        };
        let images = BTreeSet::from_iter(entries.iter().map(|entry| &entry.image));
        let checked = stream::iter(images).map(check).buffered(PARALLEL_REQUESTS).try_collect::<()>();
        checked.await.map_err(|error| error.within(lock.display()))
    }

    async fn lock_images(&self, folder: &mut Folder, old: Vec<Entry>, request: &PushRequest) -> Result<()> {
        let defaults = Scenario::new(self, &request.surroundings)?;
        let with_values = |path: &PathBuf| {
            let mut scenario = defaults.clone();
            scenario.add_values(&Values { files: vec![path.clone()], ..Values::default() }).map(|()| scenario)
        };
        let mut scenarios: Vec<_> = request.values_files.iter().map(with_values).collect::<Result<_>>()?;
        let offline = self.pipeline(false)?;
        // A package may have values that must be set. Then only the given ones can show its images.
        match render_folder(&offline, folder, &defaults).await {
            Ok(_) => scenarios.push(defaults),
            Err(error) if scenarios.is_empty() => return Err(error),
            Err(error) => self.done(format!("It does not render with its defaults alone: {}", error.cause())),
        }
        if !request.locked {
            self.doing("Resolving images");
            let mut entries: Vec<_> = old.iter().filter(|entry| entry.is_hand_written()).cloned().collect();
            folder.bundle.insert(lock::PATH.into(), lock::text(&entries)?);
            for Image { text, url, origins, .. } in images(&self.pipeline(true)?, folder, &scenarios).await? {
                if url.contains('@') && !entries.iter().any(|entry| entry.id() == Some(&text)) {
                    self.done(format!("Locked {text} as {url}"));
                    entries.push(Entry::new(&text, &url, &serde_json::from_str(&origins).map_err(Error::new)?)?);
                }
            }
            for gone in old.iter().filter_map(Entry::id).filter(|id| !entries.iter().any(|it| it.id() == Some(id))) {
                self.done(format!("Dropped {gone} from the lock, as no render uses it"));
            }
            folder.bundle.insert(lock::PATH.into(), lock::text(&entries)?);
        }
        let found = images(&offline, folder, &scenarios).await?;
        for Image { text, .. } in found.into_iter().filter(|image| !image.url.contains('@')) {
            if request.locked {
                return Err(Error::new(format!("{text} is not in the lock; push without --locked to add it")));
            }
            self.warn(format!("an install will not take {text} from the lock; list {} in the kbld step", lock::PATH));
        }
        Ok(())
    }

    fn add_to_repository(&self, folder: &Folder, repository: &Path) -> Result<()> {
        let ref_name = &folder.package.spec.ref_name;
        if let Some(metadata) = &folder.metadata {
            let (path, text) =
                (repository.join(packages::metadata_path(ref_name)), documents::to_yaml(&[json!(metadata)])?);
            if !path.exists() {
                files::write(&path, text.as_bytes())?;
            } else if documents::read(&path)? != documents::parse(text.as_bytes())? {
                self.warn(format!(
                    "kept {}, which differs from the package's own; delete it to replace it",
                    path.display()
                ));
            }
        }
        let path = repository.join(packages::package_path(&folder.package));
        let verb = if path.exists() { "Replaced" } else { "Wrote" };
        files::write(&path, documents::to_yaml(&[json!(folder.package)])?.as_bytes())?;
        self.done(format!("{verb} {}", path.display()));
        Ok(())
    }
}

/// Installs know a version by its Package, which can differ where the bundle does not.
fn refuse_other_package(folder: &Folder, repository: &Path) -> Result<()> {
    let path = repository.join(packages::package_path(&folder.package));
    if !path.exists() || documents::read(&path)?.iter().any(|it| it["spec"] == json!(folder.package.spec)) {
        return Ok(());
    }
    Err(Error::new(format!("{} has this version already, with other content; {FORCE}", path.display())))
}

/// What no `--allow` lets through, as these become names of files and tags.
fn check(folder: &mut Folder) -> Result<()> {
    let spec = &folder.package.spec;
    packages::check_ref_name(&spec.ref_name)?;
    packages::check_version(&spec.version)?;
    if let Some(metadata) = &mut folder.metadata {
        metadata.metadata.name = Some(spec.ref_name.clone());
    }
    let none = || Error::new("no fetch step stands for bundle/; add `imgpkgBundle: {}`, with no image");
    folder.own_steps().next().map(drop).ok_or_else(none)
}

/// Those of all scenarios, each once, in order of their text.
async fn images(pipeline: &Pipeline, folder: &mut Folder, scenarios: &[Scenario]) -> Result<Vec<Image>> {
    let mut found = BTreeMap::new();
    for scenario in scenarios {
        let rendered = render_folder(pipeline, folder, scenario).await?;
        objects(&rendered)?;
        found.extend(rendered.images().iter().map(|image| (image.text.clone(), image.clone())));
    }
    Ok(found.into_values().collect())
}
