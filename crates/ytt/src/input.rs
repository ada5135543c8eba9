use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use davit_yaml::Value;

use crate::Error;

/// Everything that one render reads.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Input {
    /// In `-f` order. Order each directory's files with [`sort_directory`].
    pub files: Vec<File>,
    pub file_marks: Vec<FileMark>,
    /// Applied in order, after the `@data/values` documents in `files`.
    pub data_values: Vec<DataValues>,
    pub options: Options,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// `--strict`
    pub strict: bool,
    /// `--ignore-unknown-comments`
    pub ignore_unknown_comments: bool,
    /// `--implicit-map-key-overrides`
    pub implicit_map_key_overrides: bool,
    /// `--dangerous-data-values-disable-validation`
    pub skip_validation: bool,
    pub mode: Mode,
}

/// What a render puts out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    #[default]
    Templates,
    /// The final data values, as one document.
    DataValues,
    /// The data values schema, as one OpenAPI v3 document, with the validations that OpenAPI can state.
    OpenApiSchema,
    /// The paths of the input files after marks, as one document that lists them.
    Files,
}

#[derive(Clone)]
pub struct File {
    pub(crate) path: String,
    pub(crate) content: Bytes,
    pub(crate) secret: bool,
}

impl File {
    /// `path` is relative to the file's `-f` directory and uses `/`. For `-f dir/a.yml` it is `a.yml`, and for a
    /// stream `stdin.yml`. Its extension decides the file's type. Paths may repeat.
    pub fn new(path: impl Into<String>, content: impl Into<Bytes>) -> Self {
        Self { path: path.into(), content: content.into(), secret: false }
    }

    /// Keeps the content, and whatever is computed from it, out of errors and the cache.
    #[must_use]
    pub fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    pub fn path(&self) -> &str {
        &self.path
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("path", &self.path).finish_non_exhaustive()
    }
}

/// Puts the files of one `-f` directory in ytt's order.
pub fn sort_directory(files: &mut [File]) {
    files.sort_by(|a, b| a.path.cmp(&b.path));
}

/// Data values from outside the templates. Maps merge with earlier values, and arrays replace them.
#[derive(Clone)]
pub struct DataValues {
    pub(crate) content: ValuesContent,
    pub(crate) library: Option<String>,
    pub(crate) secret: bool,
}

#[derive(Clone)]
pub(crate) enum ValuesContent {
    File(File),
    Document(Value),
    Text { key: String, text: Bytes, is_yaml: bool },
}

impl DataValues {
    /// `--data-values-file`: plain YAML, with any number of documents. It is secret if the file is.
    pub fn file(file: File) -> Self {
        Self { secret: file.secret, content: ValuesContent::File(file), library: None }
    }

    /// Like a values file that is already parsed. `Value::from(&serde_json::Value)` gives one.
    pub fn document(value: Value) -> Self {
        Self { content: ValuesContent::Document(value), library: None, secret: false }
    }

    /// `--data-value key.subkey=text`
    pub fn string(key: impl Into<String>, text: impl Into<Bytes>) -> Self {
        let content = ValuesContent::Text { key: key.into(), text: text.into(), is_yaml: false };
        Self { content, library: None, secret: false }
    }

    /// `--data-value-yaml key.subkey=text`
    pub fn yaml(key: impl Into<String>, text: impl Into<Bytes>) -> Self {
        let content = ValuesContent::Text { key: key.into(), text: text.into(), is_yaml: true };
        Self { content, library: None, secret: false }
    }

    /// Sends the values to a private library, named as in `@library/ref`: `@lib`, `@lib@nested` or `@~alias`.
    #[must_use]
    pub fn for_library(self, reference: impl Into<String>) -> Self {
        Self { library: Some(reference.into()), ..self }
    }

    /// Keeps the values, and whatever is computed from them, out of errors.
    #[must_use]
    pub fn secret(self) -> Self {
        Self { secret: true, ..self }
    }
}

impl fmt::Debug for DataValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataValues").field("library", &self.library).finish_non_exhaustive()
    }
}

/// A `--file-mark`. Parse it from `<path or glob>:<key>=<value>`.
#[derive(Clone, Debug)]
pub struct FileMark {
    pub(crate) pattern: String,
    pub(crate) change: Mark,
}

#[derive(Clone, Debug)]
pub(crate) enum Mark {
    Path(String),
    Exclude,
    Type(FileType),
    ForOutput,
    ExclusiveForOutput,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FileType {
    YamlTemplate,
    YamlPlain,
    TextTemplate,
    TextPlain,
    Starlark,
    Data,
}

impl FileMark {
    /// Whether it applies to the file that was given as `path`.
    pub fn covers(&self, path: &str) -> bool {
        crate::files::glob(&self.pattern).is_ok_and(|matcher| matcher.is_match(path))
    }
}

impl FromStr for FileMark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let refuse = |problem| Error::new(format!("file mark '{text}': {problem}"), None);
        let parts = text.split_once(':').and_then(|(pattern, rest)| Some((pattern, rest.split_once('=')?)));
        let (pattern, change) = parts.ok_or_else(|| refuse("expected the format path:key=value"))?;
        let change = match change {
            ("path", path) => Mark::Path(path.into()),
            ("exclude", "true") => Mark::Exclude,
            ("for-output", "true") => Mark::ForOutput,
            ("exclusive-for-output", "true") => Mark::ExclusiveForOutput,
            ("type", "yaml-template") => Mark::Type(FileType::YamlTemplate),
            ("type", "yaml-plain") => Mark::Type(FileType::YamlPlain),
            ("type", "text-template") => Mark::Type(FileType::TextTemplate),
            ("type", "text-plain") => Mark::Type(FileType::TextPlain),
            ("type", "starlark") => Mark::Type(FileType::Starlark),
            ("type", "data") => Mark::Type(FileType::Data),
            ("type", _) => {
                return Err(refuse(
                    "the types are yaml-template, yaml-plain, text-template, text-plain, starlark and data",
                ));
            }
            ("exclude" | "for-output" | "exclusive-for-output", _) => return Err(refuse("expected the value true")),
            _ => return Err(refuse("the keys are path, exclude, type, for-output and exclusive-for-output")),
        };
        Ok(Self { pattern: pattern.into(), change })
    }
}
