//! Choosing a manifest from an index.

use oci_client::manifest::ImageIndexEntry;
use serde::{Deserialize, Serialize};

// `oci_spec`'s platform cannot stand in for this: it reads `os_version` where the specification has `os.version`.

/// What to look for in an index. The system and architecture must be equal; the other fields count when set.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Platform {
    pub architecture: String,
    pub os: String,
    #[serde(rename = "os.version", skip_serializing_if = "String::is_empty")]
    pub os_version: String,
    #[serde(rename = "os.features", skip_serializing_if = "Vec::is_empty")]
    pub os_features: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub variant: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
}

impl Platform {
    pub(super) fn matches(&self, entry: &ImageIndexEntry) -> bool {
        let Some(offered) = &entry.platform else { return false };
        let same = |wanted: &str, offered: &Option<String>| wanted.is_empty() || offered.as_deref() == Some(wanted);
        let among = |wanted: &[String], offered: &Option<Vec<String>>| {
            wanted.iter().all(|feature| offered.iter().flatten().any(|offered| offered == feature))
        };
        self.os == offered.os.to_string()
            && self.architecture == offered.architecture.to_string()
            && same(&self.variant, &offered.variant)
            && same(&self.os_version, &offered.os_version)
            && among(&self.os_features, &offered.os_features)
            && among(&self.features, &offered.features)
    }
}

/// The entry whose files are fetched: `linux/amd64` whatever the controller runs on, so that every replica sees the
/// same content, or else the first that is not an attestation.
pub(super) fn content_entry(entries: &[ImageIndexEntry]) -> Option<&ImageIndexEntry> {
    let platform = |os: &str, architecture: &str| Platform {
        os: os.into(),
        architecture: architecture.into(),
        ..Platform::default()
    };
    let (usual, attestation) = (platform("linux", "amd64"), platform("unknown", "unknown"));
    entries
        .iter()
        .find(|entry| usual.matches(entry))
        .or_else(|| entries.iter().find(|entry| !attestation.matches(entry)))
}
