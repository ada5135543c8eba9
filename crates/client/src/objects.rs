//! An App's live objects, with their health.

use davit_api::App;
use davit_deploy::LiveObject;
use serde::Serialize;

use crate::error::Result;
use crate::session::Session;

#[derive(Default, Serialize)]
pub struct Objects {
    /// Each after the one that owns it.
    pub items: Vec<LiveObject>,
    /// Why they cannot be listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl Session {
    /// What the user may not see is a problem, not an error.
    pub(crate) async fn objects(&self, app: &App) -> Objects {
        let listed: Result<_> = async { Ok(davit_deploy::live_objects(&self.target(app).await?).await?) }.await;
        match listed {
            Ok(items) => Objects { items, problem: None },
            Err(error) => Objects { items: Vec::new(), problem: Some(error.to_string()) },
        }
    }
}
