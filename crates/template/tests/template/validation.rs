//! Checking the consumer's values against the values schema.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::defaults::{with_values, ytt_app};
use crate::support::App;

async fn problems(app: &App, values: Value) -> Vec<String> {
    app.render(&with_values("ytt", &values)).await.unwrap_or_else(|error| panic!("{error}")).values_problems().to_vec()
}

#[tokio::test]
async fn each_rule_says_what_is_allowed() {
    let cases = json!([
        [{"type": "integer"}, 2, "hunter2", "must be an integer, not a string"],
        [{"type": "integer"}, 2.0, 2.5, "must be an integer, not a number"],
        [{"type": "number", "nullable": true}, null, true, "must be a number, not a boolean"],
        [{"type": "string"}, "", null, "must be a string, not null"],
        [{"type": ["string", "null"]}, null, [], "must be a string or null, not an array"],
        [{"x-kubernetes-int-or-string": true}, "1%", {}, "must be an integer or a string, not an object"],
        [{"enum": ["a", 1], "nullable": true}, 1.0, "hunter2", "must be one of \"a\", 1"],
        [{"const": {"a": 1}}, {"a": 1}, {"a": 2}, "must be one of {\"a\":1}"],
        [{"minimum": 1}, 1, 0, "must be at least 1"],
        [{"minimum": 1, "exclusiveMinimum": true}, 1.5, 1, "must be more than 1"],
        [{"exclusiveMaximum": 5}, 4, 5, "must be less than 5"],
        [{"maximum": 9007199254740992_u64}, 9007199254740992_u64, 9007199254740993_u64, "must be at most 9007199254740992"],
        [{"multipleOf": 0.1}, 0.3, 0.35, "must be a multiple of 0.1"],
        [{"maxLength": 2}, "éé", "hunter2", "must have at most 2 characters"],
        [{"pattern": "^\\w{1,253}\\.io$"}, "a.io", "hunter2", "must match the pattern ^\\w{1,253}\\.io$"],
        [{"minItems": 2}, [1, 2], [], "must have at least 2 items"],
        [{"uniqueItems": true}, [1, "1"], [{"a": 1}, {"a": 1.0}], "must not hold the same item twice"],
        [{"maxProperties": 0}, {}, {"a": 1}, "must have at most 0 keys"],
        [{"anyOf": [{"type": "string"}, {"required": ["a"]}]}, {"a": 1}, {}, "must fit one of these forms: a string, an object with a"],
        [{"oneOf": [{"type": "number"}, {"type": "integer"}]}, 0.5, 1, "must fit only one of these forms: a number, an integer"],
        [{"not": {"enum": [0]}}, 1, 0, "must not fit this form: one of 0"],
        [{"allOf": [{"minimum": 1}], "nullable": true}, null, 0, "must be at least 1"],
    ]);
    for case in cases.as_array().unwrap() {
        let app = ytt_app(json!({"properties": {"x": case[0]}}), &[]);
        assert_eq!(problems(&app, json!({"x": case[1]})).await, [""; 0], "{case}");
        assert_eq!(problems(&app, json!({"x": case[2]})).await, [format!("x: {}", case[3].as_str().unwrap())]);
    }
}

#[tokio::test]
async fn paths_are_given_and_the_nearest_key_is_suggested() {
    let host = json!({"additionalProperties": false, "properties": {"name": {}, "tlsSecret": {}}});
    let labels = json!({"additionalProperties": {"type": "string"}});
    let schema = json!({"required": ["domain"], "properties": {
        "domain": {"type": "string"}, "replicas": {}, "hosts": {"items": host}, "labels": labels,
    }});
    let hosts = json!([{}, {"nmae": 1, "other": 1, "pw:hunter2": null, "tls_secret": 1}]);
    let values = json!({"domian": "hunter2", "replcas": 1, "hosts": hosts, "labels": {"a.io/b": 1}});
    let rendered = ytt_app(schema, &[]).render(&with_values("ytt", &values)).await.unwrap();
    let expected = [
        "hosts[1].nmae: unknown key; did you mean name?",
        "hosts[1].other: unknown key; the keys here are name, tlsSecret",
        "hosts[1].<key>: unknown key; the keys here are name, tlsSecret",
        "hosts[1].tls_secret: unknown key; did you mean tlsSecret?",
        "labels[\"a.io/b\"]: must be a string, not an integer",
        "domain: is required (a string); did you mean it by domian?",
        "domian: unknown key; did you mean domain?",
        "replcas: unknown key; did you mean replicas?",
    ];
    assert_eq!(rendered.values_problems(), expected);
}

