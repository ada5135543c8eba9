//! Deleting Apps and installs.

use crate::harness::*;

fn one_map() -> Value {
    inline(&stream(&[config_map("a", "1")]))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_install_that_made_nothing_goes_at_once() {
    let tenant = Tenant::new("made-nothing");
    tenant.release("1.0.0");
    tenant.remove(&tenant.failed(&tenant.install("", json!({"serviceAccountName": "never"})), &["never"]));
    assert_eq!(tenant.find("App", "web"), None);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn deletion_needs_no_package_or_values_and_ignores_a_pause() {
    let tenant = Tenant::new("bare-delete");
    let (package, values) = (tenant.release("1.0.0"), tenant.secret("values", &[]));
    let install = tenant.succeeded(&tenant.install("", json!({"values": [{"secretRef": {"name": "values"}}]})));
    tenant.delete(&package);
    tenant.delete(&values);
    tenant.remove(&tenant.edit(&install, json!({"spec": {"paused": true}})));
    assert_eq!(tenant.value("release"), None);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn without_its_account_a_deletion_lists_what_is_left_and_the_way_out() {
    let tenant = Tenant::new("no-account");
    tenant.release("1.0.0");
    let install = tenant.succeeded(&tenant.install("", json!({})));
    tenant.delete(&tenant.object("ServiceAccount", "installer"));
    tenant.failed(&install, &["installer"]);
    tenant.delete(&install);
    tenant.failed(&install, &["Delete failed", "\"installer\" not found", "release", "noopDelete"]);
    tenant.edit(&install, json!({"spec": {"noopDelete": true}}));
    tenant.gone(&install);
    assert!(tenant.value("release").is_some() && tenant.find("ConfigMap", "web.app").is_some());

    tenant.apply(&tenant.object("ServiceAccount", "installer"));
    tenant.remove(&tenant.succeeded(&tenant.install("", json!({}))));
    assert_eq!(tenant.value("release"), None, "a new install of that name takes the objects back");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_namespace_goes_with_its_apps_even_if_the_controller_was_down() {
    let mut tenant = Tenant::new("namespace");
    tenant.release("1.0.0");
    tenant.succeeded(&tenant.install("", json!({})));
    tenant.controller.kill();
    let namespace = object("Namespace", "", &tenant.namespace);
    tenant.delete(&namespace);
    tenant.gone(&tenant.object("ServiceAccount", "installer"));
    tenant.controller.restart();
    tenant.gone(&tenant.object("PackageInstall", "web"));
    tenant.gone(&tenant.object("App", "web"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_inner_install_finishes_before_its_account_goes() {
    let tenant = Tenant::new("nested");
    let inner = format!("{}-inner", tenant.namespace);
    let outside = merged(config_map("outside", "1"), json!({"metadata": {"namespace": tenant.namespace}}));
    let package = tenant.package_manifest("1.0.0", inline(&stream(&[outside])));
    let reference = json!({"refName": tenant.ref_name(), "versionSelection": {}});
    let mut objects = admin_account(&inner, "inner").to_vec();
    objects.extend([
        object("Namespace", "", &inner),
        merged(package, json!({"metadata": {"namespace": inner}})),
        merged(
            object("PackageInstall", &inner, "web"),
            json!({"spec": {"serviceAccountName": "inner", "packageRef": reference}}),
        ),
    ]);
    let app = tenant.succeeded(&tenant.app("outer", inline(&stream(&objects))));
    assert!(tenant.value("outside").is_some());
    tenant.remove(&app);
    assert_eq!((tenant.value("outside"), tenant.get(&object("Namespace", "", &inner))), (None, None));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn lost_state_is_recovered_and_a_lookalike_is_left_alone() {
    let tenant = Tenant::new("lost-state");
    tenant.succeeded(&tenant.app("app", one_map()));
    let labels = tenant.find("ConfigMap", "a").unwrap()["metadata"]["labels"].clone();
    let echo = tenant.apply(&merged(tenant.object("ConfigMap", "echo"), json!({"metadata": {"labels": labels}})));
    tenant.delete(&tenant.object("ConfigMap", "app.app"));
    let app = tenant.succeeded(&tenant.app("app", inline(&stream(&[config_map("b", "1")]))));
    assert_eq!(tenant.value("a"), None);
    tenant.delete(&tenant.object("ConfigMap", "app.app"));
    tenant.remove(&app);
    assert_eq!((tenant.value("b"), tenant.get(&echo)), (None, Some(echo)));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn kills_during_deploys_and_deletion_leak_and_lose_nothing() {
    let mut tenant = Tenant::new("kill");
    let release = |round: usize| {
        inline(&stream(&(0..60).map(|n| config_map(&format!("map-{}", round * 30 + n), "1")).collect::<Vec<_>>()))
    };
    let url = format!("/api/v1/namespaces/{}/configmaps?labelSelector=kapp.k14s.io/app", tenant.namespace);
    let names = || {
        cluster().list(&url).iter().map(|map| map["metadata"]["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    // Each round is killed once it has begun to write, and the next one drops half of what it wanted.
    for round in 0..4 {
        tenant.app("app", release(round));
        until("the first new object", || {
            names().iter().any(|name| name[4..].parse::<usize>().unwrap() >= round * 30 + 30)
        });
        tenant.controller.restart();
    }
    let app = tenant.succeeded(&tenant.object("App", "app"));
    let mut expected: Vec<_> = (90..150).map(|n| format!("map-{n}")).collect();
    expected.sort();
    assert_eq!(names(), expected);

    tenant.delete(&app);
    until("the first deletion", || names().len() < 60);
    tenant.controller.restart();
    tenant.gone(&app);
    assert_eq!((names(), tenant.find("ConfigMap", "app.app")), (Vec::new(), None));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_deletion_obeys_its_own_options_and_repairs_nothing_meanwhile() {
    let tenant = Tenant::new("delete-options");
    let spec = |option: &str| {
        let kapp = json!({"intoNs": tenant.namespace, "delete": {"rawOptions": [option]}});
        let held = merged(
            config_map("held", "1"),
            json!({"metadata": {"namespace": "elsewhere", "finalizers": ["example.com/hold"]}}),
        );
        merged(inline(&stream(&[held, config_map("free", "1")])), json!({"deploy": [{"kapp": kapp}]}))
    };
    let app = tenant.succeeded(&tenant.app("app", spec("--wait-timeout=1s")));
    tenant.delete(&app);
    tenant.failed(&app, &["timed out after 1s", "example.com/hold"]);
    let held = tenant.edit(&tenant.object("ConfigMap", "held"), json!({"data": {"value": "edited"}}));
    stays("nothing is repaired", || tenant.value("free").is_none() && tenant.value("held").unwrap() == "edited");
    tenant.app("app", spec("--wait=false"));
    tenant.gone(&app);
    tenant.edit(&held, json!({"metadata": {"finalizers": null}}));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_app_that_was_restored_without_its_status_still_deletes_its_objects() {
    let mut tenant = Tenant::new("restored");
    let app = tenant.succeeded(&tenant.app("app", one_map()));
    tenant.controller.kill();
    let status = format!("{}/status", url_of(&app));
    tenant.request("PATCH", &status, "application/merge-patch+json", &json!({"status": null})).unwrap();
    tenant.delete(&app);
    tenant.controller.restart();
    tenant.gone(&app);
    assert_eq!((tenant.value("a"), tenant.find("ConfigMap", "app.app")), (None, None));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_app_whose_state_has_a_strangers_name_deploys_nothing_and_goes_without_it() {
    let tenant = Tenant::new("stranger");
    tenant.apply(&merged(tenant.object("ConfigMap", "web.app"), json!({"data": {"value": "theirs"}})));
    let app = tenant.app("web", inline(&stream(&[config_map("a", "1")])));
    tenant.failed(&app, &["someone else's"]);
    assert_eq!(tenant.value("a"), None);
    tenant.remove(&app);
    assert_eq!(tenant.value("web.app").as_deref(), Some("theirs"));
}
