//! What a prune or a deletion leaves in the cluster, because deleting it would lose something.

use crate::cli::{exits, operator};
use crate::harness::*;

const APP_LABEL: &str = "kapp.k14s.io/app";

fn annotated(object: Value, key: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {key: value}}}))
}

fn kept(object: Value) -> Value {
    annotated(object, "helm.sh/resource-policy", "keep")
}

fn within(namespace: &str, object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace}}))
}

fn owned_by(owner: &Value, object: Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid});
    merged(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

pub fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    merged(object("PersistentVolumeClaim", "", name), json!({"spec": spec}))
}

pub fn crd(tenant: &Tenant, kind: &str) -> Value {
    let (group, plural) = (tenant.ref_name(), format!("{}s", kind.to_lowercase()));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}}],
    });
    merged(object("CustomResourceDefinition", "", &format!("{plural}.{group}")), json!({"spec": spec}))
}

pub fn custom(tenant: &Tenant, kind: &str, name: &str) -> Value {
    merged(tenant.object(kind, name), json!({"apiVersion": format!("{}/v1", tenant.ref_name())}))
}

/// No Pod ever starts here, so it does not wait.
pub fn unawaited(objects: &[Value]) -> Value {
    merged(inline(&stream(objects)), raw_options(&["--wait=false"]))
}

fn orphan_events(tenant: &Tenant, resource: &Value) -> String {
    let events = tenant.events(resource).into_iter().filter(|(reason, _)| reason == "Orphaned");
    events.map(|(_, message)| message + "\n").collect()
}

