//! Estimates the memory that JSON will take once decoded, while it is still arriving.
//!
//! Its length does not tell: `{"":0}` is six bytes, and over six hundred as a map.

/// The text, and the strings that are copied out of it.
const PER_BYTE: usize = 2;
/// The first node of a map, which has room for eleven entries.
const PER_MAP: usize = 640;
/// The first allocation of a list.
const PER_LIST: usize = 128;
/// A key or a value, with the room that its container keeps spare.
const PER_ITEM: usize = 64;

#[derive(Default)]
pub(super) struct Weight {
    bytes: usize,
    position: Position,
}

#[derive(Clone, Copy, Default)]
enum Position {
    #[default]
    BetweenValues,
    /// An empty map takes no room, and managed fields are mostly those.
    AtStartOfMap,
    InString,
    AfterBackslash,
}

impl Weight {
    /// Takes the next piece of the text, and returns the estimate so far.
    pub(super) fn add(&mut self, piece: &[u8]) -> usize {
        use Position::{AfterBackslash, AtStartOfMap, BetweenValues, InString};
        for byte in piece {
            let cost;
            (self.position, cost) = match (self.position, byte) {
                (InString, b'"') => (BetweenValues, 0),
                (InString, b'\\') => (AfterBackslash, 0),
                (InString | AfterBackslash, _) => (InString, 0),
                (AtStartOfMap, b'"') => (InString, PER_MAP),
                (BetweenValues, b'"') => (InString, 0),
                (_, b'{') => (AtStartOfMap, 0),
                (_, b'}') => (BetweenValues, 0),
                (_, b'[') => (BetweenValues, PER_LIST),
                (_, b',' | b':') => (BetweenValues, PER_ITEM),
                (position, _) => (position, 0),
            };
            self.bytes += PER_BYTE + cost;
        }
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = r#"[a{}\[,:"\\]{0,6}"#;
        prop_oneof![Just(Value::Null), text.prop_map(Value::from)].prop_recursive(4, 60, 14, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..14).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..14).prop_map(Value::from_iter),
            ]
        })
    }

    /// What the value has allocated, taking the nodes of a map to be half full.
    fn heap(value: &Value) -> usize {
        match value {
            Value::String(text) => text.capacity(),
            Value::Array(items) => items.capacity() * size_of::<Value>() + items.iter().map(heap).sum::<usize>(),
            Value::Object(map) => {
                let nodes = map.len().div_ceil(6) * 11 * size_of::<(String, Value)>();
                nodes + map.iter().map(|(key, value)| key.len() + heap(value)).sum::<usize>()
            }
            _ => 0,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_estimate_covers_the_decoded_value_however_the_text_is_split(value in any_json(), size in 1..9usize) {
            let text = serde_json::to_vec(&value).unwrap();
            let (whole, mut weight) = (Weight::default().add(&text), Weight::default());
            prop_assert_eq!(text.chunks(size).map(|piece| weight.add(piece)).max(), Some(whole));
            prop_assert!(whole >= heap(&serde_json::from_slice(&text).unwrap()));
        }
    }
}
