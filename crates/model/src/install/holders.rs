//! Which repositories offer a Package or PackageMetadata, as recorded on the object itself.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ObjectMeta;

/// `<namespace>/<name>` of the repository whose content the object has.
pub const OWNER: &str = "packaging.carvel.dev/package-repository-ref";
/// Comma-separated names of the other repositories that offer it. One of them takes over when the owner lets go.
pub const OTHERS: &str = "davit.dev/also-offered-by";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holders {
    /// `None` if no repository made the object.
    pub owner: Option<String>,
    pub others: BTreeSet<String>,
}

impl Holders {
    pub fn read(metadata: &ObjectMeta) -> Self {
        let get = |key| metadata.annotations.as_ref().and_then(|annotations| annotations.get(key));
        // A copy from another namespace carries the annotation too, and belongs to no repository here.
        let owner = get(OWNER).and_then(|it| it.strip_prefix(metadata.namespace.as_deref()?)?.strip_prefix('/'));
        let others = get(OTHERS).into_iter().flat_map(|names| names.split(',')).filter(|name| !name.is_empty());
        Self { owner: owner.map(Into::into), others: others.map(Into::into).collect() }
    }

    pub fn includes(&self, repository: &str) -> bool {
        self.owner.as_deref() == Some(repository) || self.others.contains(repository)
    }

    /// The annotations to set, or with `None` to remove.
    pub fn annotations(&self, namespace: &str) -> BTreeMap<&'static str, Option<String>> {
        let others = self.others.iter().map(String::as_str).collect::<Vec<_>>().join(",");
        let owner = self.owner.as_ref().map(|owner| format!("{namespace}/{owner}"));
        [(OWNER, owner), (OTHERS, Some(others).filter(|names| !names.is_empty()))].into()
    }
}
