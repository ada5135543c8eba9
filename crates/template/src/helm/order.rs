//! Turning hooks into kapp's change groups and rules.
//!
//! This runs after the last step. So overlays see only what the chart made, what they add is ordered too, and what
//! they or kbld change counts as a change of the release.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::hook::{Phase, Stage, group_and_kind, name, text};
use super::needs;

const GROUP: &str = "kapp.k14s.io/change-group.helm";
const RULE: &str = "kapp.k14s.io/change-rule.helm";
const UPDATE_STRATEGY: &str = "kapp.k14s.io/update-strategy";
const RELEASE_DIGEST: &str = "davit.dev/helm-release";

const NEEDS: &str = "helm.davit.dev/hook-needs";
const RELEASE: &str = "helm.davit.dev/release";
/// kapp puts these ahead of their contents whatever other rules say, so making them wait could close a cycle.
const FOUNDATIONS: [(&str, &str); 2] = [("apiextensions.k8s.io", "CustomResourceDefinition"), ("", "Namespace")];
const FOUNDATION_GROUPS: [&str; 2] = ["change-groups.kapp.k14s.io/crds", "change-groups.kapp.k14s.io/namespaces"];

/// `None` if there is no hook to order.
pub(crate) fn order_hooks(documents: Vec<Value>) -> Option<Vec<Value>> {
    let mut objects: Vec<_> = documents.into_iter().flat_map(list_items).collect();
    if !objects.iter().any(|object| Stage::of(object).is_some()) {
        return None;
    }
    let digest = digest(&objects);
    name_generated_hooks(&mut objects, &digest);
    let stand_ins = drop_repeated_hooks(&mut objects);

    let (mut stages, mut ordinary) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (index, object) in objects.iter().enumerate().filter(|(_, it)| !FOUNDATIONS.contains(&group_and_kind(it))) {
        match Stage::of(object) {
            Some(stage) => stages.entry(stage).or_default().push(index),
            None => ordinary.push((index, object)),
        }
    }
    let early = stages.iter().filter(|(stage, _)| stage.phase == Phase::Pre).flat_map(|(_, members)| members);
    let mut needed: BTreeSet<_> = needs::of(early.map(|index| &objects[*index]), &ordinary);
    needed.extend(ordinary.iter().filter(|(_, it)| stand_ins.contains(&identity(it))).map(|(index, _)| *index));
    needed.into_iter().for_each(|index| annotate(&mut objects[index], GROUP, NEEDS));

    // Each stage waits for the one before it. Every rule points forwards in one list, so they form no cycle.
    let mut previous: Vec<String> = FOUNDATION_GROUPS.into_iter().chain([NEEDS]).map(String::from).collect();
    for (number, (stage, members)) in stages.iter().enumerate() {
        let group = format!("helm.davit.dev/hook-{}", number + 1);
        let mut rules: Vec<_> = previous.iter().map(|group| format!("upsert after upserting {group}")).collect();
        let side = if stage.phase == Phase::Pre { "before" } else { "after" };
        rules.push(format!("upsert {side} upserting {RELEASE}"));
        for &index in members {
            let object = &mut objects[index];
            annotate(object, GROUP, &group);
            rules.iter().enumerate().for_each(|(at, rule)| annotate(object, &format!("{RULE}-{}", at + 1), rule));
            if stage.runs.is_some() {
                annotate(object, RELEASE_DIGEST, &digest);
                annotate(object, UPDATE_STRATEGY, "always-replace");
            }
        }
        previous = vec![group];
    }
    objects.push(release_group());
    Some(objects)
}

/// A binding, so that ordinary objects stay as the chart wrote them.
fn release_group() -> Value {
    let kinds = FOUNDATIONS.map(|(group, kind)| json!({"apiGroupKindMatcher": {"apiGroup": group, "kind": kind}}));
    let placed = [&kinds[..], &[json!({"hasAnnotationMatcher": {"keys": [GROUP]}})]].concat();
    let others = json!({"notMatcher": {"matcher": {"anyMatcher": {"matchers": placed}}}});
    json!({
        "apiVersion": "kapp.k14s.io/v1alpha1",
        "kind": "Config",
        "changeGroupBindings": [{"name": RELEASE, "resourceMatchers": [others]}],
    })
}

