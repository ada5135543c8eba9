//! Writes a repository's changes, as the controller itself.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use davit_model::schedule::Cause;
use davit_model::{Failure, status_code};
use davit_runtime::{Key, Store, Stored, post_params};
use futures::{StreamExt, TryStreamExt};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};

use super::claim::{Claim, Id, Kind};
use super::faults::Fault;
use super::offers::{Offer, Offers};
use super::plan::{Action, Change, Plan, plan};
use crate::context::Context;

const WRITES_IN_FLIGHT: usize = 16;

/// Repositories of one namespace take turns, as each plans against what the others wrote.
#[derive(Default)]
pub(super) struct NamespaceLocks([tokio::sync::Mutex<()>; 16]);

impl NamespaceLocks {
    pub async fn take(&self, namespace: &str) -> tokio::sync::MutexGuard<'_, ()> {
        let mut hasher = DefaultHasher::new();
        namespace.hash(&mut hasher);
        self.0[hasher.finish() as usize % self.0.len()].lock().await
    }
}

/// Makes no request.
pub(super) fn changes(context: &Context, key: &Key, offers: &BTreeMap<Id, Offer>, faults: &[Fault]) -> Plan {
    let packages = context.packages.in_namespace(&key.namespace);
    let metadata = context.package_metadata.in_namespace(&key.namespace);
    let all = packages
        .iter()
        .map(|it| (Kind::Package, &it.metadata, Some(&it.spec.ref_name)))
        .chain(metadata.iter().map(|it| (Kind::PackageMetadata, &it.metadata, None)));
    let claims = all.map(|(kind, metadata, ref_name)| {
        let name = metadata.name.clone().unwrap_or_default();
        let claim = Claim::read(metadata, ref_name.unwrap_or(&name));
        ((kind, name), claim)
    });
    let staying = context
        .repositories
        .in_namespace(&key.namespace)
        .into_iter()
        .filter(|it| it.metadata.deletion_timestamp.is_none());
    let rivals: BTreeSet<_> =
        staying.filter_map(|it| it.metadata.name.clone()).filter(|name| *name != key.name).collect();
    plan(&key.name, offers, faults, &claims.collect(), &rivals)
}

/// What a sync did.
pub(super) struct Applied {
    pub log: String,
    /// All that it could not sync.
    pub faults: Vec<Fault>,
}

/// Writes what is offered, and goes on past what the server refuses. It then lets go of the rest, but for what a
/// refused object may stand for.
pub(super) async fn execute(context: &Context, key: &Key, offers: &Offers) -> Result<Applied, Failure> {
    let Plan { changes: mut writes, conflicts } = changes(context, key, &offers.index, &offers.faults);
    writes.retain(|change| offers.index.contains_key(&change.id));
    // Newest first, so that a waiting install does not deploy each older version on the way.
    writes.sort_by_cached_key(|change| {
        let version = offers.manifests.get(&change.id).and_then(|manifest| manifest["spec"]["version"].as_str());
        std::cmp::Reverse(version.and_then(davit_api::version::parse_tag))
    });
    let refused = send_all(context, key, offers, &writes).await?;
    let written =
        writes.iter().filter(|it| matches!(it.action, Action::Write(_))).count().saturating_sub(refused.len());
    let faults = [offers.faults.clone(), conflicts, refused].concat();

    let mut leaving = changes(context, key, &offers.index, &faults).changes;
    leaving.retain(|change| !offers.index.contains_key(&change.id));
    send_all(context, key, offers, &leaving).await?;
    let heirs = leaving.iter().filter_map(|change| match &change.action {
        Action::Reassign(holders) => holders.owner.as_ref(),
        _ => None,
    });
    // An heir with a lower revision has its own content to write.
    for heir in heirs.collect::<BTreeSet<_>>() {
        context.repository_queue.wake(&Key::new(&key.namespace, heir), Cause::Drift);
    }
    let deleted = leaving.iter().filter(|change| change.action == Action::Delete).count();
    Ok(Applied { log: format!("{} offered, {written} written, {deleted} deleted\n", offers.index.len()), faults })
}

/// Returns the offers that were refused.
async fn send_all(context: &Context, key: &Key, offers: &Offers, changes: &[Change]) -> Result<Vec<Fault>, Failure> {
    let requests: Vec<_> = changes.iter().map(|change| send(context, key, offers, change)).collect();
    let refused: Vec<_> = futures::stream::iter(requests).buffered(WRITES_IN_FLIGHT).try_collect().await?;
    Ok(refused.into_iter().flatten().collect())
}

async fn send(context: &Context, key: &Key, offers: &Offers, change: &Change) -> Result<Option<Fault>, Failure> {
    let (manifest, (kind, name)) = (offers.manifests.get(&change.id), &change.id);
    let sent = match kind {
        Kind::Package => send_as(&context.packages, &key.namespace, change, manifest).await,
        Kind::PackageMetadata => send_as(&context.package_metadata, &key.namespace, change, manifest).await,
    };
    let Err(error) = sent else { return Ok(None) };
    let Some(offer) = offers.index.get(&change.id) else {
        return Err(Failure::request(format!("remove {kind:?} {name}"), &error));
    };
    let action = format!("write {kind:?} {name}");
    let mut failure = Failure::request(&action, &error);
    // An object that is too large for etcd, or that breaks a webhook, gets a 500.
    let status = match &error {
        kube::Error::Api(status) if matches!(status.code, 400 | 403 | 409 | 413 | 422 | 500) => status,
        _ => return Err(failure.during(&offer.file)),
    };
    if offers.are_secret {
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let fields: String = causes.filter(|it| !it.field.is_empty()).map(|it| format!("; see {}", it.field)).collect();
        failure.message = format!("cannot {action}: the server refused it with status {}{fields}", status.code);
    }
    Ok(Some(Fault {
        failure: failure.during(&offer.file),
        id: Some(change.id.clone()),
        ref_name: offer.ref_name.clone(),
    }))
}

async fn send_as<K: Stored>(
    store: &Store<K>,
    namespace: &str,
    Change { id: (_, name), resource_version, action }: &Change,
    manifest: Option<&Value>,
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
            let params = post_params();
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
    store.observed(written);
    Ok(())
}
