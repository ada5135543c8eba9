//! What one Notifier has told of, and what it has yet to deliver. Both are kept in its status.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use davit_api::{
    Notice, NoticeEvent, NoticeSubject, Notifier, NotifierSpec, NotifierStatus, NotifierType, Timestamp, Told,
};

use super::facts::{Facts, News, State};
use crate::digest::digest;
use crate::text::{DESCRIPTION_LIMIT, one_line};

pub(super) const MAX_PENDING: usize = 256;
pub(super) const MAX_STORED_STATES: usize = 1000;
const MAX_AGE_SECONDS: i64 = 3600;
/// Of one state, so that causes which take turns are each told once.
const FORMS_KEPT: usize = 8;
/// How long the same repair of drift is no news.
const REPAIR_QUIET_SECONDS: i64 = 600;
const VERSION_LIMIT: usize = 128;

#[derive(Default)]
pub struct Outbox {
    spec: NotifierSpec,
    /// Until then, a state that is not in `told` is older than the Notifier, and so no news.
    knows_the_past: bool,
    told: BTreeMap<(NoticeSubject, NoticeEvent), Lasting>,
    repairs: BTreeMap<(NoticeSubject, String), i64>,
    pending: VecDeque<Notice>,
    dropped: i64,
    serial: u64,
}

#[derive(Default)]
struct Lasting {
    digests: Vec<String>,
    /// Kept only for Alertmanager, which has to hear it again and again.
    alert: Option<Notice>,
}

impl Outbox {
    pub fn restore(notifier: &Notifier) -> Self {
        let status = notifier.status.clone().unwrap_or_default();
        let is_current = status.summary.observed_generation == notifier.metadata.generation;
        let lasting = |told: Told| ((told.subject, told.event), Lasting { digests: told.digests, alert: None });
        Self {
            spec: notifier.spec.clone(),
            knows_the_past: notifier.status.is_some() && is_current && !status.told_is_partial,
            told: status.told.into_iter().map(lasting).collect(),
            pending: status.pending.into(),
            dropped: status.dropped,
            ..Self::default()
        }
    }

    /// What another selector or other events bring into view is no news either.
    pub fn follow(&mut self, spec: &NotifierSpec) {
        if self.spec != *spec {
            (self.spec, self.knows_the_past) = (spec.clone(), false);
        }
    }

    /// Takes every resource in view, at the start. What changed while no controller looked is told now.
    pub fn catch_up(&mut self, all: impl IntoIterator<Item = Facts>, now: &Timestamp) {
        let mut gone: BTreeSet<_> = self.told.keys().map(|(subject, _)| subject.clone()).collect();
        for facts in all {
            gone.remove(&facts.subject);
            self.take_in(&facts, self.knows_the_past, now);
        }
        gone.iter().for_each(|subject| self.forget(subject, now));
        self.knows_the_past = true;
    }

    pub fn changed(&mut self, earlier: Option<&Facts>, facts: &Facts, news: &[News], now: &Timestamp) {
        if let Some(earlier) = earlier.filter(|_| !self.knows_the_past) {
            self.take_in(earlier, false, now);
        }
        for news in news {
            let notice = self.notice(&facts.subject, news, now);
            self.queue(notice);
        }
        self.take_in(facts, true, now);
    }

    pub fn repaired(&mut self, subject: &NoticeSubject, news: &News, now: &Timestamp) {
        self.repairs.retain(|_, last| now.unix_seconds() - *last < REPAIR_QUIET_SECONDS);
        if self.repairs.insert((subject.clone(), digest(&news.message)), now.unix_seconds()).is_none() {
            let notice = self.notice(subject, news, now);
            self.queue(notice);
        }
    }

    /// For a resource that is gone, or out of view.
    pub fn forget(&mut self, subject: &NoticeSubject, now: &Timestamp) {
        let states = self.told.range((subject.clone(), NoticeEvent::default())..).map(|(key, _)| key.clone());
        for key in states.take_while(|(each, _)| each == subject).collect::<Vec<_>>() {
            self.told.remove(&key);
            self.end_alert(subject, key.1, now);
        }
    }

