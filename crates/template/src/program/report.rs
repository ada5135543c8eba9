//! What a program wrote to standard error, made fit for a status.

use std::collections::HashSet;

use davit_fetch::File;

use crate::secrecy::Secrecy;

const WITHHELD: &str = "***";
const MAX_HEADLINE_LINES: usize = 4;

/// The words that helm, cue and Go's libraries explain themselves with.
const VOCABULARY: &str = "a additional allowed an and any are array at be bool boolean bound but by call calling can \
    cannot chart charts coalesce conflicting constraint convert converting could debug defined denied dependencies \
    destination did directory disjunction do does don empty end error errors evaluate evaluating executing execution \
    expected expression fail failed field file find flag float float64 following for found from function go got has have \
    ignoring import in include incompatible incomplete index int int64 integer interface invalid is json key kubernetes \
    line list load loading map mapping match maximum meet minimum mismatched missing must nil no non not null number object \
    of on one open or out overwrite package parse pattern permission pointer properties property range reference render \
    required requires s satisfy schema skipped slice specifications string struct such t table template the this to toml \
    tpl type types unable undefined unexpected unmarshal unmarshaling use validation value values want warning which with \
    wrong yaml";

/// A template can print a secret in any encoding, so searching for the secret is not enough. Once the chain has read
/// one, a word is shown only if it is known from elsewhere and is no part of a secret value.
pub(super) fn without_secrets<'a>(
    message: &str,
    (names, files): (impl Iterator<Item = &'a str>, &[File]),
    secrecy: &Secrecy,
) -> String {
    if !secrecy.is_tainted() || message.is_empty() {
        return message.to_owned();
    }
    let names: HashSet<_> = names.flat_map(words).collect();
    let mut unknown: HashSet<_> = words(message).filter(|word| !names.contains(word)).collect();
    unknown.retain(|word| !VOCABULARY.split(' ').any(|known| known.eq_ignore_ascii_case(word)));
    for file in files {
        words(&String::from_utf8_lossy(file.content())).for_each(|word| _ = unknown.remove(word));
    }
    let values = secrecy.scalars();
    let secret: HashSet<_> = values.iter().flat_map(|value| words(value)).collect();
    let symbols: Vec<_> = values.iter().filter(|value| value.len() > 1 && words(value).next().is_none()).collect();

    let is_safe = |piece: &str| match place(piece) {
        // File names stay, even if a Secret has a word in common with them.
        Some(file) if words(file).last().is_some_and(|extension| names.contains(extension)) => {
            words(file).all(|word| names.contains(word) || !unknown.contains(word)) && !secrecy.exposes(piece)
        }
        _ if symbols.iter().any(|value| piece.contains(*value)) => false,
        _ if words(piece).next().is_none() => piece.len() <= 3,
        _ => words(piece).all(|word| !unknown.contains(word) && !secret.contains(word)),
    };
    let line = |line: &str| {
        let mut pieces: Vec<_> = line.split(' ').map(|piece| if is_safe(piece) { piece } else { WITHHELD }).collect();
        pieces.dedup_by(|a, b| *a == WITHHELD && *b == WITHHELD);
        pieces.join(" ") + "\n"
    };
    message.lines().map(line).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// The file in a piece such as `(web/templates/a.yaml:3:14):`.
fn place(piece: &str) -> Option<&str> {
    let (file, position) = piece.trim_matches(['(', ')', ':', '"']).split_once(':')?;
    let is_position = position.split(':').count() <= 2 && position.split(':').all(|part| part.parse::<u16>().is_ok());
    (is_position && file.contains('/') && file.contains('.')).then_some(file)
}

/// helm renders in a dry run, so no install or upgrade has failed, whatever it says.
pub(super) fn without_verdict(message: &str) -> String {
    message.replace("Error: INSTALLATION FAILED: ", "Error: ").replace("Error: UPGRADE FAILED: ", "Error: ")
}

/// Puts the cause on the first line. Both programs spread it over several, and helm prints warnings ahead of it.
pub(super) fn failure(message: &str) -> Option<String> {
    let lines: Vec<_> =
        message.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("Use --debug")).collect();
    let (warnings, cause) = lines.split_at(lines.iter().position(|line| line.starts_with("Error: ")).unwrap_or(0));
    let (headline, rest) = cause.split_at(cause.len().min(MAX_HEADLINE_LINES));
    let headline = Vec::from_iter(headline.iter().map(|line| line.trim())).join(" ");
    let headline = headline.strip_prefix("Error: ").unwrap_or(&headline);
    (!headline.is_empty()).then(|| [&[headline], rest, warnings].concat().join("\n"))
}
