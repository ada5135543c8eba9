//! Which version comes next, and what the status says of newer ones.

use k8s_openapi::jiff::Timestamp;

use crate::cli::{exits, operator};
use crate::harness::*;
use crate::upgrades_when::{frozen, held, set_defaults};

/// A version whose ConfigMap `release` holds `content`.
fn publish(tenant: &Tenant, version: &str, content: &str, spec: Value) -> Value {
    let package = tenant.package_manifest(version, inline(&stream(&[config_map("release", content)])));
    tenant.apply(&merged(package, json!({"spec": spec})))
}

#[track_caller]
fn behind(tenant: &Tenant, install: &Value, reason: &str, in_range: &str) -> Value {
    let live = tenant.wait(install, &format!("to be short of {in_range} by {reason}"), |live| {
        let available = &live["status"]["available"];
        !phase(live).is_empty() && available["reason"] == reason && available["inRange"] == in_range
    });
    live["status"]["available"].clone()
}

fn time(value: &Value) -> i64 {
    value.as_str().unwrap().parse::<Timestamp>().unwrap().as_second()
}

fn versions_run(tenant: &Tenant, name: &str) -> Vec<String> {
    let mut versions =
        Vec::from_iter(tenant.runs(name).iter().map(|it| it["spec"]["packageVersion"].as_str().unwrap().to_owned()));
    versions.dedup();
    versions
}

