//! What Helm's annotations say of a hook, and the order in which Helm runs hooks.

use davit_api::{HookCount, HookEvent};
use serde_json::Value;

pub const EVENTS: &str = "helm.sh/hook";
const WEIGHT: &str = "helm.sh/hook-weight";
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

/// Decides between hooks of one weight and name. Other kinds follow, by the alphabet.
const KIND_ORDER: [&str; 33] = [
    "PriorityClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// A moment at which a hook's object can be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    BeforeCreation,
    Succeeded,
    Failed,
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

fn words(list: &str) -> impl Iterator<Item = String> {
    list.split(',').map(|word| word.trim().to_lowercase())
}

pub fn is_hook(object: &Value) -> bool {
    object["metadata"]["annotations"].get(EVENTS).is_some()
}

/// `None` if one of them is unknown. Helm then neither runs the object nor deploys it.
pub fn events(hook: &Value) -> Option<Vec<HookEvent>> {
    let event = |word: String| match word.as_str() {
        "test-success" => Some(HookEvent::Test),
        word => HookEvent::ALL.into_iter().find(|event| event.as_str() == word),
    };
    words(annotation(hook, EVENTS)?).map(event).collect()
}

pub fn is_deleted(hook: &Value, moment: Moment) -> bool {
    let wanted = match moment {
        Moment::BeforeCreation => "before-hook-creation",
        Moment::Succeeded => "hook-succeeded",
        Moment::Failed => "hook-failed",
    };
    match annotation(hook, DELETE_POLICY) {
        Some(policies) => words(policies).any(|policy| policy == wanted),
        None => moment == Moment::BeforeCreation,
    }
}

/// The hooks of `event`: by weight, then by name, then by kind, and else as they were rendered.
pub fn in_order(hooks: &[Value], event: HookEvent) -> Vec<&Value> {
    let mut chosen: Vec<_> = hooks.iter().filter(|hook| events(hook).is_some_and(|all| all.contains(&event))).collect();
    chosen.sort_by_cached_key(|&hook| {
        // To Helm, a weight that is no integer is 0.
        let weight: i64 = annotation(hook, WEIGHT).and_then(|weight| weight.parse().ok()).unwrap_or(0);
        let kind = hook["kind"].as_str().unwrap_or_default();
        let rank = KIND_ORDER.iter().position(|known| *known == kind).unwrap_or(KIND_ORDER.len());
        (weight, hook["metadata"]["name"].as_str().unwrap_or_default(), rank, kind)
    });
    chosen
}

/// For the events that have any.
pub fn counts(hooks: &[Value]) -> Vec<HookCount> {
    let count = |event| HookCount { event, count: in_order(hooks, event).len().try_into().unwrap_or(u32::MAX) };
    HookEvent::ALL.into_iter().map(count).filter(|it| it.count > 0).collect()
}

/// A line such as `pre-upgrade Job migrate` for each hook, in the order in which they run.
pub fn describe(hooks: &[Value], events: impl IntoIterator<Item = HookEvent>) -> Vec<String> {
    let line = |event: HookEvent, hook: &Value| {
        let name = hook["metadata"]["name"].as_str().or(hook["metadata"]["generateName"].as_str());
        let line = format!("{event} {} {}", hook["kind"].as_str().unwrap_or_default(), name.unwrap_or_default());
        crate::text::one_line(&line, 320)
    };
    let of = |event| in_order(hooks, event).into_iter().map(move |hook| line(event, hook));
    events.into_iter().flat_map(of).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hook(kind: &str, name: &str, events: &str, weight: &str) -> Value {
        json!({"kind": kind, "metadata": {"name": name, "annotations": {EVENTS: events, WEIGHT: weight}}})
    }

    #[test]
    fn hooks_go_by_weight_then_name_then_kind() {
        let mut hooks = vec![
            hook("Job", "z", "pre-install", "-5"),
            hook("Job", "a", "Pre-Install , post-install", "heavy"),
            hook("ServiceAccount", "b", "pre-install", "0"),
            hook("Role", "b", "pre-install", " 7"),
            hook("Job", "b", "pre-install,pre-install", "+0"),
            hook("Alpha", "b", "pre-install", ""),
            hook("Beta", "b", "pre-install", "0"),
            hook("Job", "d", "pre-install", "9"),
            hook("Job", "c", "pre-install", "10"),
        ];
        let expected = hooks.clone();
        hooks.extend([hook("Job", "other", "pre-upgrade", "0"), hook("Job", "odd", "pre-install,crd-install", "0")]);
        hooks.reverse();
        assert_eq!(in_order(&hooks, HookEvent::PreInstall), Vec::from_iter(&expected));
        assert_eq!(counts(&hooks).iter().map(|it| it.count).collect::<Vec<_>>(), [9, 1, 1]);
        assert_eq!(describe(&hooks, [HookEvent::PreUpgrade, HookEvent::Test]), ["pre-upgrade Job other"]);
    }

    #[test]
    fn only_a_hook_with_no_policy_gets_the_default() {
        let moments = |annotations: Value| {
            let hook = json!({"metadata": {"annotations": annotations}});
            [Moment::BeforeCreation, Moment::Succeeded, Moment::Failed].map(|moment| is_deleted(&hook, moment))
        };
        assert_eq!(moments(json!({})), [true, false, false]);
        assert_eq!(moments(json!({DELETE_POLICY: "Hook-Succeeded, hook-failed"})), [false, true, true]);
        assert_eq!(moments(json!({DELETE_POLICY: ""})), [false, false, false]);
    }
}
