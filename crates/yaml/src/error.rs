use std::fmt;

/// A failure to read, write or convert. It never quotes the input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    line: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    #[error("{0}")]
    Syntax(&'static str),
    #[error("strict parsing: {0}")]
    Strict(&'static str),
    #[error("nesting exceeds the depth limit of {0}")]
    Depth(usize),
    #[error("the text exceeds the limit of {0} nodes")]
    Nodes(usize),
    #[error("aliases expand past the alias limit of {0} nodes")]
    Aliases(usize),
    #[error("the text exceeds the output limit of {0} bytes")]
    Output(usize),
    #[error("JSON cannot hold {0}")]
    NotJson(&'static str),
}

impl Error {
    pub(crate) fn at(kind: ErrorKind, line: u32) -> Self {
        Self { kind, line: Some(line) }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The line of the input, from 1.
    pub fn line(&self) -> Option<u32> {
        self.line
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { kind, line: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
