//! The controller's flags. Each has a `DAVIT_*` variable, and takes its default from the crate that uses it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use clap::{Args as _, FromArgMatches, ValueEnum};
use davit_api::{DriftPolicy, GoDuration, ValuesValidation};
use davit_controller::{Settings, Shard};

const MIB: usize = 1 << 20;

fn defaults() -> Settings {
    Settings::default()
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Address for /healthz, /readyz and /metrics
    #[arg(long, env = "DAVIT_LISTEN", value_name = "ADDR", default_value_t = defaults().listen, value_parser = address)]
    listen: SocketAddr,
    /// How log lines look
    #[arg(long, env = "DAVIT_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, env = "DAVIT_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    pub(super) log_level: tracing::Level,
    /// Reconciles installs and Apps only in these namespaces [default: all]
    #[arg(long = "namespace", env = "DAVIT_NAMESPACE", value_name = "NAMES", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// Namespace that holds kapp-controller-config
    #[arg(long, env = "DAVIT_SYSTEM_NAMESPACE", value_name = "NAME", default_value_t = defaults().pipeline.system_namespace)]
    system_namespace: String,
    /// Namespace whose Packages can be installed everywhere
    #[arg(long, env = "DAVIT_PACKAGING_GLOBAL_NAMESPACE", value_name = "NAME", default_value_t = defaults().pipeline.global_namespace)]
    packaging_global_namespace: String,
    /// Reconciles only while it holds a Lease in the system namespace, so that replicas can stand by
    #[arg(long, env = "DAVIT_LEADER_ELECT")]
    leader_elect: bool,
    /// Reconciles only the installs, Apps and repositories with these labels, such as shard=a or !shard [default: all]
    #[arg(long, env = "DAVIT_SHARD_SELECTOR", value_name = "SELECTOR")]
    shard_selector: Option<Shard>,
    /// Leaves out davit_install_info and the kappctrl_* metrics, which have series for each resource
    #[arg(long, env = "DAVIT_NO_RESOURCE_METRICS")]
    no_resource_metrics: bool,
    /// Apps that plan and apply at once; one that waits does not count
    #[arg(long, env = "DAVIT_CONCURRENCY", value_name = "N", default_value = defaults().concurrency.to_string())]
    concurrency: NonZeroU16,
    /// Memory that the process may use; fetches and renders wait for their share of it [default: the container's limit]
    #[arg(long, env = "DAVIT_MEMORY_LIMIT_MIB", value_name = "MIB", value_parser = clap::value_parser!(u32).range(64..))]
    memory_limit_mib: Option<u32>,
    /// Shorter sync periods are raised to this
    #[arg(long, env = "DAVIT_MINIMUM_SYNC_PERIOD", value_name = "DURATION", value_parser = duration,
        default_value = GoDuration::from(defaults().pipeline.defaults.minimum_sync_period).to_string())]
    minimum_sync_period: Duration,
    /// For Apps that set no driftPolicy
    #[arg(long, env = "DAVIT_DRIFT_POLICY", value_name = "POLICY", default_value = "Repair", ignore_case = true)]
    drift_policy: Drift,
    /// For Apps that set no valuesValidation
    #[arg(long, env = "DAVIT_VALUES_VALIDATION", value_name = "POLICY", default_value = "Warn", ignore_case = true)]
    values_validation: Validation,
    /// How long a completed AppRun stays, for Apps that set no runTemplate.ttlAfterCompleted
    #[arg(long, env = "DAVIT_RUN_TTL", value_name = "DURATION", default_value_t = defaults().pipeline.defaults.run_ttl)]
    run_ttl: GoDuration,
    /// Most AppRuns kept for one App
    #[arg(long, env = "DAVIT_RUN_LIMIT", value_name = "N", default_value = defaults().run_limit.to_string())]
    run_limit: NonZeroU16,
    /// Label app.kubernetes.io/managed-by for Apps that set no managedBy; empty adds none
    /// [default: davit, unless the manifest sets the label]
    #[arg(long, env = "DAVIT_MANAGED_BY", value_name = "VALUE")]
    managed_by: Option<String>,
    #[command(flatten, next_help_heading = "Fetch limits")]
    fetch: FetchArgs,
    #[command(flatten, next_help_heading = "Template limits")]
    template: TemplateArgs,
}

