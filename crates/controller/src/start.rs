//! Starts the controller's parts in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::net::TcpListener;

use crate::clients::{Accounts, connect};
use crate::config::{self, Config, Reloader};
use crate::context::{Context, Queues};
use crate::failure::Failure;
use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::{Settings, app, install, repository, server, watches};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("cannot find a cluster; set KUBECONFIG or run in a Pod: {0}")]
    NoCluster(String),
    #[error("{0}")]
    Settings(String),
}

impl From<Failure> for StartError {
    fn from(failure: Failure) -> Self {
        Self::Settings(failure.message)
    }
}

/// Runs the controller until its runtime stops. Every step is safe to cut off, so stopping needs no hand-over.
pub async fn run(settings: Settings) -> Result<(), StartError> {
    let settings = Arc::new(settings);
    davit_deploy::ManagedBy::new(settings.managed_by.as_deref()).map_err(Failure::from)?;
    let initial_config = Config::initial(&settings)?;
    let no_cluster = |error: &dyn std::fmt::Display| StartError::NoCluster(error.to_string());
    let cluster = kube::Config::infer().await.map_err(|error| no_cluster(&error))?;

    let cannot_listen = |error| StartError::Listen(settings.listen, error);
    let listener = TcpListener::bind(settings.listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    tracing::info!(%address, cluster = %cluster.cluster_url, version = env!("CARGO_PKG_VERSION"), "listening");
    let (ready, metrics) = (Arc::new(AtomicBool::new(false)), Arc::new(Metrics::new()));
    tokio::spawn(server::serve(listener, ready.clone(), metrics.clone()));

    let client = connect(cluster.clone(), metrics.clone()).map_err(|error| no_cluster(&error))?;
    let accounts = Accounts::new(client.clone(), cluster, metrics.clone()).map_err(|error| no_cluster(&error))?;
    let ((apps, app_workers), (installs, install_workers)) = (Queue::new(), Queue::new());
    let ((repositories, repository_workers), (config, config_worker)) = (Queue::new(), Queue::new());
    let (runs, run_workers) = Queue::new();
    let queues = Queues { apps, installs, repositories, runs, config };
    let context = Context::new(settings, initial_config, client, accounts, queues, metrics);

    // No worker starts before this, or it would take a Package that is not listed yet for a missing one.
    watches::start(&context).await;
    config::reload(&context).await?;
    ready.store(true, Ordering::Relaxed);
    tracing::info!("ready");
    tokio::join!(
        app_workers.run(app::Apps(context.clone())),
        install_workers.run(install::Installs(context.clone())),
        repository_workers.run(repository::Repositories::new(context.clone())),
        run_workers.run(crate::runs::Expiry(context.clone())),
        config_worker.run(Reloader(context)),
    );
    Ok(())
}
