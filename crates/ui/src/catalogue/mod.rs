//! The packages that a namespace can install, and the form that installs one.

mod fields;
mod list;
mod order;
mod package;
mod values;

use axum::Router;
use axum::routing::{get, post};

use crate::Ui;

pub(crate) fn routes() -> Router<Ui> {
    Router::new()
        .route("/catalogue", get(list::show))
        .route("/catalogue/{namespace}/{name}", get(package::show).post(order::install))
        .route("/preview/catalogue/{namespace}/{name}", post(order::preview))
}
