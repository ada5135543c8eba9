//! The pages of an install, of an App that has none, and of a repository.

mod cause;
mod change;
mod controls;
mod dependencies;
pub(crate) mod diff;
mod events;
mod history;
mod objects;
mod repository;
mod rollback;
mod settings;
mod summary;
mod view;

use axum::Router;
use axum::routing::{get, post};

pub(crate) use self::cause::explain;
pub(crate) use self::controls::buttons;
use crate::Ui;

pub(crate) fn routes() -> Router<Ui> {
    let install = |rest: &str| format!("/installs/{{namespace}}/{{name}}{rest}");
    let repository = |rest: &str| format!("/repositories/{{namespace}}/{{name}}{rest}");
    Router::new()
        .route(&install(""), get(summary::show))
        .route(&install("/objects"), get(objects::tree))
        .route(&install("/object"), get(objects::show))
        .route(&install("/change"), get(change::show))
        .route(&install("/approve"), post(change::approve))
        .route(&install("/dependencies"), get(dependencies::show))
        .route(&install("/graph"), get(dependencies::graph))
        .route(&install("/settings"), get(settings::show))
        .route(&install("/history"), get(history::show))
        .route(&install("/run"), get(history::run))
        .route(&install("/sync"), post(controls::sync))
        .route(&install("/pause"), post(controls::pause))
        .route(&install("/resume"), post(controls::resume))
        .route(&install("/rollback"), get(rollback::preview).post(rollback::go_back))
        .route(&repository(""), get(repository::show))
        .route(&repository("/sync"), post(repository::sync))
        .route(&repository("/pause"), post(repository::pause))
        .route(&repository("/resume"), post(repository::resume))
}
