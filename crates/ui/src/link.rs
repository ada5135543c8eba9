//! Keeps the watches going, and connects again when they fail.

use std::time::{Duration, Instant};

use davit_client::{Error, Session};

use crate::Ui;
use crate::board::Link;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LAST_PAUSE: Duration = Duration::from_secs(5);

pub(crate) async fn keep(ui: Ui) {
    let mut pause = FIRST_PAUSE;
    loop {
        let (session, start) = (ui.home.borrow().clone(), Instant::now());
        let error = follow(&ui, &session).await;
        let failure = if error.is_about_credentials() { Link::Refused } else { Link::Lost };
        ui.board.send_modify(|board| board.fail(failure(error.to_string())));
        pause = if start.elapsed() > LAST_PAUSE * 2 { FIRST_PAUSE } else { LAST_PAUSE.min(pause * 2) };
        tokio::time::sleep(pause).await;
        // A new client has none of the dead connections, and has the credentials of a new login.
        if let Ok(renewed) = session.renewed().await {
            ui.home.send_replace(renewed);
        }
    }
}

async fn follow(ui: &Ui, session: &Session) -> Error {
    let tell = |news| ui.board.send_modify(|board| board.hear(news));
    let introduce = async {
        let user = session.user().await.ok().flatten().unwrap_or_default();
        ui.board.send_modify(|board| board.user = user);
        std::future::pending().await
    };
    let watch = async {
        let mut wanted = ui.namespaces.subscribe();
        loop {
            let namespaces = wanted.borrow_and_update().clone();
            ui.board.send_modify(|board| board.keep_only(&namespaces));
            tokio::select! {
                error = session.watch_entries(&namespaces, &tell) => return error,
                _ = wanted.changed() => {}
            }
        }
    };
    tokio::select! { error = watch => error, never = introduce => never }
}
