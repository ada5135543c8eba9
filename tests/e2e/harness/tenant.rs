//! A namespace with an all-powerful account `installer`, and a controller that serves only it.

use std::ops::Deref;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::*;

pub struct Tenant {
    pub namespace: String,
    pub controller: Controller,
}

impl Deref for Tenant {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.controller.cluster
    }
}

impl Tenant {
    pub fn new(test: &str) -> Self {
        Self::with_flags(test, &[])
    }

    /// The controller also serves the namespace `<namespace>-inner`, and reads its configuration from this one.
    pub fn with_flags(test: &str, flags: &[&str]) -> Self {
        let (namespace, args) = Self::prepare(cluster(), test, flags);
        Self { namespace, controller: Controller::start(args) }
    }

    /// As [`Self::with_flags`], in another cluster where davit is installed.
    pub fn on(cluster: &Cluster, test: &str, flags: &[&str]) -> Self {
        let (namespace, args) = Self::prepare(cluster, test, flags);
        Self { namespace, controller: Controller::start_in(cluster, args) }
    }

    /// Makes the namespace, and returns its name and the controller's arguments.
    fn prepare(cluster: &Cluster, test: &str, flags: &[&str]) -> (String, Vec<String>) {
        let namespace = format!("{test}-{:05x}", SystemTime::UNIX_EPOCH.elapsed().unwrap().subsec_micros());
        cluster.apply(&object("Namespace", "", &namespace));
        for object in admin_account(&namespace, "installer") {
            cluster.apply(&object);
        }
        if flags.contains(&"--leader-elect") {
            lease_rights(&namespace).iter().for_each(|object| drop(cluster.apply(object)));
        }
        let served = format!("{namespace},{namespace}-inner");
        let own = ["--namespace", &served, "--system-namespace", &namespace, "--minimum-sync-period", "1s"];
        let args = own.iter().chain(flags).map(|flag| flag.to_string()).collect();
        (namespace, args)
    }

    pub fn object(&self, kind: &str, name: &str) -> Value {
        object(kind, &self.namespace, name)
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.get(&self.object(kind, name))
    }

    /// What a [`config_map`] holds.
    pub fn value(&self, name: &str) -> Option<String> {
        Some(self.find("ConfigMap", name)?["data"]["value"].as_str()?.to_owned())
    }

    #[track_caller]
    pub fn await_value(&self, name: &str, value: &str) {
        until(&format!("ConfigMap {name} to hold {value:?}"), || self.value(name).as_deref() == Some(value));
    }

    pub fn secret(&self, name: &str, entries: &[(&str, &str)]) -> Value {
        let data: serde_json::Map<_, _> = entries.iter().map(|(key, text)| (key.to_string(), json!(text))).collect();
        self.apply(&merged(self.object("Secret", name), json!({"stringData": data})))
    }

    /// Applies an App that syncs too rarely for a test to see it, unless `spec` says otherwise.
    #[track_caller]
    pub fn app(&self, name: &str, spec: Value) -> Value {
        let spec = merged(json!({"serviceAccountName": "installer", "syncPeriod": "1h"}), spec);
        self.apply(&merged(self.object("App", name), json!({"spec": spec})))
    }

    pub fn ref_name(&self) -> String {
        format!("{}.example.com", self.namespace)
    }

    pub fn package_manifest(&self, version: &str, template: Value) -> Value {
        let name = format!("{}.{}", self.ref_name(), version.replace('+', "-"));
        let spec = json!({"refName": self.ref_name(), "version": version, "template": {"spec": template}});
        merged(self.object("Package", &name), json!({"spec": spec}))
    }

    /// Applies a version of this tenant's one package.
    #[track_caller]
    pub fn package(&self, version: &str, template: Value) -> Value {
        self.apply(&self.package_manifest(version, template))
    }

    /// A version whose ConfigMap `release` holds its number.
    pub fn release(&self, version: &str) -> Value {
        self.package(version, inline(&stream(&[config_map("release", version)])))
    }

    /// Applies an install, named `web`, of this tenant's package.
    #[track_caller]
    pub fn install(&self, constraints: &str, spec: Value) -> Value {
        let package = json!({"refName": self.ref_name(), "versionSelection": {"constraints": constraints}});
        let spec = merged(json!({"serviceAccountName": "installer", "packageRef": package}), spec);
        self.apply(&merged(self.object("PackageInstall", "web"), json!({"spec": spec})))
    }

    /// Returns the live resource once `holds` is true of it.
    #[track_caller]
    pub fn wait(&self, resource: &Value, what: &str, mut holds: impl FnMut(&Value) -> bool) -> Value {
        let mut last = LastSeen(Value::Null);
        eventually(&format!("{} {what}", url_of(resource)), || {
            last.0 = self.get(resource)?;
            holds(&last.0).then(|| last.0.clone())
        })
    }

    #[track_caller]
    pub fn succeeded(&self, resource: &Value) -> Value {
        self.wait(resource, "to succeed", |live| phase(live) == "ReconcileSucceeded")
    }

    /// Waits for a failure whose one-line description has all of `parts`.
    #[track_caller]
    pub fn failed(&self, resource: &Value, parts: &[&str]) -> Value {
        self.wait(resource, &format!("to fail with {parts:?}"), |live| {
            phase(live).ends_with("Failed") && parts.iter().all(|part| description(live).contains(part))
        })
    }

