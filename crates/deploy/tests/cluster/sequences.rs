//! Seeded sequences of syncs, failures, previews, rollbacks and restarts, checked against a model of the namespace.

use std::collections::{BTreeMap, BTreeSet};

use davit_deploy::Mode;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::*;
use crate::rollback::{fail, roll_back};

/// The value of each ConfigMap.
type Maps = BTreeMap<String, String>;

fn yaml(maps: &Maps) -> String {
    maps.iter().map(|(name, value)| cm(name, value, &[])).collect()
}

async fn live(lab: &Lab) -> Maps {
    let list = lab.get("configmaps", "").await;
    let entry =
        |map: &serde_json::Value| Some((map["metadata"]["name"].as_str()?.into(), map["data"]["key"].as_str()?.into()));
    list["items"].as_array().unwrap().iter().filter_map(entry).collect()
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn nothing_leaks_and_nothing_of_others_is_lost() {
    let mut lab = Lab::new().await;
    let render = prop::collection::btree_map("[a-f]", "[12]", 1..4);
    let steps = prop::collection::vec((0..7, render), 150).new_tree(&mut TestRunner::deterministic()).unwrap();
    let mut good = Maps::from([("a".into(), "1".into())]);
    lab.sync(&yaml(&good)).await;
    let (mut expected, mut others, mut adopted) = (good.clone(), BTreeSet::new(), BTreeSet::new());
    for (index, (operation, render)) in steps.current().into_iter().enumerate() {
        match operation {
            0 => {
                let preview = lab.plan(&yaml(&render), Mode::Preview).await.unwrap().preview().await.unwrap();
                let outcome = lab.sync(&yaml(&render)).await;
                let sorted = |lists: [Vec<_>; 3]| lists.map(BTreeSet::from_iter);
                assert_eq!(
                    sorted([preview.created, preview.updated, preview.deleted]),
                    sorted([outcome.created, outcome.updated, outcome.deleted]),
                    "step {index}"
                );
                others.retain(|name| !render.contains_key(name));
                adopted.clear();
                expected.retain(|name, _| others.contains(name));
                expected.extend(render.clone());
                good = render;
            }
            1 | 2 => {
                fail(&lab, &yaml(&render)).await;
                adopted.extend(others.extract_if(.., |name| render.contains_key(name)));
                expected.extend(render);
            }
            3 | 4 => {
                let outcome = roll_back(&lab, &yaml(&good)).await;
                assert_eq!(names_of(&outcome.kept), Vec::from_iter(&adopted), "step {index}");
                others.append(&mut adopted);
                expected.retain(|name, _| others.contains(name));
                expected.extend(good.clone());
            }
            5 => lab.restart(),
            _ => {
                for name in render.into_keys() {
                    if !expected.contains_key(&name) {
                        lab.create("test", &cm(&name, "theirs", &[])).await;
                        expected.insert(name.clone(), "theirs".into());
                        others.insert(name);
                    }
                }
            }
        }
        assert_eq!(live(&lab).await, expected, "step {index}");
    }
}
