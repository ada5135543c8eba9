//! Hands an install's values, and its Package's schema for them, to the App's template steps.

use davit_api::{
    AppSpec, InlineRef, InlineSource, InstallValues, KeyRef, OpenApiSchema, Package, PackageInstall, TemplateStep,
    ValuesSchema, ValuesSource,
};
use kube::ResourceExt;

use crate::Failure;

pub(super) const EXTENSION: &str = "ext.packaging.carvel.dev/";

pub(super) fn extension<'a>(install: &'a PackageInstall, name: &str) -> Option<&'a String> {
    install.annotations().get(&format!("{EXTENSION}{name}"))
}

pub(super) fn apply(spec: &mut AppSpec, install: &PackageInstall, package: &Package) -> Result<(), Failure> {
    let schemas = [&package.spec.values_schema, &spec.values_schema];
    let schema = schemas.into_iter().flatten().find_map(|schema| schema.open_api_v3.as_ref());
    spec.values_schema =
        schema.map(OpenApiSchema::without_prose).map(|schema| ValuesSchema { open_api_v3: Some(schema) });

    apply_annotations(&mut spec.template, install);
    let as_overlays = extension(install, "ytt-data-values-overlays").is_some();
    for (index, values) in install.spec.values.iter().enumerate() {
        add(&mut spec.template, values, as_overlays, &package.name_any())
            .map_err(|problem| Failure::invalid_spec(format!("spec.values[{index}] {problem}")))?;
    }
    Ok(())
}

fn add(steps: &mut [TemplateStep], values: &InstallValues, as_overlays: bool, package: &str) -> Result<(), String> {
    let source = source(values).ok_or("needs exactly one of secretRef.name, configMapRef.name and inline")?;
    let mut targets: Vec<_> = values.template_steps.iter().map(|step| *step as usize).collect();
    targets.sort_unstable();
    targets.dedup();
    if targets.is_empty() {
        let first = steps.iter().position(|step| step.ytt.is_some() || step.helm_template.is_some());
        let hint = steps.iter().position(|step| step.cue.is_some());
        let hint = hint.map(|cue| format!("; for its cue step, set templateSteps: [{cue}]")).unwrap_or_default();
        targets.push(
            first.ok_or(format!("would have no effect: Package {package} has no ytt or helmTemplate step{hint}"))?,
        );
    }
    for target in targets {
        match steps.get_mut(target) {
            Some(TemplateStep { ytt: Some(ytt), .. }) if as_overlays && source.inline.is_none() => {
                ytt.inline.get_or_insert_default().paths_from.push(as_files(&source));
            }
            Some(TemplateStep { ytt: Some(ytt), .. }) => ytt.values_from.push(source.clone()),
            Some(TemplateStep { helm_template: Some(helm), .. }) => helm.values_from.push(source.clone()),
            Some(TemplateStep { cue: Some(cue), .. }) => cue.values_from.push(source.clone()),
            _ => {
                let takes = |step: &TemplateStep| step.values_from().is_some();
                let usable: Vec<_> = (0..steps.len()).filter(|at| takes(&steps[*at])).collect();
                return Err(format!(
                    "names template step {target}, but in Package {package} only {usable:?} take values"
                ));
            }
        }
    }
    Ok(())
}

fn source(
    InstallValues { secret_ref, config_map_ref, inline, template_steps: _ }: &InstallValues,
) -> Option<ValuesSource> {
    let is_valid = match (secret_ref, config_map_ref, inline) {
        (Some(named), None, None) | (None, Some(named), None) => !named.name.is_empty(),
        (None, None, Some(_)) => true,
        _ => false,
    };
    is_valid.then(|| ValuesSource {
        secret_ref: secret_ref.clone(),
        config_map_ref: config_map_ref.clone(),
        inline: inline.clone(),
        ..ValuesSource::default()
    })
}

fn as_files(source: &ValuesSource) -> InlineSource {
    let files = |KeyRef { name, key }| InlineRef { name, key, ..InlineRef::default() };
    InlineSource {
        secret_ref: source.secret_ref.clone().map(files),
        config_map_ref: source.config_map_ref.clone().map(files),
    }
}

fn apply_annotations(steps: &mut [TemplateStep], install: &PackageInstall) {
    if let Some(ytt) = steps.iter_mut().find_map(|step| step.ytt.as_mut()) {
        for secret in named_secrets(install, "ytt-paths-from-secret-name") {
            ytt.inline.get_or_insert_default().paths_from.push(as_files(&secret));
        }
    }
    if let Some(helm) = steps.iter_mut().find_map(|step| step.helm_template.as_mut()) {
        helm.values_from.extend(named_secrets(install, "helm-template-values-from-secret-name"));
        if let Some(name) = extension(install, "helm-template-name") {
            helm.name.clone_from(name);
        }
        if let Some(namespace) = extension(install, "helm-template-namespace") {
            helm.namespace.clone_from(namespace);
        }
    }
}

