//! Charts as items. One from a registry moves as it is, and one from an index becomes what `helm push` would make.

use davit_api::version::{parse_loose, parse_tag};
use davit_api::{HelmChartSource, HelmRepository, LocalRef};
use davit_fetch::{ChartForm, PublishedChart, Reference, Relocation};

use super::gather::Gathering;
use super::item::{Item, Role};
use super::survey::load;
use crate::registry::Built;
use crate::{Error, Result};

/// A chart that was found.
struct Chart {
    item: Item,
    version: String,
    /// What fetches this very version from here.
    source: HelmChartSource,
}

impl Gathering<'_> {
    /// It goes right below the destination, as with `helm push`.
    pub(super) async fn add_root_chart(&mut self, source: &HelmChartSource) -> Result<HelmChartSource> {
        let Chart { item, version, source } = self.find_chart(source, None).await?;
        let role = Role::Root { tag: Some(tag_of(&source.name, &version)?) };
        self.items.push(Item { role, below: source.name.clone(), ..item });
        Ok(source)
    }

    /// It goes where a PackageRepository's `copiedTo` leads.
    pub(super) async fn add_chart(&mut self, wanted: &HelmChartSource) -> Result<HelmChartSource> {
        let url = wanted.repository.as_ref().map_or("", |repository| &repository.url);
        let path = Relocation::chart_path(url).ok_or_else(|| Error::new("repository.url is not a valid address"))?;
        let mut found = None;
        if let Some(copy) = self.earlier_copy.clone() {
            found = self.find_chart(wanted, Some(format!("oci://{copy}/{path}"))).await.ok();
        }
        let Chart { item, version, source } = match found {
            Some(chart) => chart,
            None => self.find_chart(wanted, None).await?,
        };
        // An index takes `1.2.0` for `v1.2.0` or `1.2`, but a registry is asked for a tag as it is spelt.
        let asked = match parse_tag(wanted.version.trim()) {
            None if parse_tag(&version).is_none() => parse_loose(&version).map(|full| full.to_string()),
            None => None,
            Some(_) => Some(wanted.version.trim().to_owned()),
        };
        let below = format!("{path}/{}", source.name);
        for version in [version].into_iter().chain(asked) {
            let role = Role::Named { tag: Some(tag_of(&source.name, &version)?) };
            match self.items.iter().find(|other| other.below == below && other.role == role) {
                Some(other) if other.artifact.manifest.digest == item.artifact.manifest.digest => {}
                Some(_) => return Err(Error::new(format!("another Package has other content as version {version}"))),
                None => self.items.push(Item { role, below: below.clone(), ..item.clone() }),
            }
        }
        Ok(source)
    }

    /// `elsewhere` replaces the repository.
    async fn find_chart(&mut self, wanted: &HelmChartSource, elsewhere: Option<String>) -> Result<Chart> {
        let mut repository = match elsewhere {
            Some(url) => HelmRepository { url, ..HelmRepository::default() },
            None => wanted.repository.clone().unwrap_or_default(),
        };
        let is_missing = |secret: &mut LocalRef| {
            self.defaults.inputs.get(&davit_api::Reference::Secret(secret.name.clone())).is_err()
        };
        // Docker's credentials stand in for a registry's Secret, and nothing for an index's.
        if let Some(LocalRef { name }) = repository.secret_ref.take_if(is_missing)
            && !repository.url.starts_with("oci://")
        {
            return Err(Error::new(format!("give its Secret {name:?} with --with FILE")));
        }
        let name = format!("{}/{}", Relocation::chart_path(&repository.url).unwrap_or_default(), wanted.name);
        // With no demand for a signature: the keys are in the cluster, which checks the copy.
        let mut source = HelmChartSource { repository: Some(repository), ..HelmChartSource::default() };
        (source.name, source.version, source.digest) =
            (wanted.name.clone(), wanted.version.clone(), wanted.digest.clone());
        let PublishedChart { version, form } =
            self.author.fetcher.published_chart(&source, &self.defaults.inputs).await?;
        let item = match form {
            ChartForm::Registry(reference) => self.registry_chart(&reference.parse()?, &source.digest).await?,
            ChartForm::Archive { content, provenance } => {
                let built = Built::chart(content.into(), provenance.map(Into::into), &version)?;
                self.make(built, &name, Role::Content)
            }
        };
        source.version.clone_from(&version);
        Ok(Chart { item, version, source })
    }

    /// `pin` is empty, or the digest of the manifest or of the archive.
    async fn registry_chart(&self, reference: &Reference, pin: &str) -> Result<Item> {
        let repository = self.author.repositories.readable(&reference.repository())?;
        let pinned = if pin.is_empty() { None } else { repository.find_manifest(pin).await? };
        let manifest = match pinned {
            Some(manifest) => manifest,
            None => repository.manifest(reference.digest().or(reference.tag()).unwrap_or("latest")).await?,
        };
        if !pin.is_empty() && manifest.digest != pin && manifest.layers.iter().all(|layer| layer.digest != pin) {
            return Err(Error::new(format!("{reference} no longer has the digest {pin}")));
        }
        Ok(Item::new(load(&repository, manifest).await?, Role::Content))
    }
}

fn tag_of(name: &str, version: &str) -> Result<String> {
    let tag = version.replace('+', "_");
    match format!("localhost/{name}:{tag}").parse::<Reference>() {
        Ok(parsed) if parsed.tag() == Some(&tag) && parsed.digest().is_none() => Ok(tag),
        _ => Err(Error::new(format!("a registry cannot hold a chart named {name:?} with the version {version:?}"))),
    }
}
