//! From a commit's tree to files. A link becomes a copy of what it points at inside the repository.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::config::{self, Section};
use super::lfs::Pointer;
use super::object::{Entry, Id, Kind, Objects};
use super::usage::Usage;
use crate::error::{Cause, one_line};
use crate::path::{clean_path, prefix_of};
use crate::tree::File;

const MAX_LINKS_IN_A_ROW: usize = 8;
const MAX_TARGET_BYTES: usize = 1024;
const MAX_DEPTH: usize = 100;
const MAX_CONFIG_BYTES: usize = 1 << 20;
/// About what an entry of a directory takes once it is parsed.
const BYTES_PER_ENTRY: usize = 64;

#[derive(Default)]
pub(super) struct Found {
    /// LFS pointers are among them.
    pub(super) files: Vec<(String, File)>,
    pub(super) pointers: Vec<(String, Pointer)>,
    pub(super) lfs_url: Option<String>,
    pub(super) submodules: Vec<Submodule>,
}

pub(super) struct Submodule {
    pub(super) path: String,
    pub(super) url: String,
    pub(super) commit: Id,
}

/// Puts `directory` before each path, and takes only what is then in or on the way to `sub_path`.
pub(super) fn walk(
    objects: &Objects,
    root: Id,
    directory: &str,
    sub_path: &str,
    usage: &Usage,
) -> Result<Found, Cause> {
    let (listings, lfs_in, modules, open, found) = Default::default();
    let mut walk = Walk { objects, usage, kept: prefix_of(sub_path), listings, lfs_in, modules, open, found };
    let lfs = config::parse(walk.config_file(root, ".lfsconfig")?).remove(&("lfs".to_owned(), String::new()));
    walk.found.lfs_url = lfs.and_then(|mut section| section.remove("url"));
    for ((kind, _), section) in config::parse(walk.config_file(root, ".gitmodules")?) {
        let path = section.get("path").and_then(|path| clean_path(path)).filter(|_| kind == "submodule");
        walk.modules.extend(path.map(|path| (path, section)));
    }
    walk.directory(&[(b"", root)], directory)?;
    Ok(walk.found)
}

type Listing<'a> = Rc<BTreeMap<&'a [u8], Entry>>;
/// A directory's real place: each directory from the root down to it, with its name.
type Place<'a> = [(&'a [u8], Id)];

struct Walk<'a> {
    objects: &'a Objects,
    usage: &'a Usage,
    kept: String,
    listings: HashMap<Id, Listing<'a>>,
    lfs_in: HashMap<Id, bool>,
    modules: HashMap<String, Section>,
    /// The directories being walked, which a link must not enter again.
    open: Vec<Id>,
    found: Found,
}

impl<'a> Walk<'a> {
    fn directory(&mut self, place: &Place<'a>, path: &str) -> Result<(), Cause> {
        let Some(&(_, id)) = place.last().filter(|(_, id)| !self.open.contains(id)) else { return Ok(()) };
        if self.open.len() == MAX_DEPTH {
            return Err(Cause::Malformed(format!("directories are nested more than {MAX_DEPTH} deep")));
        }
        self.open.push(id);
        for (&name, &entry) in self.listing(id)?.iter() {
            let path = format!("{}{}", prefix_of(path), String::from_utf8_lossy(name));
            if !path.starts_with(&self.kept) && !self.kept.starts_with(&prefix_of(&path)) {
                continue;
            }
            self.usage.entries.charge(1)?;
            if str::from_utf8(name).is_err() || name.contains(&b'/') || clean_path(&path).as_ref() != Some(&path) {
                return Err(Cause::Malformed(format!("{:?} is not a valid path", one_line(&path))));
            }
            self.entry(place, name, entry, path)?;
        }
        self.open.pop();
        Ok(())
    }

    fn entry(&mut self, parent: &Place<'a>, name: &'a [u8], entry: Entry, path: String) -> Result<(), Cause> {
        match entry {
            Entry::Directory(id) => self.directory(&[parent, &[(name, id)]].concat(), &path),
            Entry::File(id) => self.file(parent, id, path),
            Entry::Submodule(commit) => self.submodule(parent, name, commit, path),
            Entry::Link(_) => match self.follow(parent, name)? {
                Some((place, None)) => self.directory(&place, &path),
                Some((place, Some((name, entry)))) => self.entry(&place, name, entry, path),
                None => Err(Cause::Malformed(format!("link {:?} leads to nothing in its repository", one_line(&path)))),
            },
        }
    }

