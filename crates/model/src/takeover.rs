//! kapp-controller fills in none of a schema's defaults. An install that davit takes over goes without them too, until
//! its version or values change, so that the move changes no object.

use davit_api::{AppSpec, AppStatus, InlineRef, Inputs, KeyRef, Reference, TakenOver};

use crate::digest::{DigestKey, digest};

/// What to record, if kapp-controller wrote this status for an install that it had deployed.
pub fn found(status: &AppStatus, package_version: &str) -> Option<TakenOver> {
    let has_deployed = status.run.deploy.as_ref().is_some_and(|deploy| deploy.kapp.is_some());
    let is_takeover = status.run.spec_digest.is_empty() && has_deployed && !package_version.is_empty();
    is_takeover.then(|| TakenOver { package_version: package_version.to_owned(), values_digest: String::new() })
}

/// Whether a render of this version and these values goes without defaults.
pub fn withholds_defaults(taken_over: &TakenOver, package_version: &str, values_digest: &str) -> bool {
    taken_over.package_version == package_version
        && (taken_over.values_digest.is_empty() || taken_over.values_digest == values_digest)
}

/// Covers the content of the consumer's values, and not their names or order, which the two controllers may write into
/// the App differently. Empty while a Secret or ConfigMap is missing.
pub fn values_digest(spec: &AppSpec, inputs: &Inputs, key: &DigestKey) -> String {
    let (mut files, mut contents) = (Vec::new(), Vec::new());
    for step in &spec.template {
        for source in step.values_from().unwrap_or_default() {
            let named = |kind: fn(String) -> Reference| move |it: &KeyRef| (kind(it.name.clone()), it.key.clone());
            files.extend(source.secret_ref.iter().map(named(Reference::Secret)));
            files.extend(source.config_map_ref.iter().map(named(Reference::ConfigMap)));
            contents.extend(source.inline.iter().map(digest));
        }
        for source in step.ytt.iter().flat_map(|ytt| &ytt.inline).flat_map(|inline| &inline.paths_from) {
            let named = |kind: fn(String) -> Reference| move |it: &InlineRef| (kind(it.name.clone()), it.key.clone());
            files.extend(source.secret_ref.iter().map(named(Reference::Secret)));
            files.extend(source.config_map_ref.iter().map(named(Reference::ConfigMap)));
        }
    }
    for (reference, entry) in files {
        let Ok(entries) = inputs.entries(&reference, &entry) else { return String::new() };
        contents.extend(entries.iter().map(|(_, content)| digest(&hex::encode(content))));
    }
    contents.sort_unstable();
    key.keyed(&digest(&contents))
}

#[cfg(test)]
mod tests {
    use davit_api::Content;
    use serde_json::{Value, json};

    use super::*;

    fn of(ytt: Value) -> String {
        let mut inputs = Inputs::default();
        for (name, text) in [("a", "x: 1"), ("copy", "x: 1"), ("b", "x: 2")] {
            let data = [("values.yml".to_owned(), text.into())].into();
            inputs.insert(Reference::Secret(name.into()), Content { data, ..Content::default() });
        }
        let spec = serde_json::from_value(json!({"template": [{"ytt": ytt}]})).unwrap();
        values_digest(&spec, &inputs, &DigestKey([0; 32]))
    }

    #[test]
    fn only_the_content_of_the_consumers_values_counts() {
        let secret = |name: &str| json!({"secretRef": {"name": name}});
        let first = of(json!({"valuesFrom": [secret("a")]}));
        assert_eq!(of(json!({"valuesFrom": [secret("copy"), {"path": "own.yml"}]})), first);
        assert_eq!(of(json!({"inline": {"pathsFrom": [secret("a")]}})), first);
        assert_ne!(of(json!({"valuesFrom": [secret("b")]})), first);
        assert_ne!(of(json!({"valuesFrom": [secret("a"), {"inline": {"y": 1}}]})), first);
        assert_eq!(of(json!({"valuesFrom": [secret("missing")]})), "");
    }
}