#[track_caller]
fn assert_let_go(tenant: &Tenant, before: &Value) {
    let live = tenant.get(before).unwrap_or_else(|| panic!("{} is gone", url_of(before)));
    let (metadata, url) = (&live["metadata"], url_of(before));
    assert_eq!((&metadata["uid"], &metadata["deletionTimestamp"]), (&before["metadata"]["uid"], &Value::Null), "{url}");
    for label in [APP_LABEL, "kapp.k14s.io/association", "app.kubernetes.io/managed-by"] {
        assert_eq!(metadata["labels"][label], Value::Null, "{url}");
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_kept_object_outlasts_a_prune_and_a_deletion_and_is_taken_back() {
    let tenant = Tenant::new("keep");
    let service = json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}});
    let skipped = annotated(config_map("skipped", "1"), "kapp.k14s.io/update-strategy", "skip");
    let lasting = [kept(claim("data")), kept(deployment("web")), merged(object("Service", "", "web"), service)];
    let lasting = [&lasting[..], &[config_map("owner", "1"), kept(config_map("dependent", "1"))]].concat();
    let pruned = [kept(config_map("marked", "1")), config_map("by-hand", "1"), config_map("plain", "1")];
    let release = |version, objects: &[Value]| {
        tenant.package(version, unawaited(objects));
        tenant.running(&tenant.install(version, json!({})), version)
    };
    release("1.0.0", &[&lasting[..], &pruned, std::slice::from_ref(&skipped)].concat());
    // The annotation never reaches an object that is only ever created.
    let all = [&lasting[..], &pruned, &[kept(skipped)]].concat();
    release("1.1.0", &all);
    let live = |kind, name| tenant.find(kind, name).unwrap();
    let by_hand = json!({"metadata": {"annotations": {"helm.sh/resource-policy": " Keep"}}});
    tenant.edit(&live("ConfigMap", "by-hand"), by_hand);
    tenant.edit(&live("ConfigMap", "dependent"), owned_by(&live("ConfigMap", "owner"), json!({})));
    let first = ["marked", "by-hand", "skipped"].map(|name| live("ConfigMap", name));
    let second = [live("PersistentVolumeClaim", "data"), live("Deployment", "web"), live("ConfigMap", "dependent")];

    let install = release("2.0.0", &lasting);
    first.iter().for_each(|object| assert_let_go(&tenant, object));
    assert_eq!(tenant.value("plain"), None);
    assert_mentions(&orphan_events(&tenant, &install), &["/marked", "/by-hand", "/skipped", "resource-policy: keep"]);

    let app = live("App", "web");
    tenant.remove(&install);
    for resource in [&app, &install] {
        assert_mentions(&orphan_events(&tenant, resource), &["PersistentVolumeClaim", "/data", "Deployment"]);
    }
    assert_eq!((tenant.value("owner"), tenant.find("Service", "web")), (None, None));
    stays("the garbage collector spares it", || tenant.value("dependent").is_some());
    second.iter().for_each(|object| assert_let_go(&tenant, object));

    release("3.0.0", &[&lasting[..], &pruned].concat());
    for before in first[..2].iter().chain(&second) {
        let metadata = tenant.get(before).unwrap()["metadata"].clone();
        assert_eq!(metadata["uid"], before["metadata"]["uid"]);
        assert!(metadata["labels"][APP_LABEL].is_string() && metadata["labels"]["kapp.k14s.io/orphaned"].is_null());
    }
    let pod_labels = live("Deployment", "web")["spec"]["template"]["metadata"]["labels"].clone();
    let selector = live("Service", "web")["spec"]["selector"].clone();
    assert!(selector.as_object().unwrap().iter().all(|(key, value)| pod_labels[key] == *value), "{selector}");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_kept_claim_keeps_its_volume() {
    let tenant = Tenant::new("keep-volume");
    let spec = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"},
        "storageClassName": tenant.namespace,
    });
    let volume = merged(object("PersistentVolume", "", &tenant.namespace), json!({"spec": spec}));
    let bound = merged(kept(claim("data")), json!({"spec": {"storageClassName": tenant.namespace}}));
    let app = tenant.succeeded(&tenant.app("app", inline(&stream(&[volume.clone(), bound]))));
    let before = tenant.wait(&volume, "to be bound", |live| live["status"]["phase"] == "Bound");
    tenant.remove(&app);
    assert_let_go(&tenant, &before);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_kept_object_is_not_replaced() {
    let tenant = Tenant::new("keep-replace");
    let render = |strategy, value, immutable: bool| {
        let map = annotated(kept(config_map(strategy, value)), "kapp.k14s.io/update-strategy", strategy);
        inline(&stream(&[merged(map, json!({"immutable": immutable}))]))
    };
    let uid = |name| tenant.find("ConfigMap", name).unwrap()["metadata"]["uid"].clone();
    tenant.succeeded(&tenant.app("always", render("always-replace", "1", false)));
    let before = uid("always-replace");
    tenant.succeeded(&tenant.app("always", render("always-replace", "2", false)));
    assert_eq!((uid("always-replace"), tenant.value("always-replace").unwrap()), (before, "2".into()));

    tenant.succeeded(&tenant.app("fallback", render("fallback-on-replace", "1", true)));
    let app = tenant.app("fallback", render("fallback-on-replace", "2", true));
    tenant.failed(&app, &["is not replaced", "helm.sh/resource-policy"]);
    assert_eq!(tenant.value("fallback-on-replace").unwrap(), "1");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn keep_holds_for_old_versions_rollbacks_and_objects_owned_for_deletion() {
    let tenant = Tenant::new("keep-others");
    let versioned = |value| {
        let map = annotated(config_map("settings", value), "kapp.k14s.io/versioned", "");
        annotated(map, "kapp.k14s.io/num-versions", "1")
    };
    let deploy =
        |objects: &[Value]| tenant.app("app", merged(inline(&stream(objects)), json!({"onFailure": "Rollback"})));
    tenant.succeeded(&deploy(&[versioned("1")]));
    let first = tenant.find("ConfigMap", "settings-ver-1").unwrap();
    tenant.succeeded(&deploy(&[kept(versioned("2"))]));
    tenant.succeeded(&deploy(&[kept(versioned("3"))]));
    assert_let_go(&tenant, &first);

    let refused = merged(object("Service", "", "bad"), json!({"spec": {"ports": [{"port": 70000}]}}));
    let added = [kept(versioned("3")), kept(config_map("added", "1")), config_map("undone", "1"), refused];
    let app = tenant.says(&deploy(&added), "RolledBack", &["/added"]);
    assert_let_go(&tenant, &tenant.find("ConfigMap", "added").unwrap());
    assert_eq!(tenant.value("undone"), None);

    let label = tenant.find("ConfigMap", "settings-ver-3").unwrap()["metadata"]["labels"][APP_LABEL].clone();
    let spawned = |name| {
        let map = merged(tenant.object("ConfigMap", name), json!({"metadata": {"labels": {APP_LABEL: label}}}));
        annotated(map, "kapp.k14s.io/owned-for-deletion", "")
    };
    let (precious, scratch) = (tenant.apply(&kept(spawned("precious"))), tenant.apply(&spawned("scratch")));
    tenant.remove(&app);
    assert_let_go(&tenant, &precious);
    assert_eq!(tenant.get(&scratch), None);
    assert_mentions(&orphan_events(&tenant, &app), &["settings-ver-1", "settings-ver-3", "/added", "/precious"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_namespace_that_holds_something_of_others_is_let_go() {
    let tenant = Tenant::new("held");
    tenant.apply(&crd(&tenant, "Widget"));
    let release = json!({"metadata": {"labels": {"owner": "helm", "name": "shop"}}, "type": "helm.sh/release.v1"});
    let holders = [
        (claim("data"), "PersistentVolumeClaim"),
        (merged(object("Secret", "", "sh.helm.release.v1.shop.v1"), release), "the Helm release shop"),
        (deployment("theirs"), "Deployment"),
        (custom(&tenant, "Widget", "theirs"), "Widget"),
        (kept(object("Secret", "", "marked")), "the kept Secret"),
        (merged(object("App", "", "theirs"), json!({"spec": inline("")})), "holds App"),
        (object("ServiceAccount", "", "of-another"), "another App's ServiceAccount"),
    ];
    let name = |index: usize| format!("{}-{index}", tenant.namespace);
    let namespaces: Vec<_> = (0..holders.len()).map(|index| object("Namespace", "", &name(index))).collect();
    let own: Vec<_> = (0..holders.len()).map(|index| within(&name(index), config_map("own", "1"))).collect();
    let all = inline(&stream(&[&namespaces[..], &own].concat()));
    let app = tenant.succeeded(&tenant.app("app", all.clone()));
    let placed: Vec<_> = holders.iter().enumerate().map(|(index, it)| within(&name(index), it.0.clone())).collect();
    let (of_another, by_hand) = placed.split_last().unwrap();
    by_hand.iter().for_each(|object| drop(eventually("its kind", || tenant.try_apply(object).ok())));
    tenant.succeeded(&tenant.app("another", inline(&stream(std::slice::from_ref(of_another)))));
    let namespaces: Vec<_> = namespaces.iter().map(|namespace| tenant.get(namespace).unwrap()).collect();

    let assert_held = |times: usize| {
        let events = orphan_events(&tenant, &app);
        for (index, (_, holder)) in holders.iter().enumerate() {
            assert_let_go(&tenant, &namespaces[index]);
            assert!(tenant.get(&placed[index]).is_some() && tenant.get(&own[index]).is_none(), "{holder}");
            let tells = |line: &&str| line.contains(&format!("Namespace {} ", name(index))) && line.contains(holder);
            assert_eq!(events.lines().filter(tells).count(), times, "{holder}: {events}");
        }
    };
    tenant.succeeded(&tenant.app("app", inline(&stream(&[config_map("rest", "1")]))));
    assert_held(1);
    tenant.remove(&tenant.succeeded(&tenant.app("app", all)));
    assert_held(2);
    tenant.delete(&crd(&tenant, "Widget"));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_namespace_with_only_the_apps_objects_and_what_they_spawned_goes() {
    let tenant = Tenant::new("unheld");
    let inner = format!("{}-inner", tenant.namespace);
    let child = merged(unawaited(&[deployment("childs")]), json!({"serviceAccountName": "inner"}));
    let mut objects = admin_account(&inner, "inner").to_vec();
    objects.extend([object("Namespace", "", &inner), crd(&tenant, "Widget")]);
    let inside = [deployment("web"), claim("data"), merged(object("App", "", "child"), json!({"spec": child}))];
    objects.extend(inside.map(|object| within(&inner, object)));
    let app = tenant.succeeded(&tenant.app("app", unawaited(&objects)));
    let pod = eventually("both Pods", || tenant.list(&format!("/api/v1/namespaces/{inner}/pods")).get(1).cloned());
    let spawned = owned_by(
        &merged(pod, json!({"apiVersion": "v1", "kind": "Pod"})),
        within(&inner, custom(&tenant, "Widget", "spawned")),
    );
    eventually("its kind", || tenant.try_apply(&spawned).ok());
    tenant.apply(&object("Secret", &inner, "made-by-an-operator"));
    tenant.succeeded(&object("App", &inner, "child"));

    tenant.remove(&app);
    assert_eq!(orphan_events(&tenant, &app), "");
    assert_eq!((tenant.get(&object("Namespace", "", &inner)), tenant.get(&crd(&tenant, "Widget"))), (None, None));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_namespace_is_let_go_if_the_account_may_not_look_or_it_fills_during_the_run() {
    let tenant = Tenant::new("unseen");
    let [unseen, filled] =
        ["unseen", "filled"].map(|it| object("Namespace", "", &format!("{}-{it}", tenant.namespace)));
    let [account, binding] = admin_account(&tenant.namespace, "narrow");
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["namespaces", "configmaps"], "verbs": ["*"]}]});
    tenant.apply(&merged(object("ClusterRole", "", &tenant.namespace), rules));
    tenant.apply(&merged(binding, json!({"roleRef": {"name": tenant.namespace}})));
    tenant.apply(&account);
    let spec = merged(inline(&stream(std::slice::from_ref(&unseen))), json!({"serviceAccountName": "narrow"}));
    let app = tenant.succeeded(&tenant.app("narrow", spec));
    let before = tenant.get(&unseen).unwrap();
    tenant.remove(&app);
    assert_let_go(&tenant, &before);
    assert_mentions(&orphan_events(&tenant, &app), &["may not list"]);

    tenant.succeeded(&tenant.app("app", inline(&stream(std::slice::from_ref(&filled)))));
    let before = tenant.get(&filled).unwrap();
    let app = tenant.app("app", inline(&stream(&[deployment("slow")])));
    tenant.wait(&app, "to wait", |live| description(live).contains("waiting for Deployment"));
    tenant.apply(&within(before["metadata"]["name"].as_str().unwrap(), claim("late")));
    until("the run to end", || {
        tenant.run_workloads(&tenant.namespace);
        phase(&tenant.get(&app).unwrap()) == "ReconcileSucceeded"
    });
    assert_let_go(&tenant, &before);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_crd_with_other_peoples_objects_is_let_go_and_the_app_still_goes() {
    let tenant = Tenant::new("crd-in-use");
    let crds = ["Pruned", "Shared", "Unshared"].map(|kind| crd(&tenant, kind));
    let own = [custom(&tenant, "Shared", "own"), custom(&tenant, "Unshared", "own")];
    tenant.succeeded(&tenant.app("app", inline(&stream(&[&crds[..], &own].concat()))));
    let theirs = ["Pruned", "Shared"].map(|kind| tenant.apply(&custom(&tenant, kind, "theirs")));
    tenant.apply(&owned_by(&tenant.get(&own[0]).unwrap(), custom(&tenant, "Unshared", "spawned")));
    let before = crds.each_ref().map(|crd| tenant.get(crd).unwrap());

    let app = tenant.app("app", inline(&stream(&[&crds[1..], &own].concat())));
    let app = tenant.wait(&app, "to end", |live| matches!(phase(live), "ReconcileSucceeded" | "ReconcileFailed"));
    tenant.remove(&app);
    assert_eq!(theirs.each_ref().map(|object| tenant.get(object)), theirs.clone().map(Some));
    before[..2].iter().for_each(|crd| assert_let_go(&tenant, crd));
    assert_eq!((phase(&app), tenant.get(&own[0]), tenant.get(&crds[2])), ("ReconcileSucceeded", None, None));
    let theirs = format!("Shared {}/theirs", tenant.namespace);
    assert_mentions(&orphan_events(&tenant, &app), &["CustomResourceDefinition pruneds.", &theirs]);
    crds[..2].iter().for_each(|crd| tenant.delete(crd));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn plans_and_the_command_line_tell_what_stays_from_what_is_deleted() {
    let tenant = Tenant::new("keep-cli");
    let desk = operator(&tenant, &tenant.namespace);
    tenant.package("1.0.0", inline(&stream(&[kept(claim("data")), config_map("plain", "1")])));
    tenant.release("2.0.0");
    tenant.running(&tenant.install("1.0.0", json!({})), "1.0.0");
    let listed = exits(&desk, 0, "davit delete web --dry-run");
    assert_mentions(&listed, &["orphan PersistentVolumeClaim", "resource-policy: keep", "delete ConfigMap"]);
    let diff = exits(&desk, 1, "davit diff web --version 2.0.0");
    assert_mentions(&diff, &["@@ orphan PersistentVolumeClaim", "resource-policy: keep", "1 to delete, 1 to orphan"]);

    let install = tenant.says(&tenant.install("2.0.0", json!({"approval": "Manual"})), "AwaitingApproval", &[]);
    let plan = &install["status"]["pendingPlan"];
    assert_eq!((&plan["delete"], &plan["orphan"]), (&json!(1), &json!(1)));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_app_whose_inventory_would_overflow_is_refused_before_any_write() {
    let tenant = Tenant::new("too-many");
    // Their names alone fit, so it is what a run adds to them that overflows.
    let template = "#@ load('@ytt:sha256', 'sha256')\n#@ for n in range(6500):\n---\napiVersion: v1\nkind: ConfigMap\n\
        metadata:\n  name: #@ ''.join([sha256.sum('{}-{}'.format(n, part)) for part in range(4)])[:253]\n#@ end\n";
    let app = tenant.app("app", inline(template));
    let ended = |live: &Value| phase(live) == "ReconcileFailed" || tenant.find("ConfigMap", "app.app").is_some();
    tenant.wait(&app, "to be refused", ended);
    assert_eq!(tenant.writes(), [""; 0]);
    tenant.says(&app, "TooManyObjects", &["6500 objects", "1 MB"]);
}
