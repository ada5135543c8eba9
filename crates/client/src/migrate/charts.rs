//! Finds the Apps whose chart will render differently under davit.
//!
//! kapp-controller runs `helm template` of Helm 3 with no cluster. Its output is at hand only as the objects that it
//! deployed, so the check is a dry run against those.

use std::collections::BTreeSet;

use davit_api::{App, Inputs};
use davit_deploy::Preview;
use davit_model::chart::has_chart;
use davit_pipeline::Pipeline;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use super::defaults::RENDERS_AT_ONCE;
use super::title::title;
use super::{Finding, Migration};
use crate::error::Result;
use crate::render::preview;
use crate::session::Session;

const OBJECTS_SHOWN: usize = 5;

impl Session {
    /// None of these stops the move.
    pub(super) async fn check_charts(&self, migration: &Migration) -> Result<Vec<Finding>> {
        let pipeline = self.pipeline().await?;
        let check = async |object: &Value| {
            let app = App::deserialize(object).ok().filter(|app| has_chart(&app.spec));
            let Some(app) = app else { return Vec::new() };
            let messages = self.changes_to_chart(&pipeline, app).await;
            let messages = messages.unwrap_or_else(|error| vec![format!("cannot render its chart from here: {error}")]);
            let finding = |message| Finding { blocks: false, message: format!("{}: {message}", title(object)) };
            messages.into_iter().map(finding).collect()
        };
        let apps = migration.resources.iter().filter(|object| object["kind"] == "App");
        Ok(stream::iter(apps.map(check)).buffered(RENDERS_AT_ONCE).concat().await)
    }

    async fn changes_to_chart(&self, pipeline: &Pipeline, app: App) -> Result<Vec<String>> {
        let rendered = self.render_app(pipeline, app, Inputs::default()).await?;
        let kinds: BTreeSet<_> = rendered.lookups.iter().map(|lookup| lookup.kind.as_str()).collect();
        let kinds = Vec::from_iter(kinds).join(", ");
        let Preview { created, mut updated, relabelled, deleted, .. } =
            preview(pipeline, rendered, String::new(), &[]).await?.preview;
        // The move does that to every object, whatever its chart renders.
        let relabelled = BTreeSet::from_iter(relabelled);
        updated.retain(|object| !relabelled.contains(object));
        let all = [("create", created), ("update", updated), ("delete", deleted)].into_iter();
        let mut changes: Vec<_> =
            all.flat_map(|(verb, all)| all.into_iter().map(move |it| format!("{verb} {it}"))).collect();
        let more = changes.split_off(changes.len().min(OBJECTS_SHOWN)).len();
        changes.extend((more > 0).then(|| format!("and {more} more")));
        let mut messages = Vec::new();
        if !changes.is_empty() {
            messages.push(format!(
                "its chart will render differently, and the first sync will {}. davit's Helm 4 drops the null defaults \
                 that Helm 3 keeps, and gives the chart the cluster's capabilities, lookups and an upgrade",
                changes.join(", ")
            ));
        }
        if !kinds.is_empty() {
            messages.push(format!("its chart looks up objects that its account must then be allowed to read: {kinds}"));
        }
        Ok(messages)
    }
}
