//! Why a command stopped, in one line.

use std::fmt::Display;

use kube::client::AuthError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Stands for the 404 of a kind, which must not pass for that of an object.
pub(crate) const UNSERVED: u16 = 1;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    /// The API server's status code, [`UNSERVED`], or 0 if it could not be reached.
    code: Option<u16>,
}

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), code: None }
    }

    pub(crate) fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { message: reword(&self.message), ..self }
    }

    pub(crate) fn is(&self, code: u16) -> bool {
        self.code == Some(code)
    }

    pub fn is_about_credentials(&self) -> bool {
        self.is(401)
    }

    /// What an admission policy or webhook said, if one refused the request. Otherwise all of a refusal.
    pub fn denial(&self) -> Option<&str> {
        let said = ["denied request: ", "denied the request: "].into_iter().find_map(|it| self.message.split_once(it));
        self.is(403).then(|| said.map_or(self.message.as_str(), |(_, said)| said))
    }

    pub(crate) fn may_pass(&self) -> bool {
        matches!(self.code, Some(0 | 429 | 500..))
    }
}

pub(crate) trait Attempt<T> {
    /// Says what was tried, as in "cannot `action`".
    fn to(self, action: impl Display) -> Result<T>;
}

impl<T> Attempt<T> for kube::Result<T> {
    fn to(self, action: impl Display) -> Result<T> {
        self.map_err(|error| {
            let (code, cause) = match &error {
                // The plain page of a path that nothing serves, where a missing object gets a Status.
                kube::Error::Api(status) if status.message.contains("404 page not found") => {
                    (Some(UNSERVED), "the cluster does not serve that kind; is davit installed?".to_owned())
                }
                kube::Error::Api(status) if status.code == 401 => {
                    (Some(401), "the cluster refused your credentials".to_owned())
                }
                kube::Error::Api(status) => (Some(status.code), status.message.clone()),
                kube::Error::Auth(cause) => (Some(401), no_credentials(cause)),
                kube::Error::Service(cause) if let Some(cause) = cause.downcast_ref() => {
                    (Some(401), no_credentials(cause))
                }
                // A decoding error could quote a Secret.
                kube::Error::SerdeError(_) => (None, "the reply is malformed".to_owned()),
                kube::Error::Service(_) | kube::Error::HyperError(_) => {
                    (Some(0), format!("the cluster cannot be reached: {}", root_cause(&error)))
                }
                _ => (None, error.to_string()),
            };
            Error { message: format!("cannot {action}: {cause}"), code }
        })
    }
}

fn no_credentials(error: &AuthError) -> String {
    match error {
        // Its own text has the plugin's environment and output, and so can hold a token.
        AuthError::AuthExecRun { out, .. } => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("the credential plugin failed ({}) {}", out.status, said.trim().lines().last().unwrap_or_default())
        }
        AuthError::AuthExecParse(_) => "the credential plugin's output is malformed".to_owned(),
        other => other.to_string(),
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

pub(crate) trait Tolerate<T> {
    /// `None` where the API server answered with one of `codes`.
    fn unless(self, codes: &[u16]) -> Result<Option<T>>;
}

impl<T> Tolerate<T> for Result<T> {
    fn unless(self, codes: &[u16]) -> Result<Option<T>> {
        match self {
            Err(error) if codes.iter().any(|code| error.is(*code)) => Ok(None),
            other => other.map(Some),
        }
    }
}

impl From<davit_model::Failure> for Error {
    fn from(error: davit_model::Failure) -> Self {
        Self::new(error)
    }
}

impl From<davit_deploy::Error> for Error {
    fn from(error: davit_deploy::Error) -> Self {
        Self::new(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(format!("an object is malformed ({:?} error)", error.classify()))
    }
}
