//! Reads what a plan needs to know, and no more: an object that a watch vouches for is not read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::decide::{Live, is_in_play};
use super::work::selects;
use crate::annotations::{Role, UpdateStrategy};
use crate::api::{Api, Detail, Resource};
use crate::cluster::{JobHint, Mirror, Subject, Tracker};
use crate::fields::Stamp;
use crate::object::Object;
use crate::policy::Policy;
use crate::render::versioned::Versions;
use crate::render::{Desired, Render, Resources};
use crate::state::{Arrival, Entry, Found, Inventory, Search, StateMap};
use crate::{Chart, Cluster, Error, Footprint, GroupKind, Mode, ObjectRef, Target, handover, names};

/// How the cluster serves each kind in the render. Kinds that it does not serve are left out.
pub(super) async fn resources(cluster: &Cluster, render: &Render, chart: Option<&Chart>) -> Result<Resources, Error> {
    let mut resources = chart.map(Chart::defined_resources).unwrap_or_default();
    resources.extend(render.defined_resources());
    let used: BTreeSet<_> = render.objects.iter().map(|object| (object.api_version(), object.kind())).collect();
    let mut lookups = Vec::new();
    for (api_version, kind) in used {
        let name = (api_version.to_owned(), kind.to_owned());
        if !resources.contains_key(&name) {
            lookups.push(async move {
                let found = cluster.discovery().awaited_resource(api_version, kind).await;
                let found =
                    found.map_err(|refusal| refusal.during(format!("look up the kind {kind} in {api_version}")))?;
                Ok::<_, Error>(found.map(|resource| (name, resource)))
            });
        }
    }
    let found: Vec<_> = stream::iter(lookups).buffered(10).try_collect().await?;
    resources.extend(found.into_iter().flatten());
    Ok(resources)
}

pub(super) struct Survey<'a> {
    target: &'a Target,
    policy: &'a Policy,
    api: Api,
    pub inventory: Inventory,
    /// The App has never begun to deploy.
    is_first: bool,
    /// The inventory was made from labels just now.
    rebuilt: bool,
    /// Everything read so far; `None` for what was not there.
    pub read: HashMap<ObjectRef, Option<Value>>,
    /// Objects that carry the App's label though it did not deploy them.
    strays: Vec<Found>,
    /// The kinds whose CRDs are new or changed.
    arriving_kinds: HashSet<GroupKind>,
    pub warnings: Vec<String>,
}

impl<'a> Survey<'a> {
    pub(super) async fn begin(
        target: &'a Target,
        policy: &'a Policy,
        state: &StateMap,
        desired: &[Desired],
    ) -> Result<Self, Error> {
        let mut survey = Self {
            target,
            policy,
            api: Api::new(target.client.clone()),
            inventory: state.inventory.clone().unwrap_or_default(),
            is_first: state.footprint(target).is_none(),
            rebuilt: false,
            read: HashMap::new(),
            strays: Vec::new(),
            arriving_kinds: HashSet::new(),
            warnings: Vec::new(),
        };
        if let Some(recorded) = state.footprint(target)
            && (state.inventory.is_none() || policy.options.apply_ignored)
        {
            survey.rebuilt = state.inventory.is_none();
            survey.scan(&recorded, state, desired).await?;
        }
        Ok(survey)
    }

