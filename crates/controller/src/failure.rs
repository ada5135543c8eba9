//! Why a reconcile failed, in the form that status and Events show.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

/// The first line of `message` stands alone as the cause. It never holds a Secret's values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    /// One CamelCase word.
    pub reason: String,
    pub message: String,
    /// How long a server asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(reason: &str, message: impl Display) -> Self {
        Self { reason: reason.to_owned(), message: message.to_string(), retry_after: None }
    }

    pub fn invalid_spec(message: impl Display) -> Self {
        Self::new("InvalidSpec", message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new("InternalError", message)
    }

    /// A request of the controller's own that failed, with the API server's reason where there is one.
    pub fn request(action: impl Display, error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let reason = match status.code {
                    401 => "Unauthorized",
                    403 => "Forbidden",
                    429 | 500.. => "ClusterUnavailable",
                    _ => "RequestRefused",
                };
                Self::new(reason, format!("cannot {action}: {}", status.message))
            }
            // A decoding error could quote the reply.
            kube::Error::SerdeError(_) => Self::internal(format!("cannot {action}: the reply is malformed")),
            other => {
                let causes = std::iter::successors(Some(other as &dyn Error), |error| (*error).source());
                Self::new("ClusterUnavailable", format!("cannot {action}: {}", causes.last().unwrap_or(other)))
            }
        }
    }

    /// Says what was being done, ahead of the cause.
    pub fn during(self, activity: &str) -> Self {
        Self { message: format!("{activity}: {}", self.message), ..self }
    }

    pub fn cause(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

/// The HTTP status of a refusal by the API server.
pub(crate) fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

impl From<davit_fetch::Error> for Failure {
    fn from(error: davit_fetch::Error) -> Self {
        Self { retry_after: error.retry_after(), ..Self::new("FetchFailed", error) }
    }
}

impl From<davit_template::Error> for Failure {
    fn from(error: davit_template::Error) -> Self {
        Self::new("TemplateFailed", error)
    }
}

impl From<davit_deploy::Error> for Failure {
    fn from(error: davit_deploy::Error) -> Self {
        Self::new(error.reason(), error)
    }
}

impl From<tokio::task::JoinError> for Failure {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::internal("the run stopped unexpectedly; this is a bug in davit, and its log has details")
    }
}
