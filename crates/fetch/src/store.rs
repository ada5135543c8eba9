//! The one cache that all sources share, so that one number bounds it.

use std::any::{Any, TypeId};
use std::hash::Hash;
use std::sync::Arc;

use crate::cache::Cache;
use crate::fingerprint;

const BYTES_PER_ENTRY: usize = 512;

/// A key must hold the credentials that the value was read with. Only its SHA-256 is kept.
pub(crate) struct Store(Cache<[u8; 32], Arc<dyn Any + Send + Sync>>);

impl Store {
    pub(crate) fn new(capacity: usize) -> Self {
        Self(Cache::new(capacity))
    }

    pub(crate) fn lookups(&self) -> (u64, u64) {
        self.0.lookups()
    }

    pub(crate) fn get<K: Hash + 'static, V: Clone + 'static>(&self, key: &K) -> Option<V> {
        self.0.get(&slot::<K, V>(key))?.downcast_ref().cloned()
    }

    /// Replaces an earlier value. `size` is roughly the memory that the value holds.
    pub(crate) fn put<K: Hash + 'static, V: Clone + Send + Sync + 'static>(&self, key: &K, value: &V, size: usize) {
        self.0.insert(slot::<K, V>(key), Arc::new(value.clone()), size + BYTES_PER_ENTRY);
    }
}

fn slot<K: Hash + 'static, V: 'static>(key: &K) -> [u8; 32] {
    fingerprint((TypeId::of::<(K, V)>(), key))
}