    fn file(&mut self, parent: &Place<'a>, id: Id, path: String) -> Result<(), Cause> {
        let content = self.objects.data(id, Kind::Blob)?;
        self.usage.file_bytes.charge(content.len())?;
        if let Some(pointer) = Pointer::parse(content)
            && self.uses_lfs(parent)?
        {
            self.found.pointers.push((path.clone(), pointer));
        }
        self.found.files.push((path, File::new(content.clone())));
        Ok(())
    }

    fn submodule(&mut self, parent: &Place<'a>, name: &[u8], commit: Id, path: String) -> Result<(), Cause> {
        let names: Vec<_> = parent.iter().skip(1).map(|(name, _)| *name).chain([name]).collect();
        let section = self.modules.get(&*String::from_utf8_lossy(&names.join(&b'/')));
        let setting = |key: &str| section.and_then(|section| section.get(key));
        if setting("update").is_none_or(|update| update != "none") {
            let missing = || Cause::Malformed(format!(".gitmodules has no url for submodule {:?}", one_line(&path)));
            let url = setting("url").ok_or_else(missing)?.clone();
            self.usage.file_bytes.charge(url.len())?;
            self.found.submodules.push(Submodule { url, path, commit });
        }
        Ok(())
    }

    /// Where the link `name` leads: a directory, or a file or submodule in one.
    fn follow(&mut self, parent: &Place<'a>, name: &'a [u8]) -> Result<Option<Destination<'a>>, Cause> {
        let (mut place, mut ahead, mut links) = (parent.to_vec(), vec![name], 0);
        while let Some((part, &(_, directory))) = ahead.pop().zip(place.last()) {
            match (part, self.listing(directory)?.get(part).copied()) {
                (b"" | b".", _) => {}
                (b"..", _) if place.len() > 1 => drop(place.pop()),
                (_, Some(Entry::Directory(id))) => place.push((part, id)),
                (_, Some(Entry::Link(id))) => {
                    let target = self.objects.data(id, Kind::Blob)?;
                    links += 1;
                    if links > MAX_LINKS_IN_A_ROW || target.len() > MAX_TARGET_BYTES || target.starts_with(b"/") {
                        return Ok(None);
                    }
                    ahead.extend(target.rsplit(|byte| *byte == b'/'));
                }
                (_, Some(entry)) if ahead.is_empty() => return Ok(Some((place, Some((part, entry))))),
                _ => return Ok(None),
            }
        }
        Ok(Some((place, None)))
    }

    /// The patterns are not matched: where LFS is in use, a file that is a pointer is taken as one.
    fn uses_lfs(&mut self, place: &Place<'a>) -> Result<bool, Cause> {
        for &(_, directory) in place {
            if !self.lfs_in.contains_key(&directory) {
                let attributes = self.config_file(directory, ".gitattributes")?;
                self.usage.file_bytes.charge(attributes.len())?;
                self.lfs_in.insert(directory, String::from_utf8_lossy(attributes).contains("filter=lfs"));
            }
        }
        Ok(place.iter().any(|(_, directory)| self.lfs_in.get(directory) == Some(&true)))
    }

    /// Empty if there is none.
    fn config_file(&mut self, directory: Id, name: &'static str) -> Result<&'a [u8], Cause> {
        let Some(&Entry::File(id)) = self.listing(directory)?.get(name.as_bytes()) else { return Ok(&[]) };
        let content = self.objects.data(id, Kind::Blob)?;
        if content.len() > MAX_CONFIG_BYTES {
            return Err(Cause::TooLarge { what: name, limit: MAX_CONFIG_BYTES as u64 });
        }
        Ok(content)
    }

    fn listing(&mut self, directory: Id) -> Result<Listing<'a>, Cause> {
        if let Some(listing) = self.listings.get(&directory) {
            return Ok(listing.clone());
        }
        let entries =
            self.objects.entries(directory)?.map(|entry| self.usage.inflated.charge(BYTES_PER_ENTRY).and(entry));
        let listing: Listing<'a> = Rc::new(entries.collect::<Result<_, _>>()?);
        self.listings.insert(directory, listing.clone());
        Ok(listing)
    }
}

type Destination<'a> = (Vec<(&'a [u8], Id)>, Option<(&'a [u8], Entry)>);
