//! Places in the values, and how messages name them.

use davit_yaml::Value;

const MAX_KEY_CHARS: usize = 100;

#[derive(Clone)]
pub(crate) enum Segment {
    Key(Value),
    Index(usize),
}

pub(super) fn find<'a>(value: &'a Value, path: &[Segment]) -> Option<&'a Value> {
    path.iter().try_fold(value, child)
}

pub(super) fn child<'a>(value: &'a Value, segment: &Segment) -> Option<&'a Value> {
    match (value, segment) {
        (Value::Mapping(entries), Segment::Key(key)) => entries.lookup(key),
        (Value::Sequence(items), Segment::Index(index)) => items.get(*index).map(|item| &item.value),
        _ => None,
    }
}

/// Such as `ingress.hosts[0].name`.
pub(super) fn describe(path: &[Segment]) -> String {
    let mut text = String::new();
    for segment in path {
        match segment {
            Segment::Index(index) => text.push_str(&format!("[{index}]")),
            Segment::Key(key) => {
                let name = key.to_json().map(|key| key.as_str().map_or_else(|| key.to_string(), str::to_owned));
                match shown(&name.unwrap_or_default()) {
                    name if name.contains('.') => text.push_str(&format!("[{name:?}]")),
                    name => text.extend([if text.is_empty() { "" } else { "." }, name]),
                }
            }
        }
    }
    if text.is_empty() { "(top level)".into() } else { text }
}

/// A slip such as `{password:hunter2}` makes a value part of a key, so only plain names are shown.
pub(super) fn shown(key: &str) -> &str {
    let is_plain = key.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
    if is_plain && (1..=MAX_KEY_CHARS).contains(&key.len()) { key } else { "<key>" }
}

/// The candidate that `key` is most likely a slip for, and how many edits away it is. Case, `-` and `_` count for none.
pub(super) fn nearest<'a>(key: &str, candidates: impl Iterator<Item = &'a str>) -> Option<(usize, &'a str)> {
    let letters = |text: &str| -> Vec<char> {
        text.chars().take(MAX_KEY_CHARS).filter(|c| !"_-".contains(*c)).flat_map(char::to_lowercase).collect()
    };
    let key = letters(key);
    let most = (key.len() / 3).min(3);
    let scored = candidates.take(500).filter_map(|candidate| {
        let other = letters(candidate);
        (key.len().abs_diff(other.len()) <= most).then(|| (distance(&key, &other), candidate))
    });
    scored.filter(|(edits, _)| *edits <= most).min()
}

/// The insertions, deletions, replacements and swaps of neighbours that turn one into the other.
fn distance(a: &[char], b: &[char]) -> usize {
    let mut rows = vec![Vec::from_iter(0..=b.len())];
    for i in 0..a.len() {
        let mut row = vec![i + 1];
        for j in 0..b.len() {
            let swapped = (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j]).then(|| rows[i - 1][j - 1] + 1);
            let edits = (rows[i][j] + usize::from(a[i] != b[j])).min(rows[i][j + 1] + 1).min(row[j] + 1);
            row.push(swapped.map_or(edits, |swapped| swapped.min(edits)));
        }
        rows.push(row);
    }
    rows[a.len()][b.len()]
}
