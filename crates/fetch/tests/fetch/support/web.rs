//! A web server for a directory: plain files, repositories through the real `git http-backend`, and their LFS objects.
//!
//! A path may start with `/private`, which needs the login; `/hidden`, which looks absent without it; `/v0`, where git
//! speaks its original protocol; or `/moved`, which redirects. The rest of it names the same files.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub const ALICE: &[(&str, &str)] = &[("username", "alice"), ("password", "wonderland")];
pub const ALICE_HEADER: &str = "Basic YWxpY2U6d29uZGVybGFuZA==";

pub struct Web {
    pub origin: String,
    root: TempDir,
    log: Arc<Mutex<Vec<String>>>,
}

pub struct Request {
    method: String,
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

/// The status, header lines and body.
type Reply = (u16, String, Vec<u8>);

impl Web {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let web = Self { origin, root: tempfile::tempdir().unwrap(), log: Arc::default() };
        let (root, log) = (web.root().to_owned(), web.log.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (root, log) = (root.clone(), log.clone());
                std::thread::spawn(move || serve(stream, &root, &log));
            }
        });
        web
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.origin)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Each request since the last call, as `<status> <path>`.
    pub fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

fn serve(mut stream: TcpStream, root: &Path, log: &Mutex<Vec<String>>) -> Option<()> {
    let request = read_request(&stream)?;
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let (status, headers, body) = answer(&request, root, path, query);
    log.lock().unwrap().push(format!("{status} {path}"));
    let head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
    stream.write_all(&[head.into_bytes(), body].concat()).ok()
}

pub fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let mut words = head.first()?.split(' ').map(str::to_owned);
    Some(Request { method: words.next()?, target: words.next()?, headers, body })
}

fn answer(request: &Request, root: &Path, path: &str, query: &str) -> Reply {
    let is_alice = request.headers.get("authorization").is_some_and(|given| given == ALICE_HEADER);
    let (area, rest) = match path[1..].split_once('/') {
        Some((area @ ("private" | "hidden" | "v0" | "moved"), rest)) => (area, rest),
        _ => ("", &path[1..]),
    };
    match area {
        "private" if !is_alice => return (401, "WWW-Authenticate: Basic realm=\"test\"\r\n".into(), Vec::new()),
        "hidden" if !is_alice => return (404, String::new(), Vec::new()),
        "moved" => return (301, format!("Location: /{rest}?{query}\r\n"), Vec::new()),
        _ => {}
    }
    if let Some(repository) = path.strip_suffix(".git/info/lfs/objects/batch") {
        return lfs_batch(request, repository);
    }
    if rest.ends_with("/info/refs") || rest.ends_with("/git-upload-pack") {
        return git_backend(request, root, rest, query, area != "v0");
    }
    static_file(request, root.join(rest))
}

fn static_file(request: &Request, path: PathBuf) -> Reply {
    let Ok(content) = std::fs::read(path) else { return (404, String::new(), Vec::new()) };
    let etag = format!("\"{}\"", hex::encode(Sha256::digest(&content)));
    if request.headers.get("if-none-match") == Some(&etag) {
        return (304, String::new(), Vec::new());
    }
    (200, format!("ETag: {etag}\r\n"), content)
}

/// Points at where git-lfs keeps each object in the work tree.
fn lfs_batch(request: &Request, repository: &str) -> Reply {
    let mut batch: Value = serde_json::from_slice(&request.body).unwrap();
    for object in batch["objects"].as_array_mut().unwrap() {
        let (host, oid) = (&request.headers["host"], object["oid"].as_str().unwrap());
        let href = format!("http://{host}{repository}/.git/lfs/objects/{}/{}/{oid}", &oid[..2], &oid[2..4]);
        object["actions"] = json!({"download": {"href": href, "header": {"Authorization": ALICE_HEADER}}});
    }
    (200, String::new(), batch.to_string().into_bytes())
}

fn git_backend(request: &Request, root: &Path, path: &str, query: &str, passes_protocol: bool) -> Reply {
    let mut command = Command::new("git");
    command.arg("http-backend").env("HOME", root).env("GIT_PROJECT_ROOT", root).env("GIT_HTTP_EXPORT_ALL", "1");
    command.env("REQUEST_METHOD", &request.method).env("PATH_INFO", format!("/{path}")).env("QUERY_STRING", query);
    command.envs(request.headers.get("content-type").map(|kind| ("CONTENT_TYPE", kind)));
    command.envs(request.headers.get("git-protocol").filter(|_| passes_protocol).map(|it| ("GIT_PROTOCOL", it)));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(&request.body);
    let mut head = child.wait_with_output().unwrap().stdout;
    let body = head.split_off(head.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4);
    let head = String::from_utf8(head).unwrap();
    let status = head.split_once("Status: ").map_or(200, |(_, rest)| rest[..3].parse().unwrap());
    (status, format!("{}\r\n", head.trim_end()), body)
}
