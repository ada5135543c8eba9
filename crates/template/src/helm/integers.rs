//! Helm reads every number in a values file as a float, and prints 10000000 as `1e+07`. Only `--set` gives integers.
//! So the integers that `davit install --set` stored are given to helm once more, in that way.

use davit_model::install::HELM_SET_KEY;
use serde_json::Value;

use crate::budget::Budget;
use crate::values::Values;
use crate::{Error, ErrorKind, Limits};

/// Well within what a command line holds.
const MAX_BYTES: usize = 256 << 10;

/// None unless that file is the last, since `--set` would win over those after it.
pub(super) fn flags(values: &[Values], limits: &Limits) -> Result<Vec<String>, Error> {
    let Some(Values::File { name, file }) = values.last() else { return Ok(Vec::new()) };
    if name.rsplit('/').next() != Some(HELM_SET_KEY) {
        return Ok(Vec::new());
    }
    let (mut flags, mut room) = (Vec::new(), MAX_BYTES);
    let documents = Budget::new(limits).parse(file.content()).map_err(|error| error.within(name))?;
    let all = documents.iter().try_for_each(|document| collect(document, &mut String::new(), &mut flags, &mut room));
    all.map(|()| flags).ok_or_else(|| Error::new(ErrorKind::Limit, format!("{name} holds too many numbers")))
}

fn collect(value: &Value, path: &mut String, flags: &mut Vec<String>, room: &mut usize) -> Option<()> {
    let length = path.len();
    match value {
        Value::Number(number) if number.is_i64() => {
            let flag = format!("--set={path}={number}");
            *room = room.checked_sub(flag.len())?;
            flags.push(flag);
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                path.push_str(&format!("[{index}]"));
                collect(item, path, flags, room)?;
                path.truncate(length);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields.iter().filter(|(key, _)| !key.is_empty() && !key.contains('\0')) {
                path.push_str(if length == 0 { "" } else { "." });
                path.extend(key.chars().flat_map(|c| ".,=[\\".contains(c).then_some('\\').into_iter().chain([c])));
                collect(field, path, flags, room)?;
                path.truncate(length);
            }
        }
        _ => {}
    }
    Some(())
}
