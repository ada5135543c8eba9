//! Manifests that are applied, compared and deleted as files.

use super::*;

/// One ConfigMap at home, and one ClusterRole, which no namespace takes along.
fn far_and_near(tenant: &Tenant) -> Value {
    let role = object("ClusterRole", "", &tenant.namespace);
    let package = tenant.package_manifest("1.0.0", inline(&stream(&[config_map("release", "1"), role.clone()])));
    tenant.apply(&merged(package, json!({"metadata": {"namespace": GLOBAL}})));
    role
}

fn created_for(desk: &Desk, namespace: &str) -> String {
    let kinds = "serviceaccount,secret,role,rolebinding,clusterrole,clusterrolebinding";
    desk.run(&format!("kubectl get {kinds} -A -l davit.dev/created-for={namespace}.web -o name"))
}

fn unpublish(tenant: &Tenant) {
    tenant.delete(&object("Package", GLOBAL, &format!("{}.1.0.0", tenant.ref_name())));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_manifests_uninstall_in_any_order() {
    let (tenant, desk) = start("git-order");
    let role = far_and_near(&tenant);
    let manifests = desk.objects(&install(&tenant, "--create-rbac --set a=1 --dry-run -o yaml"));
    let (live, count) = (tenant.object("PackageInstall", "web"), manifests.len());
    let orders: [Vec<_>; 3] =
        [(0..count).collect(), (0..count).rev().collect(), (0..count).map(|at| (at * 3 + 1) % count).collect()];
    for order in orders {
        desk.write("all.yml", &stream(&order.iter().map(|at| manifests[*at].clone()).collect::<Vec<_>>()));
        desk.run("kubectl apply -f all.yml");
        tenant.succeeded(&live);
        desk.run("kubectl delete -f all.yml --timeout 80s");
        assert_eq!((tenant.value("release"), tenant.get(&role), tenant.find("App", "web")), (None, None, None));
        assert_eq!(created_for(&desk, &tenant.namespace), "", "{order:?}");
    }

    // With nothing to serve, they go at once.
    desk.run("kubectl apply -f all.yml");
    tenant.remove(&tenant.succeeded(&live));
    desk.run("kubectl delete -f all.yml --ignore-not-found --timeout 80s");
    unpublish(&tenant);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn they_go_with_their_namespace_while_the_controller_is_down() {
    let (mut tenant, desk) = start("git-namespace");
    let (role, inner) = (far_and_near(&tenant), format!("{}-inner", tenant.namespace));
    desk.run(&install(&tenant, &format!("-n {inner} --create-namespace --create-rbac --dry-run -o yaml > all.yml")));
    desk.run("kubectl apply -f all.yml");
    tenant.succeeded(&object("PackageInstall", &inner, "web"));
    tenant.controller.kill();
    desk.run("kubectl delete -f all.yml --wait=false");
    tenant.gone(&object("ConfigMap", &inner, "web.app"));
    // No token is issued in a namespace that is being deleted.
    tenant.controller.restart();
    tenant.gone(&object("Namespace", "", &inner));
    assert_eq!((tenant.get(&role), created_for(&desk, &inner)), (None, String::new()));
    let deletions = tenant.audit(&format!("/clusterroles/{}\"", tenant.namespace));
    let by: Vec<_> =
        deletions.iter().filter(|it| it["verb"] == "delete").map(|it| &it["impersonatedUser"]["username"]).collect();
    assert_eq!(by, [&json!(format!("system:serviceaccount:{inner}:web-installer"))]);
    unpublish(&tenant);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_right_that_was_taken_away_is_not_there_for_the_uninstall() {
    let (tenant, desk) = start("git-revoked");
    let role = far_and_near(&tenant);
    desk.run(&install(&tenant, "--create-rbac --dry-run -o yaml > all.yml && kubectl apply -f all.yml"));
    let live = tenant.succeeded(&tenant.object("PackageInstall", "web"));
    let binding = object("ClusterRoleBinding", "", &format!("davit:{}:web", tenant.namespace));
    let subjects = tenant.get(&binding).unwrap()["subjects"].clone();
    tenant.edit(&binding, json!({"subjects": []}));
    desk.run("kubectl delete -f all.yml --wait=false");
    tenant.failed(&live, &["Delete failed", "forbidden"]);
    assert!(tenant.get(&role).is_some());

    tenant.edit(&binding, json!({"subjects": subjects}));
    until("all of it to go", || tenant.get(&role).is_none() && created_for(&desk, &tenant.namespace).is_empty());
    unpublish(&tenant);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_diff_takes_the_files_of_a_pull_request_and_writes_nothing() {
    let (tenant, desk) = start("git-diff");
    versioned(&tenant, "1.0.0");
    let unpublished = merged(versioned(&tenant, "2.0.0"), json!({"metadata": {"managedFields": null}}));
    tenant.delete(&unpublished);
    let values = |text: &str| merged(object("Secret", "", "values"), json!({"stringData": {"v.yml": text}}));
    let web = |version: &str| {
        let package = json!({"refName": tenant.ref_name(), "versionSelection": {"constraints": version}});
        let entries = json!([{"secretRef": {"name": "values"}}]);
        let spec = json!({"serviceAccountName": "installer", "packageRef": package, "values": entries});
        merged(object("PackageInstall", "", "web"), json!({"spec": spec}))
    };
    let save = |path: &str, objects: &[Value]| {
        desk.write(path, &format!("\u{feff}# web\n{}---\n", stream(objects)).replace('\n', "\r\n"));
    };
    save("repo/web.yml", &[web("1.0.0")]);
    save("repo/values.yaml", &[values("a: one")]);
    assert_mentions(&exits(&desk, 1, "davit diff -f repo"), &["value: 1.0.0 one b0 c0", "1 to create"]);
    assert_eq!((tenant.find("PackageInstall", "web"), tenant.find("Secret", "values")), (None, None));
    desk.run("kubectl apply -f repo");
    tenant.succeeded(&tenant.object("PackageInstall", "web"));
    assert_mentions(&exits(&desk, 0, "davit diff -f repo/web.yml -f repo/values.yaml"), &["no changes"]);

    // Values alone reach the install that reads them.
    save("repo/values.yaml", &[values("a: two")]);
    assert_mentions(&exits(&desk, 1, "davit diff -f - < repo/values.yaml"), &["1.0.0 one b0", "1.0.0 two b0"]);
    save("repo/web.yml", &[web("2.0.0")]);
    assert_mentions(&exits(&desk, 2, "davit diff -f repo"), &["the versions are 1.0.0"]);
    save("repo/package.yml", &[unpublished]);
    let shown: Value = serde_json::from_str(&desk.run("davit diff -f repo -o json || test $? = 1")).unwrap();
    assert_eq!([&shown[0]["name"], &shown[0]["version"]], ["web", "2.0.0"]);
    assert_mentions(shown[0]["diff"].as_str().unwrap(), &["2.0.0 two b0"]);
    assert_eq!(tenant.value("release").unwrap(), "1.0.0 one b0 c0");

    // A whole new namespace, with its Package.
    let inner = format!("{}-inner", tenant.namespace);
    let package = merged(
        tenant.package_manifest("1.0.0", inline(&stream(&[config_map("new", "1")]))),
        json!({"metadata": {"namespace": null}}),
    );
    save("new.yml", &[object("Namespace", "", &inner), package, values(""), web("1.0.0")]);
    assert_mentions(&exits(&desk, 1, &format!("davit diff -n {inner} -f new.yml")), &["1 to create", "could not try"]);
    desk.write("plain.yml", "a: b");
    assert_mentions(&exits(&desk, 2, "davit diff -f plain.yml"), &["plain.yml", "no manifest"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_protected_install_keeps_its_account_and_rights() {
    let (tenant, desk) = start("git-protected");
    far_and_near(&tenant);
    desk.run(&install(&tenant, "--create-rbac --dry-run -o yaml > all.yml && kubectl apply -f all.yml"));
    let live = tenant.succeeded(&tenant.object("PackageInstall", "web"));
    let binding = object("ClusterRoleBinding", "", &format!("davit:{}:web", tenant.namespace));
    let held = [tenant.object("ServiceAccount", "web-installer"), binding];
    let delete =
        |it: &Value| tenant.request("DELETE", &format!("{}?dryRun=All", url_of(it)), "application/json", &Value::Null);
    tenant.edit(&live, json!({"spec": {"protected": true}}));
    until("the refusal", || held.iter().all(|it| delete(it).is_err()));
    assert_mentions(&delete(&held[0]).unwrap_err().1, &["serves a protected install"]);

    tenant.edit(&live, json!({"spec": {"protected": false}}));
    let kinds = "serviceaccount,role,rolebinding,clusterrole,clusterrolebinding";
    let show = format!("kubectl get {kinds} -A -l davit.dev/created-for={}.web -o yaml", tenant.namespace);
    until("the protection to end", || !desk.run(&show).contains("davit.dev/protected"));
    desk.run("kubectl delete -f all.yml --timeout 80s");
    unpublish(&tenant);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_account_that_loses_its_label_loses_the_finalizer() {
    let (tenant, desk) = start("git-label");
    far_and_near(&tenant);
    desk.run(&install(&tenant, "--create-rbac --dry-run -o yaml > all.yml && kubectl apply -f all.yml"));
    let live = tenant.succeeded(&tenant.object("PackageInstall", "web"));
    let account = tenant.object("ServiceAccount", "web-installer");
    tenant.wait(&account, "to be held", |it| it["metadata"]["finalizers"].is_array());
    desk.run("kubectl label serviceaccount web-installer davit.dev/created-for-");
    tenant.wait(&account, "to be let go", |it| it["metadata"]["finalizers"].is_null());
    tenant.remove(&live);
    desk.run("kubectl delete -f all.yml --ignore-not-found --timeout 80s");
    unpublish(&tenant);
}
