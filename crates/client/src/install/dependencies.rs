//! The packages that an install needs and that nothing provides yet, in the order to install them.

use std::collections::HashMap;

use davit_api::version::{Range, parse_tag};
use davit_api::{Dependency, InstallRef, PackageInstall};
use davit_model::dependencies::{Provider, Reach};
use futures::future::LocalBoxFuture;

use super::{Access, Change, Request};
use crate::error::{Error, Result};
use crate::session::Session;
use crate::subject::Subject;

const MAX_PACKAGES: usize = 200;

struct Resolver<'a> {
    session: &'a Session,
    existing: Vec<Provider>,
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
        // An account that was made for one package does not suit another.
        let access = match change.creates_account || self.has_created_account(change).await? {
            true => Access::Created,
            false => Access::Account(change.install.spec.service_account_name.clone()),
        };
        let mut resolver = Resolver {
            session: self,
            existing: self.providers().await?,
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
                let far = self.meet(change, &dependency).await?;
                change.far_providers.extend(far);
            }
            self.path.pop();
            Ok(())
        })
    }

    /// Whether the account of `change` will be able to get an install that is neither local nor offered.
    async fn will_read(&self, change: &Change, provider: &Provider) -> Result<bool> {
        let account = &change.install.spec.service_account_name;
        // The rights that davit works out include that one.
        if change.creates_account || account.is_empty() {
            return Ok(true);
        }
        Ok(self.session.may_read(account, provider).await? != Some(false))
    }

    /// Returns the install that meets it, if it takes the right to read that.
    async fn meet(
        &mut self,
        change: &Change,
        Dependency { ref_name, constraints }: &Dependency,
    ) -> Result<Option<InstallRef>> {
        let need = format!("{} needs {ref_name} {constraints}", self.path.last().map_or("", String::as_str));
        let need = need.trim_end();
        let range = constraints.parse::<Range>().map_err(|error| Error::new(format!("{need}: {error}")))?;
        let reach = |provider: &&Provider| provider.reach_from(&self.session.namespace);
        let is_other = |it: &&Provider| reach(it) != Reach::SameNamespace || it.name != change.before.name;
        let mut installs: Vec<_> =
            self.existing.iter().filter(|it| it.ref_name == *ref_name).filter(is_other).collect();
        installs.sort_by_key(reach);
        for provider in installs.iter().filter(|provider| provider.suits(&range)) {
            if reach(provider) != Reach::IfReadable {
                return Ok(None);
            } else if self.will_read(change, provider).await? {
                return Ok(Some(InstallRef { name: provider.name.clone(), namespace: provider.namespace.clone() }));
            }
        }
        if let Some(other @ Provider { namespace, name, .. }) =
            installs.iter().find(|it| reach(it) != Reach::IfReadable)
        {
            let runs = other.running.as_ref().map_or("no such version".into(), ToString::to_string);
            let advice = match reach(other) {
                Reach::SameNamespace => "change that one first",
                _ => "ask its owner for another version, or install one here yourself",
            };
            return Err(Error::new(format!("{need}, but PackageInstall {namespace}/{name} runs {runs}; {advice}")));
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
        Ok(Change { before, creates_account, install, package, new_values: Vec::new(), far_providers: Vec::new() })
    }
}
