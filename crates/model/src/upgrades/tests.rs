//! Each rule for versions, and their combinations, on a clock that counts hours.

use std::sync::Arc;

use davit_api::{Available, Obstacle, Package, PackageInstall, PackageInstallStatus};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::conditions::SyncState;
use crate::install::Catalog;

fn at(hour: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + hour * 3600).unwrap()
}

struct Shop {
    install: PackageInstall,
    packages: Vec<Arc<Package>>,
    position: Position,
    status: PackageInstallStatus,
    hour: i64,
}

impl Shop {
    /// It runs 1.2.0, which was published long ago.
    fn new(constraints: &str, upgrades: Value) -> Self {
        let package = json!({"refName": "web.example.com", "versionSelection": {"constraints": constraints}});
        let install = json!({"metadata": {}, "spec": {"packageRef": package, "upgrades": upgrades}});
        let (install, status) = (serde_json::from_value(install).unwrap(), PackageInstallStatus::default());
        let mut shop = Self { install, packages: Vec::new(), position: Position::default(), status, hour: -1000 };
        shop.publish(&["1.2.0"]);
        shop.runs("1.2.0");
        shop.hour = 0;
        shop
    }

    fn publish(&mut self, versions: &[&str]) {
        versions.iter().for_each(|version| self.publish_with(version, json!({})));
    }

    /// In place of any Package of that version, as an edit.
    fn publish_with(&mut self, version: &str, mut spec: Value) {
        (spec["refName"], spec["version"]) = (json!("web.example.com"), json!(version));
        let generation = if self.delete(version) { 2 } else { 1 };
        let created = at(if generation == 1 { self.hour } else { -1000 }).to_string();
        let metadata = json!({"namespace": "team", "generation": generation, "creationTimestamp": created});
        self.packages.push(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap());
    }

    fn delete(&mut self, version: &str) -> bool {
        self.packages.extract_if(.., |it| it.spec.version == version).count() > 0
    }

    fn runs(&mut self, version: &str) {
        let parsed = version.parse().ok();
        self.position = Position { running: parsed.clone(), applied: parsed.clone(), given: parsed, is_ready: true };
        self.status.running_version = version.into();
    }

    /// The version for the App, and the hour until which the App holds it. Only the status is kept in between.
    fn next(&mut self) -> String {
        let mut catalog = Catalog::new(&self.packages, &["team"]);
        catalog.deployed = self.position.deployed().cloned().collect();
        let (install, kubernetes) = (&self.install, Some("1.34.0"));
        let rules = Rules::new(install.spec.change.upgrades.as_ref(), &Default::default());
        let question =
            Question { install, catalog: &catalog, kubernetes, rules, position: &self.position, now: at(self.hour) };
        let (mut sightings, mut outlook) =
            (Sightings::read(&self.status.sightings), Outlook::of(&catalog, install, kubernetes));
        let choice = catalog.select(install, kubernetes).and_then(|target| question.choose(&target, &mut sightings));
        self.status.sightings = sightings.into_status();
        let choice = match choice {
            Ok(choice) => choice,
            Err(failure) => return format!("{}: {}", failure.reason, failure.message),
        };
        (self.status.version, outlook.shortfall) = (choice.candidate.published.clone(), choice.shortfall);
        self.status.available = outlook.available(&self.status, &SyncState::Succeeded(String::new()).into());
        self.position.given = Some(choice.candidate.version);
        let hour = |time: Timestamp| format!(" at {}", time.duration_since(at(0)).as_hours());
        choice.candidate.published + &choice.not_before.map(hour).unwrap_or_default()
    }

    fn next_at(&mut self, hour: i64) -> String {
        self.hour = hour;
        self.next()
    }

    /// The versions that it goes through, if each succeeds.
    fn walk(&mut self) -> Vec<String> {
        let step =
            || Some(self.next()).filter(|next| *next != self.status.running_version).inspect(|next| self.runs(next));
        std::iter::from_fn(step).take(10).collect()
    }

