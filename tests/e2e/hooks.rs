//! A chart's hooks and tests: when they run, what they may touch, and what they leave.

use crate::cli::{exits, operator};
use crate::harness::*;
use crate::keeping::claim;

const POLICY: &str = "helm.sh/hook-delete-policy";
const SKIP: &str = "davit.dev/skip-delete-hooks";

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn hook(object: Value, events: &str) -> Value {
    annotated(object, "helm.sh/hook", events)
}

fn weighing(weight: i32, object: Value) -> Value {
    annotated(object, "helm.sh/hook-weight", &weight.to_string())
}

fn pod_spec() -> Value {
    json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "hook"}]})
}

pub fn pod(name: &str) -> Value {
    merged(object("Pod", "", name), json!({"spec": pod_spec()}))
}

fn job(name: &str) -> Value {
    merged(object("Job", "", name), json!({"spec": {"backoffLimit": 0, "template": {"spec": pod_spec()}}}))
}

/// An App spec for a chart of these objects, and of a ConfigMap `release` that holds `version`.
pub fn chart(version: &str, objects: &[Value]) -> Value {
    let templates = stream(&[&[config_map("release", "{{ .Values.version }}")], objects].concat());
    let files = json!({"Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}", "templates/all.yaml": templates});
    let step = json!({"helmTemplate": {"valuesFrom": [{"inline": {"version": version}}]}});
    json!({"fetch": [{"inline": {"paths": files}}], "template": [step], "deploy": [{"kapp": {}}]})
}

/// A Pod for each event, named after the event and the version that rendered it.
fn one_for_each_event() -> Vec<Value> {
    let changes = ["install", "upgrade", "rollback", "delete"];
    let events = changes.iter().flat_map(|it| [format!("pre-{it}"), format!("post-{it}")]).chain(["test".into()]);
    events.map(|event| hook(pod(&format!("{event}-{{{{ .Values.version }}}}")), &event)).collect()
}

pub fn start(test: &str) -> (Tenant, Kubelet) {
    let tenant = Tenant::new(test);
    until("the default account", || tenant.find("ServiceAccount", "default").is_some());
    let kubelet = Kubelet::start(&tenant, &tenant.namespace);
    (tenant, kubelet)
}

fn uid(tenant: &Tenant, kind: &str, name: &str) -> Option<Value> {
    tenant.find(kind, name).map(|live| live["metadata"]["uid"].clone())
}

