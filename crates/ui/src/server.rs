//! Listens on loopback, and routes.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use davit_client::Session;
use tokio::net::TcpListener;

use crate::guard::{self, Guard};
use crate::{Problem, Ui, assets, catalogue, install, layout, link, overview, paths, pulse, rollout};

/// For actions that are under way. A sync that is cut short would leave its install paused.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

pub struct Options {
    /// 0 takes a free one.
    pub port: u16,
    pub read_only: bool,
    /// Whether the overview starts with the session's namespace as its filter.
    pub starts_in_namespace: bool,
    /// What a `davit` command needs to reach the same cluster.
    pub cluster_flags: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on 127.0.0.1:{port}: {cause}; choose another --port")]
    Listen { port: u16, cause: io::Error },
    #[error("cannot make a token: {0}")]
    Token(getrandom::Error),
    #[error("cannot serve the page: {0}")]
    Serve(io::Error),
}

pub struct Server {
    listener: TcpListener,
    guard: Arc<Guard>,
    ui: Ui,
}

fn token() -> Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(Error::Token)?;
    Ok(hex::encode(bytes))
}

fn routes(ui: &Ui) -> Router {
    Router::new()
        .route("/", get(overview::show))
        .merge(catalogue::routes())
        .merge(install::routes())
        .merge(rollout::routes())
        .fallback(async || Problem::not_found("There is no page at this address."))
        .layer(middleware::from_fn_with_state(ui.clone(), layout::frame))
        .route("/pulse", get(pulse::answer))
        .route("/assets/{name}", get(assets::serve))
        .with_state(ui.clone())
}

impl Server {
    pub async fn bind(session: Session, options: Options) -> Result<Self, Error> {
        let refused = |cause| Error::Listen { port: options.port, cause };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await.map_err(refused)?;
        let port = listener.local_addr().map_err(refused)?.port();
        let namespace = if options.starts_in_namespace { session.namespace.as_str() } else { "" };
        let first_page = paths::with_query("", &[("namespace", namespace)]);
        let ui = Ui::new(session, options, token()?);
        let guard = Arc::new(Guard::new(ui.clone(), routes(&ui), port, token()?, first_page));
        Ok(Self { listener, guard, ui })
    }

    pub fn url(&self) -> String {
        self.guard.url()
    }

    /// For a browser's command line, which other users of the machine can read. It leads to [`Self::url`] once.
    pub fn one_time_url(&self) -> String {
        self.guard.one_time_url()
    }

    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let listener = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, Router::new().fallback(guard::admit).with_state(self.guard.clone()));
        let following = tokio::spawn(link::keep(self.ui.clone()));
        let served = tokio::select! {
            served = serving.into_future() => served.map_err(Error::Serve),
            () = stop => Ok(()),
        };
        self.ui.stop.send_replace(true);
        let _ = tokio::time::timeout(STOP_PATIENCE, self.guard.actions_ended()).await;
        following.abort();
        served
    }
}
