//! A changed ConfigMap or Secret, and the workloads that read it.

use crate::cli::operator;
use crate::harness::*;

const TEMPLATE: &str = r#"#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  password: #@ data.values.password
"#;

/// `web` reads the password, and `other` does not.
fn start(test: &str, in_package: Value, in_install: Value) -> (Tenant, Value) {
    let tenant = Tenant::new(test);
    let container = json!({"name": "web", "image": "web", "envFrom": [{"secretRef": {"name": "login"}}]});
    let web = merged(deployment("web"), json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
    let mut spec = merged(inline(&(TEMPLATE.to_owned() + &stream(&[web, deployment("other")]))), in_package);
    spec["fetch"][0]["inline"]["paths"]["values.yml"] = json!("#@data/values\n---\npassword: ''\n");
    tenant.package("1.0.0", spec);
    tenant.secret("values", &[("values.yml", "password: first-password")]);
    let install = tenant.install("1.0.0", merged(json!({"values": [{"secretRef": {"name": "values"}}]}), in_install));
    let install = settled(&tenant, &install);
    (tenant, install)
}

fn settled(tenant: &Tenant, install: &Value) -> Value {
    tenant.wait(install, "to succeed", |live| {
        tenant.run_workloads(&tenant.namespace);
        phase(live) == "ReconcileSucceeded"
    })
}

fn rotate(tenant: &Tenant, password: &str) {
    tenant.secret("values", &[("values.yml", &format!("password: {password}"))]);
}

fn template(tenant: &Tenant, name: &str) -> Value {
    tenant.find("Deployment", name).unwrap()["spec"]["template"].clone()
}

fn stale(install: &Value) -> &str {
    condition(install, "RestartNeeded").and_then(|it| it["message"].as_str()).unwrap_or_default()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_rotated_password_rolls_its_readers_and_the_run_waits_for_them() {
    let (mut tenant, install) = start("restart", json!({}), json!({}));
    let [web, other] = ["web", "other"].map(|name| template(&tenant, name));
    let switch = |tenant: &Tenant, on: bool| {
        let edited = tenant.edit(&install, json!({"spec": {"restartOnConfigChange": on}}));
        tenant.wait(&tenant.object("App", "web"), "to take it", |app| {
            app["spec"]["restartOnConfigChange"] == on && phase(app) == "ReconcileSucceeded"
        });
        tenant.succeeded(&edited);
    };
    let writes = tenant.writes();
    switch(&tenant, true);
    assert_eq!(tenant.writes(), writes, "turning it on writes nothing");

    rotate(&tenant, "second-password");
    tenant.says(&install, "Reconciling", &["waiting for Deployment", "/web"]);
    let rolled = template(&tenant, "web");
    assert_ne!(rolled, web);
    tenant.controller.restart();
    assert_eq!(stale(&settled(&tenant, &install)), "");

    // Neither a restart of the controller, a repair, a lost inventory nor turning it off rolls them again.
    tenant.edit(
        &tenant.object("Deployment", "web"),
        json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "x"}}}),
    );
    tenant.wait(&tenant.object("Deployment", "web"), "to be repaired", |live| {
        live["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "davit"
    });
    tenant.delete(&tenant.object("ConfigMap", "web.app"));
    switch(&tenant, false);
    assert_eq!([template(&tenant, "web"), template(&tenant, "other")], [rolled, other]);
    assert_eq!(tenant.list(&format!("/apis/apps/v1/namespaces/{}/replicasets", tenant.namespace)).len(), 3);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_password_that_breaks_the_pods_is_rolled_back_to_the_pods_that_still_run() {
    let (tenant, install) =
        start("restart-back", json!({"restartOnConfigChange": true}), json!({"onFailure": "Rollback"}));
    let impatient = json!({"spec": {"deploy": {"kapp": {"rawOptions": ["--wait-timeout=8s"]}}}});
    tenant.edit(&install, impatient);
    until("the option to be in force", || {
        tenant.history("web").iter().filter(|it| it.ends_with("Succeeded")).count() == 2
    });
    let (before, secret) = (template(&tenant, "web"), tenant.find("Secret", "login").unwrap());
    rotate(&tenant, "wrong-password");
    let install = tenant.says(&install, "RolledBack", &["timed out", "/web"]);
    assert_eq!((template(&tenant, "web"), stale(&install)), (before, ""));
    assert_eq!(tenant.find("Secret", "login").unwrap()["data"], secret["data"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn without_it_the_status_names_the_workloads_until_they_restart() {
    let (mut tenant, install) =
        start("stale", json!({"restartOnConfigChange": true}), json!({"restartOnConfigChange": false}));
    let (desk, before) = (operator(&tenant, &tenant.namespace), template(&tenant, "web"));
    let await_stale = |tenant: &Tenant, wanted: bool| {
        tenant.wait(&install, &format!("to be stale: {wanted}"), |live| {
            tenant.run_workloads(&tenant.namespace);
            phase(live) == "ReconcileSucceeded" && stale(live).is_empty() != wanted
        })
    };
    rotate(&tenant, "second-password");
    let named = await_stale(&tenant, true);
    assert_mentions(stale(&named), &[&format!("Deployment {}/web.", tenant.namespace), "restartOnConfigChange"]);
    assert!(!stale(&named).contains("other") && template(&tenant, "web") == before);

    rotate(&tenant, "first-password");
    await_stale(&tenant, false);
    rotate(&tenant, "third-password");
    await_stale(&tenant, true);
    tenant.controller.restart();
    tenant.edit(&install, json!({"spec": {"syncPeriod": "2h"}}));
    tenant.wait(&tenant.object("App", "web"), "to sync", |app| {
        app["spec"]["syncPeriod"] == "2h" && phase(app) == "ReconcileSucceeded" && !stale(app).is_empty()
    });
    desk.run("kubectl rollout restart deployment/web");
    await_stale(&tenant, false);

    rotate(&tenant, "fourth-password");
    await_stale(&tenant, true);
    // A Pod's age is in whole seconds.
    stays("it is stale", || !stale(&tenant.get(&install).unwrap()).is_empty());
    desk.run("kubectl delete pods --selector app=web --wait=false");
    await_stale(&tenant, false);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_package_that_init_writes_restarts_by_itself() {
    let tenant = Tenant::new("init-restarts");
    let desk = operator(&tenant, &tenant.namespace);
    desk.image("app:1", "app");
    let registry = &desk.registry;
    desk.run(&format!("davit package init greeter --image {registry}/app:1"));
    desk.run(&format!("davit package push greeter --to {registry}/greeter | kubectl apply -f -"));
    let greet = |greeting: &str| {
        let spec =
            json!({"packageRef": {"refName": "greeter.example.com"}, "values": [{"inline": {"greeting": greeting}}]});
        settled(&tenant, &tenant.install("", spec));
        template(&tenant, "greeter")
    };
    assert_ne!(greet("Hello"), greet("Good morning"));
}
