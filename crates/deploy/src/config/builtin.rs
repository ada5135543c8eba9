//! The rules that every deploy starts with.

use std::sync::LazyLock;

use super::matcher::Matcher;
use super::{Affected, ChangeRule, Document, GroupBinding, Operation, PathRule, Rebase, RebaseRule, Reference};
use super::{RuleBinding, Source, TemplateRule};
use crate::names::{self, Kind};
use crate::path::Path;

pub(super) static RULES: LazyLock<Document> = LazyLock::new(|| Document {
    rebase_rules: rebase_rules(),
    ownership_label_rules: ownership_label_rules(),
    label_scoping_rules: label_scoping_rules(),
    template_rules: template_rules(),
    change_group_bindings: groups(),
    change_rule_bindings: order(),
    ..Document::default()
});

const RBAC: &str = "rbac.authorization.k8s.io";
const ROLES: [Kind; 2] = [(RBAC, "Role"), names::CLUSTER_ROLE];
const BINDINGS: [Kind; 2] = [(RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding")];
const STORAGE: [Kind; 2] = [("", "PersistentVolume"), names::CLAIM];
const INSTALLERS: [Kind; 2] = [names::APP_KIND, names::PACKAGE_INSTALL];
const POD_RELATED: [Kind; 10] = [
    names::CONFIG_MAP,
    names::SECRET,
    names::SERVICE_ACCOUNT,
    ("", "ResourceQuota"),
    ("", "LimitRange"),
    ("networking.k8s.io", "NetworkPolicy"),
    ("node.k8s.io", "RuntimeClass"),
    ("policy", "PodDisruptionBudget"),
    ("policy", "PodSecurityPolicy"),
    ("scheduling.k8s.io", "PriorityClass"),
];

fn kinds(kinds: &[Kind]) -> Matcher {
    Matcher::kinds(kinds)
}

fn rebase_rules() -> Vec<RebaseRule> {
    let copy = |matcher: Matcher, sources: [Source; 2], paths: &[&str]| RebaseRule {
        matchers: matcher.into(),
        rebase: Rebase::Copy { paths: paths.iter().copied().map(Path::new).collect(), sources: sources.into() },
        digest: 0,
    };
    let assigned = |kind: &[Kind], paths: &[&str]| copy(kinds(kind), [Source::New, Source::Existing], paths);
    let placeholder = kinds(&[names::SECRET])
        .and(Matcher::annotated("secretgen.carvel.dev/image-pull-secret"))
        .unless(Matcher::annotated(names::DISABLE_SECRETGEN));
    vec![
        assigned(&[names::SERVICE], &["spec clusterIP", "spec healthCheckNodePort"]),
        assigned(
            &[names::NAMESPACE],
            &[
                "spec finalizers",
                "metadata annotations openshift.io/sa.scc.mcs",
                "metadata annotations openshift.io/sa.scc.supplemental-groups",
                "metadata annotations openshift.io/sa.scc.uid-range",
            ],
        ),
        assigned(
            &[names::CLAIM],
            &[
                "spec storageClassName",
                "spec volumeMode",
                "spec volumeName",
                "metadata annotations pv.kubernetes.io/bind-completed",
                "metadata annotations pv.kubernetes.io/bound-by-controller",
                "metadata annotations pv.kubernetes.io/migrated-to",
                "metadata annotations volume.beta.kubernetes.io/storage-provisioner",
            ],
        ),
        assigned(&names::WEBHOOKS, &["webhooks * clientConfig caBundle"]),
        assigned(&[names::API_SERVICE], &["spec caBundle"]),
        assigned(&[names::POD], &["spec nodeName"]),
        copy(
            kinds(&[names::CRD]).unless(Matcher::EmptyField { path: Path::new("spec conversion webhook") }),
            [Source::New, Source::Existing],
            &["spec conversion webhook clientConfig caBundle"],
        ),
        copy(
            placeholder,
            [Source::Existing, Source::New],
            &["data .dockerconfigjson", "metadata annotations secretgen.carvel.dev/status"],
        ),
    ]
}

fn path_rule(matcher: Matcher, path: &str) -> PathRule {
    PathRule { path: Path::new(path), resource_matchers: matcher.into(), is_default: true }
}

fn ownership_label_rules() -> Vec<PathRule> {
    let rule =
        |kind: &[Kind], path| path_rule(kinds(kind).unless(Matcher::annotated(names::DISABLE_OWNERSHIP_LABELS)), path);
    vec![
        rule(&names::WORKLOADS, "spec template metadata labels"),
        rule(&[names::CRON_JOB], "spec jobTemplate spec template metadata labels"),
        rule(&[names::STATEFUL_SET], "spec volumeClaimTemplates * metadata labels"),
    ]
}

fn label_scoping_rules() -> Vec<PathRule> {
    let old_budget = Matcher::VersionKind { api_version: "policy/v1beta1".into(), kind: "PodDisruptionBudget".into() };
    vec![
        path_rule(kinds(&names::WORKLOADS).or(old_budget), "spec selector matchLabels"),
        path_rule(kinds(&[names::SERVICE]), "spec selector"),
    ]
}

/// Where a Pod spec can name a ConfigMap or a Secret. A last word with a colon is the key that holds the name.
const CONFIG_MAPS_IN_PODS: [&str; 6] = [
    "volumes * configMap",
    "volumes * projected sources * configMap",
    "containers * env * valueFrom configMapKeyRef",
    "containers * envFrom * configMapRef",
    "initContainers * env * valueFrom configMapKeyRef",
    "initContainers * envFrom * configMapRef",
];
const SECRETS_IN_PODS: [&str; 7] = [
    "volumes * secret:secretName",
    "imagePullSecrets *",
    "volumes * projected sources * secret",
    "containers * env * valueFrom secretKeyRef",
    "containers * envFrom * secretRef",
    "initContainers * env * valueFrom secretKeyRef",
    "initContainers * envFrom * secretRef",
];

fn template_rules() -> Vec<TemplateRule> {
    let references = |holders: &[Kind], prefix: &str, places: &[&str]| -> Vec<Reference> {
        let reference = |place: &&str| {
            let (path, name_key) = place.split_once(':').map_or((*place, None), |(path, key)| (path, Some(key.into())));
            Reference {
                path: Path::new(&format!("{prefix}{path}")),
                resource_matchers: kinds(holders).into(),
                name_key,
            }
        };
        places.iter().map(reference).collect()
    };
    let rule = |target: Kind, in_pods: &[&str], field: &str, extra: Vec<Vec<Reference>>| {
        let in_apps = [
            format!("fetch * inline pathsFrom * {field}"),
            format!("template * ytt inline pathsFrom * {field}"),
            format!("template * ytt valuesFrom * {field}"),
            format!("template * helmTemplate valuesFrom * {field}"),
            format!("template * cue valuesFrom * {field}"),
        ];
        let common = [
            references(&names::WORKLOADS, "spec template spec ", in_pods),
            references(&[names::CRON_JOB], "spec jobTemplate spec template spec ", in_pods),
            references(&[names::POD], "spec ", in_pods),
            references(&[names::APP_KIND], "spec ", &in_apps.each_ref().map(String::as_str)),
            references(&[names::PACKAGE_REPOSITORY], "spec fetch inline pathsFrom * ", &[field]),
        ];
        let object_references = common.into_iter().chain(extra).flatten().collect();
        TemplateRule { resource_matchers: kinds(&[target]).into(), affected_resources: Affected { object_references } }
    };
    let sources = ["imgpkgBundle", "image", "http", "git", "helmChart repository"].map(|s| format!("{s} secretRef"));
    let credentials = vec![
        references(&[names::SERVICE_ACCOUNT], "", &["secrets *", "imagePullSecrets *"]),
        references(&[names::APP_KIND], "spec fetch * ", &sources.each_ref().map(String::as_str)),
        references(&INSTALLERS, "spec ", &["cluster kubeconfigSecretRef"]),
        references(&[names::PACKAGE_INSTALL], "spec ", &["values * secretRef"]),
    ];
    vec![
        rule(names::CONFIG_MAP, &CONFIG_MAPS_IN_PODS, "configMapRef", Vec::new()),
        rule(names::SECRET, &SECRETS_IN_PODS, "secretRef", credentials),
    ]
}

fn group_name(name: &str) -> String {
    format!("change-groups.kapp.k14s.io/{name}")
}

fn token_secrets() -> Matcher {
    kinds(&[names::SECRET]).and(Matcher::annotated("kubernetes.io/service-account.name"))
}

fn groups() -> Vec<GroupBinding> {
    let group =
        |name, members: &[Kind]| GroupBinding { name: group_name(name), resource_matchers: kinds(members).into() };
    vec![
        group("crds", &[names::CRD]),
        group("crds-{crd-group}-{crd-kind}", &[names::CRD]),
        group("namespaces", &[names::NAMESPACE]),
        group("namespaces-{name}", &[names::NAMESPACE]),
        group("rbac-roles", &ROLES),
        group("rbac-role-bindings", &BINDINGS),
        group("rbac", &[ROLES, BINDINGS].concat()),
        group("storage-class", &[("storage.k8s.io", "StorageClass")]),
        group("storage", &STORAGE),
        group("pod-related", &POD_RELATED),
        group("serviceaccount", &[names::SERVICE_ACCOUNT]),
        GroupBinding { name: group_name("secret-associated-with-sa"), resource_matchers: token_secrets().into() },
        group("kapp-controller-app", &[names::APP_KIND]),
        group("kapp-controller-packageinstall", &[names::PACKAGE_INSTALL]),
    ]
}

fn order() -> Vec<RuleBinding> {
    let binding = |matcher: Matcher, operation, after, groups: &[&str]| RuleBinding {
        rules: groups
            .iter()
            .map(|g| ChangeRule { own: operation, after, theirs: operation, group: group_name(g) })
            .collect(),
        ignore_if_cyclical: true,
        resource_matchers: matcher.unless(Matcher::annotated(names::DISABLE_ORDERING)).into(),
    };
    let upsert_after = |matcher, groups: &[&str]| binding(matcher, Operation::Upsert, true, groups);
    let delete_before = |matcher, groups: &[&str]| binding(matcher, Operation::Delete, false, groups);
    let strict = |binding| RuleBinding { ignore_if_cyclical: false, ..binding };
    let namespaced = || Matcher::HasNamespace { names: Vec::new() };
    let groundwork = kinds(&[&POD_RELATED[..], &ROLES, &BINDINGS, &STORAGE].concat());
    vec![
        strict(upsert_after(Matcher::Custom {}, &["crds-{api-group}-{kind}"])),
        strict(upsert_after(namespaced(), &["namespaces-{namespace}"])),
        upsert_after(kinds(&BINDINGS), &["rbac-roles"]),
        // Kubernetes deletes a token's Secret if its account does not exist.
        upsert_after(token_secrets(), &["serviceaccount"]),
        upsert_after(kinds(&STORAGE), &["storage-class"]),
        upsert_after(namespaced().unless(groundwork), &["pod-related", "rbac", "storage-class", "storage"]),
        // A webhook that came first could refuse the very ConfigMaps that its server needs in order to start.
        upsert_after(kinds(&names::WEBHOOKS), &["pod-related", "rbac"]),
        // An operator must outlive its custom objects, to clear their finalizers.
        delete_before(Matcher::Custom {}, &["crds"]),
        binding(
            Matcher::All {}.unless(Matcher::Custom {}.or(kinds(&[names::CRD]))),
            Operation::Delete,
            true,
            &["crds"],
        ),
        delete_before(kinds(&[names::SERVICE_ACCOUNT]), &["namespaces-{namespace}"]),
        delete_before(kinds(&INSTALLERS), &["rbac", "pod-related", "namespaces"]),
    ]
}