    fn why(&self) -> (Option<Obstacle>, Option<Timestamp>) {
        let Available { reason, not_before, .. } = self.status.available.as_ref().unwrap();
        (*reason, not_before.as_ref().map(davit_api::Timestamp::get))
    }
}

fn aged() -> Value {
    json!({"minimumAge": "72h"})
}

fn other_content() -> Value {
    json!({"template": {"spec": {"fetch": [{"inline": {}}]}}})
}

#[test]
fn each_version_waits_from_when_it_was_first_seen_whatever_its_author_says() {
    let mut shop = Shop::new("", aged());
    shop.publish_with("1.3.0", json!({"releasedAt": "2001-01-01T00:00:00Z"}));
    shop.hour = 24;
    shop.publish(&["1.4.0"]);
    assert_eq!((shop.next_at(71), shop.why()), ("1.2.0".into(), (Some(Obstacle::MinimumAge), Some(at(96)))));
    assert_eq!([shop.next_at(72), shop.next_at(95), shop.next_at(96)], ["1.3.0", "1.3.0", "1.4.0"]);
}

#[test]
fn other_content_starts_again_and_other_words_do_not() {
    let mut shop = Shop::new("", aged());
    shop.publish(&["1.3.0"]);
    shop.next();
    shop.publish_with("1.3.0", other_content());
    shop.next_at(70);
    let mut reworded = other_content();
    reworded["releaseNotes"] = json!("Fixed a typo.");
    shop.publish_with("1.3.0", reworded);
    assert_eq!([shop.next_at(141), shop.next_at(142)], ["1.2.0", "1.3.0"]);
}

#[test]
fn other_content_under_the_version_that_runs_is_held_even_if_that_was_deleted_first() {
    for is_deleted in [false, true] {
        let mut shop = Shop::new("1.x", aged());
        shop.publish(&["1.1.0"]);
        assert_eq!(shop.next(), "1.2.0");
        if is_deleted {
            shop.delete("1.2.0");
            shop.next();
        }
        shop.hour = 10;
        shop.publish_with("1.2.0", other_content());
        assert_eq!([shop.next(), shop.next_at(81), shop.next_at(82)], ["1.2.0 at 82", "1.2.0 at 82", "1.2.0"]);
    }
}

#[test]
fn going_back_to_the_content_that_runs_does_not_wait_until_other_content_has_gone_out() {
    let mut shop = Shop::new("1.x", aged());
    shop.next();
    shop.publish_with("1.2.0", other_content());
    assert_eq!([shop.next(), shop.next_at(1)], ["1.2.0 at 72", "1.2.0 at 72"]);
    shop.publish(&["1.2.0"]);
    assert_eq!((shop.next(), shop.status.sightings.len()), ("1.2.0".into(), 1));
    shop.publish_with("1.2.0", other_content());
    assert_eq!([shop.next(), shop.next_at(73)], ["1.2.0 at 73", "1.2.0"]);
    shop.publish(&["1.2.0"]);
    assert_eq!(shop.next(), "1.2.0 at 145");
}

#[test]
fn the_first_digest_of_the_version_that_runs_is_no_new_content() {
    let mut shop = Shop::new("1.x", aged());
    shop.status.sightings = vec![davit_api::Sighting { version: "1.2.0".into(), ..Default::default() }];
    shop.publish(&["1.2.0"]);
    assert_eq!(shop.next(), "1.2.0");
    shop.publish_with("1.2.0", other_content());
    assert_eq!(shop.next(), "1.2.0 at 72");
}

#[test]
fn a_first_install_and_an_exact_version_do_not_wait_then_or_later() {
    let mut first = Shop::new("", aged());
    first.runs("");
    first.publish(&["1.3.0"]);
    assert_eq!(first.walk(), ["1.3.0"]);
    for (constraints, expected) in [("1.3.0", "1.3.0"), ("= v1.3.0", "1.3.0"), ("1.3.x", "1.2.0"), (">=1.3.0", "1.2.0")]
    {
        let mut shop = Shop::new(constraints, aged());
        shop.publish(&["1.3.0"]);
        assert_eq!(shop.next(), expected, "{constraints}");
    }
}

