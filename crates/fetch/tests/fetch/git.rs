//! The `git` source over HTTP, against the real `git http-backend`, in both protocols.

use std::time::Duration;

use davit_fetch::{Error, ErrorKind, Fetched, Fetcher};
use serde_json::{Value, json};

use crate::support::mock::{Mock, Reply};
use crate::support::programs::have;
use crate::support::repository::Repository;
use crate::support::web::{ALICE, Web};
use crate::support::{assert_fails, fetcher, fetcher_with, files, step, text};

async fn at(fetcher: &Fetcher, url: &str, reference: &str) -> Result<Fetched, Error> {
    step(fetcher, "git", json!({"url": url, "ref": reference}), &[]).await
}

async fn git(source: Value) -> Result<Fetched, Error> {
    step(&fetcher(), "git", source, &[]).await
}

#[tokio::test]
#[ignore = "needs git: run hack/test"]
async fn every_way_to_name_a_commit() {
    if !have(&["git"]) {
        return;
    }
    let web = Web::start();
    let repository = Repository::new(&web, "web");
    // Long and alike, so that packs hold deltas.
    let content = |version| format!("{version}{}", String::from_iter((0..20_000).map(|n| format!(" {n}"))));
    let mut commits = Vec::new();
    for (version, mark) in
        ["status", "tag -a -m Old v1.2.0", "tag 1.10.0", "tag v2.0.0-rc.1", "branch team/next", "status"]
            .into_iter()
            .enumerate()
    {
        commits.push(repository.commit(&[("a", &content(version)), ("b", &content(version + 10))]));
        repository.git(mark);
    }
    repository.git("update-ref refs/pull/7/head HEAD~2");
    for url in [web.url("web"), web.url("v0/web/"), web.url("moved/web")] {
        let selection = |semver: Value| json!({"refSelection": {"semver": semver}});
        for (mut source, version) in [
            (json!({"ref": "origin/main"}), 5),
            (json!({"ref": "HEAD"}), 5),
            (json!({"ref": "origin/team/next"}), 4),
            (json!({"ref": "team/next", "refSelection": {"semver": {}}}), 4),
            (json!({"ref": "refs/pull/7/head"}), 3),
            (json!({"ref": "v1.2.0"}), 1),
            (json!({"ref": "tags/v1.2.0"}), 1),
            (json!({"ref": "refs/remotes/origin/team/next"}), 4),
            (json!({"ref": commits[0]}), 0),
            (json!({"ref": commits[0][..8]}), 0),
            (json!({"ref": commits[1]}), 1),
            (json!({"ref": commits[2][..8]}), 2),
            (json!({"ref": commits[0], "depth": 0}), 0),
            (json!({"ref": commits[0][..8], "depth": 2}), 0),
            (selection(json!({"constraints": ">=1.0.0"})), 2),
            (selection(json!({"constraints": ">=1.0.0", "prereleases": {}})), 3),
        ] {
            source["url"] = json!(url);
            let fetched = git(source.clone()).await.unwrap_or_else(|error| panic!("{source}: {error}"));
            assert!(
                text(&fetched, "a") == content(version) && text(&fetched, "b") == content(version + 10),
                "{source}"
            );
            assert!(fetched.lock_config().contains(&format!("commitTitle: Change\n      sha: {}", commits[version])));
        }
        assert!(at(&fetcher(), &url, "v1.2.0").await.unwrap().lock_config().contains("tags:\n      - v1.2.0"));
        assert_fails(git(json!({"url": url, "ref": commits[0][..8], "depth": 1})).await, "older than it reaches");
        for missing in ["origin/mai", &"1".repeat(40)] {
            assert_eq!(assert_fails(at(&fetcher(), &url, missing).await, "not found").kind(), ErrorKind::NotFound);
        }
    }
    let url = web.url("web");
    assert_fails(at(&fetcher(), &url, "").await, "ref or refSelection.semver is needed");
    assert_fails(at(&fetcher(), &url, "main\n0000").await, "is not a branch, tag or commit");
    assert_fails(git(json!({"url": url, "ref": "main", "depth": -1})).await, "depth");
    assert_fails(git(json!({"url": url, "refSelection": {"semver": {"constraints": "3.x"}}})).await, "no tag fits");
    assert_fails(at(&fetcher(), &web.url("absent"), "main").await, "repository not found");
    Repository::new(&web, "empty");
    for url in [web.url("empty"), web.url("v0/empty")] {
        assert_fails(at(&fetcher(), &url, "main").await, "ref \"main\" not found");
    }
    repository.git("init -q --object-format=sha256 ../newer");
    assert_fails(at(&fetcher(), &web.url("newer"), "main").await, "SHA-1");
}

