//! What the store keeps of a Package or PackageMetadata: who offers it, and a digest of its content.

use davit_model::digest::digest;
use davit_model::install::holders::{Holders, OTHERS, OWNER};
use kube::api::ObjectMeta;
use serde::Serialize;

pub(super) const REVISION: &str = "packaging.carvel.dev/revision";
/// Exists only in the store, in place of the content that the store drops.
const CONTENT_DIGEST: &str = "content-digest";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Kind {
    PackageMetadata,
    Package,
}

pub(super) type Id = (Kind, String);

/// An object that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Claim {
    pub holders: Holders,
    pub content: Content,
    pub resource_version: String,
    /// The package that it belongs to.
    pub ref_name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Content {
    pub digest: String,
    /// Dotted integers. None is lowest, and of two with the same start the longer is higher.
    pub revision: Vec<u64>,
}

pub(super) fn parse_revision(text: Option<&String>) -> Option<Vec<u64>> {
    text.map_or(Some(Vec::new()), |text| text.split('.').map(|part| part.parse().ok()).collect())
}

/// Of spec, labels and annotations, leaving out the bookkeeping of davit, kapp, kbld and kubectl.
pub(super) fn content_digest(metadata: &ObjectMeta, spec: &impl Serialize) -> String {
    let prefixes = [OWNER, OTHERS, "kapp.k14s.io/", "kbld.k14s.io/", "kubectl.kubernetes.io/"];
    let [labels, annotations] = [&metadata.labels, &metadata.annotations].map(|map| {
        map.iter().flatten().filter(|(key, _)| !prefixes.iter().any(|it| key.starts_with(it))).collect::<Vec<_>>()
    });
    digest(&(labels, annotations, spec))[..32].to_owned()
}

/// Cuts metadata down to what [`Claim::read`] needs.
pub(crate) fn slim_metadata(metadata: &mut ObjectMeta, spec: &impl Serialize) {
    let digest = content_digest(metadata, spec);
    metadata.labels = None;
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.retain(|key, _| [OWNER, OTHERS, REVISION].contains(&key.as_str()));
    annotations.insert(CONTENT_DIGEST.to_owned(), digest);
}

impl Claim {
    /// From an object in a store.
    pub fn read(metadata: &ObjectMeta, ref_name: &str) -> Self {
        let get = |key| metadata.annotations.as_ref().and_then(|annotations| annotations.get(key));
        let digest = get(CONTENT_DIGEST).cloned().unwrap_or_default();
        Self {
            holders: Holders::read(metadata),
            content: Content { digest, revision: parse_revision(get(REVISION)).unwrap_or_default() },
            resource_version: metadata.resource_version.clone().unwrap_or_default(),
            ref_name: ref_name.to_owned(),
        }
    }
}

/// The name of the repository that owns an object.
pub(crate) fn owner_of(metadata: &ObjectMeta) -> Option<String> {
    Holders::read(metadata).owner
}
