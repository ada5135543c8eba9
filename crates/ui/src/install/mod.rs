//! The install pages.

use axum::Router;

use crate::Ui;

pub(crate) fn routes() -> Router<Ui> {
    Router::new()
}
