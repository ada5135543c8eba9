//! App: what to fetch, how to template it, and how to deploy it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AppStatus, ChangePolicy, Dependency, FetchStep, GoDuration, TemplateStep, ValuesSchema, ValuesValidation, Verify,
};

wire_structs! {
    /// What to fetch, how to template it, and how to deploy it.
    #[derive(CustomResource)]
    #[kube(
        group = "kappctrl.k14s.io", version = "v1alpha1", kind = "App", namespaced, category = "carvel",
        status = "AppStatus", derive = "Default", derive = "PartialEq",
        doc = "An App fetches files, renders them to Kubernetes objects, deploys those and keeps them in sync.",
        printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
        printcolumn(name = "Description", type_ = "string", json_path = ".status.friendlyDescription"),
        printcolumn(name = "Since-Deploy", type_ = "date", json_path = ".status.deploy.startedAt"),
        printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    )]
    pub struct AppSpec {
        /// Service account in the App's namespace whose rights the deploy uses. Wins over cluster; one is needed.
        pub service_account_name: String,
        /// Another cluster to deploy to.
        pub cluster: Option<RemoteCluster>,
        /// Namespace for objects that name none. Default: the App's namespace.
        pub default_namespace: String,
        /// Where the files come from.
        #[schemars(length(max = 256))]
        pub fetch: Vec<FetchStep>,
        /// Signatures that the content of every fetch step must carry. Each entry must be met, and a step other than
        /// image, imgpkgBundle or helmChart is then refused.
        pub required_signatures: Vec<Verify>,
        /// Steps that turn the files into objects, in order.
        #[schemars(length(max = 256))]
        pub template: Vec<TemplateStep>,
        /// How the objects are deployed: exactly one entry.
        #[schemars(length(max = 1))]
        pub deploy: Vec<DeployStep>,
        /// Starts no new run and repairs no drift. A run under way finishes, and deletion still happens.
        pub paused: bool,
        /// Like paused, and also stops a run under way.
        pub canceled: bool,
        /// Time between runs, such as 30s or 10m. Raised to the controller's minimum, 30s, if lower. Default: 30s.
        pub sync_period: Option<GoDuration>,
        /// Deleting the App leaves its objects and state behind.
        pub noop_delete: bool,
        /// What happens when someone else changes or deletes a deployed object. Repair undoes it at once. Report sets
        /// the condition Drifted and applies only new input. Ignore leaves it to the next sync.
        /// Default: the controller's, which is Repair.
        pub drift_policy: Option<DriftPolicy>,
        /// Value of the label app.kubernetes.io/managed-by on deployed objects, replacing the manifest's own.
        /// Empty adds no label. Default: the controller's, which is davit where the manifest sets none.
        #[schemars(length(max = 63), regex(pattern = LABEL_VALUE))]
        pub managed_by: Option<String>,
        /// When objects of a kind are ready, as CEL expressions. A kapp wait rule that matches an object wins.
        #[schemars(length(max = 128))]
        pub health_check_exprs: Vec<crate::HealthCheck>,
        /// Restarts a workload when a ConfigMap or Secret of this App that it reads changes. Turning it on restarts
        /// nothing. Without it, the condition RestartNeeded names such workloads. Default: false.
        pub restart_on_config_change: Option<bool>,
        /// Packages that must have a healthy install before a change is applied.
        #[schemars(length(max = 200))]
        pub dependencies: Vec<Dependency>,
        /// The schema that gives the values their defaults, and that they are checked against.
        pub values_schema: Option<ValuesSchema>,
        /// What happens when the values break the schema. Warn sets the condition ValuesValid to False and goes on.
        /// Enforce fails the run. Default: the controller's, which is Warn.
        pub values_validation: Option<ValuesValidation>,
        #[serde(flatten)]
        pub change: ChangePolicy,
    }

    /// Another cluster to deploy to.
    pub struct RemoteCluster {
        /// Namespace there, for the App's state and for objects that name none. Default: the kubeconfig's.
        pub namespace: String,
        /// Secret that holds the kubeconfig. It may not run commands or refer to files.
        pub kubeconfig_secret_ref: Option<KubeconfigRef>,
    }

    /// Names a Secret that holds a kubeconfig.
    pub struct KubeconfigRef {
        /// Name of the Secret.
        pub name: String,
        /// Key of the kubeconfig. Default: value.
        pub key: String,
    }

    /// How objects are deployed.
    pub struct DeployStep {
        /// Deploys with kapp's labels, annotations and options.
        pub kapp: Option<Kapp>,
    }

    /// Deploys with kapp's labels, annotations and options.
    pub struct Kapp {
        /// Moves every namespaced object into this namespace.
        pub into_ns: String,
        /// Moves objects between namespaces, each entry as FROM=TO. Once used, every namespace needs an entry.
        pub map_ns: Vec<String>,
        /// Deploy options, each as --NAME=VALUE, such as --wait-timeout=30s. Later values win.
        pub raw_options: Vec<String>,
        /// If present, lists the deployed objects in status.inspect after each deploy.
        pub inspect: Option<RawOptions>,
        /// Options for deleting the App.
        pub delete: Option<RawOptions>,
    }

    /// Options in kapp's notation.
    pub struct RawOptions {
        /// Options, each as --NAME=VALUE. Later values win.
        pub raw_options: Vec<String>,
    }
}

pub(crate) const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$";

/// What happens when someone else changes or deletes a deployed object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftPolicy {
    #[default]
    Repair,
    Report,
    Ignore,
}
