//! Reading tar archives into memory, within limits.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use tar::EntryType;

use crate::error::{Cause, one_line};
use crate::path::clean_path;
use crate::settings::Settings;
use crate::tree::File;

pub(crate) enum Item {
    File(File),
    Directory,
    /// A link or device. It is never followed or stored.
    Other,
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

    /// The entries of a plain, gzip or zstd tar, in order, by clean path.
    pub(crate) fn read_tar(&mut self, archive: &[u8]) -> Result<Vec<(String, Item)>, Cause> {
        let allowed = self.max_bytes.saturating_sub(self.stream_bytes).saturating_add(1);
        let mut stream = decompress(archive).take(allowed);
        let items = self.read_entries(&mut stream);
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
            self.entries += 1;
            if self.entries > self.max_entries {
                return Err(Cause::TooManyFiles(self.max_entries));
            }
            let item = match kind {
                EntryType::Directory => Item::Directory,
                EntryType::Regular if named_as_directory => Item::Directory,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    Item::File(self.read_file(entry.size(), &mut entry)?)
                }
                _ => Item::Other,
            };
            items.push((path, item));
        }
        Ok(items)
    }

    fn read_file(&mut self, size: u64, entry: &mut impl Read) -> Result<File, Cause> {
        self.file_bytes = self.file_bytes.saturating_add(size);
        if self.file_bytes > self.max_bytes {
            return Err(self.too_large());
        }
        let mut content = vec![0; usize::try_from(size).map_err(|_| self.too_large())?];
        entry.read_exact(&mut content).map_err(unreadable)?;
        Ok(File::new(content))
    }

    fn too_large(&self) -> Cause {
        Cause::TooLarge { what: "unpacked content", limit: self.max_bytes }
    }
}

fn unreadable(error: io::Error) -> Cause {
    Cause::Malformed(format!("the content is not a readable tar archive: {}", one_line(&error.to_string())))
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
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(archive)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(ZstdFrames { rest: archive, frame: None, started: 0 }),
        _ => Box::new(archive),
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
