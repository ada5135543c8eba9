//! Keeps davit from working beside kapp-controller, which serves Packages through an APIService.

use std::pin::pin;

use futures::StreamExt;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};

const API_SERVICE: &str = "v1alpha1.data.packaging.carvel.dev";
pub(crate) const PRESENT: &str = "APIService v1alpha1.data.packaging.carvel.dev points at a service, so \
    kapp-controller still serves this cluster; `davit migrate` takes it over";

/// Returns once the APIService points at a service, or once it does not. `otherwise` hears of the opposite.
pub(crate) async fn until_present(client: &Client, wanted: bool, otherwise: impl Fn()) {
    let only = watcher::Config::default().fields(&format!("metadata.name={API_SERVICE}"));
    let mut events = pin!(watcher(Api::<APIService>::all(client.clone()), only).default_backoff());
    let mut present = false;
    while let Some(event) = events.next().await {
        present = match &event {
            Ok(Event::InitApply(it) | Event::Apply(it)) => it.spec.as_ref().is_some_and(|spec| spec.service.is_some()),
            Ok(Event::Init | Event::Delete(_)) => false,
            Ok(Event::InitDone) => present,
            Err(watcher::Error::InitialListFailed(error)) => {
                davit_runtime::warn_of_list("apiservices", error);
                continue;
            }
            Err(error) => {
                tracing::debug!("the watch on apiservices is restarting: {error}");
                continue;
            }
        };
        match event {
            Ok(Event::Init | Event::InitApply(_)) => {}
            _ if present == wanted => return,
            _ => otherwise(),
        }
    }
    std::future::pending().await
}
