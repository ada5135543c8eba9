//! Connects a run to the cluster that it deploys to, unless the App's objects are in another.

use std::collections::BTreeMap;

use davit_api::Destination;
use davit_deploy::Target;
use davit_model::destination::{self, Access, LEAVE_ANNOTATION};
use davit_model::{Failure, Reason};
use davit_runtime::{Event, Key};
use kube::ResourceExt;

use super::report;
use super::run::Run;
use crate::clusters::{Connection, app_id};

fn access<'a>(run: &'a Run<'_>) -> Result<Access<'a>, Failure> {
    Access::of(&run.app.spec.service_account_name, run.app.spec.cluster.as_ref())
}

/// The connection is kept, and with it the watches on the App's objects. Says whether the App gave up its objects in
/// another cluster.
pub(super) async fn connect(run: &mut Run<'_>) -> Result<bool, Failure> {
    let connection = run.context.clusters.get(access(run)?, &run.inputs).await?;
    if run.memory.connection.as_ref().is_some_and(|before| !std::sync::Arc::ptr_eq(before, &connection)) {
        run.memory.disconnect(run.key);
    }
    let kubeconfig_key = if let Access::Kubeconfig { key, .. } = access(run)? { key } else { "" };
    let mut has_left = false;
    if let Some(former) = destination::former(&run.status, &reached(run, &connection)?, kubeconfig_key) {
        // The new address may not answer.
        run.permit = None;
        has_left = !finds_own_state(run, &connection, &former).await?;
        if has_left {
            leave(run, &former)?;
        }
    }
    record(run, &connection)?;
    run.memory.connection = Some(connection);
    Ok(has_left)
}

/// An App that has deployed nothing may still go anywhere.
pub(super) fn record(run: &mut Run<'_>, connection: &Connection) -> Result<(), Failure> {
    run.status.destination = run.footprint().and(Some(reached(run, connection)?));
    Ok(())
}

fn reached(run: &Run<'_>, connection: &Connection) -> Result<Destination, Failure> {
    let (Access::Kubeconfig { secret, namespace, .. }, Some(remote)) = (access(run)?, &connection.remote) else {
        return Ok(Destination::default());
    };
    let namespace = if namespace.is_empty() { remote.default_namespace() } else { namespace }.to_owned();
    Ok(Destination { secret: secret.to_owned(), address: connection.address.clone(), namespace })
}

/// Whether the App's state is there, which shows that the new address leads to the same cluster.
async fn finds_own_state(run: &Run<'_>, connection: &Connection, former: &Destination) -> Result<bool, Failure> {
    let Some(known) = run.footprint() else { return Ok(true) };
    let target = target(run, connection, "").await?;
    let former = if former.secret.is_empty() { &run.key.namespace } else { &former.namespace };
    for namespace in [&target.state_namespace, former].into_iter().filter(|it| !it.is_empty()) {
        let found = davit_deploy::stored_footprint(Target { state_namespace: namespace.clone(), ..target.clone() });
        if found.await.is_ok_and(|found| found.is_some_and(|found| found.label_value == known.label_value)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fails unless an annotation says to.
fn leave(run: &mut Run<'_>, former: &Destination) -> Result<(), Failure> {
    let (place, name) = (destination::describe(former), destination::name(former));
    let refusal = format!("The objects are in {place}, and the App now points at another cluster");
    if run.app.metadata.deletion_timestamp.is_some() {
        return Err(Failure::new(Reason::ClusterChanged, refusal));
    }
    let leaves = |all: &BTreeMap<String, String>| all.get(LEAVE_ANNOTATION).is_some_and(|value| value == name);
    if !leaves(run.app.annotations()) && !run.context.installs.get(run.key).is_some_and(|it| leaves(it.annotations())) {
        // An edit to the install wakes a blocked App.
        run.memory.observed.is_blocked = true;
        let way_out = "point it back and delete it, or to leave them there add the annotation";
        return Err(Failure::new(Reason::ClusterChanged, format!("{refusal}; {way_out} {LEAVE_ANNOTATION}={name}")));
    }
    report::announce(run, Event::warning("ClusterChanged", &format!("The objects in {place} are left there")));
    (run.status.run.deploy, run.status.package_version) = (None, String::new());
    Ok(())
}

pub(super) async fn target(run: &Run<'_>, connection: &Connection, default_namespace: &str) -> Result<Target, Failure> {
    let (client, state_namespace) = match (access(run)?, &connection.remote) {
        (Access::Account(name), None)
            if run.app.metadata.deletion_timestamp.is_some() && run.context.held.keeps(run.key, name) =>
        {
            (run.context.accounts.departing(Key::new(&run.key.namespace, name)).await?, run.key.namespace.clone())
        }
        (Access::Account(name), None) => {
            (run.context.accounts.client(Key::new(&run.key.namespace, name)).await?, run.key.namespace.clone())
        }
        (Access::Kubeconfig { .. }, Some(remote)) => (remote.client_for_run(), reached(run, connection)?.namespace),
        _ => return Err(Failure::internal("the connection is not to the cluster in the spec")),
    };
    Ok(Target {
        cluster: connection.cluster.clone(),
        client,
        app: app_id(run.key),
        default_namespace: if default_namespace.is_empty() { &state_namespace } else { default_namespace }.to_owned(),
        state_namespace,
        known: run.footprint(),
    })
}
