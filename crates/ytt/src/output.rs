use davit_yaml::{JsonStyle, Text, Value};

use crate::Error;

/// What a render produced. It is within the depth and output limits.
#[derive(Clone, Debug)]
pub struct Output {
    pub(crate) files: Vec<OutputFile>,
    pub(crate) printed: String,
    pub(crate) limits: davit_yaml::Limits,
}

/// The result of one input file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum OutputFile {
    /// Holds an empty document only where code computed `{}` or `[]`.
    Yaml {
        path: String,
        documents: Vec<Value>,
    },
    Text {
        path: String,
        content: Text,
    },
}

impl OutputFile {
    pub fn path(&self) -> &str {
        match self {
            Self::Yaml { path, .. } | Self::Text { path, .. } => path,
        }
    }
}

impl Output {
    /// The YAML documents in order, without the empty ones.
    pub fn documents(&self) -> impl Iterator<Item = &Value> {
        self.all_documents().filter(|document| !document.is_empty())
    }

    fn all_documents(&self) -> impl Iterator<Item = &Value> {
        self.files.iter().flat_map(|file| match file {
            OutputFile::Yaml { documents, .. } => documents.as_slice(),
            OutputFile::Text { .. } => &[],
        })
    }

    /// What `ytt --output-files` writes.
    pub fn files(&self) -> &[OutputFile] {
        &self.files
    }

    /// The bytes of one of [`Output::files`].
    pub fn content_of(&self, file: &OutputFile) -> Result<Vec<u8>, Error> {
        match file {
            OutputFile::Yaml { documents, .. } => {
                davit_yaml::to_yaml(documents, &self.limits).map(Vec::from).map_err(unwritable)
            }
            OutputFile::Text { content, .. } => Ok(content.to_vec()),
        }
    }

    /// What the templates gave to `print`, with secrets withheld as in errors.
    pub fn printed(&self) -> &str {
        &self.printed
    }

    /// The text that `ytt` prints.
    pub fn to_yaml(&self) -> Result<String, Error> {
        davit_yaml::to_yaml(self.all_documents(), &self.limits).map_err(unwritable)
    }

    /// The text that `ytt -o json` prints: the documents back to back.
    pub fn to_json(&self) -> Result<String, Error> {
        let text = |document| davit_yaml::to_json_text(document, JsonStyle::default(), &self.limits);
        self.all_documents().map(text).collect::<Result<_, _>>().map_err(unwritable)
    }
}

fn unwritable(error: davit_yaml::Error) -> Error {
    Error::new(format!("writing the output: {error}"), None)
}
