//! Typos among the keys that a schema permits only because it does not forbid them. Few schemas forbid any.

use std::collections::HashSet;

use davit_yaml::Value;

use super::path::{describe, find, nearest, shown};
use super::walk::Problem;
use super::{Segment, VALUES_TAG};

/// Each is compared with many keys.
const MAX_TRIED: usize = 200;

/// A `place` is the address of an entry in the consumer's values.
#[derive(Default)]
pub(super) struct Slips {
    /// One part of a schema may name what another does not.
    declared: HashSet<usize>,
    tried: usize,
    suspects: Vec<Suspect>,
}

struct Suspect {
    place: usize,
    path: Vec<Segment>,
    meant: String,
    edits: usize,
}

impl Slips {
    pub(super) fn note_declared(&mut self, place: usize) {
        self.declared.insert(place);
    }

    /// `unused` are the keys that the schema names there and the consumer has not set.
    pub(super) fn note_undeclared<'a>(
        &mut self,
        place: usize,
        path: &[Segment],
        key: &str,
        unused: impl Iterator<Item = &'a str>,
    ) {
        if self.tried == MAX_TRIED {
            return;
        }
        let mut unused = unused.peekable();
        self.tried += usize::from(unused.peek().is_some());
        if let Some((edits, meant)) = nearest(key, unused) {
            self.suspects.push(Suspect { place, path: path.to_vec(), meant: shown(meant).to_owned(), edits });
        }
    }

    /// A problem for each key one edit from its like, and a hint for those further off, such as `maxSize` from
    /// `minSize`. A key that is in the package's `own` values is no slip.
    pub(super) fn judge(self, own: &Value) -> (Vec<Problem>, Vec<String>) {
        let (mut problems, mut hints) = (Vec::new(), Vec::new());
        for Suspect { place, path, meant, edits } in self.suspects {
            if self.declared.contains(&place) || find(own, &path).is_some() {
                continue;
            }
            if edits <= 1 {
                problems.push(format!("{}: {}", describe(&path), unknown_key(&meant)).into());
            } else {
                hints.push(format!("{VALUES_TAG}{} is not in the schema; did you mean {meant}?", describe(&path)));
            }
        }
        (problems, hints)
    }
}

pub(super) fn unknown_key(meant: &str) -> String {
    format!("unknown key; did you mean {}?", shown(meant))
}
