//! The `sops` step, on files that the real `sops` writes.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use age::secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::support::{App, LOAD_DATA, has_program};

const EVERYTHING: &str = r#"# top
text: hunter2 # beside
"yes": "no"
numbers: [1, -9223372036854775808, 1.5, 1.0e+21, 0.000001, true, false]
odd: ["", "a: b # c", "é\t\"\\\u0085\u007f😀", "ENC[AES256_GCM,data:,iv:,tag:,type:str]", null, {}, []]
date: 2020-01-02T03:04:05Z
block: |
  one
  two
"a:b": {c: 1}
list:
  # first
  - a
  - k: v
    # deep
    nested: [[1, 2], [{x: z}]]
only_comments:
  # nothing
open_unencrypted: {count: 420, ratio: 1.0e+21, flag: true, word: "on", date: 2020-01-02T00:00:00Z}
# bottom
---
# second
text: 2
"#;

/// A folder in which sops and gpg run.
struct Sops(tempfile::TempDir);

impl Sops {
    fn new() -> Option<Self> {
        let dir = tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o700)).tempdir().unwrap();
        has_program("sops").then_some(Self(dir))
    }

    fn run(&self, program: &str, args: &[&str]) -> String {
        let dir = self.0.path();
        let output = Command::new(program).args(args).current_dir(dir).env("GNUPGHOME", dir).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// `rule` is an entry of `creation_rules`.
    fn encrypt(&self, text: &str, rule: Value) -> String {
        std::fs::write(self.0.path().join(".sops.yaml"), json!({"creation_rules": [rule]}).to_string()).unwrap();
        std::fs::write(self.0.path().join("plain.yml"), text).unwrap();
        self.run("sops", &["--encrypt", "plain.yml"])
    }

    /// The fingerprint, and the armored private key.
    fn pgp_key(&self, algorithm: &str, passphrase: &str) -> (String, String) {
        let user = format!("{algorithm}{passphrase}@example.invalid");
        let gpg = |args: &[&str]| {
            let quiet = ["--batch", "--pinentry-mode=loopback", "--passphrase", passphrase];
            self.run("gpg", &[&quiet, args].concat())
        };
        gpg(&["--quick-generate-key", &user, algorithm, if algorithm == "rsa2048" { "encr" } else { "default" }]);
        let listing = gpg(&["--list-keys", "--with-colons", &format!("<{user}>")]);
        let fingerprint = listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':');
        (fingerprint.to_owned(), gpg(&["--armor", "--export-secret-keys", fingerprint]))
    }
}

impl Drop for Sops {
    fn drop(&mut self) {
        let _ = Command::new("gpgconf").args(["--kill", "all"]).env("GNUPGHOME", self.0.path()).output();
    }
}

/// The recipient, and the private key.
#[expect(deprecated, reason = "these are the keys that sops users have")]
fn age_key() -> (String, String) {
    let key = age::x25519::Identity::generate();
    (key.to_public().to_string(), key.to_string().expose_secret().to_owned())
}

fn steps(scheme: &str) -> Value {
    json!([{"sops": {scheme: {"privateKeysSecretRef": {"name": "keys"}}}}, {"ytt": {"ignoreUnknownComments": true}}])
}

fn app(encrypted: &str, keys: &str) -> App {
    App::of(&[("config/a.sops.yml", encrypted)]).secret("keys", &[("key.txt", keys)])
}

#[tokio::test]
#[ignore = "needs sops: run hack/test"]
async fn every_type_and_rule_gives_the_original_back() {
    let (Some(sops), (recipient, key)) = (Sops::new(), age_key()) else { return };
    let expected =
        App::of(&[("a.yml", EVERYTHING)]).documents(&json!([{"ytt": {"ignoreUnknownComments": true}}])).await;
    for mut rule in [
        json!({}),
        json!({"encrypted_regex": "^(text|list)$"}),
        json!({"unencrypted_regex": "^(numbers|list)$"}),
        json!({"encrypted_suffix": "t"}),
        json!({"encrypted_comment_regex": "top"}),
        json!({"encrypted_regex": "^(text|numbers)$", "mac_only_encrypted": true}),
    ] {
        rule["age"] = json!(recipient);
        let encrypted = sops.encrypt(EVERYTHING, rule.clone());
        assert!(!encrypted.contains("hunter2"));
        assert_eq!(app(&encrypted, &key).documents(&steps("age")).await, expected, "{rule}");
        let on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let keys = format!("{}\n# public key: {recipient}\n{key}\n", age_key().1);
        assert_eq!(app(&on_windows(&encrypted), &on_windows(&keys)).documents(&steps("age")).await, expected);
    }
}

