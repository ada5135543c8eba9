//! A version of a chart, as the Package that would install it.

use davit_api::version::{Range, RangeError, parse_loose};
use davit_api::{
    App, AppSpec, AppTemplate, ChartRef, DeployStep, FetchStep, HelmChartSource, HelmRepository, HelmTemplateStep,
    Kapp, Package, PackageInstall, PackageSpec, RelocateStep, TemplateStep,
};
use kube::ResourceExt;

use super::candidate::Candidate;

/// The key of a values Secret that holds what Helm's `--set` gave. Its whole numbers are integers, and not floats.
pub const HELM_SET_KEY: &str = "values-set.helm.yml";

/// One version that a repository lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChartVersion {
    pub version: String,
    pub details: Option<ChartDetails>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChartDetails {
    /// `sha256:<hex>`, or empty if an index gives none.
    pub digest: String,
    /// In a registry, where `digest` is that of the manifest, the digest of the archive. Otherwise empty.
    pub archive_digest: String,
    /// The `kubeVersion` of its `Chart.yaml`.
    pub kube_version: String,
    /// Boxed, as few charts give any.
    pub advice: Option<Box<ChartAdvice>>,
}

/// The annotations of a `Chart.yaml` that stand for a Package's `upgradesFrom` and `withdrawn`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ChartAdvice {
    pub upgrades_from: String,
    pub withdrawn: String,
}

/// The fetch step of `chart`, before a version is chosen.
pub fn chart_source(chart: &ChartRef) -> HelmChartSource {
    let repository = HelmRepository { url: chart.repository.clone(), secret_ref: chart.secret_ref.clone() };
    HelmChartSource { name: chart.name.clone(), repository: Some(repository), ..HelmChartSource::default() }
}

/// The version of `chart` that `app` was given, which is all that is known while its repository does not answer.
pub fn chart_version_of(app: &App, chart: &ChartRef) -> Option<ChartVersion> {
    let source = app.spec.fetch.first()?.helm_chart.as_ref()?;
    let details = Some(ChartDetails { digest: source.digest.clone(), ..ChartDetails::default() });
    let is_same = source.name == chart.name && source.repository.as_ref()?.url == chart.repository;
    is_same.then(|| ChartVersion { version: source.version.clone(), details })
}

/// Only the version and the digest come from the chart's author.
pub(super) fn package(install: &PackageInstall, candidate: &Candidate, home: &str) -> Package {
    let (chart, version) = (install.spec.chart.clone().unwrap_or_default(), candidate.published.clone());
    let source = HelmChartSource { version: version.clone(), digest: candidate.digest(), ..chart_source(&chart) };
    let namespace = Some(install.spec.default_namespace.as_str()).filter(|it| !it.is_empty()).unwrap_or(home);
    let helm = HelmTemplateStep { name: install.name_any(), namespace: namespace.into(), ..Default::default() };
    // A chart's Service may select Pods that are not the chart's, and Helm leaves Pod templates as they are.
    let kapp = Kapp { raw_options: vec!["--label-templates=false".into()], ..Kapp::default() };
    let mut template = vec![TemplateStep { helm_template: Some(helm), ..TemplateStep::default() }];
    if !chart.images_copied_to.is_empty() {
        let relocate = Some(RelocateStep { to: chart.images_copied_to.clone() });
        template.push(TemplateStep { relocate, ..TemplateStep::default() });
    }
    let spec = AppSpec {
        fetch: vec![FetchStep { helm_chart: Some(source), ..FetchStep::default() }],
        template,
        deploy: vec![DeployStep { kapp: Some(kapp) }],
        ..AppSpec::default()
    };
    let template = Some(AppTemplate { spec: Some(spec) });
    Package::new(&chart.name, PackageSpec { ref_name: chart.name.clone(), version, template, ..Default::default() })
}

