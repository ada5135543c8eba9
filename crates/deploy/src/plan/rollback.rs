//! Where a rollback decides otherwise than a sync. No I/O.

use std::collections::HashSet;

use serde_json::Value;

use super::step::{Disposal, Removal};
use crate::annotations::is_kept;
use crate::object::Object;
use crate::state::{Arrival, Inventory};
use crate::{ObjectRef, names};

/// Whether deleting `live` could take data along that no render brings back.
pub(crate) fn holds_data(live: &Value) -> bool {
    [names::CLAIM, names::NAMESPACE, names::CRD].into_iter().any(|kind| live.is(kind))
        || live.is(names::VOLUME) && live["spec"]["claimRef"].is_object()
        || is_kept(live)
}

/// Turns the deletions that could lose something into releases. `named` holds what the good render mentions.
pub(super) fn spare(removals: &mut [Removal], inventory: &Inventory, named: &HashSet<&ObjectRef>) {
    for removal in removals {
        let found = &removal.found;
        let may_be_adopted = match inventory.arrival(&found.key) {
            Some(Arrival::Adopted) => true,
            Some(Arrival::Forgotten) => !found.live.has_annotation(names::VERSIONED),
            Some(Arrival::Created) | None => false,
        };
        if holds_data(&found.live) {
            removal.orphan("a rollback deletes nothing that may hold data");
        } else if may_be_adopted || named.contains(&found.key) {
            removal.orphan("it may have been there before the failed upgrade");
        }
    }
}

/// An admission rule of the bad version could refuse the very writes that undo it.
pub(super) fn goes_first(removal: &Removal) -> bool {
    let admits = names::WEBHOOKS.iter().chain(&names::POLICY_BINDINGS).any(|kind| removal.found.key.is(*kind));
    admits && removal.disposal == Disposal::Delete
}
