//! Paths inside a tree: relative, separated by `/`, with no `.` or `..`. The root is the empty string.

pub(crate) const MAX_PATH_BYTES: usize = 1024;

/// Resolves `.`, `..` and repeated slashes. A leading slash means the root. `None` if the path leaves the root or
/// could be no file's name.
pub fn clean_path(path: &str) -> Option<String> {
    if path.len() > MAX_PATH_BYTES || path.contains('\0') {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// What every path below `directory` starts with.
pub(crate) fn prefix_of(directory: &str) -> String {
    if directory.is_empty() { String::new() } else { format!("{directory}/") }
}

pub(crate) fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn examples() {
        for (path, clean) in [("./a//b/", Some("a/b")), ("/a/../b", Some("b")), (".", Some("")), ("a/../../b", None)] {
            assert_eq!(clean_path(path).as_deref(), clean, "{path}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_clean_path_has_only_names(path in "[ab./]{0,16}") {
            if let Some(clean) = clean_path(&path) {
                prop_assert!(clean.is_empty() || clean.split('/').all(|part| !["", ".", ".."].contains(&part)));
                prop_assert_eq!(clean_path(&clean), Some(clean));
            }
        }
    }
}
