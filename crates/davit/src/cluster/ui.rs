//! `davit ui`.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use davit_ui::{Options, Server};
use tokio::signal::unix::{SignalKind, signal};

use super::flags::ClusterFlags;
use crate::terminal::{Outcome, note, print};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Turns off every action
    #[arg(long)]
    read_only: bool,
    /// Only prints the address, and opens no browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut hang_up = signal(SignalKind::hangup())?;
        let session = self.cluster.connect().await?;
        let options = Options {
            port: self.port,
            read_only: self.read_only,
            starts_in_namespace: self.cluster.names_namespace(),
            cluster_flags: self.cluster.naming_cluster(&session),
        };
        let server = Server::bind(session, options).await?;
        print(server.url())?;
        note("Open this address. Whoever has it on this machine acts as you. Ctrl-C stops the page.");
        if !self.no_open && std::io::stdout().is_terminal() {
            let mut opener = Command::new(OPENER);
            opener.arg(server.one_time_url()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            // Where no browser opens, the printed address will do.
            std::thread::spawn(move || opener.status());
        }
        let stop = async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hang_up.recv() => {} }
        };
        Ok(server.run(stop).await?)
    }
}