    async fn scan(&mut self, recorded: &Footprint, state: &StateMap, desired: &[Desired]) -> Result<(), Error> {
        let (cluster, options) = (&self.target.cluster, &self.policy.options);
        let mut footprint = Footprint::of(&recorded.label_value, desired.iter().map(|object| &object.key));
        footprint.namespaces.push(self.target.state_namespace.clone());
        if state.lacks_kinds() {
            footprint
                .group_kinds
                .extend(cluster.discovery().all_kinds().await.map_err(|r| r.during("list the kinds"))?);
        }
        footprint.widen(recorded);
        let by_namespace = options.list_by_namespace;
        let scan = Search { cluster, api: &self.api, footprint: &footprint, detail: Detail::Whole, by_namespace }
            .run()
            .await?;
        scan.require(&recorded.group_kinds, options.ignore_failing_apis)?;
        let versions: HashSet<_> =
            desired.iter().map(|object| (object.body.api_version(), object.body.kind())).collect();
        for found in scan.found {
            if !found.key.was_deployed(&found.live, &recorded.label_value) {
                self.strays.push(found);
                continue;
            }
            let forgotten = Entry { arrival: Some(Arrival::Forgotten), ..Entry::default() };
            self.inventory.entry(found.key.clone()).or_insert(forgotten);
            if versions.contains(&(found.live.api_version(), found.live.kind())) {
                self.read.insert(found.key, Some(found.live));
            }
        }
        Ok(())
    }

    async fn fetch(&mut self, wanted: Vec<(&Resource, &ObjectRef)>) -> Result<(), Error> {
        let (api, mut reads) = (&self.api, Vec::new());
        for (resource, key) in wanted {
            if !self.read.contains_key(key) {
                reads.push(async move { Ok::<_, Error>((key.clone(), api.read(resource, key).await?)) });
            }
        }
        let read: Vec<_> = stream::iter(reads).buffered(self.policy.options.read_concurrency).try_collect().await?;
        self.read.extend(read);
        Ok(())
    }

    pub(super) async fn read_versions(&mut self, desired: &[Desired]) -> Result<(), Error> {
        let versions = Versions::of(desired, &self.inventory);
        let mut wanted = Vec::new();
        for object in desired {
            wanted.extend(
                versions
                    .to_read(object, &self.inventory, self.policy.mode)
                    .into_iter()
                    .map(|key| (&*object.resource, key)),
            );
        }
        self.fetch(wanted).await?;
        // Versions that kapp made are never applied again, so this is the only time they get a stamp.
        for (key, live) in &self.read {
            if let (Some(entry), Some(live)) = (self.inventory.get_mut(key), live)
                && entry.stamp.is_unknown()
                && live.has_annotation(names::VERSIONED)
                && key.was_deployed(live, &self.policy.label_value)
                && self.policy.mode.is_full()
            {
                entry.stamp = Stamp::of(live);
            }
        }
        Ok(())
    }

    /// A field that the old CRD did not know may be known to the new one.
    fn reconsider_trimmed(&mut self, desired: &[Desired]) {
        let changed = |crd: &&Desired| {
            crd.key.is(names::CRD) && self.inventory.get(&crd.key).is_none_or(|e| e.digest != crd.digest)
        };
        let kinds: HashSet<_> =
            desired.iter().filter(changed).map(|crd| super::crd_safety::kind_of(&crd.body)).collect();
        self.reconsider_kinds(&kinds);
    }

    /// As [`Self::reconsider_trimmed`], for the kinds in a chart's `crds/`.
    pub(super) fn reconsider_kinds(&mut self, kinds: &HashSet<GroupKind>) {
        self.arriving_kinds.extend(kinds.iter().cloned());
        for (key, entry) in self.inventory.iter_mut().filter(|(_, entry)| !entry.trimmed.is_empty()) {
            if kinds.contains(&key.group_kind()) {
                entry.digest = 0;
            }
        }
    }

    /// Has the watches follow each object that was deployed before. This comes before any read, so that no change
    /// falls between the two.
    async fn follow(&self, desired: &[Desired], tracker: &Tracker) -> Vec<Option<Arc<Mirror>>> {
        let cluster = &self.target.cluster;
        let followed = |object: &Desired| {
            self.policy.options.watches_drift()
                && self.policy.mode != Mode::Preview
                && object.notes.role == Role::Deployed
                && self.policy.options.filter.admits(&object.key)
                && self.inventory.existed(&object.key)
        };
        let scope = |object: &Desired| (Arc::as_ptr(&object.resource) as usize, object.key.namespace.clone());
        let mut starts = HashMap::new();
        for object in desired {
            if followed(object) {
                starts
                    .entry(scope(object))
                    .or_insert_with(|| cluster.mirror(Subject::Deployed, &object.resource, &object.key.namespace));
            }
        }
        let (scopes, starts): (Vec<_>, Vec<_>) = starts.into_iter().unzip();
        let mirrors: HashMap<_, _> = scopes.into_iter().zip(join_all(starts).await).collect();
        let follow = |object: &Desired| {
            let (mirror, entry) =
                (mirrors.get(&scope(object)).filter(|_| followed(object))?, self.inventory.get(&object.key)?);
            tracker.claim(object.key.id(), mirror, entry.stamp, self.policy.interest(object, entry));
            Some(mirror.clone())
        };
        desired.iter().map(follow).collect()
    }

