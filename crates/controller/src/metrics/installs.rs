//! One series for each install, read off the store at a scrape.

use std::fmt;
use std::sync::Arc;

use davit_api::PackageInstall;
use davit_model::conditions::{READY, STALLED};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

const LONGEST_VALUE: usize = 253;

#[derive(Debug)]
struct Installs(Vec<Arc<PackageInstall>>);

pub(crate) fn registry(installs: Vec<Arc<PackageInstall>>) -> Registry {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Installs(installs)));
    registry
}

impl Collector for Installs {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let help = "Always 1. Its labels say what an install runs, and whether it is ready";
        let mut family = encoder.encode_descriptor("davit_install_info", help, None, MetricType::Gauge)?;
        for install in &self.0 {
            ConstGauge::new(1_i64).encode(family.encode_family(&labels(install))?)?;
        }
        Ok(())
    }
}

fn labels(install: &PackageInstall) -> [(&'static str, String); 7] {
    let (meta, status) = (&install.metadata, install.status.as_ref());
    let summary = status.map(|status| &status.summary).filter(|it| it.observed_generation == meta.generation);
    let condition = |kind| summary.and_then(|summary| summary.condition(kind));
    [
        ("namespace", meta.namespace.as_deref().unwrap_or_default()),
        ("name", meta.name.as_deref().unwrap_or_default()),
        ("package", install.spec.source_name()),
        ("version", status.map_or("", |status| &status.running_version)),
        ("ready", condition(READY).map_or("Unknown", |ready| &ready.status)),
        ("reason", condition(READY).map_or("", |ready| &ready.reason)),
        ("stalled", condition(STALLED).map_or("False", |stalled| &stalled.status)),
    ]
    .map(|(label, value)| (label, plain(value)))
}

/// A user can write anything as a package's name, and one bad line would cost the whole scrape.
fn plain(value: &str) -> String {
    value.chars().take(LONGEST_VALUE).map(|c| if c == '"' || c == '\\' || c.is_control() { '_' } else { c }).collect()
}
