use proptest::prelude::*;
use serde_json::{Value, json};

use super::{seeded, yaml};
use crate::config::{Config, Operation};
use crate::plan::order::{Change, Graph};
use crate::{Error, ObjectRef};

fn build(objects: &[(Operation, Value)]) -> Result<Graph, Error> {
    let keys: Vec<_> = objects.iter().map(|(_, object)| ObjectRef::of(object)).collect();
    let changes: Vec<_> = objects
        .iter()
        .zip(&keys)
        .map(|((operation, object), key)| Change { operation: *operation, key, object })
        .collect();
    Graph::build(&changes, &Config::default())
}

fn precedes(next: &[Vec<usize>], first: usize, then: usize) -> bool {
    let (mut seen, mut stack) = (vec![false; next.len()], next[first].clone());
    while let Some(node) = stack.pop() {
        if !std::mem::replace(&mut seen[node], true) {
            stack.extend(&next[node]);
        }
    }
    seen[then]
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}})
}

/// Whether it is a delete, whether it is a ConfigMap, its group, and its rule as (after, deleting, group).
type Sample = (bool, bool, u8, Option<(bool, bool, u8)>);

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 600, ..seeded() })]

    #[test]
    fn the_graph_agrees_with_comparing_every_pair(
        samples in prop::collection::vec((prop::bool::weighted(0.3), any::<bool>(), 0..3_u8, prop::option::of((any::<bool>(), prop::bool::weighted(0.3), 0..3_u8))), 1..8),
    ) {
        let change = |(index, (delete, config_map, group, rule)): (usize, &Sample)| {
            let mut object = object("v1", if *config_map { "ConfigMap" } else { "Pod" }, "team", &index.to_string());
            object["metadata"]["annotations"] = json!({"kapp.k14s.io/change-group": group.to_string()});
            if let Some((after, deleting, group)) = rule {
                let words = [(*delete, "delete", "upsert"), (*after, "after", "before"), (*deleting, "deleting", "upserting")];
                let words = words.map(|(first, a, b)| if first { a } else { b }).join(" ");
                object["metadata"]["annotations"]["kapp.k14s.io/change-rule"] = format!("{words} {group}").into();
            }
            (if *delete { Operation::Delete } else { Operation::Upsert }, object)
        };
        let all = 0..samples.len();
        let mut pairs = vec![Vec::new(); samples.len()];
        for (holder, member) in all.clone().flat_map(|a| all.clone().map(move |b| (a, b))).filter(|(a, b)| a != b) {
            if let Some((after, deleting, group)) = samples[holder].3 && (samples[member].0, samples[member].2) == (deleting, group) {
                if after { pairs[member].push(holder) } else { pairs[holder].push(member) }
            }
        }
        let graph = build(&samples.iter().enumerate().map(change).collect::<Vec<_>>());
        prop_assert_eq!(graph.is_err(), all.clone().any(|node| precedes(&pairs, node, node)));
        let Ok(Graph { next }) = graph else { return Ok(()) };
        let upserts: Vec<_> = all.clone().filter(|node| !samples[*node].0).collect();
        for node in all {
            prop_assert!(!precedes(&next, node, node));
            prop_assert!(pairs[node].iter().all(|later| precedes(&next, node, *later)));
            if samples[node].0 && !upserts.iter().any(|upsert| precedes(&pairs, node, *upsert)) {
                prop_assert!(upserts.iter().all(|upsert| precedes(&next, *upsert, node)));
            }
        }
    }
}

#[test]
fn the_graph_grows_with_the_number_of_objects() {
    let sample = |n: usize| {
        let operation = if n.is_multiple_of(5) { Operation::Delete } else { Operation::Upsert };
        (operation, object("v1", ["ConfigMap", "Service"][n % 2], "team", &n.to_string()))
    };
    let graph = build(&(0..5000).map(sample).collect::<Vec<_>>()).unwrap();
    assert!(graph.next.iter().map(Vec::len).sum::<usize>() < 3 * 5000);
}

#[test]
fn built_in_order() {
    let rbac = "rbac.authorization.k8s.io/v1";
    let objects = [
        object("v1", "Namespace", "", "team"),
        object("v1", "ServiceAccount", "team", "a"),
        object(rbac, "Role", "team", "a"),
        object(rbac, "RoleBinding", "team", "a"),
        object("packaging.carvel.dev/v1alpha1", "PackageInstall", "team", "a"),
        yaml(
            "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: a.io, names: {kind: A}}}",
        ),
        object("a.io/v1", "A", "team", "a"),
        object("apps/v1", "Deployment", "team", "a"),
    ];
    let expectations = [
        (Operation::Upsert, &[(0, 1), (2, 3), (1, 4), (3, 4), (5, 6), (1, 7), (3, 7)][..], (6, 7)),
        (Operation::Delete, &[(4, 0), (4, 1), (4, 2), (4, 3), (1, 0), (6, 5), (5, 7)][..], (2, 7)),
    ];
    for (operation, ordered, (a, b)) in expectations {
        let graph = build(&objects.clone().map(|object| (operation, object))).unwrap();
        assert!(ordered.iter().all(|(first, then)| precedes(&graph.next, *first, *then)), "{operation:?}");
        assert!(!precedes(&graph.next, a, b) && !precedes(&graph.next, b, a));
    }
}

#[test]
fn a_token_secret_comes_after_accounts_and_before_workloads() {
    let (mut token, mut follower) = (object("v1", "Secret", "team", "token"), object("v1", "ConfigMap", "team", "a"));
    token["metadata"]["annotations"] = json!({"kubernetes.io/service-account.name": "a"});
    let rule = "upsert after upserting change-groups.kapp.k14s.io/secret-associated-with-sa";
    follower["metadata"]["annotations"] = json!({"kapp.k14s.io/change-rule": rule});
    let [account, plain, pod] = ["ServiceAccount", "Secret", "Pod"].map(|kind| object("v1", kind, "team", "a"));
    let next = build(&[token, account, plain, pod, follower].map(|object| (Operation::Upsert, object))).unwrap().next;
    assert!(precedes(&next, 1, 0) && precedes(&next, 0, 3) && precedes(&next, 0, 4));
    assert!(!precedes(&next, 1, 2) && !precedes(&next, 2, 4));
}

#[test]
fn a_built_in_rule_gives_way_only_where_it_conflicts() {
    let (mut late, mut first) = (object("v1", "ConfigMap", "team", "late"), object("v1", "Pod", "team", "first"));
    late["metadata"]["annotations"] = json!({"kapp.k14s.io/change-rule": "upsert after upserting first"});
    first["metadata"]["annotations"] = json!({"kapp.k14s.io/change-group": "first"});
    let mut free = object("v1", "Pod", "team", "free");
    free["metadata"]["annotations"] = json!({"kapp.k14s.io/disable-default-change-group-and-rules": ""});
    let objects = [object("v1", "Secret", "team", "a"), first, late, object("v1", "Pod", "team", "last"), free];
    let next = build(&objects.map(|object| (Operation::Upsert, object))).unwrap().next;
    assert!(precedes(&next, 0, 1) && precedes(&next, 1, 2) && precedes(&next, 2, 3) && !precedes(&next, 0, 4));
}
