//! What `/metrics` serves, against what the alerts, the dashboard and the manual name.

use std::collections::BTreeSet;

use crate::harness::*;

fn metrics_named_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let is_metric = |word: &&str| (word.starts_with("davit_") || word.starts_with("kappctrl_")) && !word.ends_with('_');
    words.filter(is_metric).map(Into::into).collect()
}

fn series(tenant: &Tenant) -> String {
    let text = tenant.controller.get("/metrics").1;
    assert_eq!(text.find("# EOF"), Some(text.len() - "# EOF\n".len()), "OpenMetrics ends with its only EOF");
    text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n")
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn every_named_metric_is_served_and_a_deleted_installs_series_go_away() {
    let tenant = Tenant::new("metrics");
    tenant.release("1.0.0");
    tenant.release("2.0.0");
    let install = tenant.running(&tenant.install("1.0.0", json!({})), "1.0.0");
    // An option that is refused fails a deletion, which two of Carvel's counters need.
    let refused = |options: Value| json!({"deploy": [{"kapp": {"delete": {"rawOptions": options}}}]});
    let stuck = tenant.succeeded(&tenant.app("stuck", inline(&stream(&[config_map("stuck", "1")]))));
    tenant.edit(&stuck, json!({"spec": refused(json!(["--no-such-option"]))}));
    tenant.delete(&stuck);
    tenant.wait(&stuck, "to fail to delete", |live| phase(live) == "DeleteFailed");

    let served = metrics_named_in(&series(&tenant));
    let named_in = |file: &str| metrics_named_in(&std::fs::read_to_string(project_dir().join(file)).unwrap());
    for file in ["config/monitoring/alerts.yaml", "config/monitoring/dashboard.json"] {
        let named = named_in(file);
        assert!(!named.is_empty() && named.is_subset(&served), "{file} names {:?}", named.difference(&served));
    }
    assert_eq!(named_in("docs/metrics.md"), served);
    let of_install = format!(r#"{{controller="PackageInstall",name="web",namespace="{}"}}"#, tenant.namespace);
    until("the install to be counted", || series(&tenant).contains(&format!("reconcile_success_total{of_install} ")));
    assert_mentions(&series(&tenant), &[r#"davit_resources{kind="App",state="DeleteFailed"} 1"#]);

    tenant.remove(&install);
    until("its series to go", || !series(&tenant).contains(r#"name="web""#));
    assert_mentions(&series(&tenant), &[r#"name="stuck""#]);
    tenant.edit(&stuck, json!({"spec": refused(json!([]))}));
    until("the last series to go", || !series(&tenant).contains("kappctrl_"));
}
