//! What a handler answers with.

use std::fmt::Display;

use axum::Extension;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::Markup;
use serde_json::json;

/// The content of a page. The layout is put around it on its way out.
#[derive(Clone)]
pub(crate) struct Page {
    pub title: String,
    pub content: Markup,
    /// A namespace, `*` or nothing.
    pub watched: String,
    pub period: Option<u32>,
}

impl Page {
    pub fn new(title: impl Display, content: Markup) -> Self {
        Self { title: title.to_string(), content, watched: String::new(), period: None }
    }

    /// Refreshes it when an install, App, repository or InstallSet changes there.
    pub fn watching(self, namespace: &str) -> Self {
        Self { watched: namespace.to_owned(), ..self }
    }

    pub fn watching_all(self) -> Self {
        self.watching("*")
    }

    /// For what no watch covers.
    pub fn every(self, seconds: u32) -> Self {
        Self { period: Some(seconds), ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// A piece that a page loads later.
pub(crate) struct Part(pub Markup);

impl IntoResponse for Part {
    fn into_response(self) -> Response {
        Html(self.0.into_string()).into_response()
    }
}

/// The end of an action.
pub(crate) struct Done {
    message: String,
    next: Option<String>,
}

impl Done {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), next: None }
    }

    /// The page to go to.
    pub fn then(self, path: impl Into<String>) -> Self {
        Self { next: Some(path.into()), ..self }
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        json!({"message": self.message, "next": self.next}).to_string().into_response()
    }
}

/// A page of its own in place of a page, and plain text in place of a part or of an action's end.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub status: StatusCode,
    pub message: String,
}

impl Problem {
    pub fn new(message: impl Display) -> Self {
        Self { status: StatusCode::UNPROCESSABLE_ENTITY, message: message.to_string() }
    }

    pub fn not_found(message: impl Display) -> Self {
        Self { status: StatusCode::NOT_FOUND, ..Self::new(message) }
    }
}

impl From<davit_client::Error> for Problem {
    fn from(error: davit_client::Error) -> Self {
        Self::new(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Extension(self.clone()), self.message).into_response()
    }
}
