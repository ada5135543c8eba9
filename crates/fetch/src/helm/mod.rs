//! The `helmChart` source: a chart from an index repository or a registry.

pub(crate) mod advice;
mod chart;
mod export;
mod index;
mod provenance;
mod range;
mod versions;

use std::sync::Arc;
use std::time::Duration;

use davit_api::{HelmChartSource, Inputs};

use self::chart::Archive;
pub(crate) use self::chart::Chart;
pub use self::export::{ChartForm, PublishedChart};
use self::index::Indexes;
use self::range::Wanted;
pub use self::versions::ChartVersions;
use crate::download::{Checksum, Downloads, parse_checksum};
use crate::error::{Cause, one_line};
use crate::net::Remote;
use crate::oci::{Flavor, Reference, Registries, Source};
use crate::secret::{LOGIN_KEYS, Secret};
use crate::shared::Shared;
use crate::signature::Demand;

const OCI: &str = "oci://";
const JUST_READ: Duration = Duration::from_secs(60);

pub(crate) struct Charts {
    shared: Arc<Shared>,
    registries: Arc<Registries>,
    indexes: Indexes,
    archives: Downloads<Archive>,
}

/// An entry of an index that leads to a registry.
#[derive(Clone)]
struct Listed {
    reference: String,
    version: String,
}

