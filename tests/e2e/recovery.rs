//! An App that is not in order: a failed upgrade, a rollback, a lost render, a status that cannot be written.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

fn refused() -> Value {
    merged(object("Service", "", "refused"), json!({"spec": {"ports": [{"port": 70000}]}}))
}

fn annotated(object: Value, annotations: Value) -> Value {
    merged(object, json!({"metadata": {"annotations": annotations}}))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_repair_takes_a_failed_upgrade_no_further_than_it_got() {
    let tenant = Tenant::new("failed-hook");
    let release = |version: &str, migration: &[Value]| {
        let in_order = |object, group: &str, rule: &str| {
            annotated(object, json!({"kapp.k14s.io/change-group": group, "kapp.k14s.io/change-rule": rule}))
        };
        let early = in_order(config_map("early", version), "early", "upsert before upserting migration");
        let late = in_order(config_map("late", version), "late", "upsert after upserting migration");
        let migration = migration.iter().map(|it| in_order(it.clone(), "migration", "upsert before upserting late"));
        inline(&stream(&[early, late].into_iter().chain(migration).collect::<Vec<_>>()))
    };
    tenant.succeeded(&tenant.app("app", release("1", &[])));
    tenant.says(&tenant.app("app", release("2", &[refused()])), "ObjectRefused", &[]);
    assert_eq!(["early", "late"].map(|name| tenant.value(name).unwrap()), ["2", "1"]);

    // The retries of the upgrade would put this one back too.
    tenant.edit(&tenant.object("ConfigMap", "early"), json!({"data": {"value": "tampered"}}));
    tenant.await_value("early", "2");
    tenant.edit(&tenant.object("ConfigMap", "late"), json!({"data": {"value": "tampered"}}));
    assert_eq!(eventually("a repair", || tenant.value("late").filter(|value| value != "tampered")), "1");
    tenant.delete(&tenant.object("ConfigMap", "late"));
    assert_eq!(eventually("a repair", || tenant.value("late")), "1");

    // Version 3 stops before its first write, and what version 2 wrote must not go back to version 1.
    let first = json!({"kapp.k14s.io/change-rule": "upsert before upserting early"});
    let early = annotated(config_map("early", "3"), json!({"kapp.k14s.io/change-group": "early"}));
    let late = annotated(config_map("late", "3"), json!({"kapp.k14s.io/change-rule": "upsert after upserting early"}));
    tenant.says(&tenant.app("app", inline(&stream(&[annotated(refused(), first), early, late]))), "ObjectRefused", &[]);
    tenant.edit(&tenant.object("ConfigMap", "early"), json!({"data": {"value": "tampered"}}));
    tenant.edit(&tenant.object("ConfigMap", "late"), json!({"data": {"value": "tampered"}}));
    tenant.await_value("late", "1");
    assert_eq!(tenant.value("early").unwrap(), "tampered");
}

/// Version 1.0.0 runs with the password `first` in a Secret, after 2.0.0 was rolled back.
fn rolled_back(test: &str) -> (Tenant, Value) {
    let tenant = Tenant::new(test);
    let login = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: login}\n\
                 stringData:\n  password: #@ data.values.password\n";
    let release = |version, rest: &str| {
        tenant.package(version, inline(&format!("{login}{}{rest}", stream(&[config_map("release", version)]))))
    };
    release("1.0.0", "");
    tenant.secret("values", &[("values.yml", "password: first")]);
    let spec = json!({"onFailure": "Rollback", "values": [{"secretRef": {"name": "values"}}]});
    let install = tenant.running(&tenant.install(">=1.0.0", spec), "1.0.0");
    release("2.0.0", &format!("#@ if not hasattr(data.values, 'mended'):\n{}#@ end\n", stream(&[refused()])));
    tenant.says(&install, "RolledBack", &["from 2.0.0 to 1.0.0"]);
    (tenant, install)
}

fn await_password(tenant: &Tenant, password: &str) {
    let has_it = |live: &Value| live["data"]["password"] == BASE64_STANDARD.encode(password);
    tenant.wait(&tenant.object("Secret", "login"), &format!("to hold {password}"), has_it);
}

