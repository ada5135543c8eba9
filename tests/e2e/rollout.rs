//! InstallSets, across namespaces and clusters.

use std::ops::Deref;
use std::time::SystemTime;

use crate::harness::*;

/// Its ConfigMap `release` holds the version and the value `host`. It fails where the host is `broken-VERSION`.
const TEMPLATE: &str = r#"#@ load("@ytt:data", "data")
#@ load("@ytt:assert", "assert")
#@ host = getattr(data.values, "host", "")
#@ host != "broken-VERSION" or assert.fail("this host is broken")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: release}
data:
  value: #@ ("VERSION " + host).strip()
"#;

/// A set named `web` in the tenant's namespace, and namespaces that its controller serves.
struct Fleet {
    tenant: Tenant,
    id: String,
}

impl Deref for Fleet {
    type Target = Tenant;

    fn deref(&self) -> &Tenant {
        &self.tenant
    }
}

impl Fleet {
    /// With one namespace for each of `rings`.
    fn new(test: &str, rings: &[&str]) -> Self {
        Self::with_flags(test, rings, &[])
    }

    fn with_flags(test: &str, rings: &[&str], flags: &[&str]) -> Self {
        let id = format!("{test}-{:05x}", SystemTime::UNIX_EPOCH.elapsed().unwrap().subsec_micros());
        let served: Vec<_> = (0..8).map(|index| format!("{id}-{index}")).collect();
        let fleet =
            Self { tenant: Tenant::with_flags(test, &[&["--namespace", &served.join(",")], flags].concat()), id };
        rings.iter().enumerate().for_each(|(index, ring)| fleet.add(index, ring));
        fleet
    }

    fn target(&self, index: usize) -> String {
        format!("{}-{index}", self.id)
    }

    fn add(&self, index: usize, ring: &str) {
        self.apply(&object("Namespace", "", &self.target(index)));
        admin_account(&self.target(index), "installer").iter().for_each(|object| drop(self.apply(object)));
        self.label(index, json!({"fleet": self.id, "ring": ring}));
    }

    fn label(&self, index: usize, labels: Value) {
        self.edit(&object("Namespace", "", &self.target(index)), json!({"metadata": {"labels": labels}}));
    }

    fn publish_with(&self, version: &str, template: Value) {
        self.apply(&merged(self.package_manifest(version, template), json!({"metadata": {"namespace": GLOBAL}})));
    }

    fn publish(&self, version: &str) {
        self.publish_with(version, inline(&TEMPLATE.replace("VERSION", version)));
    }

    fn manifest(&self, spec: Value) -> Value {
        let package = json!({"refName": self.ref_name(), "versionSelection": {"constraints": ">=1.0.0"}});
        let usual = json!({
            "serviceAccountName": "installer",
            "targets": [{"namespaces": {"selector": {"matchLabels": {"fleet": self.id}}}}],
            "template": {"spec": {"serviceAccountName": "installer", "packageRef": package, "syncPeriod": "1h"}},
        });
        merged(self.object("InstallSet", "web"), json!({"spec": merged(usual, spec)}))
    }

    fn set(&self, spec: Value) -> Value {
        self.apply(&self.manifest(spec))
    }

    fn member(&self, index: usize) -> Value {
        object("PackageInstall", &self.target(index), "web")
    }

    /// What the first `N` targets run, or nothing.
    fn deployed<const N: usize>(&self) -> [String; N] {
        std::array::from_fn(|index| {
            let found = self.get(&object("ConfigMap", &self.target(index), "release")).unwrap_or_default();
            found["data"]["value"].as_str().unwrap_or_default().to_owned()
        })
    }

    #[track_caller]
    fn completed(&self, version: &str) -> Value {
        self.wait(&self.object("InstallSet", "web"), &format!("to complete {version}"), |live| {
            phase(live) == "ReconcileSucceeded" && live["status"]["version"] == version
        })
    }

