//! The namespaces and clusters that a set selects.

use std::collections::BTreeMap;
use std::fmt;

use davit_api::{InstallSet, InstallSetSpec, LabelSelector, PackageInstallSpec};
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::member::with_controls_of;
use crate::Failure;
use crate::names::derived_name;

/// Cluster API puts it on every Secret of a cluster, of which one is the kubeconfig.
const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetKind {
    Namespace,
    Cluster,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: TargetKind,
    pub name: String,
    /// The name of the Namespace or Secret.
    pub object: String,
    pub labels: Labels,
}

impl TargetKind {
    pub fn selectors(self, spec: &InstallSetSpec) -> impl Iterator<Item = &LabelSelector> {
        let groups = spec.targets.iter().flat_map(move |group| match self {
            Self::Namespace => &group.namespaces,
            Self::Cluster => &group.clusters,
        });
        groups.map(|group| &group.selector)
    }
}

impl Target {
    /// `None` unless the set selects this Namespace, or this Secret in its own namespace.
    pub fn of(spec: &InstallSetSpec, kind: TargetKind, metadata: &ObjectMeta) -> Option<Self> {
        let (object, labels) = (metadata.name.clone()?, metadata.labels.clone().unwrap_or_default());
        let name = match labels.get(CLUSTER_NAME_LABEL).filter(|_| kind == TargetKind::Cluster) {
            Some(cluster) => object.strip_suffix("-kubeconfig").filter(|name| name == cluster)?.to_owned(),
            None => object.clone(),
        };
        // A kubeconfig that is held back from deletion is still needed, while a namespace takes its install along.
        let is_going = kind == TargetKind::Namespace && metadata.deletion_timestamp.is_some();
        let is_selected = kind.selectors(spec).any(|selector| selector.matches(&labels));
        (is_selected && !is_going).then_some(Self { kind, name, object, labels })
    }

    /// The namespace and name of its install.
    pub fn install(&self, set: &InstallSet) -> (String, String) {
        match self.kind {
            TargetKind::Namespace => (self.name.clone(), set.name_any()),
            TargetKind::Cluster => {
                (set.namespace().unwrap_or_default(), derived_name(&format!("{}-{}", set.name_any(), self.name), ""))
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.kind == TargetKind::Namespace { "namespace" } else { "cluster" }, self.name)
    }
}

/// What the CRD's schema cannot say.
pub fn check_spec(spec: &InstallSetSpec) -> Result<(), Failure> {
    let template = &spec.template.spec;
    let has_access = !template.service_account_name.is_empty()
        || template
            .cluster
            .as_ref()
            .and_then(|it| it.kubeconfig_secret_ref.as_ref())
            .is_some_and(|it| !it.name.is_empty());
    let problem = if TargetKind::Cluster.selectors(spec).any(|selector| selector.matches(&Labels::new())) {
        "a selector of clusters must demand a label, or any Secret here would be taken for a kubeconfig"
    } else if TargetKind::Namespace.selectors(spec).next().is_some() && !has_access {
        "set spec.template.spec.serviceAccountName, to the account that deploys in each namespace"
    } else if with_controls_of(template.clone(), &PackageInstallSpec::default()) != *template {
        "paused, canceled, approvedPlan, approvedBy and rollbackFromRun are set on one install, not in spec.template"
    } else {
        return Ok(());
    };
    Err(Failure::invalid_spec(problem))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn of_a_cluster_api_clusters_secrets_only_the_kubeconfig_is_a_target() {
        let selector = json!({"matchExpressions": [{"key": CLUSTER_NAME_LABEL, "operator": "Exists"}]});
        let spec = json!({"targets": [{"clusters": {"selector": selector}}], "template": {"spec": {}}});
        let spec = serde_json::from_value(spec).unwrap();
        let name = |secret: &str| {
            let metadata =
                serde_json::from_value(json!({"name": secret, "labels": {CLUSTER_NAME_LABEL: "eu"}})).unwrap();
            Target::of(&spec, TargetKind::Cluster, &metadata).map(|target| target.name)
        };
        assert_eq!(["eu-kubeconfig", "eu-ca", "eu-user-kubeconfig"].map(name), [Some("eu".to_owned()), None, None]);
    }
}