    #[track_caller]
    pub fn running(&self, install: &Value, version: &str) -> Value {
        self.wait(install, &format!("to run {version}"), |live| {
            phase(live) == "ReconcileSucceeded" && live["status"]["runningVersion"] == version
        })
    }

    #[track_caller]
    pub fn gone(&self, resource: &Value) {
        let mut last = LastSeen(Value::Null);
        until(&format!("{} to go", url_of(resource)), || self.get(resource).map(|live| last.0 = live).is_none());
    }

    #[track_caller]
    pub fn remove(&self, resource: &Value) {
        self.delete(resource);
        self.gone(resource);
    }

    /// Waits for `count` more successful syncs of an App.
    #[track_caller]
    pub fn synced(&self, app: &Value, count: u64) {
        let before = successes(&self.succeeded(app));
        self.wait(app, "to sync again", |live| successes(live) >= before + count);
    }

    /// Waits until `Ready` has this reason, at the current generation, and a description with all of `parts`.
    #[track_caller]
    pub fn says(&self, resource: &Value, reason: &str, parts: &[&str]) -> Value {
        self.wait(resource, &format!("to say {reason} {parts:?}"), |live| {
            let has_reason = condition(live, "Ready").is_some_and(|ready| ready["reason"] == reason);
            !phase(live).is_empty() && has_reason && parts.iter().all(|part| description(live).contains(part))
        })
    }

    /// The AppRuns of an App, oldest first.
    pub fn runs(&self, app: &str) -> Vec<Value> {
        let namespace = &self.namespace;
        self.list(&format!(
            "/apis/davit.dev/v1alpha1/namespaces/{namespace}/appruns?fieldSelector=spec.appName%3D{app}"
        ))
    }

    /// Each run as `Trigger:Result`.
    pub fn history(&self, app: &str) -> Vec<String> {
        let line = |run: &Value| format!("{}:{}", run["spec"]["trigger"], run["status"]["result"]).replace('"', "");
        self.runs(app).iter().map(line).collect()
    }

    /// Has the API server, in a moment, refuse what meets a CEL `condition` here. Deleting the result ends that.
    pub fn refuse(&self, operation: &str, resource: &str, condition: &str) -> Value {
        let admission = |kind, spec| {
            let fields = json!({"apiVersion": "admissionregistration.k8s.io/v1", "spec": spec});
            self.apply(&merged(object(kind, "", &self.namespace), fields))
        };
        let rule =
            json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        let constraints = json!({"resourceRules": [rule], "namespaceSelector": here});
        let validation = json!({"expression": format!("!({condition})")});
        admission("ValidatingAdmissionPolicy", json!({"matchConstraints": constraints, "validations": [validation]}));
        let binding = json!({"policyName": self.namespace, "validationActions": ["Deny"]});
        admission("ValidatingAdmissionPolicyBinding", binding)
    }

    /// Applies a file under `examples/` to this namespace.
    pub fn apply_example(&self, path: &str) {
        let file = project_dir().join("examples").join(path);
        assert!(!self.kubectl(&["apply", "--namespace", &self.namespace, "-f", file.to_str().unwrap()]).is_empty());
    }

    /// The reason and message of each Event about a resource, oldest first.
    pub fn events(&self, resource: &Value) -> Vec<(String, String)> {
        let uid = resource["metadata"]["uid"].as_str().unwrap();
        let events = self
            .list(&format!("/api/v1/namespaces/{}/events?fieldSelector=involvedObject.uid%3D{uid}", self.namespace));
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        events.iter().map(|event| (text(&event["reason"]), text(&event["message"]))).collect()
    }

    /// The URLs that the account `installer` has written to.
    pub fn writes(&self) -> Vec<String> {
        let requests = self.audit(&format!(r#""username":"system:serviceaccount:{}:installer""#, self.namespace));
        let writes =
            requests.iter().filter(|request| !matches!(request["verb"].as_str(), Some("get" | "list" | "watch")));
        writes.map(|request| request["requestURI"].as_str().unwrap().to_owned()).collect()
    }
}

pub fn admin_account(namespace: &str, name: &str) -> [Value; 2] {
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    });
    [
        object("ServiceAccount", namespace, name),
        merged(object("ClusterRoleBinding", "", &format!("{namespace}-{name}")), binding),
    ]
}

/// What `config/` grants in `davit-system`, in another namespace.
fn lease_rights(namespace: &str) -> [Value; 2] {
    let copy = |kind, fields: &[&str]| {
        let original = cluster().get(&object(kind, "davit-system", "davit-leases")).unwrap();
        let fields: serde_json::Map<_, _> = fields.iter().map(|it| (it.to_string(), original[it].clone())).collect();
        merged(object(kind, namespace, "davit-leases"), fields.into())
    };
    [copy("Role", &["rules"]), copy("RoleBinding", &["roleRef", "subjects"])]
}

/// Prints a resource's status if the wait for it fails.
struct LastSeen(Value);

impl Drop for LastSeen {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("last seen, at generation {}: {:#}", self.0["metadata"]["generation"], self.0["status"]);
        }
    }
}
