//! Finds the versions on offer to a set. A chart's repository is read beside the worker, so it holds no rollout up.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::version::parse_loose;
use davit_api::{InstallSet, Package, PackageInstall, Reference, Rollout, WorkloadAccount};
use davit_model::Failure;
use davit_model::destination::Access;
use davit_model::install::{Catalog, ChartVersion, checks_kubernetes, wanted};
use davit_model::rollout::{Past, TargetKind, choose_version, stand_in};
use davit_model::schedule::{Cause, next_run};
use davit_pipeline::ChartQuery;
use davit_runtime::{lock, task_failure};
use k8s_openapi::jiff;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::Pass;
use crate::uninstall;

/// No watch tells of a cluster upgrade.
const PLATFORM_RECHECK: Duration = Duration::from_secs(600);

/// The install, the versions of its Secrets, the set's own account, and the revision of the controller's config.
type Question = (PackageInstall, Vec<u64>, Option<Arc<WorkloadAccount>>, u64);
type Listed = Result<Vec<ChartVersion>, Failure>;

/// What a worker remembers of the set's source.
#[derive(Default)]
pub(super) struct Source {
    kubernetes: Option<(Instant, String)>,
    /// When any of this changes, what is known of the chart no longer counts.
    question: Option<Question>,
    known: Option<Vec<ChartVersion>>,
    /// Why the last reading failed. What was known before it still counts.
    pub failure: Option<Failure>,
    misses: u32,
    due: Option<Instant>,
    /// Dropping the set of tasks stops the reading.
    reading: Option<(oneshot::Receiver<Listed>, JoinSet<()>)>,
}

/// The credentials of its chart's repository.
pub(super) fn secret(set: &InstallSet) -> Option<Reference> {
    let named = set.spec.template.spec.chart.as_ref()?.secret_ref.as_ref();
    named.filter(|secret| !secret.name.is_empty()).map(|secret| Reference::Secret(secret.name.clone()))
}

