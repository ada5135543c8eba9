//! The `http` source.

use std::time::Duration;

use davit_fetch::{Error, ErrorKind, Fetched, Fetcher};
use serde_json::json;

use crate::support::images::{digest, gzip, layer, tar};
use crate::support::mock::{Mock, Reply};
use crate::support::programs::{have, run};
use crate::support::web::{ALICE, ALICE_HEADER, Web};
use crate::support::{assert_fails, fetcher, fetcher_with, files, step};

async fn get(fetcher: &Fetcher, url: String) -> Result<Fetched, Error> {
    step(fetcher, "http", json!({"url": url}), &[]).await
}

#[tokio::test]
#[ignore = "needs zip, tar: run hack/test"]
async fn archives_are_told_by_content_and_held_to_the_limits() {
    if !have(&["zip", "tar"]) {
        return;
    }
    let web = Web::start();
    web.write("in/top.yml", "1");
    web.write("in/config/a.yml", "2".repeat(2000));
    web.write("in/config/._a.yml", [0, 5, 0x16, 7]);
    let commands = [
        "zip -qr ../0.x .",
        "zip -qr0 ../1.x .",
        "zip -qr -fz ../2.x .",
        "tar czf ../3.x .",
        "tar cf ../4.x --format=v7 .",
    ];
    for (index, command) in commands.into_iter().enumerate() {
        run(&web.root().join("in"), command);
        let url = web.url(&format!("{index}.x"));
        let all = get(&fetcher(), url.clone()).await.unwrap();
        assert_eq!(files(&all), [format!("config/a.yml={}", "2".repeat(2000)), "top.yml=1".into()], "{command}");
        let part = step(&fetcher(), "http", json!({"url": url, "subPath": "config/"}), &[]).await.unwrap();
        assert_eq!(Vec::from_iter(part.tree().files_under("").map(|(path, _)| path)), ["a.yml"]);

        assert_fails(get(&fetcher_with(|it| it.max_files = 2), url.clone()).await, "limit of 2 files");
        assert_fails(get(&fetcher_with(|it| it.max_unpacked_bytes = 1999), url.clone()).await, "unpacked content");
        assert_fails(get(&fetcher_with(|it| it.max_download_bytes = 99), url).await, "download exceeds");
    }
    let mut stored = std::fs::read(web.root().join("1.x")).unwrap();
    let inside = stored.windows(9).position(|bytes| bytes == b"222222222").unwrap();
    stored[inside] = b'3';
    web.write("damaged.zip", stored);
    assert_fails(get(&fetcher(), web.url("damaged.zip")).await, "not a readable archive");
}

#[tokio::test]
async fn anything_else_is_one_file() {
    let (mock, long) = (Mock::start().await, "a: 1\n".repeat(200));
    for (target, body, name) in [
        ("/v1/my%20app.yml?token=1", long.clone().into_bytes(), "my app.yml"),
        ("/", Vec::new(), "content"),
        ("/..%2f..", b"x".to_vec(), "content"),
        ("/app.yml.gz", gzip(long.as_bytes()), "app.yml.gz"),
    ] {
        mock.store(target, Reply::ok(body.clone()));
        let fetched = get(&fetcher(), format!("http://{}{target}", mock.host)).await.unwrap();
        assert_eq!(fetched.tree().file(name).unwrap().content(), &body);
        assert!(fetched.lock_config().contains("http: {}"));
    }
}

