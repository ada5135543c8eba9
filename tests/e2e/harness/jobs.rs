//! A kubelet for one namespace, in a thread of its own. It finishes Jobs' Pods and Pods that are not restarted, makes
//! the others ready, and can serve their logs. Each is known by its Job's name, or else by its own.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::*;

const MERGE: &str = "application/merge-patch+json";

#[derive(Default)]
struct Script {
    held: HashSet<String>,
    failing: HashSet<String>,
    started: Vec<String>,
    seen: HashSet<String>,
    /// The node that serves logs, once there is one.
    node: Option<String>,
}

pub struct Kubelet {
    cluster: Cluster,
    namespace: String,
    script: Arc<Mutex<Script>>,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Kubelet {
    pub fn start(cluster: &Cluster, namespace: &str) -> Self {
        let (cluster, namespace) = (cluster.clone(), namespace.to_owned());
        let (script, is_stopping) = (Arc::<Mutex<Script>>::default(), Arc::<AtomicBool>::default());
        let shared = (cluster.clone(), namespace.clone(), script.clone(), is_stopping.clone());
        let thread = std::thread::spawn(move || {
            let (cluster, namespace, script, is_stopping) = shared;
            while !is_stopping.load(Ordering::Relaxed) {
                let pods = format!("/api/v1/namespaces/{namespace}/pods");
                let pending = cluster.list(&format!("{pods}?fieldSelector=status.phase%3DPending"));
                pending.iter().for_each(|pod| run(&cluster, &pods, pod, &mut script.lock().unwrap()));
                cluster.name_load_balancers(&namespace);
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        Self { cluster, namespace, script, is_stopping, thread: Some(thread) }
    }

    /// It starts, and does not finish until it is released.
    pub fn hold(&self, name: &str) {
        self.script.lock().unwrap().held.insert(name.into());
    }

    /// From now on it exits with 1, until it is released.
    pub fn fail(&self, name: &str) {
        self.script.lock().unwrap().failing.insert(name.into());
    }

    pub fn release(&self, name: &str) {
        let mut script = self.script.lock().unwrap();
        script.held.remove(name);
        script.failing.remove(name);
    }

    /// The name for each Pod that runs to an end, in the order in which they appeared.
    pub fn started(&self) -> Vec<String> {
        self.script.lock().unwrap().started.clone()
    }

    /// As [`Self::started`], since the last call.
    pub fn take_started(&self) -> Vec<String> {
        std::mem::take(&mut self.script.lock().unwrap().started)
    }

    #[track_caller]
    pub fn await_start(&self, name: &str) {
        until(&format!("{name} to start"), || self.started().iter().any(|it| it == name));
    }

    /// From now on, Pods are put on a node that gives the API server these logs.
    pub fn serve_logs(&self, logs: &[(&str, &str)]) {
        let logs: HashMap<_, _> = logs.iter().map(|(name, log)| (name.to_string(), log.to_string())).collect();
        let certificate = CertificateDer::from_pem_file(self.cluster.dir.join("apiserver.crt")).unwrap();
        let key = PrivateKeyDer::from_pem_file(self.cluster.dir.join("apiserver.key")).unwrap();
        let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let acceptor = TlsAcceptor::from(Arc::new(builder.with_single_cert(vec![certificate], key).unwrap()));
        let port = block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let port = listener.local_addr().unwrap().port();
            tokio::spawn(serve(listener, acceptor, logs));
            port
        });
        let node = object("Node", "", &self.namespace);
        self.cluster
            .apply(&merged(node.clone(), json!({"spec": {"taints": [{"key": "test", "effect": "NoSchedule"}]}})));
        let addresses = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
        let status =
            json!({"status": {"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}});
        self.cluster.request("PATCH", &format!("{}/status", url_of(&node)), MERGE, &status).unwrap();
        self.script.lock().unwrap().node = Some(self.namespace.clone());
    }
}

/// Answers `GET /containerLogs/<namespace>/<pod>/<container>`.
async fn serve(listener: TcpListener, acceptor: TlsAcceptor, logs: HashMap<String, String>) {
    while let Ok((client, _)) = listener.accept().await {
        let Ok(client) = acceptor.accept(client).await else { continue };
        let (mut client, mut head) = (BufReader::new(client), String::new());
        while client.read_line(&mut head).await.is_ok_and(|read| read > 2) {}
        let pod = head.split('/').nth(3).unwrap_or_default();
        let log = logs.iter().find(|(name, _)| pod.starts_with(*name)).map_or("", |(_, log)| log);
        let reply = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{log}", log.len());
        let _ = client.write_all(reply.as_bytes()).await;
        let _ = client.shutdown().await;
    }
}

/// The Pod may be gone at any point.
fn run(cluster: &Cluster, pods: &str, pod: &Value, script: &mut Script) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (metadata, owner) = (&pod["metadata"], &pod["metadata"]["ownerReferences"][0]);
    let name = text(if owner["kind"] == "Job" { &owner["name"] } else { &metadata["name"] });
    let (url, ends) = (format!("{pods}/{}", text(&metadata["name"])), pod["spec"]["restartPolicy"] != "Always");
    if script.seen.insert(text(&metadata["uid"])) && ends {
        script.started.push(name.clone());
    }
    if script.held.contains(&name) {
        return;
    }
    if let Some(node) = &script.node {
        let binding = merged(object("Binding", "", &text(&metadata["name"])), json!({"target": {"name": node}}));
        let _ = cluster.request("POST", &format!("{url}/binding"), "application/json", &binding);
    }
    let code = i32::from(script.failing.contains(&name));
    let state = json!({"terminated": {"exitCode": code, "reason": if code == 0 { "Completed" } else { "Error" }}});
    let ended = |it: &Value| json!({"name": it["name"], "image": it["image"], "imageID": "", "state": state});
    let containers: Vec<_> = pod["spec"]["containers"].as_array().unwrap().iter().map(ended).collect();
    let conditions = ["Initialized", "PodScheduled", "Ready"].map(|it| json!({"type": it, "status": "True"}));
    let status = match ends {
        true => json!({"phase": if code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": containers}),
        false => json!({"phase": "Running", "conditions": conditions}),
    };
    let patch = json!({"metadata": {"uid": metadata["uid"]}, "status": status});
    let _ = cluster.request("PATCH", &format!("{url}/status"), MERGE, &patch);
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
        if let Some(node) = self.script.lock().ok().and_then(|script| script.node.clone()) {
            let _ = self.cluster.request("DELETE", &url_of(&object("Node", "", &node)), MERGE, &Value::Null);
        }
    }
}
