//! API versions that Kubernetes no longer serves.

/// The minor release that removed a version, the version, its kinds or nothing for all, and what replaces it.
const REMOVED: [(u64, &str, &[&str], &str); 29] = [
    (16, "apps/v1beta1", &[], "apps/v1"),
    (16, "apps/v1beta2", &[], "apps/v1"),
    (16, "extensions/v1beta1", &["DaemonSet", "Deployment", "ReplicaSet"], "apps/v1"),
    (16, "extensions/v1beta1", &["NetworkPolicy"], "networking.k8s.io/v1"),
    (16, "extensions/v1beta1", &["PodSecurityPolicy"], "Pod Security admission"),
    (21, "batch/v2alpha1", &[], "batch/v1"),
    (22, "admissionregistration.k8s.io/v1beta1", WEBHOOKS, "admissionregistration.k8s.io/v1"),
    (22, "apiextensions.k8s.io/v1beta1", &[], "apiextensions.k8s.io/v1"),
    (22, "apiregistration.k8s.io/v1beta1", &[], "apiregistration.k8s.io/v1"),
    (22, "certificates.k8s.io/v1beta1", &["CertificateSigningRequest"], "certificates.k8s.io/v1"),
    (22, "coordination.k8s.io/v1beta1", &["Lease"], "coordination.k8s.io/v1"),
    (22, "extensions/v1beta1", &["Ingress"], "networking.k8s.io/v1"),
    (22, "networking.k8s.io/v1beta1", &["Ingress", "IngressClass"], "networking.k8s.io/v1"),
    (22, "rbac.authorization.k8s.io/v1beta1", &[], "rbac.authorization.k8s.io/v1"),
    (22, "scheduling.k8s.io/v1beta1", &["PriorityClass"], "scheduling.k8s.io/v1"),
    (22, "storage.k8s.io/v1beta1", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"], "storage.k8s.io/v1"),
    (23, "rbac.authorization.k8s.io/v1alpha1", &[], "rbac.authorization.k8s.io/v1"),
    (25, "autoscaling/v2beta1", &[], "autoscaling/v2"),
    (25, "batch/v1beta1", &[], "batch/v1"),
    (25, "discovery.k8s.io/v1beta1", &[], "discovery.k8s.io/v1"),
    (25, "events.k8s.io/v1beta1", &[], "events.k8s.io/v1"),
    (25, "node.k8s.io/v1beta1", &[], "node.k8s.io/v1"),
    (25, "policy/v1beta1", &["PodDisruptionBudget"], "policy/v1"),
    (25, "policy/v1beta1", &["PodSecurityPolicy"], "Pod Security admission"),
    (26, "autoscaling/v2beta2", &[], "autoscaling/v2"),
    (26, "flowcontrol.apiserver.k8s.io/v1beta1", &[], FLOW_CONTROL),
    (27, "storage.k8s.io/v1beta1", &["CSIStorageCapacity"], "storage.k8s.io/v1"),
    (29, "flowcontrol.apiserver.k8s.io/v1beta2", &[], FLOW_CONTROL),
    (32, "flowcontrol.apiserver.k8s.io/v1beta3", &[], FLOW_CONTROL),
];
const WEBHOOKS: &[&str] = &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io/v1";

#[derive(Debug, PartialEq, Eq)]
pub struct Removal {
    /// The `x` of the first release `1.x` that lacks it.
    pub minor: u64,
    pub replacement: &'static str,
}

pub fn removal(api_version: &str, kind: &str) -> Option<Removal> {
    let mut rows = REMOVED.iter();
    let row =
        rows.find(|(_, version, kinds, _)| *version == api_version && (kinds.is_empty() || kinds.contains(&kind)));
    row.map(|&(minor, _, _, replacement)| Removal { minor, replacement })
}
