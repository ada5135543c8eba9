//! The values that a command gives, as the keys of one Secret.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use davit_yaml::Limits;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// What a Secret can hold.
const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
/// Keys apply in order, so this one comes after the numbered files.
const SET_KEY: &str = "values-set.yml";

pub(crate) type Data = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, Default)]
pub struct Values {
    /// They replace all that earlier commands gave. `-` is standard input.
    pub files: Vec<PathBuf>,
    /// `a.b=VALUE`, where a number, a boolean, `null`, `[..]` or `{..}` is YAML.
    pub set: Vec<String>,
    /// `a.b=TEXT`.
    pub set_string: Vec<String>,
    /// Drops the install's values, whoever gave them.
    pub reset: bool,
}

impl Values {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.set.is_empty() && self.set_string.is_empty() && !self.reset
    }

    /// What the Secret holds once these are laid over `data`.
    pub fn over(&self, mut data: Data) -> Result<Data> {
        if self.reset || !self.files.is_empty() {
            data.clear();
        }
        for (index, path) in self.files.iter().enumerate() {
            data.insert(format!("values-{index:03}.yml"), read(path)?);
        }
        if !self.set.is_empty() || !self.set_string.is_empty() {
            let earlier = data.get(SET_KEY).map(|text| documents(text)).transpose();
            let earlier = earlier.map_err(|_| Error::new(format!("{SET_KEY} in the values Secret is not YAML")))?;
            let mut tree = earlier.and_then(|documents| documents.into_iter().next()).unwrap_or_default();
            self.set.iter().try_for_each(|assignment| assign(&mut tree, assignment, true))?;
            self.set_string.iter().try_for_each(|assignment| assign(&mut tree, assignment, false))?;
            let text = davit_yaml::to_yaml([&(&tree).into()], &Limits::default()).map_err(Error::new)?;
            data.insert(SET_KEY.to_owned(), text.into_bytes());
        }
        if data.values().map(Vec::len).sum::<usize>() > MAX_BYTES {
            return Err(Error::new("the values are larger than the 1 MiB that a Secret holds"));
        }
        Ok(data)
    }
}

fn documents(text: &[u8]) -> Result<Vec<Value>, davit_yaml::Error> {
    davit_yaml::parse(text, &Limits::default())?.iter().map(davit_yaml::Value::to_json).collect()
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let problem = |problem: &dyn std::fmt::Display| Error::new(format!("values file {}: {problem}", path.display()));
    let source: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(std::io::stdin()),
        false => Box::new(std::fs::File::open(path).map_err(|error| problem(&error))?),
    };
    let mut text = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut text).map_err(|error| problem(&error))?;
    if text.len() > MAX_BYTES {
        return Err(problem(&"it is larger than the 1 MiB that a Secret holds"));
    }
    match documents(&text).map_err(|error| problem(&error))?.iter().all(|it| it.is_object() || it.is_null()) {
        true => Ok(text),
        false => Err(problem(&"it is not a map of keys to values")),
    }
}

/// `\.` is a dot inside a key. Errors never show the value.
fn assign(tree: &mut Value, assignment: &str, is_yaml: bool) -> Result<()> {
    let (path, text) = assignment.split_once('=').ok_or_else(|| Error::new("--set and --set-string take KEY=VALUE"))?;
    let keys: Vec<_> = path.replace("\\.", "\0").split('.').map(|key| key.replace('\0', ".")).collect();
    if keys.len() > MAX_DEPTH || keys.iter().any(|key| key.is_empty() || key.contains('[')) {
        return Err(Error::new(format!(
            "{path:?} is not a key such as ingress.host; set a list whole, as in hosts=[a,b]"
        )));
    }
    let parsed = documents(text.as_bytes()).ok().filter(|_| is_yaml).and_then(|documents| documents.into_iter().next());
    let value = match parsed {
        // Words with a colon, a dash or a comment sign are text, as `davit render` has them.
        Some(value) if text.starts_with(['[', '{', '"', '\'']) => value,
        Some(value @ Value::Number(_)) if !text.contains(char::is_whitespace) => value,
        Some(value) if text == "true" || text == "false" => value,
        _ if is_yaml && text == "null" => Value::Null,
        _ => text.into(),
    };
    let mut place = tree;
    for key in keys {
        if !place.is_object() {
            *place = Map::new().into();
        }
        place = &mut place[key];
    }
    *place = value;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(data: Data, set: &[&str], set_string: &[&str]) -> Result<Data> {
        let owned = |list: &[&str]| list.iter().map(|text| text.to_string()).collect();
        Values { set: owned(set), set_string: owned(set_string), ..Values::default() }.over(data)
    }

    #[test]
    fn assignments_add_to_earlier_ones() {
        let first = set(Data::new(), &["a.b=1", "a.c=[x,z]", "h=no", "d=", "e=1", "g=2024 #1"], &[]).unwrap();
        let second = set(first, &["a.b=true", r"e.k8s\.io=a=b"], &["f=no"]).unwrap();
        let expected = json!({"a": {"b": true, "c": ["x", "z"]}, "d": "", "e": {"k8s.io": "a=b"}, "f": "no", "g": "2024 #1", "h": "no"});
        assert_eq!(documents(&second[SET_KEY]).unwrap(), [expected]);
    }

    #[test]
    fn a_bad_assignment_is_refused_without_its_value() {
        for bad in ["hunter2", "=hunter2", "a..b=hunter2", "a[0]=hunter2"] {
            assert!(!set(Data::new(), &[bad], &[]).unwrap_err().to_string().contains("hunter2"), "{bad}");
        }
    }

    #[test]
    fn files_replace_what_was_there_and_must_be_maps() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let over = |text: &str| {
            std::fs::write(&file, text).unwrap();
            Values { files: vec![file.path().into()], ..Values::default() }.over([(SET_KEY.into(), Vec::new())].into())
        };
        assert_eq!(
            over("\u{feff}# c\r\n---\r\n---\r\na: 1\r\n").unwrap().keys().collect::<Vec<_>>(),
            ["values-000.yml"]
        );
        assert!(over("- a").unwrap_err().to_string().ends_with("not a map of keys to values"));
        assert!(over(&"#".repeat(MAX_BYTES + 1)).unwrap_err().to_string().contains("1 MiB"));
    }
}