#[test]
fn a_young_version_is_held_by_the_app_if_the_one_that_runs_is_gone() {
    let mut shop = Shop::new("", aged());
    shop.publish(&["1.3.0"]);
    shop.delete("1.2.0");
    assert_eq!([shop.next(), shop.next_at(72)], ["1.3.0 at 72", "1.3.0"]);
}

#[test]
fn a_version_that_the_app_was_given_and_has_not_applied_waits_even_with_no_sighting() {
    let mut lost = Shop::new("", aged());
    lost.publish(&["1.3.0"]);
    lost.delete("1.2.0");
    lost.next();
    lost.status.sightings.clear();
    assert_eq!(lost.next_at(1), "1.3.0 at 72");

    let mut late = Shop::new("", json!({}));
    late.publish(&["1.3.0"]);
    assert_eq!(late.next(), "1.3.0");
    late.install.spec.change.upgrades = serde_json::from_value(aged()).unwrap();
    assert_eq!([late.next_at(1), late.next_at(72)], ["1.2.0", "1.3.0"]);
}

const MANY: [&str; 9] = ["1.2.5", "1.3.0", "1.3.2", "1.4.0", "1.4.1", "1.5.0", "1.6.0-rc.1", "2.0.0", "3.1.0"];

#[test]
fn steps_go_through_the_newest_of_each_line_also_below_the_range() {
    for (constraints, step, expected) in [
        ("", "Minor", &["1.3.2", "1.4.1", "1.5.0", "2.0.0", "3.1.0"][..]),
        ("1.5.0", "Minor", &["1.3.2", "1.4.1", "1.5.0"]),
        (">=1.0.0 <1.5.0 !=1.3.2", "Minor", &["1.3.0", "1.4.1"]),
        ("", "Major", &["2.0.0", "3.1.0"]),
        ("", "Any", &["3.1.0"]),
    ] {
        let mut shop = Shop::new(constraints, json!({"step": step}));
        shop.publish(&MANY);
        assert_eq!(shop.walk(), expected, "{constraints} {step}");
    }
}

#[test]
fn steps_stop_at_a_failure_until_a_patch_mends_it() {
    let mut shop = Shop::new("", json!({"step": "Minor"}));
    shop.publish(&MANY);
    shop.position.is_ready = false;
    assert_eq!((shop.next(), shop.why().0), ("1.2.0".into(), Some(Obstacle::Failed)));
    shop.position.is_ready = true;
    assert_eq!(shop.next(), "1.3.2");
    (shop.position.applied, shop.position.is_ready) = (shop.position.given.clone(), false);
    assert_eq!(shop.next(), "1.3.2");
    shop.publish(&["1.3.3"]);
    assert_eq!(shop.next(), "1.3.3");
}

#[test]
fn a_minor_version_that_cannot_be_installed_is_still_not_skipped() {
    let mut shop = Shop::new("", json!({"step": "Minor"}));
    shop.publish(&["1.2.5", "1.4.0"]);
    shop.publish_with("1.3.0", json!({"withdrawn": "loses data"}));
    assert_eq!((shop.walk(), shop.why().0), (vec!["1.2.5".into()], Some(Obstacle::NoPath)));
}

#[test]
fn each_step_is_old_enough() {
    let mut shop = Shop::new("", json!({"step": "Minor", "minimumAge": "72h"}));
    shop.publish(&["1.4.0"]);
    shop.hour = 10;
    shop.publish(&["1.3.0"]);
    shop.hour = 20;
    shop.publish(&["1.3.1"]);
    assert_eq!([shop.next_at(81), shop.next_at(82)], ["1.2.0", "1.3.0"]);
    assert_eq!(shop.walk(), ["1.3.0", "1.4.0"]);
}

