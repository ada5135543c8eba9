//! Planning the steps, and running one after the other.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use davit_api::{AppSpec, Inputs, OpenApiSchema, TemplateStep, WorkloadAccount};
use davit_fetch::{Fetcher, PullSecrets, Relocation, Tree};

use crate::budget::Budget;
use crate::input_digest::{Chunks, Input, digest};
use crate::program::Host;
use crate::schema::{self, Findings, Job, Role};
use crate::secrecy::Secrecy;
use crate::stream::Stream;
use crate::values::Sources;
use crate::workers::Workers;
use crate::{Context, Error, ErrorKind, Image, Limits, Rendered, cue, helm, kbld, kustomize, relocate, sops, ytt};

const MAX_STEPS: usize = 100;
const MAX_LOG_BYTES: usize = 16 << 10;

/// What every render shares.
#[derive(Clone)]
pub(crate) struct Tools {
    pub(crate) limits: Limits,
    pub(crate) host: Host,
    pub(crate) templates: Arc<davit_ytt::Cache>,
    pub(crate) fetcher: Fetcher,
    /// Whom a sops step asks key services as.
    pub(crate) account: Option<Arc<WorkloadAccount>>,
    pub(crate) workers: Workers,
    pub(crate) look_up_images: bool,
    /// What helm assumes of a cluster, once it has been asked.
    pub(crate) helm_built_in: Arc<OnceLock<helm::Capabilities>>,
}

impl Tools {
    /// With a fetcher that looks images up as this App, and its account for key services.
    pub(crate) fn for_app(&self, spec: &AppSpec, inputs: &Inputs) -> Result<Self, Error> {
        let mut tools = self.clone();
        if spec.template.iter().any(|step| step.kbld.is_some()) {
            let secrets = PullSecrets::of(spec, inputs).map_err(|error| Error::from(error).within("kbld"))?;
            tools.fetcher = self.fetcher.with_pull_secrets(secrets);
        }
        tools.account = inputs.account().filter(|_| spec.template.iter().any(|step| step.sops.is_some())).cloned();
        Ok(tools)
    }
}

/// A step with all its input but the fetched files. Its digest covers everything that affects its output.
enum Step {
    Ytt(ytt::Step),
    Kbld(kbld::Step),
    Helm(Box<helm::Step>),
    Sops(sops::Step),
    Cue(cue::Step),
    Kustomize(kustomize::Step),
    Relocate(relocate::Step),
}

impl Input for Step {
    fn write(&self, chunks: &mut Chunks) {
        match self {
            Self::Ytt(step) => chunks.variant(0, step),
            Self::Kbld(step) => chunks.variant(1, step),
            Self::Helm(step) => chunks.variant(2, &**step),
            Self::Sops(step) => chunks.variant(3, step),
            Self::Cue(step) => chunks.variant(4, step),
            Self::Kustomize(step) => chunks.variant(5, step),
            Self::Relocate(step) => chunks.variant(6, step),
        }
    }
}

pub(crate) struct Plan {
    /// Each with the name that its errors start with.
    steps: Vec<(String, Step)>,
    /// The schema of the values, and its role in each step.
    schema: Option<(OpenApiSchema, Vec<Role>)>,
    withholds_defaults: bool,
}

/// What one step hands to the next.
pub(crate) struct StepData {
    pub(crate) files: Tree,
    pub(crate) stream: Option<Stream>,
    pub(crate) secrecy: Secrecy,
    /// Whether the stream stems from a Helm chart.
    pub(crate) may_hold_hooks: bool,
    /// What the charts' `NOTES.txt` gave.
    pub(crate) notes: String,
    /// The kind and name of each document from a chart's `crds/`.
    pub(crate) chart_crds: BTreeSet<(String, String)>,
    /// What the charts looked up.
    pub(crate) reads: helm::Reads,
    /// For the next step to take, if the values schema applies to it.
    pub(crate) values_job: Option<Job>,
    pub(crate) images: Vec<Image>,
    /// Where a `relocate` step moves images, so that kbld asks for a tag there.
    pub(crate) relocation: Option<Relocation>,
    log: String,
}

impl StepData {
    pub(crate) fn log(&mut self, text: &str) {
        for line in text.lines() {
            if self.log.len() + line.len() > MAX_LOG_BYTES {
                self.log.push_str(if self.log.ends_with("...\n") { "" } else { "...\n" });
                return;
            }
            self.log.extend([line, "\n"]);
        }
    }
}

impl Plan {
    pub(crate) fn new(spec: &AppSpec, inputs: &Inputs, context: &Context) -> Result<Self, Error> {
        let steps = &spec.template;
        if steps.len() > MAX_STEPS {
            return Err(Error::new(ErrorKind::Limit, format!("template: the steps exceed the limit of {MAX_STEPS}")));
        }
        let mut sources = Sources::new(inputs, context);
        let kinds: Vec<_> = steps.iter().map(kind).collect::<Result<_, _>>()?;
        let repeated = |kind| kinds.iter().filter(|other| **other == kind).nth(1).is_some();
        let planned = steps.iter().zip(&kinds).enumerate().map(|(index, (step, &kind))| {
            let name = if repeated(kind) { format!("{kind} (step {})", index + 1) } else { kind.to_owned() };
            let step = plan_step(step, &mut sources, context).map_err(|error| error.within(&name))?;
            Ok((name, step))
        });
        let schema = spec.values_schema.as_ref().and_then(|schema| schema.open_api_v3.clone());
        Ok(Self {
            steps: planned.collect::<Result<_, Error>>()?,
            schema: schema.map(|schema| (schema, schema::roles(steps))),
            withholds_defaults: context.withholds_defaults,
        })
    }

