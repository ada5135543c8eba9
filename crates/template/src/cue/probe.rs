//! Asking cue which values a package leaves open. It unifies values and never overrides one, so a default that met a
//! value of the package's own, or a closed struct, would be an error.

use std::collections::{BTreeMap, BTreeSet};

use davit_yaml::Value;

use crate::schema::Segment;

const ROOT: &str = "DavitRoot";
/// The questions are arguments, so they must keep within what the kernel takes, in all and each.
const MAX_BYTES: usize = 512 << 10;
const MAX_QUESTION_BYTES: usize = 64 << 10;

/// Collects questions at first, and answers them once cue has.
pub(super) struct Probe {
    /// Of `inputExpression`, as written.
    labels: Vec<String>,
    /// The top-level fields that questions start from.
    roots: BTreeSet<String>,
    /// Each is a condition in CUE, with its answer.
    questions: BTreeMap<String, bool>,
    bytes: usize,
    is_answered: bool,
}

impl Probe {
    pub(super) fn new(input_expression: &str) -> Self {
        let labels = input_expression.split(':').map(str::trim).filter(|label| !label.is_empty());
        let labels = labels.map(String::from).collect();
        Self { labels, roots: BTreeSet::new(), questions: BTreeMap::new(), bytes: 0, is_answered: false }
    }

    pub(super) fn is_open(&mut self, path: &[Segment], value: Option<&Value>) -> bool {
        let Some((root, question)) = self.question(path, value) else { return false };
        if self.is_answered {
            return self.questions.get(&question) == Some(&true);
        }
        if self.bytes < MAX_BYTES && !self.questions.contains_key(&question) {
            self.bytes += question.len();
            self.questions.insert(question, false);
            self.roots.insert(root);
        }
        true
    }

    /// In CUE, `x == _|_` holds unless `x` is concrete or has a default.
    fn question(&self, path: &[Segment], value: Option<&Value>) -> Option<(String, String)> {
        let label = |key: &Value| key.as_str().map(|key| serde_json::Value::from(key).to_string());
        let (mut start, mut labels, mut root) = (ROOT.to_owned(), self.labels.clone(), self.labels.first().cloned());
        for segment in path {
            match segment {
                Segment::Key(key) => labels.push(label(key)?),
                Segment::Index(index) => {
                    labels.drain(..).for_each(|label| start.extend([".", &label]));
                    start.push_str(&format!("[{index}]"));
                }
            }
            root = root.or_else(|| labels.first().cloned());
        }
        // The structs on the way are added, since a field in an optional one has no default until then.
        let with = |labels: &[String], value: &str| {
            let nested = labels.iter().rev().fold(value.to_owned(), |inner, label| format!("{{{label}: {inner}}}"));
            format!("({start} & {nested})")
        };
        let (selector, (_, parents)) = (labels.join("."), labels.split_last()?);
        let field = format!("{}.{selector}", with(parents, "{}"));
        let mut question = match value {
            // A list type such as `[...string]` reads as an empty list.
            Some(Value::Sequence(_)) => format!("({field} == _|_ || (len({field}) & 0) != _|_)"),
            _ => format!("{field} == _|_"),
        };
        if let Some(value) = value {
            question.push_str(&format!(" && {}.{selector} != _|_", with(&labels, &value.to_json().ok()?.to_string())));
        }
        root.zip((question.len() <= MAX_QUESTION_BYTES).then_some(question))
    }

    /// A file that makes the top level a field, as CUE has no other way to refer to it.
    pub(super) fn file(&self) -> String {
        let (mut aliases, mut fields) = (String::new(), String::new());
        for (number, label) in self.roots.iter().enumerate() {
            aliases.push_str(&format!("Davit{number}={label}?: _\n"));
            fields.push_str(&format!("if Davit{number} != _|_ {{{label}: Davit{number}}}\n"));
        }
        format!("{aliases}{ROOT}: {{\n{fields}}}\n")
    }

    /// In the order that [`Probe::learn`] takes their answers.
    pub(super) fn questions(&self) -> impl Iterator<Item = &String> {
        self.questions.keys()
    }

    /// A question without an answer counts as no.
    pub(super) fn learn(&mut self, answers: &[Value]) {
        self.is_answered = true;
        self.questions.values_mut().zip(answers).for_each(|(is_open, answer)| *is_open = *answer == Value::Bool(true));
    }
}
