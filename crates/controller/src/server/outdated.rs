//! One series for each install that is behind.

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::metrics::installs::Snapshot;

pub(super) fn register(registry: &mut Registry, installs: &Snapshot, per_resource: bool) {
    let counts = Family::<[(&str, String); 1], Gauge>::default();
    let each = Family::<[(&str, String); 6], Gauge>::default();
    for (key, state) in &installs.0 {
        let Some(outdated) = &state.outdated else { continue };
        counts.get_or_create(&[("reason", outdated.reason.clone())]).inc();
        if per_resource {
            let labels = [
                ("namespace", &key.namespace),
                ("name", &key.name),
                ("version", &state.version),
                ("in_range", &outdated.in_range),
                ("newest", &outdated.newest),
                ("reason", &outdated.reason),
            ];
            each.get_or_create(&labels.map(|(label, value)| (label, value.clone()))).set(1);
        }
    }
    registry.register("outdated_installs", "Installs that do not run the newest version, by the reason", counts);
    registry.register("install_outdated", "1 for each install that does not run the newest version", each);
}
