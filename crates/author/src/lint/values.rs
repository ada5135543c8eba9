//! Whether the schema of the values agrees with the templates.

use std::collections::HashSet;

use davit_api::TemplateStep;
use regex::Regex;
use serde_json::Value;

use super::places::Places;
use super::report::{Report, Rule, Severity};
use crate::fields::{self, below};
use crate::spelling::{meant, suggestion};
use crate::ytt_files::{self, Source};
use crate::{Result, schema};

const GIVEN: &str = "spec.valuesSchema.openAPIv3";

pub(super) fn check(steps: &[TemplateStep], places: &Places<'_>, report: &mut Report) -> Result<()> {
    let Some(step) = schema::values_step(steps) else { return Ok(()) };
    let Some(defaults) = schema::defaults(step, places.tree) else { return Ok(()) };
    let declared = step.ytt.as_ref().and_then(|_| schema::derive(steps, places.tree));
    if let Some(given) = fields::get(places.document, &fields::path(GIVEN)).filter(|it| it.is_object()) {
        let mut comparison = Comparison { places, report: &mut *report };
        comparison.compare(given, declared.as_ref(), &defaults, &fields::path(GIVEN), &[]);
    }
    if let Some((step, declared)) = step.ytt.as_ref().zip(declared) {
        let mut sources = ytt_files::of_step(step, true, places.tree);
        // A private library has values of its own.
        sources.retain(|source| !format!("/{}", source.name).contains("/_ytt_lib/"));
        check_uses(&sources, step.inline.is_none(), (&declared, &defaults), places, report)?;
    }
    Ok(())
}

struct Comparison<'a> {
    places: &'a Places<'a>,
    report: &'a mut Report,
}

impl Comparison<'_> {
    fn add(&mut self, is_sure: bool, at: &[String], text: String) {
        let place = self.places.file.place(self.places.document, at);
        self.report.add(Severity::error_if(is_sure), Rule::SCHEMA, place, text);
    }

    /// `given` is the Package's schema at `at`, and `declared` the templates' own, if they have one. `default` is the
    /// value in force, whose keys are `name`.
    fn compare(&mut self, given: &Value, declared: Option<&Value>, default: &Value, at: &[String], name: &[String]) {
        let value = fields::shown(name);
        if let (Some(said), Some(actual)) = (given["type"].as_str(), type_of(declared, default))
            && said != actual
            && !(said == "number" && actual == "integer" && declared.is_none())
            && !(said == "integer" && actual == "number")
        {
            let text = format!("valuesSchema says that {value} is of type {said}, and the templates have {actual}");
            return self.add(declared.is_some_and(|it| it["type"].is_string()), &below(at, "type"), text);
        }
        let said = given.get("default").filter(|_| given["properties"].is_null() && !default.is_null());
        if said.is_some_and(|said| said != default) {
            self.add(
                false,
                &below(at, "default"),
                format!("valuesSchema gives {value} another default than the one in force"),
            );
        }
        let Some(properties) = given["properties"].as_object() else { return };
        let known = declared.and_then(|it| it["properties"].as_object());
        for (key, property) in properties {
            let (at, name) = (below(&below(at, "properties"), key), below(name, key));
            match known.filter(|known| !known.contains_key(key)) {
                Some(known) => {
                    let hint = suggestion(meant(key, known.keys().map(String::as_str)));
                    self.add(
                        true,
                        &at,
                        format!("valuesSchema offers {}, which the templates refuse{hint}", fields::shown(&name)),
                    );
                }
                None => self.compare(property, known.and_then(|known| known.get(key)), &default[key], &at, &name),
            }
        }
        let is_open = given["additionalProperties"] == true || given["additionalProperties"].is_object();
        let missing =
            default.as_object().into_iter().flatten().filter(|(key, _)| !is_open && !properties.contains_key(*key));
        let missing: Vec<_> = missing.map(|(key, _)| fields::shown(&below(name, key))).collect();
        if !missing.is_empty() {
            self.add(
                false,
                &below(at, "properties"),
                format!("valuesSchema lacks {}, which the templates take", missing.join(", ")),
            );
        }
    }
}

