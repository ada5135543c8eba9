//! `davit migrate`, on a cluster of its own that is as kapp-controller left it.

use std::path::PathBuf;
use std::process::Command;

use crate::cli::{exits, operator};
use crate::harness::*;

/// What kapp-controller 0.53 made of a global repository, a local Package that hides its `1.0.0+b.1`, and an install.
const RECORDED: &str = include_str!("recorded/migration.jsonl");
const STORAGE_GROUP: &str = "internal.packaging.carvel.dev";

struct PrivateCluster(PathBuf);

impl PrivateCluster {
    fn run(&self, verb: &str) -> bool {
        Command::new(project_dir().join("hack/cluster")).arg(verb).arg(&self.0).status().unwrap().success()
    }
}

impl Drop for PrivateCluster {
    fn drop(&mut self) {
        self.run("down");
    }
}

fn storage_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": STORAGE_GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
    });
    merged(object("CustomResourceDefinition", "", &format!("{plural}.{STORAGE_GROUP}")), json!({"spec": spec}))
}

/// Its Service does not exist, so the API server dials nothing.
fn api_service() -> Value {
    let spec = json!({
        "group": "data.packaging.carvel.dev", "version": "v1alpha1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "kapp-controller", "name": "packaging-api"},
    });
    let head = object("APIService", "", "v1alpha1.data.packaging.carvel.dev");
    merged(head, json!({"apiVersion": "apiregistration.k8s.io/v1", "spec": spec}))
}

fn restore(cluster: &Cluster) {
    let namespaces = ["team", "kapp-controller"].map(|name| object("Namespace", "", name));
    let storage = ["InternalPackage", "InternalPackageMetadata"].map(storage_crd);
    let config = json!({"stringData": {
        "appMinimumSyncPeriod": "45s", "sshKnownHosts": "listed.invalid type key", "plainHTTPRegistries": "*.listed.localhost",
    }});
    let its_own = [
        merged(deployment("kapp-controller"), json!({"metadata": {"namespace": "kapp-controller"}})),
        merged(object("Secret", "kapp-controller", "kapp-controller-config"), config),
    ];
    for object in [namespaces, storage, its_own, admin_account("team", "installer")].as_flattened() {
        cluster.apply(object);
    }
    let mut last_uid = Value::Null;
    for line in RECORDED.lines() {
        let mut object: Value = serde_json::from_str(line).unwrap();
        if object["kind"] == "App" {
            object["metadata"]["ownerReferences"][0]["uid"] = last_uid;
        }
        let url = url_of(&object);
        let collection = format!("{}?fieldManager=kapp", url.rsplit_once('/').unwrap().0);
        let created = eventually(&url, || cluster.request("POST", &collection, "application/json", &object).ok());
        last_uid = created["metadata"]["uid"].clone();
        if !object["status"].is_null() {
            let status = json!({"status": object["status"]});
            cluster.request("PATCH", &format!("{url}/status"), "application/merge-patch+json", &status).unwrap();
        }
    }
}

/// No controller runs yet, so none of these hosts is dialled.
fn lists_what_lacks_a_host_key(cluster: &Cluster, dry_run: impl Fn() -> String) {
    let pinned = json!({"stringData": {"ssh-privatekey": "key", "ssh-knownhosts": "pinned.invalid type key"}});
    let git = |host: &str| json!({"git": {"url": format!("git@{host}.invalid:web"), "secretRef": {"name": host}}});
    let app =
        |host| merged(object("App", "team", host), json!({"spec": merged(inline(""), json!({"fetch": [git(host)]}))}));
    let mut objects = Vec::from(["unknown", "pinned", "listed"].map(app));
    objects.push(merged(object("Secret", "team", "pinned"), pinned));
    objects.push(merged(object("PackageRepository", "team", "other"), json!({"spec": {"fetch": git("other")}})));
    objects.iter().for_each(|object| drop(cluster.apply(object)));
    let said = dry_run();
    assert_mentions(
        &said,
        &["App team/unknown", "key of unknown.invalid", "PackageRepository team/other", "sshKnownHosts"],
    );
    assert!(!said.contains("team/pinned") && !said.contains("team/listed"), "{said}");
    objects.iter().for_each(|object| cluster.delete(object));
}