#[tokio::test]
async fn where_unknown_keys_are_not_forbidden_only_a_typo_is_a_problem() {
    let keys = json!({"port": {}, "host": {}, "httpProxy": {}, "logLevel": {}, "minReplicas": {}});
    let schema = json!({"allOf": [{"properties": keys}, {"properties": {"ports": {}}}], "properties": {
        "labels": {"type": "object"},
        "nested": {"properties": keys},
        "open": {"properties": keys, "additionalProperties": true},
        "kept": {"properties": keys, "x-kubernetes-preserve-unknown-fields": true},
        "forms": {"properties": keys, "anyOf": [{"properties": {"ports": {}}}]},
    }});
    let app = ytt_app(schema, &[("values.yml", "#@data/values\n---\nhttpsProxy: ''")]);
    let labels = Value::Object((0..300).map(|number| (format!("k{number}"), json!(1))).collect());
    let values = json!({
        "extra": 1, "ports": 1, "httpsProxy": 1, "host": 1, "hosts": 1, "maxReplicas": 1, "log_level": "hunter2",
        "labels": labels, "nested": {"ports": 1}, "open": {"ports": 1}, "kept": {"ports": 1}, "forms": {"ports": 1},
    });
    let rendered = app.render(&with_values("ytt", &values)).await.unwrap();
    let expected = ["nested.ports: unknown key; did you mean port?", "log_level: unknown key; did you mean logLevel?"];
    assert_eq!(rendered.values_problems(), expected);
    assert_eq!(rendered.log(), "values: maxReplicas is not in the schema; did you mean minReplicas?\n");
}

#[tokio::test]
async fn a_required_key_may_come_from_a_default_the_package_or_another_step() {
    let schema = json!({"additionalProperties": false, "required": ["a", "b", "c", "d"], "properties": {
        "a": {"default": 1}, "b": {"type": "integer"}, "c": {"type": "string"}, "d": {}, "e": {"required": ["f"]},
    }});
    let app = ytt_app(schema, &[("values.yml", "#@data/values\n---\n{b: sloppy, c: null, e: {}, unlisted: 1}")]);
    assert_eq!(problems(&app, json!({})).await, ["c: is required (a string)", "d: is required"]);
    let steps =
        json!([with_values("ytt", &json!({"c": ""}))[0], with_values("ytt", &json!({"a": 1, "b": 1, "d": 1}))[0]]);
    assert_eq!(app.render(&steps).await.unwrap().values_problems(), [""; 0]);
}

#[tokio::test]
async fn values_count_as_merged_and_also_as_overlays() {
    let schema = json!({"properties": {"a": {"type": "integer"}, "b": {"type": "integer"}, "c": {"type": "integer"}}});
    let app = ytt_app(schema, &[("values.yml", "#@data/values\n---\n{a: 1, b: 1, c: sloppy}")]);
    let app = app.secret("plain", &[("1", "a: wrong"), ("2", "\u{feff}a: 2\r\n---\r\n")]);
    let app = app.secret("overlay", &[("z.yml", "#@data/values\n---\nb: #@ str(2)")]);
    let step = json!({"valuesFrom": [{"secretRef": {"name": "plain"}}], "inline": {"pathsFrom": [{"secretRef": {"name": "overlay"}}]}});
    let rendered = app.render(&json!([{"ytt": step}])).await.unwrap();
    assert_eq!(rendered.values_problems(), ["b: must be an integer, not a string"]);
}

