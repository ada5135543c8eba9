//! The packages that an install needs and that nothing provides yet, in the order to install them.

use std::collections::HashMap;

use davit_api::version::{Range, parse_tag};
use davit_api::{Dependency, InstallRef, PackageInstall};
use futures::future::LocalBoxFuture;
use kube::api::ListParams;

use super::{Access, Change, Request};
use crate::error::{Error, Result, Tolerate};
use crate::session::Session;
use crate::subject::Subject;

const MAX_PACKAGES: usize = 200;

struct Resolver<'a> {
    session: &'a Session,
    existing: Vec<Subject>,
    /// What each new install is made from.
    template: Request,
    root: String,
    /// Every range met so far, by package. They outlast a fresh start.
    demands: HashMap<String, Vec<String>>,
    /// The packages being resolved, outermost first.
    path: Vec<String>,
    planned: Vec<Change>,
    /// A version was chosen before a range that rules it out was met.
    is_stale: bool,
}

fn fits(constraints: &str, version: &str) -> bool {
    constraints.parse::<Range>().ok().zip(parse_tag(version)).is_some_and(|(range, version)| range.accepts(&version))
}

impl Session {
    /// Each comes after those that it needs, pinned to the newest version that suits all who need it.
    pub async fn missing_dependencies(&self, change: &mut Change) -> Result<Vec<Change>> {
        // Where those of another cluster should go is not for a command to guess.
        if dependencies(change).is_empty() || change.install.spec.cluster.is_some() {
            return Ok(Vec::new());
        }
        let existing = match self.list::<PackageInstall>(None, ListParams::default()).await.unless(&[403])? {
            Some(everywhere) => everywhere,
            None => self.list(Some(&self.namespace), ListParams::default()).await?,
        };
        let subject = |install: PackageInstall| Subject {
            namespace: install.metadata.namespace.clone().unwrap_or_default(),
            name: install.metadata.name.clone().unwrap_or_default(),
            install: Some(install),
            app: None,
        };
        // An account that was made for one package does not suit another.
        let access = match change.creates_account || self.has_created_account(change).await? {
            true => Access::Created,
            false => Access::Account(change.install.spec.service_account_name.clone()),
        };
        let mut resolver = Resolver {
            session: self,
            existing: existing.into_iter().map(subject).collect(),
            template: Request { access, ..Request::default() },
            root: change.before.name.clone(),
            demands: HashMap::new(),
            path: Vec::new(),
            planned: Vec::new(),
            is_stale: true,
        };
        while std::mem::take(&mut resolver.is_stale) {
            resolver.planned.clear();
            resolver.resolve(change).await?;
        }
        Ok(resolver.planned)
    }
}

fn dependencies(change: &Change) -> Vec<Dependency> {
    let Ok(package) = change.package() else { return Vec::new() };
    let in_template = package.spec.template.iter().flat_map(|template| &template.spec).flat_map(|it| &it.dependencies);
    in_template.chain(&package.spec.dependencies).cloned().collect()
}

impl Resolver<'_> {
    fn resolve<'a>(&'a mut self, change: &'a mut Change) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.path.push(change.package_name().to_owned());
            change.far_providers.clear();
            for dependency in dependencies(change) {
                change.far_providers.extend(self.meet(&dependency).await?);
            }
            self.path.pop();
            Ok(())
        })
    }

    /// Returns the install that meets it, if that is in another namespace.
    async fn meet(&mut self, Dependency { ref_name, constraints }: &Dependency) -> Result<Option<InstallRef>> {
        let need = format!("{} needs {ref_name} {constraints}", self.path.last().map_or("", String::as_str));
        let need = need.trim_end();
        constraints.parse::<Range>().map_err(|error| Error::new(format!("{need}: {error}")))?;
        let is_local = |install: &&Subject| install.namespace == self.session.namespace;
        let installs = || self.existing.iter().filter(|install| install.ref_name() == ref_name);
        let suits = |it: &&Subject| fits(constraints, it.running_version()) || fits(constraints, it.wanted_version());
        if let Some(provider) = installs().filter(suits).max_by_key(is_local) {
            let Subject { namespace, name, .. } = provider.clone();
            return Ok((!is_local(&provider)).then_some(InstallRef { name, namespace }));
        }
        if let Some(other) = installs().find(is_local) {
            return Err(Error::new(format!(
                "{need}, but {other} asks for {:?}; change that one first",
                other.constraints()
            )));
        }
        if self.path.contains(ref_name) {
            return Err(Error::new(format!("the dependencies form a cycle: {} -> {ref_name}", self.path.join(" -> "))));
        }
        if self.demands.len() > MAX_PACKAGES {
            return Err(Error::new(format!("it needs more than {MAX_PACKAGES} packages")));
        }
        let demands = self.demands.entry(ref_name.clone()).or_default();
        if !demands.contains(constraints) {
            demands.push(constraints.clone());
        }
        if let Some(planned) = self.planned.iter().find(|planned| planned.package_name() == ref_name) {
            self.is_stale |= !fits(constraints, planned.version());
            return Ok(None);
        }
        let demands = demands.clone();
        let mut change = self.plan(ref_name, &demands).await.map_err(|error| Error::new(format!("{need}: {error}")))?;
        self.resolve(&mut change).await?;
        self.planned.push(change);
        Ok(None)
    }

    async fn plan(&self, package: &str, demands: &[String]) -> Result<Change> {
        let session = self.session;
        let mut catalog = session.catalog(Some(package)).await?;
        catalog.listing(package)?;
        for listing in &mut catalog.listings {
            listing.versions.retain(|offered| demands.iter().all(|demand| fits(demand, &offered.version)));
        }
        if catalog.packages().is_empty() {
            return Err(Error::new(format!("no version fits {}", demands.join(" and "))));
        }
        // `db` for db.example.com, unless something has that name.
        let first_label = |package: &str| package.split('.').next().unwrap_or_default().to_owned();
        let short = first_label(package);
        let is_taken = short == self.root
            || self.path.iter().skip(1).any(|outer| first_label(outer) == short)
            || self.planned.iter().any(|planned| planned.before.name == short)
            || session.find(&session.namespace, &short).await?.is_some();
        let name = if is_taken { package.to_owned() } else { short };
        if is_taken && session.find(&session.namespace, &name).await?.is_some() {
            return Err(Error::new(format!("the name {name} is taken, so install it yourself")));
        }
        let mut install = PackageInstall::new(&name, Default::default());
        install.metadata.namespace = Some(session.namespace.clone());
        Request { name: name.clone(), package: Some(package.to_owned()), ..self.template.clone() }
            .apply_to(&mut install);
        let package = session.choose(&mut install, &catalog, true).await?;
        let before = Subject { namespace: session.namespace.clone(), name, install: None, app: None };
        let creates_account = self.template.access == Access::Created;
        Ok(Change { before, creates_account, install, package, new_values: None, far_providers: Vec::new() })
    }
}
