//! What a store needs of a kind.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait Stored:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Stored for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + PartialEq
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// It is asked under no lock of the store, so it may look into others.
type Question<K, T> = Box<dyn Fn(&K) -> T + Send + Sync>;

/// How a kind is indexed, and how much of it is kept.
pub struct Layout<K> {
    /// The keys for [`super::Store::indexed`].
    pub index_keys: fn(&K) -> Vec<String>,
    /// Drops what is never read.
    pub slim: fn(&mut K),
    /// Whether it may be kept compressed between uses. What is read in bulk had better not be.
    pub may_be_packed: Question<K, bool>,
    /// What to pack in its place, if less will do for now. Only [`super::Store::whole`] is sure to give all of it.
    pub abridge: Question<K, Option<K>>,
}

impl<K: 'static> Default for Layout<K> {
    fn default() -> Self {
        Self {
            index_keys: |_| Vec::new(),
            slim: |_| (),
            may_be_packed: Box::new(|_| false),
            abridge: Box::new(|_| None),
        }
    }
}
