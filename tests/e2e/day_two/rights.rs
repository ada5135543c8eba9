//! The rights of an install's account, and of whoever looks at it.

use super::*;

fn with_timeout(template: Value) -> Value {
    merged(template, raw_options(&["--wait-timeout=6s"]))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn generated_rights_roll_a_stateful_set_back() {
    let (tenant, desk) = start("rights-set");
    let _kubelet = Kubelet::start(&tenant);
    tenant.package("1.0.0", with_timeout(database()));
    let may = |what: &str| {
        desk.run(&format!(
            "kubectl auth can-i {what} --as system:serviceaccount:{}:web-installer || true",
            tenant.namespace
        ))
    };
    desk.run(&install(&tenant, "--create-rbac --set image=good --set password=p"));
    assert_eq!([may("delete pods"), may("delete pods/db-0"), may("get pods --subresource log")], ["no", "yes", "yes"]);

    // The option alone asks for a right, and the next change waits for it.
    let said = exits(&desk, 1, "davit install web --on-failure Rollback --set image=broken");
    assert_mentions(&said, &["lacks delete on pods in namespace", "--create-rbac"]);
    assert_eq!(image_of_pod(&tenant), "good");
    exits(&desk, 1, "davit install web --create-rbac");
    let live = tenant.says(&tenant.object("PackageInstall", "web"), "RolledBack", &[]);
    assert_eq!((&live["status"]["rollback"]["completed"], image_of_pod(&tenant)), (&json!(true), json!("good")));
    assert_mentions(&exits(&desk, 0, "davit values web"), &["image: broken", "--run"]);
    assert_mentions(&desk.run("davit rollback web"), &["web is ready"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_version_that_needs_more_lists_it_all_and_applies_nothing() {
    let (tenant, desk) = start("rights-more");
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["endpoints"], "verbs": ["watch"]}]});
    let more =
        [config_map("release", "1.1.0"), object("ServiceAccount", "", "new"), merged(object("Role", "", "new"), rules)];
    tenant.release("1.0.0");
    desk.run(&install(&tenant, "--create-rbac --version ^1"));
    tenant.package("1.1.0", inline(&stream(&more)));
    let live = tenant.says(&tenant.object("PackageInstall", "web"), "Forbidden", &["web-installer lacks"]);
    let (message, home) = (live["status"]["usefulErrorMessage"].as_str().unwrap(), &tenant.namespace);
    let all = "create, delete, get, list, patch on";
    let expected = format!(
        "lacks {all} serviceaccounts in namespace {home}; watch on endpoints in namespace {home}; \
         {all} roles.rbac.authorization.k8s.io in namespace {home}\nTo grant them: "
    );
    assert_eq!(tenant.value("release").unwrap(), "1.0.0");
    desk.run(message.split_once(&expected).unwrap_or_else(|| panic!("{message}")).1);
    assert_eq!(tenant.value("release").unwrap(), "1.1.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn so_it_does_for_an_account_of_the_users_own() {
    let (tenant, desk) = start("rights-own");
    desk.run(&format!(
        "kubectl create serviceaccount own
         kubectl create role own --verb '*' --resource configmaps
         kubectl create role reader --verb get --resource serviceaccounts
         for role in own reader; do kubectl create rolebinding $role --role $role --serviceaccount {}:own; done",
        tenant.namespace
    ));
    tenant.release("1.0.0");
    let live = tenant.running(&tenant.install("^1", json!({"serviceAccountName": "own"})), "1.0.0");
    let says = |version: &str, kinds: &[&str], text: &str| {
        let objects = kinds.iter().map(|kind| object(kind, "", "new")).chain([config_map("release", version)]);
        tenant.package(version, inline(&stream(&objects.collect::<Vec<_>>())));
        let message = |live: &Value| live["status"]["usefulErrorMessage"].as_str().unwrap_or_default().to_owned();
        let message = message(&tenant.wait(&live, text, |live| message(live).contains(text)));
        assert_eq!(tenant.value("release").unwrap(), "1.0.0");
        message
    };
    says("1.1.0", &["ServiceAccount"], "own lacks create, delete, list, patch on serviceaccounts in");
    let message =
        says("1.2.0", &["ServiceAccount", "Secret"], "own lacks create, delete, get, list, patch on secrets in");
    desk.run(message.split_once("To grant them: ").unwrap().1);
    tenant.running(&live, "1.2.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_viewer_is_shown_what_they_may_see_and_told_what_they_may_not() {
    let (tenant, desk) = start("rights-view");
    let secret = merged(object("Secret", "", "login"), json!({"stringData": {"password": "hunter2"}}));
    for version in ["1.0.0", "2.0.0"] {
        tenant.package(version, inline(&stream(&[config_map("release", version), secret.clone()])));
    }
    let inner = format!("{}-inner", tenant.namespace);
    tenant.apply(&object("Namespace", "", &inner));
    tenant.apply(&merged(object("App", &inner, "platform"), json!({"spec": inline("")})));
    let needs = json!([{"namespace": inner, "name": "platform"}]);
    tenant.app("needy", merged(inline(""), json!({"dependsOn": needs})));
    tenant.succeeded(&tenant.install("1.0.0", json!({"values": [{"inline": {"open": 1}}]})));
    let viewer = member(&tenant, "view");
    let sees = |code, command: &str, parts: &[&str]| {
        let said = exits(&viewer, code, command);
        assert_mentions(&said, parts);
        assert!(!said.contains("hunter2") && !said.contains("swordfish"), "{said}");
    };
    sees(1, "davit diff web --version 2.0.0", &["value: 2.0.0", "are not compared", "could not try"]);

    desk.run("davit install web --set password=swordfish");
    sees(0, "davit tree web", &["ConfigMap release", "Secret login", "Hidden", "you may not list secrets"]);
    sees(0, "davit tree needy", &["platform", "Hidden"]);
    sees(0, "davit history web --run 1", &["Succeeded", "ConfigMap", "/release", "you may not read Secret"]);
    sees(0, "davit status web", &["Ready", "Secret web-values-"]);
    sees(1, "davit values web", &["open: 1", "you may not read Secret \"web-values-"]);
    sees(1, "davit values web --run last", &["you may not read the Secret"]);
    sees(0, "davit delete web --dry-run=client", &["/release", "/login (you may not list secrets)"]);
    for command in ["status -A", "tree -A"] {
        sees(
            0,
            &format!("davit {command}"),
            &["web", "you may not list", &format!("only namespace {}", tenant.namespace)],
        );
    }
    sees(0, "davit package list -A", &[&tenant.ref_name(), "you may not list"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_tenant_who_cannot_see_the_package_still_grants_and_goes_back() {
    let (tenant, desk) = start("rights-global");
    let publish = |version: &str, more: &[Value]| {
        let template = inline(&stream(&[&[config_map("release", version)], more].concat()));
        tenant.apply(&merged(tenant.package_manifest(version, template), json!({"metadata": {"namespace": GLOBAL}})))
    };
    let first = publish("1.0.0", &[]);
    desk.run(&install(&tenant, "--create-rbac --version ^1"));
    let (admin, second) = (member(&tenant, "admin"), publish("1.1.0", &[object("Secret", "", "new")]));
    tenant.says(&tenant.object("PackageInstall", "web"), "Forbidden", &["on secrets"]);
    admin.run("davit install web --create-rbac");
    assert_eq!(tenant.value("release").unwrap(), "1.1.0");
    admin.run("davit rollback web");
    assert_eq!((tenant.value("release").unwrap().as_str(), tenant.find("Secret", "new")), ("1.0.0", None));
    [first, second].iter().for_each(|package| tenant.delete(package));
}

#[test]
#[ignore = "needs a cluster and helm: run hack/test"]
fn generated_rights_cover_a_charts_hooks_tests_and_lookups() {
    let (tenant, desk) = start("rights-chart");
    let hook = |kind: &str, events: &str| {
        let name = events.replace(',', "-");
        stream(&[merged(object(kind, "", &name), json!({"metadata": {"annotations": {"helm.sh/hook": events}}}))])
    };
    let looks = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: found}\ndata:\n  \
                 value: {{ (lookup \"v1\" \"Endpoints\" .Release.Namespace \"other\").metadata.name }}\n";
    let chart = |version| {
        let chart = Chart::web(version).with("templates/hook.yaml", &hook("Secret", "pre-install,pre-rollback"));
        chart.with("templates/found.yaml", looks)
    };
    let repository = ChartRepository::of(&[
        chart("1.0.0"),
        chart("1.1.0").with("templates/test.yaml", &hook("ServiceAccount", "test")),
    ]);
    desk.run("echo '{apiVersion: v1, kind: Endpoints, metadata: {name: other}}' | sed '1i ---' | kubectl create -f -");
    desk.run(&format!("davit install web --chart {}/web --version 1.0.0 --create-rbac", repository.url()));
    assert_eq!(tenant.value("found").unwrap(), "other");
    let hook_uid = || tenant.find("Secret", "pre-install-pre-rollback").unwrap()["metadata"]["uid"].clone();
    let installed = hook_uid();

    // A test holds a change up only where it would run with it.
    desk.run("davit install web --version 1.1.0");
    tenant.edit(&tenant.object("PackageInstall", "web"), json!({"spec": {"tests": "AfterChange"}}));
    assert_mentions(&exits(&desk, 1, "davit install web --set note=new"), &["lacks", "on serviceaccounts"]);
    assert_eq!(tenant.value("web").unwrap(), "1.1.0 plain");
    desk.run("davit install web --create-rbac");
    assert!(tenant.find("ServiceAccount", "test").is_some() && hook_uid() == installed);
    desk.run("davit rollback web --run 1");
    assert!(hook_uid() != installed && tenant.value("web").unwrap() == "1.0.0 plain");
}
