//! Picks the Package for an install.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_api::version::{Range, Version, parse_tag};
use davit_api::{Package, PackageInstall, PackageRef, PlatformSelection};
use kube::ResourceExt;

use crate::{Failure, Reason};

/// The kapp-controller release whose API davit serves. Packages' constraints and templates see this version.
pub const SERVED_VERSION: &str = "0.53.1";
const DOWNGRADABLE: &str = "packaging.carvel.dev/downgradable";
/// Lifts the guard for one change of the spec.
const DOWNGRADE_AT: &str = "davit.dev/downgrade-at-generation";
const IGNORE_KUBERNETES: &str = "packaging.carvel.dev/ignore-kubernetes-version-selection";
const IGNORE_CONTROLLER: &str = "packaging.carvel.dev/ignore-kapp-controller-version-selection";
const VERSIONS_SHOWN: usize = 8;

/// The versions that an install can see.
pub struct Catalog {
    versions: BTreeMap<Version, Arc<Package>>,
    /// The namespaces searched, for messages.
    searched: String,
}

impl Catalog {
    /// `namespaces` come nearest first: a Package hides one of the same version further on.
    pub fn new(packages: &[Arc<Package>], namespaces: &[&str]) -> Self {
        let mut versions = BTreeMap::new();
        for namespace in namespaces {
            for package in packages.iter().filter(|package| package.metadata.namespace.as_deref() == Some(namespace)) {
                if let Ok(version) = package.spec.version.parse() {
                    versions.entry(version).or_insert_with(|| package.clone());
                }
            }
        }
        Self { versions, searched: namespaces.join(" or ") }
    }

    pub fn retain(&mut self, keep: impl Fn(&Version) -> bool) {
        self.versions.retain(|version, _| keep(version));
    }

    pub fn needs_kubernetes_version(&self, install: &PackageInstall) -> bool {
        !install.annotations().contains_key(IGNORE_KUBERNETES)
            && self.versions.values().any(|package| package.spec.kubernetes_version_selection.is_some())
    }

    /// `kubernetes` is the target cluster's version, if [`Self::needs_kubernetes_version`].
    pub fn select(&self, install: &PackageInstall, kubernetes: Option<&str>) -> Result<Arc<Package>, Failure> {
        let Some(PackageRef { ref_name, version_selection: Some(selection) }) = &install.spec.package_ref else {
            return Err(Failure::invalid_spec("spec.packageRef needs a refName and a versionSelection"));
        };
        let range: Range = selection.constraints.parse().map_err(Failure::invalid_spec)?;
        if self.versions.is_empty() {
            let message = format!("Package {ref_name} not found in namespace {}", self.searched);
            return Err(Failure::new(Reason::PackageNotFound, message));
        }
        let controller = (!install.annotations().contains_key(IGNORE_CONTROLLER)).then_some(SERVED_VERSION);
        let named = parse_tag(selection.constraints.trim());
        let obstacle = |version: &Version, package: &Package| {
            let is_named = named.as_ref().is_some_and(|named| named.cmp_precedence(version).is_eq());
            if !selection.admits(version) && !is_named {
                return Some("is a prerelease that versionSelection.prereleases does not allow".to_owned());
            }
            unmet("Kubernetes", package.spec.kubernetes_version_selection.as_ref(), kubernetes).or_else(|| {
                unmet("kapp-controller", package.spec.kapp_controller_version_selection.as_ref(), controller)
            })
        };
        let all = || self.versions.iter().map(|(version, package)| (version.clone(), package));
        let eligible: Vec<_> = all().filter(|(version, package)| obstacle(version, package).is_none()).collect();
        if let Some((_, package)) = range.highest(eligible) {
            return Ok(package.clone());
        }
        let blocked = range.highest(all().collect());
        let why = blocked.and_then(|(version, package)| Some(format!("{version} {}", obstacle(&version, package)?)));
        Err(Failure::new(
            Reason::NoMatchingVersion,
            format!(
                "Expected to find at least one version of {ref_name} that fits {:?}, but {}",
                selection.constraints,
                why.unwrap_or_else(|| format!("the versions are {}", self.newest_versions())),
            ),
        ))
    }

    fn newest_versions(&self) -> String {
        let shown: Vec<_> = self.versions.keys().rev().take(VERSIONS_SHOWN).map(Version::to_string).collect();
        match self.versions.len() - shown.len() {
            0 => shown.join(", "),
            more => format!("{} and {more} older", shown.join(", ")),
        }
    }
}

/// Picks among those of `packages` that have the install's refName. `namespaces` come nearest first. Without the
/// `kubernetes` version, a Package's demands on it are not checked.
pub fn select(
    install: &PackageInstall,
    packages: &[Arc<Package>],
    namespaces: &[&str],
    kubernetes: Option<&str>,
) -> Result<Arc<Package>, Failure> {
    let ref_name = install.spec.package_ref.as_ref().map_or("", |package| &package.ref_name);
    let packages: Vec<_> = packages.iter().filter(|package| package.spec.ref_name == ref_name).cloned().collect();
    let catalog = Catalog::new(&packages, namespaces);
    catalog.select(install, kubernetes.filter(|_| catalog.needs_kubernetes_version(install)))
}

