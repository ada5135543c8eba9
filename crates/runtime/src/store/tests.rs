//! What a store gives back, whether or not it has packed it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use davit_api::App;
use kube::client::Body;
use proptest::prelude::*;

use super::objects::RECENT;
use super::*;

const NAMESPACES: [&str; 3] = ["team", "team-a", "teams"];
const ACCOUNTS: [&str; 3] = ["a", "ab", "a\0team"];

fn key(index: usize) -> Key {
    Key::new(NAMESPACES[index % 3], &index.to_string())
}

fn app(index: usize, version: usize, spec: Value) -> App {
    let Key { namespace, name } = key(index);
    let metadata = json!({"namespace": namespace, "name": name, "resourceVersion": version.to_string()});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"lastRun": "web-1"}})).unwrap()
}

fn layout() -> Layout<App> {
    Layout {
        index_keys: |app| vec![app.spec.service_account_name.clone()],
        may_be_packed: Box::new(|app| !app.spec.paused),
        ..Layout::default()
    }
}

/// Its server answers each request with the first App, and counts them.
fn store(layout: Layout<App>) -> (Arc<Store<App>>, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = requests.clone();
    let server = tower::service_fn(move |_: http::Request<Body>| {
        counter.fetch_add(1, Ordering::SeqCst);
        let body = serde_json::to_vec(&app(0, 1, json!({}))).unwrap();
        async { Ok::<_, tower::BoxError>(http::Response::new(Body::from(body))) }
    });
    (Store::new(Client::new(server, "team"), Freshness::default(), layout, |_, _| ()), requests)
}

#[tokio::test]
async fn all_but_the_recent_and_those_that_the_layout_spares_are_packed() {
    let (store, _) = store(layout());
    store.observed(app(0, 1, json!({})));
    store.observed(app(0, 2, json!({"paused": true})));
    (1..=RECENT + 2).for_each(|index| drop(store.observed(app(index, 1, json!({})))));
    let packed = |indexes: [usize; 4]| indexes.map(|index| store.is_packed(&key(index)));
    assert_eq!(packed([0, 1, 2, 3]), [false, true, true, false]);
    assert_eq!(store.get(&key(1)).as_deref(), Some(&app(1, 1, json!({}))));
    assert_eq!(packed([1, 2, 3, 4]), [false, true, true, false]);
}

#[tokio::test]
async fn what_was_abridged_is_read_once_when_it_is_wanted_whole() {
    let abridge = Box::new(|app: &App| Some(App { status: None, ..app.clone() }));
    let (store, requests) = store(Layout { abridge, ..layout() });
    (0..=RECENT).for_each(|index| drop(store.observed(app(index, 1, json!({})))));
    assert_eq!(store.get(&key(0)).unwrap().status, None);
    for index in [0, 0, RECENT] {
        assert_eq!(store.whole(&key(index)).await.unwrap().as_deref(), Some(&app(index, 1, json!({}))));
    }
    assert_eq!((requests.load(Ordering::SeqCst), store.freshness.is_restored()), (1, false));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_gives_back_what_a_plain_map_would(steps in prop::collection::vec((0..5usize, 0..RECENT * 3, 0.0..1e9f64), 800)) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let _entered = runtime.enter();
        let ((store, _), mut plain) = (store(layout()), BTreeMap::new());
        for (version, (action, index, ratio)) in steps.into_iter().enumerate() {
            let template = json!([{"ytt": {"valuesFrom": [{"inline": {"ratio": ratio}}]}}]);
            let new = app(index, version, json!({"serviceAccountName": ACCOUNTS[action % 3], "template": template}));
            match action {
                3 => {
                    store.deleted(&new);
                    plain.remove(&key(index));
                }
                4 => prop_assert_eq!(store.get(&key(index)), plain.get(&key(index)).cloned()),
                _ => {
                    store.observed(new.clone());
                    plain.insert(key(index), Arc::new(new));
                }
            }
        }
        prop_assert_eq!(store.keys(), Vec::from_iter(plain.keys().cloned()));
        let those = |namespace: Option<&str>, account: Option<&str>| {
            let mut apps = Vec::from_iter(plain.values().cloned());
            apps.retain(|app| namespace.is_none_or(|it| it == Key::of(&**app).namespace));
            apps.retain(|app| account.is_none_or(|it| it == app.spec.service_account_name));
            apps
        };
        prop_assert_eq!(store.in_namespace("team"), those(Some("team"), None));
        for account in ACCOUNTS {
            prop_assert_eq!(store.indexed(account), those(None, Some(account)));
            prop_assert_eq!(store.indexed_in("team", account), those(Some("team"), Some(account)));
        }
    }
}
