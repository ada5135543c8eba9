//! The state ConfigMap: kapp's record of the app, and our inventory beside it.

mod changes;
mod inventory;
pub(crate) mod pods;
mod scan;
pub(crate) mod size;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::inventory::{Arrival, Ending, Entry, Followed, Inventory};
pub(crate) use self::scan::{Found, Search};
use crate::api::{Api, Detail, Refusal, Resource};
use crate::backoff::Backoff;
use crate::cluster::Subject;
use crate::object::{self, LABELS, Object};
use crate::{Error, Footprint, GroupKind, ObjectRef, Target, names};

const INVENTORY_KEY: &str = "davit-inventory";

pub(crate) struct StateMap {
    pub key: ObjectRef,
    pub label_value: String,
    /// The ConfigMap as last read or written, less the inventory.
    stored: Option<Value>,
    /// kapp's `data.spec`, as it is to be written.
    record: Value,
    /// The inventory in the ConfigMap, if that can be trusted.
    pub inventory: Option<Inventory>,
}

impl StateMap {
    pub(crate) async fn load(target: &Target) -> Result<Self, Error> {
        Self::find(target, true).await?.map_err(|key| foreign(&key))
    }

    /// A ConfigMap of someone else's that has the state's name kept the App from deploying, and must not keep it here.
    pub(crate) async fn load_for_deletion(target: &Target) -> Result<Self, Error> {
        Ok(Self::find(target, true).await?.unwrap_or_else(|key| Self::absent(key, target)))
    }

    /// For a run whose first write is that of the state, which fails where there is one after all.
    pub(crate) async fn load_unless_unseen(target: &Target) -> Result<Self, Error> {
        Self::find(target, target.known.is_some()).await?.map_err(|key| foreign(&key))
    }

    /// The inner error names a ConfigMap that is in the way.
    async fn find(target: &Target, must_ask: bool) -> Result<Result<Self, ObjectRef>, Error> {
        let (api, resource) = (Api::new(target.client.clone()), Resource::well_known(names::CONFIG_MAP));
        let key =
            |suffix| ObjectRef::new("", "ConfigMap", &target.state_namespace, &format!("{}{suffix}", target.app.name));
        let usual = key(".app");
        // The watch spares asking for the names that only older releases of kapp-controller used.
        let mirror = target.cluster.mirror(Subject::State, &resource, &target.state_namespace).await;
        for key in [".app.apps.k14s.io", ".app", "-ctrl.apps.k14s.io", "-ctrl"].map(key) {
            if !(must_ask && key == usual) && mirror.is_live() && !mirror.contains(key.id()) {
                continue;
            }
            let Some(stored) = api.read(&resource, &key).await? else { continue };
            if stored.label(names::IS_APP).is_some() {
                return Self::read(key, stored, target.known.as_ref()).map(Ok);
            } else if key == usual {
                return Ok(Err(key));
            }
        }
        Ok(Ok(Self::absent(usual, target)))
    }

    fn absent(key: ObjectRef, target: &Target) -> Self {
        let label_value = target.known.as_ref().map_or_else(new_label_value, |known| known.label_value.clone());
        Self { key, record: new_record(&label_value), label_value, stored: None, inventory: None }
    }

    fn read(key: ObjectRef, mut stored: Value, known: Option<&Footprint>) -> Result<Self, Error> {
        let packed = object::take(&mut stored, &["binaryData"], INVENTORY_KEY).unwrap_or_default();
        let inventory = Inventory::decode(packed.text(), stored["data"]["spec"].text());
        let record = match (record_of(&stored), known) {
            (Some(record), _) => record,
            (None, Some(known)) => new_record(&known.label_value),
            (None, None) => return Err(invalid(&key, "data.spec is not a kapp app's record".into())),
        };
        Ok(Self { key, label_value: record["labelValue"].text().into(), stored: Some(stored), record, inventory })
    }

    pub(crate) fn stored(&self) -> Option<&Value> {
        self.stored.as_ref()
    }

    /// Where the App's objects may be, going by the record and the App's status. `None` if it never deployed.
    pub(crate) fn footprint(&self, target: &Target) -> Option<Footprint> {
        if self.stored.is_none() && target.known.is_none() {
            return None;
        }
        let mut footprint = Footprint {
            label_value: self.label_value.clone(),
            namespaces: Vec::deserialize(&self.record["lastChange"]["namespaces"]).unwrap_or_default(),
            group_kinds: Vec::<GroupKind>::deserialize(&self.record["usedGKs"]).unwrap_or_default(),
        };
        footprint.widen(target.known.as_ref().unwrap_or(&Footprint::default()));
        Some(footprint)
    }

