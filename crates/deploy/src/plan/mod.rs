//! Planning: [`survey`] reads, and the other modules decide.

mod assigned;
mod changed_paths;
pub(crate) mod compose;
pub(crate) mod concessions;
pub(crate) mod contents;
pub(crate) mod crd_safety;
pub(crate) mod decide;
pub(crate) mod defaulted;
pub(crate) mod diff;
pub(crate) mod exclusive;
pub(crate) mod keep;
pub(crate) mod leaving;
pub(crate) mod limit;
pub(crate) mod order;
pub(crate) mod patch;
mod preview;
pub(crate) mod replace;
pub(crate) mod rollback;
pub(crate) mod schemas;
mod scope;
pub(crate) mod step;
mod survey;
pub(crate) mod tolerance;
pub(crate) mod update;
mod work;

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

pub use self::preview::Preview;
use self::survey::Survey;
pub(crate) use self::work::Work;
use crate::annotations::Role;
use crate::cluster::Tracker;
use crate::hooks::chart::{self, ChartWork};
use crate::policy::{Policy, compute};
use crate::readiness::health_checks;
use crate::redact::Redactor;
use crate::render::{self, Desired, Render, versioned};
use crate::state::{self, StateMap};
use crate::{Chart, Drift, Error, Footprint, Mode, ObjectRef, Options, Target, names, trim};

/// With more objects than this, planning takes long enough to hold up other tasks.
const MANY_OBJECTS: usize = 100;

/// What a deploy will do. Making one changes nothing in the cluster.
pub struct Plan {
    pub(crate) target: Target,
    pub(crate) tracker: Arc<Tracker>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) redactor: Arc<Redactor>,
    pub(crate) state: StateMap,
    pub(crate) work: Work,
    pub(crate) diff: String,
    /// An old version will be due for pruning as soon as this run is over.
    pub(crate) leaves_surplus: bool,
    pub(crate) chart: ChartWork,
    /// No hook follows that could still fail the change.
    pub(crate) is_last: bool,
    footprint: Footprint,
}

/// Reads the App's state and live objects, and decides how to bring them to `documents`.
///
/// `List` documents are flattened, and kapp `Config` documents become rules. From here on the cluster's `on_change`
/// reports drift in the objects that the App has deployed, even if the plan is never executed, except under
/// [`Mode::Preview`].
/// One App must not be planned, executed or deleted twice at the same time.
pub async fn plan(target: &Target, documents: Vec<Value>, options: &Options, mode: Mode) -> Result<Plan, Error> {
    plan_with_chart(target, documents, None, options, mode).await
}

/// As [`plan`]. Executing it also writes the chart's CRDs, ahead of all else. It runs no hook: see
/// [`Hooks`](crate::Hooks).
pub async fn plan_with_chart(
    target: &Target,
    documents: Vec<Value>,
    chart: Option<Chart>,
    options: &Options,
    mode: Mode,
) -> Result<Plan, Error> {
    let planned = make_plan(target, documents, chart, options, mode).await;
    planned.map_err(|error| Redactor::new(&options.secrecy, []).clean_error(error))
}

