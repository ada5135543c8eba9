//! `valuesFrom` and inline files, for every step kind that takes them.

use davit_api::{Inline, Inputs, KeyRef, Reference, ValuesSource};
use davit_fetch::{File, Tree};

use crate::budget::Budget;
use crate::input_digest::{Chunks, Input};
use crate::paths::{self, Selection};
use crate::secrecy::Secrecy;
use crate::stream::Stream;
use crate::{Context, Error, ErrorKind, downward};

/// One Secret can be listed any number of times, so the API server's limits do not bound the total.
const MAX_BYTES: usize = 16 << 20;
/// Charged for each file, so that their number is bounded too.
const BYTES_PER_FILE: usize = 256;

/// Values with their content at hand, apart from a path, which is read when the step runs.
pub(crate) enum Values {
    /// From a Secret, a ConfigMap or `inline`. `name` is for messages.
    File {
        name: String,
        file: File,
    },
    Document(serde_json::Value),
    Path(String),
}

impl Input for Values {
    fn write(&self, chunks: &mut Chunks) {
        match self {
            Self::File { name, file } => chunks.variant(0, &(name, file)),
            Self::Document(document) => chunks.variant(1, document),
            Self::Path(path) => chunks.variant(2, path),
        }
    }
}

impl Values {
    /// As files, each with its name for messages.
    pub(crate) fn files(
        &self,
        tree: &Tree,
        previous: Option<&Stream>,
        secrecy: &Secrecy,
        budget: &mut Budget,
    ) -> Result<Vec<(String, File)>, Error> {
        let limits = budget.yaml_limits();
        let yaml = |document: &serde_json::Value| davit_yaml::to_yaml([&document.into()], &limits);
        let path = match self {
            Self::File { name, file } => return Ok(vec![(name.clone(), file.clone())]),
            Self::Document(document) => return Ok(vec![("downwardAPI".into(), File::new(yaml(document)?))]),
            Self::Path(path) => path,
        };
        match paths::select(path, tree, previous).map_err(|error| error.within("valuesFrom"))? {
            Selection::File(_, file) => Ok(vec![(path.clone(), file.clone())]),
            Selection::Directory(files) => {
                let yaml = files.into_iter().filter(|(name, _)| paths::has_extension(name, &["yml", "yaml"]));
                Ok(yaml.map(|(name, file)| (format!("{}/{name}", path.trim_end_matches('/')), file.clone())).collect())
            }
            Selection::Stream(stream) => {
                let mark = if secrecy.is_tainted() { File::secret } else { File::new };
                stream.to_json(budget)?.iter().map(|document| Ok(("stdin.yml".into(), mark(yaml(document)?)))).collect()
            }
        }
    }
}

/// Reads what the steps of one App refer to.
pub(crate) struct Sources<'a> {
    inputs: &'a Inputs,
    context: &'a Context,
    bytes: usize,
}

impl<'a> Sources<'a> {
    pub(crate) fn new(inputs: &'a Inputs, context: &'a Context) -> Self {
        Self { inputs, context, bytes: 0 }
    }

    /// In the order they apply.
    pub(crate) fn values(&mut self, sources: &[ValuesSource]) -> Result<Vec<Values>, Error> {
        let mut values = Vec::new();
        for ValuesSource { secret_ref, config_map_ref, inline, path, downward_api } in sources {
            match (secret_ref, config_map_ref, inline, path.as_str(), downward_api) {
                (Some(secret), None, None, "", None) => values.extend(self.files(secret, Reference::Secret)?),
                (None, Some(map), None, "", None) => values.extend(self.files(map, Reference::ConfigMap)?),
                (None, None, Some(inline), "", None) => {
                    let text = davit_yaml::to_yaml([&inline.into()], &davit_yaml::Limits::default())?;
                    self.charge(text.len())?;
                    values.push(Values::File { name: "inline".into(), file: File::new(text) });
                }
                (None, None, None, path, None) if !path.is_empty() => values.push(Values::Path(path.to_owned())),
                (None, None, None, "", Some(downward)) => {
                    for item in &downward.items {
                        let document = downward::document(item, self.context)?;
                        self.charge(document.to_string().len())?;
                        values.push(Values::Document(document));
                    }
                }
                _ => {
                    let kinds = "secretRef, configMapRef, inline, path, downwardAPI";
                    return Err(Error::invalid(format!("each valuesFrom entry needs exactly one of {kinds}")));
                }
            }
        }
        Ok(values)
    }

    pub(crate) fn inline(&mut self, inline: &Inline) -> Result<Tree, Error> {
        let tree = davit_fetch::inline_files(inline, self.inputs).map_err(|error| match error.kind() {
            davit_fetch::ErrorKind::MissingInput => Error::new(ErrorKind::MissingInput, error.to_string()),
            _ => Error::invalid(error.to_string()),
        })?;
        tree.files_under("").try_for_each(|(_, file)| self.charge(file.content().len()))?;
        Ok(tree)
    }

    /// Every key of a Secret, with its name for messages.
    pub(crate) fn secret(&mut self, name: &str) -> Result<Vec<(String, File)>, Error> {
        let entries = self.inputs.entries(&Reference::Secret(name.to_owned()), "")?;
        let file = |(key, content): (&str, &[u8])| {
            self.charge(content.len())?;
            Ok((format!("secret/{name}/{key}"), File::secret(content.to_vec())))
        };
        entries.into_iter().map(file).collect()
    }

    fn files(&mut self, KeyRef { name, key }: &KeyRef, kind: fn(String) -> Reference) -> Result<Vec<Values>, Error> {
        let (reference, inputs) = (kind(name.clone()), self.inputs);
        let file = |(key, content): (&str, &[u8])| {
            self.charge(content.len())?;
            Ok(match reference {
                Reference::Secret(_) => {
                    Values::File { name: format!("secret/{name}/{key}"), file: File::secret(content.to_vec()) }
                }
                Reference::ConfigMap(_) => {
                    Values::File { name: format!("configmap/{name}/{key}"), file: File::new(content.to_vec()) }
                }
            })
        };
        inputs.entries(&reference, key)?.into_iter().map(file).collect()
    }

    fn charge(&mut self, file_bytes: usize) -> Result<(), Error> {
        self.bytes += BYTES_PER_FILE + file_bytes;
        if self.bytes > MAX_BYTES {
            let message = format!("values and inline files exceed the size limit of {} MiB", MAX_BYTES >> 20);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(())
    }
}