#[tokio::test]
#[ignore = "needs sops: run hack/test"]
async fn a_changed_file_fails_its_mac() {
    let (Some(sops), (recipient, key)) = (Sops::new(), age_key()) else { return };
    let encrypted = sops.encrypt("a: hunter2\nb: two\nc_unencrypted: open\n", json!({"age": recipient}));
    let first_line = encrypted.split_inclusive('\n').next().unwrap();
    for changed in [
        encrypted.replace(": open", ": shut"),
        encrypted.replace(first_line, ""),
        encrypted.replace(first_line, "a: other\n"),
        encrypted.replacen("a: ", "moved: ", 1),
        format!("added: 1\n{encrypted}"),
        format!("{encrypted}---\nadded: 1\n"),
        encrypted.replace("lastmodified: \"2", "lastmodified: \"3"),
        encrypted.replace("    mac: ", "    mac_only_encrypted: true\n    mac: "),
    ] {
        let error = app(&changed, &key).fails(&steps("age"), "sops: config/a.sops.yml: the MAC does not match").await;
        assert!(!error.to_string().contains("hunter2"));
    }
    app(&encrypted.replace("    mac: ", "    other: "), &key).fails(&steps("age"), "it has no MAC").await;
    app(&encrypted, &age_key().1).fails(&steps("age"), &format!("it is encrypted for age {recipient}")).await;
    app(&encrypted, "nothing").fails(&steps("age"), "no line that starts with AGE-SECRET-KEY-").await;
    app(&encrypted, &key[..60]).fails(&steps("age"), "secret/keys/key.txt has a damaged age key").await;
    app("a: 1", &key).fails(&steps("age"), "it is not encrypted").await;
}

#[tokio::test]
#[ignore = "needs sops: run hack/test"]
async fn decrypted_values_keep_their_annotations_and_stay_secret() {
    let (Some(sops), (recipient, key)) = (Sops::new(), age_key()) else { return };
    for mut rule in [json!({}), json!({"encrypted_regex": "^pw$"})] {
        rule["age"] = json!(recipient);
        let values = sops.encrypt("#@data/values\n---\npw: hunter2\n", rule);
        let with = |code: &str| {
            let template = format!("{LOAD_DATA}a: #@ {code}");
            App::of(&[("values.sops.yaml", &values), ("app.yml", &template)]).secret("keys", &[("key", &key)])
        };
        assert_eq!(with("data.values.pw").documents(&steps("age")).await, json!([{"a": "hunter2"}]));
        let error = with("int(data.values.pw)").fails(&steps("age"), "app.yml:2").await;
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs sops: run hack/test"]
async fn paths_choose_the_files_and_the_step_comes_first() {
    let (Some(sops), (recipient, key)) = (Sops::new(), age_key()) else { return };
    let files = [
        ("a/x.sops.yml", &*sops.encrypt("a: 1", json!({"age": recipient}))),
        ("a/.sops.yaml", "{}"),
        ("b/x.sops.yml", "{}"),
    ];
    let app = App::of(&files).secret("keys", &[("key", &key)]);
    let sops = |path| json!({"sops": {"age": {"privateKeysSecretRef": {"name": "keys"}}, "paths": [path]}});
    let ytt = json!({"ytt": {"paths": ["a/x.yml"]}});
    for path in ["a", "./a/x.sops.yml"] {
        assert_eq!(app.documents(&json!([sops(path), ytt])).await, json!([{"a": 1}]));
    }
    app.fails(&json!([sops("a/.sops.yaml"), ytt]), "is not named *.sops.yml").await;
    app.fails(&json!([sops("a")]), "one step is needed that makes objects").await;
    app.fails(&json!([{"ytt": {"paths": ["b"]}}, sops("a")]), "must come before").await;
    app.fails(&json!([{"sops": {}}, ytt]), "set age.privateKeysSecretRef").await;
}

#[tokio::test]
#[ignore = "needs sops: run hack/test"]
async fn key_groups_need_their_threshold() {
    let (Some(sops), keys) = (Sops::new(), [age_key(), age_key(), age_key()]) else { return };
    let groups = keys.each_ref().map(|(recipient, _)| json!({"age": [recipient]}));
    let encrypted = sops.encrypt("a: 1", json!({"key_groups": groups, "shamir_threshold": 2}));
    for (one, other) in [(0, 1), (0, 2), (2, 1)] {
        let both = format!("{}\n{}", keys[one].1, keys[other].1);
        assert_eq!(app(&encrypted, &both).documents(&steps("age")).await, json!([{"a": 1}]));
    }
    app(&encrypted, &keys[0].1).fails(&steps("age"), "open 1 of the 2 key groups needed").await;
}

#[tokio::test]
#[ignore = "needs gpg, sops: run hack/test"]
async fn pgp_keys_from_gpg_work_unless_they_have_a_passphrase() {
    let Some(sops) = Sops::new().filter(|_| has_program("gpg")) else { return };
    let keys = [sops.pgp_key("rsa2048", ""), sops.pgp_key("future-default", "")];
    let both = format!("{}{}", keys[0].1, keys[1].1);
    for (index, (fingerprint, _)) in keys.iter().enumerate() {
        let encrypted = sops.encrypt("a: hunter2", json!({"pgp": fingerprint}));
        for keys in [&both, &both.replace('\n', "\r\n")] {
            assert_eq!(app(&encrypted, keys).documents(&steps("pgp")).await, json!([{"a": "hunter2"}]));
        }
        app(&encrypted, &keys[1 - index].1).fails(&steps("pgp"), &format!("encrypted for pgp {fingerprint}")).await;
    }
    app("", &sops.pgp_key("future-default", "locked").1).fails(&steps("pgp"), "without a passphrase").await;
}
