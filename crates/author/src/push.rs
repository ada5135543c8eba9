//! `davit package push`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use davit_client::Values;
use davit_fetch::Reference;
use davit_model::names::storable_name;
use davit_pipeline::Pipeline;
use davit_template::Image;
use serde_json::{Value, json};

use crate::files::{self, Files};
use crate::folder::{Folder, PACKAGE_FILE};
use crate::lock::{self, Entry};
use crate::packages::{self, app_of};
use crate::registry::{self, Built, digest_tag};
use crate::render::{objects, render_folder};
use crate::scenario::Scenario;
use crate::{Author, Error, Result, Surroundings, counted, documents, published};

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
    /// Writes nothing, here or in the registry.
    pub dry_run: bool,
    pub surroundings: Surroundings,
}

impl Author {
    /// Gives the PackageMetadata, if there is one, and the Package.
    pub async fn push(&self, request: &PushRequest) -> Result<Vec<Value>> {
        let destination = registry::destination(&request.destination)?;
        let mut folder = Folder::read(self, &request.folder, request.version.as_deref())?;
        published::refuse_keys(&folder.keys)?;
        check(&mut folder, request).map_err(|error| error.within(request.folder.join(PACKAGE_FILE).display()))?;
        let lock_before = folder.bundle.get(lock::PATH).cloned().unwrap_or_default();
        self.lock_images(&mut folder, lock::parse(&lock_before)?, request).await?;

        let tag = folder.package.spec.version.replace('+', "_");
        let pinned = self.push_bundle(&folder.bundle, &destination, &tag, request.dry_run).await?;
        folder.own_steps().for_each(|step| step.image.clone_from(&pinned));
        if !request.dry_run {
            if let Some(lock) = folder.bundle.get(lock::PATH).filter(|lock| **lock != lock_before) {
                files::write(&folder.lock_path, lock)?;
            }
            request.repository.iter().try_for_each(|repository| self.add_to_repository(&folder, repository))?;
        }
        folder.package.metadata.name = Some(storable_name(&packages::full_name(&folder.package)));
        Ok(folder.metadata.iter().map(|metadata| json!(metadata)).chain([json!(folder.package)]).collect())
    }

    /// Gives the reference by digest.
    pub(crate) async fn push_bundle(&self, files: &Files, to: &Reference, tag: &str, dry_run: bool) -> Result<String> {
        let (bundle, tag) = (Built::bundle(files)?, to.tag().unwrap_or(tag));
        let (name, digest) = (to.repository(), &bundle.manifest.digest);
        format!("{name}:{tag}").parse::<Reference>()?;
        if dry_run {
            self.done(format!("Would push {} to {name}:{tag} (dry run)", counted(files.len(), "file")));
            return Ok(format!("{name}@{digest}"));
        }
        self.doing(format!("Pushing {} to {name}:{tag}", counted(files.len(), "file")));
        let repository = self.repositories.writable(&name)?;
        // The second tag keeps a registry from collecting the bundle when the first moves on.
        repository.put_image(&bundle, &digest_tag(digest, ".imgpkg")).await?;
        if let Some(before) = repository.tag(&bundle.manifest, tag).await? {
            self.done(format!("The tag {tag} was {before}, which stays for those who pinned it"));
        }
        self.done(format!("Pushed {name}@{digest}"));
        Ok(format!("{name}@{digest}"))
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
        if !app_of(&mut folder.package).template.iter().any(|step| step.kbld.is_some()) {
            self.warn("the package has no kbld step, so its images are neither locked nor copied with it");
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

/// What a cluster would refuse later.
fn check(folder: &mut Folder, request: &PushRequest) -> Result<()> {
    let spec = &folder.package.spec;
    packages::check_ref_name(&spec.ref_name)?;
    if spec.version.is_empty() && request.version.is_none() {
        return Err(Error::new("the Package has no version; set spec.version, or pass --version"));
    }
    packages::check_version(&spec.version)?;
    if let Some(metadata) = &mut folder.metadata {
        let name = metadata.metadata.name.get_or_insert_with(|| spec.ref_name.clone());
        if *name != spec.ref_name {
            return Err(Error::new(format!("the PackageMetadata is named {name}, but refName is {}", spec.ref_name)));
        }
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
