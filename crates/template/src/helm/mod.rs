//! The `helmTemplate` step.

mod adopted;
mod capabilities;
mod chart_files;
mod chart_values;
mod dry_run;
mod followed_apis;
mod gateway;
mod hook;
mod integers;
mod lookup;
mod schema_refs;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use davit_api::HelmTemplateStep;
use davit_model::chart::History;
use tokio::runtime::Handle;

pub use self::adopted::Adopted;
pub(crate) use self::capabilities::Capabilities;
use self::capabilities::Choice;
use self::chart_files::{ARCHIVE, ChartFiles};
use self::dry_run::Release;
pub(crate) use self::followed_apis::FollowedApis;
use self::gateway::Gateway;
pub(crate) use self::hook::set_apart;
use self::lookup::Deployed;
pub(crate) use self::lookup::Reads;
pub use self::lookup::{Account, Reader};
use crate::budget::Budget;
use crate::chain::{StepData, Tools};
use crate::input_digest::{Chunks, Input};
use crate::paths::{self, Selection};
use crate::program::{self, Program};
use crate::schema::{Job, Layers};
use crate::stream::Stream;
use crate::values::{Sources, Values};
use crate::{Context, Error};

pub(crate) struct Step {
    name: String,
    path: String,
    values: Vec<Values>,
    /// The namespace, and the capabilities that the step itself asks for, as the digest of the input has them.
    options: Vec<String>,
    namespace: String,
    capabilities: Choice,
    follows_apis: bool,
    history: History,
    account: Option<Account>,
    adopted: Option<Arc<Adopted>>,
}

impl Input for Step {
    fn write(&self, chunks: &mut Chunks) {
        let Self {
            name,
            path,
            values,
            options,
            namespace: _,
            capabilities: _,
            follows_apis: _,
            history: _,
            account: _,
            adopted: _,
        } = self;
        ((name, path), (values, options)).write(chunks);
    }
}

impl Step {
    pub(crate) fn new(spec: &HelmTemplateStep, sources: &mut Sources<'_>, context: &Context) -> Result<Self, Error> {
        let HelmTemplateStep { name, namespace, path, values_from, kubernetes_version, kubernetes_apis } = spec;
        let or = |given: &str, default: &str| if given.is_empty() { default } else { given }.to_owned();
        let namespace = or(namespace, &context.namespace);
        let mut options = vec![format!("--namespace={namespace}")];
        if let Some(given) = kubernetes_version {
            options.push(format!("--kube-version={}", context.version_or(given).map_err(Error::invalid)?));
        }
        if let Some(given) = kubernetes_apis {
            let mut apis = BTreeSet::from_iter(context.apis_or(given).map_err(Error::invalid)?);
            if given.group_versions.is_empty() {
                apis.extend(context.group_version_kinds.iter().map(String::as_str));
            }
            if let Some(bad) = apis.iter().find(|api| api.is_empty() || api.contains([',', '"', '\n', '\0'])) {
                return Err(Error::invalid(format!("kubernetesAPIs: {bad:?} is not a group/version")));
            }
            options.extend(apis.iter().map(|api| format!("--api-versions={api}")));
        }
        let capabilities = Choice::new(kubernetes_version.as_ref(), kubernetes_apis.as_ref(), context);
        Ok(Self {
            name: or(name, &context.name),
            path: or(path, "."),
            values: sources.values(values_from)?,
            options,
            namespace,
            capabilities: capabilities.map_err(Error::invalid)?,
            follows_apis: kubernetes_apis.as_ref().is_some_and(|given| given.group_versions.is_empty()),
            history: context.history,
            account: context.account.clone(),
            adopted: context.adopted.clone(),
        })
    }

    pub(crate) async fn run(self, state: StepData, tools: &Tools) -> Result<StepData, Error> {
        let (built_in, runtime) = (tools.helm_built_in.clone(), Handle::current());
        program::with("helm", tools, move |helm| self.render(state, helm, &built_in, runtime)).await
    }

