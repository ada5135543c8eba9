//! What goes when a run has made its deletions: the objects themselves, what their Apps deployed, and what they own.

use std::collections::{HashMap, HashSet};

use davit_api::AssociatedResources;
use serde::Deserialize;
use serde_json::Value;

use super::decide::Live;
use crate::annotations::asks_to_stay;
use crate::api::{Api, Detail, Refusal};
use crate::hooks::{HOOK_OF, owner_name};
use crate::object::{Object, split_api_version};
use crate::policy::Policy;
use crate::render::Desired;
use crate::state::{Found, Search};
use crate::{Footprint, GroupKind, ObjectRef, Target, names};

/// Real chains of owners have three or four links.
const LONGEST_CHAIN: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Leaving {
    pub keys: HashSet<ObjectRef>,
    /// The Apps whose objects all go, by their label.
    pub apps: HashMap<String, Footprint>,
}

/// An object with several owners has the last of their fates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Goes,
    /// It stays, as part of this App.
    Own,
    /// It is someone else's, or is to be kept.
    Stays,
}

pub(crate) fn is_installer(key: &ObjectRef) -> bool {
    key.is(names::APP_KIND) || key.is(names::PACKAGE_INSTALL)
}

/// The label of the App that deployed `live`.
pub(crate) fn deployer<'a>(key: &ObjectRef, live: &'a Value) -> Option<&'a str> {
    live.label(names::APP).filter(|label| key.was_deployed(live, label))
}

impl Leaving {
    /// An App among `keys` that the account may not read is taken to leave its objects behind.
    pub(crate) async fn of(keys: HashSet<ObjectRef>, target: &Target) -> Self {
        let mut pending: Vec<ObjectRef> = keys.iter().filter(|key| is_installer(key)).cloned().collect();
        let mut leaving = Self { keys, apps: HashMap::new() };
        while let Some(key) = pending.pop() {
            let Some(footprint) = footprint_of(&key, target).await else { continue };
            if leaving.apps.insert(footprint.label_value.clone(), footprint.clone()).is_none() {
                let (group, kind) = names::CONFIG_MAP;
                leaving.keys.insert(ObjectRef::new(group, kind, &key.namespace, &format!("{}.app", key.name)));
                let installs =
                    |kind: &GroupKind| [names::APP_KIND, names::PACKAGE_INSTALL].contains(&(&kind.group, &kind.kind));
                let group_kinds = footprint.group_kinds.iter().filter(|kind| installs(kind)).cloned().collect();
                let inner = deployed(&Footprint { group_kinds, ..footprint }, target).await;
                pending.extend(inner.into_iter().filter(|found| !asks_to_stay(&found.live)).map(|found| found.key));
            }
        }
        leaving
    }
}

/// Lets the App take over what a child App that it prunes has, since the prune only comes after its own writes.
pub(super) async fn note_inheritance(
    desired: &mut [Desired],
    lives: &[Live],
    surplus: &[Found],
    target: &Target,
    policy: &Policy,
) {
    let owner = |live: &Live| live.found()?.label(names::APP).filter(|it| *it != policy.label_value).map(String::from);
    if lives.iter().all(|live| owner(live).is_none()) {
        return;
    }
    let pruned = surplus.iter().filter(|found| !asks_to_stay(&found.live)).map(|found| found.key.clone()).collect();
    let leaving = Leaving::of(pruned, target).await;
    for (object, live) in desired.iter_mut().zip(lives) {
        object.notes.inherited_from = owner(live).filter(|owner| leaving.apps.contains_key(owner));
    }
}

/// Where the objects are that deleting this App or install deletes in the same cluster.
async fn footprint_of(installer: &ObjectRef, target: &Target) -> Option<Footprint> {
    let key = ObjectRef::new(names::APP_KIND.0, names::APP_KIND.1, &installer.namespace, &installer.name);
    let resource = target.cluster.discovery().any_version(&key.group_kind()).await.ok()??;
    let app = Api::new(target.client.clone()).get(&resource, &key).await.ok()??;
    let goes = key == *installer || owners(&key, &app).iter().any(|owner| owner.key == *installer);
    let recorded = AssociatedResources::deserialize(&app["status"]["deploy"]["kapp"]["associatedResources"]).ok()?;
    Footprint::from_status(&recorded).filter(|_| goes && app["spec"]["noopDelete"] != true)
}

