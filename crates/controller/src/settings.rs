//! What is fixed when the controller starts.

use std::net::SocketAddr;

/// Start from the defaults and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Serves `/healthz`, `/readyz` and `/metrics`.
    pub listen: SocketAddr,
    /// The only namespaces whose installs and Apps are reconciled. Empty means all.
    pub namespaces: Vec<String>,
    /// Reconciles only while it holds its shard's Lease in the system namespace.
    pub leader_elect: bool,
    pub shard: davit_runtime::Shard,
    /// Serves kapp-controller's metrics, which have series for each resource.
    pub resource_metrics: bool,
    /// Apps that plan and apply at once. One that waits does not count.
    pub concurrency: usize,
    /// Most AppRuns kept for one App.
    pub run_limit: usize,
    /// The bytes that the process may use. Without it, the container's limit is looked up.
    pub memory_limit: Option<usize>,
    pub pipeline: davit_pipeline::Settings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([0, 0, 0, 0], 8080)),
            namespaces: Vec::new(),
            leader_elect: false,
            shard: davit_runtime::Shard::default(),
            resource_metrics: true,
            concurrency: 10,
            run_limit: 20,
            memory_limit: None,
            pipeline: davit_pipeline::Settings::default(),
        }
    }
}

impl Settings {
    pub(crate) fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|covered| covered == namespace)
    }
}