#[tokio::test]
#[ignore = "needs git: run hack/test"]
async fn a_commit_is_downloaded_once_for_each_login() {
    if !have(&["git"]) {
        return;
    }
    let (web, fetcher) = (Web::start(), fetcher());
    let repository = Repository::new(&web, "web");
    let (url, commit) = (web.url("web"), repository.commit(&[("a", "1")]));
    futures::future::try_join_all((0..100).map(|_| at(&fetcher, &url, "main"))).await.unwrap();
    assert_eq!(web.take_log(), ["200 /web/info/refs", "200 /web/git-upload-pack", "200 /web/git-upload-pack"]);
    at(&fetcher, &url, &commit).await.unwrap();
    at(&fetcher, &url, "main").await.unwrap();
    assert_eq!(web.take_log(), ["200 /web/info/refs", "200 /web/git-upload-pack"]);
    repository.commit(&[("a", "2")]);
    assert_eq!(files(&at(&fetcher, &url, "main").await.unwrap()), ["a=2"]);

    let private = json!({"url": web.url("private/web"), "ref": commit});
    step(&fetcher, "git", private.clone(), ALICE).await.unwrap();
    assert_fails(step(&fetcher, "git", private.clone(), &[]).await, "access denied");
    assert_fails(step(&fetcher, "git", private, &[("username", "alice"), ("password", "old")]).await, "access denied");
    let hidden = |forced| json!({"url": web.url("hidden/web"), "ref": "main", "forceHTTPBasicAuth": forced});
    assert_fails(step(&fetcher, "git", hidden(false), ALICE).await, "not found");
    step(&fetcher, "git", hidden(true), ALICE).await.unwrap();
}

#[tokio::test]
#[ignore = "needs git: run hack/test"]
async fn submodules_at_any_depth_and_sub_paths_into_them() {
    if !have(&["git"]) {
        return;
    }
    let web = Web::start();
    let [top, middle, bottom] = ["top", "middle", "bottom"].map(|name| Repository::new(&web, name));
    bottom.commit(&[("config/c", "3")]);
    middle.add_submodule("bottom", "inner", &web.url("v0/bottom"));
    middle.commit(&[("b", "2")]);
    top.add_submodule("middle", "vendor/lib", "../middle");
    top.commit(&[("config/a", "1")]);
    bottom.commit(&[("config/c", "later")]);
    let url = web.url("private/top");
    let part =
        async |path: &str| step(&fetcher(), "git", json!({"url": url, "ref": "main", "subPath": path}), ALICE).await;

    let mut all = files(&part("").await.unwrap());
    all.retain(|file| !file.contains(".gitmodules"));
    assert_eq!(all, ["config/a=1", "vendor/lib/b=2", "vendor/lib/inner/config/c=3"]);
    assert_eq!(files(&part("vendor/lib/inner/config").await.unwrap()), ["c=3"]);
    assert_fails(part("config/a").await, "is not a directory in commit");
    assert_fails(part("../x").await, "leaves the tree");

    let elsewhere = Mock::start().await;
    elsewhere.replace(|_| Some(Reply::status(401)));
    top.git(&format!("config -f .gitmodules submodule.vendor/lib.url http://{}/lib", elsewhere.host));
    top.commit(&[]);
    assert_eq!(assert_fails(part("").await, "submodule vendor/lib: ").kind(), ErrorKind::Denied);
    assert!(elsewhere.take_requests().iter().all(|request| request.authorization.is_none()));
    top.git(&format!("config -f .gitmodules submodule.vendor/lib.url {}", middle.path.display()));
    top.commit(&[]);
    assert_fails(part("").await, "submodule vendor/lib: the URL must be");
    assert_eq!(files(&part("config").await.unwrap()), ["a=1"]);
}

