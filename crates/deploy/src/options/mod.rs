//! kapp's raw options, and the settings that come from the controller.

mod filter;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_api::{GoDuration, HealthCheck, HelmRevision, Kapp};
use davit_model::app::RepairScope;
use davit_model::defaults::option_name;
use davit_model::digest::DigestKey;

pub(crate) use self::filter::Filter;
use crate::annotations::UpdateStrategy;
use crate::{Error, HelmRelease, Secrecy, names};

/// The operation that a list of raw options is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Deploy,
    Delete,
    Inspect,
}

/// What to do about changes that others make to deployed objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDrift {
    /// Call the cluster's `on_change`. A run that is waiting also undoes the drift itself.
    #[default]
    Repair,
    /// Only call `on_change`.
    Report,
    /// Do not watch for drift. The App is never settled.
    Ignore,
}

/// The label `app.kubernetes.io/managed-by` on deployed objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManagedBy(Option<String>);

impl ManagedBy {
    /// With no value the label is `davit`, unless the manifest sets it. A value replaces the manifest's.
    /// An empty one adds no label.
    pub fn new(value: Option<&str>) -> Result<Self, Error> {
        match value {
            Some(value) if !names::is_label_value(value) => Err(Error::InvalidManagedBy(value.into())),
            _ => Ok(Self(value.map(Into::into))),
        }
    }

    /// The value to put on an object whose manifest has `own`; `None` leaves the manifest as it is.
    pub(crate) fn value(&self, own: Option<&str>) -> Option<&str> {
        match self.0.as_deref() {
            None => own.is_none().then_some(names::FIELD_MANAGER),
            Some("") => None,
            explicit => explicit,
        }
    }
}

/// The settings for one deploy, deletion or inspection.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) managed_by: ManagedBy,
    pub(crate) on_drift: OnDrift,
    pub(crate) unsticks: bool,
    pub(crate) repair_scope: RepairScope,
    pub(crate) secrecy: Secrecy,
    pub(crate) digest_key: Option<DigestKey>,
    pub(crate) filter: Filter,
    pub(crate) into_ns: Option<String>,
    pub(crate) map_ns: BTreeMap<String, String>,
    pub(crate) state_labels: BTreeMap<String, String>,
    pub(crate) change_records: usize,

    pub(crate) allow_empty: bool,
    pub(crate) override_ownership: bool,
    pub(crate) prune_crds_in_use: bool,
    pub(crate) ignore_failing_apis: bool,
    pub(crate) list_by_namespace: bool,
    pub(crate) check_existing: bool,
    pub(crate) prune: bool,
    pub(crate) labels_templates: bool,
    pub(crate) adopts: Option<HelmRevision>,
    /// The release that `adopts` names, once a plan has read it and until the adoption is over.
    pub(crate) adopted: Option<Arc<HelmRelease>>,

    pub(crate) diff_run: bool,
    pub(crate) diff_changes: bool,
    pub(crate) diff_summary: bool,
    pub(crate) diff_context: usize,
    pub(crate) diff_line_numbers: bool,
    pub(crate) diff_mask: bool,

    pub(crate) read_concurrency: usize,
    pub(crate) apply_concurrency: usize,
    pub(crate) apply_check_interval: Duration,
    pub(crate) apply_timeout: Duration,
    pub(crate) update_strategy: UpdateStrategy,
    pub(crate) apply_ignored: bool,
    pub(crate) stop_on_apply_error: bool,

    pub(crate) wait: bool,
    pub(crate) wait_ignored: bool,
    pub(crate) wait_timeout: Duration,
    pub(crate) stop_on_wait_error: bool,
    pub(crate) logs: bool,
    pub(crate) logs_all: bool,
    pub(crate) health_checks: Vec<HealthCheck>,
    pub(crate) restart_on_config_change: bool,

    pub(crate) json: bool,
    pub(crate) columns: Vec<String>,
    pub(crate) raw: bool,
    pub(crate) status: bool,
    pub(crate) tree: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            managed_by: ManagedBy::default(),
            on_drift: OnDrift::default(),
            unsticks: false,
            repair_scope: RepairScope::All,
            secrecy: Secrecy::default(),
            digest_key: None,
            filter: Filter::default(),
            into_ns: None,
            map_ns: BTreeMap::new(),
            state_labels: BTreeMap::new(),
            change_records: 0,
            allow_empty: false,
            override_ownership: false,
            prune_crds_in_use: false,
            ignore_failing_apis: false,
            list_by_namespace: false,
            check_existing: true,
            prune: true,
            labels_templates: true,
            adopts: None,
            adopted: None,
            diff_run: false,
            diff_changes: false,
            diff_summary: true,
            diff_context: 2,
            diff_line_numbers: true,
            diff_mask: true,
            read_concurrency: 10,
            // Of the 16 writes that a namespace may have in flight, this leaves some to its other Apps.
            apply_concurrency: 12,
            apply_check_interval: Duration::from_secs(1),
            apply_timeout: Duration::from_mins(5),
            update_strategy: UpdateStrategy::Update,
            apply_ignored: false,
            stop_on_apply_error: true,
            wait: true,
            wait_ignored: false,
            wait_timeout: Duration::from_mins(15),
            stop_on_wait_error: true,
            logs: true,
            logs_all: false,
            health_checks: Vec::new(),
            restart_on_config_change: false,
            json: false,
            columns: Vec::new(),
            raw: false,
            status: false,
            tree: false,
        }
    }
}

