//! Deletes an App's objects, going by its state alone.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use crate::api::{Api, Detail};
use crate::object::Object;
use crate::plan::step::{self, Disposal, Removal, Step};
use crate::plan::{diff, keep};
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::run::{Ledger, Run};
use crate::state::{Found, Inventory, Search, StateMap};
use crate::{
    Error, Footprint, GroupKind, ObjectRef, Options, Outcome, PlannedRemoval, Progress, Target, handover, names,
};

/// With more namespaces than this, one list of the whole cluster is cheaper than one for each.
const FEW_NAMESPACES: usize = 8;

/// Deletes what the App deployed, waits until it is gone, then deletes the App's state. An App that never deployed
/// costs one read. Drop the future to cancel it; `slots` and `progress` are as for [`Plan::execute`](crate::Plan::execute).
///
/// Under `--diff-run=true` nothing is deleted. Under a `--filter` option that leaves objects, the state stays too.
pub async fn delete(
    target: &Target,
    options: &Options,
    slots: Arc<Semaphore>,
    progress: watch::Sender<Progress>,
) -> Result<Outcome, Error> {
    target.cluster.forget(&target.app);
    target.cluster.unanswered().until_none(&target.app).await;
    let state = StateMap::load_for_deletion(target).await?;
    let Some(footprint) = state.footprint(target) else { return Ok(Outcome::default()) };
    let policy = Arc::new(Policy::without_render(options, &state.label_value));

    let (removals, complete) = plan(target, &state, &footprint, &policy).await?;
    let (mut own, mut awaited, mut home) = (Vec::new(), Vec::new(), Vec::new());
    for mut removal in removals {
        let found = &mut removal.found;
        let phase = if found.key.is(names::NAMESPACE) && found.key.name == target.state_namespace {
            // It holds the App, which cannot go until this returns.
            crate::object::set(&mut found.live, crate::object::ANNOTATIONS, names::DISABLE_WAIT, "");
            &mut home
        } else if removal.disposal == Disposal::Await {
            &mut awaited
        } else {
            &mut own
        };
        phase.push(Step::Remove(removal));
    }

    let home_at = own.len();
    own.append(&mut home);

    let inventory = state.inventory.clone().unwrap_or_default();
    // A write that a crash cut off may still be on its way.
    let unconfirmed = inventory.keys().any(|key| !inventory.existed(key));
    let redactor = Arc::new(Redactor::new(&options.secrecy, []));
    let diff = options.diff_changes.then(|| diff::render(&own, &inventory, &policy, &redactor));
    let tracker = target.cluster.tracker(&target.app);
    target.cluster.forget(&target.app);
    let run = Run::new(target.clone(), tracker, policy.clone(), redactor, slots, Ledger::new(progress, inventory), &[]);
    run.announce(&own, diff.as_deref());
    if options.diff_run {
        return Ok(run.ledger.finish(&policy.label_value));
    }
    let home = own.split_off(home_at);
    drive(&run, own).await?;
    drive(&run, awaited).await?;
    if complete && unconfirmed {
        let mut late = survey(target, &state, &footprint, &policy).await?;
        late.retain(|removal| home.iter().all(|step| *step.key() != removal.found.key));
        keep::guard(late.iter_mut().collect(), &[], target, &policy).await;
        drive(&run, late.into_iter().map(Step::Remove).collect()).await?;
    }
    if complete {
        crate::helm_release::delete_records(&state, target).await?;
        state.delete(&run.api).await?;
    }
    drive(&run, home).await?;
    Ok(run.ledger.finish(&policy.label_value))
}

/// What [`delete`] would do now. It changes nothing.
pub async fn preview_deletion(target: &Target, options: &Options) -> Result<Vec<PlannedRemoval>, Error> {
    let state = StateMap::load_for_deletion(target).await?;
    let Some(footprint) = state.footprint(target) else { return Ok(Vec::new()) };
    let policy = Policy::without_render(&Options { diff_run: true, ..options.clone() }, &state.label_value);
    let (removals, _) = plan(target, &state, &footprint, &policy).await?;
    let planned = |removal: Removal| match removal.disposal {
        Disposal::Delete => Some(PlannedRemoval::Delete(removal.found.key)),
        Disposal::Orphan => removal.as_orphan().map(PlannedRemoval::Orphan),
        Disposal::Await | Disposal::HandedOver => None,
    };
    Ok(removals.into_iter().filter_map(planned).collect())
}

/// Also tells whether the options leave no object out.
async fn plan(
    target: &Target,
    state: &StateMap,
    footprint: &Footprint,
    policy: &Policy,
) -> Result<(Vec<Removal>, bool), Error> {
    let (mut removals, filter) = (survey(target, state, footprint, policy).await?, &policy.options.filter);
    let admitted = |removal: &Removal| {
        filter.admits(&removal.found.key) && filter.admits_age(Some(&removal.found.live), policy.now)
    };
    let complete = removals.iter().all(admitted);
    removals.retain(admitted);
    keep::guard(removals.iter_mut().collect(), &own_records(target, state, &policy.options), target, policy).await;
    // What takes other objects along comes last, where a shortened log still shows it.
    removals.sort_by_key(|removal| removal.found.key.is(names::NAMESPACE) || removal.found.key.is(names::CRD));
    Ok((removals, complete))
}