    fn needs_read(&self, object: &Desired, tracker: &Tracker) -> bool {
        let (entry, standing) = (self.inventory.get(&object.key), tracker.standing(object.key.id()));
        let (Some(entry), Some(standing)) = (entry, standing) else { return true };
        let vouched =
            standing.as_expected && standing.stamp == entry.stamp && !entry.stamp.is_unknown() && !entry.leaving;
        let timed = object.notes.nonce || object.notes.renew_after.is_some();
        let unsettled = entry.digest != object.digest || timed || standing.interest.awaited && !standing.ready;
        !vouched || self.policy.options.filter.uses_age() || self.policy.mode.is_full() && unsettled
    }

    /// A first install tries to create what no App has. That fails where the object exists, and the write then reads it
    /// and adopts it. Nothing else may depend on knowing sooner: no check, no diff that was asked for, no rollback.
    fn may_create_unread(&self) -> bool {
        let options = &self.policy.options;
        let must_know = options.diff_run || options.diff_changes || options.filter.uses_age();
        self.is_first && self.policy.mode == Mode::Sync && !must_know && options.adopted.is_none()
    }

    /// The writes would start these watches anyway. Started now, they tell what no App has, which spares reading it.
    async fn watch_ahead(&self, desired: &[Desired]) {
        let options = &self.policy.options;
        if !(self.may_create_unread() && options.check_existing && options.watches_drift()) {
            return;
        }
        // Nothing can be watched of a kind whose CRD is yet to be written.
        let is_served = |object: &Desired| !self.arriving_kinds.contains(&object.key.group_kind());
        let mut kinds = HashMap::new();
        for object in desired.iter().filter(|it| it.notes.role == Role::Deployed && is_in_play(it, self.policy)) {
            kinds.entry(Arc::as_ptr(&object.resource) as usize).or_insert(object);
        }
        let served = kinds.into_values().filter(|object| is_served(object));
        let starts: Vec<_> = served.map(|it| self.target.cluster.mirror(Subject::Deployed, &it.resource, "")).collect();
        join_all(starts).await;
    }

    /// `services` are those that select by the App's label.
    fn is_taken_for_missing(&self, object: &Desired, services: &[&Desired]) -> bool {
        if !self.policy.options.check_existing {
            return !self.inventory.contains_key(&object.key);
        }
        let is_plain = object.notes.update == UpdateStrategy::Update && !object.versioned && !object.key.is(names::CRD);
        // A workload that another App left decides what its Service can select.
        let is_selected = || {
            names::WORKLOADS.iter().any(|kind| object.key.is(*kind))
                && services.iter().any(|service| selects(service, object))
        };
        self.may_create_unread()
            && is_plain
            && self.target.cluster.is_unclaimed(&object.resource, object.key.id())
            && !is_selected()
    }

