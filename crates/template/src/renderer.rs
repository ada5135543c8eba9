//! Rendering each distinct input once.

mod by_file;
mod values;

use std::path::PathBuf;
use std::sync::Arc;

use davit_api::{AppSpec, Inputs};
use davit_fetch::memory::{NeverFits, Pool};
use davit_fetch::{Cache, Fetched, Fetcher, InFlight};
use davit_model::Class;

pub use self::by_file::ByFile;
use crate::budget::share_memory;
use crate::chain::{Plan, Tools};
use crate::helm::{FollowedApis, Reads};
use crate::input_digest::digest;
use crate::kbld::Lookups;
use crate::program::Host;
use crate::receipt::{Receipt, input_digest};
use crate::schema::Findings;
use crate::workers::Workers;
use crate::{Context, Error, ErrorKind, Limits, Rendered, cluster_needs};

/// What a cache entry costs beside its content.
const ENTRY_BYTES: usize = 384;
/// A self-contained render counts as at least this much. Later syncs do without it, so a large fleet of small ones
/// would fill the cache for nothing.
const SELF_CONTAINED_BYTES: usize = 32 << 10;
const DEFAULTS_LEFT_OUT: &str = "values: the schema's defaults are left out, as the package fails with them";

/// Limits and cache sizes of a [`Renderer`]. Start from the defaults and set fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Bounds on each step.
    pub limits: Limits,
    /// Most bytes of compressed output kept for later renders.
    pub cache_bytes: usize,
    /// Most bytes of parsed templates kept for later renders.
    pub template_cache_bytes: usize,
    /// Bounds all renders together, with the programs that they run.
    pub memory: Pool,
    /// Most steps that run at once.
    pub concurrency: usize,
    /// Where `helm` and `cue` are looked for. Default: `PATH`.
    pub program_dirs: Vec<PathBuf>,
    /// Where they get their private directories. Default: `TMPDIR`, or `/tmp`.
    pub scratch_dir: PathBuf,
    /// If false, kbld leaves an image as it is where it would have to ask a registry.
    pub look_up_images: bool,
}

impl Default for Settings {
    fn default() -> Self {
        // More than a small machine has cores, so that a few runaway templates leave room for the rest.
        let concurrency = std::thread::available_parallelism().map_or(1, usize::from).clamp(4, 8);
        Self {
            limits: Limits::default(),
            cache_bytes: 32 << 20,
            template_cache_bytes: 16 << 20,
            memory: Pool::default(),
            concurrency,
            program_dirs: std::env::var_os("PATH").iter().flat_map(std::env::split_paths).collect(),
            scratch_dir: std::env::temp_dir(),
            look_up_images: true,
        }
    }
}

/// Renders for all Apps. Clones share the caches.
#[derive(Clone)]
pub struct Renderer(Arc<Shared>);

struct Shared {
    tools: Tools,
    memory: Pool,
    outputs: Cache<Key, Entry>,
    in_flight: InFlight<Key, Result<Arc<Rendered>, Error>>,
}

type Key = [u8; 32];

#[derive(Clone)]
struct Entry {
    rendered: Arc<Rendered>,
    /// The registry answers that the output depends on.
    lookups: Arc<Lookups>,
    /// Whose credentials got them.
    asker: Key,
}

impl Renderer {
    /// `fetcher` resolves image tags for kbld.
    pub fn new(mut settings: Settings, fetcher: Fetcher) -> Self {
        settings.limits.memory_gate = |bytes| share_memory(bytes).is_ok();
        let templates = Arc::new(davit_ytt::Cache::new(settings.template_cache_bytes));
        let host = Host { program_dirs: settings.program_dirs, scratch_dir: settings.scratch_dir };
        let (workers, look_up_images) = (Workers::new(settings.concurrency), settings.look_up_images);
        let helm_built_in = Arc::default();
        let tools = Tools {
            limits: settings.limits,
            host,
            templates,
            fetcher,
            account: None,
            workers,
            look_up_images,
            helm_built_in,
        };
        Self(Arc::new(Shared {
            tools,
            memory: settings.memory,
            outputs: Cache::new(settings.cache_bytes),
            in_flight: InFlight::default(),
        }))
    }

    /// Hits and misses of the cache of renders so far.
    pub fn cache_lookups(&self) -> (u64, u64) {
        self.0.outputs.lookups()
    }

