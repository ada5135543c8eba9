//! Reads what a chart's author says of upgrades, in the annotations of its `Chart.yaml`.

use std::fmt;

use davit_model::install::ChartAdvice;
use davit_model::text::{MESSAGE_LIMIT, cut};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

#[derive(Default)]
pub(crate) struct Annotations(pub Option<Box<ChartAdvice>>);

pub(crate) fn footprint(advice: Option<&ChartAdvice>) -> usize {
    advice.map_or(0, |it| size_of::<ChartAdvice>() + it.upgrades_from.len() + it.withdrawn.len())
}

/// Not derived, as that would refuse a key that is written twice.
impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let field = match key.as_str() {
                "davit.dev/upgrades-from" => &mut self.0.get_or_insert_default().upgrades_from,
                "davit.dev/withdrawn" => &mut self.0.get_or_insert_default().withdrawn,
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            *field = cut(&map.next_value::<Option<String>>()?.unwrap_or_default(), MESSAGE_LIMIT);
        }
        Ok(self)
    }
}
