//! What goes wrong shows where the user is looking.

use super::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_failing_repository_shows_wherever_its_packages_are_missed() {
    let (tenant, desk) = start("cause-repo");
    let publish = |version: &str| {
        let package = tenant.package_manifest(version, inline(&stream(&[config_map("release", version)])));
        push_bundle(&format!("{}:{version}", tenant.namespace), &files(&[("packages/web.yml", &stream(&[package]))]));
    };
    let point_at = |tag: &str| {
        let fetch = json!({"imgpkgBundle": {"image": format!("{}/{}:{tag}", registry(), tenant.namespace)}});
        tenant.apply(&merged(
            tenant.object("PackageRepository", "main"),
            json!({"spec": {"fetch": fetch, "syncPeriod": "1h"}}),
        ))
    };
    publish("1.0.0");
    tenant.succeeded(&point_at("1.0.0"));
    let live = tenant.says(&tenant.install("2.0.0", json!({})), "NoMatchingVersion", &[]);
    tenant.says(&point_at("2.0.0"), "FetchFailed", &[]);

    let fault = format!("PackageRepository {}/main is failing: Fetching", tenant.namespace);
    tenant.wait(&live, "to name the repository", |it| it["status"]["usefulErrorMessage"].to_string().contains(&fault));
    assert_mentions(&exits(&desk, 0, "davit package list"), &[&fault, "1.0.0"]);
    assert_mentions(&exits(&desk, 1, "davit install web --version 2.0.0"), &[&fault]);
    assert_mentions(&exits(&desk, 1, "davit install other -p unknown.example.com"), &[&fault]);
    let all = desk.run("davit status -A");
    assert!(all.lines().any(|it| [&tenant.namespace, "main", "Failed"].iter().all(|part| it.contains(part))), "{all}");
    assert_mentions(&desk.run("davit status main"), &["PackageRepository", "FetchFailed", "Cause:"]);
    assert_eq!(data(&desk, "davit status pkgr/main")["state"], "Failed");
    assert_mentions(&exits(&desk, 1, "davit kick main"), &["kicked", "FetchFailed"]);

    publish("2.0.0");
    assert_mentions(&desk.run("davit kick main"), &["main is ready"]);
    tenant.running(&live, "2.0.0");
    desk.run("davit pause repository/main");
    desk.refused("davit kick main", &["is paused"]);
    assert_mentions(&desk.run("davit resume main"), &["main is ready"]);
    assert!(!exits(&desk, 0, "davit package list").contains(&fault));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_slip_in_the_values_is_named_by_the_command_that_made_it() {
    let (tenant, desk) = start("cause-values");
    let schema =
        json!({"openAPIv3": {"properties": {"replicas": {"type": "integer", "default": 1}, "timeoutSeconds": {}}}});
    tenant.edit(&tenant.release("1.0.0"), json!({"spec": {"valuesSchema": schema}}));
    let slips = ["replicaz: unknown key; did you mean replicas?", "did you mean timeoutSeconds?"];
    let said = exits(&desk, 0, &install(&tenant, "--service-account installer --set replicaz=4 --set timeoutSecnd=1"));
    assert_mentions(&said, &[&slips[..], &["Warning", "1.0.0, with warnings"]].concat());
    for command in ["status web", "diff web", "kick web"] {
        assert_mentions(&exits(&desk, 0, &format!("davit {command}")), &slips);
    }
    for command in ["status", "tree"] {
        assert_mentions(&desk.run(&format!("davit {command}")), &slips[..1]);
    }
    assert_eq!(data(&desk, "davit values web --all")["replicas"], 1);
    assert!(!exits(&desk, 0, "davit install web --reset-values").contains("arning"));

    // It changed no object, and still is what a rollback undoes.
    desk.run("davit install web --set replicaz=5 && davit rollback web");
    assert_eq!(data(&desk, "davit values web"), json!({}));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_deletion_names_the_claims_that_it_leaves() {
    let (tenant, desk) = start("cause-claims");
    let _kubelet = Kubelet::start(&tenant);
    tenant.package("1.0.0", database());
    desk.run(&install(&tenant, "--create-rbac --set image=good --set password=p"));
    let claim = tenant.find("PersistentVolumeClaim", "data-db-0").unwrap();
    tenant.apply(&merged(tenant.object("PersistentVolumeClaim", "data-db-other"), json!({"spec": claim["spec"]})));
    let named = format!("PersistentVolumeClaim {}/data-db-0", tenant.namespace);
    assert_mentions(&desk.run("davit delete web --dry-run"), &[&format!("leave {named}")]);
    let said = exits(&desk, 0, "davit delete web --yes");
    assert_mentions(said.split_once("web deleted").unwrap().1, &[&named]);
    assert!(!said.contains("data-db-other") && tenant.get(&claim).is_some(), "{said}");
}
