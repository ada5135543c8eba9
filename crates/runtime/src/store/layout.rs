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

/// How a kind is indexed, and how much of it is kept.
pub struct Layout<K> {
    /// The keys for [`super::Store::indexed`].
    pub index_keys: fn(&K) -> Vec<String>,
    /// Drops what is never read.
    pub slim: fn(&mut K),
    /// Whether it may be kept as JSON between uses. What is read in bulk had better not be.
    pub may_be_packed: fn(&K) -> bool,
}

impl<K> Default for Layout<K> {
    fn default() -> Self {
        Self { index_keys: |_| Vec::new(), slim: |_| (), may_be_packed: |_| false }
    }
}
