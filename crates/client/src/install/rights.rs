//! The least rights that deploying some objects takes. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use davit_api::{InstallRef, Kapp};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;
use serde_json::Value;

use crate::created::RBAC_GROUP;
use crate::error::{Error, Result};

const DEPLOY: [&str; 5] = ["get", "list", "create", "patch", "delete"];
const MAKE_PODS: [&str; 6] = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"];

/// By group and kind: the plural, and whether it is namespaced.
pub(super) type Resources = HashMap<(String, String), (String, bool)>;

/// Verbs, by what they are granted on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Grants(BTreeMap<Object, BTreeSet<String>>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Object {
    Resource { group: String, names: Vec<String>, plural: String },
    Url(String),
}

impl Grants {
    fn add(&mut self, verbs: &[&str], group: &str, plural: &str, name: Option<&str>) {
        let names = name.into_iter().map(Into::into).collect();
        let object = Object::Resource { group: group.into(), names, plural: plural.into() };
        self.0.entry(object).or_default().extend(verbs.iter().map(|verb| verb.to_string()));
    }

    pub fn add_rule(&mut self, rule: &PolicyRule) {
        let names = rule.resource_names.clone().unwrap_or_default();
        let resources = rule.api_groups.iter().flatten().flat_map(|group| {
            let object = |plural: &String| Object::Resource {
                group: group.clone(),
                names: names.clone(),
                plural: plural.clone(),
            };
            rule.resources.iter().flatten().map(object)
        });
        for object in resources.chain(rule.non_resource_urls.iter().flatten().cloned().map(Object::Url)) {
            self.0.entry(object).or_default().extend(rule.verbs.iter().cloned());
        }
    }

    /// Resources of one group with the same verbs share a rule.
    pub fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = BTreeMap::<_, PolicyRule>::new();
        for (object, verbs) in &self.0 {
            let key = match object {
                Object::Resource { group, names, .. } => Some((group, names)),
                Object::Url(_) => None,
            };
            let rule = rules.entry((key, verbs)).or_insert_with(|| PolicyRule {
                api_groups: key.map(|(group, _)| vec![group.clone()]),
                resource_names: key.map(|(_, names)| names.clone()).filter(|names| !names.is_empty()),
                verbs: verbs.iter().cloned().collect(),
                ..PolicyRule::default()
            });
            match object {
                Object::Resource { plural, .. } => rule.resources.get_or_insert_default().push(plural.clone()),
                Object::Url(url) => rule.non_resource_urls.get_or_insert_default().push(url.clone()),
            }
        }
        rules.into_values().collect()
    }
}

/// By namespace; `None` is the whole cluster.
pub(super) type Rights = BTreeMap<Option<String>, Grants>;

pub(super) struct Placement<'a> {
    /// Holds the App's state.
    pub home: &'a str,
    pub default_namespace: &'a str,
    pub kapp: &'a Kapp,
}

