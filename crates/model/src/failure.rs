//! Why something failed or waits, in the form that status and Events show.

use std::error::Error;
use std::fmt::{self, Display};
use std::time::Duration;

/// What can end a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The input is at fault, so it takes other input or other rights.
    Terminal,
    /// Something else has to appear or change first.
    Waiting,
    /// A server is in trouble, which says nothing about the input.
    Transient,
}

macro_rules! reasons {
    ($($class:ident: $($reason:ident)+;)+) => {
        /// The reason of the condition `Ready`, which shows it under this name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($($reason,)+)+ }

        impl Reason {
            pub const ALL: &[Self] = &[$($(Self::$reason,)+)+];

            pub fn as_str(self) -> &'static str {
                match self { $($(Self::$reason => stringify!($reason),)+)+ }
            }

            pub fn class(self) -> Class {
                match self { $($(Self::$reason)|+ => Class::$class,)+ }
            }
        }
    };
}

reasons! {
    Terminal:
        AppConflict Canceled ClusterChanged DeleteFailed DowngradeRefused EmptyRender Forbidden InternalError
        InvalidConfig InvalidDeployConfig InvalidKubeconfig InvalidManifest InvalidOption InvalidPackage
        InvalidRepository InvalidSpec InvalidState ObjectFailed ObjectRefused OwnershipConflict PackageConflict
        ReconcileFailed RenderLost RollbackFailed RolledBack ReplyTooLarge TemplateFailed TooManyObjects UnsafeCRDChange ValuesInvalid WaitTimedOut
        WebhookFailed
        HookFailed InstallConflict RolloutHalted TargetFailed TestFailed;
    Waiting:
        AwaitingApproval AwaitingWindow DependencyCycle DependencyForbidden DependencyMissing DependencyNotReady
        HeldBack HelmReleaseInUse NoMatchingVersion NoTargets NoUpgradePath PackageNotFound RollingBack
        ServiceAccountNotFound Unhealthy UnknownKind;
    Transient:
        ClusterUnavailable DeliveryFailed FetchFailed RequestRefused Unauthorized;
}

impl Reason {
    /// Whether a failure with this reason lasts until someone acts. It then sets the condition `Stalled`.
    pub fn needs_person(self) -> bool {
        match self {
            // A webhook that the same change brings may yet come up.
            Self::WebhookFailed => false,
            Self::DependencyCycle => true,
            _ => self.class() == Class::Terminal,
        }
    }

    /// The one place that turns a stored condition's reason back into a type.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.as_str() == name)
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The first line of `message` stands alone as the cause. It never holds a Secret's values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
    /// How long a server asked to be left alone.
    pub retry_after: Option<Duration>,
    /// Whether a source is down or no longer has the content. One that refuses the credentials is neither.
    pub lacks_source: bool,
}

impl Failure {
    pub fn new(reason: Reason, message: impl Display) -> Self {
        Self { reason, message: message.to_string(), retry_after: None, lacks_source: false }
    }

    pub fn invalid_spec(message: impl Display) -> Self {
        Self::new(Reason::InvalidSpec, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(Reason::InternalError, message)
    }

    /// A request of the controller's own that failed, with the API server's reason where there is one.
    pub fn request(action: impl Display, error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let reason = match status.code {
                    401 => Reason::Unauthorized,
                    403 => Reason::Forbidden,
                    429 | 500.. => Reason::ClusterUnavailable,
                    _ => Reason::RequestRefused,
                };
                Self::new(reason, format!("cannot {action}: {}", status.message))
            }
            // A decoding error could quote the reply.
            kube::Error::SerdeError(_) => Self::internal(format!("cannot {action}: the reply is malformed")),
            other => {
                let causes = std::iter::successors(Some(other as &dyn Error), |error| (*error).source());
                Self::new(Reason::ClusterUnavailable, format!("cannot {action}: {}", causes.last().unwrap_or(other)))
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

    pub fn is_transient(&self) -> bool {
        self.reason.class() == Class::Transient
    }
}

/// Something outside the App that has to happen before it is ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub reason: Reason,
    pub message: String,
}

/// The HTTP status of a refusal by the API server.
pub fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}
