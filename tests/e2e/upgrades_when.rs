//! Windows and freezes.

use k8s_openapi::jiff::tz::TimeZone;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::cli::{exits, operator};
use crate::harness::*;

pub fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap()
}

pub fn freeze(until: Timestamp) -> Value {
    json!({"from": "2020-01-01T00:00:00Z", "until": until.to_string(), "reason": "stocktaking"})
}

pub fn frozen() -> Value {
    json!({"upgrades": {"freezes": [freeze(in_seconds(86_400))]}})
}

#[track_caller]
pub fn held(tenant: &Tenant, resource: &Value, by: &str) -> Value {
    let is_held = |live: &Value| phase(live) == "ReconcileSucceeded" && live["status"]["pendingPlan"]["heldBy"] == by;
    tenant.wait(resource, &format!("to be held by a {by}"), is_held)["status"]["pendingPlan"].clone()
}

pub fn set_defaults(tenant: &Tenant, upgrades: Value) {
    let config = tenant.object("ConfigMap", "kapp-controller-config");
    tenant.apply(&merged(config, json!({"data": {"upgrades": upgrades.to_string()}})));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_held_version_outlasts_a_restart_and_goes_out_on_a_timer() {
    let mut tenant = Tenant::new("freeze");
    let until = in_seconds(86_400);
    tenant.release("1.0.0");
    let install = tenant.install("", json!({"syncPeriod": "1h", "upgrades": {"freezes": [freeze(until)]}}));
    tenant.running(&install, "1.0.0");
    tenant.release("1.1.0");
    let plan = held(&tenant, &install, "Freeze");
    assert_eq!([&plan["version"], &plan["notBefore"]], ["1.1.0", &until.to_string()]);
    assert_mentions(plan["diff"].as_str().unwrap(), &["1.0.0", "1.1.0"]);
    let live = tenant.running(&install, "1.0.0");
    assert_mentions(condition(&live, "ChangeHeld").unwrap()["message"].as_str().unwrap(), &["stocktaking"]);

    tenant.controller.restart();
    tenant.edit(&tenant.object("ConfigMap", "release"), json!({"data": {"value": "tampered"}}));
    tenant.await_value("release", "1.0.0");
    assert_eq!(held(&tenant, &install, "Freeze"), plan);

    let until = in_seconds(6);
    tenant.edit(&install, json!({"spec": {"upgrades": {"freezes": [freeze(until)]}}}));
    tenant.wait(&install, "to show the new time", |live| {
        live["status"]["pendingPlan"]["notBefore"] == until.to_string() || Timestamp::now() >= until
    });
    tenant.controller.restart();
    tenant.await_value("release", "1.1.0");
    assert!(Timestamp::now() >= until);
    let live = tenant.running(&install, "1.1.0");
    assert!(live["status"]["pendingPlan"].is_null() && condition(&live, "ChangeHeld").is_none());
    assert_eq!(tenant.history("web").last().unwrap(), "Window:Succeeded");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn values_wait_for_the_window_unless_they_are_approved_and_deletion_does_not() {
    let tenant = Tenant::new("window");
    let desk = operator(&tenant, &tenant.namespace);
    let template = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: #@ data.values\n";
    tenant.package("1.0.0", inline(template));
    tenant.secret("values", &[("v.yml", "value: old")]);
    let opening = Timestamp::from_second(in_seconds(7200).as_second() / 60 * 60).unwrap();
    // Kolkata is five and a half hours ahead all year.
    let there = (opening + SignedDuration::from_mins(330)).to_zoned(TimeZone::UTC);
    let schedule = format!("{} {} * * *", there.minute(), there.hour());
    let windows = json!([{"schedule": schedule, "duration": "1h", "timeZone": "Asia/Kolkata"}]);
    let spec = json!({"values": [{"secretRef": {"name": "values"}}], "upgrades": {"windows": windows}});
    let install = tenant.install("", spec);
    tenant.running(&install, "1.0.0");

    tenant.secret("values", &[("v.yml", "value: new")]);
    assert_eq!(held(&tenant, &install, "Window")["notBefore"], opening.to_string());
    assert_mentions(&exits(&desk, 3, "davit kick web"), &["held for a window until", &opening.to_string()]);
    assert_mentions(&desk.run("davit status web"), &["held for a window"]);
    assert_eq!(tenant.value("a").unwrap(), "old");
    assert_mentions(&exits(&desk, 0, "davit approve web --yes"), &["sends it out now", "web is ready"]);
    assert_eq!(tenant.value("a").unwrap(), "new");

    tenant.secret("values", &[("v.yml", "value: newer")]);
    held(&tenant, &install, "Window");
    tenant.edit(&install, json!({"spec": {"upgrades": {"windows": [{"schedule": "* * * * *", "duration": "5m"}]}}}));
    tenant.await_value("a", "newer");
    tenant.succeeded(&tenant.edit(&install, json!({"spec": frozen()})));
    tenant.remove(&install);
    assert_eq!(tenant.value("a"), None);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn the_controllers_freezes_add_to_an_apps_own_windows_and_its_windows_are_a_default() {
    let tenant = Tenant::new("upgrade-defaults");
    let app = |name: &str, value, spec| tenant.app(name, merged(inline(&stream(&[config_map(name, value)])), spec));
    let always = json!({"upgrades": {"windows": [{"schedule": "* * * * *", "duration": "5m"}]}});
    let leap_day = json!([{"schedule": "0 0 29 2 *", "duration": "1s"}]);
    set_defaults(&tenant, json!({"windows": leap_day, "freezes": [freeze(in_seconds(86_400))]}));
    until("the settings to load", || tenant.controller.log().contains("loaded kapp-controller-config"));
    tenant.succeeded(&app("plain", "1", json!({})));
    tenant.succeeded(&app("own", "1", always.clone()));
    let (plain, own) = (app("plain", "2", json!({})), app("own", "2", always));
    held(&tenant, &plain, "Freeze");
    held(&tenant, &own, "Freeze");

    set_defaults(&tenant, json!({"window": leap_day}));
    until("the mistake to be logged", || tenant.controller.log().contains("upgrades has a field other than"));
    tenant.wait(&own, "to name the mistake", |live| {
        live["status"]["pendingPlan"]["freezeReason"].as_str().is_some_and(|it| it.contains("has a field other than"))
    });
    assert_eq!(tenant.value("own").unwrap(), "1");
    set_defaults(&tenant, json!({"windows": leap_day}));
    tenant.await_value("own", "2");
    held(&tenant, &plain, "Window");
    assert_eq!(tenant.value("plain").unwrap(), "1");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_bad_schedule_or_zone_is_refused_and_lets_nothing_out() {
    let tenant = Tenant::new("bad-window");
    let spec = |value, upgrades| merged(inline(&stream(&[config_map("a", value)])), json!({"upgrades": upgrades}));
    let window =
        |schedule, duration, zone| json!({"windows": [{"schedule": schedule, "duration": duration, "timeZone": zone}]});
    for (upgrades, said) in [
        (window("nightly", "1h", "UTC"), "five fields"),
        (window("0 2 * * *", "0s", "UTC"), "1s or more"),
        (window("0 2 * * *", "1h", "Europe/Atlantis"), "time zone"),
        (json!({"windows": [{"schedule": "0 2 * * *"}]}), "duration"),
        (json!({"freezes": [{"from": "2030-01-01T00:00:00Z", "until": "2029-01-01T00:00:00Z"}]}), "after its from"),
        (json!({"freezes": [{"from": "2030-01-01", "until": "2031-01-01T00:00:00Z"}]}), "date-time"),
    ] {
        let refusal = tenant.try_apply(&merged(tenant.object("App", "app"), json!({"spec": spec("1", upgrades)})));
        assert_mentions(&refusal.unwrap_err().1, &[said]);
    }
    tenant.succeeded(&tenant.app("app", spec("1", Value::Null)));
    for (upgrades, said) in [
        (window("0 25 * * *", "1h", "UTC"), "windows[0].schedule"),
        (window("0 0 31 2 *", "1h", "UTC"), "never comes"),
        (json!({"minimumAge": "1h"}), "only a PackageInstall"),
    ] {
        tenant.says(&tenant.app("app", spec("2", upgrades)), "InvalidSpec", &[said]);
    }
    tenant.edit(&tenant.object("ConfigMap", "a"), json!({"data": {"value": "tampered"}}));
    tenant.await_value("a", "1");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn neither_kind_of_rollback_is_held() {
    let tenant = Tenant::new("frozen-rollback");
    let desk = operator(&tenant, &tenant.namespace);
    tenant.release("1.0.0");
    let install = tenant.install("", json!({"onFailure": "Rollback"}));
    tenant.running(&install, "1.0.0");
    tenant.release("1.1.0");
    tenant.running(&install, "1.1.0");
    tenant.edit(&install, json!({"spec": frozen()}));
    let stuck = inline(&stream(&[config_map("release", "1.2.0"), deployment("stuck")]));
    tenant.package("1.2.0", merged(stuck, raw_options(&["--wait-timeout=1s"])));
    let plan = held(&tenant, &install, "Freeze");
    tenant.edit(&install, json!({"spec": {"approvedPlan": plan["digest"]}}));
    tenant.says(&install, "RolledBack", &["1.1.0"]);
    assert_eq!(tenant.value("release").unwrap(), "1.1.0");

    exits(&desk, 0, "davit rollback web --to 1.0.0");
    assert_eq!(tenant.value("release").unwrap(), "1.0.0");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_wait_for_the_failed_render_does_not_outlast_the_opening() {
    let tenant = Tenant::new("opening");
    let spec = |objects: &[Value], more| merged(inline(&stream(objects)), more);
    tenant.succeeded(&tenant.app("app", spec(&[config_map("a", "1")], json!({}))));
    tenant.app("app", spec(&[config_map("a", "2"), deployment("stuck")], json!({})));
    tenant.await_value("a", "2");
    let until = in_seconds(4);
    tenant.app("app", spec(&[config_map("a", "3")], json!({"upgrades": {"freezes": [freeze(until)]}})));
    tenant.await_value("a", "3");
    assert!(Timestamp::now() >= until);
}