fn error(resource: &Value) -> &str {
    resource["status"]["usefulErrorMessage"].as_str().unwrap()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn every_hook_runs_at_its_own_event_and_no_other() {
    let (mut t, kubelet) = start("hooks-events");
    let spec = |version| merged(chart(version, &one_for_each_event()), json!({"onFailure": "Rollback"}));
    kubelet.hold("pre-install-a");
    let app = t.app("web", spec("a"));
    t.says(&app, "Reconciling", &["pre-install hook", "pre-install-a"]);
    assert_eq!(t.value("release"), None);
    kubelet.release("pre-install-a");
    let installed = t.succeeded(&app);
    assert_eq!(kubelet.take_started(), ["pre-install-a", "post-install-a"]);
    assert!(installed["status"]["hooks"].is_null());
    assert_eq!(installed["status"]["deploy"]["kapp"]["associatedResources"]["groupKinds"].as_array().unwrap().len(), 1);

    // Not on a sync, a repair or a restart, even if what it left is gone.
    t.delete(&t.object("Pod", "pre-install-a"));
    t.delete(&t.object("ConfigMap", "release"));
    t.await_value("release", "a");
    t.controller.restart();
    t.synced(&t.edit(&app, json!({"spec": {"syncPeriod": "1s"}})), 2);
    assert!(kubelet.take_started().is_empty());

    t.succeeded(&t.app("web", spec("b")));
    assert_eq!(kubelet.take_started(), ["pre-upgrade-b", "post-upgrade-b"]);
    assert!(t.find("Pod", "post-install-a").is_some());

    kubelet.fail("post-upgrade-c");
    t.says(&t.app("web", spec("c")), "RolledBack", &["post-upgrade hook Pod", "exit code 1"]);
    assert_eq!(kubelet.take_started(), ["pre-upgrade-c", "post-upgrade-c", "pre-rollback-b", "post-rollback-b"]);
    assert_eq!(t.value("release").unwrap(), "b");

    // The spec can no longer be fetched, and the garbage collector goes first.
    let unreachable = json!({"spec": {"fetch": [{"inline": {"pathsFrom": [{"secretRef": {"name": "missing"}}]}}]}});
    t.failed(&t.edit(&app, unreachable), &["missing"]);
    ["pre-delete-b", "post-delete-b"].iter().for_each(|name| kubelet.hold(name));
    t.request("DELETE", &url_of(&app), "application/json", &json!({"propagationPolicy": "Foreground"})).unwrap();
    kubelet.await_start("pre-delete-b");
    t.controller.restart();
    assert!(t.value("release").is_some());
    kubelet.release("pre-delete-b");
    kubelet.await_start("post-delete-b");
    assert_eq!(t.value("release"), None);
    kubelet.release("post-delete-b");
    t.gone(&app);
    assert_eq!(kubelet.take_started(), ["pre-delete-b", "post-delete-b"]);
    assert!(t.find("Pod", "post-delete-b").is_some());
    assert!(t.list(&format!("/api/v1/namespaces/{}/secrets", t.namespace)).is_empty());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn hooks_take_turns_follow_the_wait_and_are_deleted_when_helm_deletes_them() {
    let (t, kubelet) = start("hooks-order");
    let both = "pre-install,pre-upgrade";
    let generated = merged(pod("x"), json!({"metadata": {"name": null, "generateName": "seed-"}}));
    let objects = [
        merged(pod("server"), json!({"spec": {"restartPolicy": "Always"}})),
        hook(generated, "post-install"),
        weighing(10, annotated(hook(pod("a"), both), POLICY, "hook-succeeded")),
        weighing(9, hook(job("c"), both)),
        weighing(9, annotated(hook(pod("b"), both), POLICY, "before-hook-creation,hook-failed")),
        weighing(-1, annotated(hook(config_map("scratch", "x"), both), POLICY, "hook-succeeded")),
        hook(config_map("left", "{{ .Values.version }}"), both),
    ];
    ["a", "server"].iter().for_each(|name| kubelet.hold(name));
    let app = t.app("web", chart("1", &objects));
    kubelet.await_start("a");
    assert!(t.value("scratch").is_some(), "it stays until the event's last hook has succeeded");
    kubelet.release("a");
    t.says(&app, "Reconciling", &["server"]);
    assert_eq!((t.value("scratch"), uid(&t, "Pod", "a")), (None, None));
    assert_eq!(kubelet.take_started(), ["b", "c", "a"]);
    kubelet.release("server");
    t.succeeded(&app);
    assert!(matches!(&kubelet.take_started()[..], [only] if only.starts_with("seed-")));

    let left = || [("ConfigMap", "left"), ("Pod", "b"), ("Job", "c")].map(|(kind, name)| uid(&t, kind, name).unwrap());
    let before = left();
    t.succeeded(&t.app("web", chart("2", &objects)));
    assert_eq!(kubelet.take_started(), ["b", "c", "a"]);
    assert!(left().iter().all(|now| !before.contains(now)) && t.value("left").unwrap() == "2");
    t.remove(&app);
    assert!(t.value("left").is_some() && t.find("Job", "c").is_some());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_failed_hook_shows_its_masked_log_and_alone_is_tried_again() {
    let (t, kubelet) = start("hooks-failure");
    t.secret("existing", &[("password", "from-another-secret")]);
    let secret = merged(object("Secret", "", "made"), json!({"stringData": {"token": "from-the-chart"}}));
    let mut migrate = annotated(hook(job("migrate"), "pre-install"), POLICY, "hook-succeeded");
    let spec = &mut migrate["spec"]["template"]["spec"];
    spec["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "existing"}}]);
    spec["serviceAccountName"] = json!("migrator");
    let account = annotated(hook(object("ServiceAccount", "", "migrator"), "pre-install"), POLICY, "hook-succeeded");
    let first = annotated(hook(pod("first"), "pre-install"), POLICY, "hook-succeeded");
    let noise: String = (0..100).map(|line| format!("line {line}\n")).collect();
    kubelet.serve_logs(&[("migrate", &format!("{noise}db://u:from-another-secret from-the-chart\nno such table\n"))]);
    kubelet.fail("migrate");

    let app = t.app("web", chart("1", &[secret, weighing(1, migrate), account, first]));
    let failed = t.says(&app, "HookFailed", &["pre-install hook Job", "migrate failed", "BackoffLimitExceeded"]);
    assert_mentions(error(&failed), &["exit code 1", "line 99", "db://u:<hidden> <hidden>", "no such table"]);
    assert!(!error(&failed).contains("line 50") && !failed["status"].to_string().contains("from-"), "{failed}");
    assert_eq!(t.value("release"), None);

    // The failure deleted the account, which the next try needs.
    kubelet.release("migrate");
    t.succeeded(&app);
    let started = kubelet.started();
    assert!(
        started.len() >= 3 && started[0] == "first" && started[1..].iter().all(|it| it == "migrate"),
        "{started:?}"
    );
    assert_eq!((uid(&t, "ServiceAccount", "migrator"), uid(&t, "Job", "migrate")), (None, None));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_crash_resumes_and_a_job_that_expires_at_once_keeps_its_result() {
    let (mut t, kubelet) = start("hooks-crash");
    let fleeting = merged(job("second"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let first = annotated(hook(pod("first"), "pre-install"), POLICY, "hook-succeeded");
    ["second", "third"].iter().for_each(|name| kubelet.hold(name));
    let app = t.app("web", chart("1", &[first, hook(fleeting, "pre-install"), hook(pod("third"), "post-install")]));
    kubelet.await_start("second");
    t.controller.kill();
    let progress = &t.get(&app).unwrap()["status"]["hooks"];
    assert_eq!((&progress["event"], &progress["done"]), (&json!("pre-install"), &json!(1)));
    kubelet.release("second");
    t.wait(&t.object("Job", "second"), "to complete", |live| condition(live, "Complete").is_some());
    t.controller.restart();
    kubelet.await_start("third");
    t.gone(&t.object("Job", "second"));
    t.controller.restart();
    t.wait(&app, "to wait again", |_| t.runs("web").len() == 3);
    kubelet.release("third");
    t.succeeded(&app);
    assert_eq!(kubelet.started(), ["first", "second", "third"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn new_input_lets_a_running_hook_finish() {
    let (t, kubelet) = start("hooks-overtaken");
    let objects = [hook(job("migrate"), "pre-upgrade")];
    t.succeeded(&t.app("web", chart("1", &objects)));
    kubelet.hold("migrate");
    t.app("web", chart("2", &objects));
    kubelet.await_start("migrate");
    let (first, mut pod) =
        (uid(&t, "Job", "migrate"), t.list(&format!("/api/v1/namespaces/{}/pods", t.namespace)).remove(0));
    pod = t.object("Pod", pod["metadata"]["name"].as_str().unwrap());
    let enter = |phase: &str| {
        let (url, status) = (url_of(&pod) + "/status", json!({"status": {"phase": phase}}));
        t.request("PATCH", &url, "application/merge-patch+json", &status).unwrap();
    };
    enter("Running");
    let app = t.app("web", chart("3", &objects));
    t.says(&app, "Reconciling", &["an earlier change is still running"]);
    assert_eq!(uid(&t, "Job", "migrate"), first);
    kubelet.release("migrate");
    enter("Succeeded");
    t.succeeded(&app);
    assert_eq!((t.value("release").unwrap().as_str(), kubelet.started().len()), ("3", 2));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn what_a_hook_changes_ahead_of_the_objects_is_seen() {
    let (t, kubelet) = start("hooks-replan");
    let objects = [config_map("same", "1"), hook(pod("clear"), "pre-upgrade")];
    let spec = |version| merged(chart(version, &objects), json!({"driftPolicy": "Report"}));
    t.succeeded(&t.app("web", spec("1")));
    kubelet.hold("clear");
    let app = t.app("web", spec("2"));
    kubelet.await_start("clear");
    t.delete(&t.object("ConfigMap", "same"));
    kubelet.release("clear");
    t.succeeded(&app);
    assert_eq!(t.value("same").unwrap(), "1");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_hook_deletes_nothing_that_is_anothers_or_must_be_kept() {
    let (t, _kubelet) = start("hooks-others");
    let both = "pre-install,pre-upgrade";
    let gone_after = |object| annotated(hook(object, both), POLICY, "before-hook-creation,hook-succeeded");
    t.apply(&merged(t.object("ConfigMap", "by-hand"), json!({"data": {"own": "mine"}})));
    let objects = [
        hook(claim("data"), both),
        annotated(gone_after(config_map("kept", "{{ .Values.version }}")), "helm.sh/resource-policy", "keep"),
        gone_after(config_map("by-hand", "hook")),
        gone_after(config_map("twin", "hook")),
        config_map("twin", "ordinary"),
        hook(config_map("left", "1"), both),
    ];
    let app = t.succeeded(&t.app("web", chart("1", &objects)));
    let names =
        [("PersistentVolumeClaim", "data"), ("ConfigMap", "kept"), ("ConfigMap", "by-hand"), ("ConfigMap", "twin")];
    let uids = || names.map(|(kind, name)| uid(&t, kind, name).unwrap());
    let before = uids();
    t.succeeded(&t.app("web", chart("2", &objects)));
    assert_eq!(uids(), before);
    assert_eq!(["kept", "twin"].map(|name| t.value(name).unwrap()), ["2", "ordinary"]);
    assert_eq!(t.find("ConfigMap", "by-hand").unwrap()["data"]["own"], "mine");

    let other = |name: &str| {
        let mut spec = chart("1", &[]);
        spec["fetch"][0]["inline"]["paths"]["templates/all.yaml"] =
            json!(stream(&[hook(config_map(name, "other"), both)]));
        t.app("other", spec)
    };
    t.says(&other("release"), "OwnershipConflict", &["release belongs to App"]);
    t.says(&other("web.app"), "OwnershipConflict", &["the state of an App"]);
    let waiting = t.says(&other("left"), "OwnershipConflict", &["a hook of App", "/web"]);
    assert_eq!(["release", "left"].map(|name| t.value(name).unwrap()), ["2", "1"]);
    t.remove(&app);
    t.succeeded(&waiting);
    assert_eq!(t.value("left").unwrap(), "other");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_delete_hook_that_blocks_is_skipped_by_an_annotation_or_with_its_namespace() {
    let (t, kubelet) = start("hooks-skip");
    let templates = stream(&[hook(pod("{{ .Release.Name }}-backup"), "pre-delete")]);
    let repository = ChartRepository::of(&[Chart::web("1.0.0").with("templates/hooks.yaml", &templates)]);
    let install = |name| t.succeeded(&t.apply(&t.chart_manifest(name, &repository.url(), "1.0.0", json!({}))));
    let [failing, hanging, lost, last] = ["failing", "hanging", "lost", "last"].map(install);
    kubelet.fail("failing-backup");
    kubelet.hold("hanging-backup");

    assert_mentions(
        &exits(&operator(&t, &t.namespace), 0, "davit delete failing --dry-run"),
        &["run 1 pre-delete hook"],
    );
    t.delete(&failing);
    t.failed(&failing, &["pre-delete hook Pod", &format!("{SKIP}=true")]);
    assert!(t.value("failing").is_some());
    t.edit(&failing, annotated(json!({}), SKIP, "true"));
    t.gone(&failing);

    t.delete(&hanging);
    kubelet.await_start("hanging-backup");
    t.edit(&t.object("App", "hanging"), annotated(json!({}), SKIP, "true"));
    t.gone(&hanging);
    assert_eq!((t.value("failing"), t.value("hanging")), (None, None));

    let render = t.find("App", "lost").unwrap()["status"]["render"]["secrets"][0].clone();
    t.edit(&lost, json!({"spec": {"paused": true}}));
    t.wait(&t.object("App", "lost"), "to pause", |live| condition(live, "Paused").is_some());
    t.delete(&t.object("Secret", render.as_str().unwrap()));
    t.delete(&lost);
    t.failed(&lost, &["is lost", SKIP]);
    assert!(t.value("lost").is_some());

    t.delete(&object("Namespace", "", &t.namespace));
    t.gone(&lost);
    t.gone(&last);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn tests_run_when_asked_for_and_after_a_change_where_a_failure_rolls_it_back() {
    let (t, kubelet) = start("hooks-tests");
    let desk = operator(&t, &t.namespace);
    let version = |it| Chart::web(it).with("templates/tests/t.yaml", &stream(&[hook(pod(&format!("t{it}")), "test")]));
    let repository = ChartRepository::of(&["1.0.0", "2.0.0", "3.0.0"].map(version));
    let install = t.running(&t.install_chart(&repository.url(), "1.0.0", json!({})), "1.0.0");
    assert!(kubelet.started().is_empty());
    assert_mentions(&exits(&desk, 0, "davit test web"), &["t1.0.0 succeeded", "the tests passed"]);
    kubelet.fail("t1.0.0");
    assert_mentions(&exits(&desk, 1, "davit test web"), &["test hook Pod", "exit code 1"]);
    assert_eq!(kubelet.take_started(), ["t1.0.0"; 2]);
    assert_eq!(phase(&t.get(&install).unwrap()), "ReconcileSucceeded");

    let policy = json!({"tests": "AfterChange", "onFailure": "Rollback"});
    t.running(&t.install_chart(&repository.url(), "2.0.0", policy.clone()), "2.0.0");
    kubelet.fail("t3.0.0");
    let undone = t.says(&t.install_chart(&repository.url(), "3.0.0", policy), "RolledBack", &["test hook Pod"]);
    assert_eq!(undone["status"]["runningVersion"], "2.0.0");
    assert_eq!(
        (t.value("web").unwrap(), kubelet.started()),
        ("2.0.0 plain".into(), vec!["t2.0.0".into(), "t3.0.0".into()])
    );
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_preview_lists_the_hooks_that_will_run_and_runs_none() {
    let (t, kubelet) = start("hooks-preview");
    let desk = operator(&t, &t.namespace);
    let spec =
        |version| merged(chart(version, &one_for_each_event()), json!({"approval": "Manual", "tests": "AfterChange"}));
    let app = t.app("web", spec("a"));
    let plan = t.says(&app, "AwaitingApproval", &[])["status"]["pendingPlan"].clone();
    assert_eq!(
        plan["hooks"],
        json!(["pre-install Pod pre-install-a", "post-install Pod post-install-a", "test Pod test-a"])
    );
    assert!(kubelet.started().is_empty());
    assert_mentions(&exits(&desk, 0, "davit approve web --yes"), &["pre-install Pod pre-install-a"]);
    assert_eq!(kubelet.take_started(), ["pre-install-a", "post-install-a", "test-a"]);
    assert!(!exits(&desk, 0, "davit diff web").contains("Hooks"));

    t.says(&t.app("web", spec("b")), "AwaitingApproval", &[]);
    for command in ["davit diff web", "davit diff web --pending"] {
        let said = exits(&desk, 1, command);
        assert_mentions(&said, &["pre-upgrade Pod pre-upgrade-b", "post-upgrade Pod post-upgrade-b"]);
        assert!(!said.contains("install"), "{said}");
    }
    assert!(kubelet.started().is_empty());
}

/// The documents are as release 0.1.0 rendered and stored them.
#[test]
#[ignore = "needs a cluster: run hack/test"]
fn hooks_that_were_deployed_as_ordinary_objects_are_tidied_and_not_run_again() {
    let (mut t, kubelet) = start("hooks-former");
    let login = merged(object("Secret", "", "login"), json!({"stringData": {"password": "first"}}));
    let hooks = [
        hook(login, "pre-install"),
        annotated(hook(claim("data"), "pre-install"), POLICY, "hook-succeeded"),
        annotated(hook(pod("seed"), "post-install"), POLICY, "hook-succeeded"),
        hook(pod("migrate"), "pre-install,pre-upgrade"),
    ];
    let grouped = hooks.clone().map(|it| annotated(it, "kapp.k14s.io/change-group.helm", "helm.davit.dev/hook-1"));
    let app = t.succeeded(&t.app("web", inline(&stream(&[&[config_map("release", "1")], &grouped[..]].concat()))));
    let uids =
        |t: &Tenant| [("Secret", "login"), ("PersistentVolumeClaim", "data")].map(|it| uid(t, it.0, it.1).unwrap());
    let before = uids(&t);
    assert_eq!(kubelet.take_started().len(), 2);

    t.controller.restart();
    t.gone(&t.object("Pod", "seed"));
    t.wait(&t.object("Pod", "migrate"), "to leave the App", |live| {
        live["metadata"]["labels"]["kapp.k14s.io/app"].is_null()
    });
    t.synced(&t.edit(&app, json!({"spec": {"syncPeriod": "1s"}})), 2);
    assert!(kubelet.started().is_empty());

    t.succeeded(&t.app("web", chart("2", &hooks)));
    assert_eq!(kubelet.started(), ["migrate"]);
    t.remove(&app);
    assert_eq!(uids(&t), before);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_log_of_a_job_that_runs_out_of_restarts_outlasts_its_pod() {
    let (t, kubelet) = start("hooks-restarts");
    let restarting = json!({"spec": {"backoffLimit": 3, "template": {"spec": {"restartPolicy": "OnFailure"}}}});
    kubelet.hold("migrate");
    let app = t.app("web", chart("1", &[hook(merged(job("migrate"), restarting), "pre-install")]));
    kubelet.await_start("migrate");
    let pods = format!("/api/v1/namespaces/{}/pods", t.namespace);
    let url = format!("{pods}/{}/status", t.list(&pods)[0]["metadata"]["name"].as_str().unwrap());
    let crash = |count: u32| {
        let container = json!({
            "name": "main", "image": "hook", "imageID": "", "restartCount": count,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 2, "message": "no such table"}},
        });
        let status = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
        t.request("PATCH", &url, "application/merge-patch+json", &status).unwrap();
    };
    crash(1);
    t.says(&app, "Reconciling", &["CrashLoopBackOff"]);
    crash(4);
    assert_mentions(error(&t.says(&app, "HookFailed", &["BackoffLimitExceeded"])), &["no such table"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn created_rights_cover_every_hook_and_a_rollback_by_hand_runs_the_rollback_hooks() {
    let (t, kubelet) = start("hooks-by-hand");
    let desk = operator(&t, &t.namespace);
    let fleeting = merged(job("cleanup"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let hooks = stream(&[&one_for_each_event()[..], &[weighing(1, hook(fleeting, "post-delete"))]].concat());
    let version = |it| Chart::web(it).with("templates/hooks.yaml", &hooks.replace(".Values.version", ".Chart.Version"));
    let repository = ChartRepository::of(&["1.0.0", "2.0.0"].map(version));
    exits(&desk, 0, &format!("davit install web --chart {}/web --version 1.0.0 --create-rbac --yes", repository.url()));
    exits(&desk, 0, "davit install web --version 2.0.0 --yes");
    assert_eq!(kubelet.take_started()[2..], ["pre-upgrade-2.0.0", "post-upgrade-2.0.0"]);
    exits(&desk, 0, "davit rollback web");
    assert_eq!(kubelet.take_started(), ["pre-rollback-1.0.0", "post-rollback-1.0.0"]);
    exits(&desk, 0, "davit delete web --yes");
    assert_eq!(kubelet.take_started(), ["pre-delete-1.0.0", "post-delete-1.0.0", "cleanup"]);
}
