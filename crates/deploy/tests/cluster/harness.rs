//! Gives each test a namespace, an App, and a record of the requests made for it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use davit_deploy::{AppId, Cluster, Error, Footprint, Mode, Options, Outcome, Plan, Progress, Scope, Target};
use http::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore, watch};

pub const APP_LABEL: &str = "kapp.k14s.io/app";

pub async fn client(user: Option<&str>) -> kube::Client {
    let directory =
        std::env::var("DAVIT_TEST_CLUSTER").expect("no cluster: mark the test #[ignore], and run hack/test");
    let kubeconfig = Kubeconfig::read_from(format!("{directory}/admin.kubeconfig")).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
    config.auth_info.impersonate = user.map(Into::into);
    config.default_retry = false;
    config.try_into().unwrap()
}

/// Sees every request of the engine, and can hold one up.
#[derive(Default)]
pub struct Wire {
    requests: Mutex<Vec<String>>,
    /// Counts down with each write; the one that reaches zero is carried out, and `cut` comes before its answer.
    pub cut_after: AtomicUsize,
    pub cut: Notify,
    /// That write is carried out only some time after `cut`, as by a slow proxy.
    pub lands_late: AtomicBool,
    /// Watches that start from now on lag for ever behind their list.
    pub watches_lag: AtomicBool,
}

impl Wire {
    fn tap(self: &Arc<Self>, inner: kube::Client) -> kube::Client {
        let wire = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let (wire, inner) = (wire.clone(), inner.clone());
            async move {
                if !request.uri().query().is_some_and(|query| query.contains("watch=true")) {
                    wire.requests.lock().unwrap().push(format!("{} {}", request.method(), request.uri().path()));
                } else if wire.watches_lag.load(Ordering::SeqCst) {
                    std::future::pending::<()>().await;
                }
                let count_down =
                    || wire.cut_after.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |n| n.checked_sub(1));
                let last = request.method() != "GET" && count_down() == Ok(1);
                if last && wire.lands_late.load(Ordering::SeqCst) {
                    wire.cut.notify_one();
                    let forward = async move {
                        tokio::time::sleep(Duration::from_millis(300)).await;
                        inner.send(request).await
                    };
                    return tokio::spawn(forward).await.unwrap();
                }
                let response = inner.send(request).await;
                if last {
                    wire.cut.notify_one();
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                response
            }
        });
        kube::Client::new(service, "default")
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    pub fn take_writes(&self) -> Vec<String> {
        self.take().into_iter().filter(|request| !request.starts_with("GET")).collect()
    }
}

#[derive(Clone)]
pub struct Lab {
    /// The test's namespace, and its prefix for cluster-wide names.
    pub ns: String,
    pub admin: kube::Client,
    pub wire: Arc<Wire>,
    pub target: Target,
    pub slots: Arc<Semaphore>,
    pub progress: watch::Sender<Progress>,
    pub options: Options,
    changes: Arc<AtomicUsize>,
    known: Arc<Mutex<Option<Footprint>>>,
    observer: kube::Client,
}

