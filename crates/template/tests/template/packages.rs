//! Published packages, rendered as a Package renders them.

use std::path::{Path, PathBuf};

use davit_fetch::{File, TreeBuilder};
use serde_json::{Value, json};

use crate::support::App;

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
#[ignore = "needs ../shared: run hack/test"]
async fn packages_get_their_locked_images() {
    let packages = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../shared/ytt/packages");
    assert!(packages.is_dir(), "{} is missing", packages.display());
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

/// Run it with `DAVIT_TEST_PACKAGES` at a folder of `<name>/<version>/{package.yaml,bundle/config,test}`.
#[tokio::test]
#[ignore = "needs a checkout of published Packages"]
async fn published_schemas_break_no_render() {
    let children = |dir: &Path| Vec::from_iter(dir.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
    let root = PathBuf::from(std::env::var_os("DAVIT_TEST_PACKAGES").unwrap());
    let (mut packages, mut renders, mut warned, mut changed) = (0, 0, 0, 0);
    for dir in children(&root).iter().flat_map(|package| children(package)) {
        let Ok(manifest) = std::fs::read(dir.join("package.yaml")) else { continue };
        let Ok(manifest) = davit_yaml::parse(&manifest, &davit_yaml::Limits::default()) else { continue };
        let spec = manifest.iter().find_map(|document| document.get("spec")).unwrap().to_json().unwrap();
        let schema = &spec["valuesSchema"]["openAPIv3"];
        if schema.is_null() || !dir.join("bundle/config").is_dir() {
            continue;
        }
        packages += 1;
        let mut tree = TreeBuilder::default();
        add_files(&mut tree, &dir, &dir);
        let mut app = App { fetched: tree.build().into(), ..App::of(&[]) };
        let is_sample = |path: &str| !path.starts_with("bundle/") && path.contains("values") && path.ends_with("ml");
        let samples = app.fetched.tree().files_under("").filter(|(path, _)| is_sample(path));
        let samples = samples.map(|(path, file)| (path.to_owned(), String::from_utf8_lossy(file.content()).into()));
        for (name, values) in Vec::<(String, String)>::from_iter(samples.chain([("no values".into(), String::new())])) {
            // Where a default.yaml lies beside a sample, the sample holds only what differs from it.
            let base = std::fs::read_to_string(dir.join(&name).with_file_name("default.yaml")).ok();
            let base = base.filter(|base| base.contains("#@") && values.contains("#@")).unwrap_or_default();
            let from = json!([{"secretRef": {"name": "values"}}]);
            let mut step = json!({"paths": ["bundle/config"], "ignoreUnknownComments": true, "valuesFrom": from});
            if values.contains("#@") {
                (step["inline"], step["valuesFrom"]) = (json!({"pathsFrom": from}), json!([]));
            }
            let steps = json!([{"ytt": step}]);
            app = App { schema: Value::Null, ..app.secret("values", &[("1.yml", &base), ("2.yml", &values)]) };
            let Ok(without) = app.render(&steps).await else { continue };
            app.schema = schema.clone();
            let with = app.render(&steps).await.unwrap_or_else(|error| panic!("{} {name}: {error}", dir.display()));
            let (problems, differs) = (with.values_problems(), with.digest() != without.digest());
            (renders, warned, changed) =
                (renders + 1, warned + usize::from(!problems.is_empty()), changed + usize::from(differs));
            if differs || !problems.is_empty() || with.log().contains("values:") {
                println!("{} {name}: changed {differs} {problems:?} {}", dir.display(), with.log());
            }
        }
    }
    println!("{packages} Packages, {renders} renders: {warned} warn, {changed} change");
    assert!(renders > 0);
}
