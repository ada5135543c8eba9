//! The controller as a process.

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn it_serves_probes_and_metrics_logs_json_and_stops_cleanly() {
    let mut tenant = Tenant::new("process");
    tenant.succeeded(&tenant.app("done", inline(&stream(&[config_map("a", "1")]))));
    tenant.wait(&tenant.app("waiting", inline(&stream(&[deployment("web")]))), "to wait", |live| {
        description(live).contains("waiting")
    });
    assert_eq!(["/healthz", "/readyz", "/other"].map(|path| tenant.controller.get(path).0), [200, 200, 404]);
    assert_mentions(
        &tenant.controller.get("/metrics").1,
        &[r#"davit_runs_total{kind="App",operation="sync",result="success"} 1"#],
    );
    assert!(tenant.controller.terminate().success());
    let lines: Vec<Value> = tenant.controller.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let done = format!("{}/done", tenant.namespace);
    assert!(lines.iter().any(|line| line["span"]["resource"] == done && line["reason"] == "ReconcileSucceeded"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn bad_settings_give_one_clear_line() {
    let cases = [
        ("DAVIT_MANAGED_BY", "not a label", "managed-by"),
        ("DAVIT_MINIMUM_SYNC_PERIOD", "soon", "not a duration"),
        ("DAVIT_LOG_FORMAT", "text", "KUBECONFIG"),
    ];
    for (variable, value, expected) in cases {
        let output = davit()
            .arg("controller")
            .env_clear()
            .env("KUBECONFIG", "/nonexistent")
            .env(variable, value)
            .output()
            .unwrap();
        assert!(!output.status.success());
        assert_mentions(String::from_utf8(output.stderr).unwrap().lines().next().unwrap(), &[expected]);
    }
}
