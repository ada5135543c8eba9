//! Divides an App's objects between two renders while an upgrade is unfinished, so that a repair never advances it.

use davit_model::app::RepairScope;

use crate::annotations::Role;
use crate::render::Desired;
use crate::state::{Entry, Inventory};

/// Makes a run ignore the objects that are out of `scope`.
pub(super) fn narrow(desired: &mut [Desired], inventory: &Inventory, scope: RepairScope) {
    for object in desired {
        if !covers(scope, inventory.get(&object.key), object.digest) {
            object.notes.role = Role::Ignored;
        }
    }
}

fn covers(scope: RepairScope, entry: Option<&Entry>, digest: u64) -> bool {
    // A run clears the digest of each object that it means to change, and sets the new one once it has.
    let is_untouched = |entry: &Entry| entry.digest == 0 && entry.previous == digest && !entry.leaving;
    match scope {
        RepairScope::All => true,
        RepairScope::Reached => entry.is_some_and(|entry| entry.digest == digest),
        RepairScope::Unreached => entry.is_some_and(|entry| entry.digest == digest || is_untouched(entry)),
    }
}
