//! Creating or updating an install: first all that would change, as a value, and then the writes.

mod chart;
mod chart_address;
mod dependencies;
mod helm_set;
mod rbac;
mod rollback;
mod values;
mod write;

use std::sync::Arc;
use std::time::SystemTime;

use davit_api::version::parse_loose;
use davit_api::{
    App, AppSpec, Approval, DriftPolicy, GoDuration, InstallRef, InstallValues, KeyRef, LocalRef, OnFailure, Package,
    PackageInstall,
};
use davit_model::account::account_name;
use davit_model::install::package_version;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

pub use self::chart_address::ChartAddress;
pub(crate) use self::chart_address::helm_repositories;
pub use self::rbac::Rbac;
pub use self::rollback::{Destination, WayBack};
use self::values::Data;
pub use self::values::Values;
pub(crate) use self::values::{documents, merge};
use crate::catalog::Catalog;
use crate::created::{self, fitted, short_digest};
use crate::error::{Error, Result};
use crate::session::Session;
use crate::subject::Subject;

/// What a command asks for. Whatever it leaves out stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub name: String,
    pub package: Option<String>,
    pub chart: Option<ChartAddress>,
    /// The Secret with the credentials for the chart's repository.
    pub chart_secret: Option<String>,
    /// Where a copy took the chart's images.
    pub images_copied_to: Option<String>,
    /// A version or a range. A new install is otherwise pinned to the newest release.
    pub version: Option<String>,
    pub values: Values,
    pub access: Access,
    pub default_namespace: Option<String>,
    pub sync_period: Option<GoDuration>,
    pub approval: Option<Approval>,
    pub on_failure: Option<OnFailure>,
    pub drift_policy: Option<DriftPolicy>,
    pub depends_on: Vec<InstallRef>,
}

/// Who deploys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Unchanged,
    Account(String),
    /// An account that davit creates, with the least rights.
    Created,
}

/// An install as it should become.
pub struct Change {
    /// Its `install` is `None` if it is new.
    pub before: Subject,
    /// Whether its account is one that davit has to create, or bring up to date.
    pub creates_account: bool,
    pub(crate) install: PackageInstall,
    /// Why it is not known: the user may not see it, though the controller can.
    package: Result<Arc<Package>, String>,
    /// Values go into a new Secret, so that one write to the install changes them and the version together.
    pub(crate) new_values: Vec<(String, Data)>,
    /// Installs in other namespaces that meet its package dependencies.
    pub far_providers: Vec<InstallRef>,
}

impl Change {
    pub(crate) fn package(&self) -> Result<&Package> {
        self.package.as_deref().map_err(Error::new)
    }

    /// The App, if it has the version and values that this asks for.
    pub(crate) fn unchanged_app(&self) -> Option<&App> {
        let (old, new) = (&self.before.install.as_ref()?.spec, &self.install.spec);
        let is_same = (&old.package_ref, &old.chart, &old.values, &old.deploy)
            == (&new.package_ref, &new.chart, &new.values, &new.deploy);
        let app = self.before.app.as_ref().filter(|app| package_version(app) == self.before.wanted_version());
        app.filter(|_| is_same && self.before.is_observed())
    }

    fn package_template(&self) -> Option<&AppSpec> {
        self.package.as_ref().ok()?.spec.template.as_ref()?.spec.as_ref()
    }

    pub fn package_name(&self) -> &str {
        self.install.spec.source_name()
    }

    /// The version that it selects, or else its constraints.
    pub fn version(&self) -> &str {
        let selection = self.install.spec.version_selection();
        self.package.as_ref().map_or(selection.map_or("", |it| &it.constraints), |package| &package.spec.version)
    }

    pub fn changes_spec(&self) -> bool {
        self.before.install.as_ref().is_none_or(|before| before.spec != self.install.spec)
    }

