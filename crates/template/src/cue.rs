//! The `cue` step.

use davit_api::CueStep;
use davit_fetch::{Tree, clean_path};
use davit_yaml::Value;

use crate::Error;
use crate::chain::{State, Tools};
use crate::paths;
use crate::program::{self, Program};
use crate::stream::Stream;
use crate::values::{Sources, Values};

#[derive(Hash)]
pub(crate) struct Step {
    paths: Vec<String>,
    values: Vec<Values>,
    input_expression: String,
    output_expression: String,
}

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

    pub(crate) async fn run(self, state: State, tools: &Tools) -> Result<State, Error> {
        program::with("cue", tools, move |cue| self.export(state, cue)).await
    }

    fn export(self, mut state: State, mut cue: Program) -> Result<State, Error> {
        let reads_previous = |values: &Values| matches!(values, Values::Path(path) if path == paths::PREVIOUS);
        if state.stream.is_some() && !self.values.iter().any(reads_previous) {
            return Err(Error::invalid(
                "this step would discard the previous output; put it first, or list `path: \"-\"` in valuesFrom",
            ));
        }
        let mut args = vec!["export".to_owned(), "--out=yaml".to_owned()];
        if !self.output_expression.is_empty() {
            args.push(format!("--expression={}", self.output_expression));
        }
        for (path, file) in state.files.files_under("") {
            cue.workspace.add_file(path, file, &mut state.secrecy)?;
        }
        let values = cue.workspace.add_values(&self.values, &["cue", "json", "toml"], &mut state)?;
        // cue refuses the flag when there is no data to place.
        if !self.input_expression.is_empty() && (!values.is_empty() || self.paths.iter().any(|path| is_data(path))) {
            args.push(format!("--path={}", self.input_expression));
        }
        args.push("--".into());
        for path in paths::or_default(&self.paths, None) {
            args.push(argument(path, &state.files)?);
        }
        args.extend(values);
        cue.workspace.add_public_text(&format!("{} {}", self.input_expression, self.output_expression));

        let documents = cue.run(&args, &mut state)?;
        state.stream = Some(Stream::Yaml(documents.into_iter().flat_map(items).collect()));
        Ok(state)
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