    /// The digest that the input has now, if the steps, values and files are those of `receipt`. It asks registries and
    /// the cluster again for what that render read, and runs no step.
    pub async fn input_digest(
        &self,
        receipt: &Receipt,
        spec: &AppSpec,
        fetched: &Fetched,
        inputs: &Inputs,
        context: &Context,
    ) -> Result<Option<String>, Error> {
        let as_then = receipt.apis.as_ref().and_then(|apis| apis.stand_in(context));
        let plan = Plan::new(spec, inputs, as_then.as_ref().unwrap_or(context))?;
        let plan_digest = plan.digest(fetched.tree());
        if hex::encode(plan.cache_key(plan_digest)) != receipt.plan {
            return Ok(None);
        }
        let tools = self.0.tools.for_app(spec, inputs)?;
        let Some(images) = Lookups::answering(&receipt.images, &tools.fetcher).await else { return Ok(None) };
        let Some(account) = &context.account else { return Ok(None) };
        match Reads::input_now(&receipt.lookups, account).await {
            Ok(reads) => Ok(Some(input_digest(plan_digest, &images, &reads))),
            // The cause may quote a name, and only a render knows which names are secret.
            Err(error)
                if let ErrorKind::Cluster(reason) = error.kind()
                    && reason.class() == Class::Transient =>
            {
                Err(Error::new(error.kind(), "helmTemplate: the cluster does not answer the chart's lookups"))
            }
            Err(_) => Ok(None),
        }
    }

    /// Runs the steps, unless the same input was rendered before and all that it looked up still stands.
    pub async fn render(
        &self,
        spec: &AppSpec,
        fetched: &Fetched,
        inputs: &Inputs,
        context: &Context,
    ) -> Result<Arc<Rendered>, Error> {
        let plan = Plan::new(spec, inputs, context)?;
        let (plan_digest, is_repeatable) = (plan.digest(fetched.tree()), plan.is_repeatable());
        let plan_key = plan.cache_key(plan_digest);
        let key = if is_repeatable { plan_key } else { digest(&(plan_key, context.chart_digest())) };
        let Shared { tools, memory, outputs, in_flight } = &*self.0;
        let tools = &tools.for_app(spec, inputs)?;
        // What a key service decrypted for one account is not for another.
        let key = tools.account.as_ref().map_or(key, |account| davit_fetch::fingerprint((key, account)));
        let asker = tools.fetcher.asker();
        let work = || async {
            let mut lookups = Lookups::default();
            if let Some(entry) = outputs.get(&key) {
                lookups = entry.lookups.repeat(&tools.fetcher, entry.asker == asker).await;
                if lookups == *entry.lookups && entry.rendered.basis.reads.still_hold(context.account.as_ref()).await {
                    return Ok(entry.rendered);
                }
            }
            let (plan, findings) = (Plan::new(spec, inputs, context)?, Findings::default());
            let mut result = Box::pin(plan.run(fetched.tree().clone(), tools, &mut lookups, &findings)).await;
            // A stale schema must not break a package that works without it.
            if let Err(error) = &result
                && error.kind() == ErrorKind::Invalid
                && findings.used_defaults()
            {
                let plan = Plan::new(spec, inputs, context)?.without_schema();
                let retry = Box::pin(plan.run(fetched.tree().clone(), tools, &mut lookups, &findings));
                if let Ok(mut rendered) = retry.await {
                    let cause = error.to_string();
                    rendered.warn(&format!("{DEFAULTS_LEFT_OUT}: {}", cause.lines().next().unwrap_or_default()));
                    result = Ok(rendered);
                }
            }
            let mut rendered = result.map_err(|error| error.with_values_problems(&findings.problems()))?;
            rendered.values_problems = findings.problems();
            rendered.input_digest = input_digest(plan_digest, &lookups, &rendered.basis.reads.input());
            if !is_repeatable {
                let basis = &mut rendered.basis;
                (basis.plan, basis.images, basis.history) = (plan_key, lookups.questions(), context.history);
                let needs = cluster_needs(&spec.template);
                if needs.kinds && !needs.apis_as_values {
                    basis.apis = FollowedApis::of(context, std::mem::take(&mut basis.reads.groups));
                }
            }
            rendered.is_repeatable = is_repeatable;
            let decrypts = spec.template.iter().any(|step| step.sops.is_some());
            rendered.is_self_contained = is_repeatable && !decrypts && lookups.questions().is_empty();
            let rendered = Arc::new(rendered);
            let size = ENTRY_BYTES + rendered.footprint() + lookups.footprint() + rendered.basis.footprint();
            let size = if rendered.is_self_contained { size.max(SELF_CONTAINED_BYTES) } else { size };
            Ok(outputs.insert(key, Entry { rendered, lookups: Arc::new(lookups), asker }, size).rendered)
        };
        in_flight.share(digest(&(key, asker)), async { memory.run(work).await.map_err(never_fits)? }).await
    }
}

fn never_fits(error: NeverFits) -> Error {
    Error::new(ErrorKind::Limit, format!("template: {error}"))
}
