//! Reads the CRD of one of davit's kinds from the API server.

use davit_model::Failure;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, Resource};

pub(crate) async fn is_crd_being_deleted<K: Resource<DynamicType = ()>>(client: &Client) -> Result<bool, Failure> {
    Ok(crd::<K>(client).await?.is_some_and(|crd| crd.deletion_timestamp.is_some()))
}

pub(super) fn crd_name<K: Resource<DynamicType = ()>>() -> String {
    format!("{}.{}", K::plural(&()), K::group(&()))
}

pub(super) async fn crd<K: Resource<DynamicType = ()>>(client: &Client) -> Result<Option<ObjectMeta>, Failure> {
    let name = crd_name::<K>();
    let found = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client.clone()).get_opt(&name).await;
    Ok(found.map_err(|error| Failure::request(format!("read the CRD {name}"), &error))?.map(|crd| crd.metadata))
}
