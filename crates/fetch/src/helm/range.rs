//! Choosing a chart's version as Helm does.

use davit_api::version::{Range, parse_loose, parse_tag};

use crate::error::{Cause, one_line};

pub(super) struct Wanted<'a> {
    text: &'a str,
    /// Each alternative of the range, and whether it admits prereleases, which it does by naming one.
    alternatives: Vec<(Range, bool)>,
}

impl<'a> Wanted<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self, Cause> {
        let text = text.trim();
        let parse = |text: &str| text.parse::<Range>().map_err(|error| Cause::Invalid(one_line(&error.to_string())));
        if let Err(invalid) = parse(text) {
            let version = parse_loose(text).ok_or(invalid)?;
            return Ok(Self { text, alternatives: vec![(parse(&version.to_string())?, true)] });
        }
        let names_prerelease = |word: &str| word != "-" && word.split('+').next().is_some_and(|it| it.contains('-'));
        let alternative = |text: &str| Ok((parse(text)?, text.split([' ', ',']).any(names_prerelease)));
        Ok(Self { text, alternatives: text.split("||").map(alternative).collect::<Result<_, Cause>>()? })
    }

    pub(super) fn is_one_version(&self) -> bool {
        parse_loose(self.text).is_some()
    }

    /// The version that is spelt the same, or else the highest in the range.
    pub(super) fn pick<'c, T>(&self, offered: &'c [T], version: impl Fn(&T) -> &String) -> Result<&'c T, Cause> {
        if let Some(same) = offered.iter().find(|item| version(item) == self.text) {
            return Ok(same);
        }
        let parsed: Vec<_> = offered.iter().filter_map(|item| Some((parse_loose(version(item))?, item))).collect();
        let best = self.alternatives.iter().filter_map(|(range, prereleases)| {
            range
                .highest(parsed.iter().filter(|(version, _)| *prereleases || version.pre.is_empty()).cloned().collect())
        });
        best.max_by(|(a, _), (b, _)| a.cmp(b)).map(|(_, item)| item).ok_or_else(|| {
            let highest = parsed.iter().map(|(version, _)| version).max();
            let hint = highest.map_or("none is offered".to_owned(), |version| format!("the highest is {version}"));
            Cause::NotFound(one_line(&format!("no version of the chart fits {:?}; {hint}", self.text)))
        })
    }
}

pub(super) fn is_full(version: &str) -> bool {
    parse_tag(version).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_they_do_to_helm() {
        let offered = ["1.2.0", "v1.10.0", "1.3", "1.2.9+b-1", "2.0.0-rc.1", "0.09.1", "latest"].map(String::from);
        for (range, picked) in [
            ("", Some("v1.10.0")),
            ("*", Some("v1.10.0")),
            ("1.10.0", Some("v1.10.0")),
            ("1.2", Some("1.2.9+b-1")),
            ("1.3", Some("1.3")),
            ("~1.3.0", Some("1.3")),
            ("1.0 - 3.0", Some("v1.10.0")),
            (">=1.0.0-0", Some("2.0.0-rc.1")),
            ("<1.0.0-0 || >1.10.0", Some("0.09.1")),
            ("2.0.0-rc.1", Some("2.0.0-rc.1")),
            ("0.9.01", Some("0.09.1")),
            ("^2", None),
        ] {
            let wanted = Wanted::parse(range).unwrap();
            assert_eq!(wanted.pick(&offered, |it| it).ok().map(String::as_str), picked, "{range}");
        }
    }
}
