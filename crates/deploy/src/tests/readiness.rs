use std::time::Duration;

use davit_api::HealthCheck;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{seeded, yaml};
use crate::api::Resource;
use crate::config::Config;
use crate::readiness::{Readiness, Silence, health_checks, judge_any};
use crate::render::Render;

fn widget(status: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: example.com/v2, kind: Widget, metadata: {{generation: 2}}, spec: {{size: 3}}, status: {status}}}"
    ))
}

fn judged(live: &Value, has_status: bool, config: &Config) -> String {
    let resource =
        Resource { group: "example.com".into(), has_status, ..(*Resource::well_known(("", "Widget"))).clone() };
    match judge_any(live, &resource, config) {
        Readiness::Ready => "ready".into(),
        Readiness::Failed(why) => format!("failed: {why}"),
        Readiness::Waiting(why) | Readiness::Underway(why) | Readiness::Failing { why, .. } => {
            format!("waiting: {why}")
        }
    }
}

fn check([in_progress, failed, current]: [&str; 3]) -> HealthCheck {
    let (api_version, kind) = ("example.com/v1".into(), "Widget".into());
    HealthCheck { api_version, kind, in_progress: in_progress.into(), failed: failed.into(), current: current.into() }
}

fn config_with(expressions: [&str; 3]) -> Result<Config, String> {
    let mut config = Config::default();
    config.health_checks = health_checks::compile(&[check(expressions)]).map_err(|error| error.to_string())?;
    Ok(config)
}

fn current(expression: &str, live: &Value) -> String {
    config_with(["", "", expression]).map_or_else(|error| format!("refused: {error}"), |it| judged(live, true, &it))
}

#[test]
fn a_custom_object_is_judged_by_the_conventions() {
    for (status, expected) in [
        ("null", "ready"),
        ("{phase: Pending}", "ready"),
        ("{conditions: 7, observedGeneration: abc}", "ready"),
        ("{observedGeneration: 2}", "ready"),
        ("{observedGeneration: -1}", "waiting: its controller has not yet seen generation 2"),
        ("{observedGeneration: '1'}", "waiting"),
        ("{observedGeneration: 1, conditions: [{type: Stalled, status: 'True'}]}", "waiting"),
        ("{conditions: [{type: Ready, status: 'True'}, {type: Reconciling, status: 'True'}]}", "waiting: Reconciling"),
        ("{conditions: [{type: Ready, status: 'True'}, {type: Stalled, status: 'False'}]}", "ready"),
        ("{conditions: [{type: Ready, status: Unknown}]}", "waiting: Ready is Unknown"),
        ("{conditions: [{type: Ready, status: 'False', reason: Issuing}]}", "waiting: Ready is False (Issuing)"),
        ("{conditions: [{type: Ready, status: 'False'}, {type: Stalled, status: 'True'}]}", "failed: Stalled"),
    ] {
        let found = judged(&widget(status), true, &Config::default());
        assert!(found.starts_with(expected), "{status}: {found}");
        assert_eq!(judged(&widget(status), false, &Config::default()), "ready", "{status}, with no subresource");
    }
}

#[test]
fn silence_is_borne_for_as_long_as_a_report_is_likely() {
    let seconds = |status: &str, is_new, schema: &str| {
        Silence::of(&widget(status), is_new).map_or(Duration::ZERO, |it| it.patience(&yaml(schema))).as_secs()
    };
    let declared = "{properties: {status: {properties: {conditions: {type: array}}}}}";
    assert_eq!(seconds("null", true, declared), 15);
    assert_eq!(seconds("null", false, declared), 0);
    assert_eq!(seconds("null", true, "null"), 5);
    assert_eq!(seconds("null", true, "{x-kubernetes-preserve-unknown-fields: true}"), 5);
    assert_eq!(seconds("null", true, "{properties: {status: {properties: {parents: {type: array}}}}}"), 0);
    assert_eq!(seconds("{observedGeneration: 2}", true, declared), 0);
    assert_eq!(seconds("{conditions: [{type: Ready, status: 'True', observedGeneration: 2}]}", false, declared), 0);
    assert_eq!(seconds("{conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", false, declared), 15);
    assert_eq!(seconds("{conditions: [{type: Ready, status: 'True'}]}", false, declared), 2);
}

#[test]
fn the_first_expression_that_holds_decides() {
    let config = config_with(["status.a", "status.b", "status.c"]).unwrap();
    for (status, expected) in [
        ("{a: true, b: true, c: true}", "waiting: its health check inProgress is true"),
        ("{a: false, b: true, c: true}", "failed: its health check failed is true"),
        ("{a: false, b: false, c: true, conditions: [{type: Stalled, status: 'True'}]}", "ready"),
        ("{a: false, b: false, c: false}", "waiting: its health check current is false"),
        ("{a: false, b: true, observedGeneration: 1}", "waiting: its controller has not yet seen generation 2"),
        ("{a: false}", "waiting: its health check failed has no answer: the object has no field b"),
        (
            "{a: text}",
            "failed: its health check inProgress is broken: it gives a value of type string, not true or false",
        ),
    ] {
        assert_eq!(judged(&widget(status), false, &config), expected, "{status}");
    }
}

