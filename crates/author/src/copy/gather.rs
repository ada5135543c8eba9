//! From what the user names to all that an install of it needs.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use davit_api::{FetchStep, Package};
use davit_client::{ChartAddress, Values};
use davit_fetch::Reference;
use davit_pipeline::Pipeline;

use super::item::{Artifact, Item, Role};
use super::layers::Layers;
use super::survey::load;
use super::{CopyRequest, Origin};
use crate::files::Files;
use crate::folder::Folder;
use crate::lock::{self, Entry};
use crate::packages::{Document, app_of, full_name};
use crate::published::Published;
use crate::registry::{Blob, Built, digest_of};
use crate::render::choose_chart;
use crate::repository::{self, Contents, Listed};
use crate::scenario::Scenario;
use crate::{Author, Error, RenderRequest, Result, documents, other_sources, registry};

/// A copy's content, while it is found.
pub(super) struct Gathering<'a> {
    pub(super) author: &'a Author,
    /// It looks up no image.
    pub(super) pipeline: Pipeline,
    pub(super) defaults: Scenario,
    /// For each values file, and why it has rendered no chart so far.
    pub(super) with_values: Vec<(&'a Path, Scenario, Option<String>)>,
    /// The source's repository, if the user says that it is a copy, with everything below it.
    pub(super) earlier_copy: Option<String>,
    is_from_copy: bool,
    pub(super) items: Vec<Item>,
    /// The layers of what was made here, by digest.
    made: HashMap<String, Blob>,
    /// Those that charts name and no lock does.
    pub(super) images: BTreeSet<String>,
    /// What an install would need and cannot get from the copy, each with why.
    pub(super) missing: Vec<String>,
}

impl Author {
    pub(super) async fn gather(&self, request: &CopyRequest) -> Result<(Vec<Item>, Layers)> {
        if let Origin::Tar(path) = &request.from {
            return self.read_archive(path).await.map_err(|error| error.within(path.display()));
        }
        let mut all = Gathering::new(self, request)?;
        match &request.from {
            Origin::Bundle(text) => all.add_bundle(text).await?,
            Origin::Packages(path) => all.add_file(path).await?,
            Origin::Chart { address, version } => all.add_lone_chart(address, version.clone()).await?,
            Origin::Tar(_) => {}
        }
        if let Some((path, _, Some(why))) = all.with_values.iter().find(|(.., why)| why.is_some()) {
            return Err(Error::new(format!("{}: {why}", path.display())));
        }
        all.add_images().await;
        let Gathering { mut items, made, mut missing, .. } = all;
        let is_foreign = |it: &&Artifact| it.manifest.layers.iter().any(|layer| layer.is_foreign());
        let foreign = items.iter().filter(|item| item.artifacts().iter().any(is_foreign));
        missing.extend(foreign.map(|item| format!("{}: some of its layers may not be passed on", item.original)));
        self.refuse_missing(missing, request.allow_missing)?;
        self.doing("Looking for signatures");
        items.extend(self.attachments(&items).await?);
        Ok((items, Layers::Registry(made)))
    }

    fn refuse_missing(&self, mut missing: Vec<String>, is_allowed: bool) -> Result<()> {
        let first = (!is_allowed && !missing.is_empty()).then(|| missing.remove(0));
        missing.iter().for_each(|what| self.warn(format!("cannot carry {what}")));
        let more = if missing.is_empty() { String::new() } else { format!(" (and {} more)", missing.len()) };
        first.map_or(Ok(()), |it| Err(Error::new(format!("cannot carry {it}{more}; --allow-missing copies the rest"))))
    }
}

