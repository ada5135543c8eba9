//! The test cluster, as its administrator.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use super::block_on;

#[derive(Clone)]
pub struct Cluster {
    pub dir: PathBuf,
    pub client: kube::Client,
}

/// Never the cluster in KUBECONFIG, which may be a real one.
pub fn cluster() -> &'static Cluster {
    crate::needs::assert_ignored();
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        Cluster::at(Path::new(&std::env::var("DAVIT_TEST_CLUSTER").expect("these tests need a cluster: run hack/test")))
    });
    &CLUSTER
}

/// The URL of the object that a manifest describes.
pub fn url_of(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (version, kind) = (text("/apiVersion"), text("/kind").to_lowercase());
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = Some(text("/metadata/namespace")).filter(|it| !it.is_empty()).map(|it| format!("/namespaces/{it}"));
    format!("/{root}/{version}{}/{plural}/{}", scope.unwrap_or_default(), text("/metadata/name"))
}

impl Cluster {
    /// A cluster that `hack/cluster up` started in `dir`.
    pub fn at(dir: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(dir.join("admin.kubeconfig")).unwrap();
        let client = block_on(async {
            let mut config =
                kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
            config.proxy_url = None;
            kube::Client::try_from(config).unwrap()
        });
        Self { dir: dir.to_owned(), client }
    }

    /// The error is the status code and the server's message.
    pub fn request(&self, method: &str, url: &str, content_type: &str, body: &Value) -> Result<Value, (u16, String)> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(url).header("Content-Type", content_type);
        block_on(self.client.request(request.body(body).unwrap())).map_err(|error| match error {
            kube::Error::Api(status) => (status.code, status.message),
            other => (0, other.to_string()),
        })
    }

    pub fn try_apply(&self, object: &Value) -> Result<Value, (u16, String)> {
        let url = format!("{}?fieldManager=test&force=true", url_of(object));
        self.request("PATCH", &url, "application/apply-patch+yaml", object)
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.try_apply(object).unwrap()
    }

    #[track_caller]
    pub fn get(&self, object: &Value) -> Option<Value> {
        match self.request("GET", &url_of(object), "application/json", &Value::Null) {
            Err((404, _)) => None,
            other => Some(other.unwrap()),
        }
    }

    #[track_caller]
    pub fn list(&self, url: &str) -> Vec<Value> {
        match self.request("GET", url, "application/json", &Value::Null) {
            Err((404, _)) => Vec::new(),
            other => other.unwrap()["items"].as_array().cloned().unwrap_or_default(),
        }
    }

    /// A merge patch, by the field manager `editor`.
    #[track_caller]
    pub fn edit(&self, object: &Value, patch: Value) -> Value {
        let url = format!("{}?fieldManager=editor", url_of(object));
        self.request("PATCH", &url, "application/merge-patch+json", &patch).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.request("DELETE", &url_of(object), "application/json", &Value::Null).unwrap();
    }

    /// Returns standard output, whatever the exit status.
    pub fn kubectl(&self, args: &[&str]) -> String {
        let mut kubectl = Command::new("kubectl");
        let output = kubectl.arg("--kubeconfig").arg(self.dir.join("admin.kubeconfig")).args(args).output().unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The finished requests of controllers and service accounts whose record mentions `text`.
    pub fn audit(&self, text: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(self.dir.join("audit.log")).unwrap();
        let records = log.lines().filter(|line| line.contains(text) && line.contains(r#""stage":"ResponseComplete""#));
        records.filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}
