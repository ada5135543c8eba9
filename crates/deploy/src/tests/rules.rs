use super::{prepare, yaml};
use crate::Mode;
use crate::annotations::asks_to_stay;
use crate::config::{Config, Matchers};
use crate::readiness::{Readiness, judge};

#[test]
fn every_matcher() {
    let object = yaml(
        "{apiVersion: a.io/v1, kind: A, metadata: {name: x, namespace: team, annotations: {k: ''}}, spec: {e: [], f: [1]}}",
    );
    let cases = [
        ("allMatcher: {}", "notMatcher: {matcher: {allMatcher: {}}}"),
        (
            "anyMatcher: {matchers: [{anyMatcher: {}}, {allMatcher: {}}]}",
            "andMatcher: {matchers: [{anyMatcher: {}}, {allMatcher: {}}]}",
        ),
        ("apiGroupKindMatcher: {apiGroup: a.io, kind: A}", "apiGroupKindMatcher: {kind: A}"),
        (
            "apiVersionKindMatcher: {apiVersion: a.io/v1, kind: A}",
            "apiVersionKindMatcher: {apiVersion: a.io/v2, kind: A}",
        ),
        (
            "kindNamespaceNameMatcher: {kind: A, namespace: team, name: x}",
            "kindNamespaceNameMatcher: {kind: A, name: x}",
        ),
        ("hasAnnotationMatcher: {keys: [k]}", "hasAnnotationMatcher: {keys: [k, l]}"),
        ("hasNamespaceMatcher: {}", "hasNamespaceMatcher: {names: [other]}"),
        ("customResourceMatcher: {}", "emptyFieldMatcher: {path: [spec, f]}"),
        ("emptyFieldMatcher: {path: [spec, e]}", "emptyFieldMatcher: {path: [spec, f, {index: 0}]}"),
    ];
    let matches = |text| serde_json::from_value::<Matchers>(yaml(&format!("[{{{text}}}]"))).unwrap().matches(&object);
    for (yes, no) in cases {
        assert!(matches(yes) && !matches(no), "{yes}, {no}");
    }
}

#[test]
fn a_bad_config_is_refused_with_its_field() {
    let cases = [
        ("rebaseRules: [{path: [a], type: move}]", "rebaseRules: a rebase rule needs"),
        ("rebaseRules: [{path: [{regex: '('}], type: remove}]", "regex parse error"),
        (
            "diffMaskRules: [{path: [a], resourceMatchers: [{kindMatcher: {}}]}]",
            "diffMaskRules: unknown variant `kindMatcher`",
        ),
        ("changeRuleBindings: [{rules: [upsert soon]}]", "\"upsert soon\" is not"),
        ("waitRules: [{conditionMatchers: [{timeout: soon}]}]", "conditionMatchers: \"soon\" is not a duration"),
        ("minimumRequiredVersion: 9.0.0", "minimumRequiredVersion is 9.0.0"),
    ];
    for (rules, cause) in cases {
        let config = yaml(&format!("{{apiVersion: kapp.k14s.io/v1alpha1, kind: Config, {rules}}}"));
        let error = prepare(vec![config], &[], Mode::Sync).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn readiness_of_each_kind() {
    let cases = [
        ("apps/v1 Deployment", "observedGeneration: 1, readyReplicas: 2, updatedReplicas: 2", "waiting"),
        ("apps/v1 Deployment", "observedGeneration: 2, readyReplicas: 2, updatedReplicas: 2", "ready"),
        (
            "apps/v1 Deployment",
            "observedGeneration: 2, readyReplicas: 2, updatedReplicas: 2, unavailableReplicas: 1",
            "waiting",
        ),
        ("apps/v1 Deployment", "observedGeneration: 2, readyReplicas: 2", "waiting"),
        ("apps/v1 Deployment", "observedGeneration: 2, conditions: [{type: Progressing, status: 'False'}]", "failed"),
        ("apps/v1 StatefulSet", "observedGeneration: 2, replicas: 2, readyReplicas: 2, updatedReplicas: 1", "ready"),
        ("apps/v1 StatefulSet", "observedGeneration: 2, replicas: 2, readyReplicas: 2", "waiting"),
        ("apps/v1 StatefulSet", "observedGeneration: 2, replicas: 3, readyReplicas: 2, updatedReplicas: 2", "waiting"),
        ("apps/v1 DaemonSet", "observedGeneration: 2, desiredNumberScheduled: 1", "waiting"),
        ("apps/v1 DaemonSet", "observedGeneration: 2, numberUnavailable: 1", "waiting"),
        ("v1 Pod", "phase: Running", "waiting"),
        ("v1 Pod", "phase: Unknown", "failed"),
        ("v1 PersistentVolumeClaim", "phase: Pending", "ready"),
        ("apiregistration.k8s.io/v1 APIService", "conditions: [{type: Available, status: 'False'}]", "waiting"),
        ("apiregistration.k8s.io/v1 APIService", "conditions: [{type: Available, status: 'True'}]", "ready"),
        (
            "kappctrl.k14s.io/v1alpha1 App",
            "observedGeneration: 2, conditions: [{type: Reconciling, status: 'True'}]",
            "waiting",
        ),
        (
            "kappctrl.k14s.io/v1alpha1 App",
            "observedGeneration: 1, conditions: [{type: ReconcileFailed, status: 'True'}]",
            "waiting",
        ),
        (
            "kappctrl.k14s.io/v1alpha1 App",
            "observedGeneration: 2, conditions: [{type: ReconcileFailed, status: 'True'}]",
            "failed",
        ),
        ("packaging.carvel.dev/v1alpha1 PackageInstall", "observedGeneration: 2", "ready"),
    ];
    for (kind, status, expected) in cases {
        let (api_version, kind) = kind.split_once(' ').unwrap();
        let live = yaml(&format!(
            "{{apiVersion: {api_version}, kind: {kind}, metadata: {{generation: 2}}, status: {{{status}}},
               spec: {{replicas: 2, updateStrategy: {{rollingUpdate: {{partition: 1}}}}}}}}"
        ));
        let found = match judge(&live, &Config::default()) {
            Readiness::Ready => "ready",
            Readiness::Failed(_) => "failed",
            _ => "waiting",
        };
        assert_eq!(found, expected, "{kind}: {status}");
    }
}

#[test]
fn a_wait_rule_that_never_ends_is_stopped() {
    let script = "def is_done(r):\n  for i in range(1000000000):\n    r = i\n  end\nend\n";
    let error = crate::script::is_done(script, &yaml("{a: 1}")).unwrap_err();
    assert!(error.contains("limit"), "{error}");
}

#[test]
fn any_delete_strategy_but_the_empty_one_keeps_an_object() {
    let stays = |strategy: &str| {
        asks_to_stay(&serde_json::json!({"metadata": {"annotations": {"kapp.k14s.io/delete-strategy": strategy}}}))
    };
    assert_eq!(["orphan", "Orphan", ""].map(stays), [true, true, false]);
}
