//! Planning: [`survey`] reads, and the other modules decide.

pub(crate) mod compose;
pub(crate) mod crd_safety;
pub(crate) mod decide;
pub(crate) mod diff;
pub(crate) mod order;
pub(crate) mod step;
mod survey;

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use self::decide::{Action, Live, decide};
use self::order::Graph;
use self::step::{Disposal, Removal, Step, Upsert};
use self::survey::Survey;
use crate::cluster::Tracker;
use crate::policy::{Policy, compute};
use crate::redact::Redactor;
use crate::render::{self, Desired, Render, versioned};
use crate::state::{self, Found, Inventory, State};
use crate::{Drift, Error, Footprint, Mode, ObjectRef, Options, Target, names, trim};

/// With more objects than this, planning takes long enough to hold up other tasks.
const MANY_OBJECTS: usize = 100;

/// What a deploy will do. Making one changes nothing in the cluster.
pub struct Plan {
    pub(crate) target: Target,
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) redactor: Arc<Redactor>,
    pub(crate) state: State,
    pub(crate) work: Work,
    /// An old version will be due for pruning as soon as this run is over.
    pub(crate) leaves_surplus: bool,
    footprint: Footprint,
}

/// The outcome of deciding.
pub(crate) struct Work {
    pub steps: Vec<Step>,
    pub graph: Graph,
    /// To be stored before the first write.
    pub inventory: Inventory,
    pub drift: Vec<Drift>,
    pub warnings: Vec<String>,
}

/// Reads the App's state and live objects, and decides how to bring them to `documents`.
///
/// `List` documents are flattened, and kapp `Config` documents become rules. From here on the cluster's `on_change`
/// reports drift in the objects that the App has deployed, even if the plan is never executed.
/// One App must not be planned, executed or deleted twice at the same time.
pub async fn plan(target: &Target, documents: Vec<Value>, options: &Options, mode: Mode) -> Result<Plan, Error> {
    let tracker = target.cluster.tracker(&target.app);
    if mode == Mode::Sync {
        tracker.settle_until(None);
    }
    if !options.watches_drift() {
        tracker.retain(&HashSet::new());
    }
    let render = Render::split(documents)?;
    if render.objects.is_empty() && !options.allow_empty {
        return Err(Error::EmptyRender);
    }
    let (state, resources) = futures::try_join!(State::load(target), survey::resources(&target.cluster, &render))?;
    state.check_labels(&options.state_labels)?;
    tracker.set_label(&state.label_value);
    let Render { objects, config, mut warnings } = render;
    let heavy = objects.len() > MANY_OBJECTS || config.has_scripts();
    let label_value = state.label_value.clone();
    let policy =
        Arc::new(Policy { options: options.clone(), config: config.into(), label_value, mode, now: Timestamp::now() });

    let (rules, namespace) = (policy.clone(), target.default_namespace.clone());
    let mut desired = compute(heavy, move || render::prepare(objects, &resources, &namespace, &rules)).await?;
    let redactor = Arc::new(Redactor::new(desired.iter().map(|object| &object.body)));
    let mut survey = Survey::begin(target, &policy, &state, &desired).await?;
    survey.read_versions(&desired).await?;
    let retained = versioned::assign(&mut desired, &survey.inventory, &survey.read, &policy)?;
    let rules = policy.clone();
    let finish = move || {
        desired.iter_mut().for_each(|object| object.finish(&rules));
        Ok(desired)
    };
    let desired = compute(heavy, finish).await?;
    let lives = survey.lives(&desired, &tracker).await?;
    let wanted = desired.iter().map(|object| &object.key).chain(&retained.keys).collect();
    let surplus = survey.surplus(&wanted).await?;
    warnings.append(&mut survey.warnings);

    let (rules, inventory, home) = (policy.clone(), survey.inventory, state.key.namespace.clone());
    let decided = compute(heavy, move || Work::decide(desired, lives, surplus, inventory, &home, &rules)).await;
    let mut work = match decided {
        Ok(work) => work,
        Err(error) => return Err(explain(error, target, &redactor).await),
    };
    work.warnings.append(&mut warnings);
    crd_safety::check(&work.steps, target, &policy).await?;
    let footprint = Footprint::of(&policy.label_value, work.inventory.keys());
    Ok(Plan {
        target: target.clone(),
        tracker,
        policy,
        redactor,
        state,
        work,
        leaves_surplus: retained.surplus,
        footprint,
    })
}