impl<'a> Gathering<'a> {
    fn new(author: &'a Author, request: &'a CopyRequest) -> Result<Self> {
        let defaults = Scenario::new(author, &request.surroundings)?;
        let mut with_values = Vec::new();
        for path in &request.values_files {
            let mut scenario = defaults.clone();
            scenario.add_values(&Values { files: vec![path.clone()], ..Values::default() })?;
            with_values.push((&**path, scenario, Some("values are for a chart, and the source has none".into())));
        }
        request.images.iter().try_for_each(|image| image.parse::<Reference>().map(drop))?;
        Ok(Self {
            author,
            pipeline: author.pipeline(false)?,
            defaults,
            with_values,
            earlier_copy: None,
            is_from_copy: request.is_from_copy,
            items: Vec::new(),
            made: HashMap::new(),
            images: request.images.iter().cloned().collect(),
            missing: Vec::new(),
        })
    }

    /// An item that no registry has yet. `name` is only for the record.
    pub(super) fn make(&mut self, Built { manifest, blobs }: Built, name: &str, role: Role) -> Item {
        let config = blobs.first().cloned().unwrap_or_default();
        self.made.extend(blobs.into_iter().skip(1).map(|layer| (digest_of(&layer), Blob::Memory(layer))));
        let artifact = Artifact { repository: name.to_owned(), manifest, config, children: Vec::new() };
        Item { is_made: true, ..Item::new(artifact, role) }
    }

    async fn add_bundle(&mut self, text: &str) -> Result<()> {
        let (author, as_chart) = (self.author, "for a chart, pass --chart REPOSITORY/CHART");
        if text.contains("://") {
            return Err(Error::new(format!("a bundle's reference has no scheme; {as_chart}")));
        }
        let bundle = registry::explicit(text)?;
        author.doing(format!("Reading {bundle}"));
        let repository = author.repositories.readable(&bundle.repository())?;
        let tag = bundle.tag().or(bundle.digest().is_none().then_some("latest"));
        let root = load(&repository, repository.manifest(bundle.digest().or(tag).unwrap_or_default()).await?).await?;
        let (role, pinned) = (Role::Root { tag: tag.map(str::to_owned) }, root.reference());
        let root = author.item(root, role, pinned.clone(), &Layers::Registry(HashMap::new())).await?;
        if root.lock.is_none() {
            return Err(Error::new(format!("the source is not a bundle, as `davit package push` makes; {as_chart}")));
        }
        self.items = author.survey(root).await?;
        self.earlier_copy = self.is_from_copy.then(|| bundle.repository());

        let files = author.pull_files(&pinned).await?;
        let entries = lock::parse(&files.get(lock::PATH).cloned().unwrap_or_default())?;
        if !repository::is_one(&files) {
            for source in other_sources::read(&files) {
                self.missing.push(format!("{source}: the bundle's Package fetches that too, so pass --packages FILE"));
            }
            return self.check_held_chart(files, &entries, &pinned).await;
        }
        let listed = author.list_repository(Path::new(""), Published { files, keys: Vec::new() }).await?;
        self.missing.extend(listed.faults.iter().map(|(file, error)| format!("{file}: {}", error.cause())));
        for (file, document) in listed.documents {
            match Document::of(document) {
                Ok(Document::Package(package)) => self.add_package(*package, &entries).await?,
                Ok(_) => {}
                Err(error) => self.missing.push(format!("{file}: {}", error.cause())),
            }
        }
        Ok(())
    }

    /// They travel as a repository, which is how a cluster learns where their sources went.
    async fn add_file(&mut self, path: &Path) -> Result<()> {
        let (author, file) = (self.author, path.display().to_string());
        let documents = Vec::from_iter(documents::read(path)?.into_iter().map(|it| (file.clone(), it)));
        if !documents.iter().any(|(_, document)| document["kind"] == "Package") {
            return Err(Error::new(format!("{file} holds no Package")));
        }
        let listed = Listed { published: Published::default(), documents, faults: Vec::new(), skipped: Vec::new() };
        let mut contents = listed.contents(Path::new(""), |document, file| author.classify(document, file))?;
        let files: Files = author.pack_repository(&mut contents).await?;
        let entries = lock::parse(&files.get(lock::PATH).cloned().unwrap_or_default())?;
        let mut root = self.make(Built::bundle(&files)?, "localhost/packages", Role::Root { tag: None });
        root.lock = Some(entries.iter().map(|entry| entry.image.clone()).collect());
        self.items = author.survey(root).await?;
        let Contents { packages, .. } = contents;
        for package in packages {
            self.add_package(package, &entries).await?;
        }
        Ok(())
    }

