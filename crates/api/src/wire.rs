//! How resource structs look on the wire.

/// Declares structs that serialize as Carvel's do: camelCase, and an empty field is the same as an absent one.
/// A field marked `#[serde_with(skip_apply)]` is required instead.
macro_rules! wire_structs {
    ($($item:item)*) => {$(
        #[serde_with::apply(
            Option => #[serde(default, skip_serializing_if = "Option::is_none")],
            Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")],
            String => #[serde(default, skip_serializing_if = "String::is_empty")],
            BTreeMap => #[serde(default, skip_serializing_if = "BTreeMap::is_empty")],
            bool => #[serde(default, skip_serializing_if = "std::ops::Not::not")],
        )]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

/// A CEL rule that demands exactly one of `fields`.
pub(crate) fn exactly_one_of(fields: &[&str]) -> serde_json::Value {
    let count: Vec<_> = fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)")).collect();
    serde_json::json!([{
        "rule": format!("{} == 1", count.join(" + ")),
        "message": format!("set exactly one of {}", fields.join(", ")),
    }])
}

/// The schema of an object whose content the API server keeps as it is.
pub(crate) fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true})
}
