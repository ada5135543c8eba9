//! A release's values, as the keys of an install's Secret.

use davit_model::install::HELM_SET_KEY;
use serde_json::{Map, Value};

use super::HelmRelease;
use crate::error::{Error, Result};

/// Helm prints a number from a file as `1e+06` from here on, and one from `--set` in full.
const LARGE: u64 = 1_000_000;

/// The record does not say where a number came from. Unless the release's objects show one with an exponent, large
/// numbers are also given as `--set` would give them.
pub(super) fn of(release: &HelmRelease) -> Result<std::collections::BTreeMap<String, Vec<u8>>> {
    let all = Value::Object(release.values.clone());
    let has_exponent = |object: &Value| ["e+0", "e+1"].iter().any(|it| object.to_string().contains(it));
    let large = with_large_numbers(&all).filter(|_| !release.objects.iter().any(has_exponent));
    let file = |(key, values): (&str, Value)| {
        let text = davit_yaml::to_yaml([&(&values).into()], &Default::default()).map_err(Error::new)?;
        Ok((key.to_owned(), text.into_bytes()))
    };
    [("values-000.yml", all)].into_iter().chain(large.map(|large| (HELM_SET_KEY, large))).map(file).collect()
}

/// A list stays whole, since it replaces the one in the file before.
fn with_large_numbers(value: &Value) -> Option<Value> {
    match value {
        Value::Object(map) => {
            let parts = map.iter().filter_map(|(key, value)| Some((key.clone(), with_large_numbers(value)?)));
            Some(Map::from_iter(parts)).filter(|parts| !parts.is_empty()).map(Value::Object)
        }
        Value::Array(items) => items.iter().any(|item| with_large_numbers(item).is_some()).then(|| value.clone()),
        _ => value.as_i64().is_some_and(|number| number.unsigned_abs() >= LARGE).then(|| value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_large_whole_numbers_are_set_again() {
        let values =
            json!({"a": {"bytes": 20_000_000, "port": 80}, "b": {"c": 1.5e9}, "list": [1, {"id": -1_000_000}]});
        assert_eq!(with_large_numbers(&values), Some(json!({"a": {"bytes": 20_000_000}, "list": values["list"]})));
        assert_eq!(with_large_numbers(&json!({"a": [999_999], "b": "1000000"})), None);
    }
}
