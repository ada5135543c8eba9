//! Shards with more installs than they keep decoded, and so with little of one another's Apps.

use crate::harness::*;

/// Adds enough that has succeeded, in no shard and late in any list, for all that came before to be packed.
pub fn crowd(tenant: &Tenant, namespace: &str, kind: &str) {
    let spec = match kind {
        "App" => inline(""),
        _ => {
            json!({"serviceAccountName": "none", "packageRef": {"refName": "other.example.com", "versionSelection": {}}})
        }
    };
    let fields = json!({"metadata": {"labels": {"shard": "none"}}, "spec": spec});
    let status =
        json!({"status": {"observedGeneration": 1, "conditions": [{"type": "ReconcileSucceeded", "status": "True"}]}});
    for index in 0..70 {
        let made = tenant.apply(&merged(object(kind, namespace, &format!("zz-{index}")), fields.clone()));
        tenant.request("PATCH", &format!("{}/status", url_of(&made)), "application/merge-patch+json", &status).unwrap();
    }
}

/// How many Apps and installs that have succeeded its metrics count.
fn counted(controller: &Controller) -> [u64; 2] {
    let text = controller.get("/metrics").1;
    ["App", "PackageInstall"].map(|kind| {
        let series = format!(r#"davit_resources{{kind="{kind}",state="ReconcileSucceeded"}} "#);
        text.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok()).unwrap_or(0)
    })
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn another_shards_install_is_relied_on_told_of_and_taken_over_with_its_history() {
    let tenant = Tenant::with_flags("outlines", &["--shard-selector", "!shard", "--run-limit", "2"]);
    let (in_b, receiver) = (json!({"metadata": {"labels": {"shard": "b"}}}), Receiver::start());
    tenant.release("1.0.0");
    let install = tenant.running(&tenant.install(">=1.0.0", json!({"syncPeriod": "1h"})), "1.0.0");
    tenant.release("1.1.0");
    tenant.running(&install, "1.1.0");
    until("both runs to end", || tenant.history("web") == ["Install:Succeeded", "Upgrade:Succeeded"]);
    let notifier = tenant.notifier("hook", &receiver.address(), json!({"events": ["Upgraded", "Drift"]}));
    tenant.edit(&notifier, in_b.clone());
    ["App", "PackageInstall"].iter().for_each(|kind| crowd(&tenant, &tenant.namespace, kind));
    let other = tenant.controller.sibling(&["--shard-selector", "shard=b"]);
    until("each shard to count its own", || (counted(&tenant.controller), counted(&other)) == ([1, 1], [0, 0]));

    let spec = json!({"serviceAccountName": "installer", "dependsOn": [{"name": "web"}]});
    let spec = json!({"spec": merged(inline(&stream(&[config_map("a", "1")])), spec)});
    tenant.succeeded(&tenant.apply(&merged(merged(tenant.object("App", "dependent"), in_b.clone()), spec)));

    let (app, writes) = (tenant.succeeded(&tenant.object("App", "web")), tenant.writes());
    tenant.edit(&install, in_b);
    let moved = tenant.wait(&app, "to sync in its new shard", |live| successes(live) > successes(&app));
    for field in ["render", "revisions", "lastRun", "digestKeyId"] {
        assert_eq!(moved["status"][field], app["status"][field], "{field}");
    }
    assert_eq!(tenant.writes(), writes, "moving redeploys nothing");
    until("the metrics to follow", || (counted(&tenant.controller), counted(&other)) == ([0, 0], [2, 1]));
    tenant.release("1.2.0");
    tenant.running(&install, "1.2.0");
    until("the oldest run to make way", || tenant.history("web") == ["Upgrade:Succeeded"; 2]);
    receiver.await_events(&["Upgraded"]);

    tenant.edit(&install, json!({"metadata": {"labels": {"shard": null}}}));
    until("it to move back", || counted(&other) == [1, 0]);
    tenant.release("1.3.0");
    tenant.running(&install, "1.3.0");
    receiver.await_text("from 1.2.0 to 1.3.0");
    tenant.delete(&tenant.object("ConfigMap", "release"));
    receiver.await_text("DriftRepaired");
}