/// The Secrets in the annotations `name` and `name.<suffix>`, in order of suffix.
fn named_secrets(install: &PackageInstall, name: &str) -> Vec<ValuesSource> {
    let matches = |key: &str| {
        let suffix = key.strip_prefix(EXTENSION).and_then(|key| key.strip_prefix(name));
        suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
    };
    let found = install.annotations().iter().filter(|(key, _)| matches(key));
    let secrets = found.map(|(_, secret)| KeyRef { name: secret.clone(), key: String::new() });
    secrets.map(|secret| ValuesSource { secret_ref: Some(secret), ..ValuesSource::default() }).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    use super::*;

    fn app(extensions: &[(&str, &str)], values: &Value, steps: &Value, schema: &Value) -> Result<Value, String> {
        let annotations: BTreeMap<_, _> =
            extensions.iter().map(|(key, value)| (format!("{EXTENSION}{key}"), value)).collect();
        let install = json!({"metadata": {"annotations": annotations}, "spec": {"values": values}});
        let package = json!({"refName": "r", "version": "1.0.0", "valuesSchema": {"openAPIv3": schema}});
        let package = json!({"metadata": {"name": "p"}, "spec": package});
        let mut spec = serde_json::from_value(json!({"template": steps})).unwrap();
        apply(&mut spec, &serde_json::from_value(install).unwrap(), &serde_json::from_value(package).unwrap())
            .map_err(|failure| failure.message)?;
        Ok(json!(spec))
    }

    fn steps(extensions: &[(&str, &str)], values: &Value, steps: &Value) -> Result<Value, String> {
        app(extensions, values, steps, &Value::Null).map(|app| app["template"].clone())
    }

    #[test]
    fn values_go_to_the_first_step_that_takes_them() {
        let values = json!([{"secretRef": {"name": "v", "key": "k"}}]);
        let annotations = [
            ("helm-template-values-from-secret-name", "h"),
            ("helm-template-name", "release"),
            ("helm-template-namespace", "there"),
            ("ytt-paths-from-secret-name.2", "c"),
            ("ytt-paths-from-secret-name.10", "b"),
            ("ytt-paths-from-secret-name", "a"),
            ("ytt-paths-from-secret-names", "unrelated"),
        ];
        let chain = json!([{"cue": {}}, {"helmTemplate": {}}, {"ytt": {}}, {"ytt": {}}]);
        let secret = |name| json!({"secretRef": {"name": name}});
        let expected = json!([
            {"cue": {}},
            {"helmTemplate": {"name": "release", "namespace": "there", "valuesFrom": [secret("h"), values[0]]}},
            {"ytt": {"inline": {"pathsFrom": [secret("a"), secret("b"), secret("c")]}}},
            {"ytt": {}},
        ]);
        assert_eq!(steps(&annotations, &values, &chain).unwrap(), expected);
    }

    #[test]
    fn as_overlays_only_files_become_paths() {
        let values = json!([{"secretRef": {"name": "s"}}, {"configMapRef": {"name": "m"}}, {"inline": {"a": 1}}]);
        assert_eq!(
            steps(&[("ytt-data-values-overlays", "")], &values, &json!([{"ytt": {}}])).unwrap(),
            json!([{"ytt": {"inline": {"pathsFrom": [values[0], values[1]]}, "valuesFrom": [values[2]]}}])
        );
    }

    #[test]
    fn template_steps_aim_values() {
        let values = json!([{"inline": {"a": null}, "templateSteps": [2, 0, 2]}, {"configMapRef": {"name": "m"}}]);
        let inline = json!([{"inline": {"a": null}}]);
        assert_eq!(
            steps(&[], &values, &json!([{"cue": {}}, {"ytt": {}}, {"ytt": {}}])).unwrap(),
            json!([{"cue": {"valuesFrom": inline}}, {"ytt": {"valuesFrom": [values[1]]}}, {"ytt": {"valuesFrom": inline}}])
        );
    }

    #[test]
    fn values_that_reach_no_step_are_refused() {
        for (values, expected) in [
            (json!({"inline": {}}), "has no ytt or helmTemplate step; for its cue step, set templateSteps: [0]"),
            (json!({"inline": {}, "templateSteps": [1]}), "names template step 1, but in Package p only [0] take"),
            (json!({"inline": {}, "templateSteps": [2]}), "names template step 2"),
            (json!({"inline": {}, "secretRef": {"name": "s"}}), "spec.values[0] needs exactly one of"),
            (json!({"configMapRef": {}}), "needs exactly one of"),
        ] {
            let message = steps(&[], &json!([values]), &json!([{"cue": {}}, {"kbld": {}}])).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn the_app_gets_the_schema_without_prose() {
        let kept = json!({"default": {"title": "x"}, "enum": [{"description": 1}], "x-kubernetes-int-or-string": true});
        let wordy = json!({"description": "d", "x-example-description": "e", "example": 1, "title": "t"});
        let schema = |inner: &Value| json!({"properties": {"title": kept, "list": {"items": inner, "oneOf": [inner]}}});
        let app = app(&[], &json!([]), &json!([]), &schema(&wordy)).unwrap();
        assert_eq!(app["valuesSchema"]["openAPIv3"], schema(&json!({})));
    }
}
