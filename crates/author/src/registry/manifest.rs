//! Manifests and indexes, kept as the bytes that their digest covers.

use bytes::Bytes;
use oci_spec::image::DigestAlgorithm;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Error, Result};

pub(super) const DOCKER_IMAGE: &str = "application/vnd.docker.distribution.manifest.v2+json";
const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
pub(super) const OCI_IMAGE: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub(super) const MEDIA_TYPES: [&str; 4] = [DOCKER_IMAGE, DOCKER_INDEX, OCI_IMAGE, OCI_INDEX];

/// A copy passes on whatever a registry took, and `oci_spec`'s descriptor refuses one with no media type or with half
/// a platform.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    #[serde(default)]
    pub(crate) media_type: String,
    pub(crate) size: u64,
    pub(crate) digest: String,
}

impl Descriptor {
    pub(crate) fn of(media_type: &str, content: &[u8]) -> Self {
        Self { media_type: media_type.to_owned(), size: content.len() as u64, digest: digest_of(content) }
    }

    /// Windows base layers may not be passed on. Their manifest says where they are.
    pub(crate) fn is_foreign(&self) -> bool {
        self.media_type.contains(".foreign.") || self.media_type.contains(".nondistributable.")
    }
}

/// Every digest in it is well formed, and so safe in a URL or a file name.
#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub(crate) raw: Bytes,
    pub(crate) digest: String,
    pub(crate) media_type: String,
    /// `None` for an index.
    pub(crate) config: Option<Descriptor>,
    pub(crate) layers: Vec<Descriptor>,
    pub(crate) children: Vec<Descriptor>,
}

impl Manifest {
    pub(crate) fn parse(raw: Bytes) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields {
            media_type: Option<String>,
            config: Option<Descriptor>,
            layers: Option<Vec<Descriptor>>,
            manifests: Option<Vec<Descriptor>>,
        }
        let digest = digest_of(&raw);
        // serde would also read the fields from an array.
        let is_object = raw.trim_ascii_start().starts_with(b"{");
        let fields = serde_json::from_slice::<Fields>(&raw).ok();
        let fields = fields.filter(|it| is_object && it.config.is_some() != it.manifests.is_some());
        let unknown = || Error::new(format!("{digest} is not an OCI or Docker schema 2 manifest or index"));
        let Fields { media_type, config, layers, manifests } = fields.ok_or_else(unknown)?;
        let media_type = media_type.unwrap_or_else(|| if config.is_some() { OCI_IMAGE } else { OCI_INDEX }.to_owned());
        if !MEDIA_TYPES.contains(&media_type.as_str()) {
            return Err(unknown());
        }
        let (layers, children) = (layers.unwrap_or_default(), manifests.unwrap_or_default());
        if let Some(bad) = config.iter().chain(&layers).chain(&children).find(|it| !is_digest(&it.digest)) {
            return Err(Error::new(format!("{digest} names {:?}, which is not a sha256 digest", bad.digest)));
        }
        Ok(Self { raw, digest, media_type, config, layers, children })
    }

    pub(crate) fn from_json(json: &Value) -> Result<Self> {
        Self::parse(json.to_string().into())
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.raw).unwrap_or_default()
    }
}

pub(super) fn is_digest(text: &str) -> bool {
    oci_spec::image::Digest::try_from(text).is_ok_and(|digest| *digest.algorithm() == DigestAlgorithm::Sha256)
}

pub(crate) fn digest_of(content: &[u8]) -> String {
    finish(Sha256::new_with_prefix(content))
}

pub(super) fn finish(hasher: Sha256) -> String {
    format!("sha256:{}", hex::encode(hasher.finalize()))
}

/// How imgpkg and cosign name what belongs to a digest.
pub(crate) fn digest_tag(digest: &str, suffix: &str) -> String {
    format!("{}{suffix}", digest.replace(':', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_is_a_manifest() {
        assert!(Manifest::parse(r#" {"manifests": []}"#.into()).is_ok());
        assert!(Manifest::parse("[null, null, null, []]".into()).is_err());
    }
}
