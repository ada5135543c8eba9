//! The output of a render, held compactly.

use std::io::{self, Read, Write};
use std::sync::Arc;

use davit_api::HookCount;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::budget::Budget;
use crate::derived::Output;
use crate::secrecy::Secrecy;
use crate::stream::Stream;
use crate::{Error, ErrorKind, Limits};

/// The documents that the last step produced. They can hold secrets.
pub struct Rendered {
    /// One line of JSON to a document.
    deflated: Box<[u8]>,
    digest: String,
    chart: Option<ChartLayout>,
    log: String,
    images: Vec<Image>,
    reads_secrets: bool,
    secret_values: Arc<[String]>,
    pub(crate) values_problems: Vec<String>,
    pub(crate) input_digest: String,
    pub(crate) is_repeatable: bool,
    pub(crate) is_self_contained: bool,
    pub(crate) basis: crate::receipt::Basis,
}

/// What a chart gives beside its objects. The documents begin with those from `crds/`, and end with the hooks.
#[derive(Clone, Default)]
pub struct ChartLayout {
    pub crds: usize,
    pub hooks: usize,
    pub hook_counts: Vec<HookCount>,
    /// `NOTES.txt`, which can hold secrets.
    pub notes: String,
}

/// An image that a kbld step found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Image {
    /// As the templates write it.
    pub text: String,
    /// What it became. It has no digest if it was not looked up.
    pub url: String,
    /// How it became that, as a JSON list in kbld's notation.
    pub origins: String,
}

impl Rendered {
    pub(crate) fn pack(
        stream: &Stream,
        chart: Option<ChartLayout>,
        secrecy: &Secrecy,
        log: String,
        images: Vec<Image>,
        limits: &Limits,
    ) -> Result<Self, Error> {
        let (mut encoder, mut hasher) = (DeflateEncoder::new(Vec::new(), Compression::fast()), Sha256::new());
        let (mut line, mut total) = (Vec::new(), 0);
        let mut output = secrecy.is_tainted().then(Output::default);
        stream.for_each_json(&mut Budget::new(limits), |document| {
            line.clear();
            serde_json::to_writer(&mut line, &document).map_err(io::Error::from).map_err(broken)?;
            line.push(b'\n');
            total += line.len();
            if total > limits.output_bytes {
                let message = format!("the documents exceed the output limit of {} bytes", limits.output_bytes);
                return Err(Error::new(ErrorKind::Limit, message));
            }
            output.iter_mut().for_each(|output| output.add(&document));
            hasher.update(&line);
            encoder.write_all(&line).map_err(broken)
        })?;
        // A chart that has none of these keeps the digest of its documents.
        if let Some(chart) = chart.as_ref().filter(|it| it.crds + it.hooks + it.notes.len() > 0) {
            hasher.update(format!("{} {} {}", chart.crds, chart.hooks, chart.notes));
        }
        let digest = format!("sha256:{}", hex::encode(hasher.finalize()));
        let deflated = encoder.finish().map_err(broken)?.into();
        let secret_values = output.map(|output| output.secret_values(secrecy, &images)).unwrap_or_default().into();
        Ok(Self {
            deflated,
            digest,
            chart,
            log,
            images,
            reads_secrets: secrecy.is_tainted(),
            secret_values,
            values_problems: Vec::new(),
            input_digest: String::new(),
            is_repeatable: false,
            is_self_contained: false,
            basis: Default::default(),
        })
    }

    /// Decodes the documents, anew on each call. None is null; Lists and kapp's Config documents are still there.
    pub fn documents(&self) -> Result<Vec<Value>, Error> {
        let mut lines = String::new();
        DeflateDecoder::new(&self.deflated[..]).read_to_string(&mut lines).map_err(broken)?;
        lines.lines().map(|line| serde_json::from_str(line).map_err(io::Error::from).map_err(broken)).collect()
    }

    /// `None` if no step rendered a chart.
    pub fn chart(&self) -> Option<&ChartLayout> {
        self.chart.as_ref()
    }

    /// `sha256:<hex>` of the documents and a chart's notes. It depends on their order and content alone, not on key order or layout.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// A digest of all that the steps read, registry answers included. Random output does not change it.
    pub fn input_digest(&self) -> &str {
        &self.input_digest
    }

    /// Whether the same input is sure to give the same documents.
    pub fn is_repeatable(&self) -> bool {
        self.is_repeatable
    }

    /// Whether the steps, their values and the files alone decide the documents: no registry, cluster or key was asked.
    pub fn is_self_contained(&self) -> bool {
        self.is_self_contained
    }

    /// What the steps reported, for `status.template.stderr`.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// Where the consumer's values break `spec.valuesSchema`: at most 20 lines, each with a path and what is allowed
    /// there. None shows a value.
    pub fn values_problems(&self) -> &[String] {
        &self.values_problems
    }

    /// Whether a step read a file that came from a Secret or from sops.
    pub fn reads_secrets(&self) -> bool {
        self.reads_secrets
    }

    /// The values that the steps read from Secrets and from sops, and the text in the documents that may have been
    /// computed from them.
    pub fn secret_values(&self) -> &Arc<[String]> {
        &self.secret_values
    }

    pub fn images(&self) -> &[Image] {
        &self.images
    }

    pub(crate) fn warn(&mut self, line: &str) {
        self.log.insert_str(0, &format!("{}\n", &line[..line.floor_char_boundary(1000)]));
    }

    pub(crate) fn footprint(&self) -> usize {
        let images = self.images.iter().flat_map(|image| [&image.text, &image.url, &image.origins]);
        let texts = images.chain(&self.values_problems).chain([&self.log]).chain(&self.secret_values[..]);
        let texts = texts.chain(self.chart.iter().map(|chart| &chart.notes));
        self.deflated.len() + texts.map(|text| size_of::<String>() + text.capacity()).sum::<usize>()
    }
}

impl std::fmt::Debug for Rendered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rendered").field("digest", &self.digest).finish_non_exhaustive()
    }
}

fn broken(error: io::Error) -> Error {
    Error::new(ErrorKind::Internal, format!("storing the output failed ({}); this is a bug in davit", error.kind()))
}