fn failures(tenant: &Tenant) -> usize {
    tenant.history("web").iter().filter(|run| run.ends_with("Failed")).count()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn values_that_change_after_a_rollback_reach_the_version_that_runs() {
    let (mut tenant, install) = rolled_back("rotated");
    tenant.secret("values", &[("values.yml", "password: second")]);
    await_password(&tenant, "second");
    // The command line moves values into a new Secret, and deletes the old one.
    tenant.controller.restart();
    tenant.secret("newer", &[("values.yml", "password: third")]);
    tenant.edit(&install, json!({"spec": {"values": [{"secretRef": {"name": "newer"}}]}}));
    tenant.delete(&tenant.object("Secret", "values"));
    await_password(&tenant, "third");
    let live = tenant.says(&install, "RolledBack", &["from 2.0.0 to 1.0.0"]);
    assert!(!description(&live).contains("earlier values"), "{}", description(&live));
    assert_eq!(tenant.history("web").iter().filter(|run| *run == "Rollback:Succeeded").count(), 1);
    assert_eq!(tenant.value("release").unwrap(), "1.0.0");

    // The version that runs has no use for this value, so it is meant for the one that failed.
    tenant.secret("newer", &[("values.yml", "{password: third, mended: true}")]);
    tenant.running(&install, "2.0.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn values_that_cannot_reach_the_version_that_runs_are_reported() {
    let (tenant, install) = rolled_back("unreached");
    tenant.secret("values", &[("values.yml", "password: {not: text}")]);
    tenant.failed(&install, &["Secret", "login"]);
    tenant.secret("values", &[("values.yml", "password: second")]);
    await_password(&tenant, "second");

    let refuses = json!({"fetch": [{"inline": {"paths": {"a.yml": stream(&[refused()])}}}]});
    tenant.edit(&install, json!({"spec": {"paused": true}}));
    tenant.wait(&tenant.object("App", "web"), "to pause", |live| condition(live, "Paused").is_some());
    tenant.package("3.0.0", merged(inline(""), refuses));
    tenant.secret("values", &[("values.yml", "password: third")]);
    tenant.edit(&install, json!({"spec": {"paused": false}}));
    tenant.says(&install, "RolledBack", &["from 3.0.0 to 1.0.0", "earlier values"]);
    await_password(&tenant, "second");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_rolled_back_app_makes_its_lost_render_again() {
    let (mut tenant, install) = rolled_back("lost-render");
    for restarts in [false, true] {
        let render = tenant.find("App", "web").unwrap()["status"]["render"]["secrets"][0].clone();
        tenant.delete(&tenant.object("Secret", render.as_str().unwrap()));
        // A restart loses the key of the digests as well.
        if restarts {
            tenant.controller.restart();
        }
        tenant.delete(&tenant.object("ConfigMap", "release"));
        tenant.await_value("release", "1.0.0");
        tenant.says(&install, "RolledBack", &["from 2.0.0 to 1.0.0"]);
        assert_eq!(failures(&tenant), 1);
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_workload_that_reported_drift_leaves_unready_is_not_ready() {
    let tenant = Tenant::new("report-unready");
    let app = tenant.app("app", merged(inline(&stream(&[deployment("web")])), json!({"driftPolicy": "Report"})));
    let recovers = || {
        tenant.wait(&app, "to be ready", |live| {
            tenant.run_workloads(&tenant.namespace);
            phase(live) == "ReconcileSucceeded"
        })
    };
    recovers();
    let containers = json!({"containers": [{"name": "web", "image": "broken"}]});
    let drifted = tenant.edit(&tenant.object("Deployment", "web"), json!({"spec": {"template": {"spec": containers}}}));
    let live = tenant.says(&app, "Unhealthy", &["Deployment"]);
    assert!(condition(&live, "Drifted").is_some() && condition(&live, "Ready").unwrap()["status"] == "False");
    assert!(condition(&recovers(), "Drifted").is_some());
    assert_eq!(tenant.get(&drifted).unwrap()["spec"], drifted["spec"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_status_that_cannot_be_written_backs_off_and_makes_one_run() {
    let tenant = Tenant::new("no-status");
    let refusal = tenant.refuse("UPDATE", "apps/status", "true");
    let probe = format!("{}/status", url_of(&tenant.app("probe", json!({"paused": true}))));
    until("the policy to hold", || {
        tenant.request("PATCH", &probe, "application/merge-patch+json", &json!({})).is_err()
    });

    let app = tenant.app("app", inline(&stream(&[config_map("a", "1")])));
    until("a third try", || {
        tenant.runs("app").iter().map(|run| run["status"]["count"].as_i64().unwrap_or(1)).sum::<i64>() >= 3
    });
    assert_eq!((tenant.runs("app").len(), tenant.value("a")), (1, None));
    tenant.delete(&refusal);
    tenant.succeeded(&app);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_deletion_waits_for_a_state_that_it_cannot_read_just_now() {
    let mut tenant = Tenant::new("delete-unread");
    let kubeconfig = std::fs::read_to_string(tenant.dir.join("admin.kubeconfig")).unwrap();
    tenant.secret("far", &[("value", &kubeconfig)]);
    let cluster = json!({"namespace": tenant.namespace, "kubeconfigSecretRef": {"name": "far"}});
    let spec = merged(inline(&stream(&[config_map("a", "1")])), json!({"cluster": cluster}));
    let app = tenant.succeeded(&tenant.app("app", merged(spec, json!({"serviceAccountName": ""}))));

    // A restore from a backup drops the status. This server hangs up on each connection.
    tenant.controller.kill();
    tenant
        .request("PATCH", &format!("{}/status", url_of(&app)), "application/merge-patch+json", &json!({"status": null}))
        .unwrap();
    let broken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = std::fs::read_to_string(tenant.dir.join("port")).unwrap();
    let elsewhere =
        kubeconfig.replace(&format!("127.0.0.1:{}", port.trim()), &broken.local_addr().unwrap().to_string());
    std::thread::spawn(move || broken.incoming().for_each(drop));
    tenant.secret("far", &[("value", &elsewhere)]);
    tenant.delete(&app);
    tenant.controller.restart();
    tenant.failed(&app, &["Delete failed", "noopDelete"]);

    tenant.secret("far", &[("value", &kubeconfig)]);
    tenant.gone(&app);
    assert_eq!(tenant.value("a"), None);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_fetched_secret_reaches_the_version_that_runs_whose_spec_has_changed_since_it_was_stored() {
    let tenant = Tenant::new("fetched-secret");
    let rotate = |password: &str| {
        let login = merged(object("Secret", "", "login"), json!({"stringData": {"password": password}}));
        tenant.secret("files", &[("login.yml", &stream(&[login]))]);
    };
    let release = |text: &str| {
        let files = json!({"paths": {"a.yml": text}, "pathsFrom": [{"secretRef": {"name": "files"}}]});
        tenant.app("app", merged(inline(""), json!({"fetch": [{"inline": files}], "onFailure": "Rollback"})))
    };
    rotate("first");
    let good = stream(&[config_map("release", "1")]);
    tenant.succeeded(&release(&good));
    tenant.succeeded(&release(&format!("#! The same objects.\n{good}")));
    let app = tenant.says(&release(&stream(&[refused()])), "RolledBack", &[]);
    rotate("second");
    await_password(&tenant, "second");
    tenant.says(&app, "RolledBack", &[]);
    assert_eq!(tenant.history("app").iter().filter(|run| run.ends_with("Failed")).count(), 1);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_lost_render_is_not_made_again_from_the_config_map_that_broke_it() {
    let tenant = Tenant::new("lost-source");
    let files = |objects: &[Value]| {
        tenant.apply(&merged(tenant.object("ConfigMap", "files"), json!({"data": {"a.yml": stream(objects)}})))
    };
    files(&[config_map("release", "1")]);
    let fetch = json!([{"inline": {"pathsFrom": [{"configMapRef": {"name": "files"}}]}}]);
    let app =
        tenant.succeeded(&tenant.app("app", merged(inline(""), json!({"fetch": fetch, "onFailure": "Rollback"}))));
    files(&[config_map("release", "2"), refused()]);
    let live = tenant.says(&app, "RolledBack", &[]);
    tenant.delete(&tenant.object("Secret", live["status"]["render"]["secrets"][0].as_str().unwrap()));
    tenant.delete(&tenant.object("ConfigMap", "release"));
    tenant.says(&app, "RenderLost", &["cannot be fetched again"]);
    assert_eq!(tenant.value("release"), None);
}
