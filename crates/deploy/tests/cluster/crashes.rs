//! A run is cut off after each of its writes in turn, and another carries on with other input.

use std::sync::atomic::Ordering;
use std::time::Duration;

use davit_deploy::Mode;

use crate::harness::*;

/// Returns whether `work` got to its end before write number `cut`.
pub async fn cut_off<T>(lab: &Lab, cut: usize, work: impl Future<Output = T>) -> bool {
    lab.wire.cut_after.store(cut, Ordering::SeqCst);
    let finished = tokio::select! {
        biased;
        () = lab.wire.cut.notified() => false,
        _ = work => true,
    };
    lab.wire.cut_after.store(0, Ordering::SeqCst);
    finished
}

fn version(value: &str, extra: &str) -> String {
    cm("same", "1", &[]) + &cm("changing", value, &[]) + &object("v1", "Secret", extra, &[], "data: {}")
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_deploy_that_is_cut_off_leaks_nothing_and_loses_nothing() {
    let mut lab = Lab::new().await.with(&["--apply-concurrency=1"]);
    lab.sync(&version("1", "one")).await;
    let uid = lab.get("configmaps", "same").await["metadata"]["uid"].clone();
    for cut in 1.. {
        let finished = cut_off(&lab, cut, lab.sync(&version("2", "two"))).await;
        lab.restart();
        lab.sync(&version("1", "one")).await;
        assert_eq!(lab.names("secrets").await, ["one"], "cut after write {cut}");
        assert_eq!(lab.get("configmaps", "changing").await["data"]["key"], "1", "cut after write {cut}");
        if finished {
            assert_eq!(cut, 6);
            break;
        }
    }
    assert_eq!(lab.get("configmaps", "same").await["metadata"]["uid"], uid);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_lagging_watch_does_not_hide_what_a_cancelled_run_did() {
    let mut lab = Lab::new().await.with(&["--apply-concurrency=1"]);
    let render = |value: &str| {
        version(value, &format!("s{value}")) + &cm(&format!("o{value}"), "", &["delete-strategy: orphan"])
    };
    lab.wire.watches_lag.store(true, Ordering::SeqCst);
    lab.sync(&render("1")).await;
    for (mode, is_paused) in [(Mode::Sync, false), (Mode::Sync, true), (Mode::Rollback, false)] {
        for cut in 1.. {
            lab.restart();
            lab.sync(&render("1")).await;
            let finished = cut_off(&lab, cut, lab.sync(&render("2"))).await;
            if is_paused {
                lab.target.cluster.forget(&lab.target.app);
            }
            lab.execute(lab.plan(&render("1"), mode).await.unwrap()).await.unwrap();
            let case = format!("{mode:?}, paused: {is_paused}, cut after write {cut}");
            assert!(lab.has("secrets", "s1").await, "{case}");
            assert!(lab.get("configmaps", "o1").await["metadata"]["labels"][APP_LABEL].is_string(), "{case}");
            assert_eq!(lab.get("configmaps", "changing").await["data"]["key"], "1", "{case}");
            if finished {
                break;
            }
        }
    }
    lab.wire.take();
    lab.sync(&render("1")).await;
    assert_eq!(lab.wire.take().len(), 1, "the watches are trusted again");
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn a_write_of_a_cancelled_run_does_not_land_after_the_next_run() {
    let lab = Lab::new().await.with(&["--apply-concurrency=1"]);
    lab.wire.lands_late.store(true, Ordering::SeqCst);
    lab.sync(&version("1", "one")).await;
    for cut in 1.. {
        let finished = cut_off(&lab, cut, lab.sync(&version("2", "two"))).await;
        lab.sync(&version("1", "one")).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        assert_eq!(lab.names("secrets").await, ["one"], "cut at write {cut}");
        assert_eq!(lab.get("configmaps", "changing").await["data"]["key"], "1", "cut at write {cut}");
        if finished {
            break;
        }
    }
    assert!(!cut_off(&lab, 2, lab.sync(&version("2", "two"))).await);
    lab.delete().await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!([lab.names("secrets").await, lab.names("configmaps").await].concat(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn what_a_dying_namespace_will_take_along_is_made_again() {
    let lab = Lab::new().await;
    let render = object("v1", "Namespace", "$NS-own", &[], "")
        + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: inside, namespace: $NS-own}}\n";
    lab.sync(&render).await;
    lab.remove("namespaces", "$NS-own").await;
    let_watches_catch_up().await;
    let outcome = lab.sync(&render).await;
    assert_eq!(names_of(&outcome.created), [&format!("{}-own", lab.ns), "inside"]);
}

#[tokio::test]
#[ignore = "needs a cluster: run hack/test"]
async fn an_install_and_a_deletion_that_are_cut_off_leave_nothing() {
    let mut lab = Lab::new().await.with(&["--apply-concurrency=1"]);
    for cut in 1..=5 {
        assert!(!cut_off(&lab, cut, lab.sync(&version("1", "one"))).await);
        lab.restart();
        cut_off(&lab, cut.div_ceil(2), lab.delete()).await;
        lab.restart();
        lab.delete().await;
        assert_eq!(
            [lab.names("secrets").await, lab.names("configmaps").await].concat(),
            [""; 0],
            "cut after write {cut}"
        );
    }
}
