//! A case in a cluster: an install and an uninstall, and then the same with an upgrade between them.
//!
//! It deletes only what it has made. So it refuses to install over an object that is there already.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use davit_api::Package;
use davit_api::version::{Range, parse_tag};
use davit_client::{Access, Ending, PlannedRemoval, Request, Seen, Session, Subject, Update, Values};
use davit_deploy::ObjectRef;
use davit_model::names::storable_name;
use serde::Serialize;
use serde_json::{Value, json};

use super::CaseResult;
use super::case::Case;
use crate::folder::{self, Folder};
use crate::packages::{self, Document, app_of};
use crate::pull::{self, Pulled};
use crate::registry::{self, Built, digest_tag};
use crate::{Author, Error, Result, docker_logins, documents, published};

/// The Package and then the App hold the files, and each must fit into etcd.
const MAX_INLINE_BYTES: usize = 700 << 10;

pub struct Trial {
    pub session: Session,
    /// `REGISTRY/REPOSITORY`, for the bundle. Without it, the files go into the Package.
    pub registry: Option<String>,
    /// Where the published versions are. Default: in the cluster.
    pub upgrade_from: Option<PathBuf>,
    /// For each step.
    pub timeout: Duration,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepResult {
    /// `install`, `upgrade` or `uninstall`.
    pub action: &'static str,
    pub version: String,
    pub created: Vec<String>,
    pub updated: Vec<String>,
    pub deleted: Vec<String>,
    pub left_behind: Vec<String>,
    /// Of an upgrade, with Secrets masked.
    pub diff: String,
}

pub(super) struct Bench {
    session: Session,
    timeout: Duration,
    package: Package,
    previous: Option<Package>,
    /// An install that could not be removed. Any other would only run into its objects.
    stuck: Option<String>,
}

impl Author {
    pub(super) async fn set_up(&self, trial: Trial, folder: &Folder) -> Result<Bench> {
        let (mut folder, Trial { session, registry, upgrade_from, timeout }) = (folder.clone(), trial);
        packages::check_version(&folder.package.spec.version)
            .map_err(|error| error.within("a test in a cluster needs a version"))?;
        published::refuse_keys(&folder.keys)?;
        let fetched = folder.fetch(&self.pipeline(false)?, &Default::default()).await;
        fetched.iter().for_each(|fetched| folder.derive_schema(fetched));

        let (ref_name, version) = (folder.package.spec.ref_name.clone(), parse_tag(&folder.package.spec.version));
        let offered = match &upgrade_from {
            Some(source) => self.published_in(source, &folder).await?,
            None => {
                let listings = session.catalog(Some(&ref_name)).await?.listings;
                listings.into_iter().flat_map(|it| it.versions).map(|it| (*it.package).clone()).collect()
            }
        };
        let is_earlier = |it: &Package| it.spec.ref_name == ref_name && parse_tag(&it.spec.version) < version;
        let from = folder.package.spec.upgrades_from.parse::<Range>().ok();
        let is_on_path = |it: &Package| {
            let is_named = from.as_ref().zip(parse_tag(&it.spec.version)).is_some_and(|(from, it)| from.accepts(&it));
            it.spec.withdrawn.is_empty() && (folder.package.spec.upgrades_from.is_empty() || is_named)
        };
        let previous =
            offered.into_iter().filter(is_earlier).filter(is_on_path).max_by_key(|it| parse_tag(&it.spec.version));
        let none = format!("no version of {ref_name} that upgrades to {}", folder.package.spec.version);
        match (&previous, upgrade_from) {
            (None, Some(source)) => return Err(Error::new(format!("{} has {none}", source.display()))),
            (None, None) => self.warn(format!("the cluster has {none}, so no upgrade is tried; see --upgrade-from")),
            _ => {}
        }
        let package = match registry {
            Some(registry) => self.with_bundle_in(folder, &registry).await?,
            None => with_files_inline(folder)?,
        };
        Ok(Bench { session, timeout, package, previous, stuck: None })
    }

