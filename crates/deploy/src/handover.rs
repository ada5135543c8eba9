//! The mark with which an object passes from one App to another without being deleted. No I/O.
//!
//! An App waits for its child Apps before it prunes, so it first marks what it is about to prune, and any App may take
//! a marked object. The mark stays until the former owner's change has succeeded. Until then the new owner never
//! deletes the object, and the former one can take it back.

use serde_json::{Value, json};

use crate::object::Object;
use crate::policy::Policy;
use crate::render::Desired;
use crate::{Mode, ObjectRef, names};

/// Follows the owner's label where its parent made the mark. Such an owner knows of no change, and must not undo it.
const BY_PARENT: &str = "/by-parent";

/// The label of the App that the object is leaving, or has left.
pub(crate) fn former_owner(live: &Value) -> Option<&str> {
    live.annotation(names::LEAVING).map(|mark| mark.strip_suffix(BY_PARENT).unwrap_or(mark))
}

/// Whether the object has a new owner, by a change that may still be undone.
pub(crate) fn is_provisional(live: &Value) -> bool {
    former_owner(live).zip(live.label(names::APP)).is_some_and(|(former, owner)| former != owner)
}

/// Whether `live` is the App's own, or one that it has yet to finish handing over.
pub(crate) fn concerns(key: &ObjectRef, live: &Value, label_value: &str) -> bool {
    key.was_deployed(live, label_value) || is_provisional(live) && former_owner(live) == Some(label_value)
}

/// Whether the App may take `live` from the App with the label `owner`.
pub(crate) fn may_take(desired: &Desired, live: &Value, owner: &str, policy: &Policy) -> bool {
    let takes_back = live.annotation(names::LEAVING) == Some(&policy.label_value);
    let inherits = desired.notes.inherited_from.as_deref() == Some(owner);
    policy.mode != Mode::Repair && (former_owner(live) == Some(owner) || takes_back || inherits)
}

/// The merge patch with which the App that has the label `by` offers `live`.
pub(crate) fn offer(live: &Value, by: &str) -> Value {
    let owner = live.label(names::APP).unwrap_or_default();
    let mark = format!("{owner}{}", if owner == by { "" } else { BY_PARENT });
    json!({"metadata": {"uid": live.uid(), "annotations": {names::LEAVING: mark}}})
}

pub(crate) fn unmark(live: &Value) -> Value {
    json!({"metadata": {"resourceVersion": live.resource_version(), "annotations": {names::LEAVING: null}}})
}
