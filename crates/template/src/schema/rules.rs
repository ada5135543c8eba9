//! The rules about one value by itself. Messages quote the schema, and of the value only its type.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::HashSet;

use davit_yaml::Value;
use serde_json::Value as Json;

use super::tree::{equal, number, size};
use super::walk::{Walk, list};

const TYPES: [(&str, &str); 7] = [
    ("string", "a string"),
    ("integer", "an integer"),
    ("number", "a number"),
    ("boolean", "a boolean"),
    ("array", "an array"),
    ("object", "an object"),
    ("null", "null"),
];

impl<'a> Walk<'a> {
    /// False if the type is wrong, and so there is no point in going on.
    pub(super) fn check_rules(&mut self, schema: &'a Json, value: &Value) -> bool {
        if value.is_null() && schema["nullable"] == true {
            return false;
        }
        if *schema == Json::Bool(false) {
            self.fail(|| "is not allowed".into());
        }
        let (types, found) = (type_names(schema), type_of(value));
        let is_allowed = types.contains(&found) || (found == "an integer" && types.contains(&"a number"));
        if !types.is_empty() && !is_allowed {
            self.fail(|| match schema.get("enum").map(list).filter(|choices| !choices.is_empty()) {
                Some(choices) => {
                    format!("must be one of {}, not {found}", some_of(choices.iter().map(Json::to_string)))
                }
                None => format!("must be {}, not {found}", types.join(" or ")),
            });
            return false;
        }
        for choices in [list(&schema["enum"]), schema.get("const").map_or(&[][..], std::slice::from_ref)] {
            let mut is_it = |choice: Value| !self.spend(size(&choice)) || equal(&choice, value);
            if !choices.is_empty() && !choices.iter().any(|choice| is_it(choice.into())) {
                self.fail(|| format!("must be one of {}", some_of(choices.iter().map(Json::to_string))));
            }
        }
        match value {
            Value::String(text) => {
                self.spend(size(value));
                let text = text.to_string_lossy();
                self.check_count(schema, ["minLength", "maxLength"], text.chars().count(), "characters");
                if let Some(pattern) = schema["pattern"].as_str()
                    && self.matches(pattern, &text) == Some(false)
                {
                    self.fail(|| {
                        format!("must match the pattern {}", pattern.escape_debug().to_string().replace("\\\\", "\\"))
                    });
                }
            }
            Value::Sequence(items) => {
                self.check_count(schema, ["minItems", "maxItems"], items.len(), "items");
                if schema["uniqueItems"] == true && self.spend(size(value)) {
                    let mut seen = HashSet::new();
                    if !items.iter().filter_map(|item| item.value.to_json().ok()).all(|item| seen.insert(item)) {
                        self.fail(|| "must not hold the same item twice".into());
                    }
                }
            }
            Value::Mapping(entries) => {
                self.check_count(schema, ["minProperties", "maxProperties"], entries.len(), "keys")
            }
            Value::Int(_) | Value::UInt(_) | Value::Float(_) => self.check_number(schema, value),
            Value::Null | Value::Bool(_) => {}
        }
        true
    }

    fn check_count(&mut self, schema: &Json, [least, most]: [&str; 2], count: usize, unit: &str) {
        for (keyword, wrong, words) in [(least, Less, "at least"), (most, Greater, "at most")] {
            if let Some(bound) = schema[keyword].as_u64().filter(|bound| (count as u64).cmp(bound) == wrong) {
                self.fail(|| format!("must have {words} {bound} {unit}"));
            }
        }
    }

    fn check_number(&mut self, schema: &Json, value: &Value) {
        for (inclusive, exclusive, right, words) in [
            ("minimum", "exclusiveMinimum", Greater, ["at least", "more than"]),
            ("maximum", "exclusiveMaximum", Less, ["at most", "less than"]),
        ] {
            // `exclusiveMinimum` is a flag in OpenAPI 3.0, and a number in 3.1.
            for (bound, is_strict) in [(&schema[inclusive], schema[exclusive] == true), (&schema[exclusive], true)] {
                let holds = |order| order == right || (order == Equal && !is_strict);
                if bound.is_number() && !compare(value, &bound.into()).is_some_and(holds) {
                    self.fail(|| format!("must be {} {bound}", words[usize::from(is_strict)]));
                }
            }
        }
        let factor = &schema["multipleOf"];
        if factor.as_f64().is_some_and(|factor| factor > 0.0) && !is_multiple(value, &factor.into()) {
            self.fail(|| format!("must be a multiple of {factor}"));
        }
    }
}

fn integer(value: &Value) -> Option<i128> {
    match *value {
        Value::Int(number) => Some(number.into()),
        Value::UInt(number) => Some(number.into()),
        _ => None,
    }
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    match integer(left).zip(integer(right)) {
        Some((left, right)) => Some(left.cmp(&right)),
        None => number(left)?.partial_cmp(&number(right)?),
    }
}

/// Allows for rounding, so that 0.3 is a multiple of 0.1.
fn is_multiple(value: &Value, factor: &Value) -> bool {
    if let Some((value, factor)) = integer(value).zip(integer(factor)) {
        return value.checked_rem(factor) == Some(0);
    }
    let quotient = number(value).zip(number(factor)).map_or(f64::NAN, |(value, factor)| value / factor);
    (quotient - quotient.round()).abs() <= quotient.abs() * 1e-12
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Float(number) if number.fract() != 0.0 => "a number",
        Value::Int(_) | Value::UInt(_) | Value::Float(_) => "an integer",
        Value::String(_) => "a string",
        Value::Sequence(_) => "an array",
        Value::Mapping(_) => "an object",
    }
}

/// The types that a schema allows, in words. None means any.
pub(super) fn type_names(schema: &Json) -> Vec<&'static str> {
    if schema["x-kubernetes-int-or-string"] == true {
        return vec!["an integer", "a string"];
    }
    let given = &schema["type"];
    let is_given = |name: &str| given == name || list(given).iter().take(TYPES.len()).any(|each| each == name);
    TYPES.into_iter().filter(|(name, _)| is_given(name)).map(|(_, words)| words).collect()
}

/// The first few, as a list.
pub(super) fn some_of(mut all: impl Iterator<Item = String>) -> String {
    let some = Vec::from_iter(all.by_ref().take(12).map(|each| cut(each, 80))).join(", ");
    if all.next().is_some() { some + ", ..." } else { some }
}

pub(super) fn cut(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push_str("...");
    }
    text
}
