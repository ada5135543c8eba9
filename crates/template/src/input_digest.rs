//! The digest of all that a render reads.
//!
//! It is stored, and a chart whose digest changes renders again and replaces its generated passwords. So the same
//! input must give the same digest in every release, and a new field may be written only when it is set.
//!
//! The digest is SHA-256 over a sequence of chunks. A chunk is its length, as 8 little-endian bytes, and then its bytes.
//! The implementations of [`Input`] say which chunks each value gives.

use std::collections::BTreeSet;

use davit_api::OpenApiSchema;
use davit_fetch::{File, Tree};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub(crate) fn digest(input: &impl Input) -> [u8; 32] {
    let mut chunks = Chunks(Sha256::new());
    input.write(&mut chunks);
    chunks.0.finalize().into()
}

pub(crate) struct Chunks(Sha256);

impl Chunks {
    fn bytes(&mut self, bytes: &[u8]) {
        self.0.update((bytes.len() as u64).to_le_bytes());
        self.0.update(bytes);
    }

    fn number(&mut self, number: u64) {
        self.bytes(&number.to_le_bytes());
    }

    fn list<T: Input>(&mut self, items: impl ExactSizeIterator<Item = T>) {
        self.number(items.len() as u64);
        items.for_each(|item| item.write(self));
    }

    /// One of several alternatives, each of which keeps its number for ever.
    pub(crate) fn variant(&mut self, number: u64, content: &impl Input) {
        self.number(number);
        content.write(self);
    }
}

pub(crate) trait Input {
    fn write(&self, chunks: &mut Chunks);
}

/// Implements [`Input`] for a struct, as its fields in this order. Leaving a field out does not compile.
macro_rules! input_fields {
    ($name:ident: $($field:ident),+) => {
        impl crate::input_digest::Input for $name {
            fn write(&self, chunks: &mut crate::input_digest::Chunks) {
                let Self { $($field),+ } = self;
                $($field.write(chunks);)+
            }
        }
    };
}
pub(crate) use input_fields;

impl<T: Input + ?Sized> Input for &T {
    fn write(&self, chunks: &mut Chunks) {
        T::write(self, chunks);
    }
}

impl Input for () {
    fn write(&self, _: &mut Chunks) {}
}

impl<A: Input, B: Input> Input for (A, B) {
    fn write(&self, chunks: &mut Chunks) {
        self.0.write(chunks);
        self.1.write(chunks);
    }
}

impl Input for bool {
    fn write(&self, chunks: &mut Chunks) {
        chunks.bytes(&[u8::from(*self)]);
    }
}

impl Input for str {
    fn write(&self, chunks: &mut Chunks) {
        chunks.bytes(self.as_bytes());
        chunks.bytes(&[0xff]);
    }
}

impl Input for String {
    fn write(&self, chunks: &mut Chunks) {
        self.as_str().write(chunks);
    }
}

impl Input for [u8; 32] {
    fn write(&self, chunks: &mut Chunks) {
        chunks.number(32);
        chunks.bytes(self);
    }
}

impl<T: Input> Input for Option<T> {
    fn write(&self, chunks: &mut Chunks) {
        match self {
            None => chunks.variant(0, &()),
            Some(value) => chunks.variant(1, value),
        }
    }
}

impl<T: Input> Input for Vec<T> {
    fn write(&self, chunks: &mut Chunks) {
        chunks.list(self.iter());
    }
}

impl<T: Input> Input for BTreeSet<T> {
    fn write(&self, chunks: &mut Chunks) {
        chunks.list(self.iter());
    }
}

impl Input for File {
    fn write(&self, chunks: &mut Chunks) {
        (self.sha256(), self.is_secret()).write(chunks);
    }
}

impl Input for Tree {
    fn write(&self, chunks: &mut Chunks) {
        self.digest().write(chunks);
    }
}

impl Input for OpenApiSchema {
    fn write(&self, chunks: &mut Chunks) {
        self.as_str().write(chunks);
    }
}

impl Input for Value {
    fn write(&self, chunks: &mut Chunks) {
        match self {
            Self::Null => chunks.variant(0, &()),
            Self::Bool(value) => chunks.variant(1, value),
            Self::Number(number) => {
                let whole = number.as_u64().or(number.as_i64().map(i64::cast_unsigned));
                chunks.number(2);
                chunks.number(whole.or(number.as_f64().map(f64::to_bits)).unwrap_or_default());
            }
            Self::String(text) => chunks.variant(3, text),
            Self::Array(items) => chunks.variant(4, items),
            Self::Object(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                chunks.variant(5, &entries);
            }
        }
    }
}
