//! The admission policy that makes approving a right of its own.

use crate::author_desk::Desk;
use crate::cli::{exits, operator};
use crate::harness::*;
use crate::upgrades_when::{frozen, held};

/// Both users may edit, and only ann may approve.
fn start(test: &str) -> (Tenant, Desk) {
    let tenant = Tenant::new(test);
    let desk = operator(&tenant, &tenant.namespace);
    desk.run(
        "kubectl create rolebinding editors --clusterrole davit-edit --user ann --user bob
         kubectl create rolebinding approvers --clusterrole davit-approver --user ann",
    );
    (tenant, desk)
}

/// The API server's refusal, if any.
fn attempt(desk: &Desk, user: &str, target: &str, spec: &Value) -> String {
    desk.write("patch.json", &json!({"spec": spec}).to_string());
    let patch = format!("kubectl patch {target} --as {user} --type merge --patch-file patch.json --dry-run=server");
    let output = desk.shell(&patch).output().unwrap();
    if output.status.success() { String::new() } else { String::from_utf8(output.stderr).unwrap() }
}

fn opt_in(tenant: &Tenant, desk: &Desk, level: &str) {
    desk.run(&format!("kubectl label namespace {} --overwrite davit.dev/approval-policy={level}", tenant.namespace));
    let user = if level == "strict" { "ann" } else { "bob" };
    until("the policy to apply", || {
        attempt(desk, user, "pkgi web", &json!({"approvedPlan": "x"})).contains("davit-approval")
    });
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn approving_or_loosening_needs_the_verb_and_tightening_does_not() {
    let (tenant, desk) = start("approve-verb");
    let window = |schedule, duration| json!({"schedule": schedule, "duration": duration});
    let freeze =
        |from, until| json!({"from": format!("{from}-01-01T00:00:00Z"), "until": format!("{until}-01-01T00:00:00Z")});
    let (night, noon) = (window("0 2 * * *", "2h"), window("0 12 * * *", "1h"));
    let upgrades =
        json!({"minimumAge": "72h", "step": "Major", "windows": [night, noon], "freezes": [freeze(2040, 2042)]});
    tenant.release("1.0.0");
    tenant.says(&tenant.install("", json!({"approval": "Manual", "upgrades": upgrades})), "AwaitingApproval", &[]);
    until("bob to have his role", || attempt(&desk, "bob", "pkgi web", &json!({"approvedPlan": "x"})).is_empty());
    opt_in(&tenant, &desk, "enforce");

    let rules = |upgrades: Value| json!({"upgrades": upgrades});
    for (spec, field) in [
        (json!({"approvedPlan": "x"}), "approvedPlan"),
        (json!({"approval": null}), "approval"),
        (json!({"approval": "Automatic"}), "approval"),
        (rules(Value::Null), "upgrades"),
        (rules(json!({"minimumAge": "71h59m"})), "upgrades.minimumAge"),
        (rules(json!({"minimumAge": null})), "upgrades.minimumAge"),
        (rules(json!({"step": "Any"})), "upgrades.step"),
        (rules(json!({"windows": []})), "upgrades.windows"),
        (rules(json!({"windows": [window("0 2 * * *", "3h")]})), "upgrades.windows"),
        (rules(json!({"windows": [merged(night.clone(), json!({"timeZone": "Asia/Tokyo"}))]})), "upgrades.windows"),
        (rules(json!({"windows": [night, noon, window("0 9 * * *", "1h")]})), "upgrades.windows"),
        (rules(json!({"freezes": null})), "upgrades.freezes"),
        (rules(json!({"freezes": [freeze(2040, 2041)]})), "upgrades.freezes"),
    ] {
        assert_mentions(&attempt(&desk, "bob", "pkgi web", &spec), &[&format!("spec.{field}"), "the verb approve"]);
        assert_eq!(attempt(&desk, "ann", "pkgi web", &spec), "", "{spec}");
    }
    for spec in [json!({"approvedPlan": "x"}), json!({"approval": null}), rules(Value::Null)] {
        assert_mentions(&attempt(&desk, "bob", "app web", &spec), &["the verb approve"]);
    }
    for spec in [
        json!({"paused": true}),
        rules(json!({"minimumAge": "100h", "step": "Minor", "windows": [window("0 2 * * *", "90m")]})),
        rules(json!({"freezes": [freeze(2030, 2031), freeze(2039, 2043)]})),
    ] {
        assert_eq!(attempt(&desk, "bob", "pkgi web", &spec), "", "{spec}");
    }
    let owner =
        json!({"apiVersion": "packaging.carvel.dev/v1alpha1", "kind": "PackageInstall", "name": "web", "uid": "x"});
    desk.write("owner.json", &json!({"metadata": {"ownerReferences": [owner]}}).to_string());
    let adopt = "kubectl patch app web --as bob --type merge --patch-file owner.json --dry-run=server";
    assert_mentions(&exits(&desk, 1, adopt), &["giving an owner", "the verb approve"]);

    let create = |user: &str, spec: Value| {
        desk.write("new.json", &merged(tenant.object("App", "new"), json!({"spec": spec})).to_string());
        desk.shell(&format!("kubectl create -f new.json --as {user} --dry-run=server"))
            .output()
            .unwrap()
            .status
            .success()
    };
    let own_window = rules(json!({"windows": [noon]}));
    assert!(create("bob", own_window.clone()) && !create("bob", json!({"approvedPlan": "x"})));
    opt_in(&tenant, &desk, "strict");
    assert!(!create("bob", own_window.clone()) && create("ann", own_window) && create("bob", frozen()));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_run_names_who_approved_and_nobody_can_give_anothers_name() {
    let (tenant, desk) = start("approver");
    tenant.release("1.0.0");
    let install = tenant.install("", frozen());
    tenant.running(&install, "1.0.0");
    opt_in(&tenant, &desk, "enforce");
    tenant.release("1.1.0");
    let digest = held(&tenant, &install, "Freeze")["digest"].clone();
    let by = |user, plan: &Value| json!({"approvedPlan": digest, "approvedBy": {"user": user, "plan": plan}});
    for target in ["pkgi web", "app web"] {
        assert_mentions(&attempt(&desk, "ann", target, &by("bob", &digest)), &["your own name", "ann"]);
        assert_mentions(&attempt(&desk, "ann", target, &by("ann", &json!("other"))), &["your own name"]);
        assert_mentions(&attempt(&desk, "bob", target, &by("bob", &digest)), &["the verb approve"]);
    }
    let approve_as = |user: &str| {
        format!(
            "cp .kube/config as; kubectl config --kubeconfig as set users.admin.act-as {user}; davit approve web --yes --kubeconfig as"
        )
    };
    assert_mentions(&exits(&desk, 1, &approve_as("bob")), &["the verb approve"]);
    exits(&desk, 0, &approve_as("ann"));
    let last_run = || tenant.runs("web").pop().unwrap()["spec"].clone();
    assert_eq!([&last_run()["approvedBy"], &last_run()["approvedPlan"]], [&json!("ann"), &digest]);
    assert_mentions(&desk.run("davit history web --run last"), &["Approved by: ann"]);

    // The name that stays in the spec is not taken for the next approval's.
    tenant.release("1.2.0");
    let next = tenant.wait(&install, "to plan 1.2.0", |live| live["status"]["pendingPlan"]["version"] == "1.2.0");
    tenant.edit(&install, json!({"spec": {"approvedPlan": next["status"]["pendingPlan"]["digest"]}}));
    tenant.running(&install, "1.2.0");
    assert!(last_run()["approvedBy"].is_null() && last_run()["trigger"] == "Approval");
    opt_in(&tenant, &desk, "strict");
    assert_mentions(&attempt(&desk, "ann", "pkgi web", &json!({"approvedPlan": "x"})), &["must name who gives it"]);
    assert_eq!(attempt(&desk, "ann", "pkgi web", &by("ann", &digest)), "");
}
