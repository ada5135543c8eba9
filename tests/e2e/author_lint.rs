//! `davit package lint`.

use crate::author_desk::*;
use crate::cli::exits;
use crate::harness::*;
use crate::sources_servers::programs::have;

const LOAD: &str = "#@ load(\"@ytt:data\", \"data\")\n";
const MORE: &str = "web/bundle/config/more.yml";

fn report(desk: &Desk, arguments: &str) -> Value {
    serde_json::from_str(&desk.run(&format!("davit package lint {arguments} -o json || test $? = 1"))).unwrap()
}

/// Each as `file:line: severity: message [rule]`.
fn findings(desk: &Desk, arguments: &str) -> Vec<String> {
    let line = |it: &Value| {
        let [file, severity, message, rule] =
            ["file", "severity", "message", "rule"].map(|key| it[key].as_str().unwrap());
        format!("{file}:{}: {severity}: {message} [{rule}]", it["line"])
    };
    report(desk, arguments)["findings"].as_array().unwrap().iter().map(line).collect()
}

/// There must be just these, in this order, each with its start and a part of the rest.
#[track_caller]
fn assert_finds(desk: &Desk, arguments: &str, expected: &[(&str, &str)]) {
    let found = findings(desk, arguments);
    let fits = found.iter().zip(expected).all(|(line, (start, part))| line.contains(start) && line.contains(part));
    assert!(fits && found.len() == expected.len(), "expected {expected:#?}, and found {found:#?}");
}

fn new_package() -> Desk {
    let desk = Desk::new();
    desk.run("davit package init web");
    desk
}

