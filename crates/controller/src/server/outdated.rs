//! One series for each install that is behind, read off the store at a scrape.

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::context::Context;

pub(super) fn register(registry: &mut Registry, context: &Context) {
    let counts = Family::<[(&str, String); 1], Gauge>::default();
    let each = Family::<[(&str, String); 6], Gauge>::default();
    for install in context.installs.all().filter(|install| context.settings.shard.holds(&**install)) {
        let Some(status) = &install.status else { continue };
        let Some((available, reason)) = status.available.as_ref().and_then(|it| Some((it, it.reason?))) else {
            continue;
        };
        let reason = format!("{reason:?}");
        counts.get_or_create(&[("reason", reason.clone())]).inc();
        if context.settings.resource_metrics {
            let labels = [
                ("namespace", install.metadata.namespace.as_deref().unwrap_or_default()),
                ("name", install.metadata.name.as_deref().unwrap_or_default()),
                ("version", &status.running_version),
                ("in_range", &available.in_range),
                ("newest", &available.newest),
                ("reason", &reason),
            ];
            each.get_or_create(&labels.map(|(label, value)| (label, plain(value)))).set(1);
        }
    }
    registry.register("outdated_installs", "Installs that do not run the newest version, by the reason", counts);
    registry.register("install_outdated", "1 for each install that does not run the newest version", each);
}

/// The encoder escapes nothing, and one bad line would cost the whole scrape.
fn plain(value: &str) -> String {
    value.replace(|c: char| c == '"' || c == '\\' || c.is_control(), "_")
}
