//! The least rights that deploying some objects takes.

mod grants;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use davit_api::{InstallRef, Kapp};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Deserialize;
use serde_json::Value;

pub use self::grants::{Grants, Right, subject_of};
use crate::chart::Lookup;
use crate::{Failure, Reason};

pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
/// Of a StatefulSet's Pods, those that a rule names.
const PODS_NAMED: u64 = 100;
const DEPLOY: [&str; 5] = ["get", "list", "create", "patch", "delete"];
const MAKE_PODS: [&str; 6] = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"];

/// By group and kind: the plural, and whether it is namespaced.
pub type Resources = HashMap<(String, String), (String, bool)>;

/// By namespace; `None` is the whole cluster.
pub type Rights = BTreeMap<Option<String>, Grants>;

/// What deploying a render takes.
#[derive(Debug, Default)]
pub struct Needs {
    /// Without one of these a deploy, its rollback or the deletion fails.
    pub required: Rights,
    /// These let davit find the cause of a failure, or spare a person some work.
    pub helpful: Rights,
    /// The name of one object of each kind in each namespace, apart from namespaces that the render makes.
    pub writes: BTreeMap<Place, String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub namespace: Option<String>,
    pub group: String,
    pub kind: String,
    pub plural: String,
}

impl Needs {
    pub fn all(self) -> Rights {
        let mut all = self.required;
        for (scope, extras) in self.helpful {
            let grants = all.entry(scope).or_default();
            extras.beyond(grants).into_iter().for_each(|right| grants.insert(right));
        }
        all
    }
}

/// A phrase for each rule, such as `create, get on services in namespace team`.
pub fn describe(rights: &Rights) -> Vec<String> {
    let phrase = |scope: &Option<String>, rule: PolicyRule| {
        let place = scope.as_ref().map_or("the whole cluster".to_owned(), |namespace| format!("namespace {namespace}"));
        format!("{} on {} in {place}", rule.verbs.join(", "), subject_of(&rule))
    };
    rights.iter().flat_map(|(scope, grants)| grants.rules().into_iter().map(|rule| phrase(scope, rule))).collect()
}

pub struct Placement<'a> {
    /// Holds the App's state.
    pub home: &'a str,
    pub default_namespace: &'a str,
    pub kapp: &'a Kapp,
    /// A failed upgrade is undone with nobody there.
    pub rolls_back: bool,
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

pub fn group_of(object: &Value) -> &str {
    text(&object["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group)
}

fn has_annotation(object: &Value, name: &str) -> bool {
    object["metadata"]["annotations"].get(format!("kapp.k14s.io/{name}")).is_some()
}

/// Whether it is a hook of a chart's tests, and of nothing else.
pub fn is_test(object: &Value) -> bool {
    let mut events = text(&object["metadata"]["annotations"]["helm.sh/hook"]).split(',');
    events.all(|event| ["test", "test-success"].iter().any(|test| event.trim().eq_ignore_ascii_case(test)))
}

/// The objects in `documents`, without Lists, kapp's Config and what a deploy ignores.
pub fn objects(documents: &[Value]) -> Vec<&Value> {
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
pub fn defined_by(objects: &[&Value]) -> Resources {
    let specs = objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition").map(|crd| &crd["spec"]);
    let entry = |spec: &Value| {
        let kind = (text(&spec["group"]).to_owned(), text(&spec["names"]["kind"]).to_owned());
        (kind, (text(&spec["names"]["plural"]).to_owned(), spec["scope"] != "Cluster"))
    };
    specs.map(entry).collect()
}

pub fn needed(
    objects: &[&Value],
    resources: &Resources,
    placement: &Placement<'_>,
    reads: &[InstallRef],
) -> Result<Needs, Failure> {
    let Needs { required: mut rights, mut helpful, mut writes } = Needs::default();
    let is_namespace = |object: &&&Value| {
        object["kind"] == "Namespace" && group_of(object).is_empty() && !has_annotation(object, "exists")
    };
    let own_namespaces: BTreeSet<_> =
        objects.iter().filter(is_namespace).map(|it| text(&it["metadata"]["name"])).collect();
    let plain_roles = objects.iter().filter(|it| group_of(it) == RBAC_GROUP && it["aggregationRule"].is_null());
    let own_roles: BTreeSet<_> = plain_roles.map(|it| (text(&it["kind"]), text(&it["metadata"]["name"]))).collect();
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
            Failure::new(
                Reason::UnknownKind,
                format!(
                    "the cluster does not serve kind {kind} in {}; install what provides it first",
                    object["apiVersion"]
                ),
            )
        })?;
        // A Role cannot stand in a namespace that the package has yet to create, or outlast its deletion.
        let namespace = Some(placement.namespace_of(object)).filter(|_| *is_namespaced);
        let scope = namespace.filter(|namespace| *namespace == placement.home || !own_namespaces.contains(namespace));
        let grants = rights.entry(scope.map(Into::into)).or_default();
        let extras = helpful.entry(scope.map(Into::into)).or_default();
        if has_annotation(object, "exists") {
            grants.add(&["get", "list"], group, plural, None);
            continue;
        }
        grants.add(&DEPLOY, group, plural, None);
        if scope == namespace {
            let (namespace, group, kind) = (namespace.map(Into::into), group.into(), kind.into());
            writes.entry(Place { namespace, group, kind, plural: plural.clone() }).or_insert_with(|| name.to_owned());
        }
        if matches!(group, "apps" | "batch") && MAKE_PODS.contains(&kind) || (group, kind) == ("", "Pod") {
            // So that a wait can say which Pod is stuck, and what it last wrote.
            extras.add(&["list"], "", "pods", None);
            extras.add(&["get"], "", "pods/log", None);
            // A log is shown only once these values are masked in it. Whoever may make the Pod can read them anyway.
            secrets_named(&object["spec"]).into_iter().for_each(|name| extras.add(&["get"], "", "secrets", Some(name)));
        }
        // A StatefulSet replaces no Pod that never became ready, so going back has to delete it.
        if (group, kind) == ("apps", "StatefulSet") && placement.rolls_back {
            grants.add(&["list", "delete"], "", "pods", None);
        } else if (group, kind) == ("apps", "StatefulSet") {
            extras.add_rule(&deleting_pods_of(object));
        }
        let claims = object["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten();
        match (group, kind) {
            ("apps", "Deployment") => extras.add(&["list"], "apps", "replicasets", None),
            ("apps", "StatefulSet") if claims.into_iter().any(|claim| has_annotation(claim, "owned-for-deletion")) => {
                grants.add(&["get", "list", "delete"], "", "persistentvolumeclaims", None);
            }
            // A CRD is only deleted once the account has seen that nobody else uses it.
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                let spec = &object["spec"];
                extras.add(&["list"], text(&spec["group"]), text(&spec["names"]["plural"]), None);
            }
            // Kubernetes lets an account grant only what it holds.
            (RBAC_GROUP, "Role" | "ClusterRole") if object["aggregationRule"].is_null() => {
                let rules = Option::<Vec<PolicyRule>>::deserialize(&object["rules"]);
                let rules = rules
                    .map_err(|_| Failure::new(Reason::InvalidManifest, format!("{kind} {name} has malformed rules")))?;
                rules.iter().flatten().for_each(|rule| grants.add_rule(rule));
            }
            (RBAC_GROUP, "ClusterRole") => grants.add(&["escalate"], group, plural, Some(name)),
            (RBAC_GROUP, "RoleBinding" | "ClusterRoleBinding") => {
                let role = &object["roleRef"];
                let plural = if role["kind"] == "Role" { "roles" } else { "clusterroles" };
                // The rules of a role in the render are held already, and that is as good as `bind`.
                let is_held = own_roles.contains(&(text(&role["kind"]), text(&role["name"])));
                let grants = if is_held { extras } else { grants };
                grants.add(&["bind"], group, plural, Some(text(&role["name"])));
            }
            _ => {}
        }
    }
    Ok(Needs { required: rights, helpful, writes })
}

