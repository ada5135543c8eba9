//! What a chart reads with `lookup`, and how much of that counts as the input of its render.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use davit_model::Failure;
use davit_model::chart::Lookup;
use futures::future::BoxFuture;
use serde_json::Value;

use super::followed_apis::Groups;
use crate::input_digest::{digest, input_fields};
use crate::{Error, ErrorKind};

const MAX_LOOKUPS: usize = 1000;
const MAX_BYTES: usize = 32 << 20;

const APP_LABEL: &str = "kapp.k14s.io/app";
/// These mark the records of any App, which every deploy writes.
const RECORD_LABELS: [&str; 3] = ["davit.dev/owner-uid", "kapp.k14s.io/is-app", "kapp.k14s.io/is-app-change"];
/// These annotations mark hooks and the content of `crds/`, which an App deploys without its label.
const UNLABELLED: [&str; 2] = ["helm.sh/hook", "davit.dev/crd-of"];
/// Objects of these kinds change by themselves or with every deploy, so a chart that followed them would never rest.
const RESTLESS_KINDS: [(&str, &str); 10] = [
    ("", "Endpoints"),
    ("", "Event"),
    ("", "Pod"),
    ("apps", "ControllerRevision"),
    ("apps", "ReplicaSet"),
    ("batch", "Job"),
    ("coordination.k8s.io", "Lease"),
    ("davit.dev", "AppRun"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("events.k8s.io", "Event"),
];

input_fields!(Lookup: api_version, kind, namespace, name);

/// Gets and lists objects.
pub trait Reader: Send + Sync {
    /// Shows `found` each object until it returns false. A kind that is not served has none.
    fn read<'a>(
        &'a self,
        lookup: &'a Lookup,
        found: &'a mut (dyn FnMut(Value) -> bool + Send),
    ) -> BoxFuture<'a, Result<(), Failure>>;
}

/// The account that a chart reads its cluster with.
#[derive(Clone)]
pub struct Account {
    pub reader: Arc<dyn Reader>,
    /// Tells it from every other account of the App.
    pub name: String,
    /// The value of kapp's label on the App's objects, once it has any.
    pub app_label: Option<String>,
    /// Where objects go that name no namespace.
    pub default_namespace: String,
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").field("name", &self.name).finish_non_exhaustive()
    }
}

/// An object that a lookup found.
pub(super) struct Seen {
    namespace: String,
    name: String,
    /// Of all but its status and what the API server counts.
    digest: [u8; 32],
    is_own: bool,
}

/// The group, kind, namespace and name of each object in a render.
pub(super) struct Deployed(BTreeSet<[String; 4]>);

/// What one lookup found.
#[derive(Clone)]
struct Read {
    /// Covers every object.
    all: [u8; 32],
    /// Covers those that the App does not deploy. `None` for a lookup of one that it does.
    others: Option<[u8; 32]>,
}

/// What the charts of one render read of their cluster.
#[derive(Clone, Default)]
pub(crate) struct Reads {
    lookups: BTreeMap<Lookup, Read>,
    pub(crate) groups: Groups,
}

/// Reads within the limits of one render.
pub(super) struct Allowance<'a> {
    account: &'a Account,
    lookups: usize,
    bytes: usize,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn is_restless(lookup: &Lookup) -> bool {
    RESTLESS_KINDS.contains(&(lookup.group(), lookup.kind.as_str()))
}

impl<'a> Allowance<'a> {
    pub(super) fn new(account: &'a Account) -> Self {
        Self { account, lookups: 0, bytes: 0 }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Shows `found` each object, and its JSON.
    pub(super) async fn read(
        &mut self,
        lookup: &Lookup,
        mut found: impl FnMut(&Value, String) + Send,
    ) -> Result<Vec<Seen>, Error> {
        self.lookups += 1;
        if self.lookups > MAX_LOOKUPS {
            return Err(Error::new(ErrorKind::Limit, format!("the chart exceeds the limit of {MAX_LOOKUPS} lookups")));
        }
        let (account, bytes, mut seen) = (self.account, &mut self.bytes, Vec::new());
        let mut take = |object: Value| {
            let (metadata, is_list) = (&object["metadata"], lookup.name.is_empty());
            let is_record = RECORD_LABELS.iter().any(|label| metadata["labels"].get(label).is_some());
            // Stored renders are large, and of no use to a chart.
            if is_record && is_list && lookup.kind == "Secret" {
                return true;
            }
            let json = object.to_string();
            *bytes += json.len();
            found(&object, json);
            let is_labelled = account.app_label.as_ref().is_some_and(|label| metadata["labels"][APP_LABEL] == *label);
            let is_unlabelled = is_list && UNLABELLED.iter().any(|mark| metadata["annotations"].get(mark).is_some());
            let (namespace, name) = (text(&metadata["namespace"]).to_owned(), text(&metadata["name"]).to_owned());
            let is_own = is_record || is_labelled || is_unlabelled;
            seen.push(Seen { namespace, name, is_own, digest: digest(&at_rest(object)) });
            *bytes <= MAX_BYTES
        };
        account.reader.read(lookup, &mut take).await?;
        if self.bytes > MAX_BYTES {
            let message = format!("what the chart looks up exceeds the limit of {} MiB", MAX_BYTES >> 20);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(seen)
    }
}

/// Without the fields that change while nobody edits the object.
fn at_rest(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !["resourceVersion", "generation", "managedFields"].contains(&key.as_str()));
    }
    object
}

