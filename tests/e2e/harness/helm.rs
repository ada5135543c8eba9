//! The real `helm`, as an all-powerful account of the same name, so that the audit log shows what it does.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::*;

pub struct Helm {
    pub cluster: Cluster,
    pub namespace: String,
    home: TempDir,
    token: String,
}

impl Helm {
    pub fn new(cluster: &Cluster, namespace: &str) -> Self {
        cluster.apply(&object("Namespace", "", namespace));
        admin_account(namespace, "helm").iter().for_each(|object| drop(cluster.apply(object)));
        let token = cluster.kubectl(&["create", "token", "helm", "--namespace", namespace]).trim().to_owned();
        Self { cluster: cluster.clone(), namespace: namespace.into(), home: tempfile::tempdir().unwrap(), token }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut helm = Command::new("helm");
        helm.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        helm.env("KUBECONFIG", self.cluster.dir.join("admin.kubeconfig")).env("HELM_KUBETOKEN", &self.token);
        helm.env("HELM_NAMESPACE", &self.namespace).current_dir(self.home.path()).args(line.split_whitespace());
        helm
    }

    /// Its output, or else its error.
    pub fn try_run(&self, line: &str) -> Result<String, String> {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.try_run(line).unwrap_or_else(|error| panic!("helm {line}: {error}"))
    }

    /// The arguments that stand for `chart` with `values`, until this is called again.
    pub fn arguments(&self, chart: &Chart, values: &Value) -> &'static str {
        std::fs::write(self.home.path().join("chart.tgz"), chart.archive()).unwrap();
        std::fs::write(self.home.path().join("values.json"), values.to_string()).unwrap();
        "./chart.tgz --values values.json"
    }
}
