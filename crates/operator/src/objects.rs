//! An App's live objects, with their health.

use davit_api::App;
use davit_deploy::{Options, Scope};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::session::Session;

#[derive(Default, Serialize)]
pub struct Objects {
    /// Each after the one that owns it.
    pub items: Vec<Object>,
    /// Why some or all are missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Object {
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
    /// How many owners are above it.
    #[serde(default)]
    pub depth: usize,
    #[serde(alias = "state")]
    pub health: Health,
    #[serde(alias = "info")]
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Health {
    #[serde(alias = "ok")]
    Ready,
    #[serde(alias = "ongoing")]
    Waiting,
    #[serde(alias = "fail")]
    Failed,
}

impl Session {
    /// What the user may not see is a problem, not an error.
    pub(crate) async fn objects(&self, app: &App) -> Objects {
        match self.inspect(app).await {
            Ok(listing) => read(&listing),
            Err(error) => Objects { items: Vec::new(), problem: Some(error.to_string()) },
        }
    }

    async fn inspect(&self, app: &App) -> Result<String> {
        let options = Options::from_raw(Scope::Inspect, &["--json=true", "--tree=true"])?;
        Ok(davit_deploy::inspect(&self.target(app).await?, &options).await?)
    }
}

fn read(listing: &str) -> Objects {
    let mut objects = Objects::default();
    for line in listing.lines() {
        let Ok(mut object) = serde_json::from_str::<Object>(line) else {
            objects.problem = Some(format!("only the first {} objects are shown", objects.items.len()));
            break;
        };
        if let Some(name) = object.name.trim_start().strip_prefix("L ") {
            (object.depth, object.name) = ((object.name.len() - name.len()) / 2, name.to_owned());
        }
        if object.namespace == "(cluster)" {
            object.namespace.clear();
        }
        objects.items.push(object);
    }
    objects
}
