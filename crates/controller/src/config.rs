//! Loads `kapp-controller-config`, and again whenever it changes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use davit_api::{Content, Reference};
use davit_model::{Failure, Reason};
use davit_pipeline::config::{self, NAME};
use davit_runtime::{Inbox, Key, Next, Reconciler};

use crate::context::{Config, Context};
use crate::references::Reader;

const RETRY: Duration = Duration::from_secs(10);

/// Reads the configuration, and wakes every worker if it changed.
async fn reload(context: &Context) -> Result<(), Failure> {
    let settings = &context.settings.pipeline;
    let (secret, config_map) = (Reference::Secret(NAME.into()), Reference::ConfigMap(NAME.into()));
    let references = BTreeSet::from([secret.clone(), config_map.clone()]);
    context.references.subscribe(Reader::Config, &Key::new(&settings.system_namespace, NAME), &references, None);
    let inputs = context.references.read(&settings.system_namespace, &references).await?.inputs;
    let absent = Content::default();
    let content = inputs.get(&secret).or(inputs.get(&config_map)).unwrap_or(&absent);
    match config::apply(content, settings).and_then(|wanted| put_in_force(context, wanted)) {
        Ok(true) => tracing::info!("loaded {NAME}"),
        Ok(false) => {}
        Err(failure) => {
            let mut kept = context.config().settings.clone();
            kept.defaults.upgrades =
                config::upgrades_while_refused(content, &settings.defaults, &kept.defaults.upgrades);
            put_in_force(context, kept)?;
            return Err(failure);
        }
    }
    Ok(())
}

/// Returns whether that is a change.
fn put_in_force(context: &Context, wanted: davit_pipeline::Settings) -> Result<bool, Failure> {
    let current = context.config();
    let differs = (&wanted.defaults, &wanted.fetch) != (&current.settings.defaults, &current.settings.fetch);
    if differs {
        context.set_config(Config::new(wanted, current.revision + 1, &context.client)?);
    }
    Ok(differs)
}

/// A bad value is an error. An API server that fails is waited for, as a restart would lose the watches.
pub(crate) async fn load_first(context: &Context) -> Result<(), Failure> {
    loop {
        match reload(context).await {
            Err(failure) if failure.reason == Reason::ClusterUnavailable => {
                tracing::warn!("{}; retrying", failure.cause())
            }
            result => return result,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

pub(crate) struct Reloader(pub Arc<Context>);

impl Reconciler for Reloader {
    const KIND: &'static str = "Config";
    type Memory = ();

    async fn reconcile(&self, _: &Key, (): &mut (), inbox: &Inbox) -> Next {
        inbox.take();
        let Err(failure) = reload(&self.0).await else { return Next::WhenWoken };
        tracing::error!("{}; keeping the settings in force", failure.cause());
        if failure.reason == Reason::InvalidConfig { Next::WhenWoken } else { Next::After(RETRY) }
    }
}
