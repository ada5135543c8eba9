//! The service accounts that have a workload identity, and their tokens.
//!
//! The watch on accounts already carries their annotations, so a sync asks nothing of the API server for them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use davit_api::{Inputs, WorkloadAccount};
use davit_fetch::{IDENTITY_ANNOTATIONS, TokenIssuer};
use davit_runtime::{Key, Raw, lock, request_token};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Client, ResourceExt};

type Seen = Raw<PartialObjectMeta<ServiceAccount>>;

#[derive(Default)]
pub(crate) struct Identities(Mutex<State>);

#[derive(Default)]
struct State {
    accounts: HashMap<Key, Arc<WorkloadAccount>>,
    /// Those that the list under way has yet to show.
    unlisted: HashSet<Key>,
}

impl Identities {
    pub fn get(&self, namespace: &str, account: &str) -> Option<Arc<WorkloadAccount>> {
        lock(&self.0).accounts.get(&Key::new(namespace, account)).cloned()
    }

    /// `inputs`, for steps that act as `account`.
    pub fn add_to(&self, inputs: Inputs, namespace: &str, account: &str) -> Inputs {
        inputs.with_account(self.get(namespace, account))
    }

    pub fn observed(&self, event: &Event<Seen>) {
        let State { accounts, unlisted } = &mut *lock(&self.0);
        match event {
            Event::Init => *unlisted = accounts.keys().cloned().collect(),
            Event::InitDone => accounts.retain(|key, _| !unlisted.remove(key)),
            Event::Delete(raw) => drop(accounts.remove(&Key::of(raw))),
            Event::InitApply(raw) | Event::Apply(raw) => {
                let key = Key::of(raw);
                unlisted.remove(&key);
                match identity(raw) {
                    Some(account) => accounts.insert(key, Arc::new(account)),
                    None => accounts.remove(&key),
                };
            }
        }
    }
}

fn identity(raw: &Seen) -> Option<WorkloadAccount> {
    let mut annotations = raw.decode().ok()?.metadata.annotations?;
    annotations.retain(|key, _| IDENTITY_ANNOTATIONS.contains(&key.as_str()));
    let Key { namespace, name } = Key::of(raw);
    (!annotations.is_empty()).then_some(WorkloadAccount { namespace, name, uid: raw.uid()?, annotations })
}

pub(crate) fn token_issuer(client: Client) -> TokenIssuer {
    Arc::new(move |account, audience| {
        let (client, key) = (client.clone(), Key::new(&account.namespace, &account.name));
        let audience = audience.to_owned();
        Box::pin(async move { request_token(client, &key, Some(&audience)).await })
    })
}
