//! The values that the steps get, once everything is merged and the defaults are filled in.

use davit_api::{AppSpec, Inputs};
use davit_fetch::Fetched;
use serde_json::{Value, json};

use super::{Renderer, never_fits};
use crate::chain::Plan;
use crate::kbld::Lookups;
use crate::schema::Findings;
use crate::{Context, Error};

impl Renderer {
    /// One document for each step that takes values. A step that fails on its values still gives them, since that is
    /// when they are wanted most. They hold secrets.
    pub async fn values(
        &self,
        spec: &AppSpec,
        fetched: &Fetched,
        inputs: &Inputs,
        context: &Context,
    ) -> Result<Vec<Value>, Error> {
        // A step works out its values only for a schema, and an empty one changes nothing.
        let mut spec = spec.clone();
        spec.values_schema.get_or_insert_default().open_api_v3.get_or_insert_with(|| json!({}).into());
        let tools = self.0.tools.for_app(&spec, inputs)?;
        let work = || async {
            let (plan, findings) = (Plan::new(&spec, inputs, context)?, Findings::keeping_values());
            let result = plan.run(fetched.tree().clone(), &tools, &mut Lookups::default(), &findings).await;
            match (findings.values(), result) {
                (values, Err(error)) if values.is_empty() => Err(error),
                (values, _) => values.iter().map(|values| Ok(values.to_json()?)).collect(),
            }
        };
        self.0.memory.run(work).await.map_err(never_fits)?
    }
}