#[tokio::test]
#[ignore = "needs git, git-lfs: run hack/test"]
async fn lfs_files_are_fetched_and_checked() {
    if !have(&["git", "git-lfs"]) {
        return;
    }
    let (web, big) = (Web::start(), "x".repeat(5000));
    let repository = Repository::new(&web, "web");
    repository.use_lfs();
    repository.commit(&[("data/a.bin", &big), ("data/b.bin", &big), ("data/empty.bin", "")]);
    let source = |skip| json!({"url": web.url("private/web"), "ref": "main", "subPath": "data", "lfsSkipSmudge": skip});
    let fetched = step(&fetcher(), "git", source(false), ALICE).await.unwrap();
    assert_eq!(files(&fetched), [format!("a.bin={big}"), format!("b.bin={big}"), "empty.bin=".into()]);
    let skipped = step(&fetcher(), "git", source(true), ALICE).await.unwrap();
    let (_, oid) = text(&skipped, "a.bin").split_once("oid sha256:").unwrap();
    assert_fails(
        step(&fetcher_with(|it| it.max_download_bytes = 5000), "git", source(false), ALICE).await,
        "LFS: the download",
    );

    web.write(&format!("web/.git/lfs/objects/{}/{}/{}", &oid[..2], &oid[2..4], &oid[..64]), big.replace('x', "y"));
    assert_fails(step(&fetcher(), "git", source(false), ALICE).await, "LFS: digest mismatch");
    repository.commit(&[(".lfsconfig", &format!("[lfs]\nurl = {}\n", web.url("other")))]);
    assert_fails(step(&fetcher(), "git", source(false), ALICE).await, "LFS: server not found");
}

#[tokio::test]
#[ignore = "needs git: run hack/test"]
async fn a_link_is_a_copy_and_never_leaves_the_repository() {
    if !have(&["git"]) {
        return;
    }
    let web = Web::start();
    let repository = Repository::new(&web, "web");
    let links = [
        ("config/b", "->../shared/b"),
        ("config/c", "->lib/../config/b"),
        ("config/lib", "->../shared/"),
        ("config/up", "->.."),
    ];
    repository.commit(&[&[("config/a", "1"), ("shared/b", "2")], &links[..3]].concat());
    let config = json!({"url": web.url("web"), "ref": "main", "subPath": "config"});
    assert_eq!(files(&git(config.clone()).await.unwrap()), ["a=1", "b=2", "c=2", "lib/b=2"]);
    repository.commit(&links[3..]);
    assert_eq!(files(&git(config.clone()).await.unwrap()), ["a=1", "b=2", "c=2", "lib/b=2"]);
    for target in ["->/etc/hostname", "->../web/config/a", "->bad", "->absent"] {
        repository.commit(&[("bad", target)]);
        assert_fails(at(&fetcher(), &web.url("web"), "main").await, "link \"bad\" leads to nothing");
        git(config.clone()).await.unwrap();
        repository.git("rm -q bad");
    }
}

#[tokio::test]
#[ignore = "needs git: run hack/test"]
async fn limits_and_faults() {
    if !have(&["git"]) {
        return;
    }
    let (web, big) = (Web::start(), "0".repeat(100_000));
    Repository::new(&web, "web").commit(&[("a", &big), ("b", &big), ("c", &big)]);
    let url = web.url("web");
    for limit in [50_000, 250_000] {
        assert_fails(at(&fetcher_with(|it| it.max_unpacked_bytes = limit), &url, "main").await, "unpacked content");
    }
    assert_fails(at(&fetcher_with(|it| it.max_files = 2), &url, "main").await, "limit of 2 files");
    assert_fails(at(&fetcher_with(|it| it.max_download_bytes = 400), &url, "main").await, "download exceeds");

    let mock = Mock::start().await;
    let (url, refs) = (format!("http://{}/web", mock.host), "/web/info/refs?service=git-upload-pack");
    mock.store(refs, Reply::ok("<html>"));
    assert_fails(at(&fetcher(), &url, "main").await, "not a repository on a smart HTTP git server");
    let smart = Reply::ok("000eversion 2\n").header("Content-Type", "application/x-git-upload-pack-advertisement");
    mock.store(refs, smart.clone());
    assert_fails(at(&fetcher(), &url, "main").await, "ends early");
    mock.store(refs, smart.stalling());
    assert_fails(
        at(&fetcher_with(|it| it.stall_timeout = Duration::from_millis(200)), &url, "main").await,
        "no progress",
    );
}
