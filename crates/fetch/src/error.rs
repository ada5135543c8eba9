//! Why a fetch failed.

use std::time::Duration;

use crate::memory::{NeverFits, NoRoom};

/// A failure in one line: what was being fetched, then the cause. It never quotes a Secret's values.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{subject}: {cause}")]
pub struct Error {
    subject: String,
    cause: Cause,
}

/// The class of an [`Error`], for choosing when to try again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The spec, a Secret or the settings are wrong.
    Invalid,
    /// A Secret or ConfigMap, or a key of one, does not exist.
    MissingInput,
    /// The source refused the credentials, or wants some.
    Denied,
    /// The source has no such content.
    NotFound,
    /// The source is down, slow or overloaded.
    Unavailable,
    /// The content is corrupt, unsafe or past a limit.
    BadContent,
    /// The content lacks a signature that is demanded.
    Unverified,
}

impl Error {
    pub(crate) fn new(subject: impl AsRef<str>, cause: Cause) -> Self {
        Self { subject: one_line(subject.as_ref()), cause }
    }

    /// For a host that may be part of a password. One that answers is a real host, and stays.
    pub(crate) fn without_host(mut self) -> Self {
        self.cause.hide_host();
        self
    }

    pub fn kind(&self) -> ErrorKind {
        match self.cause.innermost() {
            Cause::Invalid(_) | Cause::Refused(_) | Cause::UnknownHostKey => ErrorKind::Invalid,
            Cause::MissingInput(_) => ErrorKind::MissingInput,
            Cause::Unverified(_) => ErrorKind::Unverified,
            Cause::Denied(_) => ErrorKind::Denied,
            Cause::NotFound(_) => ErrorKind::NotFound,
            Cause::Connection { .. }
            | Cause::Stalled { .. }
            | Cause::TimedOut(_)
            | Cause::Throttled { .. }
            | Cause::Status { .. }
            | Cause::NoRoom
            | Cause::Within(..) => ErrorKind::Unavailable,
            Cause::DigestMismatch { .. }
            | Cause::Malformed(_)
            | Cause::TooLarge { .. }
            | Cause::TooManyFiles(_)
            | Cause::NeverFits(_) => ErrorKind::BadContent,
        }
    }

    /// The message without what was being fetched.
    pub fn cause(&self) -> String {
        self.cause.to_string()
    }

    /// How long the server asked to be left alone, if it did.
    pub fn retry_after(&self) -> Option<Duration> {
        match self.cause.innermost() {
            Cause::Throttled { wait, .. } => Some(*wait),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    MissingInput(String),
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unverified(String),
    /// A request that policy forbids.
    #[error("{0}")]
    Refused(String),
    #[error("the server's SSH host key is not known")]
    UnknownHostKey,
    #[error("connection to {host} failed: {reason}")]
    Connection { host: String, reason: String },
    #[error("{host} made no progress for {after:?}")]
    Stalled { host: String, after: Duration },
    #[error("not finished within the time limit of {0:?}")]
    TimedOut(Duration),
    #[error("{host} is limiting requests (429 Too Many Requests)")]
    Throttled { host: String, wait: Duration },
    #[error("{host} answered {answer}")]
    Status { host: String, answer: String },
    #[error("digest mismatch: the {what} should be {expected} but is {actual}")]
    DigestMismatch { what: &'static str, expected: String, actual: String },
    #[error("{0}")]
    Malformed(String),
    #[error("the {what} exceeds the size limit of {}", size(*limit))]
    TooLarge { what: &'static str, limit: u64 },
    #[error("the content exceeds the limit of {0} files")]
    TooManyFiles(usize),
    #[error("{0}")]
    NeverFits(NeverFits),
    #[error("{NoRoom}")]
    NoRoom,
    #[error("{0}: {1}")]
    Within(String, Box<Cause>),
}

impl Cause {
    /// Says which part of a step failed.
    pub(crate) fn within(self, part: &str) -> Self {
        Self::Within(one_line(part), self.into())
    }

    fn hide_host(&mut self) {
        match self {
            Self::Connection { host, .. } | Self::Stalled { host, .. } => *host = String::from("the URL's host"),
            Self::Within(_, inner) => inner.hide_host(),
            _ => {}
        }
    }

    pub(crate) fn innermost(&self) -> &Self {
        if let Self::Within(_, inner) = self { inner.innermost() } else { self }
    }
}

impl From<davit_api::InputError> for Cause {
    fn from(error: davit_api::InputError) -> Self {
        Self::MissingInput(one_line(&error.to_string()))
    }
}

impl From<NoRoom> for Cause {
    fn from(_: NoRoom) -> Self {
        Self::NoRoom
    }
}

fn size(bytes: u64) -> String {
    if bytes > 0 && bytes.is_multiple_of(1 << 20) { format!("{} MiB", bytes >> 20) } else { format!("{bytes} bytes") }
}

/// Makes text from outside fit into a one-line message.
pub(crate) fn one_line(text: &str) -> String {
    const MAX_CHARS: usize = 400;
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(MAX_CHARS).collect();
    if chars.next().is_some() {
        line.push_str("...");
    }
    line
}

impl From<Error> for davit_model::Failure {
    fn from(error: Error) -> Self {
        let lacks_source = matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::NotFound);
        Self { retry_after: error.retry_after(), lacks_source, ..Self::new(davit_model::Reason::FetchFailed, error) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreachable_host_can_be_left_out() {
        let cause = Cause::Connection { host: "ss".into(), reason: "unknown".into() }.within("index");
        assert_eq!(
            Error::new("http", cause).without_host().cause(),
            "index: connection to the URL's host failed: unknown"
        );
    }
}
