//! Git's objects. Each is named by its hash, so a commit's name vouches for every file.

use std::collections::HashMap;
use std::fmt;

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use bytes::Bytes;

use crate::error::{Cause, one_line};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id(pub(super) [u8; 20]);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Commit,
    Tree,
    Blob,
    Tag,
}

pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) data: Bytes,
}

pub(super) struct Objects(pub(super) HashMap<Id, Object>);

pub(super) struct CommitInfo {
    pub(super) tree: Id,
    pub(super) title: String,
}

#[derive(Clone, Copy)]
pub(super) enum Entry {
    Directory(Id),
    File(Id),
    Link(Id),
    Submodule(Id),
}

type Named<'a> = (&'a [u8], Entry);

impl Id {
    pub(super) fn parse(hex: &str) -> Option<Self> {
        hex::decode(hex).ok()?.try_into().ok().map(Self)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Object {
    pub(super) fn id(&self) -> Id {
        let kind = match self.kind {
            Kind::Commit => "commit",
            Kind::Tree => "tree",
            Kind::Blob => "blob",
            Kind::Tag => "tag",
        };
        let mut hasher = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        hasher.update(format!("{kind} {}\0", self.data.len()).as_bytes());
        hasher.update(&self.data);
        let mut id = [0; 20];
        id.copy_from_slice(hasher.finish().as_ref());
        Id(id)
    }

    /// A commit starts with its tree, and a tag with what it points at.
    fn first_header(&self) -> Option<Id> {
        Id::parse(str::from_utf8(self.data.split(|byte| b" \n".contains(byte)).nth(1)?).ok()?)
    }
}

impl Objects {
    pub(super) fn data(&self, id: Id, kind: Kind) -> Result<&Bytes, Cause> {
        self.0.get(&id).filter(|object| object.kind == kind).map(|object| &object.data).ok_or_else(|| broken(id))
    }

    /// The commit whose name starts with `prefix`, or that a tag object of that name points at.
    pub(super) fn commit(&self, prefix: &str) -> Result<(Id, CommitInfo), Cause> {
        let named = self.0.iter().filter(|(_, object)| matches!(object.kind, Kind::Commit | Kind::Tag));
        let mut named = named.map(|(id, _)| *id).filter(|id| id.to_string().starts_with(prefix));
        let mut id = named.next().ok_or_else(|| {
            Cause::NotFound(format!(
                "commit {prefix} not found; if depth is set, the commit may be older than it reaches"
            ))
        })?;
        if named.next().is_some() {
            return Err(Cause::Invalid(format!("several commits start with {prefix}")));
        }
        loop {
            let object = self.0.get(&id).filter(|object| matches!(object.kind, Kind::Commit | Kind::Tag));
            let (object, first) = object.and_then(|it| Some((it, it.first_header()?))).ok_or_else(|| broken(id))?;
            if object.kind == Kind::Commit {
                let mut message = object.data.split(|byte| *byte == b'\n').skip_while(|line| !line.is_empty());
                let title = one_line(&String::from_utf8_lossy(message.nth(1).unwrap_or_default()));
                return Ok((id, CommitInfo { tree: first, title }));
            }
            id = first;
        }
    }

    pub(super) fn entries(&self, tree: Id) -> Result<impl Iterator<Item = Result<Named<'_>, Cause>>, Cause> {
        let mut rest = &self.data(tree, Kind::Tree)?[..];
        Ok(std::iter::from_fn(move || {
            (!rest.is_empty()).then(|| {
                let (entry, after) = tree_entry(std::mem::take(&mut rest)).ok_or_else(|| broken(tree))?;
                rest = after;
                Ok(entry)
            })
        }))
    }
}

/// Reads `<mode in octal> <name>\0<id>`.
fn tree_entry(data: &[u8]) -> Option<(Named<'_>, &[u8])> {
    let (head, rest) = data.split_at(data.iter().position(|byte| *byte == 0)?);
    let (mode, name) = head.split_at(head.iter().position(|byte| *byte == b' ')?);
    let (id, rest) = rest[1..].split_first_chunk()?;
    let entry = match u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()? & 0o170000 {
        0o040000 => Entry::Directory,
        0o100000 => Entry::File,
        0o120000 => Entry::Link,
        0o160000 => Entry::Submodule,
        _ => return None,
    };
    Some(((&name[1..], entry(Id(*id))), rest))
}

fn broken(id: Id) -> Cause {
    Cause::Malformed(format!("git object {id} is missing or corrupt"))
}
