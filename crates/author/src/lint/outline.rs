//! Finds the line that a field of an object was written on.
//!
//! No template step says where its output came from, so this looks for the line that fits best. That works for every
//! kind of step alike, and also finds the overlay, the function or the values file that set a field.

use std::collections::{HashMap, HashSet};

use davit_yaml::{Node, Value as Yaml};
use serde_json::Value;

use crate::fields::{self, is_item};

/// Stands for any index.
const ITEM: &str = "[]";

/// A key or a list's item.
struct Entry {
    parent: Option<usize>,
    step: String,
    /// `None` for a collection, and for what a template computes.
    literal: Option<String>,
    line: u32,
    document: usize,
}

#[derive(Default)]
struct Document {
    file: usize,
    entries: std::ops::Range<usize>,
    kind: Option<String>,
    name: Option<String>,
}

#[derive(Default)]
pub(super) struct Outline {
    files: Vec<String>,
    documents: Vec<Document>,
    entries: Vec<Entry>,
    by_step: HashMap<String, Vec<usize>>,
}

fn general(step: &str) -> &str {
    if is_item(step) { ITEM } else { step }
}

fn literal(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Outline {
    pub(super) fn add(&mut self, path: &str, content: &[u8]) {
        self.files.push(path.to_owned());
        let text = String::from_utf8_lossy(content);
        let is_go_template = format!("/{path}").contains("/templates/") && text.contains("{{");
        if is_go_template {
            return self.add_lines(davit_yaml::without_bom(&text));
        }
        let mut options = davit_yaml::ParseOptions::default();
        // The branches of an `if` can have the same key.
        options.keep_duplicate_keys = true;
        let stream = davit_yaml::parse_stream(content, &options, &Default::default());
        for document in stream.map(|stream| stream.documents).unwrap_or_default() {
            self.start_document();
            self.add_children(&document, None);
        }
    }

    fn start_document(&mut self) {
        let start = self.entries.len();
        self.documents.push(Document { file: self.files.len() - 1, entries: start..start, ..Document::default() });
    }

    fn add_children(&mut self, node: &Node, parent: Option<usize>) {
        for (at, child) in node.value.children().iter().flat_map(|nodes| nodes.iter()).enumerate() {
            let scalar = |value: &Yaml| value.children().is_none().then(|| literal(&value.to_json().ok()?)).flatten();
            let is_list = matches!(node.value, Yaml::Sequence(_));
            let step = if is_list { format!("[{at}]") } else { scalar(&child.key).unwrap_or_default() };
            let entry =
                self.push(parent, step, scalar(&child.value).filter(|it| !it.contains("(@")), child.origin.line);
            self.add_children(child, Some(entry));
        }
    }

    /// A chart's template is not YAML, so only the indentation tells what belongs to what.
    fn add_lines(&mut self, text: &str) {
        self.start_document();
        // Each open entry with its column. An item is further in than a key in the same column.
        let mut open: Vec<((usize, bool), usize)> = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            let mut rest = line.trim_start();
            if line.starts_with("---") {
                self.start_document();
                open.clear();
            }
            loop {
                let column = line.len() - rest.len();
                let is_key = |(key, _): &(&str, &str)| !key.contains([' ', '{', '#']);
                let (step, after) = match rest.strip_prefix("- ") {
                    Some(after) => (ITEM, after),
                    None => match rest.split_once(':').filter(is_key) {
                        Some(pair) => pair,
                        None => break,
                    },
                };
                let depth = (column, step == ITEM);
                open.retain(|(outer, _)| *outer < depth);
                let unquoted = |text: &str| text.trim().trim_matches(['"', '\'']).to_owned();
                let is_plain = !(after.contains(['{', '[', '|', '#']) || step == ITEM && after.contains(':'));
                let value = Some(unquoted(after)).filter(|value| is_plain && !value.is_empty());
                let entry = self.push(open.last().map(|(_, parent)| *parent), unquoted(step), value, number);
                open.push((depth, entry));
                if step != ITEM {
                    break;
                }
                rest = after.trim_start();
            }
        }
    }

    fn push(&mut self, parent: Option<usize>, step: String, literal: Option<String>, line: u32) -> usize {
        let (at, document) = (self.entries.len(), self.documents.len() - 1);
        let about = &mut self.documents[document];
        about.entries.end = at + 1;
        match (parent.map(|parent| &self.entries[parent]), step.as_str()) {
            (None, "kind") => about.kind = literal.clone().filter(|kind| !kind.ends_with("List")),
            (Some(Entry { parent: None, step, .. }), "name") if step == "metadata" => about.name.clone_from(&literal),
            _ => {}
        }
        self.by_step.entry(general(&step).to_owned()).or_default().push(at);
        self.entries.push(Entry { parent, step, literal, line, document });
        at
    }

    fn place(&self, entry: &Entry) -> (&str, u32) {
        (&self.files[self.documents[entry.document].file], entry.line)
    }

    /// The first line that has this key, at any depth.
    pub(super) fn find_key(&self, key: &str) -> Option<(&str, u32)> {
        Some(self.place(&self.entries[*self.by_step.get(key)?.first()?]))
    }

    /// The field at `path`, or else the nearest above it, or else the object's kind. Where copies of the object are
    /// written alike, `copy` picks one.
    pub(super) fn find(&self, object: &Value, path: &[String], copy: usize) -> Option<(&str, u32)> {
        let kind = ["kind".to_owned()];
        let paths = (1..=path.len()).rev().map(|end| &path[..end]).chain([&kind[..]]);
        let found = paths.into_iter().map(|path| self.best(object, path)).find(|found| !found.is_empty())?;
        found.get(copy).or(found.last()).map(|entry| self.place(entry))
    }

    /// All that fit equally well.
    fn best(&self, object: &Value, path: &[String]) -> Vec<&Entry> {
        let actual = fields::get(object, path).and_then(literal);
        let candidates = path.last().and_then(|step| self.by_step.get(general(step))).into_iter().flatten();
        let scored = candidates.filter_map(|at| {
            let entry = &self.entries[*at];
            let chain = std::iter::successors(Some(entry), |entry| entry.parent.map(|parent| &self.entries[parent]));
            let pairs = chain.clone().map(|entry| &entry.step).zip(path.iter().rev());
            let shared: Vec<_> = pairs.take_while(|(a, b)| general(a) == general(b)).collect();
            let (depth, kinship) = (chain.count(), self.kinship(entry.document, object)?);
            let is_whole = shared.len() == path.len() && depth == path.len();
            let is_equal = entry.literal.is_some() && entry.literal == actual;
            let keys = shared.iter().filter(|(step, _)| !is_item(step)).count();
            // A function's body, or a block in a values file, lands somewhere below the top.
            let is_part =
                kinship == Kinship::Unknown && path.len() > 1 && (keys > 1 || is_equal || shared.len() == depth);
            let is_telling = path.len() > 1 || kinship > Kinship::Unknown || is_equal || object["kind"].is_null();
            let same_items = shared.iter().filter(|(a, b)| a == b).count();
            let fit = (kinship > Kinship::OtherName, entry.literal.is_none() || is_equal, is_whole, kinship, is_equal);
            (is_telling && (is_whole || is_part)).then_some(((fit, shared.len(), same_items), entry))
        });
        let found = top(scored.collect());
        if found.len() < 2 {
            return found;
        }
        let mut pairs = HashSet::new();
        fields::walk(object, &mut |path, value| pairs.extend(path.last().cloned().zip(literal(value))));
        let mut likeness = HashMap::new();
        let of = |document: usize| {
            let entries = self.entries[self.documents[document].entries.clone()].iter();
            let written =
                entries.filter(|it| !is_item(&it.step)).filter_map(|it| Some((it.step.clone(), it.literal.clone()?)));
            written.map(|pair| if pairs.contains(&pair) { 1 } else { -1 }).sum::<i64>()
        };
        top(found.into_iter().map(|it| (*likeness.entry(it.document).or_insert_with(|| of(it.document)), it)).collect())
    }

    /// `None` if the document is of another kind.
    fn kinship(&self, document: usize, object: &Value) -> Option<Kinship> {
        let Document { kind, name, .. } = &self.documents[document];
        Some(match (kind, name) {
            (None, _) => Kinship::Unknown,
            (Some(kind), _) if object["kind"] != **kind => return None,
            (_, None) => Kinship::SameKind,
            (_, Some(name)) if object["metadata"]["name"] == **name => Kinship::SameName,
            _ => Kinship::OtherName,
        })
    }
}

