//! A tenant's kubeconfig can name any server. Here it names mocks on loopback that send too much.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::{Method, StatusCode, Uri};

use crate::harness::*;

const MAPS: usize = 12;
const NAMESPACE: &str = "far";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flood {
    /// The server is honest.
    None,
    LongReply,
    /// Two megabytes that take a hundred times that once decoded.
    DenseReply,
    /// Each object is within the limit for a reply.
    ManyReplies,
    EndlessList,
    Discovery,
    WatchLine,
}

/// `start`, and then `megabytes` of one string with no end.
fn unfinished(start: &'static str, megabytes: usize) -> Response {
    let pieces =
        [Bytes::from(start)].into_iter().chain(std::iter::repeat_n(Bytes::from("x".repeat(1 << 20)), megabytes));
    let pieces = futures::stream::iter(pieces).chain(futures::stream::pending());
    Body::from_stream(pieces.map(Ok::<_, Infallible>)).into_response()
}

fn answer(flood: Flood, method: &Method, uri: &Uri, body: &[u8]) -> Response {
    let (path, is_watch) = (uri.path(), uri.query().is_some_and(|query| query.contains("watch=true")));
    let resource = |name: &str| json!({"name": name, "kind": "ConfigMap", "namespaced": true});
    let reply = match flood {
        _ if method != Method::GET => {
            merged(serde_json::from_slice(body).unwrap(), json!({"metadata": {"uid": "u", "resourceVersion": "1"}}))
        }
        Flood::Discovery if path == "/api/v1" => json!({"resources": vec![resource("configmaps"); 3000]}),
        _ if path == "/api/v1" => json!({"resources": [resource("configmaps")]}),
        Flood::WatchLine if is_watch => return unfinished(r#"{"type": "ADDED", "object": {"a": ""#, 300),
        _ if is_watch => return unfinished("", 0),
        Flood::EndlessList if path.ends_with("/configmaps") => json!({"metadata": {"continue": "more"}, "items": []}),
        // A first install reads only the objects that the watch lists.
        Flood::LongReply | Flood::DenseReply | Flood::ManyReplies if path.ends_with("/configmaps") => {
            let metadata = |index| json!({"name": format!("map-{index}"), "namespace": NAMESPACE, "uid": "u"});
            let items = Value::from_iter((0..MAPS).map(|index| json!({"metadata": metadata(index)})));
            json!({"metadata": {"resourceVersion": "1"}, "items": items})
        }
        _ if path.ends_with("/configmaps") => json!({"metadata": {"resourceVersion": "1"}, "items": []}),
        Flood::LongReply => return unfinished(r#"{"a": ""#, 300),
        Flood::DenseReply => return format!("[{}0]", r#"{"":0},"#.repeat(300_000)).into_response(),
        Flood::ManyReplies if path.contains("/map-") => {
            return format!(r#"{{"a": [{}0]}}"#, r#"{"":0},"#.repeat(40_000)).into_response();
        }
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    reply.to_string().into_response()
}

/// Applies an App that deploys to a new mock.
fn app_on_mock(tenant: &Tenant, flood: Flood) -> Value {
    let address = block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let handler = async move |method: Method, uri: Uri, body: Bytes| answer(flood, &method, &uri, &body);
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        address
    });
    let kubeconfig = json!({
        "current-context": "mock",
        "contexts": [{"name": "mock", "context": {"cluster": "mock", "user": "mock", "namespace": NAMESPACE}}],
        "clusters": [{"name": "mock", "cluster": {"server": format!("http://{address}")}}],
        "users": [{"name": "mock", "user": {}}],
    });
    let name = format!("{flood:?}").to_lowercase();
    tenant.secret(&name, &[("value", &kubeconfig.to_string())]);
    let maps: Vec<_> = (0..MAPS).map(|index| config_map(&format!("map-{index}"), "1")).collect();
    let remote = json!({"serviceAccountName": "", "cluster": {"kubeconfigSecretRef": {"name": name}}});
    tenant.app(&name, merged(inline(&stream(&maps)), remote))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_server_that_sends_too_much_fails_its_own_app_and_no_other() {
    let tenant = Tenant::new("remote-limits");
    let cases = [
        (Flood::LongReply, "limit of 64 MiB"),
        (Flood::DenseReply, "limit of 64 MiB"),
        (Flood::ManyReplies, "limit of 256 MiB in memory for one run"),
        (Flood::EndlessList, "limit of 4000 pages"),
        (Flood::Discovery, "limit of 2000 entries"),
        (Flood::WatchLine, "cannot watch configmaps"),
    ];
    std::thread::scope(|threads| {
        for (flood, limit) in cases {
            let tenant = &tenant;
            threads.spawn(move || tenant.says(&app_on_mock(tenant, flood), "ReplyTooLarge", &["too large", limit]));
        }
    });
    tenant.succeeded(&app_on_mock(&tenant, Flood::None));
    tenant.succeeded(&tenant.app("local", inline(&stream(&[config_map("a", "1")]))));

    let status = std::fs::read_to_string(format!("/proc/{}/status", tenant.controller.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let mebibytes = peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024;
    assert!(mebibytes < 1024, "the controller took {mebibytes} MiB");
}
