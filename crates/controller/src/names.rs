//! Keys and names of objects.

use std::fmt;

use kube::Resource;

const MAX_NAME: usize = 253;

/// Identifies a namespaced object of a known kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(object: &impl Resource) -> Self {
        let meta = object.meta();
        Self::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }

    pub fn app_id(&self) -> davit_deploy::AppId {
        davit_deploy::AppId { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Whether `name` could name a Secret, ConfigMap or account. The client puts names into URLs unescaped.
pub(crate) fn is_object_name(name: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |part: &str| {
        part.starts_with(is_edge) && part.ends_with(is_edge) && part.chars().all(|c| is_edge(c) || c == '-')
    };
    name.len() <= MAX_NAME && name.split('.').all(is_label)
}

/// `owner` plus `suffix`. A name that would be too long is shortened, and stays unique.
pub(crate) fn derived_name(owner: &str, suffix: &str) -> String {
    if owner.len() + suffix.len() <= MAX_NAME {
        return format!("{owner}{suffix}");
    }
    let hash = &crate::digest(&owner)[..10];
    let kept = &owner[..owner.floor_char_boundary(MAX_NAME - suffix.len() - hash.len())];
    format!("{kept}{hash}{suffix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_reach_another_url() {
        assert!(is_object_name("web.example-1"));
        for name in ["", "..", "../other/secrets/x", "a/token", "a?watch=1", "a%2f", "A", "a b", "-a", "a..b"] {
            assert!(!is_object_name(name), "{name}");
        }
    }

    #[test]
    fn long_owners_get_valid_and_distinct_names() {
        assert_eq!(derived_name("web", "-fetch-0"), "web-fetch-0");
        let [first, second] = ["a", "b"].map(|end| derived_name(&format!("{}{end}", "x.".repeat(126)), "-fetch-0"));
        assert!(is_object_name(&first) && is_object_name(&second));
        assert_ne!(first, second);
    }
}
