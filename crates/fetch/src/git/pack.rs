//! Reading a pack into memory. Every size is charged before it is allocated.

use std::collections::HashMap;

use flate2::{Decompress, FlushDecompress, Status};

use super::object::{Id, Kind, Object, Objects};
use super::usage::Usage;
use crate::error::Cause;

/// Charged for each object, so that their number is bounded too.
const BYTES_PER_OBJECT: usize = 160;

/// The object that a delta changes.
#[derive(PartialEq, Eq, Hash)]
enum Base {
    Offset(usize),
    Named(Id),
}

enum Stored {
    Whole(Kind),
    Delta(Base),
}

/// The pack's own checksum is not needed: an object that changed would not be found under its name.
pub(super) fn read(pack: &[u8], usage: &Usage) -> Result<Objects, Cause> {
    let mut input = Reader(pack);
    let count = input.object_count().ok_or_else(corrupt)?;
    usage.inflated.charge(count.saturating_mul(BYTES_PER_OBJECT))?;
    let (mut ready, mut deltas) = (Vec::new(), HashMap::<Base, Vec<_>>::new());
    let mut inflater = Decompress::new(true);
    for _ in 0..count {
        let offset = pack.len() - input.0.len();
        let (stored, size) = input.object_header(offset).ok_or_else(corrupt)?;
        usage.inflated.charge(size)?;
        let data = input.inflate(&mut inflater, size).ok_or_else(corrupt)?;
        match stored {
            Stored::Whole(kind) => ready.push((offset, Object { kind, data: data.into() })),
            Stored::Delta(base) => deltas.entry(base).or_default().push((offset, data)),
        }
    }
    let mut objects = HashMap::new();
    while let Some((offset, object)) = ready.pop() {
        let id = object.id();
        for (offset, delta) in
            [Base::Offset(offset), Base::Named(id)].iter().filter_map(|it| deltas.remove(it)).flatten()
        {
            let mut delta = Reader(&delta);
            let (base_size, size) = delta.size().zip(delta.size()).ok_or_else(corrupt)?;
            usage.inflated.charge(size)?;
            let data =
                delta.apply_to(&object.data, size).filter(|_| base_size == object.data.len()).ok_or_else(corrupt)?;
            ready.push((offset, Object { kind: object.kind, data: data.into() }));
        }
        objects.insert(id, object);
    }
    if deltas.is_empty() { Ok(Objects(objects)) } else { Err(corrupt()) }
}

