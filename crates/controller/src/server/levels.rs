//! Metrics that are read off the controller's state at each scrape.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use davit_api::{App, Phase, Summary};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::context::Context;
use crate::metrics::installs::Snapshot;
use crate::metrics::{Kind, Labels};

pub(super) fn register(registry: &mut Registry, context: &Context, installs: &Snapshot) {
    let (depth, age) = (Family::<Labels<1>, Gauge>::default(), Family::<Labels<1>, Gauge<f64, AtomicU64>>::default());
    for (kind, turns) in [(Kind::App, &context.app_permits), (Kind::Install, &context.install_permits)] {
        let (waiting, oldest) = turns.backlog();
        depth.get_or_create(&[("kind", kind.name())]).set(waiting.try_into().unwrap_or(i64::MAX));
        age.get_or_create(&[("kind", kind.name())]).set(oldest.as_secs_f64());
    }
    registry.register("queue_depth", "Resources that wait for a permit to run", depth);
    registry.register("queue_age_seconds", "How long the oldest of them has waited", age);

    let (config, lookups) = (context.config(), Family::<Labels<2>, Counter>::default());
    for (cache, (hits, misses)) in
        [("fetch", config.pipeline.fetcher.cache_lookups()), ("render", config.pipeline.renderer.cache_lookups())]
    {
        lookups.get_or_create(&[("cache", cache), ("result", "hit")]).inc_by(hits);
        lookups.get_or_create(&[("cache", cache), ("result", "miss")]).inc_by(misses);
    }
    registry.register("cache_lookups", "Lookups of fetched content and of renders", lookups);

    let [capacity, used, waiting] = std::array::from_fn(|_| Family::<Labels<1>, Gauge>::default());
    for (name, pool) in
        [("fetch", &context.settings.pipeline.fetch.memory), ("render", &context.settings.pipeline.template.memory)]
    {
        let (bytes, waiters) = pool.usage();
        for (family, value) in [(&capacity, pool.capacity()), (&used, bytes), (&waiting, waiters)] {
            family.get_or_create(&[("pool", name)]).set(value.try_into().unwrap_or(i64::MAX));
        }
    }
    registry.register("memory_budget_bytes", "The memory that fetches and that renders may use", capacity);
    registry.register("memory_budget_used_bytes", "How much of it is given out", used);
    registry.register("memory_budget_waiting", "Fetches and renders that wait for some of it", waiting);

    let (states, drifted) = (Family::<Labels<2>, Gauge>::default(), Gauge::<i64>::default());
    let count = |kind: Kind, summary: Option<&Summary>| {
        let state = summary.and_then(Summary::phase).unwrap_or(Phase::Reconciling).as_str();
        states.get_or_create(&[("kind", kind.name()), ("state", state)]).inc();
    };
    let shard = &context.settings.shard;
    let count_app = |app: Arc<App>| {
        let summary = app.status.as_ref().map(|status| &status.run.summary);
        count(Kind::App, summary);
        drifted.inc_by(summary.is_some_and(|summary| summary.condition("Drifted").is_some()).into());
    };
    let (apps, settled) = context.apps.all_but_packed();
    apps.into_iter().filter(|app| context.reconciles(app)).for_each(count_app);
    for _ in settled.iter().filter(|key| context.reconciles_at(key, installs)) {
        states.get_or_create(&[("kind", Kind::App.name()), ("state", Phase::ReconcileSucceeded.as_str())]).inc();
    }
    for install in installs.0.values() {
        states.get_or_create(&[("kind", Kind::Install.name()), ("state", install.phase)]).inc();
    }
    for repository in context.repositories.all().filter(|repository| shard.holds(&**repository)) {
        count(Kind::Repository, repository.status.as_ref().map(|status| &status.summary));
    }
    registry.register("resources", "Resources by their first condition", states);
    registry.register("drifted_apps", "Apps with drift that is left in place", drifted);

    super::outdated::register(registry, installs, context.settings.resource_metrics);

    let tasks = Gauge::<i64>::default();
    tasks.set(tokio::runtime::Handle::current().metrics().num_alive_tasks().try_into().unwrap_or(i64::MAX));
    registry.register("tasks", "Tasks alive in the runtime", tasks);
}
