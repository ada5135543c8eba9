//! Reading and writing the user's files, within the limits that the controller puts on a package.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::Path;

use bytes::Bytes;
use davit_fetch::{File, Tree, TreeBuilder};

use crate::{Error, Result};

/// By path from the top, with `/` between its parts.
pub(crate) type Files = BTreeMap<String, Bytes>;

pub(crate) const STDIN: &str = "-";

/// Counts what is read, so that a wrong folder or an endless file is refused early.
pub(crate) struct Allowance {
    limits: davit_fetch::Settings,
    bytes: u64,
    files: usize,
}

impl Allowance {
    pub(crate) fn new() -> Self {
        Self { limits: davit_fetch::Settings::default(), bytes: 0, files: 0 }
    }

    pub(crate) fn read(&mut self, source: impl Read, path: &Path) -> Result<Bytes> {
        let (max_bytes, max_files, mut content) = (self.limits.max_unpacked_bytes, self.limits.max_files, Vec::new());
        source.take(max_bytes - self.bytes + 1).read_to_end(&mut content).map_err(Error::io("read", path))?;
        (self.bytes, self.files) = (self.bytes + content.len() as u64, self.files + 1);
        if self.bytes > max_bytes || self.files > max_files {
            let limit = format!("{} MiB and {max_files} files", max_bytes >> 20);
            return Err(Error::new(format!("{}: the input exceeds the limit of {limit}", path.display())));
        }
        Ok(content.into())
    }

    pub(crate) fn read_file(&mut self, path: &Path) -> Result<Bytes> {
        self.read(std::fs::File::open(path).map_err(Error::io("read", path))?, path)
    }
}

/// A file, or standard input for `-`.
pub(crate) fn read(path: &Path) -> Result<Bytes> {
    if path == Path::new(STDIN) {
        return Allowance::new().read(std::io::stdin(), Path::new("standard input"));
    }
    Allowance::new().read_file(path)
}

/// Everything below `root` but `.git`. A link is refused: it could publish a file from outside.
pub(crate) fn read_folder(root: &Path) -> Result<Files> {
    let (mut files, mut allowance) = (Files::new(), Allowance::new());
    let mut pending = vec![(root.to_owned(), String::new())];
    while let Some((directory, prefix)) = pending.pop() {
        for entry in std::fs::read_dir(&directory).map_err(Error::io("read", &directory))? {
            let entry = entry.map_err(Error::io("read", &directory))?;
            let path = entry.path();
            let refuse = |why: &str| Error::new(format!("{} {why}", path.display()));
            let name = entry.file_name().into_string().map_err(|_| refuse("has a name that is not UTF-8"))?;
            match entry.file_type().map_err(Error::io("read", &path))? {
                _ if name == ".git" => {}
                kind if kind.is_dir() => pending.push((path, format!("{prefix}{name}/"))),
                kind if kind.is_file() => drop(files.insert(format!("{prefix}{name}"), allowance.read_file(&path)?)),
                _ => return Err(refuse("is a link or a device, which a package cannot hold; copy the file instead")),
            }
        }
    }
    Ok(files)
}

pub(crate) fn tree(files: &Files) -> Tree {
    let mut tree = TreeBuilder::default();
    files.iter().for_each(|(path, content)| tree.add_file(path.clone(), File::new(content.clone())));
    tree.build()
}

/// A file that takes the place of `path` only once it is whole.
pub(crate) fn draft(path: &Path) -> Result<tempfile::NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".davit-").permissions(std::fs::Permissions::from_mode(0o666));
    builder.tempfile_in(parent).map_err(|error| Error::io("write", path)(error.kind().into()))
}

pub(crate) fn write(path: &Path, content: &[u8]) -> Result<()> {
    let mut file = draft(path)?;
    file.write_all(content).and_then(|()| Ok(file.persist(path)?)).map(drop).map_err(Error::io("write", path))
}