impl Lab {
    pub async fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let time = jiff::Timestamp::now().as_millisecond();
        let ns = format!("deploy-{time:x}-{}", COUNT.fetch_add(1, Ordering::SeqCst));
        let (admin, wire) = (client(None).await, Arc::<Wire>::default());
        let observer = wire.tap(admin.clone());
        let target = Target {
            cluster: Cluster::new(observer.clone(), |_| {}),
            client: observer.clone(),
            app: AppId { namespace: ns.clone(), name: "web".into() },
            state_namespace: ns.clone(),
            default_namespace: ns.clone(),
            known: None,
        };
        let (slots, progress) = (Arc::new(Semaphore::new(8)), watch::Sender::default());
        let (options, changes, known) = Default::default();
        let mut lab = Self { ns, admin, wire, target, slots, progress, options, changes, known, observer };
        lab.restart();
        lab.create("test", &format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}", lab.ns)).await;
        // Otherwise they could appear between two lists that a test compares.
        for (plural, name) in [("configmaps", "kube-root-ca.crt"), ("serviceaccounts", "default")] {
            eventually("what Kubernetes adds to a namespace", async || lab.has(plural, name).await).await;
        }
        lab
    }

    /// As if the controller had started again: only the cluster and the App's status remember anything.
    pub fn restart(&mut self) {
        let changes = self.changes.clone();
        self.target.cluster = Cluster::new(self.observer.clone(), move |_| _ = changes.fetch_add(1, Ordering::SeqCst));
    }

    /// Another App of the same controller.
    pub fn app(&self, name: &str) -> Self {
        let mut other = Self { known: Arc::default(), progress: watch::Sender::default(), ..self.clone() };
        other.target.app.name = name.into();
        other
    }

    pub fn with(&self, raw: &[&str]) -> Self {
        Self { options: Options::from_raw(Scope::Deploy, raw).unwrap(), ..self.clone() }
    }

    /// Deploys as a user who has only `rules`, and only in the test's namespace. With `observing`, so does the observer.
    pub async fn restrict(&mut self, rules: &str, observing: bool) {
        let rbac = format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: tenant}}, rules: {rules}}}\n---\n\
             {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: tenant}},
               roleRef: {{kind: Role, name: tenant}}, subjects: [{{kind: User, name: $NS}}]}}"
        );
        self.create("test", &rbac).await;
        let user = client(Some(&self.ns)).await;
        let probe = async || send(&user, "GET", &self.path("configmaps", "none"), &Value::Null).await.0 == 404;
        eventually("the role to take effect", probe).await;
        self.target.client = self.wire.tap(user);
        if observing {
            self.observer = self.target.client.clone();
            self.restart();
        }
    }

    /// `$NS` stands for the test's namespace.
    pub fn documents(&self, yaml: &str) -> Vec<Value> {
        let documents = davit_yaml::parse(yaml.replace("$NS", &self.ns).as_bytes(), &Default::default()).unwrap();
        documents.iter().map(|document| document.to_json().unwrap()).collect()
    }

    pub fn target(&self) -> Target {
        Target { known: self.known.lock().unwrap().clone(), ..self.target.clone() }
    }

    pub async fn plan(&self, yaml: &str, mode: Mode) -> Result<Plan, Error> {
        davit_deploy::plan(&self.target(), self.documents(yaml), &self.options, mode).await
    }

    pub async fn execute(&self, plan: Plan) -> Result<Outcome, Error> {
        *self.known.lock().unwrap() = Some(plan.footprint().clone());
        self.progress.send_replace(Progress::default());
        let outcome = plan.execute(self.slots.clone(), self.progress.clone()).await?;
        *self.known.lock().unwrap() = Some(outcome.footprint.clone());
        Ok(outcome)
    }

    pub async fn try_sync(&self, yaml: &str) -> Result<Outcome, Error> {
        self.execute(self.plan(yaml, Mode::Sync).await?).await
    }

    pub async fn sync(&self, yaml: &str) -> Outcome {
        self.try_sync(yaml).await.unwrap_or_else(|error| panic!("{error}\n{}", self.progress.borrow().log))
    }

    /// The first line of the error.
    pub async fn refusal(&self, yaml: &str) -> String {
        self.try_sync(yaml)
            .await
            .expect_err("the deploy should fail")
            .to_string()
            .lines()
            .next()
            .unwrap()
            .replace(&self.ns, "$NS")
    }

    pub fn spawn_sync(&self, yaml: &str) -> tokio::task::JoinHandle<Result<Outcome, Error>> {
        let (lab, yaml) = (self.clone(), yaml.to_owned());
        tokio::spawn(async move { lab.try_sync(&yaml).await })
    }

    /// Returns the drift that was found, as text.
    pub async fn repair(&self, yaml: &str) -> Vec<String> {
        let plan = self.plan(yaml, Mode::Repair).await.unwrap();
        let drift = plan.drift().iter().map(|drift| drift.to_string().replace(&self.ns, "$NS")).collect();
        self.execute(plan).await.unwrap();
        drift
    }

    /// Neither a sync nor a sync after a restart writes anything.
    pub async fn assert_idle(&mut self, yaml: &str) {
        self.wire.take();
        self.sync(yaml).await;
        self.restart();
        self.sync(yaml).await;
        assert_eq!(self.wire.take_writes(), [""; 0]);
    }

    pub async fn try_delete(&self, raw: &[&str]) -> Result<Outcome, Error> {
        let options = Options::from_raw(Scope::Delete, raw).unwrap();
        self.progress.send_replace(Progress::default());
        davit_deploy::delete(&self.target(), &options, self.slots.clone(), self.progress.clone()).await
    }

    pub async fn delete(&self) -> Outcome {
        self.try_delete(&["--wait-timeout=90s"]).await.unwrap()
    }

    pub fn is_settled(&self) -> bool {
        self.target.cluster.is_settled(&self.target.app)
    }

    /// How often `on_change` has been called.
    pub fn changes(&self) -> usize {
        self.changes.load(Ordering::SeqCst)
    }

    pub async fn await_waiting(&self, text: &str) {
        let said = async || self.progress.borrow().waiting.as_ref().is_some_and(|line| line.contains(text));
        eventually(text, said).await;
    }

    /// Kinds of the test's own CRD are `widgets`.
    pub fn path(&self, plural: &str, name: &str) -> String {
        let own = format!("apis/{}.example.com/v1", self.ns);
        let (root, namespaced) = match plural {
            "deployments" | "statefulsets" | "daemonsets" | "replicasets" => ("apis/apps/v1", true),
            "jobs" | "cronjobs" => ("apis/batch/v1", true),
            "roles" | "rolebindings" => ("apis/rbac.authorization.k8s.io/v1", true),
            "clusterroles" => ("apis/rbac.authorization.k8s.io/v1", false),
            "customresourcedefinitions" => ("apis/apiextensions.k8s.io/v1", false),
            "validatingwebhookconfigurations" => ("apis/admissionregistration.k8s.io/v1", false),
            "apiservices" => ("apis/apiregistration.k8s.io/v1", false),
            "networkpolicies" => ("apis/networking.k8s.io/v1", true),
            "widgets" => (own.as_str(), true),
            _ => ("api/v1", plural != "namespaces"),
        };
        let scope = if namespaced { format!("/namespaces/{}", self.ns) } else { String::new() };
        format!("/{root}{scope}/{plural}/{}", name.replace("$NS", &self.ns)).trim_end_matches('/').into()
    }

    /// Null if there is no such object.
    pub async fn get(&self, plural: &str, name: &str) -> Value {
        match send(&self.admin, "GET", &self.path(plural, name), &Value::Null).await {
            (404, _) => Value::Null,
            (200, object) => object,
            other => panic!("{other:?}"),
        }
    }

    pub async fn has(&self, plural: &str, name: &str) -> bool {
        !self.get(plural, name).await.is_null()
    }

    /// The names in the namespace, less what Kubernetes puts in every one.
    pub async fn names(&self, plural: &str) -> Vec<String> {
        let list = self.get(plural, "").await;
        let names = list["items"].as_array().unwrap().iter().map(|item| item["metadata"]["name"].as_str().unwrap());
        names.filter(|name| *name != "kube-root-ca.crt").map(Into::into).collect()
    }

    pub async fn create(&self, manager: &str, yaml: &str) {
        for object in self.documents(yaml).into_iter().filter(|object| !object.is_null()) {
            let plural = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
            let (code, reply) =
                send(&self.admin, "POST", &format!("{}?fieldManager={manager}", self.path(&plural, "")), &object).await;
            assert_eq!(code, 201, "{reply}");
        }
    }

    /// A merge patch, or with a list a JSON patch, by the field manager `someone`.
    pub async fn patch(&self, plural: &str, name: &str, patch: Value) {
        self.patch_as("someone", plural, name, patch).await;
    }

    pub async fn patch_as(&self, manager: &str, plural: &str, name: &str, patch: Value) {
        let (code, reply) =
            send(&self.admin, "PATCH", &format!("{}?fieldManager={manager}", self.path(plural, name)), &patch).await;
        assert_eq!(code, 200, "{reply}");
    }

    pub async fn remove(&self, plural: &str, name: &str) {
        let (code, reply) =
            send(&self.admin, "DELETE", &self.path(plural, name), &json!({"propagationPolicy": "Background"})).await;
        assert!(code < 300, "{reply}");
    }

    /// Plays the kubelet for the first `count` Pods, once there are that many.
    pub async fn set_pods(&self, count: usize, status: Value) {
        eventually("Pods", async || self.names("pods").await.len() >= count).await;
        for name in &self.names("pods").await[..count] {
            self.patch("pods", &format!("{name}/status"), json!({"status": status})).await;
        }
    }

    pub async fn start_pods(&self, count: usize) {
        let conditions = ["PodScheduled", "Initialized", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
        self.set_pods(count, json!({"phase": "Running", "conditions": conditions, "containerStatuses": null})).await;
    }
}

