//! Why a render failed.

/// The first line stands alone as the cause; any later lines give details. It never quotes a Secret's values.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The class of an [`Error`], for choosing when to try again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The steps, the templates or the values are wrong.
    Invalid,
    /// The step kind is not implemented.
    Unsupported,
    /// A Secret or ConfigMap, or a key of one, does not exist.
    MissingInput,
    /// The render went past a limit.
    Limit,
    /// A registry did not resolve an image. The same input may work later.
    Registry,
    /// No key service decrypted a sops file's key. The same input may work later.
    KeyService,
    /// `helm` or `cue` is missing, or cannot be run. The same input may work later.
    Program,
    /// The cluster refused a chart's lookup, or did not answer it.
    Cluster(davit_model::Reason),
    /// A bug in davit.
    Internal,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// Says where it happened, ahead of the cause.
    pub(crate) fn within(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// They follow the cause, which they often explain.
    pub(crate) fn with_values_problems(mut self, problems: &[String]) -> Self {
        if !problems.is_empty() {
            let (cause, details) = self.message.split_once('\n').unwrap_or((&self.message, ""));
            let message = format!("{cause}\nthe values break the schema:\n- {}\n{details}", problems.join("\n- "));
            self.message = message.trim_end().to_owned();
        }
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<davit_api::InputError> for Error {
    fn from(error: davit_api::InputError) -> Self {
        Self::new(ErrorKind::MissingInput, error.to_string())
    }
}

impl From<davit_yaml::Error> for Error {
    fn from(error: davit_yaml::Error) -> Self {
        use davit_yaml::ErrorKind::{Aliases, Depth, Nodes, Output};
        let past_limit = matches!(error.kind(), Aliases(_) | Depth(_) | Nodes(_) | Output(_));
        Self::new(if past_limit { ErrorKind::Limit } else { ErrorKind::Invalid }, error.to_string())
    }
}

impl From<Error> for davit_model::Failure {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Cluster(reason) => Self::new(reason, error),
            _ => Self::new(davit_model::Reason::TemplateFailed, error),
        }
    }
}

impl From<davit_model::Failure> for Error {
    fn from(failure: davit_model::Failure) -> Self {
        Self::new(ErrorKind::Cluster(failure.reason), failure.message)
    }
}
