//! What a shard keeps of the Apps of other shards, and how it gets the rest when one of them moves to it.
//!
//! It keeps what dependencies, Notifiers, pushes and InstallSets read: the spec and the conditions. The rest of a
//! settled App's status and its AppRuns are left out, but never while a worker of this process is there for it.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use davit_api::{App, AppRun, AppStatus, RunStatus, Trigger};
use davit_model::Failure;
use davit_model::notices::Reported;
use davit_runtime::{Key, lock};

use crate::context::Context;
use crate::owned_secrets;

/// The Apps of which an AppRun was left out, each as a hash of its uid.
#[derive(Default)]
pub(crate) struct Gaps {
    hasher: RandomState,
    apps: Mutex<HashSet<u64>>,
}

impl Gaps {
    fn id(&self, app: &App) -> u64 {
        self.hasher.hash_one(&app.metadata.uid)
    }

    pub fn forget(&self, app: &App) {
        lock(&self.apps).remove(&self.id(app));
    }
}

/// Whether it is another shard's, and no worker here is still at it.
pub(crate) fn is_elsewhere(context: &Context, app: &App) -> bool {
    !context.reconciles(app) && !context.app_queue.has_worker(&Key::of(app))
}

/// What is kept of a settled App. `None` stands for all of it.
pub(crate) fn abridge(context: &Context, app: &App) -> Option<App> {
    let is_unused = is_elsewhere(context, app) && !context.install_queue.has_worker(&Key::of(app));
    is_unused.then(|| outline(app))
}

fn outline(app: &App) -> App {
    let outline = |status: &AppStatus| {
        let run = RunStatus { summary: status.run.summary.clone(), ..RunStatus::default() };
        let mut kept = AppStatus { run, ..AppStatus::default() };
        // With no install to speak for it, Notifiers compare these with those of its next status.
        if app.is_subject() {
            (kept.render, kept.last_good_render) = (status.render.clone(), status.last_good_render.clone());
            (kept.pending_plan, kept.rollback) = (status.pending_plan.clone(), status.rollback.clone());
        }
        kept
    };
    App { metadata: app.metadata.clone(), spec: app.spec.clone(), status: app.status.as_ref().map(outline) }
}

/// Whether to store a run that is new here. Notifiers tell of the repairs of every shard.
pub(crate) fn keeps_run(context: &Context, run: &AppRun) -> bool {
    if context.settings.shard.holds_all() || run.spec.trigger == Some(Trigger::Drift) {
        return true;
    }
    let owners = || run.metadata.owner_references.iter().flatten();
    let app = context.apps.get(&Key::new(&Key::of(run).namespace, &run.spec.app_name));
    let Some(app) = app.filter(|app| owners().any(|owner| app.metadata.uid.as_ref() == Some(&owner.uid))) else {
        return true;
    };
    // Under the lock, so that a worker that starts now finds the gap.
    let mut gaps = lock(&context.gaps.apps);
    let is_left_out = is_elsewhere(context, &app);
    gaps.extend(is_left_out.then(|| context.gaps.id(&app)));
    !is_left_out
}

/// For an App's worker: the App, if it is this shard's, with its whole status and with its runs in their store.
pub(crate) async fn own_app(context: &Context, key: &Key) -> Result<Option<Arc<App>>, Failure> {
    let stored = context.apps.get(key).filter(|app| context.reconciles(app));
    if stored.is_none() || context.settings.shard.holds_all() {
        return Ok(stored);
    }
    let Some(app) = context.apps.whole(key).await? else { return Ok(None) };
    if lock(&context.gaps.apps).contains(&context.gaps.id(&app)) {
        let (api, selector) = (context.runs.api(&key.namespace), owned_secrets::selector(&*app));
        let runs = Box::pin(api.list(&selector)).await;
        let runs = runs.map_err(|error| Failure::request(format!("list the AppRuns of {key}"), &error))?;
        runs.into_iter().for_each(|run| drop(context.runs.observed(run)));
        context.gaps.forget(&app);
    }
    Ok(Some(app).filter(|app| context.reconciles(app)))
}

#[cfg(test)]
mod tests {
    use davit_model::dependencies::Standing;
    use serde_json::{Value, json};

    use super::*;

    fn app(owners: Value, source: &str) -> App {
        let status = json!({
            "conditions": [{"type": "ReconcileSucceeded", "status": "True"}],
            "render": {"applied": true, "digest": source, "sources": [source]},
            "deploy": {"stdout": "created"},
        });
        let metadata = json!({"name": "web", "ownerReferences": owners});
        serde_json::from_value(json!({"metadata": metadata, "spec": {}, "status": status})).unwrap()
    }

    #[test]
    fn an_outline_says_the_same_to_dependents_and_notifiers() {
        let (alone, next) = (app(json!([]), "1"), app(json!([]), "2"));
        let owned = app(json!([{"apiVersion": "v", "kind": "PackageInstall", "name": "web", "uid": "u"}]), "1");
        for whole in [&alone, &owned] {
            let kept = outline(whole);
            assert_eq!((Standing::of_app(&kept), kept.facts()), (Standing::Usable, whole.facts()));
            assert_eq!(kept.status.unwrap().run.deploy, None);
        }
        assert_eq!(next.news_since(&outline(&alone)).len(), 1);
        assert_eq!(outline(&owned).status.unwrap().render, None);
    }
}
