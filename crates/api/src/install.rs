//! PackageInstall: a request to run one package or chart.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::app::LABEL_VALUE;
use crate::wire::{any_object, exactly_one_of};
use crate::{
    ChangePolicy, DriftPolicy, GoDuration, KeyRef, KustomizePatch, LocalRef, PendingPlan, RawOptions, RemoteCluster,
    Rollback, Summary, ValuesValidation, Verify, VersionSelection,
};

wire_structs! {
    /// Which package to run, with which values and rights.
    #[derive(CustomResource)]
    #[kube(
        group = "packaging.carvel.dev", version = "v1alpha1", kind = "PackageInstall", namespaced,
        shortname = "pkgi", category = "carvel", status = "PackageInstallStatus",
        derive = "Default", derive = "PartialEq",
        doc = "A PackageInstall picks a version of a package or a Helm chart, and runs it through an App of the same name.",
        printcolumn(name = "Package name", type_ = "string", json_path = ".spec['packageRef.refName','chart.name']"),
        printcolumn(name = "Package version", type_ = "string", json_path = ".status.runningVersion",
            description = "The version that is running"),
        printcolumn(name = "Selected", type_ = "string", json_path = ".status.version",
            description = "The version that the constraints select"),
        printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
        printcolumn(name = "Description", type_ = "string", json_path = ".status.friendlyDescription"),
        printcolumn(name = "Available", type_ = "string", json_path = ".status.available.newest",
            description = "The newest version of all"),
        printcolumn(name = "In range", type_ = "string", json_path = ".status.available.inRange", priority = 1),
        printcolumn(name = "Held by", type_ = "string", json_path = ".status.available.reason", priority = 1),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    )]
    #[schemars(extend("x-kubernetes-validations" = exactly_one_of(&["packageRef", "chart"])))]
    pub struct PackageInstallSpec {
        /// The package, and which of its versions are acceptable. Set this or chart.
        pub package_ref: Option<PackageRef>,
        /// A Helm chart, and which of its versions are acceptable. Set this or packageRef.
        pub chart: Option<ChartRef>,
        /// Values for the package's first ytt or helmTemplate step. Later entries override earlier ones.
        pub values: Vec<InstallValues>,
        /// Kustomize patches for what the package or chart renders, hooks included, applied in order.
        #[schemars(length(max = 256))]
        pub patches: Vec<KustomizePatch>,
        /// Service account in this namespace whose rights the deploy uses. Wins over cluster; one is needed.
        pub service_account_name: String,
        /// Another cluster to deploy to.
        pub cluster: Option<RemoteCluster>,
        /// Namespace for objects that name none. Default: this namespace.
        pub default_namespace: String,
        /// Starts no new run and repairs no drift. A run under way finishes, and deletion still happens.
        pub paused: bool,
        /// Like paused, and also stops a run under way.
        pub canceled: bool,
        /// Time between runs, such as 30s or 10m. Raised to the controller's minimum, 30s, if lower.
        /// Default: the Package's, else the controller's, which is 10m.
        pub sync_period: Option<GoDuration>,
        /// Deleting the install leaves its objects and state behind.
        pub noop_delete: bool,
        /// Demands a signature on the chart, or on everything that the package fetches, whatever the Package says. A
        /// fetch step other than image, imgpkgBundle or helmChart is then refused.
        pub verify: Option<Verify>,
        /// Deploy options that add to the Package's, and win over them.
        pub deploy: Option<InstallDeploy>,
        /// What happens when someone else changes or deletes a deployed object. Repair undoes it at once. Report sets
        /// the condition Drifted and applies only new input. Ignore leaves it to the next sync.
        /// Default: the controller's, which is Repair.
        pub drift_policy: Option<DriftPolicy>,
        /// Value of the label app.kubernetes.io/managed-by on deployed objects, replacing the manifest's own.
        /// Empty adds no label. Default: the controller's, which is davit where the manifest sets none.
        #[schemars(length(max = 63), regex(pattern = LABEL_VALUE))]
        pub managed_by: Option<String>,
        /// When objects of a kind are ready, as CEL expressions. An entry replaces the Package's for the same kind. A
        /// kapp wait rule that matches an object wins.
        #[schemars(length(max = 64))]
        pub health_check_exprs: Vec<crate::HealthCheck>,
        /// Restarts a workload when a ConfigMap or Secret of this install that it reads changes. Turning it on restarts
        /// nothing. Without it, the condition RestartNeeded names such workloads. Default: the Package's, else false.
        pub restart_on_config_change: Option<bool>,
        /// Namespaces whose installs may depend on this one with no right to read it; * stands for all. Every user then
        /// sees its name, package and version, in an InstallOffer.
        #[schemars(length(max = 1000), inner(length(max = 63), regex(pattern = "^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$")))]
        pub offer_to: Vec<String>,
        /// What happens when the values break the schema. Warn sets the condition ValuesValid to False and goes on.
        /// Enforce fails the run. Default: the controller's, which is Warn.
        pub values_validation: Option<ValuesValidation>,
        #[serde(flatten)]
        pub change: ChangePolicy,
    }

    /// A package, and which of its versions are acceptable.
    #[schemars(extend("required" = ["refName", "versionSelection"]))]
    pub struct PackageRef {
        /// The spec.refName of the Packages to choose from, in this namespace and the global one.
        pub ref_name: String,
        /// Which versions are acceptable; the highest is installed. Required, and {} accepts every release.
        pub version_selection: Option<VersionSelection>,
    }

    /// A Helm chart, and which of its versions are acceptable.
    #[schemars(extend("required" = ["repository", "name", "versionSelection"]))]
    pub struct ChartRef {
        /// Address of a chart repository, or oci://REGISTRY/PATH without the chart's name.
        #[schemars(length(max = 2048), regex(pattern = "^(https?|oci)://[^/]"))]
        pub repository: String,
        /// Name of the chart.
        #[schemars(length(min = 1, max = 253))]
        pub name: String,
        /// Which versions are acceptable; the highest whose kubeVersion fits is installed. Required, and {} accepts
        /// every release.
        pub version_selection: Option<VersionSelection>,
        /// Secret with the keys username and password, or for a registry also a pull secret. Default: anonymous.
        pub secret_ref: Option<LocalRef>,
        /// The REGISTRY/REPOSITORY that davit package copy took this chart to. The objects then name the copies of
        /// its images. Default: images stay as the chart writes them.
        pub images_copied_to: String,
    }

    /// One source of values.
    pub struct InstallValues {
        /// A Secret in this namespace. Each key is a values file, applied in key order.
        pub secret_ref: Option<KeyRef>,
        /// A ConfigMap in this namespace. Each key is a values file, applied in key order.
        pub config_map_ref: Option<KeyRef>,
        /// Values written in place. Whoever may read the install can read them.
        #[schemars(schema_with = "any_object")]
        pub inline: Option<serde_json::Value>,
        /// The template steps that get these values, counted from 0. Default: the first ytt or helmTemplate step.
        #[schemars(length(max = 256), extend("items" = {"type": "integer", "minimum": 0, "maximum": 255}))]
        pub template_steps: Vec<u32>,
    }

    /// The consumer's deploy options.
    pub struct InstallDeploy {
        /// Options in kapp's notation, such as --wait-timeout=30s.
        pub kapp: Option<RawOptions>,
    }

    /// Which version runs, and how its last run went.
    pub struct PackageInstallStatus {
        #[serde(flatten)]
        pub summary: Summary,
        /// The version that the constraints select, even if it was refused or failed.
        pub version: String,
        /// The version last handed to the App.
        pub last_attempted_version: String,
        /// The version of the last successful deploy.
        pub running_version: String,
        /// Whether the install has an InstallOffer.
        pub offered: bool,
        /// For an install of an InstallSet, the write of the set that this status is about.
        pub observed_set_digest: String,
        /// The package that it may offer to other namespaces. spec.offerTo counts only while it installs that one.
        pub offered_package: String,
        /// The sync period in force, and who chose it.
        pub sync_period: Option<ChosenSyncPeriod>,
        /// The change that awaits approval, or its window.
        pub pending_plan: Option<PendingPlan>,
        /// The failed upgrade that was undone, until the input changes.
        pub rollback: Option<Rollback>,
        /// The newest versions on offer, and why the install does not run them.
        pub available: Option<crate::Available>,
        /// When the versions that may come next were first seen, if there is a minimum age.
        pub sightings: Vec<crate::Sighting>,
    }

    /// The sync period in force, and who chose it.
    pub struct ChosenSyncPeriod {
        /// Time between runs.
        pub value: Option<GoDuration>,
        /// Who chose it: the PackageInstall, the Package's author, or the Controller's default.
        pub source: Option<Source>,
        /// The period that was asked for, if the controller's minimum raised it.
        pub raised_from: Option<GoDuration>,
    }
}

impl PackageInstallSpec {
    /// The package's refName, or the chart's name.
    pub fn source_name(&self) -> &str {
        let of_package = self.package_ref.as_ref().map(|package| &package.ref_name);
        of_package.or(self.chart.as_ref().map(|chart| &chart.name)).map_or("", String::as_str)
    }

    pub fn version_selection(&self) -> Option<&VersionSelection> {
        let of_package = self.package_ref.as_ref().map(|package| &package.version_selection);
        of_package.or(self.chart.as_ref().map(|chart| &chart.version_selection))?.as_ref()
    }

    /// That of the chart if there is one, and else that of the package.
    pub fn version_selection_mut(&mut self) -> &mut VersionSelection {
        match &mut self.chart {
            Some(chart) => &mut chart.version_selection,
            None => &mut self.package_ref.get_or_insert_default().version_selection,
        }
        .get_or_insert_default()
    }
}

/// Who chose a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Source {
    PackageInstall,
    Package,
    Controller,
}
