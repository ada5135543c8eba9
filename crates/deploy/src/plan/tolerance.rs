//! Spares the fields that people added while that was not yet drift, until their object's manifest changes. No I/O.

use serde_json::Value;

use super::compose::compose;
use super::decide::{Live, is_in_play};
use super::update::Update;
use crate::cluster::Tracker;
use crate::fields::{has_additions, was_applied};
use crate::policy::Policy;
use crate::render::Desired;
use crate::state::{Entry, Inventory};
use crate::{Drift, Error, Mode};

/// Notes such fields in the inventory, the first time that it sees an object which the first release applied.
///
/// An object without any costs no write, so only `tracker` remembers that it had none.
pub(super) fn grant(
    desired: &[Desired],
    lives: &[Live],
    inventory: &mut Inventory,
    tracker: &Tracker,
    policy: &Policy,
) -> Result<(), Error> {
    // A preview can run in a process of its own, which has seen nothing. The controller has made its notes by then.
    if policy.mode == Mode::Preview {
        return Ok(());
    }
    for (desired, live) in desired.iter().zip(lives) {
        let Some(entry) = inventory.get_mut(&desired.key).filter(|entry| entry.tolerated.is_empty()) else { continue };
        if entry.digest != desired.digest || !is_in_play(desired, policy) {
            continue;
        }
        let id = desired.key.id();
        let is_unseen = |live: &&Value| was_applied(live) && has_additions(live) && !tracker.was_untouched(id);
        if let Some(live) = live.found().filter(is_unseen) {
            let body = compose(desired, Some(live), entry, policy)?.body;
            let added = Update::new(desired, &body, live, entry, &[], &Value::Null).carried.added;
            entry.tolerated = added.into_iter().map(|(path, _)| path).collect();
        }
        if entry.tolerated.is_empty() {
            tracker.note_untouched(id);
        }
    }
    Ok(())
}

/// What stays on these grounds.
pub(crate) fn tolerated(inventory: &Inventory) -> Vec<Drift> {
    let drift = |(key, entry): (&crate::ObjectRef, &Entry)| Drift {
        object: key.clone(),
        deleted: false,
        fields: entry.tolerated.clone(),
        managers: vec!["kubectl".into()],
    };
    inventory.iter().filter(|(_, entry)| !entry.tolerated.is_empty() && !entry.leaving).map(drift).collect()
}

pub(crate) fn warning(drift: &Drift) -> String {
    format!("{drift}; that stays until the object's manifest changes")
}
