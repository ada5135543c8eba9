//! Whose settings count: the consumer's, the author's or the controller's.

use crate::harness::*;

fn configure(tenant: &Tenant, data: Value) -> Value {
    tenant.apply(&merged(tenant.object("ConfigMap", "kapp-controller-config"), json!({"data": data})))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_sync_period_falls_back_from_consumer_to_author_to_controller() {
    let tenant = Tenant::new("period");
    let expect = |period: &str, source: &str| {
        let chosen = json!({"value": period, "source": source});
        tenant.wait(&tenant.object("PackageInstall", "web"), source, |live| live["status"]["syncPeriod"] == chosen);
        assert_eq!(tenant.find("App", "web").unwrap()["spec"]["syncPeriod"], period);
    };
    tenant.edit(&tenant.release("1.0.0"), json!({"spec": {"template": {"spec": {"syncPeriod": "5m"}}}}));
    tenant.install("", json!({"syncPeriod": "2m"}));
    expect("2m", "PackageInstall");
    tenant.install("", json!({}));
    expect("5m", "Package");
    tenant.release("1.1.0");
    expect("10m0s", "Controller");
    let config = configure(&tenant, json!({"packageInstallDefaultSyncPeriod": "20m"}));
    expect("20m0s", "Controller");
    tenant.secret("kapp-controller-config", &[("packageInstallDefaultSyncPeriod", "30m")]);
    expect("30m0s", "Controller");
    tenant.delete(&config);
    tenant.delete(&tenant.object("Secret", "kapp-controller-config"));
    expect("10m0s", "Controller");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn deploy_options_take_effect_and_the_nearest_wins() {
    let tenant = Tenant::new("options");
    let never_ready = || inline(&stream(&[deployment("web")]));
    tenant.package("1.0.0", never_ready());
    let install = tenant.install("", json!({}));
    tenant.says(&install, "Reconciling", &["waiting for Deployment"]);
    // The wait under way would last 15 minutes.
    configure(&tenant, json!({"kappDeployRawOptions": r#"["--wait-timeout=1s"]"#}));
    tenant.failed(&install, &["timed out after 1s", "Deployment"]);

    tenant.package("1.0.0", merged(never_ready(), raw_options(&["--wait-timeout=2s"])));
    tenant.failed(&install, &["timed out after 2s"]);
    tenant.package("1.0.0", merged(never_ready(), raw_options(&["--wait-timeout=2s", "--wait=false"])));
    tenant.succeeded(&install);

    let own = |options: &[&str]| tenant.install("", json!({"deploy": {"kapp": {"rawOptions": options}}}));
    tenant.failed(&own(&["--wait=true", "--wait-timeout=3s"]), &["timed out after 3s"]);
    tenant.failed(&own(&["--wiat=false"]), &["--wiat"]);
    tenant.succeeded(&own(&[]));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_managed_by_label_follows_the_install_then_the_controller() {
    let mut tenant = Tenant::with_flags("managed-by", &["--managed-by", "platform"]);
    let label = |tenant: &Tenant| {
        tenant.find("ConfigMap", "release").unwrap()["metadata"]["labels"]["app.kubernetes.io/managed-by"].clone()
    };
    tenant.release("1.0.0");
    for (spec, expected) in [(Value::Null, json!("platform")), (json!(""), Value::Null), (json!("team"), json!("team"))]
    {
        tenant.succeeded(&tenant.install("", json!({"managedBy": spec, "syncPeriod": "1s"})));
        assert_eq!(label(&tenant), expected);
    }
    let writes = tenant.writes();
    tenant.controller.restart();
    tenant.synced(&tenant.object("App", "web"), 3);
    assert_eq!(tenant.writes(), writes);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn inspect_lists_the_objects_and_a_diff_run_changes_nothing() {
    let tenant = Tenant::new("inspect");
    let spec = |value, kapp| merged(inline(&stream(&[config_map("a", value)])), json!({"deploy": [{"kapp": kapp}]}));
    let app = tenant.succeeded(&tenant.app("app", spec("1", json!({"inspect": {}}))));
    assert_mentions(app["status"]["inspect"]["stdout"].as_str().unwrap(), &["ConfigMap", &tenant.namespace]);

    let app = tenant
        .succeeded(&tenant.app("app", spec("two", json!({"rawOptions": ["--diff-run=true", "--diff-changes=true"]}))));
    assert_mentions(app["status"]["deploy"]["stdout"].as_str().unwrap(), &["two"]);
    assert_eq!(tenant.value("a").unwrap(), "1");
    tenant.delete(&tenant.object("ConfigMap", "a"));
    stays("nothing is repaired", || tenant.value("a").is_none());
}
