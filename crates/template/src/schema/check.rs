//! Checking values against a schema.
//!
//! The merged values are checked, so that rules see what the templates will. But only the consumer's part, `given`,
//! and required keys can be at fault: the consumer cannot fix a package that breaks its own schema.

use davit_yaml::{Nodes, Value};
use serde_json::Value as Json;

use super::path::{child, describe, nearest, shown};
use super::rules::{cut, some_of, type_names};
use super::slips::unknown_key;
use super::walk::{Problem, Walk, list, named};
use super::{MAX_PROBLEMS, Segment};

/// More than are shown, as some may turn out to be repeats or to be met by another step.
const MAX_KEPT: usize = 3 * MAX_PROBLEMS;

impl<'a> Walk<'a> {
    pub(super) fn check(&mut self, schema: &'a Json, value: &Value, given: Option<&Value>) {
        // `nullable` beside `$ref` or `allOf` is the only way to make a shared type nullable.
        if value.is_null() && schema["nullable"] == true {
            return;
        }
        for part in self.parts(schema) {
            if self.is_spent() || (given.is_some() && !self.check_rules(part, value)) {
                continue;
            }
            match value {
                Value::Mapping(entries) => self.check_mapping(part, entries, given),
                Value::Sequence(items) if part["items"].is_object() && given.is_some() => {
                    for (index, item) in items.iter().enumerate() {
                        let given = given.and_then(|given| child(given, &Segment::Index(index)));
                        self.at(Segment::Index(index), |walk| walk.check(&part["items"], &item.value, given));
                    }
                }
                _ => {}
            }
            if given.is_some() {
                self.check_alternatives(part, value, given);
            }
        }
    }

    pub(super) fn fits(&mut self, schema: &'a Json, value: &Value, given: Option<&Value>) -> bool {
        let outer = self.trial.replace(false);
        self.deeper(|walk| walk.check(schema, value, given));
        std::mem::replace(&mut self.trial, outer) == Some(false)
    }

    /// The message is made only if it will be kept.
    pub(super) fn fail(&mut self, message: impl FnOnce() -> String) {
        self.record(false, message);
    }

    fn record(&mut self, is_missing: bool, message: impl FnOnce() -> String) {
        match &mut self.trial {
            Some(failed) => *failed = true,
            None if self.problems.len() < MAX_KEPT => {
                let text = format!("{}: {}", describe(&self.path), message());
                self.problems.push(Problem { text: cut(text, 500), missing: is_missing.then(|| self.path.clone()) });
            }
            None => {}
        }
    }

    fn check_mapping(&mut self, schema: &'a Json, entries: &Nodes, given: Option<&Value>) {
        let unused = || {
            let is_given = |name: &str| given.is_some_and(|given| given.get(name).is_some());
            named(&schema["properties"]).map(|(name, _)| name).filter(move |name| !is_given(name))
        };
        let mut strangers = Vec::new();
        for node in given.and_then(Value::children).into_iter().flat_map(|nodes| nodes.iter()) {
            let Some(value) = entries.lookup(&node.key) else { continue };
            let (declared, key) = (self.declared(schema, &node.key), node.key.as_str().unwrap_or_default());
            let place = std::ptr::from_ref(node).addr();
            if declared.is_empty() {
                strangers.push(key);
            } else {
                self.slips.note_declared(place);
            }
            self.at(Segment::Key(node.key.clone()), |walk| match schema.get("additionalProperties") {
                _ if !declared.is_empty() => {
                    declared.iter().for_each(|each| walk.check(each, value, Some(&node.value)))
                }
                Some(Json::Bool(false)) => walk.fail(|| {
                    let known = || named(&schema["properties"]).map(|(name, _)| name);
                    match nearest(key, known()) {
                        Some((_, meant)) => unknown_key(meant),
                        None if known().next().is_none() => "unknown key".into(),
                        None => {
                            format!("unknown key; the keys here are {}", some_of(known().map(|it| shown(it).into())))
                        }
                    }
                }),
                Some(each) => walk.check(each, value, Some(&node.value)),
                None if walk.trial.is_some() || schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                None => walk.slips.note_undeclared(place, &walk.path, key, unused()),
            });
        }
        for name in list(&schema["required"]).iter().filter_map(Json::as_str) {
            if !self.spend(1 + name.len() / 64) || given.is_some_and(|given| given.get(name).is_some()) {
                continue;
            }
            let each = &schema["properties"][name];
            self.at(Segment::Key(name.into()), |walk| {
                let is_missing = match entries.lookup(&name.into()) {
                    None => walk.is_open(None),
                    // This is how a package's templates say that a value is the consumer's to give.
                    Some(null @ Value::Null) => each.get("default").is_none() && !walk.fits(each, null, Some(null)),
                    Some(value) => return walk.check(each, value, None),
                };
                if is_missing {
                    walk.record(true, || required(name, each, &strangers));
                }
            });
        }
    }

    fn check_alternatives(&mut self, schema: &'a Json, value: &Value, given: Option<&Value>) {
        for keyword in ["anyOf", "oneOf"] {
            let forms = list(&schema[keyword]);
            if !forms.is_empty() && !forms.iter().any(|form| self.fits(form, value, given)) {
                self.fail(|| format!("must fit one of these forms: {}", some_of(forms.iter().map(outline))));
            }
        }
        let forms = list(&schema["oneOf"]);
        if forms.iter().filter(|form| self.fits_in_full(form, value)).nth(1).is_some() {
            self.fail(|| format!("must fit only one of these forms: {}", some_of(forms.iter().map(outline))));
        }
        if schema["not"].is_object() && self.fits_in_full(&schema["not"], value) {
            self.fail(|| format!("must not fit this form: {}", outline(&schema["not"])));
        }
    }

    /// With no allowance for what the package sets or may set.
    fn fits_in_full(&mut self, schema: &'a Json, value: &Value) -> bool {
        let outer = std::mem::replace(&mut self.in_default, true);
        let fits = self.fits(schema, value, Some(value));
        self.in_default = outer;
        fits
    }
}

fn required(name: &str, schema: &Json, strangers: &[&str]) -> String {
    let mut message = "is required".to_owned();
    if schema.get("type").is_some() || schema.get("enum").is_some() {
        message.push_str(&format!(" ({})", outline(schema)));
    }
    if let Some((_, slip)) = nearest(name, strangers.iter().copied()) {
        message.push_str(&format!("; did you mean it by {}?", shown(slip)));
    }
    message
}

/// A schema in a few words.
fn outline(schema: &Json) -> String {
    let (choices, required, types) = (list(&schema["enum"]), list(&schema["required"]), type_names(schema));
    if !choices.is_empty() {
        format!("one of {}", some_of(choices.iter().map(Json::to_string)))
    } else if !required.is_empty() {
        format!("an object with {}", some_of(required.iter().filter_map(Json::as_str).map(|it| shown(it).into())))
    } else if types.is_empty() {
        cut(schema.to_string(), 60)
    } else {
        types.join(" or ")
    }
}
