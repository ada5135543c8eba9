use std::time::Duration;

use davit_api::Kapp;
use proptest::prelude::*;

use super::seeded;
use crate::{ManagedBy, Options, Scope};

const EVERYWHERE: &str = "column=name json=true debug=true tty=false kube-api-qps=1.5 kube-api-burst=2 \
    dangerous-ignore-failing-api-services=true dangerous-scope-to-fallback-allowed-namespaces=true filter={\"or\":[]} \
    filter-age=5m+ filter-kind=A filter-name=a filter-ns=a filter-kind-name=A/a filter-kind-ns=A/a filter-kind-ns-name=A/a/a";
const CHANGING: &str = "diff-changes=true diff-summary=false diff-context=-1 diff-line-numbers=false diff-mask=false \
    diff-anchored=true diff-against-last-applied=false diff-run=true apply-concurrency=9 apply-check-interval=2s apply-timeout=1h \
    apply-default-update-strategy=skip apply-ignored=true wait-ignored=true wait=false wait-concurrency=9 \
    wait-check-interval=200ms wait-timeout=30s exit-early-on-apply-error=false exit-early-on-wait-error=false \
    dangerous-prune-crds-in-use=true";
const DEPLOY: &str = "dangerous-allow-empty-list-of-resources=true dangerous-override-ownership-of-existing-resources=true \
    existing-non-labeled-resources-check=false existing-non-labeled-resources-check-concurrency=5 into-ns=a map-ns=a=b \
    logs=false logs-all=true app-changes-max-to-keep=0 labels=a=b patch=true";
const INSPECT: &str = "raw=true status=true tree=true";

#[test]
fn each_option_is_allowed_in_its_scopes_only() {
    let table = [
        (EVERYWHERE, [true, true, true]),
        (CHANGING, [true, true, false]),
        (DEPLOY, [true, false, false]),
        (INSPECT, [false, false, true]),
    ];
    for (options, allowed) in table {
        for option in options.split(' ') {
            let parses = [Scope::Deploy, Scope::Delete, Scope::Inspect]
                .map(|scope| Options::from_raw(scope, &[format!("--{option}")]).is_ok());
            assert_eq!(parses, allowed, "{option}");
        }
    }
}

#[test]
fn the_apps_options_beat_the_controllers_and_later_ones_earlier() {
    let kapp = Kapp {
        raw_options: vec!["--wait-timeout=1s".into(), "--wait-timeout=2s".into()],
        into_ns: "a".into(),
        ..Kapp::default()
    };
    let defaults = ["--wait-timeout=9s".into(), "--wait=false".into(), "--into-ns=b".into()];
    let options = Options::parse(Scope::Deploy, &kapp, &defaults).unwrap();
    assert_eq!(
        (options.wait_timeout, options.wait, options.into_ns),
        (Duration::from_secs(2), false, Some("a".into()))
    );
    assert!(Options::parse(Scope::Delete, &kapp, &defaults).unwrap().wait);
}

#[test]
fn a_bad_option_is_named() {
    let cases = [
        ("--kubeconfig=/x", "option --kubeconfig: not an option for deploy"),
        ("--wait", "option --wait: must be written as --name=value"),
        ("--wait=maybe", "option --wait: \"maybe\" is neither true nor false"),
        ("--wait-timeout=30", "option --wait-timeout: \"30\" is not a duration such as 30s or 5m"),
        ("--apply-concurrency=0", "option --apply-concurrency: must be at least 1"),
        ("--map-ns=a", "option --map-ns: \"a\" is not of the form from=to"),
    ];
    for (raw, message) in cases {
        assert_eq!(Options::from_raw(Scope::Deploy, &[raw]).unwrap_err().to_string(), message);
    }
    for value in ["a b", "-a", &"a".repeat(64)] {
        assert!(ManagedBy::new(Some(value)).is_err());
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_is_taken_or_refused_by_name(index in any::<prop::sample::Index>(), value in "\\PC{0,12}") {
        let options: Vec<_> = [EVERYWHERE, CHANGING, DEPLOY].iter().flat_map(|options| options.split(' ')).collect();
        let name = davit_model::defaults::option_name(index.get::<&str>(&options));
        if let Err(error) = Options::from_raw(Scope::Deploy, &[format!("--{name}={value}")]) {
            let start = format!("option --{name}: ");
            prop_assert!(error.to_string().starts_with(&start));
        }
    }
}
