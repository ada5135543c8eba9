//! The `--data-value*` flags.

use std::path::Path;

use davit_ytt::{DataValues, File};

use super::Error;
use super::inputs::Reader;

/// In the order that they apply. Each can start with `@library:` to address a private library.
#[derive(Debug, clap::Args)]
pub(super) struct Flags {
    /// Set data values from a plain YAML file, a directory of them, or `-`
    #[arg(long, value_name = "[@LIB:]PATH")]
    data_values_file: Vec<String>,
    /// Set data values to strings from the variables PREFIX_key__subkey
    #[arg(long, value_name = "[@LIB:]PREFIX")]
    data_values_env: Vec<String>,
    /// Set data values to YAML from the variables PREFIX_key__subkey
    #[arg(long, value_name = "[@LIB:]PREFIX")]
    data_values_env_yaml: Vec<String>,
    /// Set a data value to a string
    #[arg(short = 'v', long, value_name = "[@LIB:]KEY.SUBKEY=TEXT")]
    data_value: Vec<String>,
    /// Set a data value to YAML
    #[arg(long, value_name = "[@LIB:]KEY.SUBKEY=YAML")]
    data_value_yaml: Vec<String>,
    /// Set a data value to the content of a file
    #[arg(long, value_name = "[@LIB:]KEY.SUBKEY=PATH")]
    data_value_file: Vec<String>,
}

impl Flags {
    pub(super) fn read(&self, reader: &mut Reader) -> Result<Vec<DataValues>, Error> {
        let mut all = Vec::new();
        let mut add = |arguments: &[String], read: &mut dyn FnMut(&str) -> Result<Vec<DataValues>, Error>| {
            for argument in arguments {
                match argument.split_once(':').filter(|(library, _)| library.starts_with('@') && !library.contains('='))
                {
                    Some((library, rest)) => {
                        all.extend(read(rest)?.into_iter().map(|values| values.for_library(library)))
                    }
                    None => all.extend(read(argument)?),
                }
            }
            Ok::<(), Error>(())
        };
        add(&self.data_values_file, &mut |path| Ok(files(reader, path)?.into_iter().map(DataValues::file).collect()))?;
        add(&self.data_values_env, &mut |prefix| Ok(environment(prefix, DataValues::string)))?;
        add(&self.data_values_env_yaml, &mut |prefix| Ok(environment(prefix, DataValues::yaml)))?;
        add(&self.data_value, &mut |pair| {
            split(pair).map(|(key, text)| vec![DataValues::string(key, text.to_owned())])
        })?;
        add(&self.data_value_yaml, &mut |pair| {
            split(pair).map(|(key, text)| vec![DataValues::yaml(key, text.to_owned())])
        })?;
        add(&self.data_value_file, &mut |pair| {
            let (key, path) = split(pair)?;
            Ok(vec![DataValues::string(key, reader.content(path)?)])
        })?;
        Ok(all)
    }
}

fn split(pair: &str) -> Result<(&str, &str), Error> {
    pair.split_once('=').ok_or_else(|| Error::Usage(format!("data value '{pair}': expected the format key=value")))
}

fn files(reader: &mut Reader, path: &str) -> Result<Vec<File>, Error> {
    if path.contains('=') && !Path::new(path).exists() {
        return reader.files(path);
    }
    if Path::new(path).is_dir() {
        // As in ytt, a file directly in the directory is read whatever its name.
        let is_data =
            |file: &File| !file.path().contains('/') || [".yml", ".yaml"].iter().any(|end| file.path().ends_with(end));
        return Ok(reader.files(path)?.into_iter().filter(is_data).collect());
    }
    Ok(vec![File::new(if path == "-" { "stdin.yml" } else { path }, reader.content(path)?)])
}

fn environment(prefix: &str, make: fn(String, Vec<u8>) -> DataValues) -> Vec<DataValues> {
    let values = std::env::vars_os().filter_map(|(name, value)| {
        let key = name.to_str()?.strip_prefix(prefix)?.strip_prefix('_')?.replace("__", ".");
        Some(make(key, value.into_encoded_bytes()))
    });
    values.collect()
}