fn set_age(tenant: &Tenant, install: &Value, age: &str) {
    tenant.edit(install, json!({"spec": {"upgrades": {"minimumAge": age}}}));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_version_waits_for_its_age_across_a_restart_and_other_content_starts_again() {
    let mut tenant = Tenant::new("minimum-age");
    set_defaults(&tenant, json!({"minimumAge": "1h"}));
    until("the settings to load", || tenant.controller.log().contains("loaded kapp-controller-config"));
    tenant.release("1.0.0");
    let install = tenant.install("", json!({}));
    tenant.running(&install, "1.0.0");
    let package = publish(&tenant, "1.1.0", "first", json!({"releasedAt": "2001-01-01T00:00:00Z"}));
    let first = time(&behind(&tenant, &install, "MinimumAge", "1.1.0")["notBefore"]);
    assert_eq!(first, time(&package["metadata"]["creationTimestamp"]) + 3600);

    until("a second to pass", || Timestamp::now().as_second() > first - 3600);
    publish(&tenant, "1.1.0", "second", json!({}));
    let not_before = |live: &Value| live["status"]["available"]["notBefore"].clone();
    let second = time(&not_before(&tenant.wait(&install, "to start again", |live| time(&not_before(live)) > first)));
    until("a second to pass", || Timestamp::now().as_second() > second - 3600);
    tenant.controller.restart();
    set_age(&tenant, &install, "2h");
    assert_eq!(time(&behind(&tenant, &install, "MinimumAge", "1.1.0")["notBefore"]), second + 3600);
    assert_eq!(tenant.value("release").unwrap(), "1.0.0");

    let age = Timestamp::now().as_second() - (second - 3600) + 3;
    set_age(&tenant, &install, &format!("{age}s"));
    tenant.await_value("release", "second");
    assert!(Timestamp::now().as_second() >= second - 3600 + age);
    assert!(tenant.running(&install, "1.1.0")["status"]["available"]["reason"].is_null());

    set_age(&tenant, &install, "1h");
    tenant.succeeded(&install);
    publish(&tenant, "1.1.0", "swapped", json!({}));
    assert_mentions(held(&tenant, &install, "MinimumAge")["diff"].as_str().unwrap(), &["swapped"]);
    assert_eq!(tenant.value("release").unwrap(), "second");
    tenant.release("1.2.0");
    tenant.running(&tenant.install("1.2.0", json!({})), "1.2.0");
    assert_eq!(tenant.history("web").len(), 3);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn steps_skip_no_minor_version_and_stop_at_a_failure() {
    let tenant = Tenant::new("step");
    tenant.release("1.2.0");
    let install = tenant.install("1.2.0", json!({"upgrades": {"step": "Minor"}}));
    tenant.running(&install, "1.2.0");
    ["1.3.0", "1.3.1", "1.5.0"].into_iter().for_each(|version| drop(tenant.release(version)));
    tenant.package("1.4.0", inline("#@ fail('broken')"));
    behind(&tenant, &install, "Range", "1.2.0");
    tenant.install("1.x", json!({"upgrades": {"step": "Minor"}}));
    tenant.failed(&install, &["broken"]);
    behind(&tenant, &install, "Failed", "1.5.0");
    assert_eq!(tenant.value("release").unwrap(), "1.3.1");
    tenant.release("1.4.1");
    tenant.running(&install, "1.5.0");
    assert_eq!(versions_run(&tenant, "web"), ["1.2.0", "1.3.1", "1.4.0", "1.4.1", "1.5.0"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_way_leads_through_a_version_that_qualifies_or_there_is_none() {
    let tenant = Tenant::new("upgrades-from");
    tenant.release("1.2.0");
    let install = tenant.install("", json!({}));
    tenant.running(&install, "1.2.0");
    publish(&tenant, "2.0.0", "2.0.0", json!({"upgradesFrom": ">=1.4.0"}));
    assert_mentions(behind(&tenant, &install, "NoPath", "2.0.0")["message"].as_str().unwrap(), &[">=1.4.0"]);
    tenant.running(&install, "1.2.0");
    tenant.says(&tenant.install("2.0.0", json!({})), "NoUpgradePath", &["no path from 1.2.0 to 2.0.0"]);
    tenant.release("1.4.0");
    tenant.running(&install, "2.0.0");
    assert_eq!(versions_run(&tenant, "web"), ["1.2.0", "1.4.0", "2.0.0"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_withdrawn_version_keeps_running_and_one_that_was_only_held_is_given_up() {
    let tenant = Tenant::new("withdrawn");
    let desk = operator(&tenant, &tenant.namespace);
    let withdraw = |version| publish(&tenant, version, version, json!({"withdrawn": "it loses data"}));
    tenant.release("0.9.0");
    tenant.release("1.0.0");
    let install = tenant.install("", frozen());
    tenant.running(&install, "1.0.0");
    withdraw("1.0.0");
    let live = tenant.wait(&install, "to say so", |live| condition(live, "Withdrawn").is_some());
    assert_eq!((phase(&live), &live["status"]["version"]), ("ReconcileSucceeded", &json!("1.0.0")));
    assert_mentions(&exits(&desk, 1, "davit outdated -o wide"), &["1.0.0 was withdrawn: it loses data"]);

    tenant.release("1.1.0");
    tenant.release("1.2.0");
    let plans = |version| tenant.wait(&install, "to plan", |live| live["status"]["pendingPlan"]["version"] == version);
    plans("1.2.0");
    behind(&tenant, &install, "Freeze", "1.2.0");
    withdraw("1.2.0");
    plans("1.1.0");
    assert!(condition(&tenant.running(&tenant.install("", json!({})), "1.1.0"), "Withdrawn").is_none());
    tenant.says(&tenant.install("1.2.0", json!({})), "NoMatchingVersion", &["1.2.0 was withdrawn"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn what_is_available_shows_in_the_column_the_metric_and_the_command() {
    let tenant = Tenant::new("outdated");
    let desk = operator(&tenant, &tenant.namespace);
    tenant.release("1.0.0");
    let install = tenant.install("1.x", json!({}));
    tenant.running(&install, "1.0.0");
    assert_eq!(desk.run("davit outdated -o json").trim(), "[]");
    tenant.release("2.0.0");
    assert_eq!(behind(&tenant, &install, "Range", "1.0.0")["newest"], "2.0.0");
    assert_mentions(&desk.run("kubectl get pkgi web"), &["AVAILABLE", "2.0.0"]);
    assert_mentions(&exits(&desk, 1, "davit outdated -A"), &[&tenant.namespace, "2.0.0", "Range"]);
    assert_mentions(&desk.run("davit status web"), &["2.0.0 is outside the constraints"]);
    exits(&desk, 0, "davit outdated --in-range");
    exits(&desk, 2, "davit outdated --context none");

    publish(&tenant, "1.2.0", "1.2.0", json!({"kubernetesVersionSelection": {"constraints": ">=1.99.0"}}));
    behind(&tenant, &install, "KubernetesVersion", "1.2.0");
    let listed: Value = serde_json::from_str(&exits(&desk, 1, "davit outdated --in-range -o json")).unwrap();
    assert_eq!([&listed[0]["name"], &listed[0]["runningVersion"], &listed[0]["inRange"]], ["web", "1.0.0", "1.2.0"]);
    let series = r#"name="web",version="1.0.0",in_range="1.2.0",newest="2.0.0",reason="KubernetesVersion"} 1"#;
    assert_mentions(&tenant.controller.get("/metrics").1, &["davit_install_outdated{", series]);

    let needs = json!({"dependencies": [{"refName": tenant.ref_name(), "constraints": "<1.3.0"}]});
    tenant.succeeded(&tenant.app("user", merged(inline(&stream(&[config_map("user", "1")])), needs)));
    tenant.release("1.3.0");
    behind(&tenant, &install, "Dependent", "1.3.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_rules_hold_for_charts_in_an_index_and_in_a_registry() {
    let tenant = Tenant::new("chart-upgrades");
    let noted = |version, name: &str, text| {
        Chart::web(version).stating(json!({"annotations": {format!("davit.dev/{name}"): text}}))
    };
    let index = ChartRepository::of(&[]);
    let offer = |chart: &Chart| {
        index.publish(chart);
        chart.push(&tenant.namespace)
    };
    let sources = [("index", index.url()), ("registry", offer(&Chart::web("1.2.0")))];
    let inner = format!("{}-inner", tenant.namespace);
    tenant.apply(&object("Namespace", "", &inner));
    let installs = sources.each_ref().map(|(name, url)| {
        let home = if *name == "index" { &tenant.namespace } else { &inner };
        let spec =
            json!({"syncPeriod": "1s", "defaultNamespace": home, "upgrades": {"minimumAge": "1h", "step": "Minor"}});
        tenant.apply(&tenant.chart_manifest(name, url, ">=1.0.0", spec))
    });
    installs.iter().for_each(|install| drop(tenant.running(install, "1.2.0")));
    let charts = [
        Chart::web("1.3.0"),
        noted("1.3.1", "withdrawn", "it loses data"),
        Chart::web("1.4.0"),
        Chart::web("1.4.1"),
        noted("2.0.0", "upgrades-from", "1.4.0"),
    ];
    charts.iter().for_each(|chart| drop(offer(chart)));
    for ((name, _), install) in sources.iter().zip(&installs) {
        behind(&tenant, install, "MinimumAge", "2.0.0");
        assert_eq!(versions_run(&tenant, name), ["1.2.0"]);
        set_age(&tenant, install, "0s");
        tenant.running(install, "2.0.0");
        assert_eq!(versions_run(&tenant, name), ["1.2.0", "1.3.0", "1.4.0", "2.0.0"]);
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_example_waits_for_age_and_then_for_its_window() {
    let tenant = Tenant::new("upgrades-example");
    tenant.apply_example("upgrades/install.yml");
    let install = tenant.object("PackageInstall", "ledger");
    tenant.running(&install, "1.2.0");
    tenant.apply_example("upgrades/releases.yml");
    behind(&tenant, &install, "MinimumAge", "1.4.0");

    // The example's window may be open while this runs.
    let closed = json!([{"schedule": "0 0 29 2 *", "duration": "1s"}]);
    tenant.edit(&install, json!({"spec": {"upgrades": {"minimumAge": "0s", "windows": closed, "freezes": null}}}));
    let plan = held(&tenant, &install, "Window");
    assert_eq!(
        [&plan["version"], &behind(&tenant, &install, "Window", "1.4.0")["notBefore"]],
        [&json!("1.3.0"), &plan["notBefore"]]
    );
    tenant.edit(&install, json!({"spec": {"approvedPlan": plan["digest"]}}));
    tenant.wait(&install, "to plan the next step", |live| live["status"]["pendingPlan"]["version"] == "1.4.0");
    assert_eq!(tenant.value("ledger").unwrap(), "1.3.0");
}
