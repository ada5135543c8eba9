//! What a reader of a status can learn from its digests.

use std::collections::BTreeSet;

use crate::harness::*;

/// Every run of 32 or more hex digits.
fn digests(value: &Value) -> BTreeSet<String> {
    value.to_string().split(|c: char| !c.is_ascii_hexdigit()).filter(|it| it.len() >= 32).map(Into::into).collect()
}

/// Whoever knows all but a password could deploy each guess of it elsewhere, and compare the digests.
#[test]
fn the_same_input_gives_another_app_other_digests() {
    let tenant = Tenant::new("digests");
    let secret = merged(object("Secret", "", "login"), json!({"stringData": {"password": "hunter2"}}));
    tenant.secret("files", &[("login.yml", &stream(&[secret]))]);
    let fetch = json!({"fetch": [{"inline": {"pathsFrom": [{"secretRef": {"name": "files"}}]}}]});
    let shown = || {
        let app = tenant.succeeded(&tenant.app("app", merged(inline(""), fetch.clone())));
        let run = tenant.runs("app").pop().unwrap();
        tenant.remove(&app);
        // The digests of the spec stand for nothing that the reader cannot see.
        let render = merged(app["status"]["render"].clone(), json!({"specDigest": null}));
        digests(&json!([render, run["spec"]]))
    };
    let (first, second) = (shown(), shown());
    assert_eq!((first.len(), first.intersection(&second).count()), (4, 0), "{first:?} {second:?}");
}
