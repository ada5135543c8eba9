//! Names of objects.

use crate::digest::digest;

const MAX_NAME: usize = 253;

/// Whether `name` could name a Secret, ConfigMap or account. The client puts names into URLs unescaped.
pub fn is_object_name(name: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |part: &str| {
        part.starts_with(is_edge) && part.ends_with(is_edge) && part.chars().all(|c| is_edge(c) || c == '-')
    };
    name.len() <= MAX_NAME && name.split('.').all(is_label)
}

/// `owner` plus `suffix`. A name that would be too long is shortened, and stays unique.
pub fn derived_name(owner: &str, suffix: &str) -> String {
    if owner.len() + suffix.len() <= MAX_NAME {
        return format!("{owner}{suffix}");
    }
    let hash = &digest(&owner)[..10];
    let kept = &owner[..owner.floor_char_boundary(MAX_NAME - suffix.len() - hash.len())];
    format!("{kept}{hash}{suffix}")
}

/// `name` if an object may have it. Otherwise, as with a `+` in a version, a valid name that no other name gets.
pub fn storable_name(name: &str) -> String {
    if is_object_name(name) {
        return name.to_owned();
    }
    let plain = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let parts =
        plain[..plain.len().min(240)].split('.').map(|part| part.trim_matches('-')).filter(|part| !part.is_empty());
    format!("{}-{}", parts.collect::<Vec<_>>().join("."), &digest(&name)[..8]).trim_start_matches('-').to_owned()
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