    /// Fails where the controller would refuse it, or it would hurt.
    pub fn check(&self) -> Result<()> {
        let (before, spec) = (&self.before, &self.install.spec);
        let refusal = |text: String| Err(Error::new(text));
        if spec.service_account_name.is_empty() && spec.cluster.is_none() {
            return refusal("say who deploys: --create-rbac makes an account with the least rights, and --service-account names your own".into());
        }
        let Some(old) = &before.install else {
            let is_foreign = before
                .app
                .as_ref()
                .is_some_and(|app| !app.annotations().contains_key("packaging.carvel.dev/package-ref-name"));
            return if is_foreign {
                refusal(format!("{before} exists and has no install; use another name"))
            } else {
                Ok(())
            };
        };
        if old.metadata.deletion_timestamp.is_some() {
            return refusal(format!("{before} is being deleted"));
        }
        if old.spec.cluster.is_some()
            && old.spec.service_account_name.is_empty()
            && !spec.service_account_name.is_empty()
        {
            return refusal(format!("{before} deploys to another cluster, and an account would move it to this one"));
        }
        if before.package() != self.package_name() || old.spec.chart.is_some() != spec.chart.is_some() {
            let kind = if old.spec.chart.is_some() { "chart" } else { "package" };
            return refusal(format!("{before} runs {kind} {}; delete it first, or use another name", before.package()));
        }
        let (version, tried) = (self.version(), old.status.as_ref().map_or("", |it| &it.last_attempted_version));
        let is_lower = parse_loose(version).zip(parse_loose(tried)).is_some_and(|(new, old)| new < old);
        let is_allowed =
            version == before.running_version() || old.annotations().contains_key("packaging.carvel.dev/downgradable");
        if is_lower && !is_allowed {
            return refusal(format!(
                "{version} is a downgrade from {tried}; `davit rollback {} --to {version}` allows it",
                before.name
            ));
        }
        Ok(())
    }
}

fn values_prefix(install: &str) -> String {
    format!("{}-values-", fitted(install.to_owned(), 230))
}

/// A digest of the content would let anyone who sees the name test guesses at a password.
fn fresh_suffix(count: usize) -> String {
    short_digest(&format!("{:?} {} {count}", SystemTime::now(), std::process::id()))
}

impl Session {
    /// Writes nothing.
    pub async fn prepare(&self, request: &Request) -> Result<Change> {
        let (namespace, name) = (self.namespace.clone(), request.name.clone());
        let before =
            self.find(&namespace, &name).await?.unwrap_or(Subject { namespace, name, install: None, app: None });
        let mut install =
            before.install.clone().unwrap_or_else(|| PackageInstall::new(&request.name, Default::default()));
        install.metadata.namespace = Some(self.namespace.clone());
        request.apply_to(&mut install);
        let package = install.spec.source_name().to_owned();
        if package.is_empty() {
            let Subject { namespace, name, .. } = before;
            return Err(Error::new(format!(
                "no install named {name} in namespace {namespace}; a new one needs --package or --chart"
            )));
        }
        if request.chart_secret.is_some() && install.spec.chart.is_none() {
            return Err(Error::new(format!("--chart-secret is for a chart, and {package} is a package")));
        }
        if request.images_copied_to.is_some() && install.spec.chart.is_none() {
            return Err(Error::new(format!("--images-copied-to is for a chart, and {package} is a package")));
        }
        let new_values = Vec::from_iter(self.place_values(&mut install, &request.values).await?);
        let pins = before.install.is_none() && request.version.is_none();
        let package = self.package_for(&mut install, &before, pins, &[]).await?;
        let creates_account = request.access == Access::Created;
        Ok(Change { before, creates_account, install, package, new_values, far_providers: Vec::new() })
    }

    /// For an install that is given whole, along with Packages that are `unpublished` as yet.
    pub(crate) async fn change_to(
        &self,
        before: Subject,
        mut install: PackageInstall,
        unpublished: &[Arc<Package>],
    ) -> Result<Change> {
        let package = self.package_for(&mut install, &before, false, unpublished).await?;
        Ok(Change {
            before,
            creates_account: false,
            install,
            package,
            new_values: Vec::new(),
            far_providers: Vec::new(),
        })
    }

    async fn package_for(
        &self,
        install: &mut PackageInstall,
        before: &Subject,
        pins: bool,
        unpublished: &[Arc<Package>],
    ) -> Result<Result<Arc<Package>, String>> {
        if install.spec.chart.is_some() {
            return self.choose_chart(install, before, pins).await;
        }
        let mut catalog = self.catalog(Some(install.spec.source_name())).await?;
        let mut unpublished = unpublished.to_vec();
        unpublished.retain(|package| package.spec.ref_name == install.spec.source_name());
        // The controller knows of dependents that hold a newer version back.
        let (wanted, asked) = (before.wanted_version(), before.install.as_ref().map(|it| &it.spec.package_ref));
        if !unpublished.is_empty() {
            catalog.add(&unpublished);
        } else if before.is_observed() && asked == Some(&install.spec.package_ref) {
            for listing in catalog.listings.iter_mut().filter(|it| it.versions.iter().any(|it| it.version == wanted)) {
                listing.versions.retain(|offered| offered.version == wanted);
            }
        }
        self.choose(install, &catalog, pins).await
    }

