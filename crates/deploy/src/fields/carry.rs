//! Adds to a manifest what others put into the live object, so that replacing the one with the other keeps it.
//!
//! That is what controllers own, and what nobody owns, since admission runs after the server has noted who set what.
//! Everything else is left to the server, which fills in its defaults as it would for a new object.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::{Map, Value};

use super::Ownership;
use super::defaults::{has_default, has_free_keys, is_default};
use super::keys::{describe_key, key_of, pair};
use super::schema::{self, beyond_defaults, list_keys, pod_list_keys};
use super::set::{Set, field_name, item_name, value_name};
use crate::names;
use crate::object::Object;

/// Where to depart from ownership. Both hold paths as [`Carried`] gives them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Exceptions<'a> {
    /// Added by hand, and kept.
    pub tolerated: &'a [String],
    /// Others' fields that are not kept.
    pub displaced: &'a [String],
}

#[derive(Debug, Default)]
pub(crate) struct Carried {
    /// The paths of what was kept for others, and could make way.
    pub kept: Vec<String>,
    /// What people added, by path and manager. Of this, only what is tolerated was kept.
    pub added: Vec<(String, String)>,
    /// The object is of a custom kind, and has a value that only its schema can explain.
    pub needs_schema: bool,
}

/// One place in an object, as each set has it.
#[derive(Clone)]
struct Holders<'a> {
    ours: Option<&'a Set>,
    by_hand: Vec<(&'a str, &'a Set)>,
    staying: Option<&'a Set>,
    unclear: Option<&'a Set>,
    schema: &'a Value,
}

impl<'a> Holders<'a> {
    fn child(&self, name: &str) -> Self {
        let child = |set: &'a Set| set.children.get(name);
        Self {
            ours: self.ours.and_then(child),
            by_hand: self.by_hand.iter().filter_map(|(manager, set)| Some((*manager, child(set)?))).collect(),
            staying: self.staying.and_then(child),
            unclear: self.unclear.and_then(child),
            schema: schema::child(self.schema, name),
        }
    }

    fn all(&self) -> impl Iterator<Item = &'a Set> {
        self.ours.into_iter().chain(self.staying).chain(self.by_hand.iter().map(|(_, set)| *set))
    }

    fn are_none(&self) -> bool {
        self.all().next().is_none()
    }

    /// Whether the value is known to have parts with owners of their own.
    fn have_parts(&self) -> bool {
        self.all().any(|set| !set.is_leaf())
    }
}

struct Carrier<'a> {
    exceptions: Exceptions<'a>,
    is_builtin: bool,
    is_pod: bool,
    is_complete: bool,
    in_metadata: bool,
    path: String,
    carried: Carried,
}

impl Ownership<'_> {
    /// Completes `target`, which starts as the manifest. With `has_status`, the status is no part of either.
    /// `schema` is that of a custom kind, or null.
    pub(crate) fn carry(
        &self,
        target: &mut Value,
        has_status: bool,
        exceptions: Exceptions,
        schema: &Value,
    ) -> Carried {
        let live = self.live;
        let holders = Holders {
            ours: Some(&self.ours),
            by_hand: self.by_hand.iter().map(|(manager, set)| (*manager, set)).collect(),
            staying: Some(&self.staying),
            unclear: Some(&self.unclear),
            schema,
        };
        let mut carrier = Carrier {
            exceptions,
            is_builtin: names::is_kubernetes_group(live.group()),
            is_pod: live.is(names::POD),
            is_complete: self.is_complete,
            in_metadata: false,
            path: String::new(),
            carried: Carried::default(),
        };
        let Some(target) = target.as_object_mut() else { return carrier.carried };
        for (key, _) in live.entries().filter(|(key, _)| !has_status || *key != "status") {
            carrier.in_metadata = key == "metadata";
            carrier.field(target, live, key, &holders, true);
        }
        carrier.carried
    }
}

