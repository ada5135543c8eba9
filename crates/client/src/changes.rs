//! The diff of a plan or a run, taken apart by object.

use std::borrow::Cow;
use std::fmt::Display;

use davit_model::text::OUTPUT_LIMIT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Same,
    Added,
    Removed,
    /// Of a path whose value changes.
    Changed,
    /// Lines that stay the same are left out here.
    Gap,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    pub sign: Sign,
    pub number: Option<u32>,
    pub text: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ObjectChange {
    /// delete, replace, orphan, update or create.
    pub verb: String,
    /// Its kind, a space, and its name.
    pub object: String,
    pub lines: Vec<Line>,
}

#[derive(Debug, Default)]
pub struct Changes {
    /// What is lost comes first.
    pub objects: Vec<ObjectChange>,
    /// The diff was too long to be stored whole.
    pub is_cut: bool,
    /// Values that may come from a Secret are left out.
    pub hides_values: bool,
}

impl Line {
    /// `None` for a heading, or a remark such as that the rest is left out.
    pub fn parse(line: &str) -> Option<Self> {
        if line == "  ..." {
            return Some(Self { sign: Sign::Gap, number: None, text: String::new() });
        }
        let number = line.split_whitespace().next().and_then(|word| word.parse::<u32>().ok());
        let numbered =
            number.and_then(|number| Self::signed(Some(number), line.strip_prefix(&format!("{number:>4} "))?));
        numbered.or_else(|| Self::signed(None, line))
    }

    fn signed(number: Option<u32>, line: &str) -> Option<Self> {
        let sign = match line.get(..2)? {
            "  " => Sign::Same,
            "+ " => Sign::Added,
            "- " => Sign::Removed,
            "~ " => Sign::Changed,
            _ => return None,
        };
        Some(Self { sign, number, text: line[2..].to_owned() })
    }
}

/// A status leaves out the middle of a long diff. The lines after that gap, up to a heading, are of an unknown object.
fn without_gap(diff: &str) -> Cow<'_, str> {
    let is_middle = |at: &usize| diff.len() + 16 > OUTPUT_LIMIT && at.abs_diff(diff.len() / 2) < 16;
    let Some(at) = diff.match_indices(" [...] ").map(|(at, _)| at).find(is_middle) else { return diff.into() };
    let (before, after) = diff.split_at(at);
    let before = before.rsplit_once('\n').map_or("", |(lines, _)| lines);
    format!("{before}\n[...]{}", after.find("\n@@ ").map_or("", |heading| &after[heading..])).into()
}

impl Changes {
    pub(crate) fn parse(diff: &str) -> Self {
        let mut changes = Self::default();
        for line in without_gap(diff).lines().filter(|line| !line.is_empty()) {
            let heading = line.strip_prefix("@@ ").and_then(|rest| rest.strip_suffix(" @@")?.split_once(' '));
            match (heading, Line::parse(line), changes.objects.last_mut()) {
                (Some((verb, object)), ..) => {
                    changes.objects.push(ObjectChange { verb: verb.into(), object: object.into(), lines: Vec::new() });
                }
                (_, Some(line), Some(change)) => change.lines.push(line),
                _ => changes.is_cut = true,
            }
        }
        let order = ["delete", "replace", "orphan", "update", "create"];
        changes.objects.sort_by_key(|change| order.iter().position(|verb| *verb == change.verb));
        changes
    }
}

/// Such as `1 to create, 2 to update, 0 to delete`.
pub fn counts<N: Display + Default + PartialEq>(create: N, update: N, delete: N, orphan: N) -> String {
    let orphans = if orphan == N::default() { String::new() } else { format!(", {orphan} to orphan") };
    format!("{create} to create, {update} to update, {delete} to delete{orphans}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deletions_come_first_and_a_cut_is_noticed() {
        let diff = "@@ create ConfigMap a/new @@\n+ data:\n@@ update Service a/web @@\n   7   ports:\n  ...\n  12 - - port: 80\n\
                    @@ delete Secret a/old @@\n[the rest is left out]\n";
        let changes = Changes::parse(diff);
        assert_eq!(Vec::from_iter(changes.objects.iter().map(|it| &it.verb)), ["delete", "update", "create"]);
        let lines = Vec::from_iter(changes.objects[1].lines.iter().map(|it| (it.sign, it.number, it.text.as_str())));
        assert_eq!(
            lines,
            [(Sign::Same, Some(7), "ports:"), (Sign::Gap, None, ""), (Sign::Removed, Some(12), "- port: 80")]
        );
        assert!(changes.is_cut);
    }

    #[test]
    fn no_line_is_given_to_the_wrong_object_when_the_middle_is_cut() {
        let object =
            |name: &str| format!("@@ create ConfigMap {name} @@\n{}", format!("+ {name}\n").repeat(OUTPUT_LIMIT / 4));
        let diff = object("a") + &object("b") + "@@ delete ConfigMap c @@\n- c\n";
        let changes = Changes::parse(&davit_model::text::cut(&diff, OUTPUT_LIMIT));
        assert!(changes.is_cut && changes.objects.len() == 2);
        assert!(changes.objects.iter().all(|it| it.lines.iter().all(|line| it.object.ends_with(&line.text))));
    }

    #[test]
    fn any_text_comes_back_from_its_line() {
        let mut random = fastrand::Rng::with_seed(22);
        for _ in 0..2000 {
            let pieces = [" ", "-", "+", "7", "80", "é", "@@", "...", ":"];
            let text: String = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            // Only the lines of a block of text can start with anything, and those are indented.
            let text = format!("  {text}");
            let (mark, sign) = [(' ', Sign::Same), ('+', Sign::Added), ('-', Sign::Removed)][random.usize(..3)];
            let number = random.bool().then(|| random.u32(1..20_000));
            let line = format!("{}{mark} {text}", number.map(|it| format!("{it:>4} ")).unwrap_or_default());
            assert_eq!(Line::parse(&line), Some(Line { sign, number, text }), "{line:?}");
        }
    }
}
