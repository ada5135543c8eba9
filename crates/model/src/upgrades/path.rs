//! The way from the version that runs to a newer one, where not every jump is allowed.

use davit_api::UpgradeStep;
use davit_api::version::{Range, Version};

/// A version above the one that runs.
#[derive(Clone, Debug)]
pub(super) struct Stop<'a> {
    pub version: &'a Version,
    /// Whether the way may end here.
    pub is_wanted: bool,
    /// Whether it may be installed at all. One that may not is still a minor version that cannot be skipped.
    pub is_usable: bool,
    /// The versions that it upgrades from, if not all. A range that cannot be read has none.
    pub upgrades_from: Option<Option<Range>>,
}

/// What a step may not skip.
pub(super) fn line(step: UpgradeStep, version: &Version) -> (u64, u64) {
    match step {
        UpgradeStep::Any => (0, 0),
        UpgradeStep::Major => (version.major, 0),
        UpgradeStep::Minor => (version.major, version.minor),
    }
}

/// The indexes of the stops on the way to the highest wanted one that can be reached, by the highest stop at each turn.
/// `stops` come lowest first, and only those that `is_open` are used. Empty if none can be reached.
pub(super) fn way(
    from: &Version,
    stops: &[Stop<'_>],
    step: UpgradeStep,
    is_open: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let mut lines: Vec<_> = stops.iter().map(|stop| line(step, stop.version)).collect();
    lines.dedup();
    let leads = |from: &Version, to: usize| {
        let Stop { version, is_usable, upgrades_from, .. } = &stops[to];
        let next_line = lines.get(lines.partition_point(|it| *it <= line(step, from)));
        *is_usable
            && next_line.is_none_or(|next| line(step, version) <= *next)
            && upgrades_from.as_ref().is_none_or(|range| range.as_ref().is_some_and(|range| range.accepts(from)))
    };

    let mut reached = Vec::<usize>::new();
    for to in (0..stops.len()).filter(|index| is_open(*index)) {
        if leads(from, to) || reached.iter().rev().any(|via| leads(stops[*via].version, to)) {
            reached.push(to);
        }
    }
    let Some(end) = reached.iter().rposition(|index| stops[*index].is_wanted) else { return Vec::new() };

    // Highest first: the stops from which the end can be reached.
    let mut useful = vec![reached[end]];
    for via in reached[..end].iter().rev() {
        if useful.iter().rev().any(|to| leads(stops[*via].version, *to)) {
            useful.push(*via);
        }
    }
    let next = |from: &Version| useful.iter().copied().find(|to| stops[*to].version > from && leads(from, *to));
    std::iter::successors(next(from), |at| next(stops[*at].version)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Against a search through every subset of the stops.
        #[test]
        fn the_way_breaks_no_rule_and_ends_as_high_as_any(
            drawn in prop::collection::btree_map(
                (1..6_u64, 0..3_u64),
                (prop::bool::weighted(0.7), prop::bool::weighted(0.8), prop::option::weighted(0.3, 0..5_u64)),
                0..8,
            ),
            by_minor: bool,
        ) {
            let versions: Vec<_> = drawn.keys().map(|(minor, patch)| Version::new(1, *minor, *patch)).collect();
            let facts: Vec<_> = drawn.into_values().collect();
            let stops = versions.iter().zip(&facts).map(|(version, (is_wanted, is_usable, least))| {
                let upgrades_from = least.map(|minor| format!(">=1.{minor}.0").parse().ok());
                Stop { version, is_wanted: *is_wanted, is_usable: *is_usable, upgrades_from }
            });
            let is_allowed = |way: &[usize]| {
                let mut minor = 0;
                way.last().is_none_or(|end| facts[*end].0) && way.iter().all(|to| {
                    let from = std::mem::replace(&mut minor, versions[*to].minor);
                    let skips = versions.iter().any(|it| from < it.minor && it.minor < minor);
                    facts[*to].1 && facts[*to].2.is_none_or(|least| from >= least) && !(by_minor && skips)
                })
            };
            let step = if by_minor { UpgradeStep::Minor } else { UpgradeStep::Any };
            let found = way(&Version::new(1, 0, 0), &stops.collect::<Vec<_>>(), step, |_| true);
            let subset = |bits: u32| Vec::from_iter((0..versions.len()).filter(|index| bits >> index & 1 == 1));
            let ends = (0..1 << versions.len()).map(subset).filter(|way| is_allowed(way)).map(|way| way.last().copied());
            prop_assert!(is_allowed(&found) && found.is_sorted(), "{found:?}");
            prop_assert_eq!(found.last().copied(), ends.max().flatten());
        }
    }
}