#[tokio::test]
async fn a_damaged_or_unsafe_archive_is_refused() {
    let (web, good) = (Web::start(), layer(&[("config/a.yml", &"a: 1\n".repeat(999))]));
    let mut wrong_sum = good.clone();
    wrong_sum[good.len() - 6] ^= 1;
    for (content, expected) in [
        (good[..good.len() / 2].to_vec(), "not a readable archive"),
        (wrong_sum, "checksum"),
        (tar(&[("config/../../x", "")]), "could leave the tree"),
        (tar(&[("config/a.yml", ""), ("docs/b.yml", "->/etc/hostname")]), "\"docs/b.yml\" is a link"),
    ] {
        web.write("a.tgz", content);
        assert_eq!(assert_fails(get(&fetcher(), web.url("a.tgz")).await, expected).kind(), ErrorKind::BadContent);
    }
    step(&fetcher(), "http", json!({"url": web.url("a.tgz"), "subPath": "config"}), &[]).await.unwrap();
    web.write("padded.tgz", [good, vec![0; 512]].concat());
    assert!(get(&fetcher(), web.url("padded.tgz")).await.unwrap().tree().file("config/a.yml").is_some());
}

#[tokio::test]
#[ignore = "needs zip, tar, ln: run hack/test"]
async fn a_link_is_a_copy_and_never_leaves_the_archive() {
    if !have(&["zip", "tar", "ln"]) {
        return;
    }
    let web = Web::start();
    web.write("in/shared/b", "2");
    web.write("in/config/a", "1");
    for link in [
        "config/a shared/hard",
        "-s b shared/c",
        "-s ../shared/ config/lib",
        "-s lib/../config/a config/d",
        "-s .. config/up",
    ] {
        run(&web.root().join("in"), &format!("ln {link}"));
    }
    for (name, command) in [("a.zip", "zip -qry ../a.zip ."), ("a.tgz", "tar czf ../a.tgz . shared/hard config/a")] {
        run(&web.root().join("in"), command);
        let fetched = step(&fetcher(), "http", json!({"url": web.url(name), "subPath": "config"}), &[]).await.unwrap();
        assert_eq!(files(&fetched), ["a=1", "d=1", "lib/b=2", "lib/c=2", "lib/hard=1"], "{name}");
    }
    for entries in [
        [("a", "1"), ("bad", "->../a")],
        [("a", "1"), ("bad", "->absent")],
        [("c", "->bad"), ("bad", "->c")],
        [("bad", "->."), ("bad/a", "1")],
    ] {
        web.write("a.tar", tar(&entries));
        assert_fails(get(&fetcher(), web.url("a.tar")).await, "\"bad\" is a link that leads to nothing");
    }

    let link = |level: usize, name| (format!("{level}/{name}"), format!("->../{}", level + 1));
    let doubling = Vec::from_iter((0..40).flat_map(|level| [link(level, "a"), link(level, "b")]));
    let big = "0".repeat(1 << 20);
    for (content, limit) in [("", "limit of 20000 files"), (&big, "unpacked content exceeds")] {
        let links = doubling.iter().map(|(name, target)| (name.as_str(), target.as_str()));
        web.write("a.tar", tar(&Vec::from_iter(links.chain([("40/file", content)]))));
        assert_fails(get(&fetcher(), web.url("a.tar")).await, limit);
    }
}

#[tokio::test]
async fn a_checksum_pins_and_otherwise_each_sync_checks_once() {
    let (web, fetcher) = (Web::start(), fetcher());
    let pinned = |sum: &str| step(&fetcher, "http", json!({"url": web.url("a"), "sha256": sum}), &[]);
    let sum = digest(b"1")["sha256:".len()..].to_uppercase();
    web.write("a", "1");
    futures::future::try_join_all((0..100).map(|_| pinned(&sum))).await.unwrap();
    web.write("a", "2");
    assert_eq!(files(&pinned(&sum).await.unwrap()), ["a=1"]);
    assert_eq!(web.take_log(), ["200 /a"]);
    assert_fails(pinned(&"0".repeat(64)).await, "digest mismatch");
    assert_fails(pinned("abc").await, "64 hex digits");

    web.take_log();
    for content in ["2", "2", "3"] {
        web.write("a", content);
        assert_eq!(files(&get(&fetcher, web.url("a")).await.unwrap()), [format!("a={content}")]);
    }
    assert_eq!(web.take_log(), ["200 /a", "304 /a", "200 /a"]);
}