    /// Runs `davit rollout VERB web`, and returns its exit code and all that it printed.
    fn rollout(&self, verb: &str, flags: &[&str]) -> (i32, String) {
        let mut command = davit();
        command.args(["rollout", verb, "web", "-n", &self.namespace]).args(flags);
        let output = command.env("KUBECONFIG", self.dir.join("admin.kubeconfig")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// The index of the target of each write to an install, in order.
    fn order(&self, verbs: &[&str]) -> Vec<usize> {
        let requests = self.audit(&format!(r#""username":"system:serviceaccount:{}:installer""#, self.namespace));
        let index = |request: &Value| {
            let url = request["requestURI"]
                .as_str()
                .filter(|url| url.contains("/packageinstalls") && !url.contains("dryRun"))?;
            let is_wanted = verbs.iter().any(|verb| request["verb"] == *verb)
                && request["responseStatus"]["code"].as_u64() < Some(300);
            url.split('/').nth(5)?.rsplit('-').next()?.parse().ok().filter(|_| is_wanted)
        };
        requests.iter().filter_map(index).collect()
    }
}

fn ring(name: &str, ring: &str, more: Value) -> Value {
    merged(json!({"name": name, "selector": {"matchLabels": {"ring": ring}}}), more)
}

fn values(values: Value) -> Value {
    json!({"template": {"spec": {"values": values}}})
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_example_soaks_awaits_approval_and_is_undone() {
    let (mut fleet, receiver) = (Fleet::new("staged", &["0", "1", "1"]), Receiver::start());
    fleet.label(2, json!({"region": "eu"}));
    fleet.notifier("hook", &receiver.address(), json!({}));
    fleet.publish("1.0.0");
    let example = std::fs::read_to_string(project_dir().join("examples/rollout/set.yml")).unwrap();
    let example =
        example.replace("tier: tenant", &format!("fleet: {}", fleet.id)).replace("web.example.com", &fleet.ref_name());
    let example = example
        .replace("namespace: fleet", &format!("namespace: {}", fleet.namespace))
        .replace("fleet-rolls-out", &fleet.id);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, example).unwrap();
    fleet.kubectl(&["apply", "-n", &fleet.namespace, "-f", file.path().to_str().unwrap()]);
    let (set, hosts) = (
        fleet.object("InstallSet", "web"),
        [(0, "com"), (1, "com"), (2, "eu")].map(|(index, end)| format!("{}.example.{end}", fleet.target(index))),
    );
    let on =
        |versions: [&str; 3]| std::array::from_fn::<_, 3, _>(|index| format!("{} {}", versions[index], hosts[index]));

    let soaking = fleet.says(&set, "Reconciling", &["stage canary soaks version 1.0.0 until"]);
    assert_eq!(fleet.deployed(), [format!("1.0.0 {}", hosts[0]), String::new(), String::new()]);
    assert_mentions(
        &fleet.kubectl(&["get", "installsets", "-n", &fleet.namespace]),
        &["VERSION", "1.0.0", "canary", "False"],
    );
    let mut stages = soaking["spec"]["stages"].clone();
    stages[0]["soak"] = json!("1s");
    fleet.edit(&set, json!({"spec": {"stages": stages}}));
    let (code, text) = fleet.rollout("status", &[]);
    assert!(code == 3 && text.contains("prod (now)") && text.contains("awaits approval"), "{code} {text}");
    assert_eq!(fleet.rollout("approve", &["--stage", "canary"]).0, 1);
    assert_eq!(fleet.rollout("approve", &[]).0, 0);
    assert_eq!(fleet.deployed(), on(["1.0.0"; 3]));
    receiver.await_text("Stage prod completed");
    assert_eq!(
        receiver.events(),
        ["StageStarted", "StageCompleted", "AwaitingApproval", "StageStarted", "StageCompleted"]
    );

    // The approval was for one revision, and a version outside the range is none.
    ["1.1.0", "2.0.0"].iter().for_each(|version| fleet.publish(version));
    fleet.says(&set, "AwaitingApproval", &["1.1.0"]);
    fleet.tenant.controller.restart();
    assert_eq!(fleet.rollout("pause", &[]).0, 0);
    fleet.wait(&set, "to pause", |live| condition(live, "Paused").is_some());
    assert_eq!(fleet.rollout("approve", &[]).0, 1);
    assert_eq!(fleet.rollout("resume", &[]).0, 3);
    assert_eq!(fleet.deployed(), on(["1.1.0", "1.0.0", "1.0.0"]));
    assert_eq!(fleet.rollout("approve", &[]).0, 0);
    assert_eq!(fleet.get(&fleet.member(2)).unwrap()["spec"]["packageRef"]["versionSelection"]["constraints"], "1.1.0");

    assert_eq!(fleet.rollout("undo", &[]).0, 2);
    let (code, text) = fleet.rollout("undo", &["--yes"]);
    assert_eq!((code, fleet.deployed()), (0, on(["1.0.0"; 3])), "{text}");
    assert_eq!(fleet.rollout("undo", &["--yes"]).0, 1);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_failure_halts_or_is_rolled_back_newest_stage_first() {
    let mut fleet = Fleet::new("halting", &["0", "1", "1", "2"]);
    fleet.label(1, json!({"host": "broken-2.0.0"}));
    fleet.publish("1.0.0");
    let overrides = json!([{"selector": {"matchExpressions": [{"key": "host", "operator": "Exists"}]}, "values": [{"inline": {"host": "$(target.labels.host)"}}]}]);
    let set = fleet
        .set(json!({"overrides": overrides, "stages": [ring("canary", "0", json!({})), ring("prod", "1", json!({}))]}));
    fleet.completed("1.0.0");
    assert_eq!(fleet.order(&["create"]), [0, 1, 2, 3]);

    fleet.publish("2.0.0");
    let halted = fleet.says(
        &set,
        "RolloutHalted",
        &["stage prod", &format!("namespace {}", fleet.target(1)), "this host is broken"],
    );
    assert_eq!(
        (&halted["status"]["problems"][0]["reason"], &halted["status"]["stages"][1]["failed"]),
        (&json!("TemplateFailed"), &json!(1))
    );
    fleet.tenant.controller.restart();
    stays("it is halted", || fleet.deployed() == ["2.0.0", "1.0.0 broken-2.0.0", "1.0.0", "1.0.0"]);

    let freeze = json!({"freezes": [{"from": "2020-01-01T00:00:00Z", "until": "2120-01-01T00:00:00Z"}]});
    fleet.edit(&set, json!({"spec": {"onFailure": "Rollback"}}));
    fleet.says(&set, "RolledBack", &["(2.0.0) to 1-", "this host is broken"]);
    assert_eq!(
        (fleet.deployed(), fleet.order(&["update"])),
        (["1.0.0", "1.0.0 broken-2.0.0", "1.0.0", "1.0.0"].map(String::from), vec![0, 1, 1, 0])
    );
    fleet.tenant.controller.restart();
    fleet.add(4, "0");
    fleet.running(&fleet.member(4), "1.0.0");
    assert_eq!(fleet.order(&["update"]).len(), 4, "the same input is not tried again");

    fleet.publish("2.0.1");
    fleet.completed("2.0.1");
    let revisions = fleet.kubectl(&["get", "secrets", "-n", &fleet.namespace, "-o", "name"]);
    assert_eq!(revisions.matches("web-revision-").count(), 2, "{revisions}");

    // An install that holds a change back is Ready, and has proved nothing.
    fleet.edit(&set, json!({"spec": {"template": {"spec": {"upgrades": freeze}}}}));
    fleet.completed("2.0.1");
    fleet.publish("2.0.2");
    fleet.says(&set, "Reconciling", &["held by a freeze"]);
    assert_eq!(fleet.deployed::<5>().iter().filter(|it| it.starts_with("2.0.2")).count(), 0);
    fleet.edit(&set, json!({"spec": {"template": {"spec": {"upgrades": null}}}}));
    fleet.completed("2.0.2");
    // The way back leads into the freeze, and does not wait for its end.
    let (code, text) = fleet.rollout("undo", &["--yes", "--timeout", "90s"]);
    assert!(code == 0 && fleet.deployed::<5>().iter().all(|it| it.starts_with("2.0.1")), "{text}");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_set_rolls_out_and_back_with_its_installs_in_another_shard() {
    let mut fleet = Fleet::with_flags("sharded-set", &["0"], &["--shard-selector", "!shard"]);
    let _other = fleet.controller.sibling(&["--shard-selector", "shard=b"]);
    fleet.publish("1.0.0");
    fleet.set(json!({"template": {"metadata": {"labels": {"shard": "b"}}}}));
    fleet.completed("1.0.0");
    fleet.publish("2.0.0");
    fleet.completed("2.0.0");
    fleet.apply(&object("Namespace", "", &fleet.target(7)));
    crate::shards::crowd(&fleet, &fleet.target(7), "App");
    fleet.tenant.controller.restart();
    let (code, text) = fleet.rollout("undo", &["--yes"]);
    assert_eq!((code, fleet.deployed()), (0, ["1.0.0".to_owned()]), "{text}");
    assert_eq!(fleet.get(&fleet.member(0)).unwrap()["spec"]["rollbackFromRun"], 2);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn referenced_values_reach_a_target_in_its_turn_and_an_idle_set_asks_nothing() {
    let fleet = Fleet::new("turns", &["0", "1"]);
    fleet.publish("1.0.0");
    let stages = |approval| json!({"stages": [ring("canary", "0", json!({})), ring("prod", "1", json!({"approval": approval}))]});
    let set = fleet.set(merged(values(json!([{"secretRef": {"name": "values"}}])), stages("Automatic")));
    fleet.says(&set, "InvalidSpec", &["Secret \"values\" not found"]);
    for host in ["first-secret", "second-secret", "third-secret"] {
        fleet.secret("values", &[("v.yml", &format!("host: {host}"))]);
        until("the values to arrive", || fleet.deployed::<2>().iter().all(|it| it.ends_with(host)));
    }
    fleet.edit(&set, json!({"spec": stages("Manual")}));
    fleet.completed("1.0.0");
    let copies = fleet.list(&format!("/api/v1/namespaces/{}/secrets", fleet.target(0)));
    let copies = copies.iter().filter(|it| it["metadata"]["ownerReferences"][0]["kind"] == "PackageInstall");
    assert_eq!(copies.filter(|it| it["metadata"]["name"].as_str().unwrap().starts_with("web-values-")).count(), 2);

    fleet.secret("values", &[("v.yml", "host: fourth-secret")]);
    let waiting = fleet.says(&set, "AwaitingApproval", &[]);
    fleet.add(2, "1");
    fleet.running(&fleet.member(2), "1.0.0");
    assert_eq!(fleet.deployed(), ["1.0.0 fourth-secret", "1.0.0 third-secret", "1.0.0 third-secret"]);
    let shown = format!("{waiting}{}{}", fleet.get(&fleet.member(0)).unwrap(), fleet.controller.log());
    assert!(!shown.contains("fourth-secret") && !shown.contains("third-secret"));

    // Going back to what completed needs no approval.
    fleet.secret("values", &[("v.yml", "host: third-secret")]);
    fleet.wait(&set, "to settle", |live| phase(live) == "ReconcileSucceeded" && live["status"]["ready"] == 3);
    assert_eq!(fleet.deployed(), ["1.0.0 third-secret"; 3]);
    fleet.edit(&fleet.member(1), json!({"spec": {"values": null}}));
    until("the edit to be undone", || fleet.get(&fleet.member(1)).unwrap()["spec"]["values"].is_array());
    fleet.succeeded(&fleet.member(1));
    let requests = || fleet.audit(&fleet.namespace).len();
    until("quiet", || {
        let before = requests();
        std::thread::sleep(std::time::Duration::from_millis(1500));
        requests() == before
    });
    let before = requests();
    fleet.secret("unrelated", &[("a", "b")]);
    fleet.label(0, json!({}));
    stays("it makes no request", || requests() == before);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn no_more_change_at_once_than_allowed_and_a_newer_revision_starts_over() {
    let fleet = Fleet::new("at-once", &["0", "1", "1", "1", "1"]);
    fleet.publish("1.0.0");
    let set = fleet
        .set(json!({"stages": [ring("canary", "0", json!({})), ring("prod", "1", json!({"maxUnavailable": "50%"}))]}));
    fleet.completed("1.0.0");
    // Version 2.0.0 never gets ready outside the canary.
    let never = format!(
        "{}#@ if host == 'slow':\n{}#@ end\n",
        TEMPLATE.replace("VERSION", "2.0.0"),
        stream(&[deployment("never")])
    );
    let slow = json!([{"selector": {"matchLabels": {"ring": "1"}}, "values": [{"inline": {"host": "slow"}}]}]);
    fleet.succeeded(&fleet.edit(&set, json!({"spec": {"overrides": slow}})));
    assert!(!fleet.order(&["update"]).contains(&0), "a target that an override leaves alone is not written");
    fleet.publish_with("2.0.0", inline(&never));
    let expected = ["2.0.0", "2.0.0 slow", "2.0.0 slow", "1.0.0 slow", "1.0.0 slow"];
    until("half of prod to change", || fleet.deployed() == expected);
    stays("the rest waits", || fleet.deployed() == expected);
    let before = fleet.order(&["update"]).len();
    fleet.publish("2.1.0");
    fleet.completed("2.1.0");
    let mut order = fleet.order(&["update"]).split_off(before);
    order[1..3].sort_unstable();
    assert_eq!(order[..3], [0, 1, 2]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_set_takes_and_deletes_only_what_it_is_told_to() {
    let mut fleet = Fleet::new("owning", &["0", "1", "2"]);
    fleet.publish("1.0.0");
    let spec = json!({"stages": [ring("canary", "0", json!({})), ring("prod", "1", json!({}))]});
    let theirs = fleet.running(
        &fleet.apply(&merged(fleet.member(1), fleet.manifest(json!({}))["spec"]["template"].clone())),
        "1.0.0",
    );
    let set = fleet.set(spec.clone());
    fleet.says(&set, "TargetFailed", &["was not made by this set"]);
    assert_eq!(fleet.get(&theirs).unwrap()["metadata"]["generation"], theirs["metadata"]["generation"]);
    let adopt = json!({"metadata": {"annotations": {"davit.dev/adopt-installs": "true"}}});
    fleet.edit(&set, adopt.clone());
    fleet.completed("1.0.0");

    fleet.set(merged(
        spec.clone(),
        json!({"targets": [{"namespaces": {"selector": {"matchLabels": {"fleet": "mistyped"}}}}]}),
    ));
    let kept = fleet.says(&set, "NoTargets", &[]);
    assert!(kept["status"]["unmatched"] == 3 && condition(&kept, "Unmatched").is_some());
    fleet.succeeded(&fleet.set(merged(spec.clone(), json!({"prune": true}))));
    fleet.label(2, json!({"fleet": null}));
    fleet.gone(&fleet.member(2));
    fleet.label(2, json!({"fleet": fleet.id}));
    fleet.running(&fleet.member(2), "1.0.0");

    // The garbage collector is done before the controller hears of it.
    fleet.tenant.controller.kill();
    fleet.kubectl(&["delete", "installset", "web", "-n", &fleet.namespace, "--cascade=orphan", "--wait=false"]);
    fleet.wait(&set, "to lose the collector's finalizer", |live| {
        live["metadata"]["finalizers"].as_array().unwrap().len() == 1
    });
    fleet.tenant.controller.restart();
    fleet.gone(&set);
    fleet.says(&fleet.set(spec), "TargetFailed", &["was not made by this set"]);
    fleet.edit(&set, adopt);
    fleet.completed("1.0.0");
    assert_eq!(fleet.order(&["delete"]), [2]);
    fleet.remove(&set);
    assert_eq!((fleet.order(&["delete"]), fleet.deployed()), (vec![2, 2, 1, 0], [""; 3].map(String::from)));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_set_can_do_no_more_than_its_account() {
    let (fleet, charts) = (Fleet::new("rights", &["0", "0"]), ChartRepository::of(&[Chart::web("1.0.0")]));
    fleet.publish("1.0.0");
    fleet.secret("values", &[("v.yml", "host: private")]);
    fleet.apply(&fleet.object("ServiceAccount", "weak"));
    let set =
        fleet.set(merged(values(json!([{"secretRef": {"name": "values"}}])), json!({"serviceAccountName": "weak"})));
    let grant = |kind: &str, namespace: &str, role: &str| {
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
        let subjects = json!([{"kind": "ServiceAccount", "name": "weak", "namespace": fleet.namespace}]);
        fleet.apply(&merged(object(kind, namespace, &fleet.id), json!({"roleRef": role, "subjects": subjects})));
    };
    fleet.says(&set, "Forbidden", &["list the targets"]);
    let rules = json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}]);
    fleet.apply(&merged(object("ClusterRole", "", &fleet.id), json!({"rules": rules})));
    grant("ClusterRoleBinding", "", &fleet.id);
    fleet.says(&set, "Forbidden", &["read Secret \"values\""]);
    let chart =
        json!({"repository": charts.url(), "name": "web", "versionSelection": {}, "secretRef": {"name": "values"}});
    let spec = json!({"serviceAccountName": "weak", "template": {"spec": {"packageRef": null, "chart": chart}}});
    let of_chart = fleet.apply(&merged(fleet.manifest(spec), json!({"metadata": {"name": "of-chart"}})));
    fleet.says(&of_chart, "Forbidden", &["read Secret \"values\""]);
    fleet.remove(&of_chart);
    grant("RoleBinding", &fleet.target(1), "davit-install-set");
    grant("RoleBinding", &fleet.namespace, "davit-install-set");
    fleet.says(&set, "TargetFailed", &[&fleet.target(0), "forbidden"]);
    fleet.running(&fleet.member(1), "1.0.0");
    assert!(
        fleet.get(&fleet.member(0)).is_none()
            && fleet.list(&format!("/api/v1/namespaces/{}/secrets", fleet.target(0))).is_empty()
    );

    for (wrong, problem) in [
        (json!({"stages": [{"name": "a"}, {"name": "a"}]}), "a name of its own"),
        (json!({"stages": [{"name": "a", "maxUnavailable": "ten"}]}), "maxUnavailable"),
        (json!({"targets": [{}]}), "exactly one"),
    ] {
        assert_mentions(&fleet.try_apply(&fleet.manifest(wrong)).unwrap_err().1, &[problem]);
    }
    fleet.says(
        &fleet.set(json!({"targets": [{"clusters": {"selector": {}}}]})),
        "InvalidSpec",
        &["must demand a label"],
    );
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_unreachable_cluster_holds_its_stage_unless_tolerated_and_catches_up() {
    let (far, fleet) = (PrivateCluster::start(), Fleet::new("clusters", &["1"]));
    let kubeconfig = |cluster: &Cluster| std::fs::read_to_string(cluster.dir.join("admin.kubeconfig")).unwrap();
    far.apply(&object("Namespace", "", &fleet.namespace));
    let labels = json!({"fleet": "prod", "ring": "0"});
    let of_cluster_api = merged(labels.clone(), json!({"cluster.x-k8s.io/cluster-name": "far"}));
    for (name, cluster, labels) in
        [("far-kubeconfig", &*far, &of_cluster_api), ("far-ca", &*far, &of_cluster_api), ("near", &**fleet, &labels)]
    {
        fleet.edit(&fleet.secret(name, &[("value", &kubeconfig(cluster))]), json!({"metadata": {"labels": labels}}));
    }
    let charts = ChartRepository::of(&[Chart::web("1.0.0")]);
    let chart = json!({"repository": charts.url(), "name": "web", "versionSelection": {}});
    let template =
        json!({"packageRef": null, "chart": chart, "syncPeriod": "1s", "cluster": {"namespace": fleet.namespace}});
    let targets = json!([{"namespaces": {"selector": {"matchLabels": {"fleet": fleet.id}}}}, {"clusters": {"selector": {"matchLabels": {"fleet": "prod"}}}}]);
    let stages = |tolerated| json!([ring("clusters", "0", json!({"tolerateUnreachable": tolerated}))]);
    let set = fleet
        .set(json!({"template": {"spec": template}, "targets": targets, "stages": stages(0), "onFailure": "Rollback"}));
    assert_eq!(fleet.completed("1.0.0")["status"]["total"], 3);
    let [away, near] = ["web-far", "web-near"].map(|name| fleet.object("PackageInstall", name));
    assert!(far.get(&fleet.object("ConfigMap", "web-far.app")).is_some());

    far.run("kill");
    charts.publish(&Chart::web("1.1.0"));
    fleet.running(&near, "1.1.0");
    let held = fleet.says(&set, "ClusterUnavailable", &["cluster far"]);
    assert_eq!([&held["status"]["unreachable"], &held["status"]["failed"]], [1, 0]);
    fleet.running(&fleet.member(0), "1.0.0");
    fleet.edit(&set, json!({"spec": {"stages": stages(1)}}));
    fleet.completed("1.1.0");
    fleet.running(&fleet.member(0), "1.1.0");
    far.run("restart");
    fleet.running(&away, "1.1.0");
    fleet.wait(&set, "to count all", |live| live["status"]["ready"] == 3);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_version_follows_the_upgrade_rules() {
    let mut fleet = Fleet::new("set-rules", &["0"]);
    fleet.publish("1.0.0");
    let rules = |age: &str| json!({"template": {"spec": {"upgrades": {"minimumAge": age, "step": "Minor"}}}});
    let set = fleet.set(rules("1h"));
    fleet.completed("1.0.0");
    ["1.1.0", "1.2.0"].iter().for_each(|version| fleet.publish(version));
    let waiting = fleet.wait(&set, "to wait", |live| live["status"]["available"]["inRange"] == "1.2.0");
    assert_eq!([&waiting["status"]["available"]["reason"], &waiting["status"]["version"]], ["MinimumAge", "1.0.0"]);
    fleet.tenant.controller.restart();
    fleet.set(rules("2s"));
    fleet.completed("1.2.0");
    assert_eq!(fleet.order(&["update"]).len(), 2, "it goes by way of 1.1.0");
    let lower = json!({"spec": {"template": {"spec": {"packageRef": {"versionSelection": {"constraints": "1.0.0"}}}}}});
    fleet.says(&fleet.edit(&set, lower), "DowngradeRefused", &[]);
    fleet.edit(
        &set,
        json!({"spec": {"template": {"metadata": {"annotations": {"packaging.carvel.dev/downgradable": ""}}}}}),
    );
    fleet.completed("1.0.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn deleting_the_crd_of_sets_uninstalls_nothing() {
    let cluster = PrivateCluster::start();
    cluster.run("install");
    let tenant = Tenant::on(&cluster, "set-crd", &[]);
    let fleet = Fleet { id: tenant.namespace.clone(), tenant };
    fleet.edit(&object("Namespace", "", &fleet.namespace), json!({"metadata": {"labels": {"fleet": fleet.id}}}));
    fleet.publish("1.0.0");
    fleet.succeeded(&fleet.set(json!({})));
    fleet.remove(&object("CustomResourceDefinition", "", "installsets.davit.dev"));
    fleet.succeeded(&fleet.app("other", inline(&stream(&[config_map("a", "1")]))));
    assert!(fleet.find("PackageInstall", "web").unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn under_the_policy_only_an_approver_lets_a_stage_start() {
    let fleet = Fleet::new("stage-policy", &[]);
    let opted_in = json!({"metadata": {"labels": {"davit.dev/approval-policy": "enforce"}}});
    fleet.edit(&object("Namespace", "", &fleet.namespace), opted_in);
    fleet.set(json!({"stages": [{"name": "prod", "approval": "Manual"}]}));
    let grant = |role: &str| {
        fleet.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", "dev", "-n", &fleet.namespace]);
    };
    let may = |spec: Value| {
        let patch = json!({"spec": spec}).to_string();
        let flags = ["--as", "dev", "--dry-run=server", "--type", "merge", "-p", patch.as_str()];
        let command = ["patch", "installset", "web", "-n", fleet.namespace.as_str()];
        fleet.kubectl(&[&command[..], &flags[..]].concat()).contains("patched")
    };
    let approval = json!({"approved": {"revision": "1-a", "stage": "prod"}});
    grant("davit-edit");
    until("the editor's rights", || may(json!({"paused": true})));
    until("the policy", || !may(approval.clone()));
    assert!(!may(json!({"stages": null})));
    grant("davit-approver");
    until("the approver's rights", || may(approval.clone()) && may(json!({"stages": null})));
}
