//! What a chart's CRDs and hooks add to a plan.

use std::collections::HashSet;

use davit_model::hook::{self, Moment};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::crds::{self, CrdWrite};
use super::existing::is_deleted_by_policy;
use super::placed::Placed;
use super::{owner_name, secrets_among};
use crate::api::{Api, Refusal, Terms};
use crate::fields::project_with_defaults;
use crate::object::Object;
use crate::plan::crd_safety::kind_of;
use crate::plan::diff::Shown;
use crate::plan::rollback::holds_data;
use crate::plan::step::{Disposal, Removal};
use crate::policy::Policy;
use crate::render::{Resources, defined_by};
use crate::{Error, GroupKind, Mode, ObjectRef, OnDrift, Target, names};

/// What a chart gives beside its ordinary objects.
#[derive(Clone, Debug, Default)]
pub struct Chart {
    pub crds: Vec<Value>,
    pub hooks: Vec<Value>,
    /// A deploy of this render has succeeded before, so its CRDs are only made where they are missing.
    pub is_proven: bool,
}

/// Empty where the render is no chart's.
#[derive(Default)]
pub(crate) struct ChartWork {
    pub writes: Vec<CrdWrite>,
    pub warnings: Vec<String>,
    /// The kinds that this change may define or redefine, ahead of the ordinary objects.
    pub arriving_kinds: HashSet<GroupKind>,
    /// What hooks may make ahead of them.
    pub early_hooks: Vec<ObjectRef>,
    /// The Secrets among the hooks.
    pub secrets: Vec<Value>,
    crds: Vec<ObjectRef>,
}

impl Chart {
    fn early_hooks(&self) -> impl Iterator<Item = &Value> {
        self.hooks.iter().filter(|it| hook::events(it).into_iter().flatten().any(|event| event.is_before()))
    }

    /// The kinds that are there before the first ordinary object is applied.
    pub(crate) fn defined_resources(&self) -> Resources {
        defined_by(self.crds.iter().chain(self.early_hooks()))
    }

    /// A chart may consist of CRDs or hooks alone.
    pub(crate) fn is_empty(&self) -> bool {
        self.crds.is_empty() && self.hooks.is_empty()
    }

    pub(crate) async fn survey(self, target: &Target, policy: &Policy) -> Result<ChartWork, Error> {
        let upgrades = !self.is_proven && matches!(policy.mode, Mode::Sync | Mode::Preview);
        let mut work = ChartWork { secrets: secrets_among(self.hooks.iter()), ..ChartWork::default() };
        if upgrades {
            let definitions = self.crds.iter().chain(self.early_hooks()).filter(|it| it.is(names::CRD));
            work.arriving_kinds = definitions.map(kind_of).collect();
            work.early_hooks = self.early_hooks().map(ObjectRef::of).collect();
        }
        if policy.mode == Mode::Repair && policy.options.on_drift != OnDrift::Repair {
            return Ok(work);
        }
        let (defined, mut placed) = (self.defined_resources(), Vec::<Placed>::new());
        for body in self.crds {
            let resource = match defined.get(&(body.api_version().to_owned(), body.kind().to_owned())) {
                Some(resource) => resource.clone(),
                None => super::placed::resource_of(&body, target).await?,
            };
            let mut crd = Placed::new(body, resource, target, policy)?;
            crds::mark(&mut crd, &owner_name(target));
            // Several subcharts can bring one CRD.
            if placed.iter().all(|earlier| earlier.key != crd.key) {
                placed.push(crd);
            }
        }
        work.crds = placed.iter().map(|crd| crd.key.clone()).collect();
        placed.retain(|crd| policy.options.filter.admits(&crd.key));
        let api = Api::new(target.client.clone());
        let looks: Vec<_> = placed.into_iter().map(|crd| look(crd, upgrades, &api)).collect();
        let found: Vec<_> = stream::iter(looks).buffered(policy.options.read_concurrency).try_collect().await?;
        for write in found.into_iter().flatten() {
            let live = write.live.as_ref().filter(|live| !live.is_terminating());
            match live.map(|live| crds::reason_to_leave(&write.crd, live, policy)).transpose()?.flatten() {
                Some(why) => work.warnings.push(format!("{} stays as it is, since {why}", write.crd.key)),
                None => work.writes.push(write),
            }
        }
        Ok(work)
    }
}

