//! Living with an install: undoing a mistake, working from git, rights, and finding the cause.

mod causes;
mod from_git;
mod rights;
mod undo;
mod whole_day;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::author_desk::Desk;
use crate::cli::{exits, operator};
use crate::harness::*;

const DATA: &str = "#@ load('@ytt:data', 'data')\n";

fn start(test: &str) -> (Tenant, Desk) {
    let tenant = Tenant::new(test);
    let desk = operator(&tenant, &tenant.namespace);
    (tenant, desk)
}

/// A shell of someone who has one of Kubernetes' own roles in the tenant's namespace, and nothing else.
fn member(tenant: &Tenant, role: &str) -> Desk {
    let desk = operator(tenant, &tenant.namespace);
    desk.run(&format!(
        "kubectl create serviceaccount {role}
         kubectl create rolebinding {role} --clusterrole {role} --serviceaccount {}:{role}
         kubectl config set-credentials {role} --token $(kubectl create token {role})
         kubectl config set-context --current --user {role}",
        tenant.namespace
    ));
    until("the role to count", || desk.run("kubectl auth can-i list pkgi || true") == "yes");
    desk
}

fn install(tenant: &Tenant, flags: &str) -> String {
    format!("davit install web -p {} {flags}", tenant.ref_name())
}

fn data(desk: &Desk, command: &str) -> Value {
    serde_json::from_str(&desk.run(&format!("{command} -o json"))).unwrap()
}

/// A package whose ConfigMap `release` holds its version and the values `a`, `b` and `c`.
fn versioned(tenant: &Tenant, version: &str) -> Value {
    let map = format!(
        "{DATA}---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: release}}\ndata:\n  \
         value: #@ ' '.join(['{version}', data.values.a, data.values.b, data.values.c])\n"
    );
    let paths = json!({"values.yml": "#@data/values\n---\na: a0\nb: b0\nc: c0\n"});
    tenant.package(
        version,
        merged(inline(&map), json!({"fetch": [{"inline": {"paths": merged(paths, json!({"app.yml": map}))}}]})),
    )
}

/// A StatefulSet `db` with the value `image`, a claim, and a Secret with the value `password`.
fn database() -> Value {
    inline(&format!(
        "{DATA}---
apiVersion: v1
kind: Secret
metadata: {{name: db}}
stringData:
  password: #@ data.values.password
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{name: db}}
spec:
  selector: {{matchLabels: {{app: db}}}}
  template:
    metadata: {{labels: {{app: db}}}}
    spec:
      containers:
      - name: db
        image: #@ data.values.image
        envFrom: [{{secretRef: {{name: db}}}}]
  volumeClaimTemplates:
  - metadata: {{name: data}}
    spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}
"
    ))
}

/// Starts the namespace's Pods until it is dropped. One with the image `broken` runs out of memory.
struct Kubelet(Arc<AtomicBool>);

impl Kubelet {
    fn start(tenant: &Tenant) -> Self {
        let (is_on, cluster) = (Arc::new(AtomicBool::new(true)), Cluster::clone(tenant));
        let (kubelet, pods) = (Self(is_on.clone()), format!("/api/v1/namespaces/{}/pods", tenant.namespace));
        std::thread::spawn(move || {
            while is_on.load(Ordering::Relaxed) {
                for pod in cluster.list(&format!("{pods}?fieldSelector=status.phase%3DPending")) {
                    let url = format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap());
                    let patch = json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": Self::status(&pod)});
                    let _ = cluster.request("PATCH", &url, "application/merge-patch+json", &patch);
                }
                std::thread::sleep(std::time::Duration::from_millis(150));
            }
        });
        kubelet
    }

    fn status(pod: &Value) -> Value {
        let Value::Object(container) = &pod["spec"]["containers"][0] else { unreachable!() };
        let (name, image) = (&container["name"], &container["image"]);
        let conditions = |ready| json!([{"type": "Initialized", "status": "True"}, {"type": "Ready", "status": ready}]);
        if image != "broken" {
            return json!({"phase": "Running", "conditions": conditions("True")});
        }
        let crashed = json!({
            "name": name, "image": image, "imageID": "", "ready": false, "restartCount": 3,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
        });
        json!({"phase": "Running", "conditions": conditions("False"), "containerStatuses": [crashed]})
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

fn image_of_pod(tenant: &Tenant) -> Value {
    tenant.find("Pod", "db-0").unwrap_or_default()["spec"]["containers"][0]["image"].clone()
}
