//! Resource types, conditions, Go durations and version ranges. No I/O.
//!
//! Doc comments on resource fields become the CRDs' descriptions, which `kubectl explain` prints.
// Clippy takes two printer columns of one type for the same attribute twice.
#![allow(clippy::duplicated_attributes)]

#[macro_use]
mod wire;

mod app;
mod app_status;
mod change;
mod condition;
mod duration;
mod fetch;
mod health;
mod hooks;
mod inputs;
mod install;
mod install_set;
mod notifier;
mod offer;
mod open_api;
mod package;
mod repository;
mod run;
mod selector;
mod status;
mod template;
mod time;
mod upgrades;
pub mod version;

pub use app::*;
pub use app_status::*;
pub use change::*;
pub use condition::*;
pub use duration::{DurationError, GoDuration};
pub use fetch::*;
pub use health::*;
pub use hooks::*;
pub use inputs::*;
pub use install::*;
pub use install_set::*;
pub use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
pub use notifier::*;
pub use offer::*;
pub use open_api::OpenApiSchema;
pub use package::*;
pub use repository::*;
pub use run::*;
pub use selector::*;
pub use status::HasStatus;
pub use template::*;
pub use time::Timestamp;
pub use upgrades::*;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON};
use kube::CustomResourceExt;

/// The definitions of every kind that davit serves.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        App::crd(),
        unobserved_at_first(PackageInstall::crd()),
        PackageRepository::crd(),
        Package::crd(),
        PackageMetadata::crd(),
        AppRun::crd(),
        Notifier::crd(),
        InstallOffer::crd(),
        InstallSet::crd(),
    ]
}

/// With no status at all, kstatus and the tools that follow it take a new resource for ready.
fn unobserved_at_first(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let roots = crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for status in roots.filter_map(|root| root.properties.as_mut()?.get_mut("status")) {
        status.default = Some(JSON(serde_json::json!({"observedGeneration": 0})));
    }
    crd
}
