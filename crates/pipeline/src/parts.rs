//! What a chart gives beside its ordinary objects.

use davit_template::ChartLayout;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::render::Parts;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredChart {
    pub crds: Vec<Value>,
    pub hooks: Vec<Value>,
    pub notes: String,
}

pub(crate) fn split(mut documents: Vec<Value>, layout: Option<&ChartLayout>) -> Parts {
    let chart = layout.map(|layout| {
        let hooks = documents.split_off(documents.len().saturating_sub(layout.hooks));
        let count = layout.crds.min(documents.len());
        let crds = documents.drain(..count).collect();
        StoredChart { crds, hooks, notes: layout.notes.clone() }
    });
    (documents, chart)
}

/// Release 0.1.0 stored hooks among the documents, in change groups. Once such a render has succeeded they have run,
/// so this takes them out. What it returns makes the deploy part with their objects as Helm would.
pub(crate) fn retire_hooks(documents: &mut Vec<Value>, is_proven: bool) -> Option<StoredChart> {
    let was_hook = |document: &Value| {
        let group = document["metadata"]["annotations"]["kapp.k14s.io/change-group.helm"].as_str();
        davit_model::hook::is_hook(document) && group.is_some_and(|group| group.starts_with("helm.davit.dev/hook-"))
    };
    let count = documents.len();
    documents.retain(|document| !(is_proven && was_hook(document)));
    (documents.len() < count).then(StoredChart::default)
}
