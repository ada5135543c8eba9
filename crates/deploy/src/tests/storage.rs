use proptest::prelude::*;
use serde_json::json;

use super::seeded;
use crate::fields::Stamp;
use crate::object::Object;
use crate::state::{Ending, Entry, Inventory, size};
use crate::{Error, Footprint, ObjectRef, digest, handback, names};

fn entry(seed: &str) -> Entry {
    let stamp = Stamp::of(
        &json!({"metadata": {"uid": seed, "managedFields": [{"manager": "davit", "operation": "Apply", "fieldsV1": seed}]}}),
    );
    Entry { digest: digest::of_parts(&[seed]), stamp, ..Entry::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_inventory_is_read_back_unless_kapp_has_run_since(keys in prop::collection::vec(["\\PC{0,3}", "[ab]", "\\PC{0,3}", "\\PC{0,9}"], 0..9)) {
        let mut inventory = Inventory::default();
        for [group, kind, namespace, name] in &keys {
            let ending = name.is_empty().then_some(Ending::Failed);
            inventory.insert(ObjectRef::new(group, kind, namespace, name), Entry { ending, leaving: kind == "a", trimmed: vec![name.clone()], ..entry(name) });
        }
        let text = inventory.encode("record").unwrap();
        prop_assert_eq!(Inventory::decode(&text, "record"), Some(inventory));
        prop_assert_eq!(Inventory::decode(&text, "kapp's"), None);
        prop_assert_eq!(Inventory::decode(&text[..text.len() - 8], "record"), None);
    }
}

#[test]
fn ten_thousand_objects_fit() {
    let mut inventory = Inventory::default();
    for n in 0..10_000 {
        let name = format!("some-component-{:x}-{n}", digest::of_parts(&[&n.to_string()]));
        inventory.insert(ObjectRef::new("apps", "Deployment", &format!("team-{}", n % 100), &name), entry(&name));
    }
    assert!(inventory.encode("").is_some());
}

/// What the plan lets through can be stored once deployed, and what it refuses could not be stored in 1,000,000 bytes.
#[test]
fn the_size_of_an_inventory_is_foreseen() {
    let noise = |n: usize, words: usize| -> String {
        (0..words).map(|word| format!("{:016x}", digest::of_parts(&[&format!("{n}-{word}")]))).collect()
    };
    // Short names, and a namespace for each object.
    for (too_many, namespace) in [(45_000, 0), (12_000, 3)] {
        let key = |n: usize| ObjectRef::new("", "ConfigMap", &format!("team{}", noise(n, namespace)), &n.to_string());
        let keys: Vec<_> = (0..too_many).map(key).collect();
        let foresee =
            |count| size::check(keys[..count].iter().map(|key| (key, size::deployed_entry(key, !key.id(), 0))));
        let Err(Error::TooManyObjects { room, .. }) = foresee(too_many) else { panic!("{too_many} objects pass") };
        let stored = |count| {
            let mut inventory = Inventory::default();
            inventory.extend(keys[..count].iter().map(|key| (key.clone(), entry(&key.name))));
            let record = json!(Footprint::of("1", inventory.keys()).namespaces).to_string();
            inventory.encode(&record).map(|text| text.len() / 4 * 3 + record.len())
        };
        assert!(foresee(room * 995 / 1000).is_ok());
        assert!(stored(room).is_some_and(|size| size > 1_000_000), "{room}: {:?}", stored(room));
    }
}

/// Stored inventories hold these, so a change here would make every App rewrite its objects.
#[test]
fn digests_never_change() {
    assert_eq!(digest::of_parts(&["a", "b"]), 0x8872_fa7b_26b0_c523);
    assert_eq!(digest::of_json(&json!({"b": [1, null], "a": "x"})), 0xe6ac_5813_7a17_fd81);
}

#[test]
fn a_footprint_survives_the_status() {
    let footprint =
        Footprint::of("1", &[ObjectRef::new("", "Namespace", "", "a"), ObjectRef::new("apps", "Deployment", "a", "b")]);
    assert_eq!(footprint.namespaces, ["(cluster)", "a"]);
    let mut status = footprint.to_status();
    assert_eq!(Footprint::from_status(&status), Some(footprint));
    status.label = "kapp.k14s.io/app=1,other".into();
    assert_eq!(Footprint::from_status(&status), None);
}

#[test]
fn fingerprints_are_the_ones_that_kapp_recorded() {
    let recorded = include_str!("../../tests/cluster/recorded/kapp-state.jsonl").lines();
    let objects = recorded.map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    // The recording leaves out the addresses and selectors that the server gave the other kinds.
    let complete = ["ConfigMap", "Secret", "Deployment", "StatefulSet"];
    let mut checked = 0;
    for live in objects.filter(|live| complete.contains(&live.kind()) && live.has_annotation(names::ORIGINAL)) {
        assert!(!handback::refresh_fingerprint(&mut live.clone(), &live), "{}", live.name());
        checked += 1;
    }
    assert_eq!(checked, 6);
}