    /// The versions in which objects of this group were deployed, as in `apiVersion`.
    pub(crate) fn used_versions(&self, group: &str) -> Vec<String> {
        let used = self.record["usedGVs"].items().iter().filter(|used| used["Group"] == group);
        used.map(|used| format!("{group}/{}", used["Version"].text()).trim_start_matches('/').to_owned()).collect()
    }

    /// Early releases of kapp did not record kinds.
    pub(crate) fn lacks_kinds(&self) -> bool {
        self.record["usedGKs"].is_null() && self.record["lastChange"].is_object()
    }

    /// Whether the last change is known to have ended well, or badly.
    pub(crate) fn last_result(&self) -> Option<bool> {
        self.record["lastChange"]["successful"].as_bool()
    }

    pub(crate) fn check_labels(&self, labels: &BTreeMap<String, String>) -> Result<(), Error> {
        let own = |key: &str| self.stored.as_ref()?.label(key);
        match labels.iter().find(|(key, value)| own(key).is_some_and(|own| own != *value)) {
            Some((key, _)) => Err(invalid(&self.key, format!("--labels cannot change the value of {key}"))),
            None => Ok(()),
        }
    }

    pub(crate) fn begin_change<'a>(&mut self, description: &str, resources: impl Iterator<Item = &'a Resource>) {
        let change =
            json!({"startedAt": Timestamp::now().to_string(), "description": format!("update: {description}")});
        object::set(&mut self.record, &[], "lastChange", change);
        let old = self.record["usedGVs"].items().iter().map(|gv| (gv["Group"].text(), gv["Version"].text()));
        let mut versions: BTreeSet<_> = old.collect();
        for resource in resources {
            versions.insert((&resource.group, &resource.version));
        }
        let versions: Value =
            versions.iter().map(|(group, version)| json!({"Group": group, "Version": version})).collect();
        object::set(&mut self.record, &[], "usedGVs", versions);
    }

    pub(crate) fn finish_change(&mut self, successful: bool) {
        object::set(&mut self.record, &["lastChange"], "finishedAt", Timestamp::now().to_string());
        object::set(&mut self.record, &["lastChange"], "successful", successful);
    }

    /// Writes the record and `inventory`, unless they are what is stored.
    pub(crate) async fn save(
        &mut self,
        api: &Api,
        inventory: Inventory,
        labels: &BTreeMap<String, String>,
    ) -> Result<(), Error> {
        let footprint = Footprint::of(&self.label_value, inventory.keys());
        if let Some(Value::Array(versions)) = self.record.get_mut("usedGVs") {
            versions.retain(|used| footprint.group_kinds.iter().any(|kind| used["Group"] == kind.group));
        }
        object::set(&mut self.record, &[], "usedGKs", json!(footprint.group_kinds));
        object::set(&mut self.record, &["lastChange"], "namespaces", footprint.namespaces);
        let record = self.record.to_string();
        let labelled = |stored: &Value| labels.keys().all(|key| stored.label(key).is_some());
        if self.inventory.as_ref() == Some(&inventory)
            && self.stored.as_ref().is_some_and(|stored| stored["data"]["spec"] == record && labelled(stored))
        {
            return Ok(());
        }
        let too_large = || invalid(&self.key, format!("{} objects are too many for one App", inventory.len()));
        let packed = inventory.encode(&record).ok_or_else(too_large)?;
        let resource = Resource::well_known(names::CONFIG_MAP);
        let (mut attempts, mut backoff) = (0, Backoff::new(Duration::from_millis(200), Duration::from_secs(1)));
        let mut written = loop {
            let mut body = self.stored.clone().unwrap_or_else(|| self.blank());
            labels.iter().for_each(|(key, value)| object::set(&mut body, LABELS, key, value.as_str()));
            object::set(&mut body, &["data"], "spec", record.as_str());
            object::set(&mut body, &["binaryData"], INVENTORY_KEY, packed.as_str());
            let result = match self.stored {
                Some(_) => api.replace(&resource, &body).await,
                None => api.create(&resource, &body).await,
            };
            attempts += 1;
            match result {
                Ok(written) => break written,
                Err(refusal)
                    if attempts < 4 && (refusal.code == 409 || refusal.code == 404 && self.stored.is_some()) =>
                {
                    self.catch_up(api, &resource).await?;
                }
                Err(refusal) if attempts < 4 && refusal.is_transient() => {
                    tokio::time::sleep(backoff.pause()).await;
                }
                Err(refusal) => return Err(refusal.during(format!("write the state {}", self.key))),
            }
        };
        object::take(&mut written, &["binaryData"], INVENTORY_KEY);
        object::take(&mut written, object::METADATA, "managedFields");
        (self.stored, self.inventory) = (Some(written), Some(inventory));
        Ok(())
    }

    /// After a conflict. Going on is safe if the ConfigMap was only deleted or relabelled, or the write that came
    /// between was our own, whose answer was lost. Another deploy's inventory must not be overwritten.
    async fn catch_up(&mut self, api: &Api, resource: &Resource) -> Result<(), Error> {
        let current = api.read(resource, &self.key).await?;
        if let Some(current) = &current {
            if self.stored.is_none() && current.label(names::IS_APP).is_none() {
                return Err(foreign(&self.key));
            }
            let started = |record: &Value| record["lastChange"]["startedAt"].clone();
            let untouched = self.stored.as_ref().is_some_and(|stored| stored["data"] == current["data"]);
            if !untouched && record_of(current).is_none_or(|record| started(&record) != started(&self.record)) {
                let refusal = Refusal { code: 409, message: "another deploy of the same App changed it".into() };
                return Err(refusal.during(format!("write the state {}", self.key)));
            }
        }
        self.stored = current;
        Ok(())
    }

    fn blank(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {
            "name": self.key.name,
            "namespace": self.key.namespace,
            "labels": {names::IS_APP: ""},
            "annotations": {names::CHANGES_USE_LABEL: ""},
        }})
    }

    /// Deletes the change records, then the state itself.
    pub(crate) async fn delete(&self, api: &Api) -> Result<(), Error> {
        self.trim_changes(api, 0).await?;
        let Some(stored) = &self.stored else { return Ok(()) };
        let deleted =
            api.delete(&Resource::well_known(names::CONFIG_MAP), &self.key, json!({"uid": stored.uid()})).await;
        deleted.map(drop).map_err(|refusal| refusal.during(format!("delete the state {}", self.key)))
    }
}

