//! The `cue` step.

mod probe;

use davit_api::CueStep;
use davit_fetch::{File, Tree, clean_path};
use davit_yaml::Value;

use self::probe::Probe;
use crate::chain::{StepData, Tools};
use crate::input_digest::input_fields;
use crate::paths;
use crate::program::{self, Program};
use crate::schema::{Job, Layers};
use crate::stream::Stream;
use crate::values::{Sources, Values};
use crate::{Error, ErrorKind};

/// A values file with another extension is YAML.
const FORMATS: [&str; 3] = ["cue", "json", "toml"];

pub(crate) struct Step {
    paths: Vec<String>,
    values: Vec<Values>,
    input_expression: String,
    output_expression: String,
}

input_fields!(Step: paths, values, input_expression, output_expression);

impl Step {
    pub(crate) fn new(spec: &CueStep, sources: &mut Sources<'_>) -> Result<Self, Error> {
        let CueStep { paths, values_from, input_expression, output_expression } = spec;
        Ok(Self {
            paths: paths.clone(),
            values: sources.values(values_from)?,
            input_expression: input_expression.clone(),
            output_expression: output_expression.clone(),
        })
    }

    pub(crate) async fn run(self, state: StepData, tools: &Tools) -> Result<StepData, Error> {
        program::with("cue", tools, move |cue| self.export(state, cue)).await
    }

    fn export(self, mut state: StepData, mut cue: Program) -> Result<StepData, Error> {
        let reads_previous = |values: &Values| matches!(values, Values::Path(path) if path == paths::PREVIOUS);
        if state.stream.is_some() && !self.values.iter().any(reads_previous) {
            return Err(Error::invalid(
                "this step would discard the previous output; put it first, or list `path: \"-\"` in valuesFrom",
            ));
        }
        for (path, file) in state.files.files_under("") {
            cue.workspace.add_file(path, file, &mut state.secrecy)?;
        }
        cue.workspace.add_public_text(&format!("{} {}", self.input_expression, self.output_expression));
        let previous = state.stream.take();
        cue.workspace.add_values(&self.values, &FORMATS, previous.as_ref(), &mut state)?;
        if let Some(job) = state.values_job.take() {
            self.add_defaults(job, previous.as_ref(), &mut state, &mut cue)?;
        }
        let output = Some(&self.output_expression).filter(|expression| !expression.is_empty());
        let documents = cue.run(&self.args(output.into_iter(), &state, &cue)?, &mut state)?;
        state.stream = Some(Stream::Yaml(documents.into_iter().flat_map(items).collect()));
        Ok(state)
    }

    fn args<'a>(
        &self,
        expressions: impl Iterator<Item = &'a String>,
        state: &StepData,
        cue: &Program,
    ) -> Result<Vec<String>, Error> {
        let mut args = vec!["export".to_owned(), "--out=yaml".to_owned()];
        args.extend(expressions.map(|expression| format!("--expression={expression}")));
        // cue refuses the flag when there is no data to place.
        let has_data = cue.workspace.values().chain(&self.paths).any(|path| is_data(path));
        if !self.input_expression.is_empty() && has_data {
            args.push(format!("--path={}", self.input_expression));
        }
        args.push("--".into());
        for path in paths::or_default(&self.paths, None) {
            args.push(argument(path, &state.files)?);
        }
        args.extend(cue.workspace.values().cloned());
        Ok(args)
    }

    fn add_defaults(
        &self,
        job: Job,
        previous: Option<&Stream>,
        state: &mut StepData,
        cue: &mut Program,
    ) -> Result<(), Error> {
        const PROBE: &str = "../values/probe.cue";
        let mut layers = Layers::new(None, false);
        layers.add(&self.values, &["cue", "toml"], (&state.files, previous, &state.secrecy), cue.limits())?;
        let mut probe = Probe::new(&self.input_expression);
        let mut outcome = job.examine(&layers, false, &mut |path, value| probe.is_open(path, value));
        if probe.questions().next().is_some() {
            cue.workspace.add_file(PROBE, &File::new(probe.file()), &mut state.secrecy)?;
            let mut args = self.args(probe.questions(), state, cue)?;
            args.push(PROBE.into());
            match cue.run(&args, state) {
                Ok(answers) => probe.learn(&answers),
                Err(error) if error.kind() == ErrorKind::Invalid => {
                    state.log("values: no defaults are filled in, as cue could not say which values it leaves open");
                    probe.learn(&[]);
                }
                Err(error) => return Err(error),
            }
            outcome = job.examine(&layers, false, &mut |path, value| probe.is_open(path, value));
        }
        let Some(defaults) = job.conclude(outcome, &layers, state).last else { return Ok(()) };
        let defaults = layers.as_values(&defaults, cue.limits())?;
        cue.workspace.add_values(&[defaults], &[], None, state)
    }
}

fn is_data(path: &str) -> bool {
    paths::has_extension(path, &["yml", "yaml", "json", "toml"])
}

/// A file, `dir`, `dir/...` or `dir:package`, written so that cue cannot take it for a flag, a file type or a module.
fn argument(path: &str, tree: &Tree) -> Result<String, Error> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let place = path.rsplit_once(':').filter(|(_, package)| is_name(package)).map_or(path, |(place, _)| place);
    let place = place.strip_suffix("/...").unwrap_or(place);
    if place == paths::PREVIOUS {
        return Err(Error::invalid("paths cannot hold \"-\"; list it in valuesFrom"));
    }
    paths::select(place, tree, None)?;
    let (clean, suffix) = (clean_path(place).unwrap_or_default(), &path[place.len()..]);
    Ok(if clean.is_empty() { format!(".{suffix}") } else { format!("./{clean}{suffix}") })
}

/// cue exports one value, so several objects come as a list.
fn items(document: Value) -> Vec<Value> {
    match document {
        Value::Sequence(nodes) => nodes.iter().map(|node| node.value.clone()).filter(|item| !item.is_null()).collect(),
        other => vec![other],
    }
}
