//! A connection to a cluster, as the user.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use davit_pipeline::Settings;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{ListParams, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::error::{Attempt, Error, Result, Tolerate};

/// Differs from the controller's, whose fields a deploy treats as its own.
pub(crate) const FIELD_MANAGER: &str = "davit-cli";
const PAGE: u32 = 500;

/// kubectl's ways of choosing a cluster, and where davit is in it.
#[derive(Clone, Debug)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub system_namespace: String,
    /// Default: the controller's.
    pub global_namespace: Option<String>,
    pub parse_flags: FlagParser,
    /// Gives the user's own registry logins, for listing a chart's versions.
    pub logins: fn() -> davit_fetch::Logins,
}

/// Gives the settings of a controller that is started with these arguments and environment variables.
pub type FlagParser = fn(&[String], &BTreeMap<String, String>) -> Option<Settings>;

#[derive(Clone)]
pub struct Session {
    pub namespace: String,
    /// The API server's URL.
    pub server: String,
    pub(crate) client: Client,
    pub(crate) cluster: davit_deploy::Cluster,
    pub(crate) connection: Connection,
    pub(crate) setup: OnceCell<Setup>,
}

#[derive(Clone)]
pub(crate) struct Setup {
    pub settings: Settings,
    /// Whether the settings come from the controller's Deployment. If not, they are the defaults.
    pub is_known: bool,
}

pub(crate) trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}

impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned> Kind for K {}

/// Whether `name` is a DNS subdomain. The client puts names into URLs unescaped.
pub fn is_name(name: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label = |part: &str| {
        part.starts_with(is_edge) && part.ends_with(is_edge) && part.chars().all(|c| is_edge(c) || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

pub(crate) fn checked(name: &str) -> Result<&str> {
    is_name(name).then_some(name).ok_or_else(|| Error::new(format!("{name:?} is not a valid name")))
}

pub(crate) fn client(mut config: Config) -> Result<Client> {
    // kube would retry a 503 for minutes.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    config.read_timeout = Some(Duration::from_secs(65));
    Client::try_from(config).to("use the kubeconfig")
}

/// Every page of a list.
pub(crate) async fn list_all<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    mut params: ListParams,
) -> kube::Result<Vec<K>> {
    let mut items = Vec::new();
    params.limit = Some(PAGE);
    loop {
        let page = api.list(&params).await?;
        items.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(items);
        }
    }
}

pub(crate) fn patch_params(dry_run: bool) -> PatchParams {
    PatchParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

impl Session {
    /// Makes no request.
    pub async fn connect(mut connection: Connection) -> Result<Self> {
        let may_be_in_cluster =
            connection.kubeconfig.is_none() && connection.context.is_none() && std::env::var_os("KUBECONFIG").is_none();
        let from_file = async {
            let file = connection.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
            let context = connection.context.clone().or_else(|| file.current_context.clone());
            let options = KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
            Config::from_custom_kubeconfig(file, &options).await.inspect(|_| connection.context = context)
        };
        let config = match from_file.await {
            Err(error) if may_be_in_cluster => Config::incluster().map_err(|_| error),
            other => other,
        };
        let config = config.map_err(|error| {
            // Later lines can quote the file.
            let cause = error.to_string().lines().next().unwrap_or_default().to_owned();
            Error::new(format!("no cluster to talk to: {cause}; check KUBECONFIG, --kubeconfig and --context"))
        })?;
        let namespace = checked(connection.namespace.as_ref().unwrap_or(&config.default_namespace))?.to_owned();
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = client(config)?;
        let cluster = davit_deploy::Cluster::new(client.clone(), |_| {});
        Ok(Self { namespace, server, client, cluster, connection, setup: OnceCell::new() })
    }

    /// The name of the kubeconfig's context that it connected by.
    pub fn context(&self) -> Option<String> {
        self.connection.context.clone()
    }

    /// Reads the kubeconfig again, for new credentials. It keeps its context, so it follows no switch of clusters.
    pub async fn renewed(&self) -> Result<Self> {
        Self::connect(Connection { namespace: Some(self.namespace.clone()), ..self.connection.clone() }).await
    }

    /// The user's own registry logins.
    pub fn logins(&self) -> davit_fetch::Logins {
        (self.connection.logins)()
    }

    /// The same connection, for another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    pub(crate) fn api<K: Kind>(&self, namespace: &str) -> Result<Api<K>> {
        Ok(Api::namespaced(self.client.clone(), checked(namespace)?))
    }

    pub(crate) async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>> {
        let found = self.api(namespace)?.get(checked(name)?).await;
        found.to(format!("read {} {namespace}/{name}", K::kind(&()))).unless(&[404])
    }

    /// In all namespaces, if none is given.
    pub(crate) async fn list<K: Kind>(&self, namespace: Option<&str>, params: ListParams) -> Result<Vec<K>> {
        let api = namespace.map_or_else(|| Ok(Api::all(self.client.clone())), |namespace| self.api(namespace))?;
        list_all(&api, params).await.to(format!("list {}", K::plural(&())))
    }

    pub(crate) async fn merge<K: Kind>(&self, namespace: &str, name: &str, patch: &Value, dry_run: bool) -> Result<K> {
        let patched = self.api(namespace)?.patch(checked(name)?, &patch_params(dry_run), &Patch::Merge(patch)).await;
        patched.to(format!("change {} {namespace}/{name}", K::kind(&())))
    }
}
