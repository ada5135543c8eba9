//! A loopback relay to the test cluster, which can go silent or drop its connections.

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::harness::block_on;
use crate::server::admin_kubeconfig;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Passing,
    /// The connections stay open, and never carry anything again.
    Silent,
    Dropping,
}

pub struct Relay {
    pub url: String,
    mode: watch::Sender<Mode>,
}

impl Relay {
    pub fn start() -> Self {
        let upstream = admin_kubeconfig()["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "");
        let (mode, modes) = watch::channel(Mode::Passing);
        block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("https://{}", listener.local_addr().unwrap());
            tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(carry(client, upstream.clone(), modes.clone()));
                }
            });
            Self { url, mode }
        })
    }

    pub fn set(&self, mode: Mode) {
        self.mode.send_replace(mode);
    }
}

async fn carry(mut client: TcpStream, upstream: String, mut modes: watch::Receiver<Mode>) {
    let Ok(mut server) = TcpStream::connect(upstream).await else { return };
    tokio::select! {
        biased;
        _ = modes.wait_for(|mode| *mode != Mode::Passing) => {}
        _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return,
    }
    let _ = modes.wait_for(|mode| *mode == Mode::Dropping).await;
}
