//! The fields that the server fills in for Kubernetes' own kinds.
//!
//! `managedFields` does not tell them from the rest. A create gives them to its manager, and a server-side apply to
//! nobody, like what a webhook adds.

use serde_json::{Value, json};

use crate::object::Object;

/// What the server gives `key` where it is left out of `parent`, in any of the places that have such a key.
/// `None` if it has no default; empty if that depends on more than `parent`.
fn values(parent: &Value, key: &str) -> Option<Vec<Value>> {
    let rolling = |surge: Value, unavailable: Value| json!({"maxSurge": surge, "maxUnavailable": unavailable});
    let rolling = || [rolling("25%".into(), "25%".into()), rolling(0.into(), 1.into()), json!({"partition": 0})];
    Some(match key {
        "allocateLoadBalancerNodePorts" | "enableServiceLinks" => vec![true.into()],
        "backoffLimit" => vec![6.into(), i32::MAX.into()],
        "completionMode" => vec!["NonIndexed".into()],
        "completions" | "parallelism" | "minReplicas" | "failedJobsHistoryLimit" | "successThreshold" => vec![1.into()],
        "concurrencyPolicy" => vec!["Allow".into()],
        "conversion" => vec![json!({"strategy": "None"})],
        "defaultMode" => vec![0o644.into()],
        "dnsPolicy" => vec!["ClusterFirst".into()],
        "emptyDir" => vec![json!({})],
        "externalTrafficPolicy" | "internalTrafficPolicy" => vec!["Cluster".into()],
        "failurePolicy" => vec!["Fail".into()],
        "failureThreshold" | "successfulJobsHistoryLimit" => vec![3.into()],
        "imagePullPolicy" => vec![pull_policy(parent["image"].text()).into()],
        "listKind" => vec![format!("{}List", parent["kind"].text()).into()],
        "matchPolicy" => vec!["Equivalent".into()],
        "manualSelector" | "suspend" => vec![false.into()],
        "maxSurge" | "maxUnavailable" if !parent["maxSurge"].is_null() => {
            vec!["25%".into(), usize::from(key == "maxUnavailable").into()]
        }
        "namespaceSelector" | "objectSelector" if parent["clientConfig"].is_object() => vec![json!({})],
        "path" => vec!["/".into()],
        "periodSeconds" | "revisionHistoryLimit" => vec![10.into()],
        "persistentVolumeClaimRetentionPolicy" => vec![json!({"whenDeleted": "Retain", "whenScaled": "Retain"})],
        "podManagementPolicy" => vec!["OrderedReady".into()],
        "podReplacementPolicy" if parent["podFailurePolicy"].is_object() => vec!["Failed".into()],
        "podReplacementPolicy" => vec!["TerminatingOrFailed".into()],
        "policyTypes" if parent["egress"].items().is_empty() => vec![json!(["Ingress"])],
        "policyTypes" => vec![json!(["Ingress", "Egress"])],
        "progressDeadlineSeconds" => vec![600.into()],
        "protocol" => vec!["TCP".into()],
        "pullPolicy" => vec![pull_policy(parent["reference"].text()).into()],
        "reinvocationPolicy" => vec!["Never".into()],
        "restartPolicy" if parent["containers"].is_array() => vec!["Always".into()],
        "rollingUpdate" => rolling().into(),
        "schedulerName" => vec!["default-scheduler".into()],
        "scheme" => vec!["HTTP".into()],
        "scope" => vec!["*".into()],
        "selectPolicy" => vec!["Max".into()],
        "serviceAccount" => vec![parent["serviceAccountName"].clone()],
        "sessionAffinity" => vec!["None".into()],
        "sessionAffinityConfig" => vec![json!({"clientIP": {"timeoutSeconds": 10800}})],
        "singular" => vec![parent["kind"].text().to_lowercase().into()],
        "strategy" | "updateStrategy" => {
            rolling().map(|rolling| json!({"type": "RollingUpdate", "rollingUpdate": rolling})).into()
        }
        "targetPort" => vec![parent["port"].clone()],
        "terminationGracePeriodSeconds" => vec![30.into()],
        "terminationMessagePath" => vec!["/dev/termination-log".into()],
        "terminationMessagePolicy" => vec!["File".into()],
        "timeoutSeconds" if parent["clientConfig"].is_object() => vec![10.into()],
        "timeoutSeconds" => vec![1.into()],
        "type" => vec!["ClusterIP".into(), "RollingUpdate".into(), "Opaque".into()],
        "volumeMode" => vec!["Filesystem".into()],
        "whenDeleted" | "whenScaled" => vec!["Retain".into()],
        "clusterIP" | "clusterIPs" | "healthCheckNodePort" | "ipFamilies" | "ipFamilyPolicy" | "nodePort" => Vec::new(),
        "metrics" | "policies" | "scaleDown" | "scaleUp" | "stabilizationWindowSeconds" => Vec::new(),
        "hostPort" | "partition" | "serviceAccountName" => Vec::new(),
        _ => return None,
    })
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    if tag.map_or(digest.is_empty(), |tag| tag == "latest") { "Always" } else { "IfNotPresent" }
}

/// Whether the keys of the map at `path` are the user's own words, and not the names of fields.
pub(super) fn has_free_keys(path: &str) -> bool {
    let name = path.rsplit('.').next().unwrap_or_default();
    matches!(name, "data" | "binaryData" | "labels" | "annotations" | "matchLabels" | "nodeSelector" | "selector")
}

/// Whether the server may have filled in this field, perhaps from values that have changed since.
pub(super) fn has_default(parent: &Value, key: &str) -> bool {
    values(parent, key).is_some()
}

/// Whether leaving this field out gives the value that it has.
pub(super) fn is_default(parent: &Value, key: &str) -> bool {
    values(parent, key).is_some_and(|values| values.contains(&parent[key]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pull_policy_follows_the_tag() {
        let images = ["web", "web:latest", "host:5000/web", "web:1", "web@sha256:ab", "web:latest@sha256:ab"];
        assert_eq!(images.map(|image| pull_policy(image) == "Always"), [true, true, true, false, false, true]);
    }
}