impl Options {
    /// Reads the options that `kapp` has for `scope`. For a deploy, the controller's `defaults` come first.
    /// Of two values for one option the later wins; options that take lists add up.
    pub fn parse(scope: Scope, kapp: &Kapp, defaults: &[String]) -> Result<Self, Error> {
        let raw: Vec<String> = match scope {
            Scope::Deploy => {
                let into_ns = (!kapp.into_ns.is_empty()).then(|| format!("--into-ns={}", kapp.into_ns));
                let map_ns = kapp.map_ns.iter().map(|pair| format!("--map-ns={pair}"));
                defaults.iter().cloned().chain(into_ns).chain(map_ns).chain(kapp.raw_options.clone()).collect()
            }
            Scope::Delete => kapp.delete.iter().flat_map(|delete| delete.raw_options.clone()).collect(),
            Scope::Inspect => kapp.inspect.iter().flat_map(|inspect| inspect.raw_options.clone()).collect(),
        };
        Self::from_raw(scope, &raw)
    }

    /// Reads a list of `--name=value`. The error names the first option that is unknown or malformed.
    pub fn from_raw(scope: Scope, raw: &[impl AsRef<str>]) -> Result<Self, Error> {
        let mut options = Self::default();
        if scope == Scope::Delete {
            options.apply_timeout = Duration::from_mins(15);
        }
        for raw in raw.iter().map(AsRef::as_ref) {
            let name = option_name(raw);
            let result = match raw.split_once('=') {
                Some((_, value)) if name.starts_with("--") => options.set(scope, &name[2..], value),
                _ => Err("must be written as --name=value".into()),
            };
            result.map_err(|problem| Error::InvalidOption { option: crate::report::one_line(name, 100), problem })?;
        }
        Ok(options)
    }

    #[must_use]
    pub fn with_managed_by(self, managed_by: ManagedBy) -> Self {
        Self { managed_by, ..self }
    }

    #[must_use]
    pub fn with_on_drift(self, on_drift: OnDrift) -> Self {
        Self { on_drift, ..self }
    }

    /// Narrows the run further, to objects of other kinds.
    #[must_use]
    pub fn without_kinds(mut self, kinds: &[&str]) -> Self {
        self.filter.exclude(kinds);
        self
    }

    /// Deletes the Pods that hold a StatefulSet up, as a rollback does.
    #[must_use]
    pub fn with_unsticking(self, unsticks: bool) -> Self {
        Self { unsticks, ..self }
    }

    /// A plan refuses those that are not valid.
    #[must_use]
    pub fn with_health_checks(self, health_checks: Vec<HealthCheck>) -> Self {
        Self { health_checks, ..self }
    }

    /// Takes `spec.restartOnConfigChange`.
    #[must_use]
    pub fn with_restarts(self, on_config_change: Option<bool>) -> Self {
        Self { restart_on_config_change: on_config_change == Some(true), ..self }
    }

    /// Only for [`Mode::Repair`](crate::Mode::Repair).
    #[must_use]
    pub fn with_repair_scope(self, repair_scope: RepairScope) -> Self {
        Self { repair_scope, ..self }
    }

    /// Without the App's key, a plan cannot tell that a Secret's manifest is unchanged, and compares it with the live one.
    #[must_use]
    pub fn with_digest_key(self, key: DigestKey) -> Self {
        Self { digest_key: Some(key), ..self }
    }

    #[must_use]
    pub fn with_secrecy(self, secrecy: Secrecy) -> Self {
        Self { secrecy, ..self }
    }

    /// The deploy is an upgrade of this release, so it prunes what only the release has, and sets its records aside.
    #[must_use]
    pub fn adopting(self, adopts: Option<HelmRevision>) -> Self {
        Self { adopts, ..self }
    }

    /// Whether `--diff-run=true` makes runs show their changes and make none.
    pub fn is_diff_run(&self) -> bool {
        self.diff_run
    }

    pub(crate) fn watches_drift(&self) -> bool {
        self.on_drift != OnDrift::Ignore && !self.diff_run
    }

    fn set(&mut self, scope: Scope, name: &str, value: &str) -> Result<(), String> {
        let known = self.set_common(name, value)?
            || scope != Scope::Inspect && self.set_changing(name, value)?
            || scope == Scope::Deploy && self.set_deploy(name, value)?
            || scope == Scope::Inspect && self.set_inspect(name, value)?;
        known.then_some(()).ok_or_else(|| format!("not an option for {}", format!("{scope:?}").to_lowercase()))
    }

