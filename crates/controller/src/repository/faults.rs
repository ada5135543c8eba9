//! What a repository offers and cannot sync, and which objects must stay because of it. Pure.

use std::collections::{BTreeMap, BTreeSet};

use davit_model::Failure;

use super::claim::{Claim, Id, Kind};

const LISTED: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fault {
    /// Its message starts with the file.
    pub failure: Failure,
    /// The object that was meant, as far as that can be told.
    pub id: Option<Id>,
    pub ref_name: String,
}

impl Fault {
    pub fn unreadable(failure: Failure) -> Self {
        Self { failure, id: None, ref_name: String::new() }
    }
}

/// The objects that a bad document may stand for. The repository keeps them, though it no longer offers them.
#[derive(Default)]
pub(super) struct Spared<'a> {
    everything: bool,
    ids: BTreeSet<&'a Id>,
    packages: BTreeSet<(Kind, &'a str)>,
}

impl<'a> Spared<'a> {
    pub fn new(faults: impl IntoIterator<Item = &'a Fault>, present: &BTreeMap<Id, Claim>) -> Self {
        let mut spared = Self::default();
        let known: BTreeSet<_> = present.values().map(|claim| claim.ref_name.as_str()).collect();
        for Fault { id, ref_name, .. } in faults {
            match id {
                Some(id) if present.contains_key(id) => _ = spared.ids.insert(id),
                // The mistake may be in its version.
                Some((kind, _)) if known.contains(ref_name.as_str()) => {
                    spared.packages.insert((*kind, ref_name));
                }
                _ => spared.everything = true,
            }
        }
        spared
    }

    pub fn covers(&self, id: &Id, claim: &Claim) -> bool {
        self.everything || self.ids.contains(id) || self.packages.contains(&(id.0, claim.ref_name.as_str()))
    }
}

/// The first fault on the first line, and a line for each of the others.
pub(super) fn summary(faults: &[Fault]) -> Result<(), Failure> {
    let Some((Fault { failure: first, .. }, rest)) = faults.split_first() else { return Ok(()) };
    let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
    let mut lines = vec![format!("{}{more}", first.cause())];
    lines.extend(first.message.lines().skip(1).map(str::to_owned));
    lines.extend(rest.iter().take(LISTED).map(|fault| fault.failure.cause().to_owned()));
    lines.push("The rest of the repository is synced.".to_owned());
    Err(Failure::new(first.reason, lines.join("\n")))
}
