//! A platform's install, and the tenants that need it.

use crate::author_desk::Desk;
use crate::cli::{exits, operator};
use crate::harness::*;

fn dependent(tenant: &Tenant, value: &str) -> Value {
    let needs = json!({"dependencies": [{"refName": tenant.ref_name(), "constraints": ">=1.0.0"}]});
    tenant.app("user", merged(inline(&stream(&[config_map("user", value)])), needs))
}

#[track_caller]
fn goes_ahead(tenant: &Tenant, value: &str) {
    tenant.succeeded(&dependent(tenant, value));
    assert_eq!(tenant.value("user").as_deref(), Some(value));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_dependency_that_runs_a_healthy_version_holds_nobody_up() {
    let tenant = Tenant::new("serving");
    let first = tenant.release("1.0.0");
    let install = tenant.running(&tenant.install(">=1.0.0", json!({"approval": "Automatic"})), "1.0.0");
    let ask = |constraints, spec| tenant.install(constraints, spec);

    tenant.succeeded(&ask(">=1.0.0", json!({"approval": "Manual"})));
    let second = tenant.release("2.0.0");
    tenant.says(&install, "AwaitingApproval", &[]);
    goes_ahead(&tenant, "while it awaits approval");

    [&second, &first].into_iter().for_each(|package| tenant.delete(package));
    tenant.says(&install, "PackageNotFound", &[]);
    goes_ahead(&tenant, "while its version is lost");

    tenant.package("3.0.0", inline("a: #@ 1 // 0"));
    tenant.says(&ask(">=1.0.0", json!({})), "TemplateFailed", &[]);
    goes_ahead(&tenant, "after a failure to render");

    let invalid = merged(config_map("release", ""), json!({"data": {"not a key": ""}}));
    tenant.package("4.0.0", inline(&stream(std::slice::from_ref(&invalid))));
    tenant.says(&install, "ObjectRefused", &[]);
    goes_ahead(&tenant, "after its only write was refused");

    let later = json!({"metadata": {"annotations": {"kapp.k14s.io/change-rule": "upsert after upserting first"}}});
    let early = json!({"metadata": {"annotations": {"kapp.k14s.io/change-group": "first"}}});
    tenant.package("5.0.0", inline(&stream(&[merged(config_map("extra", ""), early), merged(invalid, later)])));
    tenant
        .wait(&install, "to fail halfway", |live| phase(live) == "ReconcileFailed" && tenant.value("extra").is_some());
    let user = tenant.says(&dependent(&tenant, "after a rollback"), "DependencyNotReady", &["/web (failed)"]);
    tenant.says(&ask(">=1.0.0", json!({"onFailure": "Rollback"})), "RolledBack", &[]);
    tenant.succeeded(&user);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_dependency_that_is_unhealthy_holds_them_up_even_while_it_awaits_approval() {
    let tenant = Tenant::new("unhealthy");
    let publish = |version| tenant.package(version, inline(&stream(&[deployment("db"), config_map("db", version)])));
    publish("1.0.0");
    let install = tenant.install(">=1.0.0", json!({"syncPeriod": "1s"}));
    let user = tenant.says(&dependent(&tenant, "1"), "DependencyNotReady", &["/web (not Ready)"]);
    let recover = || {
        tenant.wait(&user, "to go ahead", |live| {
            tenant.run_workloads(&tenant.namespace);
            phase(live) == "ReconcileSucceeded"
        })
    };
    recover();
    tenant.succeeded(&tenant.edit(&install, json!({"spec": {"approval": "Manual"}})));
    publish("2.0.0");
    tenant.says(&install, "AwaitingApproval", &[]);
    tenant.kubectl(&["delete", "pods", "--all", "--wait=false", "--namespace", &tenant.namespace]);
    tenant.wait(&tenant.object("App", "web"), "to notice", |app| app["status"]["healthy"] == false);
    tenant.says(&dependent(&tenant, "2"), "DependencyNotReady", &["/web"]);
    recover();
    tenant.says(&install, "AwaitingApproval", &[]);
}

/// A shell with the role `admin` in one namespace, where the account `installer` has it too.
fn namespace_admin(cluster: &Cluster, namespace: &str) -> Desk {
    cluster.apply(&object("Namespace", "", namespace));
    cluster.apply(&object("ServiceAccount", namespace, "installer"));
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"});
    let subjects = json!([{"kind": "ServiceAccount", "name": "installer", "namespace": namespace}]);
    cluster.apply(&merged(object("RoleBinding", namespace, "admin"), json!({"roleRef": role, "subjects": subjects})));
    let desk = operator(cluster, namespace);
    desk.run("kubectl config set-credentials tenant --token \"$(kubectl create token installer)\"");
    desk.run("kubectl config set-context --current --user tenant");
    desk
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_offered_install_meets_a_tenants_need_for_the_controller_and_for_the_cli() {
    let platform = Tenant::new("offer");
    let inner = format!("{}-inner", platform.namespace);
    let (tenant, admin) = (namespace_admin(&platform, &inner), operator(&platform, &inner));
    let ingress = platform.release("1.0.0");
    let install = platform.running(&platform.install("1.0.0", json!({})), "1.0.0");
    let shop = format!("shop.{}", platform.ref_name());
    let here = |name: &str| json!({"metadata": {"name": name, "namespace": inner}});
    let manifest = platform.package_manifest("1.0.0", inline(&stream(&[config_map("shop", "1")])));
    let needs = json!({"spec": {"refName": shop, "dependencies": [{"refName": ingress["spec"]["refName"]}]}});
    platform.apply(&merged(merged(manifest.clone(), here("shop")), needs));
    platform.apply(&merged(manifest, here("ingress")));
    let command = format!("davit install shop -p {shop} --service-account installer");

    // An administrator sees the platform's install, and still says what the controller does.
    assert_mentions(&exits(&admin, 3, &command), &["--with-dependencies", "install it", "offered"]);
    assert_mentions(&admin.run("davit tree shop"), &["needs package", "Missing"]);

    platform.succeeded(&platform.edit(&install, json!({"spec": {"offerTo": [inner]}})));
    let user = platform.succeeded(&object("PackageInstall", &inner, "shop"));
    exits(&tenant, 1, &format!("kubectl get packageinstall web --namespace {}", platform.namespace));
    let said = exits(&tenant, 0, &format!("{command} --with-dependencies"));
    assert!(!said.contains("needs these"), "{said}");
    assert_eq!(tenant.run("kubectl get packageinstalls -o name").lines().count(), 1);
    let tree = tenant.run("davit tree shop");
    assert!(tree.contains(&format!("{}/web", platform.namespace)) && !tree.contains("Missing"), "{tree}");

    platform.edit(&install, json!({"spec": {"offerTo": null}}));
    platform.gone(&merged(platform.object("InstallOffer", "web"), json!({"apiVersion": "davit.dev/v1alpha1"})));
    platform.says(&platform.edit(&user, json!({"spec": {"managedBy": "us"}})), "DependencyMissing", &[]);
    platform.edit(&install, json!({"spec": {"offerTo": ["*"]}}));
    platform.succeeded(&user);
    platform.delete(&install);
    platform.says(&install, "Deleting", &["dependents", "/shop"]);
    platform.remove(&user);
    platform.gone(&install);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_tenant_cannot_offer_a_package_of_its_own() {
    let platform = Tenant::new("offer-own");
    let inner = format!("{}-inner", platform.namespace);
    let tenant = namespace_admin(&platform, &inner);
    let manifest = platform.package_manifest("1.0.0", inline(&stream(&[config_map("own", "1")])));
    platform.apply(&merged(manifest, json!({"metadata": {"namespace": inner}})));
    tenant.run(&format!("davit install own -p {} --service-account installer", platform.ref_name()));
    let own = platform.edit(&object("PackageInstall", &inner, "own"), json!({"spec": {"offerTo": ["*"]}}));
    platform.wait(&own, "to be refused", |live| live["status"]["conditions"].to_string().contains("OfferRefused"));
    // An account that may read the tenant's install would need no offer.
    let desk = operator(&platform, &platform.namespace);
    desk.run("kubectl create serviceaccount local");
    desk.run(&format!(
        "kubectl create rolebinding local --clusterrole admin --serviceaccount {}:local",
        platform.namespace
    ));
    let needs = json!({"serviceAccountName": "local", "dependencies": [{"refName": platform.ref_name()}]});
    let user = platform.app("user", merged(inline(&stream(&[config_map("user", "1")])), needs));
    platform.says(&user, "DependencyMissing", &[]);
}
