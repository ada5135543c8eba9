//! Installs, what they need, and what they deployed.

use std::collections::HashSet;

use davit_api::PackageInstall;
use davit_api::version::Range;
use davit_model::Reason;
use davit_model::dependencies::{Provider, Reach};
use futures::future::LocalBoxFuture;
use kube::Api;
use kube::api::ListParams;
use serde::Serialize;

use crate::error::{Attempt, Result, Tolerate};
use crate::objects::Objects;
use crate::providers::offered_subject;
use crate::session::Session;
use crate::subject::{InstallState, Subject};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Branch {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub running_version: String,
    pub state: InstallState,
    pub paused: bool,
    pub message: String,
    pub warnings: Vec<String>,
    /// It came earlier in the tree, with its needs and objects.
    pub repeated: bool,
    pub needs: Vec<Need>,
    pub objects: Objects,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Need {
    Found(Box<Branch>),
    Missing(String),
    /// No install that the user may see meets this need, and there are others.
    Hidden(String),
}

/// The installs that `subject` needs, as positions in `all`, or else what is missing.
pub(crate) fn needs(subject: &Subject, all: &[Subject]) -> Vec<Result<usize, String>> {
    let mut needs = Vec::new();
    for target in subject.policy().iter().flat_map(|policy| &policy.depends_on) {
        let namespace = if target.namespace.is_empty() { &subject.namespace } else { &target.namespace };
        let found = all.iter().position(|other| (&other.namespace, &other.name) == (namespace, &target.name));
        needs.push(found.ok_or_else(|| format!("{namespace}/{}", target.name)));
    }
    for dependency in subject.app.iter().flat_map(|app| &app.spec.dependencies) {
        let range = dependency.constraints.parse::<Range>().ok();
        // Only the controller knows whether the account may read an install that is not offered.
        let is_missing = subject.reason() == Some(Reason::DependencyMissing);
        let providers = all.iter().enumerate().filter_map(|(position, other)| {
            let provider = Provider::from(other.install.as_ref().filter(|_| other.ref_name() == dependency.ref_name)?);
            let reach = provider.reach_from(&subject.namespace);
            let counts = provider.suits(range.as_ref()?) && !(is_missing && reach == Reach::IfReadable);
            counts.then_some((position, (reach, other.state() != InstallState::Ready)))
        });
        let nearest = providers.min_by_key(|(_, distance)| *distance);
        let wanted = || format!("package {} {}", dependency.ref_name, dependency.constraints).trim_end().to_owned();
        needs.push(nearest.map(|(position, _)| position).ok_or_else(wanted));
    }
    needs
}

impl Session {
    /// The installs of the whole cluster, or those of the namespace and the offered ones if the user may list no more.
    pub(crate) async fn visible_subjects(&self) -> Result<Vec<Subject>> {
        match self.subjects(true).await.unless(&[403])? {
            Some(all) => Ok(all),
            None => {
                let offered = self.offers().await?.into_iter().map(offered_subject);
                let own = self.subjects(false).await?.into_iter();
                Ok(own.chain(offered.filter(|it| it.namespace != self.namespace)).collect())
            }
        }
    }

    /// Whether a need of `subject` that nothing in sight meets may be met all the same.
    pub(crate) async fn may_be_hidden(&self, subject: &Subject) -> bool {
        let everywhere = Api::<PackageInstall>::all(self.client.clone());
        subject.reason() != Some(Reason::DependencyMissing)
            && everywhere
                .list_metadata(&ListParams::default().limit(1))
                .await
                .to("list installs")
                .is_err_and(|it| it.is(403))
    }

    /// A tree for each of `roots`. One that another needs is shown only under that one.
    pub async fn trees(&self, roots: &[Subject], with_objects: bool) -> Result<Vec<Branch>> {
        let mut all = roots.to_vec();
        if roots.iter().any(|root| !needs(root, &[]).is_empty()) {
            let given: HashSet<_> = roots.iter().map(|root| (&root.namespace, &root.name)).collect();
            let others = self.visible_subjects().await?.into_iter();
            all.extend(others.filter(|other| !given.contains(&(&other.namespace, &other.name))));
        }
        let needed: HashSet<_> = roots.iter().flat_map(|root| needs(root, &all)).flatten().collect();
        let mut order: Vec<_> = (0..roots.len()).collect();
        order.sort_by_key(|position| needed.contains(position));
        let (mut walk, mut trees) =
            (Walk { session: self, all: &all, shown: HashSet::new(), with_objects }, Vec::new());
        for position in order {
            if !walk.shown.contains(&position) {
                trees.push(walk.branch(position).await);
            }
        }
        Ok(trees)
    }
}

struct Walk<'a> {
    session: &'a Session,
    all: &'a [Subject],
    shown: HashSet<usize>,
    with_objects: bool,
}

impl Walk<'_> {
    fn branch(&mut self, position: usize) -> LocalBoxFuture<'_, Branch> {
        Box::pin(async move {
            let subject = &self.all[position];
            let mut branch = Branch {
                kind: subject.kind(),
                namespace: subject.namespace.clone(),
                name: subject.name.clone(),
                package: subject.package().into(),
                running_version: subject.running_version().into(),
                state: subject.state(),
                paused: subject.is_paused(),
                message: subject.message().into(),
                warnings: subject.warnings(),
                repeated: !self.shown.insert(position),
                needs: Vec::new(),
                objects: Objects::default(),
            };
            if branch.repeated {
                return branch;
            }
            for need in needs(subject, self.all) {
                branch.needs.push(match need {
                    Ok(position) => Need::Found(Box::new(self.branch(position).await)),
                    Err(need) if self.session.may_be_hidden(subject).await => Need::Hidden(need),
                    Err(missing) => Need::Missing(missing),
                });
            }
            if let Some(app) = subject.app.as_ref().filter(|_| self.with_objects) {
                branch.objects = self.session.objects(app).await;
            }
            branch
        })
    }
}
