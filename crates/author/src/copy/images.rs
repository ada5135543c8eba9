//! The images that charts name, which only a render shows.

use std::collections::BTreeSet;
use std::path::Path;

use davit_fetch::{Reference, Relocation};
use davit_template::{Image, NamedImage, Rendered, named_images};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::gather::Gathering;
use super::item::{Item, Role};
use super::survey::load;
use crate::files::Files;
use crate::folder::Folder;
use crate::lock::{self, Entry};
use crate::packages::app_of;
use crate::render::{objects, render_folder};
use crate::{Error, PARALLEL_REQUESTS, Result, documents};

impl Gathering<'_> {
    /// `has_lock` says that its author has locked images, which must do if it does not render here.
    pub(super) async fn add_images_of(&mut self, mut folder: Folder, label: &str, has_lock: bool) {
        let found = self.images_of(&mut folder, label, has_lock).await;
        self.images.extend(found.into_iter().map(|(image, _)| image));
    }

    /// A bundle does not hold its Package, so nothing could lead an install to an image that its lock lacks.
    pub(super) async fn check_held_chart(&mut self, files: Files, lock: &[Entry], bundle: &str) -> Result<()> {
        let charts = files.keys().filter_map(|path| path.strip_suffix("Chart.yaml"));
        let charts = charts.filter(|folder| folder.is_empty() || folder.ends_with('/'));
        let Some(chart) = charts.min_by_key(|folder| folder.matches('/').count()).map(str::to_owned) else {
            return Ok(());
        };
        // Other files may be values or overlays that change the images.
        let is_sure = lock.is_empty() || files.keys().all(|path| path.starts_with(&chart) || path == lock::PATH);
        let mut folder = Folder::of_files("chart", files, Path::new(bundle))?;
        let helm = json!({"path": chart.trim_end_matches('/'), "kubernetesVersion": {}, "kubernetesAPIs": {}});
        let steps = json!([{"helmTemplate": helm}, {"kbld": {"paths": ["-", lock::PATH]}}]);
        app_of(&mut folder.package).template = documents::typed(steps)?;
        for (image, is_in_lock) in self.images_of(&mut folder, "the bundle's chart", !lock.is_empty()).await {
            let problem =
                format!("{image}: the bundle's chart names it and its lock does not, so pass --packages FILE");
            match (is_in_lock, is_sure) {
                (true, _) => {}
                (false, true) => self.missing.push(problem),
                (false, false) => self.author.warn(format!("unless the Package replaces it, the copy lacks {problem}")),
            }
        }
        Ok(())
    }

    /// Of a render with the defaults and one with each values file: each image that an install would not take from a
    /// lock, and whether it does so in another field.
    async fn images_of(&mut self, folder: &mut Folder, label: &str, has_lock: bool) -> BTreeSet<(String, bool)> {
        self.author.doing(format!("Rendering {label}"));
        let locked = self.items.iter().filter(|item| item.role == Role::Content);
        let locked: BTreeSet<_> = locked.map(|item| item.artifact.manifest.digest.as_str()).collect();
        let mut render = async |scenario| unlocked(&*render_folder(&self.pipeline, folder, scenario).await?, &locked);
        let mut found = render(&self.defaults).await;
        let mut outcomes = Vec::new();
        for (_, scenario, _) in &self.with_values {
            outcomes.push(render(scenario).await);
        }
        for ((path, _, unused), outcome) in self.with_values.iter_mut().zip(outcomes) {
            match outcome {
                Ok(more) => (found, *unused) = (Ok(&found.unwrap_or_default() | &more), None),
                Err(error) => {
                    let why = format!("{label} does not render with it: {}", error.cause());
                    self.author.warn(format!("{}: {why}", path.display()));
                    unused.iter_mut().for_each(|unused| unused.clone_from(&why));
                }
            }
        }
        found.unwrap_or_else(|error| {
            let why = format!("it does not render ({}); give it --values FILE", error.cause());
            match has_lock {
                true => self.author.warn(format!("only the locked images of {label} are copied, as {why}")),
                false => self.missing.push(format!("the images of {label}: {why}")),
            }
            BTreeSet::new()
        })
    }

    /// Each goes where the `relocate` step will look for it.
    pub(super) async fn add_images(&mut self) {
        let images = std::mem::take(&mut self.images);
        let asked = stream::iter(&images).map(|image| self.find_image(image));
        let found: Vec<_> = asked.buffered(PARALLEL_REQUESTS).collect().await;
        let mut seen = BTreeSet::new();
        for (image, item) in images.iter().zip(found) {
            match item {
                // `web` and `docker.io/library/web:latest` are one.
                Ok(item) if !seen.insert(item.original.clone()) => {}
                Ok(item) => self.items.push(item),
                Err(error) => self.missing.push(format!("the image {image}: {}", error.cause())),
            }
        }
    }

    async fn find_image(&self, text: &str) -> Result<Item> {
        let image: Reference = text.parse()?;
        let (below, tag) = (Relocation::image_path(&image), image.tag().unwrap_or("latest"));
        let read = async |name: String| {
            let repository = self.author.repositories.readable(&name)?;
            load(&repository, repository.manifest(image.digest().unwrap_or(tag)).await?).await
        };
        let mut copied = None;
        if let Some(copy) = &self.earlier_copy {
            copied = read(format!("{copy}/{below}")).await.ok();
        }
        let artifact = match copied {
            Some(artifact) => artifact,
            None => read(image.repository()).await?,
        };
        // A node ignores the tag beside a digest, and another chart may need that tag for other content.
        let (original, tag) = match image.digest() {
            Some(digest) => (format!("{}@{digest}", image.repository()), None),
            None => (format!("{}:{tag}", image.repository()), Some(tag.to_owned())),
        };
        Ok(Item { below, original, ..Item::new(artifact, Role::Named { tag }) })
    }
}

/// `locked` are the digests that the copy has because a lock names them.
fn unlocked(rendered: &Rendered, locked: &BTreeSet<&str>) -> Result<BTreeSet<(String, bool)>, Error> {
    let is_from_lock = |image: &&Image| {
        let origins: Vec<Value> = serde_json::from_str(&image.origins).unwrap_or_default();
        origins.iter().any(|origin| origin.get("preresolved").is_some())
            && image.url.split_once('@').is_some_and(|(_, digest)| locked.contains(digest))
    };
    let (from_lock, others): (Vec<_>, Vec<_>) = rendered.images().iter().partition(is_from_lock);
    let mut found: BTreeSet<_> = others.into_iter().map(|image| (image.url.clone(), false)).collect();
    for NamedImage { text, is_field } in objects(rendered)?.into_iter().flat_map(named_images) {
        let is_in_lock = from_lock.iter().any(|image| image.url == text);
        found.extend((!is_in_lock || !is_field).then_some((text, is_in_lock)));
    }
    Ok(found)
}