    fn take_in(&mut self, Facts { subject, running, states }: &Facts, is_news: bool, now: &Timestamp) {
        for (&event, state) in states {
            let key = (subject.clone(), event);
            let matters = self.wants(event) || (event == NoticeEvent::Failed && self.wants(NoticeEvent::Recovered));
            match state {
                State::Holds { digest, news } if matters => {
                    let notice = self.notice(subject, news, now);
                    let is_alert = self.is_alertmanager() && self.wants(event);
                    let lasting = self.told.entry(key).or_default();
                    lasting.alert = is_alert.then(|| notice.clone());
                    if !lasting.digests.contains(digest) {
                        lasting.digests.insert(0, digest.clone());
                        lasting.digests.truncate(FORMS_KEPT);
                        is_news.then(|| self.queue(notice));
                    }
                }
                _ if self.told.remove(&key).is_none() => {}
                State::Over if event == NoticeEvent::Failed && self.wants(NoticeEvent::Recovered) => {
                    let message = match running.as_str() {
                        "" => "It is Ready again".to_owned(),
                        version => format!("It is Ready again, on version {version}"),
                    };
                    let news = News::new(NoticeEvent::Recovered, "Recovered", running, &message);
                    let notice = self.notice(subject, &news, now);
                    self.queue(notice);
                }
                _ => self.end_alert(subject, event, now),
            }
        }
    }

    fn wants(&self, event: NoticeEvent) -> bool {
        self.spec.events.is_empty() || self.spec.events.contains(&event)
    }

    fn is_alertmanager(&self) -> bool {
        self.spec.format == NotifierType::Alertmanager
    }

    fn end_alert(&mut self, subject: &NoticeSubject, event: NoticeEvent, now: &Timestamp) {
        if self.is_alertmanager() {
            let notice = self.notice(subject, &News { event, ..News::default() }, now);
            self.queue(Notice { is_over: true, ..notice });
        }
    }

    fn notice(&mut self, subject: &NoticeSubject, news: &News, now: &Timestamp) -> Notice {
        self.serial += 1;
        Notice {
            id: digest(&(subject, news.event, &news.message, now, self.serial))[..32].to_owned(),
            event: news.event,
            subject: subject.clone(),
            reason: one_line(&news.reason, VERSION_LIMIT),
            version: one_line(&news.version, VERSION_LIMIT),
            message: one_line(&news.message, DESCRIPTION_LIMIT),
            time: Some(now.clone()),
            is_over: false,
        }
    }

    fn queue(&mut self, notice: Notice) {
        if self.wants(notice.event) {
            self.pending.push_back(notice);
            self.drop_oldest(self.pending.len().saturating_sub(MAX_PENDING));
        }
    }

    fn drop_oldest(&mut self, count: usize) {
        self.pending.drain(..count);
        self.count_dropped(count);
    }

    pub fn count_dropped(&mut self, count: usize) {
        self.dropped = self.dropped.saturating_add(count as i64);
    }

    /// Returns whether any notice is left.
    pub fn expire(&mut self, now: &Timestamp) -> bool {
        let age = |notice: &Notice| now.unix_seconds() - notice.time.as_ref().map_or(0, Timestamp::unix_seconds);
        self.drop_oldest(self.pending.iter().take_while(|notice| age(notice) > MAX_AGE_SECONDS).count());
        !self.pending.is_empty()
    }

    pub fn take(&mut self, most: usize) -> Vec<Notice> {
        self.pending.drain(..most.min(self.pending.len())).collect()
    }

    /// For notices that were taken and not delivered.
    pub fn put_back(&mut self, notices: Vec<Notice>) {
        notices.into_iter().rev().for_each(|notice| self.pending.push_front(notice));
        self.drop_oldest(self.pending.len().saturating_sub(MAX_PENDING));
    }

    /// The alerts that fire.
    pub fn alerts(&self) -> impl Iterator<Item = &Notice> {
        self.told.values().filter_map(|lasting| lasting.alert.as_ref())
    }

    pub fn write(&self, status: &mut NotifierStatus) {
        let told = self.told.iter().take(MAX_STORED_STATES).map(|((subject, event), lasting)| Told {
            subject: subject.clone(),
            event: *event,
            digests: lasting.digests.clone(),
        });
        (status.told, status.told_is_partial) = (told.collect(), self.told.len() > MAX_STORED_STATES);
        (status.pending, status.dropped) = (self.pending.iter().cloned().collect(), self.dropped);
    }
}