/// `None` if there is nothing to write. A CRD can be very large, so it is read whole only if it may have to change.
async fn look(crd: Placed, upgrades: bool, api: &Api) -> Result<Option<CrdWrite>, Error> {
    let metadata = api.get_metadata(&crd.resource, &crd.key).await;
    let live = match metadata.map_err(|refusal| refusal.during(format!("read {}", crd.key)))? {
        Some(live) if live.is_terminating() => upgrades.then_some(Some(live)),
        Some(live) if !upgrades || crds::is_current(&crd, &live) => None,
        Some(_) => Some(api.read(&crd.resource, &crd.key).await?),
        None => Some(None),
    };
    Ok(live.map(|live| CrdWrite { crd, live }))
}

impl ChartWork {
    /// Release 0.1.0 and kapp-controller deployed CRDs and hooks as ordinary objects. They leave the inventory, and
    /// only a hook that Helm would have deleted is deleted.
    pub(crate) fn spare(&self, removals: Vec<&mut Removal>) {
        for removal in removals {
            let live = &removal.found.live;
            if self.crds.contains(&removal.found.key) {
                removal.orphan("it is from the chart's crds/");
            } else if hook::is_hook(live) && (!is_deleted_by_policy(live, Moment::Succeeded) || holds_data(live)) {
                removal.orphan("it is a hook that stays");
            }
        }
    }

    /// The changes, for a diff.
    pub(crate) fn shown(&self) -> impl Iterator<Item = Shown> {
        self.writes.iter().map(|write| {
            let live = write.live.as_ref().filter(|live| !live.is_terminating());
            Shown::upsert(&write.crd.key, write.verb(), live, write.crd.body.clone())
        })
    }

    /// Has the server try the writes. Each change comes with whether it could.
    pub(crate) async fn rehearse(
        &self,
        api: &Api,
        cannot_try: impl Fn(&Refusal) -> bool,
    ) -> Result<Vec<(Shown, bool)>, Error> {
        let mut trials = Vec::new();
        for (write, planned) in self.writes.iter().zip(self.shown()) {
            let Placed { key, resource, body } = &write.crd;
            match (api.apply(resource, key, body, Terms::DRY_RUN).await, &write.live) {
                (Ok(reply), Some(live)) if !live.is_terminating() => {
                    let [old, new] = [live, &reply.body].map(|side| content(project_with_defaults(side, body), side));
                    trials.extend((old != new).then_some((Shown { old, new, ..planned }, true)));
                }
                (Ok(_), _) => trials.push((planned, true)),
                (Err(refusal), _) if refusal.code == 404 || cannot_try(&refusal) => trials.push((planned, false)),
                (Err(refusal), _) => return Err(refusal.during(format!("{} {key}", write.verb()))),
            }
        }
        Ok(trials)
    }
}

/// Without davit's own marks, and with the whole of a CRD's spec, which is replaced as one.
fn content(mut projected: Value, whole: &Value) -> Value {
    if let Some(annotations) = projected.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !key.starts_with("davit.dev/crd-"));
        if annotations.is_empty() {
            crate::object::take(&mut projected, crate::object::METADATA, "annotations");
        }
    }
    if whole.is(names::CRD) {
        crate::object::set(&mut projected, &[], "spec", whole["spec"].clone());
    }
    projected
}

/// Whether one of `removals` deletes an ordinary object.
pub(crate) fn prunes(removals: Vec<&mut Removal>) -> bool {
    removals.iter().any(|it| it.disposal == Disposal::Delete && !hook::is_hook(&it.found.live))
}
