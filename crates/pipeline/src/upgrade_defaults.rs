//! The key `upgrades` of `kapp-controller-config`: YAML in the shape of `spec.upgrades`.

use davit_api::Upgrades;
use davit_model::Failure;
use davit_model::upgrades::Calendar;
use serde_json::Value;

use crate::config::invalid;

pub(crate) fn parse(yaml: &str) -> Result<Upgrades, Failure> {
    let unreadable = |error: davit_yaml::Error| invalid(format!("upgrades is not YAML: {error}"));
    let documents = davit_yaml::parse(yaml.as_bytes(), &davit_yaml::Limits::default()).map_err(unreadable)?;
    let mut documents = documents.iter().map(|it| it.to_json()).collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
    documents.retain(|document| !document.is_null());
    let mut given = match documents.as_slice() {
        [] => return Ok(Upgrades::default()),
        [Value::Object(fields)] => fields.clone(),
        _ => return Err(invalid("upgrades must be one YAML document that holds a map")),
    };
    given.retain(|_, value| !value.is_null());

    // No API server checks these names, and a misspelt `windows` must not mean "always open".
    only_has("upgrades", given.keys(), &["minimumAge", "step", "windows", "freezes"])?;
    for (list, names) in [("windows", ["schedule", "duration", "timeZone"]), ("freezes", ["from", "until", "reason"])] {
        let entries = given.get(list).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_object);
        only_has(&format!("an entry of upgrades.{list}"), entries.flat_map(|entry| entry.keys()), &names)?;
    }
    let upgrades = serde_path_to_error::deserialize(Value::Object(given))
        .map_err(|error| invalid(format!("upgrades.{} is not a value that spec.upgrades takes", error.path())))?;
    Calendar::new(&upgrades, &Upgrades::default()).map_err(|error| invalid(format!("upgrades.{error}")))?;
    Ok(upgrades)
}

fn only_has<'a>(what: &str, mut keys: impl Iterator<Item = &'a String>, names: &[&str]) -> Result<(), Failure> {
    match keys.all(|key| names.contains(&key.as_str())) {
        true => Ok(()),
        false => Err(invalid(format!("{what} has a field other than {}", names.join(", ")))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_as_people_type_it() {
        let text = "# Ours.\r\n---\r\nminimumAge: 72h\r\nwindows:\r\nfreezes:\r\n\
                    - {from: 2026-12-20T00:00:00Z, until: 2027-01-04T00:00:00+01:00, reason: holidays}\r\n---\r\n";
        let upgrades = parse(text).unwrap();
        assert_eq!((upgrades.minimum_age.unwrap().to_string(), upgrades.freezes.len()), ("72h".into(), 1));
        assert_eq!(parse("# Nothing yet.").unwrap(), Upgrades::default());
    }

    #[test]
    fn a_mistake_is_refused_by_its_place_and_not_its_value() {
        for (text, place) in [
            ("hunter2: []", "upgrades has a field other than"),
            ("windows: [{schedule: '@daily', duration: 1h, hunter2: UTC}]", "an entry of upgrades.windows"),
            ("windows: [{schedule: hunter2, duration: 1h}]", "upgrades.windows[0].schedule"),
            ("windows: [{schedule: '@daily'}]", "upgrades.windows[0].duration"),
            ("minimumAge: hunter2", "upgrades.minimumAge"),
            ("step: hunter2", "upgrades.step"),
            ("freezes: hunter2", "upgrades.freezes"),
            ("hunter2", "one YAML document"),
            ("[hunter2", "not YAML"),
        ] {
            let message = parse(text).unwrap_err().message;
            assert!(message.contains(place) && !message.contains("hunter2"), "{message}");
        }
    }
}
