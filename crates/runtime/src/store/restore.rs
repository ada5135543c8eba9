//! Tells a restored object from one that has moved on.

use crate::raw::version_of;
use crate::store::Stored;

/// Whether `live` cannot have come after `known`. Versions alone do not tell: a restored cluster counts up again, and
/// can pass the old number before anyone looks.
pub(super) fn went_back<K: Stored>(known: &K, live: &K) -> bool {
    let (before, now) = (known.meta(), live.meta());
    if version_of(live) < version_of(known) {
        return true;
    }
    if before.uid != now.uid || known == live {
        return false;
    }
    let spec = |object: &K| serde_json::to_value(object).ok().and_then(|mut it| Some(it.get_mut("spec")?.take()));
    now.generation < before.generation || (now.generation == before.generation && spec(known) != spec(live))
}

#[cfg(test)]
mod tests {
    use davit_api::App;
    use serde_json::json;

    use super::*;

    fn app(uid: &str, version: u64, generation: i64, account: &str) -> App {
        let metadata = json!({"uid": uid, "resourceVersion": version.to_string(), "generation": generation});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"serviceAccountName": account}})).unwrap()
    }

    #[test]
    fn only_what_cannot_follow_counts_as_a_restore() {
        let known = app("u", 50, 2, "a");
        for later in [known.clone(), app("u", 60, 2, "a"), app("u", 60, 3, "b"), app("successor", 60, 1, "b")] {
            assert!(!went_back(&known, &later), "{later:?}");
        }
        for restored in [app("u", 40, 2, "a"), app("earlier", 40, 9, "a"), app("u", 60, 1, "b"), app("u", 60, 2, "b")] {
            assert!(went_back(&known, &restored), "{restored:?}");
        }
    }
}
