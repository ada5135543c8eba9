//! What lint finds.

use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

use serde::{Serialize, Serializer};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// An install fails, or surely does other than what was written.
    Error,
    Warning,
}

impl Severity {
    pub(crate) fn error_if(is_sure: bool) -> Self {
        if is_sure { Self::Error } else { Self::Warning }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule(&'static str);

impl Rule {
    pub(crate) const ANNOTATION: Self = Self("annotation");
    pub(crate) const API_VERSION: Self = Self("api-version");
    pub(crate) const COMMENT: Self = Self("comment");
    pub(crate) const DUPLICATE: Self = Self("duplicate");
    pub(crate) const IMAGE: Self = Self("image");
    pub(crate) const NOT_RENDERED: Self = Self("not-rendered");
    pub(crate) const OBJECT: Self = Self("object");
    pub(crate) const PACKAGE: Self = Self("package");
    pub(crate) const PRIVATE_KEY: Self = Self("private-key");
    pub(crate) const SCHEMA: Self = Self("schema");
    pub(crate) const SKIPPED_FILE: Self = Self("skipped-file");
    pub(crate) const TEMPLATE: Self = Self("template");
    pub(crate) const UNKNOWN_FIELD: Self = Self("unknown-field");
    pub(crate) const UNSTABLE: Self = Self("unstable");

    const ALL: [Self; 14] = [
        Self::ANNOTATION,
        Self::API_VERSION,
        Self::COMMENT,
        Self::DUPLICATE,
        Self::IMAGE,
        Self::NOT_RENDERED,
        Self::OBJECT,
        Self::PACKAGE,
        Self::PRIVATE_KEY,
        Self::SCHEMA,
        Self::SKIPPED_FILE,
        Self::TEMPLATE,
        Self::UNKNOWN_FIELD,
        Self::UNSTABLE,
    ];
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = || format!("the rules are {}", Self::ALL.map(|rule| rule.0).join(", "));
        Self::ALL.into_iter().find(|rule| rule.0 == name).ok_or_else(known)
    }
}

impl Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) file: String,
    pub(crate) line: u32,
}

impl Place {
    pub(crate) fn new(file: &Path, line: u32) -> Self {
        Self { file: file.strip_prefix(".").unwrap_or(file).display().to_string(), line: line.max(1) }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: u32,
    pub severity: Severity,
    pub rule: Rule,
    /// One line.
    pub message: String,
    /// Such as a template's stack.
    pub details: String,
}

/// In order of file and line.
#[derive(Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub(crate) fn add(&mut self, severity: Severity, rule: Rule, Place { file, line }: Place, text: impl Display) {
        let text = text.to_string();
        let (message, details) = text.split_once('\n').unwrap_or((&text, ""));
        self.findings.push(Finding { file, line, severity, rule, message: message.into(), details: details.into() });
    }

    pub(crate) fn error(&mut self, rule: Rule, place: Place, text: impl Display) {
        self.add(Severity::Error, rule, place, text);
    }

    pub(crate) fn warning(&mut self, rule: Rule, place: Place, text: impl Display) {
        self.add(Severity::Warning, rule, place, text);
    }

    pub(crate) fn finish(mut self, allowed: &[Rule]) -> Self {
        self.findings.retain(|finding| !allowed.contains(&finding.rule));
        self.findings.sort();
        self.findings.dedup();
        self
    }
}