#[tokio::test]
async fn a_login_serves_its_owner_and_its_origin_only() {
    let (web, fetcher) = (Web::start(), fetcher());
    web.write("a", "1");
    let source = json!({"url": web.url("private/a?key=hunter2"), "sha256": digest(b"1")});
    let with = |data| step(&fetcher, "http", source.clone(), data);
    with(&[("username", "alice\r\n"), ("password", "\u{feff}wonderland\n")]).await.unwrap();
    assert_fails(with(&[]).await, "access denied, and the step has no secretRef");
    let denied = assert_fails(with(&[("username", "alice"), ("password", "hunter2")]).await, "in Secret \"login\"");
    assert!(!denied.to_string().contains("hunter2"), "{denied}");
    assert_fails(with(&[("user", "alice")]).await, "key \"user\" is unknown");
    get(&fetcher, web.url("private/a").replace("//", "//alice:wonderland@")).await.unwrap();

    let (first, second) = (Mock::start().await, Mock::start().await);
    first.store("/a", Reply::status(302).header("Location", &format!("http://{}/b", second.host)));
    second.store("/b", Reply::ok("1"));
    let moved = step(&fetcher, "http", json!({"url": format!("http://{}/a", first.host)}), ALICE).await.unwrap();
    assert_eq!(files(&moved), ["a=1"]);
    let sent = [first, second].map(|mock| mock.take_requests().remove(0).authorization);
    assert_eq!(sent, [Some(ALICE_HEADER.to_owned()), None]);
}

#[tokio::test]
async fn a_bearer_token_serves_its_owner_and_its_origin_only() {
    let (first, second, fetcher) = (Mock::start().await, Mock::start().await, fetcher());
    first.store("/a", Reply::status(302).header("Location", &format!("http://{}/b", second.host)));
    second.store("/b", Reply::ok("1"));
    let source = json!({"url": format!("http://{}/a", first.host), "sha256": digest(b"1")});
    let with = |data| step(&fetcher, "http", source.clone(), data);
    assert_eq!(files(&with(&[("token", "\u{feff}hunter2\r\n")]).await.unwrap()), ["a=1"]);
    let sent = [&first, &second].map(|mock| mock.take_requests().remove(0).authorization);
    assert_eq!(sent, [Some("Bearer hunter2".to_owned()), None]);

    // What one token fetched is not there for another.
    first.store("/a", Reply::status(401));
    let refusals = [
        assert_fails(with(&[("token", "hunter3")]).await, "access denied"),
        assert_fails(with(&[("token", "hunter2"), ("username", "alice")]).await, "cannot go with a username"),
        assert_fails(with(&[("token", "hunter2\r\nHost: other")]).await, "line break"),
        assert_fails(with(&[("token", "\n")]).await, "is empty"),
    ];
    assert!(refusals.iter().all(|error| !error.to_string().contains("hunter")));
}

#[tokio::test]
async fn faults_are_reported_without_a_retry() {
    let mock = Mock::start().await;
    let url = format!("http://{}/a", mock.host);
    for (reply, expected) in
        [(Reply::status(204), "204"), (Reply::status(404), "file not found"), (Reply::status(503), "503")]
    {
        mock.store("/a", reply);
        assert_fails(get(&fetcher(), url.clone()).await, expected);
    }
    for (stated, seconds) in [(40, 40), (u64::MAX, 600)] {
        mock.store("/a", Reply::status(429).header("Retry-After", &stated.to_string()));
        let wait = assert_fails(get(&fetcher(), url.clone()).await, "429").retry_after();
        assert_eq!(wait, Some(Duration::from_secs(seconds)));
    }
    assert_eq!(mock.take_requests().len(), 5);
    mock.store("/a", Reply::ok("1234").stalling());
    assert_fails(get(&fetcher_with(|it| it.stall_timeout = Duration::from_millis(200)), url).await, "no progress");
    assert_fails(get(&fetcher(), "file:///a".into()).await, "must start with http");
}
