//! Draws manifests from `kinds.yml`. Each is a variation of the one before it.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

#[derive(Clone)]
pub struct Generator<'a> {
    parts: &'a Value,
    template: &'a Value,
    /// What was chosen at each place so far.
    choices: HashMap<String, usize>,
}

struct Draw<'a, 'b> {
    generator: &'b mut Generator<'a>,
    rng: &'b mut Rng,
    /// The share of choices that is made anew.
    change: f32,
}

impl<'a> Generator<'a> {
    pub fn new(parts: &'a Value, template: &'a Value) -> Self {
        Self { parts, template, choices: HashMap::new() }
    }

    pub fn draw(&mut self, rng: &mut Rng) -> Value {
        let (template, metadata) = (self.template, &self.parts["metadata"]);
        let change = [0.05, 0.2, 0.5, 1.0][rng.usize(..4)];
        let mut draw = Draw { generator: self, rng, change };
        let mut manifest = draw.value(template, "");
        manifest["metadata"] = draw.value(metadata, "metadata");
        manifest
    }
}

impl Draw<'_, '_> {
    fn choose(&mut self, place: String, count: usize) -> usize {
        let (fresh, again) = (self.rng.usize(..count), self.rng.f32() < self.change);
        let choice = self.generator.choices.entry(place).or_insert(fresh);
        if again {
            *choice = fresh;
        }
        *choice
    }

    fn one_of(&mut self, options: &Value, place: &str) -> Value {
        let index = self.choose(format!("{place}/one"), options.as_array().unwrap().len());
        self.value(&options[index], &format!("{place}/{index}"))
    }

    fn some_of(&mut self, options: &[Value], place: &str) -> Value {
        let always = self.choose(format!("{place}/always"), options.len());
        let mut items = Vec::new();
        for (index, option) in options.iter().enumerate() {
            if index == always || self.choose(format!("{place}/{index}/some"), 2) == 0 {
                items.push(self.value(option, &format!("{place}/{index}")));
            }
        }
        if self.choose(format!("{place}/order"), 4) == 0 {
            items.reverse();
        }
        items.into()
    }

    fn value(&mut self, template: &Value, place: &str) -> Value {
        let fields = match template {
            Value::Object(fields) => fields,
            Value::Array(items) => {
                return items.iter().enumerate().map(|(i, item)| self.value(item, &format!("{place}/{i}"))).collect();
            }
            scalar => return scalar.clone(),
        };
        let mut map = Map::new();
        for (key, child) in fields {
            let (name, place) = (key.trim_end_matches('?'), format!("{place}/{key}"));
            let value = match name {
                "$one" | "$with" => self.one_of(child, &place),
                "$some" => self.some_of(child.as_array().unwrap(), &place),
                "$use" => self.value(&self.generator.parts[child.as_str().unwrap()], &place),
                _ => self.value(child, &place),
            };
            match (name.starts_with('$'), value) {
                (true, Value::Object(more)) => map.extend(more),
                (true, other) => return other,
                (false, value) if name == key => _ = map.insert(name.into(), value),
                (false, value) => {
                    let value = match (self.choose(place, 12), value) {
                        (0..=4, _) => continue,
                        (5, _) => Value::Null,
                        (6, Value::Object(_)) if !key.ends_with("??") => json!({}),
                        (6, Value::Array(_)) => json!([]),
                        (_, value) => value,
                    };
                    map.insert(name.into(), value);
                }
            }
        }
        map.into()
    }
}

/// The manifest as it is meant: a null counts as left out, unless it is a label or the schema allows it.
pub fn meaning(manifest: &Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(map) => {
                map.retain(|key, value| !value.is_null() || key == "maybe");
                map.iter_mut().filter(|(key, _)| *key != "maybe" && *key != "free").for_each(|(_, value)| strip(value));
            }
            Value::Array(items) => {
                items.retain(|item| !item.is_null());
                items.iter_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let mut meant = manifest.clone();
    for map in ["/metadata/labels", "/metadata/annotations"] {
        let values = meant.pointer_mut(map).and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
        values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
    }
    strip(&mut meant);
    meant
}

/// The merge patch that makes `to` of `from`, as far as it is not about metadata or the replica count.
pub fn edit(from: &Value, to: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (from, to) else { return to.clone() };
    let keys = old.keys().chain(new.keys()).filter(|key| from[key] != to[key]);
    let keys = keys.filter(|key| !matches!(key.as_str(), "metadata" | "replicas" | "apiVersion"));
    // Removing this one only takes its owner away, and then it cannot be told from a webhook's.
    let keys = keys.filter(|key| *key != "ipFamilyPolicy" || !to[key].is_null());
    Value::Object(keys.map(|key| (key.clone(), edit(&from[key], &to[key]))).collect())
}
