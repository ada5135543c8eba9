//! What the page shows when it cannot know, and how it recovers.

use crate::browser::Browser;
use crate::harness::*;
use crate::relay::{Mode, Relay};
use crate::server::*;

#[track_caller]
fn is_offline(browser: &Browser, words: &[&str]) {
    browser.sees_in("#banner", words);
    assert_eq!(browser.eval("getComputedStyle(document.querySelector('main')).filter"), "grayscale(1)");
    assert!(!browser.text_of("header.top").contains("Live"));
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn a_lost_connection_is_never_green_and_the_page_recovers() {
    let tenant = Tenant::new("ui-link");
    let app = |name| tenant.app(name, inline(&stream(&[config_map(name, "1")])));
    let (relay, user) = (Relay::start(), User::bound_to(&tenant.namespace, "view"));
    user.write_kubeconfig(Some(&relay.url), &user.token());
    let (ui, browser) = (Server::start_with(user.kubeconfig(), &tenant.namespace, &[]), Browser::start());
    let first = app("first");
    browser.open(&ui.printed);
    browser.sees(&["Live", "first"]);

    relay.set(Mode::Silent);
    is_offline(&browser, &["Connection lost"]);
    browser.screenshots("lost");
    relay.set(Mode::Dropping);
    tenant.remove(&first);
    app("second");
    browser.open(&ui.url("catalogue"));
    is_offline(&browser, &["Connection lost", "cannot be reached"]);
    browser.open(&ui.printed);
    is_offline(&browser, &["Connection lost"]);
    relay.set(Mode::Passing);
    browser.sees(&["Live", "second"]);
    assert_eq!(browser.text_of(".entries .name"), "second");

    // Its token dies with the account, while its watches stay open.
    tenant.remove(&tenant.object("ServiceAccount", "user-view"));
    is_offline(&browser, &["Credentials expired or refused", "Log in to the cluster again"]);
    app("third");
    tenant.apply(&tenant.object("ServiceAccount", "user-view"));
    // The user has switched to another cluster meanwhile, and the page must stay with its own.
    user.write_kubeconfig_with(Some(&relay.url), &user.token(), "another");
    browser.sees(&["Live", "third"]);

    drop(ui);
    is_offline(&browser, &["davit ui does not answer", "start it again"]);
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn a_user_with_rights_in_some_namespaces_gets_a_page_for_them() {
    let tenant = Tenant::new("ui-tenant");
    let inner = format!("{}-inner", tenant.namespace);
    tenant.apply(&object("Namespace", "", &inner));
    let idle = merged(inline(""), json!({"serviceAccountName": "none", "paused": true}));
    tenant.apply(&merged(object("App", &inner, "theirs"), json!({"spec": idle})));
    tenant.app("ours", inline(&stream(&[config_map("ours", "1")])));
    tenant.release("1.0.0");
    let user = User::bound_to(&tenant.namespace, "view");
    let (ui, browser) = (Server::start_with(user.kubeconfig(), &tenant.namespace, &[]), Browser::start());
    browser.open(&ui.url(""));
    browser.sees(&["ours", "user-view", &format!("so this shows only {}.", tenant.namespace)]);
    browser.screenshots("overview-tenant");

    browser.fill("#namespace", &inner);
    browser.press("Enter");
    browser.sees(&[&format!("You may not list the installs in namespace {inner}")]);
    user.bind(&inner, "view");
    browser.sees_in(".entries", &["theirs"]);

    browser.click("Catalogue");
    browser.sees(&["You may not list the global packages", &format!("No packages in namespace {inner}")]);
    browser.fill("#namespace", &tenant.namespace);
    browser.press("Enter");
    browser.click(&tenant.ref_name());
    browser.fill("[name=account]", "installer");
    browser.click("Preview");
    browser.sees(&["Copy YAML", &format!("You may not create packageinstalls in namespace {}.", tenant.namespace)]);
    assert!(browser.is_disabled("Install"));
}
