//! Visiting the images in a document.

use davit_yaml::JsonStyle;
use serde_json::Value;

use super::emit;
use super::rules::{Rule, Segment, Strategy};
use crate::budget::Budget;
use crate::{Error, ErrorKind};

/// Each level of documents in strings can be as deep as a document, and all are on one stack.
const MAX_NESTED_DOCUMENTS: usize = 4;

/// Calls `on_image` with each image's text, which it may change.
pub(super) fn visit_images(
    document: &mut Value,
    rules: &[Rule],
    budget: &mut Budget,
    on_image: &mut dyn FnMut(&mut String, &mut Budget) -> Result<(), Error>,
) -> Result<(), Error> {
    Search { budget, on_image, nesting: 0 }.walk(document, rules, &mut Vec::new())
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

struct Search<'a> {
    budget: &'a mut Budget,
    on_image: &'a mut dyn FnMut(&mut String, &mut Budget) -> Result<(), Error>,
    nesting: usize,
}

impl Search<'_> {
    fn walk<'v>(&mut self, value: &'v mut Value, rules: &[Rule], path: &mut Vec<Segment<'v>>) -> Result<(), Error> {
        let is_root = path.is_empty();
        let mut descend = |segment, child| {
            path.push(segment);
            self.walk(child, rules, path)?;
            path.pop();
            Ok(())
        };
        match value {
            Value::Object(entries) => entries.iter_mut().try_for_each(|(key, child)| descend(Segment::Key(key), child)),
            Value::Array(items) => {
                items.iter_mut().enumerate().try_for_each(|(at, child)| descend(Segment::Index(at), child))
            }
            Value::String(text) if !is_root => {
                self.budget.work(rules.len() * (1 + text.len() / 256))?;
                match rules.iter().find(|rule| rule.matches(path, text)).map(Rule::strategy) {
                    None | Some(Strategy::Leave) => Ok(()),
                    Some(Strategy::Replace) => (self.on_image)(text, self.budget),
                    Some(Strategy::Json(rules)) => self.nested_json(text, rules),
                    // JSON stays JSON under either strategy.
                    Some(Strategy::Yaml(rules)) if is_json(text) => self.nested_json(text, rules),
                    Some(Strategy::Yaml(rules)) => self.nested_yaml(text, rules),
                }
            }
            _ => Ok(()),
        }
    }

    /// Like kbld, this leaves text that does not parse, and writes any other anew even if it held no image.
    fn nested_json(&mut self, text: &mut String, rules: &[Rule]) -> Result<(), Error> {
        // Text such as `[{"":0},...]` grows about a hundredfold.
        self.budget.allocate(text.len().saturating_mul(100))?;
        let Ok(mut document) = serde_json::from_str(text) else { return Ok(()) };
        self.nested(&mut document, rules)?;
        *text = davit_yaml::to_json_text(&(&document).into(), JsonStyle::default(), &self.budget.yaml_limits())?;
        Ok(())
    }

    fn nested_yaml(&mut self, text: &mut String, rules: &[Rule]) -> Result<(), Error> {
        let documents = match self.budget.parse(text.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::Invalid => return Ok(()),
            parsed => parsed?,
        };
        text.clear();
        for mut document in documents {
            self.nested(&mut document, rules)?;
            text.extend(["---\n", &emit::yaml(&document, self.budget)?]);
        }
        Ok(())
    }

    fn nested(&mut self, document: &mut Value, rules: &[Rule]) -> Result<(), Error> {
        if self.nesting == MAX_NESTED_DOCUMENTS {
            let message = format!("documents in strings exceed the depth limit of {MAX_NESTED_DOCUMENTS}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.nesting += 1;
        self.walk(document, rules, &mut Vec::new())?;
        self.nesting -= 1;
        Ok(())
    }
}
