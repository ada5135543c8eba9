//! The overview of 10,000 installs, from a stand-in for the API server.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::body::Body;
use http::Uri;

use crate::browser::Browser;
use crate::harness::*;
use crate::server::Server;

const PAGES: usize = 20;
const PAGE: usize = 500;

static LISTED_AT: OnceLock<Instant> = OnceLock::new();
static LAST_FAILS: AtomicBool = AtomicBool::new(false);

fn install(number: usize, has_failed: bool) -> Value {
    let (phase, message) =
        if has_failed { ("ReconcileFailed", "the image is missing") } else { ("ReconcileSucceeded", "") };
    let conditions =
        json!([{"type": phase, "status": "True"}, {"type": "Ready", "status": "True", "message": message}]);
    let rest = json!({
        "metadata": {"generation": 1, "resourceVersion": "1"},
        "spec": {"packageRef": {"refName": "web.example.com"}},
        "status": {"observedGeneration": 1, "conditions": conditions, "runningVersion": "1.0.0"},
    });
    merged(object("PackageInstall", &format!("team-{:03}", number / 50), &format!("web-{number:05}")), rest)
}

fn list(page: usize) -> String {
    let mut items = Vec::from_iter((page * PAGE..(page + 1) * PAGE).map(|number| install(number, number == 9_998)));
    if page == 1 {
        items[0]["spec"]["paused"] = "not a boolean".into();
    }
    let next = (page + 1 < PAGES).then(|| (page + 1).to_string());
    json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": items}).to_string()
}

/// The last install changes ten times a second.
fn events(of_installs: bool) -> Body {
    Body::from_stream(futures::stream::unfold(0, move |count| async move {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let event = json!({"type": "MODIFIED", "object": install(9_999, LAST_FAILS.load(Ordering::SeqCst))});
        let line = if of_installs { format!("{event}\n") } else { String::new() };
        (count < 100).then_some((Ok::<_, std::io::Error>(line), count + 1))
    }))
}

async fn answer(uri: Uri) -> Body {
    let (query, of_installs) = (uri.query().unwrap_or_default(), uri.path().ends_with("/packageinstalls"));
    if uri.path() == "/version" {
        return json!(k8s_openapi::apimachinery::pkg::version::Info::default()).to_string().into();
    } else if query.contains("watch=true") {
        return events(of_installs);
    } else if !of_installs {
        return json!({"metadata": {"resourceVersion": "1"}, "items": []}).to_string().into();
    }
    let page = query.split('&').find_map(|pair| pair.strip_prefix("continue=")?.parse().ok()).unwrap_or(0);
    let text = list(page);
    if page + 1 == PAGES {
        LISTED_AT.get_or_init(Instant::now);
    }
    text.into()
}

/// With `--nocapture` it prints the figures of docs/ui.md. It asserts no time.
#[test]
#[ignore = "needs Chromium: run hack/test"]
fn ten_thousand_installs_are_paged_and_searched_while_they_change() {
    let browser = Browser::start();
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let address = block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let routes = axum::Router::new().fallback(answer);
        tokio::spawn(axum::serve(listener, routes).into_future());
        address
    });
    let config = json!({
        "current-context": "large",
        "contexts": [{"name": "large", "context": {"cluster": "large"}}],
        "clusters": [{"name": "large", "cluster": {"server": format!("http://{address}")}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let ui = Server::start_with(&kubeconfig, "default", &[]);
    browser.open(&ui.url(""));
    browser.sees_in("#count-", &["10,000"]);
    eprintln!("shown {:?} after the list's last page", LISTED_AT.get().unwrap().elapsed());
    assert_eq!(browser.count(".entries tbody tr"), 100);
    assert!(browser.text_of(".entries .name").starts_with("web-00500\nweb-09998\n"));
    browser.sees(&["It has a field that davit cannot read", "1–100 of 10,000"]);

    browser.eval("window.longest = 0; new PerformanceObserver(it => it.getEntries().forEach(task => longest = Math.max(longest, task.duration))).observe({type: 'longtask'})");
    browser.eval("scrollTo(0, 2000)");
    LAST_FAILS.store(true, Ordering::SeqCst);
    browser.sees_in(".entries", &["web-09999"]);
    LAST_FAILS.store(false, Ordering::SeqCst);
    browser.sees_no("web-09999");
    assert!(browser.eval("scrollY").as_f64().unwrap() > 1500.0);
    eprintln!("the longest task above 50 ms took {} ms", browser.eval("longest"));
    browser.screenshots("overview-large");

    browser.click("Next");
    browser.sees(&["101–200 of 10,000"]);
    let start = Instant::now();
    browser.fill("#search", "web-0777 team-155");
    browser.sees_in(".entries", &["web-07770", "web-07779"]);
    eprintln!("searched in {:?}", start.elapsed());
    assert_eq!(browser.count(".entries tbody tr"), 10);
}
