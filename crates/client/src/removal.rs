//! Deleting an install, after saying what will go.

use std::time::Duration;

use davit_api::{App, PackageInstall};
use davit_deploy::{LiveObject, Options, PlannedRemoval, Scope};
use kube::api::{DeleteParams, Preconditions};
use serde_json::json;

use crate::created::Created;
use crate::error::{Attempt, Error, Result, Tolerate};
use crate::follow::{Ending, Update};
use crate::session::{Kind, Session};
use crate::subject::{InstallState, Subject};
use crate::tree::needs;

/// What a deletion would do.
pub struct Removal {
    /// `None` if only what was created for it is left.
    pub subject: Option<Subject>,
    /// What becomes of each deployed object, or why they cannot be listed.
    pub objects: Result<Vec<PlannedRemoval>>,
    /// In that case, what the user may see of them.
    pub in_sight: Vec<LiveObject>,
    /// The PersistentVolumeClaims that stay, each as `NAMESPACE/NAME`, or why they cannot be listed.
    pub claims: Result<Vec<String>>,
    pub keeps_objects: bool,
    /// The installs that have to go first.
    pub dependents: Vec<String>,
    created: Vec<Created>,
}

impl Removal {
    /// What `davit install` created for it.
    pub fn created(&self) -> impl Iterator<Item = String> {
        self.created.iter().map(ToString::to_string)
    }
}

impl Session {
    pub async fn removal(&self, name: &str, keep_objects: bool) -> Result<Removal> {
        let (subject, created) = (self.find(&self.namespace, name).await?, self.created(name).await?);
        let subject = if subject.is_none() && created.is_empty() { Some(self.subject(name).await?) } else { subject };
        let app = subject.as_ref().and_then(deleted_app);
        let keeps_objects = keep_objects || app.is_some_and(|app| app.spec.noop_delete);
        let objects = match app.filter(|_| !keeps_objects) {
            Some(app) => self.preview_deletion(app).await,
            None => Ok(Vec::new()),
        };
        let (claims, in_sight) = match (&objects, app) {
            (Err(_), Some(app)) => (Ok(Vec::new()), self.objects(app).await.items),
            _ => (self.claims_left(objects.as_deref().unwrap_or_default()).await, Vec::new()),
        };
        let all = self.visible_subjects().await.unless(&[403])?.unwrap_or_default();
        let own = all.iter().position(|other| other.namespace == self.namespace && other.name == name);
        let is_dependent = |other: &&Subject| own.is_some_and(|own| needs(other, &all).contains(&Ok(own)));
        let dependents = all.iter().filter(is_dependent).map(ToString::to_string).collect();
        Ok(Removal { subject, objects, in_sight, claims, keeps_objects, dependents, created })
    }

    async fn preview_deletion(&self, app: &App) -> Result<Vec<PlannedRemoval>> {
        let kapp = app.spec.deploy.first().and_then(|step| step.kapp.clone()).unwrap_or_default();
        let (options, target) = (Options::parse(Scope::Delete, &kapp, &[])?, self.target(app).await?);
        Ok(davit_deploy::preview_deletion(&target, &options).await?)
    }

    /// Starts the deletion. With `dry_run`, the server only checks that it may.
    pub async fn delete(&self, removal: &Removal, dry_run: bool) -> Result<()> {
        let Some(subject) = &removal.subject else { return Ok(()) };
        if removal.keeps_objects {
            // A delete that is refused must not leave `noopDelete` set.
            self.request_deletion(subject, true).await?;
            let patch = json!({"spec": {"noopDelete": true}});
            self.change(subject, &patch, dry_run).await?;
            // An App under manual control would not hear of it.
            if subject.install.is_some() && deleted_app(subject).is_some_and(|app| !app.spec.noop_delete) {
                self.merge::<App>(&subject.namespace, &subject.name, &patch, dry_run).await?;
            }
        }
        self.request_deletion(subject, dry_run).await
    }

    async fn request_deletion(&self, subject: &Subject, dry_run: bool) -> Result<()> {
        match subject.install {
            Some(_) => self.delete_as::<PackageInstall>(subject, dry_run).await,
            None => self.delete_as::<App>(subject, dry_run).await,
        }
    }

    async fn delete_as<K: Kind>(&self, subject: &Subject, dry_run: bool) -> Result<()> {
        let preconditions =
            Some(Preconditions { uid: subject.meta().and_then(|it| it.uid.clone()), resource_version: None });
        let params = DeleteParams { dry_run, preconditions, ..DeleteParams::default() };
        let deleted = self.api::<K>(&subject.namespace)?.delete(&subject.name, &params).await;
        deleted.to(format!("delete {subject}")).unless(&[404]).map(drop)
    }

    /// Waits until it is gone, and only then deletes its account and rights, which the deletion needs.
    pub async fn finish_deletion(
        &self,
        removal: &Removal,
        patience: Duration,
        mut tell: impl FnMut(Update<'_>),
    ) -> Result<Option<(Ending, Subject)>> {
        if let Some(subject) = &removal.subject {
            let uid = |subject: &Subject| subject.meta().and_then(|meta| meta.uid.clone());
            let (mut last, mut is_replaced) = (subject.clone(), false);
            let check = |now: Option<Subject>| {
                is_replaced = now.as_ref().is_some_and(|now| now.install.is_some() && uid(now) != uid(subject));
                let Some(now) = now.filter(|now| uid(now) == uid(subject)) else { return Some(None) };
                last = now;
                let has_failed = last.summary().and_then(|it| it.phase()) == Some(davit_api::Phase::DeleteFailed);
                if last.state() == InstallState::Deleting {
                    tell(Update::Activity(last.message()));
                }
                (has_failed && last.is_observed()).then_some(Some(Ending::Failed))
            };
            if let Some(ending) = self.poll(subject, patience, check).await?.unwrap_or(Some(Ending::TimedOut)) {
                return Ok(Some((ending, last)));
            }
            if is_replaced {
                return Err(Error::new(format!(
                    "{subject} was deleted and created again, so its account and values stay"
                )));
            }
        }
        for created in &removal.created {
            self.delete_created(created).await?;
        }
        Ok(None)
    }
}

/// An install takes along only the App that it owns.
fn deleted_app(subject: &Subject) -> Option<&App> {
    let Some(install) = &subject.install else { return subject.app.as_ref() };
    let is_owned = |app: &&App| {
        app.metadata.owner_references.iter().flatten().any(|it| Some(&it.uid) == install.metadata.uid.as_ref())
    };
    subject.app.as_ref().filter(is_owned)
}
