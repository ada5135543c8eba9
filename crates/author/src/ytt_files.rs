//! The files that a ytt step reads, and what is wrong with them that ytt would not say.

use std::path::Path;

use bytes::Bytes;
use davit_api::{TemplateStep, YttStep};
use davit_fetch::{Tree, clean_path};
use davit_yaml::{Node, Value as Yaml};
use davit_ytt::FileMark;

use crate::documents;

pub(crate) struct Source {
    /// Among the fetched files.
    pub(crate) path: String,
    /// As ytt knows it: from the step's entry in `paths`.
    pub(crate) name: String,
    pub(crate) content: Bytes,
}

impl Source {
    pub(crate) fn is_yaml(&self) -> bool {
        self.name.ends_with(".yml") || self.name.ends_with(".yaml")
    }

    /// Whether ytt can load it, or puts out what it gives.
    fn is_taken(&self) -> bool {
        self.is_yaml() || self.name.ends_with(".star") || self.name.ends_with(".lib.txt")
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.content).unwrap_or_default()
    }
}

/// In ytt's order.
pub(crate) fn under(tree: &Tree, path: &str) -> Vec<Source> {
    let Some(path) = clean_path(path).filter(|_| path != "-") else { return Vec::new() };
    if let Some(file) = tree.file(&path) {
        let name = path.rsplit('/').next().unwrap_or_default().to_owned();
        return vec![Source { path, name, content: file.content().clone() }];
    }
    let source = |(name, file): (&str, &davit_fetch::File)| {
        let path = if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") };
        Source { path, name: name.to_owned(), content: file.content().clone() }
    };
    let mut all: Vec<_> = tree.files_under(&path).map(source).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

/// With no `paths`, only a step that follows no other's output reads the fetched files.
pub(crate) fn of_step(step: &YttStep, is_first: bool, tree: &Tree) -> Vec<Source> {
    match &step.paths[..] {
        [] if is_first => under(tree, "."),
        paths => paths.iter().flat_map(|path| under(tree, path)).collect(),
    }
}

/// Those of every ytt step. A file with a mark is left out, as its author has said what it is.
pub(crate) fn of_steps(steps: &[TemplateStep], tree: &Tree) -> Vec<Source> {
    let (first, mut all) = (steps.iter().position(|step| step.sops.is_none()), Vec::new());
    for (at, step) in steps.iter().enumerate().filter_map(|(at, step)| Some((at, step.ytt.as_ref()?))) {
        let marks: Vec<FileMark> = step.file_marks.iter().filter_map(|mark| mark.parse().ok()).collect();
        let sources = of_step(step, Some(at) == first, tree).into_iter();
        all.extend(sources.filter(|source| !marks.iter().any(|mark| mark.covers(&source.name))));
    }
    all
}

/// A file that ytt passes over.
pub(crate) struct Skipped {
    pub(crate) path: String,
    /// Whether it is YAML or JSON, and so was surely meant to count.
    pub(crate) is_lost: bool,
}

impl Skipped {
    pub(crate) fn explanation(&self) -> &'static str {
        match self.is_lost {
            true => "gives no objects, as ytt takes only names that end in .yml or .yaml; rename it, or move it away",
            false => "is not a template, and no template reads it; move it away, or list it in .davitignore",
        }
    }
}

/// Not those that a template may read as data, nor those that `settings` name.
pub(crate) fn skipped(sources: &[Source], settings: &str) -> Vec<Skipped> {
    let has_code = |source: &&Source| source.is_taken() && (!source.is_yaml() || source.text().contains("#@"));
    let code: Vec<_> = sources.iter().filter(has_code).map(Source::text).collect();
    let reads_any = code.iter().any(|text| text.contains("data.list(") || reads_computed_name(text));
    let judge = |source: &Source| {
        let name = source.name.rsplit('/').next().unwrap_or_default();
        let is_named = |text: &str| text.contains(&format!("{name}\"")) || text.contains(&format!("{name}'"));
        let is_manifest = holds_manifests(&source.content);
        let is_read = code.iter().any(|text| is_named(text)) || is_named(settings) || (reads_any && !is_manifest);
        let is_lost = !reads_any && (is_manifest || is_yaml_or_json(name));
        (!is_read).then(|| Skipped { path: source.path.clone(), is_lost })
    };
    sources.iter().filter(|source| !source.is_taken()).filter_map(judge).collect()
}

