//! Hands a download to a parser piece by piece.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use reqwest::Response;
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

use crate::download::Checksum;
use crate::error::Cause;
use crate::memory;
use crate::shared::Shared;

/// The pieces under way, and the parser's stack.
const BUFFER_BYTES: usize = 2 << 20;

/// A download as a blocking reader. If the download fails, it ends early and the parser's result is not used.
pub(super) struct Body {
    chunks: mpsc::Receiver<Bytes>,
    current: Bytes,
    hasher: Sha256,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.hasher.update(&chunk);
            self.current = chunk;
        }
        let count = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

/// What `parse` made of the body, and the SHA-256 of all of it.
pub(super) async fn stream<T: Send + 'static>(
    Shared { network, settings, .. }: &Shared,
    mut response: Response,
    parse: impl FnOnce(&mut Body) -> Result<T, Cause> + Send + 'static,
) -> Result<(T, Checksum), Cause> {
    let limit = settings.max_download_bytes;
    let too_large = Cause::TooLarge { what: "download", limit };
    if response.content_length().is_some_and(|length| length > limit) {
        return Err(too_large);
    }
    memory::charge(BUFFER_BYTES)?;
    let ((sender, chunks), (done, parsed)) = (mpsc::channel(1), oneshot::channel());
    let job = memory::carry(move || {
        let mut body = Body { chunks, current: Bytes::new(), hasher: Sha256::new() };
        let value = parse(&mut body)?;
        let _ = io::copy(&mut body, &mut io::sink());
        Ok((value, body.hasher.finalize().into()))
    });
    // The parser waits for the server, so in the runtime's pool slow servers could take all the threads.
    std::thread::Builder::new().spawn(move || drop(done.send(job()))).map_err(|_| crate::crashed())?;
    let mut received = 0;
    while let Some(chunk) = network.chunk(&mut response).await? {
        received += chunk.len() as u64;
        if received > limit {
            return Err(too_large);
        }
        if sender.send(chunk).await.is_err() {
            break;
        }
    }
    drop(sender);
    parsed.await.map_err(|_| crate::crashed())?
}
