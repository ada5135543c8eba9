//! Which Secrets hold each App's renders and values, as the watch on all Secrets tells by their names.
//!
//! That spares each App a list after a restart, to find out whether a crash left one behind or someone deleted one.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use davit_api::App;
use davit_runtime::{Key, lock};
use kube::ResourceExt;
use kube::runtime::watcher::Event;

/// These stand in a name before the start of the App's uid.
pub(crate) const RENDER: &str = "render";
pub(crate) const REVISION: &str = "revision";
const UID_PREFIX: usize = 8;

/// Hashes of the owner and of the name, for each Secret.
type Names = BTreeSet<(u64, u64)>;

#[derive(Default)]
pub(crate) struct StoredSecrets(Mutex<State>);

#[derive(Default)]
struct State {
    names: Names,
    /// What the list under way has shown.
    listed: Names,
}

/// With the uid in it, a name is nobody else's, not even that of an earlier App of the same name.
pub(crate) fn marker(kind: &str, app: &App) -> String {
    format!("-{kind}-{}-", app.uid().unwrap_or_default().chars().take(UID_PREFIX).collect::<String>())
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn entry(Key { namespace, name }: &Key) -> Option<(u64, u64)> {
    let mut parts = name.rsplit('-').skip(1);
    let (uid, kind) = (parts.next()?, parts.next()?);
    ([RENDER, REVISION].contains(&kind) && uid.len() == UID_PREFIX).then(|| (hash((&**namespace, uid)), hash(&**name)))
}

impl StoredSecrets {
    pub fn observed(&self, event: &Event<impl kube::Resource>) {
        let State { names, listed } = &mut *lock(&self.0);
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(secret) => listed.extend(entry(&Key::of(secret))),
            Event::InitDone => *names = std::mem::take(listed),
            Event::Apply(secret) => names.extend(entry(&Key::of(secret))),
            Event::Delete(secret) => entry(&Key::of(secret)).iter().for_each(|entry| _ = names.remove(entry)),
        }
    }

    /// Whether the App with this uid has these Secrets, and no others.
    pub fn are_exactly<'a>(&self, namespace: &str, uid: &str, names: impl Iterator<Item = &'a str>) -> bool {
        let owner = hash((namespace, uid.get(..UID_PREFIX).unwrap_or(uid)));
        let expected: Names = names.map(|name| (owner, hash(name))).collect();
        lock(&self.0).names.range((owner, 0)..=(owner, u64::MAX)).eq(&expected)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use kube::api::ObjectMeta;

    use super::*;

    fn secret(namespace: &str, name: &str) -> Secret {
        let metadata = ObjectMeta { namespace: Some(namespace.into()), name: Some(name.into()), ..Default::default() };
        Secret { metadata, ..Secret::default() }
    }

    #[test]
    fn a_stray_or_missing_secret_shows_and_nobody_elses_does() {
        let (all, own) = (StoredSecrets::default(), ["my-web-render-0123abcd-a0", "my-web-revision-0123abcd-5f0"]);
        let is_in_order = || all.are_exactly("team", "0123abcd-77", own.into_iter().chain([own[1]]));
        let others = [("other", own[0]), ("team", "db-render-9999abcd-a0"), ("team", "my-web-00001-output-0123abcd")];
        for (namespace, name) in own.map(|name| ("team", name)).into_iter().chain(others) {
            all.observed(&Event::Apply(secret(namespace, name)));
        }
        assert!(is_in_order());
        all.observed(&Event::Apply(secret("team", "my-web-render-0123abcd-b0")));
        assert!(!is_in_order());
        all.observed(&Event::Delete(secret("team", "my-web-render-0123abcd-b0")));
        assert!(is_in_order());
        for event in [Event::Init, Event::InitApply(secret("team", own[0])), Event::InitDone] {
            all.observed(&event);
        }
        assert!(!is_in_order());
    }
}
