//! What a run tells its caller.

use std::fmt;

use crate::{Footprint, ObjectRef};

/// The most bytes in a log. A longer one loses lines from its middle.
pub const LOG_LIMIT: usize = 32 * 1024;

/// How a run is going. After a failure it holds the run's log, and what the run had changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    pub log: String,
    /// One line, such as `waiting for Deployment team/web: 0 of 2 replicas are ready`, while the run waits.
    pub waiting: Option<String>,
    /// The ends of the logs of Pods that a wait failed on. They are for the run's output, and not for a status.
    pub pod_logs: String,
    /// What the run has done so far, as in [`Outcome`]. These only grow, in place: borrow to read them.
    pub created: Vec<ObjectRef>,
    pub updated: Vec<ObjectRef>,
    pub deleted: Vec<ObjectRef>,
    pub orphaned: Vec<Orphan>,
    pub kept: Vec<ObjectRef>,
}

impl Progress {
    pub(crate) fn append(&mut self, lines: &str) {
        self.log.push_str(lines);
        if !self.log.ends_with('\n') {
            self.log.push('\n');
        }
        if self.log.len() > LOG_LIMIT {
            let head = self.log.floor_char_boundary(LOG_LIMIT / 4);
            let head = self.log[..head].rfind('\n').map_or(head, |end| end + 1);
            let tail = self.log.ceil_char_boundary(self.log.len() - LOG_LIMIT / 2);
            let tail = self.log[tail..].find('\n').map_or(tail, |end| tail + end + 1);
            self.log.replace_range(head..tail, "[lines left out]\n");
        }
    }
}

/// What a successful run did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    pub created: Vec<ObjectRef>,
    /// Replaced objects too. A write that the server found to change nothing is left out.
    pub updated: Vec<ObjectRef>,
    pub deleted: Vec<ObjectRef>,
    pub orphaned: Vec<Orphan>,
    /// What a rollback did not undo: objects that it released instead of pruning them, and those, such as a CRD with
    /// a new stored version, that it left as the bad version made them.
    pub kept: Vec<ObjectRef>,
    /// Drift that began, and was undone, while the run was waiting.
    pub repaired: Vec<Drift>,
    /// Fields that were added by hand before that was drift. They stay until their object's manifest changes.
    pub tolerated: Vec<Drift>,
    /// The workloads whose Pods are from before a change to a ConfigMap or Secret that they read.
    pub stale: Vec<ObjectRef>,
    /// Dropped unknown fields, the API server's own warnings, and the like: at most 50, each a line.
    pub warnings: Vec<String>,
    pub log: String,
    pub footprint: Footprint,
}

impl Outcome {
    /// Whether any deployed object changed.
    pub fn changed_anything(&self) -> bool {
        !(self.created.is_empty() && self.updated.is_empty() && self.deleted.is_empty() && self.orphaned.is_empty())
    }
}

/// An object that stays in the cluster instead of being deleted, and is no longer the App's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Orphan {
    pub object: ObjectRef,
    /// A clause such as `it holds PersistentVolumeClaim team/data`.
    pub reason: String,
}

impl fmt::Display for Orphan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.object, self.reason)
    }
}

/// What a deletion would do with one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlannedRemoval {
    Delete(ObjectRef),
    Orphan(Orphan),
}

/// Something that another writer did to a deployed object. It holds no values.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drift {
    pub object: ObjectRef,
    pub deleted: bool,
    /// Paths such as `spec.template.spec.containers[name=web].image`. Empty if the object was deleted.
    pub fields: Vec<String>,
    /// The field managers that now own those fields. Kubernetes does not record who removes a field or an object.
    pub managers: Vec<String>,
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 5;
        if self.deleted {
            return write!(f, "{} was deleted", self.object);
        }
        write!(f, "{}: {}", self.object, self.fields[..self.fields.len().min(SHOWN)].join(", "))?;
        if self.fields.len() > SHOWN {
            write!(f, " and {} more", self.fields.len() - SHOWN)?;
        }
        match self.managers.as_slice() {
            [] => write!(f, " changed"),
            managers => write!(f, " changed by {}", managers.join(", ")),
        }
    }
}

/// Makes one line of at most `limit` bytes out of text from elsewhere.
pub(crate) fn one_line(text: &str, limit: usize) -> String {
    let mut line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    line.retain(|c| !c.is_control());
    if line.len() > limit {
        line.truncate(line.floor_char_boundary(limit.saturating_sub(3)));
        line.push_str("...");
    }
    line
}
