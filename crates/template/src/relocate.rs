//! The `relocate` step: images get the names that `davit package copy` gave them.
//!
//! The copy finds a chart's images with [`named_images`], so it carries exactly those that this step renames.

use davit_api::RelocateStep;
use davit_fetch::{Reference, Relocation};
use serde_json::Value;

use crate::Error;
use crate::budget::Budget;
use crate::chain::{StepData, Tools};
use crate::input_digest::{Chunks, Input};
use crate::stream::Stream;

pub(crate) struct Step {
    pub(crate) to: Relocation,
}

impl Input for Step {
    fn write(&self, chunks: &mut Chunks) {
        self.to.to_string().write(chunks);
    }
}

impl Step {
    pub(crate) fn new(RelocateStep { to }: &RelocateStep) -> Result<Self, Error> {
        Ok(Self { to: to.parse().map_err(|error: davit_fetch::Error| Error::invalid(error.to_string()))? })
    }

    pub(crate) async fn run(self, mut state: StepData, tools: &Tools) -> Result<StepData, Error> {
        let mut budget = Budget::new(&tools.limits);
        let rename = move || {
            let stream = state.stream.take().ok_or_else(|| Error::invalid("it needs an earlier step's output"))?;
            let mut documents = stream.to_json(&mut budget)?;
            for document in &mut documents {
                let mut added = 0;
                visit(document, "", &mut |image, _| self.to.image(image).inspect(|new| added += new.len()));
                budget.allocate(added)?;
            }
            state.stream = Some(Stream::Json(documents));
            Ok(state)
        };
        tools.workers.run(rename).await
    }
}

/// An image that an object names.
#[derive(Debug, PartialEq, Eq)]
pub struct NamedImage {
    pub text: String,
    /// Whether it is under a key named `image`, where kbld looks too.
    pub is_field: bool,
}

pub fn named_images(mut document: Value) -> Vec<NamedImage> {
    let mut found = Vec::new();
    visit(&mut document, "", &mut |image, is_field| {
        found.push(NamedImage { text: image.to_owned(), is_field });
        None
    });
    found
}

/// Takes an image and whether it is under a key named `image`, and gives what replaces it.
type Rename<'a> = &'a mut dyn FnMut(&str, bool) -> Option<String>;

/// `key` is the nearest one above `value`.
fn visit(value: &mut Value, key: &str, rename: Rename<'_>) {
    match value {
        Value::Array(items) if matches!(key, "args" | "command") => {
            let mut flag = String::new();
            for item in items {
                let Value::String(text) = item else { continue };
                let (label, word) = text.rsplit_once('=').unwrap_or((flag.as_str(), text.as_str()));
                let new = is_image(word, label, true).then(|| rename(word, false)).flatten();
                let start = text.len() - word.len();
                flag = if text.starts_with('-') && start == 0 { text.clone() } else { String::new() };
                new.into_iter().for_each(|new| text.replace_range(start.., &new));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, key, rename)),
        Value::Object(fields) if fields.get("kind").is_none_or(|kind| kind != "CustomResourceDefinition") => {
            let variable = fields.get("name").and_then(Value::as_str).filter(|_| key == "env").map(str::to_owned);
            let is_container = matches!(key, "containers" | "initContainers" | "ephemeralContainers");
            for (name, field) in fields {
                let Value::String(text) = field else {
                    visit(field, name, rename);
                    continue;
                };
                let is_named = match (name.as_str(), &variable) {
                    ("image", _) if is_container => text.parse::<Reference>().is_ok(),
                    // A volume's.
                    ("reference", _) if key == "image" => text.parse::<Reference>().is_ok(),
                    ("value", Some(variable)) => is_image(text, variable, true),
                    _ => is_image(text, name, false),
                };
                if is_named && let Some(new) = rename(text, name == "image") {
                    *text = new;
                }
            }
        }
        _ => {}
    }
}

/// `db:5432` and `example.com/label` read as references too, so the less that the text itself shows, the more
/// `label` has to. Only what a program is given can be an image with no label at all.
fn is_image(word: &str, label: &str, is_given: bool) -> bool {
    if !word.contains(':') || !word.parse::<Reference>().is_ok_and(|it| it.tag().or(it.digest()).is_some()) {
        return false;
    }
    let label = label.to_ascii_lowercase();
    match word.split_once('/') {
        Some((host, _)) => label.contains("image") || is_given && host.contains(['.', ':']),
        None => label.ends_with("image") || label.starts_with("related_image"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each `@@` stands where an image starts.
    fn sample() -> String {
        let args = ["--solver=@@q.example/a:1", "--init-image", "@@busybox:1", "db:5432", "--image-cache=redis:6379"];
        let others = ["http://a.example/b:c", "a.example/label", "--listen", "0.0.0.0:80", "etcd.example:2379/a"];
        let env =
            [("RELATED_IMAGE_DB", "@@db:2"), ("IMAGE_POLICY", "Always"), ("X", "@@q.example/b:1"), ("TO", "db:1")];
        let env = env.map(|(name, value)| json!({"name": name, "value": value}));
        let container = json!({"image": "@@web", "args": args, "command": others, "env": env});
        json!({"kind": "List", "items": [
            {"kind": "Pod", "spec": {"initContainers": [container], "volumes": [{"image": {"reference": "@@data"}}]}},
            {"kind": "Db", "spec": {"image": "@@a/db:1", "imageName": "@@a/c:1", "logo": {"image": "logo.png"}}},
            {"kind": "ConfigMap", "data": {"helperImage": "@@helper:1", "source": "git.example/a:main"}},
            {"kind": "CustomResourceDefinition", "spec": {"default": {"image": "q.example/c:1"}}},
        ]})
        .to_string()
    }

    #[test]
    fn images_are_told_from_addresses_and_renamed_in_place() {
        let mut document: Value = serde_json::from_str(&sample().replace("@@", "")).unwrap();
        assert_eq!(named_images(document.clone()).len(), sample().matches("@@").count());
        visit(&mut document, "", &mut |image, _| Some(format!("@@{image}")));
        assert_eq!(document.to_string(), sample());
    }
}
