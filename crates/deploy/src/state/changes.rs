//! kapp's change records: one small ConfigMap for each deploy that changed something.

use serde_json::json;

use super::StateMap;
use crate::api::{Api, Detail, Resource};
use crate::object::{self, LABELS, Object};
use crate::{Error, names};

impl StateMap {
    /// Records the change that has just finished, and keeps the newest `kept` records.
    pub(crate) async fn record_change(&mut self, api: &Api, kept: usize) -> Result<(), Error> {
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "generateName": format!("{}-change-", self.key.name),
                "namespace": self.key.namespace,
                "labels": {names::IS_APP_CHANGE: "", names::CHANGE_APP_LABEL: self.label_value},
            },
            "data": {"spec": self.record["lastChange"].to_string()},
        });
        if names::is_label_value(&self.key.name) {
            object::set(&mut body, LABELS, names::CHANGE_APP, self.key.name.as_str());
        }
        let created = api.create(&Resource::well_known(names::CONFIG_MAP), &body).await;
        let created = created.map_err(|refusal| refusal.during("write a change record"))?;
        object::set(&mut self.record, &[], "lastChangeName", created.name());
        self.trim_changes(api, kept).await
    }

    pub(super) async fn trim_changes(&self, api: &Api, kept: usize) -> Result<(), Error> {
        let resource = Resource::well_known(names::CONFIG_MAP);
        let by_name = self.stored.as_ref().is_some_and(|stored| !stored.has_annotation(names::CHANGES_USE_LABEL));
        let selector = match by_name && names::is_label_value(&self.key.name) {
            true => format!("{},{}={}", names::IS_APP_CHANGE, names::CHANGE_APP, self.key.name),
            false => format!("{},{}={}", names::IS_APP_CHANGE, names::CHANGE_APP_LABEL, self.label_value),
        };
        let mut records = match api.list(&resource, &self.key.namespace, &selector, Detail::Metadata).await {
            Ok(records) => records,
            // An account that cannot list them cannot have been keeping any.
            Err(refusal) if refusal.code == 403 && kept == 0 => return Ok(()),
            Err(refusal) => return Err(refusal.during("list the change records")),
        };
        records.sort_by_key(|record| std::cmp::Reverse(record.revision()));
        for record in records.iter().skip(kept) {
            let key = resource.key(record);
            let deleted = api.delete(&resource, &key, json!({"uid": record.uid()})).await;
            deleted.map_err(|refusal| refusal.during(format!("delete the change record {key}")))?;
        }
        Ok(())
    }
}
