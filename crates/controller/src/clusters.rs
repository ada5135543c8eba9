//! The cluster that an App deploys to: this one, or another by kubeconfig.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use davit_api::Inputs;
use davit_deploy::{AppId, Cluster};
use davit_model::Failure;
use davit_model::destination::Access;
use davit_model::digest::digest;
use davit_model::schedule::Cause;
use davit_pipeline::kubeconfig;
use davit_runtime::{Egress, Key, Queue, connect, lock};
use kube::Client;
use tokio::sync::Semaphore;

/// For each namespace, and well under a client's own limit, so that a slow webhook in one holds up no other.
const WRITES_IN_FLIGHT: usize = 16;

pub(crate) struct Connection {
    pub cluster: Cluster,
    write_slots: Mutex<HashMap<String, Weak<Semaphore>>>,
    /// The controller's own cluster has none.
    pub remote: Option<RemoteUser>,
    /// Stands for its API server. Empty for the controller's own cluster.
    pub address: String,
}

/// Acts as a kubeconfig's user. A tenant chose the server, so its client is only ever handed out with a budget.
pub(crate) struct RemoteUser(Client);

impl RemoteUser {
    pub fn default_namespace(&self) -> &str {
        self.0.default_namespace()
    }

    pub fn client_for_run(&self) -> Client {
        davit_deploy::limited_for_run(self.0.clone())
    }
}

impl Connection {
    pub fn write_slots(&self, namespace: &str) -> Arc<Semaphore> {
        let mut all = lock(&self.write_slots);
        if all.len() == all.capacity() {
            all.retain(|_, slots| slots.strong_count() > 0);
        }
        all.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let slots = Arc::new(Semaphore::new(WRITES_IN_FLIGHT));
            all.insert(namespace.to_owned(), Arc::downgrade(&slots));
            slots
        })
    }
}

pub(crate) struct Clusters {
    local: Arc<Connection>,
    /// By digest of the kubeconfig. A connection and its watches end with the last App that uses it.
    remote: Mutex<HashMap<String, Weak<Connection>>>,
    apps: Queue,
    egress: Arc<Egress>,
    allow_link_local: bool,
}

fn connection(observer: Client, remote: Option<RemoteUser>, address: String, apps: Queue) -> Arc<Connection> {
    let waker = |cause| {
        let apps = apps.clone();
        move |app: &AppId| apps.wake(&Key::new(&app.namespace, &app.name), cause)
    };
    let cluster = match remote {
        Some(_) => Cluster::remote(observer, waker(Cause::Drift)),
        None => Cluster::new(observer, waker(Cause::Drift)),
    };
    cluster.on_resync(waker(Cause::Resync));
    Arc::new(Connection { cluster, write_slots: Mutex::default(), remote, address })
}

impl Clusters {
    pub fn new(client: Client, apps: Queue, egress: Arc<Egress>, allow_link_local: bool) -> Self {
        Self {
            local: connection(client, None, String::new(), apps.clone()),
            remote: Mutex::default(),
            apps,
            egress,
            allow_link_local,
        }
    }

    /// Makes no request. `inputs` must hold the kubeconfig Secret.
    pub async fn get(&self, access: Access<'_>, inputs: &Inputs) -> Result<Arc<Connection>, Failure> {
        let Access::Kubeconfig { secret, key, .. } = access else { return Ok(self.local.clone()) };
        let text = kubeconfig::text(inputs, secret, key)?;
        let id = digest(&text);
        if let Some(known) = lock(&self.remote).get(&id).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let unusable = |problem: &str| kubeconfig::unusable(secret, problem);
        let config = kubeconfig::restricted(&text).await.map_err(|problem| unusable(&problem))?;
        for url in [&config.cluster_url].into_iter().chain(&config.proxy_url).filter(|_| !self.allow_link_local) {
            if davit_fetch::leads_to_link_local(&url.to_string()).await {
                return Err(unusable("leads to a link-local address, which is not allowed"));
            }
        }
        let address = kubeconfig::address(&config);
        let client = connect(config, self.egress.clone())
            .map_err(|_| unusable("has a certificate, key, token or proxy that cannot be used"))?;
        let mut remote = lock(&self.remote);
        remote.retain(|_, connection| connection.strong_count() > 0);
        let made = remote.get(&id).and_then(Weak::upgrade);
        let made =
            made.unwrap_or_else(|| connection(client.clone(), Some(RemoteUser(client)), address, self.apps.clone()));
        remote.insert(id, Arc::downgrade(&made));
        Ok(made)
    }
}

pub(crate) fn app_id(key: &Key) -> AppId {
    AppId { namespace: key.namespace.clone(), name: key.name.clone() }
}
