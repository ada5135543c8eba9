//! A headless Chromium, driven through the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use tempfile::TempDir;

use crate::harness::{Value, json};

const FLAGS: [&str; 12] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--no-proxy-server",
    // No name resolves, so nothing but loopback is reached.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Chromium {
    child: Child,
    messages: Receiver<Value>,
    calls: u64,
    /// Exceptions, and what the content security policy blocked.
    pub faults: Vec<String>,
    pub is_answering: bool,
    profile: TempDir,
}

impl Chromium {
    pub fn start() -> Self {
        crate::needs::assert_ignored();
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        // It reads the protocol from descriptor 3, and writes it to 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >&2"#, "chromium"]).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        // Its sandbox does not start as root.
        if profile.path().metadata().unwrap().uid() == 0 {
            command.arg("--no-sandbox");
        }
        let log = std::fs::File::create(profile.path().join("log")).unwrap();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let (output, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let messages = output.split(0).map_while(Result::ok).filter_map(|it| serde_json::from_slice(&it).ok());
            messages.for_each(|message: Value| drop(sender.send(message)));
        });
        Self { child, messages, calls: 0, faults: Vec::new(), is_answering: true, profile }
    }

    /// `session` is that of a tab, or empty for the browser itself.
    pub fn call(&mut self, session: &str, method: &str, params: Value) -> Result<Value, String> {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if !session.is_empty() {
            call["sessionId"] = session.into();
        }
        // If it has exited, the wait below says why.
        let _ = self.child.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes());
        loop {
            let message = self.messages.recv_timeout(PATIENCE).unwrap_or_else(|error| {
                self.is_answering = false;
                let log = std::fs::read_to_string(self.profile.path().join("log")).unwrap();
                panic!("chromium, which must be on PATH, did not answer {method}: {error}\n{log}")
            });
            if message["id"] == self.calls {
                return message.get("result").cloned().ok_or_else(|| message["error"].to_string());
            }
            if message["method"] == "Runtime.exceptionThrown" || message["params"]["entry"]["source"] == "security" {
                self.faults.push(message["params"].to_string());
            }
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // It quits, along with its other processes, once the pipe is closed.
        drop(self.child.stdin.take());
        for _ in 0..100 {
            if !matches!(self.child.try_wait(), Ok(None)) {
                return;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
