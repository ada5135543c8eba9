//! An author's empty folder, and a shell in it that reaches loopback only.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::harness::*;

pub struct Desk {
    dir: TempDir,
    /// Unique, in the test registry. Scripts have it as `$REGISTRY`.
    pub registry: String,
    dead_end: String,
}

impl Desk {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let name = format!("author{}", dir.path().file_name().unwrap().to_str().unwrap().to_lowercase());
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        let dead_end = format!("http://{}", proxy.local_addr().unwrap());
        std::thread::spawn(move || proxy.incoming().for_each(drop));
        Self { dir, registry: format!("{}/{name}", registry()), dead_end }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.dir.path().join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    /// Pushes `$REGISTRY/<target>`, and gives its reference by digest.
    pub fn image(&self, target: &str, content: &str) -> String {
        let prefix = self.registry.split_once('/').unwrap().1;
        push_image(&format!("{prefix}/{target}"), &files(&[("content", content)]), json!({}))
    }

    pub fn shell(&self, script: &str) -> Command {
        let binaries = Path::new(davit().get_program()).parent().unwrap().display().to_string();
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", script]).current_dir(self.dir.path()).env_clear();
        shell.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
        shell.env("HOME", self.dir.path()).env("REGISTRY", &self.registry).env("COSIGN_PASSWORD", "");
        shell.env("HTTP_PROXY", &self.dead_end).env("HTTPS_PROXY", &self.dead_end).env("no_proxy", "127.0.0.1");
        shell
    }

    /// Its standard output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let Output { status, stdout, stderr } = self.shell(script).output().unwrap();
        assert!(status.success(), "{script}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap().trim_end().to_owned()
    }

    #[track_caller]
    pub fn objects(&self, script: &str) -> Vec<Value> {
        serde_saphyr::from_multiple(&self.run(script)).unwrap()
    }

    /// The one object of this kind that it prints.
    #[track_caller]
    pub fn object(&self, kind: &str, script: &str) -> Value {
        let [found] =
            <[Value; 1]>::try_from(Vec::from_iter(self.objects(script).into_iter().filter(|it| it["kind"] == kind)))
                .unwrap();
        found
    }

    /// It must print no result, and end with one line that has all of `parts`.
    #[track_caller]
    pub fn refused(&self, script: &str, parts: &[&str]) {
        let Output { status, stdout, stderr } = self.shell(script).output().unwrap();
        let said = String::from_utf8(stderr).unwrap();
        assert!(matches!(status.code(), Some(1 | 2)) && stdout.is_empty(), "{script}: {status}: {said}");
        let last = said.lines().last().unwrap_or_default();
        assert!(last.starts_with("davit: "), "{script}: {said}");
        assert_mentions(last, parts);
    }
}

pub fn container_image(workload: &Value) -> &str {
    workload["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap()
}

pub fn bundle_of(package: &Value) -> &str {
    package["spec"]["template"]["spec"]["fetch"][0]["imgpkgBundle"]["image"].as_str().unwrap()
}

pub fn digest_in(reference: &str) -> &str {
    reference.split_once('@').unwrap().1
}