    async fn published_in(&self, source: &std::path::Path, folder: &Folder) -> Result<Vec<Package>> {
        let Some(reference) = pull::reference(source) else {
            if source.is_dir() {
                return self.repository_packages(source).await;
            }
            let (file, mut packages) = (source.display().to_string(), Vec::new());
            for document in documents::read(source)? {
                if let Document::Package(package) = self.classify(document, &file)? {
                    packages.push(*package);
                }
            }
            return Ok(packages);
        };
        if let Pulled::Repository(packages) = self.pull(reference).await? {
            return Ok(packages);
        }
        // A bundle does not hold its Package, so it gets this one's steps.
        let version = registry::explicit(reference)?.tag().and_then(|tag| parse_tag(&tag.replace('_', "+")));
        let mut earlier = folder.clone();
        earlier.package.spec.version =
            version.ok_or_else(|| Error::new(format!("the tag of {reference} is not a version")))?.to_string();
        earlier.package.spec.values_schema = None;
        earlier.own_steps().for_each(|step| reference.clone_into(&mut step.image));
        Ok(vec![earlier.package])
    }

    /// It gets no version's tag, so it does not count as published.
    async fn with_bundle_in(&self, mut folder: Folder, destination: &str) -> Result<Package> {
        let (name, bundle) = (registry::destination(destination)?.repository(), Built::bundle(&folder.bundle)?);
        self.repositories.writable(&name)?.put_image(&bundle, &digest_tag(&bundle.manifest.digest, ".imgpkg")).await?;
        folder.own_steps().for_each(|step| step.image = format!("{name}@{}", bundle.manifest.digest));
        Ok(folder.package)
    }
}

fn with_files_inline(mut folder: Folder) -> Result<Package> {
    let texts =
        folder.bundle.iter().map(|(path, content)| Some((path.clone(), Value::from(str::from_utf8(content).ok()?))));
    let paths =
        texts.collect::<Option<serde_json::Map<_, _>>>().filter(|it| json!(it).to_string().len() <= MAX_INLINE_BYTES);
    let paths = paths.ok_or_else(|| {
        Error::new("the bundle is too large, or not all text, to go into a Package; pass --to REGISTRY/REPOSITORY")
    })?;
    for step in app_of(&mut folder.package).fetch.iter_mut().filter(|step| folder::is_own(step)) {
        *step = documents::typed(json!({"path": step.path, "inline": {"paths": paths}}))?;
    }
    Ok(folder.package)
}

/// One install, from its start to its end.
struct Round<'a> {
    author: &'a Author,
    session: &'a Session,
    timeout: Duration,
    name: String,
    /// The Packages, and what the case has in `with`.
    props: Vec<Seen>,
    /// Every object that the install was to create.
    made: BTreeSet<ObjectRef>,
    /// Those of a deploy that succeeded. Another may have failed just because someone else made the object first.
    proven: BTreeSet<ObjectRef>,
    /// What the namespace held before it.
    before: BTreeSet<ObjectRef>,
    /// The version, once there may be an install to remove.
    started: Option<String>,
    steps: &'a mut Vec<StepResult>,
}

impl Bench {
    pub(super) async fn try_case(&mut self, author: &Author, case: &Case, result: &mut CaseResult) -> Result<()> {
        let current = (self.package.clone(), case.values_text.as_str());
        self.run(author, case, std::slice::from_ref(&current), result).await?;
        match self.previous.clone().filter(|_| result.problems.is_empty()) {
            Some(previous) => self.run(author, case, &[(previous, &case.previous_values_text), current], result).await,
            None => Ok(()),
        }
    }

