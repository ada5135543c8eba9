//! Starts the controller's parts in order, and stops them.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use davit_model::Failure;
use davit_runtime::{Accounts, Egress, Election, Queue, connect};
use tokio::net::TcpListener;

use crate::config::{self, Reloader};
use crate::context::{Config, Context, Queues};
use crate::metrics::Metrics;
use crate::server::{self, Readiness};
use crate::stores::stores;
use crate::{Settings, app, install, install_set, notify, predecessor, repository, runs, uninstall, watches};

/// How long a leader that is told to stop waits for its last writes to be answered.
const DRAIN: Duration = Duration::from_millis(800);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot find a cluster; set KUBECONFIG or run in a Pod: {0}")]
    NoCluster(String),
    #[error("{0}")]
    Settings(String),
    #[error("stopped, as this process no longer holds its Lease")]
    LeaseLost,
    #[error("stopped, as {}", predecessor::PRESENT)]
    Superseded,
}

impl From<Failure> for RunError {
    fn from(failure: Failure) -> Self {
        Self::Settings(failure.message)
    }
}

fn no_cluster(error: impl std::fmt::Display) -> RunError {
    RunError::NoCluster(error.to_string())
}

/// Runs the controller until `stop`. It writes nothing after it returns, and every step is safe to cut off.
pub async fn run(settings: Settings, stop: impl Future<Output = ()>) -> Result<(), RunError> {
    davit_deploy::ManagedBy::new(settings.pipeline.defaults.managed_by.as_deref()).map_err(Failure::from)?;
    let settings = settings.with_memory_budget();
    let cluster = kube::Config::infer().await.map_err(no_cluster)?;
    let cannot_listen = |error| RunError::Listen(settings.listen, error);
    let socket = TcpListener::bind(settings.listen).await.and_then(TcpListener::into_std).map_err(cannot_listen)?;
    let (shared, mut stop) = (Arc::new(settings.clone()), pin!(stop));
    loop {
        let listener = socket.try_clone().and_then(TcpListener::from_std).map_err(cannot_listen)?;
        if run_until_restore(shared.clone(), cluster.clone(), listener, stop.as_mut()).await? == Ending::Stopped {
            return Ok(());
        }
    }
}

#[derive(PartialEq)]
enum Ending {
    Stopped,
    /// Every store, cache and run is of a time that the cluster has lost, so all of them are dropped.
    Restored,
}

async fn run_until_restore(
    settings: Arc<Settings>,
    cluster: kube::Config,
    listener: TcpListener,
    stop: impl Future<Output = ()>,
) -> Result<Ending, RunError> {
    let metrics = Arc::new(Metrics::new());
    let egress = || {
        let (fence, freshness, outages) = Default::default();
        let metrics = metrics.clone();
        let on_answer = Box::new(move |is_write, status| metrics.request_ended(is_write, status));
        Arc::new(Egress { on_answer, fence, freshness, outages })
    };
    let unfenced = connect(cluster.clone(), egress()).map_err(no_cluster)?;
    let election = Election::new(unfenced.clone(), &settings.pipeline.system_namespace, settings.shard.lease_name());
    let (election, egress) = (settings.leader_elect.then_some(&election), egress());
    // It outlives the `select`, so that its workers can hear the answers to their last writes.
    let mut serving =
        Box::pin(serve(settings, cluster, listener, egress.clone(), metrics.clone(), &unfenced, election));
    let outcome = tokio::select! {
        biased;
        () = stop => Ok(Ending::Stopped),
        () = egress.freshness.restored() => Ok(Ending::Restored),
        outcome = &mut serving => outcome.map(|()| Ending::Stopped),
    };
    // With a write still unanswered, the Lease is left to expire.
    if let Some(election) = election.filter(|_| !matches!(outcome, Err(RunError::LeaseLost)))
        && egress.fence.close(DRAIN).await
    {
        election.resign().await;
    }
    egress.fence.close(Duration::ZERO).await;
    outcome
}