/// Where a chart is, and with which credentials it is read.
enum Location<'a> {
    Index { remote: Remote, secret: Secret<'a> },
    Registry { name: String, secret: Option<&'a str> },
}

impl<'a> Location<'a> {
    fn of(source: &'a HelmChartSource, inputs: &'a Inputs) -> Result<Self, Cause> {
        let repository = source.repository.as_ref().filter(|it| !it.url.trim().is_empty() && !source.name.is_empty());
        let repository = repository.ok_or_else(|| Cause::Invalid("name and repository.url are needed".into()))?;
        let Some(location) = repository.url.trim().strip_prefix(OCI) else {
            let secret = Secret::read(repository.secret_ref.as_ref(), inputs, &LOGIN_KEYS)?;
            return Ok(Self::Index { remote: Remote::parse(&repository.url, secret.login())?, secret });
        };
        let secret = repository.secret_ref.as_ref().map(|secret| secret.name.as_str());
        Ok(Self::Registry { name: format!("{}/{}", location.trim_end_matches('/'), source.name), secret })
    }
}

impl Charts {
    pub(crate) fn new(shared: Arc<Shared>, registries: Arc<Registries>) -> Self {
        Self { registries, indexes: Indexes::new(shared.clone()), archives: Downloads::new(shared.clone()), shared }
    }

    /// The chart, and the version that was chosen.
    pub(crate) async fn fetch(
        &self,
        source: &HelmChartSource,
        demands: &[Demand],
        inputs: &Inputs,
    ) -> Result<(Chart, String), Cause> {
        let (location, wanted) = (Location::of(source, inputs)?, Wanted::parse(&source.version)?);
        if !source.digest.is_empty() && (parse_checksum(&source.digest).is_none() || !wanted.is_one_version()) {
            return Err(Cause::Invalid("digest must be sha256:<hex>, and needs a version that is no range".into()));
        }
        match location {
            Location::Index { remote, secret } => {
                let (mirrors, origin, wanted, secret) = (&self.shared.network.mirrors, &remote, &wanted, &secret);
                let fetch = |remote| async move {
                    let found = self.fetch_from_index(source, wanted, (origin, &remote), demands, inputs).await;
                    found.map_err(|cause| explain(cause, secret, origin, &remote))
                };
                mirrors.first_answer(mirrors.of_url(origin)?, fetch).await
            }
            Location::Registry { name, secret } => {
                self.fetch_from_registry(source, &wanted, &name, secret, demands, inputs).await
            }
        }
    }

    /// `remote` is the repository `origin`, or a mirror of it.
    async fn fetch_from_index(
        &self,
        source: &HelmChartSource,
        wanted: &Wanted<'_>,
        (origin, remote): (&Remote, &Remote),
        demands: &[Demand],
        inputs: &Inputs,
    ) -> Result<(Chart, String), Cause> {
        let checksum = parse_checksum(&source.digest);
        let pin = checksum
            .map(|checksum| (remote.clone(), source.name.clone(), source.version.clone(), checksum, demands.to_vec()));
        if let Some(known) = pin.as_ref().and_then(|pin| self.shared.store.get(pin)) {
            return Ok(known);
        }
        if let Some(listed) = pin.as_ref().and_then(|pin| self.shared.store.get(pin)) {
            return self.pull_listed(source, listed, demands, inputs).await;
        }
        // Whoever chose the digest has as a rule just read the index.
        let max_age = if pin.is_some() { JUST_READ } else { Duration::ZERO };
        let has_pin = |listing: &index::Listing| listing.entries.iter().any(|entry| entry.checksum == checksum);
        let listing = match self.indexes.listing(remote, &source.name, max_age).await {
            Ok(listing) if pin.is_some() && !has_pin(&listing) => {
                self.indexes.listing(remote, &source.name, Duration::ZERO).await?
            }
            listing => listing?,
        };
        let entry = wanted.pick(&listing.entries, |entry| &entry.version)?;
        check_pin(source, &entry.version, entry.checksum)?;
        if let Some(reference) = entry.url.strip_prefix(OCI) {
            // Only the entry is kept, as the registry decides anew for each account.
            let listed = Listed { reference: as_tag(reference), version: entry.version.clone() };
            pin.iter().for_each(|pin| self.shared.store.put(pin, &listed, listed.reference.len()));
            return self.pull_listed(source, listed, demands, inputs).await;
        }
        let mirrors = &self.shared.network.mirrors;
        let download = |archive: Remote| async move {
            let Archive { chart, checksum } = self.archives.get(archive.clone(), entry.checksum).await?;
            provenance::verify(&self.shared, &archive, checksum, demands).await.map(|()| chart)
        };
        let chart = mirrors.first_answer(mirrors.of_archive(origin, remote, &entry.url)?, download).await?;
        if !demands.is_empty() {
            chart.confirm(Some(&source.name), Some(&entry.version))?;
        }
        let found = (chart, entry.version.clone());
        pin.iter().for_each(|pin| self.shared.store.put(pin, &found, found.0.tree.footprint()));
        Ok(found)
    }

    /// The step's password is for the index's server, so the registry does not get it.
    async fn pull_listed(
        &self,
        source: &HelmChartSource,
        Listed { reference, version }: Listed,
        demands: &[Demand],
        inputs: &Inputs,
    ) -> Result<(Chart, String), Cause> {
        let tagged = Source { demands, ..chart_at(&reference, None) };
        let chart = match reference.parse::<Reference>() {
            Ok(name) if !source.digest.is_empty() => {
                self.pull_pinned(&name.repository(), &source.digest, tagged, inputs).await?
            }
            _ => self.pull(tagged, inputs).await?,
        };
        if !demands.is_empty() {
            chart.confirm(Some(&source.name), Some(&version))?;
        }
        Ok((chart, version))
    }

    async fn fetch_from_registry(
        &self,
        source: &HelmChartSource,
        wanted: &Wanted<'_>,
        name: &str,
        secret: Option<&str>,
        demands: &[Demand],
        inputs: &Inputs,
    ) -> Result<(Chart, String), Cause> {
        let version = self.version_in_registry(source, wanted, name, secret, inputs).await?;
        let reference = format!("{name}:{}", as_tag(&version));
        let tagged = Source { demands, ..chart_at(&reference, secret) };
        let chart = match source.digest.as_str() {
            "" => self.pull(tagged, inputs).await?,
            pin => self.pull_pinned(name, pin, tagged, inputs).await?,
        };
        // As with images, a copy under another name stays valid. A tag such as `1.2` may follow the newest `1.2.x`.
        if !demands.is_empty() && range::is_full(&version) {
            chart.confirm(None, Some(&version))?;
        }
        Ok((chart, version))
    }

    async fn version_in_registry(
        &self,
        source: &HelmChartSource,
        wanted: &Wanted<'_>,
        name: &str,
        secret: Option<&str>,
        inputs: &Inputs,
    ) -> Result<String, Cause> {
        let text = source.version.trim();
        if !source.digest.is_empty() || range::is_full(text) {
            return Ok(text.to_owned());
        }
        Ok(wanted.pick(&self.tagged_versions(name, text, secret, inputs).await?, |version| version)?.clone())
    }

    /// `pin` is the digest of the manifest. Or it is that of the archive, as in the index that the chart was copied
    /// from, and then the tag leads to the manifest.
    async fn pull_pinned(&self, name: &str, pin: &str, tagged: Source<'_>, inputs: &Inputs) -> Result<Chart, Cause> {
        #[derive(Hash)]
        struct ManifestOf(String, String);

        let key = ManifestOf(name.to_owned(), pin.to_owned());
        let known: Option<String> = self.shared.store.get(&key);
        let reference = format!("{name}@{}", known.as_deref().unwrap_or(pin));
        let cause = match self.pull(Source { reference: &reference, ..tagged }, inputs).await {
            // The same archive may have been copied again, with a signature.
            Err(cause) if known.is_some() || matches!(cause.innermost(), Cause::NotFound(_)) => cause,
            result => return result,
        };
        let details = self.registries.describe_chart(&tagged, inputs).await.ok();
        let digest = details.filter(|it| it.archive_digest == pin).ok_or(cause)?.digest;
        self.shared.store.put(&key, &digest, digest.len());
        self.pull(Source { reference: &format!("{name}@{digest}"), ..tagged }, inputs).await
    }

    async fn pull(&self, source: Source<'_>, inputs: &Inputs) -> Result<Chart, Cause> {
        Chart::new(self.registries.pull(&source, inputs).await?.tree)
    }
}

/// `listed` is the checksum that an index gives for `version`.
fn check_pin(source: &HelmChartSource, version: &str, listed: Option<Checksum>) -> Result<(), Cause> {
    if source.digest.is_empty() || listed == parse_checksum(&source.digest) {
        return Ok(());
    }
    Err(Cause::NotFound(one_line(&format!("version {version} no longer has the digest {}", source.digest))))
}

/// The step's Secret is for the origin, so it is not blamed for what a mirror refuses.
fn explain(cause: Cause, secret: &Secret<'_>, origin: &Remote, asked: &Remote) -> Cause {
    match cause {
        cause if asked.url.origin() == origin.url.origin() => secret.explain(cause),
        Cause::Denied(answer) => {
            Cause::Denied(format!("access denied; its login goes in mirrorCredentials ({answer})"))
        }
        cause => cause,
    }
}

fn chart_at<'a>(reference: &'a str, secret: Option<&'a str>) -> Source<'a> {
    Source { flavor: Flavor::Chart, reference, selection: None, secret, demands: &[] }
}

/// A tag cannot hold `+`.
fn as_tag(version: &str) -> String {
    version.replace('+', "_")
}
