//! The `git` source over SSH, against the real sshd.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::json;

use crate::support::programs::{Server, have, run};
use crate::support::repository::Repository;
use crate::support::web::{ALICE_HEADER, Web};
use crate::support::{assert_fails, fetcher, fetcher_with, files, step, text};

const KEY: &str = "ssh-privatekey";
const HOSTS: &str = "ssh-knownhosts";

fn read(web: &Web, name: &str) -> String {
    std::fs::read_to_string(web.root().join(name)).unwrap()
}

fn url(web: &Web, host: &str, name: &str) -> String {
    format!("ssh://{}@{host}{}/{name}", run(web.root(), "id -un"), web.root().display())
}

#[tokio::test]
#[ignore = "needs git, ssh, sshd, ssh-keygen: run hack/test"]
async fn keys_and_known_hosts() {
    if !have(&["git", "ssh", "sshd", "ssh-keygen"]) {
        return;
    }
    let (web, fetcher) = (Web::start(), fetcher());
    let commit = Repository::new(&web, "it's$HOME!").commit(&[("a", "1")]);
    let sshd = Server::sshd(web.root(), "AcceptEnv GIT_PROTOCOL");
    let host = sshd.host.replace("127.0.0.1", "localhost");
    let source = json!({"url": url(&web, &host, "it's$HOME!"), "ref": commit});
    let with = async |data: &[(&str, &str)]| step(&fetcher, "git", source.clone(), data).await;
    let (key, name) = (read(&web, "client"), host.replace("localhost", "[localhost]"));
    let known = format!("{name} {}", read(&web, "host.pub"));
    web.write("hashed", &known);
    run(web.root(), "ssh-keygen -q -H -f hashed");

    let as_saved = format!("\u{feff}{}", key.trim().replace('\n', "\r\n"));
    for known in [known.clone(), read(&web, "hashed"), known.replace(&name, "localhost")] {
        assert_eq!(files(&with(&[(KEY, &as_saved), (HOSTS, &known)]).await.unwrap()), ["a=1"]);
    }
    let line = known.split(' ').take(3).collect::<Vec<_>>().join(" ");
    assert_fails(
        with(&[(KEY, &key)]).await,
        &format!("sshKnownHosts. If this is the server's key, add the line: {line}"),
    );
    let changed = format!("{name} {}", read(&web, "client.pub"));
    assert_fails(with(&[(KEY, &key), (HOSTS, &changed)]).await, "the key was changed");
    assert_fails(with(&[(KEY, &key), (HOSTS, &format!("{known}@revoked {known}"))]).await, "marked as revoked");
    // Lines for other hosts, or in the other place, do not hide the one that fits.
    for (own, common) in [(known.replace(&name, "localhost"), "|1|AAAA|AAAA k k"), ("other k k".to_owned(), &known)] {
        let trusting = fetcher_with(|settings| settings.ssh_known_hosts = common.to_owned());
        step(&trusting, "git", source.clone(), &[(KEY, &key), (HOSTS, &own)]).await.unwrap();
    }
    for wrong in [format!("{name} {}", read(&web, "client.pub")), String::new()] {
        assert_fails(with(&[(KEY, &key), (HOSTS, &wrong)]).await, "is not in ssh-knownhosts");
    }
    assert_fails(with(&[(KEY, &read(&web, "host")), (HOSTS, &known)]).await, "access denied with the credentials");
    assert_fails(with(&[]).await, "needs a secretRef with the key ssh-privatekey");
    let absent = json!({"url": url(&web, &host, "absent"), "ref": "main"});
    assert_fails(
        step(&fetcher, "git", absent, &[(KEY, &key), (HOSTS, &known)]).await,
        "does not appear to be a git repository",
    );
}

#[tokio::test]
#[ignore = "needs git, git-lfs, ssh, sshd, ssh-keygen: run hack/test"]
async fn submodules_and_lfs_in_both_protocols() {
    if !have(&["git", "git-lfs", "ssh", "sshd", "ssh-keygen"]) {
        return;
    }
    let web = Web::start();
    let [top, lib] = ["top", "lib"].map(|name| Repository::new(&web, name));
    lib.commit(&[("b", "2")]);
    top.use_lfs();
    top.add_submodule("lib", "lib", "../lib");
    top.commit(&[("a.bin", "large")]);
    top.git("tag -a -m First v1.0.0");
    lib.commit(&[("b", "later")]);
    let login = json!({"href": web.url("private/top.git/info/lfs"), "header": {"Authorization": ALICE_HEADER}});
    web.write("git-lfs-authenticate", format!("#!/bin/sh\n[ \"$2\" = download ] && echo '{login}'\n"));
    std::fs::set_permissions(web.root().join("git-lfs-authenticate"), PermissionsExt::from_mode(0o700)).unwrap();

    for settings in ["AcceptEnv GIT_PROTOCOL", ""] {
        let sshd = Server::sshd(web.root(), settings);
        let source = json!({"url": url(&web, &sshd.host, "top"), "refSelection": {"semver": {"constraints": "1.x"}}});
        let known = format!("127.0.0.1 {}", read(&web, "host.pub"));
        let fetched = step(&fetcher(), "git", source, &[(KEY, &read(&web, "client")), (HOSTS, &known)]).await.unwrap();
        assert_eq!((text(&fetched, "a.bin"), text(&fetched, "lib/b")), ("large", "2"));
    }
}

#[tokio::test]
#[ignore = "needs ssh: run hack/test"]
async fn a_silent_server_is_given_up() {
    if !have(&["ssh"]) {
        return;
    }
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let source = json!({"url": format!("ssh://{}/web", silent.local_addr().unwrap()), "ref": "main"});
    let impatient = fetcher_with(|settings| settings.stall_timeout = Duration::from_millis(300));
    assert_fails(step(&impatient, "git", source, &[(KEY, "unused")]).await, "no progress");
}
