//! One version that an install could run, of a package or of a chart.

use std::sync::Arc;

use davit_api::version::Version;
use davit_api::{Package, PackageInstall};

use super::chart::{self, ChartDetails};
use crate::digest::digest;

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub version: Version,
    /// As its author spelt it, such as `v1.2`. Statuses and annotations hold this.
    pub published: String,
    pub source: Offered,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Offered {
    Package(Arc<Package>),
    /// A registry tells the details of one tag at a time, so only those that matter are asked for.
    Chart(Option<ChartDetails>),
}

impl Candidate {
    /// Differs when other content is published under this version. Empty if that cannot be known.
    pub fn digest(&self) -> String {
        match &self.source {
            Offered::Package(package) => {
                digest(&(&package.spec.template, &package.spec.values_schema, &package.spec.dependencies))
            }
            Offered::Chart(details) => details.as_ref().map(|it| it.digest.clone()).unwrap_or_default(),
        }
    }

    /// The versions that can upgrade straight to it. Empty if any can.
    pub fn upgrades_from(&self) -> &str {
        self.package()
            .map(|it| &it.spec.upgrades_from)
            .or(self.advice().map(|it| &it.upgrades_from))
            .map_or("", |it| it.trim())
    }

    /// Why its author withdrew it. Empty if they did not.
    pub fn withdrawn(&self) -> &str {
        self.package().map(|it| &it.spec.withdrawn).or(self.advice().map(|it| &it.withdrawn)).map_or("", |it| it)
    }

    fn advice(&self) -> Option<&chart::ChartAdvice> {
        if let Offered::Chart(details) = &self.source { details.as_ref()?.advice.as_deref() } else { None }
    }

    /// `None` for a chart.
    pub fn package(&self) -> Option<&Arc<Package>> {
        if let Offered::Package(package) = &self.source { Some(package) } else { None }
    }

    /// What to build the App from. `home` is the namespace of objects that name none, unless the install gives one.
    pub fn to_package(&self, install: &PackageInstall, home: &str) -> Arc<Package> {
        self.package().cloned().unwrap_or_else(|| chart::package(install, self, home).into())
    }

    /// The Kubernetes versions that it runs on, if it says.
    pub(super) fn kubernetes(&self) -> Option<&str> {
        match &self.source {
            Offered::Package(package) => Some(&package.spec.kubernetes_version_selection.as_ref()?.constraints),
            Offered::Chart(details) => Some(details.as_ref()?.kube_version.as_str()).filter(|it| !it.is_empty()),
        }
    }
}
