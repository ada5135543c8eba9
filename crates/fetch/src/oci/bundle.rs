//! What makes an image an imgpkg bundle: its label, and a lock that follows it when it is copied.

use std::collections::{BTreeMap, HashSet};

use davit_yaml::{Limits, Value};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::digest::Digest;
use super::reference::Reference;
use super::session::Session;
use crate::error::{Cause, one_line};
use crate::memory;
use crate::tree::{File, Tree, TreeBuilder};

const LABEL: &str = "dev.carvel.imgpkg.bundle";
const LOCK_PATH: &str = ".imgpkg/images.yml";
const MAX_LOCK_BYTES: usize = 8 << 20;
const MAX_LOCK_NODES: usize = 250_000;
const PARALLEL_CHECKS: usize = 8;

#[derive(Deserialize)]
struct ConfigFile {
    config: Option<Config>,
}

#[derive(Deserialize)]
struct Config {
    #[serde(rename = "Labels", alias = "labels")]
    labels: Option<BTreeMap<String, String>>,
}

pub(super) fn check_label(config: &[u8]) -> Result<(), Cause> {
    let labels = serde_json::from_slice::<ConfigFile>(config).ok().and_then(|file| file.config?.labels);
    if labels.is_some_and(|labels| labels.contains_key(LABEL)) {
        return Ok(());
    }
    Err(Cause::Invalid(format!(
        "The provided image is not a bundle: it lacks the label {LABEL}; fetch it with `image`"
    )))
}

/// Points the lock at the bundle's own repository if all its images were copied there. Only that repository is asked.
pub(super) async fn relocate(session: &Session, bundle: &Digest, tree: Tree) -> Result<Tree, Cause> {
    let file = tree.file(LOCK_PATH).ok_or_else(|| Cause::Malformed(format!("the bundle has no {LOCK_PATH}")))?.clone();
    let (mut lock, references) = crate::off_thread(move || parse_lock(file.content())).await?;
    let elsewhere = references.iter().any(|reference| reference.repository != *session.repository.original());
    if !elsewhere || !was_copied_here(session, bundle, &references).await? {
        return Ok(tree);
    }
    let repository = session.repository.original().clone();
    crate::off_thread(move || {
        let entries = lock.get_mut("images").and_then(Value::children_mut).map(|entries| entries.edit());
        for (entry, reference) in entries.into_iter().flatten().zip(&references) {
            if let Some(image) = entry.value.get_mut("image") {
                *image = format!("{repository}@{}", reference.digest().unwrap_or_default()).into();
            }
        }
        let text = davit_yaml::to_yaml([&lock], &Limits::default()).map_err(bad_lock)?;
        let mut rewritten = TreeBuilder::default();
        rewritten.graft(&tree, "", "");
        rewritten.add_file(LOCK_PATH.to_owned(), File::new(format!("---\n{text}")));
        Ok(rewritten.build())
    })
    .await
}

async fn was_copied_here(session: &Session, bundle: &Digest, references: &[Reference]) -> Result<bool, Cause> {
    let locations_tag = format!("{}.image-locations.imgpkg", bundle.as_str().replace(':', "-"));
    if super::reference::is_tag(&locations_tag) && session.has_manifest(&locations_tag).await? {
        return Ok(true);
    }
    let mut seen = HashSet::new();
    let digests: Vec<Digest> =
        references.iter().filter_map(|r| r.digest.clone()).filter(|d| seen.insert(d.clone())).collect();
    let mut checks = digests.into_iter().map(|digest| async move { session.has_manifest(digest.as_str()).await });
    // The first goes alone: for a bundle that was never copied, it usually settles the matter.
    if let Some(first) = checks.next()
        && !first.await?
    {
        return Ok(false);
    }
    let rest: Vec<_> = checks.collect();
    stream::iter(rest).buffered(PARALLEL_CHECKS).try_all(std::future::ready).await
}

fn parse_lock(content: &[u8]) -> Result<(Value, Vec<Reference>), Cause> {
    if content.len() > MAX_LOCK_BYTES {
        return Err(Cause::TooLarge { what: "images lock", limit: MAX_LOCK_BYTES as u64 });
    }
    let mut limits = Limits::default();
    limits.nodes = MAX_LOCK_NODES;
    memory::charge(davit_yaml::parsed_bytes(content, &limits))?;
    let documents = davit_yaml::parse(content, &limits).map_err(bad_lock)?;
    let lock = documents.into_iter().find(|document| !document.is_null()).unwrap_or_default();
    let field = |name| lock.get(name).and_then(Value::as_str);
    if (field("apiVersion"), field("kind")) != (Some("imgpkg.carvel.dev/v1alpha1"), Some("ImagesLock")) {
        return Err(bad_lock("it is not an imgpkg.carvel.dev/v1alpha1 ImagesLock"));
    }
    let pinned = |entry: &Value| {
        let image = entry.get("image").and_then(Value::as_str).unwrap_or_default();
        let reference = Reference::parse(image).ok().filter(|reference| reference.digest.is_some());
        reference.ok_or_else(|| {
            bad_lock(format!("{:?} is not an image reference with a digest", super::without_login(image)))
        })
    };
    let references = match lock.get("images") {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Sequence(entries)) => entries.iter().map(|entry| pinned(&entry.value)).collect::<Result<_, _>>()?,
        Some(_) => return Err(bad_lock("images is not a list")),
    };
    Ok((lock, references))
}

fn bad_lock(why: impl ToString) -> Cause {
    Cause::Malformed(format!("{LOCK_PATH}: {}", one_line(&why.to_string())))
}
