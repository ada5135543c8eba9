//! Versions, ranges, and picking the highest version that fits.

mod parse;
mod range;

pub use range::{Range, RangeError};
/// Orders by build metadata too, as Carvel does: `1.0.0` < `1.0.0+b.2` < `1.0.0+b.10`.
pub use semver::Version;

use crate::VersionSelection;

/// Reads a registry or git tag, which may start with `v`.
pub fn parse_tag(tag: &str) -> Option<Version> {
    tag.strip_prefix('v').unwrap_or(tag).parse().ok()
}

/// Reads a Package's version or a chart's. Helm also takes `v1.2` and `2024.01.5`.
pub fn parse_loose(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    match numbers.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?[..] {
        [major] => format!("{major}.0.0{rest}"),
        [major, minor] => format!("{major}.{minor}.0{rest}"),
        [major, minor, patch] => format!("{major}.{minor}.{patch}{rest}"),
        _ => return None,
    }
    .parse()
    .ok()
}

impl VersionSelection {
    /// Whether `version` passes the prerelease filter.
    pub fn admits(&self, version: &Version) -> bool {
        let is_word = |part: &&str| !part.bytes().all(|byte| byte.is_ascii_digit());
        version.pre.is_empty()
            || self.prereleases.as_ref().is_some_and(|allowed| {
                let mut words = version.pre.split('.').filter(is_word);
                allowed.identifiers.is_empty() || words.any(|word| allowed.identifiers.iter().any(|id| id == word))
            })
    }

    /// The highest of `candidates` that passes the prerelease filter and the constraints.
    pub fn highest<T>(
        &self,
        candidates: impl IntoIterator<Item = (Version, T)>,
    ) -> Result<Option<(Version, T)>, RangeError> {
        let range: Range = self.constraints.parse()?;
        Ok(range.highest(candidates.into_iter().filter(|(version, _)| self.admits(version)).collect()))
    }
}
