//! Whether an inventory will still fit in its ConfigMap once its objects exist.

use std::collections::BTreeSet;

use super::{Entry, Inventory};
use crate::fields::Stamp;
use crate::{Error, ObjectRef};

/// A ConfigMap holds 1 MiB. The rest is for what only a run finds out, such as the fields that the server drops.
const PLANNED_LIMIT: usize = 1_010_000;
/// More than the JSON around a name, with all its numbers.
const MOST_PER_ENTRY: usize = 200;

/// Fails unless these entries fit, as they are.
pub(crate) fn check<'a>(entries: impl Iterator<Item = (&'a ObjectRef, Entry)>) -> Result<(), Error> {
    let entries: Vec<_> = entries.collect();
    let text = |key: &ObjectRef| key.group.len() + key.kind.len() + key.namespace.len() + key.name.len();
    // Even with every byte escaped and none compressed, a small App is far from the limit.
    if entries.iter().map(|(key, _)| 3 * text(key) + MOST_PER_ENTRY).sum::<usize>() < PLANNED_LIMIT {
        return Ok(());
    }
    // kapp's record, beside the inventory, lists each namespace and each kind with its version.
    let namespaces: BTreeSet<_> = entries.iter().map(|(key, _)| &key.namespace).collect();
    let kinds: BTreeSet<_> = entries.iter().map(|(key, _)| (&key.group, &key.kind)).collect();
    let record = namespaces.iter().map(|namespace| namespace.len() + 3).sum::<usize>()
        + kinds.iter().map(|(group, kind)| 2 * group.len() + kind.len() + 60).sum::<usize>();
    let mut inventory = Inventory::default();
    inventory.extend(entries.into_iter().map(|(key, entry)| (key.clone(), entry)));
    let size = inventory.pack("").map_or(usize::MAX, |packed| packed.len() + record);
    match size <= PLANNED_LIMIT {
        true => Ok(()),
        false => Err(Error::TooManyObjects { objects: inventory.len(), room: inventory.len() * PLANNED_LIMIT / size }),
    }
}

/// An entry as large as that of a deployed object. Its stamp, like a real one, does not compress.
pub(crate) fn deployed_entry(key: &ObjectRef, digest: u64, content: u64) -> Entry {
    let stamp = Stamp::of_version(&serde_json::json!({"metadata": {"resourceVersion": key.id().to_string()}}));
    Entry { digest, content, stamp, ..Entry::default() }
}
