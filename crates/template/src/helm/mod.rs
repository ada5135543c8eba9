//! The `helmTemplate` step.

mod chart_values;
mod hook;
mod integers;
mod needs;
mod order;

use std::collections::BTreeSet;

use davit_api::HelmTemplateStep;

use self::hook::Phase;
pub(crate) use self::order::order_hooks;
use crate::budget::Budget;
use crate::chain::{StepData, Tools};
use crate::input_digest::input_fields;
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
    /// Each is `--flag=value`, so that no value can be read as a flag.
    flags: Vec<String>,
}

input_fields!(Step: name, path, values, flags);

impl Step {
    pub(crate) fn new(spec: &HelmTemplateStep, sources: &mut Sources<'_>, context: &Context) -> Result<Self, Error> {
        let HelmTemplateStep { name, namespace, path, values_from, kubernetes_version, kubernetes_apis } = spec;
        let or = |given: &str, default: &str| if given.is_empty() { default } else { given }.to_owned();
        let mut flags = vec![format!("--namespace={}", or(namespace, &context.namespace))];
        if let Some(given) = kubernetes_version {
            flags.push(format!("--kube-version={}", context.version_or(given).map_err(Error::invalid)?));
        }
        if let Some(given) = kubernetes_apis {
            let mut apis = BTreeSet::from_iter(context.apis_or(given).map_err(Error::invalid)?);
            if given.group_versions.is_empty() {
                apis.extend(context.group_version_kinds.iter().map(String::as_str));
            }
            // helm would split the flag at a comma.
            if let Some(bad) = apis.iter().find(|api| api.is_empty() || api.contains([',', '"', '\n', '\0'])) {
                return Err(Error::invalid(format!("kubernetesAPIs: {bad:?} is not a group/version")));
            }
            flags.extend(apis.iter().map(|api| format!("--api-versions={api}")));
        }
        Ok(Self { name: or(name, &context.name), path: or(path, "."), values: sources.values(values_from)?, flags })
    }

    pub(crate) async fn run(self, state: StepData, tools: &Tools) -> Result<StepData, Error> {
        program::with("helm", tools, move |helm| self.render(state, helm)).await
    }

    fn render(self, mut state: StepData, mut helm: Program) -> Result<StepData, Error> {
        let chart = self.write_chart(&mut state, &mut helm)?;
        let previous = state.stream.take();
        helm.workspace.add_values(&self.values, &[], previous.as_ref(), &mut state)?;
        if let Some(job) = state.values_job.take() {
            self.add_defaults(job, previous.as_ref(), &mut state, &mut helm)?;
        }
        helm.workspace.add_public_text(&format!("{} {}", self.name, self.flags.join(" ")));

        let mut args = vec!["template".to_owned(), "--include-crds".to_owned()];
        args.extend(self.flags);
        args.extend(helm.workspace.values().map(|path| format!("--values={path}")));
        args.extend(integers::flags(&self.values, helm.limits())?);
        args.extend(["--".to_owned(), self.name, chart.to_owned()]);
        let mut documents = helm.run(&args, &mut state)?;

        let count = documents.len();
        documents.retain(|document| {
            let events =
                ["metadata", "annotations", hook::EVENTS].iter().try_fold(document, |value, key| value.get(key));
            events.and_then(|events| events.as_str()).is_none_or(|events| Phase::of(events).is_some())
        });
        if documents.len() < count {
            state.log(&format!("helm: left out {} test, delete or rollback hooks", count - documents.len()));
        }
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
        layers.add(&self.values, &[], (&state.files, previous, &state.secrecy), helm.limits())?;
        let outcome = job.examine(&layers, false, &mut |_, _| is_known);
        let Some(defaults) = job.conclude(outcome, &layers, state).last else { return Ok(()) };
        let defaults = layers.as_values(&defaults, helm.limits())?;
        helm.workspace.add_values(&[defaults], &[], None, state)
    }

    /// Gives its path, which starts with a dot so that helm never takes it for a repository's name or a URL.
    fn write_chart(&self, state: &mut StepData, helm: &mut Program) -> Result<&'static str, Error> {
        const ARCHIVE: &str = "./chart.tgz";
        let no_chart =
            || Error::invalid(format!("path {:?} is neither a directory with a Chart.yaml nor a .tgz", self.path));
        if self.path == paths::PREVIOUS {
            return Err(no_chart());
        }
        match paths::select(&self.path, &state.files, None)? {
            Selection::Directory(files) if files.iter().any(|(path, _)| *path == "Chart.yaml") => {
                files.iter().try_for_each(|(path, file)| helm.workspace.add_file(path, file, &mut state.secrecy))?;
                Ok(".")
            }
            Selection::File(name, file) if paths::has_extension(&name, &["tgz", "gz"]) => {
                helm.workspace.add_file(ARCHIVE, file, &mut state.secrecy).map(|()| ARCHIVE)
            }
            _ => Err(no_chart()),
        }
    }
}
