//! Code that ytt takes for a plain comment or for text, because of a slip in how it starts.

use std::collections::HashMap;

use davit_yaml::{Node, Value as Yaml};

use super::report::Severity;
use crate::spelling::{meant, suggestion};
use crate::ytt_files::Source;

const ANNOTATIONS: [&str; 25] = [
    "assert/validate",
    "comment",
    "data/values",
    "data/values-schema",
    "library/ref",
    "overlay/append",
    "overlay/assert",
    "overlay/insert",
    "overlay/match",
    "overlay/match-child-defaults",
    "overlay/merge",
    "overlay/remove",
    "overlay/replace",
    "schema/default",
    "schema/deprecated",
    "schema/desc",
    "schema/examples",
    "schema/nullable",
    "schema/title",
    "schema/type",
    "schema/validation",
    "template/code",
    "template/value",
    "yaml/map-key-override",
    "yaml/text-templated-strings",
];

/// Each with its line.
pub(super) fn slips(source: &Source) -> Vec<(u32, Severity, String)> {
    let mut options = davit_yaml::ParseOptions::default();
    options.keep_duplicate_keys = true;
    // The render reports a file that does not parse.
    let Ok(stream) = davit_yaml::parse_stream(&source.content, &options, &Default::default()) else {
        return Vec::new();
    };
    let (mut found, mut last_on_line) = (Vec::new(), HashMap::new());
    let has_text_templates = source.text().contains("#@yaml/text-templated-strings");
    let mut pending: Vec<&Node> = stream.documents.iter().rev().collect();
    while let Some(node) = pending.pop() {
        last_on_line.insert(node.origin.line, &node.value);
        pending.extend(node.value.children().into_iter().flat_map(|nodes| nodes.iter().rev()));
        let problem = node.value.as_str().and_then(|text| in_string(text, has_text_templates));
        found.extend(problem.map(|problem| (node.origin.line, Severity::Warning, problem.to_owned())));
    }
    for comment in &stream.comments {
        let problem = in_comment(&comment.text.to_string_lossy(), last_on_line.get(&comment.line).copied());
        found.extend(problem.map(|(severity, problem)| (comment.line, severity, problem)));
    }
    found
}

/// Text of several lines is likely a file for another program, with templates of its own.
fn in_string(text: &str, has_text_templates: bool) -> Option<&'static str> {
    let is_helms = |rest: &str| {
        [".Values.", ".Release.", ".Chart."].iter().any(|it| rest.trim_start_matches(['-', ' ']).starts_with(it))
    };
    if text.trim_end().contains('\n') && text.contains("#@") {
        None
    } else if ["#@ data.values", "@# data.values"].iter().any(|code| text.contains(code)) {
        Some("this is text, not code; write `#@` after a space, with no value or quotes before it")
    } else if text.contains("(@=") && !has_text_templates {
        Some("(@= @) stays as it is written, unless #@yaml/text-templated-strings is above it")
    } else {
        text.split("{{").skip(1).any(is_helms).then_some("{{ }} is Helm's notation, and ytt leaves it as it is written")
    }
}

/// `text` follows the `#`, and `beside` is the value that it comes after on its line.
fn in_comment(text: &str, beside: Option<&Yaml>) -> Option<(Severity, String)> {
    let is_empty = beside.is_some_and(Yaml::is_null);
    if let Some(code) = text.strip_prefix('@') {
        let name = code.split(' ').next().unwrap_or_default();
        if name.is_empty() || ANNOTATIONS.contains(&name) {
            return None;
        } else if is_code(code) || is_empty && !name.contains('/') {
            return Some((Severity::Error, "ytt runs code only after `#@` and a space, so this has no effect".into()));
        }
        return Some((
            Severity::Warning,
            format!(
                "@{name} is not one of ytt's annotations, and has no effect{}",
                suggestion(meant(name, ANNOTATIONS))
            ),
        ));
    }
    let is_slip = match text.trim_start().strip_prefix('@') {
        Some(code) => {
            let is_annotation = ANNOTATIONS.contains(&code.split(' ').next().unwrap_or_default()) && code.contains('/');
            is_annotation || is_code(code.trim_start()) || is_empty && code.starts_with(' ')
        }
        None => is_empty && text.trim_start_matches(['!', '#', '@', ' ']).starts_with("data.values."),
    };
    let effect = if is_empty { "so the value is null" } else { "so it has no effect" };
    is_slip.then(|| {
        (
            Severity::Error,
            format!("this is a plain comment, {effect}; code starts with `#@`, with nothing between the two"),
        )
    })
}

fn is_code(text: &str) -> bool {
    let (text, word) = (text.trim_end(), text.split([' ', '/', ':', '(']).next().unwrap_or_default());
    let opens_block = matches!(word, "if" | "elif" | "else" | "for" | "def") && text.ends_with(':');
    opens_block || text == "end" || text.starts_with("load(") || text.starts_with("data.values")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &'static str) -> Vec<(u32, Severity)> {
        let source = Source { path: String::new(), name: String::new(), content: text.into() };
        slips(&source).into_iter().map(|(line, severity, _)| (line, severity)).collect()
    }

    #[test]
    fn each_way_to_mistype_code_is_found() {
        for text in [
            "a: # @ data.values.n",
            "- a: # @ name",
            "a: #@data.values.n",
            "a: #@labels()",
            "a: # data.values.n",
            "a: #! data.values.n",
            "# @ if data.values.on:\na: 1",
            "#@if x:\na: 1",
            "# @data/values\n---\na: 1",
        ] {
            assert_eq!(of(text), [(1, Severity::Error)], "{text}");
        }
        for text in ["a: '#@ data.values.n'", "a: x(@= y @)", "a: '{{ .Values.a }}'", "#@overlay.remove\na: 1"] {
            assert_eq!(of(text), [(1, Severity::Warning)], "{text}");
        }
    }

    #[test]
    fn other_comments_are_left_alone() {
        let text = "# @param a The first\n# @ home, for now\n# #@ if x:\n#! @ end\na: # none yet\nb: #@ x\nc: |\n  # @ end\n\
            d: '{{ .Name }}'\n#@overlay/match by=x\ne: 1 # see data.values.e\n";
        assert_eq!(of(text), []);
    }
}
