//! Asks the cluster what the user may do.

use std::fmt;

use davit_api::{App, PackageInstall};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Resource};
use serde_json::json;

use crate::control::in_charge;
use crate::error::{Attempt, Result};
use crate::session::Session;
use crate::subject::Subject;

/// It reads as what follows "you may not".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Right {
    verb: &'static str,
    group: String,
    resource: String,
    namespace: String,
    name: String,
}

impl Right {
    /// An empty name stands for any.
    pub fn new<K: Resource<DynamicType = ()>>(verb: &'static str, namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            ..Self::in_cluster(verb, &K::group(&()), &K::plural(&()))
        }
    }

    pub(crate) fn in_cluster(verb: &'static str, group: &str, resource: &str) -> Self {
        Self { verb, group: group.into(), resource: resource.into(), namespace: String::new(), name: String::new() }
    }

    pub fn patch<K: Resource<DynamicType = ()>>(namespace: &str, name: &str) -> Self {
        Self::new::<K>("patch", namespace, name)
    }

    pub fn create<K: Resource<DynamicType = ()>>(namespace: &str) -> Self {
        Self::new::<K>("create", namespace, "")
    }

    /// What it takes to pause, resume, kick or approve.
    pub fn to_change(subject: &Subject) -> Self {
        match in_charge(subject).install {
            Some(_) => Self::patch::<PackageInstall>(&subject.namespace, &subject.name),
            None => Self::patch::<App>(&subject.namespace, &subject.name),
        }
    }

    pub fn to_roll_back(subject: &Subject) -> Vec<Self> {
        let Subject { namespace, name, .. } = subject;
        let values = subject.revisions().iter().flat_map(|revision| &revision.secrets).next_back();
        let mut rights = vec![Self::patch::<PackageInstall>(namespace, name), Self::new::<App>("get", namespace, name)];
        rights.extend(values.map(|secret| Self::new::<Secret>("get", namespace, secret)));
        rights
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {} in the whole cluster", self.verb, self.resource),
            namespace => write!(f, "{} {} in namespace {namespace}", self.verb, self.resource),
        }
    }
}

impl Session {
    pub async fn may(&self, right: &Right) -> Result<bool> {
        let Right { verb, group, resource, namespace, name } = right;
        let attributes =
            json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        let review: SelfSubjectAccessReview =
            serde_json::from_value(json!({"spec": {"resourceAttributes": attributes}}))?;
        let answer = Api::all(self.client.clone()).create(&PostParams::default(), &review).await;
        Ok(answer.to("check your rights")?.status.is_some_and(|status| status.allowed))
    }
}
