//! Sets of rights, and the RBAC rules that grant them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::authorization::v1::{NonResourceAttributes, ResourceAttributes, SubjectAccessReviewSpec};
use k8s_openapi::api::rbac::v1::PolicyRule;

/// Verbs, by what they are granted on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants(BTreeMap<Object, BTreeSet<String>>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Object {
    Resource { group: String, names: Vec<String>, plural: String },
    Url(String),
}

impl Grants {
    pub(super) fn add(&mut self, verbs: &[&str], group: &str, plural: &str, name: Option<&str>) {
        let names = name.into_iter().map(Into::into).collect();
        let object = Object::Resource { group: group.into(), names, plural: plural.into() };
        self.0.entry(object).or_default().extend(verbs.iter().map(|verb| verb.to_string()));
    }

    pub fn add_rule(&mut self, rule: &PolicyRule) {
        let names = rule.resource_names.clone().unwrap_or_default();
        let resources = rule.api_groups.iter().flatten().flat_map(|group| {
            let object = |plural: &String| Object::Resource {
                group: group.clone(),
                names: names.clone(),
                plural: plural.clone(),
            };
            rule.resources.iter().flatten().map(object)
        });
        for object in resources.chain(rule.non_resource_urls.iter().flatten().cloned().map(Object::Url)) {
            self.0.entry(object).or_default().extend(rule.verbs.iter().cloned());
        }
    }

    /// Resources of one group with the same verbs share a rule.
    pub fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = BTreeMap::<_, PolicyRule>::new();
        for (object, verbs) in &self.0 {
            let key = match object {
                Object::Resource { group, names, .. } => Some((group, names)),
                Object::Url(_) => None,
            };
            let rule = rules.entry((key, verbs)).or_insert_with(|| PolicyRule {
                api_groups: key.map(|(group, _)| vec![group.clone()]),
                resource_names: key.map(|(_, names)| names.clone()).filter(|names| !names.is_empty()),
                verbs: verbs.iter().cloned().collect(),
                ..PolicyRule::default()
            });
            match object {
                Object::Resource { plural, .. } => rule.resources.get_or_insert_default().push(plural.clone()),
                Object::Url(url) => rule.non_resource_urls.get_or_insert_default().push(url.clone()),
            }
        }
        rules.into_values().collect()
    }

    /// Those that `held` does not grant, one by one. A wildcard counts only for another.
    pub fn beyond(&self, held: &Self) -> Vec<Right> {
        let is_held = |Right { object, verb }: &Right| {
            let mut any_name = object.clone();
            if let Object::Resource { names, .. } = &mut any_name {
                names.clear();
            }
            [object, &any_name].into_iter().any(|it| held.0.get(it).is_some_and(|verbs| verbs.contains(verb)))
        };
        let rights = self
            .0
            .iter()
            .flat_map(|(object, verbs)| verbs.iter().map(|verb| Right { object: object.clone(), verb: verb.clone() }));
        rights.filter(|right| !is_held(right)).collect()
    }

    pub fn insert(&mut self, Right { object, verb }: Right) {
        self.0.entry(object).or_default().insert(verb);
    }
}

/// One verb on one resource or URL.
#[derive(Clone, Debug, PartialEq)]
pub struct Right {
    object: Object,
    verb: String,
}

impl Right {
    pub fn on(verb: &str, group: &str, plural: &str, name: Option<&str>) -> Self {
        let names = name.into_iter().map(Into::into).collect();
        Self { object: Object::Resource { group: group.into(), names, plural: plural.into() }, verb: verb.into() }
    }

    /// What to ask the API server, one question for each name. The caller adds the user.
    pub fn questions(&self, namespace: Option<&str>) -> Vec<SubjectAccessReviewSpec> {
        let verb = Some(self.verb.clone());
        let (group, names, plural) = match &self.object {
            Object::Resource { group, names, plural } => (group, names, plural),
            Object::Url(url) => {
                let non_resource_attributes = Some(NonResourceAttributes { path: Some(url.clone()), verb });
                return vec![SubjectAccessReviewSpec { non_resource_attributes, ..Default::default() }];
            }
        };
        let (resource, subresource) = plural.split_once('/').unwrap_or((plural, ""));
        let question = |name: Option<&String>| SubjectAccessReviewSpec {
            resource_attributes: Some(ResourceAttributes {
                verb: verb.clone(),
                group: Some(group.clone()),
                resource: Some(resource.into()),
                subresource: Some(subresource.into()),
                namespace: namespace.map(Into::into),
                name: name.cloned(),
                ..ResourceAttributes::default()
            }),
            ..Default::default()
        };
        names.iter().map(Some).chain(names.is_empty().then_some(None)).map(question).collect()
    }
}

/// What a rule is about, such as `deployments.apps` or `clusterroles.rbac.authorization.k8s.io named view`.
pub fn subject_of(rule: &PolicyRule) -> String {
    let group = rule.api_groups.iter().flatten().find(|group| !group.is_empty());
    let qualified = |resource: &String| group.map_or(resource.clone(), |group| format!("{resource}.{group}"));
    let urls = rule.non_resource_urls.iter().flatten().cloned();
    let resources: Vec<_> = rule.resources.iter().flatten().map(qualified).chain(urls).collect();
    let names = rule.resource_names.as_ref().map(|names| format!(" named {}", names.join(", ")));
    resources.join(", ") + &names.unwrap_or_default()
}
