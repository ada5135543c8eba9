//! Tells a page whether it is still current.

use std::time::Duration;

use axum::extract::State;
use serde_json::json;

use crate::board::{Board, Link};
use crate::{Params, Ui};

/// A browser has six connections to one host for all its tabs, so no tab keeps one for long.
const HOLD: Duration = Duration::from_millis(1500);

impl Link {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Connecting => "connecting",
            Self::Live => "live",
            Self::Lost(_) => "lost",
            Self::Refused(_) => "refused",
        }
    }

    pub fn cause(&self) -> &str {
        match self {
            Self::Connecting | Self::Live => "",
            Self::Lost(cause) | Self::Refused(cause) => cause,
        }
    }
}

/// Waits a moment for a change to the link, or to what the page watches: a namespace, `*` or nothing.
pub(crate) async fn answer(State(ui): State<Ui>, query: Params) -> String {
    let (watched, since) = (query.get("watch"), query.get("since").parse().unwrap_or_default());
    let has_changed =
        |board: &Board| !watched.is_empty() && board.has_changed(Some(watched).filter(|it| *it != "*"), since);
    let mut board = ui.board.subscribe();
    let is_news = |board: &Board| {
        let link = board.link();
        link.word() != query.get("link") || (link == Link::Live && has_changed(board))
    };
    let _ = tokio::time::timeout(HOLD, async { board.wait_for(is_news).await.is_ok() }).await;
    let board = board.borrow();
    let link = board.link();
    json!({"link": link.word(), "cause": link.cause(), "changed": has_changed(&board), "user": board.user}).to_string()
}