/// Completes an error from deciding with what deciding cannot know.
pub(crate) async fn explain(error: Error, target: &Target, redactor: &Redactor) -> Error {
    match error {
        Error::Owned { object, owner } => {
            Error::Owned { owner: state::describe_owner(target, &owner, &object).await, object }
        }
        Error::InvalidManifest { object, problem } => {
            Error::InvalidManifest { object, problem: redactor.clean(&problem) }
        }
        other => other,
    }
}

impl Plan {
    /// Covers every object that exists or that this plan may create. Store it before executing.
    pub fn footprint(&self) -> &Footprint {
        &self.footprint
    }

    /// Whether the plan holds a write to a deployed object. Execute it even if not: that checks readiness, and is
    /// what lets the App count as settled.
    pub fn has_changes(&self) -> bool {
        self.work.steps.iter().any(|step| step.verb().is_some())
    }

    /// What others did to objects whose manifest is unchanged. Executing the plan undoes it.
    pub fn drift(&self) -> &[Drift] {
        &self.work.drift
    }

    /// The changes as a diff of at most [`DIFF_LIMIT`](crate::DIFF_LIMIT) bytes, with secrets masked.
    /// It runs the package's rebase rules, so it can take as long as they do.
    pub fn diff(&self) -> String {
        diff::render(&self.work.steps, &self.work.inventory, &self.policy, &self.redactor)
    }
}

impl Work {
    /// `home` is the namespace that holds the App's state.
    pub(crate) fn decide(
        desired: Vec<Desired>,
        lives: Vec<Live>,
        surplus: Vec<Found>,
        mut inventory: Inventory,
        home: &str,
        policy: &Policy,
    ) -> Result<Self, Error> {
        let (mut drift, mut warnings) = (Vec::new(), Vec::new());
        let removals = removals(surplus, &desired, home, &mut warnings);
        let mut steps = Vec::with_capacity(desired.len() + removals.len());
        for (desired, live) in desired.into_iter().zip(lives) {
            let decision = decide(&desired, inventory.get(&desired.key), &live, policy)?;
            drift.extend(decision.drift);
            if let Some(entry) = decision.entry {
                warnings.extend(entry.trimmed.iter().map(|complaint| trim_warning(&desired.key, complaint)));
                inventory.insert(desired.key.clone(), entry);
            }
            let live = if let Live::Found(live) = live { Some(live) } else { None };
            if decision.action != Action::Leave {
                steps.push(Step::Upsert(Upsert { desired, action: decision.action, live }));
            }
        }
        steps.extend(removals.into_iter().map(Step::Remove));
        Ok(Self { graph: step::order(&steps, &policy.config)?, steps, inventory, drift, warnings })
    }
}

pub(crate) fn trim_warning(key: &ObjectRef, complaint: &str) -> String {
    format!("{key}: {}", trim::describe(complaint))
}

/// A Namespace or CRD that is dropped from the manifests while its objects stay in them is orphaned, since deleting
/// it would take those along.
fn removals(surplus: Vec<Found>, desired: &[Desired], home: &str, warnings: &mut Vec<String>) -> Vec<Removal> {
    if surplus.is_empty() {
        return Vec::new();
    }
    let namespaces: HashSet<&str> = desired.iter().map(|object| object.key.namespace.as_str()).chain([home]).collect();
    let kinds: HashSet<_> = desired.iter().map(|object| object.key.group_kind()).collect();
    let dispose = |found: Found| {
        let needed = found.key.is(names::NAMESPACE) && namespaces.contains(found.key.name.as_str())
            || found.key.is(names::CRD) && kinds.contains(&crd_safety::kind_of(&found.live));
        let mut removal = Removal::of(found);
        if needed && removal.disposal == Disposal::Delete {
            warnings.push(format!("{} is orphaned instead of pruned, since the App still needs it", removal.found.key));
            removal.disposal = Disposal::Orphan;
        }
        removal
    };
    surplus.into_iter().map(dispose).collect()
}
