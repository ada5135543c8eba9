//! Images pushed by crane to crane's registry and to the reference registry.

use std::path::Path;

use davit_api::Inputs;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::images::{LOCK_HEAD, tar};
use crate::support::programs::{Server, have, run};
use crate::support::{assert_fails, bundle, fetch, fetcher, fetcher_with, files, image, private_image, text};

const ALICE: &[(&str, &str)] = &[("username", "alice"), ("password", "wonderland")];

fn push(directory: &Path, target: &str, options: &str, entries: &[(&str, &str)]) -> String {
    std::fs::write(directory.join("layer.tar"), tar(entries)).unwrap();
    run(directory, &format!("crane append --insecure -f layer.tar -t {target} {options}"))
}

#[tokio::test]
#[ignore = "needs crane: run hack/test"]
async fn docker_and_oci_images_indexes_and_tag_selection() {
    if !have(&["crane"]) {
        return;
    }
    let (registry, scratch, fetcher) = (Server::crane(), tempfile::tempdir().unwrap(), fetcher());
    let (web, directory) = (format!("{}/team/web", registry.host), scratch.path());
    let docker = push(directory, &format!("{web}:1.0.0"), "", &[("a", "1"), ("b", "1")]);
    push(directory, &format!("{web}:1.1.0"), &format!("-b {docker}"), &[(".wh.a", ""), ("c", "2")]);
    let oci = push(directory, &format!("{web}:oci"), "--oci-empty-base", &[("oci", "1")]);
    run(directory, &format!("crane index append -m {oci} -t {web}:index"));
    run(directory, &format!("crane index append --docker-empty-base -m {docker} -t {web}:list"));

    assert_eq!(files(&image(&fetcher, &docker).await.unwrap()), ["a=1", "b=1"]);
    assert_eq!(files(&image(&fetcher, &format!("{web}:list")).await.unwrap()), ["a=1", "b=1"]);
    assert_eq!(files(&image(&fetcher, &format!("{web}:index")).await.unwrap()), ["oci=1"]);
    let steps = json!([{"image": {"url": web, "tagSelection": {"semver": {"constraints": "1.x"}}}}]);
    assert_eq!(files(&fetch(&fetcher, steps, &Inputs::default()).await.unwrap()), ["b=1", "c=2"]);
}

#[tokio::test]
#[ignore = "needs crane: run hack/test"]
async fn a_bundle_copied_with_its_images_is_relocated() {
    if !have(&["crane"]) {
        return;
    }
    let (registry, scratch) = (Server::crane(), tempfile::tempdir().unwrap());
    let (host, directory) = (&registry.host, scratch.path());
    let app = push(directory, &format!("{host}/src/app:1"), "", &[("app", "")]);
    let lock = format!("{LOCK_HEAD}images:\n- image: {app}\n");
    push(directory, &format!("{host}/src/bundle:1"), "", &[(".imgpkg/images.yml", &lock)]);
    run(directory, &format!("crane mutate -l dev.carvel.imgpkg.bundle=true {host}/src/bundle:1"));
    run(directory, &format!("crane copy {host}/src/bundle:1 {host}/air/all:1"));
    run(directory, &format!("crane copy {app} {host}/air/all:app"));

    assert_eq!(text(&bundle(&fetcher(), &format!("{host}/src/bundle:1")).await.unwrap(), ".imgpkg/images.yml"), lock);
    let copied = bundle(&fetcher(), &format!("{host}/air/all:1")).await.unwrap();
    assert!(text(&copied, ".imgpkg/images.yml").contains(&app.replace("src/app", "air/all")));
}

/// A proxy that tunnels every CONNECT to `target`.
async fn proxy_to(target: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(&target).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    url
}

#[tokio::test]
#[ignore = "needs docker-registry, crane, openssl: run hack/test"]
async fn tls_passwords_and_proxies() {
    if !have(&["docker-registry", "crane", "openssl"]) {
        return;
    }
    let scratch = tempfile::tempdir().unwrap();
    let (registry, directory) = (Server::docker_registry(scratch.path()), scratch.path());
    let (host, url) = (&registry.host, format!("{}/web:1", registry.host));
    run(directory, &format!("crane auth login {host} -u alice -p wonderland"));
    push(directory, &url, "", &[("a", "1")]);
    let read = |name| std::fs::read_to_string(directory.join(name)).unwrap();
    let (ca, docker_config) = (read("ca.crt"), read("config.json"));

    assert_fails(private_image(&fetcher(), &url, ALICE).await, "certificate");
    let skipping = |host: &str| fetcher_with(|settings| settings.skip_tls_verify = vec![host.to_owned()]);
    assert_fails(private_image(&skipping("127.0.0.1:1"), &url, ALICE).await, "certificate");
    assert_eq!(files(&private_image(&skipping(host), &url, ALICE).await.unwrap()), ["a=1"]);

    let trusting = fetcher_with(|settings| settings.ca_certs = format!("\u{feff}{}", ca.replace('\n', "\r\n")));
    assert_fails(image(&trusting, &url).await, "access denied, and the step has no secretRef");
    assert_fails(private_image(&trusting, &url, &[("username", "alice"), ("password", "old")]).await, "access denied");
    assert_eq!(
        files(&private_image(&trusting, &url, &[(".dockerconfigjson", &docker_config)]).await.unwrap()),
        ["a=1"]
    );
    assert_fails(private_image(&trusting, &format!("{host}/web:2"), ALICE).await, "tag 2 not found");
    assert!(private_image(&trusting, &url.replace("127.0.0.1", "localhost"), ALICE).await.is_ok());

    // The name is never resolved here: it reaches only the proxy.
    let proxy = proxy_to(host.clone()).await;
    let proxied = fetcher_with(|settings| (settings.ca_certs, settings.https_proxy) = (ca, Some(proxy)));
    assert_eq!(files(&private_image(&proxied, "registry.test/web:1", ALICE).await.unwrap()), ["a=1"]);
}
