//! Telling a slip of the hand from another word.

/// The one of `known` that `word` is a slip for, if any.
pub(crate) fn meant<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let word = letters(word);
    let most = match word.len() {
        0..4 => 0,
        4..10 => 1,
        _ => 2,
    };
    let near = known.into_iter().map(|it| (letters(it), it)).filter(|(it, _)| it.len().abs_diff(word.len()) <= most);
    let scored = near.map(|(letters, it)| (strsim::osa_distance(&word, &letters), it));
    scored.filter(|(edits, _)| *edits <= most).min().map(|(_, it)| it)
}

/// To follow a sentence about a word that is not known.
pub(crate) fn suggestion(meant: Option<&str>) -> String {
    meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default()
}
