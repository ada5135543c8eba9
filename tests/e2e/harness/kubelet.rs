//! Stands in for the kubelet and the cloud, which the test cluster lacks. No Pod gets an address.

use serde_json::{Value, json};

use super::Cluster;

impl Cluster {
    fn set_status(&self, namespace: &str, plural: &str, object: &Value, status: Value) {
        let name = object["metadata"]["name"].as_str().unwrap();
        let url = format!("/api/v1/namespaces/{namespace}/{plural}/{name}/status");
        // It may be gone already.
        let _ = self.request("PATCH", &url, "application/merge-patch+json", &json!({"status": status}));
    }

    /// Makes the namespace's Pods ready, or finished if they belong to a Job, and gives load balancers a name.
    pub fn run_workloads(&self, namespace: &str) {
        for pod in self.list(&format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=status.phase%3DPending")) {
            let conditions = ["Initialized", "PodScheduled", "Ready"].map(|it| json!({"type": it, "status": "True"}));
            let status = match pod["metadata"]["ownerReferences"][0]["kind"] == "Job" {
                true => json!({"phase": "Succeeded"}),
                false => json!({"phase": "Running", "conditions": conditions}),
            };
            self.set_status(namespace, "pods", &pod, status);
        }
        self.name_load_balancers(namespace);
    }

    pub(super) fn name_load_balancers(&self, namespace: &str) {
        for service in self.list(&format!("/api/v1/namespaces/{namespace}/services")) {
            if service["spec"]["type"] == "LoadBalancer" && service["status"]["loadBalancer"]["ingress"].is_null() {
                self.set_status(
                    namespace,
                    "services",
                    &service,
                    json!({"loadBalancer": {"ingress": [{"hostname": "lb.invalid"}]}}),
                );
            }
        }
    }
}
