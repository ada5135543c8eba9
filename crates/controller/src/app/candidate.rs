//! A render that a sync may deploy: just made, or read back from its Secrets.

use std::sync::Arc;

use davit_api::{App, AppSpec, AppStatus, StoredRender};
use davit_deploy::Options;
use davit_model::digest::{DigestKey, render_digests};
use davit_template::Rendered;
use kube::Client;
use serde_json::Value;

use super::renders::{self, Render};
use super::run::Run;
use crate::digest;
use crate::effective::{Delivery, drift_policy};
use crate::failure::Failure;

#[derive(Clone)]
pub(super) struct Candidate {
    /// Names no Secrets until it is stored.
    pub record: StoredRender,
    pub delivery: Delivery,
    pub options: Options,
    pub documents: Documents,
}

#[derive(Clone)]
pub(super) enum Documents {
    Rendered(Arc<Rendered>),
    /// With the secret values in them, if those were stored.
    Loaded(Arc<Vec<Value>>, Option<Arc<[String]>>),
}

impl Documents {
    /// Slow for a large render, so not for the async threads.
    pub fn to_vec(&self) -> Result<Vec<Value>, Failure> {
        match self {
            Self::Rendered(rendered) => Ok(rendered.documents()?),
            Self::Loaded(documents, _) => Ok(documents.to_vec()),
        }
    }

    pub fn secret_values(&self) -> Option<Arc<[String]>> {
        match self {
            Self::Rendered(rendered) => Some(rendered.secret_values().clone()),
            Self::Loaded(_, values) => values.clone(),
        }
    }
}

/// Identifies what a spec asks for, whether or not it is approved yet.
pub(super) fn request_digest(spec: &AppSpec) -> String {
    let mut spec = spec.clone();
    spec.change.approved_plan.clear();
    super::spec_digest(&spec)
}

pub(super) fn versions_digest(versions: &[u64]) -> String {
    digest(&versions)[..16].to_owned()
}

/// The digests of a render and of its input.
fn digests(rendered: &Rendered, delivery: &Delivery, key: &DigestKey) -> [String; 2] {
    // This names the format. Were it to follow the release, each release would make every chart render again.
    const INPUT_FORMAT: &str = "0.1.0";
    let output = format!("sha256:{}", digest(&(rendered.digest(), delivery)));
    [key.keyed(&output), key.keyed(&digest(&(rendered.input_digest(), delivery, INPUT_FORMAT))[..32])]
}

/// Release 0.1.0 counted the name of the kubeconfig Secret into a render's digests. This takes it out of those that
/// stand for `rendered`.
pub(super) fn migrate_remote_digests(
    status: &mut AppStatus,
    spec: &AppSpec,
    (rendered, delivery): (&Rendered, &Delivery),
    key: &DigestKey,
) {
    if delivery.cluster.is_some() {
        let before = digests(rendered, &Delivery { cluster: spec.cluster.clone(), ..delivery.clone() }, key);
        for (before, now) in before.into_iter().zip(digests(rendered, delivery, key)) {
            render_digests(status).filter(|stored| **stored == before).for_each(|stored| stored.clone_from(&now));
        }
    }
}

/// The render in force, if it came from the same input as `rendered` and rendering again would not give it back.
pub(crate) async fn kept_render(
    client: &Client,
    app: &App,
    rendered: &Rendered,
    delivery: &Delivery,
) -> Option<Vec<Value>> {
    let (namespace, mut status) = (app.metadata.namespace.as_ref()?, app.status.clone()?);
    status.render.as_ref().filter(|_| !rendered.is_repeatable())?;
    // With no key the digests are plain, and any key will do to compare them.
    let key = renders::load_key(client, namespace, &status).await.ok()?.unwrap_or(DigestKey([0; 32]));
    key.migrate(&mut status);
    migrate_remote_digests(&mut status, &app.spec, (rendered, delivery), &key);
    let [_, input] = digests(rendered, delivery, &key);
    let in_force =
        app.status.as_ref()?.render.as_ref().filter(|_| status.render.is_some_and(|it| it.input_digest == input))?;
    Some(renders::load(client, namespace, in_force).await.ok()??.documents)
}

impl Candidate {
    pub fn fresh(
        rendered: Arc<Rendered>,
        delivery: Delivery,
        options: Options,
        origin: StoredRender,
        key: &DigestKey,
    ) -> Self {
        let [digest, input_digest] = digests(&rendered, &delivery, key);
        let record = StoredRender { digest, input_digest, ..origin };
        Self { record, delivery, options, documents: Documents::Rendered(rendered) }
    }

    /// Whether the same input is sure to give the same documents, so that other documents are a real change.
    pub fn is_repeatable(&self) -> bool {
        matches!(&self.documents, Documents::Rendered(rendered) if rendered.is_repeatable())
    }
}

impl Run<'_> {
    /// `None` if its Secrets are gone or altered.
    pub async fn load(&self, record: StoredRender) -> Result<Option<Candidate>, Failure> {
        let loaded = renders::load(&self.context.client, &self.key.namespace, &record).await?;
        let Some(Render { delivery, documents, secret_values }) = loaded else { return Ok(None) };
        let options = delivery.options(drift_policy(&self.app.spec, &self.context.settings))?;
        Ok(Some(Candidate { record, delivery, options, documents: Documents::Loaded(documents.into(), secret_values) }))
    }

    /// If it is lost, the App forgets it, so that the next sync deploys its input afresh.
    pub async fn load_in_force(&mut self, record: StoredRender) -> Result<Candidate, Failure> {
        let loaded = self.load(record).await?;
        loaded.ok_or_else(|| {
            (self.status.render, self.status.rollback) = (None, None);
            Failure::new("RenderLost", "the Secrets that hold the render in force are missing or altered")
        })
    }

    /// Stores it, unless it came from there.
    pub async fn store(&mut self, candidate: &Candidate) -> Result<StoredRender, Failure> {
        if !candidate.record.secrets.is_empty() {
            return Ok(candidate.record.clone());
        }
        let key = self.digest_key().await?;
        let (documents, delivery) = (candidate.documents.clone(), candidate.delivery.clone());
        let render =
            move || Ok(Render { delivery, documents: documents.to_vec()?, secret_values: documents.secret_values() });
        let written = self.context.apps.get(self.key);
        let statuses = written.iter().flat_map(|app| &app.status).chain([&self.status]);
        let taken = statuses.flat_map(renders::secrets_of).collect();
        let stored =
            renders::store(&self.context.client, &self.app, candidate.record.clone(), &key, &taken, render).await;
        stored.inspect_err(|_| self.memory.tidy_soon())
    }
}
