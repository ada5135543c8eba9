//! Where the pages are. Each path is relative to the page's base, which holds the token.

pub(crate) fn install(namespace: &str, name: &str) -> String {
    format!("installs/{namespace}/{name}")
}

pub(crate) fn change(namespace: &str, name: &str) -> String {
    format!("installs/{namespace}/{name}/change")
}

pub(crate) fn rollout(namespace: &str, name: &str) -> String {
    format!("rollouts/{namespace}/{name}")
}

pub(crate) fn repository(namespace: &str, name: &str) -> String {
    format!("repositories/{namespace}/{name}")
}

/// `namespace` is the one to install into. A Package's `refName` is any text.
pub(crate) fn package(namespace: &str, name: &str) -> String {
    format!("catalogue/{namespace}/{}", String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes())))
}

/// The way from the overview to a page about something in `namespace`.
pub(crate) fn crumbs(namespace: &str) -> [(&str, String); 2] {
    [("Overview", String::new()), (namespace, with_query("./", &[("namespace", namespace)]))]
}

/// Leaves out the empty values.
pub(crate) fn with_query(path: &str, pairs: &[(&str, &str)]) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    match query.extend_pairs(pairs.iter().filter(|(_, value)| !value.is_empty())).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}
