//! What a schema's defaults will change in an install that goes without them, as it did under kapp-controller.

use std::collections::BTreeMap;

use davit_api::{App, Inputs};
use davit_fetch::Fetched;
use davit_pipeline::Pipeline;
use davit_template::Context;
use serde_json::Value;

use crate::error::{Error, Result};

const FIELDS_SHOWN: usize = 10;

/// One sentence that names fields and shows no value. `None` if the defaults change nothing.
pub(crate) async fn later_changes(
    pipeline: &Pipeline,
    app: &App,
    (fetched, inputs): (&Fetched, &Inputs),
    context: &Context,
) -> Result<Option<String>> {
    let render = async |withholds_defaults| {
        let mut context = context.clone();
        context.withholds_defaults = withholds_defaults;
        let documents =
            pipeline.template(&app.spec, fetched, inputs, &context).await?.documents().map_err(Error::new)?;
        Ok::<_, Error>(documents.into_iter().map(|object| (title(&object), object)).collect::<BTreeMap<_, _>>())
    };
    let (mut now, later) = (render(true).await?, render(false).await?);
    let mut changes = Vec::new();
    for (title, later) in later {
        match now.remove(&title) {
            Some(now) => differences(&format!("{title} "), &now, &later, &mut changes),
            None => changes.push(format!("{title} is added")),
        }
    }
    changes.extend(now.keys().map(|title| format!("{title} is removed")));
    let more = changes.split_off(changes.len().min(FIELDS_SHOWN)).len();
    changes.extend((more > 0).then(|| format!("and {more} more")));
    Ok((!changes.is_empty()).then(|| {
        format!(
            "it renders as under kapp-controller until its version or values change; \
             the schema's defaults then apply, and change {}",
            changes.join(", ")
        )
    }))
}

fn title(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    match text("/metadata/namespace") {
        "" => format!("{} {}", text("/kind"), text("/metadata/name")),
        namespace => format!("{} {namespace}/{}", text("/kind"), text("/metadata/name")),
    }
}

fn differences(path: &str, now: &Value, later: &Value, found: &mut Vec<String>) {
    match (now, later) {
        _ if now == later => {}
        (Value::Object(old), Value::Object(new)) => {
            let dot = if path.ends_with(' ') { "" } else { "." };
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                differences(&format!("{path}{dot}{key}"), &now[key], &later[key], found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            (0..old.len()).for_each(|at| differences(&format!("{path}[{at}]"), &now[at], &later[at], found));
        }
        _ => found.push(path.to_owned()),
    }
}
