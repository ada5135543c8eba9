//! Files, repositories and chart indexes over TLS, with certificates that the real openssl made.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::support::images::layer;
use crate::support::mock::{Mock, Reply};
use crate::support::programs::{have, run};
use crate::support::repository::Repository;
use crate::support::web::{ALICE, Web};
use crate::support::{assert_fails, fetcher, fetcher_with, step, text};

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
const AS_CA: &str = "-addext basicConstraints=critical,CA:TRUE";

/// Makes `<name>.crt` for `127.0.0.1`, and gives its text.
fn certify(web: &Web, name: &str, options: &str) -> String {
    let subject = format!("-subj /CN={name} -addext subjectAltName=IP:127.0.0.1");
    run(web.root(), &format!("openssl req -x509 {NEW_KEY} {subject} {options} -keyout {name}.key -out {name}.crt"));
    std::fs::read_to_string(web.root().join(format!("{name}.crt"))).unwrap()
}

/// Serves what the plain server at `behind` does, as `<name>.crt`. Gives the origin.
async fn with_tls(web: &Web, name: &str, behind: &str) -> String {
    let certificate = CertificateDer::from_pem_file(web.root().join(format!("{name}.crt"))).unwrap();
    let key = PrivateKeyDer::from_pem_file(web.root().join(format!("{name}.key"))).unwrap();
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)
        .unwrap();
    let (acceptor, behind) = (TlsAcceptor::from(Arc::new(config)), behind.replace("http://", ""));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let Ok(mut client) = acceptor.accept(client).await else { continue };
            let mut server = TcpStream::connect(&behind).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    origin
}

#[tokio::test]
#[ignore = "needs openssl, git: run hack/test"]
async fn every_source_checks_the_certificate() {
    if !have(&["openssl", "git"]) {
        return;
    }
    let web = Web::start();
    Repository::new(&web, "web").commit(&[("a", "1")]);
    web.write("a", "1");
    web.write("web.tgz", layer(&[("web/Chart.yaml", ""), ("web/a", "1")]));
    web.write(
        "index.yaml",
        "{\"apiVersion\": \"v1\", \"entries\": {\"web\": [{\"version\": \"1.0.0\", \"urls\": [\"web.tgz\"]}]}}",
    );
    let ca = certify(&web, "ca", AS_CA);
    certify(&web, "server", "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE");
    let url = format!("{}/private", with_tls(&web, "server", &web.origin).await);

    let (strict, trusting) = (fetcher(), fetcher_with(|settings| settings.ca_certs = ca));
    let skipping = fetcher_with(|settings| settings.skip_tls_verify = vec!["127.0.0.1".into()]);
    for (kind, source) in [
        ("http", json!({"url": format!("{url}/a")})),
        ("git", json!({"url": format!("{url}/web"), "ref": "main"})),
        ("helmChart", json!({"name": "web", "repository": {"url": url}})),
    ] {
        assert_fails(step(&strict, kind, source.clone(), ALICE).await, "certificate");
        assert_eq!(web.take_log(), [""; 0]);
        for fetcher in [&trusting, &skipping] {
            assert_eq!(text(&step(fetcher, kind, source.clone(), ALICE).await.unwrap(), "a"), "1");
        }
        web.take_log();
    }

    let mock = Mock::start().await;
    mock.store("/a", Reply::status(302).header("Location", &web.url("a")));
    let redirected = json!({"url": format!("{}/a", with_tls(&web, "server", &mock.host).await)});
    assert_fails(step(&trusting, "http", redirected, &[]).await, "this request needs TLS");
}

#[tokio::test]
#[ignore = "needs openssl: run hack/test"]
async fn a_self_signed_certificate_is_trusted_for_its_own_name_and_dates() {
    if !have(&["openssl"]) {
        return;
    }
    let web = Web::start();
    web.write("a", "1");
    let own = certify(&web, "own", AS_CA);
    certify(&web, "other", AS_CA);
    let leaf = certify(&web, "leaf", "-addext basicConstraints=CA:FALSE");
    certify(&web, "old", AS_CA);
    web.write(
        "ca.cnf",
        "[ca]\ndefault_ca=c\n[c]\ndatabase=db\nserial=serial\ncopy_extensions=copy\npolicy=p\n[p]\nCN=supplied\n",
    );
    web.write("db", "");
    run(web.root(), "openssl x509 -x509toreq -copy_extensions copy -in old.crt -key old.key -out old.csr");
    let dates = "-startdate 20200101000000Z -enddate 20200102000000Z";
    let files = "-keyfile old.key -in old.csr -out old.crt -outdir .";
    run(
        web.root(),
        &format!("openssl ca -config ca.cnf -batch -notext -selfsign -rand_serial -md sha256 {dates} {files}"),
    );
    let old = std::fs::read_to_string(web.root().join("old.crt")).unwrap();

    let fetcher = fetcher_with(|settings| settings.ca_certs = [own, leaf, old].concat());
    let get = async |name, host| {
        let origin = with_tls(&web, name, &web.origin).await.replace("127.0.0.1", host);
        step(&fetcher, "http", json!({"url": format!("{origin}/a")}), &[]).await
    };
    for name in ["own", "leaf"] {
        assert_eq!(text(&get(name, "127.0.0.1").await.unwrap(), "a"), "1");
    }
    assert_fails(get("own", "localhost").await, "not valid for name");
    assert_fails(get("other", "127.0.0.1").await, "invalid peer certificate");
    assert_fails(get("old", "127.0.0.1").await, "expired");
}
