//! Filling in defaults.

use davit_yaml::{Node, Nodes, Value};
use serde_json::Value as Json;

use super::Segment;
use super::path::child;
use super::tree::{equal, identical, merge, non_empty, size};
use super::walk::{Walk, list, named};

/// For each node that is made, so that the limit on work bounds memory too.
const NODE_STEPS: usize = 16;

impl<'a> Walk<'a> {
    /// Adds the keys that `value` lacks, at any depth. `own` is what the package sets there.
    pub(super) fn fill(&mut self, schema: &'a Json, value: &mut Value, own: Option<&Value>) {
        if value.children().is_none() {
            return;
        }
        let resolved = self.referent(schema).unwrap_or(schema);
        self.inside.push(resolved);
        for part in self.parts(schema) {
            if self.is_spent() {
                break;
            }
            let is_own_list = matches!(value, Value::Sequence(_))
                && self.spend(size(value))
                && own.is_some_and(|own| identical(own, value));
            match value {
                Value::Mapping(entries) => self.fill_mapping(part, entries, own),
                Value::Sequence(items) if part["items"].is_object() => {
                    self.fill_items(&part["items"], items, is_own_list);
                }
                _ => {}
            }
        }
        self.inside.pop();
    }

    fn fill_mapping(&mut self, schema: &'a Json, entries: &mut Nodes, own: Option<&Value>) {
        for at in 0..entries.len() {
            let mut schemas = self.declared(schema, &entries[at].key);
            if schemas.is_empty() {
                schemas.extend(schema.get("additionalProperties"));
            }
            for each in schemas {
                let segment = Segment::Key(entries[at].key.clone());
                let own = own.and_then(|own| child(own, &segment));
                self.at(segment, |walk| walk.fill(each, entries.value_mut(at), own));
            }
        }
        for (name, each) in named(&schema["properties"]) {
            let key = Value::from(name);
            if self.spend(size(&key))
                && entries.position(&key).is_none()
                && let Some(default) = self.at(Segment::Key(key.clone()), |walk| walk.default_of(each))
            {
                entries.push(Node::entry(key, default));
            }
        }
    }

    /// A list replaces earlier ones whole, so the keys of its items are put in order here.
    fn fill_items(&mut self, schema: &'a Json, items: &mut Nodes, is_own: bool) {
        for at in 0..items.len() {
            let own = is_own.then(|| items[at].value.clone());
            self.at(Segment::Index(at), |walk| {
                let item = items.value_mut(at);
                walk.fill(schema, item, own.as_ref());
                if let Some(mut ordered) = walk.at_default(schema, item, own.as_ref()) {
                    let defaults = ordered.clone();
                    merge(&mut ordered, item);
                    merge(&mut ordered, &defaults);
                    *item = ordered;
                }
            });
        }
    }

    /// The part of `value` that the package does not set and that equals its default, in the schema's order.
    pub(super) fn at_default(&mut self, schema: &'a Json, value: &Value, own: Option<&Value>) -> Option<Value> {
        let Value::Mapping(entries) = value else { return None };
        if !self.keeps_order {
            return None;
        }
        let (parts, mut found) = (self.parts(schema), Nodes::default());
        let mut keys: Vec<(Value, &Json)> = Vec::new();
        for part in parts {
            keys.extend(named(&part["properties"]).map(|(name, each)| (name.into(), each)));
            if let Some(each) = part.get("additionalProperties").filter(|each| each.is_object()) {
                let others = entries
                    .iter()
                    .filter(|node| node.key.as_str().is_none_or(|key| part["properties"].get(key).is_none()));
                keys.extend(others.map(|node| (node.key.clone(), each)));
            }
            if !self.spend(keys.iter().map(|(key, _)| size(key)).sum()) {
                return None;
            }
        }
        for (key, each) in keys {
            let Some(value) = entries.lookup(&key) else { continue };
            let segment = Segment::Key(key.clone());
            let own = own.and_then(|own| child(own, &segment));
            let part = self.at(segment, |walk| {
                let default = if own.is_none() { walk.default_of(each) } else { None };
                default.filter(|default| equal(default, value)).or_else(|| walk.at_default(each, value, own))
            });
            part.into_iter().for_each(|part| found.set(Node::entry(key.clone(), part)));
        }
        non_empty(found)
    }

    /// What a missing key gets: its `default`, or else an object of the defaults below it.
    fn default_of(&mut self, schema: &'a Json) -> Option<Value> {
        if self.building.iter().any(|outer| std::ptr::eq(*outer, schema)) {
            return None;
        }
        self.building.push(schema);
        let parts = self.parts(schema);
        let value = match parts.iter().find_map(|part| part.get("default")).and_then(|it| self.usable(schema, it)) {
            Some(default) => self.open_part(default),
            None => self.implied_object(schema, &parts),
        };
        self.building.pop();
        value
    }

    /// A default that breaks its own schema, such as `"false"` for a boolean, is a slip.
    fn usable(&mut self, schema: &'a Json, default: &Json) -> Option<Value> {
        let mut value = Value::from(default);
        self.spend(NODE_STEPS * size(&value));
        let outer = std::mem::replace(&mut self.in_default, true);
        self.fill(schema, &mut value, None);
        let fits = self.fits(schema, &value, Some(&value));
        self.in_default = outer;
        fits.then_some(value)
    }

    fn open_part(&mut self, default: Value) -> Option<Value> {
        match default {
            Value::Mapping(entries) if !entries.is_empty() => {
                let open = entries.iter().filter_map(|node| {
                    let value = self.at(Segment::Key(node.key.clone()), |walk| walk.open_part(node.value.clone()))?;
                    Some(Node::entry(node.key.clone(), value))
                });
                non_empty(open.collect())
            }
            value => self.is_open(Some(&value)).then_some(value),
        }
    }

    /// An object that would lack a required key is an option that the consumer has not taken.
    fn implied_object(&mut self, schema: &'a Json, parts: &[&'a Json]) -> Option<Value> {
        let mut value = Value::Mapping(Nodes::default());
        let resolved = self.referent(schema).unwrap_or(schema);
        let holds_itself = self.inside.iter().any(|outer| std::ptr::eq(*outer, resolved));
        if holds_itself || parts.iter().any(|part| part["type"].as_str().is_some_and(|name| name != "object")) {
            return None;
        }
        self.fill(schema, &mut value, None);
        let mut is_whole = !value.is_empty();
        for name in parts.iter().flat_map(|part| list(&part["required"])).filter_map(Json::as_str) {
            is_whole = is_whole
                && self.spend(1 + name.len() / 64)
                && (value.get(name).is_some() || !self.at(Segment::Key(name.into()), |walk| walk.is_open(None)));
        }
        (is_whole && self.spend(NODE_STEPS)).then_some(value)
    }
}
