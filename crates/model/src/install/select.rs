//! Picks the version for an install, of a package or of a chart.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_api::version::{Range, RangeError, Version, parse_loose, parse_tag};
use davit_api::{ChartRef, Package, PackageInstall, VersionSelection};
use kube::ResourceExt;

use super::candidate::{Candidate, Offered};
use super::chart::{ChartVersion, kube_range};
use crate::{Failure, Reason};

/// The kapp-controller release whose API davit serves. Packages' constraints and templates see this version.
pub const SERVED_VERSION: &str = "0.60.0";
const DOWNGRADABLE: &str = "packaging.carvel.dev/downgradable";
/// Lifts the guard for one change of the spec.
pub const DOWNGRADE_AT: &str = "davit.dev/downgrade-at-generation";
const IGNORE_KUBERNETES: &str = "packaging.carvel.dev/ignore-kubernetes-version-selection";
const IGNORE_CONTROLLER: &str = "packaging.carvel.dev/ignore-kapp-controller-version-selection";
const VERSIONS_SHOWN: usize = 8;

/// The versions that an install can see.
#[derive(Clone)]
pub struct Catalog {
    versions: BTreeMap<Version, Candidate>,
    /// The chart version that is spelt as the constraints are. As in Helm it is the one meant, though `1.2` is a range.
    spelt: Option<Version>,
    /// The namespaces searched for Packages, for messages.
    searched: String,
    /// Whether versions are missing, as the chart's repository has not answered.
    pub is_partial: bool,
    /// Versions whose objects are in the cluster, which stay on offer though they are withdrawn.
    pub deployed: Vec<Version>,
}

/// Why a version cannot be selected, in range or not.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("is a prerelease that versionSelection.prereleases does not allow")]
    Prerelease,
    #[error("was withdrawn: {0}")]
    Withdrawn(String),
    #[error("{0}")]
    Kubernetes(String),
    #[error("{0}")]
    Controller(String),
}

/// Which versions the install accepts. It must name one source.
pub fn wanted(install: &PackageInstall) -> Result<&VersionSelection, Failure> {
    let missing = match (&install.spec.package_ref, &install.spec.chart) {
        (Some(_), None) => "spec.packageRef needs a refName and a versionSelection",
        (None, Some(_)) => "spec.chart needs a repository, a name and a versionSelection",
        _ => return Err(Failure::invalid_spec("set exactly one of spec.packageRef and spec.chart")),
    };
    install.spec.version_selection().ok_or_else(|| Failure::invalid_spec(missing))
}

/// Whether the cluster's version takes part in selection.
pub fn checks_kubernetes(install: &PackageInstall) -> bool {
    !install.annotations().contains_key(IGNORE_KUBERNETES)
}

impl Catalog {
    /// `namespaces` come nearest first: a Package hides one of the same version further on.
    pub fn new(packages: &[Arc<Package>], namespaces: &[&str]) -> Self {
        let mut versions = BTreeMap::new();
        for namespace in namespaces {
            for package in packages.iter().filter(|package| package.metadata.namespace.as_deref() == Some(namespace)) {
                if let Ok(version) = package.spec.version.parse::<Version>() {
                    let (published, source) = (package.spec.version.clone(), Offered::Package(package.clone()));
                    versions.entry(version.clone()).or_insert(Candidate { version, published, source });
                }
            }
        }
        Self { versions, spelt: None, searched: namespaces.join(" or "), is_partial: false, deployed: Vec::new() }
    }

    /// Of two spellings of one version, the first counts, unless the constraints are the other.
    pub fn of_chart(chart: &ChartRef, listed: &[ChartVersion]) -> Self {
        let constraints = chart.version_selection.as_ref().map_or("", |selection| selection.constraints.trim());
        let named = listed.iter().find(|it| it.version == constraints);
        let mut versions = BTreeMap::new();
        for each in named.into_iter().chain(listed) {
            if let Some(version) = parse_loose(&each.version) {
                let (published, source) = (each.version.clone(), Offered::Chart(each.details.clone()));
                versions.entry(version.clone()).or_insert(Candidate { version, published, source });
            }
        }
        let spelt = named.and_then(|it| parse_loose(&it.version));
        Self { versions, spelt, searched: String::new(), is_partial: false, deployed: Vec::new() }
    }

    /// Lowest first.
    pub fn candidates(&self) -> impl DoubleEndedIterator<Item = &Candidate> {
        self.versions.values()
    }

    pub fn get(&self, version: &Version) -> Option<&Candidate> {
        self.versions.get(version)
    }

    pub fn retain(&mut self, keep: impl Fn(&Candidate) -> bool) {
        self.versions.retain(|_, candidate| keep(candidate));
    }

    pub fn needs_kubernetes_version(&self, install: &PackageInstall) -> bool {
        checks_kubernetes(install) && self.candidates().any(|candidate| candidate.kubernetes().is_some())
    }

    fn range(&self, install: &PackageInstall) -> Result<Range, Failure> {
        let constraints = &wanted(install)?.constraints;
        let constraints = self.spelt.as_ref().map_or_else(|| constraints.clone(), Version::to_string);
        constraints.parse().map_err(Failure::invalid_spec)
    }

    /// A version with no build metadata also stands for its builds, unless it is on offer itself.
    pub fn in_range(&self, install: &PackageInstall, candidate: &Candidate) -> bool {
        let version = &candidate.version;
        let is_stood_for = || self.get(&Version { build: Default::default(), ..version.clone() }).is_none();
        self.range(install).is_ok_and(|range| range.matches(version) || (range.accepts(version) && is_stood_for()))
    }

