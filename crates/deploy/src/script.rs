//! YAML and code that a package embeds in its manifests.

use serde_json::Value;

use crate::report::one_line;

pub(crate) fn parse_yaml(text: &str) -> Result<Value, String> {
    serde_saphyr::from_str(text).map_err(|error| one_line(&error.to_string(), 300))
}

pub(crate) fn to_yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value:#}\n"))
}

pub(crate) fn overlay(_overlay: &str, _current: &Value, _new: &Value, _existing: &Value) -> Result<Value, String> {
    Err("ytt rebase rules are not supported".into())
}

pub(crate) fn is_done(_script: &str, _object: &Value) -> Result<Value, String> {
    Err("Starlark wait rules are not supported".into())
}
