//! Published packages, rendered as a Package renders them.

use std::path::{Path, PathBuf};

use davit_fetch::{File, TreeBuilder};
use serde_json::{Value, json};

use crate::support::{App, skip};

fn add_files(tree: &mut TreeBuilder, root: &Path, path: &Path) {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| add_files(tree, root, &entry.unwrap().path())),
        Err(_) => {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap();
            tree.add_file(name.to_owned(), File::new(std::fs::read(path).unwrap()));
        }
    }
}

fn images(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(images).collect(),
        Value::Object(fields) => {
            fields.get("image").and_then(Value::as_str).into_iter().chain(fields.values().flat_map(images)).collect()
        }
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn packages_get_their_locked_images() {
    let packages = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/ytt/packages");
    if !packages.is_dir() {
        return skip("../shared/ytt/packages");
    }
    for (name, values) in
        [("tce-cert-manager-1.9.1", "namespace: certs"), ("tce-contour-1.19.1", ""), ("tce-fluent-bit-1.9.5", "")]
    {
        let (root, mut tree) = (packages.join(name), TreeBuilder::default());
        add_files(&mut tree, &root, &root);
        let mut app = App::of(&[]).secret("values", &[("values.yml", values)]);
        app.fetched = tree.build().into();
        let ytt = json!({"paths": ["config/"], "valuesFrom": [{"secretRef": {"name": "values"}}]});
        let documents = app.documents(&json!([{"ytt": ytt}, {"kbld": {"paths": ["-", ".imgpkg/images.yml"]}}])).await;
        let (lock, images) = (std::fs::read_to_string(root.join(".imgpkg/images.yml")).unwrap(), images(&documents));
        assert!(
            !images.is_empty() && images.iter().all(|image| lock.contains(&format!("image: {image}\n"))),
            "{name}: {images:?}"
        );
    }
}
