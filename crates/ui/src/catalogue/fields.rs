//! The form's fields for a values schema. One that is left empty keeps the package's default.

use davit_client::ValueRow;
use maud::{Markup, html};
use serde_json::Value;

use super::values::{Input, MORE, field_name, is_secret};

/// With more fields than this, the groups start closed.
const FEW: usize = 12;

pub(super) fn render(rows: &[ValueRow]) -> Markup {
    let (single, nested): (Vec<_>, Vec<_>) = rows.iter().filter(|row| row.is_leaf()).partition(|it| it.path.len() == 1);
    let count = single.len() + nested.len();
    html! {
        p.muted { @if count == 0 { "This version describes no values." } @else { "An empty field keeps its default." } }
        @if !single.is_empty() { .columns { @for row in &single { (field(row)) } } }
        @for group in nested.chunk_by(|one, other| one.path.first() == other.path.first()) {
            @let name = group.first().and_then(|row| row.path.first()).map_or("", String::as_str);
            details.group open[count <= FEW || group.iter().any(|row| lacks_value(row))] {
                summary {
                    strong { (name) }
                    @if let Some(row) = rows.iter().find(|row| row.path == [name]) { " " span.muted { (row.description) } }
                }
                .columns { @for row in group { (field(row)) } }
            }
        }
        details.group open[count == 0] {
            summary { strong { "More values" } " " span.muted { "as YAML" } }
            label.field {
                span.sr-only { "More values" }
                textarea.mono.tall name=(MORE) spellcheck="false" placeholder="key: value" {}
                small { "For what has no field, and to set a value to null or to empty text. The fields above win." }
            }
        }
    }
}

fn lacks_value(row: &ValueRow) -> bool {
    row.required && row.default.is_none()
}

fn as_typed(value: &Value) -> String {
    value.as_str().filter(|text| !text.is_empty()).map_or_else(|| value.to_string(), Into::into)
}

fn field(row: &ValueRow) -> Markup {
    let (name, input) = (field_name(row), Input::of(row));
    let default = row.default.as_ref().filter(|it| !it.is_null() && *it != "").map(as_typed).unwrap_or_default();
    // A nested value is needed only if its map is there, which the render finds out.
    let is_required = lacks_value(row) && row.path.len() == 1;
    let kind = match input {
        Input::Choice(_) | Input::Text => String::new(),
        Input::Yaml => format!("{}, as YAML", row.kind),
        Input::Integer | Input::Number => row.kind.clone(),
    };
    let hints = Vec::from_iter([kind.as_str(), &row.limits].into_iter().filter(|it| !it.is_empty())).join(", ");
    html! {
        label.field {
            span { code { (row.key) } @if lacks_value(row) { " " span.tag { "required" } } }
            @match &input {
                Input::Choice(choices) => {
                    select name=(name) required[is_required] {
                        option value="" { @if default.is_empty() { "Not set" } @else { "Default: " (default) } }
                        @for choice in choices { option value=(choice.to_string()) { (as_typed(choice)) } }
                    }
                }
                Input::Integer | Input::Number => {
                    input name=(name) placeholder=(default) required[is_required];
                }
                // An input would drop the line breaks of a pasted certificate.
                Input::Text | Input::Yaml => {
                    textarea.mono[input == Input::Yaml].masked[input == Input::Text && is_secret(row)] name=(name) rows="1"
                        placeholder=(default) spellcheck="false" autocapitalize="off" required[is_required] {}
                }
            }
            small { (row.description) @if !hints.is_empty() { " " i { (hints) } } }
        }
    }
}
