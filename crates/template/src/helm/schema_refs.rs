//! Takes the references to URLs out of a `values.schema.json`, since helm has no network to follow them.
//!
//! What is left accepts all values that the whole schema does.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};
use url::Url;

/// What helm calls the schema.
const BASE: &str = "file:///values.schema.json";
/// Keywords whose values are no schemas.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];
/// Keywords whose values hold schemas by name.
const BY_NAME: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];
const REFERENCES: [&str; 2] = ["$ref", "$dynamicRef"];

/// `None` if there is no such reference, or if it is no JSON, which helm then reports.
pub(super) fn without_remote(text: &[u8]) -> Option<Vec<u8>> {
    let mut schema: Value = serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)).ok()?;
    let mut index = Index::default();
    index.add(&schema, None, String::new(), &Url::parse(BASE).ok()?);
    let (remote, loosened) = index.loosened();
    let dialect = schema["$schema"].as_str().and_then(|url| Url::parse(url).ok());
    let has_own_dialect = dialect.as_ref().is_some_and(is_remote);
    if remote.is_empty() && !has_own_dialect {
        return None;
    }
    let loosened: HashSet<_> = loosened.into_iter().map(|at| index.nodes[at].pointer.as_str()).collect();
    // Children go first, as an edit can move them.
    for (at, Node { pointer, .. }) in index.nodes.iter().enumerate().rev() {
        if loosened.contains(pointer.as_str())
            && let Some(Value::Object(keywords)) = schema.pointer_mut(pointer)
        {
            keywords.retain(|keyword, _| !(remote.contains(&at) && REFERENCES.contains(&keyword.as_str())));
            relax(keywords, |keyword| loosened.contains(format!("{pointer}/{keyword}").as_str()));
        }
    }
    if has_own_dialect {
        schema.as_object_mut()?.remove("$schema");
    }
    serde_json::to_vec(&schema).ok()
}

/// Drops the keywords that would refuse more once a part of them accepts more.
fn relax(keywords: &mut Map<String, Value>, is_loosened: impl Fn(&str) -> bool) {
    if is_loosened("oneOf")
        && let Some(choices) = keywords.remove("oneOf")
    {
        keywords.entry("anyOf").or_insert(choices);
    }
    keywords.retain(|keyword, _| match keyword.as_str() {
        "not" | "if" => !is_loosened(keyword),
        "maxContains" => !is_loosened("contains"),
        "unevaluatedItems" | "unevaluatedProperties" => false,
        _ => true,
    });
}

/// helm has the standard's own schemas built in.
fn is_remote(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && url.host_str() != Some("json-schema.org")
}

/// A schema, or a list or map of them.
struct Node {
    pointer: String,
    parent: Option<usize>,
}

#[derive(Default)]
struct Index {
    nodes: Vec<Node>,
    /// The nodes that a URL names.
    named: HashMap<Url, usize>,
    references: Vec<(usize, Url)>,
}

impl Index {
    fn push(&mut self, parent: Option<usize>, pointer: &str) -> usize {
        self.nodes.push(Node { pointer: pointer.to_owned(), parent });
        self.nodes.len() - 1
    }

