//! `valuesFrom`, for every step kind that takes it.

use davit_api::{Inputs, KeyRef, Reference, ValuesSource};
use davit_fetch::File;

use crate::{Context, Error, downward};

/// Values with their content at hand, apart from a path, which is read when the step runs.
#[derive(Hash)]
pub(crate) enum Values {
    /// `name` is for messages.
    File {
        name: String,
        file: File,
    },
    Document(serde_json::Value),
    Path(String),
}

/// In the order they apply.
pub(crate) fn gather(sources: &[ValuesSource], inputs: &Inputs, context: &Context) -> Result<Vec<Values>, Error> {
    let mut values = Vec::new();
    for ValuesSource { secret_ref, config_map_ref, path, downward_api } in sources {
        match (secret_ref, config_map_ref, path.as_str(), downward_api) {
            (Some(secret), None, "", None) => values.extend(files(secret, true, inputs)?),
            (None, Some(map), "", None) => values.extend(files(map, false, inputs)?),
            (None, None, path, None) if !path.is_empty() => values.push(Values::Path(path.to_owned())),
            (None, None, "", Some(downward)) => {
                for item in &downward.items {
                    values.push(Values::Document(downward::document(item, context)?));
                }
            }
            _ => {
                let kinds = "secretRef, configMapRef, path, downwardAPI";
                return Err(Error::invalid(format!("each valuesFrom entry needs exactly one of {kinds}")));
            }
        }
    }
    Ok(values)
}

fn files(KeyRef { name, key }: &KeyRef, secret: bool, inputs: &Inputs) -> Result<Vec<Values>, Error> {
    let (kind, reference) = if secret {
        ("secret", Reference::Secret(name.clone()))
    } else {
        ("configmap", Reference::ConfigMap(name.clone()))
    };
    let file = |(key, content): (&str, &[u8])| Values::File {
        name: format!("{kind}/{name}/{key}"),
        file: if secret { File::secret(content.to_vec()) } else { File::new(content.to_vec()) },
    };
    Ok(inputs.entries(&reference, key)?.into_iter().map(file).collect())
}
