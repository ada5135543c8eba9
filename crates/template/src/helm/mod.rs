//! The `helmTemplate` step.

mod hook;
mod needs;
mod order;

use std::collections::BTreeSet;

use davit_api::HelmTemplateStep;

use self::hook::Phase;
pub(crate) use self::order::order_hooks;
use crate::chain::{State, Tools};
use crate::paths::{self, Selection};
use crate::program::{self, Program};
use crate::stream::Stream;
use crate::values::{Sources, Values};
use crate::{Context, Error};

#[derive(Hash)]
pub(crate) struct Step {
    name: String,
    path: String,
    values: Vec<Values>,
    /// Each is `--flag=value`, so that no value can be read as a flag.
    flags: Vec<String>,
}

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

    pub(crate) async fn run(self, state: State, tools: &Tools) -> Result<State, Error> {
        program::with("helm", tools, move |helm| self.render(state, helm)).await
    }

    fn render(self, mut state: State, mut helm: Program) -> Result<State, Error> {
        let chart = self.write_chart(&mut state, &mut helm)?;
        let values = helm.workspace.add_values(&self.values, &[], &mut state)?;
        helm.workspace.add_public_text(&format!("{} {}", self.name, self.flags.join(" ")));

        let mut args = vec!["template".to_owned(), "--include-crds".to_owned()];
        args.extend(self.flags);
        args.extend(values.iter().map(|path| format!("--values={path}")));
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

    /// Gives its path, which starts with a dot so that helm never takes it for a repository's name or a URL.
    fn write_chart(&self, state: &mut State, helm: &mut Program) -> Result<&'static str, Error> {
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
