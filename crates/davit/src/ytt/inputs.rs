//! Reading the files that the flags name.

use std::io::Read;
use std::path::{Path, PathBuf};

use davit_ytt::File;

use super::{Args, Error};

pub(super) struct Reader<'a> {
    args: &'a Args,
    /// What may still be read, so that `-f /dev/zero` ends.
    bytes_left: usize,
    stdin_is_used: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(args: &'a Args, max_bytes: usize) -> Self {
        Self { args, bytes_left: max_bytes, stdin_is_used: false }
    }

    /// The files of one `-f`, in ytt's order.
    pub(super) fn files(&mut self, argument: &str) -> Result<Vec<File>, Error> {
        let (name, path) = argument.split_once('=').map_or((None, argument), |(name, path)| (Some(name), path));
        if path == "-" || is_url(argument) {
            return Ok(vec![File::new(
                name.unwrap_or("stdin.yml"),
                self.content(if path == "-" { path } else { argument })?,
            )]);
        }
        let metadata = std::fs::symlink_metadata(path).map_err(Error::io("checking file", path))?;
        let path = Path::new(path);
        if metadata.is_symlink() {
            self.check_link(path)?;
        }
        if !metadata.is_dir() && !path.is_dir() {
            let base = path.file_name().unwrap_or_default().to_string_lossy();
            return Ok(vec![File::new(name.unwrap_or(&base), self.read(path)?)]);
        }
        if name.is_some() {
            return Err(Error::Usage(format!("'{argument}': a directory cannot be given another name")));
        }
        let mut files = self.directory(path)?;
        davit_ytt::sort_directory(&mut files);
        Ok(files)
    }

    fn directory(&mut self, root: &Path) -> Result<Vec<File>, Error> {
        let (mut files, mut pending) = (Vec::new(), vec![(root.to_owned(), String::new())]);
        while let Some((directory, prefix)) = pending.pop() {
            for entry in std::fs::read_dir(&directory).map_err(Error::io("listing", &directory))? {
                let entry = entry.map_err(Error::io("listing", &directory))?;
                let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().to_string_lossy()));
                let file_type = entry.file_type().map_err(Error::io("checking file", &path))?;
                if file_type.is_dir() {
                    pending.push((path, name + "/"));
                    continue;
                }
                if file_type.is_symlink() {
                    self.check_link(&path)?;
                } else if !file_type.is_file() {
                    return Err(Error::Usage(format!("expected '{}' to be a regular file", path.display())));
                }
                files.push(File::new(name, self.read(&path)?));
            }
        }
        Ok(files)
    }

    fn check_link(&self, path: &Path) -> Result<(), Error> {
        // A shell's `<(...)` is a link to a pipe, which has no path.
        let is_pipe = || std::fs::read_link(path).is_ok_and(|target| target.to_string_lossy().starts_with("pipe:["));
        if self.args.dangerous_allow_all_symlink_destinations || is_pipe() {
            return Ok(());
        }
        let target = path.canonicalize().map_err(Error::io("following the link", path))?;
        let is_allowed = |allowed: &PathBuf| allowed.canonicalize().is_ok_and(|allowed| target.starts_with(allowed));
        if self.args.allow_symlink_destination.iter().any(is_allowed) {
            return Ok(());
        }
        let (path, target) = (path.display(), target.display());
        Err(Error::Usage(format!("'{path}' is a link to '{target}'; allow that with --allow-symlink-destination")))
    }

    /// The content of one file, or of standard input for `-`.
    pub(super) fn content(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        if is_url(path) {
            return Err(Error::Usage("URLs are not fetched: download the file, or pipe it in and name it '-'".into()));
        }
        if path != "-" {
            return self.read(Path::new(path));
        }
        if std::mem::replace(&mut self.stdin_is_used, true) {
            return Err(Error::Usage("standard input can be read only once".into()));
        }
        self.drain(std::io::stdin(), 0, Path::new("standard input"))
    }

    fn read(&mut self, path: &Path) -> Result<Vec<u8>, Error> {
        let file = std::fs::File::open(path).map_err(Error::io("reading", path))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len() as usize);
        self.drain(file, size, path)
    }

    fn drain(&mut self, source: impl Read, size: usize, path: &Path) -> Result<Vec<u8>, Error> {
        let too_large = || Error::Usage(format!("reading '{}' exceeded the memory limit", path.display()));
        if size > self.bytes_left {
            return Err(too_large());
        }
        let mut content = Vec::with_capacity(size + 1);
        source
            .take((self.bytes_left as u64).saturating_add(1))
            .read_to_end(&mut content)
            .map_err(Error::io("reading", path))?;
        self.bytes_left = self.bytes_left.checked_sub(content.len()).ok_or_else(too_large)?;
        Ok(content)
    }
}

fn is_url(path: &str) -> bool {
    path.starts_with("http://") || path.starts_with("https://")
}
