//! `davit rollback` and `davit values`.

use super::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn version_and_values_go_back_together_after_the_runs_have_expired() {
    let tenant = Tenant::with_flags("undo", &["--run-ttl", "1s"]);
    let desk = operator(&tenant, &tenant.namespace);
    versioned(&tenant, "1.0.0");
    versioned(&tenant, "2.0.0");
    desk.write("good.yml", "a: good");
    desk.write("wrong.yml", "b: wrong");
    desk.run(&install(&tenant, "--version 1.0.0 --service-account installer -f good.yml"));
    desk.run("davit install web -f wrong.yml");
    until("the runs to expire", || tenant.runs("web").is_empty());
    assert_eq!(desk.run("davit values web; davit values web --run 1"), "b: wrong\na: good");
    assert_eq!(data(&desk, "davit values web --run 1 --all"), json!({"a": "good", "b": "b0", "c": "c0"}));
    assert_mentions(&desk.run("davit history web"), &["Succeeded"]);

    desk.run("davit rollback web --dry-run");
    assert_eq!(tenant.value("release").unwrap(), "1.0.0 a0 wrong c0");
    assert_mentions(&desk.run("davit rollback web"), &["run 1", "web is ready"]);
    assert_eq!(tenant.value("release").unwrap(), "1.0.0 good b0 c0");

    desk.run("davit install web --version 2.0.0 --set c=new");
    assert_eq!(tenant.value("release").unwrap(), "2.0.0 good b0 new");
    desk.run("davit rollback web --run 2");
    assert_eq!(tenant.value("release").unwrap(), "1.0.0 a0 wrong c0");
    desk.run("davit rollback web");
    assert_eq!(tenant.value("release").unwrap(), "2.0.0 good b0 new");
    desk.run("davit rollback web --to 1.0.0");
    assert_eq!(tenant.value("release").unwrap(), "1.0.0 good b0 new");

    // A run that failed shows its values, and is no way back.
    exits(&desk, 1, "davit install web --set a=[1]");
    assert_eq!(data(&desk, "davit values web --run last")["a"], json!([1]));
    desk.refused("davit rollback web --run 8", &["did not succeed"]);
    desk.refused("davit values web --run 99", &["not on record", "1, 2, 3"]);
    desk.run("davit rollback web");
    assert_eq!(data(&desk, "davit values web"), json!({"a": "good", "c": "new"}));
    assert_eq!(desk.run("kubectl get secret -l davit.dev/created-for -o name").lines().count(), 1);
    desk.run("davit delete web --yes");
    assert_eq!(desk.run("kubectl get secret -o name"), "");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn values_come_back_from_any_source_and_the_users_objects_stay_as_they_are() {
    let (tenant, desk) = start("undo-sources");
    versioned(&tenant, "1.0.0");
    let set = |n: u8| {
        tenant.secret("mine", &[("values.yml", &format!("a: a{n}"))]);
        tenant.apply(&merged(
            tenant.object("ConfigMap", "mine"),
            json!({"data": {"v.yml": format!("b: b{n}"), "x": "-"}}),
        ));
    };
    let values = |c: &str| {
        let named = [json!({"secretRef": {"name": "mine"}}), json!({"configMapRef": {"name": "mine", "key": "v.yml"}})];
        json!({"values": [named[0], named[1], {"inline": {"c": c}}]})
    };
    set(1);
    let live = tenant.succeeded(&tenant.install("^1", values("c1")));
    set(2);
    tenant.install("^1", values("c2"));
    tenant.await_value("release", "1.0.0 a2 b2 c2");
    tenant.succeeded(&live);

    let said = exits(&desk, 0, "davit rollback web --run 1");
    assert_mentions(&said, &["Secret \"mine\" has changed since", "ConfigMap \"mine\" has changed since"]);
    assert_eq!(tenant.value("release").unwrap(), "1.0.0 a1 b1 c1");
    assert_eq!(tenant.find("ConfigMap", "mine").unwrap()["data"]["v.yml"], "b: b2");
    assert_eq!(tenant.get(&live).unwrap()["spec"]["packageRef"]["versionSelection"]["constraints"], "^1");
    desk.run("davit install web --set a=later");
    assert_eq!(tenant.value("release").unwrap(), "1.0.0 later b1 c1");

    let app = tenant.find("App", "web").unwrap();
    assert!(!app["status"].to_string().contains("later"));
    tenant.delete(&tenant.object("Secret", app["status"]["revisions"][0]["secrets"][0].as_str().unwrap()));
    desk.refused("davit rollback web --run 1", &["are lost"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_rollback_needs_no_approval_and_lets_nothing_else_past() {
    let (tenant, desk) = start("undo-approval");
    versioned(&tenant, "1.0.0");
    versioned(&tenant, "2.0.0");
    desk.run(&install(&tenant, "--version 1.0.0 --service-account installer --set a=one"));
    exits(&desk, 3, "davit install web --approval Manual --version 2.0.0 --set a=two");
    desk.run("davit approve web --yes");

    // The field that a rollback sets does nothing for input that never ran.
    let live = tenant.object("PackageInstall", "web");
    tenant.edit(&live, json!({"spec": {"rollbackFromRun": 2}}));
    exits(&desk, 3, "davit install web --set a=unseen");
    exits(&desk, 3, "davit rollback web --to 1.0.0");
    assert_eq!(tenant.value("release").unwrap(), "2.0.0 two b0 c0");

    // The first step back drops the plan, and the second undoes the upgrade.
    desk.run("davit rollback web");
    assert_eq!(tenant.value("release").unwrap(), "2.0.0 two b0 c0");
    desk.run("davit rollback web");
    assert_eq!(tenant.value("release").unwrap(), "1.0.0 one b0 c0");
    exits(&desk, 3, "davit install web --version 2.0.0 --set a=two");
}

#[test]
#[ignore = "needs a cluster and helm: run hack/test"]
fn a_chart_goes_back_too() {
    let (tenant, desk) = start("undo-chart");
    let chart = |version| Chart::web(version).with("values.yaml", "note: plain\nsize: 1\n");
    let repository = ChartRepository::of(&[chart("1.0.0"), chart("v1.1.0")]);
    let url = repository.url();
    desk.run(&format!("davit install web --chart {url}/web --version 1.0.0 --create-rbac --set note=first"));
    exits(&desk, 3, "davit install web --approval Manual --version 1.1.0 --set note=second");
    desk.run("davit approve web --yes");
    assert_eq!(data(&desk, "davit values web --all"), json!({"note": "second", "size": 1}));
    desk.run("davit rollback web");
    assert_eq!(tenant.value("web").unwrap(), "1.0.0 first");
    desk.run("davit rollback web --run 2");
    assert_eq!(tenant.value("web").unwrap(), "v1.1.0 second");
}
