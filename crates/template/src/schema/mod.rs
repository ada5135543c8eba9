//! `spec.valuesSchema`: the one place where defaults are filled in and the consumer's values are checked.
//!
//! A step finds out what its package sets, and hands that to [`Job::examine`] with the values. It gets back the
//! defaults as one more values file.

mod check;
mod defaults;
mod layers;
mod path;
mod rules;
mod slips;
mod tree;
mod walk;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use davit_api::{OpenApiSchema, TemplateStep, ValuesSource};
use davit_yaml::Value;

pub(crate) use self::layers::Layers;
pub(crate) use self::path::Segment;
pub(crate) use self::tree::{difference, merge};
use self::walk::{Problem, Walk};
use crate::chain::StepData;
use crate::input_digest::input_fields;

/// Starts each line of a render's log that is about its values, so that a command can repeat those alone.
pub const VALUES_TAG: &str = "values: ";
const MAX_PROBLEMS: usize = 20;

/// Whether the package leaves a key unset that [`Layers`] lack, and would take the value there, if one is given.
pub(crate) type IsOpen<'a> = &'a mut dyn FnMut(&[Segment], Option<&Value>) -> bool;

/// What the schema does for one step.
#[derive(Clone, Copy)]
pub(crate) struct Role {
    pub(crate) fills: bool,
    checks: bool,
}

input_fields!(Role: fills, checks);

/// The schema describes the steps that have the consumer's values, and those that values go to unless they are aimed.
pub(crate) fn roles(steps: &[TemplateStep]) -> Vec<Role> {
    let is_consumers = |source: &ValuesSource| source.path.is_empty() && source.downward_api.is_none();
    let has_values = |step: &TemplateStep| step.values_from().is_some_and(|sources| sources.iter().any(is_consumers));
    let first = steps.iter().position(|step| step.values_from().is_some());
    let usual = steps.iter().position(|step| step.ytt.is_some() || step.helm_template.is_some());
    let has_overlays = |index| {
        let inline = steps.get(index).and_then(|step: &TemplateStep| step.ytt.as_ref()?.inline.as_ref());
        Some(index) == usual && inline.is_some_and(|inline| !inline.paths_from.is_empty())
    };
    let none_given = !steps.iter().any(has_values);
    let role = |(index, step)| Role {
        fills: has_values(step) || [first, usual].contains(&Some(index)),
        checks: has_values(step) || has_overlays(index) || (none_given && Some(index) == first),
    };
    steps.iter().enumerate().map(role).collect()
}

/// What the steps of one render found. It outlives a step that fails.
#[derive(Clone, Default)]
pub(crate) struct Findings(Arc<Mutex<Found>>);

#[derive(Default)]
struct Found {
    problems: Vec<Problem>,
    given: Vec<Value>,
    used_defaults: bool,
    /// What each step gets, if someone has asked for that.
    values: Option<Vec<Value>>,
}

impl Findings {
    fn lock(&self) -> MutexGuard<'_, Found> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn keeping_values() -> Self {
        Self(Arc::new(Mutex::new(Found { values: Some(Vec::new()), ..Found::default() })))
    }

    pub(crate) fn values(&self) -> Vec<Value> {
        self.lock().values.take().unwrap_or_default()
    }

    pub(crate) fn used_defaults(&self) -> bool {
        self.lock().used_defaults
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        let found = self.lock();
        // One schema covers all steps, so a required key may have gone to another.
        let is_given =
            |path: &Vec<_>| found.given.iter().filter_map(|given| path::find(given, path)).any(|it| !it.is_null());
        let mut lines = Vec::new();
        for problem in found.problems.iter().filter(|problem| !problem.missing.as_ref().is_some_and(is_given)) {
            if !lines.contains(&problem.text) {
                lines.push(problem.text.clone());
            }
        }
        if lines.len() > MAX_PROBLEMS {
            lines.truncate(MAX_PROBLEMS - 1);
            lines.push("and more".into());
        }
        lines
    }
}

/// The schema's work for the step that is about to run.
pub(crate) struct Job {
    pub(crate) schema: OpenApiSchema,
    pub(crate) role: Role,
    /// The values are checked, and the step gets no default.
    pub(crate) withholds_defaults: bool,
    pub(crate) findings: Findings,
}

/// Two values documents, either of which may be empty.
#[derive(Default)]
pub(crate) struct Defaults {
    /// Goes ahead of all values. It gives a key the same position whether its default is written or left out.
    pub(crate) first: Option<Value>,
    /// Goes after all values. A list whose items gained a default is here in full, so this can hold secrets.
    pub(crate) last: Option<Value>,
}

pub(crate) struct Outcome {
    defaults: Defaults,
    problems: Vec<Problem>,
    hints: Vec<String>,
}

impl Job {
    /// `keeps_order` says that templates can see the order of keys.
    pub(crate) fn examine(&self, layers: &Layers, keeps_order: bool, is_open: IsOpen<'_>) -> Outcome {
        let schema = self.schema.to_json();
        let mut is_open = |path: &[Segment], value: Option<&Value>| is_open(path, value);
        let mut walk = Walk::new(&schema, keeps_order, &mut is_open);
        let (mut filled, mut defaults) = (layers.all.clone(), Defaults::default());
        if layers.unreadable.is_none() {
            walk.fill(&schema, &mut filled, Some(&layers.own));
            defaults.first = walk.at_default(&schema, &filled, Some(&layers.own));
            defaults.first.iter().for_each(|first| merge(&mut filled, first));
            defaults.last = difference(&filled, &layers.all);
        }
        if walk.is_spent() {
            defaults = Defaults::default();
        }
        if let Some(name) = &layers.unreadable {
            walk.problems.push(format!("{name} cannot be checked, as it is not plain YAML").into());
        } else if self.role.checks && layers.null_removes {
            let [filled, given] = [&filled, &layers.given].map(|values| tree::without_nulls(values, &layers.given));
            walk.check(&schema, &filled, Some(&given));
        } else if self.role.checks {
            walk.check(&schema, &filled, Some(&layers.given));
        }
        let (typos, hints) = std::mem::take(&mut walk.slips).judge(&layers.own);
        walk.problems.extend(typos);
        if walk.is_spent() {
            let text = "the values cannot be checked: the schema exceeds the limit on work or depth".to_owned();
            walk.problems = vec![text.into()];
        }
        Outcome { defaults, problems: walk.problems, hints }
    }

    pub(crate) fn conclude(self, outcome: Outcome, layers: &Layers, state: &mut StepData) -> Defaults {
        let Outcome { defaults, problems, hints } = outcome;
        let defaults = if self.withholds_defaults { Defaults::default() } else { defaults };
        hints.iter().for_each(|hint| state.log(hint));
        let mut found = self.findings.lock();
        found.problems.extend(problems);
        found.given.push(layers.given.clone());
        if let Some(values) = &mut found.values {
            let mut all = layers.all.clone();
            defaults.last.iter().for_each(|last| merge(&mut all, last));
            values.push(all);
        }
        found.used_defaults |= defaults.first.is_some() || defaults.last.is_some();
        defaults
    }
}
