//! The format in which the values of a revision are kept.
//!
//! Format 1 is gzipped JSON, `{"version": 1, "values": [...]}`, split over the key `part` of the Secrets that the
//! revision lists. Each of the values has a `source` and its `files`, in base64.

use std::io::{BufReader, Read, Write};

use davit_model::Failure;
use davit_model::revision::Given;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// Twice what the 16 MiB of values that a render takes come to in base64.
const MAX_JSON_BYTES: usize = 44 << 20;

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    values: Vec<Given>,
}

pub fn encode(values: Vec<Given>) -> Result<Vec<u8>, Failure> {
    let json = serde_json::to_vec(&Envelope { version: VERSION, values }).map_err(Failure::internal)?;
    if json.len() > MAX_JSON_BYTES {
        return Err(Failure::invalid_spec("the values are too large to keep"));
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&json).and_then(|()| encoder.finish()).map_err(Failure::internal)
}

/// `None` if they are damaged, or of a later format.
pub fn decode(bytes: &[u8]) -> Option<Vec<Given>> {
    let json = BufReader::new(GzDecoder::new(bytes).take(MAX_JSON_BYTES as u64));
    serde_json::from_reader(json).ok().filter(|it: &Envelope| it.version == VERSION).map(|it| it.values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens() {
        let json = r#"{"version":1,"values":[{"files":{"v.yml":"YTogMQ=="},
            "source":{"step":2,"isOverlay":false,"entry":{"secretRef":{"name":"s"}}}}]}"#;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(json.as_bytes()).unwrap();
        let bytes = encoder.finish().unwrap();
        let values = decode(&bytes).unwrap();
        assert_eq!((values[0].source.step, &values[0].files.as_ref().unwrap()["v.yml"].0[..]), (2, &b"a: 1"[..]));
        assert!(decode(&encode(values.clone()).unwrap()) == Some(values));
        assert!(decode(&bytes[..bytes.len() / 2]).is_none());
    }
}
