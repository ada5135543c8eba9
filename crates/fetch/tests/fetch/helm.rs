//! The `helmChart` source, with charts that the real helm packaged, indexed and pushed.

use davit_fetch::{Error, Fetched, Fetcher};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::images::layer;
use crate::support::mock::{Mock, Reply};
use crate::support::programs::{Server, have, run};
use crate::support::repository::package_chart;
use crate::support::web::{ALICE, Web};
use crate::support::{assert_fails, fetcher, fetcher_with, step, text};

const VERSIONS: [&str; 4] = ["1.2.0", "1.10.0+b.1", "2.0.0", "3.0.0-rc.1"];
const PICKS: [(&str, &str); 5] = [
    ("", "2.0.0"),
    ("1.2.0", "1.2.0"),
    ("^1.2", "1.10.0+b.1"),
    ("1.10.0+b.1", "1.10.0+b.1"),
    (">=2.0.0-0", "3.0.0-rc.1"),
];

async fn chart(fetcher: &Fetcher, url: &str, version: &str, login: &[(&str, &str)]) -> Result<Fetched, Error> {
    step(fetcher, "helmChart", json!({"name": "web", "version": version, "repository": {"url": url}}), login).await
}

async fn assert_picks(fetcher: &Fetcher, url: &str) {
    for (range, version) in PICKS {
        let fetched = chart(fetcher, url, range, ALICE).await.unwrap();
        assert!(text(&fetched, "Chart.yaml").contains(&format!("version: {version}\n")), "{range}");
        assert!(fetched.lock_config().contains(&format!("appVersion: \"7\"\n      version: {version}\n")));
        assert!(fetched.tree().file("templates/map.yaml").is_some());
    }
    assert_fails(
        chart(fetcher, url, "^4", ALICE).await,
        "no version of the chart fits \"^4\"; the highest is 3.0.0-rc.1",
    );
    assert_fails(chart(fetcher, url, "1.2.0", &[]).await, "access denied");
}

#[tokio::test]
#[ignore = "needs helm: run hack/test"]
async fn an_index_repository() {
    if !have(&["helm"]) {
        return;
    }
    let (web, fetcher) = (Web::start(), fetcher());
    VERSIONS.iter().for_each(|version| package_chart(&web, version));
    let url = web.url("private/charts");
    for options in ["--json".to_owned(), format!("--url {url}"), String::new()] {
        run(web.root(), &format!("helm repo index charts {options}"));
        assert_picks(&fetcher, &url).await;
    }
    web.take_log();
    chart(&fetcher, &format!("{url}/"), "", ALICE).await.unwrap();
    assert_eq!(web.take_log(), ["304 /private/charts/index.yaml"]);

    web.write("charts/web-2.0.0.tgz", layer(&[("web/Chart.yaml", "")]));
    assert_fails(chart(&self::fetcher(), &url, "", ALICE).await, "digest mismatch");
    let other = json!({"name": "db", "repository": {"url": url}});
    assert_fails(step(&fetcher, "helmChart", other, ALICE).await, "no such chart; it has: web");
}

#[tokio::test]
#[ignore = "needs helm, crane: run hack/test"]
async fn a_digest_pins_an_entry_that_leads_to_a_registry() {
    if !have(&["helm", "crane"]) {
        return;
    }
    let (web, registry) = (Web::start(), Server::crane());
    for version in ["1.2.0", "2.0.0"] {
        package_chart(&web, version);
        run(web.root(), &format!("helm push --plain-http charts/web-{version}.tgz oci://{}/charts", registry.host));
    }
    let digest = hex::encode(Sha256::digest(std::fs::read(web.root().join("charts/web-1.2.0.tgz")).unwrap()));
    let image = format!("{}/charts/web", registry.host);
    let entry = json!({"version": "1.2.0", "digest": digest, "urls": [format!("oci://{image}:1.2.0")]});
    web.write("charts/index.yaml", json!({"apiVersion": "v1", "entries": {"web": [entry]}}).to_string());
    let repository = json!({"url": web.url("charts")});
    let pinned =
        json!({"name": "web", "version": "1.2.0", "digest": format!("sha256:{digest}"), "repository": repository});
    let fetched = step(&fetcher(), "helmChart", pinned.clone(), &[]).await.unwrap();
    assert!(text(&fetched, "Chart.yaml").contains("version: 1.2.0\n"));

    run(web.root(), &format!("crane tag {image}:2.0.0 1.2.0"));
    assert_fails(step(&fetcher(), "helmChart", pinned, &[]).await, "not found");
}

#[tokio::test]
#[ignore = "needs helm, docker-registry, crane, openssl: run hack/test"]
async fn a_registry() {
    if !have(&["helm", "docker-registry", "crane", "openssl"]) {
        return;
    }
    let web = Web::start();
    let registry = Server::docker_registry(web.root());
    let url = format!("oci://{}/charts", registry.host);
    run(web.root(), &format!("crane auth login {} -u alice -p wonderland", registry.host));
    for version in VERSIONS {
        package_chart(&web, version);
        run(
            web.root(),
            &format!("helm push charts/web-{version}.tgz {url} --ca-file ca.crt --registry-config config.json"),
        );
    }
    let ca = std::fs::read_to_string(web.root().join("ca.crt")).unwrap();
    assert_picks(&fetcher_with(|settings| settings.ca_certs = ca), &url).await;
}

#[tokio::test]
async fn a_big_untidy_index_that_points_elsewhere() {
    let (web, elsewhere) = (Web::start(), Mock::start().await);
    elsewhere.store(
        "/web.tgz",
        Reply::ok(layer(&[("renamed/Chart.yaml", "name: web"), ("renamed/charts/a/Chart.yaml", "")])),
    );
    let keywords = "a, ".repeat(100);
    let filler = (0..3000).map(|n| format!("  - version: 1.{n}.0\n    urls: [db.tgz]\n    keywords: [{keywords}]\n"));
    let index = format!(
        "\u{feff}# charts\n---\napiVersion: v1\nentries:\n  none:\n  db:\n{}  web:\n  - null\n  - version: 9.0.0\n    description: 'wrapped\n  by Ruby'\n    sources: [\n  x]\n\
         \x20 - {{version: 1.10, appVersion: 12e34567, a: 99999999999999999999999, b: !!binary /w==, c: .nan, created: 2024-01-01T00:00:00Z, urls: &u ['http://{}/web.tgz']}}\n\
         \x20 - {{version: 1.9, urls: *u}}\n",
        String::from_iter(filler),
        elsewhere.host
    );
    web.write("index.yaml", index.replace('\n', "\r\n"));
    let fetched = chart(&fetcher(), &web.url("private"), "", ALICE).await.unwrap();
    assert_eq!(text(&fetched, "Chart.yaml"), "name: web");
    assert!(fetched.lock_config().contains("version: \"1.10\""), "{}", fetched.lock_config());
    assert_eq!(elsewhere.take_requests()[0].authorization, None);

    let nested = format!("apiVersion: v1\nx: {}", "[".repeat(100_000));
    let aliases = (1..9).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(10)));
    for bad in [
        "<html>".to_owned(),
        String::new(),
        nested,
        format!("apiVersion: v1\na0: &a0 x\n{}", String::from_iter(aliases)),
    ] {
        web.write("index.yaml", bad);
        assert_fails(chart(&fetcher(), &web.origin, "", &[]).await, "not a chart index");
    }
}
