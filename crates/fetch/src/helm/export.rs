//! A chart as it is published, for a copy.

use davit_api::{HelmChartSource, Inputs};

use super::range::Wanted;
use super::{Charts, Location, OCI, as_tag, check_pin};
use crate::download::checksum_of;
use crate::error::Cause;
use crate::net::{Remote, expect_ok};
use crate::signature::MAX_PROVENANCE_BYTES;

const SIGNED: &[u8] = b"-----BEGIN PGP SIGNED MESSAGE-----";

pub struct PublishedChart {
    /// As its repository spells it.
    pub version: String,
    pub form: ChartForm,
}

pub enum ChartForm {
    /// By reference.
    Registry(String),
    Archive {
        content: Vec<u8>,
        provenance: Option<Vec<u8>>,
    },
}

impl Charts {
    /// The version that a fetch would choose. Whoever reads it from a registry checks it against the step's digest.
    pub(crate) async fn export(&self, source: &HelmChartSource, inputs: &Inputs) -> Result<PublishedChart, Cause> {
        let wanted = Wanted::parse(&source.version)?;
        match Location::of(source, inputs)? {
            Location::Index { remote, secret } => {
                self.export_from_index(source, &wanted, &remote).await.map_err(|cause| secret.explain(cause))
            }
            Location::Registry { name, secret } => {
                let version = self.version_in_registry(source, &wanted, &name, secret, inputs).await?;
                Ok(PublishedChart { form: ChartForm::Registry(format!("{name}:{}", as_tag(&version))), version })
            }
        }
    }

    async fn export_from_index(
        &self,
        source: &HelmChartSource,
        wanted: &Wanted<'_>,
        remote: &Remote,
    ) -> Result<PublishedChart, Cause> {
        let listing = self.indexes.listing(remote, &source.name, super::JUST_READ).await?;
        let entry = wanted.pick(&listing.entries, |entry| &entry.version)?;
        let version = entry.version.clone();
        check_pin(source, &version, entry.checksum)?;
        if let Some(reference) = entry.url.strip_prefix(OCI) {
            return Ok(PublishedChart { version, form: ChartForm::Registry(as_tag(reference)) });
        }
        let limit = self.shared.settings.max_download_bytes;
        let content = self.download_whole(&remote.join(&entry.url)?, "chart archive", limit).await?;
        checksum_of("chart archive", &content, entry.checksum)?;
        let (path, query) = entry.url.split_at(entry.url.find(['?', '#']).unwrap_or(entry.url.len()));
        let beside = remote.join(&format!("{path}.prov{query}"))?;
        let provenance = match self.download_whole(&beside, "provenance file", MAX_PROVENANCE_BYTES).await {
            // A bucket that may not be listed says "forbidden" for what it does not have.
            Err(Cause::NotFound(_) | Cause::Denied(_)) => None,
            // Some servers answer every path with a page.
            found => Some(found?).filter(|file| file.windows(SIGNED.len()).any(|part| part == SIGNED)),
        };
        Ok(PublishedChart { version, form: ChartForm::Archive { content, provenance } })
    }

    async fn download_whole(&self, remote: &Remote, what: &'static str, limit: u64) -> Result<Vec<u8>, Cause> {
        let network = &self.shared.network;
        network.read(expect_ok(network.send(&remote.get()).await?, what)?, what, limit).await
    }
}
