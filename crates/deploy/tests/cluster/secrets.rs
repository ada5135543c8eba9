use davit_deploy::{LOG_LIMIT, Options, Scope, inspect};
use serde_json::json;

use crate::harness::*;

fn assert_clean(text: &str) {
    for value in ["hunter22", "aHVudGVyMjI", "hunter33", "aHVudGVyMzM", "5432"] {
        assert!(!text.contains(value), "{text}");
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_value_is_in_the_secrets_data_and_nowhere_else() {
    let lab = Lab::new().await.with(&["--diff-changes=true", "--diff-mask=false"]);
    let secret =
        |data: &str| object("v1", "Secret", "s", &[], data) + &object("v1", "Secret", "v", &["versioned: ''"], data);
    assert_clean(&lab.sync(&secret("stringData: {pw: hunter22, old: x}")).await.log);
    let yaml = secret("stringData: {pw: hunter33}") + &cm("copy", "pw=hunter33", &[]);
    let log = lab.sync(&yaml).await.log;
    assert_clean(&log);
    assert!(log.contains("+   pw: (hidden, changed)") && log.contains("-   old: (hidden)"), "{log}");
    assert_eq!(lab.get("secrets", "s").await["data"], json!({"pw": "aHVudGVyMzM="}));
    for name in ["s", "v-ver-2"] {
        assert_clean(&lab.get("secrets", name).await["metadata"].to_string());
    }
    assert_clean(&inspect(&lab.target(), &Options::from_raw(Scope::Inspect, &["--raw=true"]).unwrap()).await.unwrap());
    assert_clean(
        &lab.try_delete(&["--diff-changes=true", "--diff-run=true", "--filter-kind=Secret"]).await.unwrap().log,
    );
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_refused_secret_is_named_without_its_values() {
    let lab = Lab::new().await.with(&["--diff-changes=true"]);
    let refused = [
        "stringData: {pw: hunter22, port: 5432}",
        "data: {pw: hunter22!}",
        "stringData: hunter22",
        "type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: hunter22}",
        "stringData: {pw: hunter22, 'bad key': '5432'}",
    ];
    for data in refused {
        let refusal = lab.refusal(&object("v1", "Secret", "s", &[], data)).await;
        assert!(refusal.contains("Secret $NS/s"), "{refusal}");
        assert_clean(&(refusal + &lab.progress.borrow().log.replace(&lab.ns, "")));
    }
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_huge_diff_stays_within_the_limit_and_the_cause_shows() {
    let lab = Lab::new().await.with(&["--diff-changes=true"]);
    let large = |n| cm(&format!("c{n}, namespace: $NS-no"), &"some words ".repeat(9000), &[]);
    let refusal = lab.refusal(&(0..40).map(large).collect::<String>()).await;
    assert!(refusal.ends_with("namespaces \"$NS-no\" not found"), "{refusal}");
    let log = lab.progress.borrow().log.clone();
    assert!(log.len() <= LOG_LIMIT && log.ends_with("not found\n"));
}
