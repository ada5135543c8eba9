//! Connects a run to the cluster that it deploys to, unless the App's objects are in another.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_deploy::Target;
use davit_model::destination::{self, LEAVE_ANNOTATION};
use kube::ResourceExt;

use super::run::Run;
use crate::clients::{Connection, Destination};
use crate::failure::Failure;
use crate::names::Key;
use crate::status::Notice;

impl Run<'_> {
    /// The connection is kept, and with it the watches on the App's objects.
    pub async fn connect(&mut self) -> Result<Arc<Connection>, Failure> {
        let connection = self.context.clusters.get(self.destination()?, &self.inputs).await?;
        if self.memory.connection.as_ref().is_some_and(|before| !Arc::ptr_eq(before, &connection)) {
            self.memory.disconnect(self.key);
        }
        self.refuse_another_cluster(&connection).await?;
        self.record_destination(&connection)?;
        Ok(self.memory.connection.insert(connection).clone())
    }

    /// An App that has deployed nothing may still go anywhere.
    pub fn record_destination(&mut self, connection: &Connection) -> Result<(), Failure> {
        self.status.destination = self.footprint().and(Some(self.reached(connection)?));
        Ok(())
    }

    fn reached(&self, connection: &Connection) -> Result<davit_api::Destination, Failure> {
        let (Destination::Remote { secret, namespace, .. }, Some(client)) = (self.destination()?, &connection.remote)
        else {
            return Ok(davit_api::Destination::default());
        };
        let namespace = if namespace.is_empty() { client.default_namespace() } else { namespace }.to_owned();
        Ok(davit_api::Destination { secret: secret.to_owned(), address: connection.address.clone(), namespace })
    }

    async fn refuse_another_cluster(&mut self, connection: &Connection) -> Result<(), Failure> {
        let kubeconfig_key = if let Destination::Remote { key, .. } = self.destination()? { key } else { "" };
        let Some(former) = destination::former(&self.status, &self.reached(connection)?, kubeconfig_key) else {
            return Ok(());
        };
        // The new address may not answer.
        self.turn = None;
        if self.finds_own_state(connection, &former).await? {
            return Ok(());
        }
        let (place, name) = (destination::describe(&former), destination::name(&former));
        let refusal = format!("The objects are in {place}, and the App now points at another cluster");
        if self.app.metadata.deletion_timestamp.is_some() {
            return Err(Failure::new("ClusterChanged", refusal));
        }
        let install = self.context.installs.get(self.key);
        let leaves = |all: &BTreeMap<String, String>| all.get(LEAVE_ANNOTATION).is_some_and(|value| value == name);
        if !leaves(self.app.annotations()) && !install.is_some_and(|install| leaves(install.annotations())) {
            // An edit to the install wakes a blocked App.
            self.memory.is_blocked = true;
            let way_out = format!(
                "point it back and delete it, or to leave them there add the annotation {LEAVE_ANNOTATION}={name}"
            );
            return Err(Failure::new("ClusterChanged", format!("{refusal}; {way_out}")));
        }
        self.announce(Notice::warning("ClusterChanged", &format!("The objects in {place} are left there")));
        let status = &mut self.status;
        (status.render, status.last_good_render, status.rollback, status.run.deploy) = (None, None, None, None);
        status.package_version.clear();
        self.drop_plan();
        Ok(())
    }

    /// Whether the App's state is there, which shows that the new address leads to the same cluster.
    async fn finds_own_state(&self, connection: &Connection, former: &davit_api::Destination) -> Result<bool, Failure> {
        let Some(known) = self.footprint() else { return Ok(true) };
        let target = self.target(connection, "").await?;
        let former = if former.secret.is_empty() { &self.key.namespace } else { &former.namespace };
        for namespace in [&target.state_namespace, former].into_iter().filter(|it| !it.is_empty()) {
            let found = davit_deploy::stored_footprint(Target { state_namespace: namespace.clone(), ..target.clone() });
            if found.await.is_ok_and(|found| found.is_some_and(|found| found.label_value == known.label_value)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub async fn target(&self, connection: &Connection, default_namespace: &str) -> Result<Target, Failure> {
        let (client, state_namespace) = match (self.destination()?, &connection.remote) {
            (Destination::Account(name), None) => {
                (self.context.accounts.client(Key::new(&self.key.namespace, name)).await?, self.key.namespace.clone())
            }
            (Destination::Remote { namespace, .. }, Some(remote)) => {
                let client = remote.client_for_run();
                let namespace = if namespace.is_empty() { client.default_namespace() } else { namespace }.to_owned();
                (client, namespace)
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
