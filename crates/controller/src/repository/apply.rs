//! Writes a repository's changes, as the controller itself.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use futures::{StreamExt, TryStreamExt};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Value, json};

use super::claim::{Claim, Id, Kind};
use super::offers::{Offer, Offers};
use super::plan::{Action, Change, plan};
use crate::context::Context;
use crate::failure::{Failure, status_code};
use crate::names::Key;
use crate::queue::Cause;
use crate::store::{Store, Stored, post_params};

const WRITES_IN_FLIGHT: usize = 16;

/// Repositories of one namespace take turns, as each plans against what the others wrote.
#[derive(Default)]
pub(super) struct Turns([tokio::sync::Mutex<()>; 16]);

impl Turns {
    pub async fn take(&self, namespace: &str) -> tokio::sync::MutexGuard<'_, ()> {
        let mut hasher = DefaultHasher::new();
        namespace.hash(&mut hasher);
        self.0[hasher.finish() as usize % self.0.len()].lock().await
    }
}

/// Makes no request.
pub(super) fn changes(context: &Context, key: &Key, offers: &BTreeMap<Id, Offer>) -> Result<Vec<Change>, Failure> {
    let packages = context.packages.in_namespace(&key.namespace);
    let metadata = context.package_metadata.in_namespace(&key.namespace);
    let all = packages
        .iter()
        .map(|it| (Kind::Package, &it.metadata))
        .chain(metadata.iter().map(|it| (Kind::PackageMetadata, &it.metadata)));
    let claims = all.map(|(kind, metadata)| ((kind, metadata.name.clone().unwrap_or_default()), Claim::read(metadata)));
    let staying = context
        .repositories
        .in_namespace(&key.namespace)
        .into_iter()
        .filter(|it| it.metadata.deletion_timestamp.is_none());
    let rivals: BTreeSet<_> =
        staying.filter_map(|it| it.metadata.name.clone()).filter(|name| *name != key.name).collect();
    plan(&key.name, offers, &claims.collect(), &rivals)
}

/// Tries every write as a dry run first, so that one bad file applies nothing, and deletes last. Returns a log.
pub(super) async fn execute(
    context: &Context,
    key: &Key,
    offers: &Offers,
    changes: Vec<Change>,
) -> Result<String, Failure> {
    let (deletions, mut writes): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.action == Action::Delete);
    // Newest first, so that a waiting install does not deploy each older version on the way.
    writes.sort_by_cached_key(|change| {
        let version = offers.manifests.get(&change.id).and_then(|manifest| manifest["spec"]["version"].as_str());
        std::cmp::Reverse(version.and_then(davit_api::version::parse_tag))
    });
    let trials: Vec<_> = writes.iter().copied().filter(|change| matches!(change.action, Action::Write(_))).collect();
    for (batch, dry_run) in [(&trials, true), (&writes, false), (&deletions, false)] {
        let requests: Vec<_> = batch.iter().map(|change| send(context, key, offers, change, dry_run)).collect();
        futures::stream::iter(requests).buffer_unordered(WRITES_IN_FLIGHT).try_collect::<()>().await?;
    }
    let heirs = writes.iter().filter_map(|change| match &change.action {
        Action::Reassign(holders) if !offers.index.contains_key(&change.id) => holders.owner.as_ref(),
        _ => None,
    });
    // An heir with a lower revision has its own content to write.
    for heir in heirs.collect::<BTreeSet<_>>() {
        context.repository_queue.wake(&Key::new(&key.namespace, heir), Cause::Drift);
    }
    Ok(format!("{} offered, {} written, {} deleted\n", offers.index.len(), trials.len(), deletions.len()))
}

async fn send(context: &Context, key: &Key, offers: &Offers, change: &Change, dry_run: bool) -> Result<(), Failure> {
    let (manifest, (kind, name)) = (offers.manifests.get(&change.id), &change.id);
    let sent = match kind {
        Kind::Package => send_as(&context.packages, &key.namespace, change, manifest, dry_run).await,
        Kind::PackageMetadata => send_as(&context.package_metadata, &key.namespace, change, manifest, dry_run).await,
    };
    sent.map_err(|error| match offers.index.get(&change.id) {
        Some(offer) => Failure::request(format!("write {kind:?} {name}"), &error).during(&offer.file),
        None => Failure::request(format!("remove {kind:?} {name}"), &error),
    })
}

async fn send_as<K: Stored>(
    store: &Store<K>,
    namespace: &str,
    Change { id: (_, name), resource_version, action }: &Change,
    manifest: Option<&Value>,
    dry_run: bool,
) -> Result<(), kube::Error> {
    let api = store.api(namespace);
    let written = match action {
        Action::Write(holders) => {
            let mut object = K::deserialize(manifest.unwrap_or(&Value::Null)).map_err(kube::Error::SerdeError)?;
            object.meta_mut().resource_version.clone_from(resource_version);
            let annotations = object.meta_mut().annotations.get_or_insert_default();
            for (annotation, value) in holders.annotations(namespace) {
                annotations.remove(annotation);
                annotations.extend(value.map(|value| (annotation.to_owned(), value)));
            }
            let params = PostParams { dry_run, ..post_params() };
            match resource_version {
                Some(_) => api.replace(name, &params, &object).await?,
                None => api.create(&params, &object).await?,
            }
        }
        Action::Reassign(holders) => {
            let metadata = json!({"resourceVersion": resource_version, "annotations": holders.annotations(namespace)});
            api.patch(name, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))).await?
        }
        Action::Delete => {
            let (stored, resource_version) = (store.get(&Key::new(namespace, name)), resource_version.clone());
            match api
                .delete(name, &DeleteParams::default().preconditions(Preconditions { resource_version, uid: None }))
                .await
            {
                Err(error) if status_code(&error) != Some(404) => return Err(error),
                _ => stored.into_iter().for_each(|object| store.deleted(&*object)),
            }
            return Ok(());
        }
    };
    if !dry_run {
        store.observed(written);
    }
    Ok(())
}
