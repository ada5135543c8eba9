//! Writing a render to standard output or a directory.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Component, Path};

use davit_ytt::{Mode, Output, OutputFile};

use super::{Args, Error};

#[derive(Clone, Copy)]
pub(super) enum Format {
    Yaml,
    Json,
}

impl Format {
    pub(super) fn of(args: &Args) -> Result<Self, Error> {
        let (mut format, mut is_open_api) = (None, false);
        for name in &args.output {
            match name.as_str() {
                "yaml" => format = format.or(Some(Self::Yaml)),
                "json" => format = format.or(Some(Self::Json)),
                "openapi-v3" => is_open_api = true,
                _ => {
                    return Err(Error::Usage(format!(
                        "unknown output type '{name}'; expected yaml, json or openapi-v3"
                    )));
                }
            }
        }
        if is_open_api != args.data_values_schema_inspect {
            return Err(Error::Usage("--data-values-schema-inspect and -o openapi-v3 go together".into()));
        }
        Ok(format.unwrap_or(Self::Yaml))
    }
}

pub(super) fn print(text: &str) -> Result<(), Error> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(Error::io("writing to", "standard output"))
}

pub(super) fn write(args: &Args, format: Format, output: &Output, mode: Mode) -> Result<(), Error> {
    let emptied = args.dangerous_emptied_output_directory.as_deref();
    if let Some(directory) = emptied.or(args.output_files.as_deref()).filter(|_| mode == Mode::Templates) {
        return write_files(directory, emptied.is_some(), output);
    }
    if output.files().iter().any(|file| matches!(file, OutputFile::Text { .. })) {
        let _ = writeln!(std::io::stderr(), "Warning: text templates are not printed; write them with --output-files");
    }
    print(&match format {
        Format::Yaml => output.to_yaml()?,
        Format::Json => output.to_json()?,
    })
}

/// Everything is checked before anything is deleted or written.
fn write_files(directory: &Path, empty_first: bool, output: &Output) -> Result<(), Error> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for file in output.files() {
        let path = Path::new(file.path());
        if !path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Error::Usage(format!("output file '{}' would be outside the output directory", file.path())));
        }
        if !seen.insert(path) {
            return Err(Error::Usage(format!("several files have the output path '{}'", file.path())));
        }
        files.push((directory.join(path), output.content_of(file)?));
    }
    if empty_first && let Ok(existing) = directory.canonicalize() {
        if std::env::current_dir().is_ok_and(|current| current.starts_with(&existing)) {
            return Err(Error::Usage(format!(
                "refusing to empty '{}', which holds the working directory",
                directory.display()
            )));
        }
        std::fs::remove_dir_all(directory).map_err(Error::io("emptying", directory))?;
    }
    std::fs::create_dir_all(directory).map_err(Error::io("creating", directory))?;
    for (path, content) in files {
        print(&format!("creating: {}\n", path.display()))?;
        std::fs::create_dir_all(path.parent().unwrap_or(directory)).map_err(Error::io("creating", &path))?;
        std::fs::write(&path, content).map_err(Error::io("writing", &path))?;
    }
    Ok(())
}
