use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use serde_json::json;

use super::{prepare, seeded, yaml};
use crate::api::Refusal;
use crate::plan::diff;
use crate::plan::step::{Step, Upsert};
use crate::redact::Redactor;
use crate::state::Inventory;
use crate::{Action, LOG_LIMIT, Mode, Progress, Secrecy, trim};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_secrets_value_is_hidden_in_each_spelling(value in "[A-Z0-9é]{1,4}([\"\\\\ ][A-Z0-9]{1,8})?") {
        let encoded = BASE64_STANDARD.encode(&value);
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": encoded}});
        let text = format!("denied: {value}, {encoded}, {value:?}");
        prop_assert_eq!(Redactor::new(&Secrecy::Nothing, [&secret]).clean_about(&secret, &text), "denied: <hidden>, <hidden>, \"<hidden>\"");
    }

    #[test]
    fn a_value_is_hidden_at_any_offset_of_a_base64_text(value in "[ -~]{0,60}[!-~]{8}", before in "[a-z]{0,7}") {
        let redactor = Redactor::new(&Secrecy::Values([value.clone()].into()), []);
        let encoded = BASE64_STANDARD.encode(format!("{before}{}:tail", value.trim()));
        // What is left encodes the text around the value, and at most one byte at each of its ends.
        prop_assert!(redactor.clean(&encoded).replace("<hidden>", "").len() <= (before.len() + 7) * 4 / 3 + 3);
    }

    #[test]
    fn no_value_is_left_however_they_overlap(values in prop::collection::vec("[xyé]{6,40}", 1..6), gap in "[xy ]{0,3}") {
        let cleaned = Redactor::new(&Secrecy::Values(values.clone().into()), []).clean(&values.join(&gap));
        prop_assert!(values.iter().all(|value| !cleaned.contains(value)), "{}", cleaned);
        prop_assert!(cleaned.starts_with("<hidden>") && cleaned.ends_with("<hidden>"), "{}", cleaned);
    }

    #[test]
    fn a_log_keeps_its_first_and_last_lines_within_its_limit(lengths in prop::collection::vec(0..20_000_usize, 0..6)) {
        let mut progress = Progress::default();
        progress.append("first");
        lengths.iter().for_each(|length| progress.append(&"é".repeat(*length)));
        progress.append("last");
        prop_assert!(progress.log.len() <= LOG_LIMIT && progress.log.starts_with("first\n") && progress.log.ends_with("last\n"));
    }

    #[test]
    fn a_complaint_removes_the_field_it_names_and_no_other(key in "[a-z.\\[\\]=]{1,5}", item in "[a-z\",=\\] ]{0,5}") {
        prop_assume!(key != "name");
        let mut body = json!({"a.b": [{"name": "other", &key: 1}, {"name": item, &key: 1}]});
        let complaint = format!(".a.b[name={item:?}].{key}: field not declared in schema");
        prop_assert!(trim::obey(&mut body, &complaint));
        prop_assert_eq!(body, json!({"a.b": [{"name": "other", &key: 1}, {"name": item}]}));
    }
}

#[test]
fn the_servers_reason_survives_a_long_value() {
    for value in [json!({"a": "x".repeat(9000)}).to_string(), format!("core.Spec{{{}}}", "x".repeat(9000))] {
        let message = format!("spec.template: Invalid value: {value}: field is immutable");
        let error = Refusal { code: 422, message }.during("update it").to_string();
        assert!(error.len() < 1500 && error.contains("spec.template") && error.ends_with("field is immutable"));
    }
}

#[test]
fn a_mask_rule_holds_where_the_field_it_matches_on_is_excluded() {
    let config = json!({
        "apiVersion": "kapp.k14s.io/v1alpha1",
        "kind": "Config",
        "diffMaskRules": [{"path": ["data"], "resourceMatchers": [{"hasAnnotationMatcher": {"keys": ["private"]}}]}],
        "diffAgainstExistingFieldExclusionRules": [
            {"path": ["metadata", "annotations"], "resourceMatchers": [{"allMatcher": {}}]},
        ],
    });
    let map =
        yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {private: a}}, data: {k: hunter2}}");
    let (mut desired, policy) = prepare(vec![config, map], &[], Mode::Sync).unwrap();
    let steps = [Step::Upsert(Upsert { desired: desired.remove(0), action: Action::Create, live: None })];
    let shown = diff::render(&steps, &Inventory::default(), &policy, &Redactor::default());
    assert!(shown.contains("(hidden)") && !shown.contains("hunter2") && !shown.contains("private"), "{shown}");
}

#[test]
fn a_mask_rule_holds_when_an_update_drops_what_it_matches_on() {
    let config = json!({
        "apiVersion": "kapp.k14s.io/v1alpha1",
        "kind": "Config",
        "diffMaskRules": [{"path": ["data"], "resourceMatchers": [{"hasAnnotationMatcher": {"keys": ["private"]}}]}],
    });
    let mut old =
        yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {private: a}}, data: {k: a}}");
    let mut new = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: b}}");
    let (_, policy) = prepare(vec![config, new.clone()], &[], Mode::Sync).unwrap();
    diff::mask(&mut old, &mut new, &policy, true);
    assert_eq!([&old["data"]["k"], &new["data"]["k"]], [&json!("(hidden)"), &json!("(hidden, changed)")]);
}

#[test]
fn values_are_hidden_in_a_long_text_among_many_secrets() {
    let secret = |n: u32| json!({"apiVersion": "v1", "kind": "Secret", "data": {"k": BASE64_STANDARD.encode(format!("pw-{n:03}"))}});
    let secrets: Vec<_> = (0..300).map(secret).collect();
    let filler = " ".repeat(5000);
    let cleaned = Redactor::new(&Secrecy::Nothing, &secrets).clean(&format!("pw-007{filler}pw-300 pw-299"));
    assert_eq!(cleaned, format!("<hidden>{filler}pw-300 <hidden>"));
}

#[test]
fn short_and_cut_off_values_are_hidden_and_the_names_of_objects_stay() {
    let long = "0123456789".repeat(9);
    let values = ["1", "4321", "harbor", &long].map(String::from);
    let object = yaml("{apiVersion: v1, kind: Service, metadata: {name: harbor-core, namespace: a}}");
    let text = format!("a/harbor-core: 1 of 2, Invalid value: 1, \"1\", pin 4321, user harbor, {}...", &long[..50]);
    assert_eq!(
        Redactor::new(&Secrecy::Values(values.into()), [&object]).clean(&text),
        "a/harbor-core: 1 of 2, Invalid value: <hidden>, \"<hidden>\", pin <hidden>, user <hidden>, <hidden>..."
    );
}
