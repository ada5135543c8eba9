//! What a push leaves out, and what it refuses.

use crate::author_desk::*;
use crate::cli::exits;
use crate::harness::*;

const PUSH: &str = "davit package push web --to $REGISTRY/web";

fn published(desk: &Desk, reference: &str) -> Vec<String> {
    let listing =
        desk.run(&format!("crane export $REGISTRY/{reference} - | tar -tvf - | awk '/^-/ {{print $6}}' | sort"));
    listing.lines().map(str::to_owned).collect()
}

fn rendered(desk: &Desk) -> Vec<String> {
    desk.objects("davit render web").iter().map(|object| object["metadata"]["name"].as_str().unwrap().into()).collect()
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn hidden_ignored_and_backup_files_are_named_and_neither_published_nor_rendered() {
    let desk = Desk::new();
    desk.run("git init -q . && davit package init web");
    desk.write(".gitignore", "*.local.yml\r\nscratch/\r\n.imgpkg\r\n");
    desk.write(".git/info/exclude", "notes.txt\n");
    desk.write("web/bundle/config/.gitignore", "/draft.yml\n");
    let private = [
        ".env",
        "notes.txt",
        "config/.config.yml.swp",
        "config/config.yml~",
        "config/#config.yml#",
        "config/config.yml.bak",
        "config/config.yml.orig",
        "config/draft.yml",
        "config/mine.local.yml",
        "config/.hidden/a.yml",
        "config/scratch/b.yml",
    ];
    for (index, path) in private.iter().enumerate() {
        desk.write(&format!("web/bundle/{path}"), &stream(&[config_map(&format!("private-{index}"), "")]));
    }
    // The lock file of Emacs.
    desk.run("ln -s user@host.1 'web/bundle/config/.#config.yml'");
    let said = exits(&desk, 0, PUSH);
    assert_eq!(published(&desk, "web:0.1.0"), [".imgpkg/images.yml", "config/config.yml", "config/schema.yml"]);
    assert_mentions(&said, &private[..9]);
    assert_mentions(&said, &["config/.hidden/: hidden", "config/scratch/: ignored by git"]);
    assert_eq!(rendered(&desk), ["web"]);

    desk.write("web/.davitignore", "\u{feff}!mine.local.yml\r\n!/bundle/config/.hidden/a.yml\r\nREADME.md\r\n");
    desk.write("web/bundle/README.md", "For authors only.");
    assert_mentions(&exits(&desk, 0, &format!("{PUSH} --force")), &["README.md: listed in .davitignore"]);
    let all = [
        ".imgpkg/images.yml",
        "config/.hidden/a.yml",
        "config/config.yml",
        "config/mine.local.yml",
        "config/schema.yml",
    ];
    assert_eq!(published(&desk, "web:0.1.0"), all);
    assert_eq!(rendered(&desk), ["private-9", "web", "private-8"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_private_key_is_refused_until_the_ignore_file_decides() {
    let desk = Desk::new();
    desk.run("davit package init web && cd web/bundle && cosign generate-key-pair");
    desk.refused(PUSH, &["private key", "web/bundle/cosign.key", ".davitignore"]);
    assert!(!desk.shell("crane digest $REGISTRY/web:0.1.0").output().unwrap().status.success());
    desk.write("web/bundle/.davitignore", "cosign.key\n");
    desk.run(PUSH);
    let files = published(&desk, "web:0.1.0");
    assert!(files.contains(&"cosign.pub".into()) && !files.contains(&"cosign.key".into()), "{files:?}");

    desk.run("echo \"key: $(base64 -w0 web/bundle/cosign.key)\" > web/bundle/sample.yml");
    desk.refused(PUSH, &["private key", "sample.yml"]);
    desk.write("web/bundle/.davitignore", "cosign.key\n!sample.yml\n");
    desk.run(&format!("{PUSH} --force"));
    assert!(published(&desk, "web:0.1.0").contains(&"sample.yml".into()));
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_repository_is_published_by_the_same_rules() {
    const PUSH_REPOSITORY: &str = "davit repo push catalog --to $REGISTRY/catalog:1";
    let desk = Desk::new();
    desk.run(&format!("davit package init web && {PUSH} --repo catalog && {PUSH} --repo catalog --version 0.2.0"));
    desk.write("catalog/.gitignore", "0.2.0.yml\n");
    assert_mentions(&exits(&desk, 0, PUSH_REPOSITORY), &["0.2.0.yml: ignored by git"]);
    let files = published(&desk, "catalog:1").join(" ");
    assert!(files.contains("0.1.0") && !files.contains("0.2.0"), "{files}");
    desk.run("cd catalog/packages && cosign generate-key-pair");
    desk.refused(PUSH_REPOSITORY, &["private key", "cosign.key"]);
}