impl Deployed {
    pub(super) fn of(documents: &[davit_yaml::Value], default_namespace: &str) -> Self {
        let identities = documents.iter().flat_map(|document| {
            let field = |path: &[&str]| {
                let value = path.iter().try_fold(document, |value, key| value.get(key));
                value.and_then(|value| value.as_str()).unwrap_or_default()
            };
            let own = field(&["metadata", "namespace"]);
            // Whether the kind has namespaces is not known here.
            let namespaces = [if own.is_empty() { default_namespace } else { own }, ""];
            let (group, kind, name) = (group(field(&["apiVersion"])), field(&["kind"]), field(&["metadata", "name"]));
            namespaces.map(|namespace| [group, kind, namespace, name].map(str::to_owned))
        });
        Self(identities.collect())
    }

    fn has(&self, lookup: &Lookup, namespace: &str, name: &str) -> bool {
        self.0.contains(&[lookup.group(), lookup.kind.as_str(), namespace, name].map(str::to_owned))
    }
}

impl Reads {
    /// An object that the render deploys is no input to it, or each deploy would call for another.
    pub(super) fn add(&mut self, lookup: Lookup, seen: &[Seen], deployed: &Deployed) {
        let is_own = |it: &Seen| it.is_own || deployed.has(&lookup, &it.namespace, &it.name);
        let names_own = !lookup.name.is_empty()
            && (seen.iter().any(is_own) || deployed.has(&lookup, &lookup.namespace, &lookup.name));
        let others = (!names_own).then(|| digest_of(seen.iter().filter(|it| !is_own(it))));
        self.lookups.insert(lookup, Read { all: digest_of(seen.iter()), others });
    }

    /// The lookups of objects that the App does not deploy.
    pub(crate) fn of_others(&self) -> Vec<Lookup> {
        self.lookups.iter().filter(|(_, read)| read.others.is_some()).map(|(lookup, _)| lookup.clone()).collect()
    }

    /// What counts as input.
    pub(crate) fn input(&self) -> Vec<(Lookup, [u8; 32])> {
        let followed = self.lookups.iter().filter(|(lookup, _)| !is_restless(lookup));
        followed.filter_map(|(lookup, read)| Some((lookup.clone(), read.others?))).collect()
    }

    /// What [`Self::input`] would be now, for a render that made these lookups of others' objects.
    pub(crate) async fn input_now(lookups: &[Lookup], account: &Account) -> Result<Vec<(Lookup, [u8; 32])>, Error> {
        let (mut allowance, mut input) = (Allowance::new(account), Vec::new());
        for lookup in lookups.iter().filter(|lookup| !is_restless(lookup)) {
            let seen = allowance.read(lookup, |_, _| ()).await?;
            input.push((lookup.clone(), digest_of(seen.iter().filter(|it| !it.is_own))));
        }
        Ok(input)
    }

    /// Whether `account` may still read all of it, and finds the same.
    pub(crate) async fn still_hold(&self, account: Option<&Account>) -> bool {
        let Some(mut allowance) = account.map(Allowance::new) else { return self.lookups.is_empty() };
        for (lookup, read) in &self.lookups {
            if !allowance.read(lookup, |_, _| ()).await.is_ok_and(|seen| digest_of(seen.iter()) == read.all) {
                return false;
            }
        }
        true
    }

    pub(crate) fn footprint(&self) -> usize {
        const PER_LOOKUP: usize = 512;
        self.lookups.len() * PER_LOOKUP
    }
}

fn digest_of<'a>(seen: impl Iterator<Item = &'a Seen>) -> [u8; 32] {
    digest(&seen.map(|it| it.digest).collect::<BTreeSet<_>>())
}
