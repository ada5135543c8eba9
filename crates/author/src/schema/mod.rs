//! A Package's `valuesSchema`, from the template step that an install's values go to.

mod chart;

use davit_api::{Inline, Inputs, TemplateStep, YttStep};
use davit_fetch::{Tree, clean_path};
use davit_ytt::{Cache, File, Input, Limits, Mode};
use serde_json::Value;

/// `None` also if the templates are at fault, which the render will report.
pub(crate) fn derive(steps: &[TemplateStep], tree: &Tree) -> Option<Value> {
    let step = steps.iter().find(|step| step.ytt.is_some() || step.helm_template.is_some())?;
    match (&step.ytt, &step.helm_template) {
        (Some(ytt), _) => of_ytt(ytt, tree),
        (_, helm) => chart::schema(tree, &clean_path(&helm.as_ref()?.path)?),
    }
}

fn of_ytt(step: &YttStep, tree: &Tree) -> Option<Value> {
    let mut input = Input::default();
    let everything = [".".to_owned()];
    for path in if step.paths.is_empty() { &everything[..] } else { &step.paths } {
        input.files.extend(files_at(tree, &clean_path(path)?));
    }
    if let Some(Inline { paths, .. }) = &step.inline {
        let own = Inline { paths: paths.clone(), ..Inline::default() };
        input.files.extend(files_at(&davit_fetch::inline_files(&own, &Inputs::default()).ok()?, ""));
    }
    input.file_marks = step.file_marks.iter().map(|mark| mark.parse().ok()).collect::<Option<_>>()?;
    input.options.ignore_unknown_comments = step.ignore_unknown_comments;
    input.options.strict = step.strict;
    (input.options.mode, input.options.skip_validation) = (Mode::OpenApiSchema, true);
    let output = davit_ytt::render(&input, &Limits::default(), &Cache::new(0)).ok()?;
    let schema = output.documents().next()?.to_json().ok()?.pointer_mut("/components/schemas/dataValues")?.take();
    // Without a schema, ytt describes the values as anything.
    schema.get("type").is_some().then_some(schema)
}

fn files_at(tree: &Tree, path: &str) -> Vec<File> {
    let single = tree.file(path).map(|file| (path.rsplit('/').next().unwrap_or_default(), file));
    let found = single.into_iter().chain(tree.files_under(path));
    let mut files: Vec<_> = found.map(|(name, file)| File::new(name, file.content().clone())).collect();
    davit_ytt::sort_directory(&mut files);
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strict_step_is_read_strictly() {
        let paths = [("s.yml".to_owned(), "#@data/values-schema\n---\na: yes\n".to_owned())].into();
        let tree = davit_fetch::inline_files(&Inline { paths, ..Inline::default() }, &Inputs::default()).unwrap();
        assert!(of_ytt(&YttStep::default(), &tree).is_some());
        assert_eq!(of_ytt(&YttStep { strict: true, ..YttStep::default() }, &tree), None);
    }
}
