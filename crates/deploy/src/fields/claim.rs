//! Works out the set of fields that a manifest sets. We have no schema, so the other sets show how it is built.

use serde_json::Value;

use super::keys::{key_of, pair};
use super::set::{Set, field_name, item_name, value_name};
use crate::object::Object;

/// The fields of `asked` that `live` has already. `shape` holds all that anyone owns of `live`.
pub(super) fn claim(asked: &Value, live: &Value, shape: &Set) -> Set {
    let mut claimed = fields(asked, live, Some(shape).filter(|shape| !shape.is_leaf()));
    // The server tracks none of these.
    claimed.children.retain(|name, _| !matches!(name.as_str(), "f:apiVersion" | "f:kind"));
    if let Some(metadata) = claimed.children.get_mut("f:metadata") {
        metadata.children.retain(|name, _| !matches!(name.as_str(), "f:name" | "f:namespace"));
    }
    claimed.children.retain(|_, child| !child.is_empty());
    claimed
}

fn fields(asked: &Value, live: &Value, shape: Option<&Set>) -> Set {
    let mut claimed = Set::default();
    match (asked, shape) {
        (_, Some(shape)) if shape.is_leaf() => return Set::WHOLE,
        // Where a map that nobody owns is replaced whole, the server turns its keys into the map.
        (Value::Object(map), _) => {
            for (key, value) in map {
                let (name, Some(live)) = (field_name(key), live.get(key)) else { continue };
                if !value.is_null() || live.is_null() {
                    let child = fields(value, live, shape.and_then(|shape| shape.children.get(&name)));
                    claimed.put(name, child);
                }
            }
        }
        (Value::Array(items), Some(shape)) if shape.holds_values() => {
            let present = items.iter().filter(|item| live.items().contains(item));
            present.for_each(|item| claimed.put(value_name(item), Set::WHOLE));
        }
        (Value::Array(items), Some(shape)) => {
            let key_fields = shape.key_fields();
            for (live, partner) in live.items().iter().zip(pair(live.items(), items, &key_fields)) {
                let Some(index) = partner else { continue };
                let name = item_name(&key_of(live, &key_fields));
                let item = Set { itself: true, ..fields(&items[index], live, shape.children.get(&name)) };
                claimed.children.entry(name).or_default().add(&item);
            }
        }
        // What is in it came from admission, and stays.
        (Value::Array(items), None) if items.is_empty() && !live.items().is_empty() => {}
        _ => return Set::WHOLE,
    }
    claimed
}
