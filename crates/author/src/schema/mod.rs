//! A Package's `valuesSchema`, from the template step that an install's values go to.

mod chart;

use davit_api::{Inline, Inputs, TemplateStep, ValuesSource, YttStep};
use davit_fetch::{Tree, clean_path};
use davit_ytt::{Cache, DataValues, File, Input, Limits, Mode};
use serde_json::Value;

use crate::{documents, ytt_files};

pub(crate) fn values_step(steps: &[TemplateStep]) -> Option<&TemplateStep> {
    steps.iter().find(|step| step.ytt.is_some() || step.helm_template.is_some())
}

/// `None` also if the templates are at fault, which the render will report.
pub(crate) fn derive(steps: &[TemplateStep], tree: &Tree) -> Option<Value> {
    let step = values_step(steps)?;
    let Some(ytt) = &step.ytt else {
        return chart::schema(tree, &clean_path(&step.helm_template.as_ref()?.path)?, &defaults(step, tree)?);
    };
    let mut schema =
        inspect(ytt, tree, Mode::OpenApiSchema, true)?.pointer_mut("/components/schemas/dataValues")?.take();
    defaults(step, tree).inspect(|defaults| set_defaults(&mut schema, defaults));
    // Without a schema, ytt describes the values as anything.
    schema.get("type").is_some().then_some(schema)
}

/// The values of an install that gives none: the templates' own, and those of the step's `valuesFrom`.
pub(crate) fn defaults(step: &TemplateStep, tree: &Tree) -> Option<Value> {
    if let Some(ytt) = &step.ytt {
        return inspect(ytt, tree, Mode::DataValues, true);
    }
    let helm = step.helm_template.as_ref()?;
    let own = ytt_files::under(tree, &format!("./{}/values.yaml", helm.path)).into_iter().map(|it| it.content);
    let mut values = Value::Object(Default::default());
    for content in own.chain(values_files(&helm.values_from, tree)) {
        documents::parse(&content).ok()?.into_iter().for_each(|document| merge(&mut values, document));
    }
    Some(values)
}

/// Whether the defaults fail a ytt validation, which is how a schema says that a value must be set.
pub(crate) fn demands_values(steps: &[TemplateStep], tree: &Tree) -> bool {
    let works = |step, skip_validation| inspect(step, tree, Mode::DataValues, skip_validation).is_some();
    values_step(steps).and_then(|step| step.ytt.as_ref()).is_some_and(|step| works(step, true) && !works(step, false))
}

/// Those that the package itself holds.
fn values_files(sources: &[ValuesSource], tree: &Tree) -> Vec<bytes::Bytes> {
    let mut files = Vec::new();
    for ValuesSource { path, inline, .. } in sources {
        files.extend(inline.as_ref().map(|inline| inline.to_string().into()));
        let named = if path.is_empty() { Vec::new() } else { ytt_files::under(tree, path) };
        let is_folder = clean_path(path).is_some_and(|path| tree.is_directory(&path));
        files.extend(named.into_iter().filter(|it| !is_folder || it.is_yaml()).map(|it| it.content));
    }
    files
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

fn set_defaults(schema: &mut Value, values: &Value) {
    match schema.get_mut("properties").and_then(Value::as_object_mut) {
        Some(properties) => {
            let given = properties.iter_mut().filter_map(|(name, property)| Some((property, values.get(name)?)));
            given.for_each(|(property, value)| set_defaults(property, value));
        }
        None => schema.get_mut("default").into_iter().for_each(|default| default.clone_from(values)),
    }
}

fn inspect(step: &YttStep, tree: &Tree, mode: Mode, skip_validation: bool) -> Option<Value> {
    let (mut input, mut sources) = (Input::default(), ytt_files::of_step(step, true, tree));
    if let Some(Inline { paths, .. }) = &step.inline {
        let own = Inline { paths: paths.clone(), ..Inline::default() };
        sources.extend(ytt_files::under(&davit_fetch::inline_files(&own, &Inputs::default()).ok()?, "."));
    }
    input.files.extend(sources.into_iter().map(|source| File::new(source.name, source.content)));
    let values = values_files(&step.values_from, tree).into_iter();
    input.data_values.extend(values.map(|content| DataValues::file(File::new("values.yml", content))));
    input.file_marks = step.file_marks.iter().map(|mark| mark.parse().ok()).collect::<Option<_>>()?;
    input.options.ignore_unknown_comments = step.ignore_unknown_comments;
    input.options.strict = step.strict;
    (input.options.mode, input.options.skip_validation) = (mode, skip_validation);
    let output = davit_ytt::render(&input, &Limits::default(), &Cache::new(0)).ok()?;
    let document = output.documents().next().map(davit_yaml::Value::to_json);
    document.map_or_else(|| Some(Value::Object(Default::default())), Result::ok)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    pub(super) fn of(step: Value, files: &[(&str, &'static str)]) -> Option<Value> {
        let files = files.iter().map(|(path, text)| ((*path).to_owned(), (*text).into())).collect();
        derive(&[documents::typed(step).unwrap()], &crate::files::tree(&files))
    }

    #[test]
    fn a_strict_step_is_read_strictly() {
        let files = [("s.yml", "#@data/values-schema\n---\na: yes\n")];
        assert!(of(json!({"ytt": {}}), &files).is_some());
        assert_eq!(of(json!({"ytt": {"strict": true}}), &files), None);
    }

    #[test]
    fn validations_and_the_defaults_in_force_are_stated() {
        let schema = "#@data/values-schema\n---\n#@schema/validation min=1, max=9\na: 1\n\
            #@schema/nullable\n#@schema/validation one_of=['x', 'z'], min_len=1\nb: ''\n\
            #@schema/validation max_len=2\nc: ['']\n#@schema/validation min=5, when=lambda it: it != 0\nd: 0\n";
        let files = [
            ("config/s.yml", schema),
            ("config/v.yml", "#@data/values\n---\na: 2\nd: 6"),
            ("more.yml", "a: 3\nc: [x]"),
        ];
        let found = of(json!({"ytt": {"paths": ["config"], "valuesFrom": [{"path": "more.yml"}]}}), &files).unwrap();
        let expected = json!({
            "a": {"type": "integer", "default": 3, "minimum": 1, "maximum": 9},
            "b": {"type": "string", "nullable": true, "default": null, "minLength": 1, "enum": ["x", "z", null]},
            "c": {"type": "array", "items": {"type": "string", "default": ""}, "default": ["x"], "maxItems": 2},
            "d": {"type": "integer", "default": 6},
        });
        assert_eq!(found["properties"], expected);
    }
}
