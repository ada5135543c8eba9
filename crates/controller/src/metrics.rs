//! Prometheus metrics. No series is labelled by resource, so their number does not grow with the fleet.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    registry: Registry,
    runs: Family<Labels<2>, Counter>,
    step_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    pub drift_repairs: Counter,
    pub api_requests: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("davit"),
            runs: Family::default(),
            step_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 11))),
            drift_repairs: Counter::default(),
            api_requests: Counter::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("app_runs", "Finished syncs and deletions of Apps", metrics.runs.clone());
        registry.register("app_step_seconds", "Time taken by each step of a run", metrics.step_seconds.clone());
        registry.register("drift_repairs", "Objects restored after drift", metrics.drift_repairs.clone());
        registry.register("api_requests", "Requests sent to Kubernetes API servers", metrics.api_requests.clone());
        metrics
    }

    pub fn run_ended(&self, operation: &'static str, succeeded: bool) {
        let result = if succeeded { "success" } else { "failure" };
        self.runs.get_or_create(&[("operation", operation), ("result", result)]).inc();
    }

    pub fn step_ended(&self, step: &'static str, took: Duration) {
        self.step_seconds.get_or_create(&[("step", step)]).observe(took.as_secs_f64());
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
