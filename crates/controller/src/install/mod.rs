//! Reconciles a PackageInstall: selects a version, writes the App, and reports on it.

mod chart;
mod failing_repositories;
mod hold_back;
mod mirror;
mod owned_app;
mod upgrades;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::{App, AppSpec, Package, PackageInstall, PackageInstallStatus, Phase, Timestamp};
use davit_model::conditions::{Conditions, ExtraCondition, Pause, SyncState};
use davit_model::destination::Access;
use davit_model::install::{
    Catalog, REF_NAME_ANNOTATION, VERSION_ANNOTATION, desired_app, refuse_downgrade, wanted, with_controls,
};
use davit_model::rollout::Record;
use davit_model::schedule::{Cause, backoff};
use davit_model::text::{DESCRIPTION_LIMIT, one_line};
use davit_model::{Failure, Reason, status_code};
use davit_runtime::{Inbox, Key, Next, Reconciler, Tell, Urgency, lock, write_status};
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};

use self::chart::Progress;
pub(crate) use self::failing_repositories::wake_those_lacking_packages;
use self::hold_back::hold_back;
use crate::context::Context;
use crate::dependencies::Graph;
use crate::metrics::{Kind, Operation};
use crate::progress::patience;
use crate::references::Reader;
use crate::uninstall::{self, Deletion};
use crate::{finalizer, owned_secrets, placeholders};

/// No watch tells of a cluster upgrade, which can change the version that fits.
const PLATFORM_RECHECK: Duration = Duration::from_secs(600);
const WATCH_LAG: Duration = Duration::from_millis(200);

pub(crate) struct Installs(pub Arc<Context>);

#[derive(Default)]
pub(crate) struct Memory {
    /// In a row.
    failures: u32,
    /// Since when work has been under way that the status does not show.
    unreported: Option<Instant>,
    repository: Option<Box<chart::Repository>>,
}

impl Reconciler for Installs {
    const KIND: &'static str = "PackageInstall";
    type Memory = Memory;

    async fn reconcile(&self, key: &Key, memory: &mut Memory, inbox: &Inbox) -> Next {
        let Memory { failures, unreported, repository } = memory;
        let context = &*self.0;
        let stored = || context.installs.get(key).filter(|install| context.settings.shard.holds(&**install));
        let _permit = match stored() {
            Some(install) => Some(context.install_permits.wait(&key.namespace, urgency(&install)).await),
            None => None,
        };
        let causes = inbox.take();
        // An App that has just come from another shard is stored in part.
        if !context.settings.shard.holds_all()
            && stored().is_some()
            && let Err(failure) = context.apps.whole(key).await
        {
            tracing::warn!("{}; retrying", failure.cause());
            return Next::After(backoff(2));
        }
        let Some(install) = stored() else {
            context.references.unsubscribe(Reader::Install, key);
            context.metrics.forget(Kind::Install, key);
            return Next::Never;
        };
        let started = Instant::now();
        let status = install.status.clone().unwrap_or_default();
        let mut pass = Pass {
            context,
            key,
            install: &install,
            status,
            held_back: None,
            upgrades: Box::default(),
            chart: None,
            unreported,
            next: Next::WhenWoken,
        };
        match install.spec.chart.as_ref().filter(|_| install.metadata.deletion_timestamp.is_none()) {
            Some(chart) => match Box::pin(pass.follow_chart(chart, repository, causes.has(Cause::Resync))).await {
                Progress::Awaited(patience) => return Next::After(patience),
                progress => pass.chart = Some(progress),
            },
            None => *repository = None,
        }
        // Boxed, so that a worker that waits for its permit is small.
        let (operation, result) = match install.metadata.deletion_timestamp {
            Some(_) => (Operation::Delete, Box::pin(pass.uninstall()).await),
            None => (Operation::Sync, Box::pin(pass.install()).await),
        };
        let phase = pass.status.summary.phase();
        if phase != Some(Phase::Reconciling) {
            let failed = matches!(phase, Some(Phase::ReconcileFailed | Phase::DeleteFailed));
            context.metrics.run_ended(Kind::Install, key, operation, !failed, started.elapsed());
        }
        let next = match result {
            Ok(()) => {
                *failures = 0;
                pass.next
            }
            Err(failure) => {
                tracing::debug!("retrying after: {}", failure.cause());
                *failures += 1;
                Next::After(backoff(*failures))
            }
        };
        match (next, repository.as_ref().map(|repository| repository.next_reading())) {
            (Next::After(wait), Some(reading)) => Next::After(wait.min(reading)),
            // It has nothing to remember, and a sleeping worker takes memory.
            (Next::WhenWoken, None) => Next::Never,
            (next, reading) => reading.map_or(next, Next::After),
        }
    }
}

