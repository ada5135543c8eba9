//! The documents that pass from step to step.

use std::borrow::Cow;

use davit_yaml::Value;
use serde_json::Value as Json;

use crate::Error;
use crate::budget::Budget;

/// Kept in the form that its step made, and never as text, so a string cannot turn into something else on the way.
pub(crate) enum Stream {
    /// Keys are in written order.
    Yaml(Vec<Value>),
    Json(Vec<Json>),
}

impl Stream {
    pub(crate) fn to_json(&self, budget: &mut Budget) -> Result<Vec<Json>, Error> {
        let mut documents = Vec::new();
        self.for_each_json(budget, |document| {
            documents.push(document.into_owned());
            Ok(())
        })?;
        Ok(documents)
    }

    /// Converts one document at a time, to keep the peak of memory low.
    pub(crate) fn for_each_json(
        &self,
        budget: &mut Budget,
        mut visit: impl FnMut(Cow<'_, Json>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self {
            Self::Yaml(documents) => documents.iter().enumerate().try_for_each(|(index, document)| {
                let json = budget.json(document).map_err(|error| error.within(format!("document {}", index + 1)))?;
                visit(Cow::Owned(json))
            }),
            Self::Json(documents) => documents.iter().try_for_each(|document| {
                budget.allocate_copy(document)?;
                visit(Cow::Borrowed(document))
            }),
        }
    }

    pub(crate) fn to_yaml(&self, budget: &Budget) -> Result<String, Error> {
        let limits = budget.yaml_limits();
        Ok(match self {
            Self::Yaml(documents) => davit_yaml::to_yaml(documents, &limits)?,
            Self::Json(documents) => davit_yaml::to_yaml(&Vec::from_iter(documents.iter().map(Value::from)), &limits)?,
        })
    }
}
