use std::collections::BTreeSet;
use std::time::Duration;

use davit_api::HookEvent;
use davit_model::{Failure, Reason};

use crate::api::Refusal;
use crate::server_text::Complaint;
use crate::{GroupKind, ObjectRef};

/// Why a deploy, a deletion or an inspection stopped.
///
/// The first line of the message stands alone as the cause; later lines give advice. No Secret value appears in it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("option {option}: {problem}")]
    InvalidOption { option: String, problem: String },

    #[error(
        "managed-by value {0:?} is not a label value: at most 63 letters, digits, '-', '_' or '.', \
         with a letter or digit at each end"
    )]
    InvalidManagedBy(String),

    #[error("{object}: {problem}")]
    InvalidManifest { object: String, problem: String },

    #[error("healthCheckExprs for {kind}: {problem}")]
    InvalidHealthCheck { kind: String, problem: String },

    #[error("kapp Config: {0}")]
    InvalidConfig(String),

    #[error(
        "the templates produced no objects, so nothing was changed\n\
         To delete every object of this App, add the option --dangerous-allow-empty-list-of-resources=true."
    )]
    EmptyRender,

    #[error("{object}: the cluster does not serve kind {} in {api_version}, and no CRD here defines it", object.kind)]
    UnknownKind { object: Box<ObjectRef>, api_version: String },

    #[error(
        "{object} belongs to {owner}\n\
         To take it over, add the option --dangerous-override-ownership-of-existing-resources=true."
    )]
    Owned { object: Box<ObjectRef>, owner: String },

    #[error("the change rules form a cycle: {0}")]
    OrderCycle(String),

    #[error(
        "CustomResourceDefinition {crd} cannot be replaced, since {why}\n\
         To replace it and lose its objects, add the option --dangerous-prune-crds-in-use=true."
    )]
    CrdInUse { crd: String, why: String },

    #[error(
        "{object} cannot be updated in place, and is not replaced since {why}\n\
         Undo the change, or delete the object yourself so that it is made anew."
    )]
    Irreplaceable { object: Box<ObjectRef>, why: String },

    #[error(
        "{objects} objects are too many for one App, whose inventory holds 1 MB: about {room} with names like these\n\
         Nothing was changed. Split the objects among several Apps."
    )]
    TooManyObjects { objects: usize, room: usize },

    #[error(
        "CustomResourceDefinition {crd} would drop version {version}, in which objects may still be stored\n\
         Keep that version in the CRD (served: false is enough). To allow dropping it, rewrite the objects \
         in another storage version, then remove {version} from the CRD's status.storedVersions."
    )]
    StoredVersionDropped { crd: String, version: String },

    /// The API server refused a request, or gave no answer, in which case `code` is 0, or too large a one.
    #[error("cannot {action}: {message}")]
    Request { action: String, code: u16, message: String },

    #[error("{object} failed: {why}")]
    ObjectFailed { object: Box<ObjectRef>, why: String },

    #[error("{event} hook {object} failed: {why}")]
    HookFailed { event: HookEvent, object: Box<ObjectRef>, why: String },

    #[error(
        "the hook {object} cannot replace the object of that name, since {why}\nDelete that object, or rename the hook."
    )]
    HookInTheWay { object: Box<ObjectRef>, why: String },

    #[error("timed out after {after:?} waiting for {object}: {why}")]
    TimedOut { object: Box<ObjectRef>, after: Duration, why: String },

    #[error("state ConfigMap {name}: {problem}")]
    State { name: String, problem: String },

    #[error("{0}")]
    HelmReleaseInUse(String),

    #[error("Helm's record in {record} cannot be read: {problem}")]
    HelmRecord { record: Box<ObjectRef>, problem: String },

    #[error("internal error: {0}")]
    Internal(String),

    /// Independent changes went on after the first failure, and failed too.
    #[error("{first}\n{}", describe_rest(rest))]
    Several { first: Box<Error>, rest: Vec<Error> },
}

fn describe_rest(rest: &[Error]) -> String {
    const SHOWN: usize = 9;
    let mut lines: Vec<String> = rest.iter().take(SHOWN).map(Error::to_string).collect();
    if rest.len() > SHOWN {
        lines.push(format!("and {} more", rest.len() - SHOWN));
    }
    lines.join("\n")
}

impl Error {
    pub fn reason(&self) -> Reason {
        match self {
            Self::InvalidOption { .. } | Self::InvalidManagedBy(_) => Reason::InvalidOption,
            Self::InvalidManifest { .. } => Reason::InvalidManifest,
            Self::InvalidConfig(_) | Self::OrderCycle(_) => Reason::InvalidDeployConfig,
            Self::InvalidHealthCheck { .. } => Reason::InvalidSpec,
            Self::EmptyRender => Reason::EmptyRender,
            Self::UnknownKind { .. } => Reason::UnknownKind,
            Self::Owned { .. } | Self::HookInTheWay { .. } => Reason::OwnershipConflict,
            Self::CrdInUse { .. } | Self::StoredVersionDropped { .. } => Reason::UnsafeCRDChange,
            Self::Irreplaceable { .. } => Reason::ObjectRefused,
            Self::TooManyObjects { .. } => Reason::TooManyObjects,
            Self::Request { code: Refusal::TOO_LARGE, .. } => Reason::ReplyTooLarge,
            Self::Request { code: 401, .. } => Reason::Unauthorized,
            Self::Request { code: 403, .. } => Reason::Forbidden,
            Self::Request { code: 500.., message, .. } if Complaint::WebhookDown.is_in(message) => {
                Reason::WebhookFailed
            }
            Self::Request { code: 0 | 429 | 500.., .. } => Reason::ClusterUnavailable,
            Self::Request { .. } => Reason::ObjectRefused,
            Self::ObjectFailed { .. } => Reason::ObjectFailed,
            Self::HookFailed { event: HookEvent::Test, .. } => Reason::TestFailed,
            Self::HookFailed { .. } => Reason::HookFailed,
            Self::TimedOut { .. } => Reason::WaitTimedOut,
            Self::State { .. } | Self::HelmRecord { .. } => Reason::InvalidState,
            Self::HelmReleaseInUse(_) => Reason::HelmReleaseInUse,
            Self::Internal(_) => Reason::InternalError,
            Self::Several { first, .. } => first.reason(),
        }
    }

    /// The HTTP status with which the API server refused: 401 calls for a new token, 403 for more rights.
    pub fn status_code(&self) -> Option<u16> {
        match self {
            Self::Request { code, .. } if *code >= 100 => Some(*code),
            Self::Several { first, .. } => first.status_code(),
            _ => None,
        }
    }

    /// The kinds that the cluster does not serve, sorted; empty if anything else went wrong too.
    pub fn unserved_kinds(&self) -> Vec<GroupKind> {
        let errors = match self {
            Self::Several { first, rest } => std::iter::once(&**first).chain(rest).collect(),
            only => vec![only],
        };
        let kinds = errors.into_iter().map(|error| match error {
            Self::UnknownKind { object, .. } => Some(object.group_kind()),
            _ => None,
        });
        kinds.collect::<Option<BTreeSet<_>>>().into_iter().flatten().collect()
    }

    pub(crate) fn manifest(object: impl ToString, problem: impl Into<String>) -> Self {
        Self::InvalidManifest { object: object.to_string(), problem: problem.into() }
    }

    pub(crate) fn from_all(mut errors: Vec<Error>) -> Option<Self> {
        if errors.len() < 2 {
            return errors.pop();
        }
        let first = Box::new(errors.remove(0));
        Some(Self::Several { first, rest: errors })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.reason(), error)
    }
}
