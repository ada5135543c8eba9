//! Releases that the real `helm` made, taken over by davit.

use std::os::unix::process::CommandExt;

use super::{at, own_chart};
use crate::cli::{exits, operator};
use crate::harness::*;

fn start(test: &str) -> (Tenant, Helm) {
    let tenant = Tenant::new(test);
    let helm = Helm::new(&tenant, &tenant.namespace);
    (tenant, helm)
}

/// What a restart, a new object or a new password would change.
fn fingerprint(tenant: &Tenant) -> Vec<Value> {
    let pods = tenant.list(&format!("/api/v1/namespaces/{}/pods", tenant.namespace));
    let named = [("Deployment", "shop"), ("Service", "shelves"), ("Secret", "database"), ("Secret", "session")];
    let named =
        named.into_iter().chain(["session", "cache", "pre-install", "post-install"].map(|it| ("ConfigMap", it)));
    let objects = pods.into_iter().chain(named.map(|(kind, name)| tenant.find(kind, name).unwrap()));
    objects.map(|it| json!([it["metadata"]["uid"], it["spec"], it["data"]])).collect()
}

fn helm_records(tenant: &Tenant, owner: &str) -> usize {
    tenant.list(&format!("/api/v1/namespaces/{}/secrets?labelSelector=owner%3D{owner}", tenant.namespace)).len()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_migrated_release_goes_on_as_it_was() {
    let ((tenant, helm), chart) = (start("adopt"), own_chart("shop"));
    let (namespace, desk) = (&tenant.namespace, operator(&tenant, &tenant.namespace));
    let repository = ChartRepository::of(&[chart.clone(), at(&chart, "1.1.0")]);
    let _kubelet = Kubelet::start(&tenant, namespace);
    let values = json!({"settings": {"colour": null, "on": "yes", "pin": "0123", "size": 20_000_000}});
    helm.run(&format!("install web {} --wait", helm.arguments(&chart, &values)));
    tenant.wait(&tenant.object("Deployment", "shop"), "to run", |it| it["status"]["readyReplicas"] == 1);
    let (before, settings) =
        (fingerprint(&tenant), tenant.find("ConfigMap", "release").unwrap()["data"]["settings"].take());

    let migrate = format!("davit migrate helm -n {namespace}");
    assert_mentions(&desk.run(&format!("{migrate} --list")), &["web", "deployed", "shop", "1.0.0", "Helm"]);
    assert_mentions(&exits(&desk, 1, &migrate), &["no known repository has shop 1.0.0", "--repository shop=URL"]);
    desk.run(&format!("helm repo add local {} && {migrate} --output-dir out", repository.url()));
    assert_eq!(desk.run("stat -c '%a %n' out/*"), format!("600 out/{namespace}_web.yaml"));
    assert_eq!((helm_records(&tenant, "helm"), tenant.find("PackageInstall", "web")), (1, None));
    desk.run("kubectl apply -f out");
    let install = tenant.running(&tenant.object("PackageInstall", "web"), "1.0.0");

    assert_eq!(fingerprint(&tenant), before);
    let release = tenant.find("ConfigMap", "release").unwrap()["data"].take();
    assert_eq!(
        [&release["revision"], &release["event"], &release["settings"]],
        [&json!("2"), &json!("upgrade"), &settings]
    );
    assert!(tenant.find("ConfigMap", "pre-upgrade").is_some());
    assert_mentions(&helm.try_run("uninstall web").unwrap_err(), &["not found"]);
    assert_eq!([helm_records(&tenant, "helm"), helm_records(&tenant, "davit")], [0, 1]);
    desk.run("davit kick web");
    assert_eq!(fingerprint(&tenant), before);
    assert_mentions(&desk.run("davit tree web"), &["ReplicaSet", "Pod"]);

    desk.run("davit install web --version 1.1.0 --set legacy=false");
    let pod = tenant.find("Deployment", "shop").unwrap()["spec"]["template"].take();
    assert_eq!(
        [&pod["spec"]["containers"][0]["env"], &pod["metadata"]["labels"]],
        [&Value::Null, &json!({"app": "shop"})]
    );
    assert_eq!((&pod["metadata"]["annotations"]["revision"], tenant.find("ConfigMap", "legacy")), (&json!("3"), None));
    assert_eq!(tenant.find("Secret", "database").unwrap()["data"], before[3][2]);

    tenant.remove(&install);
    assert_eq!((helm_records(&tenant, "davit"), tenant.find("Deployment", "shop")), (0, None));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_release_is_helms_until_its_upgrade_is_approved_and_can_go_back() {
    let (tenant, helm) = start("adopt-approve");
    let first = Chart::web("1.0.0").with("templates/old.yaml", &stream(&[config_map("old", "1")]));
    let repository = ChartRepository::of(&[Chart::web("2.0.0")]);
    let deploy = |verb: &str| helm.run(&format!("{verb} web {}", helm.arguments(&first, &json!({}))));
    deploy("install");
    let install = tenant.install_chart(&repository.url(), "2.0.0", json!({"approval": "Manual"}));
    let plan = |other_than: &Value| {
        let is_new = |live: &Value| ![other_than, &Value::Null].contains(&&live["status"]["pendingPlan"]["digest"]);
        tenant.wait(&install, "to propose", is_new)["status"]["pendingPlan"].take()
    };
    let proposed = plan(&Value::Null);
    assert_eq!([&proposed["create"], &proposed["update"], &proposed["delete"]], [0, 1, 1]);

    // The approval is for objects that the later revision does not change.
    deploy("upgrade");
    tenant.edit(&install, json!({"spec": {"approvedPlan": proposed["digest"]}}));
    tenant.running(&install, "2.0.0");
    assert_eq!((tenant.value("web").unwrap().as_str(), tenant.value("old")), ("2.0.0 plain", None));
    assert_eq!(tenant.find("App", "web").unwrap()["status"]["render"]["revision"], 3);

    let manual = std::fs::read_to_string(project_dir().join("docs/charts.md")).unwrap();
    let way_back = manual.split("### The way back").nth(1).unwrap().split("```").nth(1).unwrap();
    let (desk, uid) =
        (operator(&tenant, &tenant.namespace), tenant.find("ConfigMap", "web").unwrap()["metadata"]["uid"].take());
    desk.run(
        &way_back["sh".len()..].replace("https://charts.example.com", &repository.url()).replace("1.4.2", "2.0.0"),
    );
    assert_mentions(&helm.run("history web"), &["web-1.0.0", "web-2.0.0"]);
    assert_eq!(tenant.find("ConfigMap", "web").unwrap()["metadata"]["uid"], uid);
    let again = tenant.running(&tenant.install_chart(&repository.url(), "2.0.0", json!({})), "2.0.0");
    assert_eq!([helm_records(&tenant, "helm"), helm_records(&tenant, "davit")], [0, 3]);
    tenant.remove(&again);
    assert_eq!(tenant.value("web"), None);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_busy_release_is_awaited_and_an_unrelated_one_is_left_alone() {
    let (tenant, helm) = start("adopt-other");
    let other = Chart::new("other", "1.0.0", &[("templates/a.yaml", &stream(&[config_map("theirs", "1")]))]);
    helm.run(&format!("install web {}", helm.arguments(&other, &json!({}))));
    let repository = ChartRepository::of(&[Chart::web("1.0.0")]);
    let install = tenant.running(&tenant.install_chart(&repository.url(), "1.0.0", json!({})), "1.0.0");
    assert_eq!(tenant.find("App", "web").unwrap()["status"]["render"]["revision"], 1);
    tenant.remove(&install);
    assert_eq!((helm_records(&tenant, "helm"), tenant.value("theirs")), (1, Some("1".into())));

    // No kubelet ends this hook, so the upgrade stays pending.
    let pod = r#"{apiVersion: v1, kind: Pod, metadata: {name: slow, annotations: {helm.sh/hook: pre-upgrade}},
        spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}"#;
    let slow = Chart::web("1.0.0").with("templates/slow.yaml", pod);
    let mut upgrade = helm.command(&format!("upgrade web {}", helm.arguments(&slow, &json!({})))).spawn().unwrap();
    until("the hook", || tenant.find("Pod", "slow").is_some());
    let install = tenant.install_chart(&repository.url(), "1.0.0", json!({}));
    tenant.says(&install, "HelmReleaseInUse", &["pending-upgrade"]);
    let migrate = format!("davit migrate helm -n {}", tenant.namespace);
    assert_mentions(&exits(&operator(&tenant, "default"), 1, &migrate), &["it is pending-upgrade"]);
    let _kubelet = Kubelet::start(&tenant, &tenant.namespace);
    assert!(upgrade.wait().unwrap().success());
    tenant.running(&install, "1.0.0");
    assert_eq!(helm_records(&tenant, "davit"), 2);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_adoption_that_is_given_up_runs_no_delete_hook() {
    let (tenant, helm) = start("adopt-abandon");
    // No kubelet ends this hook, so the adoption gets no further.
    let pod = r#"{apiVersion: v1, kind: Pod, metadata: {name: slow, annotations: {helm.sh/hook: pre-upgrade}},
        spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}"#;
    let wipe = merged(config_map("wipe", "1"), json!({"metadata": {"annotations": {"helm.sh/hook": "pre-delete"}}}));
    let chart = Chart::web("1.0.0").with("templates/slow.yaml", pod).with("templates/wipe.yaml", &stream(&[wipe]));
    helm.run(&format!("install web {}", helm.arguments(&chart, &json!({}))));
    let repository = ChartRepository::of(&[chart]);
    let install = tenant.install_chart(&repository.url(), "1.0.0", json!({}));
    until("the hook", || tenant.find("Pod", "slow").is_some());
    tenant.remove(&install);
    assert_eq!((tenant.value("wipe"), helm_records(&tenant, "helm")), (None, 1));
    assert!(tenant.value("web").is_some());
}

fn flux_crd(toolkit: &str, version: &str, kind: &str, plural: &str) -> Value {
    let (group, schema) = (
        format!("{toolkit}.toolkit.fluxcd.io"),
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    );
    let version = json!({"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    merged(object("CustomResourceDefinition", "", &format!("{plural}.{group}")), json!({"spec": spec}))
}

/// Flux's helm-controller is Helm under another name, which labels each object and keeps the records elsewhere.
#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_release_of_flux_is_taken_with_its_source_and_patches() {
    let tenant = Tenant::new("adopt-flux");
    let (home, inner) = (&tenant.namespace, format!("{}-inner", tenant.namespace));
    let (helm, desk) = (Helm::new(&tenant, &inner), operator(&tenant, home));
    let chart = |version, labels: Value, data: Value| {
        let map = merged(config_map("web", "1"), json!({"metadata": {"labels": labels}, "data": data}));
        Chart::new("web", version, &[("templates/map.yaml", &stream(&[map]))])
    };
    let origin = json!({"helm.toolkit.fluxcd.io/name": "site", "helm.toolkit.fluxcd.io/namespace": home, "tier": "a"});
    let as_flux_made_it = chart("1.0.0", origin, json!({"old": "1", "patched": "1"}));
    let install = helm
        .command(&format!("install web {}", helm.arguments(&as_flux_made_it, &json!({}))))
        .arg0("helm-controller")
        .output();
    assert!(install.unwrap().status.success());
    let record = tenant.get(&object("Secret", &inner, "sh.helm.release.v1.web.v1")).unwrap();
    let moved =
        json!({"metadata": {"labels": record["metadata"]["labels"]}, "type": record["type"], "data": record["data"]});
    tenant.apply(&merged(tenant.object("Secret", "sh.helm.release.v1.web.v1"), moved));
    tenant.delete(&record);

    let repository = ChartRepository::of(&[
        chart("1.0.0", json!({"tier": "a"}), json!({"old": "1"})),
        chart("1.1.0", json!({}), json!({})),
    ]);
    let crds = [
        tenant.apply(&flux_crd("helm", "v2", "HelmRelease", "helmreleases")),
        tenant.apply(&flux_crd("source", "v1", "HelmRepository", "helmrepositories")),
    ];
    let flux = |api_version: &str, kind, name, spec| {
        merged(tenant.object(kind, name), json!({"apiVersion": api_version, "spec": spec}))
    };
    let source = flux("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", json!({"url": repository.url()}));
    let patch = json!({"target": {"kind": "ConfigMap"}, "patch": "- {op: add, path: /data/patched, value: '1'}"});
    let spec = json!({
        "chart": {"spec": {"chart": "web", "version": "1.x", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}},
        "postRenderers": [{"kustomize": {"patches": [patch], "images": [{"name": "a", "newTag": "b"}]}}],
        "dependsOn": [{"name": "database"}],
    });
    let release = flux("helm.toolkit.fluxcd.io/v2", "HelmRelease", "site", spec);
    for object in [&source, &release] {
        until("Flux's kinds to be served", || tenant.try_apply(object).is_ok());
    }
    let migrate = format!("davit migrate helm web -n {home}");
    assert_mentions(&exits(&desk, 1, &migrate), &["sets spec.postRenderers[].kustomize.images"]);
    tenant.edit(&release, json!({"spec": {"postRenderers": [{"kustomize": {"patches": [patch]}}]}}));
    let map = || tenant.get(&object("ConfigMap", &inner, "web")).unwrap();
    let before = map();
    let said = exits(&desk, 0, &format!("{migrate} | kubectl apply -f -"));
    assert_mentions(&said, &["Flux", "will be suspended", "spec.dependsOn"]);
    tenant.running(&tenant.object("PackageInstall", "web"), "1.0.0");
    assert_eq!([&map()["metadata"]["uid"], &map()["data"]], [&before["metadata"]["uid"], &before["data"]]);
    assert_eq!(
        (tenant.get(&release).unwrap()["spec"]["suspend"].take(), helm_records(&tenant, "helm")),
        (json!(true), 0)
    );

    desk.run("davit install web --version 1.1.0");
    assert_eq!(map()["data"], json!({"value": "1", "patched": "1"}));
    let labels = map()["metadata"]["labels"].to_string();
    assert!(!labels.contains("fluxcd") && !labels.contains("tier"), "{labels}");
    // A later test installs Flux's own.
    crds.iter().for_each(|crd| tenant.remove(crd));
}
