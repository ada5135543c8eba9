//! `davit test`.

use std::time::Duration;

use super::flags::{ClusterFlags, duration, name};
use super::follow::TIMED_OUT;
use crate::terminal::{Exit, Outcome, Progress, Tone, note, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An install, or an App that has none
    #[arg(value_parser = name)]
    name: String,
    /// How long to wait for the tests
    #[arg(long, value_name = "DURATION", default_value = "20m", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let session = self.cluster.connect().await?;
        let subject = session.subject(&self.name).await?;
        let progress = Progress::start(format!("Testing {}", self.name));
        let test = session.test(&subject, self.timeout).await?;
        drop(progress);
        let Some(test) = test else {
            return Err(Exit::with(TIMED_OUT, format!("timed out, though the tests of {} go on", self.name)));
        };
        if test.passed != Some(true) {
            note(&test.message);
            return Err(format!("{} failed its tests", self.name).into());
        }
        test.log.lines().for_each(note);
        Ok(print(Tone::Good.of(format!("{}: {}", self.name, test.message.to_lowercase())))?)
    }
}
