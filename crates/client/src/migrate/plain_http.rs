//! Finds the registries that kapp-controller may have reached without TLS, and that davit will not.

use std::collections::{BTreeMap, BTreeSet};

use davit_pipeline::config;
use serde_json::Value;

use super::Finding;
use super::title::title;

const USERS_SHOWN: usize = 3;

/// One finding for each registry. None stops the move: the registry may well have TLS, and what runs stays as it is.
pub(super) fn unlisted_registries<'a>(objects: impl Iterator<Item = &'a Value>, listed: &str) -> Vec<Finding> {
    let mut users = BTreeMap::<String, BTreeSet<String>>::new();
    for object in objects {
        let fetch = object.pointer("/spec/template/spec/fetch").unwrap_or(&object["spec"]["fetch"]);
        let steps = fetch.as_array().map_or(std::slice::from_ref(fetch), Vec::as_slice);
        let images = steps.iter().flat_map(|step| [&step["image"]["url"], &step["imgpkgBundle"]["image"]]);
        for host in images.filter_map(|image| davit_fetch::unlisted_plain_registry(image.as_str()?, listed)) {
            users.entry(host).or_default().insert(title(object));
        }
    }
    let finding = |(host, users): (String, BTreeSet<String>)| {
        let mut shown: Vec<_> = users.iter().take(USERS_SHOWN).cloned().collect();
        shown.extend((users.len() > USERS_SHOWN).then(|| format!("and {} more", users.len() - USERS_SHOWN)));
        let message = format!(
            "registry {host} ({}): kapp-controller falls back to plain HTTP for it, and davit does not; if it has no TLS, add it to plainHTTPRegistries in {}",
            shown.join(", "),
            config::NAME
        );
        Finding { blocks: false, message }
    };
    users.into_iter().map(finding).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_registry_is_named_once_with_what_uses_it() {
        let object = |kind, spec| json!({"kind": kind, "metadata": {"namespace": "a", "name": "b"}, "spec": spec});
        let bundle = |host| json!({"imgpkgBundle": {"image": format!("{host}/web:1")}});
        let objects = [
            object("App", json!({"fetch": [{"image": {"url": "10.0.0.1:5000/web"}}, bundle("r.example")]})),
            object("PackageRepository", json!({"fetch": bundle("10.0.0.1:5000")})),
            object("Package", json!({"template": {"spec": {"fetch": [bundle("r.local"), bundle("listed.local")]}}})),
            object("PackageInstall", json!({})),
        ];
        let findings = unlisted_registries(objects.iter(), "listed.local");
        let heads: Vec<_> = findings.iter().map(|it| it.message.split_once("): ").unwrap().0).collect();
        assert_eq!(heads, ["registry 10.0.0.1:5000 (App a/b, PackageRepository a/b", "registry r.local (Package a/b"]);
    }
}
