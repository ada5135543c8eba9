//! The one connection that a program may have, which leads to davit.
//!
//! On Linux it is a socket pair, with the program's end as its standard input. The sandbox makes every TCP connection
//! that the program opens turn out to be that one. Nothing listens, so no other process can use it. Elsewhere there is
//! no sandbox, and it is a port on loopback with a secret path.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A stranger on the port must not hold it for ever.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub(crate) trait Connection: Read + Write {}

impl<T: Read + Write> Connection for T {}

pub(crate) enum Line {
    Pair { ours: UnixStream, theirs: UnixStream },
    Port { listener: TcpListener, url: String, root: String, is_closed: AtomicBool },
}

impl Line {
    pub(crate) fn open() -> io::Result<Self> {
        match cfg!(target_os = "linux") {
            true => UnixStream::pair().map(|(ours, theirs)| Self::Pair { ours, theirs }),
            false => Self::port(),
        }
    }

    fn port() -> io::Result<Self> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let (listener, root) = (TcpListener::bind("127.0.0.1:0")?, format!("/{}", hex::encode(secret)));
        let url = format!("http://{}{root}", listener.local_addr()?);
        Ok(Self::Port { listener, url, root, is_closed: AtomicBool::new(false) })
    }

    /// What the program is to connect to.
    pub(crate) fn url(&self) -> &str {
        match self {
            Self::Pair { .. } => "http://127.0.0.1:1",
            Self::Port { url, .. } => url,
        }
    }

    pub(super) fn stdin(&self) -> io::Result<Stdio> {
        match self {
            Self::Pair { theirs, .. } => Ok(OwnedFd::from(theirs.try_clone()?).into()),
            Self::Port { .. } => Ok(Stdio::null()),
        }
    }

    /// Gives `answer` each connection, and the path that requests must start with, until [`Self::close`].
    pub(crate) fn serve(&self, mut answer: impl FnMut(&mut dyn Connection, &str) -> io::Result<()>) {
        // The program reports a connection that broke.
        match self {
            Self::Pair { ours, .. } => {
                let _ = answer(&mut &*ours, "");
                self.close();
            }
            Self::Port { listener, root, is_closed, .. } => {
                let connections = listener.incoming().map_while(Result::ok);
                for mut connection in connections.take_while(|_| !is_closed.load(Ordering::SeqCst)) {
                    let _ = connection.set_read_timeout(Some(MAX_SILENCE)).and_then(|()| answer(&mut connection, root));
                }
            }
        }
    }

    pub(crate) fn close(&self) {
        match self {
            Self::Pair { ours, theirs } => [ours, theirs].iter().for_each(|end| _ = end.shutdown(Shutdown::Both)),
            Self::Port { listener, is_closed, .. } => {
                is_closed.store(true, Ordering::SeqCst);
                let _ = listener.local_addr().and_then(TcpStream::connect);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_serves_under_its_secret_path_until_it_is_closed() {
        let line = Line::port().unwrap();
        let (address, secret) = line.url().strip_prefix("http://").unwrap().split_once('/').unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| line.serve(|connection, root| connection.write_all(root.as_bytes())));
            let heard = io::read_to_string(TcpStream::connect(address).unwrap());
            line.close();
            assert_eq!((heard.unwrap(), secret.len()), (format!("/{secret}"), 32));
        });
    }
}
