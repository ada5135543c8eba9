use proptest::prelude::*;
use serde_json::{Value, json};

use super::{LABEL, prepare, seeded, yaml};
use crate::cluster::JobHint;
use crate::fields::{Stamp, covers};
use crate::plan::decide::{Live, decide};
use crate::state::Entry;
use crate::{Action, Mode, names};

fn manifest(value: u8, annotation: &str) -> Value {
    let mut object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"key": value.to_string()}});
    if let Some((name, value)) = annotation.split_once('=') {
        object["metadata"]["annotations"] = json!({format!("kapp.k14s.io/{name}"): value});
    }
    object
}

fn fields_of(value: &Value) -> Value {
    Value::Object(
        value.as_object().into_iter().flatten().map(|(key, value)| (format!("f:{key}"), fields_of(value))).collect(),
    )
}

/// The object as the server has it after our apply.
fn applied(body: &Value) -> Value {
    let mut live = body.clone();
    live["metadata"]["uid"] = "u".into();
    live["metadata"]["managedFields"] =
        json!([{"manager": "davit", "operation": "Apply", "fieldsV1": fields_of(body)}]);
    live
}

fn edit(live: &mut Value) {
    live["data"]["key"] = "edited".into();
    let entries = live["metadata"]["managedFields"].as_array_mut().unwrap();
    entries[0]["fieldsV1"].as_object_mut().unwrap().remove("f:data");
    entries.push(json!({"manager": "someone", "operation": "Update", "fieldsV1": {"f:data": {"f:key": {}}}}));
}

proptest! {
    #![proptest_config(Config { cases: 1000, ..seeded() })]

    #[test]
    fn decisions_keep_their_promises(
        (old, new) in (0..2_u8, 0..2_u8),
        annotation in prop::sample::select(&["", "", "noop=", "exists=", "nonce=", "update-strategy=skip", "update-strategy=always-replace"][..]),
        fate in prop::sample::select(&["intact", "edited", "deleted", "stolen"][..]),
        (repair, overriding, remembered) in any::<(bool, bool, bool)>(),
    ) {
        let mode = if repair { Mode::Repair } else { Mode::Sync };
        let raw = format!("--dangerous-override-ownership-of-existing-resources={overriding}");
        let (before, _) = prepare(vec![manifest(old, annotation)], &[], mode).unwrap();
        let (after, policy) = prepare(vec![manifest(new, annotation)], &[&raw], mode).unwrap();
        let mut live = applied(&before[0].body);
        let entry = Entry { digest: before[0].digest, stamp: Stamp::of(&live), content: before[0].content, ..Entry::default() };
        match fate {
            "edited" => edit(&mut live),
            "stolen" => live["metadata"]["labels"][names::APP] = "other".into(),
            _ => {}
        }
        let live = if fate == "deleted" { Live::Missing { job: JobHint::Unknown, lost: false } } else { Live::Found(live) };
        let decision = decide(&after[0], Some(&entry).filter(|_| remembered), &live, &policy);

        let untouchable = matches!(annotation, "noop=" | "exists=");
        prop_assert_eq!(decision.is_err(), fate == "stolen" && !untouchable && (repair || !overriding));
        let Ok(decision) = decision else { return Ok(()) };
        let skipped = annotation == "update-strategy=skip" && (fate != "deleted" || repair);
        if untouchable || skipped {
            prop_assert!(!decision.action.writes() && decision.drift.is_none());
        } else if remembered && fate == "intact" {
            prop_assert_eq!(decision.action.writes(), !repair && (old != new || annotation == "nonce="));
        } else if remembered || !repair {
            prop_assert!(decision.action.writes());
        }
        if fate == "intact" && old == new && annotation != "nonce=" {
            prop_assert!(decision.action != Action::Replace && decision.drift.is_none());
        }
        // Whether or not the write lands, the stored digest must not name a manifest that the object may not have.
        if decision.action.writes() {
            let stored = decision.entry.unwrap().digest;
            prop_assert!(stored == 0 || stored == after[0].digest && old == new);
        }
    }
}

use proptest::test_runner::Config;

#[test]
fn defaults_and_spellings_are_covered_but_other_values_are_not() {
    let live = yaml("{limits: {cpu: '2', memory: 1Gi}, list: [{a: 1, defaulted: x}], text: '1000m', n: 1.0}");
    for desired in [
        "{limits: {cpu: 2000m, memory: 1024Mi}}",
        "{limits: {cpu: 2}}",
        "{list: [{a: 1}], m: 0, e: [], s: ''}",
        "{n: 1}",
    ] {
        assert!(covers(&yaml(desired), &live), "{desired}");
    }
    for desired in
        ["{limits: {cpu: 2001m}}", "{limits: {memory: 1G}}", "{list: []}", "{list: [{a: 2}]}", "{text: '1'}", "{m: 1}"]
    {
        assert!(!covers(&yaml(desired), &live), "{desired}");
    }
}

#[test]
fn labels_and_identity_are_kapps() {
    let (desired, _) =
        prepare(vec![yaml("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}")], &[], Mode::Sync).unwrap();
    let metadata = &desired[0].body["metadata"];
    assert_eq!(metadata["labels"][names::ASSOCIATION], "v1.f321fe5eabadfa6e93e2f5d8cd15fb69");
    assert_eq!(metadata["labels"][names::APP], LABEL);
    assert_eq!(metadata["annotations"][names::IDENTITY], "v1;team/apps/Deployment/web;apps/v1");
}

#[test]
fn lists_are_flattened_and_empty_or_repeated_documents_ignored() {
    let (a, b) =
        (manifest(1, ""), yaml("{apiVersion: v1, kind: Secret, metadata: {name: b}, stringData: {empty: null}}"));
    let nested = json!({"apiVersion": "v1", "kind": "List", "items": [a, {"kind": "SecretList", "items": [b]}]});
    let (desired, _) = prepare(vec![Value::Null, json!({}), nested, a], &[], Mode::Sync).unwrap();
    assert_eq!(desired.iter().map(|object| &object.key.name).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(desired[1].body["data"], json!({"empty": ""}));
}

#[test]
fn a_name_cannot_steer_a_request_elsewhere() {
    for (field, value) in [("name", "../secrets/x"), ("name", ".."), ("namespace", "a/b"), ("name", "a%2Fb")] {
        let mut object = manifest(1, "");
        object["metadata"][field] = value.into();
        assert_eq!(prepare(vec![object], &[], Mode::Sync).err().unwrap().reason().as_str(), "InvalidManifest");
    }
    let key = crate::ObjectRef::new("", "ConfigMap", "team", "a?watch=1 #");
    let path = crate::api::Resource::well_known(names::CONFIG_MAP).path(&key);
    assert_eq!(path, "/api/v1/namespaces/team/configmaps/a%3Fwatch%3D1%20%23");
}
