//! A `davit controller` process.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Cluster, block_on, cluster, eventually, until};

pub struct Controller {
    pub cluster: Cluster,
    child: Child,
    log: NamedTempFile,
    args: Vec<String>,
    kubeconfig: PathBuf,
}

/// `DAVIT_BIN`, or else the binary that was built along with these tests.
pub fn davit() -> Command {
    crate::needs::assert_ignored();
    let built = || std::env::current_exe().unwrap().parent().unwrap().with_file_name("davit");
    Command::new(std::env::var_os("DAVIT_BIN").map_or_else(built, PathBuf::from))
}

fn spawn(kubeconfig: &Path, args: &[String], log: &NamedTempFile) -> Child {
    let mut command = davit();
    command.args(["controller", "--listen", "127.0.0.1:0"]).args(args).stdin(Stdio::null());
    command.env("KUBECONFIG", kubeconfig);
    command.env("DAVIT_LOG_FORMAT", "json").env("DAVIT_LOG_LEVEL", "debug");
    command.stderr(File::options().append(true).open(log.path()).unwrap()).spawn().unwrap()
}

impl Controller {
    /// Returns once it is ready.
    pub fn start(args: Vec<String>) -> Self {
        Self::start_in(cluster(), args)
    }

    pub fn start_in(cluster: &Cluster, args: Vec<String>) -> Self {
        Self::start_with(cluster, cluster.dir.join("davit.kubeconfig"), args)
    }

    pub fn start_with(cluster: &Cluster, kubeconfig: PathBuf, args: Vec<String>) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut controller =
            Self { child: spawn(&kubeconfig, &args, &log), log, args, kubeconfig, cluster: cluster.clone() };
        until("the controller to be ready", || {
            assert!(controller.is_running(), "the controller exited");
            controller.log().contains(r#""message":"ready""#)
        });
        controller
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// The host and port that it listens on.
    pub fn address(&self) -> String {
        let log = self.log();
        let line: Value = serde_json::from_str(log.lines().rfind(|line| line.contains("listening")).unwrap()).unwrap();
        line["address"].as_str().unwrap().to_owned()
    }

    /// The status and body of a page that it serves.
    pub fn get(&self, path: &str) -> (u16, String) {
        block_on(async {
            let url = format!("http://{}{path}", self.address());
            let reply = super::registry::http().get(url).send().await.unwrap();
            (reply.status().as_u16(), reply.text().await.unwrap())
        })
    }

    /// Another process with the same flags, apart from the values in `flags`.
    pub fn sibling(&self, flags: &[&str]) -> Self {
        let mut args = self.args.clone();
        for pair in flags.chunks(2) {
            let at = args.iter().position(|arg| arg == pair[0]).unwrap();
            args[at + 1] = pair[1].to_owned();
        }
        Self::start_in(&self.cluster, args)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", "kill -$0 $1", name, &self.pid().to_string()]).status().unwrap();
    }

    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.exit_status()
    }

    pub fn exit_status(&mut self) -> ExitStatus {
        eventually("the controller to exit", || self.child.try_wait().unwrap())
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// After a kill with no warning. It does not wait for the new process.
    pub fn restart(&mut self) {
        self.kill();
        self.child = spawn(&self.kubeconfig, &self.args, &self.log);
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!("the end of the controller's log:\n{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
