//! What Kubernetes' own kinds hold, and which of their versions are gone. No I/O.
//!
//! The fields are those of `k8s_openapi`'s types. Their readers take long to compile, so they have a crate of their
//! own that depends on no other of davit's.

mod reader;
mod removed;

use k8s_openapi::Resource;
use k8s_openapi::api::{
    admissionregistration::v1 as admission, apps::v1 as apps, autoscaling, batch::v1 as batch,
    coordination::v1 as coordination, core::v1 as base, discovery::v1 as discovery, flowcontrol::v1 as flowcontrol,
    networking::v1 as networking, node::v1 as node, policy::v1 as policy, rbac::v1 as rbac,
    scheduling::v1 as scheduling, storage::v1 as storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use reader::{Fault, Problem};
pub use removed::{Removal, removal};

/// The newest release whose fields are known.
pub const NEWEST_RELEASE: &str = "1.37";

/// One stable version of a kind that packages deploy.
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    read: reader::Read,
}

impl Kind {
    const fn of<K: Resource + DeserializeOwned>() -> Self {
        Self { api_version: K::API_VERSION, name: K::KIND, read: reader::read::<K> }
    }

    /// The fields of `object` that this kind lacks, or that have the wrong type.
    pub fn faults(&self, object: &Value) -> Vec<Fault> {
        reader::faults(self.read, object)
    }
}

pub static KINDS: &[Kind] = &[
    Kind::of::<APIService>(),
    Kind::of::<CustomResourceDefinition>(),
    Kind::of::<admission::MutatingWebhookConfiguration>(),
    Kind::of::<admission::ValidatingAdmissionPolicy>(),
    Kind::of::<admission::ValidatingAdmissionPolicyBinding>(),
    Kind::of::<admission::ValidatingWebhookConfiguration>(),
    Kind::of::<apps::DaemonSet>(),
    Kind::of::<apps::Deployment>(),
    Kind::of::<apps::ReplicaSet>(),
    Kind::of::<apps::StatefulSet>(),
    Kind::of::<autoscaling::v2::HorizontalPodAutoscaler>(),
    Kind::of::<autoscaling::v1::HorizontalPodAutoscaler>(),
    Kind::of::<base::ConfigMap>(),
    Kind::of::<base::Endpoints>(),
    Kind::of::<base::LimitRange>(),
    Kind::of::<base::Namespace>(),
    Kind::of::<base::PersistentVolume>(),
    Kind::of::<base::PersistentVolumeClaim>(),
    Kind::of::<base::Pod>(),
    Kind::of::<base::PodTemplate>(),
    Kind::of::<base::ReplicationController>(),
    Kind::of::<base::ResourceQuota>(),
    Kind::of::<base::Secret>(),
    Kind::of::<base::Service>(),
    Kind::of::<base::ServiceAccount>(),
    Kind::of::<batch::CronJob>(),
    Kind::of::<batch::Job>(),
    Kind::of::<coordination::Lease>(),
    Kind::of::<discovery::EndpointSlice>(),
    Kind::of::<flowcontrol::FlowSchema>(),
    Kind::of::<flowcontrol::PriorityLevelConfiguration>(),
    Kind::of::<networking::Ingress>(),
    Kind::of::<networking::IngressClass>(),
    Kind::of::<networking::NetworkPolicy>(),
    Kind::of::<node::RuntimeClass>(),
    Kind::of::<policy::PodDisruptionBudget>(),
    Kind::of::<rbac::ClusterRole>(),
    Kind::of::<rbac::ClusterRoleBinding>(),
    Kind::of::<rbac::Role>(),
    Kind::of::<rbac::RoleBinding>(),
    Kind::of::<scheduling::PriorityClass>(),
    Kind::of::<storage::CSIDriver>(),
    Kind::of::<storage::StorageClass>(),
];

pub fn find(api_version: &str, kind: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|known| known.api_version == api_version && known.name == kind)
}
