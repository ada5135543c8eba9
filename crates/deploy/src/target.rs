use std::collections::BTreeSet;
use std::fmt;

use davit_api::AssociatedResources;
use serde::{Deserialize, Serialize};

use crate::{Cluster, ObjectRef, names};

/// Stands for cluster-scoped objects in a list of namespaces.
pub(crate) const CLUSTER_SCOPE: &str = "(cluster)";

/// The App on whose behalf objects are deployed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AppId {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for AppId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Where an App deploys, and as whom.
#[derive(Clone)]
pub struct Target {
    pub cluster: Cluster,
    /// Acts as the App's account. Every read of content and every write goes through it, for as long as a run lasts.
    pub client: kube::Client,
    pub app: AppId,
    /// Holds the state ConfigMap.
    pub state_namespace: String,
    /// Given to namespaced objects that name no namespace.
    pub default_namespace: String,
    /// What the App's status remembers. It recovers a deleted state ConfigMap.
    pub known: Option<Footprint>,
}

/// A kind of object, in any version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct GroupKind {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
}

/// Enough to find an App's objects with no other state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// The value of the label `kapp.k14s.io/app`.
    pub label_value: String,
    /// Sorted. `(cluster)` stands for cluster-scoped objects.
    pub namespaces: Vec<String>,
    /// Sorted.
    pub group_kinds: Vec<GroupKind>,
}

impl Footprint {
    pub(crate) fn of<'a>(label_value: &str, objects: impl IntoIterator<Item = &'a ObjectRef>) -> Self {
        let (mut namespaces, mut kinds) = (BTreeSet::new(), BTreeSet::new());
        for object in objects {
            namespaces.insert(if object.namespace.is_empty() { CLUSTER_SCOPE } else { &object.namespace });
            kinds.insert((object.group.as_str(), object.kind.as_str()));
        }
        Self {
            label_value: label_value.into(),
            namespaces: namespaces.into_iter().map(Into::into).collect(),
            group_kinds: kinds.into_iter().map(|(g, k)| GroupKind { group: g.into(), kind: k.into() }).collect(),
        }
    }

    /// Adds the namespaces and kinds of `other`.
    pub(crate) fn widen(&mut self, other: &Footprint) {
        self.namespaces.extend(other.namespaces.iter().cloned());
        self.namespaces.sort();
        self.namespaces.dedup();
        self.group_kinds.extend(other.group_kinds.iter().cloned());
        self.group_kinds.sort();
        self.group_kinds.dedup();
    }
}

impl Footprint {
    /// Reads an App's `status.deploy.kapp.associatedResources`. `None` if it names no kapp label.
    pub fn from_status(status: &AssociatedResources) -> Option<Self> {
        let label_value = status.label.strip_prefix(names::APP)?.strip_prefix('=')?;
        let kinds = status.group_kinds.iter().map(|gk| GroupKind { group: gk.group.clone(), kind: gk.kind.clone() });
        (!label_value.is_empty() && names::is_label_value(label_value)).then(|| Self {
            label_value: label_value.into(),
            namespaces: status.namespaces.clone(),
            group_kinds: kinds.collect(),
        })
    }

    /// The value for an App's `status.deploy.kapp.associatedResources`.
    pub fn to_status(&self) -> AssociatedResources {
        let kind = |gk: &GroupKind| davit_api::GroupKind { group: gk.group.clone(), kind: gk.kind.clone() };
        AssociatedResources {
            label: self.selector(),
            namespaces: self.namespaces.clone(),
            group_kinds: self.group_kinds.iter().map(kind).collect(),
        }
    }

    pub(crate) fn selector(&self) -> String {
        format!("{}={}", names::APP, self.label_value)
    }
}
