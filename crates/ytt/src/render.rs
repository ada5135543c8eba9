//! One render from input to output.

use davit_starlark::{Budget, Error as Failure, Limit, Result, Vm};
use davit_yaml::{Node, Value as Yaml};

use crate::convert::is_omitted;
use crate::files::Files;
use crate::library::{self, Library};
use crate::report::Report;
use crate::session::Session;
use crate::{Cache, Error, Input, Limits, Mode, Output, OutputFile};

pub(crate) fn run(input: &Input, limits: &Limits, cache: &Cache) -> Result<Output, Error> {
    let files = Files::new(&input.files, &input.file_marks).map_err(|error| Error::new(error.to_string(), None))?;
    let (steps, memory_bytes, call_depth, time) = (limits.steps, limits.memory_bytes, limits.call_depth, limits.time);
    let budget = Budget { steps, memory_bytes, depth: limits.nesting(), call_depth, time };
    let vm = Vm::new(budget, Session::new(files, limits.yaml(), cache.clone()));
    vm.set_memory_gate(limits.memory_gate);
    let session = Session::of(&vm).map_err(|error| Error::new(error.to_string(), None))?;
    let report = Report::new(input, session);
    match output_files(&vm, input).and_then(|files| check_size(&files, &session.limits).map(|()| files)) {
        Ok(files) => Ok(Output { files, printed: report.printed(), limits: limits.yaml() }),
        Err(failure) => Err(Error::new(report.describe(&failure), failure.limit())),
    }
}

fn output_files(vm: &Vm, input: &Input) -> Result<Vec<OutputFile>> {
    let files = &Session::of(vm)?.files;
    let library = Library::root(vm, input)?;
    let document = match input.options.mode {
        Mode::Templates => return by_file(vm, library.evaluate(vm)?),
        Mode::DataValues => library.data_values(vm)?.values,
        Mode::OpenApiSchema => crate::schema::open_api(vm, library.schema(vm)?.0.as_ref()),
        Mode::Files => Yaml::sequence(files.below(vm, "")?.into_iter().map(|at| files.all[at].path.as_str().into())),
    };
    let documents = if document.is_empty() { Vec::new() } else { vec![document] };
    Ok(vec![OutputFile::Yaml { path: "inspect.yml".into(), documents }])
}

/// Text files come first, as ytt writes them.
fn by_file(vm: &Vm, result: library::Rendered) -> Result<Vec<OutputFile>> {
    let files = &Session::of(vm)?.files.all;
    let texts =
        result.texts.into_iter().map(|(file, content)| OutputFile::Text { path: files[file].path.clone(), content });
    let yaml = result.documents.chunk_by(|a, b| a.key == b.key).filter_map(|nodes: &[Node]| {
        let Yaml::Int(file) = nodes[0].key else { return None };
        let documents: Vec<_> =
            nodes.iter().map(|node| node.value.clone()).filter(|value| !is_omitted(value)).collect();
        (!documents.is_empty()).then(|| OutputFile::Yaml { path: files[file as usize].path.clone(), documents })
    });
    Ok(texts.chain(yaml).collect())
}

/// Shared subtrees can make an output far larger than the memory that holds it, and the caller will walk it all.
fn check_size(files: &[OutputFile], limits: &davit_yaml::Limits) -> Result<()> {
    let mut size = 0;
    for file in files {
        match file {
            OutputFile::Text { content, .. } => measure(&Yaml::String(content.clone()), 0, &mut size, limits)?,
            OutputFile::Yaml { documents, .. } => {
                documents.iter().try_for_each(|document| measure(document, 0, &mut size, limits))?;
            }
        }
    }
    Ok(())
}

/// Adds about the bytes that a value takes as YAML.
#[inline(always)]
fn measure(value: &Yaml, depth: usize, size: &mut usize, limits: &davit_yaml::Limits) -> Result<()> {
    *size += depth + if let Yaml::String(text) = value { text.len() } else { 2 };
    if *size > limits.output_bytes {
        return Err(Failure::past_limit(Limit::Output, format_args!("{} bytes", limits.output_bytes)));
    }
    if depth > limits.depth {
        return Err(Failure::past_limit(Limit::Depth, limits.depth));
    }
    value.children().map_or(Ok(()), |nodes| measure_nodes(nodes, depth + 1, size, limits))
}

fn measure_nodes(nodes: &[Node], depth: usize, size: &mut usize, limits: &davit_yaml::Limits) -> Result<()> {
    for node in nodes {
        measure(&node.key, depth, size, limits)?;
        measure(&node.value, depth, size, limits)?;
    }
    Ok(())
}
