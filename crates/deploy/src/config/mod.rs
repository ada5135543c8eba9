//! kapp `Config` documents: the rules that a package adds to the built-in ones.

mod builtin;
mod keys;
mod matcher;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::matcher::Matchers;
use crate::object::Object;
use crate::path::Path;
use crate::readiness::health_checks::Check;
use crate::{Error, digest, names, script};

/// The kapp release whose behaviour this crate offers.
const KAPP_VERSION: [u64; 2] = [0, 65];
const API_VERSION: &str = "kapp.k14s.io/v1alpha1";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Document {
    minimum_required_version: String,
    pub rebase_rules: Vec<RebaseRule>,
    pub wait_rules: Vec<WaitRule>,
    pub ownership_label_rules: Vec<PathRule>,
    pub label_scoping_rules: Vec<PathRule>,
    pub template_rules: Vec<TemplateRule>,
    pub diff_against_last_applied_field_exclusion_rules: Vec<PathRule>,
    pub diff_against_existing_field_exclusion_rules: Vec<PathRule>,
    pub diff_mask_rules: Vec<PathRule>,
    pub change_group_bindings: Vec<GroupBinding>,
    pub change_rule_bindings: Vec<RuleBinding>,
    pub additional_labels: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PathRule {
    pub path: Path,
    pub resource_matchers: Matchers,
    pub is_default: bool,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct RebaseRule {
    pub matchers: Matchers,
    pub rebase: Rebase,
    digest: u64,
}

#[derive(Debug)]
pub(crate) enum Rebase {
    Copy { paths: Vec<Path>, sources: Vec<Source> },
    Remove { paths: Vec<Path> },
    Overlay(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    New,
    Existing,
}

fn part<T: serde::de::DeserializeOwned + Default>(rule: &Value, name: &str) -> Result<T, String> {
    rule.get(name).map_or_else(|| Ok(T::default()), |part| T::deserialize(part).map_err(|e| format!("{name}: {e}")))
}

impl TryFrom<Value> for RebaseRule {
    type Error = String;

    fn try_from(rule: Value) -> Result<Self, String> {
        let mut paths: Vec<Path> = part(&rule, "paths")?;
        paths.extend(part::<Option<Path>>(&rule, "path")?);
        let overlay = rule["ytt"]["overlayContractV1"]["overlay.yml"].as_str();
        let rebase = match (overlay, rule["type"].text()) {
            (Some(overlay), "") if paths.is_empty() => Rebase::Overlay(overlay.into()),
            (None, "copy") if !paths.is_empty() => Rebase::Copy { paths, sources: part(&rule, "sources")? },
            (None, "remove") if !paths.is_empty() => Rebase::Remove { paths },
            _ => return Err("a rebase rule needs either a path and the type copy or remove, or a ytt overlay".into()),
        };
        Ok(Self { matchers: part(&rule, "resourceMatchers")?, rebase, digest: digest::of_json(&rule) })
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct WaitRule {
    pub matchers: Matchers,
    pub observed_generation: bool,
    pub conditions: Vec<ConditionMatcher>,
    pub script: Option<String>,
    digest: u64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ConditionMatcher {
    pub r#type: String,
    pub status: String,
    pub success: bool,
    pub failure: bool,
    pub unblock_changes: bool,
    pub supports_observed_generation: bool,
    /// The condition is a failure once it has lasted this long, and holds up success until then.
    #[serde(deserialize_with = "timeout")]
    pub timeout: Option<Duration>,
}

fn timeout<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = Some(String::deserialize(deserializer)?).filter(|text| !text.is_empty());
    text.map(|text| crate::options::duration(&text)).transpose().map_err(serde::de::Error::custom)
}

impl TryFrom<Value> for WaitRule {
    type Error = String;

    fn try_from(rule: Value) -> Result<Self, String> {
        Ok(Self {
            matchers: part(&rule, "resourceMatchers")?,
            observed_generation: part(&rule, "supportsObservedGeneration")?,
            conditions: part(&rule, "conditionMatchers")?,
            script: rule["ytt"]["funcContractV1"]["resource.star"].as_str().map(Into::into),
            digest: digest::of_json(&rule),
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TemplateRule {
    pub resource_matchers: Matchers,
    pub affected_resources: Affected,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Affected {
    pub object_references: Vec<Reference>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reference {
    pub path: Path,
    pub resource_matchers: Matchers,
    pub name_key: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GroupBinding {
    pub name: String,
    #[serde(default)]
    pub resource_matchers: Matchers,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RuleBinding {
    pub rules: Vec<ChangeRule>,
    pub ignore_if_cyclical: bool,
    pub resource_matchers: Matchers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Upsert,
    Delete,
}

/// `<upsert or delete> <before or after> <upserting or deleting> <group>`
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ChangeRule {
    pub own: Operation,
    pub after: bool,
    pub theirs: Operation,
    pub group: String,
}

impl FromStr for ChangeRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let operation = |word: &str| if word.starts_with("upsert") { Operation::Upsert } else { Operation::Delete };
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [own @ ("upsert" | "delete"), when @ ("before" | "after"), theirs @ ("upserting" | "deleting"), group] => {
                Ok(Self { own: operation(own), after: when == "after", theirs: operation(theirs), group: group.into() })
            }
            _ => Err(format!("{text:?} is not \"<upsert|delete> <before|after> <upserting|deleting> <group>\"")),
        }
    }
}

impl TryFrom<String> for ChangeRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// The built-in rules, then a package's own in the order it gave them.
#[derive(Debug, Default)]
pub(crate) struct Config {
    own: Vec<Document>,
    pub health_checks: Vec<Check>,
}

impl Config {
    pub(crate) fn is_document(object: &Value) -> bool {
        object.api_version() == API_VERSION && object.kind() == "Config"
    }

    /// The Config that a labelled ConfigMap carries.
    pub(crate) fn embedded_in(object: &Value) -> Result<Option<Value>, Error> {
        if !object.is(names::CONFIG_MAP) || object.label(names::CONFIG).is_none() {
            return Ok(None);
        }
        let invalid = |problem: &str| Error::InvalidConfig(format!("ConfigMap {}: {problem}", object.name()));
        let text = object["data"]["config.yml"].as_str().ok_or_else(|| invalid("it has no key config.yml"))?;
        let document = script::parse_yaml(text).map_err(|problem| invalid(&problem))?;
        Self::is_document(&document).then_some(Some(document)).ok_or_else(|| invalid("config.yml is not a Config"))
    }

    pub(crate) fn add(&mut self, mut source: Value, warnings: &mut Vec<String>) -> Result<(), Error> {
        crate::render::strip_nulls(&mut source);
        warnings.extend(keys::check(&mut source));
        let document = Document::deserialize(&source).map_err(|error| {
            let alone =
                |(name, value): &(&String, &Value)| Document::deserialize(serde_json::json!({*name: value})).is_err();
            let field = source.entries().find(alone).map_or("", |(name, _)| name);
            Error::InvalidConfig(crate::report::one_line(&format!("{field}: {error}"), 600))
        })?;
        let required = &document.minimum_required_version;
        if !required.is_empty() {
            let numbers: Result<Vec<u64>, _> = required.split('.').take(2).map(str::parse).collect();
            if !numbers.is_ok_and(|numbers| numbers[..] <= KAPP_VERSION[..]) {
                let [major, minor] = KAPP_VERSION;
                let problem = format!("minimumRequiredVersion is {required}, and davit stands in for {major}.{minor}");
                return Err(Error::InvalidConfig(problem));
            }
        }
        self.own.push(document);
        Ok(())
    }

    pub(crate) fn documents(&self) -> impl Iterator<Item = &Document> {
        std::iter::once(&*builtin::RULES).chain(&self.own)
    }

    pub(crate) fn rebases<'a>(&'a self, object: &'a Value) -> impl Iterator<Item = &'a Rebase> {
        let rules = self.documents().flat_map(|document| &document.rebase_rules);
        rules.filter(|rule| rule.matchers.matches(object)).map(|rule| &rule.rebase)
    }

    pub(crate) fn wait_rule(&self, object: &Value) -> Option<&WaitRule> {
        self.own.iter().flat_map(|document| &document.wait_rules).find(|rule| rule.matchers.matches(object))
    }

    pub(crate) fn health_check(&self, object: &Value) -> Option<&Check> {
        self.health_checks.iter().find(|check| check.is_for(object))
    }

    /// The paths that the rules picked by `rules` give for `object`.
    pub(crate) fn paths(&self, object: &Value, rules: fn(&Document) -> &Vec<PathRule>) -> Vec<&Path> {
        let matching = self.documents().flat_map(rules).filter(|rule| rule.resource_matchers.matches(object));
        matching.map(|rule| &rule.path).collect()
    }

    /// The fields whose changes are no difference.
    pub(crate) fn excluded(&self, object: &Value) -> Vec<&Path> {
        let mut paths = self.paths(object, |document| &document.diff_against_existing_field_exclusion_rules);
        paths.extend(self.paths(object, |document| &document.diff_against_last_applied_field_exclusion_rules));
        paths
    }

    pub(crate) fn remove_excluded(&self, object: &mut Value) {
        self.excluded(object).iter().for_each(|path| path.remove_from(object));
    }

    /// Changes when the package's rules for applying or awaiting `object` do.
    pub(crate) fn digest_for(&self, object: &Value) -> Option<u64> {
        let rebases = self.own.iter().flat_map(|document| &document.rebase_rules);
        let digests = rebases.filter(|rule| rule.matchers.matches(object)).map(|rule| rule.digest);
        let check = self.health_check(object).map(|check| check.digest);
        digests.chain(self.wait_rule(object).map(|rule| rule.digest)).chain(check).reduce(digest::combine)
    }

    /// Whether following these rules runs a package's code, which must stay off the async threads.
    pub(crate) fn has_scripts(&self) -> bool {
        self.own.iter().any(|document| {
            document.rebase_rules.iter().any(|rule| matches!(rule.rebase, Rebase::Overlay(_)))
                || document.wait_rules.iter().any(|rule| rule.script.is_some())
        })
    }
}