/// The metadata of an App's objects, as far as the account may list them.
pub(crate) async fn deployed(footprint: &Footprint, target: &Target) -> Vec<Found> {
    let api = Api::new(target.client.clone());
    let search =
        Search { cluster: &target.cluster, api: &api, footprint, detail: Detail::Metadata, by_namespace: false };
    let mut found = search.run().await.unwrap_or_default().found;
    found.retain(|found| found.key.was_deployed(&found.live, &footprint.label_value));
    found
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    /// With the namespace of the object that it owns, even if it has none itself.
    key: ObjectRef,
    uid: Option<String>,
}

pub(crate) fn owners(key: &ObjectRef, live: &Value) -> Vec<Owner> {
    let owner = |reference: &Value| Owner {
        key: ObjectRef::new(
            split_api_version(reference.api_version()).0,
            reference.kind(),
            &key.namespace,
            reference["name"].text(),
        ),
        uid: Some(reference["uid"].text().into()),
    };
    // A repository deletes its packages itself, and marks them with an annotation.
    let repository = live.annotation(names::REPOSITORY_REF).and_then(|name| name.split_once('/'));
    let (group, kind) = names::PACKAGE_REPOSITORY;
    let repository = repository
        .filter(|_| key.group == names::PACKAGE_GROUP)
        .map(|(namespace, name)| Owner { key: ObjectRef::new(group, kind, namespace, name), uid: None });
    live["metadata"]["ownerReferences"].items().iter().map(owner).chain(repository).collect()
}

/// Tells the fate of objects, reading each owner once.
pub(crate) struct Fates<'a> {
    pub leaving: &'a Leaving,
    pub target: &'a Target,
    /// The label of the App whose run this is.
    pub label_value: &'a str,
}

impl Fates<'_> {
    /// `None` if that depends on its owners.
    pub(crate) fn of(&self, key: &ObjectRef, live: &Value) -> Option<Fate> {
        let is_this_app = (&key.namespace, &key.name) == (&self.target.app.namespace, &self.target.app.name);
        // Another App needs its account for as long as its deletion lasts.
        if live.is_terminating() && (!is_installer(key) || is_this_app) {
            return Some(Fate::Goes);
        }
        let fate = match deployer(key, live) {
            Some(label) if self.leaving.apps.contains_key(label) => Fate::Goes,
            Some(label) if label != self.label_value => Fate::Stays,
            None if live.label(names::ORPHANED).is_some() && live.label(names::APP).is_none() => Fate::Stays,
            _ if self.leaving.keys.contains(key) => Fate::Goes,
            Some(_) => Fate::Own,
            // What the App's hooks left behind keeps no Namespace or CRD, unless it holds data.
            None if live.annotation(HOOK_OF) == Some(&owner_name(self.target)) && !key.is(names::CLAIM) => Fate::Goes,
            None => return None,
        };
        Some(if asks_to_stay(live) { Fate::Stays } else { fate })
    }

    /// The fate of an object that has these owners. `known` spares reading one again.
    pub(crate) async fn under(
        &self,
        owners: &[Owner],
        known: &mut HashMap<Owner, Fate>,
        depth: usize,
    ) -> Result<Fate, Refusal> {
        let mut last = if owners.is_empty() || depth > LONGEST_CHAIN { Fate::Stays } else { Fate::Goes };
        for owner in owners {
            if last == Fate::Stays {
                break;
            }
            let fate = match known.get(owner) {
                Some(fate) => *fate,
                None => {
                    // The garbage collector never ends a cycle of owners.
                    known.insert(owner.clone(), Fate::Stays);
                    let fate = match self.read(owner).await {
                        Err(refusal) if refusal.code == 403 => Fate::Stays,
                        Err(refusal) => return Err(refusal),
                        Ok(None) => Fate::Goes,
                        Ok(Some((key, live))) => match self.of(&key, &live) {
                            Some(fate) => fate,
                            None => Box::pin(self.under(&self::owners(&key, &live), known, depth + 1)).await?,
                        },
                    };
                    known.insert(owner.clone(), fate);
                    fate
                }
            };
            last = last.max(fate);
        }
        Ok(last)
    }

    async fn read(&self, Owner { key, uid }: &Owner) -> Result<Option<(ObjectRef, Value)>, Refusal> {
        let Some(resource) = self.target.cluster.discovery().any_version(&key.group_kind()).await? else {
            return Ok(None);
        };
        let namespace = if resource.namespaced { key.namespace.clone() } else { String::new() };
        let key = ObjectRef { namespace, ..key.clone() };
        let live = Api::new(self.target.client.clone()).get(&resource, &key).await?;
        Ok(live.filter(|live| uid.as_ref().is_none_or(|uid| uid == live.uid())).map(|live| (key, live)))
    }
}
