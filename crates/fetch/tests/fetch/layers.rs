//! Flattening layers, and archives that try to do harm.

use std::collections::BTreeMap;

use davit_fetch::{Error, Fetched, Fetcher};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tar::EntryType;

use crate::support::images::{Image, gzip, header, layer, tar};
use crate::support::mock::Mock;
use crate::support::{assert_fails, fetcher, fetcher_with, files, image};

async fn pull(fetcher: &Fetcher, layers: Vec<Vec<u8>>) -> Result<Fetched, Error> {
    let registry = Mock::start().await;
    registry.push("web:latest", &Image::layered(layers));
    image(fetcher, &registry.url("web")).await
}

#[tokio::test]
async fn whiteouts_hide_only_lower_layers() {
    let lower =
        layer(&[("gone", "1"), ("dir/a", "1"), ("dir2/a", "1"), ("opaque/old", "1"), ("again", "1"), ("swap/a", "1")]);
    let upper = layer(&[
        ("opaque/new", "2"),
        ("opaque/.wh..wh..opq", ""),
        ("again", "2"),
        (".wh.again", ""),
        ("./.wh.gone", ""),
        (".wh.dir", ""),
        ("swap", "2"),
    ]);
    let fetched = pull(&fetcher(), vec![lower, upper]).await.unwrap();
    assert_eq!(files(&fetched), ["again=2", "dir2/a=1", "opaque/new=2", "swap=2"]);
}

#[tokio::test]
async fn flattening_agrees_with_a_naive_model() {
    let (fetcher, mut runner) = (fetcher(), TestRunner::deterministic());
    let strategy = prop::collection::vec(prop::collection::vec("([ab]-?/){0,2}(\\.wh\\.)?[ab]", 0..6), 1..4);
    let related = |a: &str, b: &str| format!("{a}/").starts_with(&format!("{b}/"));
    for _ in 0..60 {
        let layers = strategy.new_tree(&mut runner).unwrap().current();
        let (mut model, mut blobs) = (BTreeMap::<&str, usize>::new(), Vec::new());
        for (index, names) in layers.iter().enumerate() {
            let (whiteouts, additions): (Vec<_>, Vec<_>) = names.iter().partition(|name| name.contains(".wh."));
            model.retain(|path, _| !whiteouts.iter().any(|name| related(path, &name.replace(".wh.", ""))));
            for name in additions {
                model.retain(|path, _| !related(path, name) && !related(name, path));
                model.insert(name, index);
            }
            let content = index.to_string();
            blobs.push(tar(&Vec::from_iter(names.iter().map(|name| (name.as_str(), content.as_str())))));
        }
        let expected = Vec::from_iter(model.iter().map(|(path, index)| format!("{path}={index}")));
        assert_eq!(files(&pull(&fetcher, blobs).await.unwrap()), expected, "{layers:?}");
    }
}

#[tokio::test]
async fn every_compression_is_read_to_its_end() {
    let archive = tar(&[("a", "1"), ("b", "2")]);
    let (start, end) = archive.split_at(1024);
    let zstd = |part: &[u8]| compress_to_vec(part, CompressionLevel::Fastest);
    let skippable_frame = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 7];
    for blob in [archive.clone(), [gzip(start), gzip(end)].concat(), [zstd(start), skippable_frame, zstd(end)].concat()]
    {
        assert_eq!(files(&pull(&fetcher(), vec![blob]).await.unwrap()), ["a=1", "b=2"]);
    }
}

#[tokio::test]
async fn a_path_that_climbs_is_refused() {
    for name in ["config/../../../x", "..", "a\\..\\..\\x"] {
        assert_fails(pull(&fetcher(), vec![layer(&[(name, "x")])]).await, "could leave the tree");
    }
}

#[tokio::test]
async fn links_are_never_followed() {
    let lower = layer(&[("was-file", "1"), ("real/a", "1")]);
    let upper = layer(&[("was-file", "->real/a"), ("out", "->../.."), ("out/x", "2"), ("in", "->real"), ("in/a", "2")]);
    assert_eq!(files(&pull(&fetcher(), vec![lower, upper]).await.unwrap()), ["in/a=2", "out/x=2", "real/a=1"]);
}

#[tokio::test]
async fn a_bomb_is_refused_at_the_limit() {
    let megabyte = gzip(&vec![0; 1 << 20]);
    let bomb = |kind| [gzip(header("zeros", kind, 512 << 20).as_bytes()), megabyte.repeat(512)].concat();
    assert_fails(pull(&fetcher(), vec![bomb(EntryType::Regular)]).await, "size limit of 128 MiB");
    // These are read by the tar parser itself, or skipped.
    let small = fetcher_with(|settings| settings.max_unpacked_bytes = 1 << 20);
    for kind in [EntryType::GNULongName, EntryType::XHeader, EntryType::Fifo] {
        assert_fails(pull(&small, vec![bomb(kind)]).await, "size limit of 1 MiB");
    }
}

#[tokio::test]
async fn limits_cover_all_layers_together() {
    let layers = || vec![tar(&[("a", "1"), ("b", "1")]), tar(&[("c", "1")])];
    assert!(pull(&fetcher_with(|settings| settings.max_files = 3), layers()).await.is_ok());
    assert_fails(pull(&fetcher_with(|settings| settings.max_files = 2), layers()).await, "limit of 2 files");
    let small = fetcher_with(|settings| settings.max_download_bytes = 4000);
    assert_fails(pull(&small, layers()).await, "download exceeds the size limit of 4000 bytes");
}

#[tokio::test]
async fn a_broken_archive_is_refused() {
    let whole = tar(&[("a", &"x".repeat(600))]);
    for blob in [b"apiVersion: v1\n".to_vec(), whole[..700].to_vec(), gzip(&whole)[..30].to_vec()] {
        assert_fails(pull(&fetcher(), vec![blob]).await, "not a readable archive");
    }
}