#[test]
fn the_way_leads_through_a_version_that_the_target_upgrades_from() {
    for constraints in ["", "2.0.0"] {
        let mut shop = Shop::new(constraints, json!({}));
        shop.publish(&["1.3.0", "1.4.0", "1.9.0"]);
        shop.publish_with("1.4.2", json!({"upgradesFrom": ">=1.3.0"}));
        shop.publish_with("2.0.0", json!({"upgradesFrom": ">=1.4.1 <1.5.0"}));
        assert_eq!(shop.walk(), ["1.4.0", "1.4.2", "2.0.0"]);
    }
}

#[test]
fn with_no_path_it_stays_in_range_or_else_fails() {
    for from in [">=1.4.0", "no range"] {
        let (mut open, mut pinned) = (Shop::new("", json!({})), Shop::new("2.0.0", json!({})));
        for shop in [&mut open, &mut pinned] {
            shop.publish(&["1.3.0"]);
            shop.publish_with("2.0.0", json!({"upgradesFrom": from}));
        }
        assert_eq!((open.walk(), open.why().0), (vec!["1.3.0".into()], Some(Obstacle::NoPath)));
        assert!(pinned.next().starts_with("NoUpgradePath: There is no path from 1.2.0 to 2.0.0"));
        pinned.runs("");
        assert_eq!(pinned.next(), "2.0.0");
    }
}

#[test]
fn a_withdrawn_version_is_not_newly_selected_and_keeps_running() {
    let withdrawn = || json!({"withdrawn": "loses data"});
    let mut shop = Shop::new("", json!({}));
    shop.publish(&["1.1.0", "1.3.0"]);
    assert_eq!(shop.next(), "1.3.0");
    ["1.2.0", "1.3.0"].into_iter().for_each(|version| shop.publish_with(version, withdrawn()));
    assert_eq!((shop.next(), shop.why().0), ("1.2.0".into(), None));
    let said = withdrawn_condition(&Catalog::new(&shop.packages, &["team"]), &shop.position).unwrap();
    assert_eq!(said.message, "Version 1.2.0 was withdrawn: loses data");

    let mut pinned = Shop::new("1.3.0", json!({}));
    pinned.publish_with("1.3.0", withdrawn());
    assert!(pinned.next().ends_with("1.3.0 was withdrawn: loses data"));
}

#[test]
fn the_status_names_the_newest_versions_and_the_nearest_obstacle() {
    let mut shop = Shop::new("1.x", json!({}));
    let mut seen = |version, spec| {
        shop.publish_with(version, spec);
        shop.next();
        let Available { in_range, newest, reason, .. } = shop.status.available.clone().unwrap();
        format!("{in_range} {newest} {reason:?}")
    };
    assert_eq!(seen("3.0.0-rc.1", json!({})), "1.2.0 1.2.0 None");
    assert_eq!(seen("2.0.0", json!({})), "1.2.0 2.0.0 Some(Range)");
    let too_new = json!({"kubernetesVersionSelection": {"constraints": ">=1.99.0"}});
    assert_eq!(seen("1.4.0", too_new), "1.4.0 2.0.0 Some(KubernetesVersion)");
    assert_eq!(seen("1.3.0", json!({})), "1.4.0 2.0.0 Some(Upgrading)");
}

#[test]
fn an_installs_own_rules_beat_the_controllers_one_by_one() {
    let defaults = serde_json::from_value(json!({"minimumAge": "1h", "step": "Minor"})).unwrap();
    let rules = |own| Rules::new(Some(&serde_json::from_value(own).unwrap()), &defaults);
    assert_eq!(rules(json!({"minimumAge": "0s"})), Rules { step: davit_api::UpgradeStep::Minor, ..Rules::default() });
    assert_eq!(rules(json!({"step": "Any"})).minimum_age.as_hours(), 1);
}
