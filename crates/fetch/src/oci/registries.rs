//! Pulls and look-ups, each done once for all callers with the same credentials.

use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::{Inputs, VersionSelection, WorkloadAccount};
use davit_model::install::ChartDetails;
use oci_client::manifest::OciManifest;

use super::credentials::Credentials;
use super::digest::Digest;
use super::pull_secrets::PullSecret;
use super::reference::{Reference, Repository};
use super::session::Session;
use super::{Flavor, Platform, PullSecrets, Pulled, RepositoryClient, Source, bundle, chart_config, image, signatures};
use crate::cache::{Cache, InFlight};
use crate::error::{Cause, Error, one_line};
use crate::shared::Shared;
use crate::signature::Demand;
use crate::tags;
use crate::tree::Tree;

const SESSION_CACHE_BYTES: usize = 8 << 20;
/// Allows for a token, which is not known yet when the session is stored.
const SESSION_BYTES: usize = 4 << 10;
const MIRROR_DENIAL: &str = "access denied; a mirror needs its own login, in the App's Secret or in mirrorCredentials";
const LONGEST_RECHECK: Duration = Duration::from_secs(3600);

/// Who reads what. It is in every key, so one tenant never gets what only another's credentials could read.
type Access = (Repository, Credentials);
type ContentKey = (Access, Flavor, Digest);
type TagKey = (Access, Flavor, String, Vec<Demand>);
type VerdictKey = (Access, Digest, Vec<Demand>);
type Flights<K, V> = InFlight<K, Result<V, Cause>>;

/// What a digest gave.
#[derive(Clone)]
struct Content {
    tree: Tree,
    /// When the registry was last asked whether a bundle's images are beside it, and how long that answer stands.
    asked_at: Instant,
    stands_for: Duration,
}

pub(crate) struct Registries {
    shared: Arc<Shared>,
    sessions: Cache<Access, Arc<Session>>,
    verifications: Flights<VerdictKey, ()>,
    downloads: Flights<ContentKey, Tree>,
    pulls_by_tag: Flights<TagKey, (Digest, Tree)>,
    tag_checks: Flights<(Access, String), Digest>,
    tag_lists: Flights<Access, Arc<Vec<String>>>,
}