fn list_items(mut document: Value) -> Vec<Value> {
    let is_list = text(&document["kind"]).ends_with("List");
    match document.get_mut("items").and_then(Value::as_array_mut).filter(|_| is_list) {
        // The deploy takes an item with a name for an object, whatever its kind.
        Some(items) => std::mem::take(items)
            .into_iter()
            .flat_map(|item| if name(&item).is_empty() { list_items(item) } else { vec![item] })
            .collect(),
        None => vec![document],
    }
}

/// Of the objects' content, whatever their order.
fn digest(objects: &[Value]) -> String {
    let each: BTreeSet<[u8; 32]> = objects.iter().map(|object| Sha256::digest(object.to_string()).into()).collect();
    hex::encode(&each.iter().fold(Sha256::new(), Sha256::chain_update).finalize()[..8])
}

/// An object that is applied needs a name. This one changes with the release, as a generated one would.
fn name_generated_hooks(objects: &mut [Value], digest: &str) {
    let mut uses = BTreeMap::<[String; 4], usize>::new();
    for hook in objects.iter_mut().filter(|object| name(object).is_empty() && Stage::of(object).is_some()) {
        let [group, kind, namespace, _] = identity(hook);
        let Some(metadata) = hook["metadata"].as_object_mut() else { continue };
        if let Some(Value::String(prefix)) = metadata.remove("generateName") {
            let prefix: String = prefix.chars().take(55).collect();
            // Hooks that share a prefix are still different objects.
            let earlier = uses.entry([group, kind, namespace, prefix.clone()]).or_default();
            let suffix = match *earlier {
                0 => digest.to_owned(),
                count => hex::encode(Sha256::digest(format!("{digest}{count}"))),
            };
            *earlier += 1;
            let name: String = prefix.chars().chain(suffix.chars().take(8)).collect();
            metadata.insert("name".into(), name.into());
        }
    }
}

fn identity(object: &Value) -> [String; 4] {
    let (group, kind) = group_and_kind(object);
    [group, kind, text(&object["metadata"]["namespace"]), name(object)].map(String::from)
}

/// Charts give a hook its own copy of an account or Secret, under the same name. An object can be deployed only once,
/// so the ordinary copy stays, or else the earliest. Gives the objects that stand in for a hook ahead of the release.
fn drop_repeated_hooks(objects: &mut Vec<Value>) -> HashSet<[String; 4]> {
    let mut copies = BTreeMap::<_, Vec<_>>::new();
    for (index, object) in objects.iter().enumerate() {
        copies.entry(identity(object)).or_default().push((Stage::of(object), index));
    }
    let (mut dropped, mut stand_ins) = (HashSet::new(), HashSet::new());
    for (identity, mut copies) in copies {
        copies.sort();
        for (stage, index) in copies.into_iter().skip(1) {
            // Two Jobs of one name are different work, so the deploy is left to refuse them.
            if let Some(Stage { phase, runs: None, .. }) = stage {
                dropped.insert(index);
                stand_ins.extend((phase == Phase::Pre).then(|| identity.clone()));
            }
        }
    }
    let mut indexes = 0..;
    objects.retain(|_| indexes.next().is_some_and(|index| !dropped.contains(&index)));
    stand_ins
}

/// What the author set stays.
fn annotate(object: &mut Value, key: &str, value: &str) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    let annotations = metadata.entry("annotations").or_insert(Value::Null);
    if annotations.is_null() {
        *annotations = json!({});
    }
    if let Some(annotations) = annotations.as_object_mut() {
        annotations.entry(key).or_insert(value.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hooks_with_one_prefix_get_different_names() {
        let metadata = json!({"generateName": "seed-", "annotations": {"helm.sh/hook": "pre-install"}});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata});
        let mut hooks = [job.clone(), job];
        name_generated_hooks(&mut hooks, "0123456789abcdef");
        assert_eq!([name(&hooks[0]), name(&hooks[1])], ["seed-01234567", "seed-11810347"]);
    }

    #[test]
    fn a_hook_in_a_nested_list_is_ordered() {
        let metadata = json!({"name": "seed", "annotations": {"helm.sh/hook": "pre-install"}});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata});
        let objects = order_hooks(vec![json!({"kind": "List", "items": [{"kind": "List", "items": [job]}]})]).unwrap();
        assert_eq!(objects[0]["metadata"]["annotations"][GROUP], "helm.davit.dev/hook-1");
    }
}
