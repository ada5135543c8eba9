//! Mirrors of registries and of chart repositories.

use davit_api::{Inputs, VersionSelection};
use davit_fetch::{ErrorKind, Fetcher, Settings};
use serde_json::{Value, json};

use crate::support::images::{Image, LOCK_HEAD, digest, layer};
use crate::support::mock::{Mock, Reply};
use crate::support::web::{ALICE, ALICE_HEADER};
use crate::support::{assert_fails, bundle, fetch, fetcher_with, files, image, private_image, step, text};

const OPERATOR_HEADER: &str = "Basic b3A6cw==";

fn mirroring(prefix: &str, mirrors: &[String], only: bool) -> Fetcher {
    fetcher_with(|settings| settings.mirrors = rule(prefix, mirrors, only))
}

fn rule(prefix: &str, mirrors: &[String], only: bool) -> String {
    json!([{"prefix": prefix, "mirrors": mirrors, "mirrorsOnly": only}]).to_string()
}

fn login(host: &str, username: &str, password: &str) -> String {
    json!({"auths": {host: {"username": username, "password": password}}}).to_string()
}

fn only_for(server: &Mock, header: &'static str) {
    server.replace(move |request| (request.authorization.as_deref() != Some(header)).then(|| Reply::status(401)));
}

/// The distinct `Authorization` headers since the last call.
fn logins_seen(server: &Mock) -> Vec<String> {
    let mut seen: Vec<_> = server.take_requests().into_iter().filter_map(|request| request.authorization).collect();
    seen.dedup();
    seen
}

async fn servers() -> [Mock; 3] {
    [Mock::start().await, Mock::start().await, Mock::start().await]
}

