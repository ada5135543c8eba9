//! Clears up after a crash or a failed request: AppRuns that were left open, and renders that no status lists.

use std::time::{Duration, Instant};

use kube::ResourceExt;

use super::decide::Memory;
use super::renders;
use super::run::Run;
use crate::failure::Failure;
use crate::schedule::backoff;

/// Time for a write of unknown outcome to land, and for its watch to show it.
const SETTLING: Duration = Duration::from_secs(5);

impl Memory {
    pub(super) fn tidy_soon(&mut self) {
        self.tidy_after(Instant::now());
    }

    pub(super) fn tidy_after(&mut self, moment: Instant) {
        self.tidy_at = Some(moment + SETTLING);
    }
}

impl Run<'_> {
    pub async fn tidy(&mut self) {
        self.memory.history_is_closed = false;
        self.close_abandoned_runs().await;
        let swept = self.delete_stray_renders().await.inspect_err(|failure| tracing::warn!("{}", failure.cause()));
        let is_tidy = swept.is_ok() && self.memory.history_is_closed;
        self.memory.tidy_at = (!is_tidy).then(|| Instant::now() + backoff(4));
    }

    async fn delete_stray_renders(&self) -> Result<(), Failure> {
        let (client, app) = (&self.context.client, &*self.app);
        let mut strays = renders::stored_names(client, app).await?;
        strays.retain(|name| renders::secrets_of(&self.status).all(|needed| needed != name));
        if strays.is_empty() {
            return Ok(());
        }
        // Only the API server's own copy is good enough to delete by.
        let live = self.context.apps.api(&self.key.namespace).get_opt(&self.key.name).await;
        let live = live.map_err(|error| Failure::request("read the App", &error))?;
        let Some(live) = live.filter(|live| live.uid() == app.uid()) else { return Ok(()) };
        renders::delete_unneeded(client, app, strays, &live.status.unwrap_or_default()).await
    }
}
