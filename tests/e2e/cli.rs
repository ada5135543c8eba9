//! The operators' commands, as a user runs them.

use std::process::Output;

use crate::author_desk::Desk;
use crate::harness::*;

/// A shell whose kubeconfig is an administrator's, in the tenant's namespace.
pub fn operator(cluster: &Cluster, namespace: &str) -> Desk {
    let desk = Desk::new();
    desk.write(".kube/config", &std::fs::read_to_string(cluster.dir.join("admin.kubeconfig")).unwrap());
    desk.run(&format!("kubectl config set-context --current --namespace {namespace}"));
    desk
}

/// All that it printed.
#[track_caller]
pub fn exits(desk: &Desk, code: i32, script: &str) -> String {
    let Output { status, stdout, stderr } = desk.shell(script).output().unwrap();
    let said = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert_eq!(status.code(), Some(code), "{script}: {said}");
    said
}

fn start(test: &str) -> (Tenant, Desk) {
    let tenant = Tenant::new(test);
    let desk = operator(&tenant, &tenant.namespace);
    (tenant, desk)
}

fn data(desk: &Desk, command: &str) -> Value {
    serde_json::from_str(&desk.run(&format!("{command} -o json"))).unwrap()
}

fn install(tenant: &Tenant, flags: &str) -> String {
    format!("davit install web -p {} {flags}", tenant.ref_name())
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_operators_guide_works_as_written() {
    let guide = std::fs::read_to_string(project_dir().join("docs/operators.md")).unwrap();
    let script: String = guide.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let (tenant, desk) = start("cli-guide");
    // Under its own names, as an install in any namespace could meet the dependency.
    let (catalog, domain) = ("examples/catalog/packages.yml", tenant.ref_name());
    desk.write(catalog, &std::fs::read_to_string(project_dir().join(catalog)).unwrap().replace("example.com", &domain));
    let log = exits(&desk, 0, &format!("exec 2>&1\n{}", script.replace("example.com", &domain)));
    let log = log.replace(&domain, "example.com");
    let story = [
        "The heading of each page",
        "store is ready: store.example.com 1.0.0",
        "shop is ready: shop.example.com 1.0.0",
        "needs PackageInstall",
        "+   theme: dark",
        "shop is ready: shop.example.com 1.1.0",
        "Invalid value: 80000",
        "pinned to 1.1.0",
        "shop is ready: shop.example.com 1.0.0",
        "shop awaits approval",
        "shop is ready: shop.example.com 1.1.0",
        "kicked",
        "delete Service ",
        "store deleted",
    ];
    story
        .iter()
        .fold(log.as_str(), |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in: {log}")).1);
    assert!(!log.contains("correct-horse") && !log.contains('\u{1b}'), "{log}");
    assert_eq!(desk.run("kubectl get pkgi,app,secret,role,rolebinding,service -o name"), "");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn created_rights_are_enough_and_no_more() {
    let (tenant, desk) = start("cli-rights");
    let (home, inner) = (&tenant.namespace, format!("{}-inner", tenant.namespace));
    tenant.apply(&object("Namespace", "", &inner));
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["endpoints"], "verbs": ["watch"]}]});
    let binding = |name: &str, kind: &str, role: &str| {
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role});
        merged(object("RoleBinding", "", name), json!({"roleRef": role, "subjects": [{"kind": "User", "name": "u"}]}))
    };
    let objects = [
        object("Secret", &inner, "far"),
        merged(object("Role", "", "own"), rules),
        binding("own", "Role", "own"),
        binding("view", "ClusterRole", "view"),
        object("Namespace", "", &format!("{home}-made")),
        object("ServiceAccount", &format!("{home}-made"), "made"),
    ];
    tenant.package("1.0.0", inline(&stream(&objects)));
    tenant.release("2.0.0");
    desk.run(&install(&tenant, "--version 1.0.0 --create-rbac"));
    let may = |what: &str| {
        desk.run(&format!("kubectl auth can-i {what} --as system:serviceaccount:{home}:web-installer || true"))
    };
    assert_eq!([may(&format!("get secrets -n {inner}")), may("get secrets"), may("update roles")], ["yes", "no", "no"]);

    // Pruning needs the rights of the old version.
    desk.run("davit install web --version 2.0.0 --create-rbac");
    assert_eq!(tenant.get(&objects[0]), None);
    desk.run("davit delete web --yes");
    assert_eq!(may(&format!("get secrets -n {inner}")), "no");
    assert_eq!(tenant.get(&object("ClusterRole", "", &format!("davit:{home}:web"))), None);

    tenant.apply(&tenant.object("ServiceAccount", "web-installer"));
    desk.refused(&install(&tenant, "--create-rbac"), &["web-installer exists and davit did not create it"]);
    assert_mentions(
        &exits(&desk, 1, &install(&tenant, "--service-account web-installer")),
        &["Forbidden", "--print-rbac"],
    );
    desk.run("davit install web --print-rbac | kubectl apply -f - && davit install web");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn values_layer_and_a_diff_masks_them_and_writes_nothing() {
    let (tenant, desk) = start("cli-values");
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: all}\n\
                    stringData: #@ data.values\n";
    tenant.package("1.0.0", inline(template));
    tenant.secret("mine", &[("v.yml", "a: mine\nb: mine")]);
    tenant.running(&tenant.install("1.0.0", json!({"values": [{"secretRef": {"name": "mine"}}]})), "1.0.0");
    let values = || desk.run("kubectl get secret all -o go-template='{{range .data}}{{base64decode .}} {{end}}'");
    desk.write("v.yml", "\u{feff}b: file\r\nc: file\r\n");
    desk.run("davit install web -f v.yml --set-string c=1 && davit install web --set d=hunter2");
    assert_eq!(values(), "mine file 1 hunter2");
    assert_mentions(&desk.run("davit install web --set d=hunter2"), &["unchanged"]);
    assert_mentions(&exits(&desk, 0, "davit diff web"), &["no changes"]);

    let diff = exits(&desk, 1, "davit diff web --set d=swordfish");
    assert!(
        diff.contains("d: (hidden, changed)") && !diff.contains("swordfish") && !diff.contains("hunter2"),
        "{diff}"
    );
    desk.run("davit install web --set d=other --dry-run && davit pause web --dry-run && davit delete web --dry-run");
    assert_eq!((values().as_str(), &data(&desk, "davit status web")["paused"]), ("mine file 1 hunter2", &json!(false)));

    desk.run("echo 'e: piped' | davit install web -f -");
    assert_eq!(values(), "mine mine piped");
    assert_eq!(desk.run("kubectl get secret -l davit.dev/created-for -o name").lines().count(), 1);
    desk.run("davit install web --reset-values --set f=alone && davit delete web --keep-objects --yes");
    assert_eq!((values().as_str(), tenant.find("Secret", "mine").is_some()), ("alone", true));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn dependencies_get_versions_that_suit_all_who_need_them() {
    let (tenant, desk) = start("cli-needs");
    let full = |name: &str| format!("{name}.{}", tenant.ref_name());
    let publish = |name: &str, version: &str, needs: &[(&str, &str)]| {
        let needs: Vec<_> =
            needs.iter().map(|(name, range)| json!({"refName": full(name), "constraints": range})).collect();
        let own = json!({"metadata": {"name": format!("{name}.{version}")}, "spec": {"refName": full(name), "dependencies": needs}});
        tenant.apply(&merged(tenant.package_manifest(version, inline(&stream(&[config_map(name, version)]))), own));
    };
    publish("top", "1.0.0", &[("base", ">=1.0.0"), ("middle", "")]);
    publish("middle", "1.0.0", &[("base", "<2.0.0")]);
    publish("base", "1.0.0", &[]);
    publish("base", "2.0.0", &[]);
    publish("ring", "1.0.0", &[("ring", "")]);
    desk.refused(&format!("davit install r -p {} --service-account installer", full("ring")), &["cycle"]);
    let command = format!("davit install top -p {} --service-account installer", full("top"));
    assert_mentions(&exits(&desk, 3, &command), &["--with-dependencies", "top is waiting for"]);
    assert_mentions(&desk.run("davit tree top"), &["needs package base.", "Missing"]);
    desk.run("davit install top --with-dependencies");
    assert_eq!((tenant.value("base").unwrap().as_str(), tenant.value("top").is_some()), ("1.0.0", true));
    assert_mentions(&exits(&desk, 0, "davit delete base --dry-run"), &["waits while these need it", "/middle", "/top"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn status_and_tree_say_what_is_awaited_and_who_chose_what() {
    let (tenant, desk) = start("cli-status");
    let template = merged(inline(&stream(&[deployment("web")])), raw_options(&["--wait-timeout=9m"]));
    let package = tenant.package("1.0.0", merged(template, json!({"syncPeriod": "7m"})));
    tenant.edit(&package, json!({"spec": {"releaseNotes": "\u{1b}]0;owned\u{7}"}}));
    assert_mentions(&desk.run(&format!("davit package show {}", tenant.ref_name())), &["\\u{1b}]0;owned"]);
    exits(&desk, 4, &install(&tenant, "--service-account installer --drift-policy report --timeout 1s"));
    until("the wait to show", || desk.run("davit status web").contains("Waiting for: Deployment"));
    until("the Pod to show", || data(&desk, "davit tree web")[0]["objects"]["items"][2]["health"] == "Waiting");
    assert_mentions(
        &desk.run("davit tree"),
        &["\n└─ Deployment web", "\n   └─ ReplicaSet web-", "\n      └─ Pod web-"],
    );
    let status = data(&desk, "davit status web");
    assert_eq!([&status["runningVersion"], &status["wantedVersion"], &status["state"]], ["", "1.0.0", "Working"]);
    let chosen = |name: &str| {
        let setting = status["settings"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        format!("{} {}", setting["value"], setting["chosenBy"]).replace('"', "")
    };
    let settings = ["syncPeriod", "driftPolicy", "valuesValidation", "--wait-timeout"].map(chosen);
    assert_eq!(settings, ["7m package", "Report install", "Warn controller", "9m package"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_rollback_allows_one_downgrade_and_a_kick_never_leaves_a_pause() {
    let (mut tenant, desk) = start("cli-rollback");
    for version in ["1.0.0", "2.0.0", "3.0.0"] {
        tenant.release(version);
    }
    desk.run(&install(&tenant, "--service-account installer"));
    desk.refused("davit rollback web", &["no earlier version", "--to"]);
    desk.refused("davit rollback web --to 0.1.0", &["the versions are 3.0.0"]);
    desk.refused("davit install web --version 2.0.0", &["davit rollback web --to 2.0.0"]);
    desk.run("davit rollback web --to 2.0.0");
    assert_eq!(tenant.value("release").unwrap(), "2.0.0");
    let lower = json!({"spec": {"packageRef": {"versionSelection": {"constraints": "1.0.0"}}}});
    tenant.says(&tenant.edit(&tenant.object("PackageInstall", "web"), lower), "DowngradeRefused", &[]);
    desk.run("davit rollback web --to 1.0.0");
    assert_eq!(tenant.value("release").unwrap(), "1.0.0");

    let runs = |tenant: &Tenant| successes(&tenant.find("App", "web").unwrap());
    let before = runs(&tenant);
    desk.run("davit kick web");
    assert!(runs(&tenant) > before);
    tenant.controller.kill();
    desk.refused("davit kick web --timeout 1s", &["is it running"]);
    let interrupted =
        "davit kick web & until kubectl get pkgi web -o yaml | grep 'paused: true'; do :; done; kill $!; wait $!";
    exits(&desk, 1, interrupted);
    assert_eq!(data(&desk, "davit status web")["paused"], false);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn local_packages_hide_global_ones() {
    let (tenant, desk) = start("cli-catalog");
    let global =
        |version| merged(tenant.package_manifest(version, inline("")), json!({"metadata": {"namespace": GLOBAL}}));
    let published = ["1.9.0", "1.10.0", "2.0.0-rc.1"].map(|version| tenant.apply(&global(version)));
    tenant.release("1.9.0");
    let shown = data(&desk, &format!("davit package show {}", tenant.ref_name()));
    let offered = |version, namespace| json!({"version": version, "namespace": namespace});
    assert_eq!(
        shown["versions"],
        json!([offered("2.0.0-rc.1", GLOBAL), offered("1.10.0", GLOBAL), offered("1.9.0", &tenant.namespace)])
    );
    assert_eq!(shown["version"], "1.10.0");
    published.iter().for_each(|package| tenant.delete(package));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn each_mistake_gets_one_line() {
    let (tenant, desk) = start("cli-mistakes");
    tenant.release("1.0.0");
    desk.write("list.yml", "- a");
    desk.run("cp .kube/config nobody && kubectl --kubeconfig nobody config set-credentials admin --token $(kubectl create token default)");
    desk.run("cp .kube/config dead && kubectl --kubeconfig dead config set-cluster davit --server $HTTP_PROXY");
    for (code, command, said) in [
        (2, "davit stauts", "similar subcommand"),
        (2, "davit status ../x", "lower-case"),
        (2, "davit kick", "<NAME>"),
        (2, "davit diff nothing", "needs --package"),
        (1, "davit status nothing", "no PackageInstall or App named nothing"),
        (1, "davit --context other status", "other"),
        (1, "KUBECONFIG=missing davit status", "no cluster"),
        (1, "davit status --kubeconfig list.yml", "no cluster"),
        (1, "davit status --kubeconfig dead", "cannot be reached"),
        (1, "davit status --kubeconfig nobody", "forbidden"),
        (1, "davit install web -p no.example.com", "not found in namespace"),
        (1, &format!("davit package show {}", tenant.namespace), "did you mean cli-mistakes"),
        (1, &install(&tenant, ""), "--create-rbac"),
        (1, &install(&tenant, "--version 2.x"), "the versions are 1.0.0"),
        (1, &install(&tenant, "-f missing.yml"), "missing.yml"),
        (1, &install(&tenant, "-f list.yml"), "not a map"),
        (1, "davit migrate", "kapp-controller is not in this cluster"),
    ] {
        let line = exits(&desk, code, command);
        assert!(line.starts_with("davit: ") && line.lines().count() == 1 && line.contains(said), "{command}: {line}");
    }
    desk.run(&install(&tenant, "--service-account installer"));
    assert_mentions(&exits(&desk, 2, "davit delete web"), &["delete ConfigMap", "add --yes"]);
    assert!(tenant.find("PackageInstall", "web").unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn it_is_a_kubectl_plugin_with_completions_and_an_example_in_each_help() {
    let desk = Desk::new();
    let help = desk.run("ln -s $(command -v davit) kubectl-davit && PATH=$PWD:$PATH kubectl davit status --help");
    assert_mentions(&help, &["Usage: kubectl davit status"]);
    assert_mentions(&desk.run("source <(davit completion bash) && complete -p davit"), &["_davit"]);
    let mut commands = vec!["davit".to_owned()];
    while let Some(command) = commands.pop() {
        let help = desk.run(&format!("{command} --help"));
        assert!(help.contains("\nExample"), "{command} --help has no example");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        commands.extend(names.map(|name| format!("{command} {name}")));
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_install_and_its_deletion_spare_what_is_the_users_own() {
    let (tenant, desk) = start("cli-own");
    tenant.package("1.0.0", inline(&stream(&[object("Namespace", "", &tenant.namespace)])));
    let entries = json!([{"inline": {"a": null}}, {"secretRef": {"name": "web-values-prod"}}]);
    let live = tenant.install("1.0.0", json!({}));
    tenant.succeeded(&live);
    let patch = json!([{"op": "add", "path": "/spec/values", "value": entries}]);
    tenant.request("PATCH", &url_of(&live), "application/json-patch+json", &patch).unwrap();
    desk.run("davit install web --set b=1 --no-wait");
    let values = tenant.get(&live).unwrap()["spec"]["values"].clone();
    assert_eq!(values.as_array().unwrap()[..2], entries.as_array().unwrap()[..]);

    tenant.secret("web-values-prod", &[]);
    assert!(!desk.run("davit install web --print-rbac").contains("apiVersion: v1"));
    assert_mentions(&exits(&desk, 0, "davit delete web --dry-run"), &["orphan Namespace cli-own", "holds Package"]);
}