/// An install that was Ready and has not been edited gives way to the others.
fn urgency(install: &PackageInstall) -> Urgency {
    let summary = install.status.as_ref().map(|status| &status.summary);
    let phase = summary.filter(|it| it.observed_generation == install.metadata.generation).and_then(|it| it.phase());
    if phase == Some(Phase::ReconcileSucceeded) { Urgency::Routine } else { Urgency::New }
}

/// One reconcile of one install.
struct Pass<'a> {
    context: &'a Context,
    key: &'a Key,
    install: &'a PackageInstall,
    status: PackageInstallStatus,
    held_back: Option<ExtraCondition>,
    upgrades: Box<upgrades::Findings>,
    /// For an install of a chart, what its repository offers.
    chart: Option<Progress>,
    unreported: &'a mut Option<Instant>,
    next: Next,
}

impl Pass<'_> {
    fn app(&self) -> Option<Arc<App>> {
        self.context.apps.get(self.key)
    }

    async fn install(&mut self) -> Result<(), Failure> {
        let result = self.write_app().await;
        let result = result.map_err(|failure| failing_repositories::explain(self.context, self.install, failure));
        let app = self.app().filter(|app| owned_app::is_ours(app));
        if let Some(running) = app.as_deref().map_or(Some(String::new()), mirror::running_version) {
            self.status.running_version = running;
        }
        let mut conditions = mirror::while_installed(app.as_deref());
        let current = app.as_deref().filter(|app| result.is_ok() && mirror::current_conditions(app).is_some());
        let current = current.and_then(|app| app.status.as_ref());
        self.status.pending_plan = current.and_then(|status| status.pending_plan.clone());
        self.status.rollback = current.and_then(|status| status.rollback.clone());
        conditions.extra.extend(self.held_back.take());
        if let Err(failure) = &result {
            conditions.state = SyncState::Failed(failure.clone());
        }
        match &self.chart {
            Some(Progress::Late(late)) => conditions.state = SyncState::Working(late.message.clone()),
            Some(Progress::Done(Ok(offer))) => conditions.extra.extend(offer.unavailable.clone()),
            _ => {}
        }
        conditions.pause = Pause::of(self.install.spec.paused, self.install.spec.canceled);
        self.report_upgrades(app.as_deref(), &mut conditions);
        let refusal = Graph(self.context).check_offer(self.install, &mut self.status).await;
        let checked = refusal.map(|refusal| conditions.extra.extend(refusal));
        self.report(&conditions).await.and(result).and(checked)
    }

    async fn write_app(&mut self) -> Result<(), Failure> {
        let (context, install) = (self.context, self.install);
        finalizer::add(&context.installs, install, finalizer::INSTALL).await?;
        let app = self.app();
        if app.as_deref().is_some_and(|app| !owned_app::is_ours(app)) {
            let message =
                format!("App {} exists and was not made by this install; delete it or use another name", self.key);
            return Err(Failure::new(Reason::AppConflict, message));
        }
        if let Some(app) = app.as_deref() {
            owned_app::check_takeover(install, app)?;
        }
        let chosen = self.choose(app.as_deref()).await;
        let desired = chosen.and_then(|package| desired_app(install, &package, &context.config().pipeline.defaults));
        let mut desired = match (desired, &app) {
            (Ok(desired), _) => desired,
            (Err(failure), Some(app)) => return self.pass_on_controls(app).await.and(Err(failure)),
            (Err(failure), None) => return Err(failure),
        };
        if app.as_deref().is_some_and(owned_app::is_manual) {
            return Ok(());
        }

        desired.annotations.extend(self.upgrades.annotation(app.as_deref()));
        let placeholders = &desired.placeholders;
        let read = placeholders.iter().cloned().chain(self.destination().ok().and_then(Access::kubeconfig_secret));
        context.references.subscribe(
            Reader::Install,
            self.key,
            &read.chain(chart::secrets(install)).collect(),
            chart::account(install),
        );
        let missing = match app {
            Some(_) => context.references.missing(&self.key.namespace, placeholders).await?,
            // For a new App they are all but sure to be missing, so looking first would waste a request.
            None => placeholders.iter().cloned().collect(),
        };
        placeholders::create(context, install, missing).await?;
        let sync_period = desired.sync_period.clone();
        match app {
            Some(app) => owned_app::update(context, install, &app, &desired.spec, &desired.annotations).await?,
            None => owned_app::create(context, install, desired).await?,
        }
        self.status.sync_period = Some(sync_period);
        self.status.last_attempted_version = self.status.version.clone();
        Ok(())
    }

    /// The Packages that the install can see, and the cluster's version if one of them asks for it.
    async fn packages(&mut self, app: Option<&App>) -> Result<(Catalog, Option<String>), Failure> {
        let ref_name = self.install.spec.source_name();
        let mut namespaces = vec![self.key.namespace.as_str()];
        if !lock(&self.context.without_global_packages).contains(&self.key.namespace) {
            namespaces.push(&self.context.settings.pipeline.global_namespace);
            namespaces.dedup();
        }
        let offered = namespaces.iter().flat_map(|namespace| self.context.packages.indexed_in(namespace, ref_name));
        let offered: Vec<_> = offered.collect();
        // Packages go one by one with their CRD, and whichever is left last is no reason to change version.
        let installed = app.and_then(|app| app.annotations().get(VERSION_ANNOTATION));
        if installed.is_some_and(|version| !offered.is_empty() && offered.iter().all(|it| it.spec.version != *version))
            && uninstall::is_crd_being_deleted::<Package>(&self.context.client).await?
        {
            return Err(Failure::new(Reason::PackageNotFound, "the CRD of Package is being deleted"));
        }
        let catalog = Catalog::new(&offered, &namespaces);
        let mut kubernetes = None;
        if catalog.needs_kubernetes_version(self.install) {
            kubernetes = Some(self.kubernetes_version().await?);
            self.next = Next::After(PLATFORM_RECHECK);
        }
        Ok((catalog, kubernetes))
    }

    /// Selects a version and records it, even if it then refuses it.
    async fn choose(&mut self, app: Option<&App>) -> Result<Arc<Package>, Failure> {
        self.status.version.clear();
        wanted(self.install)?;
        let ((mut catalog, kubernetes), home) = match &self.chart {
            Some(Progress::Done(Ok(offer))) => ((offer.catalog.clone(), offer.kubernetes.clone()), offer.home.clone()),
            Some(Progress::Done(Err(failure)) | Progress::Late(failure)) => return Err(failure.clone()),
            _ => (self.packages(app).await?, String::new()),
        };
        self.survey(&mut catalog, kubernetes.as_deref(), app);
        let best = catalog.select(self.install, kubernetes.as_deref())?;
        self.status.version.clone_from(&best.published);
        let demands = Graph(self.context).demands_on_upgrade(self.key, &best.published).await?;
        let target;
        (target, self.held_back) = hold_back(self.install, best, (&catalog, kubernetes.as_deref()), &demands)?;
        let chosen = self.next_version(&catalog, kubernetes.as_deref(), &target)?;
        self.status.version.clone_from(&chosen.published);

        // The App is written before the status, so after a crash it knows better.
        let annotation = |name| app.and_then(|app| app.annotations().get(name));
        let floor = self.upgrades.downgrade_floor(app);
        let last_attempted =
            floor.as_ref().or(annotation(VERSION_ANNOTATION)).unwrap_or(&self.status.last_attempted_version);
        if annotation(REF_NAME_ANNOTATION).is_none_or(|installed| installed == self.install.spec.source_name()) {
            let running = app.and_then(mirror::running_version).unwrap_or_else(|| self.status.running_version.clone());
            refuse_downgrade(self.install, &chosen.published, last_attempted, &running)?;
        }
        Ok(chosen.to_package(self.install, &home))
    }

    fn destination(&self) -> Result<Access<'_>, Failure> {
        Access::of(&self.install.spec.service_account_name, self.install.spec.cluster.as_ref())
    }

    async fn kubernetes_version(&self) -> Result<String, Failure> {
        let destination = self.destination()?;
        let kubeconfig = destination.kubeconfig_secret().into_iter().collect();
        let inputs = self.context.references.read(&self.key.namespace, &kubeconfig).await?.inputs;
        Ok(self.context.clusters.get(destination, &inputs).await?.cluster.version().await?)
    }

    /// With no Package to build on, the App still has to hear of a pause, another account or `noopDelete`.
    async fn pass_on_controls(&self, app: &App) -> Result<(), Failure> {
        if owned_app::is_manual(app) {
            return Ok(());
        }
        // Moving the old version's objects is not what was asked for.
        let default_namespace = app.spec.default_namespace.clone();
        let spec = AppSpec { default_namespace, ..with_controls(app.spec.clone(), self.install) };
        owned_app::update(self.context, self.install, app, &spec, &BTreeMap::new()).await
    }

    async fn uninstall(&mut self) -> Result<(), Failure> {
        let (context, install) = (self.context, self.install);
        if !finalizer::has(install, finalizer::INSTALL) {
            return Ok(());
        }
        if uninstall::examine(&context.client, &context.installs, install).await? != Deletion::Wanted {
            return Ok(());
        }
        let owns = |app: &Arc<App>| {
            app.owner_references().iter().any(|owner| Some(&owner.uid) == install.metadata.uid.as_ref())
        };
        // `kubectl delete --cascade=orphan` asks for the App to stay.
        let orphaning = finalizer::has(install, "orphan");
        let app = self.app();
        let Some(app) = app.clone().filter(owns).filter(|_| !orphaning) else {
            if app.is_none() {
                owned_secrets::delete_all(&context.client, install).await;
            }
            return finalizer::remove(&context.installs, install, finalizer::INSTALL).await;
        };
        let result = self.delete_app(&app).await;
        let conditions = match &result {
            Ok(()) => mirror::while_deleting(self.app().as_deref()),
            Err(failure) => SyncState::DeleteFailed(failure.clone()).into(),
        };
        self.report(&conditions).await.and(result)
    }

    async fn delete_app(&self, app: &App) -> Result<(), Failure> {
        self.pass_on_controls(app).await?;
        if app.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        // An orphaning deletion may have released the App a moment ago.
        let latest = self.app().filter(|latest| latest.owner_references() == app.owner_references());
        let Some(resource_version) = latest.map(|latest| latest.resource_version()) else { return Ok(()) };
        let params = DeleteParams::background().preconditions(Preconditions { uid: app.uid(), resource_version });
        match self.context.apps.api(&self.key.namespace).delete(&self.key.name, &params).await {
            Err(error) if status_code(&error) == Some(404) => self.context.apps.deleted(app),
            Err(error) if status_code(&error) == Some(409) => {
                self.context.install_queue.wake(self.key, Cause::Changed);
                tokio::time::sleep(WATCH_LAG).await;
            }
            Err(error) => return Err(Failure::request(format!("delete App {}", self.key), &error)),
            Ok(_) => {}
        }
        Ok(())
    }

    async fn report(&mut self, conditions: &Conditions) -> Result<(), Failure> {
        let mut summary = conditions.summary(self.install.metadata.generation, &self.status.summary, &Timestamp::now());
        if let Some(pause) = conditions.pause {
            let description = format!("{} ({})", pause.as_str(), summary.friendly_description);
            summary.friendly_description = one_line(&description, DESCRIPTION_LIMIT);
        }
        self.status.summary = summary;
        self.status.observed_set_digest = Record::digest_of(self.install);
        let offered = Graph(self.context).publish_offer(self.install, &mut self.status).await;
        if mirror::is_mere_progress(self.install.status.as_ref(), &self.status)
            && !Graph(self.context).may_be_needed(self.key)
            && let Some(patience) = patience(self.context, *self.unreported.get_or_insert_with(Instant::now))
        {
            self.next = Next::After(patience);
            return offered;
        }
        let tell = if self.unreported.is_some() { Tell::ChangesAndResult } else { Tell::Changes };
        write_status(&self.context.client, &self.context.installs, self.install, &self.status, tell).await?;
        *self.unreported = None;
        offered
    }
}
