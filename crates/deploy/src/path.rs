//! Paths into an object, as kapp Config rules write them.

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::object::Object;

/// One step to one place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

impl Step {
    pub(crate) fn get<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => value.get(key),
            Self::Index(index) => value.get(index),
        }
    }

    fn get_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Key(key) => value.get_mut(key),
            Self::Index(index) => value.get_mut(index),
        }
    }
}

pub(crate) fn get<'a>(value: &'a Value, place: &[Step]) -> Option<&'a Value> {
    place.iter().try_fold(value, |value, step| step.get(value))
}

pub(crate) fn get_mut<'a>(value: &'a mut Value, place: &[Step]) -> Option<&'a mut Value> {
    place.iter().try_fold(value, |value, step| step.get_mut(value))
}

/// The value at `place`, made null if missing. Missing maps on the way are made, but not list items.
pub(crate) fn make<'a>(mut value: &'a mut Value, place: &[Step]) -> Option<&'a mut Value> {
    let existing = place.iter().rposition(|step| matches!(step, Step::Index(_))).map_or(0, |last| last + 1);
    value = get_mut(value, &place[..existing])?;
    for step in &place[existing..] {
        let Step::Key(key) = step else { return None };
        if value.is_null() {
            *value = Value::Object(Map::new());
        }
        value = value.as_object_mut()?.entry(key.as_str()).or_insert(Value::Null);
    }
    Some(value)
}

pub(crate) fn remove(value: &mut Value, place: &[Step]) -> Option<Value> {
    let (last, parents) = place.split_last()?;
    match (get_mut(value, parents)?, last) {
        (Value::Object(map), Step::Key(key)) => map.remove(key),
        (Value::Array(items), Step::Index(index)) if *index < items.len() => Some(items.remove(*index)),
        _ => None,
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
enum Part {
    One(Step),
    AllIndexes,
    Keys(Regex),
}

impl TryFrom<Value> for Part {
    type Error = String;

    fn try_from(part: Value) -> Result<Self, String> {
        if let Some(key) = part.as_str() {
            Ok(Self::One(Step::Key(key.into())))
        } else if let Some(index) = part["index"].as_u64().and_then(|index| index.try_into().ok()) {
            Ok(Self::One(Step::Index(index)))
        } else if part["allIndexes"] == true {
            Ok(Self::AllIndexes)
        } else if let Some(pattern) = part["regex"].as_str() {
            let regex = regex::RegexBuilder::new(pattern).size_limit(1 << 18).build();
            regex.map(Self::Keys).map_err(|error| error.to_string())
        } else {
            Err(format!("{part} in a path is not a key, {{index: n}}, {{allIndexes: true}} or {{regex: ...}}"))
        }
    }
}

/// A pattern that stands for any number of places.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Path(Vec<Part>);

impl Path {
    /// Keys with spaces between them; `*` is every item of a list.
    pub(crate) fn new(text: &str) -> Self {
        let part = |word: &str| if word == "*" { Part::AllIndexes } else { Part::One(Step::Key(word.into())) };
        Self(text.split(' ').map(part).collect())
    }

    /// The places that exist in `value`, in order.
    pub(crate) fn find(&self, value: &Value) -> Vec<Vec<Step>> {
        let mut found = Vec::new();
        expand(&self.0, value, false, &mut Vec::new(), &mut found);
        found
    }

    /// The places that exist in `value`, or would if missing maps were made.
    pub(crate) fn reach(&self, value: &Value) -> Vec<Vec<Step>> {
        let mut found = Vec::new();
        expand(&self.0, value, true, &mut Vec::new(), &mut found);
        found
    }

    pub(crate) fn remove_from(&self, value: &mut Value) {
        for place in self.find(value).iter().rev() {
            remove(value, place);
        }
    }
}

fn expand(parts: &[Part], value: &Value, or_missing: bool, place: &mut Vec<Step>, found: &mut Vec<Vec<Step>>) {
    let Some((part, rest)) = parts.split_first() else { return found.push(place.clone()) };
    let mut enter = |step: Step, child: &Value| {
        place.push(step);
        expand(rest, child, or_missing, place, found);
        place.pop();
    };
    match part {
        Part::One(step) => match step.get(value) {
            Some(child) => enter(step.clone(), child),
            None if or_missing && matches!(step, Step::Key(_)) => enter(step.clone(), &Value::Null),
            None => {}
        },
        Part::AllIndexes => value.items().iter().enumerate().for_each(|(i, item)| enter(Step::Index(i), item)),
        Part::Keys(regex) => {
            value.entries().filter(|(key, _)| regex.is_match(key)).for_each(|(k, v)| enter(Step::Key(k.clone()), v));
        }
    }
}