    pub fn obstacle(
        &self,
        install: &PackageInstall,
        candidate: &Candidate,
        kubernetes: Option<&str>,
    ) -> Option<Obstacle> {
        let (selection, version) = (install.spec.version_selection()?, &candidate.version);
        let named = || self.spelt.clone().or_else(|| parse_tag(selection.constraints.trim()));
        if !selection.admits(version) && !named().is_some_and(|named| named.cmp_precedence(version).is_eq()) {
            return Some(Obstacle::Prerelease);
        }
        let runs = || install.status.as_ref().is_some_and(|status| status.running_version == candidate.published);
        if !candidate.withdrawn().is_empty() && !self.deployed.contains(version) && !runs() {
            return Some(Obstacle::Withdrawn(candidate.withdrawn().to_owned()));
        }
        let read: Reader = if candidate.package().is_some() { str::parse } else { kube_range };
        if let Some(why) = unmet("Kubernetes", candidate.kubernetes(), kubernetes, read) {
            return Some(Obstacle::Kubernetes(why));
        }
        let controller = (!install.annotations().contains_key(IGNORE_CONTROLLER)).then_some(SERVED_VERSION);
        let needed = candidate.package()?.spec.kapp_controller_version_selection.as_ref()?;
        unmet("kapp-controller", Some(&needed.constraints), controller, read).map(Obstacle::Controller)
    }

    /// `kubernetes` is the target cluster's version, if [`Self::needs_kubernetes_version`].
    pub fn select(&self, install: &PackageInstall, kubernetes: Option<&str>) -> Result<Candidate, Failure> {
        let (selection, range, name) = (wanted(install)?, self.range(install)?, install.spec.source_name());
        if self.versions.is_empty() {
            return Err(match install.spec.chart {
                Some(_) => {
                    Failure::new(Reason::NoMatchingVersion, format!("Chart {name} has no version such as 1.2.3"))
                }
                None => {
                    let message = format!("Package {name} not found in namespace {}", self.searched);
                    Failure::new(Reason::PackageNotFound, message)
                }
            });
        }
        let obstacle = |candidate: &Candidate| self.obstacle(install, candidate, kubernetes);
        let all = || self.candidates().map(|candidate| (candidate.version.clone(), candidate));
        let eligible = all().filter(|(version, candidate)| range.accepts(version) && obstacle(candidate).is_none());
        if let Some((_, candidate)) = range.highest(eligible.collect()) {
            return Ok(candidate.clone());
        }
        let blocked = range.highest(all().collect());
        let why = blocked.and_then(|(_, it)| Some(format!("{} {}", it.published, obstacle(it)?)));
        Err(Failure::new(
            Reason::NoMatchingVersion,
            format!(
                "Expected to find at least one version of {name} that fits {:?}, but {}",
                selection.constraints,
                why.unwrap_or_else(|| format!("the versions are {}", self.newest_versions())),
            ),
        ))
    }

    /// The next chart version whose details are needed: the one that would be selected, then any from `floor` up to
    /// it, as the way there may lead through them.
    pub fn undescribed(
        &self,
        install: &PackageInstall,
        kubernetes: Option<&str>,
        floor: Option<&Version>,
    ) -> Option<String> {
        let lacks_details = |candidate: &Candidate| candidate.source == Offered::Chart(None);
        let best = self.select(install, kubernetes).ok()?;
        if lacks_details(&best) {
            return Some(best.published);
        }
        let running = install.status.as_ref().and_then(|status| parse_loose(&status.running_version));
        let floor = floor.or(running.as_ref().filter(|_| !best.upgrades_from().is_empty()))?;
        let mut open = self.versions.range(floor..).map(|(_, candidate)| candidate).filter(|it| lacks_details(it));
        let next = open.rfind(|it| it.version < best.version && self.obstacle(install, it, None).is_none());
        next.map(|candidate| candidate.published.clone())
    }

    fn newest_versions(&self) -> String {
        let shown: Vec<_> = self.candidates().rev().take(VERSIONS_SHOWN).map(|it| it.published.as_str()).collect();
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
    let selected = catalog.select(install, kubernetes.filter(|_| catalog.needs_kubernetes_version(install)))?;
    Ok(selected.to_package(install, ""))
}

type Reader = fn(&str) -> Result<Range, RangeError>;

/// Why a platform at version `actual` does not suit a candidate.
fn unmet(platform: &str, constraints: Option<&str>, actual: Option<&str>, read: Reader) -> Option<String> {
    let (constraints, actual) = (constraints?, actual?);
    let release = actual.split(['-', '+']).next().and_then(parse_tag);
    match read(constraints) {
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
    let is_lower = parse_loose(selected).zip(parse_loose(last_attempted)).is_some_and(|(new, old)| new < old);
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
            Ok(found) => format!("{}/{}", found.package().unwrap().namespace().unwrap(), found.published),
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
    fn a_package_may_ask_for_kapp_controller_0_60_and_no_later() {
        let asking = |version, range| {
            package("team", version, json!({"kappControllerVersionSelection": {"constraints": range}}))
        };
        let packages = [asking("1.0.0", ">=0.53.0"), asking("2.0.0", ">=0.60.0"), asking("3.0.0", ">=0.61.0")];
        assert_eq!(pick(&packages, &install("", "")), "team/2.0.0");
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
