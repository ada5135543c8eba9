//! The labels, annotations and kinds that mean something to a deploy.

macro_rules! kapp_names {
    ($($constant:ident = $name:literal,)*) => {
        $(pub(crate) const $constant: &str = concat!("kapp.k14s.io/", $name);)*
        pub(crate) const KAPP_NAMES: &[&str] = &[$($constant),*];
    };
}

kapp_names! {
    APP = "app",
    ASSOCIATION = "association",
    CHANGE_APP = "app-change-app",
    CHANGE_APP_LABEL = "app-change-app-label",
    CHANGES_USE_LABEL = "app-changes-use-app-label",
    CHANGE_GROUP = "change-group",
    CHANGE_RULE = "change-rule",
    CONFIG = "config",
    CREATE_STRATEGY = "create-strategy",
    DELETE_STRATEGY = "delete-strategy",
    DEPLOY_LOGS = "deploy-logs",
    DEPLOY_LOGS_CONTAINERS = "deploy-logs-container-names",
    DISABLE_ASSOCIATED_WAIT = "disable-associated-resources-wait",
    DISABLE_ORDERING = "disable-default-change-group-and-rules",
    DISABLE_ORIGINAL = "disable-original",
    DISABLE_OWNERSHIP_LABELS = "disable-default-ownership-label-rules",
    DISABLE_SCOPING = "disable-default-label-scoping-rules",
    DISABLE_SCOPING_OLD = "disable-label-scoping",
    DISABLE_SECRETGEN = "disable-default-secretgen-rebase-rules",
    DISABLE_WAIT = "disable-wait",
    EXISTS = "exists",
    EXPLICIT_REF = "versioned-explicit-ref",
    IDENTITY = "identity",
    IS_APP = "is-app",
    IS_APP_CHANGE = "is-app-change",
    KEEP_ORIGINAL = "versioned-keep-original",
    LAST_RENEWED = "last-renewed-time",
    MINIMUM_REPLICAS = "apps-v1-deployment-wait-minimum-replicas-available",
    NONCE = "nonce",
    NOOP = "noop",
    NUM_VERSIONS = "num-versions",
    ORIGINAL = "original",
    ORIGINAL_DIFF = "original-diff-md5",
    ORPHANED = "orphaned",
    OWNED_FOR_DELETION = "owned-for-deletion",
    RENEW_DURATION = "renew-duration",
    UPDATE_STRATEGY = "update-strategy",
    VERSIONED = "versioned",
}

pub(crate) const FIELD_MANAGER: &str = "davit";
pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub(crate) const ADOPTED_KEYS: &str = "davit.dev/adopted-keys";
pub(crate) const LEAVING: &str = "davit.dev/leaving";
/// Writes [`LEAVING`], so that it outlasts an update by either App.
pub(crate) const HANDOVER_MANAGER: &str = "davit-handover";
pub(crate) const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub(crate) const REPOSITORY_REF: &str = "packaging.carvel.dev/package-repository-ref";
pub(crate) const PACKAGE_GROUP: &str = "data.packaging.carvel.dev";
pub(crate) const KUBECTL_LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A group and a kind.
pub(crate) type Kind = (&'static str, &'static str);

pub(crate) const API_SERVICE: Kind = ("apiregistration.k8s.io", "APIService");
pub(crate) const APP_KIND: Kind = ("kappctrl.k14s.io", "App");
pub(crate) const CLAIM: Kind = ("", "PersistentVolumeClaim");
pub(crate) const CLUSTER_ROLE: Kind = ("rbac.authorization.k8s.io", "ClusterRole");
pub(crate) const CONFIG_MAP: Kind = ("", "ConfigMap");
pub(crate) const CRD: Kind = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub(crate) const CRON_JOB: Kind = ("batch", "CronJob");
pub(crate) const DAEMON_SET: Kind = ("apps", "DaemonSet");
pub(crate) const DEPLOYMENT: Kind = ("apps", "Deployment");
pub(crate) const INGRESS: Kind = ("networking.k8s.io", "Ingress");
pub(crate) const JOB: Kind = ("batch", "Job");
pub(crate) const NAMESPACE: Kind = ("", "Namespace");
pub(crate) const PACKAGE_INSTALL: Kind = ("packaging.carvel.dev", "PackageInstall");
pub(crate) const PACKAGE_REPOSITORY: Kind = ("packaging.carvel.dev", "PackageRepository");
pub(crate) const POD: Kind = ("", "Pod");
pub(crate) const REPLICA_SET: Kind = ("apps", "ReplicaSet");
pub(crate) const SECRET: Kind = ("", "Secret");
pub(crate) const SERVICE: Kind = ("", "Service");
pub(crate) const SERVICE_ACCOUNT: Kind = ("", "ServiceAccount");
pub(crate) const STATEFUL_SET: Kind = ("apps", "StatefulSet");
pub(crate) const VOLUME: Kind = ("", "PersistentVolume");

/// The kinds with a Pod template at `spec.template` and a selector that cannot change.
pub(crate) const WORKLOADS: [Kind; 5] = [DEPLOYMENT, REPLICA_SET, STATEFUL_SET, DAEMON_SET, JOB];
pub(crate) const OTHER_WORKLOADS: [Kind; 3] = [CRON_JOB, POD, ("", "ReplicationController")];
pub(crate) const WEBHOOKS: [Kind; 2] = [
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
];
pub(crate) const POLICY_BINDINGS: [Kind; 2] = [
    ("admissionregistration.k8s.io", "MutatingAdmissionPolicyBinding"),
    ("admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding"),
];

/// The manager that objects of `group` are written as. The controller writes its own kinds as [`FIELD_MANAGER`], and
/// its finalizer on an App that another App deploys must not count as a part of the manifest.
pub(crate) fn field_manager(group: &str) -> &'static str {
    let is_own =
        matches!(group, "kappctrl.k14s.io" | "packaging.carvel.dev" | "data.packaging.carvel.dev" | "davit.dev");
    if is_own { "davit-deploy" } else { FIELD_MANAGER }
}

pub(crate) fn is_kubernetes_group(group: &str) -> bool {
    const NAMED: [&str; 17] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    matches!(group, "" | "apps" | "autoscaling" | "batch" | "extensions" | "policy")
        || group.strip_suffix(".k8s.io").is_some_and(|name| NAMED.contains(&name))
}

pub(crate) fn is_label_value(value: &str) -> bool {
    let inner = |c: char| matches!(c, '-' | '_' | '.');
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || inner(c))
        && !value.starts_with(inner)
        && !value.ends_with(inner)
}
