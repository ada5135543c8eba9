//! PackageRepositories: how they are doing, and starting a sync.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use davit_api::{Package, PackageRepository, Phase, Summary};
use davit_model::install::holders::Holders;
use davit_model::install::repositories::fault;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::json;

use crate::error::{Error, Result, Tolerate};
use crate::follow::{Ending, poll};
use crate::session::Session;
use crate::status::{Status, steps_of};
use crate::subject::InstallState;

pub struct Repository(pub(crate) PackageRepository);

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackageRepository {}/{}", self.namespace(), self.0.name_any())
    }
}

impl Repository {
    fn namespace(&self) -> String {
        self.0.namespace().unwrap_or_default()
    }

    /// Only one that is about the current spec.
    fn summary(&self) -> Option<&Summary> {
        let summary = &self.0.status.as_ref()?.summary;
        (summary.observed_generation == self.0.metadata.generation).then_some(summary)
    }

    /// One line, if its last sync failed.
    pub fn fault(&self) -> Option<String> {
        fault(&self.0)
    }

    pub fn status(&self) -> Status {
        let ready = self.summary().and_then(|summary| summary.condition("Ready"));
        let state = match self.summary().and_then(Summary::phase) {
            Some(Phase::ReconcileFailed | Phase::DeleteFailed) => InstallState::Failed,
            Some(Phase::ReconcileSucceeded) => InstallState::Ready,
            Some(Phase::Reconciling) => InstallState::Working,
            Some(Phase::Deleting) => InstallState::Deleting,
            None => InstallState::Pending,
        };
        Status {
            kind: "PackageRepository",
            namespace: self.namespace(),
            name: self.0.name_any(),
            state,
            reason: ready.map(|it| it.reason.clone()).unwrap_or_default(),
            message: ready.map_or("waiting for the controller to see it", |it| &it.message).to_owned(),
            error: self.summary().map(|it| it.useful_error_message.clone()).unwrap_or_default(),
            paused: self.0.spec.paused,
            created_at: self.0.metadata.creation_timestamp.as_ref().map(|time| time.0.into()),
            steps: self.0.status.as_ref().map(steps_of).unwrap_or_default(),
            ..Status::default()
        }
    }
}

impl Session {
    pub async fn repository(&self, name: &str) -> Result<Option<Repository>> {
        Ok(self.get(&self.namespace, name).await?.map(Repository))
    }

    /// The name of each package that it offers, with the number of versions.
    pub async fn packages_of(&self, repository: &Repository) -> Result<BTreeMap<String, usize>> {
        let (namespace, name, mut counts) = (repository.namespace(), repository.0.name_any(), BTreeMap::new());
        for package in self.list::<Package>(Some(&namespace), ListParams::default()).await? {
            if Holders::read(&package.metadata).includes(&name) {
                *counts.entry(package.spec.ref_name).or_default() += 1;
            }
        }
        Ok(counts)
    }

    /// Of those that the user may see: in the whole cluster, or else in this namespace and the global one.
    pub async fn failing_repositories(&self, all_namespaces: bool) -> Result<Vec<Repository>> {
        let list =
            async |namespace| self.list::<PackageRepository>(namespace, ListParams::default()).await.unless(&[403]);
        let mut found = if all_namespaces { list(None).await? } else { None };
        if found.is_none() {
            let mut namespaces = vec![&self.namespace, &self.setup().await?.settings.global_namespace];
            namespaces.dedup();
            for namespace in namespaces {
                found.get_or_insert_default().extend(list(Some(namespace)).await?.into_iter().flatten());
            }
        }
        Ok(found.into_iter().flatten().map(Repository).filter(|it| it.fault().is_some()).collect())
    }

    /// Adds the repositories that fail to the error for a package or version that is not found.
    pub(crate) async fn with_faults(&self, error: Error) -> Error {
        let failing = self.failing_repositories(false).await.unwrap_or_default();
        let faults: Vec<_> = failing.iter().filter_map(Repository::fault).collect();
        error.reworded(|message| davit_model::install::repositories::with_faults(message, &faults))
    }

    pub async fn pause_repository(&self, repository: &Repository, paused: bool, dry_run: bool) -> Result<()> {
        let patch = json!({"spec": {"paused": paused.then_some(true)}});
        self.merge::<PackageRepository>(&repository.namespace(), &repository.0.name_any(), &patch, dry_run)
            .await
            .map(drop)
    }

    /// As [`Session::kick`].
    pub async fn kick_repository(
        &self,
        repository: &Repository,
        patience: Duration,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        if repository.0.spec.paused {
            return Err(Error::new(format!("{repository} is paused; `davit resume` starts a sync")));
        }
        let paused = async {
            self.pause_repository(repository, true, false).await?;
            self.await_repository(repository, patience, |now| now.summary().map(drop)).await
        };
        crate::control::pulse(paused, stop, self.pause_repository(repository, false, false)).await
    }

    /// Returns it as it is once its sync has ended, or as it was if that takes too long.
    pub async fn follow_repository(&self, repository: &Repository, patience: Duration) -> Result<(Ending, Status)> {
        let ended = |now: &Repository| {
            let status = now.status();
            match status.state {
                _ if status.paused => Some((Ending::Held, status)),
                InstallState::Ready => Some((Ending::Ready, status)),
                InstallState::Failed => Some((Ending::Failed, status)),
                _ => None,
            }
        };
        let ending = self.await_repository(repository, patience, ended).await?;
        Ok(ending.unwrap_or_else(|| (Ending::TimedOut, repository.status())))
    }

    async fn await_repository<T>(
        &self,
        repository: &Repository,
        patience: Duration,
        check: impl Fn(&Repository) -> Option<T>,
    ) -> Result<Option<T>> {
        let (namespace, name) = (repository.namespace(), repository.0.name_any());
        let check = |now: Option<PackageRepository>| match now {
            Some(now) => check(&Repository(now)).map(Ok),
            None => Some(Err(Error::new(format!("{repository} was deleted")))),
        };
        poll(patience, async || self.get(&namespace, &name).await, check).await?.transpose()
    }
}
