//! The page of a rollout.

use super::install::confirm;
use crate::browser::Browser;
use crate::harness::*;
use crate::server::*;

fn stages(soak: &str) -> Value {
    json!([
        {"name": "canary", "selector": {"matchLabels": {"ring": "canary"}}, "soak": soak},
        {"name": "prod", "approval": "Manual", "maxUnavailable": "100%"},
    ])
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn a_rollout_soaks_is_approved_fails_and_is_undone() {
    let id = format!("ui-ring-{}", std::process::id());
    let targets = ["a", "b", "c"].map(|letter| format!("{id}-{letter}"));
    let t = Tenant::with_flags("ui-rollout", &["--namespace", &targets.join(",")]);
    for (target, ring) in targets.iter().zip(["canary", "prod", "prod"]) {
        t.apply(&merged(object("Namespace", "", target), json!({"metadata": {"labels": {"fleet": id, "ring": ring}}})));
        admin_account(target, "installer").iter().for_each(|object| drop(t.apply(object)));
    }
    let publish = |version: &str, template: &str| {
        t.apply(&merged(t.package_manifest(version, inline(template)), json!({"metadata": {"namespace": GLOBAL}})))
    };
    let working = |version: &str| publish(version, &stream(&[config_map("release", version)]));
    working("1.0.0");
    let package = json!({"refName": t.ref_name(), "versionSelection": {"constraints": ">=1.0.0"}});
    let spec = json!({
        "serviceAccountName": "installer",
        "targets": [{"namespaces": {"selector": {"matchLabels": {"fleet": id}}}}],
        "template": {"spec": {"serviceAccountName": "installer", "packageRef": package, "syncPeriod": "1h"}},
        "stages": stages("100h"),
    });
    let set = t.apply(&merged(t.object("InstallSet", "web"), json!({"spec": spec})));
    let (ui, browser, page) =
        (Server::start(&t.namespace, &[]), Browser::start(), format!("rollouts/{}/web", t.namespace));
    browser.open(&ui.url(&page));
    browser.sees_in("#stage-canary", &["Soaking", "The soak ends in", "4 days", &targets[0], "Updated · runs 1.0.0"]);
    browser.sees_in("#stage-prod", &["Not started", &targets[1], &targets[2], "Queued"]);
    t.edit(&set, json!({"spec": {"stages": stages("1h")}}));
    let shown = || browser.text_of(".soak time");
    let before = eventually("a countdown", || Some(shown()).filter(|it| it.contains(':')));
    until("the countdown to move", || Some(shown()).is_some_and(|now| now.contains(':') && now != before));
    browser.screenshots("rollout-soaking");

    confirm(&browser, "Pause", &["davit rollout pause web"]);
    assert_eq!(t.get(&set).unwrap()["spec"]["paused"], true);
    t.edit(&set, json!({"spec": {"stages": stages("0s")}}));
    confirm(&browser, "Resume", &["davit rollout resume web"]);
    browser.sees_in("#stage-prod", &["Needs approval"]);
    confirm(&browser, "Approve", &["davit rollout approve web --stage prod --revision 1-"]);
    t.succeeded(&set);
    browser.sees_in("#stage-prod", &["Done", "2 of 2 updated"]);

    // A newer revision takes the place of the one whose approval is being confirmed.
    let awaits = |version: &str| t.says(&set, "AwaitingApproval", &[version]);
    working("1.1.0");
    let revision = awaits("1.1.0")["status"]["rollout"]["revision"]["id"].clone();
    browser.sees_in("#stage-prod", &["Needs approval", "Queued · runs 1.0.0"]);
    browser.screenshots("rollout-approval");
    browser.click("Approve");
    browser.sees_in("dialog", &["1.1.0", revision.as_str().unwrap()]);
    working("1.2.0");
    awaits("1.2.0");
    browser.click("Approve");
    browser.sees_in("dialog", &["was approved: what waits is stage prod of revision 3-"]);
    assert_ne!(t.get(&set).unwrap()["spec"]["approved"]["revision"], revision);

    let viewer = User::bound_to(&t.namespace, "view");
    let theirs = Server::start_with(viewer.kubeconfig(), &t.namespace, &[]);
    browser.open(&theirs.url(&page));
    browser.sees(&["Not every target is shown", "You may not patch installsets", "0 of 2 updated"]);
    assert!(["Approve", "Pause", "Roll back"].iter().all(|label| browser.is_disabled(label)));

    browser.open(&ui.url(&page));
    publish("1.3.0", "kind: [");
    browser.sees_in("#cause", &["A failure has halted the rollout", &targets[0]]);
    browser.sees_in("#stage-canary .cell", &["Failed"]);
    browser.screenshots("rollout-halted");
    confirm(&browser, "Pause", &["davit rollout pause web"]);
    browser.sees_in(".controls", &["Resume"]);
    confirm(&browser, "Roll back", &["(1.3.0) to 1-", "It also ends the pause.", "davit rollout undo web"]);
    browser.sees_in("#stage-canary .cell", &["Updated · runs 1.0.0"]);
    browser.click_on("#stage-canary .cell");
    browser.sees_in(".facts", &["Rollout", &format!("{}/web", t.namespace)]);
}
