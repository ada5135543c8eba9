//! One object's history: a first deploy, and then edits, upgrades, rollbacks and repairs.

use davit_deploy::{Mode, OnDrift};
use fastrand::Rng;
use serde_json::{Value, json};

use super::compare::{differences, essence, remove};
use super::generate::{Generator, edit, meaning};
use crate::first_release::restamp;
use crate::harness::*;
use crate::other_tools::{apply_as, helm_install, kubectl};

const POD_ANNOTATIONS: &str = "/spec/template/metadata/annotations";
const DATA: [&str; 2] = ["/data", "/binaryData"];
const RESTARTED: &str = "kubectl.kubernetes.io/restartedAt";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum First {
    Davit,
    /// With server-side apply, as the first release did.
    EarlierDavit,
    KubectlCreate,
    KubectlApply,
    KubectlServerSide,
    Helm,
    /// A create or a server-side apply under the name of a tool, which is quicker than running it.
    Created(&'static str),
    Applied(&'static str),
    /// From a backup, with no `managedFields`.
    Restored,
}

pub struct Case<'a> {
    lab: Lab,
    rng: Rng,
    kind: &'a Value,
    generator: Generator<'a>,
    name: String,
    /// This node port and the next are the case's own.
    port: u16,
    replaces: bool,
    /// The server records who edits the object.
    is_tracked: bool,
    is_watched: bool,
    /// Labels, annotations and data that must be there beside the manifest's, by the pointer to their map.
    extras: Vec<(&'static str, String, Value)>,
    /// Those that a failed run may or may not have taken over.
    unchecked: Vec<(&'static str, String, Value)>,
    pub story: Vec<String>,
    /// What came of each step, for the summary.
    pub results: Vec<String>,
}

impl<'a> Case<'a> {
    pub fn new(lab: &Lab, kinds: &'a Value, seed: u64, port: u16) -> Self {
        let mut rng = Rng::with_seed(seed);
        let kind = rng.choice(kinds["kinds"].as_array().unwrap()).unwrap();
        let name = format!("{}-{seed}", lab.ns);
        let (lab, generator) = (lab.app(&name), Generator::new(&kinds["parts"], &kind["manifest"]));
        let replaces = rng.u8(..if kind["plural"] == "jobs" { 2 } else { 8 }) == 0;
        let (extras, unchecked, story, results) = Default::default();
        Self {
            lab,
            rng,
            kind,
            generator,
            name,
            port,
            replaces,
            is_tracked: true,
            is_watched: true,
            extras,
            unchecked,
            story,
            results,
        }
    }

    pub async fn run(&mut self) -> Result<(), String> {
        let mut manifest = self.draw_valid().await;
        let result = self.steps(&mut manifest).await;
        self.lab.try_delete(&["--wait=false"]).await.ok();
        send(&self.lab.admin, "DELETE", &self.path(&manifest), &json!({"propagationPolicy": "Background"})).await;
        self.lab.target.cluster.forget(&self.lab.target.app);
        result
    }

    async fn steps(&mut self, manifest: &mut Value) -> Result<(), String> {
        let mut is_ours = self.deploy_first(manifest).await?;
        for _ in 0..self.rng.u8(1..=3) {
            let edited = self.rng.bool() && self.edit_by_hand(manifest).await;
            let succeeded = match self.rng.u8(..4) {
                0 | 1 if is_ours && edited => self.repair(manifest).await?,
                2 if is_ours => {
                    let bad = self.draw();
                    // The run fails at its last object, so that it is one to roll back.
                    let broken =
                        cm(&self.name, "", &["change-rule: upsert after upserting main"]).replace("key:", "'?':");
                    let broken = broken.replace(&self.name, &format!("{}-broken", self.name));
                    let labels = self.give_up_extras(&bad);
                    self.unchecked.extend(labels);
                    self.story.push(format!("fail to deploy {bad}"));
                    self.lab.try_sync(&format!("{bad}\n{broken}")).await.err().ok_or("the bad version was deployed")?;
                    self.deploy("rolled back", manifest, Mode::Rollback).await?
                }
                _ => {
                    *manifest = self.draw();
                    if !is_ours {
                        self.expect_data_to_stay(manifest).await;
                    }
                    self.deploy(if is_ours { "upgraded" } else { "adopted" }, manifest, Mode::Sync).await?
                }
            };
            if !succeeded {
                return Ok(());
            }
            (is_ours, self.is_tracked) = (true, true);
        }
        self.lab.sync(&manifest.to_string()).await;
        let plan = self.lab.plan(&manifest.to_string(), Mode::Sync).await.unwrap();
        if plan.has_changes() { Err(format!("it does not come to rest:\n{}", plan.diff())) } else { Ok(()) }
    }

    fn draw(&mut self) -> Value {
        let mut manifest = self.generator.draw(&mut self.rng);
        manifest["metadata"]["name"] = self.name.as_str().into();
        manifest["metadata"]["annotations"]["kapp.k14s.io/change-group"] = "main".into();
        if self.replaces {
            manifest["metadata"]["annotations"]["kapp.k14s.io/update-strategy"] = "fallback-on-replace".into();
        }
        serde_json::from_str(&manifest.to_string().replace("\"$PORT\"", &self.port.to_string())).unwrap()
    }

    async fn draw_valid(&mut self) -> Value {
        for _ in 0..100 {
            let manifest = self.draw();
            if self.fresh(&manifest).await.is_ok() {
                return manifest;
            }
        }
        panic!("no valid manifest among {}", self.kind["plural"]);
    }

    fn collection(&self, manifest: &Value) -> String {
        let (version, plural) = (manifest["apiVersion"].as_str().unwrap(), self.kind["plural"].as_str().unwrap());
        let scope =
            if self.kind["clusterWide"] == true { String::new() } else { format!("/namespaces/{}", self.lab.ns) };
        format!("/{}/{version}{scope}/{plural}", if version == "v1" { "api" } else { "apis" })
    }

    fn path(&self, manifest: &Value) -> String {
        format!("{}/{}", self.collection(manifest), self.name)
    }

    async fn live(&self, manifest: &Value) -> Value {
        send(&self.lab.admin, "GET", &self.path(manifest), &Value::Null).await.1
    }

    /// What the server makes of the manifest with no past, and without davit.
    async fn fresh(&self, manifest: &Value) -> Result<Value, Value> {
        let [own, next] = [self.port, self.port + 1].map(|port| format!("\"nodePort\":{port}"));
        let mut body: Value = serde_json::from_str(&meaning(manifest).to_string().replace(&own, &next)).unwrap();
        body["metadata"]["name"] = "fresh".into();
        // A Job with no labels at all takes those of its template.
        body["metadata"]["labels"][APP_LABEL] = "fresh".into();
        match send(&self.lab.admin, "POST", &format!("{}?dryRun=All", self.collection(manifest)), &body).await {
            (201, fresh) => Ok(serde_json::from_str(&fresh.to_string().replace(&next, &own)).unwrap()),
            (_, refusal) => Err(refusal),
        }
    }

    /// Returns whether the App has the object.
    async fn deploy_first(&mut self, manifest: &Value) -> Result<bool, String> {
        let first = match self.rng.u8(..24) {
            0 => First::KubectlCreate,
            1 => First::KubectlApply,
            2 => First::KubectlServerSide,
            3 => First::Helm,
            4..=6 => First::Created(self.rng.choice(["helm", "kubectl-client-side-apply", "kapp"]).unwrap()),
            7..=8 => First::Applied(self.rng.choice(["helm", "kubectl"]).unwrap()),
            9 if manifest["spec"].is_object() && manifest["kind"] != "Widget" => First::Restored,
            10..=13 => First::EarlierDavit,
            _ => First::Davit,
        };
        self.story.push(format!("{first:?}: {manifest}"));
        let (lab, path, mut meant) = (self.lab.clone(), self.path(manifest), meaning(manifest));
        remove(&mut meant, "/spec", "unknown");
        let create = format!("{}?fieldManager=", self.collection(manifest));
        let done = match first {
            First::Davit => return self.deploy("created", manifest, Mode::Sync).await,
            First::EarlierDavit => {
                self.lab.sync(&manifest.to_string()).await;
                add_labels(&mut meant, &self.live(manifest).await, false);
                send(&lab.admin, "DELETE", &path, &json!({"propagationPolicy": "Background"})).await;
                apply_as(&lab, "davit", &path, &meant).await
            }
            First::KubectlCreate => kubectl(&lab, &["create", "--validate=false", "-f", "-"], &meant).await,
            First::KubectlApply => kubectl(&lab, &["apply", "--validate=false", "-f", "-"], &meant).await,
            First::KubectlServerSide => kubectl(&lab, &["apply", "--server-side", "-f", "-"], &meant).await,
            First::Helm => helm_install(&lab, &self.name, &meant).await,
            First::Applied(manager) => apply_as(&lab, manager, &path, &meant).await,
            First::Created(manager) => accepted(send(&lab.admin, "POST", &(create + manager), &meant).await),
            First::Restored => {
                accepted(send(&lab.admin, "POST", &(create + "backup"), &meant).await)?;
                accepted(send(&lab.admin, "PATCH", &path, &json!({"metadata": {"managedFields": [{}]}})).await)
            }
        };
        match done {
            // Server-side apply takes no repeated key and no unknown field.
            Err(why) if why.contains("typed patch object") => {
                self.story.push("refused, so by davit".into());
                return self.deploy("created", manifest, Mode::Sync).await;
            }
            done => done?,
        }
        self.results.push(format!("first by {first:?}"));
        if !matches!(
            first,
            First::EarlierDavit | First::Helm | First::Created("helm" | "kapp") | First::Applied("helm")
        ) {
            for map in ["/metadata/labels", "/metadata/annotations"] {
                let pairs = meant.pointer(map).and_then(Value::as_object).into_iter().flatten();
                self.extras.extend(pairs.map(|(key, value)| (map, key.clone(), value.clone())));
            }
        }
        if first == First::EarlierDavit {
            self.read_every_time();
            restamp(&lab, &self.name, &self.live(manifest).await).await;
            if self.lab.plan(&manifest.to_string(), Mode::Sync).await.unwrap().has_changes() {
                return Err("an object of the first release is written again".into());
            }
        }
        self.is_tracked = first != First::Restored;
        Ok(first == First::EarlierDavit)
    }

    /// Returns whether the server took the edit.
    async fn edit_by_hand(&mut self, manifest: &Value) -> bool {
        let other = self.generator.clone().draw(&mut self.rng).to_string().replace("\"$PORT\"", &self.port.to_string());
        let other: Value = serde_json::from_str(&other).unwrap();
        let mut patch = if other["apiVersion"] == manifest["apiVersion"] {
            edit(&meaning(manifest), &meaning(&other))
        } else {
            json!({})
        };
        let mut extras = vec![("/metadata/labels", "by-hand".to_owned(), json!("yes"))];
        patch["metadata"] = json!({"labels": {"by-hand": "yes"}});
        if matches!(manifest["kind"].as_str(), Some("Deployment" | "StatefulSet" | "DaemonSet"))
            && self.is_tracked
            && self.rng.bool()
        {
            patch["spec"]["template"]["metadata"] = json!({"annotations": {RESTARTED: "now"}});
            extras.push((POD_ANNOTATIONS, RESTARTED.into(), json!("now")));
        }
        // A new value of an adopted key would stay as well.
        for (_, key, _) in self.extras.iter().filter(|(map, ..)| DATA.contains(map)) {
            for map in DATA.into_iter().chain(["/stringData"]) {
                remove(&mut patch, map, key);
            }
        }
        for map in DATA.map(|map| &map[1..]) {
            if patch[map].is_null() && self.extras.iter().any(|(extra, ..)| extra[1..] == *map) {
                remove(&mut patch, "", map);
            }
        }
        let manager = self.rng.choice(["kubectl-edit", "kubectl-patch"]).unwrap();
        let (admin, path) = (&self.lab.admin, self.path(manifest));
        if send(admin, "PATCH", &format!("{path}?fieldManager={manager}"), &patch).await.0 != 200 {
            return false;
        }
        self.story.push(format!("{manager}: {patch}"));
        self.extras.extend(extras);
        if matches!(manifest["kind"].as_str(), Some("Deployment" | "StatefulSet")) && self.rng.bool() {
            send(admin, "PATCH", &format!("{path}/scale?fieldManager=kubectl"), &json!({"spec": {"replicas": 3}}))
                .await;
            self.story.push("scale to 3".into());
        }
        // Either way the test need not wait for a watch, since a new one starts with a list.
        match self.is_watched && self.rng.bool() {
            true => self.lab.restart(),
            false => self.read_every_time(),
        }
        true
    }

    fn read_every_time(&mut self) {
        self.lab.options = self.lab.options.clone().with_on_drift(OnDrift::Ignore);
        self.is_watched = false;
    }

    /// An adopted object keeps its data, except what Helm or kapp set.
    async fn expect_data_to_stay(&mut self, manifest: &Value) {
        let live = self.live(manifest).await;
        let mut entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
        let deployer = entries.find(|entry| entry["manager"] == "helm" || entry["manager"] == "kapp");
        let deployed = deployer.map_or(&Value::Null, |entry| &entry["fieldsV1"]);
        for map in DATA {
            for (key, value) in live.pointer(map).and_then(Value::as_object).into_iter().flatten() {
                if ["f:data", "f:binaryData", "f:stringData"]
                    .iter()
                    .all(|map| deployed[map][format!("f:{key}")].is_null())
                {
                    self.extras.push((map, key.clone(), value.clone()));
                }
            }
        }
    }

    /// Once a manifest has set a label or a key of data, that goes with the manifest.
    fn give_up_extras(&mut self, manifest: &Value) -> Vec<(&'static str, String, Value)> {
        let meant = meaning(manifest);
        let sets = |map: &str, key: &str| meant.pointer(map).is_some_and(|map| !map[key].is_null());
        let sets_data = |key: &str| DATA.into_iter().chain(["/stringData"]).any(|map| sets(map, key));
        self.extras
            .extract_if(.., |(map, key, _)| if DATA.contains(map) { sets_data(key) } else { sets(map, key) })
            .collect()
    }

    /// How `live` differs from `fresh`, beyond what the promise allows.
    fn faults(&self, live: &Value, fresh: &Value, manifest: &Value, replicas: &Value) -> Vec<String> {
        let (mut live, mut expected) = (live.clone(), fresh.clone());
        for (map, key, _) in &self.unchecked {
            remove(&mut live, map, key);
            remove(&mut expected, map, key);
        }
        for (map, key, value) in &self.extras {
            map.split('/').skip(1).fold(&mut expected, |value, key| &mut value[key])[key] = value.clone();
        }
        if replicas.is_number() && manifest["spec"]["replicas"].is_null() {
            expected["spec"]["replicas"] = replicas.clone();
        }
        let manifest = meaning(manifest);
        differences(&essence(&live, &manifest), &essence(&expected, &manifest))
    }

    async fn repair(&mut self, manifest: &Value) -> Result<bool, String> {
        let (live, fresh) = (self.live(manifest).await, self.fresh(manifest).await.unwrap());
        let faults = self.faults(&live, &fresh, manifest, &live["spec"]["replicas"]);
        let plan = self.lab.plan(&manifest.to_string(), Mode::Repair).await.unwrap();
        if plan.drift().is_empty() && !faults.is_empty() {
            return Err(format!("no drift is reported, though {}", faults.join("; ")));
        }
        if faults.is_empty() {
            self.results
                .extend(plan.drift().iter().map(|drift| format!("harmless drift in {}", drift.fields.join(", "))));
        }
        self.deploy("repaired", manifest, Mode::Repair).await
    }

    /// Returns whether the run succeeded. It is an error if it should not have, or should have.
    async fn deploy(&mut self, what: &str, manifest: &Value, mode: Mode) -> Result<bool, String> {
        self.story.push(format!("{what}: {manifest}"));
        self.give_up_extras(manifest);
        let (before, fresh) = (self.live(manifest).await, self.fresh(manifest).await);
        let run = async { self.lab.execute(self.lab.plan(&manifest.to_string(), mode).await?).await };
        let (outcome, live) = (run.await, self.live(manifest).await);
        let is_same = live["metadata"]["uid"] == before["metadata"]["uid"];
        let result = match (outcome, fresh) {
            (_, Err(_)) | (Err(_), _) if !is_same => return Err("the object was deleted for nothing".into()),
            (_, Err(_)) => "invalid",
            (Err(error), Ok(_)) if self.replaces || self.can_be_replaced(manifest, &live).await => {
                return Err(format!("the run failed: {error}"));
            }
            (Err(_), Ok(_)) => "refused, as kubectl replace is",
            (Ok(_), Ok(fresh)) => {
                self.extras.retain(|_| is_same);
                let replicas = if is_same { &before["spec"]["replicas"] } else { &Value::Null };
                match self.faults(&live, &fresh, manifest, replicas).join("\n") {
                    faults if faults.is_empty() => what,
                    faults => return Err(faults),
                }
            }
        };
        self.results.push(result.into());
        Ok(result == what)
    }

    async fn can_be_replaced(&self, manifest: &Value, live: &Value) -> bool {
        let mut body = meaning(manifest);
        add_labels(&mut body, live, true);
        send(&self.lab.admin, "PUT", &format!("{}?dryRun=All", self.path(manifest)), &body).await.0 == 200
    }
}

fn accepted((code, reply): (u16, Value)) -> Result<(), String> {
    if code < 300 { Ok(()) } else { Err(reply.to_string()) }
}

/// Copies davit's labels and annotations from `live`, and with `generated` those that the server gave a Job.
fn add_labels(body: &mut Value, live: &Value, generated: bool) {
    let maps = [
        "/metadata/labels",
        "/metadata/annotations",
        "/spec/selector",
        "/spec/selector/matchLabels",
        "/spec/template/metadata/labels",
        "/spec/jobTemplate/spec/template/metadata/labels",
    ];
    for map in maps {
        for (key, value) in live.pointer(map).and_then(Value::as_object).into_iter().flatten() {
            let is_generated = key.ends_with("controller-uid") || key.ends_with("job-name");
            if key.starts_with("kapp.k14s.io/") || key.ends_with("/managed-by") || generated && is_generated {
                map.split('/').skip(1).fold(&mut *body, |value, key| &mut value[key])[key] = value.clone();
            }
        }
    }
}
