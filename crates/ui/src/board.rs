//! What the watches have told, and whether it is current.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use davit_client::{Entry, EntryKind, News};

const KINDS: [EntryKind; 4] = [EntryKind::Install, EntryKind::App, EntryKind::Repository, EntryKind::InstallSet];
/// Longer than a probe can take, so this passes only while the machine sleeps.
const MAX_SILENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Connecting,
    Live,
    Lost(String),
    Refused(String),
}

#[derive(Default)]
pub(crate) struct Board {
    namespaces: BTreeMap<String, Namespace>,
    /// Counts changes. A page is current while nothing that it watches has a later one.
    pub revision: u64,
    /// The last change that concerned every namespace.
    listed_at: u64,
    /// Whether the user may list a kind in a namespace, or with `None` in the whole cluster.
    allowed: BTreeMap<(EntryKind, Option<String>), bool>,
    /// The scopes that have been listed, or refused, since the connection was last lost.
    current: BTreeSet<(EntryKind, Option<String>)>,
    failure: Option<Link>,
    /// By the wall clock, since the monotonic one stands still during sleep.
    heard_at: Option<SystemTime>,
    pub user: String,
}

#[derive(Default)]
struct Namespace {
    entries: BTreeMap<(String, EntryKind), Entry>,
    changed_at: u64,
}

impl Board {
    pub fn link(&self) -> Link {
        let is_recent = self.heard_at.is_some_and(|at| at.elapsed().unwrap_or_default() < MAX_SILENCE);
        self.failure.clone().unwrap_or(if is_recent { Link::Live } else { Link::Connecting })
    }

    pub fn fail(&mut self, failure: Link) {
        self.failure = Some(failure);
        self.current.clear();
    }

    pub fn sees_whole_cluster(&self) -> bool {
        KINDS.iter().all(|kind| self.may_list(*kind, None) == Some(true))
    }

    /// `None` until the cluster has answered.
    pub fn may_list(&self, kind: EntryKind, namespace: Option<&str>) -> Option<bool> {
        match self.allowed.get(&(kind, None))? {
            true => Some(true),
            false => self.allowed.get(&(kind, namespace.map(Into::into))).copied(),
        }
    }

    /// The namespaces in which installs or Apps are followed one by one.
    pub fn listed_namespaces(&self) -> BTreeSet<&str> {
        let allowed = self.allowed.iter().filter(|((kind, _), allowed)| **allowed && *kind <= EntryKind::App);
        allowed.filter_map(|((_, scope), _)| scope.as_deref()).collect()
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.namespaces.keys().map(String::as_str).chain(self.listed_namespaces()).collect()
    }

    /// In one namespace, or in any.
    pub fn has_changed(&self, namespace: Option<&str>, since: u64) -> bool {
        let changed_at = |name| self.namespaces.get(name).map_or(0, |it| it.changed_at).max(self.listed_at);
        namespace.map_or(self.revision, changed_at) > since
    }

