//! Deploying to another cluster.

use std::path::PathBuf;
use std::process::Command;

use crate::harness::*;

/// A second control plane.
struct FarCluster(PathBuf);

impl FarCluster {
    fn run(&self, verb: &str) -> bool {
        Command::new(project_dir().join("hack/cluster")).arg(verb).arg(&self.0).status().unwrap().success()
    }
}

impl Drop for FarCluster {
    fn drop(&mut self) {
        self.run("down");
    }
}

#[test]
fn a_kubeconfig_deploys_repairs_and_deletes_in_another_cluster() {
    let scratch = tempfile::tempdir().unwrap();
    let process = FarCluster(scratch.path().join("far"));
    assert!(process.run("up"));
    let far = Cluster::at(&process.0);
    far.apply(&object("Namespace", "", "far"));
    let kubeconfig = std::fs::read_to_string(process.0.join("admin.kubeconfig")).unwrap();

    let tenant = Tenant::new("remote");
    tenant.edit(&tenant.release("1.0.0"), json!({"spec": {"kubernetesVersionSelection": {"constraints": ">=1.20.0"}}}));
    let cluster = json!({"namespace": "far", "kubeconfigSecretRef": {"name": "far"}});
    let install = tenant.install("", json!({"serviceAccountName": null, "cluster": cluster}));
    tenant.failed(&install, &["Secret \"far\" not found"]);
    tenant.secret("far", &[("value", &kubeconfig.replace("    token:", "    tokenFile:"))]);
    tenant.failed(&install, &["tokenFile", "refused"]);
    for (field, value) in
        [("exec", "{apiVersion: client.authentication.k8s.io/v1, command: 'true'}"), ("auth-provider", "{name: oidc}")]
    {
        tenant.secret(
            "far",
            &[("value", &kubeconfig.replace("    token:", &format!("    {field}: {value}\n    token:")))],
        );
        tenant.failed(&install, &[field, "refused"]);
    }
    tenant.secret("far", &[("value", &kubeconfig)]);
    tenant.running(&install, "1.0.0");

    let [deployed, state] = ["release", "web.app"].map(|name| object("ConfigMap", "far", name));
    assert!(far.get(&state).is_some() && tenant.value("release").is_none());
    far.delete(&deployed);
    until("the repair", || far.get(&deployed).is_some());
    // Deleting in the wrong cluster would find nothing, and leave everything.
    tenant.edit(&install, json!({"spec": {"paused": true, "serviceAccountName": "installer"}}));
    tenant.delete(&install);
    tenant.failed(&install, &["Delete failed", "Secret \"far\""]);
    tenant.edit(&install, json!({"spec": {"serviceAccountName": null}}));
    tenant.gone(&install);
    assert_eq!((far.get(&deployed), far.get(&state)), (None, None));
}
