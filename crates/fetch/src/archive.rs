//! Reading tar and zip archives into memory, within limits.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use tar::EntryType;

use crate::error::{Cause, one_line};
use crate::memory;
use crate::path::{MAX_PATH_BYTES, clean_path, parent_of};
use crate::settings::Settings;
use crate::tree::{ENTRY_BYTES, File};

pub(crate) enum Item {
    File(File),
    Directory,
    /// A link or device, with its target as [`Links`](crate::links::Links) holds it.
    Link(Option<String>),
}

impl Item {
    /// `directory` is where a relative `target` starts from.
    fn link(directory: &str, target: &[u8]) -> Self {
        let target = str::from_utf8(target).ok().filter(|it| it.len() <= MAX_PATH_BYTES && !it.starts_with('/'));
        Self::Link(target.map(|target| format!("{directory}/{target}")))
    }
}

/// Reads any number of archives against one set of limits.
pub(crate) struct Unpacker {
    max_bytes: u64,
    max_entries: usize,
    /// Decompressed bytes, which covers headers and skipped data.
    stream_bytes: u64,
    /// Sizes of the files kept, which covers sparse ones.
    file_bytes: u64,
    entries: usize,
}

impl Unpacker {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (max_bytes, max_entries) = (settings.max_unpacked_bytes, settings.max_files);
        Self { max_bytes, max_entries, stream_bytes: 0, file_bytes: 0, entries: 0 }
    }

    /// The entries of a zip or tar, told by content. `None` for anything else, such as a compressed single file.
    pub(crate) fn read_if_archive(&mut self, bytes: &[u8]) -> Result<Option<Vec<(String, Item)>>, Cause> {
        let mut items = match bytes {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => self.read_zip(bytes)?,
            _ if starts_as_tar(bytes)? => self.read_tar(bytes)?,
            _ => return Ok(None),
        };
        items.retain(|(path, item)| !is_macos_metadata(path, item));
        Ok(Some(items))
    }

    fn read_zip(&mut self, archive: &[u8]) -> Result<Vec<(String, Item)>, Cause> {
        // The library reads the whole directory first. The margin is for zips stored within the zip.
        if memchr::memmem::find_iter(archive, b"PK\x01\x02").nth(self.max_entries.saturating_mul(2)).is_some() {
            return Err(Cause::TooManyFiles(self.max_entries));
        }
        let mut archive = zip::ZipArchive::new(Cursor::new(archive)).map_err(unreadable)?;
        let mut items = Vec::new();
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(unreadable)?;
            let path = entry_path(entry.name_raw())?;
            self.count_entry(&path)?;
            let item = match entry.name_raw() {
                [.., b'/' | b'\\'] => Item::Directory,
                _ if entry.is_symlink() => {
                    Item::link(parent_of(&path), self.read_file(entry.size(), &mut entry)?.content())
                }
                _ => Item::File(self.read_file(entry.size(), &mut entry)?),
            };
            // Reaching the end is what checks the CRC.
            if matches!(item, Item::File(_)) && entry.read(&mut [0]).map_err(unreadable)? > 0 {
                return Err(unreadable("an entry is longer than it states"));
            }
            items.extend((!path.is_empty()).then_some((path, item)));
        }
        Ok(items)
    }

    /// The entries of a plain, gzip or zstd tar, in order, by clean path.
    pub(crate) fn read_tar(&mut self, archive: &[u8]) -> Result<Vec<(String, Item)>, Cause> {
        let allowed = self.max_bytes.saturating_sub(self.stream_bytes).saturating_add(1);
        let mut stream = decompress(archive).take(allowed);
        let items = self.read_entries(&mut stream).and_then(|items| check_trailer(&mut stream).map(|()| items));
        self.stream_bytes += allowed - stream.limit();
        if stream.limit() == 0 { Err(self.too_large()) } else { items }
    }

    fn read_entries(&mut self, stream: impl Read) -> Result<Vec<(String, Item)>, Cause> {
        let mut items = Vec::new();
        for entry in tar::Archive::new(stream).entries().map_err(unreadable)? {
            let mut entry = entry.map_err(unreadable)?;
            let kind = entry.header().entry_type();
            if kind == EntryType::XGlobalHeader {
                continue;
            }
            let name = entry.path_bytes();
            let (path, named_as_directory) = (entry_path(&name)?, name.ends_with(b"/"));
            if path.is_empty() {
                continue;
            }
            self.count_entry(&path)?;
            let item = match kind {
                EntryType::Directory => Item::Directory,
                EntryType::Regular if named_as_directory => Item::Directory,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    Item::File(self.read_file(entry.size(), &mut entry)?)
                }
                EntryType::Symlink => Item::link(parent_of(&path), &entry.link_name_bytes().unwrap_or_default()),
                EntryType::Link => {
                    let target = entry.link_name_bytes().unwrap_or_default();
                    // GNU tar stores a file that it is given twice as a link to itself.
                    if entry_path(&target).is_ok_and(|target| target == path) {
                        continue;
                    }
                    Item::link("", &target)
                }
                _ => Item::Link(None),
            };
            items.push((path, item));
        }
        Ok(items)
    }

    fn count_entry(&mut self, path: &str) -> Result<(), Cause> {
        memory::charge(ENTRY_BYTES + path.len())?;
        self.entries += 1;
        if self.entries > self.max_entries { Err(Cause::TooManyFiles(self.max_entries)) } else { Ok(()) }
    }

    fn read_file(&mut self, size: u64, entry: &mut impl Read) -> Result<File, Cause> {
        self.file_bytes = self.file_bytes.saturating_add(size);
        if self.file_bytes > self.max_bytes {
            return Err(self.too_large());
        }
        let size = usize::try_from(size).map_err(|_| self.too_large())?;
        memory::charge(size)?;
        let mut content = vec![0; size];
        entry.read_exact(&mut content).map_err(unreadable)?;
        Ok(File::new(content))
    }

    fn too_large(&self) -> Cause {
        Cause::TooLarge { what: "unpacked content", limit: self.max_bytes }
    }
}

