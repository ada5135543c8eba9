//! Inline files, and how several steps are laid out.

use davit_api::{Inputs, Reference};
use serde_json::json;

use crate::support::images::Image;
use crate::support::mock::Mock;
use crate::support::{assert_fails, content, fetch, fetcher, fetcher_with, files};

#[tokio::test]
async fn later_sources_overwrite_and_secret_files_are_marked() {
    let mut inputs = Inputs::default();
    inputs.insert(Reference::Secret("s".into()), content(&[("a", "secret"), ("unused", "")]));
    inputs.insert(Reference::ConfigMap("c".into()), content(&[("b", "map")]));
    let sources =
        json!([{"secretRef": {"name": "s", "key": "a", "directoryPath": "d/"}}, {"configMapRef": {"name": "c"}}]);
    let steps = json!([{"inline": {"paths": {"./d/a": "spec", "e": "spec"}, "pathsFrom": sources}}]);
    let fetched = fetch(&fetcher(), steps.clone(), &inputs).await.unwrap();
    assert_eq!(files(&fetched), ["b=map", "d/a=secret", "e=spec"]);
    assert_eq!(Vec::from_iter(fetched.tree().files_under("").map(|(_, file)| file.is_secret())), [false, true, false]);
    assert!(!format!("{fetched:?}").contains("secret"));

    assert_eq!(fetch(&fetcher(), steps.clone(), &inputs).await.unwrap().digest(), fetched.digest());
    inputs.insert(Reference::ConfigMap("c".into()), content(&[("b", "changed")]));
    assert_ne!(fetch(&fetcher(), steps, &inputs).await.unwrap().digest(), fetched.digest());
}

#[tokio::test]
async fn several_steps_get_directories_and_a_lock_config() {
    let registry = Mock::start().await;
    let digest = registry.push("web:1", &Image::of(&[("sub/dir/a", "1"), ("sub/dirt", "2")]));
    let steps = json!([
        {"inline": {"paths": {"a": "0"}}},
        {"image": {"url": registry.url("web:1"), "subPath": "./sub/dir/"}, "path": "x/y"},
        {"inline": {}},
    ]);
    let fetched = fetch(&fetcher(), steps, &Inputs::default()).await.unwrap();
    assert_eq!(files(&fetched), ["0/a=0", "x/y/a=1"]);
    assert!(fetched.tree().is_directory("2"));
    let expected = format!(
        "apiVersion: vendir.k14s.io/v1alpha1\ndirectories:\n\
         - contents:\n  - inline: {{}}\n    path: .\n  path: \"0\"\n\
         - contents:\n  - image:\n      tag: \"1\"\n      url: {}@{digest}\n    path: .\n  path: x/y\n\
         - contents:\n  - inline: {{}}\n    path: .\n  path: \"2\"\nkind: LockConfig\n",
        registry.url("web")
    );
    assert_eq!(fetched.lock_config(), expected);

    let steps = json!([{"image": {"url": registry.url("web:1"), "subPath": "config"}}]);
    assert_fails(fetch(&fetcher(), steps, &Inputs::default()).await, "subPath \"config\" is not a directory");
}

#[tokio::test]
async fn bad_steps_name_their_cause() {
    for (steps, expected) in [
        (json!([]), "at least one step"),
        (json!([{}]), "exactly one source"),
        (json!([{"inline": {"paths": {"../x": ""}}}]), "\"../x\" names no file inside the tree"),
        (json!([{"inline": {"paths": {"a": "", "a/b": ""}}}]), "both a file and a directory"),
        (json!([{"inline": {"pathsFrom": [{"secretRef": {"name": "s"}}]}}]), "Secret \"s\" not found"),
        (json!([{"inline": {}, "path": "."}]), "must name a directory inside"),
        (json!([{"inline": {}, "path": "a/b"}, {"inline": {}, "path": "a-"}, {"inline": {}, "path": "a"}]), "overlap"),
        (json!([{"inline": {}}, {"inline": {}, "path": "0"}]), "overlap"),
        (json!([{"image": {"url": "https://127.0.0.1/a"}}]), "leave out the scheme"),
        (json!([{"http": {}}]), "not a valid URL"),
        (json!([{"git": {}}]), "the URL must be"),
        (json!([{"helmChart": {"name": "stable/web"}}]), "name and repository.url are needed"),
    ] {
        assert_fails(fetch(&fetcher(), steps, &Inputs::default()).await, expected);
    }
}

#[tokio::test]
async fn a_secret_cannot_be_listed_into_gigabytes() {
    let mut inputs = Inputs::default();
    inputs.insert(Reference::Secret("s".into()), content(&[("a", &"x".repeat(1 << 20))]));
    let steps = json!([{"inline": {"pathsFrom": vec![json!({"secretRef": {"name": "s"}}); 10_000]}}]);
    assert_fails(fetch(&fetcher(), steps, &inputs).await, "pathsFrom exceeds the size limit of 16 MiB");
}

#[tokio::test]
async fn limits_cover_all_steps_together() {
    let step = json!({"inline": {"paths": {"a": "123"}}});
    let small = fetcher_with(|settings| settings.max_unpacked_bytes = 5);
    assert!(fetch(&small, json!([step]), &Inputs::default()).await.is_ok());
    assert_fails(fetch(&small, json!([step, step]), &Inputs::default()).await, "size limit of 5 bytes");
}
