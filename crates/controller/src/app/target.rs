//! Connects a run to the cluster that it deploys to.

use std::sync::Arc;

use davit_deploy::Target;

use super::run::Run;
use crate::clients::{Connection, Destination};
use crate::failure::Failure;
use crate::names::Key;

impl Run<'_> {
    /// Makes no request. The connection is kept, and with it the watches on the App's objects.
    pub async fn connect(&mut self) -> Result<Arc<Connection>, Failure> {
        let connection = self.context.clusters.get(self.destination()?, &self.inputs).await?;
        if self.memory.connection.as_ref().is_some_and(|before| !Arc::ptr_eq(before, &connection)) {
            self.memory.disconnect(self.key);
        }
        Ok(self.memory.connection.insert(connection).clone())
    }

    /// Empty for this cluster.
    pub fn cluster_name(&self) -> String {
        match self.destination() {
            Ok(Destination::Remote { secret, key, namespace }) => [secret, key, namespace].join("/"),
            _ => String::new(),
        }
    }

    /// Where the render in force is deployed, if the spec no longer says so.
    pub fn former_cluster(&self) -> Option<String> {
        let former = &self.status.render.as_ref().filter(|it| it.cluster != self.cluster_name())?.cluster;
        Some(match former.split_once('/') {
            Some((secret, _)) => format!("the cluster that Secret {secret:?} led to"),
            None => "the controller's own cluster".to_owned(),
        })
    }

    pub async fn target(&self, connection: &Connection, default_namespace: &str) -> Result<Target, Failure> {
        let (client, state_namespace) = match (self.destination()?, &connection.remote) {
            (Destination::Account(name), None) => {
                (self.context.accounts.client(Key::new(&self.key.namespace, name)).await?, self.key.namespace.clone())
            }
            (Destination::Remote { namespace, .. }, Some(client)) => {
                (client.clone(), if namespace.is_empty() { client.default_namespace() } else { namespace }.to_owned())
            }
            _ => return Err(Failure::internal("the connection is not to the cluster in the spec")),
        };
        Ok(Target {
            cluster: connection.cluster.clone(),
            client,
            app: self.key.app_id(),
            default_namespace: if default_namespace.is_empty() { &state_namespace } else { default_namespace }
                .to_owned(),
            state_namespace,
            known: self.footprint(),
        })
    }
}
