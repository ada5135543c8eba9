//! Reads version ranges: Carvel's forms, and those of Helm and npm that Carvel rejects.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::str::FromStr;

use semver::{Prerelease, Version};

use super::range::{Range, RangeError, Span, Test};

const MAX_LENGTH: usize = 4096;
/// Longest first, so that a prefix match finds the whole operator.
const OPERATORS: [&str; 13] = [">=", "=>", "<=", "=<", "==", "!=", "~>", ">", "<", "=", "!", "~", "^"];

impl FromStr for Range {
    type Err = RangeError;

    fn from_str(text: &str) -> Result<Self, RangeError> {
        let error = |problem| RangeError { constraints: text.chars().take(100).collect(), problem };
        if text.len() > MAX_LENGTH {
            return Err(error(format!("longer than {MAX_LENGTH} bytes")));
        }
        if text.trim().is_empty() {
            return Ok(Self(vec![Vec::new()]));
        }
        text.split("||").map(alternative).collect::<Result<_, _>>().map(Self).map_err(error)
    }
}

fn alternative(text: &str) -> Result<Vec<Test>, String> {
    let mut words = text.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty()).peekable();
    let mut tests = Vec::new();
    while let Some(word) = words.next() {
        let operator = OPERATORS.into_iter().find(|operator| word.starts_with(operator)).unwrap_or("");
        let operand = match &word[operator.len()..] {
            "" => words.next().ok_or_else(|| format!("{operator:?} needs a version after it"))?,
            attached => attached,
        };
        let operand = Operand::parse(operand)?;
        if operator.is_empty() && words.next_if_eq(&"-").is_some() {
            let end = Operand::parse(words.next().ok_or("\"-\" needs a version after it")?)?;
            tests.push(Test::Within((operand.span().0, end.span().1)));
        } else {
            tests.push(operand.test(operator));
        }
    }
    if tests.is_empty() {
        return Err("an alternative is empty".to_owned());
    }
    Ok(tests)
}

/// A version, of which only the leading `given` numbers were written.
struct Operand {
    lowest: Version,
    given: usize,
    /// Carvel's `1.x` ends below `2.0.0`, whereas Helm's and npm's forms also end below its prereleases.
    carvel_wildcard: bool,
}

impl Operand {
    fn parse(word: &str) -> Result<Self, String> {
        let text = word.strip_prefix('v').unwrap_or(word);
        if let Ok(lowest) = text.parse() {
            return Ok(Self { lowest, given: 3, carvel_wildcard: false });
        }
        let invalid = || format!("{:?} is not a version", word.chars().take(100).collect::<String>());
        let is_wildcard = |part: &str| matches!(part, "x" | "X" | "*");
        // Helm's idiom for a floor that prereleases pass too: >=1.30-0.
        let (text, with_prereleases) = text.strip_suffix("-0").map_or((text, false), |text| (text, true));
        let parts: Vec<&str> = text.split('.').collect();
        let given = parts.iter().take_while(|part| !is_wildcard(part)).count();
        if parts.len() > 3 || given == 3 || !parts[given..].iter().all(|part| is_wildcard(part)) {
            return Err(invalid());
        }
        let number = |index: usize| match parts[..given].get(index) {
            Some(&part) if part.starts_with('+') => Err(invalid()),
            Some(&part) => u64::from_str(part).map_err(|_| invalid()),
            None => Ok(0),
        };
        let lowest = Version::new(number(0)?, number(1)?, 0);
        let lowest = if with_prereleases { first_prerelease(lowest) } else { lowest };
        Ok(Self { lowest, given, carvel_wildcard: text.ends_with(".x") })
    }

    /// The first release that differs in one of the leading `fixed` numbers.
    fn next(&self, fixed: usize) -> Option<Version> {
        let Version { major, minor, patch, .. } = self.lowest;
        match fixed {
            0 => None,
            1 => Some(Version::new(major.checked_add(1)?, 0, 0)),
            2 => Some(Version::new(major, minor.checked_add(1)?, 0)),
            _ => Some(Version::new(major, minor, patch.checked_add(1)?)),
        }
    }

    /// From this version on, while its leading `fixed` numbers stay.
    fn keeping(&self, fixed: usize) -> Span {
        let start = if self.given == 0 { Unbounded } else { Included(self.lowest.clone()) };
        (start, self.next(fixed).map_or(Unbounded, |next| Excluded(first_prerelease(next))))
    }

    /// Every version that the operand stands for.
    fn span(&self) -> Span {
        match self.next(self.given) {
            _ if self.given == 3 => (Included(self.lowest.clone()), Included(self.lowest.clone())),
            Some(next) if self.carvel_wildcard => (Included(self.lowest.clone()), Excluded(next)),
            _ => self.keeping(self.given),
        }
    }

    fn test(self, operator: &str) -> Test {
        let (start, end) = self.span();
        let complete = self.given == 3;
        match operator {
            "!" | "!=" => Test::Outside((start, end)),
            ">=" | "=>" => Test::Within((start, Unbounded)),
            "<=" | "=<" => Test::Within((Unbounded, end)),
            ">" => Test::Outside((Unbounded, end)),
            "<" if complete || self.carvel_wildcard => Test::Outside((start, Unbounded)),
            "<" => Test::Outside((start.map(first_prerelease), Unbounded)),
            "~" | "~>" => Test::Within(self.keeping(self.given.min(2))),
            "^" => {
                let zeros = [self.lowest.major, self.lowest.minor].iter().take_while(|number| **number == 0).count();
                Test::Within(self.keeping(self.given.min(zeros + 1)))
            }
            _ if complete => Test::Exactly(self.lowest),
            _ => Test::Within((start, end)),
        }
    }
}

fn first_prerelease(version: Version) -> Version {
    Version { pre: Prerelease::new("0").unwrap_or_default(), ..version }
}
