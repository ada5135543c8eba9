//! Who uses which source. The index is made at the first push, so it costs nothing where none comes.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use davit_api::Phase;
use davit_model::push::{Source, uses};
use davit_model::schedule::Cause;
use davit_runtime::{Key, lock};

use crate::context::Context;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum User {
    App(Key),
    Install(Key),
    Repository(Key),
    Set(Key),
}

/// Each user, and whether its step is pinned.
type Index = HashMap<Source, Vec<(User, bool)>>;

#[derive(Default)]
pub(crate) struct Users {
    index: Mutex<Index>,
    is_current: AtomicBool,
}

impl Users {
    pub fn spec_changed(&self) {
        self.is_current.store(false, Ordering::SeqCst);
    }
}

impl User {
    pub fn wake(&self, context: &Context) {
        match self {
            Self::App(key) => context.app_queue.wake(key, Cause::Resync),
            Self::Install(key) => context.install_queue.wake(key, Cause::Resync),
            Self::Set(key) => context.set_queue.wake(key, Cause::Resync),
            Self::Repository(key) => context.repository_queue.wake(key, Cause::Input),
        }
    }

    fn has_failed(&self, context: &Context) -> bool {
        let phase = match self {
            Self::App(key) => context.apps.unless_packed(key).and_then(|it| it.status.as_ref()?.run.summary.phase()),
            Self::Repository(key) => context.repositories.get(key).and_then(|it| it.status.as_ref()?.summary.phase()),
            Self::Install(_) | Self::Set(_) => None,
        };
        phase == Some(Phase::ReconcileFailed)
    }
}

/// Those to whom a push to one of `sources` can make a difference, in every shard.
pub(super) async fn of(context: &Arc<Context>, sources: &BTreeSet<Source>) -> BTreeSet<User> {
    let (context, sources) = (context.clone(), sources.clone());
    // Reading every App of a large fleet takes too long for the async threads.
    let found = tokio::task::spawn_blocking(move || {
        let mut known = lock(&context.push_users.index);
        if !context.push_users.is_current.swap(true, Ordering::SeqCst) {
            *known = index(&context);
        }
        let users = sources.iter().filter_map(|source| known.get(source)).flatten();
        users
            .filter(|(user, is_pinned)| !is_pinned || user.has_failed(&context))
            .map(|(user, _)| user.clone())
            .collect()
    });
    found.await.unwrap_or_default()
}

fn index(context: &Context) -> Index {
    let mut index = Index::new();
    let mut add = |source, user, is_pinned| index.entry(source).or_default().push((user, is_pinned));
    for app in context.apps.all().filter(|app| !app.spec.paused && !app.spec.canceled) {
        app.spec.fetch.iter().flat_map(uses).for_each(|it| add(it.source, User::App(Key::of(&*app)), it.is_pinned));
    }
    for repository in context.repositories.all().filter(|repository| !repository.spec.paused) {
        let step = repository.spec.fetch.clone().into();
        uses(&step).for_each(|it| add(it.source, User::Repository(Key::of(&*repository)), it.is_pinned));
    }
    for install in context.installs.all().filter(|install| !install.spec.paused && !install.spec.canceled) {
        if let Some(chart) = &install.spec.chart {
            add(Source::chart(&chart.repository, &chart.name), User::Install(Key::of(&*install)), false);
        }
    }
    for set in context.sets.all() {
        if let Some(chart) = &set.spec.template.spec.chart {
            add(Source::chart(&chart.repository, &chart.name), User::Set(Key::of(&*set)), false);
        }
    }
    index
}
