//! Inputs that are each within their limit do not add up to more than the controller has.

use crate::harness::*;
use crate::sources_servers::programs::{have, run};
use crate::sources_servers::repository::package_chart;
use crate::sources_servers::web::Web;

const MIB: usize = 1 << 20;

/// The most memory that the controller has had so far.
fn peak(tenant: &Tenant) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", tenant.controller.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

/// An App that fetches `source`, and deploys one ConfigMap whatever that holds.
fn fetching(tenant: &Tenant, name: &str, source: Value) -> Value {
    let own = json!({"inline": {"paths": {"a.yml": stream(&[config_map(name, "1")])}}});
    tenant.app(name, merged(inline(""), json!({"fetch": [own, source], "template": [{"ytt": {"paths": ["0"]}}]})))
}

/// An App whose template holds `mib` for a while.
fn rendering(tenant: &Tenant, name: &str, mib: usize) -> Value {
    let code = format!("#@ held = ['x' * {MIB} for _ in range({mib})]\n#@ pause = [0 for _ in range(20000)]\n");
    tenant.app(name, inline(&(code + &stream(&[config_map(name, "1")]))))
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn large_fetches_and_renders_take_turns_and_what_never_fits_says_so() {
    if !have(&["tar"]) {
        return;
    }
    let (tenant, web) = (Tenant::with_flags("budget", &["--memory-limit-mib", "128"]), Web::start());
    for mib in [1, 20, 40] {
        web.write("filler", vec![0; mib * MIB]);
        run(web.root(), &format!("tar czf {mib}.tgz filler"));
    }
    let archive = |mib: usize, copy: usize| json!({"http": {"url": web.url(&format!("{mib}.tgz?copy={copy}"))}});
    tenant.succeeded(&fetching(&tenant, "first", archive(1, 0)));
    let before = peak(&tenant);

    let mut apps = Vec::from_iter((0..8).map(|n| fetching(&tenant, &format!("fetch-{n}"), archive(20, n))));
    apps.extend((0..4).map(|n| rendering(&tenant, &format!("render-{n}"), 8)));
    apps.push(fetching(&tenant, "small", archive(1, 1)));
    apps.iter().for_each(|app| drop(tenant.succeeded(app)));
    let grown = (peak(&tenant) - before) / MIB;
    assert!(grown < 96, "grew by {grown} MiB");
    assert!(apps.iter().all(|app| tenant.get(app).unwrap()["status"]["consecutiveReconcileFailures"].is_null()));

    let advice = "budget allows it 27 MiB; raise the controller's memory limit";
    tenant.failed(&fetching(&tenant, "huge", archive(40, 0)), &["Fetching resources", "needs at least 41 MiB", advice]);
    tenant.failed(&rendering(&tenant, "greedy", 40), &["Templating dir", advice]);
    until("all memory to be given back", || {
        let metrics = tenant.controller.get("/metrics").1;
        ["fetch", "render"].iter().all(|it| metrics.contains(&format!("memory_budget_used_bytes{{pool=\"{it}\"}} 0\n")))
    });
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_chart_index_is_not_held_in_memory() {
    if !have(&["helm"]) {
        return;
    }
    let (tenant, web) = (Tenant::new("index"), Web::start());
    package_chart(&web, "1.0.0");
    run(web.root(), "helm repo index charts");
    let chart = |copy: usize| json!({"helmChart": {"name": "web", "repository": {"url": web.url(&format!("charts?copy={copy}"))}}});
    tenant.succeeded(&fetching(&tenant, "first", chart(0)));
    let before = peak(&tenant);

    let version =
        |n| format!("  - keywords:\n{}    urls:\n    - db.tgz\n    version: 1.{n}.0\n", "    - sql\n".repeat(50));
    let others = format!("entries:\n  db:\n{}", String::from_iter((0..3000).map(version)));
    let index = std::fs::read_to_string(web.root().join("charts/index.yaml")).unwrap();
    web.write("charts/index.yaml", index.replace("entries:\n", &others));
    let apps = Vec::from_iter((1..4).map(|n| fetching(&tenant, &format!("chart-{n}"), chart(n))));
    apps.iter().for_each(|app| drop(tenant.succeeded(app)));
    let grown = (peak(&tenant) - before) / MIB;
    assert!(grown < 20, "grew by {grown} MiB");
}
