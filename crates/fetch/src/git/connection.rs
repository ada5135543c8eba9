//! Packet lines to and from `git-upload-pack`, over smart HTTP or SSH.

use bytes::{Buf, Bytes, BytesMut};
use reqwest::header::{CONTENT_TYPE, HeaderValue, USER_AGENT};
use reqwest::{Method, Response, StatusCode};

use super::address::{Access, Address};
use super::ssh::Ssh;
use super::usage::Usage;
use crate::error::{Cause, one_line};
use crate::net::{Network, Remote, Request, expect_ok};

const SERVICE: &str = "git-upload-pack";
/// Some hosts serve git only to an agent whose name starts like this.
const AGENT: &str = concat!("git/2.0 (davit/", env!("CARGO_PKG_VERSION"), ")");

pub(super) enum Packet {
    Data(Bytes),
    Flush,
    Delimiter,
}

pub(super) struct Connection<'a> {
    wire: Wire<'a>,
    buffer: BytesMut,
    usage: &'a Usage,
}

enum Wire<'a> {
    Http(Box<Http<'a>>, Box<Response>),
    Ssh(Box<Ssh<'a>>),
}

struct Http<'a> {
    network: &'a Network,
    repository: Remote,
    sends_password: bool,
}

impl<'a> Connection<'a> {
    /// The first packets are the server's advertisement.
    pub(super) async fn open(network: &'a Network, access: &Access, usage: &'a Usage) -> Result<Self, Cause> {
        let (wire, first) = match &access.address {
            Address::Http(remote) => {
                let mut http = Http { network, repository: remote.clone(), sends_password: access.force_basic };
                let response = http.discover().await?;
                (Wire::Http(http.into(), response.into()), Bytes::new())
            }
            Address::Ssh(address) => {
                let (ssh, first) = Ssh::run(network, address, &access.keys, (SERVICE, "")).await?;
                (Wire::Ssh(ssh.into()), first)
            }
        };
        Ok(Self { wire, buffer: first.into(), usage })
    }

    pub(super) async fn send(&mut self, request: String) -> Result<(), Cause> {
        match &mut self.wire {
            Wire::Ssh(ssh) => ssh.send(request.as_bytes()).await,
            Wire::Http(http, response) => {
                self.buffer.clear();
                **response = http.post(request).await?;
                Ok(())
            }
        }
    }

    pub(super) async fn next(&mut self) -> Result<Packet, Cause> {
        self.fill(4).await?;
        let length = str::from_utf8(&self.buffer[..4]).ok().and_then(|hex| usize::from_str_radix(hex, 16).ok());
        let length = length.ok_or_else(|| Cause::Malformed("the server does not speak git's protocol".into()))?;
        self.fill(length).await?;
        self.buffer.advance(4);
        let data = match length {
            0 => return Ok(Packet::Flush),
            1..4 => return Ok(Packet::Delimiter),
            _ => self.buffer.split_to(length - 4).freeze(),
        };
        match data.strip_prefix(b"ERR ") {
            Some(message) => Err(refusal(message)),
            None => Ok(Packet::Data(data)),
        }
    }

    /// The next packet as text, or `None` at the end of a section.
    pub(super) async fn line(&mut self) -> Result<Option<String>, Cause> {
        let Packet::Data(data) = self.next().await? else { return Ok(None) };
        Ok(Some(String::from_utf8_lossy(&data).trim_end_matches('\n').to_owned()))
    }

    async fn fill(&mut self, length: usize) -> Result<(), Cause> {
        while self.buffer.len() < length {
            let chunk = match &mut self.wire {
                Wire::Http(http, response) => http.network.chunk(response).await?,
                Wire::Ssh(ssh) => ssh.chunk().await?,
            };
            let chunk = chunk.ok_or_else(|| Cause::Malformed("the git server's answer ends early".into()))?;
            self.usage.downloaded.charge(chunk.len())?;
            self.buffer.extend_from_slice(&chunk);
        }
        Ok(())
    }
}

impl Http<'_> {
    /// As in git, a redirect of this first request moves the repository for the later ones.
    async fn discover(&mut self) -> Result<Response, Cause> {
        let mut request = self.repository.join("info/refs")?.get();
        request.url.query_pairs_mut().append_pair("service", SERVICE);
        let response = self.send(request).await?;
        let kind = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes).unwrap_or_default();
        if !kind.starts_with(b"application/x-git-upload-pack-advertisement") {
            return Err(Cause::Malformed("the URL is not a repository on a smart HTTP git server".into()));
        }
        if let Some(path) = response.url().path().strip_suffix("/info/refs") {
            let mut moved = response.url().clone();
            moved.set_path(path);
            moved.set_query(self.repository.url.query().filter(|_| moved.origin() == self.repository.url.origin()));
            self.repository = self.repository.follow(moved.as_str())?;
        }
        Ok(response)
    }

    async fn post(&mut self, body: String) -> Result<Response, Cause> {
        let accept = Some("application/x-git-upload-pack-result");
        let mut request =
            Request { method: Method::POST, accept, body: Some(body.into()), ..self.repository.join(SERVICE)?.get() };
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-git-upload-pack-request"));
        self.send(request).await
    }

    async fn send(&mut self, mut request: Request<'_>) -> Result<Response, Cause> {
        request.headers.insert("git-protocol", HeaderValue::from_static("version=2"));
        request.headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        let withheld = request.authorization.take_if(|_| !self.sends_password);
        let mut response = self.network.send(&request).await?;
        if response.status() == StatusCode::UNAUTHORIZED && withheld.is_some() {
            (self.sends_password, request.authorization) = (true, withheld);
            response = self.network.send(&request).await?;
        }
        expect_ok(response, "repository")
    }
}

/// Frames one line, which must be shorter than 64 KiB.
pub(super) fn packet(line: &str) -> String {
    format!("{:04x}{line}\n", line.len() + 5)
}

pub(super) fn refusal(message: &[u8]) -> Cause {
    let message = one_line(&String::from_utf8_lossy(message));
    if message.contains("not our ref") {
        return Cause::NotFound(format!("commit not found ({message})"));
    }
    Cause::Status { host: "the git server".into(), answer: message }
}
