//! The values that a command gives, as the keys of one Secret.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use davit_model::install::HELM_SET_KEY;
use davit_yaml::Limits;
use serde_json::{Map, Value};

use super::helm_set::Flag;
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
    /// Helm's flags of these names, which only a chart takes.
    pub set_json: Vec<String>,
    pub set_file: Vec<String>,
    pub set_literal: Vec<String>,
    /// Drops the install's values, whoever gave them.
    pub reset: bool,
}

impl Values {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.assignments().next().is_none() && !self.reset
    }

    /// In the order in which Helm applies them.
    fn assignments(&self) -> impl Iterator<Item = (Flag, &String)> {
        let lists = [
            (Flag::Json, &self.set_json),
            (Flag::Set, &self.set),
            (Flag::String, &self.set_string),
            (Flag::File, &self.set_file),
            (Flag::Literal, &self.set_literal),
        ];
        lists.into_iter().flat_map(|(flag, list)| list.iter().map(move |text| (flag, text)))
    }

    /// What the Secret of a package's install holds once these are laid over `data`.
    pub fn over(&self, data: Data) -> Result<Data> {
        self.lay_over(data, &self.files, SET_KEY, |tree, _| {
            self.assignments().try_for_each(|(flag, assignment)| match flag {
                Flag::Set | Flag::String => assign(tree, assignment, flag == Flag::Set),
                _ => Err(Error::new(format!("{} is for a chart; a package takes --set and --set-string", flag.name()))),
            })
        })
    }

    /// The same for a chart, where each flag means what it does to Helm.
    pub fn as_helm(&self, data: Data) -> Result<Data> {
        let paths = |path: &PathBuf| match path.to_str().filter(|_| !path.exists()) {
            Some(several) => several.split(',').map(PathBuf::from).collect(),
            None => vec![path.clone()],
        };
        self.lay_over(data, &Vec::from_iter(self.files.iter().flat_map(paths)), HELM_SET_KEY, |tree, data| {
            let mut files = Value::Null;
            let texts = data.iter().filter(|(key, _)| *key != HELM_SET_KEY).map(|(_, text)| text);
            let given = texts.flat_map(|text| documents(text).unwrap_or_default());
            given.filter(Value::is_object).for_each(|document| merge(&mut files, document));
            for (flag, text) in self.assignments() {
                let parsed = flag.parse(text).map_err(|problem| Error::new(format!("{} {problem}", flag.name())))?;
                for mut assignment in parsed {
                    if flag == Flag::File {
                        insert_files(&mut assignment.value)?;
                    }
                    assignment.apply(tree, &files);
                }
            }
            Ok(())
        })
    }

    /// `assign` changes the values under `set_key`.
    fn lay_over(
        &self,
        mut data: Data,
        files: &[PathBuf],
        set_key: &str,
        assign: impl FnOnce(&mut Value, &Data) -> Result<()>,
    ) -> Result<Data> {
        if self.reset || !files.is_empty() {
            data.clear();
        }
        for (index, path) in files.iter().enumerate() {
            data.insert(format!("values-{index:03}.yml"), read(path)?);
        }
        if self.assignments().next().is_some() {
            // An install that was changed from a package to a chart, or back, has the other key.
            let earlier = data.remove(SET_KEY).or(data.remove(HELM_SET_KEY)).map(|text| documents(&text)).transpose();
            let earlier = earlier.map_err(|_| Error::new(format!("{set_key} in the values Secret is not YAML")))?;
            let mut tree = earlier.and_then(|documents| documents.into_iter().next()).unwrap_or_default();
            assign(&mut tree, &data)?;
            let text = davit_yaml::to_yaml([&(&tree).into()], &Limits::default()).map_err(Error::new)?;
            data.insert(set_key.to_owned(), text.into_bytes());
        }
        if data.values().map(Vec::len).sum::<usize>() > MAX_BYTES {
            return Err(Error::new("the values are larger than the 1 MiB that a Secret holds"));
        }
        Ok(data)
    }
}

pub(crate) fn documents(text: &[u8]) -> Result<Vec<Value>, davit_yaml::Error> {
    davit_yaml::parse(text, &Limits::default())?.iter().map(davit_yaml::Value::to_json).collect()
}

/// Maps are merged, and all else is replaced.
pub(crate) fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

fn problem_with(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::new(format!("values file {}: {problem}", path.display()))
}

fn content(path: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(std::io::stdin()),
        false => Box::new(std::fs::File::open(path).map_err(|error| problem_with(path, error))?),
    };
    let mut text = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut text).map_err(|error| problem_with(path, error))?;
    if text.len() > MAX_BYTES {
        return Err(problem_with(path, "it is larger than the 1 MiB that a Secret holds"));
    }
    Ok(text)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let text = content(path)?;
    match documents(&text).map_err(|error| problem_with(path, error))?.iter().all(|it| it.is_object() || it.is_null()) {
        true => Ok(text),
        false => Err(problem_with(path, "it is not a map of keys to values")),
    }
}

/// Replaces a path, or each in a list, with the file's text.
fn insert_files(value: &mut Value) -> Result<()> {
    match value {
        Value::Array(paths) => paths.iter_mut().try_for_each(insert_files),
        Value::String(text) => {
            let path = PathBuf::from(&*text);
            *text = String::from_utf8(content(&path)?).map_err(|_| problem_with(&path, "it is not UTF-8 text"))?;
            Ok(())
        }
        _ => Ok(()),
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
