//! The ordinary objects that a hook cannot run without, and which so have to come ahead of it.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::hook::{name, text};

/// A kind and a name. Namespaces are not compared, as most objects get theirs only when they are deployed.
type Name<'a> = (&'a str, &'a str);

/// The indexes of those `candidates` that the hooks refer to, directly or through one another.
pub(super) fn of<'a>(hooks: impl Iterator<Item = &'a Value>, candidates: &[(usize, &'a Value)]) -> BTreeSet<usize> {
    let mut providers: HashMap<Name<'_>, Vec<(usize, &Value)>> = HashMap::new();
    for &(index, object) in candidates {
        provides(object).for_each(|name| providers.entry(name).or_default().push((index, object)));
    }
    let (mut wanted, mut needed) = (Vec::new(), BTreeSet::new());
    hooks.for_each(|hook| references(hook, &mut wanted));
    while let Some(name) = wanted.pop() {
        for (index, object) in providers.remove(&name).unwrap_or_default() {
            if needed.insert(index) {
                references(object, &mut wanted);
            }
        }
    }
    needed
}

/// Whoever needs an account needs its bindings too.
fn provides(object: &Value) -> impl Iterator<Item = Name<'_>> {
    let kind = text(&object["kind"]);
    let subjects = object["subjects"].as_array().filter(|_| matches!(kind, "RoleBinding" | "ClusterRoleBinding"));
    let subjects = subjects.into_iter().flatten().map(|subject| (text(&subject["kind"]), text(&subject["name"])));
    subjects.chain([(kind, name(object))])
}

fn references<'a>(value: &'a Value, found: &mut Vec<Name<'a>>) {
    let Some(fields) = value.as_object() else {
        return value.as_array().into_iter().flatten().for_each(|item| references(item, found));
    };
    for (key, value) in fields {
        match key.as_str() {
            "serviceAccountName" | "serviceAccount" => found.push(("ServiceAccount", text(value))),
            "containers" if !fields.contains_key("serviceAccountName") => found.push(("ServiceAccount", "default")),
            "configMap" | "configMapRef" | "configMapKeyRef" => found.push(("ConfigMap", text(&value["name"]))),
            "secret" | "secretRef" | "secretKeyRef" => found.push(("Secret", text(&value["name"]))),
            "secretName" => found.push(("Secret", text(value))),
            "imagePullSecrets" => {
                found.extend(value.as_array().into_iter().flatten().map(|secret| ("Secret", text(&secret["name"]))));
            }
            "claimName" => found.push(("PersistentVolumeClaim", text(value))),
            "volumeName" => found.push(("PersistentVolume", text(value))),
            "storageClassName" => found.push(("StorageClass", text(value))),
            "priorityClassName" => found.push(("PriorityClass", text(value))),
            "runtimeClassName" => found.push(("RuntimeClass", text(value))),
            "roleRef" => found.push((text(&value["kind"]), text(&value["name"]))),
            _ => {}
        }
        references(value, found);
    }
}
