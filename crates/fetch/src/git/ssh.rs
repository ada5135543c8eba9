//! Running a command on a git server through `ssh`, as a child that can read no files but its own.

use std::fs::{OpenOptions, Permissions};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use bytes::{Bytes, BytesMut};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::address::SshAddress;
use super::known_hosts::lists;
use crate::error::{Cause, one_line};
use crate::memory;
use crate::net::Network;
use crate::secret::Secret;

pub(super) const PRIVATE_KEY: &str = "ssh-privatekey";
pub(super) const KNOWN_HOSTS: &str = "ssh-knownhosts";
const CHUNK_BYTES: usize = 64 << 10;
const MAX_STDERR_BYTES: u64 = 16 << 10;
/// Room for an RSA key of 16,384 bits, the most that `ssh` takes.
const MAX_HOST_KEY_BYTES: usize = 4 << 10;
/// About what an `ssh` process takes.
const CHILD_BYTES: usize = 2 << 20;
const OPTIONS: [&str; 8] = [
    "BatchMode=yes",
    "CheckHostIP=no",
    "GlobalKnownHostsFile=/dev/null",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "LogLevel=ERROR",
    "SendEnv=GIT_PROTOCOL",
    "UpdateHostKeys=no",
];

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Keys {
    private: Option<String>,
    known_hosts: String,
}

impl Keys {
    /// `trusted` are the `known_hosts` lines that hold for every Secret.
    pub(super) fn of(secret: &Secret<'_>, trusted: &str) -> Self {
        // ssh refuses a key with CRLF, or with no line break at its end.
        let file = |text: &str| text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect::<String>();
        let known_hosts = file(secret.get(KNOWN_HOSTS).unwrap_or_default()) + &file(trusted);
        Self { private: secret.get(PRIVATE_KEY).map(file), known_hosts }
    }
}

/// What `ssh` is started for.
#[derive(Clone, Copy)]
enum Purpose<'a> {
    /// Logs in to a server that is known under `alias`, and runs `line`.
    Run { alias: &'a str, keys: &'a Keys, line: &'a str },
    /// Writes down the key that the server offers. It has no key of its own, and does not log in.
    LearnHostKey,
}

/// Dropping it ends the child and removes the key from disk.
pub(super) struct Ssh<'a> {
    network: &'a Network,
    host: String,
    child: Child,
    directory: TempDir,
}

impl<'a> Ssh<'a> {
    /// Runs `program <path> [argument]`, and returns once it has said something.
    pub(super) async fn run(
        network: &'a Network,
        address: &SshAddress,
        keys: &Keys,
        (program, argument): (&str, &str),
    ) -> Result<(Self, Bytes), Cause> {
        if keys.private.is_none() {
            return Err(Cause::Invalid(format!("an SSH URL needs a secretRef with the key {PRIVATE_KEY}")));
        }
        let line = format!("{program} '{}' {argument}", address.path.replace('\'', r"'\''").replace('!', r"'\!'"));
        let mut failure = Cause::Connection { host: address.host.clone(), reason: "it has no address".into() };
        // ssh also accepts a line for the bare host on any port, but not when it is given an alias.
        let names = [address.known_hosts_name(), address.host.clone()];
        let listed = names.iter().find(|name| lists(&keys.known_hosts, name));
        let purpose = Purpose::Run { alias: listed.unwrap_or(&names[0]), keys, line: line.trim_end() };
        memory::charge(CHILD_BYTES)?;
        // ssh is given the checked address, so the name cannot lead elsewhere by the time it connects.
        for ip in network.resolve(&address.host).await? {
            let mut ssh = Self::start(network, address, ip, purpose)?;
            match ssh.chunk().await {
                Ok(first) => return Ok((ssh, first.unwrap_or_default())),
                Err(cause @ Cause::Connection { .. }) => failure = cause,
                Err(Cause::UnknownHostKey) => {
                    return Err(Self::refuse_host(network, address, ip, listed.is_some()).await);
                }
                Err(cause) => return Err(cause),
            }
        }
        Err(failure)
    }

    /// Says why the server is not trusted, with the line that would make it so.
    async fn refuse_host(network: &'a Network, address: &SshAddress, ip: IpAddr, is_listed: bool) -> Cause {
        let name = address.known_hosts_name();
        let learn = async {
            let mut ssh = Self::start(network, address, ip, Purpose::LearnHostKey).ok()?;
            let _ = ssh.chunk().await;
            let written = std::fs::read_to_string(ssh.directory.path().join(KNOWN_HOSTS)).ok()?;
            written.lines().next().filter(|line| line.len() <= MAX_HOST_KEY_BYTES).map(str::to_owned)
        };
        let advice = match learn.await {
            Some(line) => format!("If this is the server's key, add the line: {line}"),
            None => format!("`ssh-keyscan -p {} {}` prints its keys", address.port, address.host),
        };
        let other = if is_listed { ", and another is: the key was changed, or this is another server" } else { "" };
        Cause::Refused(format!(
            "the host key of {name} is not in {KNOWN_HOSTS} or the controller's sshKnownHosts{other}. {advice}"
        ))
    }