/// Names the app whose objects carry `label_value`, as far as the account can find out.
pub(crate) async fn describe_owner(target: &Target, label_value: &str, object: &ObjectRef) -> String {
    if let Some(app) = target.cluster.app_with_label(label_value) {
        return format!("App {app}");
    }
    let (api, resource) = (Api::new(target.client.clone()), Resource::well_known(names::CONFIG_MAP));
    let mut owner = None;
    for namespace in [&object.namespace, &target.state_namespace, ""] {
        let look = |state: Value| {
            if record_of(&state).is_some_and(|record| record["labelValue"] == label_value) {
                owner = Some(match state.name().strip_suffix(".app") {
                    Some(app) => format!("App {}/{app}", state.namespace()),
                    None => format!("the kapp app {}/{}", state.namespace(), state.name()),
                });
            }
            owner.is_none()
        };
        let _ = api.visit(&resource, namespace, names::IS_APP, Detail::Whole, look).await;
        if let Some(owner) = owner {
            return owner;
        }
    }
    format!("another app, with the label {}={label_value}", names::APP)
}

fn foreign(key: &ObjectRef) -> Error {
    invalid(key, format!("it lacks the label {}, so it is someone else's", names::IS_APP))
}

fn invalid(key: &ObjectRef, problem: String) -> Error {
    Error::State { name: format!("{}/{}", key.namespace, key.name), problem }
}

fn record_of(state: &Value) -> Option<Value> {
    let record: Value = serde_json::from_str(state["data"]["spec"].text()).ok()?;
    let value = record["labelValue"].text();
    (record["labelKey"] == names::APP && !value.is_empty() && names::is_label_value(value)).then_some(record)
}

fn new_record(label_value: &str) -> Value {
    json!({"labelKey": names::APP, "labelValue": label_value})
}

/// The time in nanoseconds, made distinct even where the clock is coarse.
fn new_label_value() -> String {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let now = i64::try_from(Timestamp::now().as_nanosecond()).unwrap_or(0);
    LAST.fetch_max(now, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed).to_string()
}
