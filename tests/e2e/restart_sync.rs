//! What the first sync after a restart asks of the API server, and that it misses nothing which changed meanwhile.

use serde_json::{Value, json};

use crate::harness::*;

const TEMPLATE: &str = r#"#@ load("@ytt:data", "data")
---
apiVersion: v1
kind: ConfigMap
metadata: {name: site}
data: #@ {"value": data.values.word + "SUFFIX"}
"#;

struct Site {
    tenant: Tenant,
    app: Value,
}

impl Site {
    fn new(test: &str) -> Self {
        let tenant = Tenant::new(test);
        let mut site = Self { app: tenant.object("App", "web"), tenant };
        site.push("");
        site.set_word("a");
        site.tenant.package("1.0.0", from_bundle(&format!("{}/{}:stable", registry(), site.tenant.namespace)));
        let values = json!({"syncPeriod": "1h", "values": [{"secretRef": {"name": "values"}}]});
        site.tenant.succeeded(&site.tenant.install("", values));
        site.await_rest();
        site
    }

    fn push(&self, suffix: &str) {
        let idle = merged(deployment("idle"), json!({"spec": {"replicas": 0}}));
        let lock = images_lock(&[("web", &format!("{}/web@sha256:{}", registry(), "0".repeat(64)))]);
        let content = files(&[
            ("config/site.yml", &TEMPLATE.replace("SUFFIX", suffix)),
            ("config/idle.yml", &stream(&[idle])),
            ("config/values.yml", "#@data/values\n---\nword: ''\n"),
            (&lock.0, &lock.1),
        ]);
        push_bundle(&format!("{}:stable", self.tenant.namespace), &content);
    }

    fn set_word(&self, word: &str) {
        self.tenant.secret("values", &[("values.yml", &format!("word: {word}"))]);
    }

    /// Returns after the first sync of a new process.
    fn restart_after(&mut self, change: impl FnOnce(&Self)) -> Value {
        self.tenant.controller.kill();
        let before = self.tenant.get(&self.app).unwrap()["status"].clone();
        change(self);
        self.tenant.controller.restart();
        self.tenant.wait(&self.app, "to sync", |live| live["status"] != before && phase(live) != "Reconciling")
    }

    /// Kubernetes goes on writing to a Deployment for a moment after it is ready.
    fn await_rest(&mut self) {
        let (idle, mut last) = (self.tenant.object("Deployment", "idle"), Value::Null);
        self.tenant.wait(&idle, "to be rolled out", |live| {
            condition(live, "Progressing").is_some_and(|it| it["reason"] == "NewReplicaSetAvailable")
        });
        until("two syncs to find the same", || {
            let now = self.restart_after(|_| ())["status"]["settled"].clone();
            now.is_object() && std::mem::replace(&mut last, now.clone()) == now
        });
    }

    /// Returns once the next sync has something to compare with.
    fn settle(&mut self) {
        if self.tenant.succeeded(&self.app)["status"]["settled"].is_null() {
            self.await_rest();
        }
    }

    /// Those of the controller and of the App's account, as `verb resource name`.
    fn requests(&self) -> Vec<String> {
        let all = self.tenant.audit(&format!("/namespaces/{}/", self.tenant.namespace));
        let line = |it: &Value| format!("{} {} {}", it["verb"], it["objectRef"]["resource"], it["objectRef"]["name"]);
        let ours = all.iter().filter(|it| !it["user"]["username"].as_str().unwrap().contains("kube-system"));
        ours.map(|it| line(it).replace('"', "")).filter(|line| !line.contains("kapp-controller-config")).collect()
    }

    fn await_status_writes(&self) {
        let syncs = successes(&self.tenant.succeeded(&self.app));
        until("the audit log to catch up", || {
            self.requests().iter().filter(|it| *it == "patch apps web").count() as u64 > syncs
        });
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn an_unchanged_install_costs_its_state_and_its_status_and_drift_is_then_repaired() {
    let mut site = Site::new("resume");
    site.await_status_writes();
    let before = site.requests().len();
    site.restart_after(|_| ());
    let reads = || site.requests().split_off(before).into_iter().filter(|it| it != "patch apps web").collect();
    let reads = eventually("the audit log to catch up", || Some(reads()).filter(|it: &Vec<_>| it.len() > 1));
    assert_eq!(reads, ["create serviceaccounts installer", "get configmaps web.app"]);

    site.tenant.edit(&site.tenant.object("ConfigMap", "site"), json!({"data": {"value": "edited"}}));
    site.tenant.await_value("site", "a");
    site.set_word("b");
    site.tenant.await_value("site", "b");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn whatever_changed_while_no_controller_ran_is_found_by_the_first_sync() {
    let mut site = Site::new("meanwhile");
    let map = site.tenant.object("ConfigMap", "site");
    site.restart_after(|site| site.tenant.delete(&map));
    site.tenant.await_value("site", "a");

    site.settle();
    site.restart_after(|site| site.set_word("b"));
    site.tenant.await_value("site", "b");

    site.settle();
    site.restart_after(|site| site.push("!"));
    site.tenant.await_value("site", "b!");

    site.settle();
    let render = |site: &Site| {
        let name = site.tenant.succeeded(&site.app)["status"]["render"]["secrets"][0].clone();
        site.tenant.object("Secret", name.as_str().unwrap_or("none"))
    };
    site.restart_after(|site| site.tenant.delete(&render(site)));
    until("the render to be stored again", || site.tenant.get(&render(&site)).is_some());

    site.settle();
    let idle = site.tenant.object("Deployment", "idle");
    site.restart_after(|site| {
        site.tenant.edit(&idle, json!({"spec": {"replicas": 1}}));
    });
    site.tenant.wait(&idle, "to be scaled back", |live| live["spec"]["replicas"] == 0);

    site.settle();
    site.restart_after(|site| site.tenant.delete(&site.tenant.object("ServiceAccount", "installer")));
    site.tenant.says(&site.app, "ServiceAccountNotFound", &[]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_revision_that_could_not_be_kept_is_made_up_for() {
    let mut site = Site::new("unkept");
    let refusal = site.tenant.refuse("CREATE", "secrets", "object.type == 'davit.dev/revision'");
    let probe = merged(site.tenant.object("Secret", "probe"), json!({"type": "davit.dev/revision"}));
    let url = format!("/api/v1/namespaces/{}/secrets?dryRun=All", site.tenant.namespace);
    let is_refused = |site: &Site| site.tenant.request("POST", &url, "application/json", &probe).is_err();
    let revisions = |app: &Value| app["status"]["revisions"].as_array().unwrap().len();
    until("the policy to hold", || is_refused(&site));
    site.set_word("b");
    site.tenant.await_value("site", "b");
    let app = site.tenant.wait(&site.app, "to end its second run", |live| {
        live["status"]["lastRun"] == "web-00002" && phase(live) == "ReconcileSucceeded"
    });
    assert_eq!(revisions(&app), 1);

    let app = site.restart_after(|site| {
        site.tenant.delete(&refusal);
        until("the policy to go", || !is_refused(site));
    });
    assert_eq!(revisions(&site.tenant.wait(&app, "to keep the revision", |live| revisions(live) > 1)), 2);
}
