//! Real registries and an SSH server, run from PATH.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

static DEAD_END: LazyLock<String> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    url
});

fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join(program)).find(|path| path.is_file())
}

/// Whether all programs are on PATH. In CI they must be.
pub fn have(programs: &[&str]) -> bool {
    crate::needs::assert_ignored();
    let missing = programs.iter().find(|name| find(name).is_none());
    if let Some(name) = missing {
        crate::needs::skip(name);
    }
    missing.is_none()
}

/// Runs a command of space-separated words in `directory`, which is also its home.
pub fn run(directory: &Path, line: &str) -> String {
    let words: Vec<&str> = line.split_whitespace().collect();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(directory).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command
        .env("DOCKER_CONFIG", directory)
        .env("HOME", directory)
        .env("COSIGN_PASSWORD", "")
        .env("COSIGN_EXPERIMENTAL", "1");
    // Go programs use a proxy for all but loopback. With this one, which hangs up, they reach no other host.
    let output = command
        .env("HTTP_PROXY", &*DEAD_END)
        .env("HTTPS_PROXY", &*DEAD_END)
        .env("no_proxy", "127.0.0.1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub struct Server {
    pub host: String,
    child: Child,
}

impl Server {
    pub fn crane() -> Self {
        Self::start(|host| {
            let mut command = Command::new("crane");
            command.args(["registry", "serve", "--address", host]);
            command
        })
    }

    /// With TLS from `ca.crt` in `directory`, for `localhost`, `127.0.0.1` and `registry.test`, and the login
    /// `alice`, `wonderland`.
    pub fn docker_registry(directory: &Path) -> Self {
        let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        run(directory, &format!("{request} -subj /CN=test-ca -keyout ca.key -out ca.crt"));
        let leaf =
            "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:registry.test";
        run(
            directory,
            &format!("{request} -subj /CN=registry -CA ca.crt -CAkey ca.key {leaf} -keyout tls.key -out tls.crt"),
        );
        std::fs::write(
            directory.join("htpasswd"),
            "alice:$2a$04$abcdefghijklmnopqrstuujZkTwHUiJ9XdZPwKfcfDo7dMp5DjlTu\n",
        )
        .unwrap();
        Self::start(|host| {
            let config = format!(
                "version: 0.1\nstorage: {{inmemory: {{}}}}\nauth: {{htpasswd: {{realm: test, path: htpasswd}}}}\n\
                 http: {{addr: '{host}', tls: {{certificate: tls.crt, key: tls.key}}}}\n"
            );
            std::fs::write(directory.join("registry.yml"), config).unwrap();
            let mut command = Command::new("docker-registry");
            command.args(["serve", "registry.yml"]).current_dir(directory).env_clear();
            command.env("PATH", std::env::var_os("PATH").unwrap());
            command
        })
    }

    /// Lets the current user in with the key `client` in `directory`, and runs the programs there before others.
    /// `settings` are lines of `sshd_config`.
    pub fn sshd(directory: &Path, settings: &str) -> Self {
        for name in ["client", "host"].into_iter().filter(|name| !directory.join(name).exists()) {
            let keygen = Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(directory.join(name))
                .status();
            assert!(keygen.unwrap().success());
        }
        // Run as root, sshd insists on this.
        let _ = std::fs::create_dir_all("/run/sshd");
        Self::start(|host| {
            let (home, path) = (directory.display(), std::env::var("PATH").unwrap());
            let config = format!(
                "ListenAddress {host}\nHostKey {home}/host\nAuthorizedKeysFile {home}/client.pub\nPidFile none\n\
                 StrictModes no\nAuthenticationMethods publickey\nSetEnv \"PATH={home}:{path}\" HOME={home}\n{settings}\n"
            );
            let file = directory.join(format!("sshd-{host}"));
            std::fs::write(&file, config).unwrap();
            let mut command = Command::new(find("sshd").unwrap());
            command.args(["-D", "-e", "-f"]).arg(file);
            command
        })
    }

    pub fn start(command: impl FnOnce(&str) -> Command) -> Self {
        let host = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let child = command(&host).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut server = Self { host, child };
        for _ in 0..3000 {
            assert!(server.child.try_wait().unwrap().is_none(), "the server stopped");
            if TcpStream::connect(&server.host).is_ok() {
                return server;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        panic!("the server did not start");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