/// The Secrets that the Pods of this spec mount, or read into their environment.
fn secrets_named(spec: &Value) -> BTreeSet<&str> {
    let (mut names, mut pending) = (BTreeSet::new(), vec![spec]);
    while let Some(value) = pending.pop() {
        let references = ["secret", "secretRef", "secretKeyRef"].map(|field| &value[field]);
        names.extend(references.into_iter().flat_map(|it| [text(&it["name"]), text(&it["secretName"])]));
        pending.extend(
            value.as_object().into_iter().flat_map(|it| it.values()).chain(value.as_array().into_iter().flatten()),
        );
    }
    names.remove("");
    names
}

/// For `davit rollback`, which every install may need. It reaches no Pod of anyone else.
fn deleting_pods_of(set: &Value) -> PolicyRule {
    let (name, spec) = (text(&set["metadata"]["name"]), &set["spec"]);
    let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
    // With no name, a rule would cover every Pod.
    let count = spec["replicas"].as_u64().unwrap_or(1).clamp(1, PODS_NAMED);
    PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec!["pods".into()]),
        resource_names: Some((0..count).map(|index| format!("{name}-{}", first.saturating_add(index))).collect()),
        verbs: vec!["delete".into()],
        ..PolicyRule::default()
    }
}

/// Adds what a chart's lookup takes: one object by its name, or a list.
pub fn add_lookup(rights: &mut Rights, lookup: &Lookup, plural: &str, is_namespaced: bool) {
    let namespace = Some(lookup.namespace.clone()).filter(|namespace| is_namespaced && !namespace.is_empty());
    match lookup.name.as_str() {
        "" => rights.entry(namespace).or_default().add(&["list"], lookup.group(), plural, None),
        // With no namespace it finds nothing, and asks for nothing.
        _ if is_namespaced && namespace.is_none() => {}
        name => rights.entry(namespace).or_default().add(&["get"], lookup.group(), plural, Some(name)),
    }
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
        let placement = Placement {
            home: "home",
            default_namespace: "usual",
            kapp: &serde_json::from_value(kapp).unwrap(),
            rolls_back: false,
        };
        let rights = needed(&objects(documents.as_array().unwrap()), &resources.into(), &placement, &[]).unwrap().all();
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
    fn only_an_automatic_rollback_may_delete_any_pod() {
        let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {"replicas": 2}});
        let resources = Resources::from([(("apps".into(), "StatefulSet".into()), ("statefulsets".into(), true))]);
        let needs = |rolls_back| {
            let placement = Placement { home: "a", default_namespace: "a", kapp: &Kapp::default(), rolls_back };
            needed(&[&set], &resources, &placement, &[]).unwrap()
        };
        let any = "delete, list on pods in namespace a".to_owned();
        assert!(describe(&needs(true).required).contains(&any));
        assert!(!describe(&needs(false).required).concat().contains("pods"));
        let helpful = ["get on pods/log", "list on pods", "delete on pods named db-0, db-1"];
        assert_eq!(describe(&needs(false).helpful), helpful.map(|it| format!("{it} in namespace a")));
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
