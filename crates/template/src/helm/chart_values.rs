//! The values that a chart sets by itself, with those of its subcharts. A default must not override any of them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;

use davit_yaml::{Node, Nodes, Value};

use crate::budget::Budget;
use crate::schema::merge;

const MAX_LEVELS: usize = 16;
const MAX_IMPORT_DEPTH: usize = 16;

/// By path from the chart's directory.
pub(super) type Files<'a> = BTreeMap<String, Cow<'a, [u8]>>;

/// A subchart that is switched off counts too. `None` if the chart is broken or past a limit.
pub(super) fn of(files: Files<'_>, level: usize, budget: &mut Budget) -> Option<Chart> {
    let mut read = |name: &str| {
        let documents = files.get(name).map_or(Ok(Vec::new()), |text| budget.parse_yaml(text)).ok()?;
        let mut merged = Value::Mapping(Nodes::default());
        documents.iter().filter(|document| !document.is_null()).for_each(|document| merge(&mut merged, document));
        Some(merged)
    };
    let (metadata, requirements, own) = (read("Chart.yaml")?, read("requirements.yaml")?, read("values.yaml")?);
    let dependencies: Vec<_> = items(&metadata, "dependencies").chain(items(&requirements, "dependencies")).collect();
    let mut values = Value::Mapping(Nodes::default());
    for files in subcharts(files, budget).filter(|_| level < MAX_LEVELS)? {
        let subchart = of(files, level + 1, budget)?;
        budget.work(dependencies.len()).ok()?;
        let mut uses: Vec<_> = dependencies.iter().copied().filter(|it| text(it, "name") == subchart.name).collect();
        uses.extend(uses.is_empty().then_some(&Value::Null));
        for dependency in uses {
            let alias = Some(text(dependency, "alias")).filter(|alias| !alias.is_empty()).unwrap_or(&subchart.name);
            let mut parts = vec![Value::mapping([(alias, subchart.values.clone())])];
            parts.extend(subchart.values.get("global").map(|global| Value::mapping([("global", global.clone())])));
            parts.extend(items(dependency, "import-values").filter_map(|import| imported(import, &subchart.values)));
            for part in parts {
                budget.count(&part).ok()?;
                merge(&mut values, &part);
            }
        }
    }
    merge(&mut values, &own);
    Some(Chart { name: text(&metadata, "name").to_owned(), values })
}

pub(super) struct Chart {
    name: String,
    pub(super) values: Value,
}

fn text<'a>(map: &'a Value, key: &str) -> &'a str {
    map.get(key).and_then(Value::as_str).unwrap_or_default()
}

fn items<'a>(map: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    map.get(key).and_then(Value::children).into_iter().flat_map(|nodes| nodes.iter()).map(|node| &node.value)
}

/// An entry of `import-values` is a name under `exports`, or two dotted paths.
fn imported(import: &Value, subchart: &Value) -> Option<Value> {
    if let Some(name) = import.as_str() {
        return name.split('.').try_fold(subchart.get("exports")?, Value::get).cloned();
    }
    let value = text(import, "child").split('.').try_fold(subchart, Value::get)?.clone();
    let parents: Vec<_> = text(import, "parent").rsplit('.').filter(|key| !key.is_empty()).collect();
    let nest = |inner, key: &&str| Value::Mapping(vec![Node::entry((*key).into(), inner)].into());
    (parents.len() <= MAX_IMPORT_DEPTH).then(|| parents.iter().fold(value, nest))
}

fn subcharts<'a>(files: Files<'a>, budget: &mut Budget) -> Option<Vec<Files<'a>>> {
    let (mut archives, mut directories) = (Vec::new(), BTreeMap::<String, Files<'_>>::new());
    for (path, content) in files {
        let Some(path) = path.strip_prefix("charts/").filter(|path| !path.starts_with(['_', '.'])) else { continue };
        match path.split_once('/') {
            Some((name, rest)) => drop(directories.entry(name.into()).or_default().insert(rest.into(), content)),
            None if path.ends_with(".tgz") => archives.push(unpack(&content, budget)?),
            None => {}
        }
    }
    Some(directories.into_values().chain(archives).collect())
}

/// Keeps only the files that bear on values.
pub(super) fn unpack(archive: &[u8], budget: &mut Budget) -> Option<Files<'static>> {
    let mut files = Files::new();
    let room = budget.bytes_left() as u64;
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive).take(room));
    for entry in archive.entries().ok()? {
        let mut entry = entry.ok()?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        budget.allocate(usize::try_from(entry.size()).ok()?.saturating_add(512 + path.len())).ok()?;
        let Some((_, path)) = path.split_once('/') else { continue };
        if ["Chart.yaml", "requirements.yaml", "values.yaml", ".tgz"].iter().any(|end| path.ends_with(end)) {
            let mut content = Vec::new();
            entry.read_to_end(&mut content).ok()?;
            files.insert(path.to_owned(), content.into());
        }
    }
    Some(files)
}
