//! Cuts a live object down to the part that a diff shows.

use serde_json::{Map, Value};

use super::compare::{covers, holds_amounts, is_filled_in, is_zero, same_quantity};
use super::defaults::{has_free_keys, is_default};
use super::{Ownership, field, has_key, is_leaf, keyed_children};
use crate::names;
use crate::object::Object;

/// The server writes these before it notes who set what, so they count as the writer's.
const SET_BY_SERVER: [&str; 2] = ["kubernetes.io/metadata.name", "deprecated.daemonset.template.generation"];

/// The part of `live` that writing `desired` can change, spelled as `desired` is wherever they mean the same.
pub(crate) fn project(live: &Value, desired: &Value) -> Value {
    Projection { hides_defaults: names::is_kubernetes_group(live.group()) }.of(live, desired)
}

/// For comparing two objects that both come from the server.
pub(crate) fn project_with_defaults(live: &Value, desired: &Value) -> Value {
    Projection { hides_defaults: false }.of(live, desired)
}

struct Projection {
    hides_defaults: bool,
}

impl Projection {
    fn of(&self, live: &Value, desired: &Value) -> Value {
        let adopting = desired.label(names::APP).is_some_and(|label| live.label(names::APP) != Some(label));
        let mut going = Ownership::of(live, desired, adopting).going();
        if let Some(spec) = going.children.get_mut("f:spec").filter(|spec| spec.children.len() > 1) {
            spec.children.remove("f:replicas");
        }
        self.value(live, desired, Some(&going.to_json()).filter(|going| !is_leaf(going)), ["", ""])
    }

    /// `place` is the last two keys on the way to `live`.
    fn value(&self, live: &Value, desired: &Value, owned: Option<&Value>, place: [&str; 2]) -> Value {
        match live {
            Value::Object(map) => self.map(live, map, desired, owned, place),
            Value::Array(items) => {
                let keys = owned.map(keyed_children).unwrap_or_default();
                let mut unpaired: Vec<_> = desired.items().iter().collect();
                let project_item = |(index, item): (usize, &Value)| {
                    if keys.is_empty() {
                        return Some(match &desired[index] {
                            Value::Null => item.clone(),
                            desired => self.value(item, desired, owned, place),
                        });
                    }
                    let (key, child) = keys.iter().find(|(key, _)| has_key(item, key))?;
                    let partner = unpaired.iter().position(|desired| has_key(desired, key));
                    let desired = partner.map_or(&Value::Null, |index| unpaired.remove(index));
                    Some(self.value(item, desired, Some(child), place))
                };
                items.iter().enumerate().filter_map(project_item).collect()
            }
            Value::Number(_) if covers(desired, live) => desired.clone(),
            _ if is_amount(place)
                && same_quantity(desired, live)
                && (!desired.is_string() || has_unit(desired) || has_unit(live)) =>
            {
                desired.clone()
            }
            _ => live.clone(),
        }
    }

    fn map(
        &self,
        live: &Value,
        map: &Map<String, Value>,
        desired: &Value,
        owned: Option<&Value>,
        place: [&str; 2],
    ) -> Value {
        let whole = owned.is_some_and(is_leaf);
        let mut kept = Map::new();
        for (key, value) in map {
            let is_asked = desired.get(key).is_some();
            let child = if whole { owned } else { owned.and_then(|node| field(node, key)) };
            let may_be_ours = !whole || desired.is_null() || !is_filled_in(live, key, place[1]) && !is_zero(desired);
            let comes_back = SET_BY_SERVER.contains(&key.as_str())
                || value.is_null()
                || self.hides_defaults && !has_free_keys(place[1]) && is_default(live, key);
            if is_asked || child.is_some() && may_be_ours && !comes_back {
                let part = self.value(value, &desired[key], child, [place[1], key.as_str()]);
                if is_asked || !self.hides_defaults || part.as_object().is_none_or(|part| !part.is_empty()) {
                    kept.insert(key.clone(), part);
                }
            }
        }
        let omitted = desired.entries().filter(|(key, value)| is_zero(value) && !map.contains_key(*key));
        kept.extend(omitted.map(|(key, value)| (key.clone(), value.clone())));
        Value::Object(kept)
    }
}

/// Whether the server respells a quantity here. Elsewhere `1Gi` and `1024Mi` are different text.
fn is_amount([parent, key]: [&str; 2]) -> bool {
    holds_amounts(parent)
        || matches!(parent, "default" | "defaultRequest" | "maxLimitRequestRatio" | "overhead" | "podFixed")
        || matches!(
            (parent, key),
            ("emptyDir", "sizeLimit") | ("resourceFieldRef", "divisor") | ("target", "value" | "averageValue")
        )
}

fn has_unit(value: &Value) -> bool {
    value.text().ends_with(|c: char| c.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_amounts_are_respelled() {
        let object = |amount: &str, text: &str| {
            serde_json::json!({
                "data": {"size": text},
                "containers": [{"env": [{"value": text}], "limits": {"memory": amount}}],
                "emptyDir": {"sizeLimit": amount},
            })
        };
        assert_eq!(project(&object("1Gi", "1Gi"), &object("1024Mi", "1024Mi")), object("1024Mi", "1Gi"));
    }
}
