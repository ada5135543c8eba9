use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use serde_json::json;

use super::{prepare, seeded};
use crate::fields::Stamp;
use crate::render::versioned::assign;
use crate::state::{Arrival, Entry, Inventory};
use crate::{Mode, ObjectRef, names};

/// Plans one versioned ConfigMap. Returns its name, its content's digest, and what a successful run leaves.
fn plan(value: u8, kept: usize, inventory: &Inventory, mode: Mode) -> (ObjectRef, u64, HashSet<ObjectRef>) {
    let annotations = json!({names::VERSIONED: "", names::NUM_VERSIONS: kept.to_string()});
    let metadata = json!({"name": "a", "annotations": annotations});
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": value.to_string()}});
    let (mut desired, policy) = prepare(vec![map], &[], mode).unwrap();
    let mut left = assign(&mut desired, inventory, &HashMap::new(), &policy).unwrap().keys;
    left.insert(desired[0].key.clone());
    (desired[0].key.clone(), desired[0].content, left)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_rollback_returns_to_the_last_good_version_and_a_sync_then_stays_there(
        runs in prop::collection::vec((0..3_u8, any::<bool>()), 0..12),
        kept in 1..4_usize,
    ) {
        let (mut inventory, mut good) = (Inventory::default(), None);
        for (value, succeeds) in [(0, true)].into_iter().chain(runs) {
            let (key, content, left) = plan(value, kept, &inventory, Mode::Sync);
            let entry = Entry { content, stamp: Stamp::GONE, arrival: Some(Arrival::Created), ..Entry::default() };
            prop_assert_eq!(inventory.entry(key.clone()).or_insert(entry).content, content, "a version changed in place");
            if succeeds {
                inventory.retain(|key, _| left.contains(key));
                inventory.values_mut().for_each(|entry| entry.arrival = None);
                prop_assert!(inventory.len() <= kept + 1);
                good = Some((value, key));
            }
        }
        let (value, expected) = good.unwrap();
        let (key, _, left) = plan(value, kept, &inventory, Mode::Rollback);
        prop_assert_eq!(&key, &expected);
        prop_assert!(left.iter().all(|key| !inventory.is_unproven(key)));
        inventory.retain(|key, _| left.contains(key));
        for mode in [Mode::Sync, Mode::Repair, Mode::Rollback] {
            prop_assert_eq!(&plan(value, kept, &inventory, mode).0, &expected);
        }
    }
}