fn pod(container: &str) -> String {
    let image = format!("a.example/b@sha256:{}", "a".repeat(64));
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n  - name: a\n    image: {image}\n{container}"
    )
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn errors_fail_and_warnings_fail_only_when_strict() {
    let desk = new_package();
    assert_eq!(report(&desk, "web"), json!({"findings": [], "errors": 0, "warnings": 0}));
    exits(&desk, 0, "cd web; davit package lint --strict");

    desk.write(MORE, &pod("    fromTheFuture: 1\n    restartPolicyRules: []\n"));
    assert_mentions(&exits(&desk, 0, "cd web; davit package lint"), &["bundle/config/more.yml:9: warning: Pod a"]);
    exits(&desk, 1, "davit package lint web --strict");
    assert_mentions(&exits(&desk, 0, "davit package push web --to $REGISTRY/web"), &["more.yml:9: warning"]);

    desk.write(MORE, &pod("    imagePulPolicy: Always\n"));
    assert_mentions(
        &exits(&desk, 1, "davit package lint web"),
        &["more.yml:9: error", "did you mean imagePullPolicy?"],
    );
    let push = "davit package push web --to $REGISTRY/web --version 0.2.0";
    desk.refused(push, &["more.yml:9", "imagePulPolicy", "[unknown-field]"]);
    assert!(!desk.run("crane ls $REGISTRY/web").contains("0.2.0"));
    desk.run(&format!("{push} --allow unknown-field"));
    desk.refused("davit package lint web --allow everything", &["the rules are"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn faults_of_templates_are_found_on_their_lines() {
    let desk = new_package();
    let config_map =
        |data: &str| format!("{LOAD}---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: more\ndata:\n{data}");
    let cases: [(&str, &[(&str, &str)]); 6] = [
        ("  a: #@ 1 // 0\n", &[("more.yml:8: error", "division by zero")]),
        ("  a: #@ fail(\"no\")\n", &[("more.yml:8: error", "[template]")]),
        ("  a: # @ data.values.greeting\n", &[("more.yml:8: error", "the value is null")]),
        ("  a: {{ .Values.a }}\n", &[("more.yml:8: error", "Helm's notation")]),
        ("  #@ if/end False:\n  a: #@ data.values.greting\n", &[("more.yml:9: warning", "did you mean greeting?")]),
        (
            "  #@ if len(data.values.greeting) < 9:\n  #@ fail(\"set a longer one\")\n  #@ end\n",
            &[("more.yml:9: warning", "[not-rendered]")],
        ),
    ];
    for (data, expected) in cases {
        desk.write(MORE, &config_map(data));
        assert_finds(&desk, "web", expected);
    }
    desk.write("long.yml", "greeting: Good morning");
    assert_finds(&desk, "web -f long.yml", &[]);

    desk.run("rm web/bundle/config/more.yml; cd web/bundle/config; echo 'unused: 1' >> schema.yml");
    assert_finds(&desk, "web", &[("schema.yml:6: warning", "no template reads the value unused")]);
    desk.run("cd web/bundle/config; iconv -t UTF-16 schema.yml > wide; mv wide schema.yml");
    assert_finds(&desk, "web", &[("schema.yml:1: error", "UTF-16")]);
    desk.refused("davit render web", &["schema.yml:1", "UTF-16"]);
    assert_mentions(&exits(&desk, 1, "davit ytt -f web/bundle/config"), &["schema.yml:1"]);
    desk.run("rm web/bundle/config/*; echo '#! Nothing yet.' > web/bundle/config/a.yml");
    assert_finds(&desk, "web", &[("web/package.yml:", "no objects")]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn faults_of_objects_are_found_on_their_lines() {
    let desk = new_package();
    let annotated = |annotation: &str| {
        pod("").replace("  name: a\nspec", &format!("  name: a\n  annotations:\n    {annotation}\nspec"))
    };
    let other = |version: &str, kind: &str| format!("kind: {kind}\napiVersion: {version}\nmetadata: {{name: a}}\n");
    let cases: Vec<(String, &[(&str, &str)])> = vec![
        (
            other("v1", "ConfigMap").replace(": a}", ": web}"),
            &[("more.yml:1: error", "first is at web/bundle/config/config.yml:4")],
        ),
        (format!("{0}---\n{0}", other("v1", "Secret")), &[("more.yml:5: warning", "twice, with the same content")]),
        ("apiVersion: v1\nkind: Secret\n".into(), &[("more.yml:2: error", "no valid metadata.name")]),
        (pod("").replace("name: a\nspec", "name: My_Pod\nspec"), &[("more.yml:4: error", "lower-case")]),
        (
            other("policy/v1beta1", "PodDisruptionBudget"),
            &[("more.yml:2: error", "removed in Kubernetes 1.25; use policy/v1")],
        ),
        (other("v1", "Deployment"), &[("more.yml:2: error", "did you mean apps/v1?")]),
        (other("v1", "Configmap"), &[("more.yml:1: error", "did you mean ConfigMap?")]),
        (other("serving.knative.dev/v1", "Service"), &[]),
        (other("apps/v1", "Deployment"), &[("more.yml:", "spec.selector must be set")]),
        (other("apps/v1", "Deployment").replace(": a}", ": a, annotations: {kapp.k14s.io/exists: ''}}"), &[]),
        (
            pod(
                "    env:\n    - name: A\n      value: 1\n    resources:\n      limits:\n        memory: 1GB\n        cpu: 1\n",
            ),
            &[("more.yml:11: error", "env[0].value must be a string"), ("more.yml:14: error", "must be a quantity")],
        ),
        (
            annotated("kapp.k14s.io/delete-stategy: orphan"),
            &[("more.yml:6: error", "did you mean kapp.k14s.io/delete-strategy?")],
        ),
        (annotated("kapp.k14s.io/other: ''"), &[("more.yml:6: warning", "[annotation]")]),
        (annotated("kapp.k14s.io/update-strategy: replace"), &[("more.yml:6: error", "fallback-on-replace")]),
        (annotated("kapp.k14s.io/change-rule.a: after b"), &[("more.yml:", "error")]),
        (annotated("kapp.k14s.io/change-rule.a: upsert after upserting b"), &[]),
        (
            pod(
                "    args: [--sidecar=a.example/side:1]\n    env:\n    - {name: HELPER_IMAGE, value: 'helper:2'}\n  - name: b\n    image: b:1\n",
            ),
            &[
                ("more.yml:9: warning", "a.example/side:1"),
                ("more.yml:11: warning", "helper:2"),
                ("more.yml:13: warning", "a push adds it"),
            ],
        ),
    ];
    for (template, expected) in cases {
        desk.write(MORE, &template);
        assert_finds(&desk, "web", expected);
    }

    desk.write(MORE, &other("policy/v1beta1", "PodDisruptionBudget"));
    assert_finds(&desk, "web --kube-version 1.24", &[("more.yml:2: warning", "removed")]);
    desk.run("echo '  kubernetesVersionSelection: {constraints: <1.25.0}' >> web/package.yml");
    assert_finds(&desk, "web", &[]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn a_package_passes_lint_only_if_the_api_server_takes_it() {
    let desk = new_package();
    let package = desk.read("web/package.yml");
    let with = |more: &str| desk.write("web/package.yml", &format!("{package}{more}\n"));
    let at = |lines: usize| format!("web/package.yml:{}: ", package.lines().count() + lines);
    let cases = [
        ("  releasedAt: yesterday", 1, "error: spec.releasedAt must be a date"),
        ("  licences: [MIT]", 1, "did you mean licenses?"),
        ("  licenses: MIT", 1, "error: spec.licenses must be a list"),
        ("  dependencies:\n  - refName: a.b.c\n    constraints: '>>1'", 3, "error: spec.dependencies[0].constraints"),
        ("  dependencies:\n  - constraints: '1.0.0'", 2, "refName must be set"),
        ("  kubernetesVersionSelection:\n    constraints: newish", 2, "Invalid version constraints"),
        ("      syncPeriod: 5 minutes", 1, "a duration"),
        ("      healthCheckExprs:\n      - {apiVersion: a.b/v1, kind: C, current: 'status.'}", 2, "error: "),
        ("      paused: true", 1, "warning: spec.template.spec.paused has no effect"),
        (
            "  valuesSchema:\n    openAPIv3:\n      properties:\n        greeting: {type: integer}",
            4,
            "error: valuesSchema says",
        ),
        ("  valuesSchema:\n    openAPIv3:\n      properties:\n        greeting: {default: Hi}", 4, "another default"),
        (
            "  valuesSchema:\n    openAPIv3:\n      properties:\n        greeting: {}\n        size: {}",
            5,
            "which the templates refuse",
        ),
    ];
    for (more, line, part) in cases {
        with(more);
        assert_finds(&desk, "web", &[(&at(line), part)]);
    }
    for (old, new, part) in [
        ("- kapp: {}", "- kapp: {rawOptions: [--wait=true, --wait-timeout=soon]}", "option --wait-timeout"),
        ("- kapp: {}", "- kapp: {delete: {rawOptions: [--nope=1]}}", "not an option for delete"),
        ("name: web.example.com", "lables: {a: b}", "did you mean labels?"),
        ("version: 0.1.0", "version: v1", "semantic version"),
        ("- imgpkgBundle: {}", "- {imgpkgBundle: {}, inline: {}}", "set exactly one of"),
    ] {
        desk.write("web/package.yml", &package.replace(old, new));
        let line = 1 + package.lines().position(|line| line.contains(old)).unwrap();
        assert_finds(&desk, "web", &[(&format!("web/package.yml:{line}: error"), part)]);
    }

    with("  releasedAt: 2026-01-02");
    let pushed = desk.object("Package", "davit package push web --to $REGISTRY/web --repo catalog");
    assert_eq!(pushed["spec"]["releasedAt"], "2026-01-02T00:00:00Z");
    let url = "/apis/data.packaging.carvel.dev/v1alpha1/namespaces/default/packages?dryRun=All";
    cluster().request("POST", url, "application/json", &pushed).unwrap();

    assert_finds(&desk, "catalog", &[]);
    desk.run("echo '  dependencies: [{refName: a.b.c, constraints: newish}]' >> catalog/packages/*/0.1.0.yml");
    assert_finds(&desk, "catalog", &[("catalog/packages/web.example.com/0.1.0.yml:", "newish")]);
    desk.refused("davit repo push catalog --to $REGISTRY/catalog", &["0.1.0.yml:", "newish"]);
}

#[test]
#[ignore = "needs a cluster: run hack/test"]
fn faults_of_a_chart_are_found_in_its_templates_and_values() {
    if !have(&["helm"]) {
        return;
    }
    let desk = Desk::new();
    desk.run("helm create shop && davit package init web --from shop");
    assert_finds(&desk, "web --allow image", &[]);
    let secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ .Release.Name }}\nstringData:\n";
    let template = "web/bundle/chart/templates/secret.yaml";
    desk.write(template, &format!("{secret}  password: p{{{{ randAlphaNum 20 }}}}\n"));
    assert_finds(
        &desk,
        "web --allow image",
        &[("secret.yaml:6: warning", "stringData.password differs between two renders")],
    );
    desk.write(
        template,
        "{apiVersion: v1, kind: Secret, metadata: {generateName: a-, annotations: {helm.sh/hook: test}}}",
    );
    assert_finds(&desk, "web --allow image", &[]);
    desk.write(template, &format!("{secret}  password: {{{{ .Values.no.such }}}}\n"));
    assert_finds(&desk, "web", &[("secret.yaml:6: error", "[template]")]);
    desk.write(template, &format!("{secret}  password: {{{{ required \"set it\" .Values.password }}}}\n"));
    assert_finds(&desk, "web", &[("secret.yaml:6: warning", "[not-rendered]")]);

    desk.run(&format!(
        "rm {template}; sed -i 's/^resources: {{}}/resources: {{limts: {{cpu: 1}}}}/' web/bundle/chart/values.yaml"
    ));
    assert_finds(&desk, "web --allow image", &[("chart/values.yaml:", "did you mean limits?")]);
}

/// Two of them use API versions that are gone since, and the values of one leave a placeholder for its namespace.
#[test]
#[ignore = "needs a cluster and ../shared: run hack/test"]
fn published_packages_have_no_error_on_the_kubernetes_of_their_time() {
    let (desk, all) = (Desk::new(), project_dir().join("../shared/ytt/packages"));
    let packages = std::fs::read_dir(all).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let packages: Vec<_> = packages.collect();
    assert!(packages.len() > 10);
    for package in packages {
        let values = std::fs::read_dir(package.join("values")).into_iter().flatten();
        let values: String = values.map(|entry| format!(" -f '{}'", entry.unwrap().path().display())).collect();
        let mut found = findings(&desk, &format!("'{}' --kube-version 1.24{values}", package.display()));
        found.retain(|line| !line.contains("Namespace PACKAGE_COMPONENTS_NAMESPACE: its name"));
        assert!(!found.iter().any(|line| line.contains(": error: ") || line.contains("[not-rendered]")), "{found:#?}");
    }
}
