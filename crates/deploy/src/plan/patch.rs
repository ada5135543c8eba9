//! Sends an update, with as few of others' fields left out as the server allows.

use std::sync::Arc;

use serde_json::Value;

use super::concessions::{Concessions, is_about_content};
use super::schemas::Schemas;
use super::update::Update;
use crate::api::{Api, Refusal, Reply, Terms};
use crate::render::Desired;
use crate::state::Entry;

pub(crate) struct Patch<'a> {
    pub api: &'a Api,
    pub schemas: &'a Schemas,
    pub desired: &'a Desired,
    /// What is to be written.
    pub body: &'a Value,
    /// The part of it that we come to own.
    pub asked: &'a Value,
    pub live: &'a Value,
    pub entry: &'a Entry,
}

impl Patch<'_> {
    pub(crate) async fn send(&self, concessions: &mut Concessions, terms: Terms) -> Result<Reply, Refusal> {
        if !concessions.displaced.is_empty() && !concessions.is_least {
            let trial = Terms { dry_run: true, ..terms };
            self.attempt(&concessions.displaced, &mut concessions.kept, trial).await?;
            self.narrow(&mut concessions.displaced, trial).await?;
            concessions.is_least = true;
        }
        self.attempt(&concessions.displaced, &mut concessions.kept, terms).await
    }

    /// Puts back all of `displaced` that the server takes beside the manifest.
    async fn narrow(&self, displaced: &mut Vec<String>, trial: Terms) -> Result<(), Refusal> {
        // Mostly one field is in the way, and the rest may be valid only together.
        if displaced.len() > 2 {
            for path in displaced.clone() {
                if self.passes(std::slice::from_ref(&path), trial).await? {
                    *displaced = vec![path];
                    return Ok(());
                }
            }
        }
        loop {
            let before = displaced.len();
            for path in displaced.clone() {
                let fewer: Vec<_> = displaced.iter().filter(|other| **other != path).cloned().collect();
                if self.passes(&fewer, trial).await? {
                    *displaced = fewer;
                }
            }
            // A field that came back can let in one that needs it.
            if displaced.len() == before {
                return Ok(());
            }
        }
    }

    async fn passes(&self, displaced: &[String], trial: Terms) -> Result<bool, Refusal> {
        match self.attempt(displaced, &mut Vec::new(), trial).await {
            Err(refusal) if is_about_content(&refusal) => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// Sets `kept` to the paths of others' fields in the request.
    async fn attempt(&self, displaced: &[String], kept: &mut Vec<String>, terms: Terms) -> Result<Reply, Refusal> {
        let Desired { key, resource, .. } = self.desired;
        let make = |schema: Arc<Value>| Update::new(self.desired, self.body, self.live, self.entry, displaced, &schema);
        let mut update = make(Arc::default());
        if update.carried.needs_schema {
            update = make(self.schemas.of(resource, self.api).await?);
        }
        *kept = std::mem::take(&mut update.carried.kept);
        self.api.patch(resource, key, &update.into_patch(self.asked), terms).await
    }
}
