//! The pages of an install, an App and a repository, and their actions.

use crate::browser::Browser;
use crate::harness::*;
use crate::server::*;

pub const MARKUP: &str = "<img id=injected src=x onerror=alert(1)>";

/// Looks at the HTML too, which holds more than is visible.
#[track_caller]
pub fn assert_harmless(browser: &Browser, secrets: &[&str]) {
    let html =
        eventually("the page", || browser.eval("document.documentElement.outerHTML").as_str().map(str::to_owned));
    secrets.iter().for_each(|secret| assert!(!html.contains(secret), "{secret} is in: {html}"));
    assert_eq!(browser.count("#injected"), 0);
}

/// Opens an action's dialog, checks what that says, and confirms.
#[track_caller]
pub fn confirm(browser: &Browser, label: &str, says: &[&str]) {
    browser.click(label);
    browser.sees_in("dialog", says);
    browser.click(label);
    until("the dialog to close", || browser.eval("document.querySelector('dialog[open]') === null") == true);
}

/// It reads the value `token`, and the Secret `login`.
fn server_template() -> String {
    let mut server = deployment("server");
    server["spec"]["template"]["spec"]["containers"] = json!([
        {"name": "web", "image": "web", "env": [{"name": "TOKEN", "value": "VALUE"}], "envFrom": [{"secretRef": {"name": "login"}}]},
        {"name": "proxy", "image": "proxy"},
    ]);
    let objects = stream(&[server, config_map("page", MARKUP)]).replace("\"VALUE\"", "\"(@= data.values.token @)\"");
    format!("#@ load(\"@ytt:data\", \"data\")\n{}", objects.replacen("---", "#@yaml/text-templated-strings\n---", 1))
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn a_failure_leads_down_to_a_pods_log_and_no_secret_is_on_the_way() {
    let (t, secrets) = (Tenant::new("ui-failure"), ["token-from-values", "password-of-the-pod"]);
    let (namespace, kubelet) = (&t.namespace, Kubelet::start(&t, &t.namespace));
    kubelet
        .serve_logs(&[("server", &format!("token {}\nlogin {}\n{MARKUP}\nheap exhausted\n", secrets[0], secrets[1]))]);
    t.secret("login", &[("password", secrets[1])]);
    t.secret("values", &[("values.yml", &format!("token: {}", secrets[0]))]);
    t.package("1.0.0", merged(inline(&server_template()), raw_options(&["--wait-timeout=9m"])));
    let values = json!([{"secretRef": {"name": "values"}}, {"inline": {"note": MARKUP}}]);
    let install = t.install(">=1.0.0", json!({"values": values, "driftPolicy": "Report", "syncPeriod": "1h"}));
    let (ui, browser) = (Server::start(namespace, &[]), Browser::start());
    t.running(&install, "1.0.0");
    let pod = t.list(&format!("/api/v1/namespaces/{namespace}/pods")).remove(0)["metadata"]["name"].clone();
    let about = json!({"kind": "Pod", "namespace": namespace, "name": pod});
    let message = format!("probe with {} failed for {}: {MARKUP}", secrets[0], secrets[1]);
    let event =
        json!({"involvedObject": about, "type": "Warning", "reason": "Unhealthy", "message": message, "count": 3});
    t.apply(&merged(t.object("Event", "probe"), event));

    browser.open(&ui.url(&format!("installs/{namespace}/web")));
    browser.sees_in(".heading", &["web", "Ready"]);
    browser.sees_in(".tree > li > ul > li > ul", &["Pod", pod.as_str().unwrap(), "Ready"]);
    browser.sees_in(".events", &["Unhealthy", "×3", "probe with <hidden> failed", MARKUP]);
    assert_harmless(&browser, &secrets);

    // The page is open already, so the failure arrives by itself.
    let failing = format!("#@ load(\"@ytt:assert\", \"assert\")\n#@ assert.fail(\"no {MARKUP}\")\n");
    t.package("1.1.0", merged(inline(&failing), raw_options(&["--wait-timeout=9m"])));
    browser.sees_in("#cause", &["The templates do not render", "<img"]);
    assert_harmless(&browser, &secrets);
    browser.screenshots("install-failed");

    browser.click("See the last run's log");
    browser.sees_in("section.card", &["Run 2", "Failed", "assert.fail"]);
    browser.click("Summary");
    browser.click(pod.as_str().unwrap());
    browser.sees_in(".log", &["token <hidden>", "login <hidden>", MARKUP, "heap exhausted"]);
    browser.sees_in(".events", &["probe with <hidden> failed"]);
    assert_harmless(&browser, &secrets);
    browser.screenshots("pod");
    browser.click("proxy");
    browser.sees(&["container proxy"]);
    let pod_page = eventually("the address", || browser.eval("location.href").as_str().map(str::to_owned));

    let crashing = json!({
        "name": "proxy", "image": "proxy", "imageID": "", "ready": false, "restartCount": 2,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 1, "reason": "Error"}},
    });
    let status = json!({"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [crashing]});
    let url = format!("{}/status", url_of(&t.object("Pod", pod.as_str().unwrap())));
    t.request("PATCH", &url, "application/merge-patch+json", &json!({"status": status})).unwrap();
    browser.click("Show the log before the last one");
    browser.sees(&["Before its last restart", "heap exhausted"]);
    browser.click("All objects");
    browser.sees_in(".tree", &["0 of 1 Pods are ready", "CrashLoopBackOff"]);
    browser.screenshots("install-crashing");

    browser.click("Settings");
    browser.sees_in(".settings tr.own", &["driftPolicy", "Report", "install"]);
    browser.sees_in(".settings tr:not(.own)", &["--wait-timeout\t9m\tpackage", "onFailure\tRetry\tdefault"]);
    browser.sees_in(".sources", &["Secret values", MARKUP]);
    assert_harmless(&browser, &secrets);
    browser.screenshots("settings");

    browser.click("History");
    browser.sees_in(".runs", &["Failed", "1.1.0", "Succeeded", "1.0.0"]);
    browser.screenshots("history");
    browser.click("Run 1");
    browser.sees_in(".change", &["Create", "Deployment", "image: web", "value: <hidden>", MARKUP]);
    browser.sees_in("pre.code", &["Deployment"]);
    assert_harmless(&browser, &secrets);
    browser.screenshots("run");

    // Whoever may not read the Secrets cannot have them masked either.
    let viewer = User::bound_to(namespace, "view");
    let theirs = Server::start_with(viewer.kubeconfig(), namespace, &[]);
    browser.open(&pod_page.replace(&ui.url(""), &theirs.url("")));
    browser.sees(&["The log is not shown", "Unhealthy"]);
    assert_harmless(&browser, &secrets);
    browser.open(&theirs.url(&format!("installs/{namespace}/web/run?number=1")));
    browser.sees(&["The diff and the log are hidden", "You may not read Secret", "Deployment"]);
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn each_action_is_confirmed_shows_its_command_and_is_refused_with_a_reason() {
    let t = Tenant::new("ui-actions");
    let (namespace, page) = (&t.namespace, format!("installs/{}/web", t.namespace));
    t.release("1.0.0");
    let install = t.install(">=1.0.0", json!({"syncPeriod": "1h", "driftPolicy": "Ignore"}));
    let (ui, browser) = (Server::start(namespace, &[]), Browser::start());
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        t.release(version);
        t.running(&install, version);
    }
    browser.open(&ui.url(&page));

    browser.click("Pause");
    browser.sees_in("dialog", &["Pause web?"]);
    browser.screenshots("confirm");
    browser.click("Cancel");
    assert_eq!(t.get(&install).unwrap()["spec"]["paused"], Value::Null);
    confirm(&browser, "Pause", &[&format!("davit pause web -n {namespace} --context davit")]);
    assert_eq!(t.get(&install).unwrap()["spec"]["paused"], true);
    browser.sees(&["It is paused"]);
    confirm(&browser, "Resume", &[&format!("davit resume web -n {namespace}")]);
    assert_eq!(t.get(&install).unwrap()["spec"]["paused"], Value::Null);
    t.running(&install, "1.2.0");

    t.delete(&t.object("ConfigMap", "release"));
    confirm(&browser, "Sync now", &[&format!("davit kick web -n {namespace}")]);
    t.await_value("release", "1.2.0");
    t.running(&install, "1.2.0");

    confirm(&browser, "Roll back", &["pinned to 1.1.0, in place of >=1.0.0", "davit rollback web --run 2"]);
    t.running(&install, "1.1.0");
    browser.click("History");
    browser.click("Run 1");
    confirm(&browser, "Roll back to this run", &["pinned to 1.0.0", "davit rollback web --run 1"]);
    t.await_value("release", "1.0.0");

    let viewer = User::bound_to(namespace, "view");
    let theirs = Server::start_with(viewer.kubeconfig(), namespace, &[]);
    let read_only = Server::start(namespace, &["--read-only"]);
    for (server, reason) in [(&read_only, "--read-only"), (&theirs, "You may not patch packageinstalls")] {
        browser.open(&server.url(&page));
        browser.sees_in(".controls", &[reason]);
        assert!(["Sync now", "Pause", "Roll back"].iter().all(|label| browser.is_disabled(label)));
        browser.sees_in(".tree", &["ConfigMap release"]);
    }
    browser.screenshots("refused");

    // Going back takes more than pausing does, and a page needs no more than the install.
    let rule = |group, resource| json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch", "patch"]});
    let role = |rules: Value| t.apply(&merged(object("ClusterRole", "", namespace), json!({"rules": rules})));
    let installs = rule("packaging.carvel.dev", "packageinstalls");
    role(json!([installs, rule("kappctrl.k14s.io", "apps")]));
    let operator = User::bound_to(namespace, namespace);
    let theirs = Server::start_with(operator.kubeconfig(), namespace, &[]);
    t.secret("values", &[("values.yml", "{}")]);
    t.edit(&install, json!({"spec": {"values": [{"secretRef": {"name": "values"}}]}}));
    browser.open(&theirs.url(&page));
    browser.sees_in(".controls", &["You may not get secrets"]);
    assert!(browser.is_disabled("Roll back") && !browser.is_disabled("Pause"));
    role(json!([installs]));
    browser.sees_in("#objects", &["you may not get apps"]);
    confirm(&browser, "Pause", &["Pause web?"]);
    assert_eq!(t.get(&install).unwrap()["spec"]["paused"], true);
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn dependencies_are_a_graph_and_an_app_and_a_repository_have_pages_too() {
    let t = Tenant::new("ui-graph");
    let namespace = &t.namespace;
    t.apply_example("dependencies/install.yml");
    let needs = json!({"dependsOn": [{"name": "reports"}, {"name": "database"}, {"name": "queue"}]});
    t.app("audit", merged(inline(&stream(&[config_map("audit", "1")])), needs));
    let (ui, browser) = (Server::start(namespace, &[]), Browser::start());
    t.succeeded(&t.object("PackageInstall", "reports"));

    browser.open(&ui.url(&format!("installs/{namespace}/audit")));
    browser.sees_in("#cause", &["queue"]);
    browser.click("See its dependencies");
    browser.sees_in(".node", &["audit", "reports", "shop", "database.example.com 1.0.0", "Missing"]);
    assert_eq!([browser.count(".graph .node"), browser.count(".edge")], [5, 5]);
    browser.screenshots("dependencies");
    t.app("queue", inline(&stream(&[config_map("queue", "1")])));
    browser.sees_no("Missing");
    browser.click_on("a.node[href$='/database']");
    browser.sees_in("h1", &["database"]);
    browser.click("Dependencies");
    browser.sees_in(".node", &["audit", "reports", "shop"]);

    browser.open(&ui.url(&format!("installs/{namespace}/audit")));
    browser.sees_in(".tree", &["ConfigMap audit", "Ready"]);
    confirm(&browser, "Pause", &["davit pause audit"]);
    assert_eq!(t.find("App", "audit").unwrap()["spec"]["paused"], true);

    let content = |text: String| json!({"spec": {"fetch": {"inline": {"paths": {"packages/one.yml": text}}}}});
    let repository = t.apply(&merged(t.object("PackageRepository", "stable"), content("kind: [".into())));
    browser.open(&ui.url(&format!("repositories/{namespace}/stable")));
    browser.sees_in("#cause", &["The repository has a bad file", "one.yml"]);
    browser.screenshots("repository");
    confirm(&browser, "Pause", &["davit pause repository/stable"]);
    assert_eq!(t.get(&repository).unwrap()["spec"]["paused"], true);
    t.edit(&repository, content(t.package_manifest("1.0.0", inline("")).to_string()));
    confirm(&browser, "Resume", &["davit resume repository/stable"]);
    browser.sees_in(".offered", &[&t.ref_name(), "1 version"]);
    let generation = t.succeeded(&repository)["metadata"]["generation"].as_u64().unwrap();
    confirm(&browser, "Sync now", &["davit kick repository/stable"]);
    assert_eq!(t.succeeded(&repository)["metadata"]["generation"], generation + 2);
}