    /// Deploys each version in turn with its values, and then uninstalls.
    async fn run(
        &mut self,
        author: &Author,
        case: &Case,
        versions: &[(Package, &str)],
        result: &mut CaseResult,
    ) -> Result<()> {
        if let Some(install) = &self.stuck {
            return Err(Error::new(format!("not tried in the cluster, as {install} is still there")));
        }
        let is_own_namespace = !self.session.is_namespace_given();
        if is_own_namespace {
            self.session.enter_new_namespace("davit-test-").await?;
        }
        let short_name = || folder::label(self.package.spec.ref_name.split('.').next().unwrap_or_default());
        let (name, session) = (case.name.clone().unwrap_or_else(short_name), &self.session);
        author.done(format!("Trying {} as {}/{name}", result.name, session.namespace));
        let (props, made, before, steps) = (Vec::new(), BTreeSet::new(), BTreeSet::new(), &mut result.steps);
        let (timeout, proven) = (self.timeout, BTreeSet::new());
        let mut round = Round { author, session, timeout, name, props, made, proven, before, started: None, steps };
        let deployed = round.deploy_all(case, versions).await;
        result.problems.extend(deployed.err().map(|error| error.to_string()));
        if let Err(error) = round.uninstall().await {
            let install = format!("the install {}/{}", session.namespace, round.name);
            let error = error.within(format!("uninstall, so {install} stays"));
            self.stuck = Some(install);
            return Err(error);
        }
        session.discard(&round.props, self.timeout).await?;
        if is_own_namespace { Ok(session.delete_namespace().await?) } else { Ok(()) }
    }
}

impl Round<'_> {
    async fn deploy_all(&mut self, case: &Case, versions: &[(Package, &str)]) -> Result<()> {
        let manifest = |(package, _): &(Package, &str)| {
            let mut package = Package::new(&storable_name(&packages::full_name(package)), package.spec.clone());
            package.metadata.namespace = Some(self.session.namespace.clone());
            json!(package)
        };
        let inputs = case.with.iter().filter(|it| it["kind"] == "Secret" || it["kind"] == "ConfigMap").cloned();
        let kinds = self.session.kinds().await?;
        for manifest in Vec::from_iter(versions.iter().map(manifest).chain(inputs)) {
            self.props.extend(self.session.add(&kinds, &manifest).await?);
        }
        self.before = self.session.contents(&kinds).await?;
        if let Some(state) = self.before.iter().find(|it| is_state_of(it, &self.name)) {
            return Err(Error::new(format!("{state} exists, from another install; give the case another name")));
        }
        for (package, values) in versions {
            let (action, version) = (if self.started.is_some() { "upgrade" } else { "install" }, &package.spec.version);
            self.deploy(action, package, values).await.map_err(|error| error.within(format!("{action} {version}")))?;
        }
        Ok(())
    }

    async fn deploy(&mut self, action: &'static str, package: &Package, values: &str) -> Result<()> {
        let (session, version) = (self.session, package.spec.version.clone());
        let mut file = tempfile::NamedTempFile::new().map_err(Error::io("write to", &std::env::temp_dir()))?;
        file.write_all(values.as_bytes()).map_err(Error::io("write to", &std::env::temp_dir()))?;
        let request = Request {
            name: self.name.clone(),
            package: Some(package.spec.ref_name.clone()),
            version: Some(version.clone()),
            values: Values {
                files: Vec::from_iter((!values.is_empty()).then(|| file.path().into())),
                reset: true,
                ..Values::default()
            },
            access: Access::Created,
            ..Request::default()
        };
        let change = session.prepare(&request).await?;
        if self.started.is_none() && (change.before.install.is_some() || change.before.app.is_some()) {
            return Err(Error::new(format!("{} exists; give the case another name", change.before)));
        }
        change.check()?;
        let preview = session.diff(&request, docker_logins(), || ()).await?.preview;
        let is_foreign = |it: &&ObjectRef| !(self.made.contains(it) || is_lasting(it, &session.namespace));
        if let Some(foreign) = preview.updated.iter().find(is_foreign) {
            return Err(Error::new(format!(
                "{foreign} exists, and the uninstall would delete it; use a cluster without it"
            )));
        }
        let rbac = session.least_rights(&change, docker_logins()).await?;
        self.started = Some(version.clone());
        self.made.extend(preview.created.iter().cloned());
        session.grant(&rbac).await?;
        session.write(&change, false).await?;
        let (ending, subject) = session.follow(&change.before, self.timeout, |update| self.tell(&update)).await?;
        session.tidy_values(&self.name).await?;
        conclude(ending, &subject)?;
        self.proven.extend(preview.created.iter().cloned());
        self.steps.push(StepResult {
            action,
            version,
            created: names(&preview.created),
            updated: names(&preview.updated),
            deleted: names(&preview.deleted),
            left_behind: names(&preview.orphaned),
            diff: if action == "upgrade" { preview.diff } else { String::new() },
        });
        Ok(())
    }

    fn tell(&self, update: &Update<'_>) {
        if let Update::Activity(text) = update {
            self.author.doing(*text);
        }
    }

    async fn uninstall(&mut self) -> Result<()> {
        let (session, Some(version)) = (self.session, self.started.take()) else { return Ok(()) };
        let removal = match session.removal(&self.name, false).await {
            Ok(removal) => removal,
            // The run failed before it made anything.
            Err(_) if session.subjects(false).await?.iter().all(|it| it.name != self.name) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        session.delete(&removal, false).await?;
        if let Some((ending, subject)) =
            session.finish_deletion(&removal, self.timeout, |update| self.tell(&update)).await?
        {
            conclude(ending, &subject)?;
        }
        let kinds = session.kinds().await?;
        let ours = session.still_there(&kinds, &self.made).await?;
        let mut left = &session.contents(&kinds).await? - &self.before;
        left.extend(ours.iter().map(|seen| seen.object.clone()));
        let planned = removal.objects.as_deref().unwrap_or_default();
        let with_reason = |object: &ObjectRef| {
            let is_it = |it: &&PlannedRemoval| matches!(it, PlannedRemoval::Orphan(orphan) if orphan.object == *object);
            match planned.iter().find(is_it) {
                Some(PlannedRemoval::Orphan(orphan)) => orphan.to_string(),
                _ => object.to_string(),
            }
        };
        let deleted = planned.iter().filter_map(|it| match it {
            PlannedRemoval::Delete(object) if !left.contains(object) => Some(object.to_string()),
            _ => None,
        });
        let (deleted, left_behind) = (deleted.collect(), left.iter().map(with_reason).collect());
        self.steps.push(StepResult { action: "uninstall", version, deleted, left_behind, ..StepResult::default() });
        let was_deployed = |object: &ObjectRef| {
            planned.iter().any(|it| matches!(it, PlannedRemoval::Orphan(orphan) if orphan.object == *object))
        };
        self.props.extend(ours.into_iter().filter(|it| self.proven.contains(&it.object) || was_deployed(&it.object)));
        Ok(())
    }
}