impl Pass<'_> {
    /// `None` while the chart's repository has yet to answer.
    pub(super) async fn select_version(&mut self, rollout: Option<&Rollout>) -> Result<Option<String>, Failure> {
        let install = stand_in(self.set);
        wanted(&install)?;
        let (catalog, kubernetes) = match &install.spec.chart {
            Some(chart) => {
                let kubernetes = self.kubernetes(checks_kubernetes(&install)).await?;
                let Some(versions) = self.chart_versions(&install, &kubernetes, rollout).await? else {
                    return Ok(None);
                };
                (Catalog::of_chart(chart, &versions), kubernetes)
            }
            None => {
                (self.memory.source.question, self.memory.source.failure) = (None, None);
                let catalog = self.packages(install.spec.source_name(), rollout).await?;
                let kubernetes = self.kubernetes(catalog.needs_kubernetes_version(&install)).await?;
                (catalog, kubernetes)
            }
        };
        let (defaults, now) = (self.context.config().pipeline.defaults.upgrades.clone(), jiff::Timestamp::now());
        let past = rollout.map(|rollout| {
            let snapshot = self.memory.snapshots.get(&rollout.completed.as_ref().unwrap_or(&rollout.revision).id);
            Past { rollout, source: snapshot.map_or(install.spec.source_name(), |it| it.input.source_name()) }
        });
        let (version, recheck_at) =
            choose_version(&install, (catalog, kubernetes.as_deref()), past, &defaults, now, &mut self.status)?;
        recheck_at.into_iter().for_each(|time| self.wake_at(time.as_second() + 1));
        Ok(Some(version))
    }

    async fn packages(&self, ref_name: &str, rollout: Option<&Rollout>) -> Result<Catalog, Failure> {
        let (context, mut namespaces) = (self.context, vec![self.key.namespace.as_str()]);
        if !lock(&context.without_global_packages).contains(&self.key.namespace) {
            namespaces.push(&context.settings.pipeline.global_namespace);
            namespaces.dedup();
        }
        let offered: Vec<_> = namespaces.iter().flat_map(|it| context.packages.indexed_in(it, ref_name)).collect();
        // Packages go one by one with their CRD, and whichever is left last is no reason to change version.
        let is_gone = |rollout: &Rollout| offered.iter().all(|it| it.spec.version != rollout.goal().version);
        if !offered.is_empty()
            && rollout.is_some_and(is_gone)
            && uninstall::is_crd_being_deleted::<Package>(&context.client).await?
        {
            return Err(Failure::new(davit_model::Reason::PackageNotFound, "the CRD of Package is being deleted"));
        }
        Ok(Catalog::new(&offered, &namespaces))
    }

    /// That of this cluster, if it has targets. An install in another checks its own.
    async fn kubernetes(&mut self, is_needed: bool) -> Result<Option<String>, Failure> {
        if !is_needed || TargetKind::Namespace.selectors(&self.set.spec).next().is_none() {
            return Ok(None);
        }
        let known = &mut self.memory.source.kubernetes;
        if known.as_ref().is_none_or(|(asked_at, _)| asked_at.elapsed() >= PLATFORM_RECHECK) {
            let local = self.context.clusters.get(Access::Account(""), &Default::default()).await?;
            *known = Some((Instant::now(), local.cluster.version().await?));
        }
        Ok(known.as_ref().map(|(_, version)| version.clone()))
    }

    async fn chart_versions(
        &mut self,
        install: &PackageInstall,
        kubernetes: &Option<String>,
        rollout: Option<&Rollout>,
    ) -> Result<Option<Vec<ChartVersion>>, Failure> {
        let (config, now) = (self.context.config(), Instant::now());
        let credentials: BTreeSet<_> = secret(self.set).into_iter().collect();
        let secrets = self.context.references.read(&self.key.namespace, &credentials).await?;
        let are_present = credentials.iter().all(|secret| secrets.inputs.get(secret).is_ok());
        let inputs =
            self.context.identities.add_to(secrets.inputs, &self.key.namespace, &self.set.spec.service_account_name);
        let question = Some((install.clone(), secrets.versions, inputs.account().cloned(), config.revision));
        if self.memory.source.question != question && are_present {
            self.check_may_read(&credentials).await?;
        }
        let source = &mut self.memory.source;
        if source.question != question {
            *source = Source { question, kubernetes: source.kubernetes.take(), ..Source::default() };
        }
        let answer = source.reading.as_mut().and_then(|(answer, task)| {
            answer.try_recv().ok().or_else(|| Some(Err(task_failure(task.try_join_next()?.err()?))))
        });
        if let Some(listed) = answer {
            let (_, period) = config.pipeline.defaults.install_sync_period(install.spec.sync_period.as_ref(), None);
            let period = period.value.map(|period| period.get()).unwrap_or_default();
            source.misses = if listed.is_ok() { 0 } else { source.misses.saturating_add(1) };
            source.due = now.checked_add(next_run(period, Duration::ZERO, source.misses, listed.as_ref().err()));
            (source.failure, source.reading) = (listed.as_ref().err().cloned(), None);
            source.known = listed.ok().or(source.known.take());
        }
        if self.causes.has(Cause::Resync) || (source.reading.is_none() && source.due.is_none_or(|due| due <= now)) {
            let has_rules =
                install.spec.change.upgrades.is_some() || config.pipeline.defaults.upgrades != Default::default();
            let running = rollout.and_then(|it| parse_loose(&it.completed.as_ref()?.version)).filter(|_| has_rules);
            let query = ChartQuery { kubernetes: kubernetes.clone(), detailed_from: running, max_age: Duration::ZERO };
            let (install, queue, key) = (install.clone(), self.context.set_queue.clone(), self.key.clone());
            let ((sender, answer), mut task) = (oneshot::channel(), JoinSet::new());
            task.spawn(async move {
                let listed = config.pipeline.chart_versions(&install, &inputs, &query).await;
                let _ = sender.send(listed.map(|listed| listed.versions).map_err(Failure::from));
                queue.wake(&key, Cause::Unblocked);
            });
            (source.reading, source.due) = (Some((answer, task)), None);
        }
        self.next = self.next.into_iter().chain(source.due).min();
        source.known.clone().map(Ok).or(source.failure.clone().map(Err)).transpose()
    }
}
