//! What Notifiers hear of an InstallSet.

use davit_api::{InstallSet, NoticeEvent, Phase, Rollout, RolloutPhase};

use super::facts::{Facts, News, Reported};
use crate::Reason;
use crate::conditions::READY;

impl Reported for InstallSet {
    fn facts(&self) -> Facts {
        let mut facts = Facts::of(self);
        let Some(status) = &self.status else { return facts };
        let rollout = status.rollout.clone().unwrap_or_default();
        facts.running = rollout.completed.map(|completed| completed.version).unwrap_or_default();
        facts.read(&status.summary, &rollout.revision.version, &rollout.revision.id);
        facts.read_versions(&status.summary, status.available.as_ref());
        match status.summary.condition(READY).filter(|it| Reason::named(&it.reason) == Some(Reason::AwaitingApproval)) {
            Some(ready) => {
                let news = News::new(NoticeEvent::AwaitingApproval, &ready.reason, &status.version, &ready.message);
                facts.holds([&rollout.revision.id, &status.stage], news);
            }
            None if self.spec.paused || status.summary.phase() == Some(Phase::ReconcileFailed) => {}
            None => facts.is_over(NoticeEvent::AwaitingApproval),
        }
        facts
    }

    fn news_since(&self, earlier: &Self) -> Vec<News> {
        let Some((status, now)) = self.status.as_ref().and_then(|it| Some((it, it.rollout.as_ref()?))) else {
            return Vec::new();
        };
        let before = earlier.status.as_ref().and_then(|status| status.rollout.as_ref());
        let same = before.filter(|before| before.revision == now.revision);
        // Coming back to the completed revision is no rollout of it.
        if same.is_none() && before.is_some_and(|before| before.completed.as_ref() == Some(&now.revision)) {
            return Vec::new();
        }
        let (id, version, mut all) = (&now.revision.id, &now.revision.version, Vec::new());
        for stage in status.stages.iter().filter(|stage| stage.counts.total > 0) {
            let (name, total) = (&stage.name, stage.counts.total);
            let (from, to) = (same.map_or(0, |before| steps(before, name)), steps(now, name));
            let events = [(NoticeEvent::StageStarted, "started"), (NoticeEvent::StageCompleted, "completed")];
            for (event, verb) in events.into_iter().take(to).skip(from) {
                let message = format!("Stage {name} {verb}: revision {id}, version {version}, targets: {total}");
                all.push(News::new(event, &format!("{event:?}"), version, &message));
            }
        }
        let was_under_way = same.is_none_or(|before| before.phase == RolloutPhase::Progressing);
        let from = now.previous.as_ref().map(|previous| &previous.version).filter(|from| *from != version);
        if let Some(from) = from.filter(|_| was_under_way && now.phase == RolloutPhase::Complete) {
            let message = format!("{} went from {from} to {version}", self.spec.template.spec.source_name());
            all.push(News::new(NoticeEvent::Upgraded, "Upgraded", version, &message));
        }
        all
    }
}

/// 1 once the stage has started the newest revision, and 2 once it has passed it.
fn steps(rollout: &Rollout, stage: &str) -> usize {
    match rollout.phase == RolloutPhase::Complete || rollout.passed.get(stage) == Some(&rollout.revision) {
        true => 2,
        false => usize::from(rollout.started_stage == stage),
    }
}
