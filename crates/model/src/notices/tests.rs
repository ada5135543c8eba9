use davit_api::{
    Notice, NoticeEvent, Notifier, NotifierSpec, NotifierType, PackageInstall, PackageInstallStatus, Summary, Timestamp,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::outbox::{MAX_PENDING, MAX_STORED_STATES};
use super::payload::CHAT_BYTES;
use super::*;
use crate::conditions::{Conditions, SyncState};
use crate::{Failure, Reason};

fn at(second: i64) -> Timestamp {
    jiff::Timestamp::from_second(second).unwrap().into()
}

fn install(name: &str, state: SyncState, running: &str) -> PackageInstall {
    let summary = Conditions::from(state).summary(Some(1), &Summary::default(), &at(0));
    let mut install = PackageInstall::new(name, Default::default());
    install.status = Some(PackageInstallStatus { summary, running_version: running.into(), ..Default::default() });
    install
}

fn ready(running: &str) -> PackageInstall {
    install("web", SyncState::Succeeded(String::new()), running)
}

fn working() -> PackageInstall {
    install("web", SyncState::Working(String::new()), "1.0.0")
}

fn failed(reason: Reason, message: &str) -> PackageInstall {
    install("web", SyncState::Failed(Failure::new(reason, message)), "1.0.0")
}

/// One Notifier and one install.
struct Scene {
    notifier: Notifier,
    outbox: Outbox,
    last: PackageInstall,
}

impl Scene {
    fn new(format: NotifierType, events: &[NoticeEvent], first: PackageInstall) -> Self {
        let notifier = Notifier::new("n", NotifierSpec { format, events: events.to_vec(), ..Default::default() });
        let mut outbox = Outbox::restore(&notifier);
        outbox.catch_up([first.facts()], &at(0));
        Self { notifier, outbox, last: first }
    }

    fn show(&mut self, next: PackageInstall) {
        self.outbox.changed(Some(&self.last.facts()), &next.facts(), &next.news_since(&self.last), &at(0));
        self.last = next;
    }

    fn restart(&mut self) {
        self.outbox.write(self.notifier.status.get_or_insert_default());
        self.outbox = Outbox::restore(&serde_json::from_value(json!(self.notifier)).unwrap());
        self.outbox.catch_up([self.last.facts()], &at(0));
    }

    fn told(&mut self) -> Vec<NoticeEvent> {
        self.outbox.take(usize::MAX).iter().map(|notice| notice.event).collect()
    }
}

#[test]
fn a_failure_that_repeats_is_told_once_for_each_reason() {
    let mut scene = Scene::new(NotifierType::Webhook, &[], ready("1.0.0"));
    for round in 0..3 {
        scene.show(failed(Reason::FetchFailed, &format!("from port {round}")));
        scene.show(working());
        scene.show(failed(Reason::WaitTimedOut, "late"));
    }
    assert_eq!(scene.told(), [NoticeEvent::Failed; 2]);
    scene.show(working());
    scene.show(ready("1.1.0"));
    scene.show(ready("1.1.0"));
    assert_eq!(scene.told(), [NoticeEvent::Upgraded, NoticeEvent::Recovered]);
    scene.show(ready("1.0.0"));
    assert_eq!(scene.told(), [NoticeEvent::RolledBack]);
}

#[test]
fn what_is_older_than_the_notifier_is_no_news_but_what_it_missed_is() {
    let mut scene = Scene::new(NotifierType::Webhook, &[], failed(Reason::FetchFailed, "x"));
    scene.restart();
    assert_eq!(scene.told(), []);
    scene.last = ready("1.0.0");
    scene.restart();
    assert_eq!(scene.told(), [NoticeEvent::Recovered]);
}

#[test]
fn a_recovery_can_be_asked_for_alone() {
    let mut scene = Scene::new(NotifierType::Webhook, &[NoticeEvent::Recovered], ready("1.0.0"));
    scene.show(failed(Reason::FetchFailed, "x"));
    scene.show(ready("2.0.0"));
    assert_eq!(scene.told(), [NoticeEvent::Recovered]);
}

#[test]
fn an_alert_fires_until_its_state_or_its_resource_is_gone() {
    let mut scene = Scene::new(NotifierType::Alertmanager, &[NoticeEvent::Failed], ready("1.0.0"));
    for is_deleted in [false, true] {
        scene.show(failed(Reason::FetchFailed, "x"));
        scene.restart();
        assert_eq!(scene.outbox.alerts().count(), 1);
        match is_deleted {
            true => scene.outbox.forget(&scene.last.facts().subject, &at(0)),
            false => scene.show(ready("1.0.0")),
        }
        let notices = scene.outbox.take(usize::MAX);
        let message = messages(NotifierType::Alertmanager, &notices, &at(60)).next().unwrap();
        let [firing, ended]: [Value; 2] = serde_json::from_slice(&message.body).unwrap();
        assert_eq!((&firing["labels"], scene.outbox.alerts().count()), (&ended["labels"], 0));
        assert_eq!([&firing["endsAt"], &ended["endsAt"]], [&json!(at(360)), &json!(at(60))]);
    }
}

#[test]
fn the_queue_and_the_status_are_bounded_and_a_restart_floods_nobody() {
    let mut scene = Scene::new(NotifierType::Slack, &[], ready("1.0.0"));
    let failure = || SyncState::Failed(Failure::internal("x".repeat(5000)));
    let fleet: Vec<_> = (0..1500).map(|n| install(&format!("web-{n}"), failure(), "").facts()).collect();
    fleet.iter().for_each(|facts| scene.outbox.changed(None, facts, &[], &at(0)));
    let status = scene.notifier.status.get_or_insert_default();
    scene.outbox.write(status);
    assert_eq!((status.pending.len(), status.told.len(), status.dropped), (MAX_PENDING, MAX_STORED_STATES, 1244));
    assert!(json!(status).to_string().len() < 400_000);
    let mut outbox = Outbox::restore(&scene.notifier);
    assert!(outbox.expire(&at(3600)) && !outbox.expire(&at(3601)));
    outbox.catch_up(fleet, &at(3601));
    assert!(!outbox.expire(&at(3601)));
}

#[test]
fn the_same_repair_is_news_again_only_after_a_quiet_time() {
    let mut scene = Scene::new(NotifierType::Webhook, &[], ready("1.0.0"));
    let (subject, news) = (scene.last.facts().subject, News { event: NoticeEvent::Drift, ..News::default() });
    [0, 500, 1000, 1600].into_iter().for_each(|second| scene.outbox.repaired(&subject, &news, &at(second)));
    assert_eq!(scene.told().len(), 2);
}

#[test]
fn an_alertmanager_needs_no_path() {
    assert_eq!(address(NotifierType::Alertmanager, "http://a:9093/"), "http://a:9093/api/v2/alerts");
    assert_eq!(address(NotifierType::Alertmanager, "http://a/am/api/v2/alerts"), "http://a/am/api/v2/alerts");
    assert_eq!(address(NotifierType::Webhook, "http://a:9093/"), "http://a:9093/");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 100, ..Config::default() })]

    #[test]
    fn restarts_change_nothing_of_what_is_told(steps in prop::collection::vec((0..5u8, any::<bool>()), 0..30)) {
        let [mut calm, mut shaken] = [(); 2].map(|()| Scene::new(NotifierType::Webhook, &[], ready("1.0.0")));
        for (step, restarts) in steps {
            let next = match step {
                0 => ready("1.0.0"),
                1 => working(),
                2 => failed(Reason::FetchFailed, "a"),
                3 => failed(Reason::RollingBack, "b"),
                _ => failed(Reason::RolledBack, "c"),
            };
            calm.show(next.clone());
            shaken.show(next);
            restarts.then(|| shaken.restart());
        }
        prop_assert_eq!(calm.told(), shaken.told());
    }

    #[test]
    fn chat_messages_hold_every_notice_within_the_limits(texts in prop::collection::vec("[&<>\"*é!]{0,256}", 0..60)) {
        let notices: Vec<_> = texts.into_iter().map(|message| Notice { message, ..Notice::default() }).collect();
        for format in [NotifierType::Slack, NotifierType::Teams] {
            let all: Vec<_> = messages(format, &notices, &at(0)).collect();
            prop_assert_eq!(all.iter().map(|message| message.notices).sum::<usize>(), notices.len());
            for message in all {
                prop_assert!(message.body.len() < CHAT_BYTES + 1000 && message.notices <= 50);
                prop_assert!(format == NotifierType::Teams || !message.body.contains(&b'<'));
            }
        }
    }
}
