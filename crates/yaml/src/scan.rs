//! Looking through bytes quickly. A chunk of fixed size that is folded without a branch compiles to vector instructions.

const CHUNK: usize = 16;

static IS_IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'/' | b'_');
        byte += 1;
    }
    table
};

/// The word that the text starts with, if any: a letter, and then bytes that mean nothing to YAML. Most keys are one.
#[inline]
pub(crate) fn word(text: &[u8]) -> Option<&[u8]> {
    text.first().filter(|first| first.is_ascii_alphabetic())?;
    Some(&text[..text.iter().position(|byte| !IS_IN_WORD[usize::from(*byte)]).unwrap_or(text.len())])
}

#[inline]
pub(crate) fn leading_spaces(text: &[u8]) -> usize {
    let mut count = 0;
    while let Some(chunk) = text[count..].first_chunk::<8>() {
        let others = u64::from_le_bytes(*chunk) ^ u64::from_le_bytes([b' '; 8]);
        if others != 0 {
            return count + others.trailing_zeros() as usize / 8;
        }
        count += 8;
    }
    count + text[count..].iter().take_while(|byte| **byte == b' ').count()
}

/// Whether the test holds for some byte and the one before it. A zero stands before the first.
#[inline(always)]
pub(crate) fn any_pair(text: &[u8], test: impl Fn(u8, u8) -> bool) -> bool {
    let in_window =
        |window: &[u8; CHUNK + 1]| (0..CHUNK).fold(false, |found, at| found | test(window[at], window[at + 1]));
    let Some(last) = text.last_chunk() else {
        return (0..text.len()).any(|at| test(if at == 0 { 0 } else { text[at - 1] }, text[at]));
    };
    let mut rest = text;
    while let Some(window) = rest.first_chunk() {
        if in_window(window) {
            return true;
        }
        rest = &rest[CHUNK..];
    }
    in_window(last) || test(0, text[0])
}

#[inline(always)]
pub(crate) fn count(text: &[u8], test: impl Fn(u8) -> bool) -> usize {
    let in_chunk = |chunk: &[u8]| usize::from(chunk.iter().fold(0u8, |sum, byte| sum + u8::from(test(*byte))));
    let (chunks, rest) = text.as_chunks::<128>();
    chunks.iter().map(|chunk| in_chunk(chunk)).sum::<usize>() + in_chunk(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_is_found_at_every_place_in_text_of_every_length() {
        for length in 0..70 {
            let text = vec![b'a'; length];
            assert!(!any_pair(&text, |_, byte| byte != b'a'));
            for at in 0..length {
                let mut text = text.clone();
                text[at] = b'b';
                let expected = (if at == 0 { 0 } else { b'a' }, b'b');
                assert!(any_pair(&text, |before, byte| (before, byte) == expected), "{at} of {length}");
            }
        }
    }

    #[test]
    fn every_byte_is_counted() {
        for length in [0, 1, 127, 128, 129, 1000] {
            assert_eq!(count(&vec![b'a'; length], |byte| byte == b'a'), length);
        }
    }
}
