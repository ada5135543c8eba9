//! Finding a package, and installing it from its form.

use crate::browser::Browser;
use crate::harness::*;
use crate::server::*;

const PASSWORD: &str = "hunter-2-hunter";
const SCHEMA: &str = "#@data/values-schema\n---\ngreeting: hello\nreplicas: 1\nmode: fast\ndebug: false\nhosts: ['']\n\
    database:\n  host: db\n  password: ''\n";
const TEMPLATE: &str = "#@ load('@ytt:data', 'data')\n#@ v = data.values\n---\napiVersion: v1\nkind: ConfigMap\n\
    metadata: {name: shop}\ndata:\n  value: #@ '{} {} {} {} {}'.format(v.greeting, v.replicas + 1, v.mode, v.debug, len(v.hosts))\n  \
    url: #@ 'db://shop:{}@{}'.format(v.database.password, v.database.host)\n";

fn publish(tenant: &Tenant) {
    let about = json!({"displayName": "Shop", "shortDescription": "Sells things.", "categories": ["web"], "providerName": "Example"});
    tenant.apply(&merged(tenant.object("PackageMetadata", &tenant.ref_name()), json!({"spec": about})));
    let properties = json!({
        "greeting": {"type": "string", "default": "hello", "description": "What the first page says."},
        "replicas": {"type": "integer", "default": 1, "minimum": 1, "description": "How many Pods serve it."},
        "mode": {"type": "string", "enum": ["fast", "safe"], "default": "fast"},
        "debug": {"type": "boolean", "default": false},
        "hosts": {"type": "array", "items": {"type": "string"}, "default": []},
        "database": {"type": "object", "description": "Where orders are kept.", "properties": {
            "host": {"type": "string", "default": "db"},
            "password": {"type": "string", "default": ""},
        }},
    });
    let template =
        merged(inline(""), json!({"fetch": [{"inline": {"paths": {"app.yml": TEMPLATE, "schema.yml": SCHEMA}}}]}));
    for (version, notes) in [("1.0.0", "The first release."), ("1.1.0", "<script>alert(1)</script> is <b>text</b>.")] {
        let spec =
            json!({"releaseNotes": notes, "valuesSchema": {"openAPIv3": {"type": "object", "properties": properties}}});
        tenant.apply(&merged(tenant.package_manifest(version, template.clone()), json!({"spec": spec})));
    }
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn a_package_is_found_previewed_and_installed() {
    let tenant = Tenant::new("ui-shop");
    publish(&tenant);
    let (ui, browser) = (Server::start(&tenant.namespace, &[]), Browser::start());
    browser.open(&ui.url("catalogue"));
    browser.sees(&["Sells things.", "1.1.0", "2 versions"]);
    browser.screenshots("catalogue");
    browser.fill("#search", "no such thing");
    browser.sees(&["No package matches"]);
    browser.fill("#search", "SELLS");
    browser.click("Shop");
    browser.sees(&["Install 1.1.0", "<script>alert(1)</script> is <b>text</b>."]);
    assert_eq!(browser.eval("location.search"), "?version=1.1.0");
    browser.click("1.0.0");
    browser.sees(&["Install 1.0.0", "The first release."]);

    let value = |key: &str, text| browser.fill(&format!("[name='value.{key}']"), text);
    browser.fill("[name=name]", "shop");
    value("replicas", "many");
    browser.click("Preview");
    browser.sees(&["The value of replicas must be a whole number."]);
    for (key, text) in [("replicas", "2"), ("greeting", "it's: true"), ("mode", "\"safe\""), ("debug", "true")] {
        value(key, text);
    }
    value("hosts", "- a\n- b");
    browser.click("Preview");
    browser.sees_in("#preview", &["ConfigMap", "3 safe True 2", "Rights of the account", "configmaps"]);
    value("database.password", PASSWORD);
    browser.click("Preview");
    browser.sees_in("#preview", &["url: <hidden>"]);
    browser.screenshots("package");
    assert!(!browser.eval("document.documentElement.outerHTML").as_str().unwrap().contains(PASSWORD));
    assert!(tenant.find("PackageInstall", "shop").is_none());

    value("replicas", "3");
    browser.sees_no("Copy YAML");
    browser.click("Preview");
    browser.click("Install");
    browser.sees_in(
        "dialog",
        &["davit install shop --package", "--set replicas=3", "password=\"${VALUE_DATABASE_PASSWORD:?}\""],
    );
    browser.screenshots("package-confirm");
    browser.press("Escape");
    browser.sees_no("The same from a terminal");
    browser.click("Install");
    browser.click("Install");
    tenant.await_value("shop", "it's: true 4 safe True 2");
    assert_eq!(tenant.find("ConfigMap", "shop").unwrap()["data"]["url"], format!("db://shop:{PASSWORD}@db"));
    assert!(!tenant.running(&tenant.object("PackageInstall", "shop"), "1.0.0").to_string().contains(PASSWORD));
    let page = ui.url(&format!("installs/{}/shop", tenant.namespace));
    until("the install's page", || browser.eval("location.href") == page);

    browser.open(&ui.url(&format!("catalogue/{}/{}", tenant.namespace, tenant.ref_name())));
    browser.fill("[name=name]", "shop");
    browser.click("Preview");
    browser.sees(&["exists already. Choose another name."]);

    // As a global package, into a namespace that does not exist and lacks what it needs.
    let (elsewhere, needed) = (format!("{}-new", tenant.namespace), format!("db.{}", tenant.ref_name()));
    let database = json!({"metadata": {"name": format!("{needed}.1.0.0")}, "spec": {"refName": needed}});
    tenant.apply(&merged(tenant.package_manifest("1.0.0", inline("")), database));
    let needs = json!({"spec": {"dependencies": [{"refName": needed, "constraints": "1.0.0"}]}});
    tenant.edit(&tenant.package_manifest("1.1.0", json!({})), needs);
    let ui = Server::start(&tenant.namespace, &["--packaging-global-namespace", &tenant.namespace]);
    browser.open(&ui.url(&format!("catalogue/default/{}", tenant.ref_name())));
    browser.fill("[name=name]", "shop");
    browser.fill("[name=namespace]", &elsewhere);
    browser.fill("[name=approval]", "Manual");
    browser.click("Preview");
    browser.sees_in("#preview", &["It will wait for packages", &format!("{needed} 1.0.0"), "hello 2 fast False 0"]);
    browser.click("Install");
    browser.sees_in("dialog", &["This creates the namespace", "--create-namespace --approval Manual"]);
    browser.click("Install");
    let created = eventually("the install", || tenant.get(&object("PackageInstall", &elsewhere, "shop")));
    assert_eq!(created["spec"]["approval"], "Manual");
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn the_yaml_for_git_installs_the_same_and_holds_no_secret() {
    let tenant = Tenant::new("ui-git");
    publish(&tenant);
    let (ui, browser) = (Server::start(&tenant.namespace, &["--read-only"]), Browser::start());
    browser.open(&ui.url(&format!("catalogue/{}/{}", tenant.namespace, tenant.ref_name())));
    browser.fill("[name=name]", "shop");
    browser.fill("[name='value.database.password']", PASSWORD);
    browser.click_on("#order details:last-of-type summary");
    browser.fill("[name=more]", "greeting: hi");
    browser.click("Preview");
    browser.sees(&["davit ui was started with --read-only."]);
    assert!(browser.is_disabled("Install"));

    browser.allow_clipboard();
    browser.click("Copy YAML");
    let copied = || browser.eval("navigator.clipboard.readText()").as_str().map(str::to_owned);
    let yaml = eventually("the YAML to be copied", || copied().filter(|it| !it.is_empty()));
    assert_mentions(
        &yaml,
        &["create the Secret shop-values, with a values.yml that sets database.password", "greeting: hi"],
    );
    assert!(!yaml.contains(PASSWORD) && !yaml.contains("kind: Secret"), "{yaml}");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml).unwrap();
    tenant.secret("shop-values", &[("values.yml", "database: {password: other}")]);
    tenant.kubectl(&["apply", "-f", file.path().to_str().unwrap()]);
    tenant.await_value("shop", "hi 2 fast False 0");
    assert_eq!(tenant.find("ConfigMap", "shop").unwrap()["data"]["url"], "db://shop:other@db");

    // Without a render there are no rights to give a new account, and the YAML is still of use.
    tenant.package("2.0.0", inline("#@ fail('not today')"));
    browser.open(&ui.url(&format!("catalogue/{}/{}", tenant.namespace, tenant.ref_name())));
    browser.sees(&["Install 2.0.0"]);
    browser.fill("[name=name]", "broken");
    browser.click("Preview");
    browser.sees_in("#preview", &["Its objects cannot be shown", "cannot be worked out", "Copy YAML"]);
}
