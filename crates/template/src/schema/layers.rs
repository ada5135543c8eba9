//! A step's values, merged as the step will merge them, and told apart by who set them.

use davit_fetch::{File, Tree};
use davit_yaml::{Nodes, Value};

use super::tree::merge;
use crate::budget::Budget;
use crate::secrecy::Secrecy;
use crate::stream::Stream;
use crate::values::Values;
use crate::{Error, Limits, paths};

pub(crate) struct Layers {
    /// The package's: its templates, `path` and `downwardAPI`.
    pub(crate) own: Value,
    /// The consumer's: `secretRef`, `configMapRef` and `inline`.
    pub(crate) given: Value,
    /// What the templates would see without defaults.
    pub(crate) all: Value,
    pub(crate) is_secret: bool,
    /// Whether a null that the consumer gives removes the key, as it does for a chart.
    pub(crate) null_removes: bool,
    /// The name of a file that could not be read.
    pub(super) unreadable: Option<String>,
}

impl Layers {
    /// Starts from the values in the package's templates.
    pub(crate) fn new(own: Option<Value>, is_secret: bool) -> Self {
        let empty = || Value::Mapping(Nodes::default());
        let own = own.filter(|own| !own.is_null()).unwrap_or_else(empty);
        Self { all: own.clone(), own, given: empty(), is_secret, null_removes: false, unreadable: None }
    }

    pub(crate) fn add_given(&mut self, document: &Value) {
        merge(&mut self.given, document);
        merge(&mut self.all, document);
    }

    /// Passes over files with an extension in `other_formats`.
    pub(crate) fn add(
        &mut self,
        values: &[Values],
        other_formats: &[&str],
        (tree, previous, secrecy): (&Tree, Option<&Stream>, &Secrecy),
        limits: &Limits,
    ) -> Result<(), Error> {
        let mut budget = Budget::new(limits);
        for values in values {
            for (name, file) in values.files(tree, previous, secrecy, &mut budget)? {
                if paths::has_extension(&name, other_formats) {
                    continue;
                }
                self.is_secret |= file.is_secret();
                let Ok(documents) = budget.parse_yaml(file.content()) else {
                    self.unreadable = Some(name);
                    return Ok(());
                };
                for document in documents.iter().filter(|document| !document.is_empty()) {
                    let is_given = matches!(values, Values::File { .. });
                    merge(if is_given { &mut self.given } else { &mut self.own }, document);
                    merge(&mut self.all, document);
                }
            }
        }
        Ok(())
    }

    /// A document of defaults, for a program to read.
    pub(crate) fn as_values(&self, defaults: &Value, limits: &Limits) -> Result<Values, Error> {
        let text = davit_yaml::to_yaml([defaults], &Budget::new(limits).yaml_limits())?;
        let file = if self.is_secret { File::secret(text) } else { File::new(text) };
        Ok(Values::File { name: "valuesSchema".into(), file })
    }
}