/// Reads a `kubeVersion`. Helm takes operands that a Package may not have, such as `1.22-r0` and `1.09.0`.
pub(super) fn kube_range(text: &str) -> Result<Range, RangeError> {
    let word = |word: &str| {
        let (operator, operand) = word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap_or(word.len()));
        let operand = operand.split('+').next().unwrap_or_default();
        let operand = match (operand.split_once('-'), parse_loose(operand)) {
            (_, Some(version)) if operand.split('-').next().is_some_and(|it| it.split('.').count() == 3) => {
                version.to_string()
            }
            // A cluster's version is compared without its suffix, so all prereleases of a version are alike.
            (Some((numbers, _)), _) => format!("{numbers}-0"),
            (None, _) => operand.to_owned(),
        };
        format!("{operator}{operand}")
    };
    let alternative = |text: &str| Vec::from_iter(text.split([' ', '\t', ',']).map(word)).join(" ");
    Vec::from_iter(text.split("||").map(alternative)).join("||").parse()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::defaults::Defaults;
    use crate::install::{Catalog, desired_app, refuse_downgrade};

    fn install(constraints: &str) -> PackageInstall {
        let selection = json!({"constraints": constraints});
        let chart = json!({"repository": "https://charts.example", "name": "web", "versionSelection": selection});
        serde_json::from_value(json!({"metadata": {"name": "shop"}, "spec": {"chart": chart}})).unwrap()
    }

    fn listed(version: &str, kube_version: Option<&str>) -> ChartVersion {
        let details = kube_version.map(|it| ChartDetails {
            digest: "sha256:1".into(),
            kube_version: it.into(),
            ..ChartDetails::default()
        });
        ChartVersion { version: version.into(), details }
    }

    fn catalog(install: &PackageInstall, versions: &[ChartVersion]) -> Catalog {
        Catalog::of_chart(install.spec.chart.as_ref().unwrap(), versions)
    }

    #[test]
    fn versions_keep_their_spelling_and_the_same_spelling_wins() {
        let versions = ["v1.10.0", "1.2.0", "1.2", "1.2.9+b-1", "1.3.1", "2.0.0-rc.1", "0.09.1", "latest"];
        let versions = versions.map(|version| listed(version, Some("")));
        for (constraints, picked) in [
            ("", "v1.10.0"),
            ("1.10.0", "v1.10.0"),
            ("1.2", "1.2"),
            ("1.2.0", "1.2.0"),
            ("1.2.x", "1.2.9+b-1"),
            ("1.2.9", "1.2.9+b-1"),
            ("1.3", "1.3.1"),
            ("0.09.1", "0.09.1"),
            ("<1", "0.09.1"),
            ("2.0.0-rc.1", "2.0.0-rc.1"),
        ] {
            let install = install(constraints);
            assert_eq!(catalog(&install, &versions).select(&install, None).unwrap().published, picked, "{constraints}");
        }
        assert!(refuse_downgrade(&install(""), "1.2", "v1.10.0", "v1.10.0").is_err());
    }

    /// Each result is what `helm template --kube-version 1.34.3` gives.
    #[test]
    fn kube_version_is_read_as_helm_reads_it() {
        let fits = [
            ">= 1.19.0-0",
            ">=1.21.x-0",
            "^1.22.0-0",
            ">=1.22-r0",
            ">= v1.20",
            "1.30.x - 1.34.x",
            "1.30 - 1.34",
            ">=1.09.0, <1.35.0-0",
            "<1.20||~1.34",
            "<=1.34",
            "=1.34.3+k3s1",
            "*",
        ];
        let misfits = [">1.34", "<1.34.0-0", "~1.33.0-0", "!=1.34.x", ">=1.35-0", "^2", "new"];
        let install = install("");
        for (ranges, expected) in [(&fits[..], true), (&misfits[..], false)] {
            for range in ranges {
                let selected =
                    catalog(&install, &[listed("1.0.0", Some(range))]).select(&install, Some("1.34.3-gke.1"));
                assert_eq!(selected.is_ok(), expected, "{range}: {selected:?}");
            }
        }
    }

    #[test]
    fn tags_are_described_from_the_top_until_one_fits() {
        let install = install("<4");
        let next = |versions: &[ChartVersion], floor: Option<&str>| {
            let floor = floor.and_then(parse_loose);
            catalog(&install, versions).undescribed(&install, Some("1.34.0"), floor.as_ref())
        };
        let mut versions = ["0.5.0", "1.0.0", "2.0.0", "3.0.0", "3.1.0-rc.1", "4.0.0"].map(|it| listed(it, None));
        assert_eq!(next(&versions, None).unwrap(), "3.0.0");
        versions[3] = listed("3.0.0", Some(">=1.99"));
        assert_eq!(next(&versions, None).unwrap(), "2.0.0");
        versions[2] = listed("2.0.0", Some(""));
        assert_eq!(next(&versions, None), None);
        assert_eq!(next(&versions, Some("1.0.0")).unwrap(), "1.0.0");
        versions[1] = listed("1.0.0", Some(""));
        assert_eq!(next(&versions, Some("1.0.0")), None);
    }

    #[test]
    fn the_app_is_pinned_and_the_release_is_where_its_objects_go() {
        let app = |default_namespace: &str| {
            let mut install = install("1.x");
            install.spec.default_namespace = default_namespace.into();
            let candidate = catalog(&install, &[listed("v1.2", Some(""))]).select(&install, None).unwrap();
            let package = candidate.to_package(&install, "home");
            let app = desired_app(&install, &package, &Defaults::default()).unwrap().into_app(&install);
            assert_eq!(chart_version_of(&app, install.spec.chart.as_ref().unwrap()), Some(listed("v1.2", Some(""))));
            json!(app.spec)
        };
        let release = |app: Value| ["name", "namespace"].map(|key| app["template"][0]["helmTemplate"][key].clone());
        assert_eq!(release(app("")), ["shop", "home"]);
        assert_eq!(release(app("far")), ["shop", "far"]);
    }
}
