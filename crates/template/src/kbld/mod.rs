//! The `kbld` step: find the images, resolve each once, write them back and annotate.

mod annotate;
mod config;
mod emit;
mod origin;
mod read;
mod report;
mod resolve;
mod rules;
mod search;

use std::collections::{BTreeMap, BTreeSet};

use davit_api::KbldStep;
use serde_json::{Value, json};

use self::config::Config;
use self::resolve::{Lookup, Resolution, Route};
pub(crate) use self::resolve::{Lookups, Question};
use crate::budget::Budget;
use crate::chain::{StepData, Tools};
use crate::input_digest::input_fields;
use crate::stream::Stream;
use crate::{Error, ErrorKind, Image};

/// Each costs a request on every sync.
const MAX_LOOKUPS: usize = 1000;

pub(crate) struct Step {
    paths: Vec<String>,
}

input_fields!(Step: paths);

/// The input, with the images found in it.
struct Survey {
    state: StepData,
    budget: Budget,
    objects: Vec<Value>,
    config: Config,
    known: BTreeMap<String, Resolution>,
    unknown: Vec<(String, Lookup)>,
}

impl Step {
    /// Credentials decide who gets an answer and not what it is, so a new password makes no new input.
    pub(crate) fn new(KbldStep { paths, secret_refs: _ }: &KbldStep) -> Self {
        Self { paths: paths.clone() }
    }

    pub(crate) async fn run(self, state: StepData, tools: &Tools, lookups: &mut Lookups) -> Result<StepData, Error> {
        let budget = Budget::new(&tools.limits);
        let mut survey = tools.workers.run(move || self.survey(state, budget)).await?;
        if !tools.look_up_images {
            survey.known.extend(survey.unknown.drain(..).map(|(image, lookup)| (image, lookup.unanswered())));
        }
        let wanted = survey.unknown.iter().map(|(_, lookup)| lookup.clone()).collect();
        if let Err((failed, failure)) = lookups.ask(wanted, &tools.fetcher).await {
            let explain = move || {
                let image = survey.unknown.iter().find(|(_, lookup)| *lookup == failed).map_or("", |(image, _)| image);
                Err(report::failure(image, &failure, &survey.config, &survey.state))
            };
            return tools.workers.run(explain).await;
        }
        for (image, lookup) in std::mem::take(&mut survey.unknown) {
            survey.known.extend(lookups.answer(&lookup).map(|resolution| (image, resolution.clone())));
        }
        tools.workers.run(move || survey.rewrite()).await
    }

    fn survey(self, mut state: StepData, mut budget: Budget) -> Result<Survey, Error> {
        let (mut objects, config) = read::read(&self.paths, &mut state, &mut budget)?;
        let mut images = BTreeSet::new();
        for object in &mut objects {
            search::visit_images(object, &config.rules, &mut budget, &mut |image, _| {
                images.insert(image.clone());
                Ok(())
            })?;
        }
        let (mut known, mut unknown) = (BTreeMap::new(), Vec::new());
        for image in images {
            match resolve::route(&image, &config, state.relocation.as_ref())
                .map_err(|failure| report::failure(&image, &failure, &config, &state))?
            {
                Route::Known(resolution) => {
                    budget.allocate_copy(&json!(resolution))?;
                    known.insert(image, resolution);
                }
                Route::Ask(_) if unknown.len() == MAX_LOOKUPS => {
                    let message = format!("the images to look up exceed the limit of {MAX_LOOKUPS}; lock them");
                    return Err(Error::new(ErrorKind::Limit, message));
                }
                Route::Ask(lookup) => unknown.push((image, *lookup)),
            }
        }
        Ok(Survey { state, budget, objects, config, known, unknown })
    }
}

impl Survey {
    fn rewrite(self) -> Result<StepData, Error> {
        let Self { mut state, mut budget, mut objects, config, known, unknown: _ } = self;
        let mut dropped = 0;
        for object in &mut objects {
            let (mut used, mut seen) = (Vec::new(), BTreeSet::new());
            search::visit_images(object, &config.rules, &mut budget, &mut |image, budget| {
                let unseen = || Error::new(ErrorKind::Internal, "an image was not resolved; this is a bug in davit");
                let resolution = known.get(image.as_str()).ok_or_else(unseen)?;
                budget.allocate(resolution.url.len())?;
                budget.work(resolution.origins.len())?;
                resolution.url.clone_into(image);
                used.extend((!resolution.is_unanswered() && seen.insert(resolution)).then_some(resolution));
                Ok(())
            })?;
            if !used.is_empty() {
                dropped += annotate::annotate(object, used, &mut budget)?;
            }
        }
        state.log(&report::log(&known, dropped, &config, &state));
        let found = |(text, Resolution { url, origins })| Image { text, url, origins: json!(origins).to_string() };
        state.images.extend(known.into_iter().map(found));
        state.stream = Some(Stream::Json(objects));
        Ok(state)
    }
}