#[tokio::test]
async fn mirrors_are_asked_in_order_and_the_origin_last() {
    let [origin, first, second] = servers().await;
    let fetcher = mirroring(&origin.url("team"), &[first.url("a"), second.url("b/c")], false);
    let url = origin.url("team/web:1");
    assert_eq!(assert_fails(image(&fetcher, &url).await, "; origin: tag 1 not found").kind(), ErrorKind::NotFound);
    for (server, name) in [(&origin, "team/web:1"), (&second, "b/c/web:1"), (&first, "a/web:1")] {
        let pushed = server.push(name, &Image::of(&[("from", name)]));
        let fetched = image(&fetcher, &url).await.unwrap();
        assert_eq!(text(&fetched, "from"), name);
        assert!(fetched.lock_config().contains(&origin.url(&format!("team/web@{pushed}"))));
        assert_eq!(fetcher.resolve_digest(&url.parse().unwrap()).await.unwrap(), pushed);
    }
    origin.take_lines();
    first.replace(|_| Some(Reply::status(503)));
    assert_eq!(files(&image(&fetcher, &url).await.unwrap()), ["from=b/c/web:1"]);
    assert_eq!(origin.take_lines(), [""; 0]);
    let outage = assert_fails(image(&fetcher, &origin.url("team/web:2")).await, &format!("mirror {}", first.url("a")));
    assert_eq!(outage.kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn a_mirror_cannot_change_what_a_digest_names() {
    let [origin, bad, good] = servers().await;
    let (real, fake) = (Image::of(&[("a", "1")]), Image::of(&[("a", "2")]));
    let pinned = good.push("web:1", &real);
    let url = origin.url(&format!("web@{pinned}"));
    for (path, body) in [
        (format!("blobs/{}", digest(&real.blobs[1])), vec![0; real.blobs[1].len()]),
        (format!("manifests/{pinned}"), fake.manifest.to_string().into_bytes()),
    ] {
        bad.push("web:1", &real);
        bad.store(&format!("/v2/web/{path}"), Reply::ok(body));
        assert_fails(image(&mirroring(&origin.host, &[bad.url("")], true), &url).await, "digest mismatch");
        let fetched = image(&mirroring(&origin.host, &[bad.url(""), good.url("")], true), &url).await;
        assert_eq!(files(&fetched.unwrap()), ["a=1"]);
    }
}

#[tokio::test]
async fn a_closed_origin_is_not_contacted_even_by_way_of_its_mirror() {
    let [origin, mirror, _] = servers().await;
    origin.push("web:1", &Image::of(&[("a", "1")]));
    let (fetcher, url) = (mirroring(&origin.host, &[mirror.url("")], true), origin.url("web:1"));
    assert_fails(image(&fetcher, &url).await, &format!("mirror {}: tag 1 not found", mirror.host));
    for reply in [
        Reply::status(307).header("Location", &format!("http://{}", origin.url("v2/web/manifests/1"))),
        Reply::status(401).header("WWW-Authenticate", &format!("Bearer realm=\"http://{}\"", origin.url("token"))),
    ] {
        mirror.replace(move |_| Some(reply.clone()));
        assert_fails(image(&fetcher, &url).await, "mirrorsOnly");
    }
    assert_fails(image(&mirroring("*", &[], true), &url).await, "mirrorsOnly");
    assert_eq!(origin.take_lines(), [""; 0]);
}

#[tokio::test]
async fn one_rule_can_mirror_every_registry() {
    let [origin, mirror, _] = servers().await;
    mirror.push(&format!("all/{}/web:1", origin.host.replace(':', "-")), &Image::of(&[("a", "1")]));
    mirror.push("own:1", &Image::of(&[("a", "2")]));
    let fetcher = mirroring("*", &[mirror.url("all")], true);
    assert_eq!(files(&image(&fetcher, &origin.url("web:1")).await.unwrap()), ["a=1"]);
    assert_eq!(files(&image(&fetcher, &mirror.url("own:1")).await.unwrap()), ["a=2"]);
}

#[tokio::test]
async fn each_host_gets_only_its_own_login() {
    let [origin, mirror, _] = servers().await;
    for server in [&origin, &mirror] {
        server.push("web:1", &Image::of(&[("from", &server.host)]));
        only_for(server, ALICE_HEADER);
    }
    let (fetcher, url) = (mirroring(&origin.host, &[mirror.url("")], false), origin.url("web:1"));
    let [for_origin, for_mirror] = [&origin, &mirror].map(|server| login(&server.host, "alice", "wonderland"));
    for secret in [ALICE, &[(".dockerconfigjson", for_origin.as_str())]] {
        assert_eq!(text(&private_image(&fetcher, &url, secret).await.unwrap(), "from"), origin.host);
        assert_eq!(logins_seen(&mirror), [""; 0]);
    }
    let fetched = private_image(&fetcher, &url, &[(".dockerconfigjson", &for_mirror)]).await;
    assert_eq!(text(&fetched.unwrap(), "from"), mirror.host);
    assert_eq!(assert_fails(image(&fetcher, &url).await, "mirrorCredentials").kind(), ErrorKind::Denied);

    only_for(&mirror, OPERATOR_HEADER);
    let fetcher = fetcher_with(|settings| {
        settings.mirrors = rule(&origin.host, &[mirror.url("")], false);
        settings.mirror_credentials = login(&mirror.host, "op", "s");
    });
    origin.take_lines();
    assert_eq!(text(&image(&fetcher, &url).await.unwrap(), "from"), mirror.host);
    assert_fails(image(&fetcher, &mirror.url("web:1")).await, "access denied");
    assert_fails(image(&fetcher, &origin.url("web:2")).await, "access denied");
    assert_eq!(logins_seen(&origin), [""; 0]);
}

#[tokio::test]
async fn tags_come_from_the_first_place_where_one_fits() {
    let [origin, mirror, _] = servers().await;
    for (server, tags) in [(&mirror, &["1.0.0"][..]), (&origin, &["1.0.0", "1.1.0", "2.0.0"])] {
        server.store("/v2/web/tags/list?n=1000", Reply::ok(json!({"tags": tags}).to_string()));
        tags.iter().for_each(|tag| drop(server.push(&format!("web:{tag}"), &Image::of(&[("tag", tag)]))));
    }
    let (fetcher, url) = (mirroring(&origin.host, &[mirror.url("")], false), origin.url("web"));
    for (constraints, tag) in [("1.x", "1.0.0"), ("2.x", "2.0.0")] {
        let steps = json!([{"image": {"url": url, "tagSelection": {"semver": {"constraints": constraints}}}}]);
        assert_eq!(text(&fetch(&fetcher, steps, &Inputs::default()).await.unwrap(), "tag"), tag);
        let selection = VersionSelection { constraints: constraints.into(), prereleases: None };
        assert_eq!(fetcher.select_tag(&url.parse().unwrap(), &selection).await.unwrap(), tag);
        assert!(versions(&fetcher, &format!("oci://{}", origin.host), constraints).await.contains(&tag.to_owned()));
        assert_eq!(origin.take_lines().is_empty(), tag == "1.0.0");
    }
    assert_eq!(versions(&fetcher, &format!("oci://{}", origin.host), "3.x").await, ["1.0.0"]);
}

#[tokio::test]
async fn a_relocated_lock_has_the_original_name() {
    let [origin, mirror, elsewhere] = servers().await;
    let part = mirror.push("cache/all:part", &Image::of(&[("a", "1")]));
    let lock = format!("{LOCK_HEAD}images:\n- image: {}@{part}\n", elsewhere.url("web"));
    mirror.push("cache/all:1", &Image::bundle(&lock));
    let fetcher = mirroring(&origin.host, &[mirror.url("cache")], true);
    for name in [origin.url("all"), mirror.url("cache/all")] {
        let fetched = bundle(&fetcher, &format!("{name}:1")).await.unwrap();
        assert!(text(&fetched, ".imgpkg/images.yml").contains(&format!("{name}@{part}")));
    }
}

fn chart(url: &str, version: &str) -> Value {
    json!({"name": "web", "version": version, "repository": {"url": url}})
}

async fn versions(fetcher: &Fetcher, url: &str, wanted: &str) -> Vec<String> {
    let source = serde_json::from_value(chart(url, wanted)).unwrap();
    let listed = fetcher.chart_versions(&source, &Inputs::default(), Default::default()).await.unwrap();
    listed.versions.into_iter().map(|it| it.version).collect()
}

/// Serves one version of the chart `web` in `directory`, with an index that says it is at `url`.
fn publish(server: &Mock, directory: &str, version: &str, url: &str) {
    let archive = layer(&[("web/Chart.yaml", &format!("name: web\nversion: {version}\n")), ("web/version", version)]);
    let entry = json!({"version": version, "urls": [url], "digest": digest(&archive)});
    let index = json!({"apiVersion": "v1", "entries": {"web": [entry]}});
    server.store(&format!("/{directory}/index.yaml"), Reply::ok(index.to_string()));
    server.store(&format!("/{directory}/web.tgz"), Reply::ok(archive));
}

fn http(server: &Mock, path: &str) -> String {
    format!("http://{}", server.url(path))
}

#[tokio::test]
async fn a_copy_of_a_chart_repository_serves_its_archives_wherever_the_index_points() {
    let [origin, mirror, releases] = servers().await;
    only_for(&mirror, OPERATOR_HEADER);
    let url = http(&origin, "charts?token=hunter2");
    for archive in ["web.tgz".to_owned(), http(&origin, "charts/web.tgz"), http(&releases, "v1/web.tgz")] {
        publish(&mirror, "copy", "1.0.0", &archive);
        let fetcher = fetcher_with(|settings| {
            settings.mirrors = rule(&http(&origin, "charts"), &[http(&mirror, "copy")], true);
            settings.mirror_credentials = login(&mirror.host, "op", "s");
        });
        assert_eq!(text(&step(&fetcher, "helmChart", chart(&url, "1.x"), ALICE).await.unwrap(), "version"), "1.0.0");
        assert_eq!(mirror.take_lines(), ["GET /copy/index.yaml", "GET /copy/web.tgz"]);
        assert_eq!(versions(&fetcher, &url, "").await, ["1.0.0"]);
        assert_fails(step(&fetcher, "helmChart", chart(&url, "2.x"), ALICE).await, "no version of the chart fits");
        assert_eq!(logins_seen(&mirror), [OPERATOR_HEADER]);
        let outside = chart(&http(&origin, "charts/..%2Fother"), "");
        assert_fails(step(&fetcher, "helmChart", outside, &[]).await, "no .. in its path");
    }
    assert_eq!((origin.take_lines(), releases.take_lines()), (vec![], vec![]));
}

#[tokio::test]
async fn what_a_chart_mirror_lacks_or_spoils_comes_from_the_origin() {
    let [origin, mirror, _] = servers().await;
    publish(&origin, "charts", "2.0.0", "web.tgz");
    publish(&mirror, "copy", "1.0.0", "web.tgz");
    let url = http(&origin, "charts");
    let fetcher = || mirroring(&url, &[http(&mirror, "copy")], false);
    assert_eq!(versions(&fetcher(), &url, "2.x").await, ["2.0.0"]);
    only_for(&origin, ALICE_HEADER);
    assert_eq!(text(&step(&fetcher(), "helmChart", chart(&url, "2.x"), ALICE).await.unwrap(), "version"), "2.0.0");
    publish(&mirror, "copy", "2.0.0", "web.tgz");
    mirror.store("/copy/web.tgz", Reply::ok(layer(&[("web/Chart.yaml", ""), ("web/version", "spoilt")])));
    assert_eq!(text(&step(&fetcher(), "helmChart", chart(&url, "2.x"), ALICE).await.unwrap(), "version"), "2.0.0");
    assert_eq!(logins_seen(&mirror), [""; 0]);
}

#[test]
fn bad_settings_are_refused_by_their_key() {
    type Change = fn(&mut Settings);
    let changes: [(&str, Change); 3] = [
        ("mirrors[0]", |settings| settings.mirrors = "[hunter2]".into()),
        ("mirrorCredentials", |settings| settings.mirror_credentials = "hunter2".into()),
        ("entry 2 of plainHTTPRegistries", |settings| settings.plain_http_registries = "a,http://hunter2".into()),
    ];
    for (key, change) in changes {
        let mut settings = Settings::default();
        change(&mut settings);
        let message = Fetcher::new(settings).err().unwrap().to_string();
        assert!(message.contains(key) && !message.contains("hunter2"), "{message}");
    }
}
