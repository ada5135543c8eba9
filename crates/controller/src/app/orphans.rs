//! Tells of the objects that a run left in the cluster instead of deleting them.

use std::collections::BTreeMap;

use davit_deploy::Progress;
use tokio::sync::watch;

use super::run::Run;
use crate::status::{MESSAGE_LIMIT, Notice};

impl Run<'_> {
    /// Call it however the run ended: an orphan is in no later plan. It waits for the Events, as the App may go next.
    pub async fn announce_orphans(&mut self, progress: &watch::Receiver<Progress>) {
        let orphans = progress.borrow().orphaned.clone();
        self.journal.is_news |= !orphans.is_empty();
        let mut by_reason: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for orphan in orphans {
            let (lists, name) = (by_reason.entry(orphan.reason).or_default(), orphan.object.to_string());
            match lists.last_mut().filter(|list| list.len() + name.len() < MESSAGE_LIMIT * 3 / 4) {
                Some(list) => list.extend([", ", &name]),
                None => lists.push(name),
            }
        }
        for (reason, lists) in by_reason {
            for list in lists {
                let message = format!("Left in the cluster, and no longer part of this App: {list} ({reason})");
                self.announce_and_wait(Notice::normal("Orphaned", &message)).await;
            }
        }
    }
}