impl Registries {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self {
            sessions: Cache::new(SESSION_CACHE_BYTES),
            verifications: InFlight::default(),
            downloads: InFlight::default(),
            pulls_by_tag: shared.era.flights(),
            tag_checks: shared.era.flights(),
            tag_lists: shared.era.flights(),
            shared,
        }
    }

    pub(crate) async fn pull(&self, source: &Source<'_>, inputs: &Inputs) -> Result<Pulled, Cause> {
        let reference = &Reference::parse(source.reference.trim())?;
        let pull = |access| async move { self.pull_as(&access, reference, source).await };
        self.at_each_place(source, inputs, pull, |_| true).await
    }

    /// The list of the first place where it `fits`, or else the first list.
    pub(crate) async fn list_tags(
        &self,
        source: &Source<'_>,
        inputs: &Inputs,
        fits: impl Fn(&Arc<Vec<String>>) -> bool,
    ) -> Result<Arc<Vec<String>>, Cause> {
        self.at_each_place(source, inputs, |access| async move { self.tags(&access).await }, fits).await
    }

    /// Where a chart's tag points now, and what that chart asks of a cluster.
    pub(crate) async fn describe_chart(&self, source: &Source<'_>, inputs: &Inputs) -> Result<ChartDetails, Cause> {
        let reference = &Reference::parse(source.reference.trim())?;
        let describe = |access: Access| async move {
            let digest = self.check_tag(&access, reference.tag_or_latest()).await?;
            let key = (access.clone(), digest.clone());
            if let Some(known) = self.shared.store.get(&key) {
                return Ok(known);
            }
            let details = Box::pin(chart_config::details(&self.session(&access), &digest)).await?;
            let size = details.kube_version.len() + crate::helm::advice::footprint(details.advice.as_deref());
            self.shared.store.put(&key, &details, size);
            Ok(details)
        };
        self.at_each_place(source, inputs, describe, |_| true).await
    }

    pub(crate) async fn resolve_digest(&self, image: &Reference, secrets: &PullSecrets) -> Result<String, Error> {
        if let Some(digest) = image.digest() {
            return Ok(digest.to_owned());
        }
        let check = |access| async move { self.check_tag(&access, image.tag_or_latest()).await };
        Ok(self.look_up(image, secrets, check).await?.to_string())
    }

    pub(crate) async fn select_tag(
        &self,
        image: &Reference,
        selection: &VersionSelection,
        secrets: &PullSecrets,
    ) -> Result<String, Error> {
        self.look_up(image, secrets, |access| async move { self.highest_tag(&access, selection).await }).await
    }

    pub(crate) async fn select_platform(
        &self,
        image: &Reference,
        platform: &Platform,
        secrets: &PullSecrets,
    ) -> Result<Option<String>, Error> {
        let select = |access: Access| async move {
            let digest = match &image.digest {
                Some(digest) => digest.clone(),
                None => self.check_tag(&access, image.tag_or_latest()).await?,
            };
            let OciManifest::ImageIndex(index) = self.session(&access).manifest(&digest).await? else {
                return Ok(None);
            };
            let wanted = one_line(&format!("{}/{}", platform.os, platform.architecture));
            match index.manifests.iter().filter(|entry| platform.matches(entry)).collect::<Vec<_>>()[..] {
                [entry] => Ok(Some(Digest::parse(&entry.digest)?.to_string())),
                [] => Err(Cause::NotFound(format!("the index has no image for the selected platform {wanted}"))),
                _ => Err(Cause::Invalid(format!("the index has several images for the selected platform {wanted}"))),
            }
        };
        self.look_up(image, secrets, select).await
    }

    pub(crate) fn client(&self, image: &Reference, may_push: bool) -> Result<RepositoryClient, Error> {
        let (repository, credentials) = self.own_access(image)?;
        let mut session = Session::new(self.shared.network.clone(), repository, credentials);
        if may_push {
            session.actions = "pull,push";
        }
        Ok(RepositoryClient(session))
    }

    /// Asks the mirrors of a step's repository and then its origin, each with the login that is meant for it.
    async fn at_each_place<T, F>(
        &self,
        source: &Source<'_>,
        inputs: &Inputs,
        ask: impl Fn(Access) -> F,
        fits: impl Fn(&T) -> bool,
    ) -> Result<T, Cause>
    where
        F: Future<Output = Result<T, Cause>>,
    {
        let (mirrors, ask) = (&self.shared.network.mirrors, &ask);
        let places = mirrors.of_repository(&Reference::parse(source.reference.trim())?.repository)?;
        let ask_at = |repository| async move {
            let access = self.access(source, inputs, repository)?;
            ask(access.clone()).await.map_err(|cause| self.explain(cause, source, &access))
        };
        mirrors.first_fitting(places, ask_at, fits).await
    }

    fn access(&self, source: &Source<'_>, inputs: &Inputs, repository: Repository) -> Result<Access, Cause> {
        let credentials = match credentials(source, inputs, &repository)? {
            Credentials::Anonymous => self.own_credentials(&repository, inputs.account())?,
            given => given,
        };
        Ok((repository, credentials))
    }

    fn own_access(&self, image: &Reference) -> Result<Access, Error> {
        let credentials = self.own_credentials(&image.repository, None);
        Ok((image.repository.clone(), credentials.map_err(|cause| Error::new(format!("image {image}"), cause))?))
    }

    /// What is used where no Secret has a login: the operator's for a mirror, the account's workload identity, or a
    /// user's own logins.
    fn own_credentials(
        &self,
        repository: &Repository,
        account: Option<&Arc<WorkloadAccount>>,
    ) -> Result<Credentials, Cause> {
        if repository.is_mirror() {
            let credentials = self.shared.network.mirrors.logins.for_repository(repository)?;
            if credentials != Credentials::Anonymous {
                return Ok(credentials);
            }
        }
        if let Some(login) = self.shared.identities.registry_login(account, &repository.registry) {
            return Ok(Credentials::Workload(login));
        }
        let Some(logins) = &self.shared.logins else { return Ok(Credentials::Anonymous) };
        let keys = logins(&repository.registry).map_err(Cause::Invalid)?;
        Credentials::from_secret("login", &keys.iter().map(|(key, text)| (*key, text.as_bytes())).collect(), repository)
    }

    async fn pull_as(&self, access: &Access, reference: &Reference, source: &Source<'_>) -> Result<Pulled, Cause> {
        let selected = match source.selection {
            None => None,
            Some(_) if reference.tag.is_some() || reference.digest.is_some() => {
                return Err(Cause::Invalid("with tagSelection, the reference must have no tag or digest".into()));
            }
            Some(selection) => {
                let missing = || Cause::Invalid("tagSelection needs semver".into());
                Some(self.highest_tag(access, selection.semver.as_ref().ok_or_else(missing)?).await?)
            }
        };
        let (digest, tree) = match &reference.digest {
            Some(digest) => (digest.clone(), self.content(access, source, digest).await?),
            None => {
                let tag = selected.as_deref().unwrap_or(reference.tag_or_latest());
                let pull = async {
                    let digest = self.check_tag(access, tag).await?;
                    let tree = self.content(access, source, &digest).await?;
                    Ok((digest, tree))
                };
                self.pulls_by_tag
                    .share((access.clone(), source.flavor, tag.to_owned(), source.demands.to_vec()), pull)
                    .await?
            }
        };
        let tag = selected.or_else(|| reference.tag.clone());
        Ok(Pulled { tree, pinned: format!("{}@{digest}", reference.repository), tag })
    }

    async fn content(&self, access: &Access, source: &Source<'_>, digest: &Digest) -> Result<Tree, Cause> {
        if !source.demands.is_empty() {
            self.verify(access, digest, source.demands).await?;
        }
        let Shared { settings, store, .. } = &*self.shared;
        let key = (access.clone(), source.flavor, digest.clone());
        let download = async {
            let (tree, stands_for) = match store.get::<_, Content>(&key) {
                Some(kept) if source.flavor != Flavor::Bundle || kept.asked_at.elapsed() < kept.stands_for => {
                    return Ok(kept.tree);
                }
                // A copy may have been under way. An outage now leaves the bundle as good as it was.
                Some(Content { tree, stands_for, .. }) => {
                    let moved = Box::pin(bundle::relocate(&self.session(access), digest, tree.clone())).await;
                    (moved.unwrap_or(tree), stands_for.saturating_mul(2).min(LONGEST_RECHECK))
                }
                None => {
                    let tree = Box::pin(image::pull(&self.session(access), digest, source.flavor, settings)).await?;
                    (tree, settings.relocation_recheck)
                }
            };
            store.put(&key, &Content { tree: tree.clone(), asked_at: Instant::now(), stands_for }, tree.footprint());
            Ok(tree)
        };
        self.downloads.share(key.clone(), download).await
    }

    /// Only a success is kept, and only for these very keys, so a new signature or key counts at once.
    async fn verify(&self, access: &Access, digest: &Digest, demands: &[Demand]) -> Result<(), Cause> {
        let key = (access.clone(), digest.clone(), demands.to_vec());
        let verify = async {
            if self.shared.store.get::<_, ()>(&key).is_none() {
                Box::pin(signatures::verify(&self.session(access), digest, demands)).await?;
                self.shared.store.put(&key, &(), 0);
            }
            Ok(())
        };
        self.verifications.share(key.clone(), verify).await
    }

    async fn check_tag(&self, access: &Access, tag: &str) -> Result<Digest, Cause> {
        let check = async { Box::pin(self.session(access).resolve_tag(tag)).await };
        self.tag_checks.share((access.clone(), tag.to_owned()), check).await
    }

    async fn highest_tag(&self, access: &Access, selection: &VersionSelection) -> Result<String, Cause> {
        tags::check(selection)?;
        let listed = self.tags(access).await?;
        tags::highest(selection, listed.iter().map(|tag| (tag.as_str(), tag)).collect()).cloned()
    }

    async fn tags(&self, access: &Access) -> Result<Arc<Vec<String>>, Cause> {
        let list = async { Box::pin(self.session(access).tags()).await.map(Arc::new) };
        self.tag_lists.share(access.clone(), list).await
    }

    fn session(&self, access: &Access) -> Arc<Session> {
        self.sessions.get_or_insert_with(access, || {
            let session = Arc::new(Session::new(self.shared.network.clone(), access.0.clone(), access.1.clone()));
            (session, SESSION_BYTES + 3 * access.1.footprint())
        })
    }

    async fn look_up<T, F>(
        &self,
        image: &Reference,
        secrets: &PullSecrets,
        ask: impl Fn(Access) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Cause>>,
    {
        let (mirrors, ask) = (&self.shared.network.mirrors, &ask);
        let ask_at = |repository| async move { self.ask_with_each_login(&repository, secrets, ask).await };
        let work = async { mirrors.first_answer(mirrors.of_repository(&image.repository)?, ask_at).await };
        self.shared.in_time(work).await.map_err(|cause| Error::new(format!("image {image}"), cause))
    }

    /// Tries each login that fits, as the kubelet does. The last try is without one, since the image may be public.
    async fn ask_with_each_login<T, F>(
        &self,
        repository: &Repository,
        secrets: &PullSecrets,
        ask: impl Fn(Access) -> F,
    ) -> Result<T, Cause>
    where
        F: Future<Output = Result<T, Cause>>,
    {
        let mut first_refusal = None;
        for credentials in secrets.credentials(repository)? {
            let refusal = match ask((repository.clone(), credentials)).await {
                Err(Cause::Denied(answer)) => {
                    Cause::Denied(format!("access denied with the App's pull secrets ({answer})"))
                }
                // Some registries hide what a login may not read.
                Err(absent @ Cause::NotFound(_)) => absent,
                result => return result,
            };
            first_refusal.get_or_insert(refusal);
        }
        let own = self.own_credentials(repository, secrets.account.as_ref())?;
        match (ask((repository.clone(), own.clone())).await, first_refusal) {
            (Err(Cause::Denied(_) | Cause::NotFound(_)), Some(refusal)) => Err(refusal),
            (Err(Cause::Denied(answer)), None) if let Credentials::Workload(login) = &own => {
                Err(Cause::Denied(format!("access denied with {login} ({answer})")))
            }
            (Err(Cause::Denied(answer)), None) if repository.is_mirror() => {
                Err(Cause::Denied(format!("{MIRROR_DENIAL} ({answer})")))
            }
            (Err(Cause::Denied(answer)), None) => Err(Cause::Denied(format!(
                "access denied, and the App has no pull secret for {} ({answer})",
                repository.registry
            ))),
            (result, _) => result,
        }
    }

    fn explain(&self, cause: Cause, source: &Source<'_>, access: &Access) -> Cause {
        let Cause::Denied(answer) = cause else { return cause };
        let annotation = self.shared.identities.annotation_for(&access.0.registry);
        let hint = annotation.filter(|_| access.1 == Credentials::Anonymous);
        let hint = hint.map(|it| format!("; for workload identity, give the service account the annotation {it}"));
        Cause::Denied(format!("{}{} ({answer})", denial(source, access), hint.unwrap_or_default()))
    }
}

fn credentials(source: &Source<'_>, inputs: &Inputs, repository: &Repository) -> Result<Credentials, Cause> {
    let Some(name) = source.secret.filter(|name| !name.is_empty()) else { return Ok(Credentials::Anonymous) };
    PullSecret::read(name, Some(repository.original().registry.clone()), inputs)?.credentials(repository)
}

fn denial(source: &Source<'_>, (repository, credentials): &Access) -> String {
    match (source.secret, credentials) {
        (_, Credentials::Workload(login)) => format!("access denied with {login}"),
        _ if repository.is_mirror() => MIRROR_DENIAL.to_owned(),
        (None, _) => "access denied, and the step has no secretRef".to_owned(),
        (Some(name), Credentials::Anonymous) => {
            format!("access denied, and Secret {name:?} has no credentials for {}", repository.registry)
        }
        (Some(name), _) => format!("access denied with the credentials in Secret {name:?}"),
    }
}
