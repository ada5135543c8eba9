//! Why a command failed.

use std::fmt::Display;
use std::io;
use std::path::Path;

use davit_fetch::ErrorKind;
use davit_model::Failure;

/// The first line stands alone as the cause. Any later lines give details.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    pub(crate) is_transient: bool,
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), is_transient: false }
    }

    pub(crate) fn transient(message: impl Display) -> Self {
        Self { is_transient: true, ..Self::new(message) }
    }

    pub(crate) fn io(verb: &str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| {
            let text = error.to_string();
            let cause = text.split(" (os error").next().unwrap_or_default();
            Self::new(format!("cannot {verb} {}: {}", path.display(), cause.to_lowercase()))
        }
    }

    /// Says where it happened, ahead of the cause.
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn cause(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

impl From<davit_fetch::Error> for Error {
    fn from(error: davit_fetch::Error) -> Self {
        match error.kind() {
            ErrorKind::Denied => Self::new(format!("{error}; {LOG_IN}")),
            ErrorKind::Unavailable => Self::transient(error),
            _ => Self::new(error),
        }
    }
}

const LOG_IN: &str = "log in with `docker login` or `crane auth login`";

impl From<Failure> for Error {
    fn from(error: Failure) -> Self {
        Self::new(error)
    }
}

impl From<davit_client::Error> for Error {
    fn from(error: davit_client::Error) -> Self {
        Self::new(error)
    }
}

impl From<regex::Error> for Error {
    fn from(error: regex::Error) -> Self {
        Self::new(error)
    }
}

impl From<davit_yaml::Error> for Error {
    fn from(error: davit_yaml::Error) -> Self {
        Self::new(error)
    }
}