    /// What there is of each desired object.
    pub(super) async fn lives(&mut self, desired: &[Desired], tracker: &Tracker) -> Result<Vec<Live>, Error> {
        if self.policy.mode.is_full() {
            self.reconsider_trimmed(desired);
        }
        let mirrors = self.follow(desired, tracker).await;
        self.watch_ahead(desired).await;
        let is_scoped =
            |it: &&Desired| it.key.is(names::SERVICE) && it.body["spec"]["selector"][names::APP].is_string();
        let services: Vec<_> = desired.iter().filter(is_scoped).collect();
        let mut wanted = Vec::new();
        for object in desired {
            if !is_in_play(object, self.policy) {
                continue;
            } else if object.notes.role == Role::Awaited {
                wanted.push((&*object.resource, &object.key));
            } else if self.is_taken_for_missing(object, &services) {
                self.read.insert(object.key.clone(), None);
            } else if self.needs_read(object, tracker) {
                wanted.push((&*object.resource, &object.key));
            }
        }
        self.fetch(wanted).await?;
        let live = |(object, mirror): (&Desired, Option<Arc<Mirror>>)| match self.read.remove(&object.key) {
            None => Live::Unread,
            Some(Some(live)) => Live::Found(live),
            Some(None) => {
                let job = mirror.map_or(JobHint::Unknown, |mirror| mirror.job_hint(object.key.id()));
                Live::Missing { job, lost: self.rebuilt }
            }
        };
        Ok(desired.iter().zip(mirrors).map(live).collect())
    }

    /// The App's objects that are no longer `wanted`. Entries for objects that are gone, or no longer the App's,
    /// leave the inventory.
    pub(super) async fn surplus(&mut self, wanted: &HashSet<&ObjectRef>) -> Result<Vec<Found>, Error> {
        let (policy, cluster) = (self.policy, &self.target.cluster);
        let options = &policy.options;
        if policy.mode == Mode::Repair {
            return Ok(Vec::new());
        }
        let unwanted = |key: &ObjectRef| options.prune && !wanted.contains(key) && options.filter.admits(key);
        // The good render's options say nothing about what another render added.
        let to_undo = |key: &ObjectRef, inventory: &Inventory| {
            policy.mode == Mode::Rollback && inventory.is_unproven(key) && !wanted.contains(key)
        };
        let keys = self.inventory.keys().filter(|key| unwanted(key) || to_undo(key, &self.inventory));
        let mut keys: Vec<ObjectRef> = keys.cloned().collect();
        let kinds: BTreeSet<GroupKind> = keys.iter().map(ObjectRef::group_kind).collect();
        let mut lookups = Vec::new();
        for kind in &kinds {
            lookups.push(async move {
                match cluster.discovery().any_version(kind).await {
                    Ok(resource) => Ok(Some((kind.clone(), resource))),
                    Err(refusal) if refusal.code == 503 && options.ignore_failing_apis => Ok(None),
                    Err(refusal) => Err(refusal.during(format!("look up the kind {}, in order to prune", kind.kind))),
                }
            });
        }
        let resources: HashMap<_, _> = try_join_all(lookups).await?.into_iter().flatten().collect();
        for kind in kinds.iter().filter(|kind| !resources.contains_key(kind)) {
            self.warnings
                .push(format!("objects of kind {} were not pruned, since their API is unavailable", kind.kind));
        }
        keys.retain(|key| resources.contains_key(&key.group_kind()));
        let resource_of = |key: &ObjectRef| resources.get(&key.group_kind()).and_then(Option::as_ref);
        let reads = keys.iter().filter_map(|key| Some((&**resource_of(key)?, key))).collect();
        self.fetch(reads).await?;

        let mut surplus = Vec::new();
        for key in keys {
            match (resource_of(&key).cloned(), self.read.remove(&key).flatten()) {
                (Some(resource), Some(live)) if handover::concerns(&key, &live, &policy.label_value) => {
                    surplus.push(Found { key, resource, live });
                }
                _ => _ = self.inventory.remove(&key),
            }
        }
        if let Some(release) = &options.adopted {
            let left = crate::helm_release::leftovers(release, wanted, self.target).await?;
            surplus.extend(left.into_iter().filter(|found| unwanted(&found.key)));
        }
        if options.apply_ignored {
            surplus.extend(self.strays.drain(..).filter(|stray| unwanted(&stray.key)));
        }
        surplus.retain(|found| {
            to_undo(&found.key, &self.inventory) || options.filter.admits_age(Some(&found.live), policy.now)
        });
        Ok(surplus)
    }
}