async fn serve(
    settings: Arc<Settings>,
    cluster: kube::Config,
    listener: TcpListener,
    egress: Arc<Egress>,
    metrics: Arc<Metrics>,
    unfenced: &kube::Client,
    election: Option<&Election>,
) -> Result<(), RunError> {
    let address = listener.local_addr().map_err(|error| RunError::Listen(settings.listen, error))?;
    tracing::info!(%address, cluster = %cluster.cluster_url, version = env!("CARGO_PKG_VERSION"), "listening");
    tracing::info!(limit_mib = settings.memory_limit.map(|bytes| bytes >> 20), "keeping to a memory limit");

    let client = connect(cluster.clone(), egress.clone()).map_err(no_cluster)?;
    let initial_config =
        Config::new(davit_pipeline::config::apply(&Default::default(), &settings.pipeline)?, 0, &client)?;
    let accounts = Accounts::new(client.clone(), cluster, egress.clone()).map_err(no_cluster)?;
    let ((apps, app_workers), (installs, install_workers)) = (Queue::closed(), Queue::closed());
    let ((repositories, repository_workers), (config, config_worker)) = (Queue::closed(), Queue::new());
    let ((runs, run_workers), (notifiers, notifier_workers)) = (Queue::closed(), Queue::closed());
    let (sets, set_workers) = Queue::closed();
    let queues = Queues { apps, installs, repositories, runs, notifiers, sets, config };
    let context = Context::new(
        settings,
        initial_config,
        (client.clone(), accounts, egress.clone()),
        queues,
        metrics,
        |context| stores(context, &client, &egress.freshness),
    );
    let readiness = Readiness::new("waiting for the API server");
    let (_serving, stopped) = tokio::sync::oneshot::channel();
    tokio::spawn(server::serve(listener, readiness.clone(), context.clone(), stopped));

    predecessor::until_present(&context.client, false, || {
        if readiness.set(Some(predecessor::PRESENT)) {
            tracing::error!("waiting: {}", predecessor::PRESENT);
        }
    })
    .await;
    readiness.set(Some("waiting for the first list of each watched kind"));
    let mut sweep = pin!(uninstall::sweep_when_told(unfenced, &context.settings, &context.own_crd_deleted));
    // No worker starts before this, or it would take a Package that is not listed yet for a missing one.
    let _watches = tokio::select! {
        watches = watches::start(&context) => watches,
        () = &mut sweep => return Ok(()),
    };
    config::load_first(&context).await?;
    // A standby is ready too: its stores are warm, and a rollout must not wait for it to lead.
    readiness.set(None);
    tracing::info!("ready");

    let panics = &context.metrics.panics;
    let work = async {
        context.metrics.is_leader.set(1);
        context.start_working();
        tokio::join!(
            crate::held::work(&context),
            app_workers.run(app::Apps(context.clone()), panics),
            install_workers.run(install::Installs(context.clone()), panics),
            repository_workers.run(repository::Repositories::new(context.clone()), panics),
            notifier_workers.run(notify::Notifiers(context.clone()), panics),
            set_workers.run(install_set::InstallSets(context.clone()), panics),
            runs::Expiry::sweep(&context),
            run_workers.run(runs::Expiry(context.clone()), panics),
        );
        Ok(())
    };
    let lead = async {
        let Some(election) = election else { return work.await };
        election.win(&egress.fence).await;
        tokio::select! {
            biased;
            () = election.hold(&egress.fence) => Err(RunError::LeaseLost),
            outcome = work => outcome,
        }
    };
    tokio::select! {
        outcome = lead => outcome,
        () = sweep => Ok(()),
        () = config_worker.run(Reloader(context.clone()), panics) => Ok(()),
        () = predecessor::until_present(&context.client, true, || ()) => Err(RunError::Superseded),
    }
}
