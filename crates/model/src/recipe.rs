//! The part of an App's spec that decides a render. It is kept with the render, so that the version which a rollback
//! restored can be rendered again: with newer values, or after its Secrets were lost.

use davit_api::{AppSpec, DeployStep, InlineSource, Inputs, Reference, TemplateStep, ValuesSource};
use serde::{Deserialize, Serialize};

use crate::digest::digest;
use crate::{Failure, Reason};

/// A status may hold three, and must stay small enough to store.
const STATUS_LIMIT: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Recipe(AppSpec);

impl Recipe {
    /// The fetch steps of `spec` must be pinned to what they gave.
    pub fn of(spec: AppSpec) -> Self {
        let AppSpec { fetch, template, deploy, default_namespace, managed_by, dependencies, values_schema, .. } = spec;
        let rest = AppSpec { health_check_exprs: spec.health_check_exprs, ..AppSpec::default() };
        Self(AppSpec { fetch, template, deploy, default_namespace, managed_by, dependencies, values_schema, ..rest })
    }

    /// Empty if it is too large for a status.
    pub fn to_status(&self) -> String {
        serde_json::to_string(self).ok().filter(|json| json.len() <= STATUS_LIMIT).unwrap_or_default()
    }

    pub fn from_status(json: &str) -> Result<Self, Failure> {
        let unreadable = |_| Failure::new(Reason::InvalidState, "status.render.restoredSpec is not an App's spec");
        serde_json::from_str(json).map_err(unreadable)
    }

    /// The same whatever the consumer's values are, and with nothing in it that a Secret holds.
    pub fn package_digest(&self, inputs: &Inputs) -> String {
        let mut template = self.0.template.clone();
        template.iter_mut().for_each(|step| set_values(step, Values::default()));
        let deploy: &[DeployStep] = &self.0.deploy;
        // A ConfigMap cannot be pinned, so its content stands for its version.
        let sources = self.0.fetch.iter().flat_map(|step| &step.inline).flat_map(|inline| &inline.paths_from);
        let maps = sources.flat_map(|source| &source.config_map_ref);
        let files: Vec<_> =
            maps.map(|it| inputs.entries(&Reference::ConfigMap(it.name.clone()), &it.key).ok()).collect();
        let plain = digest(&(&self.0.fetch, files, template, deploy, &self.0.default_namespace, &self.0.managed_by));
        let checks = &self.0.health_check_exprs;
        (if checks.is_empty() { plain } else { digest(&(plain, checks)) })[..32].to_owned()
    }

    /// The spec to render. Identity, policies and demands for signatures are those of `current`.
    pub fn within(self, current: &AppSpec) -> AppSpec {
        let AppSpec { fetch, template, deploy, default_namespace, managed_by, dependencies, values_schema, .. } =
            self.0;
        let rest = AppSpec { health_check_exprs: self.0.health_check_exprs, ..current.clone() };
        AppSpec { fetch, template, deploy, default_namespace, managed_by, dependencies, values_schema, ..rest }
    }

    /// With the consumer's values of `current`. Those of its n-th step of a kind go to the n-th step of that kind.
    pub fn with_values_of(mut self, current: &AppSpec) -> Result<Self, Failure> {
        let kind = |step: &TemplateStep| [step.ytt.is_some(), step.helm_template.is_some(), step.cue.is_some()];
        let mut given: Vec<_> = current.template.iter().map(|step| (kind(step), values(step))).collect();
        for step in &mut self.0.template {
            let same_kind = given.iter().position(|(other, _)| *other == kind(step));
            let wanted = same_kind.map(|at| given.remove(at).1).unwrap_or_default();
            if values(step) != wanted {
                set_values(step, wanted);
            }
        }
        match given.iter().all(|(_, left)| *left == Values::default()) {
            true => Ok(self),
            false => Err(Failure::invalid_spec("the version that runs has no template step for these values")),
        }
    }
}

/// What the consumer gives to one step.
#[derive(Default, PartialEq)]
struct Values {
    sources: Vec<ValuesSource>,
    overlays: Vec<InlineSource>,
}

fn is_consumers(source: &ValuesSource) -> bool {
    source.path.is_empty() && source.downward_api.is_none()
}

fn values(step: &TemplateStep) -> Values {
    Values {
        sources: step.values_from().unwrap_or_default().iter().filter(|it| is_consumers(it)).cloned().collect(),
        overlays: step.ytt.iter().flat_map(|ytt| &ytt.inline).flat_map(|inline| inline.paths_from.clone()).collect(),
    }
}

fn set_values(step: &mut TemplateStep, Values { sources, overlays }: Values) {
    let list = match step {
        TemplateStep { ytt: Some(ytt), .. } => {
            ytt.inline.get_or_insert_default().paths_from = overlays;
            ytt.inline.take_if(|inline| *inline == Default::default());
            &mut ytt.values_from
        }
        TemplateStep { helm_template: Some(helm), .. } => &mut helm.values_from,
        TemplateStep { cue: Some(cue), .. } => &mut cue.values_from,
        _ => return,
    };
    list.retain(|source| !is_consumers(source));
    list.extend(sources);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(image: &str, template: Value) -> AppSpec {
        serde_json::from_value(json!({"fetch": [{"image": {"url": image}}], "template": template})).unwrap()
    }

    #[test]
    fn values_move_to_the_step_of_the_same_kind_and_the_packages_own_stay() {
        let (own, old, new) =
            (json!({"path": "v.yml"}), json!({"inline": {"a": 1}}), json!({"secretRef": {"name": "s"}}));
        let good = Recipe::of(spec("1", json!([{"ytt": {"valuesFrom": [own, old]}}, {"kbld": {}}])));
        let current = spec("2", json!([{"sops": {}}, {"ytt": {"valuesFrom": [{"path": "other.yml"}, new]}}]));
        let moved = good.clone().with_values_of(&current).unwrap();
        assert_eq!(moved.package_digest(&Inputs::default()), good.package_digest(&Inputs::default()));
        assert_ne!(
            moved.package_digest(&Inputs::default()),
            Recipe::of(current.clone()).package_digest(&Inputs::default())
        );
        assert_eq!(moved.within(&current), spec("1", json!([{"ytt": {"valuesFrom": [own, new]}}, {"kbld": {}}])));
        assert!(good.with_values_of(&spec("2", json!([{"helmTemplate": {"valuesFrom": [new]}}]))).is_err());
    }

    #[test]
    fn a_status_holds_a_recipe_unless_it_is_large() {
        let small = Recipe::of(spec("1", json!([])));
        assert_eq!(Recipe::from_status(&small.to_status()), Ok(small));
        assert_eq!(Recipe::of(spec(&"x".repeat(STATUS_LIMIT), json!([]))).to_status(), "");
    }
}
