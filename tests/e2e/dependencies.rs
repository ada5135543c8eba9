//! Installs that need one another, and Apps that need a CRD.

use crate::harness::*;

fn needing(name: &str, needs: Value) -> Value {
    merged(inline(&stream(&[config_map(name, "1")])), json!({"dependsOn": needs}))
}

fn held_back(install: &Value) -> &str {
    condition(install, "HeldBack").and_then(|it| it["message"].as_str()).unwrap_or_default()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_app_waits_for_the_current_generation_across_a_restart() {
    let mut tenant = Tenant::new("depends-on");
    let web = tenant.app("web", needing("web", json!([{"name": "db"}])));
    tenant.says(&web, "DependencyMissing", &["/db (not found)"]);
    tenant.app("db", inline("a: #@ 1 // 0"));
    tenant.says(&web, "DependencyNotReady", &["/db (failed)"]);
    tenant.app("db", inline(&stream(&[deployment("db")])));
    tenant.says(&web, "DependencyNotReady", &["/db (not Ready)"]);
    tenant.controller.restart();
    stays("nothing is deployed", || tenant.value("web").is_none());
    until("web to deploy", || {
        tenant.run_workloads(&tenant.namespace);
        tenant.value("web").is_some()
    });

    // What runs stays Ready and repaired; only a change waits.
    tenant.succeeded(&web);
    tenant.says(&tenant.app("db", inline(&stream(&[deployment("next-db")]))), "Reconciling", &["next-db"]);
    assert_eq!(phase(&tenant.get(&web).unwrap()), "ReconcileSucceeded");
    tenant.says(&tenant.app("web", needing("next", json!([{"name": "db"}]))), "DependencyNotReady", &[]);
    tenant.delete(&tenant.object("ConfigMap", "web"));
    tenant.await_value("web", "1");
    assert!(tenant.value("next").is_none());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_cycle_is_reported_with_its_path_and_can_be_deleted() {
    let tenant = Tenant::new("cycle");
    let a = tenant.succeeded(&tenant.app("a", needing("a", json!([]))));
    let b = tenant.succeeded(&tenant.app("b", needing("b", json!([{"name": "a"}]))));
    let c = tenant.succeeded(&tenant.app("c", needing("c", json!([{"name": "b"}]))));
    let path = ["a", "c", "b", "a"].map(|name| format!("{}/{name}", tenant.namespace)).join(" -> ");
    tenant.says(&tenant.app("a", needing("a", json!([{"name": "c"}]))), "DependencyCycle", &[&path]);
    tenant.says(&tenant.app("me", needing("me", json!([{"name": "me"}]))), "DependencyCycle", &[]);
    [&a, &b, &c].into_iter().for_each(|app| tenant.delete(app));
    [&a, &b, &c].into_iter().for_each(|app| tenant.gone(app));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_example_installs_in_order_holds_back_and_deletes_in_reverse() {
    let mut tenant = Tenant::new("packages");
    tenant.apply_example("dependencies/install.yml");
    let [database, shop, reports] = ["database", "shop", "reports"].map(|name| tenant.object("PackageInstall", name));
    tenant.running(&reports, "1.0.0");
    let order = |tenant: &Tenant, verb: &str| {
        let requests = tenant.audit(&format!("system:serviceaccount:{}:installer", tenant.namespace));
        let of_maps = requests.iter().filter(|it| it["verb"] == verb).filter_map(|it| it["objectRef"]["name"].as_str());
        of_maps.filter(|name| !name.ends_with(".app")).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(order(&tenant, "create"), ["database", "shop", "reports"]);

    tenant.apply_example("dependencies/upgrade.yml");
    let held = tenant.wait(&database, "to be held back", |live| !held_back(live).is_empty());
    assert_mentions(held_back(&held), &["2.0.0", "/shop (needs ^1.0.0)"]);
    assert_eq!(held["status"]["version"], "1.0.0");
    let pin = |to: &str| json!({"spec": {"packageRef": {"versionSelection": {"constraints": to}}}});
    tenant.says(&tenant.edit(&database, pin("2.0.0")), "HeldBack", &["/shop"]);
    tenant.running(&tenant.edit(&database, pin(">=1.0.0")), "1.0.0");

    tenant.delete(&database);
    tenant.delete(&shop);
    tenant.says(&database, "Deleting", &["dependents", "/shop"]);
    tenant.says(&shop, "Deleting", &["dependents", "/reports"]);
    tenant.controller.restart();
    stays("the database runs", || tenant.value("database").is_some());
    tenant.delete(&reports);
    tenant.gone(&database);
    assert_eq!(order(&tenant, "delete"), ["reports", "shop", "database"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_owner_can_override_its_dependents() {
    let tenant = Tenant::new("override");
    tenant.apply_example("dependencies/install.yml");
    let [database, shop, reports] = ["database", "shop", "reports"].map(|name| tenant.object("PackageInstall", name));
    tenant.running(&reports, "1.0.0");
    tenant.apply_example("dependencies/upgrade.yml");
    let annotated =
        |name: &str| json!({"metadata": {"annotations": {format!("davit.dev/{name}-despite-dependents"): ""}}});
    tenant.running(&tenant.edit(&database, annotated("upgrade")), "2.0.0");
    let changed = json!({"spec": {"managedBy": "us"}});
    tenant.says(&tenant.edit(&shop, changed), "DependencyMissing", &["database.example.com ^1.0.0", "runs 2.0.0"]);
    tenant.remove(&database);
    tenant.says(&shop, "DependencyMissing", &["database.example.com ^1.0.0: install it"]);

    tenant.delete(&shop);
    tenant.says(&shop, "Deleting", &["/reports"]);
    tenant.edit(&shop, annotated("delete"));
    tenant.gone(&shop);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn another_namespace_counts_only_if_the_account_may_read_it() {
    let tenant = Tenant::new("across");
    let inner = format!("{}-inner", tenant.namespace);
    tenant.apply(&object("Namespace", "", &inner));
    tenant.apply(&object("ServiceAccount", &inner, "installer"));
    let grant = |namespace: &str, group: &str, resource: &str, verb: &str| {
        let rules = json!({"rules": [{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]});
        tenant.apply(&merged(object("Role", namespace, resource), rules));
        let subjects = json!([{"kind": "ServiceAccount", "name": "installer", "namespace": inner}]);
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": resource});
        tenant
            .apply(&merged(object("RoleBinding", namespace, resource), json!({"roleRef": role, "subjects": subjects})));
    };
    grant(&inner, "", "configmaps", "*");
    tenant.release("1.0.0");
    let needed = tenant.running(&tenant.install("1.0.0", json!({})), "1.0.0");
    let app = |name: &str, spec: Value| {
        let spec = merged(spec, json!({"serviceAccountName": "installer", "syncPeriod": "2s"}));
        tenant.apply(&merged(object("App", &inner, name), json!({"spec": spec})))
    };
    let by_name = app("by-name", needing("a", json!([{"name": "web", "namespace": tenant.namespace}])));
    let by_package =
        app("by-package", merged(needing("b", json!([])), json!({"dependencies": [{"refName": tenant.ref_name()}]})));
    tenant.says(&by_name, "DependencyForbidden", &["/web", "installer"]);
    tenant.says(&by_package, "DependencyMissing", &["install it"]);
    tenant.remove(&needed);

    tenant.running(&tenant.install("1.0.0", json!({})), "1.0.0");
    grant(&tenant.namespace, "packaging.carvel.dev", "packageinstalls", "get");
    tenant.succeeded(&by_name);
    tenant.succeeded(&by_package);
    tenant.delete(&needed);
    tenant.says(&needed, "Deleting", &["by-name", "by-package"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_new_crd_cuts_a_long_backoff_short() {
    let tenant = Tenant::new("unserved");
    let group = format!("{}.example.com", tenant.namespace);
    let widget = merged(object("Widget", "", "w"), json!({"apiVersion": format!("{group}/v1")}));
    let app = tenant.says(&tenant.app("app", inline(&stream(&[widget]))), "UnknownKind", &["Widget"]);
    // After the fourth failure, the next retry is 16 seconds away.
    tenant.wait(&app, "to back off", |live| live["status"]["consecutiveReconcileFailures"].as_i64() >= Some(4));
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec = json!({"spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions}});
    let crd = tenant.apply(&merged(object("CustomResourceDefinition", "", &format!("widgets.{group}")), spec));
    tenant.succeeded(&app);
    assert_mentions(&tenant.controller.log(), &["a CRD that the App awaits"]);
    tenant.remove(&app);
    tenant.delete(&crd);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_paused_dependent_holds_to_the_needs_of_the_version_that_it_runs() {
    let tenant = Tenant::new("needs-in-force");
    tenant.release("1.0.0+b.1");
    let install = tenant.running(&tenant.install("", json!({})), "1.0.0+b.1");
    let needs = json!({"dependencies": [{"refName": tenant.ref_name(), "constraints": "1.0.0"}]});
    let user = tenant.succeeded(&tenant.app("user", merged(needing("user", json!([])), needs)));
    tenant.edit(&user, json!({"spec": {"paused": true, "dependencies": null}}));
    tenant.release("2.0.0");
    tenant.wait(&install, "to be held back", |live| held_back(live).contains("/user"));
    tenant.edit(&user, json!({"spec": {"paused": false}}));
    tenant.running(&install, "2.0.0");
}