/// What goes with the App, though it did not deploy it. In a real deletion the App and its install say so themselves.
fn own_records(target: &Target, state: &StateMap, options: &Options) -> Vec<ObjectRef> {
    let named = |(group, kind)| ObjectRef::new(group, kind, &target.app.namespace, &target.app.name);
    let resources = [names::APP_KIND, names::PACKAGE_INSTALL].map(named).into_iter().filter(|_| options.diff_run);
    resources.chain([state.key.clone()]).collect()
}

/// Where the App's state says that its objects are. `None` if there is no state.
pub async fn stored_footprint(target: Target) -> Result<Option<Footprint>, Error> {
    let target = Target { known: None, ..target };
    Ok(StateMap::load(&target).await?.footprint(&target))
}

async fn drive(run: &Run, steps: Vec<Step>) -> Result<(), Error> {
    let graph = step::order(&steps, &run.policy.config)?;
    run.drive(&steps, &graph).await
}

async fn survey(
    target: &Target,
    state: &StateMap,
    recorded: &Footprint,
    policy: &Policy,
) -> Result<Vec<Removal>, Error> {
    let (cluster, api, options) = (&target.cluster, Api::new(target.client.clone()), &policy.options);
    let mut footprint = recorded.clone();
    let mut extra = Footprint { namespaces: vec![target.state_namespace.clone()], ..Footprint::default() };
    extra.group_kinds = match state.lacks_kinds() {
        true => cluster.discovery().all_kinds().await.map_err(|refusal| refusal.during("list the kinds"))?,
        false => offspring(&recorded.group_kinds, options.apply_ignored || options.wait_ignored),
    };
    footprint.widen(&extra);
    let by_namespace =
        options.list_by_namespace || state.inventory.is_some() && footprint.namespaces.len() <= FEW_NAMESPACES;
    let mut scan =
        Search { cluster, api: &api, footprint: &footprint, detail: Detail::Whole, by_namespace }.run().await?;
    match &state.inventory {
        None => scan.require(&recorded.group_kinds, options.ignore_failing_apis)?,
        // The account may be allowed to get what it cannot list.
        Some(inventory) => {
            let listed: HashSet<ObjectRef> = scan.found.iter().map(|found| found.key.clone()).collect();
            let mut resources = std::collections::HashMap::new();
            for key in inventory.keys() {
                let kind = key.group_kind();
                if listed.contains(key) {
                    continue;
                } else if !resources.contains_key(&kind) {
                    let resource = match cluster.discovery().any_version(&kind).await {
                        Err(refusal) if refusal.code == 503 && options.ignore_failing_apis => None,
                        found => found.map_err(|refusal| refusal.during(format!("look up the kind {}", kind.kind)))?,
                    };
                    resources.insert(kind.clone(), resource);
                }
                if let Some(Some(resource)) = resources.get(&kind).cloned()
                    && let Some(live) = api.read(&resource, key).await?
                    && handover::concerns(key, &live, &policy.label_value)
                {
                    scan.found.push(Found { key: key.clone(), resource, live });
                }
            }
        }
    }
    let dispose = |found: Found| {
        let ours = handover::concerns(&found.key, &found.live, &policy.label_value)
            || found.live.has_annotation(names::OWNED_FOR_DELETION);
        match ours || options.apply_ignored {
            true => Some(Removal::by(&policy.label_value, found)),
            false => options.wait_ignored.then_some(Removal { disposal: Disposal::Await, ..Removal::of(found) }),
        }
    };
    let mut removals: Vec<_> = scan.found.into_iter().filter_map(dispose).collect();
    keep::spare_marked(&mut removals, state.inventory.as_ref().unwrap_or(&Inventory::default()), &[]);
    Ok(removals)
}

/// The kinds that Kubernetes makes from these, with the App's label on them.
pub(crate) fn offspring(kinds: &[GroupKind], with_pods: bool) -> Vec<GroupKind> {
    let has = |(group, kind): names::Kind| kinds.iter().any(|own| own.group == group && own.kind == kind);
    let makes_pods = with_pods && (names::WORKLOADS.into_iter().any(has) || has(names::CRON_JOB));
    let made = [
        (names::CLAIM, has(names::STATEFUL_SET)),
        (names::REPLICA_SET, with_pods && has(names::DEPLOYMENT)),
        (names::POD, makes_pods),
    ];
    made.iter()
        .filter(|(_, made)| *made)
        .map(|((g, k), _)| GroupKind { group: (*g).into(), kind: (*k).into() })
        .collect()
}
