//! Label selectors, as Kubernetes writes them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

wire_structs! {
    /// Matches labels that meet every requirement. An empty one matches everything.
    pub struct LabelSelector {
        /// Labels that must have these values.
        #[schemars(extend("maxProperties" = 64))]
        pub match_labels: BTreeMap<String, String>,
        /// Further requirements.
        #[schemars(length(max = 32))]
        pub match_expressions: Vec<LabelRequirement>,
    }

    /// A requirement on one label.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)",
        "message": "In and NotIn need values, and Exists and DoesNotExist take none",
    }]))]
    pub struct LabelRequirement {
        /// The label.
        #[serde_with(skip_apply)]
        pub key: String,
        /// In, NotIn, Exists or DoesNotExist.
        pub operator: LabelOperator,
        /// The values for In and NotIn.
        pub values: Vec<String>,
    }
}

/// How a label is tested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LabelOperator {
    #[default]
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let is_met = |LabelRequirement { key, operator, values }: &LabelRequirement| {
            let is_listed = labels.get(key).is_some_and(|value| values.contains(value));
            match operator {
                LabelOperator::In => is_listed,
                LabelOperator::NotIn => !is_listed,
                LabelOperator::Exists => labels.contains_key(key),
                LabelOperator::DoesNotExist => !labels.contains_key(key),
            }
        };
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(is_met)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_selector_means_what_it_means_to_kubernetes() {
        let labels = [("ring".to_owned(), "0".to_owned())].into();
        let matches = |selector| serde_json::from_value::<LabelSelector>(selector).unwrap().matches(&labels);
        let test = |key: &str, operator: &str, values: &[&str]| {
            matches(json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]}))
        };
        assert!(matches(json!({})) && matches(json!({"matchLabels": {"ring": "0"}})));
        assert!(!matches(json!({"matchLabels": {"ring": "0", "tier": ""}})));
        assert!(test("ring", "In", &["0", "1"]) && test("tier", "NotIn", &["a"]) && test("ring", "Exists", &[]));
        assert!(!test("tier", "In", &["0"]) && !test("ring", "NotIn", &["0"]) && !test("ring", "DoesNotExist", &[]));
    }
}