fn reads_computed_name(code: &str) -> bool {
    let is_literal = |rest: &str| {
        let (argument, _) = rest.split_once(')').unwrap_or_default();
        argument.starts_with(['"', '\'']) && argument.ends_with(['"', '\'']) && !argument.contains('+')
    };
    code.split("data.read(").skip(1).any(|rest| !is_literal(rest))
}

/// By its ending, in any case.
pub(crate) fn is_yaml_or_json(name: &str) -> bool {
    let extension = Path::new(name).extension().unwrap_or_default();
    ["yml", "yaml", "json"].iter().any(|it| extension.eq_ignore_ascii_case(it))
}

pub(crate) fn holds_manifests(content: &[u8]) -> bool {
    let is_manifest = |document: &serde_json::Value| document["apiVersion"].is_string() && document["kind"].is_string();
    documents::parse(content).is_ok_and(|documents| documents.iter().any(is_manifest))
}

/// For a render that failed: a cause in one of the files, with its place.
pub(crate) fn hidden_cause(sources: &[Source]) -> Option<String> {
    let cause = |source: &Source| {
        if source.content.iter().take(4).any(|byte| *byte == 0) {
            return Some(format!("{}:1: the file is UTF-16; save it as UTF-8", source.path));
        }
        let advice = "{{ }} is Helm's notation, which ytt does not read; write `key: #@ data.values.NAME`";
        helm_line(source).map(|line| format!("{}:{line}: {advice}", source.path))
    };
    sources.iter().filter(|source| source.is_yaml()).find_map(cause)
}

fn helm_line(source: &Source) -> Option<u32> {
    /// YAML reads `{{ a }}` as a map whose key is a map.
    fn in_node(node: &Node) -> Option<u32> {
        let own = matches!(node.key, Yaml::Mapping(_)).then_some(node.origin.line);
        own.or_else(|| node.value.children()?.iter().find_map(in_node))
    }
    if !source.text().contains("{{") {
        return None;
    }
    match davit_yaml::parse_stream(&source.content, &Default::default(), &Default::default()) {
        Ok(stream) => stream.documents.iter().find_map(in_node),
        Err(error) => {
            // The parser may stumble only on the line after it.
            let end = error.line()?;
            let near =
                (1..).zip(source.text().lines()).filter(|(number, _)| (end.saturating_sub(1)..=end).contains(number));
            let is_bare =
                |line: &str| line.split_once("{{").is_some_and(|(before, _)| !before.contains(['"', '\'', '#']));
            near.filter(|(_, line)| is_bare(line)).map(|(number, _)| number).next()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources(files: &[(&str, &'static str)]) -> Vec<Source> {
        let files = files.iter().map(|(path, text)| (format!("config/{path}"), (*text).into())).collect();
        under(&crate::files::tree(&files), "config/")
    }

    #[test]
    fn a_file_counts_as_skipped_unless_a_template_may_read_it() {
        let of = |template: &'static str| {
            let files =
                [("a.yml", template), ("b.JSON", "{}"), ("c.tpl", "{apiVersion: v1, kind: Pod}"), ("d.md", "Hi")];
            Vec::from_iter(skipped(&sources(&files), "").iter().map(|it| format!("{} {}", it.path, it.is_lost)))
                .join(", ")
        };
        assert_eq!(of("a: 1"), "config/b.JSON true, config/c.tpl true, config/d.md false");
        assert_eq!(of("a: #@ data.read('b.JSON')"), "config/c.tpl true, config/d.md false");
        assert_eq!(of("a: #@ data.read(name + '.JSON')"), "config/c.tpl false");
    }

    #[test]
    fn helms_braces_are_found_whether_or_not_they_are_yaml() {
        let line = |text| helm_line(&sources(&[("a.yml", text)])[0]);
        assert_eq!(line("a: '{{ ok }}'\nb:\n  c: {{ .Values.c }}\n"), Some(3));
        assert_eq!(line("a: 1\nb: {{ .Values.b }}:{{ .Values.c }}\n"), Some(2));
        assert_eq!(line("a: 1\n{{- if .Values.b }}\nb: 1\n{{- end }}\n"), Some(2));
        assert_eq!(line("a: |\n  {{ ok }}\n"), None);
    }
}
