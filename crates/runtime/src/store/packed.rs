//! Objects by key. One that has not been used lately is kept as JSON, in a quarter of the room.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::key::Key;
use crate::store::Stored;

/// An object is packed once this many others have been written or unpacked after it.
const RECENT: usize = 256;

#[derive(Clone)]
pub(super) enum Item<K> {
    Decoded(Arc<K>),
    Packed(Arc<[u8]>),
}

impl<K: Stored> Item<K> {
    pub fn open(&self) -> Option<Arc<K>> {
        match self {
            Self::Decoded(object) => Some(object.clone()),
            Self::Packed(json) => serde_json::from_slice(json).ok().map(Arc::new),
        }
    }

    pub fn decoded(&self) -> Option<Arc<K>> {
        match self {
            Self::Decoded(object) => Some(object.clone()),
            Self::Packed(_) => None,
        }
    }

    /// `None` unless it comes back the same, which a float with many digits may not.
    fn packed(object: &K) -> Option<Self> {
        let packed = Self::Packed(serde_json::to_vec(object).ok()?.into());
        (*packed.open()? == *object).then_some(packed)
    }
}

pub(super) struct PackedMap<K> {
    items: BTreeMap<Key, Item<K>>,
    /// Oldest first.
    recent: VecDeque<Key>,
    may_be_packed: fn(&K) -> bool,
}

impl<K: Stored> PackedMap<K> {
    pub fn new(may_be_packed: fn(&K) -> bool) -> Self {
        Self { items: BTreeMap::new(), recent: VecDeque::new(), may_be_packed }
    }

    pub fn items(&self) -> &BTreeMap<Key, Item<K>> {
        &self.items
    }

    /// Leaves it decoded for a while, as one use is followed by others.
    pub fn unpack(&mut self, key: &Key) -> Option<Arc<K>> {
        let item = self.items.get(key)?;
        let object = item.open()?;
        if matches!(item, Item::Packed(_)) {
            self.insert(key, object.clone());
        }
        Some(object)
    }

    pub fn insert(&mut self, key: &Key, object: Arc<K>) {
        self.recent.extend((self.may_be_packed)(&object).then(|| key.clone()));
        self.items.insert(key.clone(), Item::Decoded(object));
        if self.recent.len() > RECENT
            && let Some(oldest) = self.recent.pop_front()
            && let Some(item) = self.items.get_mut(&oldest)
            && let Item::Decoded(object) = item
            && (self.may_be_packed)(object)
            && let Some(packed) = Item::<K>::packed(object)
        {
            *item = packed;
        }
    }

    pub fn remove(&mut self, key: &Key) {
        self.items.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use davit_api::App;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn key(index: usize) -> Key {
        Key::new("team", &index.to_string())
    }

    fn app(spec: Value) -> Arc<App> {
        let status =
            json!({"conditions": [{"type": "ReconcileSucceeded", "status": "True"}], "render": {"applied": true}});
        Arc::new(serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": spec, "status": status})).unwrap())
    }

    fn with_value(value: f64) -> Arc<App> {
        app(json!({"template": [{"ytt": {"valuesFrom": [{"inline": {"ratio": value}}]}}]}))
    }

    fn is_packed(objects: &PackedMap<App>, index: usize) -> bool {
        matches!(objects.items()[&key(index)], Item::Packed(_))
    }

    #[test]
    fn all_but_the_recent_and_those_with_needs_are_packed() {
        let mut objects = PackedMap::<App>::new(|app| app.spec.change.depends_on.is_empty());
        objects.insert(&key(0), app(json!({})));
        objects.insert(&key(0), app(json!({"dependsOn": [{"name": "db"}]})));
        (1..=RECENT + 2).for_each(|index| objects.insert(&key(index), with_value(0.5)));
        assert_eq!([0, 1, 2, 3].map(|index| is_packed(&objects, index)), [false, true, true, false]);
        assert_eq!(objects.unpack(&key(1)), Some(with_value(0.5)));
        assert_eq!([1, 2, 3, 4].map(|index| is_packed(&objects, index)), [false, true, true, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 8, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_gives_back_what_a_plain_map_would(steps in prop::collection::vec((0..4, 0..RECENT * 2, 0.0..1e9), 2000)) {
            let (mut objects, mut plain) = (PackedMap::<App>::new(|app| app.spec.change.depends_on.is_empty()), BTreeMap::new());
            for (action, index, value) in steps {
                match action {
                    0 => {
                        objects.remove(&key(index));
                        plain.remove(&index);
                    }
                    1 => prop_assert_eq!(objects.unpack(&key(index)), plain.get(&index).cloned()),
                    _ => {
                        objects.insert(&key(index), with_value(value));
                        plain.insert(index, with_value(value));
                    }
                }
            }
            prop_assert_eq!(objects.items().len(), plain.len());
        }
    }
}