pub async fn send(client: &kube::Client, method: &str, path: &str, body: &Value) -> (u16, Value) {
    let media = match method {
        "PATCH" if body.is_array() => "application/json-patch+json",
        "PATCH" => "application/merge-patch+json",
        _ => "application/json",
    };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = Request::builder().method(method).uri(path).header("content-type", media).body(body.into());
    let (head, body) = client.send(request.unwrap()).await.unwrap().into_parts();
    (head.status.as_u16(), serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default())
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = std::time::Instant::now();
    while !holds().await {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Long enough for a watch to deliver what has already happened.
pub async fn let_watches_catch_up() {
    tokio::time::sleep(Duration::from_millis(700)).await;
}

/// Each annotation is `name: value`, without the `kapp.k14s.io/` in front.
pub fn metadata(name: &str, annotations: &[&str]) -> String {
    let annotations: Vec<_> = annotations.iter().map(|annotation| format!("kapp.k14s.io/{annotation}")).collect();
    format!("{{name: {name}, annotations: {{{}}}}}", annotations.join(", "))
}

pub fn object(api_version: &str, kind: &str, name: &str, annotations: &[&str], rest: &str) -> String {
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {}, {rest}}}\n", metadata(name, annotations))
}

pub fn cm(name: &str, value: &str, annotations: &[&str]) -> String {
    object("v1", "ConfigMap", name, annotations, &format!("data: {{key: '{value}'}}"))
}