/// A deploy never deletes Kubernetes' own namespaces, nor `home`, the one that it is installed in.
fn is_lasting(object: &ObjectRef, home: &str) -> bool {
    let lasting = [home, "default", "kube-system", "kube-public", "kube-node-lease"];
    object.group.is_empty() && object.kind == "Namespace" && lasting.contains(&object.name.as_str())
}

/// An install of this name would take over the objects that it lists, and the uninstall would delete them.
fn is_state_of(object: &ObjectRef, install: &str) -> bool {
    let ending = object.name.strip_prefix(install).filter(|_| object.kind == "ConfigMap");
    matches!(ending, Some(".app" | ".app.apps.k14s.io" | "-ctrl" | "-ctrl.apps.k14s.io"))
}

fn names(objects: &[impl ToString]) -> Vec<String> {
    objects.iter().map(ToString::to_string).collect()
}

fn conclude(ending: Ending, subject: &Subject) -> Result<()> {
    match ending {
        Ending::Ready => Ok(()),
        Ending::TimedOut => Err(Error::new(format!("timed out: {}", subject.message()))),
        _ => Err(Error::new(
            Some(subject.error().trim_end()).filter(|error| !error.is_empty()).unwrap_or(subject.message()),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(kind: &str, name: &str) -> ObjectRef {
        ObjectRef { group: String::new(), kind: kind.into(), namespace: String::new(), name: name.into() }
    }

    #[test]
    fn only_a_namespace_that_no_uninstall_deletes_may_exist_already() {
        let lasts = |name: &str| is_lasting(&object("Namespace", name), "team");
        assert_eq!(["team", "kube-system", "kube-flannel", "other"].map(lasts), [true, true, false, false]);
    }

    #[test]
    fn the_state_of_an_earlier_install_is_known_by_its_name() {
        let is_state = |name: &str| is_state_of(&object("ConfigMap", name), "web");
        assert_eq!(["web.app", "web-ctrl", "web", "web2.app"].map(is_state), [true, true, false, false]);
    }
}