    fn set_common(&mut self, name: &str, value: &str) -> Result<bool, String> {
        match name {
            "column" => self.columns.extend(list(value).map(str::to_lowercase)),
            "json" => self.json = boolean(value)?,
            "dangerous-ignore-failing-api-services" => self.ignore_failing_apis = boolean(value)?,
            "dangerous-scope-to-fallback-allowed-namespaces" => self.list_by_namespace = boolean(value)?,
            "debug" | "tty" => _ = boolean(value)?,
            "kube-api-burst" => _ = count(value)?,
            "kube-api-qps" => _ = value.parse::<f32>().map_err(|_| format!("{value:?} is not a number"))?,
            _ => return self.filter.set(name, value),
        }
        Ok(true)
    }

    fn set_changing(&mut self, name: &str, value: &str) -> Result<bool, String> {
        match name {
            "diff-changes" => self.diff_changes = boolean(value)?,
            "diff-summary" => self.diff_summary = boolean(value)?,
            // A negative number shows every line.
            "diff-context" if value.parse::<i32>().is_ok_and(i32::is_negative) => self.diff_context = 1 << 24,
            "diff-context" => self.diff_context = count(value)?,
            "diff-line-numbers" => self.diff_line_numbers = boolean(value)?,
            "diff-mask" => self.diff_mask = boolean(value)?,
            "diff-run" => self.diff_run = boolean(value)?,
            "apply-concurrency" => self.apply_concurrency = concurrency(value)?,
            "apply-check-interval" => self.apply_check_interval = duration(value)?,
            "apply-timeout" => self.apply_timeout = duration(value)?,
            "apply-default-update-strategy" => self.update_strategy = value.parse()?,
            "dangerous-prune-crds-in-use" => self.prune_crds_in_use = boolean(value)?,
            "apply-ignored" => self.apply_ignored = boolean(value)?,
            "wait" => self.wait = boolean(value)?,
            "wait-ignored" => self.wait_ignored = boolean(value)?,
            "wait-timeout" => self.wait_timeout = duration(value)?,
            "exit-early-on-apply-error" => self.stop_on_apply_error = boolean(value)?,
            "exit-early-on-wait-error" => self.stop_on_wait_error = boolean(value)?,
            "diff-anchored" | "diff-against-last-applied" => _ = boolean(value)?,
            "wait-concurrency" => _ = concurrency(value)?,
            "wait-check-interval" => _ = duration(value)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn set_deploy(&mut self, name: &str, value: &str) -> Result<bool, String> {
        match name {
            "dangerous-allow-empty-list-of-resources" => self.allow_empty = boolean(value)?,
            "dangerous-override-ownership-of-existing-resources" => self.override_ownership = boolean(value)?,
            "existing-non-labeled-resources-check" => self.check_existing = boolean(value)?,
            "existing-non-labeled-resources-check-concurrency" => self.read_concurrency = concurrency(value)?,
            "into-ns" => self.into_ns = Some(value.to_owned()).filter(|namespace| !namespace.is_empty()),
            "map-ns" => self.map_ns.extend(pairs(value, "from=to")?),
            "logs" => self.logs = boolean(value)?,
            "logs-all" => self.logs_all = boolean(value)?,
            "app-changes-max-to-keep" => self.change_records = count(value)?,
            "labels" => self.state_labels.extend(pairs(value, "key=value")?),
            "label-templates" => self.labels_templates = boolean(value)?,
            "patch" => self.prune = !boolean(value)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn set_inspect(&mut self, name: &str, value: &str) -> Result<bool, String> {
        match name {
            "raw" => self.raw = boolean(value)?,
            "status" => self.status = boolean(value)?,
            "tree" => self.tree = boolean(value)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn boolean(value: &str) -> Result<bool, String> {
    match value {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(false),
        _ => Err(format!("{value:?} is neither true nor false")),
    }
}

fn count(value: &str) -> Result<usize, String> {
    value.parse::<u32>().map(|n| n as usize).map_err(|_| format!("{value:?} is not a whole number"))
}

/// Capped, so that one App cannot flood the API server.
fn concurrency(value: &str) -> Result<usize, String> {
    match count(value)? {
        0 => Err("must be at least 1".into()),
        n => Ok(n.min(100)),
    }
}

pub(crate) fn duration(value: &str) -> Result<Duration, String> {
    value
        .parse::<GoDuration>()
        .map(|parsed| parsed.get())
        .map_err(|_| format!("{value:?} is not a duration such as 30s or 5m"))
}

fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').filter(|item| !item.is_empty())
}

fn pairs(value: &str, form: &str) -> Result<Vec<(String, String)>, String> {
    list(value)
        .map(|pair| match pair.split_once('=') {
            Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
            _ => Err(format!("{pair:?} is not of the form {form}")),
        })
        .collect()
}
