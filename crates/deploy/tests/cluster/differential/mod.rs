//! Whatever an object's past, a successful run leaves it as a create of its manifest would.
//!
//! `DAVIT_DIFFERENTIAL_SEED` is the seed of the first case, and each further case has the next. With
//! `DAVIT_DIFFERENTIAL_SECONDS` the test runs for that long, and not for a fixed number of cases.

mod case;
mod compare;
mod generate;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use self::case::Case;
use crate::harness::*;

const QUICK_CASES: u64 = 60;
/// Each worker has two node ports. The server allocates those below 30086 last.
const PORTS: [u16; 3] = [30080, 30082, 30084];
const FAILURES_SHOWN: usize = 10;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

async fn define_widgets(lab: &Lab, fields: &Value) {
    let mut crd = lab.documents(&crd()).remove(0);
    let version = |name: &str, fields: &Value| {
        let mut version = crd["spec"]["versions"][0].clone();
        (version["name"], version["storage"]) = (name.into(), (name == "v2").into());
        version["schema"]["openAPIV3Schema"]["properties"]["spec"] = json!({"type": "object", "properties": fields});
        version
    };
    let mut more = fields.clone();
    more["added"] = json!({"type": "string", "default": "new"});
    crd["spec"]["versions"] = json!([version("v1", fields), version("v2", &more)]);
    lab.create("test", &crd.to_string()).await;
    eventually("the CRD", async || lab.has("widgets", "").await).await;
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_object_ends_up_as_a_fresh_create_of_its_manifest() {
    let lab = Lab::new().await.with(&["--wait=false"]);
    let kinds = lab.documents(include_str!("kinds.yml")).remove(0);
    define_widgets(&lab, &kinds["schema"]).await;

    let first = setting("DAVIT_DIFFERENTIAL_SEED").unwrap_or(1);
    let end = setting("DAVIT_DIFFERENTIAL_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let (count, failures, results) = (Cell::new(0), RefCell::new(Vec::new()), RefCell::new(BTreeMap::new()));
    let work = async |port| {
        while end.map_or(count.get() < QUICK_CASES, |end| Instant::now() < end) {
            let seed = first + count.replace(count.get() + 1);
            let mut case = Case::new(&lab, &kinds, seed, port);
            if let Err(fault) = case.run().await {
                failures.borrow_mut().push(format!("seed {seed}: {fault}\n  {}", case.story.join("\n  ")));
            }
            case.results.into_iter().for_each(|result| *results.borrow_mut().entry(result).or_insert(0) += 1);
            lab.wire.take();
        }
    };
    join_all(PORTS.map(&work)).await;
    lab.remove("customresourcedefinitions", CRD_NAME).await;

    let (failures, results) = (failures.into_inner(), results.into_inner());
    println!("{} cases from seed {first}: {results:#?}", count.get());
    let shown = failures[..failures.len().min(FAILURES_SHOWN)].join("\n\n");
    let rest = failures.iter().skip(FAILURES_SHOWN).filter_map(|failure| failure.lines().next());
    assert!(failures.is_empty(), "{} failed:\n\n{shown}\n\n{}", failures.len(), Vec::from_iter(rest).join("\n"));
    for step in ["upgraded", "adopted", "rolled back", "repaired"] {
        assert!(count.get() < QUICK_CASES || results.contains_key(step), "no object was {step}");
    }
}
