//! The keys that tell the items of a list apart.

use std::collections::{BTreeSet, HashMap, VecDeque};

use serde_json::Value;

use crate::object::Object;

/// A key field of a list item. The only one with a default in Kubernetes' own kinds is a port's protocol.
pub(crate) fn has_key_field(item: &Value, name: &str, value: &Value) -> bool {
    item.get(name).filter(|own| !own.is_null()).map_or(name != "protocol" || value == "TCP", |own| own == value)
}

pub(super) fn has_key(item: &Value, key: &Value) -> bool {
    item.is_object() && key.entries().all(|(name, value)| has_key_field(item, name, value))
}

pub(super) fn key_of(item: &Value, fields: &BTreeSet<String>) -> Value {
    let present = fields.iter().filter(|field| !item[field].is_null());
    Value::Object(present.map(|field| (field.clone(), item[field].clone())).collect())
}

pub(super) fn describe_key(key: &Value) -> String {
    let pair = |(name, value): (&String, &Value)| format!("{name}={}", value.to_string().trim_matches('"'));
    key.entries().map(pair).collect::<Vec<_>>().join(",")
}

/// For each item of `live`, the index of the one in `items` that has its key. Those with one key pair up in order.
pub(super) fn pair(live: &[Value], items: &[Value], fields: &BTreeSet<String>) -> Vec<Option<usize>> {
    let mut waiting: HashMap<Value, VecDeque<usize>> = HashMap::new();
    for (index, item) in items.iter().enumerate().filter(|(_, item)| item.is_object()) {
        waiting.entry(key_of(item, fields)).or_default().push_back(index);
    }
    let keys: Vec<_> = live.iter().map(|item| key_of(item, fields)).collect();
    let mut partners: Vec<_> = keys.iter().map(|key| waiting.get_mut(key)?.pop_front()).collect();
    // A manifest can leave a part of a key to its default.
    let partial = waiting.into_iter().filter(|(key, _)| key.entries().count() < fields.len());
    let mut rest: BTreeSet<usize> = partial.flat_map(|(_, indexes)| indexes).collect();
    for (partner, key) in partners.iter_mut().zip(&keys).filter(|(partner, _)| partner.is_none()) {
        *partner = rest.iter().copied().find(|index| has_key(&items[*index], key));
        partner.inspect(|index| _ = rest.remove(index));
    }
    partners
}
