//! The `kustomize` step: builds a fetched directory, patches the previous output, or both.

mod directory;
mod rounds;

use davit_api::KustomizeStep;
use davit_fetch::File;
use serde_json::{Value, json};

use self::directory::Directory;
use self::rounds::Rounds;
use crate::budget::Budget;
use crate::chain::{StepData, Tools};
use crate::input_digest::input_fields;
use crate::program::{self, Program};
use crate::secrecy::Secrecy;
use crate::stream::Stream;
use crate::{Error, paths};

/// Beside the fetched files, so that none of them is in the way.
const PATCHES_DIR: &str = "../patches";
/// What kustomize calls the documents that it is handed.
const INPUT: &str = "previous-step.yaml";
/// The words that kustomize explains itself with, which its messages keep even if a Secret was read.
const VOCABULARY: &str = "accumulating accumulation add already apply builtin but config configuring contents disabled \
    doc Error external find for Id id JSON kind kustomization MappingNode matches merge move multiple no noGrp noNs \
    node operation or patch PatchTransformer path plugin plugins registered remove replace resource resources \
    ScalarNode SequenceNode SM specify strategic target test trouble unique";

pub(crate) struct Step {
    path: String,
    patches: Vec<Value>,
}

input_fields!(Step: path, patches);

impl Step {
    pub(crate) fn new(KustomizeStep { path, patches }: &KustomizeStep) -> Result<Self, Error> {
        if let Some(index) = patches.iter().position(|patch| patch.patch.trim().is_empty()) {
            return Err(Error::invalid(format!("patches[{index}].patch is empty")));
        }
        Ok(Self { path: path.clone(), patches: patches.iter().map(|patch| json!(patch)).collect() })
    }

    pub(crate) async fn run(self, state: StepData, tools: &Tools) -> Result<StepData, Error> {
        program::with("kustomize", tools, move |kustomize| self.build(state, kustomize)).await
    }

    fn build(self, mut state: StepData, mut kustomize: Program) -> Result<StepData, Error> {
        let mut budget = Budget::new(kustomize.limits());
        let path = match self.path.as_str() {
            "" if state.stream.is_some() && !self.patches.is_empty() => paths::PREVIOUS,
            "" => ".",
            path => path,
        };
        paths::select(path, &state.files, state.stream.as_ref())?;
        let mut documents = state.stream.take().map(|it| it.to_json(&mut budget)).transpose()?.unwrap_or_default();
        kustomize.workspace.add_public_text(VOCABULARY);
        if path != paths::PREVIOUS {
            let directory = Directory::read(path, &state.files, &mut budget)?;
            for (path, file) in state.files.files_under("") {
                kustomize.workspace.add_file(path, file, &mut state.secrecy)?;
            }
            if !documents.is_empty() {
                kustomize.workspace.add_generated(&directory.file, directory.with_resource(INPUT).as_bytes())?;
            }
            documents = through(&mut kustomize, &format!("./{}", directory.path), documents, &mut state, &mut budget)?;
        }
        if !self.patches.is_empty() {
            let text = json!({"resources": [INPUT], "patches": self.patches, "sortOptions": {"order": "fifo"}});
            let file = File::new(text.to_string());
            kustomize.workspace.add_file(&format!("{PATCHES_DIR}/kustomization.yaml"), &file, &mut state.secrecy)?;
            self.patches
                .iter()
                .flat_map(|it| it["patch"].as_str())
                .for_each(|it| kustomize.workspace.add_public_text(it));
            documents = through(&mut kustomize, PATCHES_DIR, documents, &mut state, &mut budget)?;
        }
        state.stream = Some(Stream::Json(documents));
        Ok(state)
    }
}

/// Builds `directory`, with `documents` as its file [`INPUT`].
fn through(
    kustomize: &mut Program,
    directory: &str,
    documents: Vec<Value>,
    state: &mut StepData,
    budget: &mut Budget,
) -> Result<Vec<Value>, Error> {
    // kustomize quotes what it cannot merge, and a chart's generated password stems from no secret file.
    let secrets = documents.iter().filter(|document| document["kind"] == "Secret");
    let secrets = Vec::from_iter(secrets.map(|secret| [&secret["data"], &secret["stringData"]]));
    let mut guarded: Secrecy = state.secrecy.clone();
    if !secrets.is_empty() {
        guarded.note(&File::secret(json!(secrets).to_string()));
    }
    let rounds = Rounds::of(documents)?;
    let secrecy = std::mem::replace(&mut state.secrecy, guarded);
    let output = rounds.run(|input| {
        let input = Vec::from_iter(input.iter().map(|document| davit_yaml::Value::from(*document)));
        let text = davit_yaml::to_yaml(&input, &budget.yaml_limits())?;
        kustomize.workspace.add_generated(&format!("{directory}/{INPUT}"), text.as_bytes())?;
        Stream::Yaml(kustomize.run(&["build".to_owned(), directory.to_owned()], state)?).to_json(budget)
    });
    state.secrecy = secrecy;
    output
}
