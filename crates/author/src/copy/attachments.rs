//! Signatures, attestations and SBOMs: under cosign's tags, and as referrers.
//!
//! Referrers always travel as the index that a registry without that API keeps under the tag `sha256-<hex>`. So
//! they fit into imgpkg's tar file, and arrive in either kind of registry.

use std::collections::{BTreeSet, HashSet};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::item::{Artifact, Item, Role};
use super::survey::{MAX_ITEMS, load};
use crate::registry::{Built, Descriptor, Manifest, OCI_INDEX, Repository, digest_tag};
use crate::{Author, Error, PARALLEL_REQUESTS, Result};

const COSIGN_SUFFIXES: [&str; 3] = [".sig", ".att", ".sbom"];

impl Author {
    /// Also those of each image in an index, and of attachments themselves, such as a signed SBOM.
    pub(super) async fn attachments(&self, items: &[Item]) -> Result<Vec<Item>> {
        let subjects_of = |items: &[Item]| {
            let artifacts = items.iter().filter(|it| !it.is_made);
            let artifacts = artifacts.flat_map(|item| item.artifacts().into_iter().map(move |it| (it, &item.below)));
            Vec::from_iter(
                artifacts.map(|(it, below)| (it.repository.clone(), it.manifest.digest.clone(), below.clone())),
            )
        };
        let (mut found, mut seen, mut subjects) = (Vec::new(), HashSet::new(), subjects_of(items));
        while !subjects.is_empty() {
            subjects.retain(|subject| seen.insert(subject.clone()));
            if seen.len() > MAX_ITEMS {
                return Err(Error::new(format!("the images and signatures exceed the limit of {MAX_ITEMS}")));
            }
            let asked = stream::iter(subjects).map(|(repository, digest, below)| async move {
                attached_to(&*self.repositories.readable(&repository)?, &digest, &below).await
            });
            let level: Vec<Vec<Item>> = asked.buffered(PARALLEL_REQUESTS).try_collect().await?;
            let start = found.len();
            found.extend(level.into_iter().flatten());
            subjects = subjects_of(&found[start..]);
        }
        Ok(found)
    }
}

async fn attached_to(repository: &Repository, subject: &str, below: &str) -> Result<Vec<Item>> {
    let item = |artifact, tag| Item {
        original: String::new(),
        below: below.to_owned(),
        ..Item::new(artifact, Role::Attachment { tag })
    };
    let mut items = Vec::new();
    for tag in COSIGN_SUFFIXES.map(|suffix| digest_tag(subject, suffix)) {
        if let Some(manifest) = repository.find_manifest(&tag).await? {
            items.push(item(load(repository, manifest).await?, tag));
        }
    }
    let tag = digest_tag(subject, "");
    let listed = repository.find_manifest(&tag).await?.into_iter().flat_map(|index| index.children);
    let digests: BTreeSet<_> = listed.map(|child| child.digest).chain(repository.referrers(subject).await?).collect();
    let mut children = Vec::new();
    for digest in digests {
        // An index can outlive what it lists.
        let referrer = repository.find_manifest(&digest).await?;
        if let Some(referrer) = referrer.filter(|it| it.json()["subject"]["digest"] == subject) {
            children.push(load(repository, referrer).await?);
        }
    }
    if !children.is_empty() {
        let entries: Vec<_> = children.iter().map(|child| index_entry(&child.manifest)).collect();
        let manifest = Manifest::from_json(&json!({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": entries}))?;
        items.push(item(
            Artifact { repository: repository.name.clone(), manifest, config: Bytes::new(), children },
            tag,
        ));
    }
    Ok(items)
}

/// As the distribution specification has the referrers API describe it.
fn index_entry(referrer: &Manifest) -> Value {
    let (mut entry, fields) = (json!(Descriptor::of(&referrer.media_type, &referrer.raw)), referrer.json());
    let kind = fields.get("artifactType").or(fields["config"].get("mediaType"));
    for (key, value) in [("artifactType", kind), ("annotations", fields.get("annotations"))] {
        value.into_iter().for_each(|value| entry[key] = value.clone());
    }
    entry
}

/// What the tag must become so that nothing already under it is lost, such as a signature made at the destination.
pub(super) fn merged(present: Option<Manifest>, copied: &Manifest) -> Result<Built> {
    let whole = |manifest: &Manifest| Ok(Built { manifest: manifest.clone(), blobs: Vec::new() });
    let Some(present) = present.filter(|it| it.config.is_some() == copied.config.is_some()) else {
        return whole(copied);
    };
    let list = if copied.config.is_some() { "layers" } else { "manifests" };
    let mut union = present.json();
    let mut entries = union[list].as_array().cloned().unwrap_or_default();
    // Signatures of one image share their payload, and differ in their annotations.
    let is_same = |a: &Value, b: &Value| if list == "layers" { a == b } else { a["digest"] == b["digest"] };
    let mut added = copied.json()[list].as_array().cloned().unwrap_or_default();
    added.retain(|entry| !entries.iter().any(|other| is_same(entry, other)));
    if added.is_empty() {
        return whole(&present);
    }
    entries.extend(added);
    let mut blobs = Vec::new();
    if let Some(config) = &present.config {
        let diff_ids: Vec<_> = entries.iter().map(|layer| &layer["digest"]).collect();
        let rootfs = json!({"type": "layers", "diff_ids": diff_ids});
        let content = json!({"architecture": "", "os": "", "config": {}, "rootfs": rootfs}).to_string();
        union["config"] = json!(Descriptor::of(&config.media_type, content.as_bytes()));
        blobs.push(content.into());
    }
    union[list] = entries.into();
    Ok(Built { manifest: Manifest::from_json(&union)?, blobs })
}