impl Placement<'_> {
    fn namespace_of<'a>(&'a self, object: &'a Value) -> &'a str {
        let options = |name| self.kapp.raw_options.iter().filter_map(move |option| option.strip_prefix(name));
        let given =
            [options("--into-ns=").next_back(), Some(&self.kapp.into_ns), object["metadata"]["namespace"].as_str()];
        let namespace = given.into_iter().flatten().find(|it| !it.is_empty()).unwrap_or(self.default_namespace);
        let map = self.kapp.map_ns.iter().map(String::as_str).chain(options("--map-ns=").flat_map(|it| it.split(',')));
        map.filter_map(|entry| entry.strip_prefix(namespace)?.strip_prefix('=')).next_back().unwrap_or(namespace)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn group_of(object: &Value) -> &str {
    text(&object["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group)
}

fn has_annotation(object: &Value, name: &str) -> bool {
    object["metadata"]["annotations"].get(format!("kapp.k14s.io/{name}")).is_some()
}

/// The objects in `documents`, without Lists, kapp's Config and what a deploy ignores.
pub(super) fn objects(documents: &[Value]) -> Vec<&Value> {
    let mut found = Vec::new();
    for document in documents {
        let (kind, items) = (text(&document["kind"]), document["items"].as_array());
        let is_list = kind == "List" || kind.ends_with("List") && items.is_some();
        let is_ignored = has_annotation(document, "noop") && !has_annotation(document, "exists");
        if is_list && text(&document["metadata"]["name"]).is_empty() {
            found.extend(items.into_iter().flat_map(|items| objects(items)));
        } else if !(kind.is_empty() || group_of(document) == "kapp.k14s.io" || is_ignored) {
            found.push(document);
        }
    }
    found
}

/// The kinds that the CRDs among `objects` define.
pub(super) fn defined_by(objects: &[&Value]) -> Resources {
    let specs = objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition").map(|crd| &crd["spec"]);
    let entry = |spec: &Value| {
        let kind = (text(&spec["group"]).to_owned(), text(&spec["names"]["kind"]).to_owned());
        (kind, (text(&spec["names"]["plural"]).to_owned(), spec["scope"] != "Cluster"))
    };
    specs.map(entry).collect()
}

pub(super) fn needed(
    objects: &[&Value],
    resources: &Resources,
    placement: &Placement<'_>,
    reads: &[InstallRef],
) -> Result<Rights> {
    let mut rights = Rights::new();
    let is_namespace = |object: &&&Value| {
        object["kind"] == "Namespace" && group_of(object).is_empty() && !has_annotation(object, "exists")
    };
    let own_namespaces: BTreeSet<_> =
        objects.iter().filter(is_namespace).map(|it| text(&it["metadata"]["name"])).collect();
    let home = rights.entry(Some(placement.home.to_owned())).or_default();
    home.add(&[&DEPLOY[..], &["update"]].concat(), "", "configmaps", None);
    for InstallRef { name, namespace } in reads.iter().filter(|it| !["", placement.home].contains(&&*it.namespace)) {
        rights.entry(Some(namespace.clone())).or_default().add(
            &["get"],
            "packaging.carvel.dev",
            "packageinstalls",
            Some(name),
        );
    }
    for object in objects {
        let (group, kind, name) = (group_of(object), text(&object["kind"]), text(&object["metadata"]["name"]));
        let (plural, is_namespaced) = resources.get(&(group.to_owned(), kind.to_owned())).ok_or_else(|| {
            Error::new(format!(
                "the cluster does not serve kind {kind} in {}; install what provides it first",
                object["apiVersion"]
            ))
        })?;
        // A Role cannot stand in a namespace that the package has yet to create, or outlast its deletion.
        let namespace = Some(placement.namespace_of(object)).filter(|_| *is_namespaced);
        let scope = namespace.filter(|namespace| *namespace == placement.home || !own_namespaces.contains(namespace));
        let grants = rights.entry(scope.map(Into::into)).or_default();
        if has_annotation(object, "exists") {
            grants.add(&["get", "list"], group, plural, None);
            continue;
        }
        grants.add(&DEPLOY, group, plural, None);
        if matches!(group, "apps" | "batch") && MAKE_PODS.contains(&kind) {
            // So that a wait can say which Pod is stuck.
            grants.add(&["list"], "", "pods", None);
        }
        let claims = object["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
        match (group, kind) {
            ("apps", "Deployment") => grants.add(&["list"], "apps", "replicasets", None),
            ("apps", "StatefulSet") if claims.into_iter().any(|claim| has_annotation(claim, "owned-for-deletion")) => {
                grants.add(&["get", "list", "delete"], "", "persistentvolumeclaims", None);
            }
            // A CRD is only deleted once the account has seen that nobody else uses it.
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                let spec = &object["spec"];
                grants.add(&["list"], text(&spec["group"]), text(&spec["names"]["plural"]), None);
            }
            // Kubernetes lets an account grant only what it holds.
            (RBAC_GROUP, "Role" | "ClusterRole") if object["aggregationRule"].is_null() => {
                let rules = Option::<Vec<PolicyRule>>::deserialize(&object["rules"]);
                let rules = rules.map_err(|_| Error::new(format!("{kind} {name} has malformed rules")))?;
                rules.iter().flatten().for_each(|rule| grants.add_rule(rule));
            }
            (RBAC_GROUP, "ClusterRole") => grants.add(&["escalate"], group, plural, Some(name)),
            (RBAC_GROUP, "RoleBinding" | "ClusterRoleBinding") => {
                let role = &object["roleRef"];
                let plural = if role["kind"] == "Role" { "roles" } else { "clusterroles" };
                grants.add(&["bind"], group, plural, Some(text(&role["name"])));
            }
            _ => {}
        }
    }
    Ok(rights)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rights(documents: Value, kapp: Value) -> Vec<String> {
        let kinds = [
            ("", "Namespace", false),
            ("", "Secret", true),
            (RBAC_GROUP, "Role", true),
            (RBAC_GROUP, "RoleBinding", true),
        ];
        let resources = kinds
            .map(|(group, kind, namespaced)| ((group.into(), kind.into()), (kind.to_lowercase() + "s", namespaced)));
        let placement =
            Placement { home: "home", default_namespace: "usual", kapp: &serde_json::from_value(kapp).unwrap() };
        let rights = needed(&objects(documents.as_array().unwrap()), &resources.into(), &placement, &[]).unwrap();
        let line = |scope: &Option<String>, rule: PolicyRule| {
            let (on, names) = (rule.resources.unwrap().join(","), rule.resource_names.unwrap_or_default().join(","));
            format!("{} {on}{names} {}", scope.as_deref().unwrap_or("*"), rule.verbs.len())
        };
        rights.iter().flat_map(|(scope, grants)| grants.rules().into_iter().map(|rule| line(scope, rule))).collect()
    }

    fn object(kind: &str, namespace: &str, name: &str) -> Value {
        let version = if kind.starts_with("Role") { format!("{RBAC_GROUP}/v1") } else { "v1".into() };
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}})
    }

    #[test]
    fn rights_follow_the_objects() {
        let list = json!({"kind": "List", "items": [object("Secret", "", "a"), object("Secret", "b", "b")]});
        let config = json!({"apiVersion": "kapp.k14s.io/v1alpha1", "kind": "Config"});
        assert_eq!(
            rights(json!([list, config, {}]), json!({})),
            ["b secrets 5", "home configmaps 6", "usual secrets 5"]
        );
        let moved = json!({"intoNs": "x", "rawOptions": ["--map-ns=x=y"]});
        assert_eq!(rights(json!([list]), moved), ["home configmaps 6", "y secrets 5"]);
        let own = json!([object("Namespace", "", "new"), object("Secret", "new", "a")]);
        assert_eq!(rights(own, json!({})), ["* namespaces,secrets 5", "home configmaps 6"]);
    }

    #[test]
    fn documents_are_read_as_a_deploy_reads_them() {
        let empty = json!({"apiVersion": "v1", "kind": "List", "items": null});
        let mut awaited = object("Secret", "a", "a");
        awaited["metadata"]["annotations"] = json!({"kapp.k14s.io/exists": null, "kapp.k14s.io/noop": ""});
        assert_eq!(rights(json!([empty, awaited]), json!({})), ["a secrets 2", "home configmaps 6"]);
        let named = [json!({"kind": "AllowList", "metadata": {"name": "a"}, "items": []})];
        assert_eq!(objects(&named), [&named[0]]);
    }

    #[test]
    fn a_role_is_held_and_a_binding_names_its_role() {
        let (mut role, mut binding) = (object("Role", "a", "r"), object("RoleBinding", "b", "r"));
        role["rules"] = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["watch"]}]);
        binding["roleRef"] = json!({"kind": "ClusterRole", "name": "/view"});
        let expected = ["a pods 1", "a roles 5", "b rolebindings 5", "b clusterroles/view 1", "home configmaps 6"];
        assert_eq!(rights(json!([role, binding]), json!({})), expected);
    }
}
