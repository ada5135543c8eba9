//! Size limits on status texts. A status that is too large to store would hide the failure it reports.

/// `friendlyDescription`.
pub const DESCRIPTION_LIMIT: usize = 512;
/// Messages of conditions and Events, and a step's `error`.
pub const MESSAGE_LIMIT: usize = 1024;
/// `usefulErrorMessage`, `stdout` and `stderr`.
pub const OUTPUT_LIMIT: usize = 32 * 1024;

/// At most `limit` bytes. The middle goes, as the subject tends to stand first and the cause last.
pub fn cut(text: &str, limit: usize) -> String {
    const GAP: &str = " [...] ";
    if text.len() <= limit {
        return text.to_owned();
    }
    let half = limit.saturating_sub(GAP.len()) / 2;
    format!("{}{GAP}{}", &text[..text.floor_char_boundary(half)], &text[text.ceil_char_boundary(text.len() - half)..])
}

/// The first line, with nothing in it that a terminal or a log would act on.
pub fn one_line(text: &str, limit: usize) -> String {
    cut(text.lines().next().unwrap_or_default(), limit).replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_keeps_both_ends_within_the_limit() {
        let text = format!("start{}end", "é".repeat(1000));
        for limit in 20..40 {
            let short = cut(&text, limit);
            assert!(short.len() <= limit && short.starts_with("start") && short.ends_with("end"), "{short}");
        }
    }

    #[test]
    fn one_line_is_plain_text() {
        assert_eq!(one_line("a\x1b[2J\tb\r\nc", 100), "a [2J b");
    }
}