fn type_of<'a>(declared: Option<&'a Value>, default: &Value) -> Option<&'a str> {
    match (declared, default) {
        (Some(declared), _) => declared["type"].as_str(),
        (_, Value::Null) => None,
        (_, Value::Bool(_)) => Some("boolean"),
        (_, Value::Number(number)) => Some(if number.is_f64() { "number" } else { "integer" }),
        (_, Value::String(_)) => Some("string"),
        (_, Value::Array(_)) => Some("array"),
        (_, Value::Object(_)) => Some("object"),
    }
}

/// Finds a value that code reads and the schema lacks, also in a branch that the defaults do not take; and, if these
/// are all the files, a value that no code reads.
fn check_uses(
    sources: &[Source],
    are_all: bool,
    (declared, defaults): (&Value, &Value),
    places: &Places<'_>,
    report: &mut Report,
) -> Result<()> {
    let (use_of, mut uses, mut words) =
        (Regex::new(r"\bdata\.values\b((?:\.[A-Za-z_]\w*)*)")?, Vec::new(), HashSet::new());
    for source in sources {
        for (number, line) in (1..).zip(source.text().lines()) {
            let code = code_in(source, line);
            words.extend(code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-'));
            for found in use_of.captures_iter(code) {
                let keys: Vec<_> = found[1].split('.').skip(1).map(str::to_owned).collect();
                let is_probed = |key: &str| {
                    source.text().contains(&format!("\"{key}\"")) || source.text().contains(&format!("'{key}'"))
                };
                if let Some((depth, meant)) = undeclared(declared, &keys).filter(|(depth, _)| !is_probed(&keys[*depth]))
                {
                    let text = format!(
                        "data.values.{} is not in the schema, so this line fails when it runs{}",
                        keys[..=depth].join("."),
                        suggestion(meant)
                    );
                    report.warning(Rule::SCHEMA, places.in_file(&source.path, number), text);
                }
                uses.push(keys);
            }
        }
    }
    let is_used = |path: &[String]| {
        uses.iter().any(|keys| keys.starts_with(path) || path.starts_with(keys))
            || path.last().is_some_and(|key| words.contains(key.as_str()))
    };
    fields::walk(defaults, &mut |path, _| {
        if are_all
            && !is_used(path)
            && (path.len() == 1 || is_used(&path[..path.len() - 1]))
            && is_declared(declared, path)
        {
            let text = format!("no template reads the value {}", fields::shown(path));
            report.warning(Rule::SCHEMA, places.of_field(defaults, path), text);
        }
    });
    Ok(())
}

fn code_in<'a>(source: &Source, line: &'a str) -> &'a str {
    match line.find("#@").into_iter().chain(line.find("(@")).min() {
        _ if source.name.ends_with(".star") => {
            if line.trim_start().starts_with('#') {
                ""
            } else {
                line
            }
        }
        Some(start) if !line.trim_start().starts_with("#!") && !line[..start].ends_with("# ") => Some(&line[start..])
            .filter(|code| !code.starts_with("#@schema/desc") && !code.starts_with("#@ #"))
            .unwrap_or_default(),
        _ => "",
    }
}

/// The first of `keys` that a map of the schema lacks, and what it may be a slip for.
fn undeclared<'a>(mut schema: &'a Value, keys: &[String]) -> Option<(usize, Option<&'a str>)> {
    for (depth, key) in keys.iter().enumerate() {
        let known = schema["properties"].as_object()?;
        match known.get(key) {
            Some(inner) => schema = inner,
            None => return Some((depth, meant(key, known.keys().map(String::as_str)))),
        }
    }
    None
}

fn is_declared(schema: &Value, path: &[String]) -> bool {
    path.iter().try_fold(schema, |schema, key| schema["properties"].get(key)).is_some()
}