#[test]
fn a_wait_rule_wins_over_a_health_check() {
    let rules = "{apiVersion: kapp.k14s.io/v1alpha1, kind: Config, waitRules: [
        {resourceMatchers: [{allMatcher: {}}], conditionMatchers: [{type: Up, status: 'True', success: true}]}]}";
    let mut config = Render::split(vec![yaml(rules)]).unwrap().config;
    config.health_checks = health_checks::compile(&[check(["", "true", "false"])]).unwrap();
    let live = widget("{conditions: [{type: Up, status: 'True'}, {type: Ready, status: 'False'}]}");
    assert_eq!(judged(&live, true, &config), "ready");
}

#[test]
fn the_expressions_that_people_write_work() {
    let live = widget(
        "{phase: Cluster in healthy state, ready: 3, ratio: 0.5, zones: [a, b], conditions: [
          {type: Synced, status: 'True', observedGeneration: 2}, {type: Ready, status: 'True', message: all good}]}",
    );
    for expression in [
        "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
        "status.conditions.exists(e, e.observedGeneration == metadata.generation && e.type == 'Synced')",
        "status.conditions.exists(e, e.message.contains('good'))",
        "status.conditions.exists_one(e, e.type == 'Ready') && size(status.conditions) == 2",
        "status.conditions.map(e, e.type) == ['Synced', 'Ready'] && status.conditions[1]['status'] == 'True'",
        "has(status.ready) && !has(status.error) && status.ready + 1 > spec.size && status.ratio < 1",
        "status.?error.orValue('') == '' && status.?phase.hasValue() && !status.zones[?5].hasValue()",
        "status.phase.matches('^Cluster .*healthy') && status.phase.lowerAscii().split(' ')[0] == 'cluster'",
        "sets.contains(status.zones, ['a']) && 'b' in status.zones && kind in {'Widget': 1}",
        "status.missing == 1 || (status.ready > 0 ? string(status.ready) : 'none') == '3'",
        "type(status.ready) == int && optional.of(1).optMap(n, n + 1).value() == 2\n",
    ] {
        assert_eq!(current(expression, &live), "ready", "{expression}");
    }
}

#[test]
fn a_bad_expression_is_refused_with_its_place() {
    let (nested, chained) = (format!("{}true{}", "(".repeat(1000), ")".repeat(1000)), "1 + ".repeat(1000) + "1 > 0");
    for (expression, expected) in [
        ("status.ready ==", "current: line 1, column 16"),
        ("  ", "it needs the expression current"),
        ("status.phase.isGood()", "there is no function isGood"),
        ("Thing{a: 1} == 1", "no message types"),
        ("kind.matches('(')", "regex parse error"),
        ("kind.matches(kind)", "must be written in quotes"),
        ("kind.matches('(\\\\w{100}){100}')", "size limit"),
        (&"x".repeat(5000), "longer than 4096 bytes"),
        (&nested, "nested more than 32 deep"),
        (&chained, "Recursion limit"),
    ] {
        let found = current(expression, &widget("{}"));
        assert!(found.starts_with("refused: healthCheckExprs for Widget") && found.contains(expected), "{found}");
    }
    let twice =
        [check(["", "", "true"]), HealthCheck { api_version: "example.com/v2".into(), ..check(["", "", "true"]) }];
    assert!(health_checks::compile(&twice).unwrap_err().to_string().contains("two entries"));
}

#[test]
fn a_costly_expression_is_stopped_whatever_it_spends_on() {
    let mut live = widget("{}");
    live["status"] = json!({"items": Vec::from_iter(0..1000), "text": "x".repeat(100_000)});
    let doubling = (0..28).fold("[status.text]".to_owned(), |list, _| list + ".map(s, s + s)") + ".size() > 0";
    for expression in [
        "status.items.all(a, status.items.all(b, status.items.all(c, true)))",
        "status.items.all(a, status.items.all(b, a + b >= 0)) || true",
        "status.items.map(a, status).size() > 0",
        "status.items.all(a, status.?text.hasValue())",
        "status.items.all(a, 'x'.matches('x'))",
        "status.text.replace('', status.text) != ''",
        "status.items.map(a, string(a)).join(status.text) != ''",
        &doubling,
    ] {
        assert!(current(expression, &live).ends_with("passed the cost limit of 1000000"), "{expression}");
    }
    assert_eq!(current("status.items.filter(a, a % 2 == 0).all(a, a < 1000) && size(status.text) > 9", &live), "ready");
}

#[test]
fn a_fault_quotes_nothing_of_the_object() {
    let live = widget("{password: hunter2}");
    for expression in ["{'a': true}[status.password]", "int(status.password) > 0", "status.password - 1 > 0"] {
        let found = current(expression, &live);
        assert!(found.starts_with("waiting") && !found.contains("hunter2"), "{found}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_expression_panics(words in prop::collection::vec(prop::sample::select(vec![
        "status", "spec.size", ".a", ".?a", "[0]", "[", "]", "(", ")", "{", "}", ":", "?", ",", "'é'", "1", "-", "!", "+",
        "/", "==", "&&", " in ", ".all(x, ", ".map(x, ", "has(", "size(", "x", "null", "'", "\n", "9223372036854775807",
    ]), 1..9)) {
        let found = current(&words.concat(), &widget("{a: [1]}"));
        prop_assert!(found.len() < 600, "{}", found);
    }
}
