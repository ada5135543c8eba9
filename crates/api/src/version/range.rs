//! What a version range matches.

use std::ops::Bound;
use std::ops::RangeBounds;

use semver::{BuildMetadata, Version};

/// Alternatives, each of which is a list of tests that must all pass.
#[derive(Clone, Debug, PartialEq)]
pub struct Range(pub(super) Vec<Vec<Test>>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("Invalid version constraints {constraints:?}: {problem}")]
pub struct RangeError {
    pub(super) constraints: String,
    pub(super) problem: String,
}

pub(super) type Span = (Bound<Version>, Bound<Version>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Test {
    Exactly(Version),
    Within(Span),
    Outside(Span),
}

impl Range {
    pub fn matches(&self, version: &Version) -> bool {
        self.matches_among(version, &|_| true)
    }

    /// Like [`Self::matches`], and a version with no build metadata also stands for its builds.
    pub fn accepts(&self, version: &Version) -> bool {
        self.matches_among(version, &|_| false)
    }

    /// The highest match. A version with no build metadata also stands for its builds, unless it is on offer itself.
    pub fn highest<T>(&self, mut candidates: Vec<(Version, T)>) -> Option<(Version, T)> {
        candidates.sort_by(|(a, _), (b, _)| a.cmp(b));
        let on_offer = |wanted: &Version| candidates.binary_search_by(|(version, _)| version.cmp(wanted)).is_ok();
        let index = candidates.iter().rposition(|(version, _)| self.matches_among(version, &on_offer))?;
        Some(candidates.swap_remove(index))
    }

    fn matches_among(&self, version: &Version, on_offer: &dyn Fn(&Version) -> bool) -> bool {
        let passes = |test: &Test| match test {
            Test::Exactly(wanted) => {
                version == wanted
                    || (*wanted == Version { build: BuildMetadata::EMPTY, ..version.clone() } && !on_offer(wanted))
            }
            Test::Within(span) => span.contains(version),
            Test::Outside(span) => !span.contains(version),
        };
        self.0.iter().any(|tests| tests.iter().all(passes))
    }
}