    fn start(network: &'a Network, address: &SshAddress, ip: IpAddr, purpose: Purpose<'_>) -> Result<Self, Cause> {
        let SshAddress { user, host, port, .. } = address;
        let (name, no_keys) = (address.known_hosts_name(), Keys::default());
        let (alias, keys, line, checking, login) = match purpose {
            Purpose::Run { alias, keys, line } => (alias, keys, line, "yes", "publickey"),
            Purpose::LearnHostKey => (name.as_str(), &no_keys, "exit", "accept-new", "none"),
        };
        let program =
            find_program().ok_or_else(|| Cause::Invalid("the program `ssh` is not on davit's PATH".into()))?;
        let directory = write_keys(keys).map_err(|error| {
            Cause::Invalid(format!("SSH needs a writable {}: {}", std::env::temp_dir().display(), error.kind()))
        })?;
        let chosen = [
            format!("HostKeyAlias={alias}"),
            format!("PreferredAuthentications={login}"),
            format!("StrictHostKeyChecking={checking}"),
            format!("UserKnownHostsFile={KNOWN_HOSTS}"),
        ];

        let mut command = Command::new(&program);
        command.args(["-T", "-F", "/dev/null", "-i", PRIVATE_KEY, "-l", user, "-p", &port.to_string()]);
        command.args(OPTIONS.into_iter().chain(chosen.iter().map(String::as_str)).flat_map(|option| ["-o", option]));
        command.args(["--", &ip.to_string(), line]).current_dir(directory.path());
        command.env_clear().env("GIT_PROTOCOL", "version=2").kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = spawn_fenced(&mut command, &program, directory.path())
            .map_err(|error| Cause::Invalid(format!("the program `ssh` cannot run: {error}")))?;
        Ok(Self { network, host: format!("{host}:{port}"), child, directory })
    }

    pub(super) async fn send(&mut self, bytes: &[u8]) -> Result<(), Cause> {
        if let Some(stdin) = &mut self.child.stdin {
            // If the child is gone, the next read says why.
            let _ = self.network.unless_stalled(&self.host, stdin.write_all(bytes)).await?;
        }
        Ok(())
    }

    /// `None` once the command has ended well.
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, Cause> {
        let (child, mut chunk, mut said) = (&mut self.child, BytesMut::with_capacity(CHUNK_BYTES), Vec::new());
        let read = async {
            if child.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.read_buf(&mut chunk).await? > 0 {
                return Ok(None);
            }
            child
                .stderr
                .as_mut()
                .ok_or(io::ErrorKind::BrokenPipe)?
                .take(MAX_STDERR_BYTES)
                .read_to_end(&mut said)
                .await?;
            child.wait().await.map(Some)
        };
        let ended: io::Result<_> = self.network.unless_stalled(&self.host, read).await?;
        match ended {
            Ok(None) => Ok(Some(chunk.freeze())),
            Ok(Some(status)) if status.success() => Ok(None),
            Ok(Some(status)) => Err(self.failure(status.code(), &String::from_utf8_lossy(&said))),
            Err(error) => Err(Cause::Connection { host: self.host.clone(), reason: error.to_string() }),
        }
    }

    fn failure(&self, code: Option<i32>, said: &str) -> Cause {
        const SSH_ITSELF_FAILED: i32 = 255;
        let lines: Vec<_> = said.lines().filter(|line| !line.trim().is_empty()).collect();
        let (host, reason) = (self.host.clone(), one_line(&lines[lines.len().saturating_sub(2)..].join(" ")));
        if code.is_some_and(|code| code != SSH_ITSELF_FAILED) {
            Cause::Status { host, answer: reason }
        } else if said.contains("REVOKED HOST KEY") {
            Cause::Refused(format!("the host key of {host} is marked as revoked"))
        } else if said.contains("Host key verification failed") {
            Cause::UnknownHostKey
        } else if said.contains("Permission denied (") {
            Cause::Denied(reason)
        } else {
            Cause::Connection { host, reason }
        }
    }
}

fn find_program() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).filter_map(|dir| dir.join("ssh").canonicalize().ok()).find(|path| path.is_file())
}

fn write_keys(keys: &Keys) -> io::Result<TempDir> {
    let directory = tempfile::Builder::new().prefix("davit-").permissions(Permissions::from_mode(0o700)).tempdir()?;
    for (name, text) in [(PRIVATE_KEY, keys.private.as_deref().unwrap_or_default()), (KNOWN_HOSTS, &keys.known_hosts)] {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(directory.path().join(name))?;
        file.write_all(text.as_bytes())?;
    }
    Ok(directory)
}

/// Landlock binds one thread and its children for good, so a thread is spent on this.
fn spawn_fenced(command: &mut Command, program: &Path, directory: &Path) -> io::Result<Child> {
    let runtime = tokio::runtime::Handle::current();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || {
            let _entered = runtime.enter();
            fence_this_thread(program, directory).map_err(io::Error::other)?;
            command.spawn()
        })?;
        thread.join().map_err(|_| io::Error::other("confining it failed"))?
    })
}

#[cfg(target_os = "linux")]
fn fence_this_thread(program: &Path, directory: &Path) -> Result<(), landlock::RulesetError> {
    use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};

    const LIBRARIES: [&str; 5] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache"];
    const SYSTEM: [&str; 5] =
        ["/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/ssl/openssl.cnf", "/dev/urandom"];

    let readable = LIBRARIES.into_iter().chain(SYSTEM).map(Path::new).chain([program, directory]);
    let ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V3))?.create()?;
    let ruleset = ruleset.add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V3)))?;
    let writable = [Path::new("/dev/null"), &directory.join(KNOWN_HOSTS)];
    ruleset.add_rules(path_beneath_rules(writable, AccessFs::from_all(ABI::V3)))?.restrict_self().map(drop)
}

#[cfg(not(target_os = "linux"))]
fn fence_this_thread(_program: &Path, _directory: &Path) -> io::Result<()> {
    Ok(())
}
