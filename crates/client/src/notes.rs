//! A chart's `NOTES.txt`, which is kept with the render since it can hold secrets.

use davit_model::Reason;
use davit_pipeline::stored;

use crate::error::Result;
use crate::session::Session;
use crate::subject::Subject;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Notes {
    #[default]
    None,
    Text(String),
    /// There are some, and the user may not read Secrets.
    Withheld,
}

impl Session {
    /// Those of the last render that succeeded.
    pub async fn notes(&self, subject: &Subject) -> Result<Notes> {
        let Some(status) = subject.app_status() else { return Ok(Notes::None) };
        let good = [&status.render, &status.last_good_render].into_iter().flatten().find(|render| render.applied);
        let Some(record) = good.filter(|render| render.has_notes) else { return Ok(Notes::None) };
        match stored::load(&self.client, &subject.namespace, record).await {
            Ok(render) => Ok(render.map_or(Notes::None, |render| Notes::Text(render.notes().to_owned()))),
            Err(failure) if failure.reason == Reason::Forbidden => Ok(Notes::Withheld),
            Err(failure) => Err(failure.into()),
        }
    }
}
