//! A `davit ui` process, and users to run it as.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use tempfile::TempDir;

use crate::harness::*;

pub struct Server {
    pub child: Child,
    pub printed: String,
}

impl Server {
    /// As the cluster's administrator.
    pub fn start(namespace: &str, flags: &[&str]) -> Self {
        Self::start_with(cluster().dir.join("admin.kubeconfig"), namespace, flags)
    }

    pub fn start_with(kubeconfig: impl AsRef<Path>, namespace: &str, flags: &[&str]) -> Self {
        let mut command = davit();
        command.args(["ui", "-n", namespace]).args(flags).env("KUBECONFIG", kubeconfig.as_ref());
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let printed = BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self { child, printed: printed.expect("davit ui printed no address").unwrap() }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.printed.rsplit_once('/').unwrap().0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// An account with rights in one namespace.
pub struct User {
    dir: TempDir,
    namespace: String,
    name: String,
}

impl User {
    /// `role` is a ClusterRole, such as `view` or `edit`.
    pub fn bound_to(namespace: &str, role: &str) -> Self {
        let user = Self { dir: TempDir::new().unwrap(), namespace: namespace.into(), name: format!("user-{role}") };
        cluster().apply(&object("ServiceAccount", namespace, &user.name));
        user.bind(namespace, role);
        user.write_kubeconfig(None, &user.token());
        user
    }

    /// Returns once the API server goes by it.
    pub fn bind(&self, namespace: &str, role: &str) {
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
        });
        cluster().apply(&merged(object("RoleBinding", namespace, &self.name), binding));
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{}", self.namespace, self.name),
            "resourceAttributes": {"namespace": namespace, "verb": "list", "group": "kappctrl.k14s.io", "resource": "apps"},
        }});
        until("the binding to count", || {
            let url = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            cluster().request("POST", url, "application/json", &review).unwrap()["status"]["allowed"] == true
        });
    }

    pub fn token(&self) -> String {
        let url = format!("/api/v1/namespaces/{}/serviceaccounts/{}/token", self.namespace, self.name);
        let reply = cluster().request("POST", &url, "application/json", &json!({"spec": {}})).unwrap();
        reply["status"]["token"].as_str().unwrap().to_owned()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.path().join("kubeconfig")
    }

    /// `server` takes the place of the cluster's own address.
    pub fn write_kubeconfig(&self, server: Option<&str>, token: &str) {
        self.write_kubeconfig_with(server, token, "davit");
    }

    pub fn write_kubeconfig_with(&self, server: Option<&str>, token: &str, current_context: &str) {
        let mut config = admin_kubeconfig();
        config["current-context"] = current_context.into();
        config["users"][0]["user"] = json!({"token": token});
        if let Some(server) = server {
            config["clusters"][0]["cluster"]["server"] = server.into();
        }
        let draft = self.dir.path().join("draft");
        std::fs::write(&draft, config.to_string()).unwrap();
        std::fs::rename(draft, self.kubeconfig()).unwrap();
    }
}

pub fn admin_kubeconfig() -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(cluster().dir.join("admin.kubeconfig")).unwrap()).unwrap()
}
