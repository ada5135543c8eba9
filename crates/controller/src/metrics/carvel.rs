//! kapp-controller's metrics, with a series for each resource. A resource costs one small record, not ten series.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use davit_runtime::{Key, lock};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

const COUNTERS: [(&str, &str); 5] = [
    ("kappctrl_app_reconcile_attempt", "Syncs"),
    ("kappctrl_app_reconcile_success", "Syncs that succeeded"),
    ("kappctrl_app_reconcile_failure", "Syncs that failed"),
    ("kappctrl_app_reconcile_delete_attempt", "Deletions"),
    ("kappctrl_app_reconcile_delete_failed", "Deletions that failed"),
];
const GAUGES: [(&str, &str); 4] = [
    ("kappctrl_reconcile_time_seconds", "Time taken by the last sync"),
    ("kappctrl_reconcile_fetch_time_seconds", "Time taken by the last fetch"),
    ("kappctrl_reconcile_template_time_seconds", "Time taken by the last render"),
    ("kappctrl_reconcile_deploy_time_seconds", "Time taken by the last deploy"),
];
const STEPS: [&str; 4] = ["", "fetch", "template", "deploy"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    App,
    Install,
    Repository,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::App => "App",
            Self::Install => "PackageInstall",
            Self::Repository => "PackageRepository",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Sync,
    Delete,
}

#[derive(Clone, Copy, Debug, Default)]
struct Record {
    /// As in [`COUNTERS`].
    counts: [u32; 5],
    /// As in [`GAUGES`]: for the first sync, then for the latest other one.
    seconds: [[Option<f32>; 4]; 2],
}

impl Record {
    fn time(&mut self, step: &str, took: Duration) {
        if let Some(index) = STEPS.iter().position(|known| *known == step) {
            self.seconds[usize::from(self.counts[0] > 0)][index] = Some(took.as_secs_f32());
        }
    }
}

type Records = HashMap<(Kind, Key), Record>;

#[derive(Clone, Debug, Default)]
pub(super) struct Resources(Arc<Mutex<Records>>);

impl Resources {
    pub fn run_ended(&self, kind: Kind, key: &Key, operation: Operation, succeeded: bool, took: Duration) {
        let mut records = lock(&self.0);
        let record = records.entry((kind, key.clone())).or_default();
        let counted = match operation {
            Operation::Sync => [true, succeeded, !succeeded, false, false],
            Operation::Delete => [false, false, false, true, !succeeded],
        };
        if operation == Operation::Sync {
            record.time("", took);
        }
        record.counts.iter_mut().zip(counted).for_each(|(count, one)| *count = count.wrapping_add(one.into()));
    }

    pub fn step_ended(&self, kind: Kind, key: &Key, step: &str, took: Duration) {
        lock(&self.0).entry((kind, key.clone())).or_default().time(step, took);
    }

    pub fn forget(&self, kind: Kind, key: &Key) {
        lock(&self.0).remove(&(kind, key.clone()));
    }

    /// All of one moment.
    pub fn columns(&self) -> impl Iterator<Item = Column> + use<> {
        let records = Arc::new(lock(&self.0).clone());
        let metrics = (0..COUNTERS.len()).map(Metric::Counter).chain((0..GAUGES.len()).map(Metric::Gauge));
        metrics.map(move |metric| Column { records: records.clone(), metric })
    }
}

/// A place in [`COUNTERS`] or [`GAUGES`].
#[derive(Clone, Copy, Debug)]
enum Metric {
    Counter(usize),
    Gauge(usize),
}

/// One metric of every resource.
#[derive(Debug)]
pub(super) struct Column {
    records: Arc<Records>,
    metric: Metric,
}

impl Collector for Column {
    /// Names and namespaces hold nothing that a label value would have to escape.
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let labelled = self.records.iter().map(|((kind, Key { namespace, name }), record)| {
            ([("controller", kind.name()), ("name", name.as_str()), ("namespace", namespace.as_str())], record)
        });
        match self.metric {
            Metric::Counter(index) => {
                let (name, help) = COUNTERS[index];
                let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
                for (labels, record) in labelled.filter(|(_, record)| index < 3 || record.counts[index] > 0) {
                    ConstCounter::new(u64::from(record.counts[index])).encode(family.encode_family(&labels)?)?;
                }
            }
            Metric::Gauge(index) => {
                let (name, help) = GAUGES[index];
                let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
                for ([controller, name, namespace], record) in labelled {
                    for (first, seconds) in ["true", "false"].into_iter().zip(record.seconds) {
                        let Some(seconds) = seconds[index] else { continue };
                        let labels = [controller, ("firstReconcile", first), name, namespace];
                        ConstGauge::new(f64::from(seconds)).encode(family.encode_family(&labels)?)?;
                    }
                }
            }
        }
        Ok(())
    }
}
