//! `davit package test`.

use crate::author_desk::*;
use crate::cli::{exits, operator};
use crate::harness::*;
use crate::sources_servers::programs::have;

const TEST: &str = "davit package test web";

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn cases_compare_objects_assertions_and_errors() {
    let desk = Desk::new();
    desk.image("app:1", "one");
    desk.run("davit package init web --image $REGISTRY/app:1");
    desk.refused(TEST, &["has no case", "--update"]);
    assert_mentions(&desk.run(&format!("{TEST} --update")), &["default (updated)"]);
    assert_mentions(&desk.read("web/tests/default.expected.yml"), &["GREETING: Hello", "replicas: 1"]);

    let has = "  has: {spec: {replicas: 3}}\n- kind: Job\n  count: 0\n- kind: Service\n  cel: spec.ports.all(it, it.port == 80)\n";
    desk.write(
        "web/tests/ha.yaml",
        &format!("\u{feff}# Three.\r\nvalues: {{replicas: 3}}\r\nassert:\n- kind: Deployment\n{has}"),
    );
    desk.write("web/tests/bad-port.yml", "values: {port: 0}\nerror: a value >= 1");
    // A push locks the image, and that fails no case.
    desk.run("davit package push web --to $REGISTRY/web");
    assert_eq!(desk.run(TEST), "ok    bad-port\nok    default\nok    ha");

    desk.run(
        "cd web/bundle/config; sed -i 's/replicas: #@ .*/replicas: 2/' workload.yml; sed -i 's/min=1, //' schema.yml",
    );
    let said = exits(&desk, 1, TEST);
    assert_mentions(
        &said,
        &[
            "Deployment web: spec.replicas: expected 1, and found 2",
            "assert[0]",
            "and it renders",
            "3 of 3 cases failed",
        ],
    );
    let report: Value = serde_json::from_str(&desk.run(&format!("{TEST} --case ha -o json || true"))).unwrap();
    assert_eq!((&report["failed"], &report["cases"][0]["name"]), (&json!(1), &json!("ha")));
    assert_mentions(&exits(&desk, 1, &format!("{TEST} --update")), &["default (updated)", "2 of 3 cases failed"]);
    assert!(!desk.path("web/tests/ha.expected.yml").exists());

    desk.write("web/tests/ha.yaml", "asert: []");
    assert_mentions(&exits(&desk, 1, &format!("{TEST} --case ha")), &["ha.yaml", "unknown field `asert`"]);
    desk.write("web/tests/ha.yaml", "values: {replicas: 3}");
    assert_mentions(&exits(&desk, 1, &format!("{TEST} --case ha")), &["checks nothing"]);
    desk.refused(&format!("{TEST} -n team"), &["--cluster"]);
    desk.refused(&format!("{TEST} --case defalt"), &["did you mean default?"]);
    desk.refused(&format!("rm web/tests/default.yml; {TEST}"), &["default.expected.yml belongs to no case"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_generated_value_stays_out_of_the_expected_objects() {
    if !have(&["helm"]) {
        return;
    }
    let desk = Desk::new();
    desk.write("shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    desk.write(
        "shop/templates/a.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData:\n  a: p{{ randAlphaNum 20 }}\n",
    );
    desk.run(&format!("davit package init web --from shop; {TEST} --update; {TEST}"));
    assert_mentions(&desk.read("web/tests/default.expected.yml"), &["a: (differs on each render)"]);
}

fn steps(desk: &Desk, flags: &str) -> Vec<Value> {
    let report: Value = serde_json::from_str(&desk.run(&format!("{TEST} --cluster {flags} -o json"))).unwrap();
    report["cases"][0]["steps"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_cluster_shows_what_an_upgrade_changes_and_what_is_left_behind() {
    let tenant = Tenant::new("author-test");
    let (desk, namespace) = (operator(&tenant, "default"), &tenant.namespace);
    desk.write(
        "web/tests/default.yml",
        "values: {greeting: new}\npreviousValues: {greeting: old}\nassert: [{kind: ConfigMap}]",
    );
    desk.run(&format!("davit package init web --name {}", tenant.ref_name()));
    desk.write("web/bundle/config/more.yml", &stream(&[config_map("dropped", "")]));
    desk.run("davit package push web --to $REGISTRY/web --repo catalog");
    let kept = merged(
        config_map("kept", ""),
        json!({"metadata": {"annotations": {"kapp.k14s.io/delete-strategy": "orphan"}}}),
    );
    desk.write("web/bundle/config/more.yml", &stream(&[kept]));

    let flags = format!("-n {namespace} --version 0.2.0");
    let found = steps(&desk, &format!("{flags} --upgrade-from catalog"));
    let story: Vec<_> = found.iter().map(|it| format!("{} {}", it["action"], it["version"]).replace('"', "")).collect();
    assert_eq!(story, ["install 0.2.0", "uninstall 0.2.0", "install 0.1.0", "upgrade 0.2.0", "uninstall 0.2.0"]);
    let only = |name: &str| json!([format!("ConfigMap {namespace}/{name}")]);
    assert_eq!(
        [&found[3]["created"], &found[3]["updated"], &found[3]["deleted"]],
        [&only("kept"), &only(namespace), &only("dropped")]
    );
    assert_mentions(found[3]["diff"].as_str().unwrap(), &["GREETING: old", "GREETING: new"]);
    assert_eq!(found[4]["deleted"], only(namespace));
    assert_eq!(found[4]["leftBehind"].as_array().unwrap().len(), 1, "{}", found[4]);
    assert_mentions(&found[4]["leftBehind"].to_string(), &["/kept", "delete-strategy"]);
    let left = format!(
        "kubectl get packages,packageinstalls,apps,roles,configmaps -n {namespace} -o name | grep -v root-ca || true"
    );
    assert_eq!(desk.run(&left), "");

    // What it did not make, it neither takes over nor deletes.
    tenant.apply(&merged(config_map("kept", "theirs"), json!({"metadata": {"namespace": namespace}})));
    assert_mentions(&exits(&desk, 1, &format!("{TEST} --cluster {flags}")), &["/kept exists"]);
    assert_eq!(desk.run(&left), "configmap/kept");
    assert_eq!(tenant.value("kept").unwrap(), "theirs");

    // An upgrade that only a cluster refuses.
    let immutable = |value| stream(&[merged(config_map("fixed", value), json!({"immutable": true}))]);
    desk.write("web/bundle/config/more.yml", &immutable("one"));
    desk.run("davit package push web --to $REGISTRY/web --version 0.1.1");
    desk.write("web/bundle/config/more.yml", &immutable("two"));
    let said =
        exits(&desk, 1, &format!("{TEST} --cluster {flags} --upgrade-from $REGISTRY/web:0.1.1 --to $REGISTRY/web"));
    assert_mentions(&said, &["upgrade 0.2.0: ", "immutable"]);
    assert_eq!(desk.run(&left), "configmap/kept");
    assert!(!desk.run("crane ls $REGISTRY/web").contains("0.2.0"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn by_default_a_case_gets_a_namespace_and_upgrades_from_the_clusters_version() {
    let cluster = PrivateCluster::start();
    cluster.run("install");
    let _controller = Controller::start_in(&cluster, Vec::new());
    let desk = operator(&cluster, "default");
    desk.run(&format!(
        "davit package init web; {TEST} --update; davit package push web --to $REGISTRY/web | kubectl apply -f -"
    ));
    let found = steps(&desk, "--version 0.2.0 --strict");
    assert_eq!((found.len(), &found[2]["version"]), (5, &json!("0.1.0")));
    assert_mentions(&found[0]["created"].to_string(), &["ConfigMap davit-test-"]);
    assert!(!desk.run("kubectl get namespaces --field-selector status.phase=Active -o name").contains("davit-test-"));
    assert_eq!(desk.run("kubectl get packages -o name | wc -l"), "1");
}