/// `spec` and `container` are further fields of each, with a comma after them.
pub fn deployment(annotations: &[&str], spec: &str, container: &str) -> String {
    let spec = format!(
        "spec: {{{spec} selector: {{matchLabels: {{app: web}}}}, template: {{metadata: {{labels: {{app: web}}}},
           spec: {{containers: [{{{container} name: web, image: 'web:1'}}]}}}}}}"
    );
    object("apps/v1", "Deployment", "web", annotations, &spec)
}

pub fn job(annotations: &[&str], spec: &str, image: &str) -> String {
    let spec = format!(
        "spec: {{{spec} template: {{spec: {{restartPolicy: Never, containers: [{{name: job, image: '{image}'}}]}}}}}}"
    );
    object("batch/v1", "Job", "task", annotations, &spec)
}

pub fn service(annotations: &[&str], spec: &str) -> String {
    object(
        "v1",
        "Service",
        "web",
        annotations,
        &format!("spec: {{{spec} selector: {{app: web}}, ports: [{{port: 80}}]}}"),
    )
}

pub const CRD_NAME: &str = "widgets.$NS.example.com";

pub fn crd_with(version: &str, spec_schema: &str) -> String {
    let spec = format!(
        "spec: {{group: $NS.example.com, scope: Namespaced, names: {{kind: Widget, plural: widgets}},
           versions: [{{name: {version}, served: true, storage: true, subresources: {{status: {{}}}},
             schema: {{openAPIV3Schema: {{type: object, properties: {{
               spec: {spec_schema}, status: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}}}}]}},
         status: {{acceptedNames: {{kind: '', plural: ''}}, conditions: [], storedVersions: []}}"
    );
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", CRD_NAME, &[], &spec)
}

pub fn crd() -> String {
    crd_with("v1", "{type: object, x-kubernetes-preserve-unknown-fields: true}")
}

pub fn widget(name: &str, annotations: &[&str], spec: &str) -> String {
    object("$NS.example.com/v1", "Widget", name, annotations, &format!("spec: {{{spec}}}"))
}

pub fn config(rules: &str) -> String {
    format!("---\napiVersion: kapp.k14s.io/v1alpha1\nkind: Config\n{rules}\n")
}

pub fn names_of(objects: &[davit_deploy::ObjectRef]) -> Vec<&str> {
    objects.iter().map(|object| object.name.as_str()).collect()
}
