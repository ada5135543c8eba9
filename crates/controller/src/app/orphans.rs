//! Tells of the objects that a run left in the cluster instead of deleting them.

use std::collections::BTreeMap;

use davit_deploy::Progress;
use davit_model::text::MESSAGE_LIMIT;
use davit_runtime::Event;
use tokio::sync::watch;

use super::report;
use super::run::Run;

/// Call it however the run ended: an orphan is in no later plan. It waits for the Events, as the App may go next.
pub(super) async fn announce(run: &mut Run<'_>, progress: &watch::Receiver<Progress>) {
    let orphans = progress.borrow().orphaned.clone();
    run.journal.is_news |= !orphans.is_empty();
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
            report::announce_and_wait(run, Event::normal("Orphaned", &message)).await;
        }
    }
}
