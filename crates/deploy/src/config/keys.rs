//! The keys of a kapp `Config`. kapp reads them in any case and skips the unknown, so those are warnings, not errors.

use serde_json::Value;

const TOP: &[&str] = &[
    "apiVersion",
    "kind",
    "metadata",
    "minimumRequiredVersion",
    "rebaseRules",
    "waitRules",
    "ownershipLabelRules",
    "labelScopingRules",
    "templateRules",
    "diffAgainstLastAppliedFieldExclusionRules",
    "diffAgainstExistingFieldExclusionRules",
    "diffMaskRules",
    "changeGroupBindings",
    "changeRuleBindings",
    "additionalLabels",
    "preflightRules",
];
const MATCHERS: &[&str] = &[
    "allMatcher",
    "anyMatcher",
    "andMatcher",
    "notMatcher",
    "apiGroupKindMatcher",
    "apiVersionKindMatcher",
    "kindNamespaceNameMatcher",
    "hasAnnotationMatcher",
    "hasNamespaceMatcher",
    "customResourceMatcher",
    "emptyFieldMatcher",
];

/// The keys of the map, or of each map in the list, at `key` in `section`. `None` where any key is right.
fn known(section: &str, key: &str) -> Option<&'static [&'static str]> {
    Some(match key {
        "" => TOP,
        "rebaseRules" => &["resourceMatchers", "path", "paths", "type", "sources", "ytt"],
        "waitRules" => &["resourceMatchers", "supportsObservedGeneration", "conditionMatchers", "ytt"],
        "conditionMatchers" => {
            &["type", "status", "success", "failure", "unblockChanges", "supportsObservedGeneration", "timeout"]
        }
        "ytt" if section == "waitRules" => &["funcContractV1"],
        "ytt" => &["overlayContractV1"],
        "funcContractV1" => &["resource.star"],
        "overlayContractV1" => &["overlay.yml"],
        "labelScopingRules" => &["resourceMatchers", "path", "isDefault"],
        "ownershipLabelRules"
        | "diffMaskRules"
        | "diffAgainstLastAppliedFieldExclusionRules"
        | "diffAgainstExistingFieldExclusionRules" => &["resourceMatchers", "path"],
        "templateRules" => &["resourceMatchers", "affectedResources"],
        "affectedResources" => &["objectReferences"],
        "objectReferences" => &["resourceMatchers", "path", "nameKey"],
        "changeGroupBindings" => &["resourceMatchers", "name"],
        "changeRuleBindings" => &["resourceMatchers", "rules", "ignoreIfCyclical"],
        "path" | "paths" => &["index", "allIndexes", "regex"],
        "resourceMatchers" | "matchers" | "matcher" => MATCHERS,
        "allMatcher" | "customResourceMatcher" => &[],
        "anyMatcher" | "andMatcher" => &["matchers"],
        "notMatcher" => &["matcher"],
        "apiGroupKindMatcher" => &["apiGroup", "kind"],
        "apiVersionKindMatcher" => &["apiVersion", "kind"],
        "kindNamespaceNameMatcher" => &["kind", "namespace", "name"],
        "hasAnnotationMatcher" => &["keys"],
        "hasNamespaceMatcher" => &["names"],
        "emptyFieldMatcher" => &["path"],
        _ => return None,
    })
}

/// Why a known key does nothing in `map`, under kapp too.
fn why_unused(map: &serde_json::Map<String, Value>, key: &str) -> Option<&'static str> {
    match key {
        "preflightRules" => Some("an App runs no preflight checks"),
        "sources" if map.get("type").is_none_or(|kind| kind != "copy") => Some("the rule's type is not copy"),
        "conditionMatchers" if map.get("ytt").is_some_and(|ytt| ytt["funcContractV1"].is_object()) => {
            Some("the rule has a function")
        }
        _ => None,
    }
}

/// Gives each key its proper case. Returns a warning for each that has no effect.
pub(super) fn check(document: &mut Value) -> Vec<String> {
    let mut warnings = Vec::new();
    walk(document, "", "", "", &mut warnings);
    warnings
}

fn walk(value: &mut Value, section: &str, key: &str, path: &str, warnings: &mut Vec<String>) {
    let Some(keys) = known(section, key) else { return };
    let map = match value {
        Value::Object(map) => map,
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                walk(item, section, key, &format!("{path}[{index}]"), warnings);
            }
            return;
        }
        _ => return,
    };
    let place = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    let strangers: Vec<String> = map.keys().filter(|name| !keys.contains(&name.as_str())).cloned().collect();
    for name in strangers {
        match keys.iter().find(|proper| proper.eq_ignore_ascii_case(&name) && !map.contains_key(**proper)) {
            Some(proper) => {
                let value = map.remove(&name).unwrap_or_default();
                map.insert((*proper).into(), value);
            }
            None => warnings.push(format!("kapp Config: ignored the unknown field {}", place(&name))),
        }
    }
    for name in keys {
        let Some(inner) = map.get_mut(*name) else { continue };
        walk(inner, if section.is_empty() { name } else { section }, name, &place(name), warnings);
        if let Some(why) = why_unused(map, name) {
            warnings.push(format!("kapp Config: ignored {}, since {why}", place(name)));
        }
    }
}
