//! The rendered objects, as a deploy and the API server will take them.

use std::collections::HashMap;

use davit_api::version::{Range, Version, parse_tag};
use davit_deploy::Options;
use davit_kinds::{KINDS, NEWEST_RELEASE, Problem};
use serde_json::Value;

use super::places::Places;
use super::report::{Report, Rule, Severity};
use super::{metadata, structure};
use crate::fields::{self, identity, text, title};
use crate::spelling::{meant, suggestion};

const KAPP: &str = "kapp.k14s.io/";
/// These may be repeated, each with an ending of its own after a dot.
const REPEATABLE: [&str; 3] = ["change-group", "change-rule", "versioned-explicit-ref"];

pub(super) struct Objects<'a> {
    /// With no List among them.
    pub(super) documents: &'a [Value],
    pub(super) places: &'a Places<'a>,
    pub(super) options: &'a Options,
    pub(super) kubernetes_version: &'a str,
    pub(super) report: &'a mut Report,
}

impl Objects<'_> {
    pub(super) fn check(&mut self) {
        let documents = self.documents;
        let crds: Vec<_> = documents.iter().filter(|it| it["kind"] == "CustomResourceDefinition").collect();
        let mut mistyped = Vec::new();
        for object in documents.iter().filter(|it| it["apiVersion"].is_string() && it["kind"].is_string()) {
            match davit_kinds::find(text(&object["apiVersion"]), text(&object["kind"])) {
                Some(kind) => mistyped.extend(self.check_fields(kind, object).into_iter().map(|path| (object, path))),
                None => self.check_other_kind(object, &crds),
            }
            for (path, problem) in metadata::bad_labels(object) {
                self.add(Severity::Error, Rule::OBJECT, object, &path, &problem);
            }
            self.check_annotations(object);
        }
        self.check_deploy(&mistyped);
        self.check_duplicates();
    }

    fn add(&mut self, severity: Severity, rule: Rule, object: &Value, path: &[String], problem: &str) {
        let title = Some(title(object)).filter(|title| !title.is_empty()).unwrap_or("a document".into());
        self.report.add(severity, rule, self.places.of_field(object, path), format!("{title}: {problem}"));
    }

    /// Gives the fields that have the wrong type.
    fn check_fields(&mut self, kind: &davit_kinds::Kind, object: &Value) -> Vec<Vec<String>> {
        let mut mistyped = Vec::new();
        for davit_kinds::Fault { path, problem } in kind.faults(object) {
            let (field, key) = (fields::shown(&path), path.last().map_or("", String::as_str));
            match problem {
                Problem::Invalid(problem) => {
                    self.add(Severity::Error, Rule::OBJECT, object, &path, &format!("{field} {problem}"));
                    mistyped.push(path);
                }
                Problem::Unknown(unset) => {
                    // A later release may bring any field, and has often brought the plural of one.
                    let meant = meant(key, unset);
                    let is_slip = meant.is_some_and(|meant| key.strip_suffix('s') != Some(meant));
                    let problem =
                        format!("Kubernetes {NEWEST_RELEASE} has no field {field}, and drops it{}", suggestion(meant));
                    self.add(Severity::error_if(is_slip), Rule::UNKNOWN_FIELD, object, &path, &problem);
                }
            }
        }
        for (path, problem) in metadata::bad_identity(object) {
            self.add(Severity::Error, Rule::OBJECT, object, &path, &problem);
        }
        mistyped
    }

    fn check_other_kind(&mut self, object: &Value, crds: &[&Value]) {
        if let Some(schema) = crds.iter().find_map(|crd| structure::schema_for(crd, object)) {
            // A webhook may mend the object before the server checks it.
            for fault in structure::faults(schema, object, false) {
                let rule = if fault.is_unknown { Rule::UNKNOWN_FIELD } else { Rule::OBJECT };
                let problem = format!("by its CRD, {} {}", fields::shown(&fault.path), fault.problem);
                self.add(Severity::Warning, rule, object, &fault.path, &problem);
            }
            return;
        }
        let (version, kind, group) = (text(&object["apiVersion"]), text(&object["kind"]), identity(object).0);
        if let Some(davit_kinds::Removal { minor, replacement }) = davit_kinds::removal(version, kind) {
            let is_gone = parse_tag(self.kubernetes_version).is_none_or(|it| (it.major, it.minor) >= (1, minor));
            let problem = format!("{version} was removed in Kubernetes 1.{minor}; use {replacement}");
            if self.admits_from(minor) {
                self.add(Severity::error_if(is_gone), Rule::API_VERSION, object, &fields::path("apiVersion"), &problem);
            }
            return;
        }
        let in_version = KINDS.iter().filter(|it| it.api_version == version).map(|it| it.name);
        // The group of a custom resource has a dot, and a later release may bring another version of a group.
        let is_built_in = !group.contains('.') || KINDS.iter().any(|it| it.api_version == version);
        if let Some(known) = KINDS.iter().find(|it| it.name == kind).filter(|_| is_built_in) {
            let is_same_group = known.api_version.starts_with(&format!("{group}/")) && version.contains("/v");
            let problem = format!("{version} has no such kind; did you mean {}?", known.api_version);
            self.add(
                Severity::error_if(!is_same_group),
                Rule::API_VERSION,
                object,
                &fields::path("apiVersion"),
                &problem,
            );
        } else if let Some(known) = meant(kind, in_version) {
            let problem = format!("{version} has no such kind; did you mean {known}?");
            self.add(Severity::Error, Rule::API_VERSION, object, &fields::path("kind"), &problem);
        }
    }

    /// Whether the Package may be installed on 1.`minor` or a later release.
    fn admits_from(&self, minor: u64) -> bool {
        let selection = self.places.folder.package.spec.kubernetes_version_selection.as_ref();
        let Some(range) = selection.and_then(|it| it.constraints.parse::<Range>().ok()) else { return true };
        (minor..100).any(|minor| [0, 99].iter().any(|patch| range.matches(&Version::new(1, minor, *patch))))
    }

    fn check_annotations(&mut self, object: &Value) {
        let known = || davit_deploy::kapp_names().iter().filter_map(|name| name.strip_prefix(KAPP));
        for key in object["metadata"]["annotations"].as_object().into_iter().flat_map(|it| it.keys()) {
            let Some((prefix, name)) = key.split_once('/') else { continue };
            let stem = name.split_once('.').map_or(name, |(stem, _)| stem);
            let is_known = known().any(|it| it == name) || REPEATABLE.contains(&stem);
            let is_ours = key.starts_with(KAPP);
            if is_ours == is_known || !is_ours && !prefix.starts_with("kapp.") {
                continue;
            }
            let meant = meant(stem, known()).map(|name| format!("{KAPP}{name}"));
            let problem =
                format!("the annotation {key} is not known, and has no effect{}", suggestion(meant.as_deref()));
            let path = fields::below(&fields::path("metadata.annotations"), key);
            self.add(Severity::error_if(meant.is_some()), Rule::ANNOTATION, object, &path, &problem);
        }
    }

    fn check_deploy(&mut self, mistyped: &[(&Value, Vec<String>)]) {
        for (index, error) in davit_deploy::check(self.documents, self.options) {
            let problem = match &error {
                davit_deploy::Error::InvalidManifest { problem, .. } if index.is_some() => problem.clone(),
                davit_deploy::Error::EmptyRender => "the templates give no objects, which an install refuses".into(),
                other => other.to_string(),
            };
            // The problem names the annotation or the field that it is about.
            let named_in = |object: &Value| {
                let mut found = None;
                fields::walk(object, &mut |path, _| {
                    let key = path.last().filter(|key| key.starts_with(KAPP)).cloned().unwrap_or(fields::shown(path));
                    if path.len() > 1 && problem.split([' ', ':', ';']).any(|word| word == key) {
                        found = Some(path.to_vec());
                    }
                });
                found
            };
            let documents = self.documents;
            let named = || documents.iter().find(|it| it.is_object() && problem.contains(&title(it)));
            let Some(object) = index.map(|index| &documents[index]).or_else(named) else {
                self.report.error(Rule::OBJECT, self.places.of_steps(), problem);
                continue;
            };
            let top =
                || object.as_object().and_then(|it| it.keys().next().cloned()).filter(|_| object["kind"].is_null());
            let path = named_in(object).unwrap_or_else(|| Vec::from_iter(top()));
            let rule =
                if path.last().is_some_and(|key| key.starts_with(KAPP)) { Rule::ANNOTATION } else { Rule::OBJECT };
            if !mistyped.iter().any(|(other, field)| std::ptr::eq(*other, object) && *field == path) {
                self.add(Severity::Error, rule, object, &path, &problem);
            }
        }
    }

    fn check_duplicates(&mut self) {
        let mut seen = HashMap::<_, Vec<&Value>>::new();
        // A hook is made anew for each event, so two of them may share a name.
        let is_named = |it: &&Value| {
            it["metadata"]["name"].is_string() && it["metadata"]["annotations"][davit_model::hook::EVENTS].is_null()
        };
        for object in self.documents.iter().filter(is_named) {
            let earlier = seen.entry(identity(object)).or_default();
            if let Some(first) = earlier.first() {
                let (other, is_same) = (self.places.of_field(first, &[]), *first == object);
                let [best, later] = [0, earlier.len()].map(|copy| self.places.of_copy(object, &[], copy));
                let content = if is_same { "the same" } else { "other" };
                let text = format!("{} appears twice, with {content} content; the first is at {other}", title(object));
                self.report.add(
                    Severity::error_if(!is_same),
                    Rule::DUPLICATE,
                    if best == other { later } else { best },
                    text,
                );
            }
            earlier.push(object);
        }
    }
}
