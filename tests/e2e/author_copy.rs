//! `davit package copy`.

use crate::author_desk::*;
use crate::harness::*;
use crate::sources_servers::programs::{Server, have};

/// A repository, `$REGISTRY/catalog:1`, of one package whose image is an index of two.
fn publish(desk: &Desk) -> String {
    desk.run(
        "for it in amd arm; do echo $it > $it; tar -cf $it.tar $it; crane append -f $it.tar -t $REGISTRY/app:$it; done
         crane index append -m $REGISTRY/app:amd -m $REGISTRY/app:arm -t $REGISTRY/app:1",
    );
    desk.run("davit package init web --image $REGISTRY/app:1");
    let package = desk.object("Package", "davit package push web --to $REGISTRY/web --repo catalog");
    desk.run("davit repo push catalog --to $REGISTRY/catalog:1");
    bundle_of(&package).to_owned()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_copy_has_imgpkgs_layout_by_either_way_and_needs_no_source() {
    let (mut desk, source) = (Desk::new(), Server::crane());
    let mirror = std::mem::replace(&mut desk.registry, format!("{}/first", source.host));
    let bundle = publish(&desk);
    let arm = desk.run("crane digest --full-ref $REGISTRY/app:arm");
    let index = desk.run("crane digest --full-ref $REGISTRY/app:1");
    let catalog = desk.run(&format!("davit package copy $REGISTRY/catalog:1 --to {mirror}/direct"));
    assert_eq!(catalog, format!("{mirror}/direct@{}", desk.run("crane digest $REGISTRY/catalog:1")));
    drop(source);

    desk.run(&format!(
        "davit package copy {mirror}/direct:1 --to-tar a.tar; davit package copy --from-tar a.tar --to {mirror}/tar"
    ));
    let tags = desk.run(&format!("crane ls {mirror}/tar | sort"));
    assert_eq!(tags, desk.run(&format!("crane ls {mirror}/direct | sort")));
    let tag = |reference: &str, suffix: &str| format!("{}.{suffix}", digest_in(reference).replace(':', "-"));
    assert_mentions(&tags, &["1\n", &tag(&catalog, "imgpkg"), &tag(&bundle, "imgpkg"), &tag(&index, "imgpkg")]);
    let locations = |of: &str| {
        let script = format!("crane export {mirror}/tar:{} - | tar -xO", tag(of, "image-locations.imgpkg"));
        desk.object("ImageLocations", &script)["images"].take()
    };
    assert_eq!(locations(&catalog), json!([{"image": bundle, "isBundle": true}]));
    assert_eq!(locations(&bundle), json!([{"image": index.replace(":1@", "@"), "isBundle": false}]));
    assert_eq!(desk.run(&format!("crane export {mirror}/tar@{} - | tar -xO", digest_in(&arm))), "arm");
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn signatures_of_both_forms_arrive_and_the_destinations_own_stay() {
    if !have(&["cosign"]) {
        return;
    }
    let desk = Desk::new();
    let bundle = publish(&desk);
    let image = desk.run("crane digest --full-ref $REGISTRY/app:arm");
    let sign = |key: &str, subject: &str| {
        let options =
            format!("--tlog-upload=false --use-signing-config=false --new-bundle-format={}", key.starts_with("new"));
        desk.run(&format!(
            "cosign generate-key-pair --output-key-prefix {key}; cosign sign -y {options} --key {key}.key {subject}"
        ));
    };
    let copied = |subject: &str| format!("{}/mirror@{}", desk.registry, digest_in(subject));
    desk.run("davit package copy $REGISTRY/catalog:1 --to $REGISTRY/mirror");
    sign("old-mirror", &copied(&image));
    sign("new-mirror", &copied(&bundle));
    sign("old", &image);
    sign("new", &bundle);

    desk.run("davit package copy $REGISTRY/catalog:1 --to-tar a.tar; davit package copy --from-tar a.tar --to $REGISTRY/mirror");
    for (key, subject) in [("old", &image), ("old-mirror", &image), ("new", &bundle), ("new-mirror", &bundle)] {
        let options = format!("--insecure-ignore-tlog --new-bundle-format={}", key.starts_with("new"));
        desk.run(&format!("cosign verify {options} --key {key}.pub {}", copied(subject)));
    }
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_bad_source_leaves_the_destination_as_it_was() {
    let desk = Desk::new();
    publish(&desk);
    desk.run("davit package copy $REGISTRY/catalog:1 --to-tar good.tar; cp good.tar kept.tar");
    desk.refused("davit package copy $REGISTRY/app:1 --to-tar kept.tar", &["not a bundle"]);
    desk.refused("davit package copy good.tar --to $REGISTRY/mirror", &["not REGISTRY/REPOSITORY"]);

    // The shared registry has every layer already, so a damaged one would never be read.
    let empty = Server::crane();
    let good = std::fs::read(desk.path("good.tar")).unwrap();
    let last_layer = good.windows(3).rposition(|bytes| bytes == [0x1f, 0x8b, 8]).unwrap();
    let mut damaged = good.clone();
    damaged[last_layer + 4] ^= 1;
    for (content, problem) in [(&damaged[..], "is damaged"), (&good[..last_layer + 4], "not a whole tar file")] {
        std::fs::write(desk.path("bad.tar"), content).unwrap();
        desk.refused(&format!("davit package copy --from-tar bad.tar --to {}/mirror", empty.host), &[problem]);
        desk.refused("davit package copy --from-tar bad.tar --to-tar kept.tar", &[problem]);
    }
    assert_eq!(desk.run("cmp good.tar kept.tar; find . -name '.davit-*'"), "");
    assert_eq!(desk.run(&format!("crane catalog {}", empty.host)), "");
}
