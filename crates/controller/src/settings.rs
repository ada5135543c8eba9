//! What is fixed when the controller starts.

use std::net::SocketAddr;
use std::time::Duration;

use davit_api::{DriftPolicy, GoDuration, ValuesValidation};

/// The kapp-controller release whose API davit serves. Packages' constraints and templates see this version.
pub(crate) const SERVED_VERSION: &str = "0.53.1";

/// Start from the defaults and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Serves `/healthz`, `/readyz` and `/metrics`.
    pub listen: SocketAddr,
    /// Holds `kapp-controller-config`.
    pub system_namespace: String,
    /// Its Packages can be installed in every namespace.
    pub global_namespace: String,
    /// The only namespaces whose installs and Apps are reconciled. Empty means all.
    pub namespaces: Vec<String>,
    /// Reconciles only while it holds its shard's Lease in the system namespace.
    pub leader_elect: bool,
    pub shard: crate::Shard,
    /// Serves kapp-controller's metrics, which have series for each resource.
    pub resource_metrics: bool,
    /// Apps that plan and apply at once. One that waits does not count.
    pub concurrency: usize,
    pub minimum_sync_period: Duration,
    pub drift_policy: DriftPolicy,
    pub values_validation: ValuesValidation,
    /// How long a completed AppRun stays, where the App does not say.
    pub run_ttl: GoDuration,
    /// Most AppRuns kept for one App.
    pub run_limit: usize,
    pub managed_by: Option<String>,
    /// The bytes that the process may use. Without it, the container's limit is looked up.
    pub memory_limit: Option<usize>,
    pub fetch: davit_fetch::Settings,
    pub template: davit_template::Settings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([0, 0, 0, 0], 8080)),
            system_namespace: "davit-system".into(),
            global_namespace: "kapp-controller-packaging-global".into(),
            namespaces: Vec::new(),
            leader_elect: false,
            shard: crate::Shard::default(),
            resource_metrics: true,
            concurrency: 10,
            minimum_sync_period: Duration::from_secs(30),
            drift_policy: DriftPolicy::Repair,
            values_validation: ValuesValidation::Warn,
            run_ttl: GoDuration::hours(24),
            run_limit: 20,
            managed_by: None,
            memory_limit: None,
            fetch: davit_fetch::Settings::default(),
            template: davit_template::Settings::default(),
        }
    }
}

impl Settings {
    pub(crate) fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|covered| covered == namespace)
    }
}
