//! Hands each change of a status to the Notifiers that hear of it. It makes no request and never waits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use davit_api::{AppRun, Notifier, Timestamp};
use davit_model::notices::{Facts, Outbox, Reported, repair};
use davit_model::schedule::Cause;
use davit_runtime::{Key, Store, Stored, lock};
use kube::ResourceExt;

use crate::context::Context;

type Shared = Arc<Mutex<Outbox>>;

/// Of the Notifiers that this process serves, each with its uid.
#[derive(Default)]
pub(crate) struct Outboxes(Mutex<HashMap<Key, (Option<String>, Shared)>>);

impl Outboxes {
    pub(super) fn of(&self, notifier: &Notifier) -> Shared {
        let (mut all, key) = (lock(&self.0), Key::of(notifier));
        if all.get(&key).is_some_and(|(uid, _)| *uid != notifier.metadata.uid) {
            all.remove(&key);
        }
        let restore = || (notifier.uid(), Arc::new(Mutex::new(Outbox::restore(notifier))));
        let outbox = all.entry(key).or_insert_with(restore).1.clone();
        lock(&outbox).follow(&notifier.spec);
        outbox
    }

    pub(super) fn forget(&self, key: &Key) {
        lock(&self.0).remove(key);
    }
}

pub(super) fn may_hear_everything(context: &Context, notifier: &Notifier) -> bool {
    notifier.metadata.namespace.as_ref() == Some(&context.settings.pipeline.system_namespace)
}

fn selects<K: Reported>(notifier: &Notifier, resource: &K) -> bool {
    resource.is_subject() && notifier.spec.selector.as_ref().is_none_or(|it| it.matches(resource.labels()))
}

/// Every shard has a copy of every resource, so the shard of a Notifier tells of them all, and no other does.
fn listening(context: &Context, resource: &impl ResourceExt) -> Vec<Arc<Notifier>> {
    if !context.notifier_queue.is_open() || context.notifiers.count() == 0 {
        return Vec::new();
    }
    let (namespace, system) = (resource.namespace().unwrap_or_default(), &context.settings.pipeline.system_namespace);
    let mut found = context.notifiers.in_namespace(&namespace);
    if namespace != *system {
        found.extend(context.notifiers.in_namespace(system).into_iter().filter(|it| it.spec.all_namespaces));
    }
    found.retain(|notifier| context.settings.shard.holds(&**notifier));
    found
}

fn tell(context: &Context, notifier: &Notifier, told: impl FnOnce(&mut Outbox, &Timestamp)) {
    told(&mut lock(&context.outboxes.of(notifier)), &Timestamp::now());
    context.notifier_queue.wake(&Key::of(notifier), Cause::Unblocked);
}

pub(crate) fn changed<K: Reported>(context: &Context, old: Option<&K>, new: Option<&K>) {
    let Some(resource) = new.or(old) else { return };
    for notifier in listening(context, resource) {
        let [old, new] = [old, new].map(|it| it.filter(|it| selects(&notifier, *it)));
        let news = old.zip(new).map(|(old, new)| new.news_since(old)).unwrap_or_default();
        match (old.map(K::facts), new.map(K::facts)) {
            (earlier, facts) if earlier == facts && news.is_empty() => {}
            (earlier, Some(facts)) => {
                tell(context, &notifier, |it, now| it.changed(earlier.as_ref(), &facts, &news, now))
            }
            (earlier, None) => tell(context, &notifier, |it, now| it.forget(&earlier.unwrap_or_default().subject, now)),
        }
    }
}

pub(crate) fn run_changed(context: &Context, old: Option<&AppRun>, run: &AppRun) {
    let Some(news) = repair(old, run) else { return };
    let key = Key::new(&Key::of(run).namespace, &run.spec.app_name);
    for notifier in listening(context, run) {
        let of_install = || context.installs.get(&key).filter(|it| selects(&notifier, &**it)).map(|it| it.facts());
        let of_app = || context.apps.get(&key).filter(|it| selects(&notifier, &**it)).map(|it| it.facts());
        if let Some(facts) = of_install().or_else(of_app) {
            tell(context, &notifier, |outbox, now| outbox.repaired(&facts.subject, &news, now));
        }
    }
}

/// What holds now for each resource that `notifier` hears of.
pub(super) fn in_view(context: &Context, notifier: &Notifier) -> Vec<Facts> {
    fn facts<K: Stored + Reported>(store: &Store<K>, notifier: &Notifier, everywhere: bool) -> Vec<Facts> {
        let read = |resource: Arc<K>| selects(notifier, &*resource).then(|| resource.facts());
        match everywhere {
            true => store.all().filter_map(read).collect(),
            false => store.in_namespace(&Key::of(notifier).namespace).into_iter().filter_map(read).collect(),
        }
    }
    let everywhere = notifier.spec.all_namespaces && may_hear_everything(context, notifier);
    let mut all = facts(&context.installs, notifier, everywhere);
    all.extend(facts(&context.apps, notifier, everywhere));
    all.extend(facts(&context.repositories, notifier, everywhere));
    all.extend(facts(&context.sets, notifier, everywhere));
    all
}