    fn render(
        mut self,
        mut state: StepData,
        mut helm: Program,
        built_in: &OnceLock<Capabilities>,
        runtime: Handle,
    ) -> Result<StepData, Error> {
        let (chart, survey) = self.chart(&state)?.self_contained(&mut Budget::new(helm.limits()))?;
        chart.0.iter().try_for_each(|(path, file)| helm.workspace.add_file(path, file, &mut state.secrecy))?;
        for schema in &survey.loosened {
            state.log(&format!("warning: {schema} refers to a URL; the values are not checked against that part"));
        }
        let previous = state.stream.take();
        helm.workspace.add_values(&self.values, &[], previous.as_ref(), &mut state)?;
        if let Some(job) = state.values_job.take() {
            self.add_defaults(job, previous.as_ref(), &mut state, &mut helm)?;
        }
        let version = self.capabilities.version();
        helm.workspace.add_public_text(&format!("{} {} {version:?}", self.name, self.options.join(" ")));

        let integers = integers::flags(&self.values, helm.limits())?;
        let release = Release { name: &self.name, namespace: &self.namespace, history: self.history, integers };
        let mut documents = Vec::new();
        if survey.has_crds {
            documents = release.crds(&chart, version, &mut helm, &mut state)?;
            let mut budget = Budget::new(helm.limits());
            documents.iter().try_for_each(|crd| budget.json(crd).map(|crd| self.capabilities.add_crd(&crd)))?;
            state.chart_crds.extend(documents.iter().map(dry_run::kind_and_name));
        }
        let capabilities = self.capabilities.resolve(|| match built_in.get() {
            Some(known) => Ok(known.clone()),
            None => dry_run::built_in(&mut helm, &mut state).map(|found| built_in.get_or_init(|| found).clone()),
        })?;

        let mut gateway = Gateway::new(&capabilities, self.account.as_ref().zip(self.capabilities.served()), runtime);
        // The path starts with a dot, so that helm never takes it for a repository's name or a URL.
        let mut render = || release.render((chart.argument("."), survey.bytes), &mut gateway, &mut helm, &mut state);
        let mut output = render()?;
        if let Some(adopted) = self.adopted.as_ref().filter(|adopted| adopted.has_input_of(&output)) {
            adopted.preserve(&mut output.documents, &render()?.documents);
        }
        documents.extend(output.documents);
        if let Some(account) = self.account.as_ref().filter(|_| !gateway.answers.is_empty()) {
            let deployed = Deployed::of(&documents, &account.default_namespace);
            gateway.answers.into_iter().for_each(|(lookup, answer)| state.reads.add(lookup, &answer.seen, &deployed));
        }
        if self.follows_apis {
            let mut named = chart.named_groups(&mut Budget::new(helm.limits()))?;
            for values in &self.values {
                if let Values::File { file, .. } = values {
                    named.add_named(file.content());
                }
            }
            state.reads.groups.add_foreign(named, &documents);
        }
        state.notes.push_str(&output.notes);
        state.stream = Some(Stream::Yaml(documents));
        state.may_hold_hooks = true;
        Ok(state)
    }

    fn add_defaults(
        &self,
        job: Job,
        previous: Option<&Stream>,
        state: &mut StepData,
        helm: &mut Program,
    ) -> Result<(), Error> {
        let mut budget = Budget::new(helm.limits());
        let (files, is_secret) = match paths::select(&self.path, &state.files, None)? {
            Selection::Directory(files) => {
                let contents = files.iter().map(|(path, file)| ((*path).to_owned(), file.content()[..].into()));
                (Some(contents.collect()), files.iter().any(|(_, file)| file.is_secret()))
            }
            Selection::File(_, file) => (chart_values::unpack(file.content(), &mut budget), file.is_secret()),
            Selection::Stream(_) => (None, false),
        };
        let own = files.and_then(|files| chart_values::of(files, 0, &mut budget)).map(|chart| chart.values);
        let is_known = own.is_some();
        if !is_known {
            state.log("values: no defaults are filled in, as the chart's own values could not be read");
        }
        let mut layers = Layers::new(own, is_secret);
        layers.null_removes = true;
        layers.add(&self.values, &[], (&state.files, previous, &state.secrecy), helm.limits())?;
        let outcome = job.examine(&layers, false, &mut |_, _| is_known);
        let Some(defaults) = job.conclude(outcome, &layers, state).last else { return Ok(()) };
        let defaults = layers.as_values(&defaults, helm.limits())?;
        helm.workspace.add_values(&[defaults], &[], None, state)
    }

    fn chart(&self, state: &StepData) -> Result<ChartFiles, Error> {
        let no_chart =
            || Error::invalid(format!("path {:?} is neither a directory with a Chart.yaml nor a .tgz", self.path));
        if self.path == paths::PREVIOUS {
            return Err(no_chart());
        }
        match paths::select(&self.path, &state.files, None)? {
            Selection::Directory(files) if files.iter().any(|(path, _)| *path == "Chart.yaml") => {
                Ok(ChartFiles(files.into_iter().map(|(path, file)| (path.to_owned(), file.clone())).collect()))
            }
            Selection::File(name, file) if paths::has_extension(&name, &["tgz", "gz"]) => {
                Ok(ChartFiles(vec![(ARCHIVE.to_owned(), file.clone())]))
            }
            _ => Err(no_chart()),
        }
    }
}
