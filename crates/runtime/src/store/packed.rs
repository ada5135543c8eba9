//! An object as compressed JSON, in a tenth of the room or less.
//!
//! One object has little that repeats, but much in common with its neighbours. So one of those is the dictionary.

use std::sync::{Arc, Mutex};

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

use crate::store::Stored;
use crate::tasks::lock;

/// A new sample is taken this often, so that it follows the fleet through upgrades.
const USES_OF_A_SAMPLE: usize = 128;
const SAMPLE_BYTES: usize = 16 << 10;

pub(super) struct Packed {
    sample: Arc<[u8]>,
    bytes: Box<[u8]>,
    /// See [`super::Layout::abridge`].
    pub is_abridged: bool,
}

impl Packed {
    pub fn open<K: Stored>(&self) -> Option<K> {
        serde_json::from_slice(&decompress_size_prepended_with_dict(&self.bytes, &self.sample).ok()?).ok()
    }
}

#[derive(Default)]
struct Sample {
    json: Arc<[u8]>,
    uses_left: usize,
}

/// Holds a sample of the whole objects, and one of the abridged.
#[derive(Default)]
pub(super) struct Packer(Mutex<[Sample; 2]>);

impl Packer {
    /// `None` unless it comes back the same, which a float with many digits may not.
    pub fn pack<K: Stored>(&self, object: &K, is_abridged: bool) -> Option<Packed> {
        let json = serde_json::to_vec(object).ok()?;
        let sample = {
            let sample = &mut lock(&self.0)[usize::from(is_abridged)];
            if sample.uses_left == 0 {
                *sample = Sample { json: json[..json.len().min(SAMPLE_BYTES)].into(), uses_left: USES_OF_A_SAMPLE };
            }
            sample.uses_left -= 1;
            sample.json.clone()
        };
        let bytes = compress_prepend_size_with_dict(&json, &sample).as_slice().into();
        let packed = Packed { sample, bytes, is_abridged };
        (packed.open::<K>()? == *object).then_some(packed)
    }
}

#[cfg(test)]
mod tests {
    use davit_api::App;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_like_its_neighbours_takes_little_room_and_opens_after_their_sample_is_replaced() {
        let note: String = (0..200u64).map(|index| (index * 2_654_435_761 % 99_991).to_string()).collect();
        let app = |index: usize| -> App {
            let metadata = json!({"name": format!("web-{index}"), "annotations": {"note": note}});
            serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap()
        };
        let packer = Packer::default();
        let all: Vec<_> = (0..USES_OF_A_SAMPLE + 2).map(|index| packer.pack(&app(index), false).unwrap()).collect();
        for (index, packed) in all.iter().enumerate() {
            assert!(packed.bytes.len() < note.len() / 5, "{}", packed.bytes.len());
            assert_eq!(packed.open(), Some(app(index)));
        }
    }
}