/// Goes by the checksum of the first header, which every tar dialect has. An empty tar is all zeros.
fn starts_as_tar(bytes: &[u8]) -> Result<bool, Cause> {
    const BLOCK: usize = 512;
    let mut block = Vec::new();
    decompress(bytes).take(BLOCK as u64).read_to_end(&mut block).map_err(unreadable)?;
    if block.len() < BLOCK {
        return Ok(false);
    }
    let mut header = tar::Header::from_byte_slice(&block).clone();
    let stated = header.cksum().ok();
    header.set_cksum();
    Ok(stated == header.cksum().ok() || block == [0; BLOCK])
}

/// A tar ends before gzip's checksum is reached. Padding after that, which bsdtar writes, does no harm.
fn check_trailer(stream: &mut impl Read) -> Result<(), Cause> {
    match io::copy(stream, &mut io::sink()) {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(unreadable(error)),
        _ => Ok(()),
    }
}

/// macOS adds a binary `._a.yml` beside each `a.yml` that has extended attributes.
fn is_macos_metadata(path: &str, item: &Item) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("._"))
        && matches!(item, Item::File(file) if file.content().starts_with(&[0, 5, 0x16, 7]))
}

fn unreadable(error: impl ToString) -> Cause {
    Cause::Malformed(format!("the content is not a readable archive: {}", one_line(&error.to_string())))
}

fn entry_path(name: &[u8]) -> Result<String, Cause> {
    let refuse = |why| Cause::Malformed(format!("archive entry {:?} {why}", one_line(&String::from_utf8_lossy(name))));
    // Bundles pushed from Windows have used backslashes.
    let name = str::from_utf8(name).map_err(|_| refuse("has a name that is not UTF-8"))?.replace('\\', "/");
    if name.split('/').any(|part| part == "..") {
        return Err(refuse("could leave the tree: a path may not hold \"..\""));
    }
    clean_path(&name).ok_or_else(|| refuse("has a name that is too long or invalid"))
}

/// Goes by the leading bytes, as other registry clients do: tools label layers with media types of their own.
fn decompress(archive: &[u8]) -> Box<dyn Read + '_> {
    match archive {
        [0x1f, 0x8b, ..] => Box::new(GzipMembers(MultiGzDecoder::new(archive))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(ZstdFrames { rest: archive, frame: None, started: 0 }),
        _ => Box::new(archive),
    }
}

/// Reports a damaged member as `InvalidData`. The library gives that and padding after the last member the same kind.
struct GzipMembers<'a>(MultiGzDecoder<&'a [u8]>);

impl Read for GzipMembers<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Padding fails as the header of a next member, so the decoder then has no header.
        self.0.read(buffer).map_err(|error| match (error.kind(), self.0.header()) {
            (io::ErrorKind::InvalidInput, Some(_)) => io::Error::new(io::ErrorKind::InvalidData, error),
            _ => error,
        })
    }
}

/// Reads every frame of a zstd stream; the library's reader stops after one.
struct ZstdFrames<'a> {
    rest: &'a [u8],
    frame: Option<StreamingDecoder<&'a [u8], FrameDecoder>>,
    started: usize,
}

impl Read for ZstdFrames<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const SKIP_HEADER_BYTES: usize = 8;
        /// An empty frame costs time but no output, so the size limit does not cover it.
        const MAX_FRAMES: usize = 100_000;
        loop {
            if let Some(frame) = &mut self.frame {
                let count = frame.read(buffer)?;
                if count > 0 || buffer.is_empty() {
                    return Ok(count);
                }
                self.rest = frame.get_ref();
                self.frame = None;
            }
            if self.rest.is_empty() {
                return Ok(0);
            }
            self.started += 1;
            if self.started > MAX_FRAMES {
                return Err(io::Error::other(format!("it exceeds the limit of {MAX_FRAMES} zstd frames")));
            }
            match StreamingDecoder::new(self.rest) {
                Ok(frame) => self.frame = Some(frame),
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                    let next = SKIP_HEADER_BYTES.saturating_add(length as usize);
                    self.rest = self.rest.get(next..).ok_or(io::ErrorKind::UnexpectedEof)?;
                }
                Err(error) => return Err(io::Error::other(error)),
            }
        }
    }
}
