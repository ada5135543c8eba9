//! Puts a target's name and labels into inline values. They go into strings, so they can never add structure.

use serde_json::Value;

use super::target::Target;
use crate::Failure;

const OPENING: &str = "$(target.";

pub(super) fn fill(value: &mut Value, target: &Target) -> Result<(), Failure> {
    match value {
        Value::String(text) if text.contains(OPENING) => *text = filled(text, target)?,
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill(item, target))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|field| fill(field, target))?,
        _ => {}
    }
    Ok(())
}

fn filled(mut rest: &str, target: &Target) -> Result<String, Failure> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once(OPENING) {
        if let Some(before) = before.strip_suffix('$') {
            text.extend([before, OPENING]);
            rest = after;
            continue;
        }
        let unknown = || Failure::invalid_spec("a value has $(target. with neither name) nor labels.KEY) after it");
        let (variable, after) = after.split_once(')').ok_or_else(unknown)?;
        let missing = |key| Failure::invalid_spec(format!("a value uses the label {key:?}, which the target lacks"));
        let value = match variable.strip_prefix("labels.") {
            Some(key) => target.labels.get(key).ok_or_else(|| missing(key))?,
            None if variable == "name" => &target.name,
            None => return Err(unknown()),
        };
        text.extend([before, value]);
        rest = after;
    }
    Ok(text + rest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rollout::TargetKind;

    #[test]
    fn variables_are_filled_and_a_wrong_one_is_refused() {
        let labels = [("example.com/region".to_owned(), "eu".to_owned())].into();
        let target = Target { kind: TargetKind::Namespace, name: "shop".into(), object: "shop".into(), labels };
        let text = "$(target.name).$(target.labels.example.com/region) $$(target.name) $(HOME)";
        assert_eq!(filled(text, &target).unwrap(), "shop.eu $(target.name) $(HOME)");
        for wrong in ["$(target.labels.tier)", "$(target.nmae)", "$(target.name"] {
            assert!(filled(wrong, &target).is_err(), "{wrong}");
        }
    }
}
