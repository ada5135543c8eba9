//! What the metrics say of each install of this shard. It is noted at each change, so that a scrape unpacks none.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use davit_api::{PackageInstall, Phase};
use davit_model::conditions::{READY, STALLED};
use davit_runtime::{Key, lock};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

const LONGEST_VALUE: usize = 253;

/// Values of labels. Installs that are alike share one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct State {
    pub phase: &'static str,
    package: String,
    pub version: String,
    ready: String,
    reason: String,
    stalled: String,
    pub outdated: Option<Outdated>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Outdated {
    pub in_range: String,
    pub newest: String,
    pub reason: String,
}

impl State {
    fn of(install: &PackageInstall) -> Self {
        let status = install.status.as_ref();
        let summary = status.map(|status| &status.summary);
        let current = summary.filter(|it| it.observed_generation == install.metadata.generation);
        let condition = |kind| current.and_then(|summary| summary.condition(kind));
        let outdated = status.and_then(|status| status.available.as_ref()).and_then(|available| {
            let reason = format!("{:?}", available.reason?);
            Some(Outdated { in_range: plain(&available.in_range), newest: plain(&available.newest), reason })
        });
        Self {
            phase: summary.and_then(|summary| summary.phase()).unwrap_or(Phase::Reconciling).as_str(),
            package: plain(install.spec.source_name()),
            version: plain(status.map_or("", |status| &status.running_version)),
            ready: plain(condition(READY).map_or("Unknown", |ready| &ready.status)),
            reason: plain(condition(READY).map_or("", |ready| &ready.reason)),
            stalled: plain(condition(STALLED).map_or("False", |stalled| &stalled.status)),
            outdated,
        }
    }
}

#[derive(Default)]
pub(crate) struct Installs(Mutex<Known>);

#[derive(Default)]
struct Known {
    installs: HashMap<Key, Arc<State>>,
    states: HashSet<Arc<State>>,
}

impl Installs {
    /// `latest` is asked under the lock, so that the later of two changes stands.
    pub fn note(&self, key: &Key, latest: impl FnOnce() -> Option<Arc<PackageInstall>>) {
        let Known { installs, states } = &mut *lock(&self.0);
        let Some(state) = latest().map(|install| State::of(&install)) else { return drop(installs.remove(key)) };
        if states.len() == states.capacity() {
            states.retain(|state| Arc::strong_count(state) > 1);
        }
        let state = states.get(&state).cloned().unwrap_or_else(|| Arc::new(state));
        states.insert(state.clone());
        installs.insert(key.clone(), state);
    }

    pub fn now(&self) -> Snapshot {
        Snapshot(lock(&self.0).installs.clone())
    }
}

#[derive(Debug)]
pub(crate) struct Snapshot(pub HashMap<Key, Arc<State>>);

impl Snapshot {
    /// One series for each install.
    pub fn into_registry(self) -> Registry {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self));
        registry
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let help = "Always 1. Its labels say what an install runs, and whether it is ready";
        let mut family = encoder.encode_descriptor("davit_install_info", help, None, MetricType::Gauge)?;
        for (key, state) in &self.0 {
            let labels: [(&str, &str); 7] = [
                ("namespace", &key.namespace),
                ("name", &key.name),
                ("package", &state.package),
                ("version", &state.version),
                ("ready", &state.ready),
                ("reason", &state.reason),
                ("stalled", &state.stalled),
            ];
            ConstGauge::new(1_i64).encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }
}

/// A user can write anything as a package's name, and one bad line would cost the whole scrape.
fn plain(value: &str) -> String {
    value.chars().take(LONGEST_VALUE).map(|c| if c == '"' || c == '\\' || c.is_control() { '_' } else { c }).collect()
}
