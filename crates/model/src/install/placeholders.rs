//! Empty registry Secrets, for secretgen-controller to fill.

use std::collections::BTreeSet;

use davit_api::{Content, FetchStep, LocalRef, Reference};

use crate::names::derived_name;

/// Gives each registry step that names no Secret a placeholder, and returns those.
pub fn assign_placeholders(steps: &mut [FetchStep], owner: &str) -> BTreeSet<Reference> {
    let mut placeholders = BTreeSet::new();
    for (index, step) in steps.iter_mut().enumerate().filter(|(_, it)| it.image.is_some() || it.imgpkg_bundle.is_some())
    {
        if let Some(slot @ None) = step.secret_ref_slot() {
            let name = derived_name(owner, &format!("-fetch-{index}"));
            placeholders.insert(Reference::Secret(name.clone()));
            *slot = Some(LocalRef { name });
        }
    }
    placeholders
}

/// What a placeholder holds until something fills it.
pub fn placeholder() -> Content {
    let data = [(".dockerconfigjson".to_owned(), br#"{"auths":{}}"#.to_vec())].into();
    Content { secret_type: "kubernetes.io/dockerconfigjson".to_owned(), data }
}