#[derive(clap::Args)]
struct FetchArgs {
    /// Most that one step may download
    #[arg(long, env = "DAVIT_FETCH_MAX_DOWNLOAD_MIB", value_name = "MIB", default_value_t = (defaults().pipeline.fetch.max_download_bytes >> 20) as u32)]
    fetch_max_download_mib: u32,
    /// Most that one App's content may unpack to
    #[arg(long, env = "DAVIT_FETCH_MAX_UNPACKED_MIB", value_name = "MIB", default_value_t = (defaults().pipeline.fetch.max_unpacked_bytes >> 20) as u32)]
    fetch_max_unpacked_mib: u32,
    /// Most files in one App's content
    #[arg(long, env = "DAVIT_FETCH_MAX_FILES", value_name = "N", default_value_t = defaults().pipeline.fetch.max_files)]
    fetch_max_files: usize,
    /// How long a source may make no progress
    #[arg(long, env = "DAVIT_FETCH_STALL_TIMEOUT", value_name = "DURATION", value_parser = duration,
        default_value = GoDuration::from(defaults().pipeline.fetch.stall_timeout).to_string())]
    fetch_stall_timeout: Duration,
    /// How long one step may take
    #[arg(long, env = "DAVIT_FETCH_TIMEOUT", value_name = "DURATION", value_parser = duration,
        default_value = GoDuration::from(defaults().pipeline.fetch.step_timeout).to_string())]
    fetch_timeout: Duration,
    /// Fetched content kept for later syncs
    #[arg(long, env = "DAVIT_FETCH_CACHE_MIB", value_name = "MIB", default_value_t = (defaults().pipeline.fetch.cache_bytes / MIB) as u32)]
    fetch_cache_mib: u32,
    /// Permits sources at link-local addresses, where clouds serve node credentials
    #[arg(long, env = "DAVIT_FETCH_ALLOW_LINK_LOCAL")]
    fetch_allow_link_local: bool,
}

#[derive(clap::Args)]
struct TemplateArgs {
    /// Levels of nesting in YAML, code and values
    #[arg(long, env = "DAVIT_TEMPLATE_MAX_DEPTH", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000),
        default_value_t = defaults().pipeline.template.limits.depth as u16)]
    template_max_depth: u16,
    /// Function calls, loads and libraries in progress at once
    #[arg(long, env = "DAVIT_TEMPLATE_MAX_CALL_DEPTH", value_name = "N", default_value_t = defaults().pipeline.template.limits.call_depth)]
    template_max_call_depth: usize,
    /// Nodes that aliases may add to one YAML file
    #[arg(long, env = "DAVIT_TEMPLATE_MAX_ALIAS_NODES", value_name = "N", default_value_t = defaults().pipeline.template.limits.alias_nodes)]
    template_max_alias_nodes: usize,
    /// Work in one render, in steps
    #[arg(long, env = "DAVIT_TEMPLATE_MAX_STEPS", value_name = "N", default_value_t = defaults().pipeline.template.limits.steps)]
    template_max_steps: u64,
    /// Memory for one render
    #[arg(long, env = "DAVIT_TEMPLATE_MAX_MEMORY_MIB", value_name = "MIB", default_value_t = (defaults().pipeline.template.limits.memory_bytes / MIB) as u32)]
    template_max_memory_mib: u32,
    /// Output of one render
    #[arg(long, env = "DAVIT_TEMPLATE_MAX_OUTPUT_MIB", value_name = "MIB", default_value_t = (defaults().pipeline.template.limits.output_bytes / MIB) as u32)]
    template_max_output_mib: u32,
    /// How long one render may take
    #[arg(long, env = "DAVIT_TEMPLATE_TIMEOUT", value_name = "DURATION", value_parser = duration,
        default_value = GoDuration::from(defaults().pipeline.template.limits.time).to_string())]
    template_timeout: Duration,
    /// Directory that holds helm, kustomize and cue [default: those in PATH]
    #[arg(long, env = "DAVIT_TEMPLATE_PROGRAM_DIR", value_name = "DIR")]
    template_program_dir: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "PascalCase")]
enum Drift {
    Repair,
    Report,
    Ignore,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "PascalCase")]
enum Validation {
    Warn,
    Enforce,
}

/// Also takes `:8080`, as Go programs do, and `localhost:8080`.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.replace("localhost:", "127.0.0.1:") };
    text.parse().map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8080")
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration = text.parse::<GoDuration>().map_err(|error| error.to_string())?.get();
    if duration < Duration::from_secs(1) { Err("must be at least 1s".to_owned()) } else { Ok(duration) }
}

