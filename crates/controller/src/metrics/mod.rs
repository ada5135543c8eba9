//! Prometheus metrics. Only `carvel` and `installs` have series for each resource.

mod carvel;
pub(crate) mod installs;

use std::time::Duration;

use davit_runtime::Key;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use self::carvel::Resources;

pub(crate) use self::carvel::{Kind, Operation};

pub(crate) type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone)]
pub(crate) struct Metrics {
    runs: Family<Labels<3>, Counter>,
    step_seconds: Family<Labels<1>, Histogram, fn() -> Histogram>,
    requests: Family<Labels<2>, Counter>,
    resources: Resources,
    pub drift_repairs: Counter,
    pub panics: Counter,
    pub is_leader: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            runs: Family::default(),
            step_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 11))),
            requests: Family::default(),
            resources: Resources::default(),
            drift_repairs: Counter::default(),
            panics: Counter::default(),
            is_leader: Gauge::default(),
        }
    }

    pub fn run_ended(&self, kind: Kind, key: &Key, operation: Operation, succeeded: bool, took: Duration) {
        let result = if succeeded { "success" } else { "failure" };
        let name = if operation == Operation::Sync { "sync" } else { "delete" };
        self.runs.get_or_create(&[("kind", kind.name()), ("operation", name), ("result", result)]).inc();
        self.resources.run_ended(kind, key, operation, succeeded, took);
    }

    pub fn step_ended(&self, kind: Kind, key: &Key, step: &'static str, took: Duration) {
        self.step_seconds.get_or_create(&[("step", step)]).observe(took.as_secs_f64());
        self.resources.step_ended(kind, key, step, took);
    }

    /// Drops the series of a resource that is gone, or in another shard.
    pub fn forget(&self, kind: Kind, key: &Key) {
        self.resources.forget(kind, key);
    }

    /// `status` is `None` if no answer came.
    pub fn request_ended(&self, is_write: bool, status: Option<u16>) {
        let result = match status {
            None => "no_answer",
            Some(429) => "throttled",
            Some(500..) => "server_error",
            Some(400..) => "refused",
            Some(_) => "success",
        };
        self.requests.get_or_create(&[("access", if is_write { "write" } else { "read" }), ("result", result)]).inc();
    }

    /// `more` adds to the `davit_` series.
    pub fn registries(&self, per_resource: bool, more: impl FnOnce(&mut Registry)) -> Vec<Registry> {
        let Metrics { runs, step_seconds, requests, resources, drift_repairs, panics, is_leader } = self.clone();
        let mut registry = Registry::default();
        let own = registry.sub_registry_with_prefix("davit");
        own.register("runs", "Finished syncs and deletions", runs);
        own.register("step_seconds", "Time taken by each step of a run", step_seconds);
        own.register("api_requests", "Requests sent to Kubernetes API servers", requests);
        own.register("drift_repairs", "Objects restored after drift", drift_repairs);
        own.register("panics", "Reconciles that ended in a panic", panics);
        own.register("leader", "1 while this process reconciles, 0 while it stands by", is_leader);
        more(own);
        let mut registries = vec![registry];
        if per_resource {
            registries.extend(resources.columns().map(|column| {
                let mut registry = Registry::default();
                registry.register_collector(Box::new(column));
                registry
            }));
        }
        registries
    }
}
