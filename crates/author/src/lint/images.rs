//! Images that an install would run by tag, and that a copy would leave behind.

use davit_fetch::Reference;
use davit_template::{Image, Rendered};
use serde_json::Value;

use super::places::Places;
use super::report::{Report, Rule};
use crate::fields::{self, text, title};
use crate::lock;

/// `documents` were rendered with every image that kbld finds in the lock, so any that is left is beyond its reach.
pub(super) fn check_unreached(documents: &[Value], places: &Places<'_>, report: &mut Report) {
    for object in documents.iter().filter(|it| it["kind"] != "CustomResourceDefinition") {
        fields::walk(object, &mut |path, value| {
            for image in images_at(object, path, text(value)) {
                let advice = match path.last().is_some_and(|key| key == "image") {
                    true => format!("end the steps with kbld, with the paths - and {}", lock::PATH),
                    false => "write its digest, or give kbld a search rule for it".to_owned(),
                };
                let text =
                    format!("{}: the image {image} in {} is not locked; {advice}", title(object), fields::shown(path));
                report.warning(Rule::IMAGE, places.of_field(object, path), text);
            }
        });
    }
}

/// Those that kbld finds, and that the lock lacks.
pub(super) fn unlocked(rendered: &Rendered) -> impl Iterator<Item = &Image> {
    rendered.images().iter().filter(|image| !image.url.contains('@'))
}

pub(super) fn report_unlocked(documents: &[Value], image: &Image, places: &Places<'_>, report: &mut Report) {
    let mut uses = Vec::new();
    for object in documents {
        fields::walk(object, &mut |path, value| uses.extend((*value == *image.url).then(|| (object, path.to_vec()))));
    }
    let first = uses.iter().find(|(_, path)| path.last().is_some_and(|key| key == "image")).or(uses.first());
    let place = first.map_or_else(|| places.of_text(&image.text), |(object, path)| places.of_field(object, path));
    report.warning(
        Rule::IMAGE,
        place,
        format!("the image {} is not locked; a push adds it to {}", image.text, lock::PATH),
    );
}

/// The references without a digest in a string at `path`.
fn images_at<'a>(object: &Value, path: &[String], value: &'a str) -> Vec<&'a str> {
    let steps: Vec<_> = path.iter().map(|step| if fields::is_item(step) { "[]" } else { step }).collect();
    let sibling = |key: &str| fields::get(object, &fields::below(&path[..path.len() - 1], key)).map_or("", text);
    let label = match steps[..] {
        [.., "containers" | "initContainers" | "ephemeralContainers", "[]", "image"] => {
            return Vec::from_iter(Some(value).filter(|it| !it.is_empty() && !it.contains('@')));
        }
        [.., "env", "[]", "value"] => sibling("name"),
        [.., "args" | "command", "[]"] => {
            let index = path.last().and_then(|step| step.trim_matches(['[', ']']).parse::<usize>().ok());
            index
                .and_then(|index| index.checked_sub(1))
                .map(|before| sibling(&format!("[{before}]")))
                .filter(|it| !it.contains('='))
                .unwrap_or_default()
        }
        ["data", key] if object["kind"] == "ConfigMap" && !value.contains('\n') => key,
        _ => return Vec::new(),
    };
    let image_in = |word: &'a str| {
        let (label, word) = word.rsplit_once('=').unwrap_or((label, word));
        let word = word.trim_matches(['"', '\'']);
        is_image(word, label.to_lowercase().contains("image")).then_some(word)
    };
    value.split([' ', '\n', ',']).filter_map(image_in).collect()
}

/// `host:80` and `host.example.com/path` read as references too, so it takes a tag, and a registry or a label.
fn is_image(word: &str, is_labelled: bool) -> bool {
    let Ok(reference) = word.parse::<Reference>() else { return false };
    let (first, last) = (word.split('/').next().unwrap_or_default(), word.rsplit('/').next().unwrap_or_default());
    let has_registry = first != word && first.contains(['.', ':']);
    let has_tag = last.contains(':');
    let is_address =
        first == word && first.split(':').next().is_some_and(|host| host.contains('.') || host == "localhost");
    let has_version = last.split_once(':').is_some_and(|(_, tag)| {
        tag == "latest" || tag.contains('.') && tag.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
    });
    let is_likely = if is_labelled {
        has_tag && !is_address || has_registry
    } else {
        has_tag && has_registry || has_version && !is_address
    };
    reference.digest().is_none() && !word.contains("://") && is_likely
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn images_are_told_from_addresses() {
        let args = json!([
            "--sidecar=quay.io/a/b:1",
            "--image",
            "busybox:1",
            "db:5432",
            "http://a.io/b:c",
            "a.io/label",
            "redis:7.2"
        ]);
        let pinned = format!("a.io/b@sha256:{}", "a".repeat(64));
        let env = [("RELATED_IMAGE", "a.io/c"), ("IMAGE_POLICY", "Always"), ("IMAGE", &pinned), ("TO", "10.0.0.1:80")];
        let container = json!({"image": "web", "args": args, "env": env.map(|(name, value)| json!({"name": name, "value": value}))});
        let (object, mut found) = (json!({"containers": [container]}), Vec::new());
        fields::walk(&object, &mut |path, value| found.extend(images_at(&object, path, text(value))));
        assert_eq!(found, ["quay.io/a/b:1", "busybox:1", "redis:7.2", "a.io/c", "web"]);
    }
}
