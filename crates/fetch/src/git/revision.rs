//! From `ref` or `refSelection` to a commit.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use davit_api::{GitSource, VersionSelection};

use super::object::Id;
use super::protocol::{Ref, Server};
use crate::error::{Cause, one_line};
use crate::tags;

const HEADS: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";
const MAX_NAME_BYTES: usize = 1024;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Revision {
    Commit(Id),
    /// A branch, tag or full ref name, or else the start of a commit's name.
    Name(String),
    HighestTag(Selection),
}

#[derive(Clone, PartialEq)]
pub(super) struct Selection(VersionSelection);

impl Eq for Selection {}

impl Hash for Selection {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.constraints.hash(state);
    }
}

pub(super) struct Target {
    /// Its name in hex, or the start of that.
    pub(super) commit: String,
    pub(super) wants: Vec<Id>,
    /// Whether the commit has to be looked for in the history of `wants`.
    pub(super) is_search: bool,
    pub(super) tag: Option<String>,
}

impl Revision {
    pub(super) fn of(source: &GitSource) -> Result<Self, Cause> {
        let name = source.reference.trim();
        if name.is_empty() {
            let selection = source.ref_selection.as_ref().and_then(|selection| selection.semver.as_ref());
            let selection = selection.ok_or_else(|| Cause::Invalid("ref or refSelection.semver is needed".into()))?;
            tags::check(selection)?;
            return Ok(Self::HighestTag(Selection(selection.clone())));
        }
        if name.len() > MAX_NAME_BYTES || name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c)) {
            return Err(Cause::Invalid(format!("ref {:?} is not a branch, tag or commit", one_line(name))));
        }
        Ok(Id::parse(name).map_or_else(|| Self::Name(name.to_owned()), Self::Commit))
    }

    pub(super) async fn resolve(&self, server: &mut Server<'_>) -> Result<Target, Cause> {
        match self {
            Self::Commit(id) if server.serves_any_commit() => Ok(Target::at("", Ref { id: *id, peeled: *id })),
            Self::Commit(id) => search(server, id.to_string()).await,
            Self::Name(name) => by_name(server, name).await,
            Self::HighestTag(Selection(selection)) => {
                let refs = server.refs(&[TAGS]).await?;
                let tags = refs.iter().filter_map(|entry| Some((entry.0.strip_prefix(TAGS)?, entry)));
                let (name, found) = tags::highest(selection, tags.collect())?;
                Ok(Target::at(name, *found))
            }
        }
    }
}

impl Target {
    fn at(name: &str, found: Ref) -> Self {
        let tag = name.strip_prefix(TAGS).map(str::to_owned);
        Self { commit: found.peeled.to_string(), wants: vec![found.id], is_search: false, tag }
    }
}

async fn by_name(server: &mut Server<'_>, name: &str) -> Result<Target, Cause> {
    let tracking = ["origin/", "remotes/origin/", "refs/remotes/origin/"].iter().find_map(|it| name.strip_prefix(it));
    let candidates = match tracking {
        _ if tracking.unwrap_or(name) == "HEAD" => vec!["HEAD".to_owned()],
        Some(branch) => vec![format!("{HEADS}{branch}"), format!("{TAGS}{branch}")],
        None if name.starts_with("refs/") => vec![name.to_owned()],
        // In the order of `git rev-parse`.
        None => ["refs/", TAGS, HEADS].map(|prefix| format!("{prefix}{name}")).into(),
    };
    let refs = server.refs(&candidates).await?;
    match candidates.iter().find_map(|candidate| refs.get_key_value(candidate)) {
        Some((name, found)) => Ok(Target::at(name, *found)),
        None if (7..40).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            search(server, name.to_lowercase()).await
        }
        None => Err(Cause::NotFound(format!("ref {:?} not found", one_line(name)))),
    }
}

/// For a commit that cannot be asked for by name: it is abbreviated, or the server forbids that.
async fn search(server: &mut Server<'_>, commit: String) -> Result<Target, Cause> {
    let refs = server.refs(&[HEADS, TAGS]).await?;
    if let Some(tip) = refs.values().find(|it| it.peeled.to_string().starts_with(&commit)) {
        return Ok(Target { commit, ..Target::at("", *tip) });
    }
    let wants = Vec::from_iter(BTreeSet::from_iter(refs.values().map(|it| it.id)));
    if wants.is_empty() {
        return Err(Cause::NotFound("the repository is empty".into()));
    }
    Ok(Target { commit, wants, is_search: true, tag: None })
}
