//! The writes that each App has sent. A cancelled run cannot take one back, so the next run waits for its answer.

use std::collections::HashMap;

use tokio::sync::watch;

use crate::AppId;

#[derive(Clone, Default)]
pub(crate) struct Unanswered(watch::Sender<HashMap<AppId, usize>>);

/// Counts one write for as long as it lives.
pub(crate) struct Sent {
    all: Unanswered,
    app: AppId,
}

impl Unanswered {
    pub(crate) fn add(&self, app: &AppId) -> Sent {
        self.0.send_modify(|counts| *counts.entry(app.clone()).or_default() += 1);
        Sent { all: self.clone(), app: app.clone() }
    }

    pub(crate) async fn until_none(&self, app: &AppId) {
        let _ = self.0.subscribe().wait_for(|counts| !counts.contains_key(app)).await;
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        self.all.0.send_modify(|counts| match counts.get_mut(&self.app) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = counts.remove(&self.app),
        });
    }
}
