//! A chart's `.helmignore`: what `helm package` leaves out must not be published.

use glob::{MatchOptions, Pattern};

use crate::files::Files;
use crate::{Error, Result};

const FILE: &str = ".helmignore";

struct Rule {
    pattern: Pattern,
    /// Otherwise it is matched against the last part of a path.
    is_from_root: bool,
    is_for_folders: bool,
}

impl Rule {
    fn parse(line: &str) -> Result<Self> {
        let refuse = || Error::new(format!("{FILE}: cannot follow {line:?}; run `helm package`, and name its .tgz"));
        let text = line.trim_end_matches('/');
        let pattern = Pattern::new(&text.trim_start_matches('/').replace("[^", "[!"));
        let pattern = pattern.ok().filter(|_| !line.starts_with('!') && !line.contains('\\')).ok_or_else(refuse)?;
        Ok(Self { pattern, is_from_root: text.contains('/'), is_for_folders: text != line })
    }

    fn covers(&self, file: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let folders = file.match_indices('/').map(|(end, _)| &file[..end]);
        folders.chain((!self.is_for_folders).then_some(file)).any(|path| {
            let name = path.rsplit('/').next().filter(|_| !self.is_from_root).unwrap_or(path);
            self.pattern.matches_with(name, options)
        })
    }
}

pub(super) fn filter(mut files: Files) -> Result<Files> {
    let text = files.get(FILE).map(|content| String::from_utf8_lossy(content).into_owned()).unwrap_or_default();
    let lines = davit_yaml::without_bom(&text).lines().map(str::trim);
    let rules = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Rule::parse);
    let rules: Vec<_> = rules.collect::<Result<_>>()?;
    files.retain(|path, _| !rules.iter().any(|rule| rule.covers(path)));
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(rules: &str, paths: &[&str]) -> Result<Vec<String>> {
        let files = paths.iter().map(|path| (path.to_string(), "".into()));
        Ok(filter(files.chain([(FILE.into(), rules.to_owned().into())]).collect())?.into_keys().skip(1).collect())
    }

    #[test]
    fn names_match_anywhere_paths_from_the_root_and_a_slash_means_a_folder() {
        let paths = ["a/.env", "a/ci", "a/top.txt", "ci/x/y", "docs/a.md", "docs/b/c.md", "top.txt"];
        let rules = "\u{feff}.env\r\n# ci\r\n\r\nci/\r\n/top.txt\r\ndocs/*.md\r\n";
        assert_eq!(kept(rules, &paths).unwrap(), ["a/ci", "a/top.txt", "docs/b/c.md"]);
        assert!(kept("!keep", &paths).unwrap_err().to_string().contains("helm package"));
    }
}
