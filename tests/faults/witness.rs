//! Watches every status of every install, and checks its claim against the cluster at that very revision.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{Config, Event, watcher};

use crate::fleet::is_versioned;
use crate::harness::*;
use crate::package::{Deployed, LABEL, name_of};

pub struct Witness {
    watch: tokio::task::JoinHandle<()>,
    judge: JoinHandle<Testimony>,
}

#[derive(Default)]
pub struct Testimony {
    pub claims: u32,
    pub falsehoods: Vec<String>,
    /// By the uid of an install, that of its ConfigMap which no version changes.
    stable_uids: HashMap<String, Value>,
}

impl Witness {
    pub fn start(namespace: &str) -> Self {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("packaging.carvel.dev", "v1alpha1", "PackageInstall"));
        let installs = kube::Api::<DynamicObject>::namespaced_with(cluster().client.clone(), namespace, &kind);
        let (sender, seen) = mpsc::channel();
        let follow = async move {
            let mut events = pin!(watcher(installs, Config::default()));
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Apply(install) | Event::InitApply(install)) => drop(sender.send(json!(install))),
                    Ok(_) => {}
                    Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
                }
            }
        };
        let judge = std::thread::spawn(move || {
            let mut testimony = Testimony::default();
            seen.iter().for_each(|install| testimony.hear(&install));
            testimony
        });
        Self { watch: block_on(async { Some(tokio::spawn(follow)) }).unwrap(), judge }
    }

    pub fn finish(self) -> Testimony {
        self.watch.abort();
        self.judge.join().unwrap()
    }
}

/// The version that a status says is deployed in full.
pub fn claimed_version(install: &Value) -> Option<&str> {
    let ready = condition(install, "Ready").filter(|_| !phase(install).is_empty())?;
    match ready["status"] == "True" {
        true => install["spec"]["packageRef"]["versionSelection"]["constraints"].as_str(),
        false => install["status"]["runningVersion"].as_str().filter(|_| ready["reason"] == "RolledBack"),
    }
}

impl Testimony {
    fn hear(&mut self, install: &Value) {
        let metadata = &install["metadata"];
        let Some(version) = claimed_version(install).filter(|_| metadata["deletionTimestamp"].is_null()) else {
            return;
        };
        let (name, revision) = (name_of(install), metadata["resourceVersion"].as_str().unwrap());
        let list = |root: &str, plural: &str| {
            let path = format!("{root}/namespaces/{}/{plural}", metadata["namespace"].as_str().unwrap());
            let url =
                format!("{path}?labelSelector={LABEL}%3D{name}&resourceVersion={revision}&resourceVersionMatch=Exact");
            eventually("the API server", || match cluster().request("GET", &url, "application/json", &Value::Null) {
                // An old status, seen again in a fresh list, can be from before etcd's last compaction.
                Err((410, _)) => Some(None),
                reply => Some(reply.ok()?["items"].as_array().cloned()),
            })
        };
        let (Some(config_maps), Some(deployments)) =
            (list("/api/v1", "configmaps"), list("/apis/apps/v1", "deployments"))
        else {
            return;
        };
        let deployed = Deployed { config_maps, deployments };
        let mut problems: Vec<_> = deployed.compare(name, version, is_versioned(name)).err().into_iter().collect();
        if install["status"]["runningVersion"] != version {
            problems.push(format!("runningVersion is {}", install["status"]["runningVersion"]));
        }
        if let Some(uid) = deployed.config_map(name, "stable").map(|stable| &stable["metadata"]["uid"])
            && self.stable_uids.insert(metadata["uid"].to_string(), uid.clone()).is_some_and(|before| before != *uid)
        {
            problems.push("an object that no version changes was deleted and made again".to_owned());
        }
        self.claims += 1;
        for problem in problems {
            let falsehood = format!("{name} said {:?} at revision {revision}, but {problem}", description(install));
            crate::say(&falsehood);
            self.falsehoods.push(falsehood);
        }
    }
}
