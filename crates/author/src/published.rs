//! Which files of a folder are published. Rendering reads the same ones, so that it shows what an install will get.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{Match, WalkBuilder};

use crate::files::{Allowance, Files};
use crate::{Author, Error, Result, lock, private_key};

const IGNORE_FILE: &str = ".davitignore";
const BACKUP_ENDINGS: [&str; 12] =
    ["~", ".bak", ".backup", ".bkp", ".old", ".orig", ".rej", ".save", ".swn", ".swo", ".swp", ".tmp"];

#[derive(Clone, Default)]
pub(crate) struct Published {
    pub(crate) files: Files,
    /// Those that hold a private key, and that the ignore file does not let through.
    pub(crate) keys: Vec<PathBuf>,
}

/// A folder that is yet to be read.
struct Level {
    path: PathBuf,
    /// From the top, with its closing `/`.
    prefix: String,
    /// Whether it is left out, and read only for what the ignore file takes back.
    is_left_out: bool,
    /// Whether git looks into it.
    is_in_git: bool,
    /// The ignore files above it, the nearest last.
    rules: Vec<Gitignore>,
}

impl Author {
    /// Reads `root/name`, and names what it leaves out. A link is refused: it could publish a file from outside.
    pub(crate) fn read_published(&self, root: &Path, name: &str) -> Result<Published> {
        let shown_top = root.join(name);
        let top = shown_top.canonicalize().map_err(Error::io("read", &shown_top))?;
        let seen_by_git = seen_by_git(&top);
        let (mut published, mut allowance, mut left_out) = (Published::default(), Allowance::new(), Vec::new());
        let rules = read_rules(root, top.parent().unwrap_or(&top))?.into_iter().collect();
        let mut pending = vec![Level { path: top, prefix: String::new(), is_left_out: false, is_in_git: true, rules }];
        while let Some(mut level) = pending.pop() {
            level.rules.extend(read_rules(&level.path, &level.path)?);
            let may_take_back = level.rules.iter().any(|rules| rules.num_whitelists() > 0);
            let folder = shown_top.join(&level.prefix);
            for entry in std::fs::read_dir(&level.path).map_err(Error::io("read", &folder))? {
                let entry = entry.map_err(Error::io("read", &folder))?;
                let (path, shown, name) = (entry.path(), folder.join(entry.file_name()), entry.file_name());
                if name == ".git" || name == IGNORE_FILE {
                    continue;
                }
                let kind = entry.file_type().map_err(Error::io("read", &shown))?;
                let inner = format!("{}{}", level.prefix, name.to_string_lossy());
                let mut rules = level.rules.iter().rev().map(|rules| rules.matched(&path, kind.is_dir()));
                let rule = rules.find(|rule| !rule.is_none()).unwrap_or(Match::None);
                let is_in_git = seen_by_git.contains(&path);
                let why_not = match rule {
                    // An install needs the lock, and a push writes it.
                    _ if Path::new(lock::PATH).starts_with(&inner) => None,
                    Match::Whitelist(_) => None,
                    Match::Ignore(_) => Some("listed in .davitignore"),
                    Match::None if level.is_left_out => Some("in a folder that is left out"),
                    Match::None if level.is_in_git && !is_in_git => Some("ignored by git"),
                    Match::None => by_name(&name.to_string_lossy()),
                };
                if let Some(why) = why_not.filter(|_| !level.is_left_out) {
                    left_out.push(format!(
                        "Left out {}{}: {why}",
                        shown.display(),
                        if kind.is_dir() { "/" } else { "" }
                    ));
                }
                let refuse = |why: &str| Err(Error::new(format!("{} {why}", shown.display())));
                match why_not {
                    None if name.to_str().is_none() => return refuse("has a name that is not UTF-8"),
                    _ if kind.is_dir() && (why_not.is_none() || may_take_back) => {
                        let (prefix, is_left_out, rules) = (inner + "/", why_not.is_some(), level.rules.clone());
                        pending.push(Level { path, prefix, is_left_out, is_in_git, rules });
                    }
                    Some(_) => {}
                    None if kind.is_file() => {
                        let content = allowance.read_file(&shown)?;
                        if !rule.is_whitelist() && private_key::is_in(&content)? {
                            published.keys.push(shown);
                        }
                        published.files.insert(inner, content);
                    }
                    None => return refuse("is a link or a device, which a package cannot hold; copy the file instead"),
                }
            }
        }
        left_out.sort();
        left_out.into_iter().for_each(|line| self.done(line));
        published.keys.sort();
        Ok(published)
    }
}

/// Fails if there are any.
pub(crate) fn refuse_keys(keys: &[PathBuf]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let files: Vec<_> = keys.iter().map(|path| path.display().to_string()).collect();
    Err(Error::new(format!(
        "there is a private key in {}; move it away, or list it in {IGNORE_FILE}: as it is to leave it out, \
         or after a ! to publish it",
        files.join(", ")
    )))
}

/// Why a file or folder of this name is left out, if it is.
pub(crate) fn by_name(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let is_backup = BACKUP_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || name.contains(".bak.")
        || name.starts_with('#') && name.ends_with('#');
    if name.starts_with('.') { Some("hidden") } else { is_backup.then_some("a backup") }
}

/// All below `top` that git would not ignore. Outside a repository, `.gitignore` files count all the same.
pub(crate) fn seen_by_git(top: &Path) -> HashSet<PathBuf> {
    let in_repository = top.ancestors().any(|folder| folder.join(".git").exists());
    let mut walk = WalkBuilder::new(top);
    walk.hidden(false).ignore(false).require_git(in_repository).filter_entry(|entry| entry.file_name() != ".git");
    // git passes over a bad pattern too, and what cannot be read is reported when it is read.
    walk.build().flatten().map(ignore::DirEntry::into_path).collect()
}

/// The ignore file in `folder`, if there is one, for paths that start with `base`.
fn read_rules(folder: &Path, base: &Path) -> Result<Option<Gitignore>> {
    let (file, mut builder) = (folder.join(IGNORE_FILE), GitignoreBuilder::new(base));
    if !file.exists() {
        return Ok(None);
    }
    let text = crate::files::read(&file)?;
    let text = str::from_utf8(&text).map_err(|_| Error::new("it is not UTF-8").within(file.display()))?;
    for (index, line) in davit_yaml::without_bom(text).lines().enumerate() {
        builder
            .add_line(None, line)
            .map_err(|error| Error::new(error).within(format!("{}:{}", file.display(), index + 1)))?;
    }
    builder.build().map(Some).map_err(|error| Error::new(error).within(file.display()))
}
