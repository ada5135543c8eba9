//! The metric by which an alert names an install and its team.

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn each_install_has_one_series_with_its_version_and_readiness() {
    let tenant = Tenant::new("install-metric");
    let expect = |wanted: &[String]| {
        until(&format!("the series {wanted:?}"), || {
            let text = tenant.controller.get("/metrics").1;
            text.lines().filter(|line| line.starts_with("davit_install_info")).eq(wanted)
        });
    };
    let series = |package: &str, version: &str, ready: &str, reason: &str, stalled: &str| {
        let names = format!(r#"namespace="{}",name="web",package="{package}",version="{version}""#, tenant.namespace);
        [format!(r#"davit_install_info{{{names},ready="{ready}",reason="{reason}",stalled="{stalled}"}} 1"#)]
    };
    tenant.release("1.0.0");
    let install = tenant.install(">=1.0.0", json!({}));
    expect(&series(&tenant.ref_name(), "1.0.0", "True", "ReconcileSucceeded", "False"));
    tenant.package("2.0.0", inline("a: #@ 1 // 0"));
    expect(&series(&tenant.ref_name(), "1.0.0", "False", "TemplateFailed", "True"));
    tenant.edit(&install, json!({"spec": {"packageRef": {"refName": "a\"} 1\nb\\"}}}));
    expect(&series("a_} 1_b_", "1.0.0", "False", "PackageNotFound", "False"));
    tenant.remove(&install);
    expect(&[]);
}