    /// The JSON parser has bounded the depth.
    fn add(&mut self, schema: &Value, parent: Option<usize>, pointer: String, base: &Url) {
        let child = |pointer: &str, key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(items) => {
                let at = self.push(parent, &pointer);
                let add = |(index, item)| self.add(item, Some(at), format!("{pointer}/{index}"), base);
                return items.iter().enumerate().for_each(add);
            }
            _ => return,
        };
        let at = self.push(parent, &pointer);
        let id = schema["$id"].as_str().or(schema["id"].as_str()).and_then(|id| base.join(id).ok());
        let id = id.or_else(|| parent.is_none().then(|| base.clone()));
        let base = id.as_ref().unwrap_or(base);
        let anchor = schema["$anchor"].as_str().and_then(|anchor| base.join(&format!("#{anchor}")).ok());
        self.named.extend(id.iter().chain(&anchor).map(|url| (without_empty_fragment(url), at)));
        let targets = REFERENCES.iter().filter_map(|keyword| base.join(schema[keyword].as_str()?).ok());
        self.references.extend(targets.map(|url| (at, url)));
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| !DATA.contains(&keyword.as_str())) {
            let pointer = child(&pointer, keyword);
            match value.as_object().filter(|_| BY_NAME.contains(&keyword.as_str())) {
                Some(schemas) => {
                    let map = self.push(Some(at), &pointer);
                    schemas.iter().for_each(|(name, each)| self.add(each, Some(map), child(&pointer, name), base));
                }
                None => self.add(value, Some(at), pointer, base),
            }
        }
    }

    /// The nodes that refer to a URL, and all nodes that those are a part of, also through references.
    fn loosened(&self) -> (HashSet<usize>, HashSet<usize>) {
        let (mut remote, mut users) = (HashSet::new(), HashMap::<String, Vec<usize>>::new());
        for (at, url) in &self.references {
            let mut document = url.clone();
            document.set_fragment(None);
            let fragment = percent_encoding::percent_decode_str(url.fragment().unwrap_or_default()).decode_utf8_lossy();
            let target = match (self.named.get(url), self.named.get(&document)) {
                (Some(named), _) => self.nodes[*named].pointer.clone(),
                (None, Some(root)) => format!("{}{fragment}", self.nodes[*root].pointer),
                (None, None) => {
                    remote.extend(is_remote(url).then_some(*at));
                    continue;
                }
            };
            users.entry(target).or_default().push(*at);
        }
        let (mut loosened, mut pending) = (HashSet::new(), Vec::from_iter(remote.iter().copied()));
        while let Some(at) = pending.pop() {
            if loosened.insert(at) {
                let Node { pointer, parent } = &self.nodes[at];
                pending.extend(users.remove(pointer).into_iter().flatten().chain(*parent));
            }
        }
        (remote, loosened)
    }
}

fn without_empty_fragment(url: &Url) -> Url {
    let mut bare = url.clone();
    bare.set_fragment(url.fragment().filter(|fragment| !fragment.is_empty()));
    bare
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FAR: &str = "https://example.com/k8s.json#/definitions/Probe";

    fn edited(schema: Value) -> Option<Value> {
        without_remote(format!("\u{feff}{schema}").as_bytes()).map(|text| serde_json::from_slice(&text).unwrap())
    }

    #[test]
    fn only_references_that_leave_the_file_go() {
        let own = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "$id": "https://example.com/chart.json#",
            "definitions": {"a": {"$id": "part.json", "type": "string"}},
            "properties": {
                "a": {"$ref": "#/definitions/a"},
                "b": {"$ref": "https://example.com/chart.json#/definitions/a"},
                "c": {"$ref": "part.json", "default": {"$ref": FAR}},
            },
        });
        assert_eq!(edited(own.clone()), None);
        let mut far = own.clone();
        far["properties"]["default"] = json!({"$ref": FAR, "type": "object"});
        far["properties"]["a/b"] = json!({"items": {"$ref": "beside.json"}});
        let mut expected = own;
        expected["properties"]["default"] = json!({"type": "object"});
        expected["properties"]["a/b"] = json!({"items": {}});
        assert_eq!(edited(far), Some(expected));
        assert_eq!(edited(json!({"$schema": "https://example.com/meta"})), Some(json!({})));
    }

    #[test]
    fn what_is_left_refuses_nothing_more() {
        let (far, near) = (json!({"$ref": "#/$defs/far"}), json!({"type": "string"}));
        let schema = json!({"$defs": {"far": {"$ref": FAR}}, "properties": {
            "a": {"oneOf": [far, near], "not": near},
            "b": {"not": far, "if": far, "then": near, "unevaluatedProperties": false},
            "c": {"oneOf": [near, near], "unevaluatedProperties": false},
        }});
        let expected = json!({"$defs": {"far": {}}, "properties": {
            "a": {"anyOf": [far, near], "not": near},
            "b": {"then": near},
            "c": schema["properties"]["c"],
        }});
        assert_eq!(edited(schema), Some(expected));
    }
}
