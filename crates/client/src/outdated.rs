//! The installs that are behind, as their statuses say.

use davit_api::version::parse_loose;
use davit_api::{Available, PackageInstall};
use davit_model::conditions::WITHDRAWN;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;

use crate::error::Result;
use crate::session::Session;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outdated {
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub running_version: String,
    #[serde(flatten)]
    pub available: Available,
    /// Why the version that runs was withdrawn, if it was.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub withdrawn: String,
}

impl Outdated {
    /// Whether it would still be listed if only versions within its constraints counted.
    pub fn is_behind_in_range(&self) -> bool {
        parse_loose(&self.available.in_range) > parse_loose(&self.running_version) || !self.withdrawn.is_empty()
    }
}

impl Session {
    /// Those that are behind or run a withdrawn version, and the names of those whose newer versions are not known.
    pub async fn outdated(&self, all_namespaces: bool) -> Result<(Vec<Outdated>, Vec<String>)> {
        let namespace = (!all_namespaces).then_some(self.namespace.as_str());
        let (mut outdated, mut unknown) = (Vec::new(), Vec::new());
        for install in self.list::<PackageInstall>(namespace, ListParams::default()).await? {
            let (namespace, name) = (install.namespace().unwrap_or_default(), install.name_any());
            let (package, status) = (install.spec.source_name().to_owned(), install.status.unwrap_or_default());
            let withdrawn = status.summary.condition(WITHDRAWN).map(|it| it.message.clone()).unwrap_or_default();
            if status.available.as_ref().is_some_and(|it| it.reason.is_some()) || !withdrawn.is_empty() {
                let (running_version, available) = (status.running_version, status.available.unwrap_or_default());
                outdated.push(Outdated { namespace, name, package, running_version, available, withdrawn });
            } else if status.available.is_none() {
                unknown.push(format!("{namespace}/{name}"));
            }
        }
        Ok((outdated, unknown))
    }
}