fn corrupt() -> Cause {
    Cause::Malformed("the git server sent a corrupt pack".into())
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn byte(&mut self) -> Option<usize> {
        self.0.split_off_first().map(|byte| usize::from(*byte))
    }

    fn object_count(&mut self) -> Option<usize> {
        matches!(self.take(8)?, b"PACK\0\0\0\x02" | b"PACK\0\0\0\x03").then_some(())?;
        u32::from_be_bytes(self.take(4)?.try_into().ok()?).try_into().ok()
    }

    /// Seven bits to a byte, lowest first.
    fn size(&mut self) -> Option<usize> {
        let mut size = 0;
        for shift in (0..usize::BITS - 7).step_by(7) {
            let byte = self.byte()?;
            size |= (byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Some(size);
            }
        }
        None
    }

    /// Seven bits to a byte, highest first, with no two spellings of one number.
    fn distance(&mut self) -> Option<usize> {
        let mut distance: usize = 0;
        loop {
            let byte = self.byte()?;
            distance |= byte & 0x7f;
            if byte & 0x80 == 0 {
                return Some(distance);
            }
            distance = distance.checked_add(1)?.checked_mul(128)?;
        }
    }

    fn object_header(&mut self, offset: usize) -> Option<(Stored, usize)> {
        let first = self.byte()?;
        let high = if first & 0x80 == 0 { 0 } else { self.size()?.checked_mul(16)? };
        let stored = match first >> 4 & 7 {
            1 => Stored::Whole(Kind::Commit),
            2 => Stored::Whole(Kind::Tree),
            3 => Stored::Whole(Kind::Blob),
            4 => Stored::Whole(Kind::Tag),
            6 => Stored::Delta(Base::Offset(offset.checked_sub(self.distance()?)?)),
            7 => Stored::Delta(Base::Named(Id(self.take(20)?.try_into().ok()?))),
            _ => return None,
        };
        Some((stored, high | first & 0x0f))
    }

    fn inflate(&mut self, inflater: &mut Decompress, size: usize) -> Option<Vec<u8>> {
        inflater.reset(true);
        let mut data = Vec::with_capacity(size + 1);
        let status = inflater.decompress_vec(self.0, &mut data, FlushDecompress::Finish).ok()?;
        self.take(inflater.total_in().try_into().ok()?)?;
        (status == Status::StreamEnd && data.len() == size).then_some(data)
    }

    /// Each instruction inserts the bytes that follow it, or copies a range of the base.
    fn apply_to(mut self, base: &[u8], size: usize) -> Option<Vec<u8>> {
        let mut result = Vec::with_capacity(size);
        while let Some(instruction) = self.byte() {
            let piece = match instruction {
                0 => return None,
                1..0x80 => self.take(instruction)?,
                _ => {
                    let (start, length) = (self.sparse(instruction, 4)?, self.sparse(instruction >> 4, 3)?);
                    base.get(start..)?.get(..if length == 0 { 0x10000 } else { length })?
                }
            };
            (result.len() + piece.len() <= size).then(|| result.extend_from_slice(piece))?;
        }
        (result.len() == size).then_some(result)
    }

    /// A number of which only the bytes with a bit in `present` are stored.
    fn sparse(&mut self, present: usize, bytes: usize) -> Option<usize> {
        (0..bytes).filter(|at| present >> at & 1 == 1).try_fold(0, |number, at| Some(number | self.byte()? << (8 * at)))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::settings::Settings;

    const HELLO: &str = "b6fc4c620b67d95f953a5c1c1230aaab5db5a1b0";

    /// `delta`, and after it its base, the blob `hello`.
    fn pack_with(delta: &[u8]) -> Vec<u8> {
        let deflate = |data: &[u8]| {
            let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
            encoder.write_all(data).unwrap();
            encoder.finish().unwrap()
        };
        let (header, base) = ([0x70 | delta.len() as u8], Id::parse(HELLO).unwrap().0);
        [&b"PACK\0\0\0\x02\0\0\0\x02"[..], &header, &base, &deflate(delta), &[0x35], &deflate(b"hello")].concat()
    }

    fn contents(pack: &[u8]) -> Result<Vec<Vec<u8>>, Cause> {
        let settings = Settings { max_unpacked_bytes: 1000, ..Settings::default() };
        let mut all: Vec<_> = read(pack, &Usage::new(&settings))?.0.into_values().map(|it| it.data.to_vec()).collect();
        all.sort();
        Ok(all)
    }

    #[test]
    fn a_delta_may_come_before_its_base() {
        assert_eq!(contents(&pack_with(b"\x05\x04\x01y\x91\x01\x03")).unwrap(), [&b"hello"[..], b"yell"]);
        assert_eq!(contents(&pack_with(b"\x05\x03\x91\x03\x03")), Err(corrupt()));
        assert!(matches!(contents(&pack_with(b"\x05\xff\xff\xff\xff\x7f")), Err(Cause::TooLarge { .. })));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_damaged_pack_stays_within_the_limit(delta in prop::collection::vec(any::<u8>(), 0..14), at: usize, byte: u8) {
            let mut pack = pack_with(&[&[5], &delta[..]].concat());
            for _ in 0..2 {
                prop_assert!(contents(&pack).unwrap_or_default().concat().len() <= 1000);
                let at = at % pack.len();
                pack[at] = byte;
            }
        }
    }
}