#[tokio::test]
async fn a_failed_render_lists_the_problems_and_their_number_is_bounded() {
    let schema = json!({"additionalProperties": false, "properties": {"replicas": {}}});
    let app = ytt_app(schema.clone(), &[("schema.yml", "#@data/values-schema\n---\nreplicas: 1")]);
    let error = app.fails(&with_values("ytt", &json!({"replica": 2})), "not declared in the schema").await;
    assert!(error.to_string().contains("\n- replica: unknown key; did you mean replicas?"), "{error}");

    let many = Value::Object((0..1000).map(|number| (format!("k{number}"), json!(1))).collect());
    let found = problems(&ytt_app(schema, &[]), many).await;
    assert_eq!((found.len(), found[19].as_str()), (20, "and more"));
}

#[tokio::test]
async fn a_schema_that_explodes_or_loops_costs_a_warning() {
    let doubling = |level: &dyn Fn(Value) -> Value| {
        let levels = (0..40).map(|at| (at.to_string(), level(json!({"$ref": format!("#/definitions/{}", at + 1)}))));
        let mut definitions: serde_json::Map<_, _> = levels.collect();
        definitions.insert("40".into(), json!({"type": "string", "default": "a".repeat(100_000)}));
        json!({"definitions": definitions, "$ref": "#/definitions/0"})
    };
    for schema in [
        doubling(&|next| json!({"properties": {"a": next, "b": next}})),
        doubling(&|next| json!({"anyOf": [next, next]})),
        json!({"not": {"$ref": "#"}}),
    ] {
        let rendered = ytt_app(schema, &[]).render(&with_values("ytt", &json!({"x": 1}))).await.unwrap();
        assert_eq!(rendered.documents().unwrap()[0]["data"], json!({"x": 1}));
        assert!(rendered.values_problems()[0].contains("exceeds the limit"), "{:?}", rendered.values_problems());
    }
}

fn any_json(keys: &'static [&'static str], leaves: Vec<Value>) -> impl Strategy<Value = Value> {
    prop::sample::select(leaves).prop_recursive(4, 40, 5, move |inner| {
        let entries = prop::collection::vec((prop::sample::select(keys).prop_map(String::from), inner.clone()), 0..5);
        prop_oneof![
            1 => prop::collection::vec(inner, 0..3).prop_map(Value::from),
            3 => entries.prop_map(|entries| Value::Object(entries.into_iter().collect())),
        ]
    })
}

const KEYWORDS: &[&str] = &[
    "a",
    "b",
    "properties",
    "properties",
    "default",
    "items",
    "type",
    "enum",
    "required",
    "$ref",
    "allOf",
    "oneOf",
    "pattern",
    "patternProperties",
    "additionalProperties",
    "multipleOf",
    "maxLength",
    "nullable",
];

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_schema_breaks_a_render_changes_a_given_value_or_shows_one(
        schema in any_json(KEYWORDS, vec![json!(0), json!(-1.5), json!(true), json!(null), json!("a"), json!("#"), json!("("), json!("object")]),
        given in any_json(&["a", "b"], vec![json!("hunter2"), json!(0), json!(false), json!(null)]),
    ) {
        fn keeps(seen: &Value, given: &Value) -> bool {
            match given {
                Value::Object(fields) => fields.iter().all(|(key, value)| seen.get(key).is_some_and(|it| keeps(it, value))),
                Value::Array(items) => items.iter().enumerate().all(|(at, item)| keeps(&seen[at], item)),
                _ => seen == given,
            }
        }
        static APP: std::sync::LazyLock<App> = std::sync::LazyLock::new(|| ytt_app(Value::Null, &[]));
        let (renderer, fetched) = (APP.renderer.clone(), APP.fetched.clone());
        let schema = json!({"properties": {"a": schema, "b": schema}});
        let app = App { renderer, fetched, schema, inputs: Default::default(), context: Default::default() };
        let (steps, runtime) = (with_values("ytt", &json!({"a": given})), tokio::runtime::Builder::new_current_thread().build());
        let rendered = runtime.unwrap().block_on(app.render(&steps)).unwrap();
        prop_assert!(keeps(&rendered.documents().unwrap()[0]["data"]["a"], &given));
        prop_assert!(!rendered.values_problems().concat().contains("hunter2"));
    }
}
