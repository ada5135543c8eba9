//! The stages of a set, with their defaults.

use davit_api::{Approval, InstallSetSpec, IntOrString, LAST_STAGE, RolloutStage};

use super::target::Labels;

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub soak_seconds: i64,
    pub is_manual: bool,
    max_unavailable: IntOrString,
    tolerate_unreachable: IntOrString,
}

fn share(amount: &IntOrString, total: usize) -> usize {
    match amount {
        IntOrString::Int(count) => usize::try_from(*count).unwrap_or(0),
        IntOrString::String(text) => total * text.trim_end_matches('%').parse::<u8>().map_or(0, usize::from) / 100,
    }
}

impl Stage {
    pub fn max_unavailable(&self, total: usize) -> usize {
        share(&self.max_unavailable, total).max(1)
    }

    pub fn tolerated(&self, total: usize) -> usize {
        share(&self.tolerate_unreachable, total)
    }
}

/// Those of the spec, and then the one for all other targets.
pub fn stages(spec: &InstallSetSpec) -> Vec<Stage> {
    let last = RolloutStage { name: LAST_STAGE.to_owned(), ..RolloutStage::default() };
    let stage = |given: &RolloutStage| Stage {
        name: given.name.clone(),
        soak_seconds: given.soak.as_ref().map_or(0, |soak| soak.get().as_secs_f64().ceil() as i64),
        is_manual: given.approval == Some(Approval::Manual),
        max_unavailable: given.max_unavailable.clone().unwrap_or_else(|| IntOrString::String("25%".to_owned())),
        tolerate_unreachable: given.tolerate_unreachable.clone().unwrap_or(IntOrString::Int(0)),
    };
    spec.stages.iter().chain([&last]).map(stage).collect()
}

/// An index into [`stages`].
pub fn stage_of(spec: &InstallSetSpec, labels: &Labels) -> usize {
    let matches = |stage: &RolloutStage| stage.selector.as_ref().is_none_or(|selector| selector.matches(labels));
    spec.stages.iter().position(matches).unwrap_or(spec.stages.len())
}
