//! A blob's content, in memory or in a part of a file, so that a layer of any size costs little memory.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::manifest::{Descriptor, finish};
use crate::{Error, Result};

const CHUNK_BYTES: u64 = 256 << 10;

/// Told how many bytes of a blob have moved so far.
pub(crate) type OnBytes<'a> = &'a dyn Fn(u64);

#[derive(Clone)]
pub(crate) enum Blob {
    Memory(Bytes),
    File { file: Arc<File>, offset: u64, size: u64 },
}

impl Blob {
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File { size, .. } => *size,
        }
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = io::Result<Bytes>> + Send + use<> {
        let (blob, size) = (self.clone(), self.size());
        (0..size).step_by(CHUNK_BYTES as usize).map(move |start| {
            let length = CHUNK_BYTES.min(size - start) as usize;
            match &blob {
                Self::Memory(bytes) => Ok(bytes.slice(start as usize..start as usize + length)),
                Self::File { file, offset, .. } => {
                    let mut chunk = vec![0; length];
                    file.read_exact_at(&mut chunk, offset + start).map(|()| chunk.into())
                }
            }
        })
    }

    /// Only for a blob whose size is known to be small.
    pub(crate) fn to_bytes(&self) -> Result<Bytes> {
        Ok(self.chunks().collect::<io::Result<Vec<_>>>().map_err(Error::new)?.concat().into())
    }

    pub(crate) fn verify(&self, expected: &Descriptor) -> Result<()> {
        let mut hasher = Sha256::new();
        let read = self.chunks().try_for_each(|chunk| chunk.map(|chunk| hasher.update(chunk)));
        if read.is_ok() && self.size() == expected.size && finish(hasher) == expected.digest {
            return Ok(());
        }
        Err(Error::new(format!("the blob {} is damaged: its content does not match its digest", expected.digest)))
    }
}
