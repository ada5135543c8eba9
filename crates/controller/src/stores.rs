//! The stores of the controller's own kinds: how each is indexed, how much of it is kept, and whom it wakes.

use std::sync::{Arc, Weak};

use davit_api::{App, AppRun, AppRunStatus, InstallSet, Package, PackageInstall, PackageMetadata, Phase, Trigger};
use davit_model::conditions::{DRIFTED, is_held_back};
use davit_model::rollout::{Record, SET_LABEL};
use davit_runtime::{Freshness, Key, Layout, Store, Stored};
use kube::{Client, ResourceExt};

use crate::context::{Context, Stores};
use crate::dependencies::index_keys;
use crate::repository::slim_metadata;
use crate::{shards, wakes};

pub(crate) fn stores(context: &Weak<Context>, client: &Client, freshness: &Freshness) -> Stores {
    let with = (context, client, freshness);
    let owners = |run: &AppRun| run.metadata.owner_references.iter().flatten().map(|owner| owner.uid.clone()).collect();
    let package_and_set = |install: &PackageInstall| {
        let package = install.spec.package_ref.iter().map(|it| &it.ref_name);
        package.chain(install.labels().get(SET_LABEL)).cloned().collect()
    };
    let of_template = |set: &InstallSet| vec![set.spec.template.spec.source_name().to_owned()];
    let ref_name = |package: &Package| vec![package.spec.ref_name.clone()];
    let slim_spec = |it: &mut PackageMetadata| slim_metadata(&mut it.metadata, &std::mem::take(&mut it.spec));
    let apps = Layout {
        index_keys,
        may_be_packed: Box::new(is_settled),
        abridge: asking(context, shards::abridge),
        ..Layout::default()
    };
    let installs =
        Layout { index_keys: package_and_set, may_be_packed: asking(context, is_seldom_read), ..Layout::default() };
    Stores {
        apps: store(with, apps, wakes::app),
        installs: store(with, installs, wakes::install),
        packages: store(with, Layout { index_keys: ref_name, slim: slim_package, ..Layout::default() }, wakes::package),
        package_metadata: store(with, Layout { slim: slim_spec, ..Layout::default() }, wakes::package_metadata),
        repositories: store(with, Layout::default(), wakes::repository),
        notifiers: store(with, Layout::default(), wakes::notifier),
        sets: store(with, Layout { index_keys: of_template, ..Layout::default() }, wakes::set),
        runs: store(
            with,
            Layout { index_keys: owners, slim: slim_run, may_be_packed: Box::new(|_| true), ..Layout::default() },
            wakes::run,
        ),
    }
}

fn store<K: Stored>(
    (context, client, freshness): (&Weak<Context>, &Client, &Freshness),
    layout: Layout<K>,
    on_change: fn(&Context, Option<&K>, Option<&K>),
) -> Arc<Store<K>> {
    let context = context.clone();
    let on_change =
        move |old: Option<&K>, new: Option<&K>| context.upgrade().iter().for_each(|it| on_change(it, old, new));
    Store::new(client.clone(), freshness.clone(), layout, on_change)
}

fn asking<K: 'static, T: Default + 'static>(
    context: &Weak<Context>,
    question: fn(&Context, &K) -> T,
) -> Box<dyn Fn(&K) -> T + Send + Sync> {
    let context = context.clone();
    Box::new(move |object| context.upgrade().map(|context| question(&context, object)).unwrap_or_default())
}

/// A set reads all its installs at each pass, and an App all those of a package that it needs.
fn is_seldom_read(context: &Context, install: &PackageInstall) -> bool {
    let set = || context.sets.get(&Record::of(install).map(|it| Key::new(&it.set.0, &it.set.1))?);
    is_at_rest(install)
        && !install.spec.package_ref.iter().any(|package| context.apps.has_indexed(&package.ref_name))
        && !set().is_some_and(|set| context.settings.shard.holds(&*set))
}

/// Only such an install is packed, so whoever looks for those that wait for something need not decode it.
fn is_at_rest(install: &PackageInstall) -> bool {
    let has_succeeded = install.status.as_ref().is_some_and(|status| {
        status.summary.observed_generation == install.metadata.generation
            && status.summary.phase() == Some(Phase::ReconcileSucceeded)
            && status.version == status.running_version
    });
    has_succeeded && install.metadata.deletion_timestamp.is_none() && !is_held_back(install)
}

/// Only a settled App is packed, so that the graph and the metrics know its state without decoding it.
/// One with needs stays decoded too, as a change to an install reads every App that needs it.
fn is_settled(app: &App) -> bool {
    let is_settled = app.status.as_ref().map(|status| &status.run.summary).is_some_and(|summary| {
        summary.observed_generation == app.metadata.generation
            && summary.phase() == Some(Phase::ReconcileSucceeded)
            && summary.condition(DRIFTED).is_none()
    });
    is_settled && app.metadata.deletion_timestamp.is_none() && index_keys(app).is_empty()
}

fn slim_run(run: &mut AppRun) {
    (run.metadata.labels, run.metadata.annotations, run.spec.sources) = Default::default();
    if let Some(status) = &mut run.status {
        let conditions = std::mem::take(&mut status.conditions);
        // Notifiers tell of a repair in the words of its run.
        let is_repair = run.spec.trigger == Some(Trigger::Drift);
        let description = if is_repair { std::mem::take(&mut status.description) } else { String::new() };
        let result = status.result.filter(|_| is_repair);
        *status = AppRunStatus { conditions, count: status.count, description, result, ..Default::default() };
    }
}

fn slim_package(package: &mut Package) {
    slim_metadata(&mut package.metadata, &package.spec);
    if let Some(schema) = package.spec.values_schema.as_mut().and_then(|schema| schema.open_api_v3.as_mut()) {
        *schema = schema.without_prose();
    }
    package.spec.release_notes = String::new();
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn app(spec: Value) -> Arc<App> {
        let status =
            json!({"conditions": [{"type": "ReconcileSucceeded", "status": "True"}], "render": {"applied": true}});
        Arc::new(serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": spec, "status": status})).unwrap())
    }

    #[test]
    fn only_a_settled_app_may_be_packed() {
        let settled = serde_json::to_value(&*app(json!({}))).unwrap();
        let succeeded = &settled["status"]["conditions"][0];
        for (part, field, value) in [
            ("metadata", "generation", json!(2)),
            ("metadata", "deletionTimestamp", json!("2026-01-01T00:00:00Z")),
            ("status", "conditions", json!([{"type": "ReconcileFailed", "status": "True"}])),
            ("status", "conditions", json!([succeeded, {"type": "Drifted", "status": "True"}])),
        ] {
            let mut unsettled = settled.clone();
            unsettled[part][field] = value;
            assert!(!is_settled(&serde_json::from_value(unsettled.clone()).unwrap()), "{unsettled}");
        }
        assert!(is_settled(&app(json!({}))));
        assert!(!is_settled(&app(json!({"dependsOn": [{"name": "db"}]}))));
    }
}
