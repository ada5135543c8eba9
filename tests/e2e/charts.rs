//! An install of a Helm chart: which version it gets, and what it asks of the repository.

use std::net::TcpListener;

use crate::harness::*;
use crate::sources_servers::web::ALICE;

fn versions(numbers: &[&str]) -> Vec<Chart> {
    numbers.iter().map(|version| Chart::web(version)).collect()
}

fn too_new(version: &str) -> Chart {
    Chart::web(version).stating(json!({"kubeVersion": ">= 1.999.0-0"}))
}

/// `publish` adds a chart to the repository, and returns its address.
fn goes_through_its_life(tenant: &Tenant, publish: impl Fn(&Chart) -> String) {
    let repository = publish(&Chart::web("v1.0.0"));
    for chart in [Chart::web("1.1.0+b.7"), Chart::web("1.2"), Chart::web("1.6.0-rc.1"), too_new("1.9.0")] {
        publish(&chart);
    }
    let install = tenant.install_chart(&repository, "1.0.0", json!({}));
    tenant.running(&install, "v1.0.0");
    tenant.await_value("web", "v1.0.0 plain");
    let row = tenant.kubectl(&["get", "pkgi", "-n", &tenant.namespace, "--no-headers"]);
    assert_eq!(Vec::from_iter(row.split_whitespace().take(4)), ["web", "web", "v1.0.0", "v1.0.0"]);
    tenant.running(&tenant.install_chart(&repository, "~1.1", json!({})), "1.1.0+b.7");
    publish(&Chart::web("1.2.5"));
    tenant.running(&tenant.install_chart(&repository, "1.2", json!({})), "1.2");
    tenant.failed(&tenant.install_chart(&repository, "1.9.0", json!({})), &["1.9.0 needs Kubernetes >= 1.999.0-0"]);

    let often = json!({"syncPeriod": "1s"});
    tenant.running(&tenant.install_chart(&repository, "1.x", often.clone()), "1.2.5");
    publish(&Chart::web("1.3.0"));
    tenant.running(&install, "1.3.0");
    publish(&Chart::web("1.3.0").with("values.yaml", "note: again"));
    tenant.await_value("web", "1.3.0 again");
    let candidates = json!({"chart": {"versionSelection": {"prereleases": {}}}});
    tenant.running(&tenant.install_chart(&repository, "1.x", candidates), "1.6.0-rc.1");

    tenant.says(&tenant.install_chart(&repository, "v1.0.0", often), "DowngradeRefused", &[]);
    tenant.edit(&install, json!({"metadata": {"annotations": {"packaging.carvel.dev/downgradable": ""}}}));
    tenant.await_value("web", "v1.0.0 plain");
    tenant.remove(&install);
    assert_eq!(tenant.value("web"), None);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn from_an_index() {
    let repository = ChartRepository::of(&[]);
    goes_through_its_life(&Tenant::new("chart-index"), |chart| {
        repository.publish(chart);
        repository.url()
    });
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn from_a_registry() {
    let tenant = Tenant::new("chart-oci");
    goes_through_its_life(&tenant, |chart| chart.push(&tenant.namespace));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_apps_short_version_is_the_tag_if_there_is_one() {
    let tenant = Tenant::new("chart-tag");
    let pushed = versions(&["1.2", "1.2.5", "1.3.1", "20240105"]).into_iter().map(|it| it.push(&tenant.namespace));
    let url = Vec::from_iter(pushed).remove(0);
    for (version, expected) in [("1.2", "1.2"), ("1.3", "1.3.1"), ("1.2.x", "1.2.5"), ("", "1.3.1")] {
        let fetch = json!([{"helmChart": {"name": "web", "version": version, "repository": {"url": url}}}]);
        tenant.app("web", json!({"fetch": fetch, "template": [{"helmTemplate": {}}], "deploy": [{"kapp": {}}]}));
        tenant.await_value("web", &format!("{expected} plain"));
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_install_names_one_source_in_full() {
    let tenant = Tenant::new("chart-spec");
    let package = json!({"refName": "a.b.c", "versionSelection": {}});
    for (spec, expected) in [
        (json!({"packageRef": package}), "exactly one of packageRef, chart"),
        (json!({"chart": null}), "exactly one of packageRef, chart"),
        (json!({"chart": {"versionSelection": null}}), "versionSelection: Required"),
        (json!({"chart": {"repository": "bitnami"}}), "spec.chart.repository"),
    ] {
        let refusal = tenant.try_apply(&tenant.chart_manifest("web", "oci://localhost/a", "", spec)).unwrap_err();
        assert_mentions(&refusal.1, &[expected]);
    }
    let repository = ChartRepository::of(&versions(&["1.0.0"]));
    let misspelt = tenant.install_chart(&repository.url(), "", json!({"chart": {"name": "wbe"}}));
    tenant.says(&misspelt, "FetchFailed", &["no such chart; it has: web"]);
    tenant.says(&tenant.install_chart(&repository.url(), "new", json!({})), "InvalidSpec", &["is not a version"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn values_of_every_kind_are_held_to_the_charts_schema() {
    let schema = json!({"properties": {"note": {"type": "string"}}}).to_string();
    let chart = Chart::web("1.0.0").with("values.schema.json", &schema).with("values.yaml", "{note: a, gone: 1}");
    let (tenant, repository) = (Tenant::new("chart-values"), ChartRepository::of(&[chart]));
    let inner = format!("{}-inner", tenant.namespace);
    tenant.apply(&object("Namespace", "", &inner));
    tenant.secret("secret", &[("values.yaml", "{note: b, secret: 1}")]);
    tenant.apply(&merged(tenant.object("ConfigMap", "map"), json!({"data": {"values.yaml": "map: 2"}})));
    let with = |inline: Value| {
        let values = json!([{"secretRef": {"name": "secret"}}, {"configMapRef": {"name": "map"}}, {"inline": inline}]);
        tenant.install_chart(&repository.url(), "", json!({"values": values, "defaultNamespace": inner}))
    };
    tenant.running(&with(json!({"gone": null, "note": "c"})), "1.0.0");
    let data = || tenant.get(&object("ConfigMap", &inner, "web")).unwrap()["data"].clone();
    assert_eq!(data(), json!({"value": "1.0.0 c", "namespace": inner, "values": r#"{"map":2,"note":"c","secret":1}"#}));
    let refused = tenant.says(&with(json!({"note": 7})), "TemplateFailed", &[]);
    assert_mentions(refused["status"]["usefulErrorMessage"].as_str().unwrap(), &["schema", "note"]);
    assert_eq!(data()["value"], "1.0.0 c");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn approval_rollback_dependencies_and_history() {
    let refused = "{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name}}";
    let charts = [Chart::web("v1.0.0"), Chart::web("v2.0.0").with("templates/bad.yaml", refused)];
    let (tenant, repository) = (Tenant::new("chart-change"), ChartRepository::of(&charts));
    let careful = json!({"approval": "Manual", "dependsOn": [{"name": "db"}]});
    let install = tenant.install_chart(&repository.url(), "1.x", careful);
    tenant.says(&install, "DependencyMissing", &["db"]);
    let db = tenant.apply(&tenant.chart_manifest("db", &repository.url(), "1.x", json!({})));
    let plan = tenant.says(&install, "AwaitingApproval", &[])["status"]["pendingPlan"].clone();
    assert_eq!((&plan["version"], tenant.value("web")), (&json!("v1.0.0"), None));
    tenant.edit(&install, json!({"spec": {"approvedPlan": plan["digest"]}}));
    tenant.running(&install, "v1.0.0");

    tenant.edit(&db, json!({"spec": {"onFailure": "Rollback", "chart": {"versionSelection": {"constraints": "2.x"}}}}));
    let status = tenant.says(&db, "RolledBack", &[])["status"].clone();
    assert_eq!([&status["rollback"]["failedVersion"], &status["runningVersion"]], ["v2.0.0", "v1.0.0"]);
    assert_eq!(tenant.value("db").unwrap(), "v1.0.0 plain");
    assert_eq!(tenant.runs("db")[0]["spec"]["packageVersion"], "v1.0.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn installs_share_an_index_but_not_their_credentials() {
    let charts = [Chart::web("1.0.0"), Chart::web("2.0.0").stating(json!({"name": "db"}))];
    let (tenant, repository) = (Tenant::new("chart-shared"), ChartRepository::of(&charts));
    tenant.secret("login", ALICE);
    let install = |name: &str, chart: Value| {
        let spec = json!({"chart": chart, "syncPeriod": "1s"});
        tenant.apply(&tenant.chart_manifest(name, &repository.private_url(), "", spec))
    };
    for (name, chart, version) in [("a", "web", "1.0.0"), ("b", "web", "1.0.0"), ("c", "db", "2.0.0")] {
        tenant.running(&install(name, json!({"name": chart, "secretRef": {"name": "login"}})), version);
    }
    tenant.synced(&tenant.object("App", "c"), 2);
    let mut downloads = repository.web.take_log();
    downloads.retain(|line| line != "304 /private/charts/index.yaml");
    let expected = ["index.yaml", "web-1.0.0.tgz", "db-2.0.0.tgz"].map(|file| format!("200 /private/charts/{file}"));
    assert_eq!(downloads, expected);

    tenant.says(&install("d", json!({})), "FetchFailed", &["access denied"]);
    tenant.secret("other", &[("username", "alice"), ("password", "guess")]);
    let other = tenant.says(&install("e", json!({"secretRef": {"name": "other"}})), "FetchFailed", &["access denied"]);
    tenant.secret("other", ALICE);
    tenant.running(&other, "1.0.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_repository_that_is_down_harms_nothing_that_runs() {
    let mut tenant = Tenant::with_flags("chart-down", &["--concurrency", "1"]);
    let repository = ChartRepository::of(&versions(&["1.0.0"]));
    let spec = |note: &str| json!({"syncPeriod": "1s", "values": [{"inline": {"note": note}}]});
    let install = tenant.running(&tenant.install_chart(&repository.url(), "1.x", spec("a")), "1.0.0");

    std::fs::remove_dir_all(repository.web.root().join("charts")).unwrap();
    tenant.wait(&install, "to tell of the outage", |live| condition(live, "SourceUnavailable").is_some());
    tenant.synced(&tenant.object("App", "web"), 1);
    tenant.running(&tenant.install_chart(&repository.url(), "1.x", spec("b")), "1.0.0");
    tenant.delete(&tenant.object("ConfigMap", "web"));
    tenant.await_value("web", "1.0.0 b");
    tenant.synced(&tenant.object("App", "web"), 2);
    // The chart is then in no cache.
    tenant.controller.restart();
    tenant.synced(&tenant.object("App", "web"), 3);
    tenant.delete(&tenant.object("ConfigMap", "web"));
    tenant.await_value("web", "1.0.0 b");
    // The repair's run is completed after its object is back.
    let ended = || Some(tenant.history("web")).filter(|runs| runs.iter().all(|run| !run.ends_with(":null")));
    let history = eventually("every run to end", ended);
    assert!(history.iter().all(|run| run.ends_with("Succeeded")), "{history:?}");
    tenant.says(&tenant.install_chart(&repository.url(), "1.x", spec("c")), "FetchFailed", &["index.yaml not found"]);
    tenant.says(&tenant.install_chart(&repository.url(), ">=1.1", spec("b")), "FetchFailed", &["index.yaml not found"]);

    // It takes connections and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let stuck = tenant.apply(&tenant.chart_manifest("stuck", &url, "", json!({})));
    repository.publish(&Chart::web("1.1.0"));
    assert_eq!(condition(&tenant.running(&install, "1.1.0"), "SourceUnavailable"), None);
    tenant.says(&stuck, "Reconciling", &["waiting for the chart's repository"]);
    tenant.remove(&stuck);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn in_another_cluster_the_release_is_in_that_clusters_namespace() {
    let (tenant, repository) = (Tenant::new("chart-remote"), ChartRepository::of(&versions(&["1.0.0"])));
    let far = format!("{}-far", tenant.namespace);
    tenant.apply(&object("Namespace", "", &far));
    let kubeconfig = std::fs::read_to_string(tenant.dir.join("admin.kubeconfig")).unwrap();
    let mut kubeconfig: Value = serde_saphyr::from_str(&kubeconfig).unwrap();
    kubeconfig["contexts"][0]["context"]["namespace"] = json!(far);
    tenant.secret("far", &[("value", &kubeconfig.to_string())]);
    let spec = json!({"serviceAccountName": null, "cluster": {"kubeconfigSecretRef": {"name": "far"}}});
    tenant.running(&tenant.install_chart(&repository.url(), "", spec), "1.0.0");
    assert_eq!(tenant.get(&object("ConfigMap", &far, "web")).unwrap()["data"]["namespace"], far);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn patches_change_a_chart_its_hooks_and_a_package() {
    let hook = json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}});
    let chart = Chart::web("1.0.0").with("templates/hook.yaml", &merged(config_map("hook", "a"), hook).to_string());
    let (tenant, repository) = (Tenant::new("chart-patches"), ChartRepository::of(&[chart]));
    let patch = |value: &str| {
        let patch = format!("- {{op: replace, path: /data/value, value: {value}}}");
        json!({"patches": [{"patch": patch, "target": {"kind": "ConfigMap"}}]})
    };
    let chart = |spec| tenant.apply(&tenant.chart_manifest("db", &repository.url(), "", spec));
    tenant.running(&chart(patch("patched")), "1.0.0");
    assert_eq!(["db", "hook"].map(|name| tenant.value(name).unwrap()), ["patched", "patched"]);
    chart(json!({}));
    tenant.await_value("db", "1.0.0 plain");

    tenant.release("1.0.0");
    tenant.running(&tenant.install("", patch("mine")), "1.0.0");
    let misfit = json!({"patches": [{"patch": config_map("absent", "a").to_string()}]});
    tenant.says(&tenant.install("", misfit), "TemplateFailed", &["kustomize", "no resource matches"]);
    assert_eq!(tenant.value("release").unwrap(), "mine");
}
