//! YAML and code that a package embeds in its manifests. The code blocks its thread.

use std::sync::LazyLock;
use std::time::Duration;

use davit_ytt::{Cache, DataValues, File, FileMark, Input, Limits};
use serde_json::{Value, json};

use crate::report::one_line;

const ERROR_LIMIT: usize = 600;
static PARSED: LazyLock<Cache> = LazyLock::new(|| Cache::new(1 << 20));

/// Calls the wait rule's function, and puts out what it returned.
const CALL_IS_DONE: &str = r#"#@ load("@ytt:data", "data")
#@ load("resource.star", "is_done")
verdict: #@ is_done(data.values)
"#;

pub(crate) fn parse_yaml(text: &str) -> Result<Value, String> {
    let documents = davit_yaml::parse(text.as_bytes(), &Default::default()).map_err(|error| error.to_string())?;
    let first = documents.iter().find(|document| !document.is_null());
    first.map_or(Ok(Value::Null), |document| document.to_json().map_err(|error| error.to_string()))
}

pub(crate) fn to_yaml(value: &Value) -> String {
    davit_yaml::to_yaml([&value.into()], &Default::default()).unwrap_or_else(|_| format!("{value:#}\n"))
}

/// Applies a ytt rebase rule to `current`.
pub(crate) fn overlay(overlay: &str, current: &Value, new: &Value, existing: &Value) -> Result<Value, String> {
    let mut input = Input::default();
    input.files =
        vec![File::new("resource.yml", to_yaml(current)).secret(), File::new("overlay.yml", overlay.to_owned())];
    input.file_marks.extend("resource.yml:type=yaml-plain".parse::<FileMark>());
    render(input, &json!({"existing": existing, "new": new, "_current": current}))
}

/// Asks a Starlark wait rule about `object`.
pub(crate) fn is_done(script: &str, object: &Value) -> Result<Value, String> {
    let mut input = Input::default();
    input.files = vec![File::new("resource.star", script.to_owned()), File::new("call.yml", CALL_IS_DONE)];
    let verdict = crate::object::take(&mut render(input, object)?, &[], "verdict");
    verdict.filter(Value::is_object).ok_or_else(|| "is_done must return a dict".into())
}

fn render(mut input: Input, values: &Value) -> Result<Value, String> {
    input.data_values.push(DataValues::document(values.into()).secret());
    // A rule runs for each object, and again at each of its changes, so it gets far less than a template does.
    let mut limits = Limits::default();
    (limits.steps, limits.memory_bytes, limits.time) = (5_000_000, 64 << 20, Duration::from_secs(5));
    let output =
        davit_ytt::render(&input, &limits, &PARSED).map_err(|error| one_line(&error.to_string(), ERROR_LIMIT))?;
    match output.documents().collect::<Vec<_>>()[..] {
        [document] => document.to_json().map_err(|error| error.to_string()),
        ref documents => Err(format!("it gave {} documents, not one", documents.len())),
    }
}