async fn make_plan(
    target: &Target,
    documents: Vec<Value>,
    chart: Option<Chart>,
    options: &Options,
    mode: Mode,
) -> Result<Plan, Error> {
    let tracker = target.cluster.tracker(&target.app);
    if matches!(mode, Mode::Sync | Mode::Rollback) {
        tracker.settle_until(None);
    }
    if !options.watches_drift() && mode != Mode::Preview {
        tracker.retain(&HashSet::new());
    }
    let (mut render, checks) = (Render::split(documents)?, options.health_checks.clone());
    render.config.health_checks = compute(!checks.is_empty(), move || health_checks::compile(&checks)).await?;
    let may_be_mistake = render.objects.is_empty() && !options.allow_empty;
    if may_be_mistake && chart.as_ref().is_none_or(|chart| chart.is_empty() && !chart.is_proven) {
        return Err(Error::EmptyRender);
    }
    if mode != Mode::Preview {
        target.cluster.unanswered().until_none(&target.app).await;
    }
    // A chart's hooks and a takeover from Helm write before the state does, and a diff run never writes it.
    let writes_state_first = mode == Mode::Sync && chart.is_none() && options.adopted.is_none() && !options.diff_run;
    let state = async {
        if writes_state_first { StateMap::load_unless_unseen(target).await } else { StateMap::load(target).await }
    };
    let (state, resources) = futures::try_join!(state, survey::resources(&target.cluster, &render, chart.as_ref()))?;
    target.cluster.check_watches()?;
    state.check_labels(&options.state_labels)?;
    if mode != Mode::Preview {
        tracker.set_label(&state.label_value);
    }
    let Render { objects, config, mut warnings } = render;
    let heavy = objects.len() > MANY_OBJECTS || config.has_scripts();
    let label_value = state.label_value.clone();
    let mut options = options.clone();
    crate::helm_release::prepare(&mut options, &state, target, mode).await?;
    if mode == Mode::Rollback {
        // Restoring part of the good state is better than restoring none.
        (options.stop_on_apply_error, options.stop_on_wait_error) = (false, false);
    }
    let policy = Arc::new(Policy { options, config: config.into(), label_value, mode, now: Timestamp::now() });

    let (rules, namespace) = (policy.clone(), target.default_namespace.clone());
    let mut desired = compute(heavy, move || render::prepare(objects, &resources, &namespace, &rules)).await?;
    let is_chart = chart.is_some();
    let mut chart = chart.unwrap_or_default().survey(target, &policy).await?;
    warnings.append(&mut chart.warnings);
    let redactor = Redactor::new(&policy.options.secrecy, desired.iter().map(|object| &object.body));
    let redactor = if chart.secrets.is_empty() { redactor } else { redactor.also_hiding(&chart.secrets) };
    let mut survey = Survey::begin(target, &policy, &state, &desired).await?;
    survey.reconsider_kinds(&chart.arriving_kinds);
    if desired.iter().map(|object| &object.key).chain(survey.inventory.keys()).any(|key| key.is(names::SECRET)) {
        survey.inventory.rekey(policy.options.digest_key.as_ref());
    }
    survey.read_versions(&desired).await?;
    let retained = versioned::assign(&mut desired, &survey.inventory, &survey.read, &policy)?;
    let (rules, inventory) = (policy.clone(), std::mem::take(&mut survey.inventory));
    let finish = move || {
        desired.iter_mut().for_each(|object| object.finish(&rules));
        render::restart::mark(&mut desired, &inventory, &rules);
        scope::narrow(&mut desired, &inventory, rules.options.repair_scope);
        limit::check_render(&desired, &inventory, &rules)?;
        Ok((desired, inventory))
    };
    let (mut desired, inventory) = compute(heavy, finish).await?;
    survey.inventory = inventory;
    let lives = survey.lives(&desired, &tracker).await?;
    // A failed run may have taken an object that the good render leaves to others.
    let taken = |object: &Desired| {
        mode == Mode::Rollback && object.notes.role != Role::Deployed && survey.inventory.is_unproven(&object.key)
    };
    let wanted =
        desired.iter().filter(|object| !taken(object)).map(|object| &object.key).chain(&retained.keys).collect();
    let surplus = survey.surplus(&wanted).await?;
    warnings.append(&mut survey.warnings);
    leaving::note_inheritance(&mut desired, &lives, &surplus, target, &policy).await;

    let (rules, mut inventory, home) = (policy.clone(), survey.inventory, state.key.namespace.clone());
    let memory = tracker.clone();
    let decide = move || {
        tolerance::grant(&desired, &lives, &mut inventory, &memory, &rules)?;
        let work = Work::decide(desired, lives, surplus, inventory, &home, &rules)?;
        limit::check_work(&work, &rules).map(|()| work)
    };
    let decided = compute(heavy, decide).await;
    let mut work = match decided {
        Ok(work) => work,
        Err(error) => return Err(explain(error, target, &redactor).await),
    };
    work.warnings.append(&mut warnings);
    work.warnings.iter_mut().for_each(|warning| *warning = redactor.clean(warning));
    work.drift.iter_mut().for_each(|drift| redactor.clean_drift(drift));
    if is_chart {
        chart.spare(work.removals());
    }
    if may_be_mistake && chart::prunes(work.removals()) {
        return Err(Error::EmptyRender);
    }
    crd_safety::check(&work.steps, target, &policy).await?;
    keep::guard(work.removals(), &[], target, &policy).await;
    let rules = policy.clone();
    let heavy = work.steps.iter().any(|step| step.verb().is_some()) || !chart.writes.is_empty();
    let describe = move || {
        let redactor = Arc::new(redactor.with_former_values(&work.steps));
        Ok((diff::render_in_full(&work, &chart, &rules, &redactor), work, chart, redactor))
    };
    let (diff, work, chart, redactor) = compute(heavy, describe).await?;
    let footprint = Footprint::of(&policy.label_value, work.inventory.keys());
    Ok(Plan {
        target: target.clone(),
        tracker,
        policy,
        redactor,
        state,
        work,
        diff,
        leaves_surplus: retained.surplus,
        chart,
        is_last: true,
        footprint,
    })
}

/// Completes an error from deciding with what deciding cannot know.
pub(crate) async fn explain(error: Error, target: &Target, redactor: &Redactor) -> Error {
    match error {
        Error::Owned { object, owner } => {
            Error::Owned { owner: state::describe_owner(target, &owner, &object).await, object }
        }
        other => redactor.clean_error(other),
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
        self.work.steps.iter().any(|step| step.verb().is_some()) || !self.chart.writes.is_empty()
    }

    /// For a change that hooks can still fail. A rollback then knows which objects it added or adopted.
    #[must_use]
    pub fn before_hooks(self) -> Self {
        Self { is_last: false, ..self }
    }

    /// Such as `2 to create, 1 to delete`.
    pub fn summary(&self) -> String {
        step::count(
            self.work.steps.iter().filter_map(step::Step::verb).chain(self.chart.writes.iter().map(|it| it.verb())),
        )
    }

    /// What others did to objects whose manifest is unchanged. Executing the plan undoes it.
    pub fn drift(&self) -> &[Drift] {
        &self.work.drift
    }

    /// A line for each object with fields that were added by hand before that was drift, and that stay for now.
    pub fn tolerated(&self) -> Vec<String> {
        let tolerated = tolerance::tolerated(&self.work.inventory);
        tolerated.iter().map(|drift| self.redactor.clean(&tolerance::warning(drift))).collect()
    }

    /// The changes as a diff of at most [`DIFF_LIMIT`](crate::DIFF_LIMIT) bytes, masked whatever the options say.
    /// It is only for those who may read the Secrets that were rendered from.
    pub fn diff(&self) -> &str {
        &self.diff
    }
}

pub(crate) fn trim_warning(key: &ObjectRef, complaint: &str) -> String {
    format!("{key}: {}", trim::describe(complaint))
}
