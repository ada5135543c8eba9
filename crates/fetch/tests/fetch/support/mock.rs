//! A small registry whose answers a test can replace.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::images::{Image, digest};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub authorization: Option<String>,
    pub if_modified_since: Option<String>,
    pub body: String,
}

#[derive(Clone, Default)]
pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
    stalls: bool,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::status(200).body(body)
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn header(self, name: &str, value: &str) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    /// Sends half of the body, then nothing.
    pub fn stalling(self) -> Self {
        Self { stalls: true, ..self }
    }
}

type Override = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

#[derive(Default)]
struct RepliesAndRequests {
    stored: HashMap<String, Reply>,
    replace: Option<Override>,
    requests: Vec<Request>,
}

pub struct Mock {
    pub host: String,
    state: Arc<Mutex<RepliesAndRequests>>,
}

impl Mock {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock = Self { host: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        mock.store("/v2/", Reply::ok("{}"));
        let state = mock.state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, state.clone()));
            }
        });
        mock
    }

    pub fn url(&self, rest: &str) -> String {
        format!("{}/{rest}", self.host)
    }

    pub fn store(&self, target: &str, reply: Reply) {
        self.state.lock().unwrap().stored.insert(target.to_owned(), reply);
    }

    /// Stores the image as `repository:tag` and returns its digest.
    pub fn push(&self, name: &str, image: &Image) -> String {
        let (repository, tag) = name.split_once(':').unwrap();
        let manifest = image.manifest.to_string();
        let manifest_digest = digest(manifest.as_bytes());
        let kind = image.manifest["mediaType"].as_str().unwrap_or("application/vnd.oci.image.index.v1+json");
        let reply = Reply::ok(manifest).header("Docker-Content-Digest", &manifest_digest).header("Content-Type", kind);
        for key in [tag, &manifest_digest] {
            self.store(&format!("/v2/{repository}/manifests/{key}"), reply.clone());
        }
        for blob in &image.blobs {
            self.store(&format!("/v2/{repository}/blobs/{}", digest(blob)), Reply::ok(blob.clone()));
        }
        manifest_digest
    }

    /// Answers with `replace` wherever that gives a reply.
    pub fn replace(&self, replace: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        self.state.lock().unwrap().replace = Some(Box::new(replace));
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    pub fn take_lines(&self) -> Vec<String> {
        self.take_requests().iter().map(|request| format!("{} {}", request.method, request.target)).collect()
    }
}

async fn serve(stream: TcpStream, state: Arc<Mutex<RepliesAndRequests>>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = read_request(&mut stream).await?;
        let reply = {
            let mut state = state.lock().unwrap();
            state.requests.push(request.clone());
            let replaced = state.replace.as_mut().and_then(|replace| replace(&request));
            replaced.or_else(|| state.stored.get(&request.target).cloned()).unwrap_or(Reply::status(404))
        };
        let head =
            format!("HTTP/1.1 {} -\r\nContent-Length: {}\r\n{}\r\n", reply.status, reply.body.len(), reply.headers);
        let sent = if request.method == "HEAD" { 0 } else { reply.body.len() >> u8::from(reply.stalls) };
        stream.write_all(&[head.as_bytes(), &reply.body[..sent]].concat()).await.ok()?;
    }
}

async fn read_request(stream: &mut BufReader<TcpStream>) -> Option<Request> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).await.ok().filter(|count| *count > 0)?;
    }
    let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;
    let mut words = head.split(' ').map(str::to_owned);
    let authorization = header("authorization").map(str::to_owned);
    let if_modified_since = header("if-modified-since").map(str::to_owned);
    Some(Request {
        method: words.next()?,
        target: words.next()?,
        authorization,
        if_modified_since,
        body: String::from_utf8(body).ok()?,
    })
}