/// Why a platform at version `actual` does not suit a Package.
fn unmet(platform: &str, selection: Option<&PlatformSelection>, actual: Option<&str>) -> Option<String> {
    let (constraints, actual) = (&selection?.constraints, actual?);
    let release = actual.split(['-', '+']).next().and_then(parse_tag);
    match constraints.parse::<Range>() {
        Ok(range) if release.is_some_and(|release| range.matches(&release)) => None,
        Ok(_) => Some(format!("needs {platform} {constraints}, and this is {actual}")),
        Err(error) => Some(format!("has a bad {platform} range: {error}")),
    }
}

/// Going back to the version that is running is no downgrade: it is how a failed upgrade is given up.
pub fn refuse_downgrade(
    install: &PackageInstall,
    selected: &str,
    last_attempted: &str,
    running: &str,
) -> Result<(), Failure> {
    let is_lower = parse_tag(selected).zip(parse_tag(last_attempted)).is_some_and(|(new, old)| new < old);
    let is_asked_for = install
        .annotations()
        .get(DOWNGRADE_AT)
        .is_some_and(|at| at.parse().ok() == install.metadata.generation.or(Some(0)));
    if !is_lower || selected == running || is_asked_for || install.annotations().contains_key(DOWNGRADABLE) {
        return Ok(());
    }
    Err(Failure::new(
        Reason::DowngradeRefused,
        format!(
            "Stopped installing matched version '{selected}', a downgrade from '{last_attempted}'; \
             to allow it, add the annotation {DOWNGRADABLE}"
        ),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn package(namespace: &str, version: &str, mut spec: Value) -> Arc<Package> {
        (spec["refName"], spec["version"]) = (json!("web.example.com"), json!(version));
        serde_json::from_value(json!({"metadata": {"name": "any", "namespace": namespace}, "spec": spec})).unwrap()
    }

    fn install(constraints: &str, annotation: &str) -> PackageInstall {
        let package = json!({"refName": "web.example.com", "versionSelection": {"constraints": constraints}});
        let metadata = json!({"annotations": {annotation: "false"}});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"packageRef": package}})).unwrap()
    }

    fn pick(packages: &[Arc<Package>], install: &PackageInstall) -> String {
        let catalog = Catalog::new(packages, &["team", "global"]);
        let kubernetes = catalog.needs_kubernetes_version(install).then_some("1.34.0-gke.1+x");
        match catalog.select(install, kubernetes) {
            Ok(package) => format!("{}/{}", package.namespace().unwrap(), package.spec.version),
            Err(failure) => failure.message,
        }
    }

    #[test]
    fn a_local_package_hides_a_global_one_and_other_namespaces_do_not_count() {
        let offered = [("global", "1.0.0"), ("global", "2.0.0"), ("other", "3.0.0"), ("team", "1.0.0")];
        let packages = offered.map(|(namespace, version)| package(namespace, version, json!({})));
        assert_eq!(pick(&packages, &install("1.x", "")), "team/1.0.0");
        assert_eq!(pick(&packages, &install("", "")), "global/2.0.0");
        assert!(pick(&packages, &install("3.0.0", "")).ends_with("but the versions are 2.0.0, 1.0.0"));
        assert_eq!(pick(&[], &install("", "")), "Package web.example.com not found in namespace team or global");
    }

    #[test]
    fn only_a_bare_prerelease_needs_no_permission() {
        let packages = [package("team", "1.3.0-rc.1", json!({}))];
        assert_eq!(pick(&packages, &install("1.3.0-rc.1", "")), "team/1.3.0-rc.1");
        assert!(pick(&packages, &install("=1.3.0-rc.1", "")).contains("1.3.0-rc.1 is a prerelease"));
    }

    #[test]
    fn platform_ranges_filter_unless_ignored() {
        let packages = [
            package("team", "1.0.0", json!({"kubernetesVersionSelection": {"constraints": ">=1.34.0"}})),
            package("team", "2.0.0", json!({"kubernetesVersionSelection": {"constraints": ">=1.99.0"}})),
            package("team", "3.0.0", json!({"kappControllerVersionSelection": {"constraints": ">=9.0.0"}})),
        ];
        assert_eq!(pick(&packages, &install("", "")), "team/1.0.0");
        assert_eq!(pick(&packages, &install("", IGNORE_KUBERNETES)), "team/2.0.0");
        assert_eq!(pick(&packages, &install("", IGNORE_CONTROLLER)), "team/3.0.0");
        assert!(pick(&packages, &install("2.x", "")).contains("2.0.0 needs Kubernetes >=1.99.0, and this is 1.34.0"));
    }

    #[test]
    fn downgrades_need_the_annotation() {
        let allowed = |selected, attempted, running, annotation| {
            refuse_downgrade(&install("", annotation), selected, attempted, running).is_ok()
        };
        assert!(!allowed("1.0.0", "1.1.0", "1.1.0", "") && !allowed("1.0.0+b.2", "1.0.0+b.10", "", ""));
        assert!(allowed("1.0.0", "1.1.0", "1.1.0", DOWNGRADABLE));
        assert!(allowed("1.0.0", "1.1.0", "1.0.0", "") && allowed("1.0.0", "", "", ""));
    }
}
