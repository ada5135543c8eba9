use serde_json::Value;

fn undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        if field["description"].as_str().unwrap_or_default().is_empty() {
            found.push(path.clone());
        }
        undescribed(field, &path, found);
        undescribed(&field["items"], &path, found);
    }
}

#[test]
fn every_field_has_a_description() {
    let mut found = Vec::new();
    for crd in davit_api::crds() {
        let schema = serde_json::to_value(&crd.spec.versions[0].schema).unwrap();
        assert!(schema["openAPIV3Schema"]["properties"]["spec"]["properties"].is_object());
        undescribed(&schema["openAPIV3Schema"], &crd.spec.names.kind, &mut found);
    }
    assert_eq!(found, Vec::<String>::new());
}

#[test]
fn no_field_of_a_spec_has_a_schema_default() {
    // A default would be stored, and could no longer be told from the consumer's choice.
    for crd in davit_api::crds() {
        let schema = serde_json::to_value(&crd.spec.versions[0].schema).unwrap();
        assert!(!schema["openAPIV3Schema"]["properties"]["spec"].to_string().contains("\"default\":"));
    }
}