impl Carrier<'_> {
    /// `wanted` says that the map itself would be there without others, so what admission put into it still belongs.
    fn field(&mut self, target: &mut Map<String, Value>, parent: &Value, key: &str, holders: &Holders, wanted: bool) {
        let length = self.path.len();
        let _ = write!(self.path, "{}{key}", if length == 0 { "" } else { "." });
        let (live, holders) = (&parent[key], holders.child(&field_name(key)));
        // These are there even when they are empty, so an owner of the map does not own what was put into it since.
        let is_open = match key {
            "metadata" | "labels" | "annotations" => self.in_metadata || self.is_builtin && holders.have_parts(),
            "resources" | "securityContext" => self.is_builtin && length > 0,
            _ => false,
        } && live.is_object();
        let has_parts = is_open || holders.have_parts() || self.in_metadata && live.is_array();
        let defaults = self.is_builtin && !self.in_metadata && !has_free_keys(&self.path[..length]);
        // An apply owns neither the defaults nor a list that it left empty.
        let may_be_default = || defaults && has_default(parent, key);
        let is_unowned = !has_parts && holders.are_none() && holders.unclear.is_none();
        let is_left_out = |own: &Value| own.is_null() || is_unowned && own.as_array().is_some_and(Vec::is_empty);
        match target.get_mut(key) {
            Some(own) if !is_left_out(own) => {
                if has_parts {
                    self.parts(own, live, &holders, true);
                } else if holders.unclear.is_none() && (live.is_array() || live.is_object()) && !may_be_default() {
                    self.admitted_parts(own, parent, key, &holders);
                }
            }
            _ if has_parts && (is_open || !holders.are_none()) => {
                let mut own = if live.is_array() { Value::Array(Vec::new()) } else { Value::Object(Map::new()) };
                self.parts(&mut own, live, &holders, wanted && (is_open || live.is_array()));
                if own.entries().next().is_some() || !own.items().is_empty() {
                    target.insert(key.into(), own);
                }
            }
            _ if holders.are_none() => {
                if wanted && (self.is_pod || !may_be_default()) && !live.as_array().is_some_and(Vec::is_empty) {
                    self.ask_for_schema();
                    let admitted = beyond_defaults(live, holders.schema).filter(|_| self.keeps_unowned());
                    target.extend(admitted.map(|value| (key.into(), value)));
                }
            }
            _ => {
                if self.keeps(&holders, live.is_null() || defaults && is_default(parent, key)) {
                    target.insert(key.into(), live.clone());
                }
            }
        }
        self.path.truncate(length);
    }

    /// Keeps what admission put into a map or list that the manifest has too, and of which nobody owns a part.
    fn admitted_parts(&mut self, target: &mut Value, parent: &Value, key: &str, holders: &Holders) {
        let (live, schema) = (&parent[key], holders.schema);
        if target == live || holders.are_none() && !schema["default"].is_null() {
            return;
        }
        if let (Value::Array(target), Value::Array(live)) = (&mut *target, live) {
            // Most lists with an owner are replaced whole, and changing one is not worth a request for the schema.
            if holders.are_none() || target.is_empty() {
                self.ask_for_schema();
            }
            let key_fields = if self.is_builtin { pod_list_keys(parent, key) } else { list_keys(schema) };
            if !key_fields.is_empty() {
                self.items(target, live, &key_fields, holders, true);
            } else if schema["x-kubernetes-list-type"] == "set" {
                self.values(target, live, holders, true);
            }
        } else if holders.are_none() && key != "selector" && schema["x-kubernetes-map-type"] != "atomic" {
            self.ask_for_schema();
            self.parts(target, live, holders, true);
        }
    }

    fn ask_for_schema(&mut self) {
        self.carried.needs_schema |= !self.is_builtin && !self.in_metadata && self.is_complete;
    }

    fn parts(&mut self, target: &mut Value, live: &Value, holders: &Holders, wanted: bool) {
        match (target, live) {
            (Value::Object(target), Value::Object(map)) => {
                map.keys().for_each(|key| self.field(target, live, key, holders, wanted));
            }
            (Value::Array(target), Value::Array(live)) => {
                let mut key_fields: BTreeSet<_> = holders.all().flat_map(Set::key_fields).collect();
                if self.in_metadata && live.iter().any(Value::is_object) {
                    key_fields.insert("uid".into());
                }
                if key_fields.is_empty() {
                    self.values(target, live, holders, wanted);
                } else {
                    self.items(target, live, &key_fields, holders, wanted);
                }
            }
            _ => {}
        }
    }

    fn values(&mut self, target: &mut Vec<Value>, live: &[Value], holders: &Holders, wanted: bool) {
        for value in live {
            let holders = holders.child(&value_name(value));
            if !target.contains(value)
                && if holders.are_none() { wanted && self.keeps_unowned() } else { self.keeps(&holders, false) }
            {
                target.push(value.clone());
            }
        }
    }

    fn items(
        &mut self,
        target: &mut Vec<Value>,
        live: &[Value],
        key_fields: &BTreeSet<String>,
        holders: &Holders,
        wanted: bool,
    ) {
        // Another's item keeps its place behind the one before it, since a new order would restart Pods.
        let (mut behind, mut place) = (vec![Vec::new(); target.len() + 1], 0);
        for (live, partner) in live.iter().zip(pair(live, target, key_fields)) {
            let (key, length) = (key_of(live, key_fields), self.path.len());
            let _ = write!(self.path, "[{}]", describe_key(&key));
            let holders = holders.child(&item_name(&key));
            if let Some(index) = partner {
                place = index + 1;
                if holders.have_parts() {
                    self.parts(&mut target[index], live, &holders, true);
                }
            } else {
                behind[place].extend(self.item(live, key, &holders, wanted));
            }
            self.path.truncate(length);
        }
        let own = std::iter::once(None).chain(std::mem::take(target).into_iter().map(Some));
        *target = own.zip(behind).flat_map(|(own, behind)| own.into_iter().chain(behind)).collect();
    }

    /// What stays of an item that the manifest does not have. It goes with whoever added it.
    fn item(&mut self, live: &Value, key: Value, holders: &Holders, wanted: bool) -> Option<Value> {
        let adders = Holders {
            ours: holders.ours.filter(|set| set.itself),
            by_hand: holders.by_hand.iter().copied().filter(|(_, set)| set.itself).collect(),
            staying: holders.staying.filter(|set| set.itself),
            ..*holders
        };
        if adders.staying.is_some() && holders.ours.is_some() && holders.have_parts() {
            let mut theirs = key;
            self.parts(&mut theirs, live, holders, true);
            return self.keeps(&adders, false).then_some(theirs);
        }
        let stays = match adders.are_none() {
            true => wanted && holders.ours.is_none() && self.keeps_unowned(),
            false => self.keeps(&adders, false),
        };
        stays.then(|| live.clone())
    }

    /// Whether a value that has a holder stays. If it `is_nothing`, leaving it out makes no difference.
    fn keeps(&mut self, holders: &Holders, is_nothing: bool) -> bool {
        if holders.staying.is_some() {
            return self.keeps_for_others();
        }
        let by_hand = holders.by_hand.first().filter(|_| holders.ours.is_none() && !is_nothing);
        let Some((manager, _)) = by_hand else { return false };
        self.carried.added.push((self.path.clone(), (*manager).into()));
        self.exceptions.tolerated.contains(&self.path) && self.keeps_for_others()
    }

    fn keeps_unowned(&mut self) -> bool {
        (self.in_metadata || self.is_complete || self.is_pod) && self.keeps_for_others()
    }

    fn keeps_for_others(&mut self) -> bool {
        // A controller may have put its only copy into a Secret or ConfigMap, so that never makes way.
        let is_data = self.is_builtin && matches!(self.path.split('.').next(), Some("data" | "binaryData"));
        if self.in_metadata || is_data {
            return true;
        }
        let stays = !self.exceptions.displaced.contains(&self.path);
        self.carried.kept.extend(stays.then(|| self.path.clone()));
        stays
    }
}