    async fn add_lone_chart(&mut self, address: &str, version: Option<String>) -> Result<()> {
        let address: ChartAddress = address.parse().map_err(Error::new)?;
        self.author.doing(format!("Reading the chart {}", address.name));
        let mut scenario = self.defaults.clone();
        scenario.install.spec.package_ref = None;
        let chart = scenario.install.spec.chart.get_or_insert_default();
        address.set(chart);
        chart.images_copied_to.clear();
        let surroundings = scenario.surroundings.clone();
        let wanted = RenderRequest { version, surroundings, ..RenderRequest::default() };
        let mut package = Package::clone(&*choose_chart(&self.pipeline, &wanted, &mut scenario).await?);
        self.earlier_copy = address.repository.strip_prefix("oci://").filter(|_| self.is_from_copy).map(str::to_owned);
        for source in app_of(&mut package).fetch.iter_mut().filter_map(|step| step.helm_chart.as_mut()) {
            *source = self.add_root_chart(source).await?;
        }
        let label = format!("the chart {} {}", address.name, package.spec.version);
        self.add_images_of(Folder::of_package(package)?, &label, false).await;
        Ok(())
    }

    async fn add_package(&mut self, mut package: Package, lock: &[Entry]) -> Result<()> {
        let (label, missing_before) = (format!("Package {}", full_name(&package)), self.missing.len());
        let app = app_of(&mut package);
        for step in &mut app.fetch {
            let source = other_sources::describe(step).unwrap_or_default();
            if let Err(error) = self.add_source(step, lock).await {
                self.missing.push(format!("{source} of {label}: {}", error.cause()));
            }
        }
        if app.has_chart() && self.missing.len() == missing_before {
            let has_lock = app.fetch.iter().any(|it| it.imgpkg_bundle.is_some())
                && app.template.iter().any(|it| it.kbld.is_some());
            self.add_images_of(Folder::of_package(package)?, &label, has_lock).await;
        }
        Ok(())
    }

    /// Leaves `step` as it can be fetched from here.
    async fn add_source(&mut self, step: &mut FetchStep, lock: &[Entry]) -> Result<()> {
        let (reference, selection, verify) = match step {
            FetchStep { helm_chart: Some(source), .. } => return self.add_chart(source).await.map(|it| *source = it),
            FetchStep { imgpkg_bundle: Some(it), .. } => (&mut it.image, &it.tag_selection, &mut it.verify),
            FetchStep { image: Some(it), .. } => (&mut it.url, &it.tag_selection, &mut it.verify),
            FetchStep { inline: Some(_), .. } => return Ok(()),
            _ => return Err(Error::new("only what a registry can hold is copied, so put its files in a bundle")),
        };
        if selection.is_some() {
            return Err(Error::new("it selects its tag anew on each sync, so give it one tag"));
        }
        // As the controller applies a repository's lock.
        let digest = |text: &str| text.split_once('@').map(|(_, digest)| digest.to_owned());
        let by_digest = || lock.iter().find(|entry| digest(&entry.image) == digest(reference));
        let entry = lock.iter().find(|entry| entry.id() == Some(reference.as_str())).or_else(by_digest);
        let unlocked = || Error::new("the repository's lock lacks it; `davit repo push` writes a whole one");
        *reference = entry.ok_or_else(unlocked)?.image.clone();
        // The keys are in the cluster, which checks the copy.
        *verify = None;
        Ok(())
    }
}