    async fn choose(
        &self,
        install: &mut PackageInstall,
        catalog: &Catalog,
        pins: bool,
    ) -> Result<Result<Arc<Package>, String>> {
        let name = install.spec.package_ref.get_or_insert_default().ref_name.clone();
        let selected = match catalog.listing(&name) {
            Ok(_) => self.select(install, &catalog.packages(), &catalog.namespaces).await,
            Err(error) => Err(error),
        };
        match selected {
            Ok(package) if pins => {
                let selection =
                    install.spec.package_ref.get_or_insert_default().version_selection.get_or_insert_default();
                selection.constraints.clone_from(&package.spec.version);
                Ok(Ok(package))
            }
            Err(error) if catalog.unreadable.is_some() && !pins => Ok(Err(error.to_string())),
            Err(error) => Err(self.with_faults(error).await),
            Ok(package) => Ok(Ok(package)),
        }
    }

    /// Makes the Secret that davit keeps the last of the install's values. Returns it if it has to be created.
    async fn place_values(&self, install: &mut PackageInstall, values: &Values) -> Result<Option<(String, Data)>> {
        if values.is_empty() {
            return Ok(None);
        }
        let (name, mut own) = (install.name_any(), None);
        let prefix = values_prefix(&name);
        let entries = &mut install.spec.values;
        for (index, entry) in entries.iter().enumerate() {
            if let Some(named) = entry.secret_ref.as_ref().filter(|secret| secret.name.starts_with(&prefix)) {
                match self.get::<Secret>(&self.namespace, &named.name).await? {
                    Some(secret) if !created::is_for(&secret, &self.namespace, &name) => {}
                    // The user's own, which something else has yet to create.
                    None if !created::is_short_digest(&named.name[prefix.len()..]) => {}
                    secret => own = Some((index, secret)),
                }
            }
        }
        let stored = own.as_ref().and_then(|(_, secret)| secret.as_ref());
        let old: Data = stored
            .iter()
            .flat_map(|it| &it.data)
            .flatten()
            .map(|(key, value)| (key.clone(), value.0.clone()))
            .collect();
        let data = if install.spec.chart.is_some() { values.as_helm(old.clone()) } else { values.over(old.clone()) }?;
        let mut entry = own.map(|(index, _)| entries.remove(index)).unwrap_or_default();
        if values.reset {
            entries.clear();
        }
        if data.is_empty() {
            return Ok(None);
        }
        let mut created = None;
        if data != old {
            let secret = format!("{prefix}{}", fresh_suffix(0));
            entry = InstallValues { secret_ref: Some(KeyRef { name: secret.clone(), key: String::new() }), ..entry };
            created = Some((secret, data));
        }
        entries.push(entry);
        Ok(created)
    }
}

impl Request {
    /// Whether it leaves the package, its values and their namespace as they are.
    pub fn is_empty(&self) -> bool {
        let texts = [&self.package, &self.chart_secret, &self.images_copied_to, &self.version, &self.default_namespace];
        texts.iter().all(|text| text.is_none()) && self.chart.is_none() && self.values.is_empty()
    }

    fn apply_to(&self, install: &mut PackageInstall) {
        let spec = &mut install.spec;
        let replace =
            |slot: &mut String, value: &Option<String>| slot.clone_from(value.as_ref().unwrap_or(&slot.clone()));
        if let Some(package) = &self.package {
            spec.chart = None;
            spec.package_ref.get_or_insert_default().ref_name.clone_from(package);
        }
        if let Some(address) = &self.chart {
            spec.package_ref = None;
            address.set(spec.chart.get_or_insert_default());
        }
        if let Some((chart, name)) = spec.chart.as_mut().zip(self.chart_secret.clone()) {
            chart.secret_ref = Some(LocalRef { name });
        }
        spec.chart.iter_mut().for_each(|chart| replace(&mut chart.images_copied_to, &self.images_copied_to));
        replace(&mut spec.version_selection_mut().constraints, &self.version);
        replace(&mut spec.default_namespace, &self.default_namespace);
        match &self.access {
            Access::Unchanged => {}
            Access::Account(name) => spec.service_account_name.clone_from(name),
            Access::Created => spec.service_account_name = account_name(&self.name),
        }
        spec.sync_period = self.sync_period.clone().or(spec.sync_period.take());
        spec.drift_policy = self.drift_policy.or(spec.drift_policy);
        spec.change.approval = self.approval.or(spec.change.approval);
        spec.change.on_failure = self.on_failure.or(spec.change.on_failure);
        if !self.depends_on.is_empty() {
            spec.change.depends_on.clone_from(&self.depends_on);
        }
    }
}
