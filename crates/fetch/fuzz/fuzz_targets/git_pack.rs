#![no_main]

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

const LIMIT: usize = 1 << 20;

/// Random bytes almost never pass zlib's checksum, so the input is also read as objects to put into a pack. Each is a
/// type, a length and that much content. A delta also has a byte that says which earlier object is its base.
fn pack_of(mut input: &[u8]) -> Vec<u8> {
    const OFFSET_DELTA: u8 = 6;
    let (mut pack, mut offsets) = (b"PACK\0\0\0\x02\0\0\0\0".to_vec(), Vec::new());
    while let Some(&[kind, length, base]) = input.split_off(..3) {
        let Some(content) = input.split_off(..usize::from(length)) else { break };
        let (kind, offset) = (kind & 7, pack.len());
        pack.extend([0x80 | kind << 4 | length & 0x0f, length >> 4]);
        if kind == OFFSET_DELTA {
            let distance = offsets.get(usize::from(base)).map_or(usize::from(base), |earlier| offset - earlier);
            pack.extend((distance > 0x7f).then(|| 0x80 | ((distance >> 7) - 1) as u8));
            pack.push(distance as u8 & 0x7f);
        }
        let mut encoder = ZlibEncoder::new(&mut pack, Compression::none());
        encoder.write_all(content).and_then(|()| encoder.finish()).expect("a vector can be written to");
        offsets.push(offset);
    }
    pack[8..12].copy_from_slice(&(offsets.len() as u32).to_be_bytes());
    pack
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut settings = davit_fetch::Settings::default();
    settings.max_unpacked_bytes = LIMIT as u64;
    for pack in [input, &pack_of(input)] {
        assert!(davit_fetch::read_git_pack(pack, &settings).is_none_or(|bytes| bytes <= LIMIT));
    }
});