/// How sure it is that a document gave an object. An overlay may have renamed it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kinship {
    OtherName,
    Unknown,
    SameKind,
    SameName,
}

fn top<S: Ord + Copy, T>(scored: Vec<(S, T)>) -> Vec<T> {
    let best = scored.iter().map(|(score, _)| *score).max();
    scored.into_iter().filter(|(score, _)| Some(*score) == best).map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn find(files: &[(&str, &str)], path: &str) -> String {
        let mut outline = Outline::default();
        files.iter().for_each(|(path, text)| outline.add(path, text.as_bytes()));
        let ports = json!([{"port": 1}, {"port": 2, "limits": {"cpu": 3}}]);
        let object = json!({"kind": "Pod", "metadata": {"name": "b"}, "spec": {"ports": ports}});
        let (file, line) = outline.find(&object, &fields::path(path), 0).unwrap();
        format!("{file}:{line}")
    }

    #[test]
    fn a_field_is_found_in_its_own_object_or_in_what_changed_it() {
        let pod =
            |name| format!("---\nkind: Pod\nmetadata: {{name: {name}}}\nspec:\n  ports:\n  - port: 1\n  - port: 9\n");
        let both = pod("a") + &pod("b");
        assert_eq!(find(&[("a.yml", &both)], "spec.ports.[0].port"), "a.yml:13");
        assert_eq!(find(&[("a.yml", &both)], "spec.ports.[1].missing"), "a.yml:14");
        assert_eq!(find(&[("a.yml", &both)], "status"), "a.yml:9");
        let overlay = "#@overlay/match by=all\n---\nspec:\n  ports:\n  - port: 2\n";
        assert_eq!(find(&[("a.yml", &both), ("b.yml", overlay)], "spec.ports.[1].port"), "b.yml:5");
    }

    #[test]
    fn a_field_is_found_in_a_charts_template_or_its_values() {
        let template =
            "kind: Pod\n{{- if .x }}\nspec:\n  ports:\n  - port: {{ .a }}\n    limits: {{ toYaml .limits }}\n";
        let files = [("templates/a.yaml", template), ("values.yaml", "web:\n  limits:\n    cpu: 3\n")];
        assert_eq!(find(&files, "spec.ports.[1].port"), "templates/a.yaml:5");
        assert_eq!(find(&files, "spec.ports.[1].limits.cpu"), "values.yaml:3");
    }

    #[test]
    fn any_text_can_be_outlined() {
        let parts = ["- ", "a", ": ", ":", "\n", "  ", "---", "{{", "}}", "é", "\"", "#", "kind", "[", "\r\n"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..30)).map(|_| parts[random.usize(..parts.len())]).collect();
            let mut outline = Outline::default();
            ["a.yml", "templates/a.yaml"].iter().for_each(|path| outline.add(path, text.as_bytes()));
            let found = outline.find(&json!({"a": [{"a": 1}]}), &fields::path("a.[0].a"), 0);
            assert!(found.is_none_or(|(_, line)| line as usize <= text.lines().count()), "{text:?}");
        }
    }
}
