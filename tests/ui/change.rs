//! Reading a pending change, and approving it.

use super::install::{MARKUP, assert_harmless, confirm};
use crate::browser::Browser;
use crate::harness::*;
use crate::server::*;

const TEMPLATE: &str = r#"#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: release}
data:
  value: VERSION
  url: #@ "db://" + data.values.password + "@db"
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  password: #@ data.values.password
"#;

/// Returns the digest of the plan for `version`.
fn propose(t: &Tenant, install: &Value, version: &str, extra: &str) -> String {
    t.package(version, inline(&(TEMPLATE.replace("VERSION", version) + &stream(&[config_map(extra, MARKUP)]))));
    let planned = t.wait(install, "to have a plan", |live| live["status"]["pendingPlan"]["version"] == version);
    planned["status"]["pendingPlan"]["digest"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn only_the_plan_that_was_shown_is_approved() {
    let (t, secrets) = (Tenant::new("ui-change"), ["first-horse", "second-battery"]);
    let (namespace, page) = (&t.namespace, format!("installs/{}/web/change", t.namespace));
    t.secret("values", &[("values.yml", &format!("password: {}", secrets[0]))]);
    t.secret("rotated", &[("values.yml", &format!("password: {}", secrets[1]))]);
    let install = t.install(">=1.0.0", json!({"approval": "Manual", "values": [{"secretRef": {"name": "values"}}]}));
    let (ui, browser) = (Server::start(namespace, &[]), Browser::start());
    browser.open(&ui.url(&page));
    browser.sees(&["No change is pending"]);

    let first = propose(&t, &install, "1.0.0", "old");
    browser.sees(&["A change has come in"]);
    browser.click("Read the new plan");
    browser.sees_in("#plan", &["Install 1.0.0", "3 to create", "needs a person's approval", &first]);
    confirm(&browser, "Approve", &[&format!("davit approve web --plan {first} -n {namespace}")]);
    t.running(&install, "1.0.0");

    t.edit(&install, json!({"spec": {"values": [{"secretRef": {"name": "rotated"}}]}}));
    t.says(&install, "AwaitingApproval", &[]);
    let second = propose(&t, &install, "1.1.0", "new");
    browser.sees_in("#pending", &["A change awaits approval", "1.1.0"]);
    browser.screenshots("install-pending");
    browser.click("Review the change");
    browser.sees_in("#plan", &["From 1.0.0 to 1.1.0", "1 to create, 2 to update, 1 to delete", &second]);
    assert_eq!(browser.text_of(".change .verb"), "Delete\nUpdate\nUpdate\nCreate");
    browser.sees_in(".removed", &["name: old", "value: 1.0.0", "url: <hidden>"]);
    browser.sees_in(".added", &["value: 1.1.0", "url: <hidden>", "password: (hidden, changed)", MARKUP]);
    assert_harmless(&browser, &secrets);
    browser.screenshots("change");

    // The plan is replaced while the dialog is open.
    browser.click("Approve");
    browser.sees_in("dialog", &[&second, "It deletes", &format!("ConfigMap {namespace}/old")]);
    browser.sees_no("no longer the pending one");
    let third = propose(&t, &install, "1.2.0", "newer");
    browser.sees_in("#replaced", &["The plan changed while you were reading"]);
    browser.sees_in("dialog", &["This plan is no longer the pending one"]);
    browser.click("Approve");
    browser.sees_in("dialog", &["Nothing was approved: the plan changed"]);
    assert_eq!(t.get(&install).unwrap()["spec"]["approvedPlan"], first);
    browser.screenshots("change-refused");
    browser.click("Cancel");
    assert_eq!(browser.count("#plan, .change"), 0);

    // Under the policy, the right to edit is not enough.
    t.edit(
        &object("Namespace", "", namespace),
        json!({"metadata": {"labels": {"davit.dev/approval-policy": "enforce"}}}),
    );
    let (viewer, editor) = (User::bound_to(namespace, "view"), User::bound_to(namespace, "edit"));
    for (user, reason, line) in
        [(editor, "needs the verb approve", "value: 1.2.0"), (viewer, "You may not patch", "data.url")]
    {
        let theirs = Server::start_with(user.kubeconfig(), namespace, &[]);
        until("the refusal", || {
            browser.open(&theirs.url(&page));
            browser.text_of("#plan").contains(reason)
        });
        assert!(browser.is_disabled("Approve"));
        browser.sees_in(".lines", &[line]);
        assert_harmless(&browser, &secrets);
        browser.screenshots("change-viewer");
    }

    browser.open(&ui.url(&page));
    confirm(&browser, "Approve", &[&third]);
    let approved = t.running(&install, "1.2.0");
    assert_eq!(approved["spec"]["approvedBy"], json!({"user": "admin", "plan": third}));
    // No stored render has the first password any more, and the first run's diff still does.
    browser.open(&ui.url(&format!("installs/{namespace}/web/run?number=1")));
    browser.sees(&["Approved by", "admin", "url: <hidden>"]);
    assert_harmless(&browser, &secrets);
}

#[test]
#[ignore = "needs a cluster, Chromium and helm: run hack/test"]
fn a_frozen_change_names_its_freeze_and_its_hooks() {
    let t = Tenant::new("ui-freeze");
    let chart = |version: &str| {
        let hook =
            merged(config_map("migrate", ""), json!({"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}}));
        let templates = stream(&[config_map("release", version), hook]);
        let files =
            json!({"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "templates/all.yaml": templates});
        json!({"fetch": [{"inline": {"paths": files}}], "template": [{"helmTemplate": {}}], "deploy": [{"kapp": {}}]})
    };
    let app = t.app("web", chart("one"));
    let (ui, browser) = (Server::start(&t.namespace, &[]), Browser::start());
    t.succeeded(&app);
    let freeze = json!({"from": "2000-01-01T00:00:00Z", "until": "2999-01-01T00:00:00Z", "reason": MARKUP});
    t.app("web", merged(chart("two"), json!({"upgrades": {"freezes": [freeze]}})));

    browser.open(&ui.url(&format!("installs/{}/web", t.namespace)));
    browser.sees_in("#pending", &["held by a freeze"]);
    browser.click("Review the change");
    browser.sees_in("#plan", &["held by a freeze", MARKUP, "pre-upgrade ConfigMap migrate"]);
    assert_harmless(&browser, &[]);
    browser.screenshots("change-frozen");
    confirm(&browser, "Approve", &["approval sends it out now"]);
    t.await_value("release", "two");
}