impl Args {
    /// The flags of a controller that runs elsewhere. It may be of another release, so unknown flags are skipped.
    pub(crate) fn of_container(args: &[String], env: &BTreeMap<String, String>) -> Option<Self> {
        let command = Self::augment_args(clap::Command::new("controller").no_binary_name(true)).mut_args(|flag| {
            match flag.get_env().and_then(|name| env.get(name.to_str()?)) {
                Some(value) => flag.env(None).default_value(value),
                None => flag.env(None),
            }
        });
        let is_known = |words: &&[String]| {
            let name = words[0].strip_prefix("--").and_then(|flag| flag.split('=').next());
            command.get_arguments().any(|flag| flag.get_long() == name)
        };
        let known: Vec<_> = args.chunk_by(|_, next| !next.starts_with("--")).filter(is_known).flatten().collect();
        Self::from_arg_matches(&command.try_get_matches_from(known).ok()?).ok()
    }

    pub(crate) fn settings(self) -> Settings {
        let bytes = |mib: u32| (mib as usize).saturating_mul(MIB);
        let mut settings = defaults();
        settings.listen = self.listen;
        settings.namespaces = self.namespaces.into_iter().filter(|name| !name.is_empty()).collect();
        settings.pipeline.system_namespace = self.system_namespace;
        settings.pipeline.global_namespace = self.packaging_global_namespace;
        settings.concurrency = self.concurrency.get().into();
        settings.memory_limit = self.memory_limit_mib.map(bytes);
        settings.pipeline.defaults.minimum_sync_period = self.minimum_sync_period;
        settings.pipeline.defaults.managed_by = self.managed_by;
        settings.leader_elect = self.leader_elect;
        settings.shard = self.shard_selector.unwrap_or_default();
        settings.resource_metrics = !self.no_resource_metrics;
        settings.pipeline.defaults.run_ttl = self.run_ttl;
        settings.run_limit = self.run_limit.get().into();
        settings.pipeline.defaults.values_validation = match self.values_validation {
            Validation::Warn => ValuesValidation::Warn,
            Validation::Enforce => ValuesValidation::Enforce,
        };
        settings.pipeline.defaults.drift_policy = match self.drift_policy {
            Drift::Repair => DriftPolicy::Repair,
            Drift::Report => DriftPolicy::Report,
            Drift::Ignore => DriftPolicy::Ignore,
        };

        let fetch = &mut settings.pipeline.fetch;
        fetch.max_download_bytes = bytes(self.fetch.fetch_max_download_mib) as u64;
        fetch.max_unpacked_bytes = bytes(self.fetch.fetch_max_unpacked_mib) as u64;
        fetch.max_files = self.fetch.fetch_max_files;
        fetch.stall_timeout = self.fetch.fetch_stall_timeout;
        fetch.step_timeout = self.fetch.fetch_timeout;
        fetch.cache_bytes = bytes(self.fetch.fetch_cache_mib);
        fetch.allow_link_local = self.fetch.fetch_allow_link_local;

        let limits = &mut settings.pipeline.template.limits;
        limits.depth = self.template.template_max_depth.into();
        limits.call_depth = self.template.template_max_call_depth;
        limits.alias_nodes = self.template.template_max_alias_nodes;
        limits.steps = self.template.template_max_steps;
        limits.memory_bytes = bytes(self.template.template_max_memory_mib);
        limits.output_bytes = bytes(self.template.template_max_output_mib);
        limits.time = self.template.template_timeout;
        if let Some(dir) = self.template.template_program_dir {
            settings.pipeline.template.program_dirs = vec![dir];
        }
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_flags_beat_its_variables_and_unknown_ones_are_skipped() {
        let args = ["controller", "--from-the-future", "1", "--fetch-max-files=7", "--drift-policy", "report"];
        let env = [("DAVIT_FETCH_MAX_FILES", "8"), ("DAVIT_RUN_TTL", "1h"), ("DAVIT_LEADER_ELECT", "true")];
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let settings = Args::of_container(&args.map(String::from), &env).unwrap().settings().pipeline;
        assert_eq!(settings.fetch.max_files, 7);
        assert_eq!(settings.defaults.drift_policy, DriftPolicy::Report);
        assert_eq!(settings.defaults.run_ttl.get(), Duration::from_hours(1));
        assert_eq!(settings.template.limits.steps, defaults().pipeline.template.limits.steps);
    }

    #[test]
    fn each_flag_has_its_variable_and_is_in_the_manual() {
        let manual = include_str!("../../../../docs/settings.md");
        for flag in Args::augment_args(clap::Command::new("controller")).get_arguments() {
            let name = flag.get_long().unwrap();
            assert_eq!(flag.get_env().unwrap(), &*format!("DAVIT_{}", name.to_uppercase().replace('-', "_")));
            assert!(manual.contains(&format!("`--{name}`")), "{name}");
        }
    }
}
