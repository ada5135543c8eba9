//! The first page.

use crate::browser::Browser;
use crate::harness::*;
use crate::server::*;

fn names(browser: &Browser) -> Vec<String> {
    browser.text_of(".entries .name").lines().map(Into::into).collect()
}

#[track_caller]
fn lists(browser: &Browser, expected: &[&str]) {
    until(&format!("the rows {expected:?}"), || names(browser) == expected);
}

#[test]
#[ignore = "needs a cluster and Chromium: run hack/test"]
fn the_overview_follows_the_cluster_and_keeps_its_filters_in_the_address() {
    let tenant = Tenant::new("ui-overview");
    let (ui, browser) = (Server::start(&tenant.namespace, &[]), Browser::start());
    browser.open(&ui.printed);
    browser.sees(&["Live", "Nothing is installed in", "davit install NAME"]);
    browser.screenshots("overview-empty");

    tenant.release("1.0.0");
    tenant.release("2.0.0");
    tenant.install("1.0.0", json!({}));
    let api = tenant.app("api", inline(&stream(&[config_map("api", "1")])));
    tenant.app("mail", merged(inline(&stream(&[config_map("mail", "1")])), json!({"approval": "Manual"})));
    let broken = tenant.app("queue", inline("#@ fail('<img src=x onerror=alert(1)>')"));
    browser.sees(&["↑ 2.0.0 available", "Waits for a person to approve: 1 to create", "<img src=x onerror=alert(1)>"]);
    lists(&browser, &["queue", "mail", "api", "web"]);
    browser.sees_in("#count-ready strong", &["2"]);
    assert_eq!(browser.count("main img"), 0);
    browser.screenshots("overview");

    browser.press("/");
    browser.press("A");
    browser.press("p");
    browser.press("i");
    lists(&browser, &["api"]);
    tenant.edit(&api, json!({"spec": {"paused": true}}));
    browser.sees_in(".entries", &["Paused"]);
    assert_eq!(browser.eval("document.activeElement.value"), "Api");
    assert_eq!(browser.eval("location.search"), format!("?q=Api&namespace={}", tenant.namespace));

    browser.click_on("#count-failed");
    browser.sees(&["Nothing matches"]);
    browser.fill("#search", "");
    lists(&browser, &["queue"]);
    browser.open(browser.eval("location.href").as_str().unwrap());
    lists(&browser, &["queue"]);
    tenant.remove(&broken);
    browser.click("Clear the search and the state");
    lists(&browser, &["mail", "api", "web"]);
    browser.fill("#namespace", "");
    // With very many namespaces it is a text field, which counts once it is left.
    browser.press("Tab");
    until("the namespace to leave the address", || browser.eval("location.search") == "");

    // More tabs than the browser has connections.
    let tabs = Vec::from_iter((0..7).map(|_| browser.another_tab()));
    tabs.iter().for_each(|tab| tab.open(&ui.printed));
    tenant.app("zoo", inline(&stream(&[config_map("zoo", "1")])));
    tabs.iter().for_each(|tab| lists(tab, &["mail", "api", "web", "zoo"]));
}
