//! When davit first saw the content of each version. The times are kept in the status, so they outlast a restart.

use std::collections::BTreeMap;

use davit_api::Sighting;
use davit_api::version::{Version, parse_loose};
use jiff::{SignedDuration, Timestamp};

use super::choice::Position;
use crate::install::{Candidate, Catalog};

/// Keeps a status small enough to store. A version that is further down is never old enough.
const MOST: usize = 1000;
const DIGEST_LENGTH: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sightings {
    latest: BTreeMap<Version, Sighting>,
    /// The accepted content of a deployed version, while other content waits under it. The status lists it first.
    replaced: BTreeMap<Version, Sighting>,
}

impl Sightings {
    pub fn read(stored: &[Sighting]) -> Self {
        let mut sightings = Self::default();
        for (version, sighting) in stored.iter().filter_map(|it| Some((parse_loose(&it.version)?, it.clone()))) {
            if let Some(earlier) = sightings.latest.insert(version.clone(), sighting) {
                sightings.replaced.insert(version, earlier);
            }
        }
        sightings
    }

    pub fn into_status(self) -> Vec<Sighting> {
        self.replaced.into_values().chain(self.latest.into_values()).collect()
    }

    /// Takes in the versions from `floor` up, and forgets the others.
    pub(super) fn update(&mut self, catalog: &Catalog, position: &Position, floor: &Version, now: Timestamp) {
        let mut before = std::mem::take(&mut self.latest);
        let relevant = catalog.candidates().rev().take_while(|it| it.version >= *floor).take(MOST);
        let own = position.versions().filter_map(|version| catalog.get(version));
        for candidate in relevant.chain(own) {
            // The App is written before the status, so it may hold a young version whose sighting was never stored.
            let is_deployed = position.deployed().any(|version| *version == candidate.version);
            let entry = self.latest.entry(candidate.version.clone());
            entry.or_insert_with(|| {
                let earlier = before.remove(&candidate.version);
                if let Some(accepted) = earlier.as_ref().filter(|it| is_deployed && it.first_seen.is_none()) {
                    self.replaced.insert(candidate.version.clone(), accepted.clone());
                }
                let sighting = sight(candidate, earlier, is_deployed, now);
                // An author who takes an edit back offers nothing new.
                self.replaced
                    .get(&candidate.version)
                    .filter(|it| it.digest == sighting.digest)
                    .cloned()
                    .unwrap_or(sighting)
            });
        }
        // Otherwise other content could take the place of what runs, by being deleted and published again.
        before.retain(|version, _| catalog.is_partial || position.versions().any(|own| own == version));
        self.latest.extend(before);
        self.replaced.retain(|version, _| self.latest.get(version).is_some_and(|it| it.first_seen.is_some()));
    }

    pub(super) fn eligible_at(&self, version: &Version, minimum_age: SignedDuration) -> Timestamp {
        match self.latest.get(version).map(|sighting| &sighting.first_seen) {
            _ if minimum_age.is_zero() => Timestamp::MIN,
            Some(None) => Timestamp::MIN,
            Some(Some(seen)) => seen.get().checked_add(minimum_age).unwrap_or(Timestamp::MAX),
            None => Timestamp::MAX,
        }
    }

    /// The App gets this content, so it has nothing left to wait for, even if the minimum age is raised.
    pub(super) fn accept(&mut self, version: &Version) {
        self.latest.get_mut(version).into_iter().for_each(|sighting| sighting.first_seen = None);
        self.replaced.remove(version);
    }
}

fn sight(candidate: &Candidate, before: Option<Sighting>, is_deployed: bool, now: Timestamp) -> Sighting {
    let digest: String = candidate.digest().trim_start_matches("sha256:").chars().take(DIGEST_LENGTH).collect();
    // The API server stamps a Package, and counts each edit of it. `releasedAt` is only the author's word.
    let unedited = candidate.package().map(|it| &it.metadata).filter(|meta| meta.generation == Some(1));
    let seen = unedited.and_then(|meta| meta.creation_timestamp.as_ref()).map_or(now, |created| created.0);
    let first_seen = match before {
        // A registry's tag has no digest until it is asked for.
        Some(before) if before.digest == digest || digest.is_empty() => return before,
        Some(before) if is_deployed && before.digest.is_empty() => before.first_seen,
        None if is_deployed => None,
        _ => Some(seen.into()),
    };
    Sighting { version: candidate.published.clone(), digest, first_seen }
}
