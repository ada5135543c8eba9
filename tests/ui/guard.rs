//! Who gets an answer from `davit ui`.

use crate::harness::*;
use crate::server::*;

fn ask(method: &str, url: &str, headers: &[(&str, &str)]) -> (u16, http::HeaderMap, String) {
    block_on(async {
        let request = http().request(method.parse().unwrap(), url);
        let reply = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value)).send().await.unwrap();
        (reply.status().as_u16(), reply.headers().clone(), reply.text().await.unwrap())
    })
}

fn origin(ui: &Server) -> String {
    Vec::from_iter(ui.printed.split('/').take(3)).join("/")
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn only_its_own_page_is_answered() {
    let (ui, other) = (Server::start("default", &[]), Server::start("default", &["--read-only"]));
    let (own, token) = (origin(&ui), ui.printed.split('/').nth(3).unwrap());
    assert!(own.starts_with("http://127.0.0.1:") && token.len() == 32 && !other.printed.contains(token));

    let (status, headers, page) = ask("GET", &ui.printed, &[]);
    assert_eq!(status, 200);
    let policy = headers["content-security-policy"].to_str().unwrap();
    assert_mentions(policy, &["default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"]);
    assert!(!policy.contains("unsafe") && !headers.contains_key("set-cookie") && !page.contains("=\"http://"));
    assert_eq!(headers["referrer-policy"], "same-origin");

    let others_token = other.printed.split('/').nth(3).unwrap();
    for path in ["", "pulse", "assets/app.js", &token[1..], &format!("{token}0/"), &format!("{others_token}/")] {
        let (status, _, text) = ask("GET", &format!("{own}/{path}"), &[]);
        assert!(status == 403 && !text.contains(token), "{path}: {status} {text}");
    }
    for host in ["example.com", "127.0.0.1.example.com:80", "localhost:80@example.com"] {
        assert_eq!(ask("GET", &ui.printed, &[("Host", host)]).0, 403, "{host}");
    }
    assert_eq!(ask("GET", &ui.printed, &[("Host", "localhost:8080")]).0, 200);
    assert_eq!(ask("GET", &ui.printed, &[("Origin", "https://example.com")]).0, 403);
    assert_eq!(ask("GET", &ui.url("nowhere"), &[]).0, 404);

    let action = "catalogue/default/web.example.com";
    assert_eq!(ask("POST", &ui.url(action), &[]).0, 403);
    for foreign in ["null", "https://example.com", &origin(&other)] {
        assert_eq!(ask("POST", &ui.url(action), &[("Origin", foreign)]).0, 403, "{foreign}");
    }
    assert_mentions(&ask("POST", &ui.url(action), &[("Origin", &own)]).2, &["is not a name"]);
    let (status, _, text) = ask("POST", &other.url(action), &[("Origin", &origin(&other))]);
    assert_eq!((status, text.as_str()), (403, "davit ui was started with --read-only."));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_taken_port_is_refused_and_a_signal_ends_it_well() {
    let mut ui = Server::start("default", &[]);
    let mut second = davit();
    second.args(["ui", "--port", origin(&ui).rsplit(':').next().unwrap()]);
    let output = second.env("KUBECONFIG", cluster().dir.join("admin.kubeconfig")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["cannot listen on 127.0.0.1:", "--port"]);

    std::process::Command::new("sh").args(["-c", "kill -TERM $0", &ui.child.id().to_string()]).status().unwrap();
    assert!(eventually("davit ui to exit", || ui.child.try_wait().unwrap()).success());
}