    /// Covers all that decides the documents. A schema that gives no defaults decides none.
    pub(crate) fn digest(&self, files: &Tree) -> [u8; 32] {
        digest(&((&self.steps, self.schema.as_ref().filter(|_| !self.withholds_defaults)), files))
    }

    /// Also covers the schema that the values are checked against.
    pub(crate) fn cache_key(&self, plan_digest: [u8; 32]) -> [u8; 32] {
        if self.withholds_defaults { digest(&(plan_digest, &self.schema)) } else { plan_digest }
    }

    /// Only a chart can ask for the time or for random bytes.
    pub(crate) fn is_repeatable(&self) -> bool {
        !self.steps.iter().any(|(_, step)| matches!(step, Step::Helm(_)))
    }

    pub(crate) fn without_schema(self) -> Self {
        Self { schema: None, ..self }
    }

    pub(crate) async fn run(
        self,
        files: Tree,
        tools: &Tools,
        lookups: &mut kbld::Lookups,
        findings: &Findings,
    ) -> Result<Rendered, Error> {
        let (secrecy, images, log) = (Secrecy::default(), Vec::new(), String::new());
        let (notes, chart_crds, reads) = Default::default();
        let relocation = self.steps.iter().find_map(|(_, step)| match step {
            Step::Relocate(step) => Some(step.to.clone()),
            _ => None,
        });
        let mut state = StepData {
            files,
            stream: None,
            secrecy,
            may_hold_hooks: false,
            notes,
            chart_crds,
            reads,
            values_job: None,
            images,
            relocation,
            log,
        };
        for (index, (name, step)) in self.steps.into_iter().enumerate() {
            state.values_job = self.schema.as_ref().and_then(|(schema, roles)| {
                let role = roles.get(index).copied().filter(|role| role.fills)?;
                let (schema, findings) = (schema.clone(), findings.clone());
                Some(Job { schema, role, withholds_defaults: self.withholds_defaults, findings })
            });
            let next = match step {
                Step::Ytt(step) => step.run(state, tools).await,
                Step::Kbld(step) => step.run(state, tools, lookups).await,
                Step::Helm(step) => step.run(state, tools).await,
                Step::Sops(step) => step.run(state, tools).await,
                Step::Cue(step) => step.run(state, tools).await,
                Step::Kustomize(step) => step.run(state, tools).await,
                Step::Relocate(step) => step.run(state, tools).await,
            };
            state = next.map_err(|error| error.within(name))?;
        }
        let limits = tools.limits.clone();
        let pack = move || {
            let none = || Error::invalid("at least one step is needed that makes objects, such as `ytt: {}`");
            let mut stream = state.stream.take().ok_or_else(none)?;
            let mut chart = None;
            if state.may_hold_hooks {
                let (documents, notes) = (stream.to_json(&mut Budget::new(&limits))?, std::mem::take(&mut state.notes));
                let (documents, layout, unknown) = helm::set_apart(documents, &state.chart_crds, notes);
                if unknown > 0 {
                    state.log(&format!("helm: left out {unknown} hooks of unknown events"));
                }
                (stream, chart) = (Stream::Json(documents), Some(layout));
            }
            state.log.shrink_to_fit();
            let mut rendered = Rendered::pack(&stream, chart, &state.secrecy, state.log, state.images, &limits)?;
            rendered.basis.reads = state.reads;
            Ok(rendered)
        };
        tools.workers.run(pack).await.map_err(|error| error.within("template"))
    }
}

fn kind(step: &TemplateStep) -> Result<&'static str, Error> {
    let TemplateStep { ytt, kbld, helm_template, sops, cue, kustomize, relocate, jsonnet } = step;
    let kinds = [
        ("ytt", ytt.is_some()),
        ("kbld", kbld.is_some()),
        ("helmTemplate", helm_template.is_some()),
        ("sops", sops.is_some()),
        ("cue", cue.is_some()),
        ("kustomize", kustomize.is_some()),
        ("relocate", relocate.is_some()),
        ("jsonnet", jsonnet.is_some()),
    ];
    let mut given = kinds.into_iter().filter_map(|(name, is_given)| is_given.then_some(name));
    match (given.next(), given.next()) {
        (Some(name), None) => Ok(name),
        _ => Err(Error::invalid("template: each step needs exactly one kind, such as `ytt: {}`")),
    }
}

fn plan_step(step: &TemplateStep, sources: &mut Sources<'_>, context: &Context) -> Result<Step, Error> {
    match step {
        TemplateStep { ytt: Some(spec), .. } => ytt::Step::new(spec, sources).map(Step::Ytt),
        TemplateStep { kbld: Some(spec), .. } => Ok(Step::Kbld(kbld::Step::new(spec))),
        TemplateStep { helm_template: Some(spec), .. } => {
            helm::Step::new(spec, sources, context).map(|step| Step::Helm(step.into()))
        }
        TemplateStep { sops: Some(spec), .. } => sops::Step::new(spec, sources).map(Step::Sops),
        TemplateStep { cue: Some(spec), .. } => cue::Step::new(spec, sources).map(Step::Cue),
        TemplateStep { kustomize: Some(spec), .. } => kustomize::Step::new(spec).map(Step::Kustomize),
        TemplateStep { relocate: Some(spec), .. } => relocate::Step::new(spec).map(Step::Relocate),
        _ => Err(Error::new(ErrorKind::Unsupported, "this step is not supported: the API only reserves its name")),
    }
}
