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
pub struct Sightings(BTreeMap<Version, Sighting>);

impl Sightings {
    pub fn read(stored: &[Sighting]) -> Self {
        Self(stored.iter().filter_map(|it| Some((parse_loose(&it.version)?, it.clone()))).collect())
    }

    pub fn into_status(self) -> Vec<Sighting> {
        self.0.into_values().collect()
    }

    /// Takes in the versions from `floor` up, and forgets the others.
    pub(super) fn update(&mut self, catalog: &Catalog, position: &Position, floor: &Version, now: Timestamp) {
        let mut before = std::mem::take(&mut self.0);
        let relevant = catalog.candidates().rev().take_while(|it| it.version >= *floor).take(MOST);
        let own = position.versions().filter_map(|version| catalog.get(version));
        for candidate in relevant.chain(own) {
            // The App is written before the status, so it may hold a young version whose sighting was never stored.
            let is_deployed = position.deployed().any(|version| *version == candidate.version);
            let entry = self.0.entry(candidate.version.clone());
            entry.or_insert_with(|| sight(candidate, before.remove(&candidate.version), is_deployed, now));
        }
        // Otherwise other content could take the place of what runs, by being deleted and published again.
        before.retain(|version, _| catalog.is_partial || position.versions().any(|own| own == version));
        self.0.extend(before);
    }

    pub(super) fn eligible_at(&self, version: &Version, minimum_age: SignedDuration) -> Timestamp {
        match self.0.get(version).map(|sighting| &sighting.first_seen) {
            _ if minimum_age.is_zero() => Timestamp::MIN,
            Some(None) => Timestamp::MIN,
            Some(Some(seen)) => seen.get().checked_add(minimum_age).unwrap_or(Timestamp::MAX),
            None => Timestamp::MAX,
        }
    }

    /// The App gets this content, so it has nothing left to wait for, even if the minimum age is raised.
    pub(super) fn accept(&mut self, version: &Version) {
        self.0.get_mut(version).into_iter().for_each(|sighting| sighting.first_seen = None);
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
        None if is_deployed => None,
        _ => Some(seen.into()),
    };
    Sighting { version: candidate.published.clone(), digest, first_seen }
}