    /// By namespace and name. An install stands for its App.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let mut previous: Option<&Entry> = None;
        self.namespaces.values().flat_map(|it| it.entries.values()).filter(move |entry| {
            let is_its_install =
                |it: &Entry| it.kind == EntryKind::Install && it.name == entry.name && it.namespace == entry.namespace;
            let follows_install = previous.replace(*entry).is_some_and(is_its_install);
            !(follows_install && entry.kind == EntryKind::App)
        })
    }

    pub fn hear(&mut self, news: News) {
        match news {
            News::Alive => self.heard_at = Some(SystemTime::now()),
            News::Listed { kind, scope, entries } => {
                self.replace(kind, scope, true);
                entries.into_iter().for_each(|entry| self.insert(entry));
                self.listed_at = self.revision;
            }
            News::Forbidden { kind, scope } => self.replace(kind, scope, false),
            News::Changed(entry) => self.insert(entry),
            News::Deleted(entry) => {
                self.revision += 1;
                if let Some(namespace) = self.namespaces.get_mut(&entry.namespace) {
                    namespace.entries.remove(&(entry.name, entry.kind));
                    namespace.changed_at = self.revision;
                    if namespace.entries.is_empty() {
                        self.namespaces.remove(&entry.namespace);
                        self.listed_at = self.revision;
                    }
                }
            }
        }
        if self.failure.is_some() && self.is_current() {
            self.failure = None;
        }
    }

    /// A refusal in the whole cluster is followed by a list of each namespace, and those count too.
    fn is_current(&self) -> bool {
        KINDS.iter().all(|kind| self.current.contains(&(*kind, None)))
            && self.allowed.keys().all(|scope| self.current.contains(scope))
    }

    /// Drops all that the namespaces which are no longer watched had.
    pub fn keep_only(&mut self, watched: &BTreeSet<String>) {
        let dropped = self.allowed.keys().filter(|(kind, scope)| {
            let is_watched = scope.as_ref().is_none_or(|it| watched.contains(it));
            !is_watched && self.may_list(*kind, None) == Some(false)
        });
        for (kind, scope) in Vec::from_iter(dropped.cloned()) {
            self.replace(kind, scope.clone(), false);
            self.current.remove(&(kind, scope.clone()));
            self.allowed.remove(&(kind, scope));
        }
    }

    fn insert(&mut self, entry: Entry) {
        self.revision += 1;
        let namespace = self.namespaces.entry(entry.namespace.clone()).or_default();
        namespace.changed_at = self.revision;
        namespace.entries.insert((entry.name.clone(), entry.kind), entry);
    }

    /// Empties a scope.
    fn replace(&mut self, kind: EntryKind, scope: Option<String>, is_allowed: bool) {
        self.current.insert((kind, scope.clone()));
        if self.allowed.insert((kind, scope.clone()), is_allowed) == Some(false) && !is_allowed {
            return;
        }
        if scope.is_none() {
            self.allowed.retain(|(other, scope), _| *other != kind || scope.is_none());
        }
        self.namespaces.retain(|name, namespace| {
            if scope.as_ref().is_none_or(|scope| scope == name) {
                namespace.entries.retain(|(_, other), _| *other != kind);
            }
            !namespace.entries.is_empty()
        });
        self.revision += 1;
        self.listed_at = self.revision;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(kind: EntryKind, namespace: &str) -> Entry {
        Entry { kind, namespace: namespace.into(), name: "web".into(), ..Entry::default() }
    }

    fn list(board: &mut Board, kind: EntryKind, namespaces: &[&str]) {
        board.hear(News::Listed { kind, scope: None, entries: namespaces.iter().map(|it| entry(kind, it)).collect() });
    }

    #[test]
    fn a_lost_link_is_live_again_only_once_every_kind_is_listed_anew() {
        let mut board = Board::default();
        KINDS.into_iter().for_each(|kind| list(&mut board, kind, &["a"]));
        board.fail(Link::Lost("down".into()));
        board.hear(News::Alive);
        for kind in KINDS {
            assert_eq!(board.link(), Link::Lost("down".into()));
            list(&mut board, kind, &[]);
        }
        assert_eq!((board.link(), board.entries().count()), (Link::Live, 0));
        board.heard_at = Some(SystemTime::now() - MAX_SILENCE * 2);
        assert_eq!(board.link(), Link::Connecting);
    }

    #[test]
    fn a_lost_link_is_live_again_only_once_every_namespace_is_listed_anew() {
        let mut board = Board::default();
        let list_in = |board: &mut Board, namespace: &str| {
            for kind in KINDS {
                board.hear(News::Forbidden { kind, scope: None });
                board.hear(News::Listed { kind, scope: Some(namespace.into()), entries: vec![entry(kind, namespace)] });
            }
        };
        list_in(&mut board, "a");
        list_in(&mut board, "b");
        board.fail(Link::Lost("down".into()));
        board.hear(News::Alive);
        list_in(&mut board, "a");
        assert_eq!(board.link(), Link::Lost("down".into()));
        list_in(&mut board, "b");
        assert_eq!(board.link(), Link::Live);
    }

    #[test]
    fn an_install_hides_only_its_own_app_and_a_change_concerns_only_its_namespace() {
        let mut board = Board::default();
        list(&mut board, EntryKind::Install, &["a"]);
        list(&mut board, EntryKind::App, &["a", "b"]);
        assert!(board.entries().eq(&[entry(EntryKind::Install, "a"), entry(EntryKind::App, "b")]));
        let since = board.revision;
        board.hear(News::Deleted(entry(EntryKind::Install, "a")));
        assert_eq!([Some("a"), Some("b"), None].map(|it| board.has_changed(it, since)), [true, false, true]);
        board.hear(News::Forbidden { kind: EntryKind::App, scope: None });
        assert_eq!(board.entries().count(), 0);
    }
}
