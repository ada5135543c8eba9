//! Editors on Windows start a file with a byte order mark, which is no part of what the user wrote.

const MARK: &str = "\u{feff}";

pub fn without_bom(text: &str) -> &str {
    text.strip_prefix(MARK).unwrap_or(text)
}

pub fn bytes_without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(MARK.as_bytes()).unwrap_or(text)
}