/// No controller runs yet, and the command fetches no repository, so neither host is dialled.
fn lists_registries_that_may_lack_tls(cluster: &Cluster, dry_run: impl Fn() -> String) {
    let repository = |name| {
        let fetch = json!({"imgpkgBundle": {"image": format!("r.{name}.localhost:5000/catalog:1")}});
        merged(object("PackageRepository", "team", name), json!({"spec": {"fetch": fetch}}))
    };
    let objects = ["plain", "listed"].map(repository);
    objects.iter().for_each(|object| drop(cluster.apply(object)));
    let said = dry_run();
    assert_mentions(&said, &["registry r.plain.localhost:5000 (PackageRepository team/plain)", "plainHTTPRegistries"]);
    assert!(!said.contains("team/listed"), "{said}");
    objects.iter().for_each(|object| cluster.delete(object));
}

/// The ConfigMaps stand for what Helm 3 rendered, which keeps a chart's null defaults.
fn lists_charts_that_render_differently(cluster: &Cluster, dry_run: impl Fn() -> String) {
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }, \
                    data: {value: {{ toJson .Values | quote }} } }";
    let mut objects = Vec::new();
    for (name, label, defaults) in [("nulls", "1", r#"{"a":{"b":null}}"#), ("same", "2", r#"{"a":{"b":1}}"#)] {
        let metadata = "{apiVersion: v2, name: web, version: 1.0.0}";
        let files = json!({"Chart.yaml": metadata, "values.yaml": defaults, "templates/a.yaml": template});
        let steps = json!({"fetch": [{"inline": {"paths": files}}], "template": [{"helmTemplate": {}}]});
        let spec = merged(merged(inline(""), steps), json!({"serviceAccountName": "installer"}));
        let recorded = |name| {
            let all = RECORDED.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            all.into_iter().find(|it| it["kind"] == "ConfigMap" && it["metadata"]["name"] == name).unwrap()
        };
        let record = json!({"labelKey": "kapp.k14s.io/app", "labelValue": label, "usedGKs": [{"Group": "", "Kind": "ConfigMap"}]});
        let state = json!({"metadata": {"name": format!("{name}.app")}, "data": {"spec": record.to_string()}});
        let association = hex::encode(<md5::Md5 as md5::Digest>::digest(format!("team//ConfigMap/{name}")));
        let labels = json!({"kapp.k14s.io/app": label, "kapp.k14s.io/association": format!("v1.{association}")});
        let original = merged(config_map(name, defaults), json!({"metadata": {"namespace": "team", "labels": labels}}));
        let annotations = json!({
            "kapp.k14s.io/identity": format!("v1;team//ConfigMap/{name};v1"),
            "kapp.k14s.io/original": original.to_string(),
            "kapp.k14s.io/original-diff-md5": "c6e94dc94aed3401b5d0f26ed6c0bff3",
        });
        let deployed = merged(original, json!({"metadata": {"annotations": annotations}}));
        objects.push(merged(object("App", "team", name), json!({"spec": spec})));
        objects.extend([merged(recorded("web.app"), state), deployed]);
    }
    objects.iter().for_each(|object| drop(cluster.apply(object)));
    let said = dry_run();
    assert_mentions(&said, &["App team/nulls: its chart will render differently", "null defaults"]);
    assert!(!said.contains("team/same"), "{said}");
    objects.iter().for_each(|object| cluster.delete(object));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_migration_survives_a_stop_at_each_step_and_restarts_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let process = PrivateCluster(scratch.path().join("old"));
    assert!(process.run("up"));
    let cluster = Cluster::at(&process.0);
    cluster.apply(&api_service());
    assert!(process.run("install"));
    restore(&cluster);
    let desk = operator(&cluster, "team");
    let workload = || {
        let live = cluster.get(&object("Deployment", "team", "web")).unwrap();
        (live["metadata"]["uid"].clone(), live["spec"].clone())
    };
    let replicas = || {
        cluster.get(&object("Deployment", "kapp-controller", "kapp-controller")).unwrap()["spec"]["replicas"].clone()
    };
    let before = workload();

    let odd = merged(object("App", "team", "odd"), json!({"spec": raw_options(&["--unheard-of=1"])}));
    cluster.apply(&odd);
    assert_mentions(&exits(&desk, 1, "davit migrate --yes"), &["App team/odd", "--unheard-of", "nothing was changed"]);
    cluster.delete(&odd);
    lists_what_lacks_a_host_key(&cluster, || exits(&desk, 0, "davit migrate --dry-run"));
    lists_registries_that_may_lack_tls(&cluster, || exits(&desk, 0, "davit migrate --dry-run"));
    lists_charts_that_render_differently(&cluster, || exits(&desk, 0, "davit migrate --dry-run"));
    assert_mentions(
        &exits(&desk, 0, "davit migrate --dry-run"),
        &["Apps: 1, installs: 1, repositories: 1, Packages: 2"],
    );
    let stored = format!("/apis/{STORAGE_GROUP}/v1alpha1/namespaces/team/internalpackages");
    let (local, app) = (cluster.list(&stored).remove(0), cluster.get(&object("App", "team", "web")).unwrap());
    let schema = json!({"properties": {"threads": {"default": "100"}}});
    cluster.edit(&local, json!({"spec": {"valuesSchema": {"openAPIv3": schema}}}));
    let reads = "#@ load('@ytt:data', 'data')\n---\nkind: ConfigMap\nmetadata: {name: web}\ndata: #@ data.values\n";
    cluster.edit(&app, json!({"spec": {"fetch": inline(reads)["fetch"]}}));
    assert_mentions(&exits(&desk, 0, "davit migrate --dry-run"), &["App team/web", "ConfigMap web data"]);
    cluster.edit(&app, json!({"spec": app["spec"]}));
    assert_mentions(&exits(&desk, 1, "davit migrate --yes --backup-dir nowhere"), &["cannot write a backup"]);
    assert_eq!(replicas(), 1);

    // Each run is stopped one step further on, by the first right that its account lacks.
    desk.run("kubectl create serviceaccount mover && cp .kube/config mover");
    desk.run("kubectl --kubeconfig mover config set-credentials admin --token $(kubectl create token mover)");
    let grant = |name: &str, verbs: &[&str], resources: &[&str]| {
        let rules = json!({"rules": [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]});
        cluster.apply(&merged(object("ClusterRole", "", name), rules));
        desk.run(&format!("kubectl create clusterrolebinding {name} --clusterrole {name} --serviceaccount team:mover"));
    };
    let stops_at = |cause: &str| {
        let mut command = desk.shell("davit migrate --yes --force --timeout 2s --kubeconfig mover");
        until(cause, || String::from_utf8_lossy(&command.output().unwrap().stderr).contains(cause));
    };
    grant("read", &["get", "list"], &["*"]);
    stops_at("cannot change Deployment");
    // A finalizer would not hold a Pod up: every 20 s the controller manager fails terminating Pods that have no node.
    let template = deployment("kapp-controller")["spec"]["template"].clone();
    let pod = cluster.apply(&merged(object("Pod", "kapp-controller", "lingering"), template));
    grant("stop", &["patch"], &["deployments"]);
    stops_at("timed out waiting for kapp-controller's Pods");
    cluster.delete(&pod);
    stops_at("cannot create Namespace");
    grant("configure", &["create", "patch"], &["secrets", "namespaces"]);
    stops_at("cannot apply CRD");
    grant("define", &["create", "patch"], &["customresourcedefinitions"]);
    stops_at("cannot create Package");
    grant("copy-some", &["create", "patch"], &["packages"]);
    stops_at("cannot create PackageMetadata");
    grant("copy-all", &["create", "patch"], &["packagemetadatas"]);
    stops_at("cannot delete APIService");

    // The controller is ready only once the APIService has gone.
    let _controller = std::thread::scope(|scope| {
        let controller = scope.spawn(|| Controller::start_in(&cluster, Vec::new()));
        assert_mentions(&desk.run("davit migrate --yes"), &["Migrated"]);
        controller.join().unwrap()
    });
    assert_mentions(&desk.run("davit kick web"), &["web is ready: web.example.com 1.0.0+b.1"]);
    assert_mentions(&desk.run("davit migrate"), &["already"]);
    assert_eq!((workload(), replicas()), (before, json!(0)));
    assert_eq!(cluster.get(&object("ConfigMap", "team", "web")).unwrap()["data"]["source"], "local");
    assert!(cluster.get(&object("Secret", "davit-system", "kapp-controller-config")).is_some());

    // The repository knows its Package under the new name, and a plain apply works on a copied one.
    desk.run(&format!("kubectl wait -n {GLOBAL} pkgr/catalog --for condition=Ready --timeout 80s"));
    let packages = cluster.list("/apis/data.packaging.carvel.dev/v1alpha1/packages");
    assert_eq!(packages.len(), 2);
    cluster.apply(&merged(
        packages[1].clone(),
        json!({"metadata": {"managedFields": null}, "spec": {"releaseNotes": "x"}}),
    ));

    let first: Value = serde_json::from_str(&desk.run("files=(kapp-controller-backup-*); cat ${files[0]}")).unwrap();
    let saved =
        |kind: &str| first["items"].as_array().unwrap().iter().filter(|it| it["kind"] == kind).collect::<Vec<_>>();
    assert_eq!(
        (saved("InternalPackage").len(), saved("App").len(), &saved("Deployment")[0]["spec"]["replicas"]),
        (2, 1, &json!(1))
    );
    assert_eq!(desk.run("stat -c %a kapp-controller-backup-* | sort -u"), "600");
}
